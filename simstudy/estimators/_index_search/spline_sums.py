"""Products with the design matrix B of a spline of degree at most 3, without forming B.

On one interval each B-spline is a polynomial in the offset t from the interval's left knot. So a pass over
the rows need only sum powers of t by interval; ``basis`` then turns those sums into sums of B-splines.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from simstudy.estimators._index_search.products import VECTORISED, add_outer
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators._numerics.splines import Location, locate


@dataclass(frozen=True, eq=False)
class Spline:
    """A fitted curve. Call it for values; beyond its knots the end polynomials continue."""

    knots: Array
    basis: Array
    coefficients: Array

    def __call__(self, x: ArrayLike) -> Array:
        return self._at(x)[0]

    def derivative(self, x: ArrayLike) -> Array:
        return self._at(x)[1]

    def _at(self, x: ArrayLike) -> list[Array]:
        points = np.array(x, dtype=float)
        both = evaluate(locate(points.ravel(), self.knots), self.basis, self.coefficients)
        return [result.reshape(points.shape)[()] for result in both]


@kernel(inline="always")
def _powers(t: float) -> tuple[float, float, float, float]:
    return 1.0, t, t * t, t * t * t


@kernel(inline="always")
def _four(values: Array, row: int, start: int) -> tuple[float, float, float, float]:
    return values[row, start], values[row, start + 1], values[row, start + 2], values[row, start + 3]


@kernel(inline="always")
def _times_spline(basis: Array, k: int, j: int, sums: tuple[float, float, float, float]) -> float:
    """The sum of something times B-spline j of interval k, from its sums times 1, t, t^2 and t^3."""
    low = basis[k, j, 0] * sums[0] + basis[k, j, 1] * sums[1]
    return low + basis[k, j, 2] * sums[2] + basis[k, j, 3] * sums[3]


@kernel(**VECTORISED)
def locate_evenly(x: Array, knots: Array) -> Location:
    """``locate`` for knots whose inner intervals are equally long. It is as fast for many as for few."""
    interval, offset = np.empty(len(x), np.uint32), np.empty(len(x))
    last = len(knots) - 2
    second, per_unit = knots[1], 1 / (knots[min(2, last + 1)] - knots[min(1, last)])
    for i in range(len(x)):
        place = (x[i] - second) * per_unit + 1
        place = place if place > 0 else 0.0
        interval[i] = np.int32(place if place < last else last)
    for i in range(len(x)):
        offset[i] = x[i] - knots[interval[i]]
    return interval, offset


@kernel(**VECTORISED)
def _cubics(basis: Array, coefficients: Array) -> Array:
    """The spline B c, as one polynomial for each interval."""
    cubics = np.zeros((len(basis), 4))
    for k in range(len(basis)):
        for j in range(basis.shape[1]):
            for p in range(4):
                cubics[k, p] += coefficients[k + j] * basis[k, j, p]
    return cubics


@kernel(**VECTORISED)
def evaluate(location: Location, basis: Array, coefficients: Array) -> tuple[Array, Array]:
    """The spline B c and its slope."""
    (interval, offset), cubics = location, _cubics(basis, coefficients)
    values, slopes = np.empty(len(offset)), np.empty(len(offset))
    for i in range(len(offset)):
        t = offset[i]
        c0, c1, c2, c3 = _four(cubics, interval[i], 0)
        inner = c2 + t * c3
        outer = c1 + t * inner
        values[i], slopes[i] = c0 + t * outer, outer + t * (inner + t * c3)
    return values, slopes


@kernel(**VECTORISED)
def subtract_splines(rows: Array, location: Location, basis: Array, coefficients: Array) -> None:
    """Subtract coefficients @ B' from rows of shape (m, n)."""
    interval, offset = location
    for row in range(len(rows)):
        cubics = _cubics(basis, coefficients[row])
        for i in range(len(offset)):
            t = offset[i]
            c0, c1, c2, c3 = _four(cubics, interval[i], 0)
            rows[row, i] -= c0 + t * (c1 + t * (c2 + t * c3))


@kernel
def derivative_basis(basis: Array) -> Array:
    """The slopes of the B-splines, in the form of ``basis``."""
    slopes = np.zeros(basis.shape)
    for k in range(len(basis)):
        for j in range(basis.shape[1]):
            for p in range(1, 4):
                slopes[k, j, p - 1] = p * basis[k, j, p]
    return slopes


@kernel(**VECTORISED)
def quadratic_form(location: Location, basis: Array, matrix: Array) -> Array:
    """The diagonal of B matrix B'."""
    interval, offset = location
    polynomials = np.zeros((len(basis), 7))
    for k in range(len(basis)):
        for i in range(basis.shape[1]):
            for j in range(basis.shape[1]):
                for p in range(4):
                    for q in range(4):
                        polynomials[k, p + q] += basis[k, i, p] * matrix[k + i, k + j] * basis[k, j, q]
    values = np.zeros(len(offset))
    for i in range(len(offset)):
        for p in range(6, -1, -1):
            values[i] = values[i] * offset[i] + polynomials[interval[i], p]
    return values


