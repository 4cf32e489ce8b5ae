"""The laws of Y given its linear predictor eta and a log dispersion s.

Each family supplies three compiled functions. All take the row's ``eta``, its ``known`` number (trials or
size), and the ``constants`` that the family derives from s once for all rows.

``density(y, statistic, ...)``
    log p(y) and its derivatives in eta, s, (eta, eta), (eta, s) and (s, s). ``statistic`` is the function
    of y alone that log p needs, such as -log y!.
``grid(..., alpha, u, spacing)``
    (start, step, count) of the nodes that integrate p(y) (1 - F(alpha y + u)).
``node(q, start, step, ..., table)``
    (y, statistic, log(dy / dq)) at node q. For counts, ``table`` holds the statistic at 0, 1, 2, ...
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators.nonignorable.densities.elementary import exp, inlined, log
from simstudy.estimators.nonignorable.densities.mechanisms import LOGISTIC, Mechanism, Probability

Constants = tuple[float, ...]
Density = tuple[float, float, float, float, float, float]
Triple = tuple[float, float, float]

# The grids leave out about e^-28 = 7e-13 of the mass of Y on each side.
LOST_TAIL = 28.0
NORMAL_RANGE = 7.5


@dataclass(frozen=True, kw_only=True, eq=False)
class Family:
    """The compiled functions above, and their companions on arrays."""

    name: str
    density: Callable[..., Density]
    grid: Callable[..., Triple]
    node: Callable[..., tuple[float, Any, float]]
    statistic: Callable[[Array, Any], Array]  # of (y, known)
    mean_and_slope: Callable[[Array, Any], tuple[Array, Array]]  # E(Y) and its derivative, at (eta, known)
    rough_eta: Callable[[Array, Any], Array]  # a linearised y, from (y, known), to start from
    constants: Callable[[float], Constants] = lambda s: (0.0,)
    rough_s: Callable[[float], float] | None = (
        None  # s from the residual variance of rough_eta, if it has one
    )
    table: Callable[[Array, float], Array] | None = None  # of (counts, known)
    eta_has_units: bool = False


def specialised(function: Any, *names: str) -> Any:
    """Give a closure a name of its own: Numba tells machine code and cache files apart by name."""
    function.__qualname__ = "_".join([function.__name__, *names])
    return function


@inlined
def _whole_vectors(count: float) -> float:
    """Round a number of nodes up to a multiple of 8. That is faster than finishing one node at a time."""
    return 8 * np.ceil(count / 8)


def _exponential(eta: Array, known: Any) -> tuple[Array, Array]:
    mean = np.exp(eta)
    return mean, mean


# Gaussian: s = log sigma, and the nodes are even in (y - eta) / sigma.


@inlined
def _gaussian_density(y: float, statistic: float, eta: float, known: float, constants: Constants) -> Density:
    _, precision, log_peak = constants
    slope = (y - eta) * precision
    square = (y - eta) * slope
    return log_peak - 0.5 * square, slope, square - 1, -precision, -2 * slope, -2 * square


@inlined
def _gaussian_grid(
    eta: float, known: float, constants: Constants, alpha: float, u: float, spacing: float
) -> Triple:
    sigma = constants[0]
    per_unit = 0.8 * alpha * sigma / spacing  # the nodes that F needs in one standard deviation
    step = 1 / math.sqrt(1.4 + per_unit * per_unit)
    count = _whole_vectors(2 * NORMAL_RANGE / step + 1)
    return eta - 0.5 * (count - 1) * step * sigma, step * sigma, count


@inlined
def _gaussian_node(q: int, start: float, step: float, known: float, table: Array) -> Triple:
    return start + q * step, 0.0, log(step)


GAUSSIAN = Family(
    name="gaussian",
    density=_gaussian_density,
    grid=_gaussian_grid,
    node=_gaussian_node,
    constants=lambda s: (math.exp(s), math.exp(-2 * s), -s - 0.5 * math.log(2 * math.pi)),
    statistic=lambda y, known: np.zeros(len(y)),
    mean_and_slope=lambda eta, known: (eta, np.ones(len(eta))),
    rough_eta=lambda y, known: y,
    rough_s=lambda variance: 0.5 * math.log(variance),
    eta_has_units=True,
)


# Gamma: s = log shape, the statistic is log y, and the nodes are even in log y.


def _gamma_constants(s: float) -> Constants:
    shape = math.exp(s)
    lost = math.exp(-LOST_TAIL)
    # Below shape 1 the quantile can underflow, and P(G < g) = g^shape / shape! is exact so far down.
    log_lowest = (
        math.log(special.gammaincinv(shape, lost))
        if shape > 1
        else (math.lgamma(shape + 1) - LOST_TAIL) / shape
    )
    return (
        shape,
        shape * (s - 1) - math.lgamma(shape),
        shape * (s - float(special.digamma(shape))),
        shape * (1 - shape * float(special.zeta(2, shape))),
        log_lowest - s,
        float(special.gammainccinv(shape, lost)) / shape,
    )


@inlined
def _gamma_density(y: float, log_y: float, eta: float, known: float, constants: Constants) -> Density:
    shape, log_constant, its_slope, extra_curvature, _, _ = constants
    slope = shape * (y * exp(-eta) - 1)
    kernel = shape * (log_y - eta) - slope
    in_s = kernel + its_slope
    return kernel + log_constant - log_y, slope, in_s, -slope - shape, slope, in_s + extra_curvature


@inlined
def log_grid(
    eta: float,
    least_density: float,
    log_lowest: float,
    highest: float,
    alpha: float,
    u: float,
    spacing: float,
) -> Triple:
    """Nodes that are even in log y. The limits are relative to the mean, and the density is squared."""
    # F changes where alpha y + u is within a few units of 0, and there d(alpha y) / d(log y) is alpha y.
    steepness = min(abs(u) + 2, abs(alpha) * exp(eta) * highest)
    per_unit = 0.8 * steepness / spacing
    step = 1 / math.sqrt(least_density + per_unit * per_unit)
    return eta + log_lowest, step, _whole_vectors((log(highest) - log_lowest) / step + 1)


@inlined
def _gamma_grid(
    eta: float, known: float, constants: Constants, alpha: float, u: float, spacing: float
) -> Triple:
    shape, _, _, _, log_lowest, highest = constants
    return log_grid(eta, 1.5 * shape + 9, log_lowest, highest, alpha, u, spacing)


@inlined
def _gamma_node(q: int, start: float, step: float, known: float, table: Array) -> Triple:
    log_y = start + q * step
    return exp(log_y), log_y, log_y + log(step)


GAMMA = Family(
    name="gamma",
    density=_gamma_density,
    grid=_gamma_grid,
    node=_gamma_node,
    constants=_gamma_constants,
    statistic=lambda y, known: np.log(y),
    mean_and_slope=_exponential,
    rough_eta=lambda y, known: np.log(y),
    rough_s=lambda variance: math.log(0.5 + 1 / variance),
)


# Counts: the nodes are the support itself.


@inlined
def count_range(mean: float, variance: float, tail_scale: float) -> tuple[float, float]:
    """The first count and the number of counts that matter, by Bernstein's inequality."""
    reach = math.sqrt(2 * LOST_TAIL * variance)
    first = max(np.floor(mean - reach), 0.0)
    return first, _whole_vectors(mean + reach + LOST_TAIL * tail_scale - first + 1)


