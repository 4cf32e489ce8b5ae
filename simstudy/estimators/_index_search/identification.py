"""Refuses covariates along which the data cannot identify a direction."""

import math

import numpy as np
from numpy.typing import NDArray

from simstudy.estimators._index_search.inputs import column_ranges
from simstudy.estimators._interface.identification import MOST_DISCRETE_VALUES
from simstudy.estimators._interface.inputs import Array, Columns
from simstudy.estimators._numerics.jit import kernel

_SCREENED_ROWS = 64  # what holds in every row holds in these, so ordinary data are cleared at little cost
_MOST_TURNS = 4  # of a column that counts as a smooth function of another
_MOST_CLUSTERS = 8  # more pin a smooth link down without overlapping


def discrete_steps(X: Array) -> Array:
    """The mean step between each column's values; 0 for a column that has many."""
    steps = np.zeros(X.shape[1])
    first_rows = np.sort(X[:_SCREENED_ROWS], axis=0)
    for j in np.flatnonzero((first_rows[1:] != first_rows[:-1]).sum(axis=0) < MOST_DISCRETE_VALUES):
        ordered = np.sort(X[:, j])
        if 0 < (count := np.count_nonzero(ordered[1:] != ordered[:-1])) < MOST_DISCRETE_VALUES:
            steps[j] = (ordered[-1] - ordered[0]) / count
    return steps


def require_identified(covariates: Columns, is_discrete: NDArray[np.bool_]) -> None:
    """Refuse an X with so few distinct rows, or along so thin a curve, that any direction fits as well."""
    X, d = covariates.values, len(is_discrete)
    if is_discrete.all() and (count := len(np.unique(_cell_codes(X)))) <= MOST_DISCRETE_VALUES + d:
        raise ValueError(
            f"the coefficient of {covariates.describe(d - 1)} is not identified, nor are the others: X has "
            f"only {count} distinct rows, and a link can take any value at each. Add a continuous column"
        )
    most_turns = np.where(is_discrete, 0, min(_MOST_TURNS, len(X) // 20))
    first_rows = X[:_SCREENED_ROWS]
    for k, order in enumerate(first_rows.T.argsort()):
        if is_discrete[k] or not _lies_on_curve(first_rows, order, most_turns):
            continue
        if _lies_on_curve(X, X[:, k].argsort(), most_turns):
            other = d - 1 if k < d - 1 else 0
            raise ValueError(
                f"{covariates.describe(other)} is a function of {covariates.describe(k)}, so its coefficient "
                "is not identified: the link can stand in for it. X needs a column that varies on its own"
            )


@kernel
def _lies_on_curve(X: Array, order: NDArray[np.intp], most_turns: NDArray[np.intp]) -> bool:
    """Whether no column turns between rising and falling more than so often, along the rows in ``order``."""
    for j in range(X.shape[1]):
        turns, last_change = 0, 0.0
        for i in range(1, len(order)):
            change = X[order[i], j] - X[order[i - 1], j]
            if change * last_change < 0:
                turns += 1
                if turns > most_turns[j]:
                    return False
            if change:
                last_change = change
    return True


def require_overlap(covariates: Columns, is_discrete: NDArray[np.bool_], index: Array) -> None:
    """Refuse a fitted index that falls into clusters, if some coefficient only moves whole clusters.

    The link may do anything between them, so any other distance would fit as well.
    """
    order = index.argsort()
    discrete = covariates.values.compress(is_discrete, axis=1).take(order, axis=0)
    starts = _cluster_starts(_cell_codes(discrete), index[order])
    if not len(starts):
        return
    changes = np.diff(discrete / column_ranges(discrete), axis=0)
    changes[starts - 1] = 0  # what is left are the changes within clusters
    sizes, combinations = np.linalg.eigh(changes.T @ changes)
    if sizes[0] < 1e-10 * max(sizes[-1], 1):
        column = np.flatnonzero(is_discrete)[np.abs(combinations[:, 0]).argmax()]
        raise ValueError(
            f"the coefficient of {covariates.describe(column)} is not identified: its groups do not overlap "
            "along the index, so any larger one fits as well. Fit the groups separately, or drop the column "
            "or a rare group's rows"
        )


def _cluster_starts(cells: Array, ordered_index: Array) -> NDArray[np.intp]:
    """The rows that follow the widest of those gaps in the index that no cell has rows on both sides of."""
    n = len(cells)
    by_cell = cells.argsort()
    first_of_cell = np.flatnonzero(np.append(True, np.diff(cells[by_cell]) != 0))
    last_row_reached = np.zeros(n, int)
    last_row_reached[np.minimum.reduceat(by_cell, first_of_cell)] = np.maximum.reduceat(
        by_cell, first_of_cell
    )
    starts = 1 + np.flatnonzero(np.maximum.accumulate(last_row_reached)[:-1] < np.arange(1, n))
    gaps = ordered_index[starts] - ordered_index[starts - 1]
    return starts[np.argsort(-gaps)[: _MOST_CLUSTERS - 1]]


@kernel
def _cell_codes(discrete: Array) -> Array:
    """One number for each row, which is the same for equal rows only. They make up a cell."""
    (n, d), ranges = discrete.shape, column_ranges(discrete)
    codes = np.zeros(n)
    for j in range(d):
        # The weights are rationally independent, so no two combinations of steps give the same sum.
        weight = math.exp(j / d) / ranges[j] if ranges[j] else 0.0
        for i in range(n):
            codes[i] += (discrete[i, j] - discrete[0, j]) * weight
    return codes
