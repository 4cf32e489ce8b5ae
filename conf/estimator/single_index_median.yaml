fit: simstudy.studies.single_index.m_estimate
args: {loss: quantile} # at tau = 0.5
