"""A paper's table in a CSV file, as published values. ``docs/published.md`` describes the file."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Literal, NamedTuple

from simstudy.study.claims import Published, StudyNames, checked_reps, require_level, require_reason
from simstudy.study.errors import StudyError, positive, require_known
from simstudy.study.levels import identity
from simstudy.study.limits import require_within_limit
from simstudy.study.sheets.headings import Headings, Meaning, words_before_percent
from simstudy.study.sheets.layout import ValueColumn, find_layout
from simstudy.study.sheets.numbers import (
    PrintedValue,
    is_no_value,
    is_number_or_error,
    read_number,
    split_printed,
)
from simstudy.study.sheets.sheet import Row, read_sheet

_DITTO_MARKS = ('"', "''", "〃", "”", "„")
_ONLY_IN_PARENTHESES = re.compile(r"\([^()]*\)\W*")


@dataclass(frozen=True, kw_only=True)
class TableEntry:
    """The keys of an entry of ``published`` that names a ``table``. They hold where the file is silent."""

    table: str | os.PathLike[str]
    reps: int | Literal["exact"]
    source: str | None = None
    measure: str | None = None
    variant: str | None = None
    estimand: str | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    reference: str | None = None
    level: float | None = None
    scale: float | Mapping[str, float] | None = None
    names: Mapping[Any, Any] = field(default_factory=dict)
    parentheses: str = "mcse"
    known: str | Sequence[Mapping[str, Any]] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.table, str | os.PathLike):
            raise StudyError(f"published.table must be the path of a CSV file, not {self.table!r:.80}")
        for key in ("where", "names"):
            if not isinstance(getattr(self, key), Mapping):
                raise StudyError(f"published.{key} must be a mapping, not {getattr(self, key)!r:.80}")
        if not isinstance(self.known, str) and not (
            isinstance(self.known, Sequence) and all(map(_is_known_mismatch, self.known))
        ):
            raise StudyError(
                "published.known must be a reason, or a list such as [{where: {n: 50}, reason: a misprint}], "
                f"not {self.known!r:.80}"
            )
        # These would be refused in the first cell too, but the fault is not in the file.
        checked_reps(self.reps)
        if self.level is not None:
            require_level(self.level)
        for reason in [self.known] if isinstance(self.known, str) else [x["reason"] for x in self.known]:
            require_reason(reason)
        for scale in self.scale.values() if isinstance(self.scale, Mapping) else [self.scale]:
            if scale is not None:
                positive("published.scale", scale)

    def scale_of(self, measure: str) -> float | None:
        scale = self.scale.get(measure) if isinstance(self.scale, Mapping) else self.scale
        return None if scale is None else float(scale)


def _is_known_mismatch(entry: Any) -> bool:
    return (
        isinstance(entry, Mapping) and {*entry} == {"where", "reason"} and isinstance(entry["where"], Mapping)
    )


class _Line(NamedTuple):
    """A row of values. ``keys`` has each key column's heading and text, with the blanks filled in."""

    row: Row
    keys: list[list[str]]
    meaning: Meaning
    row_of_errors: Row | None = None


def read_table(entry: TableEntry, study: StudyNames, number: int) -> list[Published]:
    """A published value for each number in the file. ``number`` tells the study's tables apart."""
    measures = [*study.measures, *study.losses]
    require_known(
        "measure in published.scale:", entry.scale if isinstance(entry.scale, Mapping) else (), measures
    )
    require_known("value of published.parentheses:", [entry.parentheses], ["mcse", "none", *measures])
    require_known("factor in published.where:", entry.where, study.factors)
    if entry.measure is not None and entry.measure not in study.losses:
        study.require_measure("published", entry.measure)
    for method in filter(None, (entry.variant, entry.reference)):
        study.require_method("published", method)
    return _TableReader(entry, study, number).claims()


