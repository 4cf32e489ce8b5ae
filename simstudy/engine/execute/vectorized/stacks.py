"""Stacked values: arrays, or tuples, dicts and dataclasses of arrays, with one entry a replication."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from simstudy.study.errors import StudyError
from simstudy.study.functions.copies import private_copy

# These may stand beside the arrays, and then hold for every replication.
_CONSTANTS = (type(None), bool, int, float, complex, str, np.generic)
_NUMBERS = (int, float, complex, np.number, np.bool_)
_SHARED = (type(None), ModuleType, FunctionType, np.dtype)
_FORMS = "an array, or a tuple, dict or dataclass of arrays"


class NotStacked(StudyError):
    """A value that does not have one entry a replication. The caller says whose it is."""


def _parts(value: Any) -> Mapping[Any, Any] | None:
    """The entries of a tuple, dict or dataclass; None for anything else.

    Attributes count too: a dataclass may derive some from its fields, and SciPy's results are
    tuples with more.
    """
    if type(value) is np.ndarray:
        return None
    if isinstance(value, tuple):
        return dict(enumerate(value)) | getattr(value, "__dict__", {})
    if isinstance(value, (dict, Mapping)):  # a dict is known at a tenth of the cost
        return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return fields | getattr(value, "__dict__", {})
    return None


def _with_parts(value: Any, parts: dict[Any, Any]) -> Any:
    """Not through ``__init__``, whose checks may expect other shapes."""
    if isinstance(value, (dict, Mapping)):
        return parts
    if isinstance(value, tuple):
        changed = tuple.__new__(type(value), [parts.pop(position) for position in range(len(value))])
        if parts:
            vars(changed).update(parts)
        return changed
    changed = copy.copy(value)
    for name, part in parts.items():
        object.__setattr__(changed, name, part)
    return changed


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """The same tuples, dicts and dataclasses, with the function applied to all else that they hold."""
    if type(value) is tuple:
        return tuple([mapped(function, part) for part in value])
    if (parts := _parts(value)) is None:
        return function(value)
    return _with_parts(value, {key: mapped(function, part) for key, part in parts.items()})


def leaves(value: Any) -> Iterator[Any]:
    """All that the tuples, dicts and dataclasses hold."""
    if (parts := _parts(value)) is None:
        yield value
        return
    for part in parts.values():
        yield from leaves(part)


def checked(value: Any, rows: int) -> Any:
    """The value with NumPy's arrays in place of JAX's and the like, if each has ``rows`` entries."""

    def check(leaf: Any) -> Any:
        if isinstance(leaf, _CONSTANTS + _SHARED):
            return leaf
        if not hasattr(leaf, "__array__") or hasattr(leaf, "columns"):
            raise NotStacked(f"it returned a {type(leaf).__name__}, but must return {_FORMS}")
        array = np.asanyarray(leaf)
        if array.ndim == 0:
            return array[()]
        if array.shape[:1] != (rows,):
            raise NotStacked(
                f"it returned an array of shape {array.shape} for {rows} replications. The first axis of "
                "every array must be the replication"
            )
        return array

    value = mapped(check, value)
    if rows == 1 and not any(isinstance(leaf, np.ndarray) for leaf in leaves(value)):
        # R cannot tell a vector of one entry from a number, and SciPy drops an axis of that length.
        value = mapped(lambda leaf: np.array([leaf]) if isinstance(leaf, _NUMBERS) else leaf, value)
    if not any(isinstance(leaf, np.ndarray) for leaf in leaves(value)):
        if rows == 1:  # R has no other form for a vector of one entry
            return mapped(lambda leaf: np.array([leaf]) if isinstance(leaf, np.generic) else leaf, value)
        raise NotStacked(
            f"it returned {value!r:.80} for {rows} replications, where the first axis of an array must be "
            "the replication. Is size= or axis= missing?"
        )
    return value


def take(stacked: Any, index: int | slice | np.ndarray) -> Any:
    """One replication's value, or those of several."""
    return mapped(lambda leaf: leaf[index] if isinstance(leaf, np.ndarray) else leaf, stacked)


def copied(stacked: Any) -> Any:
    """With arrays of its own."""
    return mapped(lambda leaf: private_copy(leaf) if isinstance(leaf, np.ndarray) else leaf, stacked)


def stack(values: Sequence[Any], are_stacked: bool = False) -> Any:
    """Join the values of single replications, or else values that each hold several, along the first axis."""
    # From R, the part of a narrowed block that has one replication comes as a number.
    if are_stacked and any(isinstance(value, np.ndarray) and value.ndim == 1 for value in values):
        values = [np.array([value]) if isinstance(value, np.generic) else value for value in values]
    first = values[0]
    if (parts := _parts(first)) is not None:
        others = [_parts(value) for value in values]
        if any(other is None or other.keys() != parts.keys() for other in others):
            raise NotStacked("they do not all have the same parts")
        columns = {key: [other[key] for other in others if other is not None] for key in parts}
        return _with_parts(first, {key: stack(column, are_stacked) for key, column in columns.items()})
    if are_stacked and any(isinstance(value, np.ndarray) for value in values):
        values = [np.array([x]) if isinstance(x, _NUMBERS) else x for x in values]  # those of one replication
        first = values[0]
    if isinstance(first, (*_SHARED, str)) or (are_stacked and isinstance(first, _CONSTANTS)):
        if all(type(value) is type(first) and value == first for value in values):
            return first
        if are_stacked or isinstance(first, _SHARED):
            raise NotStacked(f"one of them holds {first!r} where another differs")
    if hasattr(first, "columns") or not (
        isinstance(first, (*_CONSTANTS, list)) or hasattr(first, "__array__")
    ):
        raise NotStacked(f"they hold a {type(first).__name__}, but must be {_FORMS}")
    is_masked = any(isinstance(value, np.ma.MaskedArray) for value in values)
    try:
        if are_stacked:
            return np.ma.concatenate(values) if is_masked else np.concatenate(values)
        return np.ma.stack(values) if is_masked else np.array(values)
    except ValueError:
        shapes = list(dict.fromkeys(getattr(value, "shape", None) or len(value) for value in values))
        raise NotStacked(f"their shapes differ: {', '.join(map(str, shapes[:3]))}") from None


def joined(parts: Sequence[Any], rows: int) -> Any:
    """Stacked values as one, which must then have ``rows`` entries."""
    return checked(stack(parts, are_stacked=True), rows)


def size_in_bytes(value: Any) -> int:
    return sum(
        8 * len(leaf) if isinstance(leaf, list) else getattr(leaf, "nbytes", 8) for leaf in leaves(value)
    )
