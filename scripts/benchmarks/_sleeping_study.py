"""A study whose fits sleep: python -m benchmarks._sleeping_study BACKEND WORKERS SECONDS

It prints the driver's CPU time. It does not import Dask, so that a run on Dask pays for that.
"""

import sys
import tempfile
import time

import numpy as np

import simstudy as ss

FIT_SECONDS = 0.1
SCENARIOS = 4


def draw(rng: np.random.Generator, n: int) -> np.ndarray:
    return rng.normal(size=n)


def mean(data: np.ndarray) -> float:
    return data.mean()


def sleeping_mean(data: np.ndarray) -> float:
    time.sleep(FIT_SECONDS)
    return data.mean()


def driver_seconds(estimator: object, threads: int, seconds: float, backend: object) -> float:
    """This process's CPU for a stored study that gives each thread ``seconds`` of work."""
    study = ss.Study(draw, {"n": range(10, 10 + SCENARIOS)}, 0, {"mean": estimator})
    reps = round(threads * seconds / FIT_SECONDS / SCENARIOS)
    with tempfile.TemporaryDirectory() as folder:
        began = time.process_time()
        ss.run(study, reps, out=folder, backend=backend, workers=threads, progress=False)
        return time.process_time() - began


if __name__ == "__main__":
    driver_seconds(mean, 1, 1, "serial")  # the imports that every backend needs
    print(driver_seconds(sleeping_mean, int(sys.argv[2]), float(sys.argv[3]), sys.argv[1]))
