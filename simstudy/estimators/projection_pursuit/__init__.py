"""The projection-pursuit spline estimator of Chen (1991)."""

from simstudy.estimators.projection_pursuit.fit import (
    ProjectionPursuitSearch,
    fit_projection_pursuit,
    projection_pursuit_search,
)
from simstudy.estimators.projection_pursuit.result import ProjectionPursuitFit

__all__ = [
    "ProjectionPursuitFit",
    "ProjectionPursuitSearch",
    "fit_projection_pursuit",
    "projection_pursuit_search",
]
