fit: simstudy.studies.nonignorable.full_data
args: {n_knots: 3}
