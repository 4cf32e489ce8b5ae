"""Checks what a fit returns for one estimand, and holds it in arrays with one slot a fit."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from simstudy.engine.execute.errors import Malformed
from simstudy.store.chunk import TEST_ONLY, VALUE
from simstudy.study.errors import StudyError
from simstudy.study.estimate import Curve, Estimate
from simstudy.study.pandas_labels import axis_labels, axis_of, in_order, is_pandas
from simstudy.study.truth import read_numbers


class Slots(NamedTuple):
    """Where the fits of one batched or vectorised call go. Its arrays begin with the axes ``shape``, which
    ``meaning`` explains."""

    where: slice | np.ndarray
    shape: tuple[int, ...]
    meaning: str
    is_vectorized: bool = False


# One fit, or all those of one call.
Slot = int | Slots


def index_of(slot: Slot) -> int | slice | np.ndarray:
    return slot if isinstance(slot, int) else slot.where


def leading_shape(slot: Slot) -> tuple[int, ...]:
    return () if isinstance(slot, int) else slot.shape


class Fields(dict[str, np.ndarray]):
    """Arrays of shape (slots, *shape), NaN until written, made when first used.

    With ``labels``, those of a pandas truth, pandas objects are matched by label.
    """

    def __init__(self, slots: int, shape: tuple[int, ...], owner: str) -> None:
        self.slots, self.shape, self.owner = slots, shape, owner
        self.labels: list[list[str]] | None = None

    def __missing__(self, field: str) -> np.ndarray:
        values = self[field] = np.full((self.slots, *self.shape), np.nan)
        return values

    def write(self, field: str, slot: Slot, given: Any, may_be_one_number: bool = False) -> None:
        is_number = isinstance(given, float) or type(given) is int
        if is_number and type(slot) is int and (may_be_one_number or not self.shape):
            self[field][slot] = given
            return
        wanted = self.shape if isinstance(slot, int) else slot.shape + self.shape
        is_numeric = type(given) is np.ndarray and given.dtype.kind in "fb"
        values = given if is_numeric else self.numbers(field, given, slot)
        if values.shape != wanted and not (may_be_one_number and values.ndim == 0):
            if [n for n in values.shape if n != 1] != [n for n in wanted if n != 1]:
                raise self._wrong_shape(field, slot, values.shape, type(given) is tuple)
            values = values.reshape(wanted)
        self[field][index_of(slot)] = values

    def _wrong_shape(self, field: str, slot: Slot, shape: tuple[int, ...], is_tuple: bool) -> Malformed:
        wanted = (*leading_shape(slot), *self.shape)
        message = f"the {field} of {self.owner} has shape {shape}, but {wanted} is expected"
        message += "." if isinstance(slot, int) else f", with {slot.meaning} first."
        if is_tuple:
            message += " Return a standard error as ss.Estimate(value, se=...)."
        elif not isinstance(slot, int) and slot.is_vectorized:
            message += " Is axis= missing or wrong?"
        return Malformed(message)

    def numbers(self, field: str, given: Any, slot: Slot) -> np.ndarray:
        what = f"the {field} of {self.owner}"
        if self.labels and is_pandas(given):
            try:
                given = in_order(given, self.labels, not isinstance(slot, int))[0]
            except StudyError as error:
                raise Malformed(f"{what} {error}") from None
        try:
            return read_numbers(what, given)
        except StudyError as error:
            raise Malformed(str(error)) from None


class EstimandRecord:
    """``at`` holds a curve's points."""

    def __init__(self, name: str, shape: tuple[int, ...], slots: int, at: np.ndarray | None) -> None:
        self.name, self.shape, self.at = name, shape, at
        self.fields = Fields(slots, shape, repr(name))
        self.given = np.zeros(slots, "u1")

    def put(self, slot: Slot, returned: Any) -> None:
        write, index = self.fields.write, slot if isinstance(slot, int) else slot.where
        if not isinstance(returned, Estimate):
            write("estimate", slot, returned if self.at is None else self._on_curve(returned))
            self.given[index] = VALUE
            return
        if returned.value is not None:
            write("estimate", slot, returned.value if self.at is None else self._on_curve(returned.value))
            self.given[index] = VALUE
        elif returned.p is None and returned.ci is None:
            raise Malformed(f"the Estimate of {self.name!r} has no value, p, ci or model")
        else:
            self.given[index] = TEST_ONLY
        if returned.se is not None:
            # A known variance gives every replication the same standard error.
            write(
                "se", slot, returned.se, not isinstance(slot, int) and slot.is_vectorized and not self.shape
            )
        if returned.df is not None:
            self._write_df(slot, returned.df)
        if returned.p is not None:
            write("p", slot, returned.p)
        if returned.ci is not None:
            self._write_interval(slot, returned.ci, returned.level)
        if self.fields.labels and hasattr(returned.value, "iloc"):
            self._follow_value(slot, returned, self.fields.labels)

    def _write_df(self, slot: Slot, df: Any) -> None:
        """One number may serve all the entries of a fit."""
        if self.shape and (leading := leading_shape(slot)) and np.shape(df) == leading:
            df = np.broadcast_to(np.reshape(df, leading + (1,) * len(self.shape)), leading + self.shape)
        self.fields.write("df", slot, df, may_be_one_number=True)

    def _write_interval(self, slot: Slot, ci: Any, level: Any) -> None:
        is_empty_set = isinstance(ci, (tuple, list)) and not ci
        lower, upper = (np.inf, -np.inf) if is_empty_set else self._limits(ci, slot)
        for field, limit in (("lower", lower), ("upper", upper)):
            # The open end of a one-sided interval.
            is_infinite = isinstance(limit, float) and abs(limit) == np.inf
            self.fields.write(field, slot, limit, may_be_one_number=is_infinite)
        self.fields.write("level", slot, level, may_be_one_number=True)

    def _follow_value(self, slot: Slot, returned: Estimate, labels: list[list[str]]) -> None:
        """Fields without labels are in the order of the value that they came with."""
        _, orders = in_order(returned.value, labels, not isinstance(slot, int))
        lower, upper = returned.ci if isinstance(returned.ci, tuple) and returned.ci else (returned.ci,) * 2
        fields = {"se": returned.se, "df": returned.df, "p": returned.p, "lower": lower, "upper": upper}
        index = index_of(slot)
        for field, given in fields.items():
            for axis, order in enumerate(orders, -len(orders)):
                if order is not None and given is not None and not is_pandas(given):
                    self.fields[field][index] = self.fields[field][index].take(order, axis)

    def _on_curve(self, value: Any) -> Any:
        assert self.at is not None
        if isinstance(value, Curve):
            if value.at is not None and not np.array_equal(value.at, self.at):
                raise Malformed(f"the curve {self.name!r} is given at other points than its truth")
            value = value.function
        return value(self.at.copy()) if callable(value) else value

    def _limits(self, ci: Any, slot: Slot) -> tuple[Any, Any]:
        """From ``(lower, upper)``, or from an array with the two along its first or last axis."""
        is_vectorized = not isinstance(slot, int) and slot.is_vectorized
        if isinstance(ci, (tuple, list) if is_vectorized else tuple) and len(ci) == 2:
            return ci[0], ci[1]
        labels = self.fields.labels
        if labels and hasattr(ci, "columns") and axis_of(axis_labels(ci), labels[0], 0) == 1:
            ci = ci.T  # a row for each limit, as a frame's quantiles have
        limits = self.fields.numbers("ci", ci, slot)
        shape = (*leading_shape(slot), *self.shape)
        is_first, is_last = limits.shape == (2, *shape), limits.shape == (*shape, 2) or limits.shape == (1, 2)
        if is_last and (not is_first or not shape or hasattr(ci, "columns")):
            return limits[..., 0], limits[..., -1]
        if is_first and not is_last:
            return limits[0], limits[1]
        raise Malformed(
            f"the ci of {self.name!r} has shape {limits.shape}, which does not say which are the "
            "lower limits; "
            "give ci=(lower, upper)"
        )


