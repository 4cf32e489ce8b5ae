"""What a table holds, and what all its forms need: rows of text, spanning headings, and splitting."""

import itertools
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from simstudy.report.escaping import one_line, width
from simstudy.report.tables.entries import Entry
from simstudy.study.notices import counted

PARTIAL = "Partial results: some fits have not been made."
_NARROWEST_HEADING = 14
_GAP = 2


class Column(NamedTuple):
    """``group`` spans neighbouring columns. A key column holds the levels that name the rows.

    A published value or a theory ``belongs_to_left``: it is never parted from the measure before it.
    """

    group: str
    name: str
    entries: list[Entry]
    is_key: bool = False
    belongs_to_left: bool = False


@dataclass(frozen=True, repr=False)
class Contents:
    """``size`` is the number of rows and of value columns before any were left out.

    ``measures`` has the names of the measures and losses that are shown.
    """

    title: str
    columns: list[Column]
    notes: list[str]
    size: tuple[int, int]
    is_partial: bool = False
    errors: str = "plusminus"
    measures: list[str] = field(default_factory=list)

    @property
    def keys(self) -> list[Column]:
        return [column for column in self.columns if column.is_key]

    @property
    def values(self) -> list[Column]:
        return [column for column in self.columns if not column.is_key]

    @property
    def row_count(self) -> int:
        return len(self.columns[0].entries)

    @property
    def warnings(self) -> list[str]:
        warnings, left_out = [], []
        if self.is_partial:
            warnings.append(PARTIAL)
        if self.size[0] > self.row_count:
            left_out.append(counted(self.size[0] - self.row_count, "row"))
        if self.size[1] > len(self.values):
            left_out.append(counted(self.size[1] - len(self.values), "column"))
        if left_out:
            warnings.append(f"Left out: {' and '.join(left_out)}. The summary has every cell.")
        return warnings

    @property
    def footer(self) -> str:
        return " ".join([*self.warnings, *self.notes])

    def head(self, rows: int, columns: int) -> Self:
        """The first rows and value columns."""
        values = self.values
        while columns < len(values) and values[columns].belongs_to_left:
            columns += 1
        kept = [column._replace(entries=column.entries[:rows]) for column in (*self.keys, *values[:columns])]
        return replace(self, columns=kept)

    def plain_text(self, entry: Entry) -> str:
        """Plain text has no bold type, so a star stands for it."""
        return one_line(entry.text(self.errors) + ("*" if entry.is_bold else "") + entry.marks)

    def groups(self) -> list[tuple[str, int]]:
        """The upper header's texts with their spans. It is empty if there is no upper header."""
        runs = itertools.groupby(column.group for column in self.columns)
        groups = [(text, len(list(run))) for text, run in runs]
        return groups if any(text for text, _ in groups) else []

    def flat_names(self) -> list[str]:
        return [": ".join(filter(None, [column.group, column.name])) for column in self.columns]

    def rows(self, write: Callable[[Entry], str], blank_repeats: bool = True) -> Iterator[list[str]]:
        """An outer key that repeats the row above is left blank. One that does not apply is a dash."""
        key_count = len(self.keys)
        above: tuple[Entry, ...] = ()
        for row in zip(*(column.entries for column in self.columns), strict=True):
            texts = [write(key if key.value else Entry("–")) for key in row[:key_count]]
            for position in range(key_count - 1):
                if blank_repeats and row[: position + 1] == above[: position + 1]:
                    texts[position] = ""
            yield texts + [write(entry) for entry in row[key_count:]]
            above = row

    def heading_lines(self, column: Column) -> list[str]:
        """A long name takes several lines, rather than widen its column."""
        room = max(_NARROWEST_HEADING, len(self.plain_text(column.entries[0])))
        lines = textwrap.wrap(one_line(column.name), room, break_long_words=False, break_on_hyphens=False)
        return lines or [""]

    def split(self, characters: int) -> list[Self]:
        """Tables of about that many characters across, each with the key columns."""
        room = characters + _GAP - self._width(self.keys)
        parts: list[list[Column]] = []
        free = 0
        for columns in self._unbroken_runs(room):
            needed = self._width(columns)
            if not parts or needed > free:
                parts.append([])
                free = room
            parts[-1] += columns
            free -= needed
        return [replace(self, columns=[*self.keys, *part]) for part in parts]

    def _unbroken_runs(self, room: int) -> Iterator[list[Column]]:
        """A group stays whole if it fits. Otherwise each measure keeps the columns that belong to it."""
        for group, run in itertools.groupby(self.values, lambda column: column.group):
            columns = list(run)
            if group and self._width(columns) <= room:
                yield columns
                continue
            starts = [i for i, column in enumerate(columns) if i == 0 or not column.belongs_to_left]
            for start, stop in itertools.pairwise([*starts, len(columns)]):
                yield columns[start:stop]

    def _width(self, columns: list[Column]) -> int:
        texts = ([*self.heading_lines(column), *map(self.plain_text, column.entries)] for column in columns)
        return sum(_GAP + max(map(width, own)) for own in texts)
