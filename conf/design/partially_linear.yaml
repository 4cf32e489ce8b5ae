# @package _global_
# The design of Yu, Mammen and Park (2011). A factor of the same name replaces any of these arguments.
defaults:
  - /error@dgp.args.error: normal
  - _self_

dgp:
  draw: simstudy.studies.partially_linear.draw
  args:
    n: 400
    d: 2 # covariates in Z
    C: 1 # how strongly X1 depends on Z
    rho: 0
    x1_form: orthogonal # see the erratum in docs/partially-linear.md
    beta: [1.5, 0.8] # with one entry, X2 stays out of the model
    intercept: 3
    u_variance: 0.5
    z_variance: 0.25 # before truncation
truth: simstudy.studies.partially_linear.coefficients

theory:
  additive_bound:
    function: simstudy.studies.partially_linear_bounds.variance_bound
    args: {model: additive}
    measure: mse
