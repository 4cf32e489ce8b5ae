"""The levels of a factor, or the values of a tuning parameter."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from simstudy.study.errors import StudyError
from simstudy.study.limits import LIMITS
from simstudy.study.privacy import without_passwords

Key = bool | int | float | str

_NUMBER = r"[-+]?(\d+\.?\d*(e[-+]?\d+)?|\.\d+(e[-+]?\d+)?|inf)"
_NUMBERS_AS_TEXT = re.compile(rf"\s*{_NUMBER}([\s,;]+{_NUMBER})*[\s,;]*", re.IGNORECASE)
# netCDF holds neither a null character nor half of a UTF-16 pair.
_UNSTORABLE_CHARACTER = re.compile("[\0\ud800-\udfff]")
_LONGEST_UNNAMED_LEVEL = 10_000


class Level(NamedTuple):
    """``key`` labels the level in results; ``value`` is what the user's function receives."""

    key: Key
    value: Any

    @property
    def is_plain(self) -> bool:
        """Whether the key says all there is to say about the value."""
        return type(self.key) is type(self.value) and self.key == self.value


def identity(key: Key) -> str:
    """The same text for keys that are one level, as 1 and 1.0 are."""
    return str(int(key)) if isinstance(key, float) and key.is_integer() else str(key)


def snap(value: float) -> float:
    """Undo the rounding noise of sums and ``linspace``, so that a level can be selected as it is written.

    >>> snap(0.1 + 0.2), snap(1 / 3) == 1 / 3
    (0.3, True)
    """
    short = float(f"{value:.8g}")
    return short if math.isclose(short, value, rel_tol=1e-14) else value


def listed(where: str, given: Any) -> Mapping[Any, Any] | list[Any]:
    """The values as something that can be counted. A range or an iterator is read only up to the limit."""
    if isinstance(given, set | frozenset):
        raise StudyError(f"{where} is a set, which has no order; use a list")
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        return [given]
    most = LIMITS["scenarios"]
    values = given if isinstance(given, Mapping) else list(itertools.islice(given, most + 1))
    if len(values) > most:
        raise StudyError(f"{where} has more values than the limit of {most:,}")
    return values


def read_levels(where: str, given: Any) -> tuple[Level, ...]:
    """Levels from a list, a mapping of named levels, or one plain value."""
    values = listed(where, given)
    if isinstance(values, Mapping):
        levels = [Level(_name(where, name), value) for name, value in values.items()]
    else:
        levels = [_unnamed(where, value) for value in values]
    for level in levels:
        _require_storable(where, level.key)
    if not levels:
        raise StudyError(f"{where} is empty; give it at least one value")
    label, count = Counter(identity(level.key) for level in levels).most_common(1)[0]
    if count > 1:
        raise StudyError(f"{where} has the value {label} {count} times")
    return tuple(levels)


def refuse_number_as_text(where: str, value: Any) -> None:
    if isinstance(value, str) and _NUMBERS_AS_TEXT.fullmatch(value):
        raise StudyError(
            f"{where} has the text {value!r} where a number is meant. Write numbers without quotes, "
            "with a decimal point, and several as a list: [0.1, 0.2]"
        )


def _require_storable(where: str, key: Key) -> None:
    """Found now, and not when the summary is written after all the fits."""
    if isinstance(key, int) and not -(2**63) <= key < 2**63:
        raise StudyError(
            f"{where} has a whole number beyond the limit of 2**63 that the summary's file can hold. "
            "Give it as a float, or name it: {'name': number}"
        )
    if isinstance(key, str) and _UNSTORABLE_CHARACTER.search(key):
        raise StudyError(f"{where} has the text {key!r}, with a character that files cannot hold")


def _name(where: str, name: Any) -> Key:
    return str(name) if isinstance(name, str) else _unnamed(where, name).key


def _unnamed(where: str, value: Any) -> Level:
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        if math.isnan(value):
            raise StudyError(f"{where} has the value NaN; use None for 'not set'")
        value = snap(value)
    refuse_number_as_text(where, value)
    if type(value) is str:  # the label appears in every table and figure
        return Level(without_passwords(value), value)
    if type(value) in (bool, int, float):
        return Level(value, value)
    if isinstance(value, np.ndarray | list | tuple):
        if (value.size if isinstance(value, np.ndarray) else len(value)) > _LONGEST_UNNAMED_LEVEL:
            raise StudyError(
                f"{where} has a level with more entries than the limit of {_LONGEST_UNNAMED_LEVEL:,} for a "
                "label. Give a mapping of named levels: {'name': values, ...}"
            )
        entries = ", ".join(str(_unnamed(where, entry).key) for entry in value)
        return Level(f"({entries})" if isinstance(value, tuple) else f"[{entries}]", value)
    if value is None:
        return Level("None", None)
    if callable(value) and getattr(value, "__name__", "").isidentifier():
        return Level(value.__name__, value)
    raise StudyError(
        f"{where} has a value of type {type(value).__name__}, which needs a name. "
        "Give a mapping of named levels: {'name': object, ...}"
    )