@kernel(**VECTORISED)
def project(location: Location, basis: Array, weights: Array, rows: Array) -> Array:
    """The product rows @ diag(weights) @ B, for rows of shape (m, n)."""
    interval, offset = location
    m = len(rows)
    sums = np.zeros((len(basis) * m, 4))
    for i in range(len(offset)):
        first, w, t = interval[i] * m, weights[i], offset[i]
        powers = w, w * t, w * t * t, w * t * t * t
        for row in range(m):
            add_outer(sums, first + row, (rows[row, i],), powers)
    order = basis.shape[1]
    product = np.zeros((m, len(basis) + order - 1))
    for k in range(len(basis)):
        for row in range(m):
            row_sums = _four(sums, k * m + row, 0)
            for j in range(order):
                product[row, k + j] += _times_spline(basis, k, j, row_sums)
    return product


@kernel(**VECTORISED)
def add_normal_equations(
    gram: Array, right: Array, start: int, location: Location, basis: Array, weights: Array, y: Array
) -> None:
    """Add the lower triangle of B' diag(weights) B at gram[start, start], and B'y at right[start]."""
    interval, offset = location
    count = len(basis)
    moments, sums = np.zeros((2 * count, 8)), np.zeros((2 * count, 4))
    for i in range(len(offset)):
        # Odd rows have sums of their own, so that a row need not wait for the one before it.
        k, powers = interval[i] + count * (i & 1), _powers(offset[i])
        add_outer(moments, k, (weights[i], weights[i] * powers[2] * powers[2]), powers)
        add_outer(sums, k, (y[i],), powers)
    for k in range(count):
        add_outer(moments, k, (1.0,), _four(moments, count + k, 0) + _four(moments, count + k, 4))
        add_outer(sums, k, (1.0,), _four(sums, count + k, 0))
    add_from_moments(gram, right, start, basis, moments, sums)


@kernel(**VECTORISED)
def moments_of_sorted(ordered: Array, knots: Array, y: Array) -> tuple[Array, Array]:
    """For each interval, the sums of t^0 to t^6 and those of y t^0 to y t^3, where x is in increasing order.

    The rows of an interval are then neighbours, so these sums vectorise.
    """
    count, start = len(knots) - 1, 0
    moments, sums = np.zeros((count, 8)), np.zeros((count, 4))
    for k in range(count):
        stop = np.searchsorted(ordered, knots[k + 1]) if k < count - 1 else len(ordered)
        x, values, knot = ordered[start:stop], y[start:stop], knots[k]
        m1 = m2 = m3 = m4 = m5 = m6 = s0 = s1 = s2 = s3 = 0.0
        for i in range(len(x)):
            _, t, t2, t3 = _powers(x[i] - knot)
            m1, m2, m3, m4, m5, m6 = m1 + t, m2 + t2, m3 + t3, m4 + t2 * t2, m5 + t2 * t3, m6 + t3 * t3
            s0, s1, s2, s3 = s0 + values[i], s1 + values[i] * t, s2 + values[i] * t2, s3 + values[i] * t3
        add_outer(moments, k, (1.0,), (float(len(x)), m1, m2, m3, m4, m5, m6, 0.0))
        add_outer(sums, k, (1.0,), (s0, s1, s2, s3))
        start = stop
    return moments, sums


@kernel(**VECTORISED)
def add_from_moments(
    gram: Array, right: Array, start: int, basis: Array, moments: Array, sums: Array
) -> None:
    """``add_normal_equations``, from each interval's sums of the weights and of y, times powers of t."""
    for k in range(len(basis)):
        for j in range(basis.shape[1]):
            right[start + k + j] += _times_spline(basis, k, j, _four(sums, k, 0))
            with_powers = (  # the weighted sums of B-spline j times 1, t, t^2 and t^3
                _times_spline(basis, k, j, _four(moments, k, 0)),
                _times_spline(basis, k, j, _four(moments, k, 1)),
                _times_spline(basis, k, j, _four(moments, k, 2)),
                _times_spline(basis, k, j, _four(moments, k, 3)),
            )
            for i in range(j + 1):
                gram[start + k + j, start + k + i] += _times_spline(basis, k, i, with_powers)


@kernel(**VECTORISED)
def add_cross_gram(out: Array, top: int, left: int, first: Location, second: Location, basis: Array) -> None:
    """Add B1' B2, for one basis at two sets of points, to the block that begins at out[top, left]."""
    count, order = len(basis), basis.shape[1]
    sums = np.zeros((count * count, 16))
    for i in range(len(first[0])):
        add_outer(sums, first[0][i] * count + second[0][i], _powers(second[1][i]), _powers(first[1][i]))
    half = np.empty((count + order - 1, 4))  # B2 times each power of the first offset, within interval k
    for k in range(count):
        half.fill(0.0)
        for m in range(count):
            if sums[k * count + m, 0] > 0:
                for j in range(order):
                    for q in range(4):
                        add_outer(half, m + j, (basis[m, j, q],), _four(sums, k * count + m, 4 * q))
        for j in range(order):
            for column in range(len(half)):
                out[top + k + j, left + column] += _times_spline(basis, k, j, _four(half, column, 0))
