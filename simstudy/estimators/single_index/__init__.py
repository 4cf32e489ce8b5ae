"""The single-index B-spline M-estimator of Zou and Zhu (2014)."""

from simstudy.estimators.single_index.fit import SingleIndexPilot, fit_single_index, single_index_pilot
from simstudy.estimators.single_index.result import SingleIndexFit

__all__ = ["SingleIndexFit", "SingleIndexPilot", "fit_single_index", "single_index_pilot"]
