"""B-splines, held as one polynomial for each interval between knots.

``knots`` always means the distinct, increasing knots with both boundaries: J interior knots are J + 2
numbers, and carry J + degree + 1 basis functions. Beyond the boundaries the end polynomials continue.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.jit import kernel

Location = tuple[NDArray[np.uint32], Array]

# Knots closer than this share of the range count as tied.
_TIED = 1e-9


def design_matrix(x: ArrayLike, knots: ArrayLike, degree: int = 3) -> Array:
    """The (len(x), len(knots) + degree - 1) matrix of B-splines at x. Each row sums to 1.

    >>> design_matrix([0.25, 2.0], [0, 1], degree=1)
    array([[ 0.75,  0.25],
           [-1.  ,  2.  ]])
    """
    breaks = np.array(knots, dtype=float)
    if degree < 0:
        raise ValueError(f"a spline's degree cannot be negative, as {degree} is")
    if len(breaks) < 2 or not (np.isfinite(breaks).all() and (np.diff(breaks) > 0).all()):
        raise ValueError(f"knots must be two or more finite, strictly increasing numbers, not {breaks}")
    return spline_rows(np.array(x, dtype=float).ravel(), breaks, int(degree)).T


@kernel
def knots_of_sorted(ordered: Array, n_interior: int) -> Array:
    """The minimum, the j / (n_interior + 1) quantiles and the maximum of finite values, not all equal.

    Tied knots are merged, so ties can leave fewer than ``n_interior + 2``.
    """
    low, high = ordered[0], ordered[-1]
    gap = _TIED * (high - low)
    knots = np.empty(n_interior + 2)
    knots[0] = low
    count = 1
    for j in range(1, n_interior + 1):
        position = (len(ordered) - 1) * j / (n_interior + 1)
        below = int(position)
        knot = ordered[below] + (position - below) * (ordered[below + 1] - ordered[below])
        if knots[count - 1] + gap < knot < high - gap:
            knots[count] = knot
            count += 1
    knots[count] = high
    return knots[: count + 1]


def union_of_knots(all_knots: Sequence[Array]) -> Array:
    """Of sets of knots that have the same boundaries. Tied knots are merged."""
    ordered = np.sort(np.concatenate(all_knots))
    return ordered[np.append(True, ordered[1:] - ordered[:-1] > _TIED * (ordered[-1] - ordered[0]))]


@kernel
def polynomial_basis(padded: Array, degree: int) -> Array:
    """The Cox-de Boor recursion on polynomials, for knots padded with ``degree`` more at each end.

    On interval k, B-spline k + j is the sum over p of ``basis[k, j, p] (x - knots[k])^p``. There are
    at least four powers p, so that loops over them can have a fixed length, and unroll.
    """
    order = degree + 1
    basis = np.zeros((len(padded) - 2 * degree - 1, order, max(order, 4)))
    for k in range(len(basis)):
        left = padded[k + degree]
        basis[k, 0, 0] = 1.0
        for level in range(1, order):
            for j in range(level - 1, -1, -1):
                # Spline j of the level below splits into a rising and a falling part.
                start, end = padded[k + degree + j + 1 - level], padded[k + degree + j + 1]
                for p in range(level, -1, -1):
                    shifted = basis[k, j, p - 1] if p else 0.0
                    rising = (shifted + (left - start) * basis[k, j, p]) / (end - start)
                    basis[k, j + 1, p] += rising
                    basis[k, j, p] -= rising
    return basis


@kernel
def clamped_basis(knots: Array, degree: int) -> Array:
    """``polynomial_basis`` with the boundary knots repeated."""
    padded = np.empty(len(knots) + 2 * degree)
    for i in range(len(padded)):
        padded[i] = knots[min(max(i - degree, 0), len(knots) - 1)]
    return polynomial_basis(padded, degree)


@kernel
def locate(x: Array, knots: Array) -> Location:
    """Each x's interval k, with knots[k] <= x < knots[k + 1] or else the nearer end, and x - knots[k]."""
    interval = np.empty(len(x), np.uint32)  # unsigned, so indexing needs no test for negatives
    offset = np.empty(len(x))
    for i in range(len(x)):
        interval[i] = 0
    for j in range(1, len(knots) - 1):  # counting vectorises, which bisection does not
        knot = knots[j]
        for i in range(len(x)):
            interval[i] += x[i] >= knot
    for i in range(len(x)):
        offset[i] = x[i] - knots[interval[i]]
    return interval, offset


@kernel
def nonzero_splines(location: Location, basis: Array) -> Array:
    """For each point in interval k, the B-splines k to k + degree."""
    interval, offset = location
    order = basis.shape[1]
    values = np.empty((len(offset), order))
    for i in range(len(offset)):
        k, t = interval[i], offset[i]
        for j in range(order):
            value = 0.0
            for p in range(order - 1, 3, -1):
                value = value * t + basis[k, j, p]
            for p in range(3, -1, -1):  # of fixed length, so that it unrolls
                value = value * t + basis[k, j, p]
            values[i, j] = value
    return values


@kernel
def spline_rows(x: Array, knots: Array, degree: int) -> Array:
    """The transpose of ``design_matrix``, for knots that are known to be valid."""
    location = locate(x, knots)
    values = nonzero_splines(location, clamped_basis(knots, degree))
    rows = np.zeros((len(knots) + degree - 1, len(x)))
    for i in range(len(x)):
        for j in range(degree + 1):
            rows[location[0][i] + j, i] = values[i, j]
    return rows
