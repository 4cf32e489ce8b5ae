"""What a big cluster costs the driver, and what many shards cost the store.

The times are the CPU time of the process that holds the driver and the scheduler, from the start of a run to
its summary. A fit takes 0.1 s. In the first rows the Dask workers are real and in another process, but a
timer stands in for each thread's sleep, so that a small machine can play a big cluster. Those rows run side
by side. A batch system's scheduler is the one that simstudy starts for SLURM and the like, with TLS. The
local workers are real processes that sleep, and their row includes starting them, and importing Dask.
"""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path

from distributed import Client, LocalCluster, Security

import simstudy as ss
from benchmarks._sleeping_study import draw, driver_seconds, mean
from benchmarks.harness import Row, cpu_seconds
from simstudy.engine.backends.own_cluster import LOOPBACK, NO_DASHBOARD, own_cluster

# A cluster that takes longer than this has gone wrong, and must not hold up the machine.
LONGEST_SECONDS = 120
SCRIPTS = Path(__file__).parents[1]


@contextmanager
def scheduler_here(is_ours: bool) -> Iterator[tuple[Client, str, Security | None]]:
    """Yields its client, its address and its keys."""
    if is_ours:
        security = Security.temporary()
        options = {"host": LOOPBACK, "port": 0, "protocol": "tls://", "security": security}
        with own_cluster(options) as (cluster, client):
            yield client, cluster.scheduler_address, security
        return
    options = {"host": LOOPBACK, "scheduler_kwargs": dict(NO_DASHBOARD), "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=0, dashboard_address=None, **options) as cluster, Client(cluster) as client:
        yield client, cluster.scheduler_address, None


def simulated_cluster_row(workers: int, threads_each: int, seconds: float, is_ours: bool, target: str) -> Row:
    """It needs a process of its own, which it ends if the cluster gets stuck."""
    watchdog = threading.Timer(LONGEST_SECONDS, os._exit, [1])
    watchdog.daemon = True
    watchdog.start()
    driver_seconds(mean, 1, 1, "serial")  # imports
    threads, command = workers * threads_each, [sys.executable, "-m", "benchmarks._sleeping_workers"]
    with (
        scheduler_here(is_ours) as (client, address, security),
        subprocess.Popen(command, cwd=SCRIPTS, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as process,
    ):
        process.stdin.write(pickle.dumps((address, security, workers, threads_each)))
        process.stdin.flush()
        client.wait_for_workers(workers)
        began = time.perf_counter()
        spent = driver_seconds(mean, threads, seconds, client)
        wall = time.perf_counter() - began
    scheduler = "a batch system's scheduler" if is_ours else "your own scheduler with Dask's defaults"
    job = f"{threads:,} threads in {workers} workers, on {scheduler}: CPU for each second of a thread"
    return Row(
        job, spent / (threads * seconds), target=target, note=f"{seconds:g} s of work took {wall:.0f} s"
    )


def local_cluster_row(workers: int, seconds: float) -> Row:
    def cost(backend: str) -> float:
        command = [sys.executable, "-m", "benchmarks._sleeping_study", backend, str(workers), str(seconds)]
        return float(subprocess.check_output(command, cwd=SCRIPTS, timeout=LONGEST_SECONDS))

    job = f"{workers} local workers on Dask, with {seconds:g} s of work each: the driver's CPU"
    return Row(job, cost("dask"), "joblib", cost("joblib"), "≥ 0.5")


def shard_rows(scenarios: int, reps: int, shards: int) -> Iterator[Row]:
    study = ss.Study(draw, {"n": range(10, 10 + scenarios)}, 0, {"mean": mean})
    with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as many:
        ss.run(study, reps, out=one, backend="serial", progress=False)
        for number in range(1, shards + 1):
            ss.run(study, reps, out=many, backend="serial", progress=False, shard=f"{number}/{shards}")
        ours, theirs = (cpu_seconds(lambda out=out: ss.load(out).summary()) for out in (many, one))
        sizes = [sum(path.stat().st_size for path in Path(out).glob("store/*")) / 1e6 for out in (many, one)]
    job = f"Summarising {scenarios:,} × {reps:,} fits from {shards} shards"
    yield Row(job, ours, "from one run", theirs, "≥ 0.5", "{:.1f} MB against {:.1f} MB".format(*sizes))


def rows() -> Iterator[Row]:
    clusters = [
        (64, 1, 24, True, "≤ 1.5 ms"),
        (64, 16, 24, True, "less"),
        (4, 16, 24, False, "≤ 1.5 ms"),
        (64, 1, 24, False, "≤ 1.5 ms"),
    ]
    with ProcessPoolExecutor(len(clusters), get_context("spawn")) as processes:
        yield from processes.map(simulated_cluster_row, *zip(*clusters, strict=True))
    yield local_cluster_row(64, 12)
    yield from shard_rows(200, 1000, 200)
