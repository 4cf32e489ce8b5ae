"""The backends on this machine: this process itself, and joblib's processes."""

import queue
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager

from simstudy.engine.backends.backend import Backend
from simstudy.engine.backends.shipping import Shipment
from simstudy.engine.backends.supervisor import Supervisor
from simstudy.engine.execute.global_state import one_thread
from simstudy.engine.execute.runner import Runner
from simstudy.engine.fingerprint.compiled import one_numba_thread, refresh
from simstudy.engine.fingerprint.study import StudyFingerprint
from simstudy.engine.plan import Plan
from simstudy.engine.work import TASK_SECONDS, Outcome, Task


@contextmanager
def ready_here(fingerprint: StudyFingerprint) -> Iterator[None]:
    """Let the study's functions run in this process as they would in a worker."""
    refresh(fingerprint.findings.compiled, fingerprint.digest())
    with one_thread(), one_numba_thread(fingerprint.findings.compiled):
        try:
            yield
        finally:
            if fingerprint.has_users_code:
                fingerprint.note_state_left_by_run()


class _Serial:
    workers, task_seconds = 1, TASK_SECONDS

    def __init__(self, plan: Plan) -> None:
        self._runner = Runner(plan.workload)
        self._task: Task | None = None

    def has_room(self, tasks_out: int) -> bool:
        return tasks_out == 0

    def submit(self, task: Task) -> None:
        self._task = task

    def collect(self, wait: float) -> Outcome | None:
        task, self._task = self._task, None
        return None if task is None else self._runner.run(task)


@contextmanager
def open_serial(plan: Plan) -> Iterator[Backend]:
    # As in a new worker: what a cached function has loaded may have changed since.
    for function in plan.fingerprint.findings.caches:
        function.cache_clear()
    with ready_here(plan.fingerprint):
        yield _Serial(plan)


class _Joblib:
    """A thread of the driver for each supervisor. A worker's process starts with its first task."""

    def __init__(self, supervisors: list[Supervisor], threads: ThreadPoolExecutor) -> None:
        self.workers, self.task_seconds = len(supervisors), TASK_SECONDS
        self._threads = threads
        self._idle: queue.LifoQueue[Supervisor] = queue.LifoQueue()
        self._finished: queue.SimpleQueue[Future[Outcome]] = queue.SimpleQueue()
        for supervisor in supervisors:
            self._idle.put(supervisor)

    def has_room(self, tasks_out: int) -> bool:
        return tasks_out <= self.workers  # one waits, so that no worker idles while the driver stores

    def submit(self, task: Task) -> None:
        self._threads.submit(self._run, task).add_done_callback(self._finished.put)

    def collect(self, wait: float) -> Outcome | None:
        try:
            return self._finished.get(timeout=wait).result()
        except queue.Empty:
            return None

    def _run(self, task: Task) -> Outcome:
        supervisor = self._idle.get()
        try:
            return supervisor.run(task)
        finally:
            self._idle.put(supervisor)


class KeptWorkers:
    """Processes that outlive a run, so that a series of short runs starts them only once."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._supervisors: list[Supervisor] = []
        # On Linux a worker dies with the thread that started it, so the threads are kept too.
        self._threads = ThreadPoolExecutor(count)

    def backend(self, shipment: Shipment, hash_seed: int) -> Backend:
        for supervisor in self._supervisors:
            supervisor.switch_to(shipment)
        self._supervisors = self._supervisors or [Supervisor(shipment, hash_seed) for _ in range(self._count)]
        return _Joblib(self._supervisors, self._threads)

    def close(self) -> None:
        for supervisor in self._supervisors:
            supervisor.close()
        self._threads.shutdown()


@contextmanager
def open_joblib(
    shipment: Shipment, workers: int, hash_seed: int = 0, kept: KeptWorkers | None = None
) -> Iterator[Backend]:
    """Whoever passes ``kept`` closes it."""
    if kept is not None:
        yield kept.backend(shipment, hash_seed)
        return
    with closing(KeptWorkers(workers)) as own:
        yield own.backend(shipment, hash_seed)
