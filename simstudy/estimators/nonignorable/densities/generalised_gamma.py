"""A positive y whose power has a gamma law, scaled so that its mean stays e^eta.

    log p(y) = C - k G(v) - log y,    v = log y - eta - m,    G(v) = (e^(l v) - 1 - l v) / l^2

The power l = 1 gives the gamma law of shape k. l = 0 gives the lognormal law, l = sqrt(k) the Weibull, and
l = -1 the inverse gamma. C makes the mass 1 and m sets the mean. Both are found by quadrature, since their
formulas cancel near l = 0.

The law has two parameters, and the kernels of ``rows`` have one channel s. So s moves along a path in (k, l).
k may differ between rows. A row's ``known`` is therefore an array: k, l, m and C, each with its first two
derivatives along the path, and then the least and the greatest log(y / mean) that matter.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.polynomial import chebyshev

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators.nonignorable.densities.elementary import exp, inlined, polynomial
from simstudy.estimators.nonignorable.densities.families import (
    GAMMA,
    LOST_TAIL,
    Constants,
    Density,
    Triple,
    log_grid,
)

# Only a wild trial step goes beyond these: the nodes on one side of the mode, and the range of log k.
_MOST_NODES, _WIDEST_SPAN = 20_000, 12.0

# h(x) = (e^x - 1 - x) / x^2 and its first two derivatives, as series for an x so small that h cancels.
_SMALL = 0.3
_H0, _H1, _H2 = (
    tuple(math.perm(j + order, order) / math.factorial(j + order + 2) for j in range(12))
    for order in range(3)
)


@inlined
def _density(y: float, log_y: float, eta: float, known: Array, constants: Constants) -> Density:
    k, k_s, k_ss, power, power_s, power_ss = known[0], known[1], known[2], known[3], known[4], known[5]
    m, m_s, m_ss, c, c_s, c_ss = known[6], known[7], known[8], known[9], known[10], known[11]
    v = log_y - eta - m
    x = power * v
    is_small, rising, per = abs(x) < _SMALL, exp(x), 1 / x
    h0 = polynomial(x, _H0) if is_small else (rising - 1 - x) * per * per
    h1 = polynomial(x, _H1) if is_small else (1 + (x - 2) * h0) * per
    h2 = polynomial(x, _H2) if is_small else (h0 + (x - 3) * h1) * per
    square = v * v
    g, g_v, g_l = square * h0, v * (1 + x * h0), square * v * h1
    g_vl, g_ll = square * (h0 + x * h1), square * square * h2
    g_s, g_vs = g_l * power_s - g_v * m_s, g_vl * power_s - rising * m_s
    g_ss = (g_ll * power_s - g_vl * m_s) * power_s - g_vs * m_s + g_l * power_ss - g_v * m_ss
    return (
        c - k * g - log_y,
        k * g_v,
        c_s - k_s * g - k * g_s,
        -k * rising,
        k_s * g_v + k * g_vs,
        c_ss - k_ss * g - 2 * k_s * g_s - k * g_ss,
    )


@inlined
def _least_density(shape: float, power: float) -> float:
    """The squared number of nodes that the law needs in one unit of log y."""
    return 1.5 * shape + 9 * max(power * power, 1.0)


def known_numbers(log_shapes: Array, shape_slope: float, power: Triple) -> Array | None:
    """Each row's ``known``, or None if some row's tails are too long to integrate.

    Along the path log k has this slope, and ``power`` is l with its two derivatives. The numbers are smooth
    in log k, so they are found at Chebyshev's points and interpolated.
    """
    lowest, highest = log_shapes.min(), log_shapes.max()
    if not (highest - lowest < _WIDEST_SPAN and -_WIDEST_SPAN < lowest < 3 * _WIDEST_SPAN):
        return None
    middle, reach = (highest + lowest) / 2, (highest - lowest) / 2
    points = chebyshev.chebpts1(8 + math.ceil(8 * reach)) if reach else np.zeros(1)
    at_points = np.array([_known(math.exp(middle + reach * x), shape_slope, power) for x in points])
    if not np.isfinite(at_points).all():
        return None
    if not reach:
        return at_points.repeat(len(log_shapes), axis=0)
    coefficients = np.linalg.solve(chebyshev.chebvander(points, len(points) - 1), at_points)
    return chebyshev.chebvander((log_shapes - middle) / reach, len(points) - 1) @ coefficients


@kernel
def _known(k: float, shape_slope: float, power: Triple) -> Constants:
    shape, step = (k, k * shape_slope, k * shape_slope**2), 1 / math.sqrt(_least_density(k, power[0]))
    unscaled = np.array((*shape, *power, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0))
    # The integrals of e^(-k G) and of e^(v - k G), each with its two derivatives.
    sums, ends = np.zeros((2, 3)), np.array([-np.inf, np.inf])
    for side in range(2):
        for j in range(side, _MOST_NODES):
            v = j * step if side else -j * step
            log_p, _, in_s, _, _, s_s = _density(1.0, v, 0.0, unscaled, (0.0,))
            for moment in range(2):
                weight = step * exp(log_p + (1 + moment) * v)
                sums[moment, 0] += weight
                sums[moment, 1] += weight * in_s
                sums[moment, 2] += weight * (s_s + in_s * in_s)
            if log_p + v + max(v, 0.0) < -LOST_TAIL:
                ends[side] = v
                break
    logs = np.empty((2, 3))
    for moment in range(2):
        total, slope = sums[moment, 0], sums[moment, 1] / sums[moment, 0]
        logs[moment, 0], logs[moment, 1] = math.log(total), slope
        logs[moment, 2] = sums[moment, 2] / total - slope * slope
    m = (logs[0, 0] - logs[1, 0], logs[0, 1] - logs[1, 1], logs[0, 2] - logs[1, 2])
    c = (-logs[0, 0], -logs[0, 1], -logs[0, 2])
    return (*shape, *power, *m, *c, ends[0] + m[0], ends[1] + m[0])


@inlined
def _grid(eta: float, known: Array, constants: Constants, alpha: float, u: float, spacing: float) -> Triple:
    return log_grid(eta, _least_density(known[0], known[3]), known[12], exp(known[13]), alpha, u, spacing)


GENERALISED_GAMMA = replace(GAMMA, name="generalised_gamma", density=_density, grid=_grid)
