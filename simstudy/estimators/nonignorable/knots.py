"""The number of knots that minimises BIC = -2 log-likelihood + parameters * log n."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from simstudy.estimators.nonignorable.design import (
    Design,
    Orthogonal,
    UnusableDesign,
    outcome_design,
    term_knots,
)
from simstudy.estimators.nonignorable.likelihood import Likelihood, observed_data
from simstudy.estimators.nonignorable.mechanisms import Mechanism
from simstudy.estimators.nonignorable.newton import Point, maximise, newton_step
from simstudy.estimators.nonignorable.sample import Sample
from simstudy.estimators.nonignorable.search import CLOSE, Maximum, Model
from simstudy.estimators.splines import design_matrix

Solved = tuple[Model, list[Maximum]]

# A maximum this far above all others is taken to stay the highest when the knots change.
_CLEAR_LEAD = 10.0
_CACHED_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Candidates:
    """The designs with ``n_knots``, or else with 0 to n^(1/4) knots, as far as the data can carry them.

    They are built as they are needed, since all of them at once would take much memory.
    """

    sample: Sample
    n_knots: int | None
    degree: int
    other_parameters: int

    def first(self) -> Design:
        return outcome_design(self.sample, self.n_knots or 0, self.degree, self.other_parameters)

    def others(self, promising: Callable[[int], bool] = lambda n_knots: True) -> Iterator[Design]:
        most = math.isqrt(math.isqrt(self.sample.n)) if self.n_knots is None else 0
        for n_knots in range(1, most + 1):
            with suppress(UnusableDesign):
                if promising(n_knots):
                    yield outcome_design(self.sample, n_knots, self.degree, self.other_parameters)


def bic(point: Point, n: int) -> float:
    return -2 * point.llf + len(point.parameters) * math.log(n)


def by_bic(candidates: Candidates, solve: Callable[[Design], Solved], first: Solved) -> Solved:
    """Solve every candidate in full."""
    best = first
    for design in candidates.others():
        best = min(best, solve(design), key=lambda solved: bic(solved[1][0].point, design.sample.n))
    return best


def by_tracking(
    candidates: Candidates,
    solve: Callable[[Design], Solved],
    first: Solved,
    response: Orthogonal,
    mechanism: Mechanism,
) -> Solved | None:
    """A short cut: carry one clear maximum to each promising candidate, and solve only the winner in full.

    None if the maximum is not clear at both ends, or is not the same one.
    """
    if not _is_clear(first[1], mechanism):
        return None
    sample, winner, point = candidates.sample, first[0].design, first[1][0].point
    predicted_gain = _quadratic_model(winner, first[0].likelihood, point, candidates.degree)

    def promising(n_knots: int) -> bool:
        price = (n_knots - winner.n_knots) * len(sample.z) * math.log(sample.n) / 2
        return not 1.25 * predicted_gain(n_knots) + 1 < price  # a margin for the quadratic model's error

    for design in candidates.others(promising):
        old, new = (each.outcome.columns[:, : len(sample.y)] for each in (winner, design))
        beta = new @ (point.parameters[: len(old)] @ old) / (new[0] @ new[0])
        likelihood = observed_data(design, response, mechanism)
        start = likelihood.evaluate(np.concatenate([beta, point.parameters[len(old) :]]))
        ascent = maximise(likelihood.evaluate, start, last_limit=first[0].boundary, tolerance=CLOSE)
        if not ascent.converged:
            return None
        if bic(ascent.point, sample.n) < bic(point, sample.n):
            winner, point = design, ascent.point
            predicted_gain = _quadratic_model(winner, likelihood, point, candidates.degree)
    if winner is first[0].design:
        return first
    solved = solve(winner)
    same = abs(solved[1][0].point.llf - point.llf) < 0.01
    return solved if same and _is_clear(solved[1], mechanism) else None


def _quadratic_model(
    design: Design, likelihood: Likelihood, point: Point, degree: int
) -> Callable[[int], float]:
    """The gain in log-likelihood that one Newton step from a maximum promises with other knots.

    It takes no new integral. eta becomes ``columns' b``, for (1, x) and the new splines; the expansion is
    about b = 0, which is ``-curves`` away from the maximum.
    """
    sample, n_beta = design.sample, len(design.outcome.columns)
    linear = design.outcome.columns[: 1 + len(sample.x)]
    curves = point.parameters[len(linear) : n_beta] @ design.outcome.columns[len(linear) :]
    score, weight, cross = likelihood.rows_in_eta(point)
    loss = score @ curves + (weight * curves) @ curves / 2
    right_sides = np.vstack([score + weight * curves, cross])
    later_gradient, later_information = cross @ curves, point.information[n_beta:, n_beta:]

    def gain(n_knots: int) -> float:
        knots = [term_knots(sample, k, n_knots, degree) for k in range(len(sample.z))]
        size = len(linear) + len(knots) * (n_knots + degree)
        information, products = np.zeros((size + len(cross),) * 2), np.zeros((len(right_sides), size))
        for start in range(0, sample.n, _CACHED_ROWS):
            rows = slice(start, start + _CACHED_ROWS)
            splines = [
                design_matrix(z[rows], at, degree)[:, 1:] for z, at in zip(sample.z, knots, strict=True)
            ]
            columns = np.hstack([linear[:, rows].T, *splines])
            information[:size, :size] += columns.T @ (weight[rows, None] * columns)
            products += right_sides[:, rows] @ columns
        information[size:, :size], information[:size, size:] = products[1:], products[1:].T
        information[size:, size:] = later_information
        gradient = np.concatenate([products[0], later_gradient])
        step, definite = newton_step(information, gradient)
        return float(step @ gradient / 2 - loss) if definite else math.inf

    return gain


def is_weak(maximum: Maximum, mechanism: Mechanism) -> bool:
    """By the model-based error or the scan: near a boundary the sandwich looks harmless."""
    if maximum.covariance is None:
        return False
    return maximum.wide or math.sqrt(maximum.covariance[-1, -1]) > 0.4 * mechanism.scale


def _is_clear(found: list[Maximum], mechanism: Mechanism) -> bool:
    best, *others = found
    alone = all(other.point.llf < best.point.llf - _CLEAR_LEAD for other in others)
    return best.status == "ok" and alone and not is_weak(best, mechanism)
