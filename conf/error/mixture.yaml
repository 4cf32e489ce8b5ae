# The two-humped law of Yu, Mammen and Park (2011).
_target_: simstudy.studies.error_laws.NormalMixture
weights: [0.5, 0.5]
locs: [-1.5, 1.5]
scales: [0.6, 0.6]
