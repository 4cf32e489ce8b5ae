"""The single-index M-estimator in plain NumPy and SciPy: dense designs, reweighting, one round of search."""

import math

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import ndtri

SEARCH_KNOTS = np.array([-2, -0.9, -0.3, 0.3, 0.9, 2])


def basis_of(knots):
    padded = np.concatenate([[knots[0]] * 3, knots, [knots[-1]] * 3])
    return BSpline.construct_fast(padded, np.eye(len(knots) + 2), 3)


def terms(r, loss, tau=0.5, eps=0.01):
    """rho, psi and the weight."""
    if loss == "squared":
        return r**2 / 2, r, np.ones_like(r)
    if loss == "huber":
        psi = np.clip(r, -1.345, 1.345)
        return psi * (r - psi / 2), psi, 1.345 / np.maximum(abs(r), 1.345)
    if loss == "bisquare":
        v = np.maximum(1 - (r / 4.685) ** 2, 0)
        return 4.685**2 * (1 - v**3) / 6, r * v**2, v**2
    h = np.hypot(r, eps)
    return (h + (2 * tau - 1) * r) / 2, (r / h + 2 * tau - 1) / 2, 1 / (2 * h)


def scores(r, p, loss, tau=0.5):
    """psi^2, corrected for p parameters, and psi'."""
    n = len(r)
    if loss == "quantile":
        kept = abs(r) > np.sort(abs(r))[p - 1]
        z = ndtri(tau)
        phi = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
        h = n ** (-1 / 3) * 1.96 ** (2 / 3) * (1.5 * phi**2 / (2 * z * z + 1)) ** (1 / 3)
        h = min(h, 0.99 * min(tau, 1 - tau))
        low, high = np.quantile(r[kept], [tau - h, tau + h])
        return (tau - (r < 0)) ** 2, (kept & (low <= r) & (r <= high)) / ((high - low) * (1 - p / n))
    derivative = (terms(r + 1e-6, loss)[1] - terms(r - 1e-6, loss)[1]) / 2e-6
    return terms(r, loss)[1] ** 2 * n / (n - p), derivative


def least_squares(B, y):
    return np.linalg.solve(B.T @ B + 1e-9 * np.eye(B.shape[1]), B.T @ y)


def solve(Z, y, a, knots, start, tol, maxit, hold=False, **loss):
    """Returns sum rho, the direction, the fitted values and the coefficients."""
    basis, d = basis_of(knots), len(a)
    u = Z @ a
    B = basis(u)
    c = least_squares(B, start)
    rho, psi, w = terms(y - B @ c, **loss)
    for _ in range(maxit):
        slope = basis(u, 1) @ c * (not hold)
        D = np.hstack([B, slope[:, None] * (Z - np.outer(u, a))])
        H, gradient = (D.T * w) @ D, D.T @ psi
        H[-d:, -d:] += (1 + np.trace(H[-d:, -d:])) * np.outer(a, a)
        step = np.linalg.solve(H + np.diag(1e-9 * (1 + np.diagonal(H))), gradient)
        if step @ gradient < tol:
            break
        for _ in range(20):
            new_a, new_c = a + step[-d:], c + step[:-d]
            new_a /= np.linalg.norm(new_a)
            new_B = basis(Z @ new_a)
            new = terms(y - new_B @ new_c, **loss)
            if new[0].sum() < rho.sum():
                break
            step /= 2
        else:
            break
        a, c, B, u, (rho, psi, w) = new_a, new_c, new_B, Z @ new_a, new
    return rho.sum(), a, B @ c, c


def whiten(X):
    centred = X - X.mean(axis=0)
    W = np.linalg.inv(np.linalg.cholesky(centred.T @ centred / len(X))).T
    return centred @ W, W


def distinct(directions, count):
    kept = []
    for a in directions:
        if len(kept) < count and all(abs(a @ other) < 0.95 for other in kept):
            kept.append(a)
    return kept


def search(Z, v, keep):
    v, d = (v - v.mean()) / v.std(), Z.shape[1]
    random = np.random.default_rng(0).normal(size=(10 * d, d))
    candidates = np.vstack([Z.T @ v, np.linalg.eigh((Z.T * v) @ Z)[1].T, random])
    candidates /= np.linalg.norm(candidates, axis=1, keepdims=True)
    designs = basis_of(SEARCH_KNOTS)(candidates @ Z.T)
    rss = [np.sum((v - B @ least_squares(B, v)) ** 2) for B in designs]
    starts = distinct(candidates[np.argsort(rss)], 5)
    fits = [solve(Z, v, a, SEARCH_KNOTS, v, 1e-2, 20, loss="squared") for a in starts]
    return distinct([fit[1] for fit in sorted(fits, key=lambda fit: fit[0])], keep)


