"""The scales, limits and ticks of a figure's axes, chosen from the values that it draws."""

import math
from dataclasses import dataclass, field

import numpy as np

from simstudy.report.figures.canvas import text_width
from simstudy.report.figures.script_grid import ScriptGrid
from simstudy.report.figures.source_code import rounded_literal
from simstudy.report.requests import Request
from simstudy.study.errors import StudyError

Limits = tuple[float | None, float | None]
# Lines are flattened on an axis that is this many times as long as they need.
_FLATTEST = 4


@dataclass(frozen=True)
class LogTicks:
    """Ticks at ``multiples`` of the powers of ten, written as plain numbers in one ``notation``."""

    multiples: tuple[int, ...]
    notation: str


def log_ticks(lows: np.ndarray, highs: np.ndarray, most: float = 9) -> LogTicks:
    """For axes that run from each of ``lows`` to its entry of ``highs``, with room for ``most`` ticks."""
    decades = np.log10(highs / lows)
    choices = [(1, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)]
    # The widest axis should not be crowded, unless the narrowest would then have no ticks.
    fitting = [own for own in choices if len(own) * decades.max() <= 0.75 * most] or choices[-1:]
    enough = [own for own in choices if len(own) * decades.min() >= 1.5 and len(own) * decades.max() <= most]
    multiples = max([fitting[0], *enough[-1:]], key=len)
    if multiples == (1,) and decades.min() < 1.5 and decades.max() < 6:
        multiples = (1, 3)
    if lows.min() >= 1e-4 and highs.max() < 1e6:
        return LogTicks(multiples, "{x:g}")
    return LogTicks(multiples, "{x:.0e}" if decades.min() > 0.5 else "{x:.1e}")


@dataclass(frozen=True)
class ValueAxis:
    """The axis along which a measure is drawn.

    Attributes
    ----------
    log
        None if the axis is linear.
    ideal
        Where to draw a line for a perfect method.
    limits
        Of all panels. An end that is None follows the values.
    bottoms
        The lower limit of each panel, if they have their own.
    hides_values
        Whether some values have no place on it.
    shortest
        The range of the panel that has the least.
    """

    label: str
    log: LogTicks | None
    is_shared: bool
    ideal: float | None
    limits: Limits = (None, None)
    bottoms: list[float | None] = field(default_factory=list)
    hides_values: bool = False
    shortest: float = 0.0


def wants_log(request: Request, axis: str) -> bool | None:
    """None where the request leaves it open."""
    return axis in request.log if request.log else None


def value_label(grid: ScriptGrid) -> str:
    view, measure = grid.view, grid.layout.measure
    if measure.name in view.request.labels:
        return view.request.labels[measure.name]
    if measure.ratio_of:
        symbol, own = "Var" if measure.ratio_of == "variance" else "MSE", view.shown_levels("estimator")
        of_own = f"({view.label(own[0])})" if len(own) == 1 else ""
        return f"{symbol}({view.label(view.grid.attrs['reference'])}) / {symbol}{of_own}"
    if measure.name == "mean_estimate" and view.has_only_losses and len(view.present("estimand")) > 1:
        return "mean"
    is_a_kinds_own = measure != view.grids.measure(measure.name)
    return measure.label if is_a_kinds_own else view.measure_label(measure.name)


def value_axis(grid: ScriptGrid, is_log: bool | None = None, has_bars: bool = True) -> ValueAxis:
    """``is_log`` is the kind's default. Without one, the axis is logarithmic if sizes vary widely."""
    request, measure = grid.view.request, grid.layout.measure
    values = grid.drawn(measure.name).reshape(grid.count("panels"), -1)
    margins = 1.96 * grid.drawn(f"{measure.name}_mcse").reshape(values.shape) if has_bars else 0 * values
    by_panel = [finite for own in values if len(finite := own[np.isfinite(own)])]
    if not by_panel:
        raise StudyError(f"the cells to be shown have no {measure.name}, or nearly all their fits failed")
    is_positive = min(own.min() for own in by_panel) > 0
    has_unlike_panels = grid.view.has_only_losses and len(grid.view.present("estimand")) > 1
    if request.log:
        is_log = wants_log(request, "y")
    elif is_log is None:
        # Different losses have nothing in common, so each must call for logarithms itself.
        deciding = min if has_unlike_panels else max
        is_wide = is_positive and deciding(own.max() / own.min() for own in by_panel) > 20
        is_log = is_wide and _suits_log(grid)
    heights = [np.abs(own).max() for own in by_panel]
    are_alike = max(heights) <= 4 * min(heights) and not has_unlike_panels
    ideal = measure.ideal_at(grid.view.grid.attrs["level"])
    own_spans = _spans(values, margins, ideal)
    (shared_span,) = _spans(values.reshape(1, -1), margins.reshape(1, -1), ideal)
    if measure.is_share:  # one scale for all, unless it would flatten the lines of half the panels
        are_alike = np.mean(own_spans < shared_span / _FLATTEST) < 0.5
    is_shared = bool(request.limits or are_alike)
    if ideal is not None:
        ideal = None if is_log and ideal == 0 else rounded_literal(ideal, 10)

    log, bottoms = None, list[float | None]()
    limits = _limits_of_a_share(values, margins) if measure.is_share and is_shared else (None, None)
    if is_log:
        if is_shared:
            values, margins = values.reshape(1, -1), margins.reshape(1, -1)
        log, bottoms = _log_axis(grid, values, margins)
        limits, bottoms = ((bottoms[0], None), []) if is_shared else ((None, None), bottoms)
    shortest = shared_span if is_shared else own_spans.min()
    if request.limits:
        shortest = request.limits[1] - request.limits[0]
        limits = rounded_literal(request.limits[0], 15), rounded_literal(request.limits[1], 15)
    hides_values = bool(np.isinf(values).any() or (is_log and not is_positive))
    return ValueAxis(
        value_label(grid),
        log,
        is_shared,
        ideal,
        limits,
        bottoms if any(bottoms) else [],
        hides_values,
        shortest,
    )


