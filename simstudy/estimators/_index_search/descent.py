"""Gauss-Newton descent on sum rho(y - g(z'a)), jointly over a unit vector a and a cubic spline g.

Covariates are whitened and held as the rows of Z, of shape (d, n). The response is in units of its scale.
"""

import math
from typing import NamedTuple

import numpy as np

from simstudy.estimators._index_search.products import BLOCK, VECTORISED, add_lower_products, dot
from simstudy.estimators._index_search.spline_sums import (
    add_from_moments,
    add_normal_equations,
    derivative_basis,
    evaluate,
    moments_of_sorted,
    project,
)
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.cholesky import factorise, solve
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators._numerics.splines import Location, clamped_basis, locate

SQUARED, HUBER, BISQUARE, QUANTILE = range(4)
_RIDGE = 1e-9  # keeps a step defined where an interval is empty
_HALVINGS = 20
_SHORT_STEP = 0.02  # its decrement over the objective
_QUICK_FALL = 0.05  # a decrement over the one before
HOPE = 8  # how many more steps like its last a descent is thought to have in it

# The kind of loss, its constant (Huber's and the bisquare's k, or the quantile's smoothing), and tau.
Loss = tuple[int, float, float]
LEAST_SQUARES: Loss = (SQUARED, 0.0, 0.5)


class Descent(NamedTuple):
    """Where a descent ended. ``objective`` is sum rho, and ``steepness`` is sum g'^2."""

    knots: Array
    direction: Array
    coefficients: Array
    fitted: Array
    objective: float
    steepness: float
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
    to_beat: float = math.inf,
) -> Descent:
    """Descend from ``direction`` and the spline nearest to the values ``start``. The knots stay fixed.

    It gives up early if the objective falls too slowly to get below ``to_beat``.
    """
    return Descent(
        knots,
        *gauss_newton(Z, y, direction, knots, start, loss, tolerance, max_steps, hold_direction, to_beat),
    )


@kernel(**VECTORISED)
def loss_terms(y: Array, fitted: Array, loss: Loss) -> tuple[float, Array, Array, Array]:
    """At r = y - fitted: sum rho, psi = rho', psi' and the weights of reweighted least squares."""
    kind, k, tau = loss
    n, total = len(y), 0.0
    psi, derivative, weights = np.empty(n), np.empty(n), np.empty(n)
    if kind == SQUARED:
        for i in range(n):
            r = y[i] - fitted[i]
            psi[i], derivative[i], weights[i] = r, 1.0, 1.0
            total += r * r / 2
    elif kind == HUBER:
        for i in range(n):
            r = y[i] - fitted[i]
            is_inside = abs(r) <= k
            clipped = r if is_inside else math.copysign(k, r)
            psi[i], derivative[i] = clipped, 1.0 if is_inside else 0.0
            weights[i] = 1.0 if is_inside else k / abs(r)
            total += clipped * (r - clipped / 2)
    elif kind == BISQUARE:
        for i in range(n):
            r = y[i] - fitted[i]
            v = 1 - r * r * (1 / (k * k)) if abs(r) < k else 0.0
            psi[i], derivative[i], weights[i] = r * v * v, v * (5 * v - 4), v * v
            total += k * k / 6 * (1 - v * v * v)
    else:
        for i in range(n):
            r = y[i] - fitted[i]
            h = math.sqrt(r * r + k * k)
            w = 0.5 / h
            psi[i], derivative[i], weights[i] = r * w + tau - 0.5, 4 * k * k * w * w * w, w
            total += h / 2 + (tau - 0.5) * r
    return total, psi, derivative, weights


@kernel
def factorise_with_ridge(matrix: Array) -> None:
    for j in range(len(matrix)):
        matrix[j, j] += _RIDGE * (1 + matrix[j, j])
    factorise(matrix)


@kernel
def _solve_last_row(lower: Array, system: Array) -> tuple[Array, float]:
    """x = H^-1 g and x'g, where g is the last row of ``system``, and ``lower`` is H's Cholesky factor."""
    x = system[-1:].copy()
    solve(lower, x)
    return x[0], dot(x[0], system[-1])


