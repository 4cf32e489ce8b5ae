"""Expands factors into scenarios."""

import itertools
import json
import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.study.errors import StudyError, require_known
from simstudy.study.levels import Key, Level, identity, read_levels
from simstudy.study.limits import require_within_limit
from simstudy.study.names import require_usable_name
from simstudy.study.sheets.design_table import read_design

# A netCDF variable has at most 32 dimensions, and `variant` and `estimand` are two.
_MOST_DIMENSIONS = 30
_SMALL_CROSS, _MOST_HOLES = 1000, 8


@dataclass(frozen=True)
class Setting:
    """One level of each factor (a scenario), or of each tuning parameter (a point)."""

    levels: Mapping[str, Level]

    @property
    def keys(self) -> dict[str, Key]:
        return {name: level.key for name, level in self.levels.items()}

    @property
    def values(self) -> dict[str, Any]:
        return {name: level.value for name, level in self.levels.items()}

    @property
    def label(self) -> str:
        return describe(self.keys)

    @property
    def identity(self) -> str:
        """Free of the order of the factors, and of whether a number is written as a float."""
        return json.dumps(sorted((name, identity(level.key)) for name, level in self.levels.items()))


def describe(keys: Mapping[str, Key]) -> str:
    return ", ".join(f"{name}={key}" for name, key in keys.items())


def variant_label(estimator: str, tuning: Mapping[str, Key]) -> str:
    return f"{estimator}({describe(tuning)})" if tuning else estimator


def method_label(estimator: str, tuning: Mapping[str, Key], alternatives: Collection[str]) -> str:
    """A variant's label without its tuning: a step's named alternatives are different methods."""
    return variant_label(estimator, {name: key for name, key in tuning.items() if name in alternatives})


def require_reference(name: str, methods: Mapping[str, str]) -> None:
    """``methods`` has each variant's. A reference is one variant, or one method at its best tuning."""
    own = [method for method in dict.fromkeys(methods.values()) if method.startswith(f"{name}(")]
    if own and name not in methods and name not in methods.values():
        raise StudyError(f"the reference {name!r} is several methods; name one of {', '.join(own)}")
    require_known("reference", [name], dict.fromkeys([*methods.values(), *methods]))


def cross(grid: Mapping[str, Sequence[Level]], limit: str) -> list[Setting]:
    require_within_limit(limit, math.prod(map(len, grid.values())))
    return [Setting(dict(zip(grid, levels, strict=True))) for levels in itertools.product(*grid.values())]


def distinct(keys: Iterable[Key]) -> list[Key]:
    """Each level once, as first written."""
    first: dict[str, Key] = {}
    for key in keys:
        first.setdefault(identity(key), key)
    return list(first.values())


def is_scenario_table(factors: Any) -> bool:
    """A DataFrame or the path of a CSV file, with a row a scenario."""
    return isinstance(factors, str | os.PathLike) or hasattr(factors, "columns")


def _rows_as_grids(table: Any, arguments: Sequence[str]) -> list[dict[str, list[Any]]]:
    if isinstance(table, str | os.PathLike):
        columns = read_design(table, arguments)
    elif len(set(table.columns)) < len(table.columns):
        raise StudyError(f"the table of factors has a column twice: {', '.join(map(str, table.columns))}")
    else:
        columns = {name: table[name].to_list() for name in table.columns}
    if not (count := max(map(len, columns.values()), default=0)):
        raise StudyError("the table of factors is empty; give it a column for each factor, and some rows")
    require_within_limit("scenarios", count)
    return [{name: [column[row]] for name, column in columns.items()} for row in range(count)]


def factor_grids(factors: Any, arguments: Sequence[str]) -> list[Mapping[str, Any]]:
    """``arguments`` are the DGP's."""
    if is_scenario_table(factors):
        factors = _rows_as_grids(factors, arguments)
    grids = list(factors) if isinstance(factors, list | tuple) else [{} if factors is None else factors]
    if not grids:
        raise StudyError("factors is an empty list; give at least one grid")
    for grid in grids:
        if not isinstance(grid, Mapping):
            raise StudyError(
                f"factors must map names to levels, or be a list of such grids or a DataFrame, not {grid!r}"
            )
    for name in dict.fromkeys(name for grid in grids for name in grid):
        require_usable_name("factor", name)
    return grids


def expand(
    grids: Sequence[Mapping[str, Any]], defaults: Mapping[str, Any], is_table: bool
) -> tuple[Setting, ...]:
    """The scenarios of all grids. A factor that one grid leaves out takes the DGP's default there."""
    names = list(dict.fromkeys(str(name) for grid in grids for name in grid))
    scenarios: dict[str, Setting] = {}
    for row, grid in enumerate(grids, start=1):
        if absent := [name for name in names if name not in grid and name not in defaults]:
            raise StudyError(f"one grid lacks the factor {absent[0]!r}, and the DGP has no default for it")
        given = {name: grid[name] if name in grid else [defaults[name]] for name in names}
        place = f" in row {row}" if is_table else ""
        levels = {name: read_levels(f"factors.{name}{place}", values) for name, values in given.items()}
        for scenario in cross(levels, "scenarios"):
            earlier = scenarios.setdefault(scenario.identity, scenario)
            if is_table and earlier is not scenario:
                raise StudyError(
                    f"row {row} of the table of factors repeats the scenario {scenario.label}, and would "
                    "repeat its data. Drop it, or add a column that tells the two apart"
                )
            for name, level in scenario.levels.items():
                if not level.is_plain and level.value is not earlier.levels[name].value:
                    raise StudyError(f"the scenario {scenario.label} is in two grids; keep one")
        require_within_limit("scenarios", len(scenarios))
    return tuple(scenarios.values())


def lies_along_scenarios(levels: Mapping[str, Sequence[Key]], scenarios: int, is_table: bool) -> bool:
    """Whether the result grids have the one dimension ``scenario``, rather than one for each factor.

    A list of grids keeps its factors as dimensions unless their cross is large and nearly all holes.
    """
    combinations = math.prod(map(len, levels.values()))
    return (
        is_table
        or len(levels) > _MOST_DIMENSIONS
        or combinations > max(_SMALL_CROSS, _MOST_HOLES * scenarios)
    )


def grid_positions(levels: Mapping[str, Sequence[Key]], scenarios: int, is_table: bool) -> int:
    """How many scenarios the result grids have room for, holes included."""
    return (
        scenarios
        if lies_along_scenarios(levels, scenarios, is_table)
        else math.prod(map(len, levels.values()))
    )


def as_list(wanted: Any) -> list[Any]:
    return list(wanted) if isinstance(wanted, list | tuple | np.ndarray) else [wanted]


def select(
    levels: Mapping[str, Sequence[Key]], scenarios: Sequence[Mapping[str, Key]], where: Mapping[str, Any]
) -> list[int]:
    """The scenarios with the given level, or one of the listed levels, of each named factor."""
    require_known("factor", where, levels)
    wanted = {name: {identity(key) for key in as_list(keys)} for name, keys in where.items()}
    for name, keys in wanted.items():
        require_known(f"level of {name}:", keys, map(identity, levels[name]))
    return [
        index
        for index, scenario in enumerate(scenarios)
        if all(identity(scenario[name]) in keys for name, keys in wanted.items())
    ]
