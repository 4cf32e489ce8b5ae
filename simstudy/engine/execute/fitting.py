"""Makes one estimator's call on one replication or on a block, and records what comes of it."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from simstudy.engine.execute.binding import Scenario
from simstudy.engine.execute.data import DataSets, in_a_block
from simstudy.engine.execute.errors import Malformed, RunStopped, StepFailed
from simstudy.engine.execute.recording.recorder import Recorder
from simstudy.engine.execute.recording.returns import Slot, index_of, main_array
from simstudy.engine.execute.vectorized.blocks import narrowed, parts_of
from simstudy.engine.work import Fits


class Fitter:
    """The call that makes ``fits``, which are at the recorder's ``points``. It has been made in the
    replications before ``next_rep``."""

    def __init__(self, scenario: Scenario, fits: Fits, recorder: Recorder, first_point: int) -> None:
        self.scenario, self.fits, self.recorder = scenario, fits, recorder
        self.points = range(first_point, first_point + len(fits.points))
        self.bound = scenario.fit(fits)
        self.next_rep = recorder.reps.start
        self._steps = self.bound.all_steps()
        self._slot_of_rep_zero = recorder.slot(first_point, 0)
        self._has_points_first: bool | None = None

    def make_one(self, data: DataSets, rep: int) -> None:
        """For a function that is not vectorised."""
        if self.fits.is_batched:
            self._make(data, range(rep, rep + 1), range(rep, rep + 1))
            return
        caller = data.caller
        try:
            self.recorder.put_one(
                self._slot_of_rep_zero + rep, data.call_one(self.bound, rep), caller.seconds
            )
        except (Exception, SystemExit) as error:
            self._fail(data, range(rep, rep + 1), range(rep, rep + 1), error)
            return
        if self._steps or caller.warnings.first or data.draw_warnings:
            self._add_steps_and_warnings(data, range(rep, rep + 1))

    def make_block(self, data: DataSets, wanted: range) -> None:
        """A vectorised function gets whole blocks, so that its results do not depend on what is wanted."""
        assert self.bound.block is not None
        for reps in parts_of(data.reps, self.bound.block, wanted):
            self._make(data, reps, wanted)

    def _make(self, data: DataSets, reps: range, wanted: range) -> None:
        try:
            if self.bound.block is None:
                self._record(reps, data.call_one(self.bound, reps.start))
            else:
                if self.fits.is_batched and len(self.points) == len(reps) > 1:
                    self._learn_order_of_axes(data, reps)
                data.call_many(self.bound, reps, lambda returned: self._record(reps, returned))
        except (Exception, SystemExit) as error:
            self._fail(data, reps, wanted, error)
            return
        self.recorder.seconds[self._index(reps)] = data.caller.seconds / (len(self.points) * len(reps))
        if self._steps or data.caller.warnings.first or data.draw_warnings:
            self._add_steps_and_warnings(data, reps)

    def _fail(self, data: DataSets, reps: range, wanted: range, error: BaseException) -> None:
        """No fit fails for its neighbour's sake: first the points are tried apart, then the replications."""
        if isinstance(error, Malformed | RunStopped):
            raise data.stop(error, self.bound.who, reps) from None
        if len(self.points) == len(reps) == 1:
            slot = self._slot_of_rep_zero + reps.start
            self.recorder.fail(slot, error)
            if not isinstance(error, StepFailed):
                self.recorder.seconds[slot] = data.caller.seconds
                self._add_steps_and_warnings(data, reps)
            return
        self.recorder.erase(self._index(reps))
        data.caller.warnings.take()
        if len(self.points) > 1:
            for point, fits in zip(self.points, self.fits.singly(), strict=True):
                Fitter(self.scenario, fits, self.recorder, point)._make(data, reps, wanted)
        else:
            for part in narrowed(reps, wanted):
                self._make(data, part, wanted)

    def _record(self, reps: range, returned: Any) -> int:
        """Returns the axis along which the arrays hold the replications."""
        recorder, is_vectorized = self.recorder, self.bound.block is not None
        if not self.fits.is_batched:
            recorder.put(recorder.along_reps(self.points.start, reps), returned)
        elif isinstance(returned, list):
            if len(returned) != len(self.points):
                raise Malformed(f"it returned a list of {len(returned)} for {len(self.points)} tuning points")
            for point, entry in zip(self.points, returned, strict=True):
                slot: Slot = (
                    recorder.along_reps(point, reps) if is_vectorized else recorder.slot(point, reps.start)
                )
                if not isinstance(entry, Exception):
                    recorder.put(slot, entry)
                elif len(reps) > 1:
                    raise entry
                else:
                    recorder.fail(slot, entry)
        elif is_vectorized:
            if len(self.points) != len(reps):
                self._has_points_first = _first_axes(returned) == (len(self.points), len(reps))
            recorder.put(recorder.along_both(self.points, reps, bool(self._has_points_first)), returned)
            return 1 if self._has_points_first else 0
        else:
            recorder.put(recorder.along_points(self.points, reps.start), returned)
        return 0

    def _learn_order_of_axes(self, data: DataSets, reps: range) -> None:
        """With as many points as replications the shape does not show it, but a call on one
        point less does."""
        if self._has_points_first is None:
            fewer = self.fits._replace(points=self.fits.points[1:])
            trial = Fitter(self.scenario, fewer, Recorder(self.recorder.truth, len(fewer.points), reps), 0)
            data.call_many(trial.bound, reps, lambda returned: trial._record(reps, returned))
            data.caller.warnings.take()
            self._has_points_first = bool(trial._has_points_first)

    def _add_steps_and_warnings(self, data: DataSets, reps: range) -> None:
        """A fit's time includes that of its steps, as if it ran alone. Its own warning comes
        before theirs."""
        recorder, warning = self.recorder, data.caller.warnings.take()
        for rep in reps if data.draw_warnings else ():
            if rep in data.draw_warnings:
                recorder.note("warning", self._index(range(rep, rep + 1)), data.draw_warnings[rep])
        for step in self._steps:
            for result in data.results_of(step, reps):
                shared = reps
                if result.reps != reps:
                    shared = range(max(reps.start, result.reps.start), min(reps.stop, result.reps.stop))
                index = self._index(shared)
                recorder.seconds[index] += result.seconds_each
                if result.warning:
                    recorder.note("warning", index, result.warning)
        if warning:
            recorder.note("warning", self._index(reps), warning + in_a_block(reps))

    def _index(self, reps: range) -> int | slice | np.ndarray:
        if len(self.points) == len(reps) == 1:
            return self._slot_of_rep_zero + reps.start
        if len(self.points) == 1:
            return index_of(self.recorder.along_reps(self.points.start, reps))
        if len(reps) == 1:
            return index_of(self.recorder.along_points(self.points, reps.start))
        return index_of(self.recorder.along_both(self.points, reps))


