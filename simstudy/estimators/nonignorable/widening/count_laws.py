"""The wider laws of counts and of successes in trials, which have more variance, less, or extra zeros."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators.nonignorable.densities import beta_binomial, overdispersed, rows, underdispersed
from simstudy.estimators.nonignorable.densities.families import Triple, count_range
from simstudy.estimators.nonignorable.densities.mechanisms import LINKS, Mechanism
from simstudy.estimators.nonignorable.densities.rows import ETA, OWN_TERM, S
from simstudy.estimators.nonignorable.densities.tabulated import TABULATED
from simstudy.estimators.nonignorable.densities.zero_inflated import ZEROS, add_zeros
from simstudy.estimators.nonignorable.sample import Sample
from simstudy.estimators.nonignorable.search.likelihood import LONGEST_TABLE, Law

Counts = NDArray[np.intp]

# Where y is all but certain, the likelihood would develop a corner at each whole mean as nu grew. So log nu
# has an ordinary maximum, at twice this.
_HALF_LIMIT = math.log(25) / 2
# A step is rejected if its sums would outrun a short table by this many times the largest count.
_SHORT_TABLE, _FARTHEST_COUNT = 50_000, 200
_TABLE_COLUMNS = 2**16  # that are tabulated at a time, unless one row needs more


def assumed_dispersion(sample: Sample) -> float:
    """The parameter s of ``more_variance`` that gives the user's negative binomial law."""
    return math.acosh(1 + sample.centre / sample.known[0])


def from_zero(s: float) -> Triple:
    """cosh s - 1, which is never negative, with its first two derivatives in s.

    At s = 0 that function is flat. There the derivatives are those of s itself, so that a score test and
    Newton's first step can see whether a larger value fits better.
    """
    if s == 0:
        return 0.0, 1.0, 0.0
    return math.cosh(s) - 1, math.sinh(s), math.cosh(s)


def excess_variance(sample: Sample, s: float) -> Triple:
    """phi, which is ``from_zero`` over the mean of y, with its first two derivatives in s."""
    value, slope, bend = from_zero(s)
    return value / sample.centre, slope / sample.centre, bend / sample.centre


def concentration(s: float) -> Triple:
    """nu, which is at least 1, with its first two derivatives in s. At 0 those are of 1 + s, as above."""
    if s == 0:
        return 1.0, 1.0, 0.0
    root = math.sqrt(_HALF_LIMIT)
    nu, log_slope = math.exp(_HALF_LIMIT * (1 - math.cos(s / root))), root * math.sin(s / root)
    return nu, nu * log_slope, nu * (log_slope**2 + math.cos(s / root))


def more_variance(sample: Sample, mechanism: Mechanism) -> Law:
    """Beta-binomial successes, or negative binomial counts of variance mu + phi mu^2."""
    make_law = _beta_binomial if sample.family_name == "binomial" else _negative_binomial
    return make_law(sample, mechanism)


def less_variance(sample: Sample, mechanism: Mechanism) -> Law:
    """Conway and Maxwell's successes or counts, with about 1 / nu of the binomial or Poisson variance."""
    link = LINKS[sample.link] if sample.family_name == "binomial" else None
    tabulate, add_table = underdispersed.tabulate(link), _tabulated_rows(sample, mechanism)
    longest, largest_y = _longest_table(sample), int(sample.y.max())

    def add_rows(own: Array, eta: Array, *others: Array) -> tuple[float, float]:
        if link:
            most = sample.known.astype(np.intp)
        else:
            largest = math.exp(min(eta.max(), 50))
            beyond = sum(count_range(largest, largest, 1 / 3)) + 16  # a smaller mean's may be rounded up
            if not beyond <= longest:
                return -math.inf, -math.inf
            most = np.full(sample.n, max(int(beyond), largest_y), np.intp)
        ends = underdispersed.supports(sample.family.mean_and_slope(eta, sample.known)[0], most)
        return add_table(tabulate, concentration(own.item(0)), most, ends, eta, *others)

    return Law({S: np.ones((1, sample.n))}, add_rows)


