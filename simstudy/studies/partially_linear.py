"""The estimators of Yu, Mammen and Park (2011) as a study calls them: as sweeps, and with their defaults.

The names of the paper's design can be had from here too, so that a study needs only this module.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import simstudy as ss
from simstudy.estimators import partially_linear as estimators
from simstudy.studies.partially_linear_design import (
    SUPPORT,
    Array,
    Data,
    coefficients,
    draw,
    x1_mean,
    x2_probability,
    z_covariance,
)

__all__ = [
    "Data",
    "SamFits",
    "asam",
    "asam_default",
    "asam_paper",
    "coefficients",
    "draw",
    "fit_sam_grid",
    "pl",
    "pl_default",
    "sam",
    "sam_default",
    "x1_mean",
    "x2_probability",
    "z_covariance",
]


class SamFits(NamedTuple):
    """SAM's fits of one data set. Fit k has the bandwidths h1 + i h2 = ``pairs[k]``, which are in order."""

    pairs: Any
    profiles: estimators.Profiles


def _bandwidths(data: Data, h1: Array, h2: Array) -> Array:
    """``h1`` is for Z1, and ``h2`` for each other covariate."""
    bandwidths = np.empty((len(h1), data.Z.shape[1]))
    bandwidths[:, 0], bandwidths[:, 1:] = h1, h2[:, None]
    return bandwidths


def _by_point(estimates: estimators.Estimates, places: Any = slice(None)) -> Any:
    """The estimates at ``places``, as a batched estimator returns them."""
    values, errors = estimates.coefficients, estimates.standard_errors
    if not estimates.failures:
        return ss.Estimate(values[places], se=errors[places])
    return [
        ValueError(estimates.failures[k]) if k in estimates.failures else ss.Estimate(values[k], se=errors[k])
        for k in np.arange(len(values))[places]
    ]


def _fit_pairs(data: Data, pairs: Any) -> SamFits:
    pairs = np.unique(pairs)
    bandwidths = _bandwidths(data, pairs.real, pairs.imag)
    return SamFits(pairs, estimators.backfit(estimators.arrange(*data, SUPPORT), bandwidths))


def fit_sam_grid(data: Data, h1: Sequence[float], h2: Sequence[float]) -> SamFits:
    """A step that fits SAM once at every pair of bandwidths, for ``sam`` and ``asam`` to share.

    Parameters
    ----------
    data : Data
    h1, h2 : sequence of float
        The bandwidths for Z1, and for each other covariate. They are crossed.

    Returns
    -------
    SamFits

    Examples
    --------
    >>> table = np.random.default_rng(0).random((200, 4))
    >>> data = Data(y=table[:, 0], X=table[:, 1:2], Z=table[:, 2:])
    >>> fit_sam_grid(data, [0.1, 0.2], [0.3]).pairs
    array([0.1+0.3j, 0.2+0.3j])
    """
    return _fit_pairs(data, np.add.outer(h1, 1j * np.array(h2)))


def _find_or_fit(data: Data, h1: Array, h2: Array, shared: SamFits | None) -> tuple[estimators.Profiles, Any]:
    """SAM's fits, and each pair's place among them. They are the ``shared`` ones if those have every pair."""
    pairs = h1 + 1j * h2  # as complex numbers, pairs are quick to sort and to find
    if shared is not None:
        places = shared.pairs.searchsorted(pairs)
        if (shared.pairs.take(places, mode="clip") == pairs).all():
            return shared.profiles, places
    fits = _fit_pairs(data, pairs)
    return fits.profiles, fits.pairs.searchsorted(pairs)


@ss.batched
def sam(data: Data, h1: Array, h2: Array, sam_fits: SamFits | None = None) -> Any:
    """SAM at K pairs of bandwidths, with the paper's standard errors.

    Parameters
    ----------
    data : Data
    h1, h2 : ndarray of shape (K,)
        The bandwidths for Z1, and for each other covariate.
    sam_fits : SamFits, optional
        The result of ``fit_sam_grid``, if the study has it as a step of this name.

    Returns
    -------
    Estimate or list
        One row a pair. If any fit fails, a list with an Estimate or an error for each pair.

    Examples
    --------
    >>> table = np.random.default_rng(0).random((200, 4))
    >>> data = Data(y=table[:, 0], X=table[:, 1:2], Z=table[:, 2:])
    >>> sam(data, np.array([0.2, 0.3]), np.array([0.2, 0.3])).value.shape
    (2, 1)
    """
    return _by_point(*_find_or_fit(data, h1, h2, sam_fits))


