"""The levels of a factor, or the values of a tuning parameter."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from simstudy.study.errors import StudyError

Key = bool | int | float | str

_NUMBER = r"[-+]?(\d+\.?\d*(e[-+]?\d+)?|\.\d+(e[-+]?\d+)?|inf)"
_NUMBERS_AS_TEXT = re.compile(rf"\s*{_NUMBER}([\s,;]+{_NUMBER})*[\s,;]*", re.IGNORECASE)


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


def read_levels(where: str, given: Any) -> tuple[Level, ...]:
    """Levels from a list, a mapping of named levels, or one plain value."""
    if isinstance(given, Mapping):
        levels = [Level(_name(where, name), value) for name, value in given.items()]
    elif isinstance(given, set | frozenset):
        raise StudyError(f"{where} is a set, which has no order; use a list")
    elif isinstance(given, Iterable) and not isinstance(given, str | bytes):
        levels = [_unnamed(where, value) for value in given]
    else:
        levels = [_unnamed(where, given)]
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
    if type(value) in (bool, int, float, str):
        return Level(value, value)
    if isinstance(value, np.ndarray | list | tuple):
        entries = ", ".join(str(_unnamed(where, entry).key) for entry in value)
        return Level(f"({entries})" if isinstance(value, tuple) else f"[{entries}]", value)
    if value is None:
        return Level("None", None)
    if callable(value) and getattr(value, "__name__", "").isidentifier():
        return Level(value.__name__, value)
    raise StudyError(
        f"{where} has a {type(value).__name__} as a value, which needs a name. "
        "Give a mapping of named levels: {'name': object, ...}"
    )
