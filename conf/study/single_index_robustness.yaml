# @package _global_
defaults:
  - /design: sine_bump
  - /error@factors.error.normal: normal
  - /error@factors.error.t3: t3
  - /error@factors.error.contaminated: contaminated
  - /error@factors.error.bimodal: bimodal
  - /error@factors.error.cauchy: cauchy
  - /estimator@estimators.squared: single_index_squared
  - /estimator@estimators.huber: single_index_huber
  - /estimator@estimators.bisquare: single_index_bisquare
  - /estimator@estimators.median: single_index_median
  - _self_
title: Single-index M-estimators under five error laws
about:
  aims: What robust losses cost under normal errors, what they gain under heavy tails, and whether intervals cover.
  methods: Squared, Huber, bisquare and median loss on the same data, each with its knots chosen by BIC.
factors:
  n: [200]
reference: squared
theory:
  asymptotic_squared:
    {function: simstudy.studies.single_index_theory.rms_angle, args: {loss: squared}, measure: rmse, variant: squared}
  asymptotic_huber:
    {function: simstudy.studies.single_index_theory.rms_angle, args: {loss: huber}, measure: rmse, variant: huber}
  asymptotic_bisquare:
    {function: simstudy.studies.single_index_theory.rms_angle, args: {loss: bisquare}, measure: rmse, variant: bisquare}
  asymptotic_median:
    {function: simstudy.studies.single_index_theory.rms_angle, args: {loss: quantile}, measure: rmse, variant: median}
figures:
  angle:
    kind: lollipop
    measure: rmse
    x: error
    color: estimator
    where: {estimand: angle}
    log: y
    title: Error of the direction, with its asymptotic value
    labels:
      rmse: RMS angle in degrees
      asymptotic_squared: asymptotic
      asymptotic_huber: asymptotic
      asymptotic_bisquare: asymptotic
      asymptotic_median: asymptotic
  coverage:
    kind: lollipop
    measure: coverage
    x: error
    color: estimator
    where: {estimand: "beta[0]"}
    title: Coverage of 95% intervals for the first coefficient
  link:
    kind: curve
    curve: link
    panels: estimator
    where: {error: contaminated}
    title: The estimated link under contaminated errors
tables:
  efficiency:
    measures: efficiency
    rows: error
    columns: estimator
    where: {estimand: angle}
    title: Efficiency of the direction over least squares
  angle:
    measures: rmse
    rows: error
    columns: estimator
    where: {estimand: angle}
    title: RMS angle in degrees
    labels: {rmse: RMS angle}
  coverage:
    measures: coverage
    rows: [error, estimator]
    columns: estimand
    where: {estimand: ["beta[0]", "beta[1]", "beta[2]"]}
    title: Coverage of 95% intervals
reps: 1000
seed: 1
smoke:
  reps: 4
