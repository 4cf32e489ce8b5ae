"""``fit_nonignorable``: the paper's model, the tests of its forms, and the wider model where they fail."""

import math
from numbers import Real
from typing import Any

from scipy import special

from simstudy.estimators._interface.fits import COV_TYPES
from simstudy.estimators._interface.inputs import require_one_of
from simstudy.estimators.nonignorable.densities.mechanisms import MECHANISMS
from simstudy.estimators.nonignorable.design import Design, response_design
from simstudy.estimators.nonignorable.flags import curvature_pvalue, raised_flags, warn_about
from simstudy.estimators.nonignorable.inference import ModelEstimates, estimate
from simstudy.estimators.nonignorable.outcome_results import outcome_fields
from simstudy.estimators.nonignorable.results import LocalMaximum, NonignorableFit
from simstudy.estimators.nonignorable.sample import read
from simstudy.estimators.nonignorable.search.knots import Candidates, Solved, bic, by_bic, by_tracking
from simstudy.estimators.nonignorable.search.scan import Model, build_model, hold, maxima, profile
from simstudy.estimators.nonignorable.sensitivity import require_reachable
from simstudy.estimators.nonignorable.widening.profile import Averaged, average_if_vague, fit_with_bends
from simstudy.estimators.nonignorable.widening.selection import choose_forms


def fit_nonignorable(
    y: Any,
    X: Any,
    Z: Any,
    *,
    family: str,
    mechanism: str,
    n_knots: int | None = None,
    degree: int = 3,
    link: str | None = None,
    trials: Any = None,
    size: float | None = None,
    alpha: float | None = None,
    sign: int | None = None,
    scan: bool = True,
    widen: bool = True,
    cov_type: str = "sandwich",
) -> NonignorableFit:
    """Fit an additive partial linear model to a y whose chance of being observed depends on y itself.

        link(E(Y | x, z)) = beta' (1, x) + sum_k g_k(z_k),   P(y is observed) = F(alpha y + theta' (1, x, z))

    The model is that of Du, Li and Cui. Only its assumed forms identify alpha. So the fit tests those that
    can be tested, and widens the model where they fail. ``summary()`` says which, and what is still assumed.

    Parameters
    ----------
    y : array_like of shape (n,)
        The response, with NaN where it is missing.
    X : array_like or DataFrame of shape (n, p), or None
        Covariates with linear effects, seen in every row. Categories and text become dummies.
    Z : array_like or DataFrame of shape (n, d)
        Covariates with smooth effects, seen in every row.
    family : {"gaussian", "bernoulli", "binomial", "poisson", "negative_binomial", "gamma"}
        The law of y. The last three have the log link.
    mechanism : {"logistic", "probit", "cloglog"}
        The function F.
    n_knots : int, optional
        The interior knots of each spline, at quantiles. By default BIC chooses from 0 to n^(1/4).
    degree : int, default 3
        The splines' degree, from 1 to 5.
    link : {"logit", "probit", "cloglog"}, optional
        The link of a Bernoulli or binomial y. The default is the logit.
    trials : int or array_like of shape (n,), optional
        The binomial's trials, for the non-respondents too.
    size : float, optional
        The negative binomial's size k, where the variance is mu + mu^2 / k.
    alpha : float, optional
        Hold alpha at this value. The forms then need not identify it, and are not tested.
    sign : {1, -1}, optional
        Restrict alpha to this sign, and make its test one-sided.
    scan : bool, default True
        False runs Newton's method from alpha = 0 only. That is faster, and can miss the highest maximum.
    widen : bool, default True
        False fits the paper's model as it stands: it tests none of the forms, and always reports the highest
        maximum with Wald's intervals.
    cov_type : {"sandwich", "model"}, default "sandwich"
        "model" inverts the observed information.

    Returns
    -------
    NonignorableFit
        The coefficients, the curves, alpha and E(Y), with their intervals.

    Raises
    ------
    ValueError
        If y is outside its family's support or never missing, a covariate is missing, or a coefficient is
        not identified.

    Warns
    -----
    IdentificationWarning
        For each of the fit's ``flags``, and if its ``status`` is not "ok".

    Examples
    --------
    Low values go missing, and the errors are skewed. E(Y) is 0.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> z = rng.random(2000)
    >>> y = 2 * np.sin(2 * np.pi * z) + rng.gamma(4, 0.5, 2000) - 2
    >>> y[y + rng.logistic(size=2000) < -1] = np.nan
    >>> fit = fit_nonignorable(y, None, z, family="gaussian", mechanism="logistic")
    >>> fit.widened
    ('error_shape',)
    >>> np.round([np.nanmean(y), *fit.mean_conf_int()], 1)
    array([ 0.8, -0.1,  0.1])
    """
    require_one_of("mechanism", mechanism, MECHANISMS)
    require_one_of("cov_type", cov_type, COV_TYPES)
    sample, responding = read(y, X, Z, family, link, trials, size), MECHANISMS[mechanism]
    if len(sample.y) == sample.n:
        raise ValueError("no y is missing (NaN), so responding cannot be modelled; use fit_full_data")
    _check_restrictions(alpha, sign, sample.spread)
    candidates = Candidates.of(sample, n_knots, degree, n_response=len(sample.x) + len(sample.z) + 2)
    first_design, response = candidates.first(), response_design(sample)
    is_held, sandwich = alpha is not None, cov_type == "sandwich"

    def search(model: Model) -> Solved:
        if alpha is not None:
            return model, list(hold(model, [alpha * sample.spread]))
        return model, maxima(model, profile(model, sign) if scan else [], sign)

    def solve(design: Design) -> Solved:
        return search(build_model(design, response, responding))

    solved = solve(first_design)
    if n_knots is None:
        tracked = None if is_held else by_tracking(candidates, solve, solved, response, responding)
        solved = tracked or by_bic(candidates, solve, solved)
    curvature = curvature_pvalue(solved[0])

    widening = averaged = None
    if widen and not is_held:
        widening, solved = choose_forms(solved, mechanism, search)
        if "responding" in widening.forms:
            solved, averaged = fit_with_bends(widening, solved, sign, sandwich)
        elif scan:
            averaged = average_if_vague(solved, responding, sign, sandwich)

    model, (best, *_) = solved
    at_best = estimate(model.design, model.response, model.likelihood, best, sandwich)
    estimates, reported = (averaged.estimates, averaged.best) if averaged else (at_best, best)
    law = widening.extensions.describe_law(reported.point.parameters, widening.added) if widening else {}
    flags = raised_flags(solved, averaged, responding, law, curvature > 0.01, is_held)
    warn_about(reported, flags, widening.forms if widening else (), stacklevel=3)
    is_tested = not is_held and reported.status != "failed"
    ratio, pvalue = _test_of_ignorability(solved, averaged, sign) if is_tested else (math.nan, math.nan)
    return NonignorableFit(
        title="Additive model, y missing not at random",
        llf=best.point.llf,
        bic=bic(best.point, sample.n) - (math.log(sample.n) if is_held else 0.0),
        status=reported.status,
        cov_type=cov_type,
        mechanism=mechanism,
        alpha=estimates.values.item(-1) if alpha is None else float(alpha),
        alpha_se=math.nan if is_held else math.sqrt(estimates.covariance[-1, -1]),
        flags=flags,
        maxima=_local_maxima(solved, at_best),
        ignorable_lr=ratio,
        ignorable_pvalue=pvalue,
        curvature_pvalue=curvature,
        law=law,
        _widening=widening,
        _profile=averaged.profile if averaged else None,
        **outcome_fields(model.design, estimates),
    )


