"""A fitted single-index model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.estimators._index_search.results import IndexFit, Mask
from simstudy.estimators._index_search.spline_sums import Spline
from simstudy.estimators._interface.fits import Summary, WaldFit, half_width, labelled, summary_text
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators.single_index.flat_link import FLAT_LEVEL
from simstudy.estimators.single_index.intervals import Slopes


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SingleIndexFit(WaldFit, IndexFit):
    """A fitted single-index model, as ``fit_single_index`` returns it.

    Attributes
    ----------
    params, bse, tvalues, pvalues : ndarray or Series of shape (d,)
        The direction beta, with length 1 and its largest entry positive, and its inference.
        That is NaN where ``flat_pvalue`` is over 0.05. Under the sandwich, ``tvalues`` and ``pvalues`` do
        not depend on the columns' units, so a t is not exactly ``params / bse``.
    flat_pvalue : float
        The p-value of the hypothesis that the link is flat. It allows for the search over directions.
    df : ndarray of shape (d,), or None
        The degrees of freedom of each coefficient's Student t. None under the model covariance.
    link : Spline
        g, on the scale of x'beta. It has ``link(u)``, ``link.derivative(u)`` and ``link.knots``.
    fittedvalues, resid, index_values, weights : ndarray or Series of shape (n,)
        For each row: g(x'beta), the residual, x'beta and the robust weight.
    loss : str
        The name of the loss.
    tau : float or None
        The quantile, under the quantile loss.
    scale : float
        The robust scale s of the residuals.
    bic : dict of int to float
        The criterion for each number of knots tried. It is empty where ``n_knots`` was given.
    cov_type : str
        The covariance that ``bse``, ``cov_params`` and ``conf_int`` use.
    covariances : dict of str to ndarray
        The "sandwich" and the "model" covariance of beta. Each has rank d - 1, and is given
        even where the link may be flat.
    converged : bool
        Whether the last descent reached a minimum. If not, there was a warning.

    Examples
    --------
    >>> from simstudy.estimators import fit_single_index
    >>> X = np.random.default_rng(1).uniform(-1, 1, (200, 2))
    >>> fit = fit_single_index((X @ [0.6, 0.8]) ** 2, X)
    >>> fit.params.round(3), fit.link([0.5, 1.0]).round(3)
    (array([0.6, 0.8]), array([0.25, 1.  ]))
    """

    link: Spline
    loss: str
    tau: float | None
    scale: float
    bic: dict[int, float]
    flat_pvalue: float
    cov_type: str
    covariances: dict[str, Array]
    _slopes: Slopes | None  # None where inference is the paper's, or is withheld
    _x_beta: Array
    _weights: Array

    def __repr__(self) -> str:
        return f"SingleIndexFit(loss={self.loss!r}, n_knots={self.n_knots}, converged={self.converged})"

    @property
    def nobs(self) -> int:
        """The number of rows."""
        return len(self._fitted)

    @property
    def n_knots(self) -> int:
        """The number of interior knots, after tied ones are merged."""
        return len(self.link.knots) - 2

    @property
    def index_values(self) -> Any:
        """x'beta for each row."""
        return labelled(self._x_beta, self.index)

    @property
    def weights(self) -> Any:
        """Each row's weight in the last reweighted least-squares step. Outliers have small ones."""
        return labelled(self._weights, self.index)

    @property
    def tvalues(self) -> Any:
        """For each coefficient, the statistic that tests whether it is zero."""
        return super().tvalues if self._slopes is None else self._by_name(self._slopes.tvalues())

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Confidence intervals for the coefficients.

        Under the sandwich they are Fieller's, which allow for the unit length of beta. They lie within
        [-1, 1], need not be symmetric, and exclude 0 where the p-value is under ``alpha``. Under the model
        covariance they are Wald's, as in the paper.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have the level 1 - alpha.

        Returns
        -------
        ndarray or DataFrame of shape (d, 2)
            The lower and upper limits, one row a coefficient.

        Examples
        --------
        >>> from simstudy.estimators import fit_single_index
        >>> rng = np.random.default_rng(1)
        >>> X = rng.uniform(-1, 1, (200, 2))
        >>> fit = fit_single_index((X @ [0.6, 0.8]) ** 2 + 0.1 * rng.normal(size=200), X)
        >>> fit.conf_int().round(1)
        array([[0.6, 0.6],
               [0.8, 0.8]])
        """
        if self._slopes is None:
            return super().conf_int(alpha)
        return self._by_name(self._slopes.intervals(half_width(1.0, alpha, self.df)))

    def _evaluate(self, X: Array) -> tuple[Array, Mask]:
        x_beta, low, high = X @ self.coefficients, self._x_beta.min(), self._x_beta.max()
        rounding = 1e-12 * max(abs(low), abs(high))
        return self.link(x_beta.clip(low, high)), (x_beta < low - rounding) | (x_beta > high + rounding)

    def summary(self) -> Summary:
        """Describe the fit, and tabulate the coefficients.

        Returns
        -------
        Summary
            A string that shows as plain text at a prompt and in a notebook.

        Examples
        --------
        >>> from simstudy.estimators import fit_single_index
        >>> X = np.random.default_rng(1).uniform(-1, 1, (200, 2))
        >>> fit = fit_single_index((X @ [0.6, 0.8]) ** 2, X)
        >>> fit.summary().splitlines()[0]
        'Single-index M-estimator'
        """
        facts = {
            "Rows": self.nobs,
            "Loss": self.loss if self.tau is None else f"{self.loss} (tau = {self.tau:g})",
            "Interior knots": f"{self.n_knots} ({'by BIC' if self.bic else 'given'})",
            "Robust scale": f"{self.scale:.4g}",
            "Covariance": self.cov_type,
            "Test of a flat link": f"p = {self.flat_pvalue:.2g}, allowing for the search",
            "Converged": "yes" if self.converged else "NO",
        }
        if self.flat_pvalue > FLAT_LEVEL:
            facts["Inference"] = "NONE: the link may be flat, and then the direction means nothing"
        return summary_text("Single-index M-estimator", facts, self.coefficient_table())

    def plot(self, ax: Any = None) -> Any:
        """Draw y and the link against the index.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. The default is a new figure.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that holds the axes.

        Examples
        --------
        >>> from simstudy.estimators import fit_single_index
        >>> X = np.random.default_rng(1).uniform(-1, 1, (200, 2))
        >>> fit = fit_single_index((X @ [0.6, 0.8]) ** 2, X)
        >>> fit.plot().savefig("link.png")  # doctest: +SKIP
        """
        import matplotlib.pyplot as plt

        if ax is None:
            _, ax = plt.subplots(layout="constrained")
        grid = np.linspace(self._x_beta.min(), self._x_beta.max(), 200)
        ax.plot(self._x_beta, self.response.values[:, 0], ".", color="0.65", markersize=4)
        ax.plot(grid, self.link(grid))
        ax.set_xlabel("index x′β")
        ax.set_ylabel(str(self.response.names[0]), parse_math=False)
        return ax.figure
