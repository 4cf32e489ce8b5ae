"""Inference where the data say little about alpha, as they do once responding may bend.

The likelihood is then far from quadratic in alpha, so Wald's intervals are too short. At a held alpha they
are sound, though. With D(alpha) the deviance of the profile likelihood, and m(alpha) an estimate with error
se(alpha), a value v of the estimand has the deviance

    min over alpha of  D(alpha) + ((v - m(alpha)) / se(alpha))^2,

which gives its test and its interval. A bend can be a false alarm, so the interval also covers that of the
fit without bends, unless the profile rules out its alpha.

The estimate is a weighted mean of m(alpha). The weight is the likelihood times a Cauchy prior about the alpha
of the fit without bends, or about 0 if that is infinite. It steadies the estimate where the profile is flat,
and fades as the data say more.
"""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import chdtrc

from simstudy.estimators._interface.fits import half_width
from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators.nonignorable.densities.mechanisms import Mechanism
from simstudy.estimators.nonignorable.inference import ModelEstimates, estimate, fitted_means
from simstudy.estimators.nonignorable.search.knots import Solved, has_rival, is_weak
from simstudy.estimators.nonignorable.search.newton import Ascent, maximise
from simstudy.estimators.nonignorable.search.scan import (
    SCAN_STEP,
    Maximum,
    Model,
    judge,
    maxima,
    profile,
    separates_response,
    step_to,
)
from simstudy.estimators.nonignorable.widening.selection import Widening

# The profile is traced down to this deviance, which is enough for a level of 99.99%.
_DEEPEST = 16.0
_MOST_POINTS, _STEPS_BETWEEN = 200, 40
# Within this decrement an estimate is a twentieth of its error from the maximum, at most.
_CLOSE = 2.5e-3
# In units of 1 / SD(observed y).
_PRIOR_SCALE = 1.0


@dataclass(frozen=True, eq=False)
class Profile:
    """Estimates at held alphas. The estimands, one a row, are the coefficients, E(Y) and alpha.

    ``unbounded`` has the deviance as alpha goes to minus and to plus infinity, where the profile got there.
    """

    deviance: Array
    values: Array
    errors: Array
    unbounded: tuple[float, float]

    def intervals(self, alpha: float) -> Array:
        """The limits of level 1 - alpha, one row an estimand."""
        critical = half_width(1.0, alpha) ** 2
        inside = self.deviance <= critical
        values = self.values[:, inside]
        reach = np.sqrt(critical - self.deviance[inside]) * self.errors[:, inside]
        limits = np.column_stack([(values - reach).min(axis=1), (values + reach).max(axis=1)])
        limits[-1] = np.where(np.less_equal(self.unbounded, critical), [-np.inf, np.inf], limits[-1])
        return limits

    def pvalues(self) -> Array:
        """For each coefficient, the p-value of the hypothesis that it is 0."""
        return chdtrc(1, (self.deviance + (self.values[:-2] / self.errors[:-2]) ** 2).min(axis=1))

    def including(self, values: list[float], errors: list[float]) -> "Profile":
        """The profile whose intervals also cover the Wald intervals of these estimates."""
        return Profile(
            np.append(self.deviance, 0.0),
            np.column_stack([self.values, values]),
            np.column_stack([self.errors, errors]),
            self.unbounded,
        )


class Averaged(NamedTuple):
    """The weighted estimates and their profile.

    ``best`` is the maximum at the best held alpha, and ``straight`` that of the model without bends.
    """

    estimates: ModelEstimates
    profile: Profile
    best: Maximum
    straight: Maximum
    ignorable_ratio: float
    is_separated: bool  # whether the covariates predict some rows' responding perfectly


def fit_with_bends(
    widening: Widening, without_bends: Solved, sign: int | None, sandwich: bool
) -> tuple[Solved, Averaged | None]:
    """The widened model with its maxima, and its inference unless the best alphas cannot be fitted."""
    model = widening.extensions.model(widening.added)
    scanned = profile(model, sign)
    best, *others = found = maxima(model, scanned, sign)
    averaged = _average((model, found), scanned, without_bends, sign, sandwich)
    if averaged is None and best.status == "ok":  # Wald's intervals would be too short
        best = Maximum(best.point, "failed", "the likelihood could not be profiled over alpha")
    return (model, [best, *others]), averaged


def average_if_vague(
    solved: Solved, mechanism: Mechanism, sign: int | None, sandwich: bool
) -> Averaged | None:
    """The same inference for a model without bends, if no single maximum describes its likelihood."""
    model, found = solved
    runs_away = found[0].status == "boundary" and found[0].alpha != 0  # 0 is the end of an excluded sign
    if runs_away or (found[0].status == "ok" and (is_weak(found[0], mechanism) or has_rival(found))):
        return _average(solved, profile(model, sign), solved, sign, sandwich)
    return None


def _average(
    solved: Solved, scanned: list[Ascent], without_bends: Solved, sign: int | None, sandwich: bool
) -> Averaged | None:
    model, found = solved
    held, at_each = _polish(model, _trace(model, scanned, found, sign), sandwich)
    if len(held) < 2:
        return None
    heights = np.array([maximum.point.llf for maximum in held])
    alphas, deviance = np.array([maximum.alpha for maximum in held]), 2 * (heights.max() - heights)
    traced, ratio = _interpolate(model, alphas, deviance, at_each), model.ignorable_ratio(found[0])

    narrow, (straight, *_) = without_bends
    if straight.status == "ok" and alphas[0] < straight.alpha < alphas[-1]:
        at_straight = estimate(narrow.design, narrow.response, narrow.likelihood, straight, sandwich)
        traced = traced.including(*_estimands(model, at_straight))
        ratio = min(ratio, narrow.ignorable_ratio(straight))

    distances = (alphas - (straight.alpha if straight.status == "ok" else 0.0)) / _PRIOR_SCALE
    weights = np.exp(-deviance / 2) / (1 + distances**2) * np.gradient(alphas)  # the alphas are uneven
    mixture = _mixture(model, at_each, weights / weights.sum())
    is_separated = separates_response(narrow, straight) or any(separates_response(model, at) for at in held)
    return Averaged(mixture, traced, held[heights.argmax()], straight, ratio, is_separated)


