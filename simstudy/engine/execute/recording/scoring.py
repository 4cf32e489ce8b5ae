"""Scores fits with the study's losses, while their data and their models are still at hand."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from simstudy.engine.execute.binding import Bound, Scenario
from simstudy.engine.execute.data import DataSets, stream_of
from simstudy.engine.execute.errors import Malformed, StepFailed
from simstudy.engine.execute.recording.recorder import Recorder
from simstudy.engine.execute.truths import Truths, is_finite
from simstudy.engine.execute.vectorized.blocks import narrowed, parts_of
from simstudy.measures.intervals import intervals
from simstudy.store.chunk import NOT_GIVEN, OK, VALUE
from simstudy.study.design import Setting
from simstudy.study.functions.copies import private_copy
from simstudy.study.functions.losses import Loss
from simstudy.study.names import LONE_ESTIMAND


class Scorer:
    """Scores one estimator's fits with the losses ``names``. ``points`` are those of the recorder."""

    def __init__(
        self,
        scenario: Scenario,
        estimator: str,
        recorder: Recorder,
        points: Sequence[Setting],
        names: Sequence[str],
    ) -> None:
        self._scenario, self._estimator, self._recorder, self._points = scenario, estimator, recorder, points
        self._losses = scenario.model.losses
        self.plain = [name for name in names if self._losses[name].block is None]
        self.vectorized = [name for name in names if self._losses[name].block is not None]
        self._bound: dict[tuple[str, int], Bound] = {}

    def score_plain(self, data: DataSets, truths: Truths, points: range, reps: range) -> None:
        for rep in reps:
            for point in points:
                slot = self._recorder.slot(point, rep)
                for name in self.plain if self._recorder.status[slot] == OK else ():
                    try:
                        self._score_one(name, self._loss_at(name, point), data, truths, slot, rep)
                    except (Exception, SystemExit) as error:
                        raise data.stop(error, self._who(name), range(rep, rep + 1)) from error
        data.caller.warnings.take()
        if not self.vectorized:
            self._forget_models()

    def score_vectorized(self, data: DataSets, truths: Truths, wanted: range) -> None:
        for name in self.vectorized:
            for point in range(len(self._points)):
                bound = self._loss_at(name, point)
                assert bound.block is not None
                for reps in parts_of(data.reps, bound.block, wanted):
                    try:
                        self._score_many(name, bound, data, truths, point, reps)
                    except (Exception, SystemExit) as error:
                        raise data.stop(error, self._who(name), reps) from error
        data.caller.warnings.take()
        self._forget_models()

    def _score_one(
        self, name: str, bound: Bound, data: DataSets, truths: Truths, slot: int, rep: int
    ) -> None:
        loss, models = self._losses[name], self._recorder.models
        if "model" in loss.of_the_fit and not (models and models.has(slot)):
            return
        estimates, truth = self._estimates(slot, slot), truths.one(rep).values
        value: Any = np.nan
        try:
            arguments = data.steps_of_one(bound, rep) | self._parts_of_fit(loss, slot, slot)
            if loss.takes_data:
                arguments["data"] = private_copy(data.one(rep))
            if loss.takes_rng:
                arguments["rng"] = stream_of(bound, rep)
            true = {key: None if x is None else x.copy()[()] for key, x in truth.items()}
            value = data.caller.call(bound, rep, 1, self._as_given(loss, estimates, true), arguments)
        except StepFailed:
            pass
        except Exception as error:
            if self._lacks_estimand(error, estimates):
                return
            if _are_finite(estimates):
                raise
        are_finite = _are_finite(estimates)
        if value is not None or not are_finite:
            # A loss such as ``error > 1`` would score NaN as a success.
            self._recorder.score_record(name).put(slot, value if are_finite else np.nan)

    def _score_many(
        self, name: str, bound: Bound, data: DataSets, truths: Truths, point: int, reps: range
    ) -> None:
        """The loss always gets the whole of ``reps``, so that a replication's score and its random numbers do
        not depend on which others are there. A fit that is absent or has failed is stood in for
        by a sound one."""
        recorder, loss = self._recorder, self._losses[name]
        slots = np.arange(recorder.slot(point, reps.start), recorder.slot(point, reps.stop))
        waiting = recorder.status[slots] == OK
        if "model" in loss.of_the_fit:
            waiting &= recorder.models is not None and recorder.models.has(slots)
        while waiting.any():
            first = int(slots[waiting.argmax()])
            is_alike = waiting.copy()  # these have returned the same estimands
            for record in recorder.records.values():
                is_alike &= record.given[slots] == record.given[first]
            waiting &= ~is_alike
            is_sound = is_alike.copy()
            for values in self._estimates(first, slots).values():
                is_sound &= np.isfinite(values).reshape(len(slots), -1).all(axis=1)
            scores = np.full(len(slots), np.nan)
            try:
                if is_sound.any():
                    shown = np.where(is_sound, slots, slots[is_sound.argmax()])
                    scores = self._call_vectorized(name, bound, data, truths, shown, reps)
            except StepFailed:
                if len(reps) > 1:
                    for part in narrowed(reps, reps):
                        self._score_many(name, bound, data, truths, point, part)
                    return
            except KeyError as error:
                if self._lacks_estimand(error, self._estimates(first, first)):
                    continue
                raise
            record = recorder.score_record(name)
            record.fields["estimate"][slots[is_alike]] = np.where(is_sound, scores, np.nan)[is_alike]
            record.given[slots[is_alike]] = VALUE

    def _call_vectorized(
        self, name: str, bound: Bound, data: DataSets, truths: Truths, slots: np.ndarray, reps: range
    ) -> np.ndarray:
        loss, scratch = self._losses[name], Recorder(self._recorder.truth, 1, reps)
        arguments = data.steps_of_many(bound, reps) | self._parts_of_fit(loss, int(slots[0]), slots)
        if loss.takes_data:
            arguments["data"] = data.many(reps)
        true = {key: None if x is None else np.array(x) for key, x in truths.many(reps).items()}

        def accept(returned: Any) -> int:
            scratch.score_record(name).put(scratch.along_reps(0, reps), returned)
            return 0

        given = self._as_given(loss, self._estimates(int(slots[0]), slots), true)
        data.call_stacked(bound, reps, given, arguments, accept)
        return scratch.scores[name].fields["estimate"]

    def _estimates(self, like: int, slots: int | np.ndarray) -> dict[str, Any]:
        """Of the estimands that the fit in the slot ``like`` has estimated."""
        records = self._recorder.records.items()
        return {
            name: private_copy(record.fields["estimate"][slots])
            for name, record in records
            if record.given[like] == VALUE
        }

    def _parts_of_fit(self, loss: Loss, like: int, slots: int | np.ndarray) -> dict[str, Any]:
        """Those that the loss names. A number that a fit does not give is NaN."""
        recorder, parts = self._recorder, dict[str, Any]()
        for part in loss.ambiguous:
            if any(part in record.fields for record in recorder.records.values()):
                raise Malformed(
                    f"its argument {part!r} could be the study's or the fit's; rename the study's"
                )
        for part in loss.of_the_fit:
            if part == "model":
                assert recorder.models is not None
                parts[part] = (
                    recorder.models.one(slots) if isinstance(slots, int) else recorder.models.many(slots)
                )
                continue
            by_estimand = {
                name: _inference(
                    part, {field: private_copy(values[slots]) for field, values in record.fields.items()}
                )
                for name, record in recorder.records.items()
                if record.given[like] != NOT_GIVEN
            }
            parts[part] = by_estimand if self._is_by_name(by_estimand) else by_estimand.get(LONE_ESTIMAND)
        return parts

    def _as_given(self, loss: Loss, estimates: dict[str, Any], truths: dict[str, Any]) -> tuple[Any, Any]:
        """Dicts if the truth is a dict, and bare values otherwise."""
        if self._is_by_name(estimates):
            return estimates, truths or None
        if LONE_ESTIMAND not in estimates and not loss.of_the_fit:
            raise KeyError(LONE_ESTIMAND)
        return estimates.get(LONE_ESTIMAND), truths.get(LONE_ESTIMAND)

    def _is_by_name(self, returned: dict[str, Any]) -> bool:
        truth = self._recorder.truth
        return truth.is_named or (not truth.values and bool(returned.keys() - {LONE_ESTIMAND}))

    def _lacks_estimand(self, error: Exception, estimates: dict[str, Any]) -> bool:
        """Then the fit has no such score, which is no failure."""
        lacking = (self._recorder.truth.values.keys() or {LONE_ESTIMAND}) - estimates.keys()
        return isinstance(error, KeyError) and bool(error.args) and error.args[0] in lacking

    def _loss_at(self, name: str, point: int) -> Bound:
        key = name, point if self._losses[name].steps else 0
        if key not in self._bound:
            self._bound[key] = self._scenario.loss(name, self._points[point])
        return self._bound[key]

    def _who(self, name: str) -> str:
        return f"the loss {name!r} of estimator {self._estimator!r}"

    def _forget_models(self) -> None:
        if self._recorder.models is not None:
            self._recorder.models.clear()


def _are_finite(estimates: dict[str, Any]) -> bool:
    return all(map(is_finite, estimates.values()))


def _inference(part: str, fields: dict[str, Any]) -> Any:
    """A fit without limits of its own gets the 95% ones of its standard error."""
    absent = np.full_like(next(iter(fields.values())), np.nan)[()]
    if part not in ("lower", "upper") or "se" not in fields or "estimate" not in fields:
        return fields.get(part, absent)
    with np.errstate(all="ignore"):
        lower, upper = intervals(
            {x: np.atleast_1d(fields[x]) for x in ("estimate", "se", "df") if x in fields}, 0.95
        )
    from_se = (lower if part == "lower" else upper).reshape(np.shape(absent))
    return np.where(np.isnan(fields.get("level", absent)), from_se, fields.get(part, absent))[()]
