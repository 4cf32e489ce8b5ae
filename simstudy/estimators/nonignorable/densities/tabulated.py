"""A family that reads its densities from a table, for laws that are cheap only a whole row at a time.

The table has a column for each row of the data and each y. A column holds the six numbers of a ``Density``,
and then y. In place of a row's eta and its known number, the family takes the row's first column and its
number of columns.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators.nonignorable.densities.elementary import inlined
from simstudy.estimators.nonignorable.densities.families import POISSON, Constants, Density, Triple


@inlined
def _density(y: float, tabulated: Any, first_column: float, count: float, constants: Constants) -> Density:
    return tabulated


@inlined
def _grid(
    first_column: float, count: float, constants: Constants, alpha: float, u: float, spacing: float
) -> Triple:
    return first_column, 1.0, count


@inlined
def _node(q: int, start: float, step: float, count: float, table: Array) -> tuple[float, Density, float]:
    k = np.uint64(int(start) + q)
    return table[6, k], (table[0, k], table[1, k], table[2, k], table[3, k], table[4, k], table[5, k]), 0.0


TABULATED = replace(POISSON, name="tabulated", density=_density, grid=_grid, node=_node)
