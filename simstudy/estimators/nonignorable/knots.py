"""The number of knots that minimises BIC = -2 log-likelihood + parameters * log n."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from simstudy.estimators.nonignorable.design import Design, Orthonormal, UnusableDesign, outcome_design
from simstudy.estimators.nonignorable.likelihood import observed_data
from simstudy.estimators.nonignorable.mechanisms import Mechanism
from simstudy.estimators.nonignorable.newton import Point, maximise
from simstudy.estimators.nonignorable.sample import Sample
from simstudy.estimators.nonignorable.search import ROUGH, Maximum, Model

Solved = tuple[Model, list[Maximum]]

# A maximum this far above all others is taken to stay the highest when the knots change.
_CLEAR_LEAD = 10.0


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

    def others(self) -> Iterator[Design]:
        for n_knots in range(1, 1 + math.isqrt(math.isqrt(self.sample.n))) if self.n_knots is None else ():
            try:
                yield outcome_design(self.sample, n_knots, self.degree, self.other_parameters)
            except UnusableDesign:
                continue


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
    response: Orthonormal,
    mechanism: Mechanism,
) -> Solved | None:
    """A short cut: carry one clear maximum from each candidate to the next, and solve only the winner.

    None if the maximum is not clear at both ends, or is not the same one.
    """
    if not _is_clear(first[1], mechanism):
        return None
    n, n_respondents = candidates.sample.n, len(candidates.sample.y)
    previous, point = first[0].design, first[1][0].point
    winner, lowest = previous, bic(point, n)
    for design in candidates.others():
        old, new = (each.outcome.columns[:, :n_respondents] for each in (previous, design))
        beta = new.dot(point.parameters[: len(old)].dot(old)) / n_respondents
        evaluate = observed_data(design, response, mechanism).evaluate
        start = evaluate(np.concatenate([beta, point.parameters[len(old) :]]))
        ascent = maximise(evaluate, start, last_limit=first[0].boundary, tolerance=ROUGH, max_steps=20)
        if ascent.converged and bic(ascent.point, n) - ascent.decrement < lowest + 1:
            ascent = maximise(evaluate, ascent.point, last_limit=first[0].boundary, tolerance=1e-6)
        if not ascent.converged:
            return None
        previous, point = design, ascent.point
        if bic(point, n) < lowest:
            winner, lowest = design, bic(point, n)
    if winner is first[0].design:
        return first
    solved = solve(winner)
    return (
        solved
        if _is_clear(solved[1], mechanism) and abs(bic(solved[1][0].point, n) - lowest) < 0.01
        else None
    )


def is_weak(maximum: Maximum, mechanism: Mechanism) -> bool:
    """By the model-based error: near a boundary the sandwich looks harmless."""
    return maximum.covariance is not None and math.sqrt(maximum.covariance[-1, -1]) > 0.4 * mechanism.scale


def _is_clear(found: list[Maximum], mechanism: Mechanism) -> bool:
    best, *others = found
    alone = all(other.point.llf < best.point.llf - _CLEAR_LEAD for other in others)
    return best.status == "ok" and alone and not is_weak(best, mechanism)
