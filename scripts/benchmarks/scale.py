"""Time and the driver's memory as replications, scenarios and variants grow tenfold."""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import simstudy as ss
from benchmarks.harness import Row

# Scenarios, variants and replications, at the larger size; and which of the three is a tenth at the smaller.
SHAPES = {
    "10⁸ estimates (4 × 250 × 100,000)": ((4, 250, 100_000), 2),
    "5,000 scenarios (× 4 × 200)": ((5000, 4, 200), 0),
    "5,000 variants (4 × 5,000 × 1,000)": ((4, 5000, 1000), 1),
}
_MOST_FRAME_ROWS = 20_000_000


def draw(rng: np.random.Generator, scenario: int) -> np.ndarray:
    return rng.normal(size=2)


@ss.batched
def shrunk(data: np.ndarray, k: np.ndarray) -> ss.Estimate:
    return ss.Estimate((data[0] + data[1] * k) / (1 + k), se=np.hypot(1, k) / (1 + k))


def stages(scenarios: int, variants: int, reps: int) -> tuple[dict[str, float], float]:
    """The wall time of each stage, and the peak memory in MB before ``to_frame``."""
    estimators = {"shrunk": ss.sweep(shrunk, k=range(variants))}
    study = ss.Study(draw, {"scenario": range(scenarios)}, 0, estimators, reference="shrunk")
    ss.run(ss.Study(draw, {"scenario": [0]}, 0, estimators), 2, backend="serial").best()  # imports
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        calls = {
            "run, store and summarise": lambda: ss.run(study, reps, out=folder, progress=False),
            "reopen and summarise": lambda: ss.load(folder).summary(),
            "reopen and `best`": lambda: ss.load(folder).best(),
        }
        for stage, call in calls.items():
            began = time.perf_counter()
            call()
            seconds[stage] = time.perf_counter() - began
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        if scenarios * variants * reps <= _MOST_FRAME_ROWS:
            began = time.perf_counter()
            ss.load(folder).to_frame()
            seconds["reopen and `to_frame`"] = time.perf_counter() - began
    return seconds, peak


def in_new_process(*shape: int) -> tuple[dict[str, float], float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(stages, *shape).result()


def rows() -> Iterator[Row]:
    for name, (shape, grown) in SHAPES.items():
        small, _ = in_new_process(*(size // 10 if axis == grown else size for axis, size in enumerate(shape)))
        large, peak = in_new_process(*shape)
        for stage, seconds in large.items():
            note = f"peak {peak:,.0f} MB" if stage.startswith("run") else ""
            yield Row(
                f"{name}: {stage}", seconds, "10 × a tenth of it", 10 * small[stage], "≈ 1 or more", note
            )
