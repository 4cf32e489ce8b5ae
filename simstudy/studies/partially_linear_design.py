"""The design of Yu, Mammen and Park (2011). The constants are in conf/."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

import simstudy as ss
from simstudy.studies.error_laws import ErrorLaw

Array = NDArray[np.float64]

SUPPORT = (0.0, 1.0)
_MAX_COVARIATES = 12  # Z is drawn by rejection, and the cube's share of the draws falls geometrically


class Data(NamedTuple):
    """One data set: the response ``y`` (n,), and the covariates ``X`` (n, p) and ``Z`` (n, d)."""

    y: Array
    X: Array
    Z: Array


def x1_mean(z1: Array, z2: Array, C: float, x1_form: str) -> Array:
    """E(X1|Z).

    Parameters
    ----------
    z1, z2 : ndarray
        The first two covariates of Z.
    C : float
        The strength of their interaction.
    x1_form : {"orthogonal", "printed"}
        C (1 − 2 z1)(1 − 2 z2), or C z1 (1 − 2 z2). The paper prints the second form, but its claims and its
        figures hold for the first.

    Returns
    -------
    ndarray

    Examples
    --------
    >>> x1_mean(np.array([0.0, 1.0]), np.array([0.0, 0.0]), C=2, x1_form="orthogonal")
    array([ 2., -2.])
    """
    if x1_form == "orthogonal":
        return C * (1 - 2 * z1) * (1 - 2 * z2)
    if x1_form == "printed":
        return C * z1 * (1 - 2 * z2)
    raise ss.StudyError(f"x1_form must be 'orthogonal' or 'printed', not {x1_form!r}")


def x2_probability(x1: Array, z1: Array, z2: Array) -> Array:
    """P(X2 = 1 | X1, Z), whose log odds are exp((z1 + z2) / 2) + sin 2π z1 − x1².

    Parameters
    ----------
    x1, z1, z2 : ndarray

    Returns
    -------
    ndarray

    Examples
    --------
    >>> x2_probability(np.ones(1), np.zeros(1), np.zeros(1))
    array([0.5])
    """
    odds = np.exp(np.exp((z1 + z2) / 2) + np.sin(2 * np.pi * z1) - x1**2)
    return odds / (1 + odds)


def z_covariance(d: int, rho: float, z_variance: float) -> Array:
    """The covariance of Z's normal law, before it is truncated to the unit cube.

    Parameters
    ----------
    d, rho, z_variance
        As for ``draw``.

    Returns
    -------
    ndarray of shape (d, d)

    Examples
    --------
    >>> z_covariance(2, 0.8, 0.25)[0]
    array([0.25, 0.2 ])
    """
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
    """Draw one data set from Y = intercept + X'β + Σ_j m_j(Z_j) + ε.

    m_1(z) = sin 2π(z − ½),  m_2(z) = z − ½ + sin 2π(z − ½),  m_j(z) = z² for j ≥ 3.

    Parameters
    ----------
    rng : Generator
    n : int
        The number of rows.
    d : int
        The number of covariates in Z, from 2 to 12.
    C : float
        How strongly X1 depends on Z.
    rho : float
        The correlation of any two covariates of Z, before truncation to the unit cube.
    x1_form : {"orthogonal", "printed"}
        The form of E(X1|Z); see ``x1_mean``.
    error : ErrorLaw
        The law of ε.
    beta : sequence of one or two floats
        The binary X2 enters only if there are two.
    intercept : float
    u_variance : float
        The variance of X1 given Z.
    z_variance : float
        The variance of each covariate of Z, before truncation.

    Returns
    -------
    Data

    Examples
    --------
    >>> from simstudy.studies.error_laws import Normal
    >>> design = dict(n=400, d=2, C=1, rho=0, x1_form="orthogonal", u_variance=0.5, z_variance=0.25)
    >>> draw(np.random.default_rng(0), error=Normal(), beta=[1.5, 0.8], intercept=3, **design).X.shape
    (400, 2)
    """
    z = _draw_z(rng, n, z_covariance(d, rho, z_variance))
    x = [rng.normal(0, u_variance**0.5, n) + x1_mean(z[0], z[1], C, x1_form)]
    if len(coefficients(beta)["beta"]) == 2:
        x.append((rng.random(n) < x2_probability(x[0], z[0], z[1])).astype(float))
    X = np.array(x).T
    curves = np.sin(2 * np.pi * (z[:2] - 0.5)).sum(axis=0) + (z[1] - 0.5) + (z[2:] ** 2).sum(axis=0)
    return Data(intercept + X @ beta + curves + error.rvs(size=n, random_state=rng), X, z.T)


def coefficients(beta: Sequence[float]) -> dict[str, Sequence[float]]:
    """The studies' truth.

    Parameters
    ----------
    beta : sequence of one or two floats

    Returns
    -------
    dict
        The one estimand, ``beta``.

    Examples
    --------
    >>> coefficients([1.5, 0.8])
    {'beta': [1.5, 0.8]}
    """
    if np.shape(beta) not in ((1,), (2,)):
        raise ss.StudyError(f"beta must be a list of one or two coefficients, not {beta}")
    return {"beta": beta}
