"""Runs one batch: draws its data, makes and scores its fits, and packs them."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from time import perf_counter
from typing import Any

import numpy as np

from simstudy.engine.execute.binding import Scenario
from simstudy.engine.execute.caller import Caller
from simstudy.engine.execute.data import DataSets
from simstudy.engine.execute.deadline import Deadline
from simstudy.engine.execute.errors import stopped_by
from simstudy.engine.execute.fitting import Fitter, require_independent_points
from simstudy.engine.execute.memory import Memory
from simstudy.engine.execute.recording.chunks import chunk_of, drop_fits
from simstudy.engine.execute.recording.recorder import Recorder
from simstudy.engine.execute.recording.scoring import Scorer
from simstudy.engine.execute.truths import Truths
from simstudy.engine.execute.vectorized import stacks
from simstudy.engine.execute.vectorized.blocks import block_around, blocks_over
from simstudy.engine.process.clocks import CpuShare, cpu_time
from simstudy.engine.work import Batch, Cost, Done, Outcome, Workload
from simstudy.store.chunk import Chunk
from simstudy.study.errors import StudyError

# Resetting the global state costs some 30 µs a call, which calls this slow do not notice.
_SLOW_CALL = 3e-3


class BatchRun:
    """A worker's first replication or block of some fits is run with the guard on. If its calls are cheap,
    and leave the global state alone, later ones are run with the guard off and timed by the wall clock."""

    def __init__(
        self, workload: Workload, caller: Caller, memory: Memory, batch: Batch, deadline: Deadline
    ) -> None:
        self.model, self.manifest = workload.model, workload.manifest
        self.caller, self.memory, self.batch, self.deadline = caller, memory, batch, deadline
        self.scenario = Scenario(self.model, self.manifest.seed, batch.scenario)
        self.truth = workload.truths[batch.scenario] if workload.truths else None
        self.recorders: dict[str, Recorder] = {}
        self.scorers: dict[str, Scorer] = {}
        self.fitters: list[Fitter] = []
        self.true_values: list[dict[str, Any]] = []
        self.error: BaseException | None = None
        self.block_rows = 1
        self.seconds = self.shared_seconds = self.vectorized_seconds = 0.0
        self.computed_until = batch.start
        self._is_handing_back = False

    def run(self) -> bool:
        """False if calls without the guard moved the global state, so that the batch must be run again."""
        guard, began = self.caller.guard, perf_counter()
        self.caller.avoid(self.batch.faults)
        self.caller.looks_for_leaks = not self.batch.is_sample
        self.caller.clock = cpu_time
        try:
            self._run_stretches()
        except KeyboardInterrupt as interruption:
            self.error = interruption
        except StudyError as error:
            self.error = StudyError(str(error))  # without its cause, which may not travel to the driver
        self.caller.leave_users_code()
        self.caller.warnings.take()
        guard.stop_watching()
        self.seconds = perf_counter() - began
        if guard.turn_on():
            return True
        if isinstance(self.error, KeyboardInterrupt):
            raise self.error
        return False

    def _run_stretches(self) -> None:
        guard, stretches = self.caller.guard, self._stretches()
        # A vectorised study may spend less time on a whole scenario than the guard would on its first block.
        kind = (0 if self.model.is_vectorized else self.batch.scenario, self.batch.fits)
        if kind not in self.memory.cheap:
            guard.watch()
            began = perf_counter()
            self._run_stretch(next(stretches))
            guard.stop_watching()
            if perf_counter() - began < _SLOW_CALL * (1 + len(self.fitters)):
                self.memory.cheap.add(kind)
        if self.computed_until >= self.batch.stop:
            return
        with self._unguarded() if kind in self.memory.cheap and not guard.is_needed else nullcontext():
            for reps in stretches:
                if self.recorders and (self._is_handing_back or self.deadline.has_passed()):
                    break
                self._run_stretch(reps)

    @contextmanager
    def _unguarded(self) -> Iterator[None]:
        """The fits made meanwhile are timed by the wall clock, and those times are scaled to the CPU's."""
        self.caller.guard.turn_off()
        self.caller.clock, share, first_rep = perf_counter, CpuShare(), self.computed_until
        try:
            yield
        finally:
            factor = share.so_far()
            for recorder in self.recorders.values():
                recorder.seconds.reshape(recorder.points, -1)[:, first_rep - recorder.reps.start :] *= factor

    def _stretches(self) -> Iterator[range]:
        """The replications that are worked on together: the fixed blocks, if any function is vectorised."""
        wanted = range(self.batch.start, self.batch.stop)
        if self.model.is_vectorized:
            self.block_rows = self.memory.block_rows(self.scenario, self.caller)
            yield from blocks_over(wanted, self.block_rows)
        else:
            yield from filter(None, (wanted[:1], wanted[1:]))

    def _run_stretch(self, reps: range) -> None:
        data, truths = self.memory.data_sets(self.scenario, self.caller, reps, self.truth)
        wanted = range(max(reps.start, self.batch.start), min(reps.stop, self.batch.stop))
        if not self.recorders:
            self.truth = truths.one(wanted.start) if self.truth is None else self.truth
            self._prepare()
        assert self.truth is not None
        data.curves, shared_before = self.truth.curves, data.shared_seconds
        try:
            self._fit(data, truths, wanted)
            for scorer in self.scorers.values():
                if scorer.vectorized:
                    scorer.score_vectorized(data, truths, wanted)
        except BaseException:
            if any(scorer.vectorized for scorer in self.scorers.values()):  # these fits lack their scores
                for fitter in self.fitters:
                    fitter.next_rep = wanted.start
            raise
        finally:
            self.shared_seconds += data.shared_seconds - shared_before
            self.computed_until = reps.stop
            made = range(wanted.start, self._reached())
            if self.scenario.truth is not None and made:
                self._keep_truths(truths, made)

    def _keep_truths(self, truths: Truths, made: range) -> None:
        """Fits do not count without their true values."""
        try:
            self.true_values.append(truths.many(made))
        except BaseException:
            for fitter in self.fitters:
                fitter.next_rep = min(fitter.next_rep, made.start)
            raise

    def _reached(self) -> int:
        """The end of the replications in which any fit has been made."""
        return max(fitter.next_rep for fitter in self.fitters)

    def _prepare(self) -> None:
        """Only after the first draw: the truth, and so the shapes to expect, may depend on the data."""
        assert self.truth is not None
        batch, losses = self.batch, self.model.losses
        keeps_models = any("model" in loss.of_the_fit for loss in losses.values())
        for fits in batch.fits:
            name = fits.estimator
            recorder = self.recorders[name] = Recorder(
                self.truth, len(fits.points), self._computable_reps(), keeps_models
            )
            points = [self.scenario.point(name, position) for position in fits.points]
            self.scorers[name] = Scorer(self.scenario, name, recorder, points, list(losses))
            first_point = 0
            for call in self.scenario.calls(fits):
                self.fitters.append(Fitter(self.scenario, call, recorder, first_point))
                self.fitters[-1].next_rep = batch.start
                first_point += len(call.points)

    def _computable_reps(self) -> range:
        """The replications that may be computed."""
        batch = self.batch
        if not self.model.is_vectorized:
            return range(batch.start, batch.stop)
        first, last = (block_around(rep, self.block_rows) for rep in (batch.start, batch.stop - 1))
        return range(first.start, last.stop)

    def _fit(self, data: DataSets, truths: Truths, wanted: range) -> None:
        plain = [fitter for fitter in self.fitters if fitter.bound.block is None]
        vectorized = [fitter for fitter in self.fitters if fitter.bound.block is not None]
        if wanted.start == 0 and not self.batch.is_sample:
            self._check_batched_fits(data)
        began = perf_counter()
        if self.scenario.dgp.block is not None:
            data.many(data.reps)
        for count, fitter in enumerate(vectorized, 1):
            fitter.make_block(data, wanted)
            self._score(fitter, data, truths, wanted)
            fitter.next_rep = wanted.stop
            if self.deadline.has_passed() and self._should_hand_back(
                data, began, count, len(self.fitters) - count
            ):
                self.memory.keep(data, truths, wanted.start)
                break
        self.vectorized_seconds += perf_counter() - began
        if plain and not self._is_handing_back:
            self._fit_one_by_one(plain, data, truths, wanted)

    def _fit_one_by_one(self, fitters: list[Fitter], data: DataSets, truths: Truths, wanted: range) -> None:
        has_losses, moment, last = bool(self.model.losses), self.deadline.moment, fitters[-1]
        has_truth_of_data = self.scenario.truth is not None
        is_kept_for_losses = any(scorer.vectorized for scorer in self.scorers.values())
        began = perf_counter()
        for rep in wanted:
            for fitter in fitters:
                fitter.make_one(data, rep)
                if has_losses:
                    self._score(fitter, data, truths, range(rep, rep + 1))
                if has_truth_of_data:
                    truths.one(rep)
                fitter.next_rep = rep + 1
                if perf_counter() > moment and (fitter is not last or rep + 1 < wanted.stop):
                    made = (rep - wanted.start) * len(fitters) + fitters.index(fitter) + 1
                    is_clean_break = fitter is last and self.scenario.dgp.block is None
                    if is_clean_break or self._should_hand_back(
                        data, began, made, len(wanted) * len(fitters) - made
                    ):
                        self._is_handing_back = True
                        if not is_clean_break:
                            self.memory.keep(data, truths, rep)
                        return
            if not is_kept_for_losses:
                data.release(rep)

    def _should_hand_back(self, data: DataSets, began: float, calls_made: int, calls_left: int) -> bool:
        """Whether to hand back the calls that are left on these data."""
        spent = max(perf_counter() - began - data.shared_seconds, 0)
        left = spent / calls_made * calls_left
        self._is_handing_back = bool(calls_left) and self.deadline.is_worth_handing_back(
            data.shared_seconds, spent, left
        )
        return self._is_handing_back

    def _score(self, fitter: Fitter, data: DataSets, truths: Truths, reps: range) -> None:
        if (scorer := self.scorers[fitter.fits.estimator]).plain:
            scorer.score_plain(data, truths, fitter.points, reps)

    def _check_batched_fits(self, data: DataSets) -> None:
        for fitter in self.fitters:
            if fitter.fits.is_batched and fitter.fits.estimator not in self.memory.checked:
                self.memory.checked.add(fitter.fits.estimator)
                require_independent_points(fitter, data)

    def outcome(self) -> Outcome:
        batch, outcome = self.batch, Outcome(error=self.error)
        if not self.fitters:
            outcome.leftover.append(batch)
            return outcome
        edges = sorted({batch.stop, *(fitter.next_rep for fitter in self.fitters)})
        for start, stop in itertools.pairwise(edges):
            waiting = [fitter.fits for fitter in self.fitters if fitter.next_rep <= start]
            outcome.leftover += batch._replace(start=start, stop=stop).only(waiting)
        made = batch.size - sum(rest.size for rest in outcome.leftover)
        for fits in batch.fits:
            own = [fitter for fitter in self.fitters if fitter.fits.estimator == fits.estimator]
            reps = range(batch.start, max(fitter.next_rep for fitter in own))
            for fitter in own:
                for point in fitter.points:
                    drop_fits(fitter.recorder, point, range(fitter.next_rep, reps.stop))
            points = self.manifest.estimators[fits.estimator].points(batch.scenario)
            self._pack(outcome, fits.estimator, [points[position].id for position in fits.points], reps)
        outcome.chunks = [
            chunk._replace(seconds=self.seconds * chunk.fits / max(made, 1)) for chunk in outcome.chunks
        ]
        outcome.done.append(Done(batch.scenario, made, self.seconds, self._cost(made, outcome.chunks)))
        return outcome

    def _pack(self, outcome: Outcome, estimator: str, point_ids: list[str], reps: range) -> None:
        if not reps:
            return
        series, truths = self.manifest.series(self.batch.scenario, estimator), None
        if self.scenario.truth is not None:
            truths = stacks.take(stacks.stack(self.true_values, are_stacked=True), slice(len(reps)))
        try:
            with np.errstate(all="ignore"):
                outcome.chunks.append(chunk_of(self.recorders[estimator], series, point_ids, reps, truths))
        except StudyError as error:
            who = f"estimator {estimator!r}"
            outcome.error = outcome.error or StudyError(
                str(stopped_by(error, who, self.scenario.setting.label, reps))
            )

    def _cost(self, made: int, chunks: list[Chunk]) -> Cost | None:
        """Without the time of the replications that a block held beyond those that were wanted."""
        if not made:
            return None
        reps = self._reached() - self.batch.start
        computed = self.computed_until - self._computable_reps().start if self.model.is_vectorized else reps
        vectorized = self.vectorized_seconds / computed
        seconds = max(self.seconds - vectorized * (computed - reps), 1e-9)
        size = sum(len(chunk.raw()) for chunk in chunks)
        shared = self.shared_seconds / (reps if self.scenario.dgp.block is None else computed)
        return Cost(seconds / made, max(1, size / made), shared, vectorized, self.block_rows)
