"""Local least squares for a sum of ridge splines, by variable projection.

The objective is Q = |y - B c|^2 + c'P c, where B holds each term's B-splines in a_j'x side by side. For
given directions c is a linear fit, so only the directions are iterated on. X has shape (d, n).
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from simstudy.estimators._index_search.descent import HOPE, index_of_rows, moved
from simstudy.estimators._index_search.products import BLOCK, VECTORISED, add_lower_products, dot
from simstudy.estimators._index_search.spline_sums import (
    add_cross_gram,
    add_normal_equations,
    evaluate,
    locate_evenly,
    project,
)
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.cholesky import factorise, forward_solve, solve
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators._numerics.splines import Location, polynomial_basis
from simstudy.estimators.projection_pursuit.angles import constrained_step, stepped, with_min_angle

_RIDGE = 1e-8  # every term contains the constant, so B'B alone is singular
_RETRIES = 10
_NEAR_MINIMUM = 0.05  # a step that lowers Q by less than this share leaves the curvature nearly as it was


class Space(NamedTuple):
    """One term's splines on [-1, 1], and its block of P."""

    knots: Array
    basis: Array
    penalty: Array


@lru_cache(maxsize=64)
def spline_space(degree: int, n_intervals: int, smoothing: float, core_radius: float) -> Space:
    """Equal intervals of [-core_radius, core_radius], with the outer two stretched to -1 and 1."""
    padded = -1 + 2 * np.arange(-degree, n_intervals + degree + 1) / n_intervals
    if core_radius < 1:
        padded *= core_radius
        padded[: degree + 1], padded[-degree - 1 :] = -1, 1
    penalty = _penalty(n_intervals + degree, smoothing)
    return Space(padded[degree:-degree], polynomial_basis(padded, degree), penalty)


@lru_cache(maxsize=64)
def _penalty(size: int, smoothing: float) -> Array:
    differences = np.diff(np.eye(size), 2, axis=0)
    return smoothing * differences.T @ differences + _RIDGE * np.eye(size)


class Terms(NamedTuple):
    """The linear fit at given directions. ``objective`` is Q, and ``coefficients`` has one row a term."""

    directions: Array
    objective: float
    coefficients: Array
    residuals: Array


@dataclass(frozen=True, eq=False)
class Problem:
    X: Array
    y: Array
    space: Space
    min_sine: float

    def linear_fit(self, A: Array) -> Terms:
        return self.refine(A, tolerance=0.0, max_steps=0)[0]

    def refine(
        self, A: Array, tolerance: float, max_steps: int, to_beat: float = math.inf
    ) -> tuple[Terms, bool]:
        """Levenberg-Marquardt from A; and whether Q stopped falling, by ``tolerance`` of itself, in time.

        It gives up early if the residual sum of squares falls too slowly to get below ``to_beat``.
        """
        *terms, converged = _refine(
            self.X, self.y, A, *self.space, self.min_sine, tolerance, max_steps, to_beat
        )
        return Terms(*terms), converged


@kernel
def _refine(
    X: Array,
    y: Array,
    start: Array,
    knots: Array,
    basis: Array,
    penalty: Array,
    min_sine: float,
    tolerance: float,
    max_steps: int,
    to_beat: float,
) -> tuple[Array, float, Array, Array, bool]:
    A = with_min_angle(start, min_sine)
    objective, c, residuals, slopes, location, lower = _linear_fit(X, y, A, knots, basis, penalty)
    damping, size, system, has_system = 1e-4, 0.0, np.empty((0, 0)), False
    for steps in range(1, max_steps + 1):
        if not has_system:
            system, size = _reduced_system(X, A, location, basis, slopes, residuals, lower)
        for _ in range(_RETRIES):
            step = constrained_step(A, system, damping * size, min_sine)
            promised_fall = dot(step.ravel(), system[-1])
            if dot(residuals, residuals) - HOPE * promised_fall > to_beat:
                return A, objective, c, residuals, False
            new_A = with_min_angle(stepped(A, step, 1.0), min_sine)
            trial = _linear_fit(X, y, new_A, knots, basis, penalty)
            if trial[0] < objective:
                break
            # Twice the curvature along the step shortens it to about a third.
            curvature = promised_fall / (dot(step.ravel(), step.ravel()) + 1e-300)
            damping = max(4 * damping, damping + 2 * curvature / size)
        else:  # even a very short step down the gradient fails: a minimum
            return A, objective, c, residuals, True
        fall, taken = objective - trial[0], moved(new_A.ravel(), A.ravel(), -1.0)
        if fall > 0.3 * promised_fall:
            damping = max(damping / 5, 1e-6)
        A = new_A
        objective, c, residuals, slopes, location, lower = trial
        if fall < tolerance * objective:
            return A, objective, c, residuals, True
        has_system = False
        if fall < _NEAR_MINIMUM * objective and steps < max_steps:
            has_system = _update_system(system, taken, _gradient(X, A, slopes, residuals))
    return A, objective, c, residuals, False