@kernel
def _ridge_solve(system: Array) -> tuple[Array, float]:
    """``_solve_last_row``, where ``system`` holds H's lower triangle above g. Its factor overwrites H."""
    factorise_with_ridge(system[:-1])
    return _solve_last_row(system[:-1], system)


@kernel
def least_squares(location: Location, basis: Array, y: Array) -> tuple[Array, float]:
    """The coefficients of y on a cubic spline basis, and the sum of squares that they explain."""
    size = len(basis) + 3
    system = np.zeros((size + 1, size))
    add_normal_equations(system, system[size], np.intp(0), location, basis, np.ones(len(y)), y)
    return _ridge_solve(system)


@kernel
def sorted_regression(ordered: Array, knots: Array, y: Array) -> tuple[Array, float, float]:
    """The least-squares spline's coefficients, the sum of squares that it explains, and that of its slopes.

    The index must be in increasing order.
    """
    basis, size = clamped_basis(knots, np.intp(3)), len(knots) + 2
    moments, sums = moments_of_sorted(ordered, knots, y)
    system, of_slopes = np.zeros((size + 1, size)), np.zeros((size + 1, size))
    add_from_moments(system, system[size], np.intp(0), basis, moments, sums)
    add_from_moments(of_slopes, of_slopes[size], np.intp(0), derivative_basis(basis), moments, sums)
    c, explained = _ridge_solve(system)
    steepness = 0.0
    for j in range(size):  # only the lower triangle is filled
        steepness += c[j] * (2 * dot(of_slopes[j], c) - of_slopes[j, j] * c[j])
    return c, explained, max(steepness, 0.0)


@kernel(**VECTORISED)
def index_of_rows(Z: Array, a: Array, start: int, stop: int) -> Array:
    """a'Z for the rows of the sample from ``start`` to ``stop``."""
    u = np.zeros(stop - start)
    for j in range(len(a)):
        z, entry = Z[j][start:stop], a[j]
        for i in range(len(u)):
            u[i] += entry * z[i]
    return u


@kernel(**VECTORISED)
def _linearise(
    Z: Array,
    y: Array,
    a: Array,
    knots: Array,
    basis: Array,
    c: Array,
    loss: Loss,
    reweighting: float,
    hold_direction: bool,
    gradient_only: bool,
) -> tuple[Array, float, float, float, Array]:
    """The fitted values, sum rho, mean psi^2, sum g'^2, and the normal equations of a step in (c, a).

    With D = [B, F] these are the lower triangle of D' diag(weights) D above the row psi'D. The direction's
    columns are F_i = g'(u_i) (z_i - u_i a). The rows' weights are Newton's, psi', where ``reweighting`` is 0,
    and those of reweighted least squares where it is 1. With ``gradient_only``, only the last row is whole.
    """
    d, n = Z.shape
    fitted, system = np.empty(n), np.zeros((len(c) + d + 1, len(c) + d))
    objective = variance = steepness = 0.0
    for start in range(0, n, BLOCK):
        stop = min(start + BLOCK, n)
        u = index_of_rows(Z, a, start, stop)
        location = locate(u, knots)
        values, slopes = evaluate(location, basis, c)
        total, psi, derivative, weights = loss_terms(y[start:stop], values, loss)
        objective, variance = objective + total, variance + dot(psi, psi) / n
        steepness += dot(slopes, slopes)
        block_fitted = fitted[start:stop]
        for i in range(len(u)):
            block_fitted[i] = values[i]
            newton = derivative[i] if derivative[i] > 0 else 0.0
            weights[i] = reweighting * weights[i] + (1 - reweighting) * newton
        add_normal_equations(system, system[-1], np.intp(0), location, basis, weights, psi)
        if hold_direction:
            continue

        for i in range(len(u)):
            psi[i] *= slopes[i]
        along = dot(u, psi)
        for j in range(d):
            system[-1, len(c) + j] += dot(Z[j][start:stop], psi) - along * a[j]
        if gradient_only:
            continue

        # With the roots of the weights, one copy of F serves both sides of F' diag(weights) F.
        F, roots = np.empty((d, len(u))), weights
        for i in range(len(u)):
            roots[i] = math.sqrt(weights[i])
            slopes[i] *= roots[i]
        for j in range(d):
            z, entry = Z[j][start:stop], a[j]
            for i in range(len(u)):
                F[j, i] = slopes[i] * (z[i] - u[i] * entry)
        add_lower_products(system, len(c), F, F)
        with_basis = project(location, basis, roots, F)
        for j in range(d):
            for k in range(len(c)):
                system[len(c) + j, k] += with_basis[j, k]

    # F'a = 0, which would leave the step along a undetermined.
    size = 1.0
    for j in range(len(c), len(c) + d):
        size += system[j, j]
    for j in range(d):
        for k in range(d):
            system[len(c) + j, len(c) + k] += size * a[j] * a[k]
    return fitted, objective, variance, steepness, system


