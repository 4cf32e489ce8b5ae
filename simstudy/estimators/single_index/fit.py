"""Fits y = g(x'beta) + e: start search, robust pilot and scale, choice of knots, final descent."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from simstudy.estimators._index_search.descent import QUANTILE, Descent, Loss, descend, loss_terms
from simstudy.estimators._index_search.identification import (
    discrete_steps,
    require_identified,
    require_overlap,
)
from simstudy.estimators._index_search.inputs import conventional_sign, read_directions, read_index_sample
from simstudy.estimators._index_search.spline_sums import Spline
from simstudy.estimators._index_search.starts import whiten
from simstudy.estimators._interface.fits import COV_TYPES
from simstudy.estimators._interface.inputs import (
    Array,
    Columns,
    require_full_rank,
    require_one_of,
    values_held_by,
    whole_number,
)
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators._numerics.splines import clamped_basis, knots_of_sorted
from simstudy.estimators.single_index.flat_link import FLAT_LEVEL, flat_link_pvalue
from simstudy.estimators.single_index.inference import direction_covariances
from simstudy.estimators.single_index.intervals import Slopes
from simstudy.estimators.single_index.knots import choose_knots
from simstudy.estimators.single_index.losses import read_loss
from simstudy.estimators.single_index.pilot import (
    MAX_KNOTS,
    ROUGH,
    Pilot,
    clip_outliers,
    fit_pilot,
    median_of_sorted,
    most_knots,
)
from simstudy.estimators.single_index.result import SingleIndexFit
from simstudy.estimators.single_index.start import find_start, whitened_direction

_WIDEST_GAP = 0.8  # as a share of the index's range


def fit_single_index(
    y: Any,
    X: Any,
    *,
    loss: str = "huber",
    n_knots: int | None = None,
    tau: float | None = None,
    cov_type: str = "sandwich",
    start: Any = None,
    max_iter: int = 500,
) -> SingleIndexFit:
    """Fit the single-index model y = g(x'beta) + e, robustly.

    The fit minimises sum rho((y - g(X beta)) / s) over a unit vector beta and a cubic spline g, where s is a
    robust scale of the residuals. It is the estimator of Zou and Zhu (2014).

    Parameters
    ----------
    y : array_like or Series of shape (n,)
        A continuous response.
    X : array_like or DataFrame of shape (n, d)
        From 2 to 200 covariates, without a constant. Categorical and text columns become dummies.
    loss : {"huber", "squared", "bisquare", "quantile"}, default "huber"
        The function rho. The bisquare resists gross outliers best, but is not convex.
    n_knots : int, optional
        The number of interior knots, from 0 to 200. By default a robust BIC chooses it.
    tau : float, optional
        The quantile to fit with ``loss="quantile"``. The default is the median.
    cov_type : {"sandwich", "model"}, default "sandwich"
        The sandwich covariance lets the errors' spread depend on X, and comes with Student's t. "model" is
        the paper's, for errors that are independent of X.
    start : array_like of shape (d,), optional
        A direction that replaces the search for one.
    max_iter : int, default 500
        The most steps in one descent.

    Returns
    -------
    SingleIndexFit
        The direction with its standard errors, the link, and predictions. They carry pandas labels if the
        input did.

    Raises
    ------
    ValueError
        If values are missing, columns are constant or collinear, the rows are too few, or the direction is
        not identified.

    Warns
    -----
    RuntimeWarning
        If the link may be flat. The standard errors, p-values and intervals are then NaN.

    See Also
    --------
    single_index_search : Share the search among several losses or numbers of knots.

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> X = rng.uniform(-1, 1, (400, 2))
    >>> y = np.cos(3 * X @ [0.6, 0.8]) + 0.02 * rng.standard_cauchy(400)
    >>> fit_single_index(y, X).params.round(2)
    array([0.6, 0.8])
    """
    search = single_index_search(y, X, start=start)
    return search.fit(loss=loss, n_knots=n_knots, tau=tau, cov_type=cov_type, max_iter=max_iter)


def single_index_search(y: Any, X: Any, *, start: Any = None) -> "SingleIndexSearch":
    """Do the work that every loss and number of knots shares: the search, a median fit and the scale.

    Parameters
    ----------
    y, X, start
        As in ``fit_single_index``.

    Returns
    -------
    SingleIndexSearch
        An object whose ``fit`` method takes the remaining settings.

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> X = rng.uniform(-1, 1, (400, 2))
    >>> y = np.cos(3 * X @ [0.6, 0.8]) + 0.02 * rng.standard_cauchy(400)
    >>> search = single_index_search(y, X)
    >>> [search.fit(n_knots=count).n_knots for count in (2, 4)]
    [2, 4]
    """
    response, covariates, index = read_index_sample(y, X)
    n, d = covariates.values.shape
    if d < 2:
        raise ValueError("X needs two or more columns: with one there is no direction to estimate")
    _require_rows(n, d, n_knots=0)
    Z, W, least_eigenvalue = whiten(covariates.values)
    if least_eigenvalue < 1e-8:  # otherwise the exact test is sure to pass
        require_full_rank(covariates)
    steps = discrete_steps(covariates.values)
    require_identified(covariates, steps > 0)
    order = response.values[:, 0].argsort()
    ordered = response.values[:, 0][order]
    _check_ties(ordered)
    location = median_of_sorted(ordered)
    centred = response.values[:, 0] - location

    ranks = _ranks(ordered, order)
    if start is None:
        direction = find_start(covariates.values, Z, W, ranks, order, steps)
    else:
        direction = whitened_direction(W, read_directions(np.ravel(start), d)[0])
    pilot = fit_pilot(Z, centred, direction)
    normal_scores = ndtri(ranks / n)
    normal_scores -= normal_scores.sum() / n
    return SingleIndexSearch(response, covariates, index, Z, W, location, pilot, steps, normal_scores)


@dataclass(frozen=True, eq=False, repr=False)
class SingleIndexSearch:
    """A sample and its starting fit, from ``single_index_search``. Call ``fit`` to finish it.

    Attributes
    ----------
    response, covariates : Columns
        y and X, with their names.
    index : pandas.Index or None
        The rows' labels.
    Z : ndarray of shape (d, n)
        The whitened covariates, Z' = (X - mean) W.
    W : ndarray of shape (d, d)
        The whitening matrix.
    location : float
        The median of y.
    pilot : Pilot
        The median regression of y - location, and the scale of its residuals.
    discrete_steps : ndarray of shape (d,)
        The mean step between the values of each discrete column, and 0 for a continuous one.
    normal_scores : ndarray of shape (n,)
        The normal quantiles of y's ranks, centred, on which the test of a flat link is made.
    """

    response: Columns
    covariates: Columns
    index: Any
    Z: Array
    W: Array
    location: float
    pilot: Pilot
    discrete_steps: Array
    normal_scores: Array

    def fit(
        self,
        *,
        loss: str = "huber",
        n_knots: int | None = None,
        tau: float | None = None,
        cov_type: str = "sandwich",
        max_iter: int = 500,
    ) -> SingleIndexFit:
        """Finish the fit with these settings.

        Parameters
        ----------
        loss, n_knots, tau, cov_type, max_iter
            As in ``fit_single_index``.

        Returns
        -------
        SingleIndexFit
            The same result, to the bit, as ``fit_single_index`` gives.

        Examples
        --------
        >>> rng = np.random.default_rng(1)
        >>> X = rng.uniform(-1, 1, (400, 2))
        >>> y = np.cos(3 * X @ [0.6, 0.8]) + 0.02 * rng.standard_cauchy(400)
        >>> single_index_search(y, X).fit(loss="bisquare").params.round(2)
        array([0.6, 0.8])
        """
        d, n = self.Z.shape
        rho = read_loss(loss, tau)
        if tau is not None and n * min(tau, 1 - tau) < 5:
            raise ValueError(
                f"tau={tau} is too extreme for {n} rows: fewer than 5 would lie beyond the curve"
            )
        max_iter = whole_number(max_iter, "max_iter", 1, 10**6)
        require_one_of("cov_type", cov_type, COV_TYPES)
        pilot = self.pilot
        y, start = (self.response.values[:, 0] - self.location) / pilot.scale, pilot.fitted / pilot.scale
        if loss != "squared":
            y = clip_outliers(y, start)

        def rough_fit(count: int, direction: Array, fitted: Array, tolerance: float) -> Descent:
            knots = knots_of_sorted(pilot.ordered_index, count)
            return descend(self.Z, y, direction, knots, fitted, rho, tolerance=tolerance, max_steps=max_iter)

        if n_knots is None:
            bic, n_knots, direction, fitted = choose_knots(rough_fit, self.Z, y, rho, pilot)
        else:
            bic, n_knots = {}, whole_number(n_knots, "n_knots", 0, MAX_KNOTS)
            _require_rows(n, d, n_knots)
            rough = rough_fit(n_knots, pilot.direction, start, ROUGH)
            direction, fitted = rough.direction, rough.fitted
        knots = knots_of_sorted(np.sort(direction @ self.Z), n_knots)
        final = descend(self.Z, y, direction, knots, fitted, rho, tolerance=1e-5, max_steps=max_iter)
        index = final.direction @ self.Z
        flat_pvalue = self._flat_pvalue(index, final.knots, rho[2])
        if flat_pvalue > FLAT_LEVEL:
            warnings.warn(
                f"the link may be flat (p = {flat_pvalue:.2g}, allowing for the search), so the direction "
                "means nothing, and its standard errors are NaN",
                RuntimeWarning,
                stacklevel=3,
            )
        else:
            self._check_index(index)
        if not final.converged:
            warnings.warn("the single-index fit did not converge", RuntimeWarning, stacklevel=3)
        return self._result(final, y, rho, cov_type, flat_pvalue, loss=loss, bic=bic)

    def _flat_pvalue(self, index: Array, knots: Array, tau: float) -> float:
        pvalue = flat_link_pvalue(self.normal_scores, index, knots, len(self.Z))
        if tau == 0.5:
            return pvalue
        # The spread alone can bend another quantile, so that gets half of the level.
        is_above = self.normal_scores > ndtri(tau)
        return min(
            2 * pvalue, 2 * flat_link_pvalue(is_above - is_above.mean(), index, knots, len(self.Z)), 1.0
        )

    def _check_index(self, index: Array) -> None:
        if self.discrete_steps.any():
            require_overlap(self.covariates, self.discrete_steps > 0, index)
        index = np.sort(index)
        if (index[1:] - index[:-1]).max() > _WIDEST_GAP * (index[-1] - index[0]):
            warnings.warn(
                "the index has split into clusters, each with a link of its own, so beta may mean little. "
                "Look for outlying rows of X",
                RuntimeWarning,
                stacklevel=4,
            )

    def _result(
        self, final: Descent, y: Array, rho: Loss, cov_type: str, flat_pvalue: float, **facts: Any
    ) -> SingleIndexFit:
        """Undo the whitening of X and the scaling of y."""
        X, scale = self.covariates.values, self.pilot.scale
        beta = self.W @ final.direction
        stretch = conventional_sign(beta) / math.sqrt(beta @ beta)
        beta *= stretch
        increasing = slice(None, None, 1 if stretch > 0 else -1)
        x_beta = X @ beta
        knots = x_beta.mean() + stretch * final.knots[increasing]
        coefficients = self.location + scale * final.coefficients[increasing]

        to_slopes = stretch * self.W
        whitened, df = direction_covariances(self.Z, y, final, rho, to_slopes)
        to_beta = to_slopes - beta[:, None] * (beta @ to_slopes)
        covariances = {kind: to_beta @ each @ to_beta.T for kind, each in whitened.items()}
        covariance = covariances[cov_type]
        if flat_pvalue > FLAT_LEVEL:
            covariance = np.full_like(covariance, np.nan)
        elif np.isnan(covariance).any():
            raise ValueError(
                "the direction is not identified: others fit exactly as well. X has too few distinct rows "
                "for this many knots, or the link is flat in every row of some group"
            )
        has_slopes = cov_type == "sandwich" and flat_pvalue <= FLAT_LEVEL
        return SingleIndexFit(
            coefficients=beta,
            covariance=covariance,
            df=df if cov_type == "sandwich" else None,
            flat_pvalue=flat_pvalue,
            names=self.covariates.names,
            index=self.index,
            link=Spline(knots, clamped_basis(knots, 3), coefficients),
            tau=rho[2] if rho[0] == QUANTILE else None,
            scale=scale,
            converged=final.converged,
            cov_type=cov_type,
            covariances=covariances,
            response=self.response,
            covariates=self.covariates,
            _slopes=Slopes(beta, whitened["sandwich"], to_slopes) if has_slopes else None,
            _x_beta=x_beta,
            _fitted=self.location + scale * final.fitted,
            _weights=loss_terms(y, final.fitted, rho)[3],
            **facts,
        )


def _check_ties(ordered: Array) -> None:
    """Errors that are independent of X cannot pile y up at one value."""
    if not len(common := values_held_by(ordered, max(math.ceil(len(ordered) / 4), 5))):
        return
    if len(majority := values_held_by(ordered, math.ceil(len(ordered) / 2))):
        raise ValueError(f"y has no robust scale: half or more of its values equal {majority[0]:g}")
    warnings.warn(
        f"a quarter or more of y's values equal {common[0]:g}. The model is for a continuous response, "
        "so standard errors may be far too small, above all under the quantile loss",
        RuntimeWarning,
        stacklevel=4,
    )


def _require_rows(n: int, d: int, n_knots: int) -> None:
    if n_knots > most_knots(n, d):
        raise ValueError(
            f"{n} rows are too few: {d} columns and n_knots={n_knots} make {n_knots + 3 + d} parameters, "
            "and the fit needs more than twice as many rows"
        )


@kernel
def _ranks(ordered: Array, order: NDArray[np.intp]) -> Array:
    """Ties share their mean rank, so the order of the rows does not matter."""
    ranks, start = np.empty(len(order)), 0
    for stop in range(1, len(order) + 1):
        if stop == len(order) or ordered[stop] != ordered[start]:
            for i in range(start, stop):
                ranks[order[i]] = (start + stop) / 2
            start = stop
    return ranks