@inlined
def _count_node(q: int, start: float, step: float, known: float, table: Array) -> Triple:
    return start + q, table[np.uint64(int(start) + q)], 0.0  # unsigned: no test for a negative index


def _minus_log_factorial(y: Array, known: Any) -> Array:
    return -special.gammaln(y + 1)


@inlined
def _poisson_density(y: float, statistic: float, eta: float, known: float, constants: Constants) -> Density:
    mean = exp(eta)
    return statistic + y * eta - mean, y - mean, 0.0, -mean, 0.0, 0.0


@inlined
def _poisson_grid(
    eta: float, known: float, constants: Constants, alpha: float, u: float, spacing: float
) -> Triple:
    mean = exp(eta)
    first, count = count_range(mean, mean, 1 / 3)
    return first, 1.0, count


POISSON = Family(
    name="poisson",
    density=_poisson_density,
    grid=_poisson_grid,
    node=_count_node,
    statistic=_minus_log_factorial,
    table=_minus_log_factorial,
    mean_and_slope=_exponential,
    rough_eta=lambda y, known: np.log(y + 0.5),
)


@inlined
def _trials_density(
    statistic: float, successes: float, success: Probability, failures: float, failure: Probability
) -> Density:
    log_success, log_failure = log(success[0]) + success[1], log(failure[0]) + failure[1]
    return (
        statistic + successes * log_success + failures * log_failure,
        successes * success[2] + failures * failure[2],
        0.0,
        successes * success[3] + failures * failure[3],
        0.0,
        0.0,
    )


