# @package _global_
defaults:
  - /design: nonignorable
  - /estimator@estimators.nonignorable: nonignorable
  - /estimator@estimators.ignorable: ignorable
  - /estimator@estimators.complete_case: complete_case
  - /estimator@estimators.full_data: full_data

title: A nonignorably missing response, under the right model (our design)
about:
  aims: >-
    To check the bias, standard errors and intervals of the observed-data likelihood when its family and
    mechanism are right, and to show what ignoring the mechanism costs.
  dgp: >-
    Two linear terms, a sine and a parabola drive a Gaussian, Bernoulli, Poisson or gamma response. The
    chance of seeing y depends on y and on all four covariates through a logistic, probit or cloglog
    function. About 27% of y is missing.
  estimands: >-
    The slopes b1 and b2; alpha, the effect of y on responding; the mean of y; and the curves g1 and g2,
    each centred on its sample.
  methods: >-
    All use cubic splines with 3 interior knots and sandwich errors. `nonignorable` models responding.
    `ignorable` regresses on the complete cases and averages its fitted means over all rows.
    `complete_case` has the same slopes, and takes the mean of the observed y. `full_data` sees y before any
    is deleted. A fit at a boundary counts as failed.
  source: >-
    The model is from Du, Li and Cui, "Identification and Estimation of Generalized Additive Partial Linear
    Models with Nonignorable Missing Response". The design is ours, and replicates none of their tables.

factors:
  family: [gaussian, bernoulli, poisson, gamma]
  mechanism: [logistic, probit, cloglog]
  n: [500, 1000, 2000]
reference: full_data
reps: 1000
seed: 1

figures:
  bias:
    kind: lollipop
    measure: bias
    x: mechanism
    color: estimator
    panels: family
    where: {estimand: mean, n: 1000}
    title: Bias in the mean of y at n = 1,000
    labels: ${constants.labels}
  coverage:
    kind: coverage
    x: n
    color: estimand
    panels: [family, mechanism]
    where: {estimator: nonignorable, estimand: [b1, b2, alpha, mean]}
    title: Coverage of the nonignorable fit's 95% intervals
    labels: ${constants.labels}
  rate:
    kind: rate
    x: n
    color: estimator
    panels: family
    where: {estimand: mean, mechanism: logistic}
    slope: -0.5
    title: Error in the mean of y, under the logistic mechanism
    labels: ${constants.labels}
  sine:
    kind: curve
    curve: g1
    measure: bias
    color: estimator
    panels: family
    where: {mechanism: logistic, n: 1000, estimator: [nonignorable, ignorable, full_data]}
    title: Bias of the first curve
    labels: ${constants.labels}
tables:
  nonignorable:
    measures: [bias, empirical_se, model_se, coverage]
    rows: [estimand, family, mechanism]
    where: {estimator: nonignorable, n: 1000, estimand: [b1, b2, alpha, mean]}
    title: The nonignorable fit at n = 1,000
    labels: ${constants.labels}
  comparators:
    measures: [bias, rmse, coverage]
    rows: [family, mechanism, n]
    columns: estimator
    where: {estimand: mean}
    title: Four estimators of the mean of y
    labels: ${constants.labels}
  curves:
    measures: rmse
    rows: [estimand, family, mechanism, n]
    columns: estimator
    where: {estimand: ["distance(g1)", "distance(g2)"]}
    title: Root integrated squared error of the curves
    labels: ${constants.labels}
  flags:
    measures: [info_warned, info_boundary, info_failed, info_no_curvature, info_weak, info_multimodal]
    rows: [family, mechanism, n]
    where: {estimator: nonignorable, estimand: alpha}
    title: The share of fits with each status and flag
    labels: ${constants.labels}

smoke:
  factors: {mechanism: [logistic], n: [1000]}
  reps: 5
