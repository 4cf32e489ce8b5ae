"""A measure over two tuning parameters or factors, with the best cell marked."""

import math
from dataclasses import replace

import numpy as np

from simstudy.report.figures.canvas import LINE, canvas_for, fitted, text_width
from simstudy.report.figures.kind import Kind, with_all_tuning
from simstudy.report.figures.layout import Rules, arrange, by_interest, criterion_of, with_measure
from simstudy.report.figures.loops import Loop, levels_at, panel_loop
from simstudy.report.figures.plot import Plot
from simstudy.report.figures.scales import ValueAxis, log_ticks, value_axis
from simstudy.report.figures.script_grid import script_grid
from simstudy.report.figures.source_code import rounded_literal
from simstudy.report.requests import Request
from simstudy.report.view import View
from simstudy.results.tuning import RELIABLE_SHARE
from simstudy.store.manifest import Manifest
from simstudy.study.errors import StudyError

_RULES = Rules(room={"x": 50}, methods=("panels",), factors=("panels",))


def complete(request: Request, manifest: Manifest) -> Request:
    if any(len(request.places[axis]) != 1 for axis in request.places.keys() & {"x", "y"}):
        raise StudyError("each axis of a heatmap takes one dimension")
    return with_all_tuning(request, manifest)


def plan(view: View) -> Plot:
    view = with_measure(view)
    candidates = by_interest(view, view.tuned) + by_interest(view, view.factors)
    x = view.request.places.get("x") or candidates[:1]
    y = view.request.places.get("y") or [name for name in candidates if name not in x][:1]
    if not (x and y):
        raise StudyError("a heatmap needs two tuning parameters or factors that vary")
    view = view.take(view.applies(x[0]) & view.applies(y[0]))
    if not len(view):
        raise StudyError("no estimator has both of the heatmap's tuning parameters")
    grid = script_grid(arrange(view, _RULES, x=x, y=y))
    view, panels, value = grid.view, panel_loop(grid), value_axis(grid, has_bars=False)
    x_levels, y_levels = levels_at(grid, "x"), levels_at(grid, "y")

    values = grid.drawn(grid.measure)[:, 0]
    is_relative = bool(
        grid.layout.measure.is_size and panels and not (view.request.limits or (values <= 0).any())
    )
    if is_relative:
        values = values / np.fmin.reduce(values, axis=1, keepdims=True)
    low, high = view.request.limits or _range(values, value)
    if value.log:
        value = replace(value, log=log_ticks(np.array([low]), np.array([high])))
    criterion = criterion_of(view)
    if criterion and not np.isfinite(grid.drawn(criterion)).any():
        criterion = ""
    canvas = canvas_for(panels, [], 3, margin=1.1 + text_width(y_levels.texts)).taller(LINE * bool(criterion))
    room = canvas.panel_width - text_width(y_levels.texts)
    stopped = view.values("n_stopped").any()
    is_candidate = np.isfinite(grid.drawn(criterion or grid.measure)) & (grid.drawn("n_stopped") == 0)
    context = {
        "x": x_levels,
        "y": y_levels,
        "x_label": view.label(x[0]),
        "y_label": view.label(y[0]),
        "x_step": math.ceil(grid.count("x") * (text_width(x_levels.texts) * 7 / 8 + 0.04) / max(room, 0.5)),
        "y_step": math.ceil(grid.count("y") / 8),
        "has_holes": (grid.drawn_cells() < 0).any(),
        "is_relative": is_relative,
        "low": low,
        "high": high,
        "colormap": "PuOr" if value.ideal is not None and not value.log else "viridis",
        "bar_label": fitted(
            value.label + (" / the panel's lowest" if is_relative else ""), canvas.size[1] - 1
        ),
        "criterion": criterion,
        "is_partly_empty": criterion and not is_candidate.any(axis=2).all(),
        "reliable": RELIABLE_SHARE if np.ptp(view.values("n_ok")) else None,
        "has_stopped": stopped,
    }
    key = []
    if criterion:
        lowest = view.measure_label(criterion) + (" of those that ran to the end" if stopped else "")
        key.append(f"★ marks the lowest {lowest}, with its value ± one Monte Carlo error.")
    if stopped:
        key.append("× marks what the race stopped.")
    subject = f"{value.label} by {view.label(x[0])} and {view.label(y[0])}"
    axes = [x_levels, y_levels]
    return Plot("heatmap", grid, subject, " ".join(key), canvas, panels, Loop([]), context, axes, value)


def _range(values: np.ndarray, axis: ValueAxis) -> tuple[float, float]:
    """The ends of the colour scale. The ideal value, if there is one, lies halfway."""
    values = values[np.isfinite(values) & ((values > 0) | (axis.log is None))]
    low, high = values.min(), values.max()
    if axis.ideal is not None and not axis.log:
        reach = np.abs(values - axis.ideal).max()
        low, high = axis.ideal - reach, axis.ideal + reach
    digits = 3 + max(0, math.ceil(math.log10(abs(high) / (high - low)))) if high > low and high else 3
    return rounded_literal(low, digits), rounded_literal(high, digits)


KINDS = [
    Kind("heatmap", plan, "mse", keys=("measure", "x", "y", "panels", "log", "limits"), complete=complete)
]
