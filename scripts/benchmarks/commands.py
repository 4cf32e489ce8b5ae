"""Whole commands, as a user waits for them: wall time, with Python's start."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import Row
from simstudy.config.catalogue import options

SIMSTUDY = Path(sys.executable).with_name("simstudy")
NO_FIGURES = "--no-figures"


def seconds(folder: str, *arguments: str, **environment: str) -> float:
    began = time.perf_counter()
    subprocess.run(
        [SIMSTUDY, *arguments], cwd=folder, env=os.environ | environment, check=True, capture_output=True
    )
    return time.perf_counter() - began


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for command in ("--help", "list"):
            typical = statistics.median(seconds(folder, command) for _ in range(5))
            yield Row(f"`simstudy {command}`", typical, target="< 0.3 s")
        seconds(folder, "new", "small")
        for backend in ("joblib", "serial", "dask"):
            settings = ("run", "small.yaml", NO_FIGURES, f"backend={backend}")
            typical = statistics.median(seconds(folder, *settings, f"out={backend}{n}") for n in range(5))
            target = "< 2 s" if backend == "joblib" else ""
            yield Row(f"The study of `simstudy new`, command to table, {backend}", typical, target=target)
        yield Row("`simstudy status` of it", seconds(folder, "status", "joblib0"))

        smoke = {}
        for name in options("study"):
            cache = {"NUMBA_CACHE_DIR": str(Path(folder, "cache", name))}
            cold, smoke[name] = (
                seconds(folder, "run", name, "profile=smoke", f"out={name}{n}", **cache) for n in (0, 1)
            )
            whole = seconds(folder, "run", name, NO_FIGURES, **cache)
            note = f"smoke {smoke[name]:.1f} s; compiling {cold - smoke[name]:.0f} s"
            yield Row(f"`simstudy run {name}`, figures aside", whole, target="compiling < 25 s", note=note)
            if name == "efficiency_gain":
                yield Row(
                    "Running it again", seconds(folder, "run", name, NO_FIGURES, **cache), target="< 3 s"
                )
        yield Row(
            f"All {len(smoke)} smoke studies, each by its own command", sum(smoke.values()), target="< 30 s"
        )
