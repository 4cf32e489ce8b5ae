"""Batch systems, on mock commands that really start the job script on loopback."""

import os
import shlex
import shutil
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import dask
import dask_jobqueue
import psutil
import pytest

import simstudy as ss
from simstudy.engine.backends.batch.scripts import job_options
from simstudy.engine.backends.clusters import DaskBackend
from tests.clusters import mock_batch
from tests.framework.support import assert_same, not_on_windows, wait_until
from tests.framework.test_faults import FAULTY

pytestmark = not_on_windows("batch systems run their jobs in a Unix shell")
COMMANDS = ["sbatch", "squeue", "scancel", "qsub", "qstat", "qdel", "bsub", "bjobs", "bkill"]
LOOPBACK_INTERFACE = socket.if_nameindex()[0][1]
DIES = "backend.job_script_prologue=['echo no such module','exit 1']"
HANGS = "backend.job_script_prologue=['echo mounting','sleep 100']"
# Fits wait while the file `gate` exists, once the driver has stored some.
GATED = """
def gated(data):
    while os.path.exists("gate") and os.path.getsize(os.environ["FIT_LOG"]) > 400:
        time.sleep(0.02)
    time.sleep(0.05 * os.path.exists("gate"))
    return data.mean()
"""


class Site:
    def __init__(self, folder):
        self.folder = folder
        (folder / "home").mkdir()

    def install(self, system):
        """Returns the settings of a run on it."""
        for command in COMMANDS:
            call = [sys.executable, "-SE", mock_batch.__file__, str(self.folder), system, command]
            (self.folder / command).write_text(f'#!/bin/sh\nexec {shlex.join(call)} "$@"\n')
            (self.folder / command).chmod(0o755)
        return f"backend={system}", "backend.host=127.0.0.1", "backend.poll=0.2"

    def switch(self, name, on=True):
        (self.folder / name).touch() if on else (self.folder / name).unlink()

    def jobs(self):
        return list(mock_batch.living_jobs(self.folder))

    def scripts(self):
        return [path.read_text() for path in sorted(self.folder.glob("*.sh"))]

    def count(self, events):
        """Of "refusals" or "listings"."""
        return len((self.folder / events).read_text()) if (self.folder / events).exists() else 0

    def cancel_all(self):
        mock_batch.cancel(self.folder, self.jobs())


@pytest.fixture
def site(project, tmp_path_factory, monkeypatch):
    made = Site(tmp_path_factory.mktemp("site"))
    monkeypatch.setenv("PATH", f"{made.folder}{os.pathsep}{os.environ['PATH']}")
    yield made
    try:
        wait_until(lambda: not made.jobs(), 10)
        assert not keys_in(project.folder)
    finally:
        made.cancel_all()


def keys_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]


@contextmanager
def meanwhile(action):
    with ThreadPoolExecutor(1) as threads:
        future = threads.submit(action)
        yield
        future.result()


def test_a_pbs_job_finds_its_keys_and_the_data_files_in_a_folder_with_spaces(project, site, monkeypatch):
    project.add("def offset(data):\n    return data.mean() + float(open('offset.txt').read())")
    folder = project.folder / "Ann's study"
    folder.mkdir()
    for name in ("model.py", "helpers.py", "study.yaml"):
        shutil.move(project.folder / name, folder)
    (folder / "offset.txt").write_text("3")
    monkeypatch.chdir(folder)
    settings = ("estimators.offset=model.offset", "out=null")
    assert_same(project.run(*settings, *site.install("pbs")), project.run(*settings))
    assert "tls://127.0.0.1" in site.scripts()[0]


