"""Writes the plotting script for a view, and runs it."""

import functools
import io
import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from simstudy.report.escaping import python_literal
from simstudy.report.layout import WORST_CELLS, Layout, arrange
from simstudy.report.numbers import level_text
from simstudy.report.table import PARTIAL
from simstudy.report.view import View, shared_notes
from simstudy.results.cells import RELIABLE_SHARE
from simstudy.study.errors import StudyError, unknown
from simstudy.study.names import RATIOS, SHARES

if TYPE_CHECKING:
    import jinja2
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart. Black is kept for theory and truth.
_COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#777777", "#BDB200"]
# In inches: a journal's column, and its page.
_COLUMN, _PAGE = 3.4, 7.0
_CHARACTER = 0.062
_TEMPLATES = {"efficiency": "sweep", "coverage": "sweep", "rate": "sweep", "failures": "lollipop"}
_SIZES = ("mse", "mse_crossfit", "rmse", "median_abs_error", "empirical_se", "model_se", "interval_width")
_ZIP_REPS = 2000


@dataclass(frozen=True)
class Plot:
    """A figure before it is written. ``grid`` is what its script will read."""

    layout: Layout
    grid: xr.Dataset

    @property
    def caption(self) -> str:
        view, places = self.layout.view, self.layout.places
        kind, what = view.request.kind, _value_label(view)
        axes = " and ".join(map(view.label, places["x"] + places["y"]))
        own = {"zip": "Each replication's interval", "box": f"{what} over the tuning values", "curve": what}
        text = own.get(kind, f"{what} by {axes}" if axes else what)
        return view.request.title or text[0].upper() + text[1:]

    def script(self, data: str) -> str:
        """``data`` is the grid's file, from the script's folder."""
        kind = self.layout.view.request.kind
        template = environment().get_template(f"{_TEMPLATES.get(kind, kind)}.py.jinja")
        return template.render(_context(self.layout), data=data)


