"""One entry of a table: a value and its Monte Carlo error, rounded alike."""

import math
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import NamedTuple

import numpy as np

from simstudy.report.numbers import plain

NUMBER = re.compile(r"-?\d+(\.\d+)?(e[-+]?\d+)?")
# An error below this share of its value is rounding noise: the value is exact.
_NOISE = 1e-12
# Sizes from 1e-4 up to 1e6 are written without a power of ten. So are these, in a column that has such sizes.
_USUAL_POWERS, _WIDEST_POWERS = range(-4, 6), range(-9, 10)
_ROUNDING = Context(prec=700, rounding=ROUND_HALF_UP)  # enough digits for any float

# The marks of a published value, and what they say of it.
DIFFERS, DIFFERS_AS_KNOWN, UNDECIDED = "≠", "¶", "?"


class Entry(NamedTuple):
    """``power`` is as 'e-7', and applies to both numbers. ``marks`` are signs that the notes explain."""

    value: str = ""
    error: str = ""
    power: str = ""
    marks: str = ""
    is_bold: bool = False

    def __str__(self) -> str:
        return self.text("plusminus") + self.marks

    def text(self, errors: str) -> str:
        """Without the marks. ``errors`` is "plusminus" or "parentheses"."""
        if not self.error:
            return self.value + self.power
        if errors == "parentheses":
            return f"{self.value}{self.power} ({self.error}{self.power})"
        return f"({self.value} ± {self.error}){self.power}" if self.power else f"{self.value} ± {self.error}"


def plain_powers(values: np.ndarray, errors: np.ndarray) -> range:
    """The powers of ten that are written out among these values, so that they share one notation."""
    sizes = np.fmax(np.abs(values), errors)
    has_usual = ((sizes >= 10.0**_USUAL_POWERS.start) & (sizes < 10.0**_USUAL_POWERS.stop)).any()
    return _WIDEST_POWERS if has_usual else _USUAL_POWERS


def rounded(
    value: float, mcse: float = math.nan, digits: int | None = None, powers: range = _USUAL_POWERS
) -> Entry:
    """With ``digits`` decimals or, by default, to the second digit of the error.

    A size whose power of ten is not among ``powers`` is written with that power.

    >>> print(rounded(0.85612, 0.0312), rounded(12345.6, 678.9), rounded(1.234e-7, 4.1e-9), sep="; ")
    0.856 ± 0.031; 12350 ± 680; (1.234 ± 0.041)e-7
    >>> print(rounded(94.12, 0.74, digits=1))
    94.1 ± 0.7
    """
    if not math.isfinite(value):
        return Entry(plain(value))
    has_error = math.isfinite(mcse) and mcse > _NOISE * abs(value)
    if digits is not None:
        return Entry(_fixed(value, digits), _fixed(mcse, digits) if has_error else "")
    if not has_error:
        text = plain(value)
        _, has_power, power_text = text.partition("e")
        return Entry(
            f"{Decimal(text):f}" if has_power and int(power_text) in powers and abs(value) < 1 else text
        )
    last_place = int(f"{mcse:.1e}".partition("e")[2]) - 1
    power = math.floor(math.log10(max(abs(value), mcse)))
    if power in powers:
        return Entry(_fixed(value, -last_place), _fixed(mcse, -last_place))
    places = power - last_place
    return Entry(_fixed(value / 10.0**power, places), _fixed(mcse / 10.0**power, places), f"e{power}")


def as_printed(value: float, decimals: float | None, scale: float = 1.0) -> str:
    """A value times ``scale``, as precise as a published one that had ``decimals`` before scaling.

    >>> as_printed(0.9412, 3, scale=100)
    '94.1'
    """
    if decimals is None:  # an exact value that was not rounded
        return f"{value * scale:.10g}"
    return _fixed(value * scale, max(0, math.ceil(round(decimals - math.log10(scale), 6))))


def _fixed(value: float, places: int) -> str:
    """A tie goes away from 0. The last bits would otherwise settle it, and those change with the scale."""
    if not math.isfinite(value):
        return plain(value)
    return f"{_ROUNDING.quantize(Decimal(f'{value:.15g}'), Decimal(1).scaleb(-places)):zf}"
