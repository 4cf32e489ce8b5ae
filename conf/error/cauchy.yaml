_target_: simstudy.studies.error_laws.StudentT
df: 1
