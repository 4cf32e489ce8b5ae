"""What every fitted partially linear model offers: coefficients, predictions, a summary and a plot."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.estimators._interface.fits import (
    Summary,
    WaldFit,
    labelled,
    panel_figure,
    summary_text,
)
from simstudy.estimators._interface.inputs import (
    Array,
    Columns,
    first_index,
    read_new,
    require_same_rows,
)
from simstudy.estimators.partially_linear.curves import KernelSurface
from simstudy.estimators.partially_linear.smoothing.backfitting import AdditiveSmoother
from simstudy.estimators.partially_linear.smoothing.product_kernel import KernelSmoother
from simstudy.estimators.partially_linear.smoothing.profile import Profiles
from simstudy.estimators.partially_linear.smoothing.sample import Sample


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartiallyLinearFit(WaldFit):
    """Y = X'β + m(Z) + ε, as ``fit_partially_linear`` returns it.

    Output is pandas if the input was. m is estimated when it is first needed.

    Attributes
    ----------
    params, bse, tvalues, pvalues : ndarray or Series of shape (p,)
        X's coefficients, with their standard errors and tests. The intercept is part of m.
    df : ndarray of shape (p,), or None
        Student's degrees of freedom for each test and interval. None with ``cov_type="model"``.
    cov_type : {"sandwich", "model"}

    Examples
    --------
    >>> from simstudy.estimators import fit_partially_linear
    >>> x, z, noise = np.random.default_rng(0).random((3, 500))
    >>> fit = fit_partially_linear(2 * x + z**2 + noise / 10, x, z)
    >>> fit.params.round(1), round(fit.rsquared, 2)
    (array([2.]), 1.0)
    """

    method: str
    cov_type: str
    X: Columns
    Z: Columns
    sample: Sample
    bandwidths: Array
    profiles: Profiles
    variance_shares: Mapping[str, float]  # what each type of covariance is divided by
    tunes_curves: bool
    smoothers: tuple[AdditiveSmoother, KernelSmoother] | None = None  # the default PL's

    _section_label = "m, others at their medians"

    def __repr__(self) -> str:
        return self.summary()

    @property
    def nobs(self) -> int:
        """The number of rows."""
        return self.sample.columns.shape[1]

    @property
    def bandwidth(self) -> Any:
        """β's bandwidth for each column of Z, in its units. A ``rescaled`` one's is that at its median."""
        return self._in_units_of_z(self.bandwidths)

    @property
    def curve_bandwidth(self) -> Any:
        """Like ``bandwidth``, for the estimate of m that gives the fitted values, predictions and plots."""
        return self._in_units_of_z(self._curves.bandwidths)

    @property
    def rescaled(self) -> tuple[Any, ...]:
        """The names of the columns of Z whose windows narrow where the data are dense."""
        return tuple(self.Z.names[j] for j in self.sample.scales)

    @property
    def resid(self) -> Any:
        """The response less the fitted value, for each row."""
        return labelled(self._curves.residuals.copy(), self.index)

    @property
    def fittedvalues(self) -> Any:
        """X'β + m(Z) for each row."""
        return labelled(self.sample.means[-1] + self.sample.columns[-1] - self._curves.residuals, self.index)

    @property
    def rsquared(self) -> float:
        """The share of the response's variance that the fitted values explain."""
        return float(1 - np.sum(self._curves.residuals**2) / np.sum(self.sample.columns[-1] ** 2))

    def predict(self, X: Any = None, Z: Any = None) -> Any:
        """Predict X'β + m(Z) at new rows.

        Where Z lies outside the data, m is taken from the nearest point that they support. A warning counts
        those rows, and ``outside`` marks them.

        Parameters
        ----------
        X : array_like or DataFrame of shape (m, p), optional
            Left out if the model has no X.
        Z : array_like or DataFrame of shape (m, d), optional
            A DataFrame's columns are matched by name. Without X and Z, the fitted values are returned.

        Returns
        -------
        ndarray or Series of shape (m,)

        Examples
        --------
        >>> from simstudy.estimators import fit_partially_linear
        >>> x, z = np.random.default_rng(0).random((2, 500))
        >>> fit_partially_linear(2 * x + z**2, x, z).predict([1.0], [0.5]).round(2)
        array([2.25])
        """
        if X is None and Z is None:
            return self.fittedvalues
        if not self.X.names and X is not None:
            raise ValueError("the model was fitted without X, so call predict(Z=...)")
        if self.X.names and (X is None or Z is None):
            raise ValueError("predict needs both X and Z, or neither for the fitted values")
        new_z = read_new(Z, self.Z)
        new_x = replace(self.X, values=np.empty((len(new_z.values), 0))) if X is None else read_new(X, self.X)
        require_same_rows(new_x, new_z)
        linear = self.sample.means[-1] + (new_x.values - self.sample.means[:-1]) @ self.coefficients
        smooth, is_outside = self._curves.evaluate(self.sample.to_unit(new_z.values))
        warn_if_outside(is_outside)
        return labelled(linear + smooth, first_index(new_x, new_z))

    def outside(self, Z: Any) -> Any:
        """Say which rows lie a bandwidth beyond a column's range or, for PL, have an empty window.

        Parameters
        ----------
        Z : array_like or DataFrame of shape (m, d)

        Returns
        -------
        ndarray or Series of bool, of shape (m,)
            True where ``predict`` takes m from the nearest supported point.

        Examples
        --------
        >>> from simstudy.estimators import fit_partially_linear
        >>> x, z = np.random.default_rng(0).random((2, 500))
        >>> fit_partially_linear(2 * x + z**2, x, z).outside([0.5, 3.0])
        array([False,  True])
        """
        new = read_new(Z, self.Z)
        return labelled(self._curves.evaluate(self.sample.to_unit(new.values))[1], new.index)

    def summary(self) -> Summary:
        """Describe the fit, its tuning and its coefficients.

        Returns
        -------
        str
            Text that shows as text at a prompt and in a notebook.

        Examples
        --------
        >>> from simstudy.estimators import fit_partially_linear
        >>> x, z, noise = np.random.default_rng(0).random((3, 500))
        >>> fit_partially_linear(2 * x + z**2 + noise, x, z).summary().splitlines()[0]
        'Partially linear model (PL)'
        """
        facts = {"Observations": f"{self.nobs:,}", "R²": f"{self.rsquared:.4f}"}
        facts["Residual RMS"] = f"{np.sqrt(np.mean(self._curves.residuals**2)):.4g}"
        return summary_text(self.method, facts | self._tuning(), self.coefficient_table())

    def plot(self) -> Any:
        """Draw each covariate's curve among the partial residuals. For PL the others are at their medians.

        Returns
        -------
        matplotlib.figure.Figure
            One panel for each column of Z.

        Examples
        --------
        >>> from simstudy.estimators import fit_partially_linear
        >>> x, z, noise = np.random.default_rng(0).random((3, 500))
        >>> len(fit_partially_linear(2 * x + z**2 + noise, x, z).plot().axes)
        1
        """
        figure = panel_figure(len(self.Z.names), 3.4, 2.8, share_y=True)
        shown = slice(None, None, math.ceil(self.nobs / 2_000))
        residuals = self._curves.residuals[shown]
        for j, (name, axes) in enumerate(zip(self.Z.names, figure.axes, strict=True)):
            z = self.sample.unit_z[j]
            grid = np.linspace(z.min(), z.max(), 400)
            partial_residuals = self._curves.section(j, z[shown]) + residuals
            axes.plot(self.sample.from_unit(j, z[shown]), partial_residuals, ".", color="0.7", ms=3)
            axes.plot(self.sample.from_unit(j, grid), self._curves.section(j, grid), lw=2)
            axes.set_xlabel(str(name), parse_math=False)
        figure.supylabel(self._section_label, fontsize="medium")
        return figure

    @cached_property
    def _curves(self) -> Any:
        sample = self._without_linear_part()
        if self.tunes_curves:
            return KernelSurface.tuned(sample, self.smoothers)
        return KernelSurface(sample, KernelSmoother(sample), self.bandwidths)

    def _without_linear_part(self) -> Sample:
        """The sample with Y − X β̂ as its only column."""
        response = self.sample.columns[-1] - self.coefficients @ self.sample.columns[:-1]
        return replace(self.sample, columns=response[None])

    def _in_units_of_z(self, bandwidths: Array) -> Any:
        half_widths = bandwidths.copy()
        for j, scale in self.sample.scales.items():
            reach = bandwidths[j] / self.sample.width[j]
            half_widths[j] = scale.half_width(float(np.median(self.sample.unit_z[j])), reach)
        return labelled(half_widths, None if self.index is None else list(self.Z.names))

    def _tuning(self) -> dict[str, str]:
        def listed(bandwidths: Any) -> str:
            return ", ".join(f"{name} {h:.4g}" for name, h in zip(self.Z.names, bandwidths, strict=True))

        tuning = {"Bandwidths": listed(self.bandwidth)}
        if self.tunes_curves and self.X.names:
            tuning["Curve bandwidths"] = listed(self.curve_bandwidth)
        if self.rescaled:
            tuning["Rescaled"] = ", ".join(map(str, self.rescaled)) + " (bandwidth shown at the median)"
        if self.X.names:
            tuning["Covariance"] = self.cov_type
        return tuning


def warn_if_outside(is_outside: Any) -> None:
    if is_outside.any():
        warnings.warn(
            f"{is_outside.sum()} of {len(is_outside)} rows of Z lie over a bandwidth from the data, so m is "
            "taken from the nearest supported point; outside(Z) marks them",
            stacklevel=3,
        )
