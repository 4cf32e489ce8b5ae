"""The number of knots that minimises BIC = -2 log-likelihood + parameters * log n."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.estimators._interface.inputs import Array, whole_number
from simstudy.estimators.nonignorable.densities.mechanisms import Mechanism
from simstudy.estimators.nonignorable.design import (
    MOST_COEFFICIENTS,
    Design,
    Orthogonal,
    UnusableDesign,
    outcome_design,
    term_knots,
)
from simstudy.estimators.nonignorable.sample import Sample
from simstudy.estimators.nonignorable.search.likelihood import observed_data
from simstudy.estimators.nonignorable.search.newton import Point, maximise
from simstudy.estimators.nonignorable.search.scan import CLOSE, Maximum, Model
from simstudy.estimators.nonignorable.search.screening import Screen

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

    @classmethod
    def of(cls, sample: Sample, n_knots: int | None, degree: int, n_response: int) -> "Candidates":
        """From the user's settings. ``n_response`` counts the parameters of responding."""
        if n_knots is not None:
            n_knots = whole_number(n_knots, "n_knots", 0, MOST_COEFFICIENTS)
        n_dispersion = 1 if sample.family.rough_s else 0
        return cls(sample, n_knots, whole_number(degree, "degree", 1, 5), n_response + n_dispersion)

    def first(self) -> Design:
        return outcome_design(self.sample, self.n_knots or 0, self.degree, self.other_parameters)

    @cached_property
    def other_knots(self) -> dict[int, list[Array]]:
        """Each term's knots, for each candidate after the first."""
        sample, terms, knots = self.sample, len(self.sample.z), {}
        most = math.isqrt(math.isqrt(sample.n)) if self.n_knots is None else 0
        for n_knots in range(1, min(most, MOST_COEFFICIENTS // terms) + 1):
            with suppress(UnusableDesign):
                knots[n_knots] = [term_knots(sample, k, n_knots, self.degree) for k in range(terms)]
        return knots

    def others(self, promising: Callable[[int], bool] = lambda n_knots: True) -> Iterator[Design]:
        for n_knots in self.other_knots:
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
    if not candidates.other_knots:
        return first
    if not _is_clear(first[1], mechanism):
        return None
    sample, winner, point = candidates.sample, first[0].design, first[1][0].point
    screen = Screen.of(sample.z, candidates.other_knots, candidates.degree)
    predicted_gain = screen.gains(winner, first[0].likelihood, point)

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
            predicted_gain = screen.gains(winner, likelihood, point)
    if winner is first[0].design:
        return first
    solved = solve(winner)
    same = abs(solved[1][0].point.llf - point.llf) < 0.01
    return solved if same and _is_clear(solved[1], mechanism) else None


def is_weak(maximum: Maximum, mechanism: Mechanism) -> bool:
    """By the model-based error or the scan: near a boundary the sandwich looks harmless."""
    if maximum.covariance is None:
        return False
    return maximum.is_loose or math.sqrt(maximum.covariance[-1, -1]) > 0.4 * mechanism.scale


def has_rival(found: list[Maximum]) -> bool:
    """Whether a second maximum is within 5 of the highest log-likelihood."""
    best, *others = found
    return any(other.status != "failed" and other.point.llf > best.point.llf - 5 for other in others)


def _is_clear(found: list[Maximum], mechanism: Mechanism) -> bool:
    best, *others = found
    alone = all(other.point.llf < best.point.llf - _CLEAR_LEAD for other in others)
    return best.status == "ok" and alone and not is_weak(best, mechanism)
