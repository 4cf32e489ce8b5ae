"""The global search: add terms one at a time, and after each try to replace every term with a better one."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from simstudy.estimators._index_search.starts import QUICK, THOROUGH, beats_noise, search_directions, whiten
from simstudy.estimators._index_search.tails import clip_tails
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators.projection_pursuit.ball import Core
from simstudy.estimators.projection_pursuit.refine import Problem, Terms, spline_space

_DEGREE, _INTERVALS, _SMOOTHING = 3, 8, 1e-3
_FIRST_ROWS = 1000
_SEED = 1991


def search_terms(
    X: Array, y: Array, core: Core, min_sine: float, most_terms: int, *, all_wanted: bool
) -> list[Array]:
    """Directions for 1, 2, ..., ``most_terms`` terms. X has shape (d, n).

    It uses a random subset of the rows, which grows until the newest term is clearly more than noise.
    Unless ``all_wanted``, the search is a quicker one, and ends at the first term that BIC would not keep.
    """
    samples = _growing_samples(X, y, core, min_sine, is_quick=not all_wanted)
    sample = next(samples)
    found: list[Array] = []
    fewer = sample.refine(np.empty((0, len(X))))
    while len(found) < most_terms:
        terms = sample.add(fewer.directions)
        if len(sample.problem.y) < len(y) and not sample.beats_noise(terms, fewer):
            sample = next(samples)
            fewer = sample.refine(fewer.directions)
        elif all_wanted or sample.may_be_kept(terms, fewer):
            fewer = sample.sweep(terms)
            found.append(fewer.directions)
        else:
            return [*found, terms.directions]
    return found


@dataclass(frozen=True, eq=False)
class _Sample:
    problem: Problem
    Z: Array
    W: Array
    is_quick: bool

    def refine(self, A: Array, to_beat: float = math.inf) -> Terms:
        if not len(A):
            residuals = self.problem.y - self.problem.y.mean()
            return Terms(A, residuals @ residuals, np.empty((0, 0)), residuals)
        if self.is_quick:
            return self.problem.refine(A, tolerance=4e-3, max_steps=8, to_beat=to_beat)[0]
        return self.problem.refine(A, tolerance=1e-3, max_steps=20)[0]

    def add(self, A: Array, to_beat: float = math.inf) -> Terms:
        """The best fit from A and one more direction, sought in A's residuals."""
        residuals = self.problem.linear_fit(A).residuals if len(A) else self.problem.y
        keep, effort = (2, QUICK) if self.is_quick else (3, THOROUGH)
        fits = []
        for direction in search_directions(self.Z, residuals, keep, effort) @ self.W.T:
            start = np.concatenate([A, [direction / math.sqrt(direction @ direction)]])
            fits.append(self.refine(start, to_beat))
            to_beat = min(to_beat, fits[-1].objective)
        return min(fits, key=lambda terms: terms.objective)

    def sweep(self, best: Terms) -> Terms:
        """Try to replace each term in turn, and once more if that lowered Q by 1%.

        The quick search spares the last term, which has only just been sought.
        """
        K = len(best.directions)
        for _ in range(2 if K > 1 else 0):
            before = best.objective
            due = 0
            for _ in range(K - 1 if self.is_quick else K):
                trial = self.add(np.delete(best.directions, due, axis=0), best.objective)
                if trial.objective < best.objective:
                    best = trial  # its new term is last, so the next one due has moved up
                else:
                    due += 1
            if best.objective > 0.99 * before:
                break
        return best

    def beats_noise(self, terms: Terms, fewer: Terms) -> bool:
        d, m = self.Z.shape
        return beats_noise(fewer.objective, terms.objective, n_rows=m, n_parameters=_INTERVALS + _DEGREE + d)

    def may_be_kept(self, terms: Terms, fewer: Terms) -> bool:
        """Whether the newest term gains more than BIC charges for a term of the coarsest splines."""
        d, m = self.Z.shape
        from_noise = 2 * (_INTERVALS - 2)  # what the search's finer splines would gain anyway
        return terms.objective < fewer.objective * math.exp(-((d + 3) * math.log(m) + from_noise) / m)


def _growing_samples(X: Array, y: Array, core: Core, min_sine: float, is_quick: bool) -> Iterator[_Sample]:
    def sample(X: Array, y: Array) -> _Sample:
        Z, W, _ = whiten(X.T if core.is_whole_ball else clip_tails(X.T))
        space = spline_space(_DEGREE, _INTERVALS, _SMOOTHING, core.radius)
        return _Sample(Problem(X, y, space, min_sine), Z, W, is_quick)

    size = _FIRST_ROWS
    while size < len(y):
        rows = np.random.default_rng(_SEED).choice(len(y), size, replace=False)
        subset = X.take(rows, axis=1)
        if np.ptp(subset, axis=1).all():  # a rare category can be absent
            yield sample(subset, y[rows])
        size *= 4
    yield sample(X, y)
