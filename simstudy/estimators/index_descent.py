"""Gauss-Newton descent on sum rho(y - g(z'a)), jointly over a unit vector a and a cubic spline g.

Covariates are whitened and held as the rows of Z, of shape (d, n). The response is in units of its scale.
"""

import math
from typing import NamedTuple

import numpy as np

from simstudy.estimators.cholesky import factorise, solve
from simstudy.estimators.inputs import Array
from simstudy.estimators.jit import kernel
from simstudy.estimators.spline_sums import add_gram, evaluate, project
from simstudy.estimators.splines import Location, clamped_basis, locate

SQUARED, HUBER, BISQUARE, QUANTILE = range(4)
_RIDGE = 1e-9  # keeps a step defined where an interval is empty
_HALVINGS = 20

# The kind of loss, its constant (Huber's and the bisquare's k, or the quantile's smoothing), and tau.
Loss = tuple[int, float, float]
LEAST_SQUARES: Loss = (SQUARED, 0.0, 0.5)


class Descent(NamedTuple):
    """Where a descent ended. ``objective`` is sum rho."""

    direction: Array
    knots: Array
    coefficients: Array
    fitted: Array
    objective: float
    converged: bool


def descend(
    Z: Array,
    y: Array,
    direction: Array,
    knots: Array,
    start: Array,
    loss: Loss,
    *,
    tolerance: float,
    max_steps: int,
    hold_direction: bool = False,
) -> Descent:
    """Descend from ``direction`` and the spline nearest to the values ``start``. The knots stay fixed."""
    basis = clamped_basis(knots, 3)
    coefficients, _ = least_squares(locate(direction @ Z, knots), basis, start)
    return Descent(
        *_descend(Z, y, direction, knots, basis, coefficients, loss, tolerance, max_steps, hold_direction)
    )


@kernel
def loss_terms(y: Array, fitted: Array, loss: Loss) -> tuple[float, Array, Array]:
    """Sum rho(r), psi(r) = rho'(r) and the weights of reweighted least squares, at r = y - fitted."""
    kind, k, tau = loss
    psi, weights = np.empty(len(y)), np.empty(len(y))
    total = 0.0
    for i in range(len(y)):
        r = y[i] - fitted[i]
        if kind == SQUARED:
            psi[i], weights[i] = r, 1.0
            total += r * r / 2
        elif kind == HUBER:
            psi[i], weights[i] = min(max(r, -k), k), k / max(abs(r), k)
            total += psi[i] * (r - psi[i] / 2)
        elif kind == BISQUARE:
            v = max(1 - (r / k) ** 2, 0.0)
            psi[i], weights[i] = r * v * v, v * v
            total += k * k / 6 * (1 - v * v * v)
        else:
            h = math.sqrt(r * r + k * k)
            weights[i] = 0.5 / h
            psi[i] = r * weights[i] + tau - 0.5
            total += h / 2 + (tau - 0.5) * r
    return total, psi, weights


@kernel
def _ridge_solve(matrix: Array, right: Array) -> tuple[Array, float]:
    """x = matrix^-1 right and x'right, for a one-row ``right``. The matrix is overwritten."""
    x = np.empty((1, len(matrix)))
    for j in range(len(matrix)):
        matrix[j, j] += _RIDGE * (1 + matrix[j, j])
        x[0, j] = right[0, j]
    factorise(matrix)
    solve(matrix, x)
    return x[0], np.dot(x[0], right[0])


@kernel
def least_squares(location: Location, basis: Array, y: Array) -> tuple[Array, float]:
    """The coefficients of y on a spline basis, and the sum of squares that they explain."""
    right = project(location, basis, y.reshape(1, len(y)))
    gram = np.zeros((right.shape[1], right.shape[1]))
    add_gram(gram, np.intp(0), location, basis, np.ones(len(y)))
    return _ridge_solve(gram, right)


@kernel
def _step(
    Z: Array, a: Array, u: Array, location: Location, basis: Array, slopes: Array, psi: Array, weights: Array
) -> tuple[Array, float]:
    """The step H^-1 D'psi in (c, a) and its product with D'psi.

    H = D' diag(weights) D, and D = [B, F] has the rows F_i = g'(u_i) (z_i - u_i a).
    """
    d, n = Z.shape
    F, weighted = np.empty((d, n)), np.empty((d + 1, n))
    for j in range(d):
        for i in range(n):
            F[j, i] = slopes[i] * (Z[j, i] - u[i] * a[j])
            weighted[j, i] = weights[i] * F[j, i]
    for i in range(n):
        weighted[d, i] = psi[i]
    with_basis, with_F = project(location, basis, weighted), np.dot(weighted, F.T)

    size = with_basis.shape[1]
    system = np.zeros((size + d + 1, size + d))  # H, and below it D'psi
    add_gram(system, np.intp(0), location, basis, weights)
    trace = 0.0
    for j in range(d + 1):
        for k in range(size):
            system[size + j, k] = with_basis[j, k]
        for k in range(d):
            system[size + j, size + k] = with_F[j, k]
    for j in range(d):
        trace += with_F[j, j]
    for j in range(d):  # F a = 0, so H alone leaves the step along a undetermined
        for k in range(d):
            system[size + j, size + k] += (1 + trace) * a[j] * a[k]
    return _ridge_solve(system[:-1], system[-1:])


@kernel
def moved(start: Array, step: Array, length: float) -> Array:
    end = np.empty(len(start))
    for j in range(len(start)):
        end[j] = start[j] + length * step[j]
    return end


@kernel
def normalise(vector: Array) -> None:
    length = math.sqrt(np.dot(vector, vector))
    for j in range(len(vector)):
        vector[j] /= length


@kernel
def _descend(
    Z: Array,
    y: Array,
    a: Array,
    knots: Array,
    basis: Array,
    c: Array,
    loss: Loss,
    tolerance: float,
    max_steps: int,
    hold_direction: bool,
) -> tuple[Array, Array, Array, Array, float, bool]:
    step, length = np.zeros(len(c) + len(a)), 1.0
    fitted, objective, steps = y, math.inf, 0
    while length > 0.5**_HALVINGS:
        new_c, new_a = moved(c, step[: len(c)], length), moved(a, step[len(c) :], length)
        normalise(new_a)
        u = np.dot(new_a, Z)
        location = locate(u, knots)
        values, slopes = evaluate(location, basis, new_c)
        total, psi, weights = loss_terms(y, values, loss)
        if not total < objective:
            length /= 2
            continue
        a, c, fitted, objective = new_a, new_c, values, total
        if hold_direction:
            slopes.fill(0.0)
        step, decrement = _step(Z, a, u, location, basis, slopes, psi, weights)
        # Under squared loss an outlier can make psi far larger than the robust scale.
        if decrement < tolerance * max(1.0, np.dot(psi, psi) / len(y)):
            return a, knots, c, fitted, objective, True
        if steps == max_steps:
            break
        steps, length = steps + 1, 1.0
    return a, knots, c, fitted, objective, False
