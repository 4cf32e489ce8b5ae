"""Designs for the estimator of Du, Li and Cui. They are ours, and replicate none of the paper's tables.

x1 ~ U(-1, 1), x2 ~ Bernoulli(0.5) and z1, z2 ~ U(0, 1) are independent, and

    eta = beta' (1, x) + amplitude (sin(2 pi waves z1) + 8 (z2 - 0.5)^2 - 2/3)
    P(y is seen) = F(intercept + scale (alpha y + theta' (x, z) + response_curve bend(z)))

The bend is sin(2 pi z1) unless a case names another.
"""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

import simstudy as ss
from simstudy.estimators import nonignorable as model

Array = NDArray[np.float64]

_CDF = {"logistic": special.expit, "probit": special.ndtr, "cloglog": lambda t: -np.expm1(-np.exp(t))}
_INVERSE_LINK = {"gaussian": np.asarray, "bernoulli": special.expit, "poisson": np.exp, "gamma": np.exp}

_BENDS = {
    "sine": lambda z1, z2: np.sin(2 * np.pi * z1),
    "parabola": lambda z1, z2: 8 * (z2 - 0.5) ** 2 - 2 / 3,
    "kink": lambda z1, z2: 6 * np.abs(z1 - 0.3) - 1.74,
    "step": lambda z1, z2: np.where(z2 > 0.75, 1.5, -0.5),
}

# The curves are scored inside the range of z, where no fit extrapolates.
_AT = np.linspace(0.025, 0.975, 20)


@dataclass(frozen=True)
class StandardGamma:
    """A gamma law moved and scaled to mean 0 and variance 1.

    Parameters
    ----------
    shape : float
        The skewness is 2 / sqrt(shape).
    sign : {1, -1}, default 1
        -1 mirrors the law, so that its long tail is on the left.

    Examples
    --------
    >>> float(StandardGamma(4).rvs(100_000, random_state=0).std().round(2))
    1.0
    """

    shape: float
    sign: int = 1

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        """Draw ``size`` values, as a frozen law of SciPy's does."""
        draws = np.random.default_rng(random_state).gamma(self.shape, size=size)
        return self.sign * (draws - self.shape) / math.sqrt(self.shape)


@dataclass(frozen=True, kw_only=True)
class Population:
    """The constants above.

    ``error`` is the Gaussian family's error law, whose log scale has the slopes ``spread`` in (x1, eta).
    ``shape`` is the gamma family's, and ``is_lognormal`` replaces that law with one of the same variance.
    The gamma's log coefficient of variation has the slopes ``spread`` too. ``overdispersion`` gives the
    Poisson family the variance mu + that mu^2, ``underdispersion`` takes about that share of its variance
    away, and ``extra_zeros`` is the share of counts that are 0 for another reason. With ``trials``, y counts
    Bernoulli trials that have this ``correlation``.
    """

    family: str
    mechanism: str
    beta: Sequence[float]
    amplitude: float
    alpha: float
    theta: Sequence[float]
    intercept: Mapping[str, float]  # by mechanism, as is scale
    scale: Mapping[str, float]
    waves: float = 1.0
    response_curve: float = 0.0
    bend: str = "sine"
    error: Any = None
    spread: Sequence[float] = (0.0, 0.0)
    shape: float = 1.0
    is_lognormal: bool = False
    overdispersion: float = 0.0
    underdispersion: float = 0.0
    extra_zeros: float = 0.0
    trials: int | None = None
    correlation: float = 0.0


@dataclass(frozen=True)
class Data:
    """``y`` has NaN where it is missing. ``complete_y`` serves the full-data fit, and the rest the truth."""

    y: Array
    X: Array
    Z: Array
    family: str
    mechanism: str
    complete_y: Array
    truths: dict[str, Any]
    trials: int | None = None


def _curves(z1: Array, z2: Array, amplitude: float, waves: float) -> tuple[Array, Array]:
    return amplitude * np.sin(2 * np.pi * waves * z1), amplitude * (8 * (z2 - 0.5) ** 2 - 2 / 3)


@cache
def _mean_of_y(family: str, beta: tuple[float, ...], amplitude: float, waves: float) -> float:
    """By Gauss-Legendre quadrature in x1, z1 and z2."""
    nodes, weights = np.polynomial.legendre.leggauss(32 + math.ceil(32 * abs(waves)))
    g1, g2 = _curves((nodes + 1) / 2, (nodes + 1) / 2, amplitude, waves)
    eta = beta[0] + beta[1] * nodes[:, None, None] + g1[:, None] + g2
    given_x1_z = (_INVERSE_LINK[family](eta) + _INVERSE_LINK[family](eta + beta[2])) / 2
    return float(given_x1_z @ weights @ weights @ weights / 8)


