"""The time from stored results to tables, figures and the report. Commands are timed whole, imports too."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator

import numpy as np
import psutil

import simstudy as ss
from benchmarks.harness import Row, cpu_seconds


def _command_seconds(*arguments: str) -> float:
    def spent() -> float:
        times = psutil.Process().cpu_times()
        return times.children_user + times.children_system

    before = spent()
    subprocess.run([sys.executable, "-m", "simstudy", *arguments], check=True, capture_output=True)
    return spent() - before


def _draw(rng: np.random.Generator, n: int, shift: float) -> np.ndarray:
    return shift + rng.normal(size=n)


@ss.batched
def _shrunk(data: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a * data.mean() + b


def _grid(sizes: int, shifts: int, a: int, b: int) -> ss.Results:
    factors = {"n": range(10, 10 + sizes), "shift": np.linspace(1, 2, shifts)}
    sweep = ss.sweep(_shrunk, a=np.linspace(0.5, 1, a), b=np.linspace(0, 0.5, b))
    study = ss.Study(_draw, factors, lambda shift: shift, {"shrunk": sweep})
    return ss.run(study, reps=5, backend="serial", progress=False)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        ss.run_config("efficiency_gain", f"out='{folder}'", "backend=serial", "progress=false")
        seconds = _command_seconds("report", folder)
        yield Row("`simstudy report` of `efficiency_gain`", seconds, target="under 10 s")
    for name, shape in (("1 cell", (1, 1, 1, 1)), ("5,000 scenarios × 250 variants", (50, 100, 25, 10))):
        results = _grid(*shape)
        yield Row(f"The headline table, {name}", cpu_seconds(lambda r=results: str(r.table())))
        yield Row(f"The headline figure, {name}", cpu_seconds(results.plot))
