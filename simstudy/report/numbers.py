"""Numbers and levels as text."""

import math
from collections.abc import Sequence
from typing import Any

# An error below this share of its value is rounding noise: the value is exact.
_NOISE = 1e-12


def plain(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.4g}"


def rounded(value: float, mcse: float) -> tuple[str, str, str]:
    """The value, two digits of its error, and their common power of ten if they need one.

    >>> rounded(12345.6, 678.9), rounded(1.234e-7, 4.1e-9)
    (('12350', '680', ''), ('1.234', '0.041', 'e-7'))
    """
    if not (math.isfinite(value) and math.isfinite(mcse) and mcse > _NOISE * abs(value)):
        return plain(value), "", ""
    last_place = int(f"{mcse:.1e}".partition("e")[2]) - 1
    power = math.floor(math.log10(max(abs(value), mcse)))
    power = 0 if -4 <= power < 6 else power
    places = power - last_place
    value_text, error_text = (f"{round(x / 10.0**power, places):z.{max(0, places)}f}" for x in (value, mcse))
    return value_text, error_text, f"e{power}" if power else ""


def with_error(value: float, mcse: float) -> str:
    """
    >>> with_error(0.85612, 0.0312), with_error(1.234e-7, 4.1e-9)
    ('0.856 ± 0.031', '(1.234 ± 0.041)e-7')
    """
    text, error, power = rounded(value, mcse)
    return f"({text} ± {error}){power}" if power else f"{text} ± {error}" if error else text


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
