"""Estimators over grids of tuning values."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from simstudy.study.binding import arguments_of, of_scenario
from simstudy.study.design import Setting, cross, variant_label
from simstudy.study.errors import StudyError, require_known
from simstudy.study.levels import Level, identity, read_levels
from simstudy.study.names import require_usable_name


@dataclass(frozen=True)
class Sweep:
    fit: Callable[..., Any]
    grid: Mapping[str, Any]


@dataclass(frozen=True)
class By:
    factor: str
    values: Mapping[Any, Any]
    default: Any = None


def sweep(fit: Callable[..., Any], /, **grid: Any) -> Sweep:
    """``fit`` at every combination of the tuning values: ``sweep(fit, h=[0.1, 0.2], a=[1, 2])``.

    Values are a list, a mapping of named values, :func:`by`, or a function of factors that returns a list.
    """
    return Sweep(fit, grid)


def by(factor: str, values: Mapping[Any, Any], default: Any = None) -> By:
    """Tuning values for each level of a factor: ``by("error", {"t3": [1, 2]}, default=[3, 4])``."""
    return By(factor, values, default)


def batched(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a fit that takes all wanted tuning points in one call, so that they can share work.

    Each tuning argument arrives as an array with one entry a point. The fit returns arrays whose first axis
    is the point, or a list with one ordinary return, or one exception, a point. A point's result must not
    depend on which other points were asked for.
    """

    @functools.wraps(fit)
    def all_points(*args: Any, **kwargs: Any) -> Any:
        return fit(*args, **kwargs)

    vars(all_points)["takes_all_points"] = True
    return all_points


@dataclass(frozen=True)
class Estimator:
    """A checked estimator. ``points[i]`` are its tuning points in scenario i; a plain one has one, empty."""

    name: str
    fit: Callable[..., Any]
    points: tuple[tuple[Setting, ...], ...]
    factors: tuple[str, ...]
    takes_rng: bool
    is_batched: bool

    def label(self, point: Setting) -> str:
        return variant_label(self.name, point.keys)


def read_estimator(
    name: Any, given: Any, scenarios: Sequence[Setting], constants: Mapping[str, Any]
) -> Estimator:
    if not isinstance(name, str) or not name:
        raise StudyError(f"an estimator needs a name of text, not {name!r}")
    who = f"estimator {name!r}"
    fit, grid = (given.fit, given.grid) if isinstance(given, Sweep) else (given, {})
    factors = list(scenarios[0].levels)
    arguments = arguments_of(who, fit, first="the data")
    for parameter in grid:
        require_usable_name("tuning parameter", parameter)
        if parameter in factors:
            raise StudyError(f"{who} sweeps {parameter!r}, which is also a factor; rename one")
    arguments.require_accepted(f"tuning parameter of {who}:", grid)
    arguments.require_supplied(who, [*grid, *factors, "rng"])

    is_batched = _is_batched(fit)
    if not grid and (is_batched or isinstance(given, Sweep)):
        raise StudyError(f"{who} has an empty sweep; give it at least one tuning parameter")
    columns = [_values(f"estimators.{name}.sweep.{key}", grid[key], scenarios, constants) for key in grid]
    crossed: dict[tuple[int, ...], tuple[Setting, ...]] = {}
    points = []
    for index in range(len(scenarios)):
        levels = [column[index] for column in columns]
        same = tuple(map(id, levels))
        if same not in crossed:
            crossed[same] = tuple(cross(dict(zip(grid, levels, strict=True)), "variants of one estimator"))
        points.append(crossed[same])
    # An argument with a default is never filled from a factor: that would leak the truth.
    wanted_factors = tuple(factor for factor in factors if factor in arguments.required)
    return Estimator(str(name), fit, tuple(points), wanted_factors, "rng" in arguments.names, is_batched)


def _is_batched(fit: Any) -> bool:
    if isinstance(fit, functools.partial):
        return _is_batched(fit.func)
    return getattr(fit, "takes_all_points", False)


def _values(
    where: str, given: Any, scenarios: Sequence[Setting], constants: Mapping[str, Any]
) -> list[tuple[Level, ...]]:
    """One parameter's values in each scenario."""
    factors = list(scenarios[0].levels)
    if isinstance(given, By):
        require_known(f"factor in {where}:", [given.factor], factors)
        listed = {identity(key): read_levels(f"{where}.{key}", value) for key, value in given.values.items()}
        default = None if given.default is None else read_levels(f"{where}.default", given.default)
        chosen = []
        for scenario in scenarios:
            key = scenario.levels[given.factor].key
            if (levels := listed.get(identity(key), default)) is None:
                raise StudyError(f"{where} has no values for {given.factor}={key}, and no default")
            chosen.append(levels)
        return chosen
    if callable(given):
        function = of_scenario(where, given, factors, constants)
        return [read_levels(f"{where} at {s.label}", function(s.values)) for s in scenarios]
    return [read_levels(where, given)] * len(scenarios)
