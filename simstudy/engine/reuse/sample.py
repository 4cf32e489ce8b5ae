"""Chooses stored fits at random, and makes them again within a budget of time."""

import random
import statistics
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, zip_longest
from typing import NamedTuple

import numpy as np

from simstudy.engine.reuse.stored import Cell, Fit, exception_type, seconds_of
from simstudy.engine.work import Batch, Fits, Outcome, Task, Workload
from simstudy.store.chunk import CRASH, MISSING, OK, TIMEOUT, Chunk

_MOST_FAILED = 20
# What a sample's first fits may take each, whatever the budget.
_SHORT_SECONDS = 0.3
# A fit that ran out of a longer time is tried again only if the budget allows.
_SHORT_TIMEOUT = 2.0
# What sending, packing and comparing add to each fit of a sample.
_OVERHEAD_SECONDS = 5e-4
_MOST_SCENARIOS = 5000

# Runs batches without storing them. It is told whether they are long enough to be worth several workers.
Compute = Callable[[list[Batch], bool], Outcome]


class Pair(NamedTuple):
    """A stored fit, and the same fit made again."""

    stored: Fit
    fresh: Fit


class Budget(NamedTuple):
    """A sample may take ``share`` of what the stored fits cost, or ``seconds`` if that is more."""

    seconds: float
    share: float


@dataclass
class Sample:
    """One estimator's fits in the order in which to make them again. The first ``required`` are made whatever
    they cost, and the first ``expected`` if each is short. ``stored_seconds`` is the cost of all
    that they stand for."""

    fits: list[Fit]
    required: int
    stored_seconds: float
    expected: int = 0
    pairs: list[Pair] = field(default_factory=list)


class Sampler:
    """One sampler picks the same replications for all estimators where it can, so that they
    share the draws."""

    def __init__(self, can_survive_faults: bool, timeout: float | None) -> None:
        self._seed = random.SystemRandom().getrandbits(64)
        self._can_survive_faults, self._timeout = can_survive_faults, timeout

    def for_rerun(
        self,
        cells: Sequence[Cell],
        size: int,
        has_scenario: Callable[[int], bool],
        suspects: Sequence[Fit] = (),
    ) -> Sample:
        """The ``suspects``, ``size`` fits spread evenly, one of each kind of failure and some more, and one
        of every scenario."""
        spread, (kinds, more_failed) = self.spread(cells, size), self._failed(cells)
        reached = {fit.cell.scenario for fit in spread}
        others = [cell for cell in cells if cell.scenario not in reached and has_scenario(cell.scenario)]
        rng = random.Random(self._seed)
        rest = [
            fit
            for cell in rng.sample(others, min(len(others), _MOST_SCENARIOS))
            for fit in self.spread([cell], 1, cell.scenario)
        ]
        quick = [fit for fit in more_failed if fit.status != TIMEOUT]
        first = [*suspects, *spread[:1], *kinds]
        return Sample(
            _distinct([*first, *spread, *quick, *rest, *more_failed]), len(_distinct(first)), cost_of(cells)
        )

    def with_oldest(self, cells: Sequence[Cell], size: int, required: int) -> Sample:
        """The oldest fit was made before any input could change. It comes second, so that a function that
        keeps state does not meet it in the same state as it did then."""
        spread, chunk = self.spread(cells, size), cells[0].chunks[0]
        oldest = cells[0].latest(list(chunk.layout.points)[cells[0].wanted_rows(chunk)[0]], chunk.start)
        fits = [*spread[:1], *([oldest] if oldest and oldest.status < TIMEOUT else []), *spread]
        return Sample(_distinct(fits), required, cost_of(cells), expected=3)

    def spread(self, cells: Sequence[Cell], size: int, salt: int = 0) -> list[Fit]:
        """A fit from each of ``size`` equal stretches of all, at the tuning points in turn; shuffled, but
        with the first of each scenario in front. Those that hung or crashed are left out."""
        rng, other_rng = random.Random(self._seed + salt), random.Random(self._seed + salt + 1)
        chunks = [(cell, chunk) for cell in cells for chunk in cell.chunks]
        ends = list(
            accumulate(len(chunk.layout.points) * _wanted_reps(cell, chunk) for cell, chunk in chunks)
        )
        size, turn = min(size, ends[-1]), other_rng.randrange(1 << 30)
        found: list[Fit] = []
        for stretch in rng.sample(range(size), size):
            place = int((stretch + rng.random()) / size * ends[-1])
            number = bisect_right(ends, place)
            cell, chunk = chunks[number]
            rep = chunk.start + (place - (ends[number - 1] if number else 0)) // len(chunk.layout.points)
            points = [point for point in chunk.layout.points if point in cell.positions]
            fit = cell.latest(points[(turn + stretch) % len(points)], rep)
            if fit is not None and fit.status < TIMEOUT:
                found.append(fit)
        firsts = {fit.cell.scenario: fit for fit in reversed(found)}
        return _distinct([*reversed(firsts.values()), *found])

    def _failed(self, cells: Sequence[Cell]) -> tuple[list[Fit], list[Fit]]:
        """One failed fit of each kind, and then more, from each scenario and kind in turn."""
        rng = random.Random(self._seed)
        groups: dict[tuple[int, str], dict[int, list[Fit]]] = defaultdict(lambda: defaultdict(list))
        for cell in cells:
            for chunk in (chunk for chunk in cell.chunks if "message" in chunk.layout.arrays):
                for kind, fit in _failures_in(cell, chunk, rng):
                    if kind[0] < TIMEOUT or self._can_survive(kind[0]):
                        groups[kind][cell.scenario].append(fit)
        by_kind = []
        for by_scenario in groups.values():
            lists = rng.sample(list(by_scenario.values()), len(by_scenario))
            candidates = _in_turn(rng.sample(fits, len(fits)) for fits in lists)
            current = (fit for fit in candidates if fit.cell.latest(fit.point_id, fit.rep) == fit)
            fits = [fit for _, fit in zip(range(_MOST_FAILED), current, strict=False)]
            by_kind.append(fits[:1] if fits and fits[0].status >= TIMEOUT else fits)  # each costs a worker
        chosen = list(_in_turn(by_kind))[:_MOST_FAILED]
        firsts = chosen[: min(sum(map(bool, by_kind)), 3)]
        required = [
            fit for fit in firsts if _predicted_seconds(fit) <= _SHORT_TIMEOUT or fit.status != TIMEOUT
        ]
        return required, sorted(chosen, key=_predicted_seconds)

    def _can_survive(self, status: int) -> bool:
        return self._can_survive_faults and (status == CRASH or self._timeout is not None)


