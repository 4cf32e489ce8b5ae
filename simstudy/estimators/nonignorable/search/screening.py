"""Predicts what other numbers of knots would gain, for all of them from one pass over the rows.

Every candidate's splines lie among the splines on the union of all candidates' knots. So sums over the rows
are taken once in that finest basis, and a small matrix turns them into each candidate's.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators._numerics.splines import (
    clamped_basis,
    locate,
    nonzero_splines,
    spline_rows,
    union_of_knots,
)
from simstudy.estimators.nonignorable.design import Design
from simstudy.estimators.nonignorable.search.likelihood import Likelihood
from simstudy.estimators.nonignorable.search.newton import Point, newton_step


@dataclass(frozen=True, eq=False)
class Screen:
    """``first`` (n, terms) and ``values`` (n, terms, degree + 1) are each row's nonzero finest splines.

    A candidate's splines are the finest ones times ``coarsenings[n_knots]``.
    """

    first: NDArray[np.uint32]
    values: Array
    coarsenings: dict[int, Array]

    @classmethod
    def of(cls, z: Array, knots: dict[int, list[Array]], degree: int) -> "Screen":
        """``knots`` has each term's knots, for each number of them."""
        finest = [union_of_knots(term) for term in zip(*knots.values(), strict=True)]
        starts = [0, *accumulate(len(union) + degree - 1 for union in finest)]
        first = np.empty(z.shape[::-1], np.uint32)
        values = np.empty((*first.shape, degree + 1))
        coarsenings = {count: np.zeros((starts[-1], len(z), count + degree)) for count in knots}
        for k, union in enumerate(finest):
            location = locate(z[k], union)
            first[:, k] = starts[k] + location[0]
            values[:, k] = nonzero_splines(location, clamped_basis(union, degree))
            # Interpolation at Greville's points, the means of `degree` knots, is exact and well conditioned.
            padded = union.take(np.arange(1 - degree, len(union) + degree - 1), mode="clip")
            points = np.correlate(padded, np.full(degree, 1 / degree))
            interpolate = lapack.dgetri(*lapack.dgetrf(spline_rows(points, union, degree))[:2])[0]
            for count, at in knots.items():
                coarse = spline_rows(points, at[k], degree)[1:]
                coarsenings[count][starts[k] : starts[k + 1], k] = coarse.dot(interpolate).T
        return cls(
            first, values, {count: each.reshape(starts[-1], -1) for count, each in coarsenings.items()}
        )

    def gains(self, design: Design, likelihood: Likelihood, point: Point) -> Callable[[int], float]:
        """The gain in log-likelihood that one Newton step from a maximum promises with other knots.

        It takes no new integral. eta becomes a sum of (1, x) and the new splines; the expansion is about
        their coefficients being 0, which for the splines is ``-curves`` away from the maximum.
        """
        columns, n_linear = design.outcome.columns, 1 + len(design.sample.x)
        n_beta, linear = len(columns), columns[:n_linear]
        curves = point.parameters[n_linear:n_beta] @ columns[n_linear:]
        score, weight, cross = likelihood.rows_in_eta(point)
        loss = score @ curves + (weight * curves) @ curves / 2
        # The score at the expansion's origin; then the information between eta and each kept parameter.
        rows = np.vstack([score + weight * curves, weight * linear, cross])
        with_linear = linear @ rows.T
        later = np.hstack([with_linear[:, 1 + n_linear :].T, point.information[n_beta:, n_beta:]])
        kept = np.vstack([with_linear[:, 1:], later])
        kept_gradient = np.concatenate([with_linear[:, 0], cross @ curves])
        size = len(next(iter(self.coarsenings.values())))
        gram, products = _spline_sums(self.first, self.values, size, weight, rows)

        def gain(n_knots: int) -> float:
            coarsen, m = self.coarsenings[n_knots], len(kept)
            with_splines = coarsen.T @ products
            information = np.empty((m + len(with_splines),) * 2)
            information[:m, :m], information[m:, m:] = kept, coarsen.T @ gram @ coarsen
            information[m:, :m], information[:m, m:] = with_splines[:, 1:], with_splines[:, 1:].T
            gradient = np.concatenate([kept_gradient, with_splines[:, 0]])
            step, definite = newton_step(information, gradient)
            return float(step @ gradient / 2 - loss) if definite else math.inf

        return gain


@kernel
def _spline_sums(
    first: NDArray[np.uint32], values: Array, size: int, weight: Array, rows: Array
) -> tuple[Array, Array]:
    """B' diag(weight) B and B' rows', for the sparse B (n, size) of all terms' splines."""
    n, terms, order = values.shape
    gram, products = np.zeros((size, size)), np.zeros((size, len(rows)))
    for i in range(n):
        for term in range(terms):
            for j in range(order):
                at, value = first[i, term] + np.uint32(j), values[i, term, j]
                for row in range(len(rows)):
                    products[at, row] += value * rows[row, i]
                for other in range(term + 1):
                    for k in range(j + 1 if other == term else order):
                        gram[at, first[i, other] + np.uint32(k)] += weight[i] * value * values[i, other, k]
    for j in range(size):
        for k in range(j):
            gram[k, j] = gram[j, k]
    return gram, products
