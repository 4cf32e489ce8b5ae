"""A measure against a factor or a tuning parameter: the kinds ``sweep``, ``efficiency`` and ``coverage``."""

import functools
from dataclasses import replace

import numpy as np

from simstudy.report.figures import overlays
from simstudy.report.figures.canvas import canvas_for
from simstudy.report.figures.kind import Kind
from simstudy.report.figures.layout import Rules, arrange, by_interest, with_measure, x_or_estimator
from simstudy.report.figures.loops import Loop, levels_at, line_loop, panel_loop, with_markers
from simstudy.report.figures.plot import BANDS, BARS, Plot
from simstudy.report.figures.scales import (
    NumberAxis,
    ValueAxis,
    number_axis,
    side_by_side,
    value_axis,
    wants_log,
)
from simstudy.report.figures.script_grid import ScriptGrid, script_grid
from simstudy.report.figures.source_code import attribute, rounded_literal
from simstudy.report.sources import can_choose_tuning
from simstudy.report.view import View, view_of

_ALONG_NUMBERS = Rules(room={"x": 5000})
_MOST_MARKERS, _FEW_LEVELS = 15, 3
# A band that takes less of its axis than this is hidden by the line at the nominal level.
_THINNEST_BAND = 0.02
_THEORY_MARKS = ['"_", ms=9, mew=0.9', '"x", ms=4, mew=0.7', '"+", ms=5, mew=0.7']


def plan(view: View, is_of_tuning: bool = False, has_nominal_band: bool = False) -> Plot:
    """A figure that ``is_of_tuning`` prefers a tuning parameter as x, and draws bands rather than bars."""
    grid, is_numeric = _grid(_without_reference(with_measure(view)), is_of_tuning)
    is_flat = _is_flat(grid) if is_numeric else np.zeros(grid.count("color"), bool)
    points = np.isfinite(grid.drawn(grid.measure))[:, ~is_flat].sum(axis=2)
    is_joined, is_dense = is_numeric and points.max() > 1, is_numeric and grid.count("x") > _MOST_MARKERS
    # A band needs two points, so a figure in which some line has one gets bars. So do a few levels of a
    # factor.
    is_curve = grid.count("x") > _FEW_LEVELS or not {*grid.layout.places["x"]}.isdisjoint(grid.view.tuned)
    has_bands = is_joined and ((is_of_tuning and is_curve) or is_dense) and not (points == 1).any()

    styles = overlays.DASHES if is_joined else _THEORY_MARKS
    over = overlays.all_overlays(grid, styles, is_shifted=not is_joined, lines=~is_flat)
    entries = overlays.legend_entries(over)
    panels, lines, x, value = (
        panel_loop(grid),
        line_loop(grid, ~is_flat),
        levels_at(grid, "x"),
        value_axis(grid),
    )
    band = _nominal_band(grid, value) if has_nominal_band else None
    flat_lines = line_loop(grid, is_flat, "flat_") if is_flat.any() else Loop([])
    legend = [*lines.texts, *flat_lines.texts, *entries, *(["nominal band"] if band else [])]
    canvas, count = canvas_for(panels, legend), max(1, len(lines.texts))

    axis, is_slanted = None, not is_numeric and canvas.needs_slant(x.texts)
    if is_numeric:
        axis = number_axis(grid.at("x").shown_levels, wants_log(view.request, "x"), canvas.panel_width - 0.4)
    if is_slanted:
        canvas = canvas.with_slanted(x.texts)
    lines = lines.with_styles(offset=_offsets(axis, 1 if has_bands else count))
    names = grid.layout.places["x"]
    context = {
        "x": x,
        "axis": axis,
        "x_label": view.axis_label(names),
        "is_slanted": is_slanted,
        "is_dense": is_dense,
        "has_bands": has_bands,
        "has_holes": is_joined and (grid.drawn_cells() < 0).any(),
        "flat_lines": flat_lines,
        "overlays": over,
        "entries": entries,
        "band": band,
    }
    subject = f"{value.label} by {' and '.join(map(view.label, names))}" if names else value.label
    axes = [] if is_numeric and grid.at("x").is_all_shown else [x]
    key, lines = BANDS if has_bands else BARS, lines if is_dense else with_markers(lines)
    return Plot("sweep", grid, subject, key, canvas, panels, lines, context, axes, value)


