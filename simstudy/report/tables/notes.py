"""The sentences below a table."""

from collections.abc import Iterator

import numpy as np

from simstudy.report.tables.choosing import Selection, at_estimand
from simstudy.report.tables.contents import Column
from simstudy.report.tables.entries import DIFFERS, DIFFERS_AS_KNOWN
from simstudy.report.tables.quantities import ON_EDGE, STOPPED, WILD, Quantity
from simstudy.report.view import View
from simstudy.study.notices import counted


def notes_on_numbers(selection: Selection, quantities: list[Quantity], columns: list[Column]) -> list[str]:
    view = selection.view
    notes = [_errors(view, quantities), *_meanings(view, selection.measures)]
    if selection.losses:
        notes.append(f"Means of losses: {', '.join(map(view.label, selection.losses))}.")
    rules = [f"{quantity.name} {quantity.bold_rule}" for quantity in quantities if quantity.bold_rule]
    if rules:
        ties = ", and those that a paired comparison cannot tell from it" if view.request.style.ties else ""
        notes.append(f"Bold marks the best method shown in each scenario ({'; '.join(rules)}){ties}.")
    marks = {mark for column in columns for entry in column.entries for mark in entry.marks}
    return notes + list(_marks(selection, marks))


def failure_notes(selection: Selection) -> list[str]:
    view = selection.view
    has_failed = np.zeros(len(view), bool)
    if any(view.grids.measure(name).needs_success for name in selection.measures):
        has_failed |= view.values("n_failed") > 0
    for loss in selection.losses:
        has_failed |= at_estimand(view, loss).values("n_failed") > 0
    if not has_failed.any():
        return []
    return [f"Fits failed in {counted(int(has_failed.sum()), 'cell')}; they are left out."]


def _errors(view: View, quantities: list[Quantity]) -> str:
    reps, style = view.grids.manifest.reps, view.request.style.errors
    amount = counted(max(reps), "replication")
    if min(reps) < max(reps) or view.grid.attrs["partial"] or view.values("n_stopped").any():
        amount = f"up to {amount}"
    if style == "plusminus":
        return f"± is one Monte Carlo standard error, from {amount}."
    if style == "parentheses":
        return f"Monte Carlo standard errors, from {amount}, are in parentheses."
    largest = [f"{x.largest_error:.2g} for {x.name}" for x in quantities if np.isfinite(x.largest_error)]
    if not largest:
        return f"From {amount}."
    return f"Monte Carlo standard errors, from {amount}, are at most {', '.join(largest)}."


def _meanings(view: View, measures: list[str]) -> Iterator[str]:
    records, attrs = [view.grids.measure(name) for name in measures], view.grid.attrs
    for record in records:
        if record.ratio_of:
            name, reference = view.measure_label(record.name), view.label(attrs["reference"])
            yield f"Here {name} is the {record.ratio_of} of {reference} over each method's own."
    if any(record.level_of == "intervals" for record in records):
        yield f"Intervals are at {100 * attrs['level']:.4g}%."
    if any(record.level_of == "tests" for record in records):
        yield f"Tests are at {100 * (1 - attrs['level']):.4g}%."


def _marks(selection: Selection, marks: set[str]) -> Iterator[str]:
    view = selection.view
    views = [view, *(at_estimand(view, loss) for loss in selection.losses)]
    if ON_EDGE in marks:
        edges = sorted(
            {edge for own in views for text in own.values("on_edge") for edge in text.split(", ")} - {""}
        )
        yield (
            f"{ON_EDGE} The best tuning is on the edge of its grid ({', '.join(edges)}), "
            "where the results are still improving; widen the grid."
        )
    if WILD in marks:
        most = max(int(own.values(count).max()) for own in views for count in ("n_wild", "n_wild_se"))
        yield (
            f"{WILD} A few wild estimates or standard errors, at most {most:,} in a cell, decide this value. "
            "None is dropped."
        )
    if STOPPED in marks:
        yield f"{STOPPED} A race stopped this tuning early, so it has fewer replications."
    if DIFFERS in marks:
        yield f"{DIFFERS} The published value differs from ours by more than Monte Carlo error."
    if DIFFERS_AS_KNOWN in marks:
        yield f"{DIFFERS_AS_KNOWN} The published value differs from ours, for a known reason."
