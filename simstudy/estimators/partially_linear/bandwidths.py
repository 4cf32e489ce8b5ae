"""Bandwidths chosen from the data. Each follows the units of what it smooths.

β̂'s bias is a product of the smoother's errors in m and in E(X|Z), so the bandwidths for β minimise

    log GCV(Y − X β̂) + mean_k log GCV(X_k),      GCV(V) = ‖V − S V‖² / (1 − tr S / n)².

Those overfit m itself. A sample without X gets the bandwidths for curves, which minimise the GCV of Y with
each degree of freedom counted 1.4 times. A smoother may spend at most two fifths of the degrees of freedom.

On a rescaled column (see ``scales``) a curve is often steep in a small part of the range, which GCV trades
against the rest. The bias of β̂ goes as h⁴, so for β such a column is smoothed √2 times more narrowly than by
GCV, where those two fifths allow it.
"""

import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators.partially_linear.smoothing.backfitting import AdditiveSmoother
from simstudy.estimators.partially_linear.smoothing.margins import (
    MAX_GRID_POINTS,
    SMALLEST_BANDWIDTH,
    Margins,
    build_margins,
    subtract_curve,
)
from simstudy.estimators.partially_linear.smoothing.product_kernel import (
    UNBINNED_ROWS,
    KernelSmoother,
    Points,
)
from simstudy.estimators.partially_linear.smoothing.profile import least_squares
from simstudy.estimators.partially_linear.smoothing.sample import Sample

_DF_BUDGET = 2 / 5
_DF_COST_FOR_CURVES = 1.4
_RATIO = math.sqrt(2)  # between neighbouring candidates
_GRID_POINTS = 3_000  # for all covariates together, and a hundred more for each
# PL's criterion is evaluated at no more rows than this. A remainder's wide windows cost more a row.
_SCORED_ROWS, _SCORED_ROWS_OF_REMAINDER = 2_000, 700
_WIDEST = 16  # PL's first candidate, in standard deviations; the kernel is then nearly flat
_LIGHT_PILOT = 0.03  # as a share of the degrees of freedom
_PILOT_TOO_WIDE = 3  # times the bandwidth that the coarse search finds
_BINS_A_BANDWIDTH = 2  # at the narrowest candidate


@kernel(fastmath={"reassoc", "contract"})
def _standard_deviation(values: Array) -> float:
    total = squares = 0.0
    for i in range(len(values)):
        total += values[i]
    for i in range(len(values)):
        deviation = values[i] - total / len(values)
        squares += deviation * deviation
    return math.sqrt(squares / (len(values) - 1))


def robust_scale(values: Array) -> float:
    """The smaller of the standard deviation and a normal law's, judged by the quartiles unless they tie."""
    ordered = np.sort(values)  # faster than np.quantile at every size
    lower, upper = _quantile(ordered, 0.25), _quantile(ordered, 0.75)
    spread = _standard_deviation(values)
    return min(spread, (upper - lower) / 1.349) or spread


def _quantile(ordered: Array, level: float) -> float:
    below, past = divmod(level * (len(ordered) - 1), 1)
    return float(ordered[int(below)] + past * (ordered[int(below) + 1] - ordered[int(below)]))


def _geometric_series(top: float, bottom: float) -> Array:
    return top / _RATIO ** np.arange(math.ceil(math.log(top / bottom, _RATIO)) + 1)


@kernel
def _criteria(squares: Array, df_share: Array, allowed: Any) -> Array:
    """Each candidate's criterion, from its sums of squares (K, p + 1). It is infinite if not allowed."""
    p, criteria = squares.shape[1] - 1, np.empty(len(squares))
    for k in range(len(squares)):
        criterion = np.log(squares[k, p])
        if p == 0:
            criterion -= 2 * np.log1p(-_DF_COST_FOR_CURVES * df_share[k])
        else:
            criterion -= 4 * np.log1p(-df_share[k])
            for c in range(p):
                criterion += np.log(squares[k, c]) / p
        criteria[k] = criterion if allowed[k] and np.isfinite(criterion) else np.inf
    return criteria


