fit: simstudy.studies.single_index.m_estimate
args: {loss: huber}
