"""The covariance of the direction, from the asymptotic normality of an M-estimator."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from simstudy.estimators.index_descent import BISQUARE, HUBER, QUANTILE, Descent, Loss, loss_terms
from simstudy.estimators.inputs import Array
from simstudy.estimators.spline_sums import evaluate
from simstudy.estimators.splines import clamped_basis, design_matrix, locate

# Information below this share of its natural size is rounding error.
_SINGULAR = 1e-9


class Scores(NamedTuple):
    """psi(r), scaled for the degrees of freedom lost, and psi'(r), for each row."""

    psi: Array
    derivative: Array

    @property
    def variance(self) -> float:
        return float(self.psi @ self.psi) / len(self.psi)

    @property
    def curvature(self) -> float:
        return float(self.derivative.sum()) / len(self.psi)


def scores(y: Array, fitted: Array, loss: Loss, n_parameters: int) -> Scores:
    kind, k, tau = loss
    r = y - fitted
    if kind == QUANTILE:
        return Scores(tau - (r < 0), _density_terms(r, tau, n_parameters, narrowest=k))
    _, psi, weights = loss_terms(y, fitted, loss)
    if kind == HUBER:
        derivative = (np.abs(r) <= k).astype(float)
    elif kind == BISQUARE:
        derivative = 5 * weights - 4 * np.sqrt(weights)  # v (5 v - 4), as the weight is v^2
    else:
        derivative = weights
    return Scores(psi * np.sqrt(len(r) / (len(r) - n_parameters)), derivative)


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


def direction_covariances(Z: Array, fit: Descent, score: Scores, to_beta: Array) -> dict[str, Array]:
    """Both covariances of beta, where ``to_beta`` is d beta / d a for the whitened direction a.

    With V_i = g'(u_i) (z_i - u_i a), less its regression on the spline basis:

        model     (mean psi^2 / (mean psi')^2) (V'V)^-1
        sandwich  A^-1 (V' diag(psi^2) V) A^-1,  A = V' diag(psi') V
    """
    a = fit.direction
    u = a @ Z
    _, slopes = evaluate(locate(u, fit.knots), clamped_basis(fit.knots, 3), fit.coefficients)
    V = (Z - np.outer(a, u)) * slopes
    B = design_matrix(u, fit.knots)
    V -= np.linalg.lstsq(B.T @ B, B.T @ V.T)[0].T @ B.T

    size = slopes @ slopes
    along = size * np.outer(a, a)  # fills V's null space, and to_beta removes it again
    information = V @ V.T + along
    if not np.linalg.eigvalsh(information)[0] > _SINGULAR * size:
        raise ValueError(
            "the direction is not identified: others fit exactly as well. X has too few distinct rows "
            "(it needs a continuous column), or the fitted link is flat"
        )
    model = to_beta @ np.linalg.cholesky(np.linalg.inv(information))
    bread = (V * score.derivative) @ V.T + along
    sandwich = np.full_like(bread, np.nan)  # for when too few rows have psi' > 0
    if np.linalg.eigvalsh(bread)[0] > _SINGULAR * size:
        influence = to_beta @ np.linalg.inv(bread) @ (V * score.psi)
        sandwich = influence @ influence.T
    return {"model": score.variance / score.curvature**2 * (model @ model.T), "sandwich": sandwich}