@kernel
def _least(criteria: Array) -> int:
    """The best candidate. Near ties go to the earlier."""
    best = 0
    for k in range(len(criteria)):
        if criteria[k] + 1e-8 * k < criteria[best] + 1e-8 * best:
            best = k
    return best


@kernel
def _bin(z: Array, n_bins: int) -> tuple[Any, Array, Array]:
    """Each observation's bin, among those that hold any; and each such bin's count and mean."""
    number = np.zeros(n_bins + 1, np.int32)
    for value in z:
        number[int(value * n_bins + 0.5)] = 1
    held = 0
    for b in range(n_bins + 1):
        held += number[b]
        number[b] = held - 1
    bins, counts, sums = np.empty(len(z), np.uint32), np.zeros(held), np.zeros(held)
    for i, value in enumerate(z):
        bins[i] = number[int(value * n_bins + 0.5)]
        counts[bins[i]] += 1
        sums[bins[i]] += value
    for b in range(held):
        sums[b] /= counts[b]
    return bins, counts, sums


@kernel(fastmath={"reassoc", "contract"})
def _bin_means(bins: Any, counts: Array, columns: Array) -> tuple[Array, Array]:
    """Each column's mean in each bin, and its sum of squares about those means."""
    means, within = np.zeros((len(columns), len(counts))), np.zeros(len(columns))
    for c in range(len(columns)):
        mean, values, squares = means[c], columns[c], 0.0
        for i in range(len(bins)):
            mean[bins[i]] += values[i]
        for b in range(len(counts)):
            mean[b] /= counts[b]
        for i in range(len(bins)):
            deviation = values[i] - mean[bins[i]]
            squares += deviation * deviation
        within[c] = squares
    return means, within


@kernel(fastmath={"reassoc", "contract"})
def _best_margin(
    margins: Margins, means: Array, within: Array, counts: Array, n: int, most_df: float, most_points: float
) -> tuple[int, bool]:
    """The best of the margins as a smoother on its own, and whether its cost is allowed."""
    n_margins = len(margins.size)
    squares, left = np.zeros((n_margins, len(means))), np.empty(len(counts))
    allowed, df_share = np.zeros(n_margins, np.bool_), np.zeros(n_margins)
    for m in range(n_margins):
        allowed[m] = margins.trace[m] - 1 <= most_df and margins.size[m] <= min(most_points, MAX_GRID_POINTS)
        if not allowed[m]:
            continue
        df_share[m] = margins.trace[m] / n
        for c in range(len(means)):
            subtract_curve(margins.position[m], margins.root_mass[m], margins.moments[m, c], means[c], left)
            between = 0.0
            for b in range(len(counts)):
                between += counts[b] * left[b] * left[b]
            squares[m, c] = within[c] + between
    best = _least(_criteria(squares, df_share, allowed))
    return best, allowed[best]


class _Covariate:
    """One column of Z in SAM's search: its candidates, and the bins on which they are scored."""

    def __init__(self, z: Array, name: Any) -> None:
        self.n = len(z)
        rate = self.n ** (-1 / 5)
        spread = _standard_deviation(z)
        narrow = robust_scale(z) * rate
        if narrow < SMALLEST_BANDWIDTH:
            raise ValueError(f"most of column {name!r} of Z lies in too small a part of its support")
        narrowest = max(narrow / 16, _RATIO * SMALLEST_BANDWIDTH)
        # From well above a rule of thumb to far below it.
        self.candidates = _geometric_series(4 * spread * math.sqrt(1 - 1 / self.n) * rate, narrowest)
        if self.n > UNBINNED_ROWS:
            self.bins, self.counts, self.z = _bin(z, int(_BINS_A_BANDWIDTH / narrowest) | 1)
        else:
            self.bins, self.counts, self.z = np.arange(self.n, dtype=np.uint32), np.ones(self.n), z

    def best(
        self, means: Array, within: Array, candidates: Array, allowance: Array
    ) -> tuple[float, tuple[float, int]]:
        """The best bandwidth for the binned columns, and its cost in degrees of freedom and grid points."""
        covariates = np.zeros(len(candidates), np.intp)
        margins = build_margins(self.z[None], covariates, candidates, means, self.counts)
        best, is_allowed = _best_margin(margins, means, within, self.counts, self.n, *allowance)
        if not is_allowed and candidates[0] < 2:
            return self.best(means, within, candidates[:1] * _RATIO, allowance)
        return candidates[best], (margins.trace[best] - 1, margins.size[best])


