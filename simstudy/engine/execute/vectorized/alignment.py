"""Draws an array for a block of replications under common random numbers.

Paired errors take replication r of one scenario to share numbers with replication r of another, and with no
other. So a number of the stream must go to the same replication whatever the array's other lengths and the
distribution's parameters are. Where that cannot be arranged, the scenarios get different streams.
"""

import math
from collections.abc import Callable
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.study.seeds import generator

# These use up the stream at a pace that their parameters do not change. The others reject some proposals.
_STEADY = {
    *("random", "uniform", "integers", "choice", "triangular", "power", "laplace", "gumbel", "logistic"),
    *("standard_normal", "normal", "lognormal", "standard_cauchy", "wald"),
    *("standard_exponential", "exponential", "pareto", "weibull", "rayleigh"),
}
# Up to here, binomial counts with a probability each are found by adding up their terms.
_MOST_SUMMED_TRIALS = 60
# Beyond this variance a table of a count's probabilities would take longer than the draws.
_LARGEST_TABULATED_VARIANCE = 1e6


class Draw(NamedTuple):
    """A call of one of a generator's distributions. ``before`` and ``after`` are the arguments on either side
    of the size. The parameters of a multivariate one describe a draw as a whole, and are not broadcast."""

    name: str
    shape: tuple[int, ...]
    before: tuple[Any, ...]
    named: dict[str, Any]
    after: tuple[Any, ...]
    is_multivariate: bool

    @property
    def parameters(self) -> list[Any]:
        return [*self.before, *(value for name, value in self.named.items() if name != "dtype")]

    @property
    def has_arrays(self) -> bool:
        """Whether the parameters differ between the entries."""
        return not self.is_multivariate and any(np.size(value) > 1 for value in self.parameters)

    def parameter(self, position: int, name: str, default: Any = None) -> Any:
        return self.before[position] if position < len(self.before) else self.named.get(name, default)

    def rearranged(self, change: Callable[[np.ndarray], np.ndarray]) -> "Draw":
        """The draw of ``change(array)``, which only moves or picks entries."""

        def changed(value: Any) -> Any:
            if self.is_multivariate or isinstance(value, type | np.dtype) or np.ndim(value) == 0:
                return value
            return change(np.broadcast_to(value, self.shape))

        return self._replace(
            shape=change(np.broadcast_to(0, self.shape)).shape,
            before=tuple(map(changed, self.before)),
            named={name: changed(value) for name, value in self.named.items()},
        )

    def made_by(self, rng: Generator) -> Any:
        distribution = getattr(rng, self.name)
        if self.after:
            return distribution(*self.before, self.shape, *self.after, **self.named)
        return distribution(*self.before, size=self.shape, **self.named)


