"""Real Dask schedulers and workers as separate processes, on loopback."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import dask
import psutil
import pytest
from distributed import Client

import simstudy as ss
from simstudy.engine.backends import choice as backends
from simstudy.engine.backends.own_cluster import local_cluster
from simstudy.engine.plan import make_plan
from simstudy.engine.work import Batch, Fits, Task
from tests.framework.support import all_gone, assert_same, gamma_study, wait_until
from tests.framework.test_faults import FAULTY, failed

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    """Its processes start in a folder of their own, and are never told where the study's files are."""

    def __init__(self, folder, stack):
        self.folder, self.stack = folder, stack
        described = folder / "scheduler.json"
        self.scheduler = self.start("dask_scheduler", "--port", "0", "--scheduler-file", described)
        wait_until(lambda: described.exists() and described.read_text().endswith("}"))
        self.address = json.loads(described.read_text())["address"]

    def start(self, program, *arguments, **environment):
        command = [sys.executable, "-m", f"distributed.cli.{program}", *arguments, *ON_LOOPBACK]
        process = subprocess.Popen(
            command, cwd=self.folder, env=os.environ | environment, stderr=subprocess.DEVNULL
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def add_worker(self, *arguments, **environment):
        return self.start(
            "dask_worker", self.address, *(arguments or ["--nthreads=1", "--no-nanny"]), **environment
        )

    @property
    def settings(self):
        return "backend=dask", f"backend.address={self.address}"


@pytest.fixture
def cluster(project, tmp_path_factory):
    project.add(FAULTY)
    with ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("elsewhere"), stack)


def test_a_client_with_a_threaded_worker_equals_serial_without_the_studys_files(project, cluster):
    worker = cluster.add_worker("--nthreads=2")
    project.add("def late(data):\n    from helpers import shrink\n    return shrink(np.random.normal(), 1)")
    study = ss.load_study("study.yaml", "estimators.late=model.late")
    (project.folder / "model.py").unlink()
    with Client(cluster.address) as client:
        assert_same(ss.run(study, 300, backend=client), ss.run(study, 300, backend="serial"))
        assert client.submit(sum, [1, 2]).result() == 3  # the client is still the user's
    assert not [
        child for child in psutil.Process(worker.pid).children(True) if "LokyProcess" in str(child.cmdline())
    ]


def test_hangs_and_crashes_cost_no_dask_worker(project, cluster):
    worker = cluster.add_worker()
    faults = ("estimators.hangs=model.hangs", "estimators.dies=model.segfaults", "timeout=1")
    results = project.run(*faults, *cluster.settings)
    assert {(variant, status) for _, variant, _, status in failed(results)} == {
        ("hangs", "timeout"),
        ("dies", "crash"),
    }
    assert worker.poll() is None and not results.partial


def test_workers_may_join_and_leave(project, cluster):
    settings = ("estimators.slow=model.slow", "reps=400")
    first = cluster.add_worker(PAUSE="0.05")
    with project.start(*settings, *cluster.settings) as driver:
        wait_until(lambda: project.stored_bytes() > 0)
        children = psutil.Process(first.pid).children(recursive=True)
        first.kill()
        wait_until(lambda: all_gone(children))
        cluster.add_worker()
        assert driver.wait() == 0
    assert_same(ss.load(project.out), project.run(*settings, "out=null"))


def test_a_scheduler_that_dies_ends_the_run_with_a_summary(project, cluster):
    cluster.add_worker(PAUSE="0.05")
    with project.start("estimators.slow=model.slow", "reps=400", *cluster.settings) as driver:
        try:
            wait_until(project.stored_bytes)
            cluster.scheduler.kill()
            _, errors = driver.communicate(timeout=70)
        finally:
            driver.kill()
    assert "connection to the Dask scheduler was lost" in errors and (project.out / "summary.nc").exists()


def test_no_workers_ends_in_an_error(project, cluster):
    with pytest.raises(ss.StudyError, match="no workers for 1 s"):
        project.run(*cluster.settings, "backend.patience=1")


def test_no_scheduler_ends_in_an_error(project):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ss.StudyError, match="cannot join"):
            project.run("backend=dask", f"backend.address={address}", "backend.patience=1")


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        (
            "numpy-1.0.dist-info/METADATA",
            "Name: numpy\nVersion: 1.0\n",
            "a worker has numpy 1.0, but the driver",
        ),
        ("simstudy.py", "raise ImportError('not here')", "cannot import simstudy"),
    ],
)
def test_a_worker_with_another_environment_ends_in_an_error(project, cluster, file, text, message):
    path = cluster.folder / "other" / file
    path.parent.mkdir(parents=True)
    path.write_text(text)
    cluster.add_worker(PYTHONPATH=str(cluster.folder / "other"))
    with pytest.raises(ss.StudyError, match=message):
        project.run(*cluster.settings)


def test_the_local_cluster_takes_no_work_from_a_port_and_equals_serial(monkeypatch):
    targets = []
    monkeypatch.setattr(socket.socket, "connect", lambda self, address: targets.append(address))
    monkeypatch.setattr("distributed.comm.inproc.global_manager._ip", None)  # as in a new process
    with backends.open_backend(backends.choose("dask", 2, None), make_plan(gamma_study(), 1, 0)) as backend:
        info = backend._client.scheduler_info()
        assert all(address.startswith("inproc://") for address in [info["address"], *info["workers"]])
        listening = [c.laddr.ip for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN]
        assert set(listening) == {"127.0.0.1"} and not targets
    assert_same(*(ss.run(gamma_study(), 50, backend=name) for name in ("dask", "serial")))


@pytest.mark.parametrize(("silence_allowed", "seconds"), [("5 minutes", 30), ("20s", 2)])
def test_our_own_scheduler_asks_for_few_heartbeats_but_enough(silence_allowed, seconds):
    async def interval(dask_worker):
        await dask_worker.heartbeat()
        return dask_worker.periodic_callbacks["heartbeat"].callback_time / 1000

    with dask.config.set({"distributed.scheduler.worker-ttl": silence_allowed}), local_cluster(1) as client:
        assert list(client.run(interval).values()) == [seconds]


def test_tasks_grow_with_the_cluster_and_a_worker_that_lacks_the_study_is_sent_it():
    plan, task = make_plan(gamma_study(), 1, 0), Task([Batch(0, 0, 1, (Fits("mean", (0,), False),))])

    def outcome():
        backend.submit(task)
        while (found := backend.collect(0.2)) is None:
            pass
        return found

    with backends.open_backend(backends.choose("dask", 20, None), plan) as backend:
        assert backend.task_seconds == 5
        backend._have_study.update(backend._threads_of)  # as after a restart at the same address
        assert outcome().leftover == task.batches
        assert len(outcome().chunks) == 1
