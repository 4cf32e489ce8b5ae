"""Many Dask workers in one process, which ends when its standard input does.

A small machine cannot hold 1,000 threads with a process each. So one thread makes all the fits, and a timer
holds each answer back as if a fit took ``FIT_SECONDS``. The driver and the scheduler see no difference.
"""

import asyncio
import os
import pickle
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

import dask
from distributed import Security, Worker

from benchmarks._sleeping_study import FIT_SECONDS
from simstudy.engine.backends import remote
from simstudy.engine.backends.own_cluster import LOOPBACK, NO_DASHBOARD, QUIET
from simstudy.engine.backends.shipping import Shipment, unpack_study
from simstudy.engine.execute.runner import Runner
from simstudy.engine.work import Outcome, Task

_delays: list[float] = []


class InstantSupervisor:
    def __init__(self, shipment: Shipment) -> None:
        self._runner = Runner(unpack_study(shipment))

    def run(self, task: Task) -> Outcome:
        outcome = self._runner.run(task)
        _delays.append(FIT_SECONDS * sum(done.fits for done in outcome.done))
        outcome.done = [done._replace(cost=done.cost._replace(fit=FIT_SECONDS)) for done in outcome.done]
        outcome.chunks = [chunk._replace(seconds=FIT_SECONDS * chunk.fits) for chunk in outcome.chunks]
        return outcome

    def close(self) -> None:
        pass


class DelayingExecutor(Executor):
    def submit(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future:
        future, result = Future(), function(*arguments, **options)
        future.set_running_or_notify_cancel()
        asyncio.get_running_loop().call_later(_delays.pop() if _delays else 0, future.set_result, result)
        return future


async def serve(address: str, security: Security | None, workers: int, threads: int) -> None:
    options = {"nthreads": threads, "host": LOOPBACK, "security": security, "memory_limit": 0, **NO_DASHBOARD}
    for _ in range(workers):
        await Worker(address, executor=DelayingExecutor(), **options)
    await asyncio.Event().wait()


def end_with_input() -> None:
    """In a thread of its own, so that it works however busy the workers are."""
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    remote.Supervisor = InstantSupervisor
    dask.config.set(QUIET)
    arguments = pickle.load(sys.stdin.buffer)
    threading.Thread(target=end_with_input, daemon=True).start()
    asyncio.run(serve(*arguments))
