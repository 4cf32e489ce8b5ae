"""What the engine adds to a plain study, and what a second worker gains.

The trivial study takes the mean and the standard error of 30 normal numbers, in four scenarios. Our time
includes storing and summarising the results. The bare loop draws from one generator and keeps its results in
an array, and SimDesign runs with `save = FALSE`. We and the bare loop take turns. Wall times include the
workers' start.
"""

import tempfile
import time
from collections.abc import Callable, Iterator

import numpy as np

import simstudy as ss
from benchmarks.harness import Row, run_r, seconds_of_one
from simstudy.engine.backends.choice import choose, open_backend
from simstudy.engine.plan import make_plan
from simstudy.engine.work import Batch, Fits, Task

MEANS = [0, 1, 2, 3]
SIMDESIGN = """
seconds <- system.time(runSimulation(
  createDesign(mu = 0:3), replications = 10000, verbose = FALSE, save = FALSE,
  generate = function(condition, fixed_objects) rnorm(30, condition$mu),
  analyse = function(condition, dat, fixed_objects) c(estimate = mean(dat), se = sd(dat) / sqrt(30)),
  summarise = function(condition, results, fixed_objects) c(bias = bias(results[["estimate"]], condition$mu))
))
cat(seconds[["user.self"]] + seconds[["sys.self"]])
"""


def draw(rng: np.random.Generator, mu: float) -> np.ndarray:
    return rng.normal(mu, size=30)


def mean(data: np.ndarray) -> ss.Estimate:
    return ss.Estimate(data.mean(), se=data.std(ddof=1) / 30**0.5)


def bootstrap(data: np.ndarray, rng: np.random.Generator) -> ss.Estimate:
    medians = np.median(rng.choice(data, size=(2000, len(data))), axis=1)
    return ss.Estimate(np.median(data), ci=np.quantile(medians, [0.025, 0.975]))


TRIVIAL = ss.Study(draw, {"mu": MEANS}, lambda mu: mu, {"mean": mean})
BOOTSTRAP = ss.Study(draw, {"mu": MEANS}, lambda mu: mu, {"bootstrap": bootstrap})


def bare_loop(reps: int) -> None:
    rng, found = np.random.default_rng(0), np.empty((len(MEANS), reps, 2))
    for mu in MEANS:
        for rep in range(reps):
            data = rng.normal(mu, size=30)
            found[mu, rep] = data.mean(), data.std(ddof=1) / 30**0.5


def stored_run(study: ss.Study, reps: int, backend: str, workers: int | None = None) -> float:
    """Wall time, with the workers' start."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        ss.run(study, reps, out=folder, backend=backend, workers=workers, progress=False).summary()
        return time.perf_counter() - began


def in_turns(ours: Callable[[], object], theirs: Callable[[], object], turns: int) -> np.ndarray:
    """The median CPU time of each. They take turns, as the machine's speed drifts."""
    return np.median([[seconds_of_one(ours), seconds_of_one(theirs)] for _ in range(turns)], axis=0)


def trivial_seconds(reps: int, turns: int) -> np.ndarray:
    """Ours and the bare loop's, for one replication."""
    seconds = in_turns(lambda: stored_run(TRIVIAL, reps, "serial"), lambda: bare_loop(reps), turns)
    return seconds / (len(MEANS) * reps)


def driver_cost(backend: str, tasks: int = 300) -> float:
    """This process's CPU for a task of one cheap fit, with Dask's local scheduler and workers."""
    task = Task([Batch(0, 0, 1, (Fits("mean", (0,), False),))])
    with open_backend(choose(backend, 2, None), make_plan(TRIVIAL, 1, 0)) as workers:
        for count in (10, tasks):
            began, sent, received = time.process_time(), 0, 0
            while received < count:
                while sent < count and workers.has_room(sent - received):
                    workers.submit(task)
                    sent += 1
                received += workers.collect(0.2) is not None
        return (time.process_time() - began) / tasks


def rows() -> Iterator[Row]:
    stored_run(TRIVIAL, 10, "serial")  # imports
    ours, bare = trivial_seconds(10_000, 5)
    job = "The trivial study with 10,000 replications: CPU a replication"
    headline = "A trivial plain replication takes {ours}, or {cost} times a bare NumPy loop. The goal is 1.2."
    yield Row(job, ours, "bare NumPy loop", bare, "≥ 0.83", headline=headline)
    if simdesign := run_r(SIMDESIGN, "SimDesign"):
        headline = "That plain study is {ratio} times as fast as in SimDesign. The goal is 6."
        yield Row(job, ours, "SimDesign", simdesign[-1] / (len(MEANS) * 10_000), "≥ 6", headline=headline)
    ours, bare = trivial_seconds(100_000, 1)
    job = "The trivial study with 100,000 replications"
    yield Row(f"{job}: CPU a replication", ours, "bare NumPy loop", bare, "≥ 0.83")
    for backend in ("joblib", "dask"):
        ours = stored_run(TRIVIAL, 100_000, backend, 1) / (len(MEANS) * 100_000)
        yield Row(f"{job}, on one worker of {backend}: wall", ours, "bare NumPy loop", bare, "≥ 0.5")

    reps = round(20 / (stored_run(BOOTSTRAP, 200, "serial") / 200))
    one = stored_run(BOOTSTRAP, reps, "joblib", 1)
    headline = "Two workers run a study of 20 s {ratio} times as fast as one. The goal is 1.8."
    for backend, target, sentence in (("joblib", "≥ 1.8", headline), ("dask", "≥ 1.7", "")):
        two = stored_run(BOOTSTRAP, reps, backend, 2)
        job = f"A bootstrap study of 20 s, on two workers of {backend}: wall"
        yield Row(job, two, "one joblib worker", one, target, headline=sentence)
    for backend in ("joblib", "dask"):
        yield Row(f"The driver's CPU for one task, on {backend}", driver_cost(backend))
