"""Positive definite systems of a few dozen unknowns, where LAPACK's overhead exceeds the work."""

import math

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.jit import kernel

_ANY_ORDER = {"reassoc", "contract"}  # lets a sum vectorise


@kernel(fastmath=_ANY_ORDER)
def factorise(matrix: Array) -> None:
    """Overwrite the lower triangle with L, where L L' = matrix. Only that triangle is read.

    An unknown that rounding leaves without a positive pivot gets an infinite one, and so solves to zero.
    """
    for j in range(len(matrix)):
        pivot = matrix[j, j]
        for k in range(j):
            pivot -= matrix[j, k] * matrix[j, k]
        matrix[j, j] = math.sqrt(pivot) if pivot > 0 else math.inf
        reciprocal = 1 / matrix[j, j]
        for i in range(j + 1, len(matrix)):
            total = matrix[i, j]
            for k in range(j):
                total -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = total * reciprocal


@kernel(fastmath=_ANY_ORDER)
def forward_solve(lower: Array, rows: Array) -> None:
    """Overwrite each row b with L^-1 b."""
    for j in range(len(lower)):
        reciprocal = 1 / lower[j, j]
        for row in range(len(rows)):
            total = rows[row, j]
            for k in range(j):
                total -= lower[j, k] * rows[row, k]
            rows[row, j] = total * reciprocal


@kernel
def solve(lower: Array, rows: Array) -> None:
    """Overwrite each row b with (L L')^-1 b."""
    forward_solve(lower, rows)
    for j in range(len(lower) - 1, -1, -1):
        for row in range(len(rows)):
            value = rows[row, j] / lower[j, j]
            rows[row, j] = value
            for k in range(j):
                rows[row, k] -= lower[j, k] * value