def _spans(values: np.ndarray, margins: np.ndarray, ideal: float | None) -> np.ndarray:
    """The range that each row's bars and the ideal take up. Rows without values are left out."""
    found = []
    for own, margin in zip(values, np.nan_to_num(margins, posinf=0), strict=True):
        if (is_drawn := np.isfinite(own)).any():
            ends = np.r_[(own - margin)[is_drawn], (own + margin)[is_drawn], [] if ideal is None else ideal]
            found.append(np.ptp(ends))
    return np.array(found)


def _suits_log(grid: ScriptGrid) -> bool:
    view, measure = grid.view, grid.layout.measure
    is_of_losses = measure.name == "mean_estimate" and view.has_only_losses
    return measure.is_positive or is_of_losses


def _limits_of_a_share(values: np.ndarray, margins: np.ndarray) -> Limits:
    """Bars that reach beyond 0 or 1 are cut off."""
    low = -0.01 if (values - margins < -0.01).any() else None
    high = 1.01 if (values + margins > 1.01).any() else None
    return low, high


def _log_axis(
    grid: ScriptGrid, values: np.ndarray, margins: np.ndarray
) -> tuple[LogTicks, list[float | None]]:
    """The ticks, and each axis's lower limit where a bar that nears 0 would otherwise set the scale."""
    lows, highs, bottoms = [], [], list[float | None]()
    for own, margin in zip(values, np.nan_to_num(margins, posinf=0), strict=True):
        is_drawn = np.isfinite(own) & (own > 0)
        if not is_drawn.any():
            bottoms.append(None)
            continue
        low, floor = (own - margin)[is_drawn].min(), own[is_drawn].min() / 3
        bottoms.append(rounded_literal(floor, 2) if low < floor else None)
        lows.append(max(low, floor))
        highs.append((own + margin)[is_drawn].max())
    limits = grid.view.request.limits
    if not lows or (limits and limits[0] <= 0):
        raise StudyError(f"a logarithmic axis needs positive limits and values of {grid.measure}")
    if limits:
        lows, highs = limits[:1], limits[1:]
    return log_ticks(np.array(lows), np.array(highs)), bottoms


@dataclass(frozen=True)
class NumberAxis:
    """The x axis, where it has the levels of a factor or of a tuning parameter.

    Attributes
    ----------
    ticks
        The levels themselves, or every other one, if their labels have room.
    spacing
        The distances between neighbouring levels, in logs if the axis is logarithmic.
    """

    log: LogTicks | None
    ticks: list[float]
    is_whole: bool
    spacing: np.ndarray


def number_axis(levels: list[float], is_log: bool | None, room: float) -> NumberAxis:
    """``levels`` rise. ``room`` is the axis's length in inches."""
    x, gaps = np.array(levels, float), np.diff(levels)
    is_whole = bool((x == x.round()).all())
    if len(x) < 2:
        return NumberAxis(None, levels, is_whole, gaps)
    if is_log is None:
        is_log = x[-1] >= 8 * x[0] and gaps[-1] >= 3 * gaps[0]
    is_log = bool(is_log and x[0] > 0)
    spacing = np.diff(np.log(x)) if is_log else gaps
    label = text_width(f"{level:g} " for level in x[[0, 1, -2, -1]])
    step = math.ceil(label * spacing.sum() / room / spacing.min())
    has_room = step <= 2 and len(x) <= 10 and (len(x) - 1) % step == 0
    return NumberAxis(
        log_ticks(x[:1], x[-1:], room / label) if is_log else None,
        levels[::step] if has_room else [],
        is_whole,
        spacing,
    )


def side_by_side(count: int, step: float) -> list[float]:
    """Offsets of marks that would otherwise hide each other, centred on 0."""
    return [rounded_literal(step * (index - (count - 1) / 2)) for index in range(count)]