def _partial_residuals(
    sample: Sample, pilot: AdditiveSmoother, covariates: list[_Covariate], steps: Collection[tuple[int, int]]
) -> list[tuple[Array, Array]]:
    """For each covariate, what the other curves leave of X and Y − X β̂, binned. Empty if the pilot fails."""
    left, curves = pilot.decompose(sample.columns)
    fit = least_squares(sample, left[None], np.zeros(1), {})
    if fit.failures:
        return []
    curves[:, -1] -= fit.coefficients[0] @ curves[:, :-1]
    partial_residuals = []
    for j, covariate in enumerate(covariates):
        means, within = _bin_means(covariate.bins, covariate.counts, fit.residualised[0])
        pilot.add_curves(curves, j, covariate.z, means)
        if steps:
            scored = [k for k in range(len(means)) if (k, j) not in steps]
            means, within = means[scored], within[scored]
        partial_residuals.append((means, within))
    return partial_residuals


def additive_bandwidths(
    sample: Sample, steps: Collection[tuple[int, int]] = (), pilot: AdditiveSmoother | None = None
) -> Array:
    """SAM's bandwidths: each chosen on its partial residuals from a pilot fit, coarsely and then finely.

    The pilot smooths at a rule of thumb. A smoother at hand can be given as ``pilot`` to save time, and is
    used if it spends few degrees of freedom.

    A pair (k, j) in ``steps`` says that column k of X is a step in column j of Z. That column of X then has
    no say in bandwidth j, since it would ask for one so narrow that nothing of the step is left.
    """
    d, n = sample.unit_z.shape
    allowance = np.array([_DF_BUDGET * n, min(_GRID_POINTS + 100 * d, MAX_GRID_POINTS)])
    covariates = [_Covariate(z, name) for z, name in zip(sample.unit_z, sample.z_names, strict=True)]
    shares, costs = np.empty(d), np.empty((d, 2))
    for j, covariate in enumerate(covariates):
        means, within = np.ones((1, len(covariate.z))), np.ones(1)  # of one candidate, only the cost matters
        shares[j], costs[j] = covariate.best(means, within, covariate.candidates[2:3], allowance / (2 * d))

    def improve(j: int, means: Array, within: Array, candidates: Array) -> None:
        spare = allowance - costs.sum(axis=0)
        shares[j], costs[j] = covariates[j].best(means, within, candidates, costs[j] + spare / 2)

    if pilot is None or pilot.df_share > _LIGHT_PILOT:
        pilot = AdditiveSmoother(sample, shares * sample.width)
    partial_residuals = _partial_residuals(sample, pilot, covariates, steps)
    for j, (means, within) in enumerate(partial_residuals):
        improve(j, means, within, covariates[j].candidates[::2])
    # With many rows, partial residuals hardly depend on the pilot unless it missed much of a curve.
    if n <= UNBINNED_ROWS or (_PILOT_TOO_WIDE * shares * sample.width < pilot.bandwidths).any():
        pilot = AdditiveSmoother(sample, shares * sample.width)
        partial_residuals = _partial_residuals(sample, pilot, covariates, steps)
    for j, (means, within) in enumerate(partial_residuals):
        nearest = np.abs(np.log(covariates[j].candidates / shares[j])).argmin()
        improve(j, means, within, covariates[j].candidates[max(nearest - 1, 0) : nearest + 3])

    if sample.scales and len(sample.columns) > 1:
        rescaled = list(sample.scales)
        costs[rescaled] *= _RATIO
        if (costs.sum(axis=0) <= allowance).all():
            shares[rescaled] /= _RATIO
    return shares * sample.width


