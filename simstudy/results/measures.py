"""Performance measures and their Monte Carlo standard errors. ``docs/measures.md`` has the formulas.

Every function reduces the last axis, the replications, over those that a boolean mask keeps.
"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from simstudy.results.replications import Draws
from simstudy.store.chunk import MISSING, OK

Array = np.ndarray
_Z95 = NormalDist().inv_cdf(0.975)


class Measured(NamedTuple):
    value: Array
    mcse: Array


class Sample:
    """The replications that a mask keeps. Results keep the last axis, with length 1."""

    def __init__(self, mask: Array) -> None:
        self.mask = mask
        self.is_complete = bool(mask.all())
        self.size = mask.sum(axis=-1, keepdims=True)

    def kept(self, x: Array) -> Array:
        return x if self.is_complete else np.where(self.mask, x, 0)

    def mean(self, x: Array) -> Array:
        return self.kept(x).sum(axis=-1, keepdims=True) / self.size

    def variance(self, x: Array, mean: Array | None = None) -> Array:
        deviation = self.kept(x - (self.mean(x) if mean is None else mean))
        deviation *= deviation
        return deviation.sum(axis=-1, keepdims=True) / np.maximum(self.size - 1, 0)

    def se(self, x: Array, mean: Array | None = None) -> Array:
        return np.sqrt(self.variance(x, mean) / self.size)

    def average(self, x: Array) -> Measured:
        mean = self.mean(x)
        return Measured(mean, self.se(x, mean))

    def share(self, event: Array) -> Measured:
        p = (event & self.mask).sum(axis=-1, keepdims=True) / self.size
        return Measured(p, np.sqrt(p * (1 - p) / self.size))

    def median(self, x: Array) -> Measured:
        """The error is from the order statistics that bound the median's 95% interval."""
        ordered = np.sort(x if self.is_complete else np.where(self.mask, x, np.nan), axis=-1)
        last = np.maximum(self.size - 1, 0)

        def at(position: Array) -> Array:
            below = np.floor(position).astype(int)
            low = np.take_along_axis(ordered, below, axis=-1)
            high = np.take_along_axis(ordered, np.minimum(below + 1, last), axis=-1)
            return low + (position - below) * (high - low)

        reach = np.minimum(_Z95 * np.sqrt(self.size), last) / 2
        slope = (at(last / 2 + reach) - at(last / 2 - reach)) / (2 * reach)
        return Measured(at(last / 2), slope * np.sqrt(self.size) / 2)


def _root(square: Measured) -> Measured:
    root = np.sqrt(square.value)
    return Measured(root, np.where(square.mcse == 0, 0, square.mcse / (2 * root)))


def measure(draws: Draws, level: float) -> dict[str, Array]:
    """Each measure, its ``_mcse`` twin and the counts, as arrays that broadcast to (points, entries).

    ``draws`` may carry the reference's estimates as ``reference``, and a mask of replications as ``keep``.
    """
    found = {}
    with np.errstate(all="ignore"):
        for name, result in _measures(draws, level):
            if isinstance(result, Measured):
                found[name], found[f"{name}_mcse"] = result.value[..., 0], result.mcse[..., 0]
            else:
                found[name] = result[..., 0]
    return found


def usable(draws: Draws) -> Array:
    is_ok = draws["status"] == OK
    return is_ok if draws.get("keep") is None else is_ok & draws["keep"]


def _measures(draws: Draws, level: float) -> Iterator[tuple[str, Any]]:
    status, estimate, truth = draws["status"], draws["estimate"], draws["truth"]
    is_ok = usable(draws)
    yield "n_ok", Sample(is_ok).size
    yield "n_failed", Sample((status != OK) & (status < MISSING)).size
    yield "n_missing", Sample(status == MISSING).size
    was_run = status < MISSING
    if (warning := draws.get("warning")) is not None:
        yield "n_warned", Sample(was_run & (warning >= 0)).size
    for name, values in draws.arrays.items():
        if name == "seconds" or name.startswith("info_"):
            average = Sample(~np.isnan(values)).average(values)
            yield name, Measured(*(np.where(was_run.any(-1, keepdims=True), x, np.nan) for x in average))

    sample = Sample(is_ok & ~np.isnan(estimate))  # a pure test is usable, but has no value
    mean = sample.average(estimate)
    yield "mean_estimate", mean
    yield from _error_measures(sample, estimate - truth, truth)
    expected = _expected(sample, mean.value, truth)
    yield from _spread_measures(sample, (estimate - expected) ** 2, draws.get("se"))
    yield from _interval_measures(draws, is_ok, expected, level)
    if (reference := draws.get("reference")) is not None:
        yield from _ratios(Sample(sample.mask & ~np.isnan(reference)), estimate, reference, truth)