def _check_restrictions(alpha: float | None, sign: int | None, spread: float) -> None:
    if sign not in (None, 1, -1):
        raise ValueError(f"sign must be 1, -1 or None, not {sign!r}")
    if alpha is None:
        return
    if sign is not None:
        raise ValueError("give alpha or its sign, not both")
    if not isinstance(alpha, Real):
        raise ValueError(f"alpha must be one number, not {alpha!r}; for several, use the fit's sensitivity()")
    require_reachable(alpha, spread)


def _test_of_ignorability(solved: Solved, averaged: Averaged | None, sign: int | None) -> tuple[float, float]:
    """The likelihood ratio of alpha = 0, and its p-value."""
    model, (best, *_) = solved
    ratio = averaged.ignorable_ratio if averaged else model.ignorable_ratio(best)
    pvalue = float(special.chdtrc(1, ratio))
    if sign is not None:
        pvalue = pvalue / 2 if best.alpha else 1.0  # under the null, half of all samples end at 0
    return ratio, pvalue


def _local_maxima(solved: Solved, at_best: ModelEstimates) -> tuple[LocalMaximum, ...]:
    model, (best, *others) = solved
    found = [(best, at_best)]
    for other in others:
        if other.status != "failed":  # an ascent that stalled below the best is no maximum
            found.append((other, estimate(model.design, model.response, model.likelihood, other, False)))
    return tuple(LocalMaximum(top.point.llf, at.values.item(-1), at.mean, top.status) for top, at in found)
