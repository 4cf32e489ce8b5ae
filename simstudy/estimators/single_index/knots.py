"""The choice of the number of knots J, by a robust BIC:

    2 (mean psi' / mean psi^2) sum rho + J log n + (d - 1) log(sum g'^2 / sum g0'^2),

where g0 is the link at the pilot's number of knots, J0. The last term is the logarithm of the information on
the direction, which BIC usually drops as a constant. Here it is not one: with a weak signal, a link that
wiggles lets the direction chase noise. Without the term such links win, and their intervals are too short.
"""

import math
from collections.abc import Callable

import numpy as np

from simstudy.estimators._index_search.descent import Descent, Loss, loss_terms, sorted_regression
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.splines import knots_of_sorted
from simstudy.estimators.single_index.inference import scores
from simstudy.estimators.single_index.pilot import MANY_ROWS, ROUGH, Pilot, median, most_knots, n_parameters

_CLEAR_GAIN = 12  # in twice the log-likelihood, for each parameter. Noise gives 2 to 3
_MARGIN = 80  # over the root of n: by how much an estimate of the criterion may be too high
_RIDGE_ERROR = 1e-8  # of an estimate, as a share of the signal. It matters only in data with next to no noise
_NEAR = 0.2  # by how much the criterion of a fit that starts near its minimum may be too high


def choose_knots(
    rough_fit: Callable[[int, Array, Array, float], Descent], Z: Array, y: Array, rho: Loss, pilot: Pilot
) -> tuple[dict[int, float], int, Array, Array]:
    """The criterion for each J tried; the best J; and a direction and fitted values near its fit.

    J runs from 0 to 2 J0, and up to 4 J0 while one of the last two is the best. Each criterion is first
    estimated along the direction of the fit at J0. Those that could be the best then come from fits of their
    own. ``rough_fit`` takes J, the direction and fitted values from which to start, and a tolerance.
    """
    d, n = Z.shape
    from_pilot = pilot.direction, pilot.fitted / pilot.scale, ROUGH
    reference = rough_fit(pilot.n_knots, *from_pilot)
    score = scores(y, reference.fitted, rho, n_parameters(reference.knots, d))
    weight = 2 * score.curvature / max(score.variance, 1e-6)  # without noise, psi is rounding error
    # Near the reference, sum rho is (mean psi' / 2) times the residual sum of squares of this response.
    working = reference.fitted + score.psi / score.curvature
    index = reference.direction @ Z
    order = index.argsort()
    index, centred = index[order], working[order] - working.sum() / n
    _, reference_explained, reference_steepness = sorted_regression(index, reference.knots, centred)

    def direction_penalty(steepness: float) -> float:
        return (d - 1) * math.log((steepness + 1e-300) / (reference_steepness + 1e-300))

    def criterion(objective: float, knots: Array, steepness: float) -> float:
        return weight * objective + (len(knots) - 2) * math.log(n) + direction_penalty(steepness)

    def estimate(J: int) -> tuple[float, float]:
        """The criterion, and the least that a fit of its own is likely to make it."""
        knots = knots_of_sorted(pilot.ordered_index, J)
        _, explained, steepness = sorted_regression(index, knots, centred)
        change = score.curvature / 2 * (reference_explained - explained)
        value = criterion(reference.objective + change, knots, steepness)
        # The less the link is like the reference's, the rougher the estimate.
        unlikeness = abs(weight * change) / 3 + 2 * abs(direction_penalty(steepness))
        return value, value - _MARGIN / math.sqrt(n) - unlikeness

    # A reference that explains little may lie in a wrong optimum, which another J can escape. Then no
    # estimate is trusted, and no fit starts from it. Otherwise estimates are doubted by the largest error
    # found in one so far.
    flat_objective = loss_terms(y, np.full(n, median(reference.fitted)), rho)[0]
    gain = weight * (flat_objective - reference.objective)
    is_clear = gain > _CLEAR_GAIN * n_parameters(reference.knots, d)
    largest_error = _RIDGE_ERROR * reference_explained if is_clear else math.inf
    start = (reference.direction, working, _NEAR) if is_clear else from_pilot

    estimates: dict[int, tuple[float, float]] = {}
    ends = {pilot.n_knots: (reference.direction, reference.fitted)}
    known = {pilot.n_knots: criterion(reference.objective, reference.knots, reference.steepness)}
    # Among many rows, a change of knots that gains little hardly moves the direction, so its estimate holds.
    trusts_estimates = n >= MANY_ROWS and largest_error < 1
    least_trusted = known[pilot.n_knots] - math.sqrt(n) if trusts_estimates else math.inf
    most = min(4 * pilot.n_knots, most_knots(n, d))
    for last in range(min(2 * pilot.n_knots, most), most + 1):
        estimates |= {J: estimate(J) for J in range(len(estimates), last + 1)}
        for J in sorted(estimates, key=estimates.__getitem__):
            value, least_likely = estimates[J]
            if J in known or least_likely - largest_error >= min(known.values()):
                continue
            if value > least_trusted:
                known[J], ends[J] = value, (reference.direction, working)
                continue
            fit = rough_fit(J, *start)
            known[J] = criterion(fit.objective, fit.knots, fit.steepness)
            ends[J] = fit.direction, fit.fitted
            largest_error = max(largest_error, abs(known[J] - value))
        best = min(known, key=known.__getitem__)
        if best < last - 1:
            break
    return {J: value for J, (value, _) in estimates.items()} | known, best, *ends[best]