def _expected(sample: Sample, mean: Array, truth: Array) -> Array:
    """What the estimates spread about: their mean, which moves with a truth that depends on the data."""
    return mean if truth.shape[-1] == 1 else mean + np.nan_to_num(truth - sample.mean(truth))


def _error_measures(sample: Sample, error: Array, truth: Array) -> Iterator[tuple[str, Any]]:
    yield "truth", truth if truth.shape[-1] == 1 else sample.mean(truth)
    yield "bias", sample.average(error)
    yield "relative_bias", sample.average(error / np.where(truth == 0, np.nan, truth))
    mse = sample.average(error**2)
    yield "mse", mse
    yield "rmse", _root(mse)
    yield "median_abs_error", sample.median(np.abs(error))


def _spread_measures(sample: Sample, squared_deviation: Array, se: Array | None) -> Iterator[tuple[str, Any]]:
    mean_square = sample.average(squared_deviation)
    variance = mean_square.value * sample.size / (sample.size - 1)
    empirical_se = _root(Measured(variance, mean_square.mcse))
    yield "empirical_se", empirical_se
    if se is None:
        return
    with_se = Sample(sample.mask & np.isfinite(se))
    model_variance = with_se.average(se**2)
    model_se = _root(model_variance)
    yield "n_se", with_se.size
    yield "model_se", model_se
    # Where some fits have no SE, the others carry its whole influence.
    influence = with_se.kept(se**2 / model_variance.value - 1) * (sample.size / with_se.size)
    influence -= squared_deviation / variance
    ratio = model_se.value / empirical_se.value
    yield "se_ratio", Measured(ratio, ratio * sample.se(influence) / 2)


def intervals(draws: Draws, level: float) -> tuple[Array, Array] | None:
    """A given interval if it is at this level, or else one from the SE; NaN where there is neither."""
    lower = upper = None
    if (se := draws.get("se")) is not None:
        half_width = _critical_value(level, draws.get("df")) * np.where(np.isfinite(se), se, np.nan)
        lower, upper = draws["estimate"] - half_width, draws["estimate"] + half_width
    if draws.get("lower") is not None:
        # Also where its limits are NaN: a failed bootstrap interval is not to be scored as a Wald one.
        is_given = np.abs(draws["level"] - level) < 1e-9
        lower = np.where(is_given, draws["lower"], np.nan if lower is None else lower)
        upper = np.where(is_given, draws["upper"], np.nan if upper is None else upper)
    return None if lower is None or upper is None else (lower, upper)


def _critical_value(level: float, df: Array | None) -> Any:
    normal = NormalDist().inv_cdf((1 + level) / 2)
    if df is None:
        return normal
    from scipy.special import stdtrit  # a quarter of a second, which most studies need not pay

    distinct, position = np.unique(df, return_inverse=True)
    return np.where(np.isfinite(distinct), stdtrit(distinct, (1 + level) / 2), normal)[
        position.reshape(df.shape)
    ]


def _interval_measures(draws: Draws, is_ok: Array, mean: Array, level: float) -> Iterator[tuple[str, Any]]:
    tested = rejects = np.zeros_like(is_ok)
    if (limits := intervals(draws, level)) is not None:
        lower, upper = limits
        tested = is_ok & (lower <= upper)
        rejects = (lower > 0) | (upper < 0)
        sample = Sample(tested)
        yield "n_interval", sample.size
        yield "interval_width", sample.average(upper - lower)
        for name, target in (("coverage", draws["truth"]), ("bias_eliminated_coverage", mean)):
            yield name, Sample(tested & ~np.isnan(target)).share((lower <= target) & (target <= upper))
    if (p := draws.get("p")) is not None:
        has_p = is_ok & ~np.isnan(p)
        by_p = has_p.any(axis=-1, keepdims=True)
        # 1 - 0.95 is a little above 0.05, and a permutation test's p can be exactly 0.05.
        tested, rejects = np.where(by_p, has_p, tested), np.where(by_p, p < round(1 - level, 12), rejects)
    sample = Sample(tested)
    yield "n_test", sample.size
    yield "rejection_rate", sample.share(rejects)


def _ratios(pairs: Sample, estimate: Array, reference: Array, truth: Array) -> Iterator[tuple[str, Any]]:
    def ratio(own_centre: Array, their_centre: Array, divisor: Array) -> Measured:
        own, theirs = (estimate - own_centre) ** 2, (reference - their_centre) ** 2
        own_mean, their_mean = (pairs.mean(squares) * pairs.size / divisor for squares in (own, theirs))
        quotient = their_mean / own_mean
        return Measured(quotient, quotient * pairs.se(theirs / their_mean - own / own_mean))

    reference = np.broadcast_to(reference, estimate.shape)
    yield "efficiency", ratio(truth, truth, pairs.size)
    centres = [_expected(pairs, pairs.mean(values), truth) for values in (estimate, reference)]
    yield "relative_precision", ratio(centres[0], centres[1], pairs.size - 1)
