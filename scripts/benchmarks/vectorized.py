"""Vectorised studies beside the same arithmetic written by hand, and what shared steps and races save.

The hand-written loop calls the same functions on blocks that stay in the CPU's cache, which is faster than
one large array. It neither keeps nor summarises its results, while our time includes both. These studies have
one scenario and very many replications; a study of many short scenarios pays more for its small first blocks.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numba
import numpy as np
from scipy import stats

import simstudy as ss
from benchmarks.engine import SIMDESIGN, TRIVIAL, in_turns, stored_run
from benchmarks.harness import Row, cpu_seconds, run_r, seconds_of_one


def draw_normal(rng: np.random.Generator, size: int, n: int = 30) -> np.ndarray:
    return rng.normal(size=(size, n))


def mean(data: np.ndarray) -> ss.Estimate:
    return ss.Estimate(data.mean(axis=1), se=data.std(axis=1, ddof=1) / data.shape[1] ** 0.5)


def draw_regression(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    x = rng.normal(size=(size, 50, 2))
    X = np.concatenate([np.ones((size, 50, 1)), x], axis=2)
    return X, x.sum(axis=2) + (1 + np.abs(x[:, :, 0])) * rng.normal(size=(size, 50))


def hc3(data: tuple[np.ndarray, np.ndarray]) -> ss.Estimate:
    X, y = data
    weights = X @ np.linalg.inv(X.mT @ X)
    beta = np.einsum("snp,sn->sp", weights, y)
    leverage = np.einsum("snp,snp->sn", weights, X)
    residuals = (y - np.einsum("snp,sp->sn", X, beta)) / (1 - leverage)
    return ss.Estimate(beta[:, 1], se=np.sqrt(((weights[:, :, 1] * residuals) ** 2).sum(axis=1)))


def draw_groups(rng: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    return rng.normal(size=(size, 20)), rng.normal(0.5, 2, size=(size, 20))


def welch(data: tuple[np.ndarray, np.ndarray]) -> ss.Estimate:
    return ss.Estimate(p=stats.ttest_ind(*data, axis=1, equal_var=False).pvalue)


@numba.njit
def autoregression(shocks: np.ndarray) -> np.ndarray:
    slopes = np.empty(len(shocks))
    for row in range(len(shocks)):
        level = products = squares = 0.0
        for shock in shocks[row]:
            products += level * (0.9 * level + shock)
            squares += level * level
            level = 0.9 * level + shock
        slopes[row] = products / squares
    return slopes


def draw_shocks(rng: np.random.Generator, size: int) -> np.ndarray:
    return rng.normal(size=(size, 100))


def draw_counts(rng: np.random.Generator, size: int) -> np.ndarray:
    return rng.poisson(3, size=(size, 200))


def quartiles(data: np.ndarray) -> np.ndarray:
    return np.quantile(data, [0.25, 0.5, 0.75], axis=1).T


class Case(NamedTuple):
    name: str
    draw: Callable[..., Any]
    fit: Callable[..., Any]
    truth: Any
    reps: int
    block: int
    target: str

    @property
    def study(self) -> ss.Study:
        return ss.Study(
            ss.vectorized(self.draw), truth=self.truth, estimators={"fit": ss.vectorized(self.fit)}
        )

    def by_hand(self, reps: int) -> None:
        """In blocks that stay in the cache, which is faster than one large array. Nothing is
        kept or summarised."""
        rng, size = np.random.default_rng(0), self.block
        for _ in range(reps // size):
            self.fit(self.draw(rng, size))

    def seconds_each(self) -> tuple[float, float]:
        """Ours and by hand."""
        stored_run(self.study, 100, "serial")
        seconds = in_turns(
            lambda: stored_run(self.study, self.reps, "serial"), lambda: self.by_hand(self.reps), 3
        )
        return tuple(seconds / self.reps)


CASES = [
    Case("Mean and SE of 30 normals", draw_normal, mean, 0, 2_000_000, 10_000, "≥ 0.67"),
    Case("OLS with HC3 errors, n = 50", draw_regression, hc3, 1, 400_000, 1000, "≥ 0.87"),
    Case("Welch's test from SciPy", draw_groups, welch, None, 4_000_000, 10_000, "≥ 0.87"),
    Case("An autoregression in a Numba loop, n = 100", draw_shocks, autoregression, 0.9, 300_000, 3000, ""),
    Case("Three quartiles of 200 counts", draw_counts, quartiles, [2, 3, 4], 50_000, 500, ""),
]
LARGE = """
import resource, simstudy as ss
from benchmarks.vectorized import draw_normal, mean
study = ss.Study(ss.vectorized(draw_normal), {"n": [10**6]}, 0, {"mean": ss.vectorized(mean)})
ss.run(study, 200, backend="serial").summary()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def slow_step(data: np.ndarray) -> np.ndarray:
    until = time.process_time() + 0.02
    while time.process_time() < until:
        pass
    return np.sort(data)


