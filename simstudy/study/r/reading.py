"""Reads R's replies: first R's serialization format, then the values that ``values.R`` has put in it."""

import struct
from importlib import import_module
from typing import IO, Any

import numpy as np

from simstudy.study.r.values import ORIGINAL, Original, RArray, RList, RObject
from simstudy.study.r.writing import (
    COMPLEX,
    HEADER,
    INTEGER,
    LIST,
    LOGICAL,
    NA_INTEGER,
    NULL,
    RAW,
    REAL,
    STRINGS,
    Writer,
)

_DTYPES = {
    REAL: np.dtype(float),
    INTEGER: np.dtype(np.int32),
    LOGICAL: np.dtype(np.int32),
    COMPLEX: np.dtype(complex),
}
_integer = struct.Struct("=i").unpack
# R's NA is a signalling NaN, on which NumPy's arithmetic would warn. With this bit it is quiet, and still NA.
_QUIET = np.uint64(1 << 51)


def read_message(stream: IO[bytes]) -> Any:
    """None, bytes, one-dimensional arrays, and lists of those. Raises EOFError if R has ended."""
    _take(stream, len(HEADER))
    return _item(stream)


def _take(stream: IO[bytes], size: int) -> bytes:
    content = stream.read(size)
    if len(content) < size:
        raise EOFError
    return content


def _item(stream: IO[bytes]) -> Any:
    kind = _integer(_take(stream, 4))[0] & 0xFF
    if kind == NULL:
        return None
    (length,) = _integer(_take(stream, 4))
    if kind == LIST:
        return [_item(stream) for _ in range(length)]
    if kind == STRINGS:
        return np.array([_text(stream) for _ in range(length)], object)
    if kind == RAW:
        return _take(stream, length)
    values = np.frombuffer(_take(stream, length * _DTYPES[kind].itemsize), _DTYPES[kind]).copy()
    if kind == REAL:
        is_nan = values != values
        if np.count_nonzero(is_nan):
            values.view(np.uint64)[is_nan] |= _QUIET
    elif kind != COMPLEX:
        is_missing = values == NA_INTEGER
        if np.count_nonzero(is_missing):
            return np.where(is_missing, np.nan, values)
        return values.astype(bool if kind == LOGICAL else np.int64)
    return values


def _text(stream: IO[bytes]) -> str | None:
    _, length = struct.unpack("=ii", _take(stream, 8))
    return None if length < 0 else _take(stream, length).decode(errors="replace")


def python_value(item: Any) -> Any:
    """A vector of length one is a scalar, a list with names a dict, and one without them a tuple."""
    if isinstance(item, np.ndarray):
        return item[0] if len(item) == 1 else item
    if not isinstance(item, list):
        return item
    (kind,), *parts = item
    return _READERS[kind](*parts)


def _list(names: np.ndarray | None, items: list[Any]) -> Any:
    values = tuple(map(python_value, items))
    return values if names is None else RList(zip(names, values, strict=True))


def _object(r_class: np.ndarray, serialized: bytes) -> RObject:
    return RObject(r_class[0], serialized)


def _array(values: Any, dim: Any, labels: list[Any], level: Any, serialized: bytes | None) -> Any:
    if isinstance(values, bytes):
        return values if serialized is None else RObject("raw", serialized)
    if dim is not None:
        values = values.reshape(dim, order="F")
    elif len(values) == 1:
        values = values.reshape(())
    if serialized is None:
        return values
    array = values.view(RArray)
    array.original = _original(values, serialized)
    array.labels = tuple(map(python_value, labels))
    array.level = python_value(level)
    return array


def _factor(codes: np.ndarray, levels: np.ndarray, is_ordered: np.ndarray) -> Any:
    from_zero = np.nan_to_num(codes).astype(int) - 1
    return pandas().Categorical.from_codes(from_zero, [str(level) for level in levels], bool(is_ordered[0]))


def _frame(names: np.ndarray, columns: list[Any], row_names: Any, serialized: bytes | None) -> Any:
    columns = [python_value(column) if isinstance(column, list) else column for column in columns]
    frame = pandas().DataFrame(dict(zip(names, columns, strict=True)), index=row_names, copy=False)
    if serialized is not None:
        frame.attrs[ORIGINAL] = _original(frame, serialized)
    return frame


def _original(value: Any, serialized: bytes) -> Original:
    return Original(RObject(type(value).__name__, serialized), Writer().value(value))


def pandas() -> Any:
    """It takes a third of a second to load, which a worker spends only if R returns a frame or labels."""
    return import_module("pandas")


_READERS: dict[str, Any] = {
    "list": _list,
    "object": _object,
    "array": _array,
    "factor": _factor,
    "frame": _frame,
}
