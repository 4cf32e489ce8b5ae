"""Stored fits that serve the present design under other names: as they are, or with new scores."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from simstudy.engine.reuse.loss_generations import loss_versions
from simstudy.engine.reuse.stored import Cell
from simstudy.engine.work import Batch, Task
from simstudy.store.chunk import MISSING, OK, Chunk, relabelled
from simstudy.store.manifest import Manifest

_TASK_FITS, _TASK_CHUNKS = 20_000, 200


class Transfer(NamedTuple):
    """A chunk that has some of the missing fits."""

    cell: Cell
    chunk: Chunk

    def prepared(self, manifest: Manifest) -> Chunk:
        """In memory, under the present names. Its series lists only the losses whose scores are valid, as
        workers know them."""
        cell, chunk = self.cell, self.chunk
        valid = tuple(
            sorted(x.code for name, x in loss_versions(manifest).items() if name in cell.valid_losses)
        )
        points = manifest.estimators[cell.estimator].points(cell.scenario)
        ids = [
            points[cell.positions[x]].id if x in cell.positions else f"unused {x}"
            for x in chunk.layout.points
        ]
        series = manifest.series(cell.scenario, cell.estimator)._replace(losses=valid)
        return relabelled(chunk, series, ids, self._superseded())

    def needs_scoring(self, manifest: Manifest) -> bool:
        wanted, series = manifest.series(self.cell.scenario, self.cell.estimator), self.chunk.series
        return (series.losses, series.truth) != (wanted.losses, wanted.truth)

    def _superseded(self) -> np.ndarray | None:
        """Failed fits that were made again later. Transfers may be stored in any order, so
        those are dropped."""
        chunk = self.chunk
        if "message" not in chunk.layout.arrays:
            return None
        later = self.cell.chunks[[id(other) for other in self.cell.chunks].index(id(chunk)) + 1 :]
        if not any(other.start < chunk.stop and chunk.start < other.stop for other in later):
            return None
        status, points = chunk.content().arrays["status"][:, 0], list(chunk.layout.points)
        dropped = np.zeros(status.shape, bool)
        for row, column in np.argwhere((status != OK) & (status != MISSING)).tolist():
            latest = self.cell.latest(points[row], chunk.start + column)
            dropped[row, column] = latest is not None and latest.chunk is not chunk
        return dropped


def transfers_from(cell: Cell, missing: Sequence[Batch]) -> Iterator[Transfer]:
    """The cell's chunks that hold any of these missing fits of its scenario."""
    lacking = [
        (batch, set(x.points)) for batch in missing for x in batch.fits if x.estimator == cell.estimator
    ]
    for chunk in cell.chunks if lacking else ():
        held = {cell.positions[point] for point in chunk.layout.points if point in cell.positions}
        if any(x.start < chunk.stop and chunk.start < x.stop and points & held for x, points in lacking):
            yield Transfer(cell, chunk)


class Rescorings:
    """Work for a backend. The chunks are read as they are handed out."""

    def __init__(self, transfers: Sequence[Transfer], manifest: Manifest) -> None:
        self._waiting: deque[Transfer | Batch] = deque(transfers)
        self._manifest = manifest

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def put_back(self, batches: list[Batch]) -> None:
        self._waiting.extendleft(reversed(batches))

    def take(self, workers: int, idle: int, seconds: float) -> Task:
        batches, fits = list[Batch](), 0
        most = min(_TASK_CHUNKS, 1 + len(self._waiting) // (2 * workers))
        while self._waiting and fits < _TASK_FITS and len(batches) < most:
            if isinstance(batch := self._waiting.popleft(), Transfer):
                chunk, cell = batch.prepared(self._manifest), batch.cell
                batch = Batch(cell.scenario, chunk.start, min(chunk.stop, cell.reps), (), chunk)
            assert batch.stored is not None
            batches.append(batch)
            fits += batch.stored.fits
        return Task(batches)
