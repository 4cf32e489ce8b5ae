"""How much of a measure's variation each factor, the method and their interactions explain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy  # it loads scipy.sparse only when that is first used

from simstudy.results.best import fold_sums, methods_of, winners
from simstudy.results.contrasts.paired import Contrasts
from simstudy.results.own_measures import RESAMPLES
from simstudy.results.picking import pick, pick_scenarios
from simstudy.results.replications import TILES_A_LOAD, slabs
from simstudy.results.summary import is_in_design
from simstudy.results.tuning import TuningRule
from simstudy.study.errors import StudyError

# In a table of scenarios, a numeric factor with more levels than this enters as a cubic in its ranks.
_MOST_LEVELS, _DEGREE = 10, 3


class _Term(NamedTuple):
    name: str
    columns: scipy.sparse.csr_array


def effects(
    contrasts: Contrasts, rule: TuningRule, best: bool, log: bool, where: Mapping[str, Any]
) -> pd.DataFrame:
    summary, axes = contrasts.summary, contrasts.axes
    picked = pick(summary, where)
    scenarios = np.array(
        pick_scenarios(axes, {x: keys for x, keys in where.items() if x in axes.coordinates}), int
    )
    variants, columns = (picked.get(dim, np.arange(summary.sizes[dim])) for dim in ("variant", "estimand"))
    groups = methods_of([axes.methods[variant] if best else str(variant) for variant in variants])
    found = winners(summary, rule, [variants[own] for own in groups.values()])
    rows = np.array(axes.cells)[scenarios]
    variant, is_chosen = (x.reshape(-1, *x.shape[-2:])[rows] for x in found)
    frames, is_cell = {}, is_in_design(summary).ravel()
    for column in columns:
        fits = rows[:, None] * summary.sizes["variant"] + variant[..., column]
        cells = fits * summary.sizes["estimand"] + column
        is_wanted = is_chosen[..., column] & is_cell[cells]
        is_used = is_wanted & np.isfinite(contrasts.values[cells]) & np.isfinite(contrasts.mcse[cells])
        if is_used.sum() > 1:
            row, method = np.nonzero(is_used)
            frame = _decomposed(
                contrasts, cells[is_used], list(_terms(contrasts, scenarios[row], method)), log
            )
            frames[str(summary.estimand.values[column])] = frame.assign(cells=len(row))
    if not frames:
        raise StudyError(f"effects needs {contrasts.measure} and its error in two or more cells")
    frame = pd.concat(frames, names=["estimand", "term"]).reset_index("estimand")
    frame.attrs = {"measure": contrasts.measure, "partial": bool(summary.attrs["partial"])}
    return frame


def _terms(contrasts: Contrasts, scenarios: np.ndarray, methods: np.ndarray) -> Iterator[_Term]:
    axes, main = contrasts.axes, []
    for name, codes in axes.codes.items():
        levels = axes.scenario_levels[name][scenarios]
        if axes.is_list and name == axes.dims[0]:
            continue  # it only names the scenarios
        if axes.is_list and levels.dtype.kind in "if" and len(np.unique(levels)) > _MOST_LEVELS:
            ranks = 2 * pd.Series(levels).rank(pct=True).to_numpy() - 1
            main.append(_Term(name, scipy.sparse.csr_array(np.polynomial.legendre.legvander(ranks, _DEGREE))))
        else:
            main.append(_Term(name, _indicators(codes[scenarios])))
    main = [term for term in (*main, _Term("method", _indicators(methods))) if term.columns.shape[1] > 1]
    yield from main
    for first, second in combinations(main, 2):
        yield _Term(f"{first.name}:{second.name}", _products(first.columns, second.columns))


def _indicators(codes: np.ndarray) -> scipy.sparse.csr_array:
    return scipy.sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), pd.factorize(codes)[0])))


def _products(first: scipy.sparse.csr_array, second: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """Each column of one times each column of the other, where that is not 0 throughout."""
    a, b = (
        pd.DataFrame({"row": x.row, "column": x.col, "value": x.data})
        for x in (first.tocoo(), second.tocoo())
    )
    both = a.merge(b, on="row")
    columns = pd.factorize(both.column_x.astype(np.int64) * second.shape[1] + both.column_y)[0]
    return scipy.sparse.csr_array((both.value_x * both.value_y, (both.row, columns)))


def _decomposed(contrasts: Contrasts, cells: np.ndarray, terms: list[_Term], log: bool) -> pd.DataFrame:
    """Sequential sums of squares: each term gets what it adds to those before it."""
    values, noise = contrasts.values[cells], _noise(contrasts, cells)
    if log:
        if (values <= 0).any():
            raise StudyError(
                f"log=True needs positive values, but {contrasts.measure} is {values.min():g} in a cell"
            )
        values, noise = np.log(values), noise / values[:, None]
    # The first column is the measure. The others are noise, which is split up in the same way.
    centred = np.column_stack([values, noise])
    centred -= centred.mean(axis=0)
    rest, parts = centred, {}
    for count, term in enumerate(terms, start=1):
        explained = _projected(
            scipy.sparse.hstack([each.columns for each in terms[:count]], format="csr"), rest
        )
        parts[term.name], rest = _shares(explained, centred), rest - explained
    parts |= {"residual": _shares(rest, centred), "total": _shares(centred, centred)}
    return pd.DataFrame.from_dict(parts, orient="index", columns=["share", "share_mcse", "noise"])


def _shares(part: np.ndarray, whole: np.ndarray) -> tuple[float, float, float]:
    """A part's share of the variation, its error by the delta method, and how much of it is noise."""
    with np.errstate(all="ignore"):
        total = whole[:, 0] @ whole[:, 0]
        share = part[:, 0] @ part[:, 0] / total
        gradient = 2 * (part[:, 0] - share * whole[:, 0]) / total
        mcse = np.linalg.norm(gradient @ whole[:, 1:])
        return tuple(np.round([share, mcse, (part[:, 1:] ** 2).sum() / total], 12))


