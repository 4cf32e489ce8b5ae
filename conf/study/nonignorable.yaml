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

smoke:
  factors: {mechanism: [logistic], n: [500]}
  reps: 5