def by_coefficient(returned: Any, estimands: Collection[str]) -> dict[str, Any]:
    """Pandas objects, as statsmodels gives them, as one Estimate for each label that is an estimand."""
    estimate = returned if isinstance(returned, Estimate) else Estimate(returned)
    labels = [label for label in estimate.value.index if label in estimands]
    if not labels:
        raise Malformed(
            f"none of its labels {list(estimate.value.index)} is an estimand ({', '.join(estimands)})"
        )

    def entry(field: Any, label: str) -> Any:
        if isinstance(field, tuple):
            return tuple(entry(limit, label) for limit in field)
        return field.loc[label] if hasattr(field, "loc") else field

    fields = (estimate.value, estimate.se, estimate.ci, estimate.p, estimate.df)
    split = {label: Estimate(*(entry(field, label) for field in fields)) for label in labels}
    for one in split.values():
        one.level, one.info, one.model = estimate.level, estimate.info, estimate.model
    return split


def main_array(returned: Any) -> Any:
    """The part of a return that shows its shape."""
    if isinstance(returned, Estimate):
        limit = returned.ci[0] if isinstance(returned.ci, tuple | list) and returned.ci else None
        return next((x for x in (returned.value, returned.p, limit) if x is not None), 0.0)
    return returned


def shape_of(returned: Any, slot: Slot) -> tuple[int, ...]:
    """The shape of an estimand that the truth does not fix."""
    values = Fields(0, (), "the fit").numbers("estimate", main_array(returned), slot)
    return values.shape[len(leading_shape(slot)) :]
