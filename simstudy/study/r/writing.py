"""Writes Python values in R's serialization format, version 2 ("R Internals", section 1.8)."""

import dataclasses
import os
import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from simstudy.study.errors import StudyError
from simstudy.study.r.values import ORIGINAL, Original, RArray, RObject

SYMBOL, PAIR, TEXT, LOGICAL, INTEGER, REAL, COMPLEX, STRINGS, LIST, RAW = 1, 2, 9, 10, 13, 14, 15, 16, 19, 24
_PERSISTENT, NULL = 247, 254
_HAS_CLASS, _HAS_ATTRIBUTES, _HAS_TAG, _IS_UTF8 = 1 << 8, 1 << 9, 1 << 10, 1 << 15
NA_INTEGER = -(2**31)
HEADER = b"B\n" + struct.pack("=3i", 2, 0x40200, 0x20300)  # native byte order, and the versions of R
_pair = struct.Struct("=ii").pack
_NULL = struct.pack("=i", NULL)

# Each attribute's name, and its value as it is written.
Attributes = Mapping[str, bytes]


class Writer:
    """``objects`` gathers the serialized R objects, which the written values refer to by number."""

    def __init__(self) -> None:
        self.objects: list[bytes] = []

    def value(self, value: Any) -> bytes:
        if type(value) is np.ndarray:
            return _array(value)
        if value is None:
            return _NULL
        if isinstance(value, str | os.PathLike):
            return strings([os.fspath(value)])
        if isinstance(value, bool | np.bool_):
            return _vector(LOGICAL, 1, struct.pack("=i", bool(value)))
        if isinstance(value, int | float | np.integer | np.floating):  # as R reads 100, which cannot overflow
            return _vector(REAL, 1, struct.pack("=d", value))
        if isinstance(value, bytes):
            return _vector(RAW, len(value), value)
        if isinstance(value, RObject):
            self.objects.append(value.serialized)
            return _pair(_PERSISTENT, 0) + struct.pack("=i", 1) + _text(str(len(self.objects)))
        if isinstance(value, RArray):
            return self._or_original(_array(value), value.original)
        if hasattr(value, "columns") and hasattr(value, "iloc"):
            return self._or_original(_frame(value), value.attrs.get(ORIGINAL))
        if isinstance(value, Mapping):
            return self.list_of(value.values(), [str(name) for name in value])
        if isinstance(value, tuple):
            return self.list_of(value, getattr(value, "_fields", None))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return self.value({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
        if isinstance(value, list | range):
            return self._sequence(value)
        if hasattr(value, "iloc"):
            is_named = len(value) > 0 and all(isinstance(label, str) for label in value.index)
            return _column(value.array, {"names": strings(value.index)} if is_named else {})
        if hasattr(value, "categories"):
            return _column(value, {})
        if hasattr(value, "__array__") or isinstance(value, complex):
            return _array(np.asanyarray(value))
        raise _cannot_pass(type(value).__name__)

    def list_of(self, values: Iterable[Any], names: Sequence[str] | None) -> bytes:
        return list_of([self.value(value) for value in values], {"names": strings(names)} if names else {})

    def _sequence(self, values: Sequence[Any]) -> bytes:
        """Numbers or strings make a vector, and anything else a list."""
        if all(isinstance(entry, bool | np.bool_) for entry in values) and values:
            return _array(np.array(values))
        if all(isinstance(entry, int | float | np.integer | np.floating) for entry in values):
            return _array(np.array(values, float))
        if all(isinstance(entry, str) for entry in values):
            return strings(values)
        return self.list_of(values, None)

    def _or_original(self, plain: bytes, original: Original | None) -> bytes:
        return self.value(original.value) if original is not None and original.plain == plain else plain


def list_of(written: Sequence[bytes], attributes: Attributes | None = None) -> bytes:
    return _vector(LIST, len(written), b"".join(written), attributes)


def strings(texts: Iterable[str | None], attributes: Attributes | None = None) -> bytes:
    written = [_text(text) for text in texts]
    return _vector(STRINGS, len(written), b"".join(written), attributes)


def integers(values: Any, attributes: Attributes | None = None) -> bytes:
    return _vector(INTEGER, len(values), np.asarray(values, np.int32).tobytes(), attributes)


def _text(text: str | None) -> bytes:
    if text is None:
        return _pair(TEXT, -1)
    encoded = text.encode()
    return _pair(TEXT | _IS_UTF8, len(encoded)) + encoded


def _vector(kind: int, length: int, content: bytes, attributes: Attributes | None = None) -> bytes:
    if not attributes:
        return _pair(kind, length) + content
    flags = kind | _HAS_ATTRIBUTES | (_HAS_CLASS if "class" in attributes else 0)
    pairs = [_pair(PAIR | _HAS_TAG, SYMBOL) + _text(name) + value for name, value in attributes.items()]
    return b"".join([_pair(flags, length), content, *pairs, _NULL])


def _array(array: np.ndarray, attributes: Attributes | None = None) -> bytes:
    kind = array.dtype.kind
    if array.ndim > 1:
        attributes = {"dim": integers(array.shape)}
    if kind == "f" and not np.ma.isMaskedArray(array):
        return _vector(REAL, array.size, array.astype(float, copy=False).tobytes("F"), attributes)
    if array.dtype.names:
        raise _cannot_pass("structured array")
    is_missing = np.ma.getmaskarray(array).ravel("F")
    values = np.ma.getdata(array).ravel("F")
    if kind in "biu" and (not values.size or NA_INTEGER < values.min() <= values.max() < 2**31):
        content = np.where(is_missing, NA_INTEGER, values.astype(np.int32)).tobytes()
        return _vector(LOGICAL if kind == "b" else INTEGER, values.size, content, attributes)
    if kind in "iuf":
        return _vector(
            REAL, values.size, np.where(is_missing, np.nan, values.astype(float)).tobytes(), attributes
        )
    if kind == "c":
        content = np.where(is_missing, np.nan, values.astype(complex)).tobytes()
        return _vector(COMPLEX, values.size, content, attributes)
    if kind == "M":
        return _times(np.where(is_missing, np.datetime64("NaT"), values), attributes or {})
    entries = [None if missing else entry for entry, missing in zip(values.tolist(), is_missing, strict=True)]
    if odd := [entry for entry in entries if not isinstance(entry, str | None)]:
        raise _cannot_pass(f"array or column that holds a {type(odd[0]).__name__}")
    return strings(entries, attributes)


def _times(values: np.ndarray, attributes: Attributes) -> bytes:
    """Days make a Date, and finer units a POSIXct in UTC."""
    if values.dtype == np.dtype("M8[D]"):
        unit, more = np.timedelta64(1, "D"), {"class": strings(["Date"])}
    else:
        unit, more = (
            np.timedelta64(1, "s"),
            {"class": strings(["POSIXct", "POSIXt"]), "tzone": strings(["UTC"])},
        )
    since_1970 = (values - np.datetime64("1970-01-01")) / unit
    return _vector(REAL, values.size, since_1970.tobytes(), {**attributes, **more})


def _column(column: Any, attributes: Attributes) -> bytes:
    """From one of pandas' arrays."""
    if hasattr(column, "categories"):
        classes = ["ordered", "factor"] if column.ordered else ["factor"]
        of_factor = {"levels": strings(map(str, column.categories)), "class": strings(classes)}
        codes = column.codes.astype(np.int32)
        return integers(np.where(codes < 0, NA_INTEGER, codes + 1), {**attributes, **of_factor})
    kind = column.dtype.kind
    if kind == "f":
        return _array(column.to_numpy(float, na_value=np.nan), attributes)
    if kind == "M":
        return _array(column.to_numpy("M8[us]"), attributes)
    is_missing = np.asarray(column.isna())
    if kind in "biu" and is_missing.any():
        return _array(
            np.ma.array(column.to_numpy(column.dtype.numpy_dtype, na_value=0), mask=is_missing), attributes
        )
    return _array(np.ma.array(column.to_numpy(), mask=is_missing), attributes)


def _frame(frame: Any) -> bytes:
    index = frame.index
    has_row_names = index.dtype.kind == "O" and index.is_unique and all(isinstance(x, str) for x in index)
    attributes = {
        "names": strings(map(str, frame.columns)),
        "class": strings(["data.frame"]),
        "row.names": strings(index) if has_row_names else integers([NA_INTEGER, -len(frame)]),
    }
    return list_of([_column(column.array, {}) for _, column in frame.items()], attributes)


def _cannot_pass(what: str) -> StudyError:
    return StudyError(
        f"R cannot be given a value of type {what}. It takes numbers, text, arrays, pandas objects, and "
        "lists, tuples, dicts and dataclasses of those"
    )