@functools.cache
def environment() -> "jinja2.Environment":
    import jinja2

    made = jinja2.Environment(
        loader=jinja2.PackageLoader("simstudy.report"),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    made.filters["py"] = python_literal
    return made


def plot_of(view: View) -> Plot:
    measure = view.request.measures[0]
    if measure not in view.grid:
        raise unknown("measure", measure, [x for x in view.grid.data_vars if not str(x).endswith("_mcse")])
    # Methods and estimands without the measure would only leave empty panels and legend entries.
    for name in ("estimator", "estimand"):
        has_value = np.isfinite(view.values(measure)).reshape(len(view), -1).any(axis=1)
        if not has_value.any():
            hint = "; it needs a reference" if measure in RATIOS and not view.grid.attrs["reference"] else ""
            raise StudyError(f"these cells have no {measure}{hint}")
        if name in view.codes and len(codes := np.unique(view.codes[name][has_value])) < len(
            view.present(name)
        ):
            view = view.keep(name, codes.tolist())
    layout = arrange(view)
    return Plot(layout, _intervals(layout.view) if view.request.kind == "zip" else view.grid)


def _intervals(view: View) -> xr.Dataset:
    """The first replications of each cell, less their truth: the cells lie along ``variant``."""
    found = np.full((2, len(view), min(_ZIP_REPS, view.grid.attrs["reps"])), np.nan)
    variants = view.values("chosen" if view.is_at_best else "variant").tolist()
    for cell, variant in enumerate(variants):
        if view.values("n_interval")[cell] and variant:
            where = {name: view.grids.manifest.levels[name][view.codes[name][cell]] for name in view.factors}
            rows = view.grids.to_frame(**where, variant=variant, estimand=str(view.values("estimand")[cell]))
            rows = rows[(rows["status"] == "ok") & (rows["rep"] < _ZIP_REPS) & (rows["variant"] == variant)]
            found[:, cell, rows["rep"]] = rows[["lower", "upper"]].sub(rows["truth"], axis=0).T
    dims = ("variant", "rep")
    variables: dict[str, Any] = {x: (dims, v) for x, v in zip(("_lower", "_upper"), found, strict=True)}
    variables |= {x: ("variant", view.values(x)) for x in ("n_ok", "n_failed", "n_missing")}
    variables |= {x: ("variant", view.values(x)) for x in ("coverage", "coverage_mcse")}
    variables |= {name: ("variant", view.values(name)) for name in view.levels}
    return xr.Dataset(variables, attrs=view.grid.attrs)


def draw(script: str, path: Path) -> tuple["Figure", dict[str, bytes]]:
    """Run a script that we have just written as ``path``. Returns its figure, and that as PNG and PDF."""
    import matplotlib.pyplot as plt

    names: dict[str, Any] = {"__file__": str(path), "__name__": "plot"}
    files = {".png": io.BytesIO(), ".pdf": io.BytesIO()}
    with plt.rc_context(), plt.ioff():
        exec(compile(script, str(path), "exec"), names)
        names["save"](*files.values())
    return names["fig"], {suffix: file.getvalue() for suffix, file in files.items()}


def _value_label(view: View) -> str:
    request, measure = view.request, view.request.measures[0]
    if request.kind == "failures":
        return "share of fits that failed"
    if request.kind == "curve":
        return f"{view.measure_label(measure)} of {view.label(view.grid.attrs['curve'])}"
    if measure in RATIOS and measure not in request.labels:
        ratio, own = "MSE" if measure == "efficiency" else "Var", view.shown_levels("estimator")
        of_own = f"({view.label(own[0])})" if len(own) == 1 else ""
        return f"{ratio}({view.label(view.grid.attrs['reference'])}) / {ratio}{of_own}"
    return view.measure_label(measure)


def _context(layout: Layout) -> dict[str, Any]:
    view, places = layout.view, layout.places
    request, measure = view.request, view.request.measures[0]
    level = view.grid.attrs["level"]
    nulls = {"bias": 0, "relative_bias": 0, "se_ratio": 1, **dict.fromkeys(RATIOS, 1)}
    nulls |= dict.fromkeys(SHARES, level) | {"rejection_rate": round(1 - level, 10)}
    has_overlays = request.kind not in ("heatmap", "nested_loop", "zip", "curve", "failures")
    theories = view.theories(measure) if has_overlays else {}
    published = list(view.published(measure)) if has_overlays and request.kind != "box" else []
    keys = [*map(view.measure_label, theories), *["published"] * bool(published)]
    keys += ["nominal band"] * (request.kind == "coverage")
    notes = shared_notes(view, layout.placed)
    notes += [f"Shows {', '.join(layout.left_out)}."] * bool(layout.left_out)
    return {
        "kind": request.kind,
        "measure": measure,
        "where": view.where,
        "places": places,
        "labels": request.labels,
        "value_label": _value_label(view),
        "x_label": ""
        if places["x"] in (["estimator"], ["variant"])
        else ", ".join(map(view.label, places["x"])),
        "y_label": ", ".join(map(view.label, places["y"])),
        "note": " ".join(notes),
        "partial": PARTIAL,
        "null": nulls.get(measure),
        "out_of": SHARES.get(measure),
        "limits": request.limits,
        "slope": request.slope,
        "reliable": RELIABLE_SHARE,
        "worst_cells": WORST_CELLS if request.kind == "failures" and not request.placed else 0,
        "colors": _colors(layout),
        "theories": {name: [view.measure_label(name), view.grid[name].attrs["variant"]] for name in theories},
        "published": [
            {name: view.values(name)[cell].item() for name in (*view.factors, "variant", "estimand")}
            | {"published value": claim.value}
            for cell, claim in dict(published).items()
        ],
        **_scales(layout),
        **_shape(layout, keys),
    }


def _colors(layout: Layout) -> list[str] | None:
    """None asks for a sequential map. An estimator keeps its colour from one figure to the next."""
    view, names, count = layout.view, layout.places["color"], layout.count("color")
    if count > len(_COLORS) or (count > 3 and len(names) == 1 and view.is_numeric(names[0])):
        return None
    if names in ([], ["estimator"]) and len(view.levels["estimator"]) <= len(_COLORS):
        return [_COLORS[code] for code in view.present("estimator")]
    return _COLORS[:count]


def _scales(layout: Layout) -> dict[str, Any]:
    view, request = layout.view, layout.view.request
    measure, log = request.measures[0], request.log or ("xy" if request.kind == "rate" else None)
    values = view.values(measure).reshape(len(view), -1).astype(float)
    is_finite = np.isfinite(values)
    panel = view.ranks(layout.places["panels"])
    by_panel = [
        x for index in range(panel.max() + 1) if len(x := values[is_finite & (panel == index)[:, None]])
    ]
    is_positive = values[is_finite].min() > 0
    is_wide = is_positive and max(x.max() / x.min() for x in by_panel) > 20
    log_y = "y" in log if log else is_wide and measure in (*_SIZES, *RATIOS, "seconds")
    if log_y and not (values[is_finite] > 0).any():
        raise StudyError(f"a logarithmic axis needs positive values of {measure}")
    heights = [np.abs(x).max() for x in by_panel]
    is_shared = measure in SHARES or request.kind == "failures" or max(heights) <= 4 * min(heights)

    log_x, ticks, is_dense, dodge = False, None, False, 0.0
    if layout.has_numeric_x and len(x := np.sort(view.shown_levels(layout.places["x"][0]))) > 1:
        gaps = np.diff(x)
        log_x = x[0] > 0 and ("x" in log if log else x[-1] >= 8 * x[0] and gaps[-1] >= 3 * gaps[0])
        spacing = np.diff(np.log(x)) if log_x else gaps
        ticks = x.tolist() if spacing.min() >= spacing.sum() / 7.5 else None
        is_dense = len(x) > 15
        if request.kind not in ("sweep", "rate") and not is_dense and (lines := layout.count("color")) > 1:
            dodge = min(spacing.sum() / 50, spacing.min() / 2 / lines)
    is_line = np.bincount(view.ranks(layout.places["panels"] + layout.places["color"]))
    return {
        "log_x": bool(log_x or (request.kind == "curve" and "x" in (log or ""))),
        "log_y": bool(log_y),
        "is_shared": bool(is_shared),
        "is_relative": measure in _SIZES and is_positive and len(by_panel) > 1 and not request.limits,
        "is_numeric": layout.has_numeric_x,
        "is_dense": is_dense,
        "ticks": ticks,
        "dodge": dodge,
        "has_bands": layout.has_numeric_x and (request.kind == "sweep" or is_dense) and is_line.max() > 1,
        "has_level_lines": any(
            not level_text(view.levels[x][k]) for x in layout.places["x"] for k in view.present(x)
        ),
    }


def _longest(view: View, names: list[str]) -> float:
    """The longest label of these dimensions, in inches."""
    cells = np.unique(view.ranks(names), return_index=True)[1]
    return _CHARACTER * max(len(view.describe(names, cell)) for cell in cells)


def _shape(layout: Layout, keys: list[str]) -> dict[str, Any]:
    """``keys`` are the legend's entries besides the colours."""
    view, places, kind = layout.view, layout.places, layout.view.request.kind
    panels, categories = layout.count("panels"), layout.count("x")
    innermost = view.count(places["panels"][-1:])
    is_crossed = 1 < innermost <= 4 and panels == innermost * view.count(places["panels"][:-1])
    columns = innermost if is_crossed else min(panels, 2 if panels == 4 else 3 if panels <= 9 else 4)
    has_side_keys = kind == "rate" and layout.count("color") > 2
    columns = min(columns, 2) if has_side_keys else columns
    if kind == "nested_loop" or (kind == "box" and categories > 12):
        columns = 1 if kind == "nested_loop" else min(columns, 2)
    is_wide = columns > 1 or kind == "nested_loop" or (kind == "box" and categories > 12)
    width, rows = _PAGE if is_wide else _COLUMN, math.ceil(panels / columns)
    height = 2.3 if rows == 1 else 1.75
    label = _longest(view, places["x"])
    if len(places["x"]) == 1 and places["x"][0] not in ("estimator", "variant", "estimand"):
        label -= _CHARACTER * len(view.label(places["x"][0]) + " = ")
    is_slanted = label * categories > width / columns - 0.5
    if kind in ("lollipop", "failures"):
        height = 0.65 + categories * max(0.14, 0.07 * layout.count("color"))
        width = _PAGE if label > 1.6 else width
    elif kind == "box" or (kind in ("sweep", "efficiency", "coverage") and not layout.has_numeric_x):
        height += 0.7 * label * is_slanted
    elif kind == "nested_loop":
        height += 0.3 * len(places["x"]) / rows
    entry = max([_longest(view, places["color"]), *(_CHARACTER * len(text) for text in keys)]) + 0.4
    legend_columns = max(1, int(width // entry))
    extra = 0.5 + 0.16 * math.ceil((layout.count("color") + len(keys)) / legend_columns)
    return {
        "columns": columns,
        "size": [width, round(rows * height + extra, 1)],
        "legend_columns": legend_columns,
        "is_slanted": is_slanted,
        "has_side_keys": has_side_keys,
        "title_width": int(
            (width - (label if kind in ("lollipop", "failures") else 0.4)) / columns / _CHARACTER
        )
        - 2,
    }
