"""The replications, the scenarios and the variants each grow tenfold, up to the limits that simstudy states.
The study is a batched sweep with standard errors and a swept reference. These are wall times on all cores,
except for the CPU times of one estimate. The peak is the driver's memory at the larger size, before
`to_frame`.

A large `to_frame` spends most of its time on getting fresh memory from the system, which a small one does not
need. So its note gives the time that pandas takes just to copy the larger frame.
"""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import simstudy as ss
from benchmarks.harness import Row, cpu_seconds, seconds_of_one
from simstudy.report.folder.grid_files import write_summary

# Scenarios, variants and replications: at the smaller size, and at the larger.
SHAPES = {
    "10⁷ estimates (4 × 250 × 10,000)": ((4, 250, 10_000), (4, 250, 100_000)),
    "500 scenarios (× 4 × 200)": ((500, 4, 200), (5000, 4, 200)),
    "500 variants (4 × 500 × 500)": ((4, 500, 500), (4, 5000, 500)),
}
_MOST_FRAME_ROWS = 10_000_000
_RUN, _FRAME, _COPY = "run, store and summarise", "reopen and `to_frame`", "copy"


def draw(rng: np.random.Generator, scenario: int) -> np.ndarray:
    return rng.normal(size=2)


@ss.batched
def shrunk(data: np.ndarray, k: np.ndarray) -> ss.Estimate:
    return ss.Estimate((data[0] + data[1] * k) / (1 + k), se=np.hypot(1, k) / (1 + k))


def stages(scenarios: int, variants: int, reps: int) -> tuple[dict[str, float], float]:
    """The wall time of each stage, and the peak memory in MB before ``to_frame``."""
    estimators = {"shrunk": ss.sweep(shrunk, k=range(variants))}
    study = ss.Study(draw, {"scenario": range(scenarios)}, 0, estimators, reference="shrunk")
    ss.run(ss.Study(draw, {"scenario": [0]}, 0, {"mean": np.mean}), 2, backend="serial").best()  # imports
    seconds = {}

    def timed(stage: str, call: Callable[[], Any]) -> Any:
        began = time.perf_counter()
        returned = call()
        seconds[stage] = time.perf_counter() - began
        return returned

    with tempfile.TemporaryDirectory() as folder:
        timed(_RUN, lambda: ss.run(study, reps, out=folder, progress=False))
        timed("reopen, summarise and `best`", lambda: ss.load(folder).best())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        if scenarios * variants * reps <= _MOST_FRAME_ROWS:
            timed(_COPY, timed(_FRAME, lambda: ss.load(folder).to_frame()).copy)
    return seconds, peak


def in_new_process(shape: tuple[int, int, int]) -> tuple[dict[str, float], float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(stages, *shape).result()


def growth_rows() -> Iterator[Row]:
    for name, shapes in SHAPES.items():
        (small, _), (large, peak) = map(in_new_process, shapes)
        notes = {_RUN: f"peak {peak:,.0f} MB", _FRAME: f"a copy takes {large.pop(_COPY, 0):.2g} s"}
        for stage, seconds in large.items():
            yield Row(f"{name}: {stage}", small[stage], note=notes.get(stage, ""), tenfold=seconds)


@ss.vectorized
def noise(rng: np.random.Generator, size: int, cell: int) -> np.ndarray:
    return rng.uniform(0.5, 1.5, (size, 2))


@ss.vectorized
def with_se(data: np.ndarray) -> ss.Estimate:
    return ss.Estimate(data[:, 0], se=data[:, 1])


def summary_rows() -> Iterator[Row]:
    for cells, reps in ((1, 10_000_000), (1000, 10_000)):
        with tempfile.TemporaryDirectory() as folder:
            study = ss.Study(noise, {"cell": range(cells)}, 1, {"a": with_se})
            stored = ss.run(study, reps, out=folder, backend="serial", progress=False).replications
            seconds = cpu_seconds(lambda stored=stored: ss.Results(stored).summary())
        job = f"Read and summarise one estimate with its SE, among {cells:,} × {reps:,}"
        yield Row(job, seconds / cells / reps, target="< 100 ns")


@ss.batched
def linear(data: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a * data.mean() + b


def wide_grid(scenarios: int) -> ss.Results:
    sweep = ss.sweep(linear, a=np.linspace(0.5, 1, 25), b=np.linspace(0, 0.5, 10))
    factors = {"n": range(10, 10 + scenarios // 100), "shift": np.linspace(1, 2, 100)}
    study = ss.Study(
        lambda rng, n, shift: rng.normal(shift, size=n), factors, lambda shift: shift, {"f": sweep}
    )
    return ss.run(study, reps=5, backend="serial", progress=False)


def long_vector(entries: int) -> ss.Results:
    estimators = {
        "raw": lambda data, n: ss.Estimate(data, se=np.full(entries, n**-0.5)),
        "half": lambda data: data / 2,
    }
    study = ss.Study(
        lambda rng, n: rng.normal(size=entries) / n**0.5,
        {"n": [10, 40]},
        np.zeros(entries),
        estimators,
        reference="raw",
    )
    return ss.run(study, reps=20, backend="serial", progress=False)


def output_rows() -> Iterator[Row]:
    def row(job: str, write: Callable[[ss.Results, Path], object], both: list[ss.Results]) -> Row:
        with tempfile.TemporaryDirectory() as folder:
            small, large = (
                seconds_of_one(partial(write, results, Path(folder, str(size))), time.perf_counter)
                for size, results in enumerate(both)
            )
        return Row(job, small, tenfold=large)

    grids = [wide_grid(400), wide_grid(4000)]
    grids[0].plot()  # imports
    yield row("100,000 cells: the main table", lambda results, _: str(results.table()), grids)
    yield row("100,000 cells: the main figure", lambda results, _: results.plot(), grids)
    yield row("100,000 cells: save the summary", write_summary, grids)
    vectors = [long_vector(1000), long_vector(10_000)]
    yield row("An estimand with 1,000 entries: the report", ss.Results.report, vectors)


def rows() -> Iterator[Row]:
    yield from growth_rows()
    yield from summary_rows()
    yield from output_rows()