def _failures_in(cell: Cell, chunk: Chunk, rng: random.Random) -> Iterator[tuple[tuple[int, str], Fit]]:
    """A few of each status and type of exception."""
    content, rows = chunk.content(), cell.wanted_rows(chunk)
    status, message = (
        content.arrays[name][rows, 0, : _wanted_reps(cell, chunk)] for name in ("status", "message")
    )
    where = np.argwhere((status != OK) & (status != MISSING))
    types = [exception_type(text) for text in content.texts]
    taken: dict[tuple[int, str], int] = defaultdict(int)
    for row, column in where[rng.sample(range(len(where)), min(len(where), 10 * _MOST_FAILED))].tolist():
        kind = int(status[row, column]), types[message[row, column]]
        if taken[kind] < _MOST_FAILED:
            taken[kind] += 1
            yield kind, Fit(cell, chunk, rows[row], chunk.start + column)


def _wanted_reps(cell: Cell, chunk: Chunk) -> int:
    return min(chunk.stop, cell.reps) - chunk.start


def _in_turn(lists: Iterable[list[Fit]]) -> Iterator[Fit]:
    return (fit for fits in zip_longest(*lists) for fit in fits if fit is not None)


def _distinct(fits: Iterable[Fit]) -> list[Fit]:
    return list({(id(fit.chunk), fit.row, fit.rep): fit for fit in fits}.values())


def cost_of(cells: Sequence[Cell]) -> float:
    return sum(seconds_of(chunk) for cell in cells for chunk in cell.chunks)


