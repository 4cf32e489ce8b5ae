"""The single-index B-spline M-estimator of Zou and Zhu (2014)."""

from simstudy.estimators.single_index.fit import SingleIndexSearch, fit_single_index, single_index_search
from simstudy.estimators.single_index.losses import psi
from simstudy.estimators.single_index.result import SingleIndexFit

__all__ = ["SingleIndexFit", "SingleIndexSearch", "fit_single_index", "psi", "single_index_search"]