def draw_for_block(draw: Draw, key: bytes, first_rep: int, rows: int) -> Any:
    """The replications take turns in the stream, so that a longer array shifts none of them."""
    shape = draw.shape
    is_broadcast = draw.name == "multinomial" and sum(map(np.ndim, draw.parameters)) > 1
    has_out = any(isinstance(value, np.ndarray) for value in (*draw.after, draw.named.get("out")))
    if is_broadcast or "axis" in draw.named or (has_out and not draw.is_multivariate):
        return draw.made_by(generator(key + _digest([shape, *draw.parameters]), first_rep))
    if rows in shape:
        return _with_rows_along(shape.index(rows), draw, key, first_rep)
    if shape[0] % rows:  # as in a loop over the replications, where each array is one replication's
        return draw.made_by(generator(key, first_rep))
    # As in normal(size=size * n).reshape(size, n).
    by_row = draw.rearranged(lambda array: array.reshape(rows, shape[0] // rows, *shape[1:]))
    drawn = _with_rows_along(0, by_row, key, first_rep)
    return drawn.reshape(shape[0], *drawn.shape[2:])


def _with_rows_along(axis: int, draw: Draw, key: bytes, first_rep: int) -> np.ndarray:
    is_summed = (
        draw.name == "binomial" and draw.has_arrays and np.max(draw.parameter(0, "n")) <= _MOST_SUMMED_TRIALS
    )
    if draw.has_arrays and not (is_summed or _is_steady(draw)):
        by_row = draw.rearranged(lambda array: np.moveaxis(array, axis, 0))
        rows = [
            by_row.rearranged(lambda array, row=row: array[row]).made_by(generator(key, first_rep + row))  # type: ignore[misc]
            for row in range(draw.shape[axis])
        ]
        return np.stack(rows, axis)
    rows_last = draw.rearranged(lambda array: np.moveaxis(array, axis, -1))
    if is_summed:
        drawn = _binomial_by_inversion(rows_last, generator(key, first_rep).random(rows_last.shape))
    elif _is_steady(draw):
        drawn = rows_last.made_by(generator(key, first_rep))
    elif (table := _table_of_counts(draw)) is not None:
        lowest, cumulative = table
        drawn = lowest + cumulative.searchsorted(generator(key, first_rep).random(rows_last.shape), "right")
    else:
        is_normal = draw.name == "multivariate_normal"  # its pace follows only its dimension
        pace = np.shape(draw.parameter(0, "mean")) if is_normal else draw.parameters
        drawn = rows_last.made_by(generator(key + _digest(pace), first_rep))
    return np.ascontiguousarray(np.moveaxis(drawn, len(draw.shape) - 1, axis))


def _is_steady(draw: Draw) -> bool:
    """An integer with only one possible value takes no number, so arrays of bounds are not steady."""
    return draw.name in _STEADY and not (draw.name == "integers" and draw.has_arrays)


def _binomial_by_inversion(draw: Draw, uniform: np.ndarray) -> np.ndarray:
    """NumPy's own takes no number where p is 0, and falls with the uniform number where p is above a half."""
    trials, p = np.asarray(draw.parameter(0, "n")), np.asarray(draw.parameter(1, "p"), float)
    generator(b"", 0).binomial(np.array([trials.min()]), [p.min(), p.max()])  # NumPy checks the parameters
    # The rarer outcome is counted, so that the first term cannot underflow.
    counts_failures = p > 0.5
    rare, uniform = np.minimum(p, 1 - p), np.where(counts_failures, 1 - uniform, uniform)
    term = cumulative = (1 - rare) ** trials
    counts = np.zeros(draw.shape, np.int64)
    for count in range(int(trials.max())):
        if count:
            term = term * (trials - count + 1) / count * rare / (1 - rare)
            cumulative = cumulative + term
        counts += (uniform > cumulative) & (count < trials)
    return np.where(counts_failures, trials - counts, counts)


def _table_of_counts(draw: Draw) -> tuple[int, np.ndarray] | None:
    """For a Poisson or binomial count: its lowest likely value, and the distribution function from there.

    Counts that invert the same uniform numbers rise together with the rate, as a power curve needs.
    """
    if draw.name not in ("poisson", "binomial"):
        return None
    draw._replace(shape=(1,) * len(draw.shape)).made_by(generator(b"", 0))  # NumPy checks the parameters
    if draw.name == "poisson":
        trials, odds = math.inf, _number(draw.parameter(0, "lam", 1.0))
        mean = variance = odds
    else:
        trials, p = int(_number(draw.parameter(0, "n"))), _number(draw.parameter(1, "p"))
        mean, variance, odds = trials * p, trials * p * (1 - p), p / (1 - p) if p < 1 else math.inf
    if not 0 < variance <= _LARGEST_TABULATED_VARIANCE:
        return None
    reach = 10 * variance**0.5 + 30  # what lies beyond is below the spacing of the uniform numbers
    counts = np.arange(max(0, int(mean - reach)), min(trials, int(mean + reach)) + 1)
    ratios = odds / counts[1:] * (1 if draw.name == "poisson" else trials - counts[:-1])
    log_weights = np.append(0, np.log(ratios).cumsum())
    cumulative = np.exp(np.maximum(log_weights - log_weights.max(), -700)).cumsum()
    return int(counts[0]), cumulative / cumulative[-1]


def _number(value: Any) -> float:
    return float(np.asarray(value).item())


def _digest(values: Any) -> bytes:
    """Equal for equal numbers, whatever their types."""
    described = [np.asarray(value).tolist() for value in values]
    return blake2b(repr([float(x) if isinstance(x, int) else x for x in described]).encode()).digest()
