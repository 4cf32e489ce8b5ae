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
    BLOCK,
    VECTORISED,
    dot,
    multiply_in_place,
    product_with_part,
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
from simstudy.estimators._numerics.cholesky import factorise, forward_solve, solve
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
    d, a = len(Z), fit.direction
    count = n_parameters(fit.knots, d)
    score = scores(y, fit.fitted, loss, count)
    location, basis = locate(a @ Z, fit.knots), clamped_basis(fit.knots, 3)
    V, leverage, slope_noise = _efficient_rows(Z, a, location, basis, fit.coefficients, score.psi)
    inverse, least_information = _invert_information(V, a, fit.steepness, leverage)
    if not least_information > _SINGULAR * fit.steepness:
        return {kind: np.full((d, d), np.nan) for kind in COV_TYPES}, np.full(d, np.nan)
    model = score.variance / score.curvature**2 * inverse

    is_quantile = loss[0] == QUANTILE
    row_curvatures = _row_curvatures(score.derivative, leverage, count, is_quantile)
    squares, corrected = _squared_scores(score.psi, score.variance, leverage, is_quantile)
    _remove_spline(V, location, basis, row_curvatures)
    # Noise in the link's slope adds about N to A, where it would pass for information. To first order,
    # A^-1 (A + N) A^-1 takes it out again. N counts twice, because the direction and the knots were chosen to
    # suit the same noise: simulations with weak signals or many knots then cover as they should.
    bread, sandwich = _sandwich(
        V, a, fit.steepness, row_curvatures, corrected, 2 / score.curvature * slope_noise
    )
    multiply_in_place(to_slopes @ bread, V)
    return {"sandwich": sandwich, "model": model}, _degrees_of_freedom(V, squares, row_curvatures)


@kernel
def _add_along(matrix: Array, a: Array, size: float) -> Array:
    """Add size a a' to the matrix. V has no part along a, so its products need one before an inversion."""
    for j in range(len(a)):
        for k in range(len(a)):
            matrix[j, k] += size * a[j] * a[k]
    return matrix


@kernel(**VECTORISED)
def _invert_information(V: Array, a: Array, size: float, leverage: Array) -> tuple[Array, float]:
    """(V'V)^-1 across a, and the least pivot of V'V. Each row's leverage in V is added to ``leverage``."""
    d, n = V.shape
    lower, least_pivot = _add_along(weighted_gram(V, np.ones(n)), a, size), math.inf
    factorise(lower)
    for j in range(d):
        least_pivot = min(least_pivot, lower[j, j] * lower[j, j] if lower[j, j] < math.inf else 0.0)
    inverse_root = _add_along(np.eye(d), a, -1.0)
    forward_solve(lower, inverse_root)
    to_orthonormal = inverse_root.T.copy()
    for start in range(0, n, BLOCK):
        orthonormal, own = product_with_part(to_orthonormal, V, start), leverage[start:]
        for j in range(d):
            for i in range(orthonormal.shape[1]):
                own[i] += orthonormal[j, i] * orthonormal[j, i]
    return np.dot(inverse_root, to_orthonormal), least_pivot


@kernel
def _sandwich(
    V: Array, a: Array, size: float, row_curvatures: Array, squares: Array, noise: Array
) -> tuple[Array, Array]:
    """The bread A^-1 + A^-1 noise A^-1, with A^-1 taken across a; and the sandwich that it makes."""
    across = _add_along(np.eye(len(a)), a, -1.0)
    inverse = np.linalg.inv(_add_along(weighted_gram(V, row_curvatures), a, size)).copy()
    inverse = np.dot(across, np.dot(inverse, across))
    bread = np.dot(inverse, np.dot(noise, inverse))
    for j in range(len(a)):
        for k in range(len(a)):
            bread[j, k] += inverse[j, k]
    return bread, np.dot(bread, np.dot(weighted_gram(V, squares), bread))


@kernel(**VECTORISED)
def _row_curvatures(derivative: Array, leverage: Array, n_parameters: int, is_quantile: bool) -> Array:
    """Each row's psi', steadied for use in A."""
    n = len(derivative)
    n_positive, mean, mean_leverage = 0, 0.0, 0.0
    for i in range(n):
        n_positive += derivative[i] > 0
        mean += derivative[i] / n
        mean_leverage += min(leverage[i], _MOST_LEVERAGE) / n
    # Where few rows have psi' > 0, A is noisy. So psi' is drawn to its mean, as if by some more rows.
    pull, steadied = _STEADYING_ROWS * n_parameters / max(n_positive, 1), np.empty(n)
    for i in range(n):
        # A quantile fit is likeliest to pass through rows of high leverage, which leaves them out of psi'.
        free = 1 - min(leverage[i], _MOST_LEVERAGE)
        factor = (1 - mean_leverage) / (free * free) if is_quantile else 1.0
        steadied[i] = (factor * derivative[i] + pull * mean) / (1 + pull)
    return steadied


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
    lower, inverse = _remove_spline(V, location, basis, np.ones(n)), np.eye(size)
    solve(lower, inverse)

    M, slope_noise = project(location, derivative_basis(basis), psi, Z), np.empty((d, d))
    forward_solve(lower, M)
    for j in range(d):
        for k in range(d):
            slope_noise[j, k] = dot(M[j], M[k])
    return V, quadratic_form(location, basis, inverse), slope_noise