class _KernelScores:
    """PL's criterion, and the share of the degrees of freedom spent, for each candidate tried so far."""

    def __init__(self, sample: Sample, smoother: KernelSmoother, n_scored: int) -> None:
        scored = smoother.observed.boxes.order[:: math.ceil(sample.unit_z.shape[1] / n_scored)]
        self._sample, self._smoother = sample, smoother
        self._points, self._columns = Points(sample.unit_z[:, scored]), sample.columns[:, scored]
        self._known: dict[bytes, tuple[float, float]] = {}

    def best(self, candidates: Array) -> tuple[Array, float]:
        """The best row of bandwidths, and its share of the degrees of freedom."""
        # Rounded, since a step and its reverse need not lead back to the same float.
        keys = [row.tobytes() for row in np.log(candidates).round(9)]
        if new := [k for k, key in enumerate(keys) if key not in self._known]:
            self._known.update(zip([keys[k] for k in new], self._score(candidates[new]), strict=True))
        k = _least(np.array([self._known[key][0] for key in keys]))
        return candidates[k], self._known[keys[k]][1]

    def _score(self, candidates: Array) -> Iterator[tuple[float, float]]:
        sample, n_scored = self._sample, self._columns.shape[1]
        smooths, weights = self._smoother.smooth(sample.columns, candidates, self._points, n_scored)
        df_share = (1 / weights).sum(axis=1) / n_scored
        left = least_squares(sample, self._columns - smooths, df_share, {}).residualised
        criteria = _criteria(np.einsum("kci,kci->kc", left, left), df_share, df_share <= _DF_BUDGET)
        return zip(criteria.tolist(), df_share.tolist(), strict=True)


def kernel_bandwidths(sample: Sample, smoother: KernelSmoother, *, is_remainder: bool = False) -> Array:
    """PL's bandwidths: the best common multiple of the covariates' scales, then each varied in turn.

    The remainder of an additive fit may be pure noise. Its best windows would then hold every row, and cost
    n² pairs. So they may hold only about n^(2/3) rows, or 500, which adds next to no variance. Nor do they
    grow once the kernel is nearly flat.
    """
    d, n = sample.unit_z.shape
    most_rows, widest = (max(500, n ** (2 / 3)), 1.001 * _WIDEST) if is_remainder else (math.inf, math.inf)
    scores = _KernelScores(sample, smoother, _SCORED_ROWS_OF_REMAINDER if is_remainder else _SCORED_ROWS)
    scales = np.array([robust_scale(z) for z in sample.unit_z]) * sample.width

    def best(candidates: Array) -> tuple[Array, float]:
        # The kernel's weight over a uniform column is 0.38 h / sd while h is small, and tends to 1.
        rows = n * np.tanh(0.38 * candidates / scales).prod(axis=1)
        is_allowed = (rows <= max(most_rows, rows.min())) & (candidates <= widest * scales).all(axis=1)
        return scores.best(candidates[is_allowed])

    bandwidths, df_share = best(np.outer(_geometric_series(_WIDEST, n ** (-1 / (d + 4)) / 4), scales))
    for _ in range(3):
        start = bandwidths
        for j in range(d):
            candidates = np.tile(bandwidths, (7, 1))
            candidates[:, j] *= _RATIO ** np.array([0, 4, 2, 1, -1, -2, -4])
            bandwidths, df_share = best(candidates)
        if (bandwidths == start).all():
            break
    if len(sample.columns) > 1 and df_share * _RATIO ** len(sample.scales) <= _DF_BUDGET:
        bandwidths[list(sample.scales)] /= _RATIO
    return bandwidths