def with_extra_zeros(sample: Sample, mechanism: Mechanism, law: Law) -> Law:
    """A law of counts with one more parameter, whose ``from_zero`` is -log(1 - the share of extra zeros)."""
    mix = add_zeros(mechanism)

    def add_rows(own: Array, eta: Array, u: Array, alpha: float, *derivatives: Array) -> tuple[float, float]:
        inflation = from_zero(own.item(-1))
        if not math.isfinite(law.add_rows(own[:-1], eta + inflation[0], u, alpha, *derivatives)[0]):
            return -math.inf, -math.inf
        return mix(sample.y, u, alpha, sample.centre, inflation, *derivatives)

    return Law(law.blocks | {ZEROS: np.ones((1, sample.n))}, add_rows, n_channels=5)


def _beta_binomial(sample: Sample, mechanism: Mechanism) -> Law:
    tabulate, add_table = beta_binomial.tabulate(LINKS[sample.link]), _tabulated_rows(sample, mechanism)
    trials = sample.known.astype(np.intp)
    ends = np.stack([np.zeros_like(trials), trials])

    def add_rows(own: Array, *others: Array) -> tuple[float, float]:
        return add_table(tabulate, excess_variance(sample, own.item(0)), trials, ends, *others)

    return Law({S: np.ones((1, sample.n))}, add_rows)


def _tabulated_rows(sample: Sample, mechanism: Mechanism) -> Callable[..., tuple[float, float]]:
    """Adds the rows of a law that ``tabulate`` gives. ``ends`` has each row's lowest and highest y."""
    y, n_seen, missing_rows = sample.y.astype(np.intp), len(sample.y), rows.missing_rows(TABULATED, mechanism)

    def add_table(
        tabulate: Callable[..., Array],
        constants: Triple,
        most: Counts,
        ends: Counts,
        eta: Array,
        u: Array,
        alpha: float,
        scores: Array,
        curvatures: Array,
    ) -> tuple[float, float]:
        log_factorials = special.gammaln(np.arange(most.max() + 1.0) + 1)
        seen = tabulate(eta[:n_seen], most[:n_seen], y, y, constants, log_factorials)
        curvatures[S, OWN_TERM, :n_seen], scores[ETA, :n_seen], scores[S, :n_seen] = seen[:3]
        curvatures[ETA, ETA, :n_seen], curvatures[ETA, S, :n_seen], curvatures[S, S, :n_seen] = seen[3:6]
        llf, least, first_columns = float(seen[0].sum()), 0.0, np.zeros(sample.n)
        widths = ends[1] - ends[0] + 1.0
        block = max(_TABLE_COLUMNS // int(widths.max()), 1)
        for start in range(n_seen, sample.n, block):
            some = slice(start, start + block)
            table = tabulate(eta[some], most[some], *ends[:, some], constants, log_factorials)
            first_columns[some] = widths[some].cumsum() - widths[some]
            shared = (u, alpha, sample.centre, widths, constants, table, scores, curvatures)
            part, lowest = missing_rows(start, first_columns[: some.stop], *shared)
            llf, least = llf + part, min(least, lowest)
        return llf, least

    return add_table


def _longest_table(sample: Sample) -> int:
    return min(_SHORT_TABLE + _FARTHEST_COUNT * int(sample.y.max()), LONGEST_TABLE)


def _negative_binomial(sample: Sample, mechanism: Mechanism) -> Law:
    y, known, counts = sample.y, sample.known, sample.y.astype(np.intp)
    longest = _longest_table(sample)
    outcome_rows = rows.outcome_rows(overdispersed.OVERDISPERSED)
    missing_rows = rows.missing_rows(overdispersed.OVERDISPERSED, mechanism)

    def add_rows(own: Array, eta: Array, u: Array, alpha: float, *derivatives: Array) -> tuple[float, float]:
        constants = excess_variance(sample, own.item(0))
        phi, largest = constants[0], math.exp(min(eta[len(y) :].max(), 50))
        first, count = count_range(largest, largest * (1 + phi * largest), 0.5 + phi * largest)
        length = max(first + count + 16, counts.max() + 1)  # a smaller mean's nodes may be rounded further up
        if not length <= longest:
            return -math.inf, -math.inf
        table = overdispersed.table(phi, int(length))
        llf, least = missing_rows(len(y), eta, u, alpha, sample.centre, known, constants, table, *derivatives)
        return llf + outcome_rows(y, table.T.take(counts, axis=0), eta, known, constants, *derivatives), least

    return Law({S: np.ones((1, sample.n))}, add_rows)
