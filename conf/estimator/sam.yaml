fit: simstudy.studies.partially_linear.sam
sweep:
  h1: [0.05, 0.1, 0.15, 0.2, 0.25, 0.3]
  h2: [0.05, 0.1, 0.15, 0.2, 0.25, 0.3]
