"""The counts that stand beside the measures."""

from collections.abc import Callable
from typing import Any

import numpy as np

from simstudy.measures.fits import Fits, Formula
from simstudy.measures.record import Measure
from simstudy.measures.statistics import Array, Measured, Sample, Statistic, Total, count

COUNTERS: dict[str, Measure] = {}

# An estimate is far out if it is this many interquartile ranges from the median, and a standard error if it
# is this many times the median one. Quartiles are taken from between the fewest and the most replications.
_FAR = 10
_FEWEST, _MOST = 20, 250


def counter(label: str, **traits: Any) -> Callable[[Formula], Formula]:
    def record(formula: Formula) -> Formula:
        name = formula.__name__
        COUNTERS[name] = Measure(name, label, formula, needs_success=False, **traits)
        return formula

    return record


@counter("usable")
def n_ok(fits: Fits) -> Statistic:
    return Total(fits.ok.size)


@counter("failed")
def n_failed(fits: Fits) -> Statistic:
    return Total(count(fits.arrays["has_failed"]))


@counter("not yet run")
def n_missing(fits: Fits) -> Statistic:
    return Total(count(fits.arrays["is_missing"]))


@counter("warned", needs=("warning",))
def n_warned(fits: Fits) -> Statistic:
    return Total(count(fits.arrays["was_run"] & (fits.arrays["warning"] >= 0)))


@counter("with SE", needs=("se",))
def n_se(fits: Fits) -> Statistic:
    return Total(fits.with_se.size)


@counter("with interval", needs=("se", "lower"))
def n_interval(fits: Fits) -> Statistic:
    return Total(fits.with_interval.size)


@counter("with test")
def n_test(fits: Fits) -> Statistic:
    return Total(fits.tests[0].size)


@counter("empty sets", needs=("lower",))
def n_empty(fits: Fits) -> Statistic:
    return Total(count(fits.ok.mask & fits.is_empty))


@counter("spared by racing")
def n_stopped(fits: Fits) -> Statistic:
    return Total(count(fits.arrays["is_stopped"]))


@counter("wild estimates")
def n_wild(fits: Fits) -> Statistic:
    low, median, high, is_tied = _quartiles(fits.deviation, fits.with_value.mask)
    # Where a quarter of the estimates equal the median, as a lasso's zeros do, the rest are not wild.
    reach = np.where(is_tied, np.nan, _FAR * (high - low))
    is_far = (fits.deviation < median - reach) | (fits.deviation > median + reach)
    return _wild(fits.with_value, is_far, fits.squared_deviation)


@counter("wild SEs", needs=("se",))
def n_wild_se(fits: Fits) -> Statistic:
    _, median, _, _ = _quartiles(fits.arrays["se"], fits.with_se.mask)
    is_far = fits.arrays["se"] > np.where(median > 0, _FAR * median, np.nan)
    return _wild(fits.with_se, is_far, fits.squared_se)


def _quartiles(values: Array, is_used: Array) -> list[Array]:
    """The three quartiles, and whether a quarter of the values equal the median."""
    step = -(-values.shape[-1] // _MOST)
    sample = Sample(is_used[..., ::step])
    ordered = np.sort(sample.kept(values[..., ::step], otherwise=np.nan), axis=-1)
    size = sample.size
    quartiles = [np.take_along_axis(ordered, size * quarter // 4, axis=-1) for quarter in (1, 2, 3)]
    is_tied = np.count_nonzero(ordered == quartiles[1], axis=-1, keepdims=True) > size // 4
    return [*(np.where(size >= _FEWEST, quartile, np.nan) for quartile in quartiles), is_tied]


def _wild(sample: Sample, is_far: Array, squares: Array) -> Statistic:
    """Far values are wild if they make up over half of the sum of squares, and so decide it."""
    far = Sample(is_far & sample.mask)
    sums = [far.size, far.sum(squares) if far.size.any() else far.size, sample.sum(squares)]

    def finish(totals: Measured) -> Measured:
        far_count, far_squares, all_squares = totals.value
        return Measured(np.where(far_squares >= all_squares / 2, far_count, 0))

    return Total(np.stack(sums)).then(finish)
