"""The direction from which a single-index fit starts.

Where X has discrete columns, such as dummies, the index can break into clusters, each with a link of its own,
which fit as well as the truth but mean nothing. And a link that oscillates fits nearly as well with a dummy's
coefficient off by one period. So such data get a search of their own.
"""

import math

import numpy as np
from numpy.typing import NDArray

from simstudy.estimators._index_search.descent import LEAST_SQUARES, descend
from simstudy.estimators._index_search.identification import discrete_steps
from simstudy.estimators._index_search.starts import (
    QUICK,
    THOROUGH,
    Effort,
    best_directions,
    improve_direction,
    search_directions,
    standardised,
    whiten,
)
from simstudy.estimators._index_search.tails import clip_tails, has_long_tails
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.splines import knots_of_sorted
from simstudy.estimators.single_index.pilot import ROUGH, most_knots, usual_knots

_FIRST_ROWS, _FIRST_ROWS_A_COLUMN = 1000, 50
_FIRST_EFFORT = QUICK._replace(rounds=1)
_BLUR = 0.45  # the noise's standard deviation, in steps between a column's values
_SHIFTS = 100  # tried for each discrete column, or for each of two if there are more
_REACH = 3.0  # the largest shift a step, in standard deviations of the continuous part of the index
_CLEAR_LEAD = 6  # in parameters' worth of BIC
_SAME_COSINE = 0.999  # of directions whose descents would end in one place
_SEED = 2014


def find_start(X: Array, Z: Array, W: Array, ranks: Array, order: NDArray[np.intp], steps: Array) -> Array:
    """A whitened direction along which the ranks of y vary.

    ``order`` sorts the ranks, and ``steps`` is 0 for a continuous column.
    """
    if has_long_tails(Z) and ((clipped := clip_tails(X)) != X).any():
        clipped_Z, clipped_W, _ = whiten(clipped)
        found = _search_growing_subsets(clipped, clipped_Z, clipped_W, ranks, order, discrete_steps(clipped))
        return whitened_direction(W, clipped_W @ found)
    return _search_growing_subsets(X, Z, W, ranks, order, steps)


def whitened_direction(W: Array, slopes: Array) -> Array:
    direction = np.linalg.solve(W, slopes)
    return direction / np.linalg.norm(direction)


def _search_growing_subsets(
    X: Array, Z: Array, W: Array, ranks: Array, order: NDArray[np.intp], steps: Array
) -> Array:
    """A large sample is first searched on a subset of its rows.

    That is enough if the direction found there fits all the rows clearly better than it could fit noise.
    """

    def search(rows: NDArray[np.intp] | slice, effort: Effort) -> Array:
        subset = np.ascontiguousarray(Z[:, rows])
        if not steps.any():
            return search_directions(subset, ranks[rows], 1, effort)[0]
        candidates = _discrete_candidates(X[rows], subset, W, ranks[rows], steps, effort)
        return _best_by_bic(subset, ranks[rows], candidates)

    d, n = Z.shape
    size = max(_FIRST_ROWS, _FIRST_ROWS_A_COLUMN * d)
    effort = _FIRST_EFFORT
    while 2 * size <= n:
        # Rows at evenly spaced ranks stand for the sample, whatever its order.
        rows = order[(2 * np.arange(size) + 1) * n // (2 * size)]
        direction, is_clear = improve_direction(Z, ranks, search(rows, effort))
        if is_clear:
            return direction
        size, effort = 4 * size, THOROUGH
    return search(slice(None), THOROUGH)


def _discrete_candidates(
    X: Array, Z: Array, W: Array, ranks: Array, steps: Array, effort: Effort
) -> list[Array]:
    """The direction from a search with the discrete columns blurred, and then its rivals.

    A blurred index cannot break up. The rivals are the plain search's direction, and the best with other
    coefficients for the discrete columns.
    """
    rng = np.random.default_rng(_SEED)
    noise = np.empty(X.shape)
    noise[_canonical_order(X, ranks)] = rng.normal(size=X.shape) * (_BLUR * steps)
    (blurred,) = search_directions(Z + W.T @ noise.T, ranks, 1, effort)
    (plain,) = search_directions(Z, ranks, 1, QUICK)

    candidates, n_discrete = [], int(np.count_nonzero(steps))
    for direction in (blurred, plain):
        slopes = W @ direction
        if spread := (X @ np.where(steps > 0, 0, slopes)).std():
            shape = (_SHIFTS * min(n_discrete, 2), len(steps))
            shifts = rng.uniform(-_REACH, _REACH, shape) / np.where(steps > 0, steps, np.inf)
            # A draw of many coefficients at once is never near right, so each changes about two, and any
            # that is beyond the reach.
            is_drawn = (steps > 0) & (rng.random(shape) < 2 / n_discrete)
            is_far = np.abs(slopes * steps) > _REACH * spread
            candidates.append(np.where(is_drawn | is_far, shifts, slopes / spread))
    if not candidates:
        return [blurred, plain]
    whitened = np.concatenate(candidates) @ np.linalg.inv(W).T
    whitened /= np.linalg.norm(whitened, axis=1, keepdims=True)
    return [blurred, plain, *best_directions(Z, ranks, whitened, 2, QUICK)]


def _canonical_order(X: Array, ranks: Array) -> NDArray[np.intp]:
    """An order of the rows that does not depend on the order in which they came."""
    order = ranks.argsort()
    if (np.diff(ranks[order]) > 0).all():
        return order
    return np.lexsort([*X.T, ranks])


def _best_by_bic(Z: Array, ranks: Array, directions: list[Array]) -> Array:
    """The first direction, unless a spline along another fits the ranks clearly better."""
    (d, n), v = Z.shape, standardised(ranks)
    # The likeliest numbers of knots come first, so that the other fits can give up early.
    counts = dict.fromkeys(min(usual_knots(d, n) * times, most_knots(n, d) // 2) for times in (1, 2, 0, 4))

    def least_bic(direction: Array, to_beat: float) -> float:
        ordered = np.sort(direction @ Z)
        for count in counts:
            knots = knots_of_sorted(ordered, count)
            penalty = len(knots) * math.log(n)
            fit = descend(
                Z,
                v,
                direction,
                knots,
                v,
                LEAST_SQUARES,
                tolerance=ROUGH,
                max_steps=8,
                to_beat=math.exp((to_beat - penalty) / n),
            )
            to_beat = min(to_beat, n * math.log(fit.objective + 1e-12) + penalty)
        return to_beat

    best, best_bic = directions[0], least_bic(directions[0], math.inf) - _CLEAR_LEAD * math.log(n)
    for place, rival in enumerate(directions[1:], start=1):
        if any(abs(rival @ earlier) > _SAME_COSINE for earlier in directions[:place]):
            continue
        if (bic := least_bic(rival, best_bic)) < best_bic:
            best, best_bic = rival, bic
    return best
