"""Counts or successes that vary less than the Poisson or binomial law allows: Conway and Maxwell's laws.

    log p(y) = theta y + nu T(y) - A,    T(y) = -log y!, and for m trials also - log (m - y)!

Each row's theta is solved for, so that its mean stays the family's mu (Huang, 2017). nu = 1 gives the
family's own law, and the variance is about 1 / nu of that. Write a = y - mu and V = E a^2, and let r be the
residual of T regressed on y. The derivatives of log p are then

    in mu:        a / V                           in nu:        r
    in (mu, mu):  -1 / V - a E a^3 / V^3          in (nu, nu):  -E r^2 - a E a r^2 / V
    in (mu, nu):  -a E a^2 r / V^2
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators.nonignorable.densities.elementary import exp, inlined, log
from simstudy.estimators.nonignorable.densities.families import Constants, count_range, specialised
from simstudy.estimators.nonignorable.densities.mechanisms import Mechanism, Probability
from simstudy.estimators.nonignorable.densities.rows import summing_kernel

# Nearer to the ends of the support, the derivatives would overflow or be lost in rounding.
_LEAST_MEAN, _GREATEST_CHANCE = 1e-30, 1 - 1e-9
_MOST_STEPS = 100


@inlined
def _support(mean: float, most: int) -> tuple[int, int]:
    first, count = count_range(mean, mean, 1 / 3)
    return int(first), min(int(first + count) - 1, most)


@kernel
def supports(means: Array, most: NDArray[np.intp]) -> NDArray[np.intp]:
    """(2, rows). The lowest and the highest y that matter, where no y exceeds ``most``."""
    ends = np.empty((2, len(means)), np.intp)
    for i in range(len(means)):
        ends[0, i], ends[1, i] = _support(means[i], most[i])
    return ends


@summing_kernel
def _solve(theta: float, nu: float, a: Array, t: Array, chances: Array) -> tuple[float, float]:
    """Newton's method for the theta at which E a = 0. Returns it with A, and fills in the ``chances``."""
    is_last = False
    for _ in range(_MOST_STEPS):
        mass = first = second = 0.0
        for q in range(len(a)):
            chances[q] = exp(theta * a[q] + nu * t[q])
            mass += chances[q]
            first += chances[q] * a[q]
            second += chances[q] * a[q] * a[q]
        if is_last:
            break
        step = -first / (second - first * first / mass)
        is_last = abs(step) < 1e-6  # the error is then about its square
        theta += min(max(step, -1.0), 1.0)  # the mean is S-shaped in theta, so a long step could overshoot
    for q in range(len(a)):
        chances[q] /= mass
    return theta, log(mass)


@summing_kernel
def _moments(a: Array, t: Array, chances: Array) -> tuple[float, ...]:
    """V, E a^3, the intercept and slope of T on a, E r^2, E a r^2 and E a^2 r."""
    variance = third = intercept = covariance = 0.0
    for q in range(len(a)):
        by_a = chances[q] * a[q]
        variance += by_a * a[q]
        third += by_a * a[q] * a[q]
        intercept += chances[q] * t[q]
        covariance += by_a * t[q]
    slope, r_r, a_r_r, a_a_r = covariance / variance, 0.0, 0.0, 0.0
    for q in range(len(a)):
        r = t[q] - intercept - slope * a[q]
        r_r += chances[q] * r * r
        a_r_r += chances[q] * a[q] * r * r
        a_a_r += chances[q] * a[q] * a[q] * r
    return variance, third, intercept, slope, r_r, a_r_r, a_a_r


@inlined
def _statistic(y: int, trials: int, has_trials: bool, log_factorials: Array) -> float:
    return -log_factorials[y] - (log_factorials[trials - y] if has_trials else 0.0)


@inlined
def _rate(eta: float) -> Probability:
    """The Poisson mean, in the form in which a link gives its chance."""
    return 1.0, eta, 1.0, 0.0


@cache
def tabulate(link: Mechanism | None) -> Callable[..., Array]:
    """The table that ``TABULATED`` reads, for successes with this ``link`` or for counts with none.

    Each row has the y from its lowest to its highest. ``constants`` are nu and its first two derivatives in
    s. ``log_factorials`` reach ``most``, which is a row's trials, or a count beyond its support.
    """
    has_trials, rate = link is not None, link.cdf if link else _rate

    def underdispersed(
        eta: Array,
        most: NDArray[np.intp],
        lowest: NDArray[np.intp],
        highest: NDArray[np.intp],
        constants: Constants,
        log_factorials: Array,
    ) -> Array:
        (nu, nu_s, nu_ss), n_columns = constants, 0
        for i in range(len(eta)):
            n_columns += highest[i] - lowest[i] + 1
        table, column, space = np.empty((7, n_columns)), 0, np.empty((3, len(log_factorials)))
        for i in range(len(eta)):
            factor, exponent, log_slope, log_bend = rate(eta[i])
            m, mean = most[i], max(factor * exp(exponent), _LEAST_MEAN)
            if has_trials:
                mean = m * min(mean, _GREATEST_CHANCE)
            mean_slope, mean_bend = mean * log_slope, mean * (log_bend + log_slope * log_slope)

            # T is taken from its value at the mean, so that the chances neither overflow nor underflow.
            (first, last), middle = _support(mean, m), int(mean)
            origin, count = _statistic(middle, m, has_trials, log_factorials), last - first + 1
            a, t, chances = space[0, :count], space[1, :count], space[2, :count]
            for q in range(count):
                a[q], t[q] = first + q - mean, _statistic(first + q, m, has_trials, log_factorials) - origin
            start = log(mean / (m - mean) if has_trials else mean) - (nu - 1) * t[middle + 1 - first]
            theta, log_mass = _solve(start, nu, a, t, chances)
            variance, third, intercept, slope, r_r, a_r_r, a_a_r = _moments(a, t, chances)

            per = 1 / variance
            for y in range(lowest[i], highest[i] + 1):
                statistic = _statistic(y, m, has_trials, log_factorials) - origin
                in_mean, r = (y - mean) * per, statistic - intercept - slope * (y - mean)
                mean_mean = -per * (1 + in_mean * third * per)
                table[0, column] = theta * (y - mean) + nu * statistic - log_mass
                table[1, column] = in_mean * mean_slope
                table[2, column] = r * nu_s
                table[3, column] = mean_mean * mean_slope * mean_slope + in_mean * mean_bend
                table[4, column] = -in_mean * a_a_r * per * mean_slope * nu_s
                table[5, column] = -(r_r + in_mean * a_r_r) * nu_s * nu_s + r * nu_ss
                table[6, column] = y
                column += 1
        return table

    return kernel(specialised(underdispersed, link.name if link else "counts"))
