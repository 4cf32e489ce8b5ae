fit: simstudy.studies.nonignorable.nonignorable
args: {n_knots: 3}
