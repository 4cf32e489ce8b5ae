"""The fitted additive model: SAM, with its curves, and the step from it to ASAM."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from simstudy.estimators._interface.fits import (
    COV_TYPES,
    labelled,
)
from simstudy.estimators._interface.inputs import (
    one_number,
    read_new,
    require_one_of,
)
from simstudy.estimators.partially_linear.adaptive import adapt_by_likelihood, doubt_of_symmetry
from simstudy.estimators.partially_linear.curves import AdditiveCurves
from simstudy.estimators.partially_linear.error_density import sheather_jones
from simstudy.estimators.partially_linear.inference import (
    least_squares_inference,
    model_inference,
    one_step_sandwich,
)
from simstudy.estimators.partially_linear.results import PartiallyLinearFit, warn_if_outside
from simstudy.estimators.partially_linear.score import adapt_once
from simstudy.estimators.partially_linear.smoothing.backfitting import AdditiveSmoother


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class AdditiveFit(PartiallyLinearFit):
    """Y = m0 + X'β + Σ_j m_j(Z_j) + ε, as ``fit_partially_linear_additive`` and ``adapt`` return it.

    It has all that a ``PartiallyLinearFit`` has.

    Attributes
    ----------
    errors : str or None
        After the default ``adapt()``, the error law that was used, or why SAM's estimate was kept.
    is_adapted : bool
        Whether the estimate is ASAM's, not SAM's.
    a, b : float or None
        The tuning of the paper's step, if ``adapt`` took that.

    Examples
    --------
    >>> import numpy as np
    >>> from simstudy.estimators import fit_partially_linear_additive
    >>> x, z = np.random.default_rng(0).random((2, 500))
    >>> fit = fit_partially_linear_additive(2 * x + 3 * (z - z.mean()) + 1, x, z)
    >>> round(fit.intercept, 1)
    1.0
    """

    smoother: AdditiveSmoother
    passes: int  # of the smoother
    errors: str | None = None
    is_adapted: bool = False
    a: float | None = None
    b: float | None = None

    _section_label = "component"

    @property
    def intercept(self) -> float:
        """m0. Each curve m_j has mean zero."""
        return float(self.sample.means[-1] - self.coefficients @ self.sample.means[:-1])

    def components(self, Z: Any = None) -> Any:
        """Evaluate each curve m_j. Outside the data they behave as in ``predict``.

        Parameters
        ----------
        Z : array_like or DataFrame of shape (m, d), optional
            By default, the rows that were fitted.

        Returns
        -------
        ndarray or DataFrame of shape (m, d)
            One column for each covariate.

        Examples
        --------
        >>> import numpy as np
        >>> from simstudy.estimators import fit_partially_linear_additive
        >>> Z = np.random.default_rng(0).uniform(-1, 1, (5000, 2))
        >>> fit_partially_linear_additive(Z @ [1, -2], None, Z).components([[0.5, 0.5]]).round(1)
        array([[ 0.5, -1. ]])
        """
        if Z is None:
            return labelled(self._curves.components(self.sample.unit_z), self.index, self.Z.names)
        new = read_new(Z, self.Z)
        unit_z = self.sample.to_unit(new.values)
        warn_if_outside(self._curves.evaluate(unit_z)[1])
        return labelled(self._curves.components(unit_z), new.index, self.Z.names)

    def adapt(self, a: Any = None, b: float | None = None, *, cov_type: str | None = None) -> "AdditiveFit":
        """Fit ASAM, which nears the efficient estimator for a symmetric error law of unknown shape.

        By default it estimates the law, and iterates from SAM toward the maximum of its likelihood. It keeps
        SAM's estimate if the errors look normal, or are clearly skewed. With ``a`` or ``b``, it takes the
        paper's single step along a kernel estimate of the score.

        Parameters
        ----------
        a : float or "sheather-jones", optional
            For the paper's step: the bandwidth of the residuals' density, in the units of y. If only ``b`` is
            given, it is Sheather and Jones's.
        b : float, optional
            For the paper's step: a constant that is added to that density to steady its tails. If only ``a``
            is given, it is 0.01 over the residuals' standard deviation.
        cov_type : {"sandwich", "model"}, optional
            By default, this fit's.

        Returns
        -------
        AdditiveFit
            A new fit. Its ``errors`` and ``summary()`` say what the default found.

        Examples
        --------
        >>> import numpy as np
        >>> from simstudy.estimators import fit_partially_linear_additive
        >>> rng = np.random.default_rng(0)
        >>> x, z = rng.random((2, 2000))
        >>> sam = fit_partially_linear_additive(x + z**2 + rng.standard_t(2, 2000), x, z)
        >>> sam.adapt().errors
        't(2)'
        """
        cov_type = self.cov_type if cov_type is None else cov_type
        require_one_of("cov_type", cov_type, COV_TYPES)
        residuals = self.profiles.residualised[0, -1]
        if not self.X.names:
            raise ValueError("the model has no X, so there is no coefficient for adapt to improve")
        if not residuals.std() > 1e-10 * self.sample.columns[-1].std():
            raise ValueError("the model fits y exactly, so there is no error law to adapt to")
        if a is None and b is None:
            fields = self._adapted_by_likelihood(cov_type)
        else:
            fields = self._adapted_in_one_step(a, b, cov_type)
        return replace(
            self, method="Partially linear additive model, adaptive (ASAM)", cov_type=cov_type, **fields
        )

    def _adapted_by_likelihood(self, cov_type: str) -> dict[str, Any]:
        inference, errors = adapt_by_likelihood(self.smoother, self.passes, self.profiles, cov_type)
        is_adapted = inference is not None
        if inference is None:
            inference = least_squares_inference(self.profiles, cov_type, self.variance_shares[cov_type])
        return inference._asdict() | {"errors": errors, "is_adapted": is_adapted, "a": None, "b": None}

    def _adapted_in_one_step(self, a: Any, b: float | None, cov_type: str) -> dict[str, Any]:
        residuals = self.profiles.residualised[0, -1]
        if isinstance(a, str) and a != "sheather-jones":
            raise ValueError(f"a must be a number or 'sheather-jones', not {a!r}")
        a = one_number(sheather_jones(residuals) if a is None or isinstance(a, str) else a, "a").item()
        b = one_number(0.01 / residuals.std(ddof=1) if b is None else b, "b").item()
        step, scores, slopes = adapt_once(self.profiles, a, b)
        if step.failures:
            raise ValueError(step.failures[0])
        if doubt := doubt_of_symmetry(self.sample.columns[-1], residuals):
            warnings.warn(
                f"{doubt}, but the paper's step needs symmetric errors. Its estimates may be biased and its "
                "standard errors too small; adapt() without a and b is safe",
                stacklevel=3,
            )
        if cov_type == "model":
            inference = model_inference(step, self.variance_shares["model"])
        else:
            inference = one_step_sandwich(step, scores, slopes, self.profiles, self.smoother)
        return inference._asdict() | {"errors": None, "is_adapted": True, "a": a, "b": b}

    @cached_property
    def _curves(self) -> AdditiveCurves:
        sample = self._without_linear_part()
        if not (self.tunes_curves and self.X.names):  # without X, the bandwidths are the curves' already
            return AdditiveCurves(sample, self.smoother)
        return AdditiveCurves.tuned(sample, pilot=self.smoother)

    def _tuning(self) -> dict[str, str]:
        tuning = {"Intercept": f"{self.intercept:.4g}"} | super()._tuning()
        if self.a is not None:
            tuning["Score"] = f"a = {self.a:.4g}, b = {self.b:.4g}"
        if self.errors is not None:
            tuning["Errors"] = self.errors if self.is_adapted else f"{self.errors}, so the estimate is SAM's"
        return tuning
