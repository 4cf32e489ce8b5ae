"""The wider laws of a continuous y: flexible errors for the Gaussian family, and a power for the gamma."""

import math

import numpy as np

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators.nonignorable.densities import rows, sinh_arcsinh
from simstudy.estimators.nonignorable.densities.families import Triple
from simstudy.estimators.nonignorable.densities.generalised_gamma import GENERALISED_GAMMA, known_numbers
from simstudy.estimators.nonignorable.densities.mechanisms import Mechanism
from simstudy.estimators.nonignorable.densities.rows import ALPHA, ETA, SKEW, TAIL, S, U
from simstudy.estimators.nonignorable.sample import Sample
from simstudy.estimators.nonignorable.search.likelihood import Law

# The likelihood levels off as the skew grows or the tails thin, and very heavy tails let it spike on a few
# rows. So each is limit * sin(parameter / limit), which makes the limit an ordinary maximum.
_LIMITS = {SKEW: 4.0, TAIL: 1.25}
# Likewise the power is 1 + limit * sin(parameter / limit).
POWER_LIMIT = 4.0


def error_shape(parameters: Array) -> tuple[float, float]:
    """The skew k and the log tail weight l that the two parameters of shape stand for."""
    skew, tail = _LIMITS[SKEW], _LIMITS[TAIL]
    return skew * math.sin(parameters[0] / skew), tail * math.sin(parameters[1] / tail)


def flexible_errors(sample: Sample, mechanism: Mechanism, spread: Array, has_shape: bool) -> Law:
    """The log scale is linear in the rows of ``spread``, whose first is 1. Two parameters of shape follow."""
    y, missing_rows = sample.y - sample.centre, sinh_arcsinh.missing_rows(mechanism)

    def add_rows(
        own: Array, eta: Array, u: Array, alpha: float, scores: Array, curvatures: Array
    ) -> tuple[float, float]:
        s, centred = own[: len(spread)].dot(spread), eta - sample.centre
        skew, tail = error_shape(own[-2:]) if has_shape else (0.0, 0.0)
        steepness = abs(alpha) * math.exp(min(s[len(y) :].max(), 700)) / mechanism.spacing
        weights, table = sinh_arcsinh.nodes(skew, tail, steepness)
        llf, least = missing_rows(len(y), centred, s, u, alpha, weights, table, scores, curvatures)
        llf += sinh_arcsinh.respondent_rows(y, centred, s, skew, tail, scores, curvatures)
        if has_shape and own[-2:].any() and math.isfinite(llf):
            _chain_limits(own[-2:], scores, curvatures)
        return llf, least

    ones = np.ones((1, sample.n))
    return Law({S: spread, SKEW: ones, TAIL: ones} if has_shape else {S: spread}, add_rows, n_channels=6)


def _chain_limits(parameters: Array, scores: Array, curvatures: Array) -> None:
    """Turn the derivatives in k and l into those in their parameters."""
    for parameter, (channel, limit) in zip(parameters, _LIMITS.items(), strict=True):
        slope, bend = math.cos(parameter / limit), -math.sin(parameter / limit) / limit
        curvatures[channel] *= slope
        curvatures[:, channel] *= slope
        curvatures[channel, channel] += bend * scores[channel]
        scores[channel] *= slope


def gamma_power(parameter: float) -> Triple:
    """The power that this parameter stands for, and its first two derivatives. 0 gives the gamma law."""
    angle = parameter / POWER_LIMIT
    return 1 + POWER_LIMIT * math.sin(angle), math.cos(angle), -math.sin(angle) / POWER_LIMIT


def generalised_gamma(sample: Sample, mechanism: Mechanism, spread: Array, has_power: bool) -> Law:
    """The log shape is linear in the rows of ``spread``, whose first is 1. The power's parameter follows."""
    y, no_constants, no_table = sample.y, (0.0,), np.empty(0)
    outcome_rows = rows.outcome_rows(GENERALISED_GAMMA)
    missing_rows = rows.missing_rows(GENERALISED_GAMMA, mechanism)

    def add_rows(
        own: Array, eta: Array, u: Array, alpha: float, scores: Array, curvatures: Array
    ) -> tuple[float, float]:
        log_shapes, power = own[: len(spread)].dot(spread), gamma_power(own.item(-1) if has_power else 0.0)

        def along(shape_slope: float, power_path: Triple) -> tuple[float, float]:
            known = known_numbers(log_shapes, shape_slope, power_path)
            if known is None:
                return -math.inf, -math.inf
            shared = (u, alpha, sample.centre, known, no_constants, no_table, scores, curvatures)
            llf, least = missing_rows(len(y), eta, *shared)
            return llf + outcome_rows(
                y, sample.statistic, eta, known, no_constants, scores, curvatures
            ), least

        if not has_power:
            return along(1.0, (1.0, 0.0, 0.0))
        # The curvature along a move of both parameters is the sum of each one's and twice the mixed one.
        if not math.isfinite(along(1.0, power)[0]):
            return -math.inf, -math.inf
        along_both = curvatures[S, S].copy()
        along(0.0, power)
        scores[SKEW] = scores[S]
        curvatures[[ETA, U, ALPHA, SKEW], SKEW] = curvatures[[ETA, S, S, S], [S, U, ALPHA, S]]
        llf, least = along(1.0, (power[0], 0.0, 0.0))
        curvatures[S, SKEW] = (along_both - curvatures[S, S] - curvatures[SKEW, SKEW]) / 2
        return llf, least

    return Law(
        {S: spread, SKEW: np.ones((1, sample.n))} if has_power else {S: spread}, add_rows, n_channels=5
    )
