"""Matches each scenario with its null scenario, and adjusts its power by that one's critical values."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from simstudy.measures.adjusted_power import AdjustedPower, adjusted_power
from simstudy.results.axes import Axes
from simstudy.results.cells import Place
from simstudy.results.picking import matching
from simstudy.results.replications import Replications, slabs
from simstudy.results.slabs import Options, Slab, fits_of
from simstudy.results.summary import flat_cells
from simstudy.store.manifest import Manifest, Point
from simstudy.study.design import describe
from simstudy.study.errors import StudyError, require_known, unknown
from simstudy.study.levels import Key, identity


def read_null_scenario(manifest: Manifest, given: Any) -> tuple[tuple[str, Key], ...]:
    """The null's levels, which each scenario must have a counterpart at."""
    levels = tuple(null_levels(manifest.levels, given).items())
    null_scenarios(manifest, levels)
    return levels


def null_levels(levels: Mapping[str, Sequence[Key]], given: Any) -> dict[str, Key]:
    """The null's level of each factor that it names, as the study spells it."""
    if not isinstance(given, Mapping):
        raise StudyError(f"null_scenario must map factors to levels, as {{'delta': 0}}, not be {given!r:.80}")
    require_known("factor in null_scenario:", given, levels)
    null = {}
    for name, key in given.items():
        if not (found := matching(name, key, levels[name])):
            raise StudyError(
                f"the null scenario is absent: {unknown(f'level of {name}:', key, levels[name])}"
            )
        null[name] = levels[name][found[0]]
    return null


def null_scenarios(manifest: Manifest, null: Sequence[tuple[str, Key]]) -> list[int]:
    """For each scenario, the one that has the null's levels and is otherwise the same."""

    def levels_of(keys: Mapping[str, Key]) -> tuple[str, ...]:
        return tuple(identity(keys[name]) for name in manifest.levels)

    position = {levels_of(scenario.keys): index for index, scenario in enumerate(manifest.scenarios)}
    found = []
    for scenario in manifest.scenarios:
        wanted = scenario.keys | dict(null)
        if levels_of(wanted) not in position:
            raise StudyError(
                f"adjusted power at {describe(scenario.keys)} needs the null scenario {describe(wanted)}, "
                "which is absent from the design"
            )
        found.append(position[levels_of(wanted)])
    return found


def adjusted_power_in(
    replications: Replications,
    scenarios: tuple[int, int],
    estimator: str,
    points: Sequence[Point],
    labels: Sequence[str],
    options: Options,
) -> AdjustedPower:
    """``scenarios`` are a scenario and its null one. A tuning that the null one lacks has no value."""
    options = Options(options.level, common=options.common)
    draws, null_draws = (Slab(replications, x, labels, options).read(estimator, points) for x in scenarios)
    found = adjusted_power(fits_of(draws, options.level), fits_of(null_draws, options.level))
    in_null = {point.id for point in replications.manifest.estimators[estimator].points(scenarios[1])}
    found.value[[point.id not in in_null for point in points]] = np.nan
    return found


def with_adjusted_power(summary: xr.Dataset, replications: Replications, options: Options) -> xr.Dataset:
    manifest, axes = replications.manifest, Axes(replications.manifest)
    estimands = {label: index for index, label in enumerate(replications.all_labels)}
    value, mcse = np.full((2, *summary.n_ok.shape), np.nan)
    for pair in enumerate(null_scenarios(manifest, options.null_scenario)):
        scenario, null = pair
        labels, reps = replications.labels[scenario], max(manifest.reps[scenario], manifest.reps[null])
        for columns in slabs(len(labels), reps):
            for estimator, entry in manifest.estimators.items():
                for rows in slabs(len(points := entry.points(scenario)), reps * len(labels[columns])):
                    found = adjusted_power_in(
                        replications, pair, estimator, points[rows], labels[columns], options
                    )
                    cells = flat_cells(Place(scenario, estimator, rows, labels[columns]), axes, estimands)
                    value.put(cells, found.value)
                    mcse.put(cells, _error(found, is_paired=axes.streams[scenario] == axes.streams[null]))
    return summary.assign(
        adjusted_power=(summary.n_ok.dims, value), adjusted_power_mcse=(summary.n_ok.dims, mcse)
    ).assign_attrs(null_scenario=describe(dict(options.null_scenario)))


def _error(found: AdjustedPower, is_paired: bool) -> np.ndarray:
    shared = min(found.influence.shape[-1], found.null_influence.shape[-1]) if is_paired else 0
    own, null = found.influence, found.null_influence
    parts = own[..., :shared] + null[..., :shared], own[..., shared:], null[..., shared:]
    error = np.sqrt(sum(np.vecdot(part, part) for part in parts))
    # The null scenario's own adjusted power is its size, exactly: what is left is rounding.
    return np.where(np.isnan(found.value[..., 0]), np.nan, np.where(error < 1e-12, 0, error))
