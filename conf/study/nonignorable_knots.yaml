# @package _global_
defaults:
  - /design: nonignorable

title: How many knots a nonignorable fit needs (our design)
about:
  aims: To see what too few or too many knots do to the estimates, and whether BIC avoids both.
  dgp: >-
    The design of the `nonignorable` study with the logistic mechanism and n = 1,000. The sine makes one
    wave, which a cubic nearly fits, or two, which need knots.
  estimands: The slopes b1 and b2, alpha, the mean of y, and the curves g1 and g2.
  methods: >-
    The observed-data likelihood with cubic splines. `fixed` has a set number of interior knots; `bic`
    chooses from 0 to 5, and its intervals ignore that choice.
  source: The model is from Du, Li and Cui. The design and the rule for knots are ours.

factors:
  family: [gaussian, bernoulli, poisson, gamma]
  waves: [1, 2]
dgp:
  args: {n: 1000, mechanism: logistic}
estimators:
  bic:
    fit: simstudy.studies.nonignorable.nonignorable
    args: {mechanism: "${dgp.args.mechanism}", n_knots: null}
  fixed:
    fit: simstudy.studies.nonignorable.nonignorable
    args: {mechanism: "${dgp.args.mechanism}"}
    sweep: {n_knots: [0, 1, 2, 3, 5, 8]}
reference: fixed
reps: 1000
seed: 1

figures:
  coverage:
    kind: coverage
    x: n_knots
    panels: [family, waves]
    where: {estimand: mean}
    title: Coverage for the mean of y against the number of knots
    labels: ${constants.labels}
  curve_error:
    kind: sweep
    measure: rmse
    x: n_knots
    panels: [family, waves]
    where: {estimand: "distance(g1)"}
    title: Error of the first curve against the number of knots
    labels: ${constants.labels}
tables:
  alpha:
    measures: [bias, rmse, coverage, info_knots]
    rows: [family, variant]
    columns: waves
    where: {estimand: alpha}
    title: Estimates of α by the number of knots
    labels: ${constants.labels}
  mean:
    measures: [bias, rmse, coverage, info_warned]
    rows: [family, variant]
    columns: waves
    where: {estimand: mean}
    title: Estimates of the mean of y by the number of knots
    labels: ${constants.labels}

smoke:
  factors: {family: [gaussian], waves: [2]}
  estimators: {fixed: {sweep: {n_knots: [0, 3]}}}
  reps: 10