@kernel(**VECTORISED)
def _gradient(X: Array, A: Array, slopes: Array, residuals: Array) -> Array:
    """r'F, as in ``_reduced_system``."""
    (K, d), n = A.shape, len(residuals)
    gradient, weights = np.empty(K * d), np.empty(n)
    for j in range(K):
        own = gradient[j * d : (j + 1) * d]
        for i in range(n):
            weights[i] = slopes[j, i] * residuals[i]
        for m in range(d):
            own[m] = dot(X[m], weights)
        along = dot(own, A[j])
        for m in range(d):
            own[m] -= along * A[j, m]
    return gradient


@kernel
def _update_system(system: Array, step: Array, gradient: Array) -> bool:
    """The BFGS update of S after a step, unless the change in the gradient shows too little curvature.

    It costs far less than a new S. It also learns the curvature that is due to the residuals, which S leaves
    out, and without which a noisy fit crawls to its minimum.
    """
    change, expected = moved(system[-1], gradient, -1.0), np.empty(len(step))
    for m in range(len(step)):
        expected[m] = dot(system[m], step)
    observed_curvature, expected_curvature = dot(step, change), dot(step, expected)
    if not observed_curvature > 0.02 * expected_curvature > 0:
        return False
    for m in range(len(step)):
        system[-1, m] = gradient[m]
        gained, lost = change[m] / observed_curvature, expected[m] / expected_curvature
        for k in range(len(step)):
            system[m, k] += gained * change[k] - lost * expected[k]
    return True


@kernel(inline="always")
def _of_term(location: Location, j: int, n: int) -> Location:
    return location[0][j * n : (j + 1) * n], location[1][j * n : (j + 1) * n]


@kernel(**VECTORISED)
def _linear_fit(
    X: Array, y: Array, A: Array, knots: Array, basis: Array, penalty: Array
) -> tuple[float, Array, Array, Array, Location, Array]:
    """Q, c, the residuals, the terms' slopes and locations, and the Cholesky factor of B'B + P."""
    K, n, size = len(A), len(y), len(penalty)
    projections = np.empty(K * n)
    for j in range(K):
        u, own = index_of_rows(X, A[j], np.intp(0), n), projections[j * n : (j + 1) * n]
        for i in range(n):
            own[i] = u[i]
    location, weights = locate_evenly(projections, knots), np.ones(n)
    lower, right = np.zeros((K * size, K * size)), np.zeros((1, K * size))
    for j in range(K):
        add_normal_equations(lower, right[0], j * size, _of_term(location, j, n), basis, weights, y)
        for k in range(j):
            add_cross_gram(
                lower, j * size, k * size, _of_term(location, j, n), _of_term(location, k, n), basis
            )
        for p in range(size):
            for q in range(size):
                lower[j * size + p, j * size + q] += penalty[p, q]
    factorise(lower)
    solve(lower, right)

    c, residuals, slopes, roughness = right.reshape(K, size), y.copy(), np.empty((K, n)), 0.0
    for j in range(K):
        values, slope = evaluate(_of_term(location, j, n), basis, c[j])
        for i in range(n):
            residuals[i] -= values[i]
            slopes[j, i] = slope[i]
        for p in range(size):
            roughness += c[j, p] * dot(penalty[p], c[j])
    return dot(residuals, residuals) + roughness, c, residuals, slopes, location, lower


@kernel(**VECTORISED)
def _reduced_system(
    X: Array, A: Array, location: Location, basis: Array, slopes: Array, residuals: Array, lower: Array
) -> tuple[Array, float]:
    """S = F'F - F'B (B'B + P)^-1 B'F above the row r'F, and the mean of S's diagonal.

    For term j, F has the d columns s_j'(a_j'x) (x - (a_j'x) a_j).
    """
    (K, d), n = A.shape, len(residuals)
    size = len(lower) // K
    system, with_basis = np.zeros((K * d + 1, K * d)), np.zeros((K * d, K * size))
    for start in range(0, n, BLOCK):
        stop = min(start + BLOCK, n)
        F, ones = np.empty((K * d, stop - start)), np.ones(stop - start)
        for j in range(K):
            u, slope = index_of_rows(X, A[j], start, stop), slopes[j][start:stop]
            for m in range(d):
                x, entry, column = X[m][start:stop], A[j, m], F[j * d + m]
                for i in range(len(u)):
                    column[i] = slope[i] * (x[i] - u[i] * entry)
        add_lower_products(system, np.intp(0), F, F)
        for j in range(K):
            interval, offset = _of_term(location, j, n)
            block = project((interval[start:stop], offset[start:stop]), basis, ones, F)
            for m in range(K * d):
                for p in range(size):
                    with_basis[m, j * size + p] += block[m, p]
    forward_solve(lower, with_basis)

    trace, gradient = 0.0, _gradient(X, A, slopes, residuals)
    for m in range(K * d):
        system[K * d, m] = gradient[m]
        for k in range(m + 1):
            system[k, m] = system[m, k] = system[m, k] - dot(with_basis[m], with_basis[k])
        trace += system[m, m]
    mean_diagonal = max(trace, 0.0) / (K * d) + 1e-12
    # F has no part along a_j itself. Once a_j has turned, that gap in S would let a step run away.
    for j in range(K):
        for m in range(d):
            for k in range(d):
                system[j * d + m, j * d + k] += mean_diagonal * A[j, m] * A[j, k]
    return system, mean_diagonal