def _grid(view: View, is_of_tuning: bool) -> tuple[ScriptGrid, bool]:
    """Also returns whether x has numbers."""
    factors, tuning = by_interest(view, view.factors), by_interest(view, view.tuned)
    x = x_or_estimator(view, tuning + factors if is_of_tuning else factors + tuning)
    view = _with_others_at_best(view, x)
    is_numeric = len(x) == 1 and view.is_numeric(x[0])
    layout = arrange(view, _ALONG_NUMBERS if is_numeric else Rules(), x=x)
    return overlays.with_published(script_grid(layout, {} if x else {"x": "cell"})), is_numeric


def _without_reference(view: View) -> View:
    """The line at 1 stands for a ratio's reference, which would otherwise fill a panel with ones."""
    request, measure = view.request, view.request.measures[0]
    is_asked_for = {"estimator", "variant"} & {*request.placed, *request.where}
    if is_asked_for or not view.grids.measure(measure).ratio_of:
        return view
    is_other = np.array(view.levels["estimator"])[view.codes["estimator"]] != view.grid.attrs["reference"]
    is_always_one = (view.values(measure)[~is_other] == 1).all()
    return view.take(is_other) if is_other.any() and is_always_one else view


def _with_others_at_best(view: View, x: list[str]) -> View:
    """Along one estimator's tuning, each other estimator is one flat line, at its own best tuning."""
    request = view.request
    if request.best is not None or len(x) != 1 or x[0] not in view.tuned or "variant" in request.placed:
        return view
    owners = view.take(view.applies(x[0]))
    kept = [name for name in view.tuning if owners.shown_codes(name).size]
    if not (set(by_interest(view, view.tuned)) - set(kept) and can_choose_tuning(view.grids, request)):
        return view
    return with_measure(view_of(view.grids, replace(request, best=True, not_chosen=kept), is_strict=False))


def _is_flat(grid: ScriptGrid) -> np.ndarray:
    """Whether each line belongs to estimators that lack the tuning parameter along x."""
    cells = grid.drawn_cells()
    is_there, has_x = cells >= 0, grid.cells.applies(grid.at("x").parts[0])[cells]
    return np.asarray(is_there.any(axis=(0, 2)) & ~(is_there & has_x).any(axis=(0, 2)))


def _offsets(axis: NumberAxis | None, lines: int) -> list[float]:
    """Each line moves aside a little, so that no bar hides another. On a log axis these are multiples."""
    if axis is None:
        return side_by_side(lines, 0.6 / lines)
    step = min(axis.spacing.sum() / 50, axis.spacing.min() / 2 / lines) if axis.spacing.size else 0
    offsets = side_by_side(lines, rounded_literal(step, 1))
    return [rounded_literal(np.exp(offset), 4) for offset in offsets] if axis.log else offsets


def _nominal_band(grid: ScriptGrid, value: ValueAxis) -> dict[str, object] | None:
    """The band in which 95% of correct methods' estimates fall narrows with the number of replications."""
    measure = grid.layout.measure
    ideal = measure.ideal_at(grid.view.grid.attrs["level"])
    if not measure.is_share or ideal is None:
        return None
    height = 2 * 1.96 * np.sqrt(ideal * (1 - ideal) / grid.drawn(measure.out_of).max())
    if height < _THINNEST_BAND * value.shortest:
        return None
    each_panel_has_some = grid.drawn(measure.out_of).max(axis=(1, 2)).all()
    counts = "panel" if grid.places["panels"] and each_panel_has_some else "grid"
    share, rest = rounded_literal(ideal, 10), rounded_literal(1 - ideal, 10)
    return {"share": share, "rest": rest, "counts": counts + attribute(measure.out_of)}


KINDS = [
    Kind("sweep", functools.partial(plan, is_of_tuning=True), "mse"),
    Kind("efficiency", plan, "efficiency"),
    Kind("coverage", functools.partial(plan, has_nominal_band=True), "coverage"),
]