def _noise(contrasts: Contrasts, cells: np.ndarray) -> np.ndarray:
    """Columns whose outer products add up to the covariance of the cells' Monte Carlo errors.

    They are the influences, summed in folds of replications. That takes memory in proportion to the cells,
    where the covariance itself would take their square.
    """
    noise, rows_of = np.zeros((len(cells), RESAMPLES)), defaultdict(list)
    for row, scenario in enumerate(contrasts.scenarios_of(cells).tolist()):
        rows_of[scenario].append(row)
    for scenario, rows in rows_of.items():
        for some in slabs(len(rows), contrasts.axes.manifest.reps[scenario], TILES_A_LOAD):
            for influence in contrasts.influences(cells[rows[some]]).values():
                noise[rows[some]] += fold_sums(influence, RESAMPLES)
    norm = np.linalg.norm(noise, axis=1)
    return noise * np.divide(contrasts.mcse[cells], norm, out=np.zeros(len(cells)), where=norm > 0)[:, None]


def _projected(design: scipy.sparse.csr_array, targets: np.ndarray) -> np.ndarray:
    """The least-squares fit to each column of ``targets``, by conjugate gradients.

    In a balanced design the first step is exact. SciPy's solvers take one column at a time.
    """
    design = design @ scipy.sparse.diags_array(1 / np.sqrt(design.multiply(design).sum(axis=0)))
    residual, tolerance = targets.copy(), 1e-20 * (targets**2).sum(axis=0)
    direction = gradient = design.T @ residual
    size = (gradient**2).sum(axis=0)
    for _ in range(10 * design.shape[1]):
        if not (is_open := size > tolerance).any():
            break
        move = design @ direction
        residual -= move * np.divide(size, (move**2).sum(axis=0), out=np.zeros_like(size), where=is_open)
        gradient = design.T @ residual
        size, earlier_size = (gradient**2).sum(axis=0), size
        direction = gradient + direction * np.divide(
            size, earlier_size, out=np.zeros_like(size), where=is_open
        )
    return targets - residual
