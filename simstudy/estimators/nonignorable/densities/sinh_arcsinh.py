"""Errors that may be skewed and heavy- or light-tailed, with a scale that may differ between rows.

    y = eta + e^s R,    R = (sinh(q a) + tanh(k) (cosh(q a) - P)) / q,    a = asinh t,    t ~ N(0, 1).

This is the sinh-arcsinh law, with skew k and tail weight q = e^l. P = E cosh(q a) gives R the mean 0, so
eta stays the mean of y. At k = l = 0, R is t and the family is the Gaussian.

The kernels fill the six channels of ``rows``, with derivatives in k and l for ``SKEW`` and ``TAIL``.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators.nonignorable.densities.elementary import exp, inlined, log
from simstudy.estimators.nonignorable.densities.families import NORMAL_RANGE, specialised
from simstudy.estimators.nonignorable.densities.mechanisms import Mechanism
from simstudy.estimators.nonignorable.densities.rows import ALPHA, ETA, SKEW, TAIL, S, U, summing_kernel

_MOST_NODES = 1024
_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)

# A trapezoidal rule for expectations over a.
_A = np.linspace(-3.2, 3.2, 65)
_CHANCES = np.exp(-0.5 * np.sinh(_A) ** 2) * np.cosh(_A)
_CHANCES /= _CHANCES.sum()


@inlined
def _sinh_and_cosh(x: float) -> tuple[float, float]:
    rising = 0.5 * exp(x)
    return rising - 0.25 / rising, rising + 0.25 / rising


@kernel
def centring(tail: float) -> tuple[float, float, float]:
    """P, and its first two derivatives in l."""
    p = slope = bend = 0.0
    for j in range(len(_A)):
        b = math.exp(tail) * _A[j]
        sinh_b, cosh_b = _sinh_and_cosh(b)
        p += _CHANCES[j] * cosh_b
        slope += _CHANCES[j] * b * sinh_b
        bend += _CHANCES[j] * b * b * cosh_b
    return p, slope, slope + bend


def moments(skew: float, tail: float) -> tuple[float, float, float]:
    """The standard deviation, skewness and excess kurtosis of R."""
    q = math.exp(tail)
    values = (np.sinh(q * _A) + math.tanh(skew) * (np.cosh(q * _A) - centring(tail)[0])) / q
    deviation = math.sqrt(_CHANCES @ values**2)
    standard = values / deviation
    return deviation, float(_CHANCES @ standard**3), float(_CHANCES @ standard**4 - 3)


@summing_kernel
def respondent_rows(
    y: Array, eta: Array, s: Array, skew: float, tail: float, scores: Array, curvatures: Array
) -> float:
    """log p(y) of the respondents.

    Solving for a gives x = q cosh(k) (y - eta) / e^s + sinh(k) P and a = (asinh x - k) / q. Then
    log p = h(a) + g(x) + log cosh k - s, with h the log density of a, and g = -log(1 + x^2) / 2.
    """
    n, q, cosh_k, sinh_k = len(y), math.exp(tail), math.cosh(skew), math.sinh(skew)
    p, p_l, p_ll = centring(tail)
    # Each loop over the rows fills few arrays, so that it vectorises.
    per_scale, error, x, a = np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    a_in_x, h1, h2, in_x, x_x = np.empty(n), np.empty(n), np.empty(n), np.empty(n), np.empty(n)
    total, n_wild = 0.0, 0
    for i in range(n):
        per_scale[i] = q * exp(-s[i])
        error[i] = (y[i] - eta[i]) * per_scale[i]
        x[i] = cosh_k * error[i] + sinh_k * p
    for i in range(n):
        root = math.sqrt(1 + x[i] * x[i])
        a[i] = (math.copysign(log(abs(x[i]) + root), x[i]) - skew) / q
        n_wild += not abs(a[i]) < 100  # a trial step whose density would overflow
        t, cosh_a = _sinh_and_cosh(a[i])
        total += log(cosh_a * cosh_k / root) - 0.5 * t * t - s[i] - _LOG_ROOT_TWO_PI
        h1[i], h2[i] = t / cosh_a - t * cosh_a, 1 / (cosh_a * cosh_a) - cosh_a * cosh_a - t * t
        a_in_x[i] = 1 / (q * root)
    if n_wild:
        return -np.inf
    for i in range(n):
        inverse = 1 / (1 + x[i] * x[i])
        g1, g2 = -x[i] * inverse, inverse * (2 * x[i] * x[i] * inverse - 1)
        in_x[i], x_x[i] = h1[i] * a_in_x[i] + g1, h1[i] * a_in_x[i] * g1 + g2

    # In these four channels, each derivative of x is a combination of (1 / scale, error, 1).
    channels = (ETA, S, SKEW, TAIL)
    dx = ((-cosh_k, 0.0, 0.0), (0.0, -cosh_k, 0.0), (0.0, sinh_k, cosh_k * p), (0.0, cosh_k, sinh_k * p_l))
    ddx = np.zeros((4, 4, 3))
    ddx[0, 1, 0], ddx[0, 2, 0], ddx[0, 3, 0] = cosh_k, -sinh_k, -cosh_k
    ddx[1, 1, 1], ddx[1, 2, 1], ddx[1, 3, 1] = cosh_k, -sinh_k, -cosh_k
    ddx[2, 2, 1], ddx[2, 3, 1], ddx[3, 3, 1] = cosh_k, sinh_k, cosh_k
    ddx[2, 2, 2], ddx[2, 3, 2], ddx[3, 3, 2] = sinh_k * p, cosh_k * p_l, sinh_k * p_ll
    # Besides moving x, k lowers a by 1 / q, and l lowers it by a.
    lowers = ((0.0, 0.0), (0.0, 0.0), (1 / q, 0.0), (0.0, 1.0))
    direct = (0.0, -1.0, sinh_k / cosh_k, 0.0)  # the gradient of log cosh k - s
    for j in range(4):
        j0, j1, j2 = dx[j]
        score, j_fixed, j_by_a = scores[channels[j]], lowers[j][0], lowers[j][1]
        for i in range(n):
            x_j = j0 * per_scale[i] + j1 * error[i] + j2
            score[i] = in_x[i] * x_j - h1[i] * (j_fixed + j_by_a * a[i]) + direct[j]
        for k in range(j, 4):
            (k0, k1, k2), (k_fixed, k_by_a) = dx[k], lowers[k]
            jk0, jk1, jk2 = ddx[j, k, 0], ddx[j, k, 1], ddx[j, k, 2]
            curvature = curvatures[channels[j], channels[k]]
            constant = 1 / (cosh_k * cosh_k) if channels[j] == channels[k] == SKEW else 0.0
            for i in range(n):
                x_j, x_k = j0 * per_scale[i] + j1 * error[i] + j2, k0 * per_scale[i] + k1 * error[i] + k2
                x_jk = jk0 * per_scale[i] + jk1 * error[i] + jk2
                a_j, a_k = (
                    a_in_x[i] * x_j - j_fixed - j_by_a * a[i],
                    a_in_x[i] * x_k - k_fixed - k_by_a * a[i],
                )
                through_q = k_by_a * (a_j + j_by_a * (a_k + a[i]))  # l also enters a through its factor 1 / q
                through_x = x_x[i] * x_j * x_k + in_x[i] * x_jk
                curvature[i] = h2[i] * a_j * a_k - h1[i] * through_q + through_x + constant
    return total


def nodes(skew: float, tail: float, steepness: float) -> tuple[Array, Array]:
    """The weights of a rule that is even in t, and at its nodes the rows (1, R, R_k, R_l, R_kk, R_kl, R_ll).

    ``steepness`` is the number of nodes that F needs in one unit of R.
    """
    q, lean = math.exp(tail), math.tanh(skew)
    far = math.asinh(3.0)
    stretch = max(1.0, (math.cosh(q * far) + abs(lean) * math.sinh(q * far)) / math.cosh(far))  # dR / dt
    per_unit = math.hypot(2.5, 0.8 * steepness * stretch)
    count = 8 * math.ceil(min(2 * NORMAL_RANGE * per_unit + 1, _MOST_NODES) / 8)
    return _nodes(count, q, lean, centring(tail))


@kernel
def _nodes(count: int, q: float, lean: float, centre: tuple[float, float, float]) -> tuple[Array, Array]:
    p, p_l, p_ll = centre
    step, lean_k = 2 * NORMAL_RANGE / (count - 1), 1 - lean * lean
    weights, table = np.empty(count), np.ones((7, count))
    for j in range(count):
        t = j * step - NORMAL_RANGE
        weights[j] = step * math.exp(-0.5 * t * t - _LOG_ROOT_TWO_PI)
        b = q * math.asinh(t)
        sinh_b, cosh_b = _sinh_and_cosh(b)
        # R = odd + tanh(k) even.
        odd, even = sinh_b / q, (cosh_b - p) / q
        odd_l, even_l = b * cosh_b / q - odd, (b * sinh_b - p_l) / q - even
        odd_ll = b * b * sinh_b / q - odd_l
        even_ll = (b * b * cosh_b - p_ll + p_l) / q - even_l
        table[1, j], table[2, j], table[3, j] = odd + lean * even, lean_k * even, odd_l + lean * even_l
        table[4, j], table[5, j] = -2 * lean * lean_k * even, lean_k * even_l
        table[6, j] = odd_ll + lean * even_ll
    return weights, table


@cache
def missing_rows(mechanism: Mechanism) -> Callable[..., tuple[float, float]]:
    """log E(1 - F(alpha (eta + e^s R) + u)) of the rows from ``first`` on: their sum and their least.

    The caller has subtracted the centre of y from ``eta``.
    """
    survival = mechanism.survival

    def missing_sinh_arcsinh(
        first: int,
        eta: Array,
        s: Array,
        u: Array,
        alpha: float,
        weights: Array,
        table: Array,
        scores: Array,
        curvatures: Array,
    ) -> tuple[float, float]:
        count = len(weights)
        slopes, bends = np.empty(count), np.empty(count)  # weighted derivatives of 1 - F at each node
        means, products = np.empty(7), np.empty((4, 4))
        # The derivative of F's argument in each channel, as a combination of (1, R, R_k, R_l).
        mix = np.zeros((6, 4))
        total = least = 0.0
        for i in range(first, len(eta)):
            scale, middle = exp(s[i]), alpha * eta[i] + u[i]
            reach = alpha * scale
            # 1 - F is largest at one end. Dividing by that value keeps the sums from underflowing.
            shift = survival(middle + reach * table[1, 0 if alpha > 0 else count - 1])[1]
            mass = 0.0
            for q in range(count):
                factor, exponent, slope, curvature = survival(middle + reach * table[1, q])
                weight = weights[q] * factor * exp(exponent - shift)
                mass += weight
                slopes[q], bends[q] = weight * slope, weight * (curvature + slope * slope)
            if not 1e-290 < mass < 1e290:
                return -np.inf, -np.inf
            log_integral, per = log(mass) + shift, 1 / mass
            total, least = total + log_integral, min(least, log_integral)

            for j in range(7):
                summed = 0.0
                for q in range(count):
                    summed += slopes[q] * table[j, q]
                means[j] = summed * per
            for j in range(4):
                for k in range(j, 4):
                    summed = 0.0
                    for q in range(count):
                        summed += bends[q] * table[j, q] * table[k, q]
                    products[j, k] = products[k, j] = summed * per - means[j] * means[k]

            mix[ETA, 0], mix[U, 0], mix[ALPHA, 0], mix[ALPHA, 1] = alpha, 1.0, eta[i], scale
            mix[S, 1] = mix[SKEW, 2] = mix[TAIL, 3] = reach
            for left in range(6):
                score = one = r = r_k = r_l = 0.0
                for j in range(4):
                    share = mix[left, j]
                    score += share * means[j]
                    one, r = one + share * products[j, 0], r + share * products[j, 1]
                    r_k, r_l = r_k + share * products[j, 2], r_l + share * products[j, 3]
                scores[left, i] = score
                for right in range(left, 6):
                    curvatures[left, right, i] = (
                        one * mix[right, 0] + r * mix[right, 1] + r_k * mix[right, 2] + r_l * mix[right, 3]
                    )
            # The second derivatives of F's argument.
            curvatures[ETA, ALPHA, i] += means[0]
            for j, channel in ((1, S), (2, SKEW), (3, TAIL)):
                curvatures[S, channel, i] += reach * means[j]
                curvatures[min(channel, ALPHA), max(channel, ALPHA), i] += scale * means[j]
            curvatures[SKEW, SKEW, i] += reach * means[4]
            curvatures[SKEW, TAIL, i] += reach * means[5]
            curvatures[TAIL, TAIL, i] += reach * means[6]
        return total, least

    return summing_kernel(specialised(missing_sinh_arcsinh, mechanism.name))
