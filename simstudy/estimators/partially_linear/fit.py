"""SAM and PL on one data set: the input checks, the choice of estimator, and its covariance."""

import warnings
from typing import Any

import numpy as np

from simstudy.estimators._interface.fits import COV_TYPES
from simstudy.estimators._interface.identification import require_identified
from simstudy.estimators._interface.inputs import (
    Columns,
    first_index,
    per_column,
    read_sample,
    require_full_rank,
    require_one_of,
)
from simstudy.estimators.partially_linear import debiasing
from simstudy.estimators.partially_linear.additive_results import AdditiveFit
from simstudy.estimators.partially_linear.bandwidths import additive_bandwidths
from simstudy.estimators.partially_linear.inference import least_squares_inference
from simstudy.estimators.partially_linear.results import PartiallyLinearFit
from simstudy.estimators.partially_linear.smoothing.backfitting import AdditiveSmoother
from simstudy.estimators.partially_linear.smoothing.margins import MAX_COVARIATES
from simstudy.estimators.partially_linear.smoothing.product_kernel import MAX_ROWS, KernelSmoother
from simstudy.estimators.partially_linear.smoothing.sample import Sample, arrange, rescale_crowded
from simstudy.estimators.partially_linear.steps import find_steps

_MAX_SEARCHED_COLUMNS = 20  # of Z, for PL, whose search costs d² smooths
_LARGEST_DF_SHARE = 1 / 5  # that the paper's covariance can ignore
# The estimated bias of one pass of PL's kernel, in standard errors, at which the fit's intervals suffer.
_HARMFUL_BIAS, _HARMFUL_BIAS_BEFORE_DEBIASING = 0.25, 0.4


def fit_partially_linear_additive(
    y: Any,
    X: Any = None,
    Z: Any = None,
    *,
    bandwidth: Any = None,
    support: Any = None,
    cov_type: str = "sandwich",
    debias: bool = True,
    tune_curves: bool = True,
) -> AdditiveFit:
    """Fit Y = m0 + X'β + Σ_j m_j(Z_j) + ε by SAM, the Gaussian profile estimator on smooth backfitting.

    Parameters
    ----------
    y : array_like or Series of shape (n,)
        The response.
    X : array_like or DataFrame of shape (n, p), or None
        The covariates that enter linearly, without an intercept. Categorical and text columns become dummies.
        With None, only the curves are fitted.
    Z : array_like or DataFrame of shape (n, d)
        The covariates that each get a smooth curve.
    bandwidth : float, sequence, dict or Series, optional
        The Epanechnikov kernel's half-width in the units of Z: one number, or one for each column. The
        estimate is then exactly the paper's. By default the bandwidths are chosen from the data, and the
        windows follow the density of a skewed column.
    support : (low, high), or one such pair for each column of Z, optional
        By default, each column's range.
    cov_type : {"sandwich", "model"}, default "sandwich"
        The sandwich allows for unequal variances, and its intervals use Student's t. "model" is the paper's
        formula, for errors of one variance.
    debias : bool, default True
        Smooth twice, to remove most of the bias that confounders leave. Ignored if ``bandwidth`` is given.
    tune_curves : bool, default True
        Give the curves and predictions bandwidths of their own, since those that suit β overfit the curves.
        Ignored if ``bandwidth`` is given.

    Returns
    -------
    AdditiveFit
        Its ``adapt()`` gives ASAM, which is more precise if the errors are symmetric but not normal.

    Raises
    ------
    ValueError
        If the input is unusable, a coefficient is not identified, or a bandwidth is too small.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> Z, x = rng.random((2000, 2)), rng.normal(size=2000)
    >>> y = 1.5 * x + np.sin(6 * Z[:, 0]) + Z[:, 1] ** 2 + rng.standard_t(3, 2000)
    >>> fit = fit_partially_linear_additive(y, x, Z)
    >>> fit.bse.round(2), fit.adapt().bse.round(2)
    (array([0.04]), array([0.03]))
    """
    _check_options(cov_type, debias, tune_curves)
    sample, X, Z, index = _read(y, X, Z, support, is_additive=True)
    if len(Z.names) > MAX_COVARIATES:
        raise ValueError(f"Z has {len(Z.names)} columns; the limit is {MAX_COVARIATES}")
    if bandwidth is None:
        sample = rescale_crowded(sample, Z.values)
        bandwidths = additive_bandwidths(sample, find_steps(X.values, Z.values))
    else:
        bandwidths = per_column(bandwidth, "bandwidth", Z)
    passes = 2 if debias and bandwidth is None else 1
    smoother = AdditiveSmoother(sample, bandwidths)
    residualised = debiasing.by_backfitting(smoother, passes)
    return AdditiveFit(
        method="Partially linear additive model (SAM)",
        **_estimate(sample, residualised, cov_type, is_debiased=passes > 1),
        X=X,
        Z=Z,
        names=X.names,
        index=index,
        tunes_curves=tune_curves and bandwidth is None,
        smoother=smoother,
        passes=passes,
    )


