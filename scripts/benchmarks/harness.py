"""What every benchmark shares: the row that it reports, CPU timing, and running R."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """One comparison within one run. Times are in seconds; the ratio is ``theirs / ours``.

    A row with a ``headline`` stands in the page's leading table, as that sentence. It may name ``{ours}``,
    ``{theirs}``, ``{ratio}``, ``{note}`` and ``{cost}``, which is ``ours / theirs``.
    ``tenfold`` is the time of a job ten times as large.
    """

    job: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: str = ""
    note: str = ""
    headline: str = ""
    tenfold: float | None = None


def cpu_seconds(call: Callable[[], object], budget: float = 0.5) -> float:
    """Median CPU time of a call over about ``budget`` seconds, after one call that compiles."""
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < budget:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return statistics.median(times)


def seconds_of_one(call: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    """For a call that is long, or that cannot be repeated."""
    start = clock()
    call()
    return clock() - start


def command_seconds(folder: str | Path, *arguments: str, **environment: str) -> float:
    """Wall time of a ``simstudy`` command in a folder, with Python's start."""
    command, began = [sys.executable, "-m", "simstudy", *arguments], time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - began


def run_r(code: str, *packages: str) -> list[float] | None:
    """The numbers that R code prints; None without ``Rscript`` or one of the packages."""
    rscript = shutil.which("Rscript")
    if rscript is None:
        print("Rscript is not on the PATH, so R is left out.", file=sys.stderr)
        return None
    absent = 77
    load = "".join(f"if (!suppressMessages(require({name}))) quit(status={absent})\n" for name in packages)
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run([rscript, "-"], input=load + code, text=True, capture_output=True, env=one_thread)
    if done.returncode == absent:
        print(f"{rscript} lacks {' or '.join(packages)}, which is left out.", file=sys.stderr)
        return None
    if done.returncode:
        raise RuntimeError(f"R failed:\n{done.stderr}")
    return [float(word) for word in done.stdout.split()]
