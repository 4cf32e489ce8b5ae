"""Lays out a view as a table."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from simstudy.report.requests import METHODS
from simstudy.report.tables.choosing import Selection, has_values, select
from simstudy.report.tables.contents import Column
from simstudy.report.tables.entries import Entry
from simstudy.report.tables.notes import failure_notes, notes_on_numbers
from simstudy.report.tables.quantities import Quantity, quantities_of
from simstudy.report.tables.table import Table
from simstudy.report.view import View, level_notes, shared_notes
from simstudy.study.errors import StudyError

MOST_ROWS, MOST_COLUMNS = 5000, 200


@dataclass(frozen=True)
class _Arrangement:
    """``cells[group, row]`` is a position in the view, or -1. A group has one level of each ``across``."""

    view: View
    down: list[str]
    across: list[str]
    cells: np.ndarray

    @property
    def cell_of_row(self) -> np.ndarray:
        return self.cells.max(axis=0)

    @property
    def cell_of_group(self) -> np.ndarray:
        return self.cells.max(axis=1)

    def split_at_measures(self, names: list[str]) -> tuple[list[str], list[str]]:
        """The dimensions before and after the measures."""
        before = self.view.request.style.before_measures
        count = len(names) if before is None else sum(name in before for name in names)
        return names[:count], names[count:]

    def runs(self, names: list[str], cells: np.ndarray) -> list[list[int]]:
        """The positions in ``cells``, in runs that share their levels of ``names``."""
        ranks = self.view.ranks(names)[cells]
        return [list(run) for _, run in itertools.groupby(range(len(cells)), ranks.__getitem__)]

    def key_column(self, name: str, cells: Sequence[int] | np.ndarray) -> Column:
        labels = [Entry(self.view.label(level)) for level in self.view.levels[name]]
        return Column(
            "", self.view.label(name), [labels[code] for code in self.view.codes[name][cells]], True
        )


def tabulate(view: View, is_strict: bool) -> Table:
    """Unless ``is_strict``, it goes without the measures that the run lacks."""
    selection = select(view)
    view, request = selection.view, view.request
    down, across = _dimensions(selection)
    notes = shared_notes(view, [*down, *across, *(["estimand"] if selection.is_of_losses else [])])
    failures, other_levels = failure_notes(selection), level_notes(view, selection.measures)

    row, group = view.ranks(down), view.ranks(across)
    row_count, group_count = int(row.max()) + 1, int(group.max()) + 1
    has_measures_as_rows = request.style.measures_in == "rows"
    most_rows = MOST_ROWS // len(selection.names) if has_measures_as_rows else MOST_ROWS
    most_groups = MOST_COLUMNS if has_measures_as_rows else max(1, MOST_COLUMNS // len(selection.names))
    is_shown = (row < most_rows) & (group < most_groups)
    selection = replace(selection, view=view.take(is_shown))
    cells = np.full((min(group_count, most_groups), min(row_count, most_rows)), -1)
    cells[group[is_shown], row[is_shown]] = np.arange(len(selection.view))
    cells = cells[(cells >= 0).any(axis=1)][:, (cells >= 0).any(axis=0)]
    arrangement = _Arrangement(selection.view, down, across, cells)

    quantities = list(quantities_of(selection, is_strict))
    lay_out = _measures_as_rows if has_measures_as_rows else _measures_as_columns
    keys, values = lay_out(arrangement, quantities)
    values = [column for column in values if any(entry.value for entry in column.entries)]
    if not values:
        names = [name for name, _ in selection.names]
        hint = (
            "; it needs a reference"
            if "efficiency" in names and not selection.view.grid.attrs["reference"]
            else ""
        )
        raise StudyError(". ".join([f"these cells have no {', '.join(names)}{hint}", *other_levels]))
    # What was left out is counted as if it were as full as what is shown.
    size = len(values[0].entries) * row_count // cells.shape[1], len(values) * group_count // len(cells)
    notes += notes_on_numbers(selection, quantities, values) + other_levels + failures
    is_partial = bool(view.grid.attrs["partial"])
    measures = [name for name in selection.measures if f"{name}_mcse" in view.grid and has_values(view, name)]
    shown = [*selection.losses, *measures]
    return Table(request.title, keys + values, notes, size, is_partial, request.style.errors, shown)


def _dimensions(selection: Selection) -> tuple[list[str], list[str]]:
    """Of the rows and of the columns. Those that vary and are not placed go on the rows."""
    view = selection.view
    places = view.request.places
    down, across = list(places.get("rows", [])), list(places.get("columns", []))
    if selection.is_of_losses:
        down, across = ([name for name in names if name != "estimand"] for names in (down, across))
    varying = [name for name in view.unplaced(view.request.placed) if len(view.present(name)) > 1]
    down += [name for name in (*view.factors, "estimand", "estimator", *view.tuning) if name in varying]
    if not down and not {*across} & {*METHODS, *view.tuning} and view.request.style.measures_in != "rows":
        down = ["variant"]
    return down, across


def _measures_as_columns(
    table: _Arrangement, quantities: list[Quantity]
) -> tuple[list[Column], list[Column]]:
    view, (before, after) = table.view, table.split_at_measures(table.across)
    # Where the columns are methods, what holds for them all is shown once.
    is_by_method = bool(table.across) and {*table.across} <= {*METHODS, *view.tuning}
    general = [quantity for quantity in quantities if quantity.is_general and is_by_method]
    families = list(_families([quantity for quantity in quantities if quantity not in general]))
    values = []
    for groups, family in itertools.product(table.runs(before, table.cell_of_group), families):
        for group, quantity in itertools.product(groups, family):
            cell = table.cell_of_group[group]
            upper, lower = view.describe(before, cell) or ("–" if before else ""), quantity.name
            if after:
                upper = ", ".join(filter(None, [upper, family[0].name]))
                lower = lower if quantity.belongs_to_previous else view.describe(after, cell) or "–"
            entries = _entries(quantity, table.cells[group])
            values.append(Column(upper, lower, entries, belongs_to_left=quantity.belongs_to_previous))
    values += [Column("", quantity.name, _entries(quantity, table.cell_of_row)) for quantity in general]
    return [table.key_column(name, table.cell_of_row) for name in table.down], values


def _measures_as_rows(table: _Arrangement, quantities: list[Quantity]) -> tuple[list[Column], list[Column]]:
    view, (before, after) = table.view, table.split_at_measures(table.down)
    rows, labels, lines = [], [], []
    for own_rows, family in itertools.product(
        table.runs(before, table.cell_of_row), list(_families(quantities))
    ):
        for row, quantity in itertools.product(own_rows, family):
            entries = _entries(quantity, table.cells[:, row])
            if any(entry.value for entry in entries):
                name = f"{family[0].name}, {quantity.name}" if quantity.belongs_to_previous else quantity.name
                rows.append(row)
                labels.append(Entry(name))
                lines.append(entries)
    keys = [table.key_column(name, table.cell_of_row[rows]) for name in (*before, *after)]
    keys.insert(len(before), Column("", view.label("measure"), labels, is_key=True))
    values = []
    for group, cell in enumerate(table.cell_of_group):
        upper, lower = view.describe(table.across[:-1], cell), view.describe(table.across[-1:], cell)
        values.append(
            Column(upper, lower or ("–" if table.across else "value"), [line[group] for line in lines])
        )
    return keys, values


def _families(quantities: list[Quantity]) -> Iterator[list[Quantity]]:
    """Each measure, with its published values and its theories."""
    starts = [i for i, quantity in enumerate(quantities) if i == 0 or not quantity.belongs_to_previous]
    return (quantities[start:stop] for start, stop in itertools.pairwise([*starts, len(quantities)]))


def _entries(quantity: Quantity, cells: np.ndarray) -> list[Entry]:
    return [quantity.entry(cell) if cell >= 0 else Entry() for cell in cells.tolist()]
