"""The wider laws of y: flexible errors for a Gaussian y, and a free dispersion for counts and trials."""

import math

import numpy as np
from scipy import special

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators.nonignorable.densities import beta_binomial, overdispersed, rows, sinh_arcsinh
from simstudy.estimators.nonignorable.densities.families import count_range
from simstudy.estimators.nonignorable.densities.mechanisms import LINKS, Mechanism
from simstudy.estimators.nonignorable.densities.rows import ETA, SKEW, TAIL, S
from simstudy.estimators.nonignorable.sample import Sample
from simstudy.estimators.nonignorable.search.likelihood import LONGEST_TABLE, Law

# The likelihood levels off as the skew grows or the tails thin, and very heavy tails let it spike on a few
# rows. So each is limit * sin(parameter / limit), which makes the limit an ordinary maximum.
_LIMITS = {SKEW: 4.0, TAIL: 1.25}

# A step is rejected if its sums would outrun a short table by this many times the largest count.
_SHORT_TABLE, _FARTHEST_COUNT = 50_000, 200
_TABLE_COLUMNS = 2**16  # of the beta-binomial at a time, unless one row needs more


def error_shape(parameters: Array) -> tuple[float, float]:
    """The skew k and the log tail weight l that the two parameters of shape stand for."""
    skew, tail = _LIMITS[SKEW], _LIMITS[TAIL]
    return skew * math.sin(parameters[0] / skew), tail * math.sin(parameters[1] / tail)


def flexible_errors(sample: Sample, mechanism: Mechanism, spread: Array, has_shape: bool) -> Law:
    """The log scale is linear in the rows of ``spread``, whose first is 1. Two parameters of shape follow."""
    y, missing_rows = sample.y - sample.centre, sinh_arcsinh.missing_rows(mechanism)

    def add_rows(
        own: Array, eta: Array, u: Array, alpha: float, scores: Array, curvatures: Array
    ) -> tuple[float, float]:
        s, centred = own[: len(spread)].dot(spread), eta - sample.centre
        skew, tail = error_shape(own[-2:]) if has_shape else (0.0, 0.0)
        steepness = abs(alpha) * math.exp(min(s[len(y) :].max(), 700)) / mechanism.spacing
        weights, table = sinh_arcsinh.nodes(skew, tail, steepness)
        llf, least = missing_rows(len(y), centred, s, u, alpha, weights, table, scores, curvatures)
        llf += sinh_arcsinh.respondent_rows(y, centred, s, skew, tail, scores, curvatures)
        if has_shape and own[-2:].any() and math.isfinite(llf):
            _chain_limits(own[-2:], scores, curvatures)
        return llf, least

    ones = np.ones((1, sample.n))
    return Law({S: spread, SKEW: ones, TAIL: ones} if has_shape else {S: spread}, add_rows, n_channels=6)


def _chain_limits(parameters: Array, scores: Array, curvatures: Array) -> None:
    """Turn the derivatives in k and l into those in their parameters."""
    for parameter, (channel, limit) in zip(parameters, _LIMITS.items(), strict=True):
        slope, bend = math.cos(parameter / limit), -math.sin(parameter / limit) / limit
        curvatures[channel] *= slope
        curvatures[:, channel] *= slope
        curvatures[channel, channel] += bend * scores[channel]
        scores[channel] *= slope


def assumed_dispersion(sample: Sample) -> float:
    """The parameter s of ``free_dispersion`` that gives the user's own law."""
    return 0.0 if has_least_variance(sample) else math.acosh(1 + sample.centre / sample.known[0])


def has_least_variance(sample: Sample) -> bool:
    """Whether the user's law is the end of its wider family at which phi is 0."""
    return sample.family_name in ("poisson", "binomial")


def excess_variance(sample: Sample, s: float) -> tuple[float, float, float]:
    """phi = (cosh s - 1) / mean(y), which is never negative, with its first two derivatives in s.

    At s = 0 that function is flat. There the derivatives are those of s / mean(y), so that a score test and
    Newton's first step can see whether a larger phi fits better.
    """
    if s == 0:
        return 0.0, 1 / sample.centre, 0.0
    return (math.cosh(s) - 1) / sample.centre, math.sinh(s) / sample.centre, math.cosh(s) / sample.centre


def free_dispersion(sample: Sample, mechanism: Mechanism) -> Law:
    """Beta-binomial successes, or negative binomial counts of variance mu + phi mu^2."""
    make_law = _beta_binomial if sample.family_name == "binomial" else _negative_binomial
    return make_law(sample, mechanism)


def _beta_binomial(sample: Sample, mechanism: Mechanism) -> Law:
    y, trials, n_seen = sample.y.astype(np.intp), sample.known.astype(np.intp), len(sample.y)
    log_factorials = special.gammaln(np.arange(trials.max() + 1.0) + 1)
    tabulate = beta_binomial.tabulate(LINKS[sample.link])
    missing_rows = rows.missing_rows(beta_binomial.TABULATED, mechanism)
    zeros, block = np.zeros_like(trials), max(_TABLE_COLUMNS // len(log_factorials), 1)

    def add_rows(
        own: Array, eta: Array, u: Array, alpha: float, scores: Array, curvatures: Array
    ) -> tuple[float, float]:
        constants = excess_variance(sample, own.item(0))
        seen = tabulate(eta[:n_seen], trials[:n_seen], y, y, constants, log_factorials)
        scores[ETA, :n_seen], scores[S, :n_seen] = seen[1:3]
        curvatures[ETA, ETA, :n_seen], curvatures[ETA, S, :n_seen], curvatures[S, S, :n_seen] = seen[3:]
        llf, least, first_columns = float(seen[0].sum()), 0.0, np.zeros(sample.n)
        for start in range(n_seen, sample.n, block):
            stop = start + block
            m = trials[start:stop]
            table = tabulate(eta[start:stop], m, zeros[start:stop], m, constants, log_factorials)
            first_columns[start:stop] = (m + 1).cumsum() - (m + 1)
            shared = (u, alpha, sample.centre, sample.known, constants, table, scores, curvatures)
            part, lowest = missing_rows(start, first_columns[:stop], *shared)
            llf, least = llf + part, min(least, lowest)
        return llf, least

    return Law({S: np.ones((1, sample.n))}, add_rows)


def _negative_binomial(sample: Sample, mechanism: Mechanism) -> Law:
    y, known, counts = sample.y, sample.known, sample.y.astype(np.intp)
    longest = min(_SHORT_TABLE + _FARTHEST_COUNT * counts.max(), LONGEST_TABLE)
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
