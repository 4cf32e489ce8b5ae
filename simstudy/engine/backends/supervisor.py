"""Runs tasks in a process of joblib's, and pins each hang or death on the one call that caused it.

Each worker is an executor of its own, so that a death takes no other worker's task with it.
"""

import os
import re
import threading
import time
from concurrent.futures import wait
from contextlib import suppress
from multiprocessing.shared_memory import SharedMemory
from typing import Any, NamedTuple

import psutil
from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor

from simstudy.engine.backends import worker
from simstudy.engine.backends.shipping import Shipment
from simstudy.engine.backends.trackers import start_trackers_quietly
from simstudy.engine.execute.binding import number_of_fits
from simstudy.engine.process.marker import MARKER_BYTES, Position, marker_in
from simstudy.engine.work import Batch, Fault, Outcome, Task
from simstudy.store.chunk import CRASH, TIMEOUT
from simstudy.study.errors import StudyError
from simstudy.system.threads import ONE_THREAD

# Frees the processes on a cluster that outlives a killed driver.
_IDLE_SECONDS = 120
_ENVIRONMENT = ONE_THREAD | {"NUMBA_NUM_THREADS": "1", "PYTHONFAULTHANDLER": ""}
# What a fit starts inherits this variable, and so can be found when its parent has died.
_OWNER = "SIMSTUDY_SUPERVISOR"
_NOWHERE = Position(0, 0, 0, 0, 0)


class _Death(NamedTuple):
    """A worker that died, or was killed for taking too long, and where it was."""

    status: int
    message: str
    position: Position


class Supervisor:
    """``hash_seed`` fixes the order of the worker's sets of strings."""

    def __init__(self, shipment: Shipment, hash_seed: int = 0) -> None:
        start_trackers_quietly()
        self._shipment = shipment
        self._marker: Any = SharedMemory(create=True, size=MARKER_BYTES)
        self._environment = _ENVIRONMENT | {_OWNER: self._marker.name, "PYTHONHASHSEED": str(hash_seed)}
        self._executor: Any = None
        self._lock = threading.Lock()
        self._is_closed = False
        self._study_number = 0

    def switch_to(self, shipment: Shipment) -> None:
        """Run another study from now on, in the same process and with the same time-out."""
        self._shipment, self._study_number = shipment, self._study_number + 1

    def run(self, task: Task) -> Outcome:
        """After a death, what came before the fatal call is made again, and what comes after it
        is handed back."""
        result = self._attempt(task)
        if isinstance(result, _Death) and not result.position.callee:
            result = self._attempt(task)
        if isinstance(result, Outcome):
            return result
        if not result.position.callee:
            return _outside_users_code(result)
        number = result.position.batch
        earlier, culprit, later = _split(task.batches[number], result.position)
        outcome, faults = self._isolate(culprit, result)
        outcome.deadly_scenarios.add(culprit.scenario)
        earlier, later = ([batch._replace(faults=faults) for batch in part] for part in (earlier, later))
        if (before := [*task.batches[:number], *earlier]) and outcome.error is None:
            outcome.absorb(self.run(Task(before)))
        outcome.leftover += [*later, *task.batches[number + 1 :]]
        return outcome

    def _isolate(self, batch: Batch, death: _Death) -> tuple[Outcome, tuple[Fault, ...]]:
        """Run the batch until it avoids every call that hangs, or that kills a fresh process on
        its second try."""
        suspects: set[tuple[int, ...]] = set()
        while True:
            _, callee, rep, rows, _ = death.position
            is_part_of_fault = any(
                fault.callee == callee and fault.rep <= rep < fault.rep + fault.rows for fault in batch.faults
            )
            if death.status == TIMEOUT or (callee, rep, rows) in suspects or (is_part_of_fault and rows > 1):
                message = death.message if death.status == TIMEOUT else f"{death.message} twice"
                fault = Fault(callee, rep, rows, death.status, message, self._shipment.timeout)
                batch = batch._replace(faults=(*batch.faults, fault))
            suspects.add((callee, rep, rows))
            result = self._attempt(Task([batch]))
            if isinstance(result, Outcome):
                return result, batch.faults
            if not result.position.callee and not callee:
                return _outside_users_code(result), batch.faults
            death = result

    def close(self) -> None:
        with self._lock:
            if not self._is_closed:
                self._is_closed = True
                self._kill()
                self._marker.close()
                self._marker.unlink()

    def _kill(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)
            self._executor = None

    def _kill_orphans(self) -> None:
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get(_OWNER) == self._marker.name:
                    process.kill()

    def _attempt(self, task: Task) -> Outcome | _Death:
        result = self._call(task, None) or self._call(task, self._shipment)
        assert result is not None
        return result

    def _call(self, task: Task, shipment: Shipment | None) -> Outcome | _Death | None:
        timeout = self._shipment.timeout
        with self._lock:
            if self._is_closed:
                return Outcome(leftover=task.batches)
            self._marker.buf[:MARKER_BYTES] = bytes(MARKER_BYTES)
            self._executor = self._executor or ProcessPoolExecutor(
                max_workers=1,
                timeout=_IDLE_SECONDS,
                initializer=worker.start,
                initargs=(self._shipment, self._study_number, self._marker.name, os.getpid()),
                env=self._environment,
            )
            try:
                future = self._executor.submit(worker.run, task, self._study_number, shipment)
            except BrokenProcessPool as error:  # it died while idle
                self._kill()
                return _Death(CRASH, _cause(error), _NOWHERE)
            while not (future.running() or future.done()):  # loky cannot be shut down cleanly before this
                time.sleep(1e-4)
        seen, since = None, time.monotonic()
        while True:
            is_done = bool(wait([future], timeout=0.5 if timeout is None else min(0.5, timeout / 10)).done)
            with self._lock:
                if self._is_closed:
                    return Outcome(leftover=task.batches)
                position = Position(*marker_in(bytes(self._marker.buf)))
                if is_done and not isinstance(future.exception(), BrokenProcessPool):
                    return future.result()
                if is_done:
                    self._kill()
                    self._kill_orphans()
                    return _Death(CRASH, _cause(future.exception()), position)
                if position != seen:
                    seen, since = position, time.monotonic()
                elif timeout is not None and position.callee and time.monotonic() - since > timeout:
                    self._kill()
                    return _Death(TIMEOUT, f"no result within {timeout:g} s", position)


def _split(batch: Batch, position: Position) -> tuple[list[Batch], Batch, list[Batch]]:
    """The work before the fatal call, the least work that makes that call, and the work after it."""
    start, stop = position.rep, position.rep + position.rows
    if not batch.on(start, stop):  # the call was on other replications of the same block
        return [], batch, []
    (culprit,), earlier, later = batch.on(start, stop), batch.on(0, start), batch.on(stop, batch.stop)
    parts = batch.separable()
    numbers = [number_of_fits(part) for part in parts]
    if position.callee not in numbers:  # the DGP, a step or a loss
        return earlier, culprit, later
    place = numbers.index(position.callee)
    (alone,) = culprit.only([parts[place]])
    return [*earlier, *culprit.only(parts[:place])], alone, [*culprit.only(parts[place + 1 :]), *later]


def _outside_users_code(death: _Death) -> Outcome:
    return Outcome(error=StudyError(f"{death.message} twice while it loaded the study or packed its results"))


def _cause(death: BaseException | None) -> str:
    codes = re.search(r"exit codes of the workers are \{(.+?)\}", str(death))
    return "the worker died" + (f" with {codes[1]}" if codes else "")
