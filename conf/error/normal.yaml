_target_: simstudy.studies.error_laws.Normal
scale: 1.0
