# @package _global_
defaults:
  - /design: sine_bump
  - /error@factors.error.t3: t3
  - /error@factors.error.cauchy: cauchy
  - /estimator@estimators.huber: single_index_huber
  - /estimator@estimators.bisquare: single_index_bisquare
  - _self_
title: Root-n convergence of the single-index direction
about:
  aims: Whether the direction's error falls as 1/√n under heavy tails, and reaches its asymptotic level.
  methods: >-
    Huber's loss and the bisquare, with knots chosen by BIC. The bisquare is not convex, so the paper's theory
    does not cover it.
factors:
  n: [100, 200, 400, 800, 1600]
reference: huber
theory:
  asymptotic_huber:
    {function: simstudy.studies.single_index_theory.rms_angle, args: {loss: huber}, measure: rmse, variant: huber}
  asymptotic_bisquare:
    {function: simstudy.studies.single_index_theory.rms_angle, args: {loss: bisquare}, measure: rmse, variant: bisquare}
figures:
  rate:
    kind: rate
    measure: rmse
    x: n
    color: estimator
    panels: error
    where: {estimand: angle, n: [200, 400, 800, 1600]} # at n = 100 the error is still above its asymptote
    slope: -0.5
    title: Error of the direction against the sample size
    labels: {rmse: RMS angle in degrees}
  coverage:
    kind: coverage
    x: n
    color: estimator
    panels: error
    where: {estimand: "beta[0]"}
    title: Coverage of 95% intervals for the first coefficient
tables:
  rate:
    measures: rmse
    rows: [error, n]
    columns: estimator
    where: {estimand: angle}
    title: RMS angle in degrees
    labels: {rmse: RMS angle}
reps: 1000
seed: 1
smoke:
  reps: 2
