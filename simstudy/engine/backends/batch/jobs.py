"""Keeps the wanted number of jobs in the batch system, and gives up when they cannot work."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from simstudy.engine.backends.batch import systems
from simstudy.engine.backends.batch.cleanup import Cleaner
from simstudy.engine.backends.batch.systems import CommandError, Phase, State
from simstudy.study.errors import StudyError
from simstudy.study.notices import tell

_LOG_LINES = 25
# Once jobs have worked, a failure may be one node's.
_MOST_FAILURES_IN_A_ROW = 3
# These are in units of ``poll``: how long jobs that run may take to connect once another has failed, and the
# longest pause before a submission.
_GRACE, _LONGEST_PAUSE = 2, 30


@dataclass(frozen=True)
class Request:
    """``make_job`` gives dask-jobqueue's job for a worker's name. ``poll`` and ``patience`` are seconds."""

    system: str
    jobs: int
    make_job: Callable[[str], Any]
    poll: float
    patience: float


@dataclass
class _Job:
    """``last_well`` is when it was last queued or connected; ``joined`` is when it first was connected."""

    id: str
    worker: str
    last_well: float = field(default_factory=time.monotonic)
    joined: float | None = None
    state: State | None = None


class Jobs:
    """The batch system is called from a thread, because a busy one takes many seconds to answer.

    ``connected`` gives the names of the workers that the scheduler has.
    """

    def __init__(self, request: Request, connected: Callable[[], set[str]], cleaner: Cleaner) -> None:
        self._request, self._connected, self._cleaner = request, connected, cleaner
        self._sample_job = request.make_job("sample")
        self._jobs: list[_Job] = []
        self._numbers = count()
        self._news: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._topics_told: set[str] = set()
        self._stop = threading.Event()
        self._thread: Future[None] = Future()
        self._last_result: float | None = None
        self._failures: list[tuple[float, str]] = []  # since the last result
        self._refused_since: float | None = None
        self._has_submitted = False
        self._pause = self._next_submission = 0.0

    @contextmanager
    def kept(self) -> Iterator["Jobs"]:
        with ThreadPoolExecutor(1) as threads:
            self._thread = threads.submit(self._keep)
            try:
                yield self
            finally:
                self._stop.set()

    def note_result(self) -> None:
        self._last_result = time.monotonic()

    def check(self, threads: int) -> None:
        if self._thread.done():
            self._thread.result()
        while not self._news.empty():
            tell(self._news.get())

    def _keep(self) -> None:
        self._submit_missing()
        while not self._stop.wait(self._request.poll):
            self._look_at_jobs()
            self._give_up_if_hopeless()
            self._submit_missing()

    def _submit_missing(self) -> None:
        began = time.monotonic()
        if began < self._next_submission or (self._failures and self._last_result is None):
            return
        while len(self._jobs) < self._request.jobs and not self._stop.is_set():
            worker = f"simstudy-{next(self._numbers)}"
            try:
                self._jobs.append(_Job(systems.submit(self._request.make_job(worker)), worker))
            except CommandError as refusal:
                self._note_refusal(str(refusal))
                return
            self._cleaner.note_jobs(job.id for job in self._jobs)
            self._has_submitted, self._refused_since = True, None
            if time.monotonic() - began > self._request.poll:  # the first jobs may have died meanwhile
                self._look_at_jobs()
                began = time.monotonic()
                if self._failures:
                    return

    def _note_refusal(self, refusal: str) -> None:
        now = time.monotonic()
        if self._jobs or self._refused_since is None:  # a limit on a user's jobs is no reason to give up
            self._refused_since = now
        if not self._has_submitted or now - self._refused_since > self._request.patience:
            raise StudyError(f"the batch system refused a job: {refusal}")
        self._tell_once("refusal", f"The batch system refused a job, which will be tried again: {refusal}")
        if self._jobs:
            self._pause_submissions()

    def _pause_submissions(self) -> None:
        poll = self._request.poll
        self._pause = min(max(poll, 2 * self._pause), _LONGEST_PAUSE * poll)
        self._next_submission = time.monotonic() + self._pause

    def _look_at_jobs(self) -> None:
        connected, now = self._connected(), time.monotonic()
        if self._last_result is not None:
            self._failures = [failure for failure in self._failures if failure[0] > self._last_result]
        for job in self._jobs:
            if job.worker in connected:
                job.state, job.last_well, job.joined = State(Phase.RUNNING), now, job.joined or now
        absent = [job for job in self._jobs if job.worker not in connected]
        if not absent:
            if len(self._jobs) == self._request.jobs:
                self._pause = 0.0
            return
        failures_before, listing = len(self._failures), self._listing()
        for job in absent:
            self._look_at(job, job.state if listing is None else listing.get(job.id, State(Phase.ENDED)))
        if not self._jobs:
            self._next_submission = 0.0
        elif len(self._failures) > failures_before:
            self._pause_submissions()
        queued = [job.state for job in self._jobs if job.state and job.state.phase is Phase.QUEUED]
        if queued and not connected:
            self._tell_once("queue", f"Waiting in the queue ({queued[0].words}), for as long as it takes.")

    def _listing(self) -> dict[str, State] | None:
        try:
            return systems.list_jobs(self._request.system)
        except CommandError as error:
            self._tell_once("listing", f"The batch system does not say how the jobs are: {error}")
            return None

    def _look_at(self, job: _Job, state: State | None) -> None:
        """A job's end must be seen twice, because listings and logs can both lag."""
        phase, is_repeated = state and state.phase, state == job.state
        job.state, patience = state, self._request.patience
        if phase is Phase.QUEUED:
            job.last_well = time.monotonic()
        elif phase is Phase.ENDED and is_repeated:
            self._remove(
                job, "ended before it finished a task" if job.joined else "ended before it connected"
            )
        elif state and phase is Phase.STUCK and is_repeated:
            self._remove(job, f"cannot start ({systems.why_stuck(self._request.system, job.id, state)})")
        elif phase is not Phase.ENDED and time.monotonic() - job.last_well > patience:
            self._remove(job, f"did not connect within backend.patience, {patience:g} s")

    def _remove(self, job: _Job, what_happened: str) -> None:
        if job.state is None or job.state.phase is not Phase.ENDED:
            with suppress(CommandError):  # it has just ended
                systems.cancel(self._sample_job.cancel_command, job.id)
        self._jobs.remove(job)
        self._cleaner.note_jobs(job.id for job in self._jobs)
        # It connected at some time since the look before the one that saw it.
        if job.joined and self._last_result and self._last_result > job.joined - 2 * self._request.poll:
            return  # as at its walltime
        failure = f"{job.id} {what_happened}. {self._log_of(job)}"
        self._failures.append((time.monotonic(), failure))
        if self._last_result is not None:
            self._tell_once("failure", f"Job {failure}\nJobs that fail are replaced.")

    def _log_of(self, job: _Job) -> str:
        folder, parts = Path(self._sample_job.log_directory), []
        for path in systems.logs_of(job.id, folder):
            with suppress(OSError):
                if lines := path.read_text(encoding="utf-8", errors="replace").strip().splitlines():
                    parts.append("\n    ".join([f"Its log {path} ends:", *lines[-_LOG_LINES:]]))
        return "\n".join(parts) or f"It wrote no log in {folder}. Do the nodes share that folder?"

    def _give_up_if_hopeless(self) -> None:
        has_worked = self._last_result is not None
        if len(self._failures) < (_MOST_FAILURES_IN_A_ROW if has_worked else 1) or self._connected():
            return
        others_run = any(job.state and job.state.phase is Phase.RUNNING for job in self._jobs)
        if not others_run or time.monotonic() - self._failures[0][0] >= _GRACE * self._request.poll:
            raise StudyError(f"job {self._failures[-1][1]}")

    def _tell_once(self, topic: str, text: str) -> None:
        if topic not in self._topics_told:
            self._topics_told.add(topic)
            self._news.put(text)
