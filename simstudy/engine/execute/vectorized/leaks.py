"""Finds vectorised functions in which one replication changes another, as a forgotten ``axis=`` does."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from simstudy.engine.execute.vectorized.generators import SeparateDraws
from simstudy.engine.execute.vectorized.stacks import leaves
from simstudy.study.estimate import Curve, Estimate

EXPLANATION = (
    "the result of one replication changes when the others in its block do, so the replications leak into "
    "each other. Is axis= missing, as in data - data.mean() for data - data.mean(axis=1, keepdims=True)?"
)
EXPLANATION_OF_SPOT_CHECK = (
    "a replication has another result alone than in its block, so the replications leak into each other. Is "
    "axis= missing? Or does a library choose one method for the whole block, as SciPy's mannwhitneyu does if "
    "any row has a tie? Then name the method, or leave out ss.vectorized"
)
EXPLANATION_OF_SHARED_DRAW = (
    "one of its draws from rng does not grow with the number of data sets, so all replications of a block "
    "share those numbers and leak into each other. Is size missing, as in rng.normal(size=n) for "
    "rng.normal(size=(size, n))? Draw a fixed design from a generator with a seed of its own"
)
# A solver that stops when all replications have converged moves each by less than this share of their spread.
_SHARE_OF_SPREAD = 5e-3
_MOST_DRAWS_TRIED = 5

# Calls the function, and returns the numbers in its result and how far it drew from its generator.
Trial = Callable[[], tuple[Any, Any]]


class SpotChecks:
    """Says how many replications of a block to try alone. Some leaks need a rare replication to show.

    Two blocks of a function's first scenarios are checked, and others while that takes little of its time.
    """

    _FREE_BLOCKS, _MOST_FREE, _SHARE_OF_TIME = (20, 500), 6, 0.02

    def __init__(self) -> None:
        self._free_checks: set[tuple[int, int]] = set()
        self._seconds_saved, self._seconds_a_check = 0.0, 1e-3

    def rows_to_try(self, scenario: int, reps: range, seconds_of_call: float) -> list[int]:
        self._seconds_saved += self._SHARE_OF_TIME * seconds_of_call
        is_free = any(rep in reps for rep in self._FREE_BLOCKS) and len(self._free_checks) < self._MOST_FREE
        if is_free and (scenario, reps.start) not in self._free_checks:
            self._free_checks.add((scenario, reps.start))
            return [0, len(reps) - 1]
        if self._seconds_saved < self._seconds_a_check:
            return []
        self._seconds_saved -= self._seconds_a_check
        return [0]

    def note_cost(self, seconds_a_check: float) -> None:
        self._seconds_a_check = seconds_a_check


def differs_alone(
    first: tuple[Any, Any], trial: Callable[[np.ndarray], tuple[Any, Any]], rows: int, row: int, axis: int
) -> bool:
    """Whether a replication has another result in a block of its own copies. A small block is tried first."""
    result, position = first

    def differs_among_copies(size: int) -> bool:
        other, other_position = trial(np.full(size, row))
        if other_position != position:  # it draws random numbers
            return False
        for before, after in zip(result, other, strict=True):
            if before.ndim > axis and (before.shape[axis], after.shape[axis]) == (rows, size):
                block, alone = before.swapaxes(0, axis), after.swapaxes(0, axis)[0]
                if block.shape[1:] == alone.shape and not np.array_equal(block[row], alone):
                    with_row_first = np.roll(block, -row, axis=0)
                    if _differs([with_row_first], [np.broadcast_to(alone, block.shape)], rows, 1, 0):
                        return True
        return False

    try:
        if not (differs_among_copies(2) and differs_among_copies(rows)):
            return False
        return not _differs(result, trial(np.arange(rows))[0], rows, rows, axis, share=0)
    except Exception:  # a call that fails is no evidence
        return False


def shares_a_draw(draw: Callable[[int, SeparateDraws], Any]) -> bool:
    """Whether a DGP makes a draw of one size for any block, which then changes all its replications."""

    def trial(rows: int, replaced: int | None = None) -> tuple[list[np.ndarray], list[Any]]:
        rng = SeparateDraws(replaced)
        arrays = [x for x in numbers_in(draw(rows, rng), {}) if x.shape[:1] == (rows,)]
        return [array.reshape(rows, -1) for array in arrays], rng.made

    def changed_rows(first: list[np.ndarray], second: list[np.ndarray]) -> Any:
        pairs = zip(first, second, strict=True)
        return np.any([((x != y) & (x == x)).any(axis=1) for x, y in pairs], axis=0)

    try:
        (data, made), others = trial(7), [trial(rows)[1] for rows in (3, 5)]
        if any(len(other) != len(made) for other in others):  # a loop over the replications
            return False
        fixed = [i for i, x in enumerate(made) if x is not None and all(other[i] == x for other in others)]
        for changed, made_then in (trial(7, replaced) for replaced in fixed[:_MOST_DRAWS_TRIED]):
            if made_then == made and changed_rows(data, changed).all():
                return not changed_rows(data, trial(7)[0]).any()
    except Exception:  # a call that fails is no evidence
        pass
    return False


def with_half_repeated(order: np.ndarray) -> np.ndarray:
    """The positions of a block in which the first half of these stands in for the second."""
    return order[np.arange(len(order)) % (len(order) // 2)]


def leaks(
    first: tuple[Any, Any], again: Trial, with_others: Trial, rows: int, kept: int, axis: int = 0
) -> bool:
    """Whether the results of the first ``kept`` replications change when the rest are replaced.

    Nothing can be told of a function that draws more or fewer numbers for other data, or that does not even
    repeat itself.
    """
    result, position = first
    try:
        changed, changed_position = with_others()
        if changed_position != position or not _differs(result, changed, rows, kept, axis):
            return False
        return not _differs(result, again()[0], rows, kept, axis, share=0)
    except Exception:  # a call that fails is no evidence
        return False


def numbers_in(
    result: Any, curves: Mapping[str, np.ndarray], at: np.ndarray | None = None
) -> list[np.ndarray]:
    """Copies of a result's arrays, with its curves evaluated at their points.

    A solver's shared count of iterations is no leak, so ``info`` and lone whole numbers are left out.
    """
    if at is None and len(curves) == 1:
        (at,) = curves.values()
    if isinstance(result, list):
        return [array for entry in result for array in numbers_in(entry, curves)]
    if isinstance(result, dict):
        entries = {key: entry for key, entry in result.items() if key != "info"}
        return [x for key, entry in entries.items() for x in numbers_in(entry, {}, curves.get(key))]
    if isinstance(result, Estimate):
        others = replace(result, value=None, info=None)
        return numbers_in(result.value, {}, at) + _arrays(others)
    if isinstance(result, Curve):
        result = result.function
    return _arrays(result(at.copy()) if callable(result) and at is not None else result)


def _arrays(value: Any) -> list[np.ndarray]:
    arrays = [
        np.array(leaf) for leaf in leaves(value) if isinstance(leaf, float) or hasattr(leaf, "__array__")
    ]
    return [
        array for array in arrays if array.dtype.kind == "f" or (array.dtype.kind in "iub" and array.ndim)
    ]


def vary(numbers: list[np.ndarray], rows: int, axis: int) -> bool:
    """Whether the replications' results are not all the same."""
    stacked = [
        array.swapaxes(0, axis) for array in numbers if array.ndim > axis and array.shape[axis] == rows
    ]
    return any(
        not np.array_equal(array[1:], array[:-1], equal_nan=array.dtype.kind == "f") for array in stacked
    )


def _differs(
    first: Any, second: Any, rows: int, kept: int, axis: int, share: float = _SHARE_OF_SPREAD
) -> bool:
    with np.errstate(all="ignore"):
        for before, after in zip(first, second, strict=True):
            rounding = 1e-5 if before.dtype == np.float32 else 1e-9
            old, new, spread = before.astype(float), after.astype(float), 0.0
            if old.ndim > axis and old.shape[axis] == rows:
                old, new = old.swapaxes(0, axis), new.swapaxes(0, axis)
                spread = _largest(old - old[0])
                old, new = old[:kept], new[:kept]
            if (np.isfinite(old) != np.isfinite(new)).any():
                return True
            if _largest(old - new) > share * spread + rounding * _largest(old):
                return True
    return False


def _largest(values: np.ndarray) -> float:
    return float(np.abs(values).max(where=np.isfinite(values), initial=0))
