"""A zip plot: each replication's interval, ranked by how near it comes to missing the truth."""

import numpy as np

from simstudy.report.figures.canvas import LINE, canvas_for
from simstudy.report.figures.kind import Kind
from simstudy.report.figures.layout import Layout, Rules, arrange, methods_last, with_measure
from simstudy.report.figures.loops import Loop, panel_loop
from simstudy.report.figures.plot import Plot
from simstudy.report.figures.replications import fits_of
from simstudy.report.figures.script_grid import script_grid
from simstudy.report.figures.source_code import rounded_literal
from simstudy.report.view import View

MOST_REPS = 2000
RULES = Rules(room={"panels": 4}, methods=("panels",), factors=("panels",))
# An axis is linear only near 0 if it must reach this many times as far as a typical miss does.
_WIDEST_LINEAR = 30


def plan(view: View) -> Plot:
    view = with_measure(view)
    view = view.take(np.isfinite(view.values("coverage")))
    is_choice = not view.request.placed and len(view) > RULES.room["panels"]
    layout = _worst_coverage(view) if is_choice else arrange(view, RULES)
    fits = fits_of(layout.view, MOST_REPS)
    lower, upper = fits["lower"] - fits["truth"], fits["upper"] - fits["truth"]
    covers = (lower <= 0) & (upper >= 0)
    grid = script_grid(layout, spare=False)
    grid = grid.assign("rep", lower=lower, upper=upper, covers=covers, centile=_centiles(lower, upper))

    scales = [_scale(lower[cell], upper[cell]) for cell in grid.drawn_cells().ravel()]
    reaches, linear = zip(*scales, strict=True)
    limits = view.request.limits
    is_linear = limits is not None or reaches == linear
    panels = panel_loop(grid) if limits else panel_loop(grid).with_styles(reach=reaches)
    if not is_linear:
        panels = panels.with_styles(linear_range=linear)
    canvas = canvas_for(panels, ["covers", "misses", "nominal"], 3).taller(LINE)
    context = {
        "limits": limits and tuple(rounded_literal(limit, 15) for limit in limits),
        "is_linear": is_linear,
        "nominal": rounded_literal(100 * view.grid.attrs["level"], 10),
        "decimals": 3 if (layout.view.values("coverage_mcse") >= 0.001).all() else 4,
        "line_width": rounded_literal(min(2, 150 / lower.shape[1]) + 0.1, 2),
    }
    key = "± is one Monte Carlo error. A dot marks the nearer limit of a miss."
    if not is_linear:
        key += " Away from 0, an axis is logarithmic if widths differ greatly."
    caveats = [_choice_in_words(layout.view, view)] if is_choice else []
    subject = "each replication's interval"
    return Plot("zip_plot", grid, subject, key, canvas, panels, Loop([]), context, caveats=caveats)


def _worst_coverage(view: View) -> Layout:
    """All methods in the scenarios where one covers least. With many methods, just the worst cells."""
    room, methods = RULES.room["panels"], len(view.present("variant"))
    group = view.ranks([*view.factors, "estimand"]) if methods <= room else np.arange(len(view))
    lowest = np.full(group.max() + 1, np.inf)
    np.minimum.at(lowest, group, view.values("coverage"))
    order = np.argsort(lowest, kind="stable")
    worst = view.take(np.isin(group, order[np.cumsum(np.bincount(group)[order]) <= room]))
    names = methods_last(worst, [name for name in worst.unplaced([]) if len(worst.shown_codes(name)) > 1])
    return Layout(worst, {"color": [], "panels": names}, view.grids.measure("coverage"))


def _choice_in_words(shown: View, whole: View) -> str:
    count = f"Shows {len(shown)} of {len(whole):,} cells"
    if not 1 < len(whole.present("variant")) <= RULES.room["panels"]:
        return f"{count}, those with the lowest coverage."
    return f"{count}: all the methods, where one of them has the lowest coverage."


def _centiles(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Ranks each cell's intervals, less the truth, so that the misses are on top.

    An interval ranks by the distance of its middle from the truth, in half-widths. A one-sided one has no
    middle, so it is given the cell's median distance from a limit to the truth as its half-width.
    """
    centiles = np.full(lower.shape, np.nan)
    for row, low, high in zip(centiles, lower, upper, strict=True):
        is_given = ~np.isnan(low) & ~np.isnan(high)
        low, high = low[is_given], high[is_given]
        beyond = np.maximum(low, -high)  # how far the truth lies outside; negative inside
        finite = np.abs(beyond[np.isfinite(beyond)])
        with np.errstate(all="ignore"):
            half_width = np.where(
                np.isfinite(high - low), (high - low) / 2, np.median(finite) if finite.size else 1
            )
            distance = np.where(low > high, np.inf, np.nan_to_num(beyond / half_width))
        order = np.lexsort([distance, (beyond > 0) | (low > high)])
        row[np.flatnonzero(is_given)[order]] = 100 * (np.arange(len(order)) + 0.5) / max(1, len(order))
    return centiles


def _scale(lower: np.ndarray, upper: np.ndarray) -> tuple[float, float]:
    """How far a panel's axis reaches on each side of the truth, and how far it is linear."""
    limits = np.abs([lower, upper])
    is_usable = np.isfinite(limits) & (limits > 0)
    if not is_usable.any():
        return 1, 1
    reach = rounded_literal(
        1.3 * np.quantile(limits[is_usable], 0.99), 2
    )  # a few wild ones should not set it
    of_misses = limits[is_usable & ((lower > 0) | (upper < 0))]
    typical = np.quantile(of_misses, 0.75) if of_misses.size else np.median(limits[is_usable])
    return reach, rounded_literal(typical, 1) if reach > _WIDEST_LINEAR * typical else reach


KINDS = [Kind("zip", plan, "coverage", keys=("panels", "limits"))]
