# A standard normal law in which one draw in ten is ten times as wide.
_target_: simstudy.studies.error_laws.NormalMixture
weights: [0.9, 0.1]
locs: [0.0, 0.0]
scales: [1.0, 10.0]
