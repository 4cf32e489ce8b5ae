"""The median fit that starts every loss, and whose residuals give the robust scale."""

import math
from typing import NamedTuple

import numpy as np

from simstudy.estimators._index_search.descent import QUANTILE, Loss, descend
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.splines import knots_of_sorted

MAX_KNOTS = 200
ROUGH = 0.05  # the tolerance of a fit that only starts another or enters BIC, in units of log-likelihood
_MEDIAN_LOSS: Loss = (QUANTILE, 0.1, 0.5)
_SMALLEST_SCALE = 1e-6  # as a share of y's, for data without noise
_FAR = 1e6
_MOST_REFITS = 6
_MAD_TO_SD = 1.4826  # under a normal law
MANY_ROWS = 2000


class Pilot(NamedTuple):
    """The direction is whitened, and its index sorted. ``fitted`` and ``scale`` are in the units of y."""

    direction: Array
    ordered_index: Array
    fitted: Array
    scale: float
    n_knots: int


def fit_pilot(Z: Array, y: Array, direction: Array) -> Pilot:
    """Median regression of y, whose own median is 0, from a direction."""
    d, n = Z.shape
    spread = _MAD_TO_SD * median(np.abs(y))
    # The scale is an average over the rows, so the more there are, the less a given misfit matters.
    tolerance = n / 1000 if n >= MANY_ROWS else ROUGH

    def refit(old: Pilot, n_knots: int, hold: bool = False) -> Pilot:
        knots = knots_of_sorted(old.ordered_index, n_knots)
        start = old.fitted / old.scale
        new = descend(
            Z,
            clip_outliers(y / old.scale, start),
            old.direction,
            knots,
            start,
            _MEDIAN_LOSS,
            tolerance=tolerance,
            max_steps=50,
            hold_direction=hold,
        )
        ordered = old.ordered_index if hold else np.sort(new.direction @ Z)
        fitted = new.fitted * old.scale
        scale = _madn(y - fitted) / (1 - n_parameters(knots, d) / n)
        return Pilot(new.direction, ordered, fitted, max(scale, _SMALLEST_SCALE * spread), n_knots)

    usual = usual_knots(d, n)
    flat = Pilot(direction, np.sort(direction @ Z), np.zeros(n), spread, usual)
    if n < MANY_ROWS:
        pilot = refit(refit(refit(flat, usual, hold=True), usual), usual)
    else:
        # Among many rows, outliers of a bounded size cannot bend a spline. So y itself is a safe start.
        pilot = flat._replace(fitted=y.clip(-3 * spread, 3 * spread))
        for _ in range(_MOST_REFITS):
            # A fit places its knots along the old direction, and smooths the loss on the old scale.
            old, pilot = pilot, refit(pilot, usual)
            if pilot.direction @ old.direction > 0.999 and pilot.scale > old.scale / 4:
                break

    # Too stiff a pilot would pass its misfit off as noise, and BIC would then choose too few knots.
    richer = pilot
    while 0 < richer.n_knots <= min(4 * usual, most_knots(n, d) // 4) and _is_too_stiff(richer, Z, y):
        richer = refit(refit(richer, 2 * richer.n_knots), 2 * richer.n_knots)
        if richer.scale < 0.8 * pilot.scale:
            pilot = richer
    return pilot


def _is_too_stiff(pilot: Pilot, Z: Array, y: Array) -> bool:
    """Whether residuals that are neighbours along the index differ much less than independent ones would."""
    order = (pilot.direction @ Z).argsort()
    y, residuals = y[order], (y - pilot.fitted)[order]
    differences = (residuals[1:] - residuals[:-1])[y[1:] != y[:-1]]  # rounding or a repeated row makes ties
    return _MAD_TO_SD * median(np.abs(differences)) < 0.7 * math.sqrt(2) * pilot.scale


def n_parameters(knots: Array, d: int) -> int:
    return len(knots) + 1 + d


def usual_knots(d: int, n: int) -> int:
    return min(math.ceil(n**0.2) + 1, most_knots(n, d))


def most_knots(n: int, d: int) -> int:
    """The largest J with n > 2 (J + 3 + d)."""
    return min((n - 1) // 2 - 3 - d, MAX_KNOTS)


def clip_outliers(y: Array, fitted: Array) -> Array:
    """y within a million of the fit, where both are in units of the scale.

    A robust psi is constant that far out, so the estimate stays the same. But a code such as 1e30 would
    leave sum rho no digits in which to fall.
    """
    return np.minimum(np.maximum(y, fitted - _FAR), fitted + _FAR)


def median(values: Array) -> float:
    return median_of_sorted(np.sort(values))  # several times as fast as np.median on a small sample


def median_of_sorted(ordered: Array) -> float:
    return (ordered.item((len(ordered) - 1) // 2) + ordered.item(len(ordered) // 2)) / 2


def _madn(values: Array) -> float:
    """The median absolute deviation, scaled to estimate a normal law's standard deviation."""
    return _MAD_TO_SD * median(np.abs(values - median(values)))
