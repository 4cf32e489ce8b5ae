"""Finds the best method in each scenario, and those that a paired comparison cannot tell from it."""

from statistics import NormalDist

import numpy as np
import pandas as pd

from simstudy.report.sources import summary_options
from simstudy.report.tables.choosing import is_wild, null_values
from simstudy.report.view import View
from simstudy.results.contrasts.null_scenarios import null_levels
from simstudy.results.contrasts.paired import CellKey
from simstudy.study.notices import tell

# The chance that the truly best method is not in bold.
_RISK = 0.025


def best_of(view: View, measure: str, key: str) -> tuple[np.ndarray, str]:
    """Which cells are bold, and in words what is best. ``key`` names the measure in the request."""
    none = np.zeros(len(view), bool), ""
    if view.request.style.bold is None or (rule := _rule(view, measure, key)) is None:
        return none
    target, words = rule
    values = view.values(measure)
    # The lowest value is the nearest to -inf, so each rule is a distance, up to a constant.
    side = np.where(np.isinf(target), -np.sign(target), np.sign(values - target))
    distance = side * (values - np.where(np.isinf(target), 0, target))
    entrants = np.flatnonzero(~np.isnan(distance) & (view.values("n_stopped") == 0))
    contests = pd.Series(distance[entrants], entrants).groupby(
        view.ranks([*view.factors, "estimand"])[entrants]
    )
    rivals = contests.transform("size").to_numpy() - 1
    if not rivals.any():
        return none
    leaders = contests.transform("idxmin").to_numpy(int)[rivals > 0]
    entrants, rivals = entrants[rivals > 0], rivals[rivals > 0]
    gap = distance[entrants] - distance[leaders]
    is_bold = np.zeros(len(view), bool)
    is_bold[entrants] = gap == 0
    if not view.request.style.ties:
        return is_bold, words
    limits = {count: -NormalDist().inv_cdf(_RISK / count) for count in set(rivals.tolist())}
    errors = _errors_of_gaps(view, measure, entrants, leaders, side[entrants] * side[leaders] < 0)
    errors[is_wild(view, measure)[entrants]] = 0  # so large an error would tie with anything
    is_bold[entrants] |= gap <= errors * [limits[count] for count in rivals.tolist()]
    return is_bold, words


def _rule(view: View, measure: str, key: str) -> tuple[np.ndarray, str] | None:
    """The ideal value in each cell, and the rule in words. None where no value is better than another."""
    record, level = view.grids.measure(measure), view.grid.attrs["level"]
    asked = (view.request.style.bold or {}).get(key)
    best: str | float | None
    if asked is not None:
        best = asked
    elif key != measure:  # the mean of a loss
        best = _best_of_loss(view, key)
    elif record.better == "nearer":
        best = record.ideal_at(level)
    else:
        best = record.better
    if best is None or best == "none" or measure == "mse_crossfit":
        return None
    scale = view.request.style.scale_of(key)
    if not isinstance(best, str):
        return np.full(len(view), best), f"nearest {best * scale:.6g}"
    if best == "lower":
        return np.full(len(view), -np.inf), "lowest"
    is_null = _is_under_the_null(view)
    if asked is not None or record.level_of != "tests" or not is_null.any():
        return np.full(len(view), np.inf), "highest"
    words = f"nearest {(1 - level) * scale:.6g}"
    return np.where(
        is_null, 1 - level, np.inf
    ), words if is_null.all() else f"highest, or under the null {words}"


def _is_under_the_null(view: View) -> np.ndarray:
    """A test without a truth has only the null scenario to show that."""
    is_null = view.values("truth") == null_values(view)
    manifest = view.grids.manifest
    if given := view.request.null_scenario or manifest.null_scenario:
        null = null_levels(manifest.levels, given).items()
        is_null_scenario = np.array([null <= scenario.keys.items() for scenario in manifest.scenarios])
        is_null |= is_null_scenario[view.scenarios()] & np.isnan(view.values("truth"))
    return is_null


def _best_of_loss(view: View, loss: str) -> str | None:
    """Beside the loss that is to be small, others may be scores such as the true positive rate."""
    manifest = view.grids.manifest
    if manifest.losses == [loss] or loss in (view.request.by, manifest.best_by):
        return "lower"
    tell(f"{loss} has no bold type. For that, say what is best: bold={{{loss!r}: 'lower'}}, or 'higher'.")
    return None


def _errors_of_gaps(
    view: View, measure: str, cells: np.ndarray, leaders: np.ndarray, is_opposite: np.ndarray
) -> np.ndarray:
    """Two values on opposite sides of the ideal differ in distance by their sum, whose error is another."""
    is_rival = cells != leaders
    keys = _keys(view)
    of_difference = np.zeros(len(cells))
    of_difference[is_rival] = view.grids.difference_errors(
        measure,
        [keys[cell] for cell in cells[is_rival]],
        [keys[cell] for cell in leaders[is_rival]],
        **summary_options(view.request),
    )
    mcse = view.values(f"{measure}_mcse")
    of_sum = np.sqrt(np.maximum(2 * mcse[cells] ** 2 + 2 * mcse[leaders] ** 2 - of_difference**2, 0))
    return np.where(is_opposite, of_sum, of_difference)


def _keys(view: View) -> list[CellKey]:
    positions = [view.codes[str(dim)].tolist() for dim in view.grid.n_ok.dims[:-2]]
    variants = view.values("chosen" if view.is_at_best else "variant").tolist()
    cells = zip(variants, view.values("estimand").tolist(), *positions, strict=True)
    return [CellKey(tuple(position), variant, estimand) for variant, estimand, *position in cells]