_logistic_cdf, _logistic_survival = LOGISTIC.cdf, LOGISTIC.survival


@inlined
def _negative_binomial_density(
    y: float, statistic: float, eta: float, size: float, constants: Constants
) -> Density:
    log_odds = eta - log(size)
    return _trials_density(statistic, y, _logistic_cdf(log_odds), size, _logistic_survival(log_odds))


@inlined
def _negative_binomial_grid(
    eta: float, size: float, constants: Constants, alpha: float, u: float, spacing: float
) -> Triple:
    mean = exp(eta)
    first, count = count_range(mean, mean * (1 + mean / size), 0.5 + mean / size)
    return first, 1.0, count


def _log_multisets(y: Array, size: Any) -> Array:
    return -special.betaln(y + 1, size) - np.log(y + size)


NEGATIVE_BINOMIAL = Family(
    name="negative_binomial",
    density=_negative_binomial_density,
    grid=_negative_binomial_grid,
    node=_count_node,
    statistic=_log_multisets,
    table=_log_multisets,
    mean_and_slope=_exponential,
    rough_eta=POISSON.rough_eta,
)


@inlined
def _binomial_node(q: int, start: float, step: float, trials: float, table: Array) -> Triple:
    y = int(start) + q
    return float(y), table[np.uint64(y)] + table[np.uint64(int(trials) - y)] - table[np.uint64(trials)], 0.0


@cache
def binomial(link: Mechanism) -> Family:
    """Successes in a known number of trials, each with chance ``link.cdf(eta)``."""
    cdf, survival = link.cdf, link.survival

    def density(y: float, statistic: float, eta: float, trials: float, constants: Constants) -> Density:
        return _trials_density(statistic, y, cdf(eta), trials - y, survival(eta))

    def grid(
        eta: float, trials: float, constants: Constants, alpha: float, u: float, spacing: float
    ) -> Triple:
        if trials < 16:
            return 0.0, 1.0, trials + 1
        factor, exponent, _, _ = cdf(eta)
        first, count = count_range(trials * factor * exp(exponent), trials / 4, 0.0)
        return first, 1.0, min(count, trials + 1 - first)

    def statistic(y: Array, trials: Any) -> Array:
        if np.max(trials) == 1:
            return np.zeros(len(y))
        return special.gammaln(trials + 1) - special.gammaln(y + 1) - special.gammaln(trials - y + 1)

    def mean_and_slope(eta: Array, trials: Any) -> tuple[Array, Array]:
        probability, slope = link.probability_and_density(eta)
        return trials * probability, trials * slope

    return Family(
        name=f"binomial_{link.name}",
        density=inlined(specialised(density, link.name)),
        grid=inlined(specialised(grid, link.name)),
        node=_binomial_node,
        statistic=statistic,
        table=_minus_log_factorial,
        mean_and_slope=mean_and_slope,
        rough_eta=lambda y, trials: link.scale * np.log((y + 0.1) / (trials - y + 0.1)),
    )