def _first_axes(returned: Any) -> tuple[int, ...]:
    if isinstance(returned, Mapping):
        returned = next((entry for name, entry in returned.items() if name != "info"), None)
    return tuple(getattr(main_array(returned), "shape", ())[:2])


def require_independent_points(fitter: Fitter, data: DataSets) -> None:
    """Stop if a batched fit gives a point another result alone than among all points. Otherwise that result
    would depend on the order in which the sweep was extended."""
    scenario, first = fitter.scenario, range(1)
    everything = scenario.siblings(fitter.fits)
    # One that starts from its neighbour's solution stays within the solver's tolerance.
    tolerance = 1e-6 if fitter.bound.takes_rng else 1e-2

    def numbers(fits: Fits) -> np.ndarray:
        """Of the first replication, by point."""
        trial = Fitter(scenario, fits, Recorder(fitter.recorder.truth, len(fits.points), data.reps), 0)
        data.caller.restart_time_limit()
        with suppress(RunStopped):  # what is wrong with the wanted call shows when that is made
            if trial.bound.block is None:
                trial.make_one(data, 0)
            else:
                trial.make_block(data, first)
        where = trial.recorder.along_points(trial.points, 0).where
        return np.hstack(
            [np.empty((len(fits.points), 0))]
            + [
                record.fields[field][where].reshape(len(fits.points), -1)
                for _, record in sorted(trial.recorder.records.items())
                for field in ("estimate", "se", "lower", "upper", "p")
            ]
        )

    def differ(one: np.ndarray, other: np.ndarray) -> bool:
        if one.shape != other.shape:
            return False
        with np.errstate(all="ignore"):
            scale = np.abs(one).max(where=np.isfinite(one), initial=0)
            return bool((np.abs(one - other) > tolerance * scale).any())

    if len(everything.points) < 2:
        return
    together, singles = numbers(everything), everything.singly()
    for position in (-1, 0):
        if differ(together[position], numbers(singles[position])[0]) and not differ(
            together, numbers(everything)
        ):
            label = scenario.point(fitter.fits.estimator, everything.points[position]).label
            problem = Malformed(
                f"its result at {label} depends on which other tuning points are asked for, as when each "
                "draws from rng in turn. Make what the points share, such as the imputations or the "
                "resamples, in a step (steps=), and leave out ss.batched"
            )
            raise data.stop(problem, fitter.bound.who, first)