def test_a_sites_interface_two_processes_and_a_queue_longer_than_the_patience(project, site, capsys):
    def start_late():
        wait_until(site.jobs)
        listening = [c.laddr.ip for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN]
        (key,) = keys_in(project.folder)
        modes = key.stat().st_mode & 0o777, key.parent.stat().st_mode & 0o777
        time.sleep(1)
        site.switch("hold", on=False)
        assert set(listening) == {"127.0.0.1"} and modes == (0o600, 0o700)

    site.switch("hold")
    backend, _, poll = site.install("slurm")
    config = {"jobqueue.slurm.interface": LOOPBACK_INTERFACE, "jobqueue.slurm.job-script-prologue": ["true"]}
    with dask.config.set(config), meanwhile(start_late):
        results = project.run(backend, poll, "backend.processes=2")
    assert_same(results, project.run("out=null"))
    (script,) = site.scripts()
    assert "--cpus-per-task=2" in script and "--nthreads 2" in script and "\ntrue\n" in script
    assert "Waiting in the queue (PENDING, Priority)" in capsys.readouterr().err


@pytest.mark.skipif(not shutil.which("tcsh"), reason="needs tcsh")
def test_an_sge_job_runs_under_csh_and_without_tls_if_asked(project, site, monkeypatch):
    (site.folder / "shell").write_text("tcsh")
    # A worker listens on its node's host name unless the scheduler is on 127.0.0.1.
    (site.folder / "hostname").write_text("#!/bin/sh\necho 127.0.0.1\n")
    (site.folder / "hostname").chmod(0o755)
    monkeypatch.setattr("simstudy.engine.backends.batch.cluster.LOOPBACK", "elsewhere")
    assert_same(project.run(*site.install("sge"), "backend.security=false"), project.run("out=null"))
    (script,) = site.scripts()
    assert "hostname" in script and "tcp://127.0.0.1" in script and "--tls" not in script


def script_of(system, **options):
    job_type = getattr(dask_jobqueue, f"{system.upper()}Cluster").job_cls
    return job_type("tls://127.0.0.1:1", "name", **job_options(system, options, True, [])).job_script()


def test_sge_is_asked_for_a_shell_slots_and_memory_unless_the_user_does(project):
    script = script_of("sge", cores=8, memory="16GiB", parallel_environment="shared")
    assert {"#$ -S /bin/bash", "#$ -pe shared 8", "#$ -l mem_free=2048M"} <= set(script.splitlines())
    script = script_of("sge", cores=8, resource_spec="h_vmem=4G", job_extra_directives=["-pe omp 8"])
    assert script.count("-pe ") == 1 and "mem_free" not in script and "h_vmem=4G" in script
    assert "-pe " not in script_of("sge")


def test_a_worker_is_given_one_address_and_the_sites_arguments(project):
    with dask.config.set({"jobqueue.pbs.interface": "ib0", "jobqueue.pbs.worker-extra-args": ["--x"]}):
        assert "--host" not in script_of("pbs") and "--x" in script_of("pbs")
        assert "--interface" not in script_of("pbs", worker_extra_args=["--host", "node"])
    assert "--host" not in script_of("pbs", worker_extra_args="--interface ib1")


@pytest.mark.parametrize("system", ["slurm", "pbs", "sge", "lsf"])
def test_a_job_that_dies_before_it_connects_ends_the_run_with_its_log(project, site, system):
    with pytest.raises(ss.StudyError, match=r"(?s)job 10\d ended before it connected.*no such module"):
        project.run(*site.install(system), DIES, "workers=2", "backend.queue=short")
    assert len(site.scripts()) <= 2 and "short" in site.scripts()[0]


def test_a_dead_job_ends_the_run_within_a_minute_while_another_hangs(project, site):
    site.switch("lingers")
    first_dies = "backend.job_script_prologue=['mkdir first && exit 1','sleep 100']"
    with pytest.raises(ss.StudyError, match="ended before it connected"):
        project.run(*site.install("slurm"), first_dies, "workers=2")
    assert site.count("listings") <= 5  # by default they are 10 s apart


