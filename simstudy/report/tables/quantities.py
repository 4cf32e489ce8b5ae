"""What a table shows of each cell: measures, with their marks, published values and theory, and counts."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from simstudy.measures.builtin import COUNTS
from simstudy.report.tables.bolding import best_of
from simstudy.report.tables.choosing import Selection, at_estimand, has_other_tuning, is_wild
from simstudy.report.tables.entries import Entry, as_printed, plain_powers, rounded
from simstudy.report.tables.published import mark_of_difference
from simstudy.report.view import View
from simstudy.study.errors import unknown

ON_EDGE, WILD, STOPPED = "†", "‡", "§"


class Quantity(NamedTuple):
    """One column of a table, or one row if the measures are rows.

    Attributes
    ----------
    entry
        Writes it for the cell at a position of the view.
    is_general
        Whether it is the same for all methods, as the truth is.
    belongs_to_previous
        Whether it is a published value or a theory of the measure before it.
    largest_error, bold_rule
        For the table's notes.
    """

    name: str
    entry: Callable[[int], Entry]
    is_general: bool = False
    belongs_to_previous: bool = False
    largest_error: float = np.nan
    bold_rule: str = ""


def quantities_of(selection: Selection, is_strict: bool) -> Iterator[Quantity]:
    """Unless ``is_strict``, it goes without a measure that the run lacks."""
    view, losses = selection.view, selection.losses
    has_two_tunings = bool(losses) and has_other_tuning(view, losses[0])
    # The mark of an edge goes on the tuning if that is shown, and otherwise on the first measure.
    marks_edge = "chosen" not in selection.measures
    for name, is_loss in selection.names:
        if is_loss:
            of_loss = at_estimand(view, name)
            yield from _of_measure(of_loss, "mean_estimate", name, selection, marks_edge)
            marks_edge = False
            if has_two_tunings and name == losses[-1]:
                yield _tuning(
                    of_loss, f"{view.measure_label('chosen')} for {', '.join(map(view.label, losses))}"
                )
        elif name == "chosen":
            yield _tuning(view, view.measure_label(name))
        elif name in COUNTS:
            yield _count(view, name)
        elif name == "truth":
            yield _number(view, name, view.measure_label(name), view.values(name))._replace(is_general=True)
        elif f"{name}_mcse" in view.grid:
            yield from _of_measure(view, name, name, selection, marks_edge)
            marks_edge = False
        elif name.startswith(("theory_", "ratio_")):
            yield from _of_theory(view, name)
        elif is_strict:
            raise unknown("measure", name, [x for x in view.grid.data_vars if not str(x).endswith("_mcse")])
    yield from _telling_counts(selection)


def _of_measure(
    view: View, measure: str, key: str, selection: Selection, marks_edge: bool
) -> Iterator[Quantity]:
    """``key`` names it in the request, where a loss's mean goes by the loss's name."""
    quantity = _number(
        view, key, view.measure_label(measure), view.values(measure), view.values(f"{measure}_mcse")
    )
    marks, (is_best, rule) = _marks(view, measure, marks_edge), best_of(view, measure, key)

    marked = set(np.flatnonzero((marks != "") | is_best).tolist())

    def entry(cell: int) -> Entry:
        plain = quantity.entry(cell)
        if cell in marked and plain.value:
            return plain._replace(marks=str(marks[cell]), is_bold=bool(is_best[cell]))
        return plain

    yield quantity._replace(entry=entry, bold_rule=rule)
    scale = view.request.style.scale_of(key)
    printed = {
        cell: Entry(as_printed(x.claim.value, x.claim.decimals, scale), marks=mark_of_difference(x))
        for cell, x in view.published(measure)
    }
    if printed:
        yield Quantity(view.label("published"), lambda cell: printed.get(cell, Entry()), False, True)
    theories = {name: x for name, x in view.theories(measure).items() if name not in selection.measures}
    for label, values, is_general in _merged_by_label(view, theories):
        yield _number(view, key, label, values)._replace(
            name=label, is_general=is_general, belongs_to_previous=True
        )


def _number(
    view: View, key: str, label: str, values: np.ndarray, errors: np.ndarray | None = None
) -> Quantity:
    """With the digits and the scale that the request gives for ``key``."""
    style = view.request.style
    scale, digits = style.scale_of(key), style.digits_of(key)
    scaled = values * scale
    mcse = np.full(len(values), np.nan) if errors is None else errors * scale
    if scale != 1 and key not in view.request.labels:
        is_percent = scale == 100 and view.grids.measure(key).is_often_in_percent
        label += " (%)" if is_percent else f" × {scale:,g}"
    powers = plain_powers(scaled, mcse)

    def entry(cell: int) -> Entry:
        written = rounded(float(scaled[cell]), float(mcse[cell]), digits, powers)
        return written._replace(error="") if style.errors == "none" else written

    return Quantity(label, entry, largest_error=np.fmax.reduce(mcse))


def _marks(view: View, measure: str, marks_edge: bool) -> np.ndarray:
    marks = np.char.add(
        np.where(is_wild(view, measure), WILD, ""), np.where(view.values("n_stopped") > 0, STOPPED, "")
    )
    return np.char.add(_edge_marks(view), marks) if marks_edge else marks


def _edge_marks(view: View) -> np.ndarray:
    return np.where(view.values("on_edge") != "", ON_EDGE, "") if view.is_at_best else np.full(len(view), "")


def _tuning(view: View, label: str) -> Quantity:
    """The values that were chosen, as 'h=0.1, a=2'. Those that have a row or a column were not."""
    chosen, marks, placed = view.values("chosen"), _edge_marks(view), view.tuning
    variants = view.grids.manifest.variants

    def entry(cell: int) -> Entry:
        tuning = variants[chosen[cell]].tuning if chosen[cell] else {}
        texts = [
            f"{view.label(name)}={view.label(key)}" for name, key in tuning.items() if name not in placed
        ]
        return Entry(", ".join(texts), marks=str(marks[cell]))

    return Quantity(label, entry)


def _count(view: View, name: str) -> Quantity:
    counts = view.values(name)
    return Quantity(view.measure_label(name), lambda cell: Entry(str(counts[cell])))


def _telling_counts(selection: Selection) -> Iterator[Quantity]:
    """The counts that a reader needs to judge the measures, where they are not as one would assume."""
    view = selection.view
    records = [view.grids.measure(name) for name in selection.measures]
    names = ["n_failed", "n_missing"]
    if any(record.level_of == "intervals" for record in records):
        names.append("n_empty")
    telling = [name for name in names if view.values(name).any()]
    for name in (record.out_of for record in records):
        if ((view.values(name) > 0) & (view.values(name) < view.values("n_ok"))).any():
            telling.append(name)
    yield from (_count(view, name) for name in dict.fromkeys(telling) if name not in selection.measures)
    for loss in selection.losses:
        of_loss = at_estimand(view, loss)
        if (of_loss.values("n_failed") != view.values("n_failed")).any():
            yield _count(of_loss, "n_failed")._replace(
                name=f"{view.measure_label('n_failed')}: {view.label(loss)}"
            )


def _merged_by_label(view: View, theories: dict[str, np.ndarray]) -> list[tuple[str, np.ndarray, bool]]:
    """Theories of different variants share a column if they are given one label."""
    merged: list[tuple[str, np.ndarray, bool]] = []
    for name, values in theories.items():
        label, is_said = view.measure_label(name), ~np.isnan(values)
        for other_label, other_values, _ in merged:
            if other_label == label and np.isnan(other_values[is_said]).all():
                other_values[is_said] = values[is_said]
                break
        else:
            merged.append((label, values, not view.grid[name].attrs["variant"]))
    return merged


def _of_theory(view: View, name: str) -> Iterator[Quantity]:
    """``name`` is ``theory_NAME``, or ``ratio_NAME`` for the measure over that theory."""
    theory = f"theory_{name.partition('_')[2]}"
    measure, variant = (view.grid[theory].attrs[key] for key in ("measure", "variant"))
    if (values := view.theories(measure).get(theory)) is None:
        return
    if name == theory:
        yield _number(view, name, view.measure_label(theory), values)._replace(is_general=not variant)
        return
    label = view.request.labels.get(name, f"{view.measure_label(measure)} / {view.measure_label(theory)}")
    with np.errstate(all="ignore"):
        ratio, error = view.values(measure) / values, view.values(f"{measure}_mcse") / np.abs(values)
    yield _number(view, name, label, ratio, error)
