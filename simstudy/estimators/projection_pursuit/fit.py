"""Fits E(y | x) = mu + sum_j s_j(a_j'x) on a ball: checks, the search, BIC and the final refinement."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simstudy.estimators._index_search.identification import discrete_steps, require_identified
from simstudy.estimators._index_search.inputs import (
    conventional_sign,
    read_directions,
    read_index_sample,
    require_moderate,
)
from simstudy.estimators._index_search.spline_sums import Spline
from simstudy.estimators._interface.inputs import Array, Columns, require_full_rank, whole_number
from simstudy.estimators.projection_pursuit.angles import smallest_angle, with_min_angle
from simstudy.estimators.projection_pursuit.ball import Ball, Core, read_ball, require_most_kept
from simstudy.estimators.projection_pursuit.refine import Problem, Space, Terms, spline_space
from simstudy.estimators.projection_pursuit.result import ProjectionPursuitFit
from simstudy.estimators.projection_pursuit.search import search_terms
from simstudy.estimators.projection_pursuit.size import INTERVALS, SizeChoice, n_parameters

MAX_TERMS = 10
MAX_INTERVALS = 200
# At a right angle the constraint has no gradient to steer by. So iterate just short of it,
# and move the directions the rest of the way at the end.
_WIDEST_ANGLE = 89.99


def fit_projection_pursuit(
    y: Any,
    X: Any,
    *,
    n_terms: int | None = None,
    degree: int = 3,
    n_intervals: int | None = None,
    min_angle: float = 15,
    centre: Any = "mean",
    radius: Any = "enclose",
    max_dropped: float = 0.5,
    max_terms: int = 3,
    smoothing: float = 1e-3,
    start: Any = None,
    max_iter: int = 500,
) -> ProjectionPursuitFit:
    """Fit a sum of ridge functions, E(y | x) = mu + s_1(a_1'x) + ... + s_K(a_K'x), by least squares.

    This is the estimator of Chen (1991). It works on (x - centre) / radius, and uses the rows where that
    lies in the unit ball. Each s_j is a spline on equal intervals of [-1, 1].

    Parameters
    ----------
    y : array_like or Series of shape (n,)
        The response.
    X : array_like or DataFrame of shape (n, d)
        Up to 200 covariates, without a constant. Categorical and text columns become dummies.
    n_terms : int, optional
        K, at most 10 and at most d. By default BIC chooses it.
    degree : {1, 2, 3}, default 3
        The degree of the splines.
    n_intervals : int, optional
        The intervals of each spline, at most 200. By default BIC chooses them.
    min_angle : float, default 15
        The least angle, in degrees, between a direction and the span of the others.
    centre : "mean", float or array_like of shape (d,), default "mean"
        The centre of the ball. ``centre=0, radius=1`` gives Chen's unit ball.
    radius : "enclose", float or array_like of shape (d,), default "enclose"
        The radius of the ball along each column. "enclose" is each column's standard deviation, times the
        least factor that keeps every row. If a few far rows stretch that ball, they are moved in before the
        standard deviations are taken, and the knots divide only the part that holds the other rows.
    max_dropped : float, default 0.5
        The fit is refused if a larger share of the rows lies outside the ball.
    max_terms : int, default 3
        The largest K that BIC tries.
    smoothing : float, default 0.001
        The penalty on second differences of the splines' coefficients. 0 gives Chen's plain least squares.
    start : array_like of shape (K, d), optional
        Directions, in the ball's coordinates, that replace the search.
    max_iter : int, default 500
        The most steps in the final refinement.

    Returns
    -------
    ProjectionPursuitFit
        The directions, their splines and predictions. There are no standard errors.

    Raises
    ------
    ValueError
        If values are missing, columns are constant or collinear, the ball holds too few rows, or no
        direction is identified.

    See Also
    --------
    projection_pursuit_search : Share the search among several degrees or numbers of intervals.

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> X = rng.uniform(-0.7, 0.7, (400, 2))
    >>> y = 2 * np.sin(5 * X @ [0.6, 0.8]) + np.cos(6 * X[:, 0]) + 0.02 * rng.normal(size=400)
    >>> fit = fit_projection_pursuit(y, X)
    >>> abs(fit.params / np.linalg.norm(fit.params, axis=1, keepdims=True)).round(2)
    array([[0.6, 0.8],
           [1. , 0. ]])
    """
    _read_settings(degree, n_intervals, smoothing, max_iter)  # before the search, which can be long
    search = projection_pursuit_search(
        y,
        X,
        n_terms=n_terms,
        min_angle=min_angle,
        centre=centre,
        radius=radius,
        max_dropped=max_dropped,
        max_terms=max_terms,
        start=start,
    )
    return search.fit(degree=degree, n_intervals=n_intervals, smoothing=smoothing, max_iter=max_iter)


def projection_pursuit_search(
    y: Any,
    X: Any,
    *,
    n_terms: int | None = None,
    min_angle: float = 15,
    centre: Any = "mean",
    radius: Any = "enclose",
    max_dropped: float = 0.5,
    max_terms: int = 3,
    start: Any = None,
) -> "ProjectionPursuitSearch":
    """Do the work that every degree and number of intervals shares: the global search for directions.

    Parameters
    ----------
    y, X, n_terms, min_angle, centre, radius, max_dropped, max_terms, start
        As in ``fit_projection_pursuit``.

    Returns
    -------
    ProjectionPursuitSearch
        An object whose ``fit`` method takes the remaining settings.

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> X = rng.uniform(-0.7, 0.7, (400, 2))
    >>> y = 2 * np.sin(5 * X @ [0.6, 0.8]) + np.cos(6 * X[:, 0]) + 0.02 * rng.normal(size=400)
    >>> search = projection_pursuit_search(y, X, n_terms=2)
    >>> [search.fit(n_intervals=count).n_intervals for count in (6, 11)]
    [6, 11]
    """
    response, covariates, index = read_index_sample(y, X)
    d = len(covariates.names)
    if not 0 < min_angle <= 90:
        raise ValueError(f"min_angle must be over 0 and at most 90 degrees, not {min_angle!r}")
    max_terms = min(whole_number(max_terms, "max_terms", 1, MAX_TERMS), d)
    if start is not None:
        start = read_directions(start, d)
        if n_terms not in (None, len(start)):
            raise ValueError(f"n_terms is {n_terms}, but start has {len(start)} directions")
        n_terms = len(start)
    if n_terms is not None:
        max_terms = n_terms = whole_number(n_terms, "n_terms", 1, MAX_TERMS)
        if n_terms > d:
            raise ValueError(
                f"n_terms={n_terms} exceeds the {d} columns of X: directions must be independent"
            )

    ball, core = read_ball(covariates, centre, radius)
    scaled, kept = ball.coordinates(covariates.values)
    require_most_kept(kept, max_dropped)
    inside, y_inside = scaled[kept], response.values[kept, 0]
    _require_rows(len(inside), d, n_terms or 1, degree=1, n_intervals=1)
    used = replace(covariates, argument="X" if kept.all() else "X within the ball", values=inside)
    require_full_rank(used)
    if d > 1:
        require_identified(used, discrete_steps(inside) > 0)
    if not np.ptp(y_inside):
        raise ValueError("y is constant within the ball, so it has no directions")

    require_moderate(replace(response, values=y_inside[:, None]))
    location, scale = y_inside.mean(), y_inside.std()
    columns, standard = np.subtract(inside.T, core.centre[:, None], order="C"), (y_inside - location) / scale
    starts = (
        search_terms(
            columns, standard, core, _working_sine(min_angle), max_terms, all_wanted=n_terms is not None
        )
        if start is None
        else [start]
    )
    return ProjectionPursuitSearch(
        response=response,
        covariates=covariates,
        index=index,
        ball=ball,
        core=core,
        kept=kept,
        X=columns,
        y=standard,
        location=location,
        scale=scale,
        min_angle=min_angle,
        starts={len(A): A for A in starts if n_terms in (None, len(A))},
    )


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ProjectionPursuitSearch:
    """A sample and its starting directions, from ``projection_pursuit_search``. Call ``fit`` to finish it.

    Attributes
    ----------
    response, covariates : Columns
        y and X as given, with their names.
    index : pandas.Index or None
        The rows' labels.
    ball : Ball
        The centre and radius of each column.
    core : Core
        The ``centre`` and ``radius``, in the ball's coordinates, of the part that the knots divide evenly.
    kept : ndarray of bool, of shape (n,)
        Which rows lie in the ball. There are m of them.
    X : ndarray of shape (d, m)
        Those rows, in the ball's coordinates, less the core's centre.
    y : ndarray of shape (m,)
        Their response, less ``location`` and over ``scale``.
    location, scale : float
        The mean and standard deviation of the response within the ball.
    min_angle : float
        The least angle between a direction and the span of the others, in degrees.
    starts : dict of int to ndarray
        For each number of terms, the directions found, one a row.
    """

    response: Columns
    covariates: Columns
    index: Any
    ball: Ball
    core: Core
    kept: NDArray[np.bool_]
    X: Array
    y: Array
    location: float
    scale: float
    min_angle: float
    starts: dict[int, Array]

    def fit(
        self, *, degree: int = 3, n_intervals: int | None = None, smoothing: float = 1e-3, max_iter: int = 500
    ) -> ProjectionPursuitFit:
        """Finish the fit with these settings.

        Parameters
        ----------
        degree, n_intervals, smoothing, max_iter
            As in ``fit_projection_pursuit``.

        Returns
        -------
        ProjectionPursuitFit
            The same result, to the bit, as ``fit_projection_pursuit`` gives.

        Examples
        --------
        >>> rng = np.random.default_rng(1)
        >>> X = rng.uniform(-0.7, 0.7, (400, 2))
        >>> y = 2 * np.sin(5 * X @ [0.6, 0.8]) + np.cos(6 * X[:, 0]) + 0.02 * rng.normal(size=400)
        >>> projection_pursuit_search(y, X).fit(degree=2).n_terms
        2
        """
        degree, n_intervals, smoothing, max_iter = _read_settings(degree, n_intervals, smoothing, max_iter)
        d, m = self.X.shape
        _require_rows(m, d, min(self.starts), degree, n_intervals or INTERVALS[0])
        bic: dict[tuple[int, int], float] = {}
        if n_intervals is None or len(self.starts) > 1:
            sizes = SizeChoice(partial(self._problem, degree, smoothing), self.starts, d, m, degree)
            n_terms, n_intervals = sizes.choose(n_intervals)
            start = sizes.directions[n_terms, n_intervals]
            bic = {size: sizes.bic[size] + 2 * m * math.log(self.scale) for size in sorted(sizes.bic)}
        else:
            (start,) = self.starts.values()
        problem = self._problem(degree, smoothing, n_intervals)
        terms, converged = problem.refine(start, tolerance=1e-7, max_steps=max_iter)
        if self.min_angle > _WIDEST_ANGLE:
            terms = problem.linear_fit(
                with_min_angle(terms.directions, math.sin(math.radians(self.min_angle)))
            )
        if not converged:
            warnings.warn("the projection-pursuit fit did not converge", RuntimeWarning, stacklevel=3)
        return self._result(terms, problem.space, degree=degree, converged=converged, bic=bic)

    def _problem(self, degree: int, smoothing: float, n_intervals: int) -> Problem:
        space = spline_space(degree, n_intervals, smoothing, self.core.radius)
        return Problem(self.X, self.y, space, _working_sine(self.min_angle))

    def _result(self, terms: Terms, space: Space, **facts: Any) -> ProjectionPursuitFit:
        """Centre, sign and order the terms, in the units of y."""
        intercept, ridges = self.location, []
        for direction, coefficients in zip(terms.directions, self.scale * terms.coefficients, strict=True):
            values = Spline(space.knots, space.basis, coefficients)(direction @ self.X)
            level, sign = values.mean(), conventional_sign(direction)
            # The knots are symmetric about 0, so reversing the coefficients mirrors the spline.
            knots = space.knots + sign * direction @ self.core.centre
            spline = Spline(knots, space.basis.copy(), coefficients[:: int(sign)] - level)
            ridges.append((values.var(), sign * direction, spline))
            intercept += level
        variances, directions, splines = zip(*sorted(ridges, key=lambda ridge: -ridge[0]), strict=True)
        projections = np.array(directions) @ (self.X + self.core.centre[:, None])
        resid = np.full(len(self.kept), np.nan)
        resid[self.kept] = self.scale * terms.residuals
        return ProjectionPursuitFit(
            directions=np.array(directions),
            terms=splines,
            term_variances=np.array(variances),
            intercept=float(intercept),
            angle=smallest_angle(terms.directions),
            min_angle=self.min_angle,
            ball=self.ball,
            kept=self.kept,
            response=self.response,
            covariates=self.covariates,
            index=self.index,
            _fitted=self.response.values[:, 0] - resid,
            _projection_ranges=np.array([projections.min(axis=1), projections.max(axis=1)]),
            **facts,
        )


def _read_settings(
    degree: int, n_intervals: int | None, smoothing: float, max_iter: int
) -> tuple[int, int | None, float, int]:
    if not 0 <= smoothing < math.inf:
        raise ValueError(f"smoothing must be zero or a positive number, not {smoothing!r}")
    return (
        whole_number(degree, "degree", 1, 3),
        None if n_intervals is None else whole_number(n_intervals, "n_intervals", 1, MAX_INTERVALS),
        float(smoothing),
        whole_number(max_iter, "max_iter", 1, 10**6),
    )


def _working_sine(min_angle: float) -> float:
    return math.sin(math.radians(min(min_angle, _WIDEST_ANGLE)))


def _require_rows(m: int, d: int, n_terms: int, degree: int, n_intervals: int) -> None:
    if m <= (needed := n_parameters(d, n_terms, degree, n_intervals)):
        raise ValueError(
            f"{m} rows in the ball are too few for the {needed} or more parameters of this model; "
            "lower n_terms, n_intervals or degree, or use fewer columns"
        )
