"""Finds the maxima of the likelihood: a scan over alpha, then Newton's method from each of its peaks.

alpha is in units of 1 / SD(observed y) throughout, and is the last parameter.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators.nonignorable.densities.mechanisms import Mechanism
from simstudy.estimators.nonignorable.design import Design, Orthogonal
from simstudy.estimators.nonignorable.search.likelihood import (
    Likelihood,
    observed_data,
    regress_outcome,
    regress_response,
)
from simstudy.estimators.nonignorable.search.newton import Ascent, Point, add_step, maximise, newton_step

SCAN_STEP, _N_STEPS = 0.5, 8

# Within this decrement the quadratic model gives a height to a few hundredths, which is enough to compare.
ROUGH = 0.3
# Within this one it gives the height to 1e-6, which is enough for a likelihood-ratio test.
CLOSE = 1e-4
# The likelihood is level where its slope, and its change over a step of the scan, are both below this.
_LEVEL = 0.01
# Further than this below the scan's highest point, its heights may be rougher still.
_FAR_BELOW = 20.0

# A direction with less information than this is one in which the likelihood has no maximum.
_NO_INFORMATION = 1e-4


@dataclass(frozen=True, eq=False)
class Model:
    """The likelihood for one number of knots, with its maximum at alpha = 0."""

    design: Design
    response: Orthogonal
    likelihood: Likelihood
    ignorable: Point
    ignorable_llf: float
    complete_case_llf: float

    @property
    def boundary(self) -> float:
        """A larger |alpha| is as good as infinite."""
        return 5.0 if self.design.sample.is_binary else 20.0

    def ignorable_ratio(self, maximum: "Maximum") -> float:
        """The likelihood-ratio statistic of alpha = 0."""
        return max(2 * (maximum.point.llf - self.ignorable_llf), 0.0)


class Maximum(NamedTuple):
    """``covariance`` is (-H)^-1. It is None unless ``status`` is "ok", and then ``problem`` says why."""

    point: Point
    status: str
    problem: str = ""
    covariance: Array | None = None
    is_loose: bool = False  # the 95% profile-likelihood interval reaches a far point of the scan

    @property
    def alpha(self) -> float:
        return self.point.parameters.item(-1)


def build_model(design: Design, response: Orthogonal, mechanism: Mechanism) -> Model:
    sample = design.sample
    outcome = regress_outcome(sample, design.outcome.columns, CLOSE)[1]
    responding = regress_response(sample, response, mechanism, CLOSE)
    likelihood = observed_data(design, response, mechanism)
    start = likelihood.evaluate(
        np.concatenate([outcome.point.parameters, responding.point.parameters, [0.0]])
    )
    ignorable_llf = outcome.height + responding.height
    return Model(design, response, likelihood, start, ignorable_llf, outcome.height)


def judge(ascent: Ascent, n_free: int, n_outcome: int) -> Maximum:
    """Whether an ascent in the first ``n_free`` parameters ended at a proper maximum."""
    if not ascent.converged:
        if math.isfinite(ascent.point.llf):
            return Maximum(ascent.point, "failed", "Newton's method did not converge")
        return Maximum(
            ascent.point, "failed", "a non-respondent's fitted y is far outside the observed range"
        )
    covariance = newton_step(ascent.point.information[:n_free, :n_free], np.eye(n_free))[0]
    if covariance.diagonal()[:n_outcome].max() * _NO_INFORMATION > 1:
        return Maximum(
            ascent.point, "boundary", "a coefficient runs to infinity, as the covariates separate y"
        )
    return Maximum(ascent.point, "ok", "", covariance)


def separates_response(model: Model, maximum: Maximum) -> bool:
    if maximum.covariance is None:
        return False
    first_theta = len(maximum.point.parameters) - 1 - len(model.response.columns)
    return bool(maximum.covariance.diagonal()[first_theta:].max() * _NO_INFORMATION > 1)


def step_to(model: Model, ascent: Ascent, alpha: float, rival: float = -math.inf) -> Ascent:
    """The rough maximum at a nearby alpha, from a start on the tangent of the path of maxima."""
    point = ascent.point
    parameters = point.parameters.copy()
    if ascent.converged:
        gradient = point.gradient - (alpha - parameters.item(-1)) * point.information[-1]
        add_step(parameters, newton_step(point.information[:-1, :-1], gradient[:-1])[0], 1.0)
    parameters[-1] = alpha
    evaluate = model.likelihood.evaluate
    return maximise(
        evaluate, evaluate(parameters), hold_last=True, tolerance=ROUGH, max_steps=20, rival=rival
    )


def profile(model: Model, sign: int | None) -> list[Ascent]:
    """The scan, in order of alpha. A side is left once it has fallen far below its own best."""
    depth = max(50.0, model.design.sample.n / 20)  # valleys between maxima deepen in proportion to n
    scanned = [maximise(model.likelihood.evaluate, model.ignorable, hold_last=True, tolerance=ROUGH)]
    highest = scanned[0].height
    # The side that rises comes first, so that the other need not be climbed precisely.
    rising = 1 if _slope(scanned[0]) > 0 else -1
    for side in (rising, -rising) if sign is None else (sign,):
        ascent, best = scanned[0], scanned[0].height
        for k in range(1, _N_STEPS + 1):
            ascent = step_to(model, ascent, side * SCAN_STEP * k, rival=highest - _FAR_BELOW)
            scanned.append(ascent)
            best, highest = max(best, ascent.height), max(highest, ascent.height)
            if not ascent.height > best - depth:
                break
    return sorted(scanned, key=lambda ascent: ascent.point.parameters[-1])


def _slope(ascent: Ascent) -> float:
    """Of the profile likelihood in alpha."""
    return ascent.point.gradient.item(-1) - float(ascent.point.information[-1].dot(ascent.step))


def _peaks(scanned: list[Ascent]) -> list[Point]:
    """The scan's local maxima, and the higher end of each gap across which its slope turns downward.

    Where the likelihood levels off at the foot of a higher maximum, rounding makes peaks. They are left out.
    """
    heights = [-math.inf, *(ascent.height for ascent in scanned), -math.inf]
    peaks = {k for k in range(len(scanned)) if heights[k] < heights[k + 1] >= heights[k + 2]}
    slopes = [_slope(ascent) for ascent in scanned]
    for k in range(len(scanned) - 1):
        if slopes[k] > 0 > slopes[k + 1]:
            peaks.add(k if heights[k + 1] >= heights[k + 2] else k + 1)
    starts = []
    for k in sorted(peaks):
        point, height = scanned[k].point, heights[k + 1]
        is_level = abs(slopes[k]) < _LEVEL and min(abs(height - heights[j]) for j in (k, k + 2)) < _LEVEL
        if not (is_level and _rises_inward(point.parameters[-1], height, scanned)):
            starts.append(point)
    return starts


def release(model: Model, start: Point) -> Maximum:
    """Newton's method in every parameter."""
    ascent = maximise(model.likelihood.evaluate, start, last_limit=1.5 * model.boundary)
    maximum = judge(ascent, len(start.parameters), len(model.design.outcome.columns))
    flat = maximum.covariance is not None and maximum.covariance[-1, -1] * _NO_INFORMATION > 1
    if flat or abs(maximum.alpha) > model.boundary:
        return Maximum(ascent.point, "boundary", "the likelihood has no maximum at a plausible, finite alpha")
    return maximum


