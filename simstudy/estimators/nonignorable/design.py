"""The columns of the two linear predictors: d = (1, x, splines of z) and w = (1, x, z).

The search works on orthogonal columns of one size, so that its steps and thresholds depend on no units.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.splines import design_matrix, knots_of_sorted, spline_rows
from simstudy.estimators.nonignorable.densities.rows import summing_kernel
from simstudy.estimators.nonignorable.sample import Sample

MOST_COEFFICIENTS = 500

# A column is collinear when the earlier ones leave less than this share of its variance.
_UNEXPLAINED = 1e-11


class UnusableDesign(ValueError):
    """These data cannot carry these columns."""


@dataclass(frozen=True, eq=False)
class Orthogonal:
    """``columns`` (p, n), intercept first. Coefficients b of these are ``to_original @ b`` of the raw."""

    columns: Array
    to_original: Array


@dataclass(frozen=True, eq=False)
class Smooth:
    """One g_k: B-splines without the first, centred over all rows of the sample."""

    knots: Array
    degree: int
    means: Array

    def basis(self, z: Array) -> Array:
        return design_matrix(z, self.knots, self.degree)[:, 1:] - self.means


@dataclass(frozen=True, eq=False)
class Design:
    sample: Sample
    n_knots: int
    smooths: tuple[Smooth, ...]
    outcome: Orthogonal  # d, orthogonal over the respondents, and in the units of eta


def outcome_design(sample: Sample, n_knots: int, degree: int, other_parameters: int) -> Design:
    n_linear, n_basis, n_respondents = len(sample.x), n_knots + degree, len(sample.y)
    n_columns = 1 + n_linear + n_basis * len(sample.z)
    if n_respondents <= n_columns + other_parameters:
        raise UnusableDesign(
            f"{n_respondents} observed values of y are too few for {n_columns + other_parameters} parameters"
        )
    if n_columns > MOST_COEFFICIENTS:
        raise UnusableDesign(f"the model has {n_columns} coefficients, and the limit is {MOST_COEFFICIENTS}")

    columns = np.empty((n_columns, sample.n))
    columns[1 : 1 + n_linear] = sample.x
    smooths = []
    for k, basis in enumerate(columns[1 + n_linear :].reshape(len(sample.z), n_basis, -1)):
        knots = term_knots(sample, k, n_knots, degree)
        basis[:] = spline_rows(sample.z[k], knots, degree)[1:]
        smooths.append(Smooth(knots, degree, centre(basis, sample.n)))

    def complaint(j: int) -> str:
        covariate = j if j < n_linear else n_linear + (j - n_linear) // n_basis
        what = ("" if j < n_linear else "the spline of ") + sample.describe_covariates()[covariate]
        return f"among the rows where y is observed, {what} is constant or collinear with other terms"

    unit = sample.spread if sample.family.eta_has_units else 1.0
    return Design(sample, n_knots, tuple(smooths), _orthogonalise(columns, n_respondents, unit, complaint))


def response_design(sample: Sample) -> Orthogonal:
    return _orthogonalise(
        np.concatenate([np.empty((1, sample.n)), sample.x, sample.z]),
        sample.n,
        1.0,
        lambda j: f"{sample.describe_covariates()[j]} is collinear with the columns before it",
    )


def term_knots(sample: Sample, k: int, n_knots: int, degree: int) -> Array:
    distinct = sample.n_distinct[k]
    if distinct <= n_knots + degree:
        raise UnusableDesign(
            f"{sample.Z.describe(k)} has {distinct} distinct values, but a spline of degree {degree} with "
            f"{n_knots} knots needs {n_knots + degree + 1}; use fewer knots, or move it to X"
        )
    knots = knots_of_sorted(sample.sorted_z[k], n_knots)
    if len(knots) < n_knots + 2:
        raise UnusableDesign(f"ties in {sample.Z.describe(k)} make some of {n_knots} knots equal; use fewer")
    return knots


def _orthogonalise(columns: Array, n_rows: int, unit: float, complaint: Callable[[int], str]) -> Orthogonal:
    """Cholesky QR in place, to a root mean square of ``unit`` over the first ``n_rows``. Row 0 is filled."""
    columns[0], slopes = unit, columns[1:]
    means = centre(slopes, n_rows)
    covariance = slopes[:, :n_rows] @ slopes[:, :n_rows].T / n_rows
    factor, failed_at = lapack.dpotrf(covariance)
    is_independent = factor.diagonal() ** 2 > _UNEXPLAINED * covariance.diagonal()
    if failed_at:
        is_independent[failed_at - 1] = False
    if not is_independent.all():
        raise UnusableDesign(complaint(int(is_independent.argmin())))
    inverse = unit * lapack.dtrtri(factor)[0]
    to_original = np.zeros((len(columns), len(columns)))
    to_original[0, 0], to_original[0, 1:], to_original[1:, 1:] = unit, -means.dot(inverse), inverse
    blas.dtrmm(1.0, inverse, slopes.T, side=1, overwrite_b=True)  # slopes = inverse' slopes, without a copy
    return Orthogonal(columns, to_original)


@summing_kernel
def centre(columns: Array, n_rows: int) -> Array:
    """Subtract from each column its mean over the first ``n_rows``, and return the means."""
    means = np.empty(len(columns))
    for j in range(len(columns)):
        first, total = columns[j, 0], 0.0
        for i in range(columns.shape[1]):
            columns[j, i] -= first  # leaves a constant column exactly 0, which a rounded mean may not
        for i in range(n_rows):
            total += columns[j, i]
        for i in range(columns.shape[1]):
            columns[j, i] -= total / n_rows
        means[j] = first + total / n_rows
    return means