@ss.batched
def pl(data: Data, h1: Array, h2: Array) -> Any:
    """PL at K pairs of bandwidths, with the paper's standard errors.

    Parameters
    ----------
    data, h1, h2
        As for ``sam``.

    Returns
    -------
    Estimate or list
        As for ``sam``.

    Examples
    --------
    >>> table = np.random.default_rng(0).random((200, 4))
    >>> data = Data(y=table[:, 0], X=table[:, 1:2], Z=table[:, 2:])
    >>> pl(data, np.array([0.2, 0.3]), np.array([0.2, 0.3])).value.shape
    (2, 1)
    """
    sample = estimators.arrange(*data, SUPPORT)
    return _by_point(estimators.kernel_profiles(sample, _bandwidths(data, h1, h2)))


@ss.batched
def asam(data: Data, h1: Array, h2: Array, a: Array, b: float, sam_fits: SamFits | None = None) -> Any:
    """The paper's ASAM at K tunings.

    Parameters
    ----------
    data, h1, h2, sam_fits
        As for ``sam``.
    a : ndarray of shape (K,)
        The bandwidth of the residuals' density.
    b : float
        The constant that is added to that density.

    Returns
    -------
    Estimate or list
        As for ``sam``.

    Examples
    --------
    >>> table = np.random.default_rng(0).random((200, 4))
    >>> data = Data(y=table[:, 0], X=table[:, 1:2], Z=table[:, 2:])
    >>> asam(data, np.array([0.2]), np.array([0.3]), a=np.array([0.1]), b=0.01).value.shape
    (1, 1)
    """
    profiles, starts = _find_or_fit(data, h1, h2, sam_fits)
    return _by_point(estimators.adapt(profiles, starts, a.astype(float), np.zeros(len(a)) + b))


def _with_bandwidths(fit: estimators.PartiallyLinearFit, **info: Any) -> ss.Estimate:
    chosen = {f"h{j + 1}": h for j, h in enumerate(fit.bandwidth)}
    return ss.Estimate(fit.params, se=fit.bse, df=fit.df, info=chosen | info)


def sam_default(data: Data) -> ss.Estimate:
    """SAM as a user gets it, with every setting at its default.

    Parameters
    ----------
    data : Data

    Returns
    -------
    Estimate
        Its ``info`` holds the chosen bandwidths, h1, h2, ...

    Examples
    --------
    >>> table = np.random.default_rng(0).random((200, 4))
    >>> data = Data(y=table[:, 0], X=table[:, 1:2], Z=table[:, 2:])
    >>> list(sam_default(data).info)
    ['h1', 'h2']
    """
    return _with_bandwidths(estimators.fit_partially_linear_additive(*data))


def asam_default(data: Data) -> ss.Estimate:
    """ASAM as a user gets it, with every setting at its default.

    Parameters
    ----------
    data : Data

    Returns
    -------
    Estimate
        Its ``info`` holds the chosen bandwidths, h1, h2, ..., and ``adapted``, which is false if it kept SAM.

    Examples
    --------
    >>> table = np.random.default_rng(0).random((200, 4))
    >>> data = Data(y=table[:, 0], X=table[:, 1:2], Z=table[:, 2:])
    >>> list(asam_default(data).info)
    ['h1', 'h2', 'adapted']
    """
    fit = estimators.fit_partially_linear_additive(*data).adapt()
    return _with_bandwidths(fit, adapted=fit.is_adapted)


def asam_paper(data: Data) -> ss.Estimate:
    """The paper's ASAM and its standard errors, with each tuning value chosen from the data.

    Parameters
    ----------
    data : Data

    Returns
    -------
    Estimate
        Its ``info`` holds the chosen bandwidths, h1, h2, ... and a.

    Examples
    --------
    >>> table = np.random.default_rng(0).random((200, 4))
    >>> data = Data(y=table[:, 0], X=table[:, 1:2], Z=table[:, 2:])
    >>> list(asam_paper(data).info)
    ['h1', 'h2', 'a']
    """
    sam = estimators.fit_partially_linear_additive(*data, debias=False, cov_type="model")
    fit = sam.adapt(a="sheather-jones")
    return _with_bandwidths(fit, a=fit.a)


def pl_default(data: Data) -> ss.Estimate:
    """PL as a user gets it, with every setting at its default.

    Parameters
    ----------
    data : Data

    Returns
    -------
    Estimate
        Its ``info`` holds the chosen bandwidths, h1, h2, ...

    Examples
    --------
    >>> table = np.random.default_rng(0).random((200, 4))
    >>> data = Data(y=table[:, 0], X=table[:, 1:2], Z=table[:, 2:])
    >>> list(pl_default(data).info)
    ['h1', 'h2']
    """
    return _with_bandwidths(estimators.fit_partially_linear(*data))
