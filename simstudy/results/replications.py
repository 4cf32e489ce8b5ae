"""Reads stored chunks into arrays by tuning point, estimand and replication."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.store.chunk import INFERENCE, MISSING, NONFINITE, OK, TEST_ONLY, TIMEOUT, UNKNOWN, VALUE, Chunk
from simstudy.store.manifest import Manifest, Point
from simstudy.store.store import Store
from simstudy.study.errors import StudyError
from simstudy.study.names import LONE_ESTIMAND
from simstudy.study.truth import by_label, entry_labels

# The status of an estimand that a variant does not estimate.
HOLE = MISSING + 1
# Estimates measured at once: few enough to stay in the CPU's cache.
TILE = 1 << 17
# Each read visits every chunk of a series, so it fetches many tiles.
TILES_A_LOAD = 16

_PER_ENTRY = {"estimate", "truth", "given", *INFERENCE}
_GIVEN_BY_STATUS = np.array([VALUE * (status in (OK, NONFINITE)) for status in range(HOLE)], "u1")
_FILL = {"status": MISSING, "given": 0, "message": -1, "warning": -1}


@dataclass(frozen=True)
class Draws:
    """Arrays that broadcast to (points, entries, replications), by name.

    ``status``, ``estimate`` and ``truth`` are always there. The others are there if some fit has them:
    those of ``INFERENCE``, ``seconds``, ``info_*``, and ``message`` and ``warning``, which index ``texts``.
    """

    arrays: dict[str, np.ndarray]
    texts: list[str] = field(default_factory=list)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def get(self, name: str) -> Any:
        return self.arrays.get(name)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.arrays["status"].shape

    def at_points(self, rows: slice) -> "Draws":
        """A view. A fixed truth has one row for all points."""
        return Draws({name: x if len(x) == 1 else x[rows] for name, x in self.arrays.items()}, self.texts)

    def message(self, point: int, rep: int) -> str:
        index = self["message"][point, 0, rep] if "message" in self.arrays else -1
        return self.texts[index] if index >= 0 else "the estimand was not returned"


def slabs(count: int, size_of_one: int, tiles: int = 1) -> Iterator[slice]:
    """Slices of ``range(count)`` that each fill about that many tiles."""
    step = max(1, tiles * TILE // max(1, size_of_one))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


@dataclass(frozen=True)
class Replications:
    manifest: Manifest
    store: Store

    def chunks(self, scenario: int, estimator: str) -> list[Chunk]:
        return self.store.chunks(self.manifest.series(scenario, estimator))

    def estimands_in(self, scenario: int) -> dict[str, tuple[int, ...]]:
        """The shape of each estimand that the truth names or that a fit returned."""
        truth = self.manifest.scenarios[scenario].truth
        shapes = {name: np.shape(value) for name, value in truth.items() if value is not None}
        for estimator in self.manifest.estimators:
            chunks = sorted(self.chunks(scenario, estimator), key=lambda chunk: chunk.start)
            for layout in dict.fromkeys(chunk.layout for chunk in chunks):
                for name, shape in layout.estimands.items():
                    if shapes.setdefault(name, shape) != shape:
                        raise StudyError(f"the estimand {name!r} comes in shapes {shapes[name]} and {shape}")
        return shapes

    @cached_property
    def curves(self) -> dict[str, list[float]]:
        curves = dict(self.manifest.curves)
        for scenario in range(len(self.manifest.scenarios)):
            for estimator in self.manifest.estimators:
                for chunk in self.chunks(scenario, estimator):
                    curves |= chunk.layout.curves
        return curves

    @cached_property
    def usual_level(self) -> float:
        return self.level_in(range(len(self.manifest.scenarios)))

    def level_in(self, scenarios: Sequence[int]) -> float:
        """The level of the estimators' own intervals, if each one's first has the same; or else 0.95."""
        levels: set[float] = set()
        for estimator in self.manifest.estimators:
            chunks = (c for s in scenarios for c in self.chunks(s, estimator))
            if first := next((chunk for chunk in chunks if "level" in chunk.layout.arrays), None):
                given = first.content().arrays["level"]
                levels.update(np.unique(given[~np.isnan(given)]).tolist())
        return levels.pop() if len(levels) == 1 else 0.95

    def labels_in(self, scenario: int) -> list[str]:
        """The entries of a scenario that the summary shows: all but the curves' points."""
        shapes = self.estimands_in(scenario).items()
        return [
            label for name, shape in shapes if name not in self.curves for label in entry_labels(name, shape)
        ]

    @cached_property
    def labels(self) -> list[list[str]]:
        """For each scenario. Where nothing tells, failures and gaps count against every known estimand."""
        found = [self.labels_in(scenario) for scenario in range(len(self.manifest.scenarios))]
        everywhere = list(dict.fromkeys(label for labels in found for label in labels)) or [LONE_ESTIMAND]
        return [labels or everywhere for labels in found]

    def tiles(self, scenario: int, estimator: str, labels: Sequence[str]) -> Iterator[tuple[slice, Draws]]:
        """The estimator's draws, a few points at a time."""
        points = self.manifest.estimators[estimator].points(scenario)
        size = len(labels) * self.manifest.reps[scenario]
        for load in slabs(len(points), size, TILES_A_LOAD):
            draws = self.read(scenario, estimator, points[load], labels)
            for rows in slabs(load.stop - load.start, size):
                yield slice(load.start + rows.start, load.start + rows.stop), draws.at_points(rows)

    def read(
        self,
        scenario: int,
        estimator: str,
        points: Sequence[Point],
        labels: Sequence[str],
        texts: bool = False,
    ) -> Draws:
        shape = (len(points), len(labels), self.manifest.reps[scenario])
        draws = Draws({})
        for name in ("status", "given", "estimate"):
            _target(draws, name, shape)
        ids, matches = [point.id for point in points], {}
        for chunk in self.chunks(scenario, estimator):
            if (layout := chunk.layout) not in matches:
                matches[layout] = _match(ids, layout.points), _match(labels, layout.entries)
            if chunk.start < shape[2]:
                _place(chunk, draws, shape, *matches[layout], texts)
        draws.arrays["status"] = _entry_status(draws["status"], draws.arrays.pop("given"), draws["estimate"])
        if "truth" not in draws.arrays:
            draws.arrays["truth"] = self.truth(scenario, labels)[None, :, None]
        return draws

    def truth(self, scenario: int, labels: Sequence[str]) -> np.ndarray:
        """The fixed truth of each entry; NaN where it is unknown or depends on the data."""
        known = by_label(self.manifest.scenarios[scenario].truth)
        return np.array([known.get(label, np.nan) for label in labels], dtype=float)


