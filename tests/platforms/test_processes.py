"""Clocks, time limits, threads and the end of workers, on every system."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import psutil
import pytest

import simstudy as ss
from simstudy.engine.process import accelerate, clocks
from simstudy.engine.process.time_limit import OutOfTime, time_limit
from tests.framework.support import all_gone, estimates, gamma_study, run, uniform_study, wait_until


def test_on_windows_a_fit_far_shorter_than_a_tick_of_the_cpu_clock_takes_some_time(monkeypatch):
    monkeypatch.setattr(clocks, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(clocks, "process_time", lambda: 0.0)
    assert (run(gamma_study()).summary().seconds > 0).all()


def endless(n):
    began = time.monotonic()
    while time.monotonic() < began + 60:
        pass
    return 0


def in_a_thread(function, *arguments, **options):
    with ThreadPoolExecutor(1) as threads:
        return threads.submit(function, *arguments, **options).result()


@pytest.mark.parametrize("call", [in_a_thread, lambda function, *given, **more: function(*given, **more)])
def test_a_truth_that_hangs_runs_out_of_time_in_any_thread(call):
    with pytest.raises(ss.StudyError, match=r"the truth at n=20.*no result within 0\.1 s"):
        call(ss.run, gamma_study(truth=endless), 2, timeout=0.1)


def test_a_time_limit_never_strikes_after_its_block():
    def race_the_limit():
        outcomes = set()
        for pause in [0, 0.001, 0.002, 0.003, 0.05] * 5:
            try:
                with time_limit(0.002):
                    time.sleep(pause)
                outcomes.add("in time")
            except OutOfTime:
                outcomes.add("late")
            time.sleep(0.003)
        return outcomes

    assert in_a_thread(race_the_limit) == {"in time", "late"}


WORKER = """
import ctypes, os, sys
from simstudy.system import lifetime
system = sys.platform
sys.platform = sys.argv[1]
lifetime.end_with(int(sys.argv[2]))
print(os.getpid(), flush=True)
ctypes.PyDLL("kernel32").Sleep(100_000) if system == "win32" else ctypes.PyDLL(None).sleep(100)
"""
DRIVER = "import os, subprocess, sys; subprocess.run([sys.executable, '-c', *sys.argv[1:], str(os.getpid())])"


@pytest.mark.parametrize("system", ["linux", "darwin"] if sys.platform == "linux" else [sys.platform])
def test_a_worker_that_holds_the_gil_ends_with_its_killed_driver(system):
    with subprocess.Popen([sys.executable, "-c", DRIVER, WORKER, system], stdout=subprocess.PIPE) as driver:
        worker = psutil.Process(int(driver.stdout.readline()))
        family = [worker, *worker.children()]
        assert not all_gone([worker])
        driver.kill()
    wait_until(lambda: all_gone(family), 20)


def test_apples_blas_has_one_thread_during_a_serial_run(monkeypatch):
    """With a stand-in for the library, whose 0 means many threads and 1 one."""
    modes = [0]
    library = SimpleNamespace(BLASGetThreading=lambda: modes[-1], BLASSetThreading=modes.append)
    monkeypatch.setattr(accelerate, "_library", library)
    study = uniform_study({"mode": lambda data: accelerate._library.BLASGetThreading()})
    assert estimates(run(study, 2)).tolist() == [1, 1] and modes[-1] == 0
