"""Cuts the missing work into tasks of a given length that advance evenly over the scenarios."""

import heapq
from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from simstudy.engine.execute.vectorized.blocks import FIRST_BLOCK, block_around
from simstudy.engine.work import TASK_SECONDS, Batch, Cost, Done, Task

_SHORTEST_TASK = 0.02
# Less than this is not worth sharing out from one replication.
_SHORTEST_SHARE = 0.25
_TASK_BYTES = 16e6
_SECONDS_A_BATCH = 3e-4
# Even progress is not worth batches that are mostly their own fixed cost, and that each add a chunk.
_SHORTEST_BATCH = 10 * _SECONDS_A_BATCH
# A scenario that has not been timed may be far dearer than those that have.
_MOST_REPS_UNTIMED = 1000


class Scheduler:
    """``total`` and ``finished`` count fits. A shard need not advance evenly, and so stores fewer chunks."""

    def __init__(self, is_vectorized: bool, advances_evenly: bool = True) -> None:
        self.total = self.finished = 0
        self._is_vectorized, self._advances_evenly = is_vectorized, advances_evenly
        self._batches: dict[int, deque[Batch]] = defaultdict(deque)
        self._turns: list[tuple[int, int]] = []
        self._reps_taken: Counter[int] = Counter()
        self._unfinished: Counter[int] = Counter()
        self._waiting_fits = self._waiting_reps = 0
        self._costs: dict[int, Cost] = {}
        self._typical: Cost | None = None

    def __bool__(self) -> bool:
        return bool(self._turns)

    def add(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            self.total += batch.size
            self._unfinished[batch.scenario] += batch.size
            self._queue_for(batch).append(batch)

    def put_back(self, batches: list[Batch]) -> None:
        for batch in reversed(batches):
            self._reps_taken[batch.scenario] -= batch.stop - batch.start
            self._queue_for(batch).appendleft(batch)

    def note(self, done: Done) -> bool:
        """Learn from finished work, and say whether that was the last of its scenario."""
        self.finished += done.fits
        self._unfinished[done.scenario] -= done.fits
        if (cost := done.cost) is not None:
            self._costs[done.scenario] = cost
            # A geometric mean, so that one slow first call, which imported or compiled, is soon forgotten.
            self._typical = cost._replace(fit=((self._typical or cost).fit * cost.fit) ** 0.5)
        return bool(done.fits) and not self._unfinished[done.scenario]

    def take(self, workers: int, idle: int, seconds: float) -> Task:
        """The next task, for one of ``idle`` workers. Tasks shrink towards the end, so that all
        finish together."""
        others_are_idle = self._waiting_reps < idle
        if self._typical is None:
            starts_first_block = self._is_vectorized and self._next().start == 0
            return Task([self._cut(FIRST_BLOCK if starts_first_block else 1)], others_are_idle)
        share_of_each = self._waiting_fits * self._typical.fit / workers
        if part := self._part_of_replication(share_of_each):
            return Task(part, seconds=seconds)
        # Where the driver needs long tasks to keep up, it could not serve a flood of short last ones either.
        shortest = max(_SHORTEST_TASK, (seconds - TASK_SECONDS) / 2)
        length = min(seconds, max(shortest, share_of_each / 2)) if workers > 1 else seconds
        batches, filled = list[Batch](), 0.0
        while self._turns and filled < 0.8:
            batch = self._next()
            cost = self._costs.get(batch.scenario, self._typical)
            share_of_rep = batch.fits_per_rep * max(cost.fit / length, cost.bytes_per_fit / _TASK_BYTES)
            reps = (1 - filled) / share_of_rep
            if self._advances_evenly:
                # No scenario runs ahead by more than a round of tasks, or by what it has already done.
                one_round = workers * seconds / (len(self._turns) * batch.fits_per_rep * self._typical.fit)
                worthwhile = _SHORTEST_BATCH / (batch.fits_per_rep * cost.fit)
                reps = min(reps, max(one_round, worthwhile, self._reps_taken[batch.scenario]))
            if batches and share_of_rep > 1 - filled:
                break
            if batch.scenario not in self._costs:
                reps = min(reps, _MOST_REPS_UNTIMED)
            batches.append(self._cut(self._in_whole_blocks(batch, max(1, int(reps)), cost)))
            filled += share_of_rep * (batches[-1].stop - batches[-1].start) + _SECONDS_A_BATCH / length
        return Task(batches, others_are_idle, seconds)

    def _in_whole_blocks(self, batch: Batch, reps: int, cost: Cost) -> int:
        """A block that is cut in two is computed twice. That pays only where plain fits take
        nearly all the time."""
        if not self._is_vectorized:
            return reps
        block = block_around(batch.start + reps - 1, cost.block_rows)
        is_long = block.stop - batch.start > 2 * reps
        if is_long and len(block) * cost.vectorized < 0.1 * reps * batch.fits_per_rep * cost.fit:
            return reps
        return block.stop - batch.start

    def _part_of_replication(self, share_of_each: float) -> list[Batch]:
        """Some of the next replication's fits, if all of them would keep one worker busy while others idle,
        and for longer than it takes those to draw the data again."""
        batch = self._next()
        cost = self._costs.get(batch.scenario) or self._typical
        assert cost is not None
        fit_seconds = cost.fit - cost.shared / batch.fits_per_rep
        wanted = max(share_of_each, cost.shared, _SHORTEST_SHARE)
        if batch.fits_per_rep * fit_seconds < 1.5 * wanted or len(parts := batch.separable()) < 2:
            return []
        whole = self._cut(self._in_whole_blocks(batch, 1, cost))
        count = max(1, round(len(parts) * wanted / (batch.fits_per_rep * fit_seconds)))
        self.put_back(whole.only(parts[count:]))
        return whole.only(parts[:count])

    def _next(self) -> Batch:
        return self._batches[self._turns[0][1]][0]

    def _queue_for(self, batch: Batch) -> deque[Batch]:
        self._waiting_fits += batch.size
        self._waiting_reps += batch.stop - batch.start
        if not self._batches[batch.scenario]:
            heapq.heappush(self._turns, (self._reps_taken[batch.scenario], batch.scenario))
        return self._batches[batch.scenario]

    def _cut(self, reps: int) -> Batch:
        _, scenario = heapq.heappop(self._turns)
        batches = self._batches[scenario]
        whole = batches.popleft()
        batch = whole._replace(stop=min(whole.stop, whole.start + reps))
        batches.extendleft(whole.on(batch.stop, whole.stop))
        self._reps_taken[scenario] += batch.stop - batch.start
        self._waiting_fits -= batch.size
        self._waiting_reps -= batch.stop - batch.start
        if batches:
            heapq.heappush(self._turns, (self._reps_taken[scenario], scenario))
        return batch
