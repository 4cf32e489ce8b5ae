"""Tells a published table's title, header, key columns, body and footnotes apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from simstudy.study.errors import StudyError
from simstudy.study.sheets.headings import Headings, Meaning
from simstudy.study.sheets.numbers import is_no_value, is_number_or_error, split_printed
from simstudy.study.sheets.sheet import Row, Sheet


class KeyColumn(NamedTuple):
    """``dimension`` is None in a column with no heading, whose cells then read as headings do."""

    position: int
    heading: str
    dimension: str | None


class ValueColumn(NamedTuple):
    """``headings`` are its own and those that span it, from the top."""

    position: int
    headings: list[str]
    meaning: Meaning


@dataclass(frozen=True)
class Layout:
    """``body`` includes the rows that head a panel. ``above_header`` is the title with its further lines."""

    title: str
    above_header: str
    keys: list[KeyColumn]
    values: list[ValueColumn]
    body: list[Row]

    @cached_property
    def positions(self) -> set[int]:
        return {key.position for key in self.keys} | {column.position for column in self.values}


def find_layout(sheet: Sheet, headings: Headings) -> Layout:
    end = _end_of_header(sheet, headings)
    start = end - 1
    while start > 0 and _is_upper_header(sheet.rows[start - 1], sheet.rows[start:end], headings):
        start -= 1
    header = sheet.rows[start:end]
    repeats = [row.cells for row in header]  # as on each page of a long table
    body = _without_footnotes([row for row in sheet.rows[end:] if row.cells not in repeats])
    keys = list(_key_columns(header, body, headings))
    values = list(_value_columns(sheet, header, keys, headings))
    if not values:
        raise sheet.error(header[-1], None, "no column is headed by a variant, a measure or factor=level")
    title = ", ".join(filter(None, sheet.rows[0].cells)) if start > 0 else ""
    above_header = " ".join(text for row in sheet.rows[:start] for text in row.cells if text)
    return Layout(title, above_header, keys, values, body)


def _has_values(row: Row, headings: Headings) -> bool:
    texts = [text for text in row.cells if text]
    if any(headings.dimension(text) for text in texts):
        return False
    return any(
        (split_printed(text) or is_no_value(text)) and not headings.renamed.has(text) for text in texts
    )


def _end_of_header(sheet: Sheet, headings: Headings) -> int:
    """The position of the body's first row."""
    rows = sheet.rows
    # A title may hold numbers too, so the body starts only after a row with a heading that we know.
    known = (i for i, row in enumerate(rows) if any(headings.is_understood(x) for x in row.cells if x))
    first = next(known, 0)
    end = next((i for i in range(first + 1, len(rows)) if _has_values(rows[i], headings)), None)
    if end is None:
        raise StudyError(f"{sheet.path} has no row of numbers below a header")
    while end - 1 > first and _heads_a_panel(rows[end - 1], headings) and len(rows[end - 2].filled) > 1:
        end -= 1
    return end


def _heads_a_panel(row: Row, headings: Headings) -> bool:
    return len(row.filled) == 1 and headings.dimension(row.cells[row.filled[0]]) is None


def _is_upper_header(row: Row, below: list[Row], headings: Headings) -> bool:
    """Otherwise it is a title, which starts at the left and has words that the study does not know."""
    texts = [text for text in row.cells if text]
    if row.filled[0] > min(lower.filled[0] for lower in below):
        return True
    if len(texts) > 1 and any(map(headings.dimension, texts)):
        return True
    return 2 * sum(map(headings.is_understood, texts)) > len(texts)


def _without_footnotes(body: list[Row]) -> list[Row]:
    """A footnote starts as one does, or is a lone text at the left below the last row of values."""
    width = max(len(row.filled) for row in body)
    kept = []
    for row in body:
        is_full_row = len(row.cells) >= width and any(map(is_number_or_error, row.cells))
        if is_full_row or not row.is_note:
            kept.append(row)
    left = min((row.filled[0] for row in kept), default=0)
    while kept and width > 1 and kept[-1].filled in ([0], [left]):
        if any(map(is_number_or_error, kept[-1].cells)):
            break
        kept.pop()
    return kept


def _key_columns(header: list[Row], body: list[Row], headings: Headings) -> Iterator[KeyColumn]:
    last_heading = max(row.filled[-1] for row in header)
    for position in range(last_heading + 1):
        texts = [row.text(position) for row in header if row.text(position)]
        if texts and (dimension := headings.dimension(texts[-1])):
            yield KeyColumn(position, texts[-1], dimension)
        elif not texts and any(row.text(position) for row in body):
            yield KeyColumn(position, "", None)


def _value_columns(
    sheet: Sheet, header: list[Row], keys: list[KeyColumn], headings: Headings
) -> Iterator[ValueColumn]:
    """An empty cell of an upper row continues the heading on its left."""
    key_positions = {key.position for key in keys}
    # A dimension's name at the left of an upper row, as pandas writes it, says what that row's cells are.
    dimensions_of_rows: list[str | None] = [None] * len(header)
    spanning = [""] * len(header)
    for position in range(max(row.filled[-1] for row in header) + 1):
        own = [row.text(position) for row in header]
        if not any(own):
            continue
        depths = [depth for depth, text in enumerate(own) if text]
        spanning[depths[0] :] = own[depths[0] :]
        if position not in key_positions:
            texts = spanning[: depths[-1] + 1]
            meaning = _meaning(sheet, header, position, texts, dimensions_of_rows, headings)
            yield ValueColumn(position, [text for text in texts if text], meaning)
            continue
        spanning[depths[-1]] = ""
        for depth in depths[:-1]:
            if dimension := headings.dimension(own[depth]):
                dimensions_of_rows[depth], spanning[depth] = dimension, ""


def _meaning(
    sheet: Sheet,
    header: list[Row],
    position: int,
    texts: list[str],
    dimensions_of_rows: list[str | None],
    headings: Headings,
) -> Meaning:
    """A heading that names a dimension has that dimension's level below it."""
    meaning, dimension_above = Meaning(), None
    for row, text, dimension_of_row in zip(header, texts, dimensions_of_rows, strict=False):
        if not text or meaning.is_left_out:
            continue
        try:
            if dimension := dimension_above or dimension_of_row:
                meaning, dimension_above = meaning + headings.of_key(dimension, text), None
            elif (dimension_above := headings.dimension(text)) is None:
                meaning += headings.of_heading(text)
        except StudyError as problem:
            raise sheet.error(row, position, problem) from None
    return meaning