def fit_partially_linear(
    y: Any,
    X: Any = None,
    Z: Any = None,
    *,
    bandwidth: Any = None,
    cov_type: str = "sandwich",
    debias: bool = True,
    tune_curves: bool = True,
) -> PartiallyLinearFit:
    """Fit Y = X'β + m(Z) + ε by PL, Speckman's profile kernel estimator, which assumes no additivity.

    Parameters
    ----------
    y : array_like or Series of shape (n,)
        The response.
    X : array_like or DataFrame of shape (n, p), or None
        The covariates that enter linearly, without an intercept. Categorical and text columns become dummies.
        With None, only m is fitted.
    Z : array_like or DataFrame of shape (n, d)
        The covariates of the smooth function m.
    bandwidth : float, sequence, dict or Series, optional
        The Epanechnikov kernel's half-width in the units of Z: one number, or one for each column. The
        estimate is then exactly Speckman's. By default the bandwidths are chosen from the data, and the
        windows follow the density of a skewed column.
    cov_type : {"sandwich", "model"}, default "sandwich"
        The sandwich allows for unequal variances, and its intervals use Student's t. "model" is the paper's
        formula, for errors of one variance.
    debias : bool, default True
        Alternate the kernel with an additive smoother, three times. That removes most of the bias that
        several confounders leave. Ignored if ``bandwidth`` is given.
    tune_curves : bool, default True
        Estimate m for predictions and plots as additive curves plus a kernel average of the rest, at
        bandwidths of their own. Ignored if ``bandwidth`` is given.

    Returns
    -------
    PartiallyLinearFit

    Raises
    ------
    ValueError
        If the input is unusable, a coefficient is not identified, or a bandwidth is too small.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> Z, x = rng.random((1000, 2)), rng.normal(size=1000)
    >>> y = 1.5 * x + np.sin(6 * Z[:, 0] * Z[:, 1]) + rng.normal(size=1000)
    >>> fit_partially_linear(y, x, Z).params.round(1)
    array([1.5])
    """
    _check_options(cov_type, debias, tune_curves)
    sample, X, Z, index = _read(y, X, Z, None, is_additive=False)
    if len(Z.values) > MAX_ROWS:
        raise ValueError(
            f"PL takes at most {MAX_ROWS:,} rows; fit_partially_linear_additive has no such limit"
        )
    smoothers = None
    if bandwidth is not None:
        residualised = debiasing.by_kernel(
            sample, KernelSmoother(sample), per_column(bandwidth, "bandwidth", Z)
        )
    elif len(Z.names) > _MAX_SEARCHED_COLUMNS:
        raise ValueError(
            f"PL chooses bandwidths for at most {_MAX_SEARCHED_COLUMNS} columns of Z, not for {len(Z.names)}"
        )
    elif debias:
        sample = rescale_crowded(sample, Z.values)
        steps = find_steps(X.values, Z.values)
        additive = AdditiveSmoother(sample, additive_bandwidths(sample, steps))
        smoothers = additive, KernelSmoother(sample, may_bin=True)
        residualised = debiasing.by_both_smoothers(*smoothers, steps)
    else:
        sample = rescale_crowded(sample, Z.values)
        residualised = debiasing.by_narrowed_kernel(sample, KernelSmoother(sample))
    if residualised.bias > (_HARMFUL_BIAS_BEFORE_DEBIASING if debias else _HARMFUL_BIAS):
        warnings.warn(
            "X and y both follow Z more closely than any bandwidth can remove from this many rows, so the "
            "coefficients are biased. Use fewer columns of Z",
            stacklevel=2,
        )
    return PartiallyLinearFit(
        method="Partially linear model (PL)",
        **_estimate(sample, residualised, cov_type, is_debiased=debias and bandwidth is None),
        X=X,
        Z=Z,
        names=X.names,
        index=index,
        tunes_curves=tune_curves and bandwidth is None,
        smoothers=smoothers,
    )


def _check_options(cov_type: Any, debias: Any, tune_curves: Any) -> None:
    require_one_of("cov_type", cov_type, COV_TYPES)
    for name, value in (("debias", debias), ("tune_curves", tune_curves)):
        if not isinstance(value, bool | np.bool_):
            raise ValueError(f"{name} must be True or False, not {value!r}")


def _read(y: Any, X: Any, Z: Any, support: Any, is_additive: bool) -> tuple[Sample, Columns, Columns, Any]:
    """The checked sample, X and Z as they were read, and the input's pandas index."""
    if Z is None:
        raise ValueError(
            "Z is needed: it holds the covariates to smooth. For a fit without X, pass y, None, Z"
        )
    if X is None:
        y, Z = read_sample(y, Z=Z)
        X = Columns("X", np.empty((len(y.values), 0)), ())
    else:
        y, X, Z = read_sample(y, X=X, Z=Z)
    if np.ptp(y.values) == 0:
        raise ValueError("y is constant")
    require_full_rank(Z, X)
    if X.names:
        require_identified(X, Z, additive=is_additive)
    sample = arrange(y.values[:, 0], X.values, Z.values, support, X.names, Z.names)
    return sample, X, Z, first_index(y, X, Z)


def _estimate(
    sample: Sample, residualised: debiasing.Residualised, cov_type: str, is_debiased: bool
) -> dict[str, Any]:
    """The fields of a fit that hold its estimate."""
    profiles = residualised.profiles
    if profiles.failures:
        raise ValueError(profiles.failures[0])
    # The paper's covariance makes no allowance for the smoother's degrees of freedom. It gets one where the
    # defaults spend many.
    model_share = (
        residualised.variance_share if is_debiased or sample.scales or residualised.is_narrowed else 1.0
    )
    shares = {"sandwich": residualised.variance_share, "model": model_share}
    inference = least_squares_inference(profiles, cov_type, shares[cov_type])
    if shares[cov_type] == 1 and profiles.df_share[0] > _LARGEST_DF_SHARE:
        warnings.warn(
            f"smoothing spends {profiles.df_share[0]:.0%} of the degrees of freedom, so the standard errors "
            "may be too small; widen the bandwidths, or use cov_type='sandwich'",
            stacklevel=3,
        )
    fields = {"sample": sample, "bandwidths": residualised.bandwidths, "profiles": profiles}
    return fields | inference._asdict() | {"cov_type": cov_type, "variance_shares": shares}
