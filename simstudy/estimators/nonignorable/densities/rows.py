"""Each row's log-likelihood and its derivatives, written once over families and mechanisms.

A row depends on the parameters through four numbers, its channels: eta, s, u and alpha. With
t = alpha (y - centre) + u, let b(y) and B(y) be the gradient and Hessian in those four of

    log p(y) + log F(t)          for a respondent, who contributes b and B;
    log p(y) + log(1 - F(t))     for a non-respondent, who contributes E[b] and E[B] + Cov[b],

where the expectation is over y given non-response. The kernels fill ``scores`` (4, n) and the upper
triangle of ``curvatures`` (4, 4, n), and return the sum of the log-likelihoods. Respondents come first.
The errors of ``sinh_arcsinh`` add two more channels, for their skew and their tails. Other laws with a second
parameter borrow that of the skew.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators.nonignorable.densities.elementary import exp, log
from simstudy.estimators.nonignorable.densities.families import Constants, Family, specialised
from simstudy.estimators.nonignorable.densities.mechanisms import Mechanism

ETA, S, U, ALPHA, SKEW, TAIL = range(6)
# The lower triangle of the curvatures is free. Its cell [S, OWN_TERM] keeps each row's term, for a mixture.
OWN_TERM = 0

# Sums may be reordered, so that they vectorise. Infinities and NaN keep their meaning.
summing_kernel = kernel(fastmath={"reassoc", "contract", "nsz"})

# An integral of more nodes comes only from a wild trial step.
_MOST_NODES = 100_000
_CACHED_ROWS = 1024


@cache
def outcome_rows(family: Family) -> Callable[..., float]:
    """log p(y) of the respondents."""
    density = family.density

    def outcome(
        y: Array,
        statistic: Array,
        eta: Array,
        known: Array,
        constants: Constants,
        scores: Array,
        curvatures: Array,
    ) -> float:
        total = 0.0
        for i in range(len(y)):
            log_p, in_eta, in_s, eta_eta, eta_s, s_s = density(
                y[i], statistic[i], eta[i], known[i], constants
            )
            total += log_p
            curvatures[S, OWN_TERM, i] = log_p
            scores[ETA, i], scores[S, i] = in_eta, in_s
            curvatures[ETA, ETA, i], curvatures[ETA, S, i], curvatures[S, S, i] = eta_eta, eta_s, s_s
        return total

    return summing_kernel(specialised(outcome, family.name))


@cache
def response_rows(mechanism: Mechanism) -> Callable[..., float]:
    """log F(t) of the respondents."""
    cdf = mechanism.cdf

    def response(y: Array, u: Array, alpha: float, centre: float, scores: Array, curvatures: Array) -> float:
        total = 0.0
        for i in range(len(y)):
            centred = y[i] - centre
            factor, exponent, slope, curvature = cdf(alpha * centred + u[i])
            total += log(factor) + exponent
            scores[U, i], scores[ALPHA, i] = slope, slope * centred
            curvatures[U, U, i] = curvature
            curvatures[U, ALPHA, i] = curvature * centred
            curvatures[ALPHA, ALPHA, i] = curvature * centred * centred
        return total

    return summing_kernel(specialised(response, mechanism.name))


@cache
def missing_rows(family: Family, mechanism: Mechanism) -> Callable[..., tuple[float, float]]:
    """log of the integral of p(y) (1 - F(t)), for the rows from ``first`` on: their sum and their least."""
    density, grid, node = family.density, family.grid, family.node
    survival, spacing, counts = mechanism.survival, mechanism.spacing, family.table is not None

    def missing(
        first: int,
        eta: Array,
        u: Array,
        alpha: float,
        centre: float,
        known: Array,
        constants: Constants,
        table: Array,
        scores: Array,
        curvatures: Array,
    ) -> tuple[float, float]:
        total = least = 0.0
        for i in range(first, len(eta)):
            row_eta, row_u, row_known = eta[i], u[i], known[i]
            start, step, count = grid(row_eta, row_known, constants, alpha, row_u - alpha * centre, spacing)
            if not (start + count <= table.shape[-1] if counts else count <= _MOST_NODES):
                return -np.inf, -np.inf
            # 1 - F is largest at one end. Dividing by that value keeps the sums from underflowing.
            end = node(0 if alpha > 0 else int(count) - 1, start, step, row_known, table)[0]
            shift = survival(alpha * (end - centre) + row_u)[1]

            # Sums of the weight times 1, b and B + bb'. The letters e, s, u and a name the channels.
            mass = e = s = v = a = ee = es = eu = ea = ss = su = sa = uu = ua = aa = 0.0
            for q in range(int(count)):
                y, statistic, log_width = node(q, start, step, row_known, table)
                log_p, in_eta, in_s, eta_eta, eta_s, s_s = density(
                    y, statistic, row_eta, row_known, constants
                )
                y -= centre
                factor, exponent, in_u, u_u = survival(alpha * y + row_u)
                weight = factor * exp(log_p + log_width + exponent - shift)
                by_u, by_uu = weight * in_u, weight * (u_u + in_u * in_u)
                by_alpha = by_u * y
                mass += weight
                e, s, v, a = e + weight * in_eta, s + weight * in_s, v + by_u, a + by_alpha
                ee += weight * (eta_eta + in_eta * in_eta)
                es += weight * (eta_s + in_eta * in_s)
                ss += weight * (s_s + in_s * in_s)
                eu, ea = eu + by_u * in_eta, ea + by_alpha * in_eta
                su, sa = su + by_u * in_s, sa + by_alpha * in_s
                uu, ua, aa = uu + by_uu, ua + by_uu * y, aa + by_uu * y * y

            if not 1e-290 < mass < 1e290:
                return -np.inf, -np.inf
            log_integral = log(mass) + shift
            total, least = total + log_integral, min(least, log_integral)
            curvatures[S, OWN_TERM, i], per = log_integral, 1 / mass
            e, s, v, a = e * per, s * per, v * per, a * per
            scores[ETA, i], scores[S, i], scores[U, i], scores[ALPHA, i] = e, s, v, a
            curvatures[ETA, ETA, i] = ee * per - e * e
            curvatures[ETA, S, i] = es * per - e * s
            curvatures[ETA, U, i] = eu * per - e * v
            curvatures[ETA, ALPHA, i] = ea * per - e * a
            curvatures[S, S, i] = ss * per - s * s
            curvatures[S, U, i] = su * per - s * v
            curvatures[S, ALPHA, i] = sa * per - s * a
            curvatures[U, U, i] = uu * per - v * v
            curvatures[U, ALPHA, i] = ua * per - v * a
            curvatures[ALPHA, ALPHA, i] = aa * per - a * a
        return total, least

    return summing_kernel(specialised(missing, family.name, mechanism.name))


@cache
def missing_binary_rows(link: Mechanism, mechanism: Mechanism) -> Callable[..., tuple[float, float]]:
    """``missing_rows`` for one trial. With only two nodes, it is the loop over rows that vectorises."""
    success, failure, survival = link.cdf, link.survival, mechanism.survival

    def missing_binary(
        first: int, eta: Array, u: Array, alpha: float, centre: float, scores: Array, curvatures: Array
    ) -> tuple[float, float]:
        y0, y1 = -centre, 1 - centre
        log_sums = curvatures[S, OWN_TERM]
        for i in range(np.uint64(first), np.uint64(len(eta))):
            # At y = 0 and at y = 1: p(y) and 1 - F, each with the slope and curvature of its logarithm.
            p0, p0_exponent, e0, ee0 = failure(eta[i])
            p1, p1_exponent, e1, ee1 = success(eta[i])
            q0, q0_exponent, u0, uu0 = survival(alpha * y0 + u[i])
            q1, q1_exponent, u1, uu1 = survival(alpha * y1 + u[i])
            exponent0, exponent1 = p0_exponent + q0_exponent, p1_exponent + q1_exponent
            is_one_larger, smaller = exponent1 > exponent0, exp(-abs(exponent1 - exponent0))
            w0 = p0 * q0 * (smaller if is_one_larger else 1.0)
            w1 = p1 * q1 * (1.0 if is_one_larger else smaller)
            log_sums[i] = log(w0 + w1) + (exponent1 if is_one_larger else exponent0)
            per = 1 / (w0 + w1)
            w0, w1 = w0 * per, w1 * per
            # On two points, Cov[b] is w0 w1 times the outer product of b's difference.
            both, e, v, a = w0 * w1, e1 - e0, u1 - u0, u1 * y1 - u0 * y0
            scores[ETA, i], scores[U, i] = w0 * e0 + w1 * e1, w0 * u0 + w1 * u1
            scores[ALPHA, i] = w0 * u0 * y0 + w1 * u1 * y1
            curvatures[ETA, ETA, i] = w0 * ee0 + w1 * ee1 + both * e * e
            curvatures[ETA, U, i], curvatures[ETA, ALPHA, i] = both * e * v, both * e * a
            curvatures[U, U, i] = w0 * uu0 + w1 * uu1 + both * v * v
            curvatures[U, ALPHA, i] = w0 * uu0 * y0 + w1 * uu1 * y1 + both * v * a
            curvatures[ALPHA, ALPHA, i] = w0 * uu0 * y0 * y0 + w1 * uu1 * y1 * y1 + both * a * a
        total = least = 0.0
        for i in range(first, len(eta)):
            total, least = total + log_sums[i], min(least, log_sums[i])
        return total, least

    # Without reordering: a weight of 0 must meet a huge slope before that is squared.
    return kernel(specialised(missing_binary, link.name, mechanism.name), fastmath={"contract"})


@summing_kernel
def chain(
    columns: Array,
    blocks: NDArray[np.int64],
    n_respondents: int,
    scores: Array,
    curvatures: Array,
    gradient: Array,
    information: Array,
) -> None:
    """Add the rows up into the gradient and minus the Hessian of the parameters.

    A row (channel, start, stop) of ``blocks`` says which parameters move that channel, and ``columns[j, i]``
    is the derivative of row i's channel in parameter j.
    """
    n, tile = columns.shape[1], np.empty((3, 3))
    for first_row in range(0, n, _CACHED_ROWS):
        end_row = min(first_row + _CACHED_ROWS, n)
        for block in range(len(blocks)):
            own, start, stop = blocks[block, 0], blocks[block, 1], blocks[block, 2]
            for j in range(start, stop):
                total = 0.0
                for i in range(np.uint64(first_row), np.uint64(end_row)):
                    total += columns[j, i] * scores[own, i]
                gradient[j] += total
            for later in range(block, len(blocks)):
                other, other_start, other_stop = blocks[later, 0], blocks[later, 1], blocks[later, 2]
                weights = curvatures[min(own, other), max(own, other)]
                # A respondent's two factors, p and F, share no parameter, so those curvatures stay 0.
                spans_both = (U <= own <= ALPHA) != (U <= other <= ALPHA)
                from_row = max(first_row, n_respondents // 8 * 8) if spans_both else first_row
                for j in range(start, stop, 3):
                    for k in range(max(j, other_start), other_stop, 3):
                        _products(columns, j, k, weights, from_row, end_row, tile)
                        for left in range(j, min(j + 3, stop)):
                            for right in range(max(k, left), min(k + 3, other_stop)):
                                information[left, right] -= tile[left - j, right - k]
                                information[right, left] = information[left, right]


@kernel(inline="always")
def _products(columns: Array, j: int, k: int, weights: Array, start: int, stop: int, tile: Array) -> None:
    """The weighted products of three columns from j with three from k. Nine sums share each load.

    Where fewer than three are left, the last column stands in for the rest.
    """
    last = len(columns) - 1
    j1, j2, k1, k2 = min(j + 1, last), min(j + 2, last), min(k + 1, last), min(k + 2, last)
    ax = ay = az = bx = by = bz = cx = cy = cz = 0.0
    for i in range(np.uint64(start), np.uint64(stop)):
        a, b, c = weights[i] * columns[j, i], weights[i] * columns[j1, i], weights[i] * columns[j2, i]
        x, y, z = columns[k, i], columns[k1, i], columns[k2, i]
        ax, ay, az = ax + a * x, ay + a * y, az + a * z
        bx, by, bz = bx + b * x, by + b * y, bz + b * z
        cx, cy, cz = cx + c * x, cy + c * y, cz + c * z
    tile[0, 0], tile[0, 1], tile[0, 2] = ax, ay, az
    tile[1, 0], tile[1, 1], tile[1, 2] = bx, by, bz
    tile[2, 0], tile[2, 1], tile[2, 2] = cx, cy, cz
