fit: simstudy.studies.nonignorable.complete_case
args: {n_knots: 3}
