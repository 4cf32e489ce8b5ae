"""The search for directions along which a response varies, shared by both index models."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from simstudy.estimators._index_search.descent import (
    LEAST_SQUARES,
    Loss,
    descend,
    gauss_newton,
    index_of_rows,
    least_squares,
)
from simstudy.estimators._index_search.products import (
    VECTORISED,
    add_outer,
    dot,
    multiply_in_place,
    weighted_gram,
)
from simstudy.estimators._index_search.spline_sums import locate_evenly
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators._numerics.splines import clamped_basis

# A whitened index has variance 1 in every direction, so one set of knots serves them all.
_KNOTS = np.array([-2.2, -1.4, -1.0, -0.6, -0.2, 0.2, 0.6, 1.0, 1.4, 2.2])
_BINS, _BIN_WIDTH = 12, 0.4
_SAME_COSINE = 0.95
_CACHED_NUMBERS = 15_000  # the size of a temporary that stays in the cache
_SEED = 20140  # private, so that a fit neither reads nor moves the user's random state


class Effort(NamedTuple):
    """How hard a search tries."""

    rounds: int
    candidates: int  # the most that a round scores by a spline; a histogram picks them from any more
    descents: int  # in each round
    tolerance: float
    max_steps: int
    races: bool  # whether a descent gives up once it falls too slowly to catch the best so far


THOROUGH = Effort(rounds=4, candidates=10**6, descents=5, tolerance=0.3, max_steps=20, races=False)
QUICK = Effort(rounds=2, candidates=8, descents=3, tolerance=2.0, max_steps=5, races=True)


def whiten(X: Array) -> tuple[Array, Array, float]:
    """Z (d, n) and W, where Z' = (X - mean) W has unit covariance; and X's least correlation eigenvalue."""
    centred = _centred_columns(np.ascontiguousarray(X))  # one layout, so that it compiles once
    covariance = weighted_gram(centred, np.full(len(X), 1 / len(X)))
    spread = np.sqrt(covariance.diagonal())
    variances, axes = np.linalg.eigh(covariance / spread / spread[:, None])
    # The symmetric root keeps each row of Z near its own column of X. The floor is for a subsample,
    # in which columns can be collinear.
    W = (axes / np.sqrt(np.maximum(variances, 1e-14))) @ axes.T / spread[:, None]
    multiply_in_place(W.T.copy(), centred)
    return centred, W, variances[0]


@kernel(**VECTORISED)
def _centred_columns(X: Array) -> Array:
    """(X - mean)'. NumPy is several times slower at this for a narrow matrix."""
    n, d = X.shape
    centred = np.empty((d, n))
    for i in range(n):
        for j in range(d):
            centred[j, i] = X[i, j]
    for j in range(d):
        total = 0.0
        for i in range(n):
            total += centred[j, i]
        for i in range(n):
            centred[j, i] -= total / n
    return centred


def search_directions(Z: Array, v: Array, keep: int, effort: Effort) -> Array:
    """Up to ``keep`` distinct unit rows a, best first, for which a spline in a'Z fits v well.

    Each round scores its candidates and descends from the best few. A link that oscillates has a narrow
    optimum, so further rounds follow for as long as the best fit could be one to noise.
    """
    d, n = Z.shape
    v = standardised(v)
    found, objectives = _round(
        Z, v, np.concatenate([_moment_directions(Z, v), _random_directions(d, 0)]), effort
    )
    for round_number in range(1, effort.rounds):
        if _is_clear(objectives.min(), n, d):
            break
        more = _round(Z, v, _random_directions(d, round_number), effort)
        found, objectives = np.concatenate([found, more[0]]), np.concatenate([objectives, more[1]])
    return found[_best_distinct(found, -objectives, keep, _SAME_COSINE)]


def best_directions(Z: Array, v: Array, candidates: Array, keep: int, effort: Effort) -> Array:
    """One round of the search, from these unit rows."""
    found, objectives = _round(Z, standardised(v), candidates, effort)
    return found[_best_distinct(found, -objectives, keep, _SAME_COSINE)]


def improve_direction(Z: Array, v: Array, direction: Array) -> tuple[Array, bool]:
    """The search's descent from one direction, and whether its fit is clearly more than a fit to noise."""
    d, n = Z.shape
    v = standardised(v)
    end = descend(
        Z, v, direction, _KNOTS, v, LEAST_SQUARES, tolerance=THOROUGH.tolerance, max_steps=THOROUGH.max_steps
    )
    return end.direction, _is_clear(end.objective, n, d)


def _is_clear(objective: float, n: int, d: int) -> bool:
    return beats_noise(n, 2 * objective, n_rows=n, n_parameters=len(_KNOTS) + 1 + d)


