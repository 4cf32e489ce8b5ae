"""The design of Yu, Mammen and Park (2011), and their estimators as sweeps. The constants are in conf/."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import simstudy as ss
from simstudy.estimators import partially_linear as estimators
from simstudy.studies.error_laws import ErrorLaw

Array = NDArray[np.float64]

SUPPORT = (0.0, 1.0)
_MAX_COVARIATES = 12  # Z is drawn by rejection, and the cube's share of the draws falls geometrically


class Data(NamedTuple):
    y: Array
    X: Array
    Z: Array


def x1_mean(z1: Array, z2: Array, C: float, x1_form: str) -> Array:
    """E(X1|Z). The paper prints the second form, but its claims and its figures hold for the first."""
    if x1_form == "orthogonal":
        return C * (1 - 2 * z1) * (1 - 2 * z2)
    if x1_form == "printed":
        return C * z1 * (1 - 2 * z2)
    raise ss.StudyError(f"x1_form must be 'orthogonal' or 'printed', not {x1_form!r}")


def x2_probability(x1: Array, z1: Array, z2: Array) -> Array:
    """P(X2 = 1 | X1, Z)."""
    odds = np.exp(np.exp((z1 + z2) / 2) + np.sin(2 * np.pi * z1) - x1**2)
    return odds / (1 + odds)


def z_covariance(d: int, rho: float, z_variance: float) -> Array:
    """Of the normal law that is truncated to the unit cube."""
    if not 2 <= d <= _MAX_COVARIATES:
        raise ss.StudyError(f"d must lie between 2 and {_MAX_COVARIATES}, not {d}")
    if not -1 / (d - 1) < rho < 1:
        raise ss.StudyError(f"rho must lie strictly between {-1 / (d - 1):g} and 1 when d = {d}, not {rho}")
    if not 0 < z_variance <= 1:
        raise ss.StudyError(f"z_variance must be positive and at most 1, not {z_variance}")
    return z_variance * ((1 - rho) * np.eye(d) + rho)


def _draw_z(rng: np.random.Generator, n: int, covariance: Array) -> Array:
    """(d, n) from N(½, covariance), truncated jointly: a draw is kept only if all of it lies in the cube."""
    root = np.linalg.cholesky(covariance)
    kept, count = [], 0
    while count < n:
        centred = root @ rng.standard_normal((len(root), max(5 * n // 2, 1000)))
        kept.append(centred.compress(np.abs(centred).max(axis=0) <= 0.5, axis=1))
        count += kept[-1].shape[1]
    return 0.5 + np.concatenate(kept, axis=1)[:, :n]


def draw(
    rng: np.random.Generator,
    *,
    n: int,
    d: int,
    C: float,
    rho: float,
    x1_form: str,
    error: ErrorLaw,
    beta: Sequence[float],
    intercept: float,
    u_variance: float,
    z_variance: float,
) -> Data:
    """Y = intercept + X'β + Σ_j m_j(Z_j) + ε. X2 enters if ``beta`` has two entries.

    m_1(z) = sin 2π(z − ½),  m_2(z) = z − ½ + sin 2π(z − ½),  m_j(z) = z² for j ≥ 3.
    """
    z = _draw_z(rng, n, z_covariance(d, rho, z_variance))
    x = [rng.normal(0, u_variance**0.5, n) + x1_mean(z[0], z[1], C, x1_form)]
    if len(coefficients(beta)["beta"]) == 2:
        x.append((rng.random(n) < x2_probability(x[0], z[0], z[1])).astype(float))
    X = np.array(x).T
    curves = np.sin(2 * np.pi * (z[:2] - 0.5)).sum(axis=0) + (z[1] - 0.5) + (z[2:] ** 2).sum(axis=0)
    return Data(intercept + X @ beta + curves + error.rvs(size=n, random_state=rng), X, z.T)


def coefficients(beta: Sequence[float]) -> dict[str, Sequence[float]]:
    """The truth."""
    if np.shape(beta) not in ((1,), (2,)):
        raise ss.StudyError(f"beta must be a list of one or two coefficients, not {beta}")
    return {"beta": beta}


def _bandwidths(data: Data, h1: Array, h2: Array) -> Array:
    """``h1`` is for Z1, and ``h2`` for each other covariate."""
    bandwidths = np.empty((len(h1), data.Z.shape[1]))
    bandwidths[:, 0], bandwidths[:, 1:] = h1, h2[:, None]
    return bandwidths


def _by_point(estimates: estimators.Estimates) -> Any:
    values, errors = estimates.coefficients, estimates.standard_errors
    if not estimates.failures:
        return ss.Estimate(values, se=errors)
    return [
        ValueError(estimates.failures[k]) if k in estimates.failures else ss.Estimate(values[k], se=errors[k])
        for k in range(len(values))
    ]


def _sam_profiles(data: Data, bandwidths: Array) -> Any:
    """ASAM starts from the fits that SAM has just made, so the latest are kept, keyed by their inputs."""
    return _backfit(*((array.astype(float).tobytes("F"), array.shape) for array in (*data, bandwidths)))


@lru_cache(maxsize=1)
def _backfit(*arrays: tuple[bytes, tuple[int, ...]]) -> Any:
    y, X, Z, bandwidths = (np.ndarray(shape, float, values, order="F") for values, shape in arrays)
    return estimators.backfit(estimators.arrange(y, X, Z, SUPPORT), bandwidths).profiles


@ss.batched
def sam(data: Data, h1: Array, h2: Array) -> Any:
    return _by_point(_sam_profiles(data, _bandwidths(data, h1, h2)))


@ss.batched
def pl(data: Data, h1: Array, h2: Array) -> Any:
    sample = estimators.arrange(*data, SUPPORT)
    return _by_point(estimators.kernel_profiles(sample, _bandwidths(data, h1, h2)))


@ss.batched
def asam(data: Data, h1: Array, h2: Array, a: Array, b: float) -> Any:
    pairs, starts = np.unique(h1 + 1j * h2, return_inverse=True)  # every a steps from the same SAM fit
    profiles = _sam_profiles(data, _bandwidths(data, pairs.real, pairs.imag))
    return _by_point(estimators.adapt(profiles, starts, a.astype(float), np.zeros(len(a)) + b))


def _with_bandwidths(fit: estimators.PartiallyLinearFit, **info: Any) -> ss.Estimate:
    chosen = {f"h{j + 1}": h for j, h in enumerate(fit.bandwidth)}
    return ss.Estimate(fit.params, se=fit.bse, info=chosen | info)


def sam_default(data: Data) -> ss.Estimate:
    """As a user gets it, with every tuning value chosen from the data; likewise the next two."""
    return _with_bandwidths(estimators.fit_partially_linear_additive(*data))


def asam_default(data: Data) -> ss.Estimate:
    fit = estimators.fit_partially_linear_additive(*data).adapt()
    return _with_bandwidths(fit, a=fit.a)


def pl_default(data: Data) -> ss.Estimate:
    return _with_bandwidths(estimators.fit_partially_linear(*data))
