"""How the default fits remove the bias that smoothing leaves when several columns of Z confound.

If a linear map R takes Z out of X and Y, the bias of β̂ is (X̃'X̃)⁻¹ [R E(X|Z)]' R m. The paper has R = I − S.
Smoothing the residuals again takes out most of what S missed, at little cost in variance. With A the additive
smoother and K the product kernel, the defaults are

    SAM:  R = (I − A)²,        PL:  R = [(I − K)(I − A)]³.

PL starts with A because K alone cannot follow even an additive m in five dimensions. K's bandwidths are
chosen on what A leaves, and are then narrowed while they leave β̂ biased.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simstudy.estimators._interface.inputs import Array
from simstudy.estimators.partially_linear.bandwidths import kernel_bandwidths
from simstudy.estimators.partially_linear.smoothing.backfitting import AdditiveSmoother
from simstudy.estimators.partially_linear.smoothing.product_kernel import KernelSmoother
from simstudy.estimators.partially_linear.smoothing.profile import Profiles, least_squares
from simstudy.estimators.partially_linear.smoothing.sample import Sample

# After 1, 2 or 3 passes of an Epanechnikov smoother, residuals keep about (1 − tr S / n) to this power of the
# errors' variance.
_POWERS = {1: 1.0, 2: 1.5, 3: 1.75}
_KERNEL_PASSES = 3

_STEP, _MOST_STEPS = 2**0.25, 8
_DF_BUDGET = 0.45  # the share of the degrees of freedom that narrowing may spend
_NEGLIGIBLE = 0.15  # an estimated bias, in standard errors


class Residualised(NamedTuple):
    """Least squares on R X and R Y, as a sweep over one point."""

    bandwidths: Array
    profiles: Profiles
    variance_share: float  # of the errors, that the residuals keep
    is_narrowed: bool = False
    bias: float = 0.0  # of one pass of the kernel, as estimated, in standard errors


def by_backfitting(smoother: AdditiveSmoother, passes: int) -> Residualised:
    """SAM with R = (I − A) to the power ``passes``."""
    left = smoother.residualise(smoother.sample.columns, passes)
    profiles = least_squares(smoother.sample, left[None], np.array([smoother.df_share]), {})
    return Residualised(smoother.bandwidths, profiles, (1 - smoother.df_share) ** _POWERS[passes])


def by_kernel(sample: Sample, smoother: KernelSmoother, bandwidths: Array) -> Residualised:
    """PL with R = I − K, as in the paper."""
    profiles = smoother.profiles(sample, bandwidths[None])
    return Residualised(bandwidths, profiles, 1 - profiles.df_share[0])


def by_narrowed_kernel(
    sample: Sample, smoother: KernelSmoother, *, is_remainder: bool = False
) -> Residualised:
    """PL with R = I − K, at bandwidths narrowed from GCV's until the bias is negligible."""
    fit = by_kernel(sample, smoother, kernel_bandwidths(sample, smoother, is_remainder=is_remainder))
    if fit.profiles.failures or len(sample.columns) == 1:
        return fit
    bias = _bias(sample, smoother, fit)
    for _ in range(_MOST_STEPS):
        if bias <= _NEGLIGIBLE:
            break
        narrower = by_kernel(sample, smoother, fit.bandwidths / _STEP)
        if narrower.profiles.failures or narrower.profiles.df_share[0] > _DF_BUDGET:
            break
        fit, bias = narrower._replace(is_narrowed=True), _bias(sample, smoother, narrower)
    return fit._replace(bias=bias)


def by_both_smoothers(
    additive: AdditiveSmoother, product: KernelSmoother, steps: Collection[tuple[int, int]]
) -> Residualised:
    """PL's default. ``steps`` is as for ``additive_bandwidths``."""
    sample, left = additive.sample, additive.residualise(additive.sample.columns)
    remainder = replace(sample, columns=_without_columns(left, sorted({k for k, _ in steps})))
    narrowed = by_narrowed_kernel(remainder, product, is_remainder=True)
    for done in range(_KERNEL_PASSES):
        if done:
            left = additive.residualise(left)
        left = left - product.smooth(left, narrowed.bandwidths[None])[0][0]
    profiles = least_squares(sample, left[None], narrowed.profiles.df_share, {})
    variance_share = ((1 - additive.df_share) * narrowed.variance_share) ** _POWERS[_KERNEL_PASSES]
    return narrowed._replace(profiles=profiles, variance_share=variance_share)


def _without_columns(columns: Array, dropped: list[int]) -> Array:
    """(X, Y) without some columns of X, and with their fitted effects taken out of Y."""
    if not dropped:
        return columns
    coefficients = np.linalg.lstsq(columns[:-1].T, columns[-1])[0]
    kept = np.delete(columns, dropped, axis=0)
    kept[-1] -= coefficients[dropped] @ columns[dropped]
    return kept


def _bias(sample: Sample, smoother: KernelSmoother, fit: Residualised) -> float:
    """An estimate of the largest bias of a coefficient, in standard errors.

    It puts K X and K (Y − X β̂) for the two unknown curves. That has little noise, but finds only a third to
    a half of the bias, since K has flattened them.
    """
    profiles = fit.profiles
    if not profiles.variance[0] > 1e-20 * sample.columns[-1].var():
        return 0.0  # without noise there is no standard error to compare it with
    curves = sample.columns - profiles.residualised[0]
    curves[-1] -= profiles.coefficients[0] @ sample.columns[:-1]
    missed = curves - smoother.smooth(curves, fit.bandwidths[None])[0][0]
    bias = profiles.inverse_gram[0] @ (missed[:-1] @ missed[-1])
    return float(np.abs(bias / profiles.standard_errors[0]).max())
