"""The true values of some replications, which are fixed or else a function of the data."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from simstudy.engine.execute.data import DataSets, within
from simstudy.engine.execute.errors import Malformed
from simstudy.engine.execute.vectorized import stacks
from simstudy.engine.execute.vectorized.blocks import parts_of
from simstudy.study.estimate import Curve
from simstudy.study.functions.copies import private_copy
from simstudy.study.truth import Truth, read_numbers, read_truth


class Truths:
    """``like`` is the first truth seen, whose estimands and shapes all the others must have."""

    def __init__(self, data: DataSets, like: Truth | None) -> None:
        self.like = like
        self._data, self._bound = data, data.scenario.truth
        self._single: dict[int, Truth] = {}
        self._stacked: dict[str, Any] | None = None
        if self._bound is not None and self._bound.key is None:
            data.after_draw = self.one

    def one(self, rep: int) -> Truth:
        if self._bound is None:
            assert self.like is not None
            return self.like
        if self._bound.block is not None:
            values = stacks.take(self.many(self._data.reps), rep - self._data.reps.start)
            assert self.like is not None
            return replace(self.like, values=values)
        if rep not in self._single:
            data = self._data.one(rep)  # which may come back here, through `after_draw`
            if rep not in self._single:
                self._single[rep] = self._evaluate(rep, data)
        return self._single[rep]

    def many(self, reps: range) -> dict[str, Any]:
        """By estimand, an array whose first axis is the replication; None where the truth is unknown."""
        if self._bound is None:
            return {
                name: None if value is None else np.broadcast_to(value, (len(reps), *value.shape))
                for name, value in self.one(reps.start).values.items()
            }
        if self._bound.block is None:
            return stacks.stack([self.one(rep).values for rep in reps])
        if self._stacked is None:
            block = self._data.reps
            parts = [self._evaluate_many(part) for part in parts_of(block, self._bound.block, block)]
            self._stacked = stacks.stack(parts, are_stacked=True)
        return stacks.take(self._stacked, within(self._data.reps, reps))

    def _evaluate(self, rep: int, data: Any) -> Truth:
        assert self._bound is not None
        try:
            truth = read_truth(self._data.caller.call(self._bound, rep, 1, (), {"data": private_copy(data)}))
            self._check(truth, truth.values)
        except (Exception, SystemExit) as error:
            raise self._data.stop(error, "the truth", range(rep, rep + 1)) from error
        return truth

    def _evaluate_many(self, reps: range) -> dict[str, Any]:
        assert self._bound is not None
        values: dict[str, Any] = {}

        def accept(returned: Any) -> int:
            stacked = _with_rows(returned, len(reps))
            first = read_truth(_each(stacked, lambda array: array[0]))
            arrays = stacked.values() if first.is_named else [stacked]
            for name, array in zip(first.values, arrays, strict=True):
                values[name] = array.function if isinstance(array, Curve) else array
            self._check(first, values)
            return 0

        try:
            self._data.call_stacked(self._bound, reps, (), {"data": self._data.many(reps)}, accept)
        except (Exception, SystemExit) as error:
            raise self._data.stop(error, "the truth", reps) from error
        self._data.caller.warnings.take()
        return values

    def _check(self, truth: Truth, values: Any) -> None:
        if self.like is None:
            self.like = truth
        elif truth.layout != self.like.layout:
            raise Malformed("its estimands, shapes or curve points differ between replications")
        if not all(value is None or is_finite(value) for value in values.values()):
            raise Malformed("it is not finite")


def is_finite(values: Any) -> bool:
    """For one number, NumPy's own test takes longer than a cheap fit's draw."""
    return math.isfinite(values) if values.ndim == 0 else bool(np.isfinite(values).all())


def _each(truth: Any, function: Any) -> Any:
    """The truth as the user laid it out, with the function applied to each estimand's values."""
    if isinstance(truth, dict):
        return {name: _each(value, function) for name, value in truth.items()}
    if isinstance(truth, Curve):
        return Curve(function(truth.function), truth.at)
    return None if truth is None else function(truth)


def _with_rows(returned: Any, rows: int) -> Any:
    """A vectorised truth as arrays. A number, or a curve that is given by a function, may hold
    for every row."""
    if isinstance(returned, dict):
        return {name: _with_rows(value, rows) for name, value in returned.items()}
    if returned is None:
        return None
    if isinstance(returned, Curve):
        at = read_numbers("the points (at=) of a curve", returned.at)
        curve = read_numbers(
            "a curve", returned.function(at) if callable(returned.function) else returned.function
        )
        return Curve(_with_rows(np.tile(curve, (rows, 1)) if curve.ndim == 1 else curve, rows), at)
    values = read_numbers("the truth", returned)
    if values.ndim and len(values) != rows:
        raise Malformed(
            f"it returned an array of shape {values.shape} for {rows} replications. The first axis of every "
            "array must be the replication"
        )
    return values if values.ndim else np.full(rows, values)
