"""Finds the stored fits that could serve the present design, and where in it they belong."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from simstudy.store.chunk import MISSING, OK, TIMEOUT, Chunk, Series, Version
from simstudy.store.manifest import Manifest
from simstudy.store.store import Store

# In a point's id, the digest of an object or of a step's code.
_DIGEST = re.compile(r"#[0-9a-f]{24}")
_IN_A_STEP = re.compile(r"^in the step '\w+': ")


class Fit(NamedTuple):
    """A stored fit: that in ``row`` of a chunk, and in the replication ``rep``."""

    cell: "Cell"
    chunk: Chunk
    row: int
    rep: int

    @property
    def point_id(self) -> str:
        return list(self.chunk.layout.points)[self.row]

    @property
    def status(self) -> int:
        if not (self.chunk.layout.has_gaps or "message" in self.chunk.layout.arrays):
            return OK
        return int(self.chunk.content().arrays["status"][self.row, 0, self.rep - self.chunk.start])


@dataclass(frozen=True, eq=False)
class Cell:
    """The chunks of one series, oldest first, as fits of ``estimator`` in one of the design's scenarios.

    ``positions`` gives the place in that scenario's grid of each stored point that is still wanted. Only the
    first ``reps`` replications are wanted. The stored scores of the ``valid_losses`` are taken as they are.
    """

    estimator: str
    scenario: int
    chunks: list[Chunk]
    positions: dict[str, int]
    reps: int
    valid_losses: frozenset[str]

    def wanted_rows(self, chunk: Chunk) -> list[int]:
        return [row for point, row in chunk.layout.points.items() if point in self.positions]

    def latest(self, point_id: str, rep: int) -> Fit | None:
        """A fit that was made again replaces the earlier one, unless it ran out of time."""
        timed_out = None
        for chunk in reversed(self.chunks):
            if chunk.start <= rep < chunk.stop and point_id in chunk.layout.points:
                fit = Fit(self, chunk, chunk.layout.points[point_id], rep)
                if not chunk.layout.has_gaps or fit.status not in (MISSING, TIMEOUT):
                    return fit
                if fit.status == TIMEOUT:
                    timed_out = timed_out or fit
        return timed_out


def exception_type(message: str) -> str:
    """
    >>> exception_type("in the step 'propensity': LinAlgError: Singular matrix")
    'LinAlgError'
    """
    return _IN_A_STEP.sub("", message).partition(": ")[0]


def seconds_of(chunk: Chunk) -> float:
    """What it cost. Format 1 has only the fits' own times."""
    return chunk.seconds or float(np.nansum(chunk.content().arrays.get("seconds", 0.0)))


