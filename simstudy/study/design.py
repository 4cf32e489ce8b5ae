"""Expands factors into scenarios."""

import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.study.errors import StudyError, require_known
from simstudy.study.levels import Key, Level, identity, read_levels
from simstudy.study.limits import require_within_limit
from simstudy.study.names import require_usable_name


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


def cross(grid: Mapping[str, Sequence[Level]], limit: str) -> list[Setting]:
    require_within_limit(limit, math.prod(map(len, grid.values())))
    return [Setting(dict(zip(grid, levels, strict=True))) for levels in itertools.product(*grid.values())]


def distinct(keys: Iterable[Key]) -> list[Key]:
    """Each level once, as first written."""
    first: dict[str, Key] = {}
    for key in keys:
        first.setdefault(identity(key), key)
    return list(first.values())


def factor_grids(factors: Any) -> list[Mapping[str, Any]]:
    grids = list(factors) if isinstance(factors, list | tuple) else [{} if factors is None else factors]
    if not grids:
        raise StudyError("factors is an empty list; give at least one grid")
    for grid in grids:
        if not isinstance(grid, Mapping):
            raise StudyError(f"factors must map names to levels, or be a list of such grids, not {grid!r}")
        for name in grid:
            require_usable_name("factor", name)
    return grids


def expand(grids: Sequence[Mapping[str, Any]], defaults: Mapping[str, Any]) -> tuple[Setting, ...]:
    """The scenarios of all grids. A factor that one grid leaves out takes the DGP's default there."""
    names = list(dict.fromkeys(str(name) for grid in grids for name in grid))
    scenarios: dict[str, Setting] = {}
    for grid in grids:
        if absent := [name for name in names if name not in grid and name not in defaults]:
            raise StudyError(f"one grid lacks the factor {absent[0]!r}, and the DGP has no default for it")
        given = {name: grid[name] if name in grid else [defaults[name]] for name in names}
        levels = {name: read_levels(f"factors.{name}", values) for name, values in given.items()}
        for scenario in cross(levels, "scenarios"):
            earlier = scenarios.setdefault(scenario.identity, scenario)
            for name, level in scenario.levels.items():
                if not level.is_plain and level.value is not earlier.levels[name].value:
                    raise StudyError(f"the scenario {scenario.label} is in two grids; keep one")
        require_within_limit("scenarios", len(scenarios))
    return tuple(scenarios.values())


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
