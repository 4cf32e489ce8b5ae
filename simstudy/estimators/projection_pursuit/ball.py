"""The ball on which Chen's estimator is defined: the rows with |(x - centre) / radius| <= 1."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from simstudy.estimators._index_search.tails import clip_tails, has_long_tails
from simstudy.estimators._interface.inputs import Array, Columns, per_column, read_columns

_LEAST_CORE = 3.5  # in the columns' standard deviations
_CORE = 2.5  # in standard deviations of the widest projection
_MOSTLY_EMPTY = 1.75  # an enclosing ball's radius over its core's


@dataclass(frozen=True, eq=False)
class Ball:
    """The region that a projection-pursuit fit uses: the x with |(x - centre) / radius| <= 1.

    Attributes
    ----------
    centre, radius : ndarray of shape (d,)
        One number for each column of X.
    """

    centre: Array
    radius: Array

    def coordinates(self, X: Array) -> tuple[Array, NDArray[np.bool_]]:
        """(X - centre) / radius, and which rows are then in the unit ball."""
        scaled = (X - self.centre) / self.radius
        return scaled, np.einsum("ij,ij->i", scaled, scaled) <= 1 + 1e-12


class Core(NamedTuple):
    """The part of the ball that the knots divide evenly, in its coordinates. Usually that is all of it."""

    centre: Array
    radius: float

    @property
    def is_whole_ball(self) -> bool:
        return self.radius == 1


def read_ball(covariates: Columns, centre: Any, radius: Any) -> tuple[Ball, Core]:
    columns = np.ascontiguousarray(covariates.values.T)  # NumPy is slow at reducing down a narrow matrix
    if isinstance(centre, str) and centre == "mean":
        centre = columns.mean(axis=1)
    else:
        centre = _read_setting(centre, "centre", "mean", covariates)
    if isinstance(radius, str) and radius == "enclose":
        return _enclosing_ball(columns, centre)
    radius = _read_setting(radius, "radius", "enclose", covariates)
    if (radius <= 0).any():
        raise ValueError(f"radius must be positive, not {radius.min():g}")
    return Ball(centre, radius), Core(np.zeros(len(centre)), 1.0)


def _enclosing_ball(columns: Array, centre: Array) -> tuple[Ball, Core]:
    """The least ball that holds every row, and its core.

    A few far rows can stretch the ball until the others lie in one or two of its equal intervals. The
    columns are then scaled as if those rows were nearer, and the knots go where the others are.
    """

    def farthest(spread: Array) -> float:
        standard = (columns - centre[:, None]) / spread[:, None]
        return math.sqrt(np.einsum("ji,ji->i", standard, standard).max())

    spread = columns.std(axis=1)
    reach = farthest(spread)
    is_long_tailed = has_long_tails((columns - columns.mean(axis=1, keepdims=True)) / spread[:, None])
    if is_long_tailed or reach > _MOSTLY_EMPTY * _LEAST_CORE:
        bulk = np.ascontiguousarray(clip_tails(columns.T).T)
        bulk_centre = bulk.mean(axis=1)
        bulk -= bulk_centre[:, None]
        covariance = bulk @ bulk.T / bulk.shape[1]
        bulk_spread = np.sqrt(covariance.diagonal())
        widest = math.sqrt(np.linalg.eigvalsh(covariance / bulk_spread / bulk_spread[:, None])[-1])
        core, bulk_reach = max(_LEAST_CORE, _CORE * widest), farthest(bulk_spread)
        if bulk_reach > _MOSTLY_EMPTY * core:
            ball = Ball(centre, bulk_spread * bulk_reach)
            return ball, Core((bulk_centre - centre) / ball.radius, core / bulk_reach)
    return Ball(centre, spread * reach), Core(np.zeros(len(centre)), 1.0)


def require_most_kept(kept: NDArray[np.bool_], max_dropped: float) -> None:
    if not 0 <= max_dropped < 1:
        raise ValueError(f"max_dropped must be at least 0 and under 1, not {max_dropped!r}")
    n_dropped = len(kept) - kept.sum()
    if n_dropped > max_dropped * len(kept):
        raise ValueError(
            f"{n_dropped} of {len(kept)} rows of X lie outside the ball, and would be dropped. The default "
            "centre='mean', radius='enclose' fits the ball around every row. To drop them, raise max_dropped"
        )


def _read_setting(value: Any, name: str, keyword: str, covariates: Columns) -> Array:
    if value is None or isinstance(value, str):
        raise ValueError(f"{name} must be {keyword!r}, a number or one number a column, not {value!r}")
    if isinstance(value, np.ndarray):
        value = np.ravel(value)  # as from X.mean(axis=0, keepdims=True)
    numbers = per_column(value, name, covariates, allow_extra=True)
    return read_columns(numbers, name).values[:, 0]  # refuses NaN and infinity
