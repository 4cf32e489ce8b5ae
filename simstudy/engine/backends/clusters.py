"""The Dask backend: on a local cluster, or on a scheduler that is running."""

import asyncio
import contextlib
import pickle
import queue
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from typing import Any, Protocol

from distributed import Client, KilledWorker
from distributed.deploy import Cluster

from simstudy.engine.backends import remote
from simstudy.engine.backends.own_cluster import local_cluster
from simstudy.engine.backends.shipping import Shipment
from simstudy.engine.fingerprint.libraries import PYTHON
from simstudy.engine.work import TASK_SECONDS, Outcome, Task
from simstudy.study.errors import StudyError, positive
from simstudy.study.notices import tell

_MOST_LOSSES_IN_A_ROW = 20
# A task costs the driver and the scheduler some 4 ms. At this rate they use a few percent of a core, until
# tasks are as long as the work that a kill may lose.
_TASKS_A_SECOND, _LONGEST_TASK = 4, 8.0


def _remote(name: str) -> Callable[..., Any]:
    """A function of the module ``remote`` that travels by value, and imports it only when called.

    Sent by reference, it would stop a scheduler without simstudy, and make such a worker exit in silence.
    """

    def call(*arguments: Any) -> Any:
        return getattr(__import__("simstudy.engine.backends.remote", fromlist=[name]), name)(*arguments)

    return call


class Supply(Protocol):
    """Where a cluster's workers come from."""

    def check(self, threads: int) -> None:
        """Raise if it is no use waiting for workers."""

    def note_result(self) -> None:
        """Called from another thread as soon as a worker has finished a task, however busy the driver is."""


class _OthersWorkers:
    """Workers that someone else starts. They are awaited for ``patience`` seconds."""

    def __init__(self, patience: float) -> None:
        self._patience, self._last_with_workers = patience, time.monotonic()
        self._has_told = False

    def note_result(self) -> None:
        self._last_with_workers = time.monotonic()

    def check(self, threads: int) -> None:
        waited = time.monotonic() - self._last_with_workers
        if threads:
            self._last_with_workers = time.monotonic()
        elif waited > self._patience:
            raise StudyError(
                f"the cluster has had no workers for {self._patience:g} s. See their logs, or raise "
                "backend.patience"
            )
        elif waited > 10 and not self._has_told:
            self._has_told = True
            tell(f"Waiting for workers, for up to {self._patience:g} s. If none comes, see their logs.")


