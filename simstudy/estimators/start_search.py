"""The search for directions along which a response varies, shared by both index models."""

from collections.abc import Iterable
from functools import cache

import numpy as np

from simstudy.estimators.index_descent import LEAST_SQUARES, descend, least_squares
from simstudy.estimators.inputs import Array
from simstudy.estimators.jit import kernel
from simstudy.estimators.splines import clamped_basis, locate

# A whitened index has variance 1 in every direction, so one set of knots serves them all.
_KNOTS = np.array([-2.0, -0.9, -0.3, 0.3, 0.9, 2.0])
_RANDOM_PER_DIMENSION = 10
_REFINED = 5
_SAME_COSINE = 0.95
_SEED = 20140  # private, so that a fit neither reads nor moves the user's random state


def whiten(X: Array) -> tuple[Array, Array]:
    """Z, of shape (d, n), and W, where Z' = (X - mean) W has the identity as its covariance."""
    centred = X - X.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(X))
    standard = centred / spread
    variances, axes = np.linalg.eigh(standard.T @ standard / len(X))
    # The symmetric root keeps each row of Z near its own column of X. The floor is for a subsample,
    # in which columns can be collinear.
    root = (axes / np.sqrt(np.maximum(variances, 1e-14))) @ axes.T
    return root @ standard.T, root / spread[:, None]


def search_directions(Z: Array, v: Array, keep: int) -> list[Array]:
    """Up to ``keep`` distinct unit vectors a, best first, for which a spline in a'Z fits v well.

    Z'v finds monotone links, and the eigenvectors of Z diag(v) Z' find symmetric ones.
    """
    v = v - v.mean()
    v /= np.sqrt(v @ v / len(v)) or 1.0
    linear = Z @ v
    _, curved = np.linalg.eigh((Z * v) @ Z.T)
    length = np.sqrt(linear @ linear)
    candidates = np.concatenate(
        [[linear / length] if length else curved[:0], curved.T, _random_directions(len(Z))]
    )
    explained = _explained(Z, v, candidates, _KNOTS, clamped_basis(_KNOTS, 3))
    refined = [
        descend(Z, v, start, _KNOTS, v, LEAST_SQUARES, tolerance=1e-2, max_steps=20)
        for start in _distinct(candidates[np.argsort(-explained)], _REFINED)
    ]
    refined.sort(key=lambda descent: descent.objective)
    return _distinct((descent.direction for descent in refined), keep)


@cache
def _random_directions(d: int) -> Array:
    draws = np.random.default_rng(_SEED).standard_normal((_RANDOM_PER_DIMENSION * d, d))
    return draws / np.linalg.norm(draws, axis=1, keepdims=True)


def _distinct(directions: Iterable[Array], count: int) -> list[Array]:
    kept: list[Array] = []
    for direction in directions:
        if all(abs(direction.dot(other)) < _SAME_COSINE for other in kept):
            kept.append(direction)
            if len(kept) == count:
                break
    return kept


@kernel
def _explained(Z: Array, v: Array, candidates: Array, knots: Array, basis: Array) -> Array:
    explained = np.empty(len(candidates))
    for j in range(len(candidates)):
        explained[j] = least_squares(locate(np.dot(candidates[j], Z), knots), basis, v)[1]
    return explained
