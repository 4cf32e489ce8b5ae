"""A figure that has been planned: its grid, its template, and all that fills the template."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from simstudy.report.escaping import one_line
from simstudy.report.figures.canvas import Canvas
from simstudy.report.figures.loops import Levels, Loop
from simstudy.report.figures.scales import ValueAxis
from simstudy.report.figures.script_grid import ScriptGrid, is_lost
from simstudy.report.figures.source_code import attribute, keywords, literal, long_text, tidied
from simstudy.report.tables.contents import PARTIAL
from simstudy.report.templating import environment
from simstudy.report.view import level_notes, shared_notes, view_of
from simstudy.study.notices import counted

BARS = "Bars: ±1.96 Monte Carlo errors."
BANDS = "Bands: ±1.96 Monte Carlo errors."


@dataclass(frozen=True)
class Plot:
    """What a kind's ``plan`` returns.

    Attributes
    ----------
    template
        The name of a ``.py.jinja`` file in ``kinds``.
    subject
        What is drawn. It is the caption unless the request has a title.
    key
        Explains the marks, under the figure.
    context
        The template's own variables.
    axes
        The levels along an axis that the script lists, by the name that the template gives them.
    value
        The axis of the measure, if there is one.
    caveats
        Sentences about these very results, besides the usual ones.
    """

    template: str
    grid: ScriptGrid
    subject: str
    key: str
    canvas: Canvas
    panels: Loop
    lines: Loop
    context: dict[str, Any]
    axes: Sequence[Levels] = ()
    value: ValueAxis | None = None
    caveats: Sequence[str] = ()

    @property
    def caption(self) -> str:
        return self.grid.view.request.title or self.subject[:1].upper() + self.subject[1:]

    @property
    def shows_its_measure(self) -> bool:
        """Whether its measure is a summary of estimates, and not a loss's mean or each replication's own."""
        return not self.grid.view.has_only_losses and self.grid.measure in self.grid.view.grid

    def dataset(self) -> xr.Dataset:
        """What the script reads. It holds the caveats, so that an edited script gets the latest."""
        return self.grid.dataset.assign_attrs(caveats=" ".join(self._caveats()))

    def _caveats(self) -> Iterator[str]:
        view, dataset = self.grid.view, self.grid.dataset
        if view.grid.attrs["partial"]:
            yield PARTIAL
        yield from self.caveats
        if self.grid.layout.measure.level_of:  # the figure's own view has lost the estimators in question
            yield from level_notes(view_of(view.grids, view.request, is_strict=False), [self.grid.measure])
        if self.value is not None and self.value.hides_values:
            yield "Values that the axis cannot hold are not drawn."
        if dataset.sizes.get("rep", np.inf) < view.grid.attrs["reps"]:
            yield f"Draws the first {dataset.sizes['rep']:,} replications."
        doubts = {
            "A race stopped {} early.": ["n_stopped"],
            "In {}, the best tuning is on the edge of its grid and still improving.": ["on_edge"],
            "In {}, a few wild values dominate the measure.": self.grid.layout.measure.spoiled_by,
        }
        for sentence, names in doubts.items():
            marks = [
                view.values(name).astype(bool).reshape(len(view), -1) for name in names if name in view.grid
            ]
            if marks and len(marked := view.take(np.any(marks, axis=(0, 2)))):
                yield sentence.format(counted(marked.count([*view.factors, "variant"]), "cell"))
        failed = view.values("n_failed")
        if self.grid.layout.measure.needs_success and failed.any():
            worst = (failed / np.maximum(1, failed + view.values("n_ok"))).max()
            yield f"Failed fits are left out (up to {100 * worst:.3g}% in a cell)."
            if is_lost(view).any() and "rep" not in dataset.dims:
                yield "Cells in which over 90% failed are not drawn."

    def script(self, data: str) -> str:
        """``data`` is the path of the grid's file, from the script's folder."""
        width = self.canvas.title_characters
        if self.canvas.columns > 1 and not (self.value and self.value.is_shared):
            width = max(10, width - 5)  # each panel gives up that much to tick labels of its own
        layout, panels = self.grid.layout, replace(self.panels, width=width)
        notes = shared_notes(layout.view, layout.placed)
        if layout.left_out:
            notes.append(f"Shows {', '.join(layout.left_out)}.")
        selection = {dimension.name: literal(dimension.shown_levels[0]) for dimension in self.grid.fixed}
        selection |= {levels.dimension: levels.as_list for levels in self.axes if levels.definition}
        definitions = [*panels.definitions, *self.lines.definitions, *(x.definition for x in self.axes)]
        panel = "panel" if panels.selection else "grid"
        caption = one_line(self.caption).rstrip(".").replace("\\", "\\\\").replace('"', "'")
        shared = {
            "about": textwrap.fill(f"{caption}.", 104, break_long_words=False),
            "data": data,
            "definitions": [line for line in definitions if line],
            "selection": keywords(selection),
            "note": long_text(" ".join([*notes, self.key]).strip(), len("note = ")),
            "canvas": self.canvas,
            "panels": panels,
            "lines": self.lines,
            "value": self.value,
            "panel": panel,
            "line": "line" if self.lines else panel,
            "measure": attribute(self.grid.measure),
            "mcse": attribute(f"{self.grid.measure}_mcse"),
            "measure_name": self.grid.measure,
            "literal": literal,
            "keywords": keywords,
            "attribute": attribute,
        }
        template = environment().get_template(f"figures/kinds/{self.template}.py.jinja")
        script = template.render(shared | self.context, has_dollars=False)
        if "$" in script or any(_has_dollars(values) for values in self.grid.dataset.coords.values()):
            script = template.render(shared | self.context, has_dollars=True)
        return tidied(script)


def _has_dollars(coordinate: xr.DataArray) -> bool:
    return coordinate.dtype.kind == "U" and "$" in "".join(coordinate.values.tolist())
