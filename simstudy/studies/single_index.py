"""Studies of the single-index M-estimator of Zou and Zhu (2014). The designs are ours, not the paper's."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import simstudy as ss
from simstudy.estimators.single_index import SingleIndexFit, fit_single_index, single_index_search
from simstudy.studies.error_laws import ErrorLaw
from simstudy.studies.ridge_models import Sample, degrees_between, require_converged, root_ase, unit

Link = Callable[[np.ndarray], np.ndarray]


def draw(
    rng: np.random.Generator,
    n: int,
    error: ErrorLaw,
    link: Link,
    beta: Sequence[float],
    x_range: Sequence[float],
    sigma: float,
) -> Sample:
    """y = link(x'beta) + sigma e, with beta scaled to length 1 and x uniform on a cube."""
    X = rng.uniform(x_range[0], x_range[1], (n, len(beta)))
    mean = link(X @ unit(beta))
    return Sample(mean + sigma * error.rvs(n, random_state=rng), X, mean, unit(beta)[None])


def truth(
    link: Link, beta: Sequence[float], link_at: Sequence[float], scores: Sequence[str]
) -> dict[str, Any]:
    """``link_at`` is the first point, the last and their number. Each of ``scores`` is ideally 0."""
    at = np.linspace(link_at[0], link_at[1], int(link_at[2]))
    return {"beta": unit(beta), "link": ss.Curve(link, at=at), **dict.fromkeys(scores, 0.0)}


def angle(estimates: Mapping[str, Any], truths: Mapping[str, Any]) -> float:
    return degrees_between(estimates["beta"], truths["beta"])


def m_estimate(
    data: Sample, loss: str, n_knots: int | None = None, cov_type: str = "model"
) -> dict[str, Any]:
    return _scored(fit_single_index(data.y, data.X, loss=loss, n_knots=n_knots, cov_type=cov_type), data)


@ss.batched
def by_knots(data: Sample, n_knots: np.ndarray, loss: str) -> list[dict[str, Any]]:
    """One search and pilot fit serve every number of knots."""
    search = single_index_search(data.y, data.X)
    return [_scored(search.fit(loss=loss, n_knots=count), data) for count in n_knots]


def from_start(data: Sample, loss: str, start: str, wrong_beyond: float) -> dict[str, Any]:
    """A fit from the "search" or from the "ols" slopes.

    It is in a wrong optimum if over ``wrong_beyond`` degrees from the fit started at the true beta.
    """
    if start not in ("search", "ols"):
        raise ValueError(f"start must be 'search' or 'ols', not {start!r}")
    slopes = None if start == "search" else np.linalg.lstsq(data.X - data.X.mean(axis=0), data.y)[0]
    fit = fit_single_index(data.y, data.X, loss=loss, start=slopes)
    oracle = fit_single_index(data.y, data.X, loss=loss, start=data.directions[0])
    return _scored(fit, data) | {
        "wrong_optimum": float(degrees_between(fit.params, oracle.params) > wrong_beyond)
    }


def _scored(fit: SingleIndexFit, data: Sample) -> dict[str, Any]:
    require_converged(fit)
    # (beta, g(u)) and (-beta, g(-u)) are one model. Any sign rule is unstable somewhere, and a flip would
    # pass for bias, so take the sign nearer the truth.
    sign = 1.0 if fit.params @ data.directions[0] >= 0 else -1.0
    return {
        "beta": ss.Estimate(sign * fit.params, se=fit.bse),
        "link": lambda u: fit.link(sign * u),
        "root_ase": root_ase(fit.fittedvalues, data.mean),
        "info": {"n_knots": fit.n_knots},
    }
