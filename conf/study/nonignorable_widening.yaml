# @package _global_
defaults:
  - /design: nonignorable

title: The default nonignorable fit, which widens the forms that fail (our design)
about:
  aims: >-
    To check that the default fit covers the mean of y where an assumed form is wrong, and to see what its
    tests cost where none is.
  dgp: >-
    Each case changes the design of the `nonignorable` study. Those that start with `right` change no form.
    The others make the errors skewed or heavy-tailed, let their spread vary, give counts more variance, less
    or extra zeros, replace the gamma law, or bend responding in z by a sine, a parabola, a kink or a step. In
    the last two the curves say little.
  estimands: The slopes b1 and b2, and the mean of y.
  methods: >-
    Both know the mechanism, and choose their knots by BIC. `default` tests the assumed forms and widens those
    that fail. `paper` keeps them. A fit at a boundary counts as failed.
  source: The model is from Du, Li and Cui. The tests, the wider models and the design are ours.

constants:
  gaussian: &gaussian {family: gaussian, mechanism: logistic, n: 1000}
  skewed: &skewed {_target_: simstudy.studies.nonignorable.StandardGamma, shape: 4.0}
dgp:
  draw: simstudy.studies.nonignorable.draw_case
factors:
  case:
    right: *gaussian
    right_400: {<<: *gaussian, n: 400}
    right_ignorable: {<<: *gaussian, alpha: 0.0}
    right_binary: {family: bernoulli, mechanism: probit, n: 1000}
    right_counts: {family: poisson, mechanism: cloglog, n: 1000}
    skewed: {<<: *gaussian, error: *skewed}
    skewed_left: {<<: *gaussian, mechanism: probit, n: 500, error: {<<: *skewed, shape: 2.0, sign: -1}}
    heavy_tails: {<<: *gaussian, error: {_target_: simstudy.studies.error_laws.StudentT, df: 4}}
    unequal_spread: {<<: *gaussian, spread: [-0.3, 0.2]}
    overdispersed: {family: poisson, mechanism: probit, n: 1000, overdispersion: 0.15}
    slightly_overdispersed: {family: poisson, mechanism: logistic, n: 1000, overdispersion: 0.06}
    underdispersed: {family: poisson, mechanism: logistic, n: 1000, underdispersion: 0.3}
    extra_zeros: {family: poisson, mechanism: logistic, n: 1000, extra_zeros: 0.15}
    lognormal: {family: gamma, mechanism: logistic, n: 1000, is_lognormal: true}
    unequal_variation: {family: gamma, mechanism: probit, n: 1000, spread: [0.1, -0.4]}
    correlated_trials: {family: bernoulli, mechanism: logistic, n: 1000, trials: 5, correlation: 0.1, amplitude: 1.0, alpha: -0.5}
    sine: {<<: *gaussian, alpha: 0.0, response_curve: 1.0}
    sine_400: {<<: *gaussian, n: 400, alpha: 0.0, response_curve: 1.0}
    parabola: {<<: *gaussian, bend: parabola, response_curve: 1.0}
    kink: {<<: *gaussian, mechanism: cloglog, bend: kink, response_curve: 1.0}
    step: {<<: *gaussian, mechanism: probit, n: 2000, bend: step, response_curve: -1.0}
    kink_binary: {family: bernoulli, mechanism: cloglog, n: 1000, bend: kink, response_curve: 1.0}
    parabola_counts: {family: poisson, mechanism: probit, n: 1000, bend: parabola, response_curve: 1.0}
    step_gamma: {family: gamma, mechanism: cloglog, n: 1000, bend: step, response_curve: 1.0}
    skewed_and_kink: {<<: *gaussian, error: *skewed, bend: kink, response_curve: -1.0}
    shallow_binary: {family: bernoulli, mechanism: logistic, n: 500, amplitude: 0.5}
    no_curves: {<<: *gaussian, n: 500, amplitude: 0.0}
truth: simstudy.studies.nonignorable.truth_of_means
estimators:
  default: {fit: simstudy.studies.nonignorable.by_default, args: {widen: true}}
  paper: {fit: simstudy.studies.nonignorable.by_default, args: {widen: false}}
reference: paper
reps: 1000
seed: 1

figures:
  coverage:
    kind: lollipop
    measure: coverage
    x: case
    color: estimator
    where: {estimand: mean}
    title: Coverage of 95% intervals for the mean of y
    labels: ${constants.labels}
tables:
  mean:
    measures: [coverage, rmse, interval_width]
    rows: case
    columns: estimator
    where: {estimand: mean}
    title: The mean of y
    labels: ${constants.labels}
  slopes:
    measures: coverage
    rows: [estimand, case]
    columns: estimator
    where: {estimand: [b1, b2]}
    title: Coverage for the slopes
    labels: ${constants.labels}
  widened:
    measures: [info_error_shape, info_error_spread, info_gamma_law, info_dispersion, info_zeros, info_responding]
    rows: case
    where: {estimator: default, estimand: mean}
    title: The share of fits that widen each form
    labels: ${constants.labels}

smoke:
  reps: 2
