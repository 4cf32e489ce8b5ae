"""Reads stored chunks into arrays by tuning point, estimand and replication."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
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
# The status of a fit that a race has spared.
STOPPED = MISSING + 2
# Estimates measured at once: few enough to stay in the CPU's cache.
TILE = 1 << 17
# Each read visits every chunk of a series, so it fetches many tiles.
TILES_A_LOAD = 16

_PER_ENTRY = {"estimate", "truth", "given", *INFERENCE}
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


def value_for(label: str, said: Mapping[str, float] | float, otherwise: float) -> float:
    """An entry's value, from one for all estimands, one for its whole estimand, or one for itself."""
    if not isinstance(said, Mapping):
        return said
    return said.get(label, said.get(label.partition("[")[0], otherwise))


def rep_blocks(reps: int) -> list[slice]:
    """The replications in equal blocks of at most a tile. How they were stored plays no part."""
    count = max(1, -(-reps // TILE))
    return [slice(reps * block // count, reps * (block + 1) // count) for block in range(count)]


@dataclass(frozen=True)
class Replications:
    """``rep_labels`` has each scenario's names of its replications, if they came from another program."""

    manifest: Manifest
    store: Store
    rep_labels: list[np.ndarray] | None = field(default=None, compare=False)

    def rep_label(self, scenario: int, rep: int) -> Any:
        return rep if self.rep_labels is None else self.rep_labels[scenario].item(rep)

    def chunks(self, scenario: int, estimator: str) -> list[Chunk]:
        return self.store.chunks(self.manifest.series(scenario, estimator))

    def array_names(self, estimator: str) -> set[str]:
        """The arrays that any of the estimator's chunks holds."""
        scenarios = range(len(self.manifest.scenarios))
        layouts = {id(c.layout): c.layout for s in scenarios for c in self.chunks(s, estimator)}.values()
        return {name for layout in layouts for name in layout.arrays}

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
        levels = {level for name in self.manifest.estimators for level in self.own_levels(name, scenarios)}
        return levels.pop() if len(levels) == 1 else 0.95

    def own_levels(self, estimator: str, scenarios: Sequence[int]) -> list[float]:
        """The levels of the first intervals that an estimator gave."""
        chunks = (chunk for scenario in scenarios for chunk in self.chunks(scenario, estimator))
        first = next((chunk for chunk in chunks if "level" in chunk.layout.arrays), None)
        if first is None:
            return []
        given = first.content().arrays["level"]
        return np.unique(given[~np.isnan(given)]).tolist()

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

    @cached_property
    def all_labels(self) -> list[str]:
        """The summary's estimands."""
        return list(dict.fromkeys(label for labels in self.labels for label in labels))

    def blocks(
        self, scenario: int, estimator: str, points: Sequence[Point], labels: Sequence[str]
    ) -> list[Callable[[], Draws]]:
        """A function that reads each of the scenario's `rep_blocks`. All give arrays of the same names."""
        read = partial(self._read, scenario, estimator, points, labels, False)
        blocks = rep_blocks(self.manifest.reps[scenario])
        is_hole = _holes(read(reps) for reps in blocks)
        layouts = {id(chunk.layout): chunk.layout for chunk in self.chunks(scenario, estimator)}.values()
        names = {
            name for layout in layouts for name in layout.arrays if name in (*INFERENCE, "seconds", "warning")
        }
        names |= {f"info_{name}" for layout in layouts for name in layout.info}

        def block(reps: slice) -> Draws:
            draws = read(reps)
            for name in sorted(names):
                _target(draws, name, draws["estimate"].shape)
            return _with_entry_status(draws, is_hole)

        return [partial(block, reps) for reps in blocks]

    def read(
        self,
        scenario: int,
        estimator: str,
        points: Sequence[Point],
        labels: Sequence[str],
        texts: bool = False,
    ) -> Draws:
        """All replications at once."""
        draws = self._read(scenario, estimator, points, labels, texts, slice(0, self.manifest.reps[scenario]))
        return _with_entry_status(draws, _holes([draws]))

    def _read(
        self,
        scenario: int,
        estimator: str,
        points: Sequence[Point],
        labels: Sequence[str],
        texts: bool,
        reps: slice,
    ) -> Draws:
        """With ``given``, and with the ``status`` of each fit rather than of each entry."""
        shape = (len(points), len(labels), reps.stop - reps.start)
        draws = Draws({})
        for name in ("status", "given", "estimate"):
            _target(draws, name, shape)
        ids, matches, placed_until = [point.id for point in points], {}, 0
        for chunk in self.chunks(scenario, estimator):
            if chunk.start < reps.stop and chunk.stop > reps.start:
                if id(layout := chunk.layout) not in matches:
                    matches[id(layout)] = _match(ids, layout.points), _match(labels, layout.entries)
                _place(
                    chunk, draws, reps, *matches[id(layout)], texts, may_overlap=chunk.start < placed_until
                )
                placed_until = max(placed_until, chunk.stop)
        if stopped := self.manifest.stopped_in(scenario, estimator):
            # The store may have more of their fits, from a run without a race.
            counts = np.array([stopped.get(point, reps.stop) for point in ids])
            is_spared = np.arange(reps.start, reps.stop) >= counts[:, None, None]
            _clear(draws, slice(None), slice(None), is_spared)
            draws["status"][is_spared] = STOPPED
        if "truth" not in draws.arrays:
            draws.arrays["truth"] = self.truth(scenario, labels)[None, :, None]
        return draws

    def truth(self, scenario: int, labels: Sequence[str]) -> np.ndarray:
        """The fixed truth of each entry; NaN where it is unknown or depends on the data."""
        known = self._truths[scenario]
        return np.array([known.get(label, np.nan) for label in labels], dtype=float)

    @cached_property
    def _truths(self) -> list[dict[str, float]]:
        """Each scenario's, by label. They are kept, as a long vector may be read an entry at a time."""
        return [by_label(scenario.truth) for scenario in self.manifest.scenarios]

    def null(self, scenario: int, labels: Sequence[str]) -> np.ndarray:
        """What each entry's interval must exclude to reject."""
        null = self.manifest.nulls[scenario] if self.manifest.nulls else 0.0
        return np.array([value_for(label, null, 0.0) for label in labels])


def _target(draws: Draws, name: str, shape: tuple[int, ...]) -> np.ndarray:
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
    wanted: slice,
    points: tuple[Any, Any],
    entries: tuple[Any, Any],
    texts: bool,
    may_overlap: bool,
) -> None:
    """Copy a chunk's share into the draws. A fit that is stored twice is replaced whole by the later one."""
    (rows, chunk_rows), (columns, chunk_columns) = points, entries
    if isinstance(rows, slice) and rows.stop == rows.start:
        return
    shape, start, stop = draws["estimate"].shape, max(chunk.start, wanted.start), min(chunk.stop, wanted.stop)
    reps = slice(start - wanted.start, stop - wanted.start)
    chunk_reps = slice(start - chunk.start, stop - chunk.start)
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
        given = np.uint8(VALUE) * _has_returned(arrays["status"])
        arrays["given"] = given.repeat(arrays["estimate"].shape[1], axis=1)
    if texts and (with_texts := {"message", "warning"} & arrays.keys()):
        for name in with_texts:
            arrays[name] = np.where(arrays[name] >= 0, arrays[name] + len(draws.texts), -1)
        draws.texts.extend(content.texts)

    wins = None
    if chunk.layout.has_gaps:  # a gap replaces nothing, and a time-out replaces only a gap
        new, old = arrays["status"], draws["status"][rows, :, reps]
        wins = (new != MISSING) & ((new != TIMEOUT) | (old == MISSING) | (old == TIMEOUT))
    if may_overlap:
        is_replaced = (draws["status"][rows, :, reps] != MISSING) & (True if wins is None else wins)
        if is_replaced.any():
            _clear(draws, rows, reps, is_replaced)
    for name, values in arrays.items():
        per_entry = name in _PER_ENTRY
        source = values[:, chunk_columns] if per_entry else values
        target = _target(draws, name, shape)
        index = _outer(rows, columns if per_entry else slice(None), reps)
        target[index] = source if wins is None else np.where(wins, source, target[index])


def _clear(draws: Draws, rows: Any, reps: slice, is_cleared: np.ndarray) -> None:
    """Forget all that these fits gave."""
    for name, values in draws.arrays.items():
        values[rows, :, reps] = np.where(is_cleared, _FILL.get(name, np.nan), values[rows, :, reps])


def _has_returned(fit_status: np.ndarray) -> np.ndarray:
    return (fit_status == OK) | (fit_status == NONFINITE)


def _holes(blocks: Iterable[Draws]) -> np.ndarray:
    """By point and entry: whether fits returned something, but never this estimand."""
    has_returned = is_given = np.array(False)
    for draws in blocks:
        is_given = is_given | draws["given"].any(axis=-1)
        if is_given.all():
            break
        has_returned = has_returned | _has_returned(draws["status"]).any(axis=-1)
    return np.asarray(has_returned & ~is_given)


def _with_entry_status(draws: Draws, is_hole: np.ndarray) -> Draws:
    """A non-finite value fails its own entry only."""
    fit_status, given = draws["status"], draws.arrays.pop("given")
    is_usable = np.isfinite(draws["estimate"]) | (given == TEST_ONLY)
    status = np.full(is_usable.shape, OK, "u1")
    if not is_usable.all():
        status[~is_usable] = NONFINITE
        np.copyto(status, fit_status, where=~_has_returned(fit_status))
        status[given == UNKNOWN] = MISSING
        status[is_hole] = HOLE
    draws.arrays["status"] = status
    return draws
