"""The keys that only a table has: how it writes its numbers, and where its measures go."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from simstudy.study.errors import StudyError, number, positive, require_known, whole_number

STYLE_KEYS = ("digits", "scale", "errors", "bold", "ties")
MEASURE = "measure"
_ALL = ""
_MOST_DIGITS = 15


@dataclass(frozen=True)
class TableStyle:
    """How a table is written.

    Attributes
    ----------
    digits, scale
        By measure. The key "" holds the value for all the others.
    bold
        None for no bold type. Otherwise what is best for the measures that do not take their usual rule:
        "lower", "higher", a number to be near, or "none".
    ties
        Whether the methods that cannot be told from the best are bold too.
    measures_in, before_measures
        Whether the measures are "rows" or "columns", and which dimensions of those come before them. None
        stands for all.
    """

    digits: dict[str, int] = field(default_factory=dict)
    scale: dict[str, float] = field(default_factory=dict)
    errors: str = "plusminus"
    bold: dict[str, str | float] | None = None
    ties: bool = True
    measures_in: str = "columns"
    before_measures: list[str] | None = None

    def digits_of(self, measure: str) -> int | None:
        return self.digits.get(measure, self.digits.get(_ALL))

    def scale_of(self, measure: str) -> float:
        return self.scale.get(measure, self.scale.get(_ALL, 1.0))


def read_style(
    given: Mapping[str, Any], measures: Collection[str], places: dict[str, list[str]]
) -> TableStyle:
    """``places`` has the request's rows and columns, if ``measure`` among them stands for the measures."""
    errors = given.get("errors", "plusminus")
    require_known("value of errors:", [errors], ("plusminus", "parentheses", "none"))
    if not isinstance(ties := given.get("ties", True), bool):
        raise StudyError(f"ties must be true or false, not {ties!r:.80}")
    place = next((place for place, names in places.items() if MEASURE in names), None)
    return TableStyle(
        _by_measure("digits", given.get("digits", {}), measures, _digits),
        _by_measure("scale", given.get("scale", {}), measures, positive),
        errors,
        _bold(given.get("bold"), measures),
        ties,
        place or "columns",
        None if place is None else places[place][: places[place].index(MEASURE)],
    )


def _by_measure(
    key: str, given: Any, measures: Collection[str], read: Callable[[str, Any], Any]
) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        return {_ALL: read(key, given)}
    require_known(
        f"measure in {key}:", [name for name in given if not str(name).startswith("info_")], measures
    )
    return {name: read(f"{key}.{name}", value) for name, value in given.items()}


def _digits(key: str, value: Any) -> int:
    if whole_number(key, value, 0) > _MOST_DIGITS:
        raise StudyError(f"{key} is the number of decimals, and may be at most {_MOST_DIGITS}")
    return int(value)


def _bold(given: Any, measures: Collection[str]) -> dict[str, str | float] | None:
    if isinstance(given, Mapping):
        return _by_measure("bold", given, measures, _what_is_best)
    if given is None or given == "none":
        return None
    if given != "best":
        raise StudyError(
            f"bold must be best, or say what is best, as {{tpr: higher}} does; not {given!r:.80}"
        )
    return {}


def _what_is_best(key: str, value: Any) -> str | float:
    if not isinstance(value, str):
        return number(key, value)
    require_known(f"value of {key}:", [value], ("lower", "higher", "none"))
    return value
