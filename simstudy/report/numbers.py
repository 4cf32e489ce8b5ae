"""Numbers and levels as text."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

# An error below this share of its value is rounding noise: the value is exact.
_NOISE = 1e-12


def plain(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.4g}"


class Entry(NamedTuple):
    value: str = ""
    error: str = ""
    power: str = ""

    def __str__(self) -> str:
        text = f"{self.value} ± {self.error}" if self.error else self.value
        return f"({text}){self.power}" if self.power else text


def rounded(value: float, mcse: float) -> Entry:
    """The value, two digits of its error, and their common power of ten if they need one.

    >>> print(rounded(0.85612, 0.0312), rounded(12345.6, 678.9), rounded(1.234e-7, 4.1e-9), sep="; ")
    0.856 ± 0.031; 12350 ± 680; (1.234 ± 0.041)e-7
    """
    if not (math.isfinite(value) and math.isfinite(mcse) and mcse > _NOISE * abs(value)):
        return Entry(plain(value))
    last_place = int(f"{mcse:.1e}".partition("e")[2]) - 1
    power = math.floor(math.log10(max(abs(value), mcse)))
    power = 0 if -4 <= power < 6 else power
    places = power - last_place
    value_text, error_text = (f"{round(x / 10.0**power, places):z.{max(0, places)}f}" for x in (value, mcse))
    return Entry(value_text, error_text, f"e{power}" if power else "")


def as_printed(value: float, decimals: int | None) -> str:
    """A published value, with its own digits."""
    return f"{value:.{max(0, decimals or 0)}f}"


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
