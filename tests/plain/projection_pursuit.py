"""Chen's projection-pursuit estimator in plain NumPy and SciPy, for rows that lie in the unit ball."""

import numpy as np
from scipy.interpolate import BSpline

from tests.plain.single_index import search, whiten


def angle(A):
    """The smallest angle, in degrees, between a row of A and the span of the others."""
    smallest = 90.0
    for j in range(len(A) if len(A) > 1 else 0):
        others = np.delete(A, j, axis=0).T
        distance = np.linalg.norm(A[j] - others @ np.linalg.lstsq(others, A[j])[0])
        smallest = min(smallest, np.degrees(np.arcsin(min(distance, 1))))
    return smallest


def unit(A):
    return A / np.linalg.norm(A, axis=1, keepdims=True)


def opened(A, min_angle):
    if angle(A) >= min_angle:
        return A
    U, _, Vt = np.linalg.svd(A, full_matrices=False)
    low, high = 0, 1
    for _ in range(30):
        t = (low + high) / 2
        low, high = (low, t) if angle(unit((1 - t) * A + t * U @ Vt)) >= min_angle else (t, high)
    return unit((1 - high) * A + high * U @ Vt)


class Model:
    def __init__(self, y, X, n_terms, degree=3, n_intervals=8, min_angle=15, smoothing=1e-3):
        self.y, self.X, self.min_angle = y - y.mean(), X, min_angle
        identity = np.eye(n_intervals + degree)
        knots = -1 + 2 * np.arange(-degree, n_intervals + degree + 1) / n_intervals
        self.basis = BSpline.construct_fast(knots, identity, degree)
        D = np.diff(identity, 2, axis=0)
        self.P = np.kron(np.eye(n_terms), smoothing * D.T @ D + 1e-8 * identity)

    def linear(self, A):
        """Q, the residuals, the coefficients, the design and its penalised Gram matrix."""
        B = self.basis(self.X @ A.T).reshape(len(self.y), -1)
        gram = B.T @ B + self.P
        c = np.linalg.solve(gram, B.T @ self.y)
        r = self.y - B @ c
        return r @ r + c @ self.P @ c, r, c, B, gram

    def refine(self, A, tol, maxit):
        A, nu = opened(A, self.min_angle), 1e-4
        Q, r, c, B, gram = self.linear(A)
        for _ in range(maxit):
            blocks = []
            for a, own in zip(A, c.reshape(len(A), -1), strict=True):
                u = self.X @ a
                slope = BSpline.construct_fast(self.basis.t, own, self.basis.k)(u, 1)
                blocks.append(slope[:, None] * (self.X - np.outer(u, a)))
            F = np.hstack(blocks)
            cross = B.T @ F
            S = F.T @ F - cross.T @ np.linalg.solve(gram, cross)
            for _ in range(10):
                step = np.linalg.solve(S + nu * (np.trace(S) / A.size + 1e-12) * np.eye(A.size), F.T @ r)
                new_A = opened(unit(A + step.reshape(A.shape)), self.min_angle)
                new = self.linear(new_A)
                if new[0] < Q:
                    break
                nu *= 10
            else:
                break
            done = Q - new[0] < tol * Q
            A, (Q, r, c, B, gram), nu = new_A, new, max(nu / 10, 1e-6)
            if done:
                break
        return Q, A, r


def fit(y, X, n_terms, degree=3, n_intervals=8):
    """Returns the directions and the fitted values. The search uses every row."""
    Z, W = whiten(X)
    models = {k: Model(y, X, k) for k in range(1, n_terms + 1)}

    def add(A):
        r = models[len(A)].linear(A)[1] if len(A) else y
        starts = [unit(np.vstack([A, W @ a])) for a in search(Z, r, 3)]
        return min(
            (models[len(A) + 1].refine(start, 1e-3, 20)[:2] for start in starts), key=lambda fit: fit[0]
        )

    A = np.empty((0, X.shape[1]))
    for k in range(1, n_terms + 1):
        Q, A = add(A)
        for _ in range(2 if k > 1 else 0):
            before = Q
            for j in reversed(range(k)):
                Q, A = min((Q, A), add(np.delete(A, j, axis=0)), key=lambda fit: fit[0])
            if 0.99 * before < Q:
                break
    _, A, r = Model(y, X, n_terms, degree, n_intervals).refine(A, 1e-7, 50)
    return A, y - r
