"""The least variance with which β can be estimated in the design of ``partially_linear``, by quadrature.

    information = I_g · E[(X − η(Z))(X − η(Z))'],      I_g = ∫ g'² / g for the errors' density g

Without structure η is E(X|Z). In the additive model it is the projection of E(X|Z) on additive functions.
Each public function takes the DGP's arguments by name, and returns None where it can say nothing.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.legendre import leggauss

from simstudy.studies.error_laws import ErrorLaw
from simstudy.studies.partially_linear_design import Array, x1_mean, x2_probability, z_covariance

ByEstimand = dict[str, Array] | None

_NODES = 24
_LARGEST_RHO = 0.98  # beyond it, Z's density is a ridge too narrow for the nodes


def fisher_information(error: ErrorLaw) -> float:
    """The Fisher information for the location of an error law with density g: I_g = 4 ∫ ((√g)')².

    It is found by differences, on a grid that is geometric on each side of 0.

    Parameters
    ----------
    error : ErrorLaw

    Returns
    -------
    float
        Infinite if the density jumps.

    Examples
    --------
    >>> from simstudy.studies.error_laws import StudentT
    >>> round(fisher_information(StudentT(3)), 3)
    0.667
    """
    x = 1e-8 * np.sinh(np.linspace(-40, 40, 16_001))
    with np.errstate(all="ignore"):
        root = np.sqrt(error.pdf(x))
    fine, coarse = (4 * np.sum(np.diff(root[::k]) ** 2 / np.diff(x[::k])) for k in (1, 2))
    return float(4 * fine - coarse) / 3 if abs(coarse - fine) < 0.02 * fine else np.inf


@cache
def _nodes() -> tuple[Array, Array, Array, Array]:
    """Gauss's points and weights for Z − ½ on [−½, ½], and for a standard normal."""
    (t, t_weights), (u, u_weights) = leggauss(_NODES), hermegauss(2 * _NODES)
    return t / 2, t_weights, u, u_weights / u_weights.sum()


def _z_probabilities(d: int, rho: float, z_variance: float) -> Array:
    """The law of (Z1, Z2, Z3) on the nodes; of (Z1, Z2) if d = 2.

    With t = Z − ½ the density is Π_j exp(−own t_j² / 2) · exp(shared (Σ_j t_j)² / 2), so the other
    covariates matter only through their sum, whose weights are a convolution.
    """
    precision = np.linalg.inv(z_covariance(d, rho, z_variance))
    own, shared = precision[0, 0] - precision[0, 1], -precision[0, 1]
    midpoints = (np.arange(100) + 0.5) / 100 - 0.5
    others = np.ones(1)
    for _ in range(d - 3):
        others = np.convolve(others, np.exp(-own * midpoints**2 / 2))
    other_sums = (np.arange(len(others)) - (len(others) - 1) / 2) / 100
    sums = np.linspace(-1.5, 1.5, 301)
    log_rest = np.log(np.exp(shared * (sums[:, None] + other_sums) ** 2 / 2) @ others)

    t, weights, _, _ = _nodes()
    log_own = np.log(weights) - own * t**2 / 2
    log_density, total = log_own, t
    for _ in range(min(d, 3) - 1):
        log_density, total = np.add.outer(log_density, log_own), np.add.outer(total, t)
    # Interpolating only what is left after the exact quadratic keeps the error far below the quadrature's.
    log_density += shared * total**2 / 2 + np.interp(total, sums, log_rest - shared * sums**2 / 2)
    density = np.exp(log_density)
    return density / density.sum()


@cache
def unexplained(
    d: int, C: float, rho: float, x1_form: str, u_variance: float, z_variance: float
) -> tuple[Array, Array]:
    """E[(X − η)(X − η)'] for X = (X1, X2), the part of X's variance that Z does not explain.

    Parameters
    ----------
    d, C, rho, x1_form, u_variance, z_variance
        As for ``partially_linear.draw``.

    Returns
    -------
    additive, unstructured : ndarray of shape (2, 2)
        In the additive model, and in the model without structure.

    Examples
    --------
    >>> [round(float(matrix[0, 0]), 3) for matrix in unexplained(2, 1, 0, "orthogonal", 0.5, 0.25)]
    [0.585, 0.5]
    """
    t, _, u, u_weights = _nodes()
    z1, z2 = t[:, None, None] + 0.5, t[None, :, None] + 0.5
    x1 = x1_mean(z1, z2, C, x1_form) + u_variance**0.5 * u
    x2 = x2_probability(x1, z1, z2)
    joint = _z_probabilities(d, rho, z_variance).reshape(_NODES, _NODES, -1)
    pair = joint.sum(axis=2)
    second_moments = (np.array([[x1 * x1, x1 * x2], [x1 * x2, x2]]) @ u_weights * pair).sum(axis=(2, 3))
    means = np.array([x1, x2]) @ u_weights

    # η = f1(Z1) + f2(Z2) + Σ_{j≥3} f3(Z_j), as Z is exchangeable and E(X|Z) involves only Z1 and Z2.
    mass, rest = np.diag(pair.sum(axis=1)), d - 2
    gram = np.block(
        [
            [mass, pair, rest * pair],
            [pair, mass, rest * pair],
            [rest * pair, rest * pair, rest * (mass + (rest - 1) * pair)],
        ]
    )
    third = rest * np.einsum("cab,abk->ck", means, joint) + np.zeros(_NODES)
    moments = np.hstack([(means * pair).sum(axis=2), (means * pair).sum(axis=1), third])
    additive = moments @ np.linalg.solve(gram + 1e-12 * np.eye(len(gram)), moments.T)  # constants are shared
    return second_moments - additive, second_moments - np.einsum("cab,eab,ab->ce", means, means, pair)


def variance_bound(
    *,
    model: str,
    n: int,
    d: int,
    C: float,
    rho: float,
    x1_form: str,
    error: ErrorLaw,
    beta: Sequence[float],
    u_variance: float,
    z_variance: float,
    least_squares: bool = False,
) -> ByEstimand:
    """The least variance of each coefficient's estimate: the inverse information, over n.

    Parameters
    ----------
    model : {"additive", "unstructured"}
        What the estimator assumes of m(Z).
    n, d, C, rho, x1_form, error, beta, u_variance, z_variance
        As for ``partially_linear.draw``.
    least_squares : bool, default False
        Put var(ε) in place of 1 / I_g. That gives the limit of SAM or PL, which do not adapt.

    Returns
    -------
    dict or None
        ``{"beta": variances}``, or None where the bound does not exist or cannot be computed.

    Examples
    --------
    >>> from simstudy.studies.error_laws import Normal
    >>> design = dict(d=2, C=1, rho=0, x1_form="orthogonal", beta=[1.5], u_variance=0.5, z_variance=0.25)
    >>> variance_bound(model="unstructured", n=400, error=Normal(), **design)["beta"].round(4)
    array([0.005])
    """
    noise = error.var() if least_squares else 1 / fisher_information(error)
    if rho > _LARGEST_RHO or not 0 < noise < np.inf or u_variance <= 0:
        return None
    additive, unstructured = unexplained(d, C, rho, x1_form, u_variance, z_variance)
    matrix = {"additive": additive, "unstructured": unstructured}[model]
    return {"beta": noise / n * np.diagonal(np.linalg.inv(matrix[: len(beta), : len(beta)]))}


def variance_ratio(
    *, d: int, C: float, rho: float, x1_form: str, beta: Sequence[float], u_variance: float, z_variance: float
) -> ByEstimand:
    """The additive model's bound over the unstructured one's, which the error law and n do not affect.

    Parameters
    ----------
    d, C, rho, x1_form, beta, u_variance, z_variance
        As for ``partially_linear.draw``.

    Returns
    -------
    dict or None
        ``{"beta": ratios}``, or None where the bounds do not exist or cannot be computed.

    Examples
    --------
    >>> design = dict(d=2, C=1, rho=0, x1_form="orthogonal", beta=[1.5], u_variance=0.5, z_variance=0.25)
    >>> variance_ratio(**design)["beta"].round(3)
    array([0.855])
    """
    if rho > _LARGEST_RHO or u_variance <= 0:
        return None
    matrices = np.array(unexplained(d, C, rho, x1_form, u_variance, z_variance))[:, : len(beta), : len(beta)]
    additive, unstructured = np.diagonal(np.linalg.inv(matrices), axis1=1, axis2=2)
    return {"beta": additive / unstructured}