def hold(model: Model, alphas: Iterable[float]) -> Iterator[Maximum]:
    """The maximum at each held alpha. They must lead away from 0, from where it walks in short steps."""
    evaluate = model.likelihood.evaluate
    rough = maximise(evaluate, model.ignorable, hold_last=True, tolerance=ROUGH)
    for target in alphas:
        origin = rough.point.parameters.item(-1)
        n_steps = math.ceil(abs(target - origin) / SCAN_STEP - 1e-9)
        # The walk goes on from the rough point: a coefficient that is run to infinity cannot come back.
        for left in range(n_steps - 1, -1, -1):
            rough = step_to(model, rough, target - (target - origin) * left / n_steps)
        ascent = maximise(evaluate, rough.point, hold_last=True)
        yield judge(ascent, len(ascent.step) - 1, len(model.design.outcome.columns))


def maxima(model: Model, scanned: list[Ascent], sign: int | None) -> list[Maximum]:
    """The distinct maxima, the highest first. Without a scan the only start is at alpha = 0."""
    found = [release(model, start) for start in _peaks(scanned) or [model.ignorable]]
    if sign is not None and any(sign * maximum.alpha <= 0 for maximum in found):
        at_zero = Maximum(
            next(hold(model, [0.0])).point, "boundary", "the data favour the other sign of alpha"
        )
        found = [maximum if sign * maximum.alpha > 0 else at_zero for maximum in found]
    distinct: list[Maximum] = []
    for maximum in sorted(found, key=lambda maximum: -maximum.point.llf):
        is_foot = maximum.status == "boundary" and _rises_inward(maximum.alpha, maximum.point.llf, scanned)
        if not distinct or not (is_foot or any(_same(maximum, kept) for kept in distinct)):
            distinct.append(maximum)
    best = distinct[0]
    far = [ascent.height for ascent in scanned if abs(ascent.point.parameters[-1] - best.alpha) > 2]
    return [best._replace(is_loose=max(far, default=-math.inf) > best.point.llf - 1.92), *distinct[1:]]


def _rises_inward(alpha: float, height: float, scanned: list[Ascent]) -> bool:
    """Whether the scan, from this point toward alpha = 0, rises before it falls into any valley."""
    for ascent in scanned[::-1] if alpha > 0 else scanned:
        is_inward = alpha * (alpha - ascent.point.parameters[-1]) > 0
        if is_inward and abs(ascent.height - height) > ROUGH:
            return ascent.height > height
    return False


def _same(one: Maximum, other: Maximum) -> bool:
    at_infinity = one.status == other.status == "boundary" and one.alpha * other.alpha > 0
    return at_infinity or abs(one.alpha - other.alpha) < 1e-2