def standardised(v: Array) -> Array:
    v = v - v.sum() / len(v)
    return v / (math.sqrt(v @ v / len(v)) or 1.0)


def beats_noise(before: float, after: float, *, n_rows: int, n_parameters: int) -> bool:
    """Whether a ridge term lowered a sum of squares by far more than it could by fitting noise.

    Fitted to noise, a searched term gains about 2 to 3 for each parameter in n log(sum of squares).
    """
    return after < before * math.exp(-6 * n_parameters / n_rows)


def _moment_directions(Z: Array, v: Array) -> Array:
    """The eigenvectors of Z diag(v) Z' find symmetric links, and Z v finds monotone ones."""
    curved = np.linalg.eigh(weighted_gram(Z, v))[1].T
    linear = Z @ v
    length = math.sqrt(linear @ linear)
    return np.concatenate([[linear / length], curved]) if length else curved


@lru_cache(maxsize=32)
def _random_directions(d: int, round_number: int) -> Array:
    count = 10 * d if round_number == 0 else min(50 * d, 1000)
    draws = np.random.default_rng([_SEED, round_number]).standard_normal((count, d))
    return draws / np.linalg.norm(draws, axis=1, keepdims=True)


def _round(Z: Array, v: Array, candidates: Array, effort: Effort) -> tuple[Array, Array]:
    """The directions and objectives at which descents from the best few candidates end."""
    if len(candidates) > effort.candidates:
        scores = _explained_by_histogram(Z, v, candidates)
        candidates = candidates[_best_distinct(candidates, scores, effort.candidates, _SAME_COSINE)]
    return _descend_from_best(
        Z,
        v,
        candidates,
        _KNOTS,
        LEAST_SQUARES,
        effort.descents,
        effort.tolerance,
        effort.max_steps,
        effort.races,
    )


@kernel
def _best_distinct(directions: Array, scores: Array, count: int, same_cosine: float) -> NDArray[np.intp]:
    """The positions of up to ``count`` rows, highest score first, none of them close to an earlier one."""
    chosen, n_chosen, is_left = np.empty(count, np.intp), 0, np.ones(len(scores), np.bool_)
    for _ in range(len(scores)):
        best = -1
        for j in range(len(scores)):
            if is_left[j] and (best < 0 or scores[j] > scores[best]):
                best = j
        is_left[best], is_new = False, True
        for earlier in chosen[:n_chosen]:
            is_new &= abs(dot(directions[earlier], directions[best])) < same_cosine
        if is_new:
            chosen[n_chosen] = best
            n_chosen += 1
            if n_chosen == count:
                break
    return chosen[:n_chosen]


@kernel(**VECTORISED)
def _explained_by_histogram(Z: Array, v: Array, candidates: Array) -> Array:
    """For each candidate, the sum of squares that v's means in bins of the index explain."""
    explained, bins, sums = np.zeros(len(candidates)), np.empty(len(v), np.uint32), np.empty((_BINS, 2))
    at_once, indexes = max(_CACHED_NUMBERS // len(v), 1), np.empty((0, 0))
    for j in range(len(candidates)):
        if j % at_once == 0:
            indexes = np.dot(candidates[j : j + at_once], Z)
        u = indexes[j % at_once]
        for i in range(len(v)):
            place = u[i] * (1 / _BIN_WIDTH) + _BINS / 2
            place = place if place > 0 else 0.0
            bins[i] = np.int32(place if place < _BINS - 1 else _BINS - 1)
        sums.fill(0.0)
        for i in range(len(v)):
            add_outer(sums, bins[i], (1.0,), (1.0, v[i]))
        for k in range(_BINS):
            explained[j] += sums[k, 1] * sums[k, 1] / max(sums[k, 0], 1.0)
    return explained


@kernel
def _descend_from_best(
    Z: Array,
    v: Array,
    candidates: Array,
    knots: Array,
    loss: Loss,
    count: int,
    tolerance: float,
    max_steps: int,
    races: bool,
) -> tuple[Array, Array]:
    basis = clamped_basis(knots, np.intp(3))
    explained = np.empty(len(candidates))
    for j in range(len(candidates)):
        u = index_of_rows(Z, candidates[j], np.intp(0), len(v))
        explained[j] = least_squares(locate_evenly(u, knots), basis, v)[1]
    best = _best_distinct(candidates, explained, count, _SAME_COSINE)
    found, objectives, to_beat = np.empty((len(best), len(Z))), np.empty(len(best)), math.inf
    for j in range(len(best)):
        direction, _, _, objectives[j], _, _ = gauss_newton(
            Z, v, candidates[best[j]], knots, v, loss, tolerance, max_steps, np.bool_(False), to_beat
        )
        if races:
            to_beat = min(to_beat, objectives[j])
        for k in range(len(Z)):
            found[j, k] = direction[k]
    return found, objectives