@kernel
def moved(start: Array, step: Array, length: float) -> Array:
    end = np.empty(len(start))
    for j in range(len(start)):
        end[j] = start[j] + length * step[j]
    return end


@kernel
def normalise(vector: Array) -> None:
    length = math.sqrt(dot(vector, vector))
    for j in range(len(vector)):
        vector[j] /= length


@kernel
def gauss_newton(
    Z: Array,
    y: Array,
    a: Array,
    knots: Array,
    start: Array,
    loss: Loss,
    tolerance: float,
    max_steps: int,
    hold_direction: bool,
    to_beat: float,
) -> tuple[Array, Array, Array, float, float, bool]:
    """``descend`` for compiled callers. It returns the fields of a ``Descent`` that follow the knots."""
    basis = clamped_basis(knots, np.intp(3))
    c, _ = least_squares(locate(index_of_rows(Z, a, np.intp(0), len(y)), knots), basis, start)
    step, length = np.zeros(len(c) + len(a)), 1.0
    fitted, objective, steepness, steps, reweighting = y, math.inf, 0.0, 0, 1.0
    decrement = 0.0  # twice the fall in the objective that a whole step promises
    lower = np.empty((0, 0))
    keeps_curvature: bool | np.bool_ = np.bool_(False)
    while length > 0.5**_HALVINGS:
        if steps and objective - HOPE * length * decrement > to_beat:
            break
        new_c, new_a = moved(c, step[: len(c)], length), moved(a, step[len(c) :], length)
        normalise(new_a)
        # Reweighting is safe, but crawls under the quantile loss: grow bolder while whole steps succeed.
        new_reweighting = max(reweighting / 3, 1e-3) if length == 1 else min(reweighting / length, 1.0)
        values, total, variance, new_steepness, system = _linearise(
            Z, y, new_a, knots, basis, new_c, loss, new_reweighting, hold_direction, keeps_curvature
        )
        if not total < objective:
            length, keeps_curvature = length / 2, np.bool_(False)
            continue
        a, c, fitted, objective = new_a, new_c, values, total
        steepness, reweighting = new_steepness, new_reweighting
        if not keeps_curvature:
            lower = system[:-1]
            factorise_with_ridge(lower)
        last_decrement = decrement
        step, decrement = _solve_last_row(lower, system)
        # After a short step a smooth loss has the curvature that it had before, so the next pass need not
        # find it again, for as long as such steps converge quickly.
        is_quick = not steps or decrement < _QUICK_FALL * last_decrement
        keeps_curvature = is_quick and decrement < _SHORT_STEP * objective and loss[0] != QUANTILE
        # Under squared loss an outlier can make psi far larger than the robust scale.
        if decrement < tolerance * max(1.0, variance):
            return a, c, fitted, objective, steepness, True
        if steps == max_steps:
            break
        steps, length = steps + 1, 1.0
    return a, c, fitted, objective, steepness, False
