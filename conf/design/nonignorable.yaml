# @package _global_
# Our design, not that of Du, Li and Cui. The intercepts leave 27-28% of y missing.
defaults:
  - /error@dgp.args.families.gaussian.error: normal

constants:
  labels:
    mean: E(Y)
    alpha: α
    b1: β₁
    b2: β₂
    complete_case: complete case
    full_data: full data
    n_knots: interior knots
    bic: BIC
    info_warned: any warning
    info_boundary: boundary
    info_failed: not converged
    info_no_curvature: no curvature
    info_weak: weak
    info_multimodal: multimodal
    info_misfit: misfit
    info_outlier: outlier
    info_separation: separation
    info_knots: knots
    info_error_shape: shape
    info_error_spread: spread
    info_gamma_law: gamma law
    info_dispersion: dispersion
    info_zeros: zeros
    info_responding: responding

dgp:
  draw: simstudy.studies.nonignorable.draw
  args:
    shared:
      theta: [0.5, -0.5, 0.5, -0.5]
      scale: {logistic: 1.0, probit: 0.6, cloglog: 0.6}
    families:
      gaussian:
        beta: [1.0, 1.0, -1.0]
        amplitude: 1.0
        alpha: 1.0
        intercept: {logistic: 1.2, probit: 0.7, cloglog: 0.3}
      bernoulli:
        beta: [0.0, 1.0, -1.0]
        amplitude: 2.0
        alpha: -2.0
        intercept: {logistic: 2.3, probit: 1.4, cloglog: 1.0}
      poisson:
        beta: [1.0, 0.5, -0.5]
        amplitude: 0.6
        alpha: -0.5
        intercept: {logistic: 2.7, probit: 1.6, cloglog: 1.2}
      gamma:
        beta: [0.5, 0.5, -0.5]
        amplitude: 0.6
        alpha: -0.8
        intercept: {logistic: 2.6, probit: 1.6, cloglog: 1.2}
        shape: 4.0
truth: simstudy.studies.nonignorable.truth