def _draw_y(rng: np.random.Generator, population: Population, mean: Array, x1: Array) -> Array:
    if population.family == "gaussian":
        scale = np.exp(population.spread[0] * x1 + population.spread[1] * mean)
        return mean + scale * population.error.rvs(size=len(mean), random_state=rng)
    if population.extra_zeros:
        mean = mean * (rng.random(len(mean)) >= population.extra_zeros) / (1 - population.extra_zeros)
    if population.overdispersion:
        mean = rng.gamma(1 / population.overdispersion, mean * population.overdispersion)
    if population.underdispersion:
        trials = np.ceil(mean / population.underdispersion).astype(int)
        return rng.binomial(trials, mean / trials).astype(float)
    if population.correlation:
        size = 1 / population.correlation - 1
        mean = rng.beta(size * mean, size * (1 - mean))
    if population.is_lognormal:
        variance = math.log1p(1 / population.shape)
        return mean * rng.lognormal(-variance / 2, math.sqrt(variance), len(mean))
    if population.family == "gamma":
        log_variation = population.spread[0] * x1 + population.spread[1] * np.log(mean)
        shape = population.shape * np.exp(-2 * log_variation)
        return rng.gamma(shape, mean / shape)
    if population.family == "poisson":
        return rng.poisson(mean).astype(float)
    return rng.binomial(population.trials or 1, mean).astype(float)


def draw(
    rng: np.random.Generator,
    n: int,
    family: str,
    mechanism: str,
    families: Mapping[str, Mapping[str, Any]],
    shared: Mapping[str, Any],
    waves: float = 1.0,
) -> Data:
    """Draw one sample of the design.

    Parameters
    ----------
    rng : numpy.random.Generator
    n : int
        The number of rows.
    family, mechanism : str
        The law of y, and the function F.
    families, shared : dict
        The fields of ``Population``: those of each family, and those that all have in common.
    waves : float, default 1
        The number of periods of the sine in the outcome.

    Returns
    -------
    Data

    Examples
    --------
    >>> shared = {"theta": [0] * 4, "scale": {"probit": 1}, "intercept": {"probit": 1}}
    >>> families = {"poisson": {"beta": [1, 0, 0], "amplitude": 0, "alpha": -0.2}}
    >>> round(draw(np.random.default_rng(0), 100, "poisson", "probit", families, shared).truths["mean"], 3)
    2.718
    """
    for name, level, known in (("family", family, _INVERSE_LINK), ("mechanism", mechanism, _CDF)):
        if level not in known:
            raise ValueError(f"this design's {name} must be one of {', '.join(known)}, not {level!r}")
    at = Population(family=family, mechanism=mechanism, waves=waves, **{**shared, **families[family]})
    X, Z = np.column_stack([rng.uniform(-1, 1, n), rng.binomial(1, 0.5, n)]), rng.random((n, 2))
    g1, g2 = _curves(Z[:, 0], Z[:, 1], at.amplitude, waves)
    y = _draw_y(rng, at, _INVERSE_LINK[family](at.beta[0] + X @ np.asarray(at.beta[1:]) + g1 + g2), X[:, 0])
    t = at.alpha * y + np.hstack([X, Z]) @ np.asarray(at.theta) + at.response_curve * _BENDS[at.bend](*Z.T)
    seen = rng.random(n) < _CDF[mechanism](at.intercept[mechanism] + at.scale[mechanism] * t)

    on_grid = _curves(_AT, _AT, at.amplitude, waves)
    truths = {
        "b1": at.beta[1],
        "b2": at.beta[2],
        "alpha": at.scale[mechanism] * at.alpha,
        "mean": (at.trials or 1) * _mean_of_y(family, tuple(at.beta), at.amplitude, waves),
        # A fit centres its curves on its own sample.
        "g1": ss.Curve(on_grid[0] - g1.mean(), at=_AT),
        "g2": ss.Curve(on_grid[1] - g2.mean(), at=_AT),
    }
    fitted_family = "binomial" if at.trials else family
    return Data(np.where(seen, y, np.nan), X, Z, fitted_family, mechanism, y, truths, at.trials)


def draw_case(
    rng: np.random.Generator,
    case: Mapping[str, Any],
    families: Mapping[str, Mapping[str, Any]],
    shared: Mapping[str, Any],
) -> Data:
    """A case gives ``n``, ``family``, the true ``mechanism``, and the constants that it changes."""
    changes = dict(case)
    n, family, mechanism = changes.pop("n"), changes.pop("family"), changes.pop("mechanism")
    waves = changes.pop("waves", 1.0)
    return draw(rng, n, family, mechanism, {family: {**families[family], **changes}}, shared, waves)


