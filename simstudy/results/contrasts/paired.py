"""The Monte Carlo errors of contrasts between cells, paired where the cells share their data."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import xarray as xr

from simstudy.results.axes import Axes
from simstudy.results.catalogue import record_of
from simstudy.results.contrasts.null_scenarios import adjusted_power_in, null_scenarios
from simstudy.results.own_measures import OwnMeasures
from simstudy.results.replications import TILES_A_LOAD, Replications, slabs
from simstudy.results.slabs import Options, Slab, cells_of, slabs_of
from simstudy.store.manifest import Point

# Influences by the streams that they come from, each (cells, replications). Streams are independent.
ByStream = dict[Hashable, np.ndarray]


class CellKey(NamedTuple):
    """A cell of the summary: its indices along the dimensions before ``variant``, and its two labels."""

    position: tuple[int, ...]
    variant: str
    estimand: str


@dataclass(frozen=True)
class Contrasts:
    """Errors of weighted sums of one measure. A cell is given by its position in the flattened summary."""

    replications: Replications
    own_measures: OwnMeasures
    summary: xr.Dataset
    options: Options
    measure: str

    @cached_property
    def axes(self) -> Axes:
        return Axes(self.replications.manifest)

    @cached_property
    def values(self) -> np.ndarray:
        return self.summary[self.measure].values.ravel()

    @cached_property
    def mcse(self) -> np.ndarray:
        return self.summary[f"{self.measure}_mcse"].values.ravel()

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        return self.summary.n_ok.shape

    @cached_property
    def _positions(self) -> list[dict[str, int]]:
        """Of each variant's label, and of each estimand's."""
        labels = (self.summary[dim].values.tolist() for dim in ("variant", "estimand"))
        return [{label: index for index, label in enumerate(own)} for own in labels]

    def cells(self, keys: Sequence[CellKey]) -> np.ndarray:
        shape, (variants, estimands) = self._shape, self._positions
        indices = [(*key.position, variants[key.variant], estimands[key.estimand]) for key in keys]
        return np.asarray(
            np.ravel_multi_index(tuple(np.array(indices, int).reshape(-1, len(shape)).T), shape)
        )

    def scenarios_of(self, cells: np.ndarray) -> np.ndarray:
        *_, variants, estimands = self._shape
        return self.axes.scenario_at.ravel()[cells // (variants * estimands)]

    def errors(self, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Of each row's sum of weight × value. ``weights`` broadcasts to ``cells``, as (rows, terms)."""
        return self.errors_by_weights(cells, [weights])[0]

    def errors_by_weights(self, cells: np.ndarray, each_weights: Sequence[np.ndarray]) -> np.ndarray:
        """As `errors`, for several sets of weights at the cost of one."""
        weights = np.stack([np.broadcast_to(each, cells.shape) for each in each_weights])
        errors = np.sqrt(
            ((weights * self.mcse[cells]) ** 2).sum(axis=-1)
        )  # right where no streams are shared
        rows_by_scenarios = defaultdict(list)
        has_error = np.isfinite(self.mcse[cells]).all(axis=-1)
        for row, scenarios in zip(
            np.flatnonzero(has_error), self.scenarios_of(cells[has_error]).tolist(), strict=True
        ):
            rows_by_scenarios[tuple(scenarios)].append(row)
        for scenarios, rows in rows_by_scenarios.items():
            streams = [stream for scenario in scenarios for stream in self._streams_behind(scenario)]
            if len(set(streams)) < len(streams):
                reps = max(self.replications.manifest.reps[scenario] for scenario in scenarios)
                for some in slabs(len(rows), reps * len(weights), TILES_A_LOAD):
                    errors[:, rows[some]] = self._paired_errors(cells[rows[some]], weights[:, rows[some]])
        return errors

    def _paired_errors(self, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
        totals: ByStream = {}
        for term in range(cells.shape[1]):
            for stream, influence in self.influences(cells[:, term]).items():
                totals[stream] = _padded_sum(totals.get(stream), weights[..., term, None] * influence)
        errors = np.sqrt(sum(np.vecdot(total, total) for total in totals.values()))
        # Where the terms cancel exactly, what is left is rounding.
        return np.where(errors < 1e-12 * np.abs(weights * self.mcse[cells]).sum(axis=-1), 0, errors)

    def influences(self, cells: np.ndarray) -> ByStream:
        """What each replication adds to the errors of these cells, which lie in one scenario.

        A cell's squared influences add up to its squared Monte Carlo error.
        """
        distinct, position = np.unique(cells, return_inverse=True)
        found: ByStream = {}
        for rows, stream, influence in self._unscaled_influences(distinct):
            spread = np.zeros((len(distinct), influence.shape[-1])) if stream not in found else found[stream]
            spread[rows] += np.nan_to_num(influence)
            found[stream] = spread
        norm = np.sqrt(sum(np.vecdot(influence, influence) for influence in found.values()))
        scale = np.divide(self.mcse[distinct], norm, out=np.zeros(len(distinct)), where=norm > 0)
        return {stream: (influence * scale[:, None])[position] for stream, influence in found.items()}

    def _unscaled_influences(self, cells: np.ndarray) -> Iterator[tuple[slice, Hashable, np.ndarray]]:
        """``cells`` are in increasing order, so each variant's lie together."""
        manifest, scenario = self.replications.manifest, int(self.scenarios_of(cells[:1])[0])
        stream = self.axes.streams[scenario]
        if self.measure in manifest.measures:
            resampled = self.own_measures.resampled(self.measure, self.options)
            influence = resampled.influence[np.searchsorted(resampled.cells, cells)]
            yield slice(None), (stream, manifest.reps[scenario]), influence
            return
        variants, columns = np.unravel_index(cells, (self.axes.scenario_at.size, *self._shape[-2:]))[1:]
        starts = [*np.unique(variants, return_index=True)[1], len(cells)]
        for rows in map(slice, starts, starts[1:]):
            estimator, point = self.axes.point_of(scenario, variants[rows.start])
            labels = tuple(self.replications.all_labels[column] for column in columns[rows])
            if self.measure != "adjusted_power":
                yield rows, stream, self._influence_by_formula(scenario, estimator, point, labels)
                continue
            null = self._null_scenarios[scenario]
            found = adjusted_power_in(
                self.replications, (scenario, null), estimator, [point], labels, self.options
            )
            if self.axes.streams[null] == stream:
                yield rows, stream, _padded_sum(found.influence[0], found.null_influence[0])
            else:
                yield rows, stream, found.influence[0]
                yield rows, self.axes.streams[null], found.null_influence[0]

    def _influence_by_formula(
        self, scenario: int, estimator: str, point: Point, labels: tuple[str, ...]
    ) -> np.ndarray:
        draws = self._slab(scenario, labels).read(estimator, [point])
        formula = record_of(self.replications.manifest, self.measure).formula
        assert formula is not None
        (measured,) = cells_of([lambda: draws], self.options.level).measure([formula])
        assert measured.influence is not None
        with np.errstate(all="ignore"):
            return np.broadcast_to(measured.influence(), draws.shape)[0]

    @cached_property
    def _slab(self) -> Callable[[int, tuple[str, ...]], Slab]:
        """The latest are kept, as one may have read every variant to find the common replications."""
        replications, options = self.replications, self.options
        needs_reference = "reference" in record_of(replications.manifest, self.measure).needs

        @lru_cache(maxsize=2)
        def reference_points(scenario: int) -> Mapping[str, Point] | None:
            return slabs_of(replications, scenario, replications.labels[scenario], options)[
                0
            ].reference_points

        @lru_cache(maxsize=2)
        def slab(scenario: int, labels: tuple[str, ...]) -> Slab:
            return Slab(
                replications,
                scenario,
                labels,
                options,
                reference_points(scenario) if needs_reference else None,
            )

        return slab

    @cached_property
    def _null_scenarios(self) -> list[int]:
        return null_scenarios(self.replications.manifest, self.options.null_scenario)

    def _streams_behind(self, scenario: int) -> set[int]:
        null = self._null_scenarios[scenario] if self.measure == "adjusted_power" else scenario
        return {self.axes.streams[scenario], self.axes.streams[null]}


def _padded_sum(first: np.ndarray | None, second: np.ndarray) -> np.ndarray:
    """Scenarios that share streams may have stopped at different counts."""
    if first is None:
        return second
    shorter, longer = sorted((first, second), key=lambda x: x.shape[-1])
    total = longer.copy()
    total[..., : shorter.shape[-1]] += shorter
    return total
