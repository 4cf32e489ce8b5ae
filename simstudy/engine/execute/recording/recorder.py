"""Collects what one estimator's fits return over some replications."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simstudy.engine.execute.caller import KnownFault
from simstudy.engine.execute.errors import Malformed, StepFailed
from simstudy.engine.execute.recording.models import Models
from simstudy.engine.execute.recording.returns import (
    EstimandRecord,
    Fields,
    Slot,
    Slots,
    by_coefficient,
    index_of,
    shape_of,
)
from simstudy.store.chunk import ERROR, MISSING, OK, VALUE
from simstudy.study.errors import StudyError, unknown
from simstudy.study.estimate import Estimate
from simstudy.study.names import LONE_ESTIMAND
from simstudy.study.notices import user_traceback
from simstudy.study.pandas_labels import text_index
from simstudy.study.r.returns import FROM_R, fit_from_r
from simstudy.study.truth import Truth

_LONGEST_MESSAGE = 500


class Recorder:
    """Arrays with one slot for each of ``points`` tuning points in each of the replications ``reps``.

    ``records`` has what the fits returned of each estimand, and ``scores`` their losses. ``notes`` has, for
    "message" and "warning", each slot's position in ``texts``.
    """

    def __init__(self, truth: Truth, points: int, reps: range, keeps_models: bool = False) -> None:
        self.truth, self.points, self.reps = truth, points, reps
        self.size = points * len(reps)
        self.status = np.full(self.size, MISSING, "u1")
        self.seconds = np.full(self.size, np.nan, "f4")
        self.records: dict[str, EstimandRecord] = {}
        self.scores: dict[str, EstimandRecord] = {}
        self.info = Fields(self.size, (), "info")
        self.models = Models(self.size) if keeps_models else None
        self.notes: dict[str, np.ndarray] = {}
        self.texts: dict[str, int] = {}
        self.traceback = ""
        self.timeout: float | None = None
        self._lone = None if len(truth.values) > 1 else next(iter(truth.values), LONE_ESTIMAND)
        self._number_views: tuple[Any, ...] | None = None  # memory views, which are quicker to write to
        # Then the labels of a pandas object name estimands, and not the entries of a vector.
        self._is_by_label = truth.is_named and (
            self._lone is None or getattr(truth.values.get(self._lone), "shape", None) == ()
        )

    def slot(self, point: int, rep: int) -> int:
        return point * len(self.reps) + rep - self.reps.start

    def along_reps(self, point: int, reps: range) -> Slots:
        where = slice(self.slot(point, reps.start), self.slot(point, reps.stop))
        return Slots(where, (len(reps),), f"the {len(reps)} replications", is_vectorized=True)

    def along_points(self, points: range, rep: int) -> Slots:
        where = slice(self.slot(points.start, rep), self.slot(points[-1], rep) + 1, len(self.reps))
        return Slots(where, (len(points),), f"the {len(points)} tuning points")

    def along_both(self, points: range, reps: range, points_first: bool = True) -> Slots:
        where = np.add.outer(
            np.array(points) * len(self.reps), np.arange(reps.start, reps.stop) - self.reps.start
        )
        where = where if points_first else where.T
        meaning = f"the {len(reps)} replications and the {len(points)} tuning points, in either order,"
        return Slots(where, where.shape, meaning, is_vectorized=True)

    def put_one(self, slot: int, returned: Any, seconds: float) -> None:
        """A number, alone or with its standard error, is the usual return of the cheapest fits, and needs
        none of the checks of ``put``."""
        if (views := self._number_views) is not None:
            value, se = returned, None
            if type(returned) is Estimate and (
                returned.ci is returned.p is returned.df is returned.info is returned.model is None
            ):
                value, se = returned.value, returned.se
            estimates, errors, given, statuses, times = views
            if isinstance(value, float) and (se is None or (errors is not None and isinstance(se, float))):
                estimates[slot], given[slot], statuses[slot], times[slot] = value, VALUE, OK, seconds
                if se is not None:
                    errors[slot] = se
                return
        self.put(slot, returned)
        self.seconds[slot] = seconds
        record = self.records.get(self._lone or "")
        if views is None and record is not None and not record.shape:
            errors = record.fields["se"].data if "se" in record.fields else None
            arrays = (record.given, self.status, self.seconds)
            self._number_views = (record.fields["estimate"].data, errors, *(array.data for array in arrays))

    def put(self, slot: Slot, returned: Any) -> None:
        if type(returned) in FROM_R:
            try:
                returned = fit_from_r(returned, self.truth.values if self.truth.is_named else ())
            except StudyError as error:
                raise Malformed(str(error)) from None
        if type(returned) is Estimate and self._lone and not self._is_by_label:
            self._put(slot, self._lone, returned)
        elif type(returned) is dict or isinstance(returned, Mapping):
            if len(returned) < 2 and not returned.keys() - {"info"}:
                raise Malformed("it returned no estimand")
            for name, entry in returned.items():
                if name == "info":
                    self._put_info(slot, entry)
                else:
                    self._put(slot, name, entry)
        elif self._is_by_label and text_index(returned.value if isinstance(returned, Estimate) else returned):
            self.put(slot, by_coefficient(returned, self.truth.values))
        elif self._lone or _has_no_value(returned):
            self._put(slot, self._lone or "test", returned)
        else:
            raise Malformed(
                f"it must return a dict by estimand ({', '.join(self.truth.values)}), not {returned!r:.80}"
            )
        self.status[slot if isinstance(slot, int) else slot.where] = OK

    def fail(self, slot: Slot, error: BaseException) -> None:
        index, place = index_of(slot), ""
        if isinstance(error, StepFailed):
            place, error = f"in {error.who}: ", error.cause
        if isinstance(error, KnownFault):
            self.status[index], self.timeout = error.fault.status, error.fault.timeout
            self.note("message", index, f"{place}{error}")
        else:
            self.status[index] = ERROR
            self.note("message", index, f"{place}{type(error).__name__}: {error}")
            self.traceback = self.traceback or user_traceback(error)
        self.erase(index)

    def erase(self, index: int | slice | np.ndarray) -> None:
        """Undo a return that was only partly recorded."""
        records = [*self.records.values(), *self.scores.values()]
        for record in records:
            record.given[index] = 0
        for fields in (self.info, *(record.fields for record in records)):
            for values in fields.values():
                values[index] = np.nan

    def note(self, kind: str, index: int | slice | np.ndarray, text: str) -> None:
        """``kind`` is "message" or "warning"."""
        if kind not in self.notes:
            self.notes[kind] = np.full(self.size, -1, "i4")
        self.notes[kind][index] = self.texts.setdefault(text[:_LONGEST_MESSAGE], len(self.texts))

    def add_record(self, name: str, shape: tuple[int, ...]) -> EstimandRecord:
        record = self.records[name] = EstimandRecord(name, shape, self.size, self.truth.curves.get(name))
        record.fields.labels = self.truth.labels.get(name)
        return record

    def score_record(self, name: str) -> EstimandRecord:
        if name not in self.scores:
            self.scores[name] = EstimandRecord(name, (), self.size, None)
        return self.scores[name]

    def _put(self, slot: Slot, name: str, returned: Any) -> None:
        if isinstance(returned, Estimate):
            if returned.info is not None:
                self._put_info(slot, returned.info)
            if returned.model is not None:
                if self.models is not None:
                    self.models.put(slot, returned.model)
                if returned.value is None and returned.p is None and returned.ci is None:
                    return
        (self.records.get(name) or self._new_record(name, slot, returned)).put(slot, returned)

    def _new_record(self, name: Any, slot: Slot, returned: Any) -> EstimandRecord:
        if not isinstance(name, str) or (
            self.truth.values and name not in self.truth.values and not _has_no_value(returned)
        ):
            raise Malformed(f"it returned an {unknown('estimand', name, self.truth.values)}")
        value = self.truth.values.get(name)
        return self.add_record(name, shape_of(returned, slot) if value is None else value.shape)

    def _put_info(self, slot: Slot, info: Any) -> None:
        if not isinstance(info, Mapping):
            raise Malformed(f"info must be a dict of flags and numbers, not {info!r:.80}")
        for name, value in info.items():
            if value is not None:
                number = float(value) if isinstance(value, int) else value
                self.info.write(name, slot, number, may_be_one_number=True)


def _has_no_value(returned: Any) -> bool:
    """As a pure test has none."""
    return isinstance(returned, Estimate) and returned.value is None
