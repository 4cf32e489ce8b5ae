dgp: trial.draw
factors: {n: [15, 40], effect: [0, 0.5, 1], slope: [1, 2]}
truth: trial.truth
steps: {fitted: trial.pooled_slope}
estimators:
  unadjusted: trial.unadjusted
  adjusted: {fit: trial.adjusted, sweep: {weight: [0.5, 1, 1.5]}}
reference: unadjusted
reps: 1000
progress: false
solve: {factor: n, between: [5, 400], measure: rejection_rate, target: 0.8}
