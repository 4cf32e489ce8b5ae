"""The covariance of the direction, from the asymptotic normality of an M-estimator."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from simstudy.estimators._index_search.descent import (
    QUANTILE,
    Descent,
    Loss,
    factorise_with_ridge,
    index_of_rows,
    loss_terms,
)
from simstudy.estimators._index_search.products import (
    VECTORISED,
    cache_sized_slices,
    dot,
    multiply_in_place,
    weighted_gram,
)
from simstudy.estimators._index_search.spline_sums import (
    add_normal_equations,
    derivative_basis,
    evaluate,
    project,
    quadratic_form,
    subtract_splines,
)
from simstudy.estimators._interface.fits import COV_TYPES
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.cholesky import forward_solve, solve
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators._numerics.splines import Location, clamped_basis, locate
from simstudy.estimators.single_index.pilot import n_parameters

# Information below this share of its natural size is rounding error.
_SINGULAR = 1e-9
_INTERPOLATED = 0.9  # the leverage beyond which the fit all but passes through a row
_MOST_LEVERAGE = 0.5  # so that no one row can blow up the covariance
_STEADYING_ROWS = 3  # for each parameter


class Scores(NamedTuple):
    """psi and psi' for each row; mean psi^2, corrected for the degrees of freedom lost; and mean psi'."""

    psi: Array
    derivative: Array
    variance: float
    curvature: float


def scores(y: Array, fitted: Array, loss: Loss, n_parameters: int) -> Scores:
    (kind, k, tau), n = loss, len(y)
    if kind == QUANTILE:
        r = y - fitted
        psi, derivative = np.where(r < 0, tau - 1, tau), _density_terms(r, tau, n_parameters, narrowest=k)
        return Scores(psi, derivative, float(psi @ psi) / n, float(derivative.sum()) / n)
    _, psi, derivative, _ = loss_terms(y, fitted, loss)
    return Scores(psi, derivative, float(psi @ psi) / (n - n_parameters), float(derivative.sum()) / n)


def _density_terms(r: Array, tau: float, n_parameters: int, narrowest: float) -> Array:
    """Terms whose mean estimates the errors' density at 0, in a window of Hall and Sheather's width."""
    n, normal = len(r), NormalDist()
    z = normal.inv_cdf(tau)
    width = (1.96**2 * 1.5 * normal.pdf(z) ** 2 / (2 * z**2 + 1) / n) ** (1 / 3)
    width = min(width, 0.99 * min(tau, 1 - tau))
    free = np.ones(n, dtype=bool)
    free[np.argpartition(np.abs(r), n_parameters)[:n_parameters]] = False  # the fit interpolates these
    low, high = np.quantile(r[free], [tau - width, tau + width])
    return (free & (low <= r) & (r <= high)) / (max(high - low, narrowest) * (1 - n_parameters / n))


def direction_covariances(
    Z: Array, y: Array, fit: Descent, loss: Loss, to_slopes: Array
) -> tuple[dict[str, Array], Array]:
    """Both covariances of the whitened direction a, and the sandwich's degrees of freedom for each column.

    They are NaN where a is not identified. ``to_slopes`` turns a into the coefficients of X. With
    V_i = g'(u_i) (z_i - u_i a), less its regression on the spline basis, and h_i the leverage of row i in V
    and that basis:

        model     (mean psi^2 / (mean psi')^2) (V'V)^-1
        sandwich  A^-1 (V' diag(psi^2 / (1 - h)^1.5) V) A^-1,  A = V' diag(psi') V

    For the sandwich, that regression has the weights psi'. Without them it would be too small, however many
    the rows, wherever the errors' spread depends on x. The comments below explain its corrections for small
    samples.
    """
    d, a, is_quantile = len(Z), fit.direction, loss[0] == QUANTILE
    count = n_parameters(fit.knots, d)
    score = scores(y, fit.fitted, loss, count)
    location, basis = locate(a @ Z, fit.knots), clamped_basis(fit.knots, 3)
    V, leverage, slope_noise = _efficient_rows(Z, a, location, basis, fit.coefficients, score.psi)
    along = a[:, None] * a
    across, filler = np.eye(d) - along, fit.steepness * along  # the filler stands in V's null space
    values, axes = np.linalg.eigh(weighted_gram(V, np.ones(len(y))) + filler)
    if not values[0] > _SINGULAR * fit.steepness:
        return {kind: np.full((d, d), np.nan) for kind in COV_TYPES}, np.full(d, np.nan)
    inverse_root = across @ axes / np.sqrt(values)
    model = score.variance / score.curvature**2 * (inverse_root @ inverse_root.T)

    for part in cache_sized_slices(V):
        orthonormal = inverse_root.T @ V[:, part]
        leverage[part] += np.einsum("ki,ki->i", orthonormal, orthonormal)
    row_curvatures = _row_curvatures(score, leverage, count, is_quantile=is_quantile)
    _remove_spline(V, location, basis, row_curvatures)
    inverse = across @ np.linalg.inv(weighted_gram(V, row_curvatures) + filler) @ across
    # Noise in the link's slope adds about N to A, where it would pass for information. To first order,
    # A^-1 (A + N) A^-1 takes it out again. N counts twice, because the direction and the knots were chosen to
    # suit the same noise: simulations with weak signals or many knots then cover as they should.
    bread = inverse + inverse @ (2 / score.curvature * slope_noise) @ inverse
    squares, corrected = _squared_scores(score.psi, score.variance, leverage, is_quantile)
    sandwich = bread @ weighted_gram(V, corrected) @ bread.T
    multiply_in_place(to_slopes @ bread, V)
    return {"sandwich": sandwich, "model": model}, _degrees_of_freedom(V, squares, row_curvatures)


def _row_curvatures(score: Scores, leverage: Array, n_parameters: int, *, is_quantile: bool) -> Array:
    """Each row's psi', steadied for use in A."""
    derivative = score.derivative
    if is_quantile:  # rows of high leverage are the likeliest to be interpolated, and so left out of psi'
        free = 1 - np.minimum(leverage, _MOST_LEVERAGE)
        derivative = derivative * free.mean() / (free * free)
    # Where few rows have psi' > 0, A is noisy. So psi' is drawn to its mean, as if by some more rows.
    pull = _STEADYING_ROWS * n_parameters / max(int(np.count_nonzero(derivative > 0)), 1)
    return (derivative + pull * score.curvature) / (1 + pull)


@kernel(**VECTORISED)
def _squared_scores(psi: Array, variance: float, leverage: Array, is_quantile: bool) -> tuple[Array, Array]:
    """Each row's psi^2, and the same corrected for its leverage."""
    squares, corrected = np.empty(len(psi)), np.empty(len(psi))
    for i in range(len(psi)):
        free = 1 - min(leverage[i], _MOST_LEVERAGE)
        if leverage[i] > _INTERPOLATED:  # its residual says nothing of its spread
            squares[i] = corrected[i] = variance
        elif is_quantile:  # the fit passes through about this share of such rows, and leaves them no psi
            squares[i], corrected[i] = variance, variance * free
        else:  # midway between HC2 and HC3, which covers too often where the columns are many
            squares[i] = psi[i] * psi[i]
            corrected[i] = squares[i] / (free * math.sqrt(free))
    return squares, corrected


@kernel(**VECTORISED)
def _degrees_of_freedom(weights: Array, squares: Array, row_curvatures: Array) -> Array:
    """Degrees of freedom that match the noise in each standard error, from psi^2 and from psi'.

    With nu of them, the logarithm of a standard error has the variance 1 / (2 nu). Here that variance is
    the sum of the rows' squared influences on log(sqrt(sum c^2 psi^2) / sum c^2 psi'), where c is a row of
    ``weights``. They are at most Satterthwaite's, which hold for least squares under normal errors.
    """
    df = np.empty(len(weights))
    for j in range(len(weights)):
        c, size, meat, bread = weights[j], 0.0, 0.0, 0.0
        for i in range(len(c)):
            size += c[i] * c[i]
            meat += c[i] * c[i] * squares[i]
            bread += c[i] * c[i] * row_curvatures[i]
        per_size, per_meat, per_bread = 1 / size, 1 / meat, 1 / bread
        observed = under_normal = 0.0
        for i in range(len(c)):
            share = c[i] * c[i] * per_size
            influence = c[i] * c[i] * ((squares[i] * per_meat + per_size) / 2 - row_curvatures[i] * per_bread)
            observed += 2 * influence * influence
            under_normal += share * share
        df[j] = max(1 / (observed if observed > under_normal else under_normal), 1.0)
    return df


@kernel
def _remove_spline(V: Array, location: Location, basis: Array, weights: Array) -> Array:
    """Take from each row of V its weighted regression on B. Returns the Cholesky factor of B' diag(w) B."""
    size = len(basis) + 3
    gram = np.zeros((size, size))
    add_normal_equations(gram, np.zeros(size), np.intp(0), location, basis, weights, weights)
    factorise_with_ridge(gram)
    regressions = project(location, basis, weights, V)
    solve(gram, regressions)
    subtract_splines(V, location, basis, regressions)
    return gram


@kernel(**VECTORISED)
def _efficient_rows(
    Z: Array, a: Array, location: Location, basis: Array, coefficients: Array, psi: Array
) -> tuple[Array, Array, Array]:
    """V'; each row's leverage in the spline basis B; and M (B'B)^-1 M'.

    M sums psi_i z_i times the slopes of the B-splines.
    """
    (d, n), size = Z.shape, len(coefficients)
    u, (_, slopes) = index_of_rows(Z, a, np.intp(0), n), evaluate(location, basis, coefficients)
    V = np.empty((d, n))
    for j in range(d):
        entry = a[j]
        for i in range(n):
            V[j, i] = slopes[i] * (Z[j, i] - u[i] * entry)
    lower, inverse = _remove_spline(V, location, basis, np.ones(n)), np.zeros((size, size))
    for k in range(size):
        inverse[k, k] = 1.0
    solve(lower, inverse)

    M, slope_noise = project(location, derivative_basis(basis), psi, Z), np.empty((d, d))
    forward_solve(lower, M)
    for j in range(d):
        for k in range(d):
            slope_noise[j, k] = dot(M[j], M[k])
    return V, quadratic_form(location, basis, inverse), slope_noise
