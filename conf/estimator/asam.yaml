fit: simstudy.studies.partially_linear.asam
sweep:
  h1: [0.05, 0.1, 0.15, 0.2, 0.25, 0.3]
  h2: [0.05, 0.1, 0.15, 0.2, 0.25, 0.3]
  a:
    by: error
    values: {mixture: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]}
    default: [0.3, 0.4, 0.5, 0.6, 0.7, 0.8]
args: {b: 0.01}