def truth(data: Data) -> dict[str, Any]:
    """The slopes, alpha, E(Y) and the two curves."""
    return data.truths


def truth_of_case(data: Data, case: Mapping[str, Any], fitted_mechanism: str) -> dict[str, Any]:
    """Under another mechanism alpha is on another scale, and is not scored."""
    return data.truths | ({} if case["mechanism"] == fitted_mechanism else {"alpha": None})


def wrong_sign(estimates: Mapping[str, Any], truths: Mapping[str, Any]) -> float | None:
    """1 if the estimate of alpha has the wrong sign, and None if alpha is 0 or is not scored."""
    return float(estimates["alpha"] * truths["alpha"] < 0) if truths["alpha"] else None


def nonignorable(data: Data, mechanism: str, n_knots: int | None) -> dict[str, Any]:
    """The paper's model as it stands, with the share of each flag in ``info``."""
    fit = _quietly(model.fit_nonignorable, data.y, data, mechanism=mechanism, n_knots=n_knots, widen=False)
    returned = _estimates(fit)
    alpha = fit.alpha if fit.status == "ok" else math.nan
    returned["alpha"] = ss.Estimate(alpha, se=fit.alpha_se, p=fit.ignorable_pvalue)
    returned["info"] |= {flag: flag in fit.flags for flag in model.FLAGS}
    returned["info"] |= {"warned": bool(fit.flags) or fit.status != "ok", "missing": fit.n_missing / fit.nobs}
    return returned


def by_default(data: Data, widen: bool) -> dict[str, Any]:
    """The default fit under the true mechanism, with its own intervals and the forms that it widened."""
    fit = _quietly(model.fit_nonignorable, data.y, data, mechanism=data.mechanism, widen=widen)
    kept, limits = 1.0 if fit.status == "ok" else math.nan, fit.conf_int()
    return {
        "b1": ss.Estimate(kept * fit.params[1], se=fit.bse[1], ci=tuple(limits[1])),
        "b2": ss.Estimate(kept * fit.params[2], se=fit.bse[2], ci=tuple(limits[2])),
        "mean": ss.Estimate(kept * fit.mean, se=fit.mean_se, ci=fit.mean_conf_int()),
        "info": {form: form in fit.widened for form in model.FORMS},
    }


def truth_of_means(data: Data) -> dict[str, Any]:
    """The estimands of ``by_default``: the two slopes and E(Y)."""
    return {name: data.truths[name] for name in ("b1", "b2", "mean")}


def full_data(data: Data, n_knots: int | None) -> dict[str, Any]:
    """The fit to y before any of it went missing."""
    return _estimates(_quietly(model.fit_full_data, data.complete_y, data, n_knots=n_knots))


def complete_case(data: Data, n_knots: int | None) -> dict[str, Any]:
    """The fit to the respondents, with their mean for E(Y)."""
    return _estimates(_quietly(model.fit_complete_case, data.y, data, n_knots=n_knots))


def ignorable(data: Data, n_knots: int | None) -> dict[str, Any]:
    """The fit to the respondents, averaged over all rows."""
    return _estimates(_quietly(model.fit_ignorable, data.y, data, n_knots=n_knots))


def _quietly(fit: Callable[..., Any], y: Array, data: Data, **options: Any) -> Any:
    """The grid counts each flag and status, so their warnings would only repeat it."""
    with warnings.catch_warnings(action="ignore", category=model.IdentificationWarning):
        return fit(y, data.X, data.Z, family=data.family, trials=data.trials, **options)


def _estimates(fit: model.OutcomeFit) -> dict[str, Any]:
    """A boundary has no estimate to score. It counts as a failed fit, and ``info`` tells the two apart."""
    kept = 1.0 if fit.status == "ok" else math.nan
    params, errors, curves = kept * fit.params, fit.bse, kept * fit.curves(np.column_stack([_AT, _AT]))
    return {
        "b1": ss.Estimate(params[1], se=errors[1]),
        "b2": ss.Estimate(params[2], se=errors[2]),
        "mean": ss.Estimate(kept * fit.mean, se=fit.mean_se),
        "g1": curves[:, 0],
        "g2": curves[:, 1],
        "info": {
            "boundary": fit.status == "boundary",
            "failed": fit.status == "failed",
            "knots": fit.n_knots,
        },
    }