def sharing(count: int) -> ss.Study:
    estimators = {f"order {k}": lambda data, ordered, k=k: ordered[k] for k in range(count)}
    return ss.Study(
        lambda rng: rng.normal(size=30), truth=0, estimators=estimators, steps={"ordered": slow_step}
    )


def density_at_zero(data: np.ndarray, h: float) -> float:
    return np.exp(-0.5 * (data / h) ** 2).mean() / (h * (2 * np.pi) ** 0.5)


def race_rows(seeds: int = 20, reps: int = 3000) -> Iterator[Row]:
    estimators = {"kernel": ss.sweep(density_at_zero, h=np.geomspace(0.03, 3, 30))}
    study = ss.Study(lambda rng: rng.normal(size=200), truth=(2 * np.pi) ** -0.5, estimators=estimators)
    seconds, shares, within = np.zeros(2), [], 0
    for seed in range(seeds):
        runs = []
        for position, race in enumerate((True, False)):
            began = time.process_time()
            runs.append(ss.run(study, reps, seed, backend="serial", race=race))
            seconds[position] += (time.process_time() - began) / seeds
        raced, full = (run.best() for run in runs)
        shares.append(runs[0].fits_made / runs[1].fits_made)
        within += abs(raced.mse - full.mse).item() <= full.mse_mcse.item() / 2
    note = f"{min(shares):.1%} to {max(shares):.1%} of the fits; "
    note += f"the best MSE is within half an error in {within} of {seeds} seeds"
    job = "A race of 30 bandwidths, 3,000 replications"
    headline = "A race finds the best of 30 bandwidths {ratio} times as fast as the full sweep, with {note}."
    yield Row(job, seconds[0], "the full sweep", seconds[1], note=note, headline=headline)


def rows() -> Iterator[Row]:
    for case in CASES:
        ours, theirs = case.seconds_each()
        job = f"{case.name}: CPU a replication"
        headline = (
            "A vectorised regression study takes {cost} times as long as NumPy by hand. The goal is 1.15."
        )
        yield Row(
            job, ours, "NumPy by hand", theirs, case.target, headline=headline if case.fit is hc3 else ""
        )
        if case is CASES[0] and (simdesign := run_r(SIMDESIGN, "SimDesign")):
            yield Row(job, ours, "SimDesign", simdesign[-1] / 40_000, "≥ 100")
    for case, reps in zip(CASES, (10_000_000, 2_000_000, 5_000_000), strict=False):
        theirs = seconds_of_one(lambda case=case, reps=reps: case.by_hand(reps), time.perf_counter)
        ours = stored_run(case.study, reps, "joblib", 2)
        yield Row(
            f"{case.name}, {reps:,} replications on two workers: wall", ours, "NumPy by hand", theirs, "> 1"
        )

    plain = ss.Study(TRIVIAL.dgp, {"mu": [0]}, 0, TRIVIAL.estimators)
    ours, theirs = (cpu_seconds(lambda x=x: stored_run(x, 20, "serial")) for x in (CASES[0].study, plain))
    yield Row("Mean and SE, 20 replications", ours, "the plain study", theirs, "≥ 1")
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        code = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n{LARGE}"
        peak = float(subprocess.check_output([sys.executable, "-c", code], cwd=folder))
    yield Row(
        "Mean and SE at n = 10⁶, 200 replications: wall",
        time.perf_counter() - began,
        note=f"{peak:.0f} MB",
        target="< 1 GB",
    )
    three, one = (cpu_seconds(lambda k=k: stored_run(sharing(k), 20, "serial")) for k in (3, 1))
    yield Row("Three estimators on one step of 20 ms", three, "one of them", one, "≥ 0.91")
    yield from race_rows()
