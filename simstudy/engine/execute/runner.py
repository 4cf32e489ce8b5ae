"""Runs tasks in this process."""

from typing import Any

import numpy as np

from simstudy.engine.execute.batch import BatchRun
from simstudy.engine.execute.caller import Caller, Guard
from simstudy.engine.execute.deadline import Deadline
from simstudy.engine.execute.global_state import GlobalState
from simstudy.engine.execute.memory import Memory
from simstudy.engine.execute.reads import ReadWatch
from simstudy.engine.execute.rescoring import RescoringRun
from simstudy.engine.fingerprint.machine import this_machine
from simstudy.engine.process.marker import BATCH, marker_in
from simstudy.engine.work import Batch, Outcome, Task, Workload


class Runner:
    """``shared_memory`` is where a supervisor looks for the marker."""

    def __init__(self, workload: Workload, shared_memory: Any = None) -> None:
        self.workload = workload
        self._state = GlobalState(workload.held, workload.settings)
        # A copy of a held generator could be drawn from unseen.
        self._caller = Caller(Guard(self._state, is_needed=bool(workload.held)), marker_in(shared_memory))
        self._memory = Memory()
        self._reads = ReadWatch(workload.readers, workload.home)
        # Once it has freed a block this large, glibc keeps smaller ones, and does not fault in each array
        # anew.
        np.empty(30_000_000, "u1")

    def run(self, task: Task) -> Outcome:
        outcome, deadline = Outcome(), Deadline(task.seconds, task.others_are_idle)
        with self._state.borrowed(), self._reads.watching():
            self._caller.warnings.listen()
            for number, batch in enumerate(task.batches):
                if outcome.error is not None or (number and deadline.has_passed()):
                    outcome.leftover += task.batches[number:]
                    break
                self._caller.marker[BATCH] = number
                outcome.absorb(self._run_batch(batch, deadline))
        outcome.chunks = [chunk._replace(machine=chunk.machine or this_machine()) for chunk in outcome.chunks]
        outcome.reads = self._reads.take()
        return outcome

    def _run_batch(self, batch: Batch, deadline: Deadline) -> Outcome:
        kind = BatchRun if batch.stored is None else RescoringRun
        attempt = kind(self.workload, self._caller, self._memory, batch, deadline)
        if not attempt.run():
            self._memory.forget_data()
            attempt = kind(self.workload, self._caller, self._memory, batch, deadline)
            attempt.run()
        return attempt.outcome()
