"""The built-in measures: each formula under its record. ``docs/measures.md`` has them as mathematics."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from simstudy.measures.counts import COUNTERS
from simstudy.measures.fits import Fits, Formula
from simstudy.measures.intervals import alpha
from simstudy.measures.record import Measure
from simstudy.measures.statistics import Array, Measured, Sample, Statistic, Total, Variance

# In the order of the summary's variables.
MEASURES: dict[str, Measure] = {}
# The label of each count.
COUNTS = {name: counter.label for name, counter in COUNTERS.items()}

_MOMENT: dict[str, Any] = {"spoiled_by": ("n_wild",)}
_SIZE: dict[str, Any] = {"is_positive": True, "is_size": True, "better": "lower"}
_OF_SES = {"needs": ("se",), "out_of": "n_se", "is_positive": True}
_OF_INTERVALS = {"needs": ("se", "lower"), "out_of": "n_interval", "level_of": "intervals"}
_COVERAGE = {**_OF_INTERVALS, "is_share": True, "ideal": lambda level: level, "better": "nearer"}
_MISS = {**_OF_INTERVALS, "is_share": True, "ideal": lambda level: alpha(level) / 2, "better": "nearer"}
_OF_TESTS: dict[str, Any] = {"out_of": "n_test", "level_of": "tests", "ideal": alpha, "better": "higher"}
_RATIO = {**_MOMENT, "needs": ("reference",), "ideal": 1, "better": "higher", "is_positive": True}


def measure(label: str, **traits: Any) -> Callable[[Formula], Formula]:
    """Record a formula as the measure of its name. Its docstring defines it in reports.
    `Measure` describes the traits."""

    def record(formula: Formula) -> Formula:
        sentence = (formula.__doc__ or "").rstrip(".")
        meaning = sentence[:1].lower() + sentence[1:]
        MEASURES[formula.__name__] = Measure(formula.__name__, label, formula, meaning=meaning, **traits)
        return formula

    return record


@measure("mean estimate", **_MOMENT, is_pointwise=True)
def mean_estimate(fits: Fits) -> Statistic:
    """The mean of the estimates."""
    return fits.with_value.average(fits.estimate)


@measure("bias", **_MOMENT, ideal=0, better="nearer", is_pointwise=True, label_of_loss="mean")
def bias(fits: Fits) -> Statistic:
    """The mean of estimate less truth."""
    return fits.with_value.average(fits.error)


@measure("relative bias", **_MOMENT, ideal=0, better="nearer")
def relative_bias(fits: Fits) -> Statistic:
    """The mean of estimate less truth, over the truth."""
    return fits.with_value.average(fits.error / np.where(fits.truth == 0, np.nan, fits.truth))


@measure("median bias", ideal=0, better="nearer", label_of_loss="median")
def median_bias(fits: Fits) -> Statistic:
    """The median of estimate less truth."""
    return fits.median(lambda block: block.error)


@measure("empirical SE", **_MOMENT, **_SIZE, is_pointwise=True, label_of_loss="SD of")
def empirical_se(fits: Fits) -> Statistic:
    """The standard deviation of the estimates."""
    return Variance(**vars(fits.with_value.average(fits.squared_deviation))).root()


@measure("MSE", **_MOMENT, **_SIZE, is_pointwise=True, label_of_loss="mean squared")
def mse(fits: Fits) -> Statistic:
    """The mean squared error."""
    return fits.mse


@measure("RMSE", **_MOMENT, **_SIZE, label_of_loss="RMS")
def rmse(fits: Fits) -> Statistic:
    """The root of the mean squared error."""
    return fits.mse.root()


@measure("median absolute error", **_SIZE, label_of_loss="median absolute")
def median_abs_error(fits: Fits) -> Statistic:
    """The median distance of the estimate from the truth."""
    return fits.median(lambda block: np.abs(block.error))


@measure("model SE", **_OF_SES, is_size=True, is_pointwise=True, spoiled_by=("n_wild_se",))
def model_se(fits: Fits) -> Statistic:
    """The root mean square of the reported standard errors."""
    return fits.with_se.average(fits.squared_se).root()


@measure("model SE / empirical SE", **_OF_SES, ideal=1, better="nearer", spoiled_by=("n_wild", "n_wild_se"))
def se_ratio(fits: Fits) -> Statistic:
    """The root mean square of the reported standard errors, over the SD of the estimates."""
    size, squared_deviations, size_with_se, squared_ses = fits.overall(_sums_of_squares)
    model_variance, variance = squared_ses / size_with_se, squared_deviations / size * size / (size - 1)
    ratio = np.sqrt(model_variance) / np.sqrt(variance)
    # Where some fits have no SE, the others carry its whole influence.
    change = fits.with_se.kept(fits.squared_se / model_variance - 1) * (size / size_with_se)
    change -= fits.squared_deviation / variance
    return _with_relative_error(ratio, fits.with_value.average(change), scale=0.5)


def _sums_of_squares(fits: Fits) -> Statistic:
    parts = fits.with_value.totals(fits.squared_deviation), fits.with_se.totals(fits.squared_se)
    return Total(np.concatenate([part.total for part in parts]))


def _with_relative_error(value: Array, change: Statistic, scale: float = 1) -> Statistic:
    """``value``, whose relative error is that of the average ``change``, times ``scale``."""
    return change.then(lambda average: Measured(value, value * average.mcse * scale, average.influence))


@measure("coverage", **_COVERAGE, is_pointwise=True)
def coverage(fits: Fits) -> Statistic:
    """The share of intervals that hold the truth."""
    return _intervals_for(fits, fits.truth).share(fits.holds(fits.truth))


@measure("bias-eliminated coverage", **_COVERAGE, **_MOMENT)
def bias_eliminated_coverage(fits: Fits) -> Statistic:
    """The share of intervals that hold the mean of the estimates."""
    return _intervals_for(fits, fits.centre).share(fits.holds(fits.centre))


@measure("intervals below the truth", **_MISS)
def miss_below(fits: Fits) -> Statistic:
    """The share of intervals that lie wholly below the truth."""
    _, upper = fits.limits
    return _intervals_for(fits, fits.truth).share((upper < fits.truth) & ~fits.is_empty)


@measure("intervals above the truth", **_MISS)
def miss_above(fits: Fits) -> Statistic:
    """The share of intervals that lie wholly above the truth."""
    lower, _ = fits.limits
    return _intervals_for(fits, fits.truth).share((lower > fits.truth) & ~fits.is_empty)


def _intervals_for(fits: Fits, target: Array) -> Sample:
    return fits.with_interval.where(~np.isnan(target))


@measure("interval width", **_OF_INTERVALS, **_SIZE, spoiled_by=("n_wild_se",))
def interval_width(fits: Fits) -> Statistic:
    """The mean width of the intervals."""
    lower, upper = fits.limits
    width = upper - lower
    width[fits.is_empty] = 0
    return fits.with_interval.average(width)


@measure("rejection rate", **_OF_TESTS, is_share=True)
def rejection_rate(fits: Fits) -> Statistic:
    """The share with p at most α or, without p, whose interval excludes the null value."""
    tested, rejects = fits.tests
    return tested.share(rejects)


@measure("efficiency", **_RATIO, ratio_of="MSE")
def efficiency(fits: Fits) -> Statistic:
    """The reference's MSE over the method's own; above 1 is better."""
    return _ratio(fits, fits.paired_squared_errors, fits.overall(_sums_of_squared_errors), degrees_lost=0)


def _sums_of_squared_errors(fits: Fits) -> Statistic:
    return fits.with_reference.totals(*fits.paired_squared_errors)


@measure("relative precision", **_RATIO, ratio_of="variance")
def relative_precision(fits: Fits) -> Statistic:
    """The reference's variance over the method's own; above 1 is better."""
    return _ratio(
        fits, fits.paired_squared_deviations, fits.overall(_sums_of_squared_deviations), degrees_lost=1
    )


def _sums_of_squared_deviations(fits: Fits) -> Statistic:
    return fits.with_reference.totals(*fits.paired_squared_deviations)


def _ratio(fits: Fits, squares: tuple[Array, Array], totals: Array, degrees_lost: int) -> Statistic:
    """The reference's mean square over the fits' own, in the replications where both succeeded."""
    size, (theirs, own) = totals[0], squares
    their_mean, own_mean = totals[1:] / size * size / (size - degrees_lost)
    change = theirs / their_mean - own / own_mean
    return _with_relative_error(their_mean / own_mean, fits.with_reference.average(change))


@measure(
    "CPU seconds a fit",
    needs=("seconds",),
    better="lower",
    is_positive=True,
    needs_success=False,
    is_repeatable=False,
)
def seconds(fits: Fits) -> Statistic:
    """The mean CPU time of a fit, whether or not it succeeded."""
    return _mean_of_all_fits(fits, "seconds")


def info_measure(name: str) -> Measure:
    """The mean of what fits report as ``info``. ``name`` starts with ``info_``."""
    label = name.removeprefix("info_")
    return Measure(
        name,
        label,
        lambda fits: _mean_of_all_fits(fits, name),
        meaning="the mean of what the fits report by this name",
        needs=(name,),
        needs_success=False,
    )


def _mean_of_all_fits(fits: Fits, name: str) -> Statistic:
    values = fits.arrays[name]
    return Sample(~np.isnan(values)).where(fits.arrays["was_run"]).average(values)


# These two are not taken over one cell's replications: see results/best.py and adjusted_power.py.
CROSS_FITTED_MSE = Measure(
    "mse_crossfit",
    "cross-fitted MSE",
    meaning="the mean squared error at a tuning that was chosen on other replications",
    **_MOMENT,
    **_SIZE,
)
ADJUSTED_POWER = Measure(
    "adjusted_power",
    "size-adjusted power",
    meaning="the share that reject at the critical value whose size in the null scenario is α",
    **_OF_TESTS,
)


def measures_with(own: Iterable[str], has_null_scenario: bool) -> dict[str, Measure]:
    """The records of a study's measures, given the names of its own."""
    records = [
        *MEASURES.values(),
        *(Measure(name, name, meaning="a measure that the study defines") for name in own),
    ]
    if has_null_scenario:
        records.append(ADJUSTED_POWER)
    return {record.name: record for record in records}
