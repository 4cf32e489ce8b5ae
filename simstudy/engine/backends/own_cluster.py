"""A Dask scheduler in the driver's process, for a local cluster or for the jobs of a batch system.

It serves one run and nobody else, so it leaves out the work that a shared scheduler does all the time.
"""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

import dask
from distributed import Client, Scheduler, SpecCluster, Worker
from distributed.comm.inproc import global_manager

LOOPBACK = "127.0.0.1"
# Dask always serves status pages, by default on every interface.
NO_DASHBOARD = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
# These serve a dashboard that is off, or move tasks and data that are where they should be.
QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "10s",
    "distributed.admin.tick.cycle": "1h",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.client.scheduler-info-interval": "1h",
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
}
_NO_PAGES: dict[str, Any] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
_HEARTBEAT_SECONDS = 30.0


class _QuietScheduler(Scheduler):
    """The driver reaches it at ``inner_address``, through memory instead of a socket."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # Four times a second, these ask whether to shut down a cluster that nobody uses.
        for name in ("idle-timeout", "no-workers-timeout"):
            self.periodic_callbacks.pop(name, None)

    async def start_unsafe(self) -> Any:
        await super().start_unsafe()
        await self.listen("inproc://")
        self.inner_address = self.listeners[-1].contact_address
        return self

    def heartbeat_worker(self, **report: Any) -> dict[str, Any]:
        """At Dask's own rate, heartbeats cost as much as all the tasks.

        A worker that dies is noticed by its connection. Heartbeats only find one that is frozen, once it has
        been silent for ``worker_ttl``.
        """
        seconds = min(_HEARTBEAT_SECONDS, self.worker_ttl / 10) if self.worker_ttl else _HEARTBEAT_SECONDS
        return super().heartbeat_worker(**report) | {"heartbeat-interval": seconds}


@contextlib.contextmanager
def own_cluster(
    scheduler: dict[str, Any], workers: dict[str, Any] | None = None, silence_logs: Any = logging.ERROR
) -> Iterator[tuple[SpecCluster, Client]]:
    """``scheduler`` has the options of Dask's ``Scheduler``, and ``workers`` is for its ``SpecCluster``."""
    # Addresses in memory name this machine, which Dask would look up by a socket toward a public host.
    global_manager._ip = global_manager._ip or LOOPBACK
    with (
        dask.config.set(QUIET),
        SpecCluster(
            workers,
            {"cls": _QuietScheduler, "options": NO_DASHBOARD | scheduler},
            security=scheduler.get("security"),
            silence_logs=silence_logs,
            scheduler_sync_interval=3600,
        ) as cluster,
        Client(cluster.scheduler.inner_address, loop=cluster.loop, set_as_default=False) as client,
    ):
        yield cluster, client


@contextlib.contextmanager
def local_cluster(threads: int) -> Iterator[Client]:
    """One Dask worker in the driver, whose threads only supervise: each starts its own process.

    The worker and the scheduler talk through memory, so there is no port at which others could run code.
    """
    options = {"nthreads": threads, "protocol": "inproc://", "memory_limit": 0, **NO_DASHBOARD}
    workers = {"local": {"cls": Worker, "options": options}}
    with dask.config.set(_NO_PAGES), own_cluster({"protocol": "inproc://"}, workers) as (_, client):
        yield client
