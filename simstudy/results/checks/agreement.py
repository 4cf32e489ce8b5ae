"""Whether two independent simulations of one quantity agree. ``docs/published.md`` has the rule."""

from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from simstudy.measures.record import Measure

# Of a whole check, however many cells it has. It is the chance that a normal variable exceeds 3 either way.
FALSE_ALARM_RATE = 2 * NormalDist().cdf(-3)
# With fewer replications the Monte Carlo error is itself too noisy to reject by.
FEWEST_REPS = 50
# Agreement with an exact value counts from this many replications, which fix a 95% coverage to within 0.7%.
REPS_FOR_EXACT = 1000
# A gap from an exact value below this share of it is rounding noise.
_NOISE = 1e-9


class Simulated(NamedTuple):
    """A measure's value from ``reps`` replications, as numbers or arrays. An unknown ``mcse`` is None."""

    value: Any
    mcse: Any
    reps: Any


def z_limit(comparisons: int, reps: Any = None) -> Any:
    """The largest z that agrees, by Bonferroni's rule. It is a little wider for an error from few ``reps``.

    >>> [round(float(z), 2) for z in (z_limit(1), z_limit(200), z_limit(200, reps=50))]
    [3.0, 4.35, 4.84]
    """
    normal = -NormalDist().inv_cdf(FALSE_ALARM_RATE / 2 / max(comparisons, 1))
    if reps is None:
        return normal
    # A close approximation of Student's quantile, which spares every run the import of scipy.special.
    degrees = np.maximum(reps - 1, 1)
    return np.sqrt(degrees * np.expm1(normal**2 / (degrees - 0.5)))


def z_limit_for(measure: Measure, ours: Simulated, comparisons: int) -> Any:
    """The largest z that agrees, for a run that is judged against a given value."""
    # The error of a share is not estimated from the spread, so few replications do not widen its limit.
    return z_limit(comparisons, None if measure.is_share else ours.reps)


def z_score(measure: Measure, ours: Simulated, theirs: Simulated, unit: float = 0.0) -> Any:
    """Our value less theirs, over the error of that difference. Theirs was rounded to a multiple of ``unit``.

    An error that they do not give is taken as ours at their number of replications.
    """
    difference = np.subtract(ours.value, theirs.value)
    with np.errstate(all="ignore"):
        if theirs.mcse is not None:
            variance = np.square(ours.mcse) + np.square(theirs.mcse)
        else:
            variance = np.square(ours.mcse) * (1 + ours.reps / theirs.reps)
        if measure.is_share:
            variance = np.fmax(variance, _variance_of_shares(ours, theirs))
        elif measure.is_positive and theirs.mcse is None:
            variance = variance * _log_scale_factor(ours.value, np.maximum(theirs.value, unit / 2)) ** 2
        return np.where(difference == 0, 0.0, difference / np.sqrt(variance + unit**2 / 12))


def z_from_exact(measure: Measure, ours: Simulated, exact: float, unit: float = 0.0) -> Any:
    """Our value less the nearest one that rounds to ``exact``, over our own error.

    The rounding is all of their error, and it has a bound, so it is not treated as a normal variable.
    """
    reach = max(unit / 2, _NOISE * abs(exact))
    nearest = np.clip(ours.value, exact - reach, exact + reach)
    difference = np.subtract(ours.value, nearest)
    with np.errstate(all="ignore"):
        variance = np.square(ours.mcse)
        if measure.is_share:
            by_score = nearest * (1 - nearest) / ours.reps
            variance = np.maximum(by_score, _variance_by_likelihood(difference, _deviance(ours, nearest)))
        elif measure.is_positive:
            variance = variance * _log_scale_factor(ours.value, nearest) ** 2
        return np.where(difference == 0, 0.0, difference / np.sqrt(variance))


def _log_scale_factor(ours: Any, theirs: Any) -> Any:
    """Multiplies our error so that z compares the logarithms.

    The error of an MSE grows with its value. Without this, a value that is low by chance would also get too
    small an error, and a large table would fail several times too often.
    """
    excess = theirs / ours - 1
    factor = excess / np.log1p(excess)
    return np.where(np.isfinite(factor) & (factor > 0), factor, 1.0)


def _variance_of_shares(ours: Simulated, theirs: Simulated) -> Any:
    """Of the difference: the larger of those that the score test and the likelihood ratio test imply.

    A share near 0 or 1 has next to no error of its own, and there each test alone rejects too often.
    """
    pooled = np.divide(ours.value * ours.reps + theirs.value * theirs.reps, ours.reps + theirs.reps)
    by_score = pooled * (1 - pooled) * (1 / ours.reps + 1 / theirs.reps)
    deviance = _deviance(ours, pooled) + _deviance(theirs, pooled)
    return np.maximum(by_score, _variance_by_likelihood(ours.value - theirs.value, deviance))


def _deviance(run: Simulated, chance: Any) -> Any:
    """The likelihood ratio statistic of a run's share against this chance."""
    deviance = 0.0
    for share, expected in ((run.value, chance), (1 - run.value, 1 - chance)):
        deviance += 2 * run.reps * np.where(share > 0, share * np.log(share / expected), 0)
    return deviance


def _variance_by_likelihood(difference: Any, deviance: Any) -> Any:
    return np.where(deviance > 1, difference**2 / deviance, 0)