def _target(draws: Draws, name: str, shape: tuple[int, int, int]) -> np.ndarray:
    if name not in draws.arrays:
        dtype = "u1" if name in ("status", "given") else "i4" if name in _FILL else float
        columns = shape[1] if name in _PER_ENTRY else 1
        draws.arrays[name] = np.full((shape[0], columns, shape[2]), _FILL.get(name, np.nan), dtype)
    return draws.arrays[name]


def _match(wanted: Sequence[str], held: dict[str, int]) -> tuple[Any, Any]:
    """The positions in ``wanted`` and in ``held`` of the names that both have."""
    pairs = [(position, held[name]) for position, name in enumerate(wanted) if name in held]
    return _as_index([pair[0] for pair in pairs]), _as_index([pair[1] for pair in pairs])


def _as_index(positions: list[int]) -> Any:
    first = positions[0] if positions else 0
    is_run = positions == list(range(first, first + len(positions)))
    return slice(first, first + len(positions)) if is_run else np.array(positions)


def _outer(rows: Any, columns: Any, reps: slice) -> tuple[Any, Any, slice]:
    both_lists = isinstance(rows, np.ndarray) and isinstance(columns, np.ndarray)
    return (rows[:, None] if both_lists else rows), columns, reps


def _place(
    chunk: Chunk,
    draws: Draws,
    shape: tuple[int, int, int],
    points: tuple[Any, Any],
    entries: tuple[Any, Any],
    texts: bool,
) -> None:
    """Copy a chunk's share into the draws. A fit that is stored twice lands in the same place twice."""
    (rows, chunk_rows), (columns, chunk_columns) = points, entries
    if isinstance(rows, slice) and rows.stop == rows.start:
        return
    reps = slice(chunk.start, min(chunk.stop, shape[2]))
    chunk_reps = slice(0, reps.stop - reps.start)
    content = chunk.content()
    # Before all else: work on the chunk's other rows would be repeated by every read.
    arrays = {
        name: values[slice(None) if name == "truth" else chunk_rows, :, chunk_reps]
        for name, values in content.arrays.items()
    }
    if "info" in arrays:
        info = arrays.pop("info")
        arrays |= {
            f"info_{name}": info[:, column : column + 1] for column, name in enumerate(chunk.layout.info)
        }
    if "given" not in arrays:
        returned = _GIVEN_BY_STATUS[arrays["status"]]
        arrays["given"] = returned.repeat(arrays["estimate"].shape[1], axis=1)
    if texts:
        for name in {"message", "warning"} & arrays.keys():
            arrays[name] = np.where(arrays[name] >= 0, arrays[name] + len(draws.texts), -1)
        draws.texts.extend(content.texts)

    wins = None
    if chunk.layout.has_gaps:  # a gap replaces nothing, and a time-out replaces only a gap
        new, old = arrays["status"], draws["status"][rows, :, reps]
        wins = (new != MISSING) & ((new != TIMEOUT) | (old == MISSING) | (old == TIMEOUT))
    for name, values in arrays.items():
        per_entry = name in _PER_ENTRY
        source = values[:, chunk_columns] if per_entry else values
        target = _target(draws, name, shape)
        index = _outer(rows, columns if per_entry else slice(None), reps)
        target[index] = source if wins is None else np.where(wins, source, target[index])


def _entry_status(fit_status: np.ndarray, given: np.ndarray, estimate: np.ndarray) -> np.ndarray:
    """A non-finite value fails its own entry only; an estimand that no fit returned is a hole."""
    is_usable = np.isfinite(estimate) | (given == TEST_ONLY)
    if is_usable.all():
        return np.full(estimate.shape, OK, "u1")
    has_returned = (fit_status == OK) | (fit_status == NONFINITE)
    status = np.where(has_returned, np.where(is_usable, np.uint8(OK), np.uint8(NONFINITE)), fit_status)
    status[given == UNKNOWN] = MISSING
    status[has_returned.any(axis=-1) & ~given.any(axis=-1)] = HOLE
    return status