class DaskBackend:
    """It names a free worker for each task. Left to itself, Dask piles tasks on those that have the study."""

    def __init__(self, client: Any, shipment: Shipment, supply: Supply) -> None:
        self._client, self._supply = client, supply
        self._run = uuid.uuid4().hex
        # A task rather than scattered data: the scheduler can make it again when its holders have left.
        self._shipment = client.submit(bytes, pickle.dumps(shipment), key=f"simstudy-study-{self._run}")
        self._serve = _remote("serve")
        self._tasks: dict[Any, tuple[Task, str]] = {}
        self._finished: queue.SimpleQueue[tuple[Any, bytes | Exception | None]] = queue.SimpleQueue()
        self._threads_of: dict[str, int] = {}
        self._tasks_of: Counter[str] = Counter()
        self._have_study: set[str] = set()
        self._threads = self._most_threads = self._losses = 0
        self._counted = 0.0
        self._look_at_workers()

    @property
    def workers(self) -> int:
        return max(1, self._threads)

    @property
    def task_seconds(self) -> float:
        return min(max(TASK_SECONDS, self._threads / _TASKS_A_SECOND), _LONGEST_TASK)

    def has_room(self, tasks_out: int) -> bool:
        """Among several workers no task waits, because it might wait for a long one while others idle."""
        return tasks_out < self._threads + (len(self._threads_of) == 1)

    def submit(self, task: Task) -> None:
        worker = max(self._threads_of, key=lambda name: self._threads_of[name] - self._tasks_of[name])
        call: tuple[Any, ...]
        if worker in self._have_study:
            call = pickle.loads, pickle.dumps(remote.Call(self._run, pickle.dumps(task)))
        else:
            call = self._serve, self._run, pickle.dumps(task), self._shipment
        key = f"simstudy-{uuid.uuid4().hex}"
        future = self._client.submit(*call, key=key, workers=[worker], allow_other_workers=True)
        self._tasks[future] = task, worker
        self._tasks_of[worker] += 1
        asyncio.run_coroutine_threadsafe(self._fetch(future), self._client.loop.asyncio_loop)

    async def _fetch(self, future: Any) -> None:
        """In the client's own thread, so that the driver goes on while a result crosses the network."""
        try:
            answer = await future
            self._supply.note_result()
        except Exception as error:
            answer = error
        self._finished.put((future, answer))

    def collect(self, wait: float) -> Outcome | None:
        try:
            if wait:
                self._look_at_workers()
            future, answer = self._finished.get(timeout=wait)
        except queue.Empty:
            return None
        task, worker = self._tasks.pop(future)
        self._tasks_of[worker] -= 1
        future.release()
        if isinstance(answer, Exception):
            self._note_loss(answer)
            return Outcome(leftover=task.batches)
        if answer is None:  # the worker has restarted, or Dask has moved the task
            self._have_study.discard(worker)
            return Outcome(leftover=task.batches)
        self._have_study.add(worker)
        self._losses = 0
        return pickle.loads(answer)

    def _note_loss(self, error: Exception) -> None:
        """A cancelled job is no fit's fault, so its task is made again. Other errors end the run."""
        if isinstance(error, ImportError):
            raise StudyError(f"a Dask worker cannot import simstudy ({error}); install it there")
        if not isinstance(error, KilledWorker | CancelledError | OSError):
            raise error
        self._losses += 1
        if self._losses > _MOST_LOSSES_IN_A_ROW + 2 * self._most_threads:
            raise StudyError(f"Dask keeps losing tasks; see its workers' logs. The last: {error}")

    def _look_at_workers(self) -> None:
        self._count_workers()
        self._supply.check(self._threads)

    def _count_workers(self) -> None:
        now = time.monotonic()
        if now - self._counted < (1.0 if self._threads else 0.1):
            return
        self._counted = now
        threads = self._ask(self._client.nthreads)
        if joined := threads.keys() - self._threads_of.keys():
            self._require_same_python(list(joined))
        if left := self._threads_of.keys() - threads.keys():
            # Dask does not offer their tasks to workers that join later.
            orphans = [future for future, (_, worker) in self._tasks.items() if worker in left]
            self._ask(self._client.cancel, orphans)
        self._threads_of, self._threads = threads, sum(threads.values())
        self._most_threads = max(self._most_threads, self._threads)

    def _ask(self, method: Callable[..., Any], *arguments: Any, seconds: float = 300, **options: Any) -> Any:
        """Call a method of the client, which by itself may wait for ever for a scheduler that has gone."""
        if self._client.status == "running":
            with contextlib.suppress(OSError):  # which a time-out is too
                return self._client.sync(method, *arguments, callback_timeout=seconds, **options)
        raise StudyError("the connection to the Dask scheduler was lost")

    def _require_same_python(self, workers: list[str]) -> None:
        """Asked in a way that any Python understands: another's bytecode would kill the worker."""
        question = "'%s %d.%d' % (__import__('sys').implementation.name, *__import__('sys').version_info[:2])"
        answers = self._ask(self._client.run, eval, question, workers=workers, on_error="ignore")
        for worker, theirs in answers.items():
            if theirs != PYTHON:
                raise StudyError(f"the Dask worker {worker} has {theirs}, but the driver has {PYTHON}")

    def close(self) -> None:
        with contextlib.suppress(StudyError):
            self._ask(self._client.cancel, [*self._tasks, self._shipment], seconds=10)
            self._ask(self._client.run, _remote("release"), self._run, on_error="ignore", seconds=30)


@contextlib.contextmanager
def open_dask(
    client: Any, workers: int, options: dict[str, Any], shipment: Shipment
) -> Iterator[DaskBackend]:
    patience = positive("backend.patience", options.get("patience", 60))
    with contextlib.ExitStack() as stack:
        if isinstance(client, Cluster):
            client = stack.enter_context(Client(client, set_as_default=False))
        elif client is not None and client.status != "running":
            raise StudyError(f"the Dask client is {client.status}; pass one that is running")
        elif client is None and "address" in options:
            client = stack.enter_context(_join(options["address"], patience))
        elif client is None:
            client = stack.enter_context(local_cluster(workers))
        backend = DaskBackend(client, shipment, _OthersWorkers(patience))
        stack.callback(backend.close)
        yield backend


def _join(address: str, patience: float) -> Any:
    try:
        return Client(address, timeout=min(5 + patience, 30), set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise StudyError(f"cannot join the Dask scheduler at {address}: {error}") from None
