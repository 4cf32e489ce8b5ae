"""Numbers and levels as text."""

import math
from collections.abc import Iterable, Sequence
from typing import Any


def plain(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.4g}"


def level_text(level: Any) -> str:
    """Empty for a tuning parameter that does not apply. The plotting scripts write levels in the same way."""
    return "" if level != level else f"{level:.10g}" if isinstance(level, float) else str(level)


def short_forms(levels: Sequence[Any]) -> dict[str, str]:
    """Four digits for levels such as ``np.logspace`` makes, if that tells them all apart.

    >>> short_forms([0.5, 1 / 3])
    {'0.3333333333': '0.3333'}
    """
    floats = [level for level in levels if isinstance(level, float)]
    if len({plain(level) for level in floats}) < len(floats):
        return {}
    return {level_text(x): f"{float(plain(x)):g}" for x in floats if level_text(x) not in (f"{x:g}", "")}


def listed(texts: Iterable[str], word: str = "and") -> str:
    """
    >>> listed("abc"), listed("a")
    ('a, b and c', 'a')
    """
    *others, last = texts
    return f"{', '.join(others)} {word} {last}" if others else last
