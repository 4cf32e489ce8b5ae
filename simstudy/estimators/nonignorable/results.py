"""What ``fit_nonignorable`` returns."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any, NamedTuple

from simstudy.estimators._interface.fits import Summary, WaldFit, summary_text
from simstudy.estimators.nonignorable.densities.mechanisms import MECHANISMS
from simstudy.estimators.nonignorable.design import response_design
from simstudy.estimators.nonignorable.outcome_results import OutcomeFit, describe_estimate, wald_interval
from simstudy.estimators.nonignorable.search.scan import build_model
from simstudy.estimators.nonignorable.sensitivity import Sensitivity, sensitivity
from simstudy.estimators.nonignorable.widening.extensions import CUBICS, law_blocks
from simstudy.estimators.nonignorable.widening.profile import Profile
from simstudy.estimators.nonignorable.widening.selection import FORM_OF_BLOCK, Widening, level

# For each form: what the paper's model assumes, and what takes its place.
FORMS = {
    "error_shape": ("The errors are normal", "sinh-arcsinh errors"),
    "error_spread": ("The spread is constant", "a log scale linear in x, z and the mean"),
    "gamma_law": ("y has a gamma law", "a generalised gamma law"),
    "dispersion": ("The counts have their family's variance", "an estimated variance"),
    "zeros": ("They have no extra zeros", "a share of extra zeros"),
    "responding": ("Responding is linear in z", "splines of z, with profile-likelihood intervals"),
}
_UNTESTABLE = (
    "Cannot be tested: that responding does not bend in z just as the outcome's curves do. The data cannot "
    "tell such a bend from an effect of y, so alpha and E(Y) rest on this assumption. sensitivity() shows "
    "the estimates at other values of alpha."
)


class LocalMaximum(NamedTuple):
    """One maximum of the likelihood: its height, its alpha, its estimate of E(Y) and its status."""

    llf: float
    alpha: float
    mean: float
    status: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class NonignorableFit(OutcomeFit):
    """An ``OutcomeFit`` with a model of responding, P(y is observed) = F(alpha y + theta' (1, x, z)).

    The likelihood says little about alpha where ``widened`` includes "responding", and where the fit is
    flagged "weak" or "multimodal". Unless ``widen=False``, the estimates are then averaged over alpha, and
    the intervals and p-values come from the profile likelihood.

    Attributes
    ----------
    mechanism : str
        The function F.
    alpha, alpha_se : float
        The effect of y on responding, and its standard error.
    flags : tuple of str
        Each reason for doubt. ``FLAGS`` explains them.
    maxima : tuple of LocalMaximum
        Every maximum that was found, the highest first.
    ignorable_lr, ignorable_pvalue : float
        The likelihood-ratio test of alpha = 0.
    curvature_pvalue : float
        The test that every curve is a straight line, in which case alpha is hardly identified.
    law : dict
        What was estimated of a widened law of y, such as its "skewness". Empty if the law was not widened.

    Examples
    --------
    >>> import numpy as np
    >>> from simstudy.estimators import fit_nonignorable
    >>> rng = np.random.default_rng(1)
    >>> z = rng.random(2000)
    >>> y = rng.normal(2 * np.sin(2 * np.pi * z))
    >>> y[y + rng.logistic(size=2000) < -1] = np.nan  # alpha is 1
    >>> fit = fit_nonignorable(y, None, z, family="gaussian", mechanism="logistic")
    >>> fit.status, fit.flags, fit.widened, list(fit.form_pvalues)
    ('ok', (), (), ['error_shape', 'error_spread', 'responding'])
    >>> np.round(fit.alpha_conf_int(), 1)
    array([0.8, 1.2])
    """

    mechanism: str
    alpha: float
    alpha_se: float
    flags: tuple[str, ...]
    maxima: tuple[LocalMaximum, ...]
    ignorable_lr: float
    ignorable_pvalue: float
    curvature_pvalue: float
    law: dict[str, float]
    _widening: Widening | None
    _profile: Profile | None

    @property
    def widened(self) -> tuple[str, ...]:
        """The forms that failed their tests and were widened.

        They are among "error_shape", "error_spread", "gamma_law", "dispersion", "zeros" and "responding".
        """
        return self._widening.forms if self._widening else ()

    @property
    def form_pvalues(self) -> dict[str, float]:
        """The p-value of each assumed form that was tested, under the names of ``widened``."""
        return dict(self._widening.pvalues) if self._widening else {}

    @property
    def dispersion(self) -> float | None:
        """The Gaussian errors' SD, the gamma shape, or a widened law's size, correlation or nu."""
        for name in ("sigma", "shape", "size", "correlation", "nu"):
            if name in self.law:
                return self.law[name]
        return super().dispersion

    @property
    def pvalues(self) -> Any:
        """For each coefficient, the two-sided p-value of the hypothesis that it is zero."""
        return self._by_name(self._profile.pvalues()) if self._profile else super().pvalues

    @property
    def response(self) -> WaldFit:
        """theta, with its own ``params``, ``bse`` and ``conf_int()``. Any bends in z are left out."""
        sample = self.design.sample
        names = ("const", *sample.x_names, *sample.Z.names)
        n_bends = self._widening.n_bends if self._widening else 0
        theta = slice(-1 - n_bends - len(names), -1 - n_bends)
        covariance = self.estimates.covariance[theta, theta] * (math.nan if "separation" in self.flags else 1)
        return WaldFit(
            coefficients=self.estimates.values[theta], covariance=covariance, names=names, index=self.index
        )

    def conf_int(self, alpha: float = 0.05) -> Any:
        """Confidence intervals for the intercept and X's coefficients.

        Parameters
        ----------
        alpha : float, default 0.05
            The intervals have the level 1 - alpha.

        Returns
        -------
        ndarray or DataFrame of shape (1 + p, 2)
            The lower and upper limits, one row a coefficient.

        Examples
        --------
        >>> import numpy as np
        >>> from simstudy.estimators import fit_nonignorable
        >>> z, noise, chance = np.random.default_rng(1).normal(size=(3, 1000))
        >>> y = np.where(z**2 + noise > chance, z**2 + noise, np.nan)
        >>> fit = fit_nonignorable(y, None, z, family="gaussian", mechanism="probit")
        >>> fit.conf_int(0.1).round(1)
        array([[1. , 1.1]])
        """
        return (
            self._by_name(self._profile.intervals(alpha)[:-2]) if self._profile else super().conf_int(alpha)
        )

    def mean_conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """A confidence interval for E(Y).

        Parameters
        ----------
        alpha : float, default 0.05
            The interval has the level 1 - alpha.

        Returns
        -------
        tuple of float
            The lower and upper limits. They are NaN unless ``status`` is "ok".

        Examples
        --------
        >>> import numpy as np
        >>> from simstudy.estimators import fit_nonignorable
        >>> z, noise, chance = np.random.default_rng(1).normal(size=(3, 1000))
        >>> y = np.where(z**2 + noise > chance, z**2 + noise, np.nan)
        >>> fit = fit_nonignorable(y, None, z, family="gaussian", mechanism="probit")
        >>> lower, upper = fit.mean_conf_int()
        >>> lower < fit.mean < upper
        True
        """
        if self._profile is None:
            return super().mean_conf_int(alpha)
        lower, upper = self._profile.intervals(alpha)[-2].tolist()
        return lower, upper

    def alpha_conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """A confidence interval for the effect of y on responding.

        Parameters
        ----------
        alpha : float, default 0.05
            The interval has the level 1 - alpha. This is statsmodels' name, and is not the model's alpha.

        Returns
        -------
        tuple of float
            The lower and upper limits. If they come from the profile likelihood, either may be infinite.

        Examples
        --------
        >>> import numpy as np
        >>> from simstudy.estimators import fit_nonignorable
        >>> z, noise, chance = np.random.default_rng(1).normal(size=(3, 1000))
        >>> y = np.where(z**2 + noise > chance, z**2 + noise, np.nan)
        >>> fit = fit_nonignorable(y, None, z, family="gaussian", mechanism="probit")
        >>> lower, upper = fit.alpha_conf_int()
        >>> lower < fit.alpha < upper
        True
        """
        if self._profile is None:
            return wald_interval(self.alpha, self.alpha_se, alpha)
        lower, upper = self._profile.intervals(alpha)[-1].tolist()
        return lower, upper

    def sensitivity(self, alphas: Any = None) -> Sensitivity:
        """Refit with alpha held at each of several values, keeping the knots and whatever was widened.

        Parameters
        ----------
        alphas : array_like, optional
            By default some 60 values span 0 and all that the data support.

        Returns
        -------
        Sensitivity
            The estimates at each alpha, with ``to_frame()`` and ``plot()``.

        Examples
        --------
        >>> import numpy as np
        >>> from simstudy.estimators import fit_nonignorable
        >>> z, noise, chance = np.random.default_rng(1).normal(size=(3, 1000))
        >>> y = np.where(z**2 + noise > chance, z**2 + noise, np.nan)
        >>> fit = fit_nonignorable(y, None, z, family="gaussian", mechanism="probit")
        >>> fit.sensitivity([-1, 0, 1]).mean.round(1)
        array([2.4, 1.4, 1. ])
        """
        if self._widening and self._widening.added:
            model = self._widening.extensions.model(self._widening.added)
        else:
            model = build_model(self.design, response_design(self.design.sample), MECHANISMS[self.mechanism])
        return sensitivity(model, self.mechanism, alphas, self.alpha, self.cov_type == "sandwich")

    def summary(self) -> Summary:
        """Describe the fit: its estimates, which assumed forms were tested, and what cannot be tested.

        Returns
        -------
        str
            Text that shows as text at a prompt and in a notebook.

        Examples
        --------
        >>> import numpy as np
        >>> from simstudy.estimators import fit_nonignorable
        >>> z, noise, chance = np.random.default_rng(1).normal(size=(3, 1000))
        >>> y = np.where(z**2 + noise > chance, z**2 + noise, np.nan)
        >>> fit = fit_nonignorable(y, None, z, family="gaussian", mechanism="probit")
        >>> "Cannot be tested" in fit.summary()
        True
        """
        sections = [
            f"Outcome\n{self.coefficient_table()}",
            f"Responding\n{self.response.coefficient_table()}",
            f"Assumed forms\n{self._forms_text()}",
        ]
        return summary_text(self.title, self._facts(), "\n\n".join(sections))

    def _facts(self) -> dict[str, Any]:
        facts = super()._facts()
        if self.law:
            facts["Widened law of y"] = ", ".join(f"{name} {value:.3g}" for name, value in self.law.items())
        facts |= {
            "Mechanism": self.mechanism,
            "alpha": describe_estimate(self.alpha, self.alpha_se, self.alpha_conf_int()),
            "Test of alpha = 0": f"LR {self.ignorable_lr:.4g}, p = {self.ignorable_pvalue:.3g}",
            "Flags": ", ".join(self.flags) or "none",
        }
        for rank, other in enumerate(self.maxima[1:], start=2):
            facts[f"Maximum {rank}"] = (
                f"llf {other.llf:.4f}, alpha {other.alpha:.4g}, E(Y) {other.mean:.4g} ({other.status})"
            )
        return facts

    def _forms_text(self) -> str:
        family, pvalues = self.design.sample.family_name, self.form_pvalues
        forms = [FORM_OF_BLOCK[block] for block in (*law_blocks(self.design.sample), CUBICS)]
        width, lines = max(len(FORMS[form][0]) for form in forms), []
        for form in forms:
            assumption, replacement = FORMS[form]
            if form not in pvalues:
                verdict = f"not tested, {self._why_untested()}"
            elif form in self.widened:
                verdict = f"p = {pvalues[form]:.2g}, widened to {replacement}"
            elif pvalues[form] < level(form, self.design.sample):
                verdict = f"p = {pvalues[form]:.2g}, kept: the tails are light, which biases little"
            else:
                verdict = f"p = {pvalues[form]:.2g}, kept"
            lines.append(f"{assumption:<{width}}  {verdict}")
        untested = [f"the {self.mechanism} form of F", "that effects add up, and are linear in X"]
        if family == "binomial":
            untested.insert(0, "that y has no extra zeros")
        remarks = [f"Not tested: {'; '.join(untested)}.", _UNTESTABLE]
        return "\n".join([*lines, *(textwrap.fill(remark, 100) for remark in remarks)])

    def _why_untested(self) -> str:
        if self._widening is None:
            return "as alpha was held or widen=False"
        return "as the fit failed" if self.status == "failed" else "as the data are too few"
