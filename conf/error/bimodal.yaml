# Little density at its median, which is hard on median regression.
_target_: simstudy.studies.error_laws.NormalMixture
weights: [0.5, 0.5]
locs: [-1.0, 1.0]
scales: [0.5, 0.5]