def _polish(model: Model, rough: list[Ascent], sandwich: bool) -> tuple[list[Maximum], list[ModelEstimates]]:
    """The maximum at each of these alphas, and its estimates. Empty if a likely alpha has no proper one."""
    held, at_each = [], []
    for start, root in zip(rough, _roots(rough), strict=True):
        ascent = maximise(model.likelihood.evaluate, start.point, hold_last=True, tolerance=_CLOSE)
        maximum = judge(ascent, len(ascent.step) - 1, len(model.design.outcome.columns))
        if maximum.status == "ok":
            held.append(maximum)
            at_each.append(estimate(model.design, model.response, model.likelihood, maximum, sandwich))
        elif root < 2:
            return [], []
    return held, at_each


def _estimands(model: Model, at: ModelEstimates) -> tuple[list[float], list[float]]:
    """The values and the errors of the coefficients, E(Y) and alpha."""
    count, variances = 1 + len(model.design.sample.x), at.covariance.diagonal()
    errors = [*np.sqrt(variances[:count]), at.mean_se, math.sqrt(variances[-1])]
    return [*at.values[:count], at.mean, at.values[-1]], errors


def _interpolate(model: Model, alphas: Array, deviance: Array, at_each: list[ModelEstimates]) -> Profile:
    """The profile on a fine grid. The root of the deviance is nearly linear in alpha, on either side."""
    points = np.arange(len(alphas))
    finer = np.arange(_STEPS_BETWEEN * points[-1] + 1) / _STEPS_BETWEEN

    def refined(coarse: Array) -> Array:
        return np.array([np.interp(finer, points, estimand) for estimand in coarse.T])

    values, errors = np.array([_estimands(model, at) for at in at_each]).swapaxes(0, 1)
    low, high = (deviance[end] if abs(alphas[end]) >= model.boundary else math.inf for end in (0, -1))
    root = np.interp(finer, points, np.sqrt(deviance))
    return Profile(root**2, refined(values), refined(errors), (low, high))


def _trace(model: Model, scanned: list[Ascent], found: list[Maximum], sign: int | None) -> list[Ascent]:
    """Rough maxima at held alphas, which span the plausible ones closely enough to interpolate."""
    proper = [maximum.point for maximum in found if maximum.status == "ok"]
    peaks = [Ascent(point, True, np.zeros(len(point.parameters)), 0.0) for point in proper]
    points = sorted([*scanned, *peaks], key=_alpha)
    # Go on beyond the scan while its ends are plausible.
    for end, side in ((0, -1), (-1, 1)):
        while (
            sign != -side
            and abs(_alpha(points[end])) < model.boundary
            and _roots(points)[end] ** 2 < _DEEPEST
        ):
            distance = abs(_alpha(points[end]))
            further = min(max(1.25 * distance, distance + SCAN_STEP), model.boundary)
            points.insert(0 if side < 0 else len(points), step_to(model, points[end], side * further))

    # Halve each plausible gap across which the deviance changes much.
    while len(points) < _MOST_POINTS:
        roots, middles = _roots(points), []
        for k, (left, right) in enumerate(pairwise(points)):
            nearer = left if roots[k] < roots[k + 1] else right
            is_plausible = min(roots[k : k + 2]) ** 2 < _DEEPEST
            if (
                is_plausible
                and nearer.converged
                and abs(roots[k] - roots[k + 1]) > 1.5
                and _alpha(right) - _alpha(left) > 1e-3
            ):
                middles.append(step_to(model, nearer, (_alpha(left) + _alpha(right)) / 2))
        if not middles:
            break
        points = sorted([*points, *middles], key=_alpha)
    plausible = np.flatnonzero(_roots(points) ** 2 < _DEEPEST)
    return points[max(plausible[0] - 1, 0) : plausible[-1] + 2]


def _alpha(ascent: Ascent) -> float:
    return ascent.point.parameters.item(-1)


def _roots(points: list[Ascent]) -> Array:
    """The root of each point's deviance. A point where the likelihood cannot be had is far from plausible."""
    heights = np.array([point.height for point in points])
    return np.sqrt(np.minimum(2 * (heights.max() - heights), 1e6))


def _mixture(model: Model, at_each: list[ModelEstimates], weights: Array) -> ModelEstimates:
    """The weighted mean. Its variance is that at a held alpha, plus the variance between alphas."""
    values, means = np.array([at.values for at in at_each]), np.array([at.mean for at in at_each])
    centre = weights @ values
    deviations = values - centre
    covariance = sum(weight * at.covariance for weight, at in zip(weights, at_each, strict=True))
    covariance += (weights * deviations.T) @ deviations
    outcome = model.design.outcome
    beta = solve_triangular(outcome.to_original, centre[: len(outcome.columns)])
    fitted = fitted_means(model.design, beta)[0]
    mean = float(fitted.mean())
    variances = np.array([at.mean_se for at in at_each]) ** 2 + (means - mean) ** 2
    return ModelEstimates(centre, covariance, fitted, mean, math.sqrt(weights @ variances))