def madn(v):
    return 1.4826 * np.median(abs(v - np.median(v)))


def covariances(y, X, beta, knots, coefficients, scale, **loss):
    """The model covariance, the sandwich and its degrees of freedom. The spline is one in X beta."""
    basis, u = basis_of(knots), X @ beta
    B = basis(u)
    T = np.linalg.svd(np.cov(X.T, u)[-1:, :-1])[2][
        1:
    ].T  # the changes of slopes that keep the index's variance
    across = (X - X.mean(axis=0)) @ T
    F = (basis(u, 1) @ coefficients)[:, None] * across / scale
    V = F - B @ np.linalg.lstsq(B, F)[0]
    r, p = (y - B @ coefficients) / scale, len(coefficients) + len(beta) - 1
    squares, derivative = scores(r, p, **loss)
    model = squares.mean() / derivative.mean() ** 2 * np.linalg.inv(V.T @ V)

    is_quantile = loss["loss"] == "quantile"
    psi = loss.get("tau", 0.5) - (r < 0) if is_quantile else terms(r, **loss)[1]
    leverage = np.sum(np.linalg.qr(np.hstack([B, V]))[0] ** 2, axis=1)
    free = 1 - np.minimum(leverage, 0.5)
    corrected = squares.mean() * free if is_quantile else psi**2 / free**1.5
    corrected[leverage > 0.9] = squares.mean()
    pull = 3 * p / np.sum(derivative > 0)
    steadied = derivative * free.mean() / free**2 if is_quantile else derivative
    steadied = (steadied + pull * derivative.mean()) / (1 + pull)
    # The textbook sandwich, for the spline and the direction together.
    D, last = np.hstack([B, F]), slice(B.shape[1], None)
    inverse = np.linalg.inv((D.T * steadied) @ D)[last]
    M = (across.T * psi) @ basis(u, 1)
    noise = M @ np.linalg.solve(B.T @ B, M.T) / derivative.mean()
    weights = T @ (inverse + 2 * inverse[:, last] @ noise @ inverse) @ D.T

    def shares(by_row):
        return weights**2 * by_row / (weights**2 @ by_row)[:, None]

    equal, pooled = shares(np.ones(len(y))), is_quantile | (leverage > 0.9)
    influence = (shares(np.where(pooled, squares.mean(), psi**2)) + equal) / 2 - shares(steadied)
    df = 1 / np.maximum(np.sum(equal**2, axis=1), 2 * np.sum(influence**2, axis=1))
    on_sphere = np.eye(len(beta)) - np.outer(beta, beta)
    sandwich = (weights * corrected) @ weights.T
    return on_sphere @ T @ model @ T.T @ on_sphere, on_sphere @ sandwich @ on_sphere, df


def fit(y, X, **loss):
    """Returns beta, its covariances, the fitted values, the number of knots and the scale."""
    (n, d), (Z, W) = X.shape, whiten(X)
    J0 = math.ceil(n**0.2) + 1

    def knots_at(a, J):
        return np.quantile(Z @ a, np.linspace(0, 1, J + 2))

    (a,) = search(Z, y.argsort().argsort().astype(float), 1)
    fitted, s = np.full(n, np.median(y)), madn(y)
    for hold in (True, False, False):
        _, a, fitted, _ = solve(
            Z, y / s, a, knots_at(a, J0), fitted / s, 1e-3, 50, hold, loss="quantile", eps=0.1
        )
        fitted = fitted * s
        s = madn(y - fitted) / (1 - (J0 + 3 + d) / n)
    rough = [solve(Z, y / s, a, knots_at(a, J), fitted / s, 1e-3, 500, **loss) for J in range(2 * J0 + 1)]
    squares, derivative = scores(y / s - rough[J0][2], J0 + 3 + d, **loss)
    weight = 2 * derivative.mean() / squares.mean()
    slopes = [basis_of(knots_at(a, J))(Z @ each[1], 1) @ each[3] for J, each in enumerate(rough)]
    penalties = np.arange(len(rough)) * math.log(n) + (d - 1) * np.log(np.sum(np.square(slopes), axis=1))
    J = np.argmin(weight * np.array([each[0] for each in rough]) + penalties)
    knots = knots_at(rough[J][1], J)
    _, a, fitted, c = solve(Z, y / s, rough[J][1], knots, rough[J][2], 1e-6, 500, **loss)
    length = np.linalg.norm(W @ a)
    beta = W @ a / length
    both = covariances(y, X, beta, knots / length + X.mean(axis=0) @ beta, c * s, s, **loss)
    return beta * np.sign(beta[abs(beta).argmax()]), both, fitted * s, J, s
