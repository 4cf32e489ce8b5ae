"""Keeps users' text as text in LaTeX, Markdown, CSV, Python and the terminal."""

import math
import re
import unicodedata
from typing import Any

_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    # These would join a ligature, or be read as an option of the preceding line break.
    **{char: f"{{{char}}}" for char in "[]*"},
}
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho varsigma sigma tau "
    "upsilon varphi chi psi omega"
)
_MATH = {chr(ord("α") + index): f"\\{name}" for index, name in enumerate(_GREEK.split())} | {"ο": "o"}
_MATH |= dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True))
for _chars, _names in (
    ("ΓΔΘΛΞΠΣΥΦΨΩ", "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"),
    ("ϵϕ±×≤≥≠≈∼∞→·√ℓ∈", "epsilon phi pm times le ge ne approx sim infty to cdot surd ell in"),
):
    _MATH |= {char: f"\\{name}" for char, name in zip(_chars, _names.split(), strict=True)}
_MATH |= {"−": "-"}
for _chars, _mark in (("₀₁₂₃₄₅₆₇₈₉", "_"), ("⁰¹²³⁴⁵⁶⁷⁸⁹", "^")):
    _MATH |= {char: f"{{}}{_mark}{digit}" for digit, char in enumerate(_chars)}
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0305": "bar", "\u0307": "dot"}


def one_line(text: str) -> str:
    """Without line breaks, or the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def latex_text(text: str) -> str:
    r"""
    >>> print(latex_text("β̂ a_b & 50%"))
    \ensuremath{\hat{\beta}} a\_b \& 50\%
    """

    def escaped(match: re.Match[str]) -> str:
        char, accent = match.groups()
        if accent:
            symbol = _MATH.get(char, rf"\mbox{{{_LATEX.get(char, char)}}}")
            return rf"\ensuremath{{\{_ACCENTS[accent]}{{{symbol}}}}}"
        return rf"\ensuremath{{{_MATH[char]}}}" if char in _MATH else _LATEX.get(char, char)

    text = re.sub(f"(.)([{''.join(_ACCENTS)}]?)", escaped, unicodedata.normalize("NFC", one_line(text)))
    return re.sub(r"([-',])(?=\1)", r"\1{}", text)


def markdown_text(text: str) -> str:
    r"""
    >>> print(markdown_text("<b> | $x"))
    &lt;b> \| \$x
    """
    return re.sub(r"([\\`*_\[\]|$~#])", r"\\\1", one_line(text)).replace("&", "&amp;").replace("<", "&lt;")


def spreadsheet_text(cell: Any) -> Any:
    """A spreadsheet would run text such as ``=1+1``; an apostrophe keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell


def python_literal(value: Any) -> str:
    """``repr``, but for the floats that have no literal. The script must import NumPy as ``np``.

    >>> python_literal({"df": [3, math.inf]})
    "{'df': [3, np.inf]}"
    """
    if isinstance(value, dict):
        return "{" + ", ".join(f"{python_literal(k)}: {python_literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(python_literal, value)) + "]"
    if isinstance(value, float) and not math.isfinite(value):
        return f"{'-' * (value < 0)}np.{abs(value)}"
    return repr(value)


def width(text: str) -> int:
    """In a terminal's columns."""
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def padded(text: str, columns: int, right: bool = False) -> str:
    space = " " * (columns - width(text))
    return space + text if right else text + space