@pytest.mark.parametrize(("system", "reason"), [("slurm", "PartitionTimeLimit"), ("sge", "can't chdir")])
def test_a_job_that_can_never_start_ends_the_run(project, site, system, reason):
    site.switch("stuck")
    with pytest.raises(ss.StudyError, match=f"job 101 cannot start .*{reason}"):
        project.run(*site.install(system))


def test_patience_runs_only_once_a_job_has_left_the_queue(project, site):
    def start_late():
        wait_until(site.jobs)
        time.sleep(1)
        site.switch("mute")  # nor does an outage of the batch system end the wait
        time.sleep(1)
        site.switch("hold", on=False)
        site.switch("mute", on=False)

    site.switch("hold")
    with meanwhile(start_late), pytest.raises(ss.StudyError, match=r"(?s)did not connect within.*mounting"):
        project.run(*site.install("pbs"), HANGS, "backend.patience=0.8")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("backend.queue=full", "refused a job: sbatch said: error: the limit"),
        ("backend.wall_time=1", "unexpected keyword argument 'wall_time'"),
        ("backend.shared_temp_directory=nowhere", "No such file.*nowhere"),
        ("backend.security=tls", "must be true, false"),
        ("backend.cores=0", "backend.cores"),
    ],
)
def test_a_bad_setting_is_named_at_once(project, site, setting, message):
    site.switch("refuse")
    with pytest.raises(ss.StudyError, match=message):
        project.run(*site.install("slurm"), setting)


def test_a_refused_resubmission_is_tried_again(project, site, capsys):
    def refuse_for_a_while():
        wait_until(project.stored_bytes)
        site.switch("refuse")
        site.cancel_all()
        (project.folder / "gate").unlink()
        wait_until(lambda: site.count("refusals") >= 2)
        site.switch("refuse", on=False)

    project.add(FAULTY + GATED)
    project.write("gate", "")
    settings = ("estimators.gated=model.gated", "reps=100")
    with meanwhile(refuse_for_a_while):
        results = project.run(*settings, *site.install("slurm"))
    assert_same(results, project.run(*settings, "out=null"))
    assert len(site.scripts()) == 2 and capsys.readouterr().err.count("will be tried again") == 1


def after_the_first_result(monkeypatch, action):
    """The driver does nothing else until the action has ended."""
    collect, waiting = DaskBackend.collect, [action]

    def collect_and_act(backend, wait):
        outcome = collect(backend, wait)
        if outcome is not None and waiting:
            waiting.pop()()
        return outcome

    monkeypatch.setattr(DaskBackend, "collect", collect_and_act)


def test_a_job_that_ends_just_after_its_first_result_is_replaced(project, site, monkeypatch):
    def end_the_job():
        site.cancel_all()
        wait_until(lambda: len(site.scripts()) == 2, 20)

    after_the_first_result(monkeypatch, end_the_job)
    assert_same(project.run(*site.install("slurm")), project.run("out=null"))


def test_a_run_whose_resubmissions_are_all_refused_summarises_what_it_has(project, site, monkeypatch):
    def end_the_job_for_good():
        site.switch("refuse")
        site.cancel_all()
        wait_until(lambda: site.count("refusals") >= 2)
        clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 601)  # past the patience
        monkeypatch.setattr("simstudy.engine.backends.batch.jobs.time", clock)

    after_the_first_result(monkeypatch, end_the_job_for_good)
    with pytest.raises(ss.StudyError, match="refused a job") as stop:
        project.run(*site.install("slurm"))
    assert stop.value.results.partial and (project.out / "summary.nc").exists()


def test_a_killed_driver_leaves_neither_keys_nor_queued_jobs(project, site):
    site.switch("hold")
    with project.start(*site.install("slurm"), "workers=2") as driver:
        wait_until(lambda: len(site.jobs()) == 2)
        assert "Waiting in the queue" in driver.stderr.readline() and keys_in(project.folder)
        driver.kill()
    wait_until(lambda: not site.jobs() and not list(project.folder.glob(".simstudy-keys*")))