def take_samples(samples: Sequence[Sample], budget: Budget, workload: Workload, compute: Compute) -> None:
    """Fill in each sample's ``pairs``, in rounds that grow until the budget is spent.

    The first round is not counted, since it may have to import and to compile.
    """
    allowed = max(budget.seconds, budget.share * sum(sample.stored_seconds for sample in samples))
    done, spent = [0] * len(samples), 0.0
    seconds_each = 0.0
    for round_number in range(100):
        chosen: list[tuple[Sample, Fit]] = []
        planned = 0.0
        turns = [
            [
                (number, position)
                for position in range(done[number], _round_end(sample, done[number], round_number))
            ]
            for number, sample in enumerate(samples)
        ]
        for number, position in (turn for turns_now in zip_longest(*turns) for turn in turns_now if turn):
            sample = samples[number]
            cost = max(seconds_each, _predicted_seconds(sample.fits[position]))
            is_due = position < sample.required or (position < sample.expected and cost < _SHORT_SECONDS)
            if position == done[number] and (is_due or spent + planned + cost <= allowed):
                chosen.append((sample, sample.fits[position]))
                done[number], planned = position + 1, planned + cost
        if not chosen:
            if round_number:
                return
            continue
        pairs, seconds = made_again([fit for _, fit in chosen], workload, compute, is_long=planned > 1)
        for (sample, _), pair in zip(chosen, pairs, strict=True):
            sample.pairs.append(pair)
        # The median, as a worker that joins late has its own start to pay for.
        typical = statistics.median(seconds) * len(seconds) + _OVERHEAD_SECONDS * len(chosen)
        if round_number or typical > 20 * allowed:
            spent, seconds_each = spent + typical, typical / len(chosen)


def _round_end(sample: Sample, done: int, round_number: int) -> int:
    size = max(sample.required, 1) if round_number == 0 else 2 * 8 ** (round_number - 1)
    return min(len(sample.fits), done + size)


def _predicted_seconds(fit: Fit) -> float:
    if fit.chunk.layout.timeout and fit.status == TIMEOUT:
        return fit.chunk.layout.timeout
    return seconds_of(fit.chunk) / fit.chunk.fits


def made_again(
    fits: Sequence[Fit], workload: Workload, compute: Compute, is_long: bool = False
) -> tuple[list[Pair], list[float]]:
    """The fits are made in their order. Also returns the seconds of each replication that was drawn."""
    wanted: dict[tuple[int, int], dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for fit in fits:
        cell = fit.cell
        # A batched fit's last bits may depend on the other points of its call.
        is_batched = workload.model.estimators[cell.estimator].method.is_batched
        points = fit.chunk.layout.points if is_batched else [fit.point_id]
        wanted[cell.scenario, fit.rep][cell.estimator] |= {
            cell.positions[x] for x in points if x in cell.positions
        }
    batches = []
    for (scenario, rep), by_estimator in wanted.items():
        estimators = workload.model.estimators
        calls = [
            Fits(name, tuple(sorted(x)), estimators[name].method.is_batched)
            for name, x in by_estimator.items()
        ]
        batches.append(Batch(scenario, rep, rep + 1, tuple(calls), is_sample=True))
    outcome = compute(batches, is_long)
    fresh = {
        (chunk.series.scenario, chunk.series.estimator, chunk.start, point): (chunk, row)
        for chunk in outcome.chunks
        for point, row in chunk.layout.points.items()
        if not chunk.layout.has_gaps or chunk.content().arrays["status"][row, 0, 0] != MISSING
    }
    pairs = []
    for fit in fits:
        cell, manifest = fit.cell, workload.manifest
        point = manifest.estimators[cell.estimator].points(cell.scenario)[cell.positions[fit.point_id]]
        chunk, row = fresh[manifest.scenarios[cell.scenario].identity, cell.estimator, fit.rep, point.id]
        pairs.append(Pair(fit, Fit(cell, chunk, row, fit.rep)))
    return pairs, [done.seconds for done in outcome.done]


class InOrder:
    """Work that is handed out as it stands: in one task, or else a few batches at a time."""

    def __init__(self, batches: list[Batch], is_long: bool) -> None:
        self._batches, self._is_long = batches, is_long

    def __bool__(self) -> bool:
        return bool(self._batches)

    def take(self, workers: int, idle: int, seconds: float) -> Task:
        count = -(-len(self._batches) // (2 * workers)) if self._is_long else len(self._batches)
        task, self._batches = Task(self._batches[:count]), self._batches[count:]
        return task

    def put_back(self, batches: list[Batch]) -> None:
        self._batches = [*batches, *self._batches]
