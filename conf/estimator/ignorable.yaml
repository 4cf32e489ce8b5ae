fit: simstudy.studies.nonignorable.ignorable
args: {n_knots: 3}
