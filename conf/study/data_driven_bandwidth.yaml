# @package _global_
defaults:
  - /design: partially_linear
  - /error@factors.error.normal: normal
  - /error@factors.error.t3: t3
  - /estimator@estimators.sam: sam
  - /estimator@estimators.pl: pl
  - _self_

title: Bandwidths chosen from the data, against fixed ones
about:
  aims: >-
    The paper reports each estimator at its best bandwidth, which real data do not reveal. What do the defaults
    lose against that, and do their intervals cover?
  dgp: >-
    The paper's design with two coefficients, C = 2 and rho = 0.8, at three sample sizes and two error laws.
  estimands: The coefficients of X1 and X2.
  methods: >-
    SAM, ASAM and PL with every tuning value chosen from the data, beside SAM and PL at the paper's 36 fixed pairs.
    The chosen values are reported as info.
  source: This study is ours. The design is that of Yu, Mammen and Park (2011).

dgp:
  args: {C: 2, rho: 0.8}
factors:
  n: [200, 400, 1600]
estimators:
  sam_default: simstudy.studies.partially_linear.sam_default
  asam_default: simstudy.studies.partially_linear.asam_default
  pl_default: simstudy.studies.partially_linear.pl_default
reference: sam
reps: 500

figures:
  against_fixed:
    kind: efficiency
    x: n
    color: estimator
    panels: [estimand, error]
    title: Efficiency against SAM at its best fixed bandwidths
    labels: &labels
      {sam: "SAM, fixed", pl: "PL, fixed", sam_default: "SAM, default", asam_default: "ASAM, default",
       pl_default: "PL, default", "beta[0]": β1, "beta[1]": β2, info_h1: mean h1, info_h2: mean h2}
  coverage:
    kind: coverage
    x: n
    color: estimator
    panels: [error, estimand]
    where: {estimator: [sam_default, asam_default, pl_default]}
    title: Coverage of the defaults' 95% intervals
    labels: *labels
  fixed_bandwidths:
    kind: sweep
    measure: efficiency
    x: h1
    color: estimator
    panels: [error, n]
    where: {estimand: "beta[0]", estimator: [sam, sam_default]}
    best: true
    title: SAM's default, against each fixed h1 at its best h2
    labels: *labels
tables:
  defaults:
    measures: [efficiency, coverage, info_h1, info_h2]
    rows: [error, n, estimator]
    where: {estimand: "beta[0]"}
    title: Efficiency for β1 against SAM at its best fixed bandwidths
    labels: *labels

smoke:
  factors: {n: [200], error: [t3]}
  reps: 8