class _TableReader:
    def __init__(self, entry: TableEntry, study: StudyNames, number: int) -> None:
        self.entry, self.study, self.number = entry, study, number
        self.sheet = read_sheet(entry.table)
        self.headings = Headings(study, entry.names, self.sheet.decimal_mark)
        self.layout = find_layout(self.sheet, self.headings)
        require_within_limit("published values", len(self.layout.body) * len(self.layout.values))
        names = ("measure", "variant", "estimand", "reference", "level")
        given = {name: getattr(entry, name) for name in names if getattr(entry, name) is not None}
        self.defaults = Meaning(given, entry.where)
        self.known = self._known_mismatches()
        # For each measure without a scale, whether its first value had a percent sign.
        self.is_in_percent: dict[str, bool] = {}
        self.before_percent = words_before_percent(self.layout.above_header)
        # For each measure that the title puts in percent, its largest printed value.
        self.largest_percent: dict[str, Decimal] = {}

    def claims(self) -> list[Published]:
        by_cell: dict[str, Published] = {}
        for line in self._lines():
            for column in self.layout.values:
                try:
                    for claim in self._claims_at(line, column):
                        _add_once(by_cell, claim)
                except StudyError as problem:
                    raise self.sheet.error(line.row, column.position, problem) from None
        if not by_cell and None not in self.entry.names.values():
            raise StudyError(f"{self.sheet.path} has no values")
        for measure, largest in self.largest_percent.items():
            if largest <= 1:
                raise StudyError(
                    f"{self.sheet.path}: the title speaks of percentages, but no {measure} is over 1. "
                    "Give scale: 100 if they are percentages, or scale: 1 if they are not"
                )
        return list(by_cell.values())

    def _known_mismatches(self) -> list[tuple[Meaning, str]]:
        if isinstance(self.entry.known, str):
            return [(Meaning(), self.entry.known)]
        found = []
        for known in self.entry.known:
            cells = Meaning()
            for name, key in known["where"].items():
                if (dimension := self.headings.dimension(name)) is None:
                    require_known("dimension in published.known:", [name], self.headings.dimensions.exact)
                cells += self.headings.of_key(dimension, identity(key))
            if not cells.is_left_out:
                found.append((cells, known["reason"]))
        return found

    def _lines(self) -> list[_Line]:
        lines: list[_Line] = []
        panel, panel_text = Meaning(), ""
        above = dict.fromkeys((key.position for key in self.layout.keys), "")
        for row in self.layout.body:
            if self._heads_a_panel(row):
                panel_text = row.cells[row.filled[0]]
                panel = panel.updated(self._meaning(row, row.filled[0], None, panel_text))
                continue
            self._require_headings(row)
            if lines and lines[-1].row_of_errors is None and self._holds_only_errors(row):
                lines[-1] = lines[-1]._replace(row_of_errors=row)
                continue
            above |= {i: row.cells[i] for i in above if row.cells[i] not in ("", *_DITTO_MARKS)}
            meaning = panel
            for key in self.layout.keys:
                if not above[key.position]:
                    raise self.sheet.error(
                        row, key.position, "this key is empty, and has none above to repeat"
                    )
                meaning = self._meaning(row, key.position, key.dimension, above[key.position], meaning)
            keys = [[key.heading, above[key.position]] for key in self.layout.keys]
            lines.append(_Line(row, [["", panel_text], *keys], meaning))
        return lines

    def _meaning(
        self, row: Row, column: int, dimension: str | None, text: str, so_far: Meaning | None = None
    ) -> Meaning:
        """A dash as a key says that the dimension does not apply."""
        so_far = so_far or Meaning()
        if so_far.is_left_out or (is_no_value(text) and not any(map(str.isalpha, text))):
            return so_far
        try:
            if dimension is None:
                return so_far + self.headings.of_heading(text)
            return so_far + self.headings.of_key(dimension, text)
        except StudyError as problem:
            raise self.sheet.error(row, column, problem) from None

    def _heads_a_panel(self, row: Row) -> bool:
        """A lone text does, unless it is the key of the rows below."""
        if len(row.filled) > 1:
            return False
        text = row.cells[row.filled[0]]
        if is_number_or_error(text) or is_no_value(text):
            return False
        key = next((key for key in self.layout.keys if key.position == row.filled[0]), None)
        levels = self.headings.levels.get(key.dimension or "", []) if key else []
        return text not in levels

    def _require_headings(self, row: Row) -> None:
        self.sheet.require_width(row, max(self.layout.positions) + 1)
        for position in row.filled:
            if position not in self.layout.positions:
                raise self.sheet.error(row, position, "this cell has no heading")

    def _holds_only_errors(self, row: Row) -> bool:
        """Some journals print the errors in parentheses on a line of their own."""
        texts = [text for text in row.cells if not is_no_value(text)]
        return bool(texts) and all(map(_ONLY_IN_PARENTHESES.fullmatch, texts))

    def _claims_at(self, line: _Line, column: ValueColumn) -> Iterator[Published]:
        text = line.row.cells[column.position]
        if line.meaning.is_left_out or column.meaning.is_left_out:
            return
        if line.row_of_errors and not is_no_value(error := line.row_of_errors.cells[column.position]):
            text = f"{text} {error}"
        if is_no_value(text):
            return
        if (printed := split_printed(text)) is None:
            raise _unreadable(text)
        meaning = self.defaults.updated(line.meaning + column.meaning)
        place = {"table": self.number, "row": line.row.line, "column": column.position, "keys": line.keys}
        place["where"] = dict(self.entry.where)
        value, second = self._number(printed.value), printed.second and self._number(printed.second)
        claim = self._claim(meaning, printed, value, place | {"headings": column.headings})
        if not second or self.entry.parentheses == "none":  # an error of 0.0 says only that it is small
            yield claim
        elif self.entry.parentheses == "mcse":
            if int(value.as_tuple().exponent) < 0 and (printed.second or "").isdigit():
                raise StudyError(f"is the error in {text!r} whole, or in its last digits? Write its decimals")
            yield replace(claim, mcse=float(second) / claim.scale)
        else:
            yield claim
            meaning = meaning.updated(Meaning({"measure": self.entry.parentheses}))
            headings = [*column.headings[:-1], f"{column.headings[-1]} ({self.entry.parentheses})"]
            yield self._claim(meaning, printed, second, place | {"headings": headings})

    def _number(self, text: str) -> Decimal:
        number = read_number(text, self.sheet.decimal_mark)
        if number is None or not math.isfinite(number):
            raise _unreadable(text)
        return number

    def _claim(self, meaning: Meaning, printed: PrintedValue, value: Decimal, place: Any) -> Published:
        fields = dict(meaning.fields)
        if "variant" not in fields and len(self.study.tuning) == 1:
            (fields["variant"],) = self.study.tuning
        for name in ("measure", "variant"):
            if name not in fields:
                raise StudyError(f"nothing says which {name} this is; name it in the entry, or in a heading")
        measure, is_percent = fields["measure"], printed.is_percent or meaning.is_percent
        if not is_percent and self.entry.scale_of(measure) is None and self._is_percent_by_title(measure):
            is_percent = True
            self.largest_percent[measure] = max(abs(value), self.largest_percent.get(measure, abs(value)))
        scale = self._scale(measure, is_percent)
        fields["variant"] = self.study.label_of(fields["variant"], meaning.levels)
        claim = Published(
            **fields,
            value=float(value / Decimal(str(scale))),
            where={name: key for name, key in meaning.levels.items() if name in self.study.factors},
            decimals=_whole_if_it_is(math.log10(scale)) - int(value.as_tuple().exponent),
            reps=self.entry.reps,
            source=self.entry.source or self.layout.title or self.sheet.path.name,
            known=next((reason for cells, reason in self.known if _includes(cells, meaning)), None),
            printed=place | {"scale": scale},
        )
        return self.study.checked(claim)

    def _is_percent_by_title(self, measure: str) -> bool:
        """A title's "(%)" applies to the shares, and to another measure if it follows that one's name."""
        record = self.study.measures.get(measure)
        if self.before_percent and record is not None and record.is_often_in_percent:
            return True
        return any(self.headings.measures.get(words) == measure for words in self.before_percent)

    def _scale(self, measure: str, is_percent: bool) -> float:
        scale = self.entry.scale_of(measure)
        if scale is None and self.is_in_percent.setdefault(measure, is_percent) != is_percent:
            raise StudyError(f"only some values of {measure} are marked as percentages; give their scale")
        if is_percent and scale not in (None, 1, 100):
            raise StudyError(f"this is a percentage, but the scale of {measure} is {scale:g}")
        return 100.0 if is_percent else scale or 1.0


def _whole_if_it_is(number: float) -> float:
    return round(number) if math.isclose(number, round(number)) else number


def _unreadable(text: str) -> StudyError:
    if text.startswith(tuple("<>≤≥")):
        return StudyError(f"{text!r} is a bound rather than a value; write a dash to leave it out")
    return StudyError(f"cannot read {text!r}. A value looks like -0.94, 94.1% or 94.1* (0.8); a dash is none")


def _includes(cells: Meaning, cell: Meaning) -> bool:
    return cells.fields.items() <= cell.fields.items() and cells.levels.items() <= cell.levels.items()


def _add_once(by_cell: dict[str, Published], claim: Published) -> None:
    """A method without tuning may be printed again for each of the others' tuning values."""
    cell = [claim.measure, claim.variant, claim.estimand, claim.reference, claim.level]
    earlier = by_cell.setdefault(repr([cell, sorted(claim.where.items())]), claim)
    if earlier.value != claim.value and earlier.printed is not None:
        raise StudyError(
            f"row {earlier.printed['row']}, column {earlier.printed['column'] + 1} has another value for the "
            "same cell. A key or a heading that tells them apart is missing"
        )