class StoredFits:
    """The store's series with the run's seed, by the version of the estimator that made them."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store, self._manifest = store, manifest
        scenarios = {scenario.identity: index for index, scenario in enumerate(manifest.scenarios)}
        self._series: dict[Version, dict[int, list[Series]]] = {}
        for series in store.all_series():
            by_scenario = self._series.setdefault(series.version, defaultdict(list))
            if series.seed == manifest.seed and series.scenario in scenarios:
                by_scenario[scenarios[series.scenario]].append(series)

    def versions(self) -> list[Version]:
        """Newest first."""
        return list(reversed(self._series))

    def cells(self, version: Version, estimator: str) -> list[Cell]:
        """In each scenario, the version's fits at the present levels and points. If they have been scored in
        several ways, those scored as this run would; otherwise the most numerous."""
        cells = []
        for scenario, stored, wanted in self._by_scenario(version, estimator):
            alike = [series for series in stored if series.inputs == wanted.inputs]
            chunks = (self._store.chunks(wanted) if wanted in alike else []) or self._most_numerous(alike)
            cells += self._cell(scenario, estimator, chunks, self._present_points(scenario, estimator))
        return cells

    def cells_scored_otherwise(self, version: Version, estimator: str) -> list[list[Cell]]:
        """In rounds that have at most one cell of a scenario, as one series may lack what another has."""
        by_scenario = []
        for scenario, stored, wanted in self._by_scenario(version, estimator):
            if others := [series for series in stored if series.inputs == wanted.inputs and series != wanted]:
                points = self._present_points(scenario, estimator)
                by_scenario.append(
                    [self._cell(scenario, estimator, x, points) for x in self._by_size(others)]
                )
        return _in_rounds(by_scenario)

    def cells_renamed(
        self, version: Version, estimator: str, points: Mapping[str, str], losses: Mapping[str, str]
    ) -> list[list[Cell]]:
        """Likewise in rounds. ``points`` and ``losses`` give the present id or digest for a stored one."""
        by_scenario = []
        for scenario, stored, wanted in self._by_scenario(version, estimator):
            present = self._present_points(scenario, estimator)
            positions = {old: present[new] for old, new in points.items() if new in present}
            alike = self._by_size([series for series in stored if series.inputs == wanted.inputs])
            by_scenario.append([self._cell(scenario, estimator, x, positions, 0, losses) for x in alike])
        return _in_rounds(by_scenario)

    def cells_by_label(self, version: Version, estimator: str) -> list[Cell]:
        """The newest fits with the present labels, whatever objects and steps stood behind those. They
        include the replications beyond the run's own."""
        cells = []
        for scenario, stored, wanted in self._by_scenario(version, estimator):
            others = [series for series in stored if series != wanted]
            if others:
                chunks = self._most_numerous(
                    [series for series in others if series.inputs == others[-1].inputs]
                )
            else:
                chunks = self._store.chunks(wanted)
            present = self._present_points(scenario, estimator)
            layouts = dict.fromkeys(chunk.layout for chunk in chunks)
            # The run's own series has to offer only the points that it holds under other ids.
            ids = [point for layout in layouts for point in layout.points if others or point not in present]
            newest = {_DIGEST.sub("", point): point for point in ids}
            labels = {_DIGEST.sub("", point): position for point, position in present.items()}
            positions = {newest[label]: position for label, position in labels.items() if label in newest}
            cells += self._cell(
                scenario, estimator, chunks, positions, max((x.stop for x in chunks), default=0)
            )
        return cells

    def _by_scenario(self, version: Version, estimator: str) -> Iterator[tuple[int, list[Series], Series]]:
        """The version's series in each scenario, oldest first, and the one that this run would write to."""
        for scenario, stored in self._series.get(version, {}).items():
            yield (
                scenario,
                stored,
                self._manifest.series(scenario, estimator)._replace(generation=version.generation),
            )

    def _most_numerous(self, series: list[Series]) -> list[Chunk]:
        return self._by_size(series)[0] if series else []

    def _by_size(self, series: list[Series]) -> list[list[Chunk]]:
        """The chunks of each: first the series with the most fits, and the newest among equals."""
        chunks = map(self._store.chunks, reversed(series))
        return sorted(chunks, key=lambda some: -sum(chunk.fits for chunk in some))

    def _present_points(self, scenario: int, estimator: str) -> dict[str, int]:
        return {point.id: i for i, point in enumerate(self._manifest.estimators[estimator].points(scenario))}

    def _cell(
        self,
        scenario: int,
        estimator: str,
        chunks: list[Chunk],
        positions: dict[str, int],
        reps: int = 0,
        renamed_losses: Mapping[str, str] | None = None,
    ) -> list[Cell]:
        """None if nothing in the chunks is wanted."""
        manifest, reps = self._manifest, max(reps, self._manifest.reps[scenario])
        chunks = [x for x in chunks if x.start < reps and not positions.keys().isdisjoint(x.layout.points)]
        if not chunks:
            return []
        series, digests = (
            chunks[0].series,
            zip(manifest.losses, manifest.estimators[estimator].losses, strict=True),
        )
        has_same_truth = series.truth == manifest.scenarios[scenario].truth_digest
        scored = [(renamed_losses or {}).get(digest, digest) for digest in series.losses]
        valid = frozenset(loss for loss, digest in digests if has_same_truth and digest in scored)
        return [Cell(estimator, scenario, chunks, positions, reps, valid)]


def _in_rounds(by_scenario: Sequence[Sequence[list[Cell]]]) -> list[list[Cell]]:
    """The first cell of each scenario, then the second, and so on."""
    cells = [[cell for found in own for cell in found] for own in by_scenario]
    return [[cell for cell in turn if cell is not None] for turn in zip_longest(*cells)]
