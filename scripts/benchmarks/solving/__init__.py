"""SimSolve runs with its defaults and R's `t.test`, and `ss.solve` then gets as many fits as it used. These
are CPU times. With SciPy's test, much of our time is its fixed cost for each call, on the small blocks that
start each new level.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import special, stats

import simstudy as ss
from benchmarks.harness import Row, cpu_seconds, run_r


@ss.vectorized
def two_samples(rng: np.random.Generator, size: int, n: int, d: float) -> tuple[np.ndarray, np.ndarray]:
    return rng.normal(size=(size, n)), rng.normal(d, size=(size, n))


@ss.vectorized
def t_test(data: tuple[np.ndarray, np.ndarray]) -> ss.Estimate:
    return ss.Estimate(p=stats.ttest_ind(*data, axis=1).pvalue)


@ss.vectorized
def t_test_by_formula(data: tuple[np.ndarray, np.ndarray], n: int) -> ss.Estimate:
    x, y = data
    t = (y.mean(axis=1) - x.mean(axis=1)) / np.sqrt((x.var(axis=1, ddof=1) + y.var(axis=1, ddof=1)) / n)
    return ss.Estimate(p=2 * special.stdtr(2 * n - 2, -np.abs(t)))


_SIMSOLVE = Path(__file__).with_name("simsolve.R").read_text(encoding="utf-8")
_EXACT_SIZES = np.array([175.385, 63.766, 25.525])
_HEADLINE = (
    "Finding three sample sizes for a t test's power takes {ours}. That is {ratio} times as fast as "
    "SimDesign's `SimSolve` ({note}). The goal is 30."
)


def rows() -> Iterator[Row]:
    theirs, fits, *sizes = run_r(_SIMSOLVE, "SimDesign") or (None, 50_000)

    def solve(test: Callable[..., ss.Estimate], backend: str = "serial") -> np.ndarray:
        study = ss.Study(two_samples, {"n": [10], "d": [0.3, 0.5, 0.8]}, None, {"t": test})
        found = ss.solve(study, "n", (5, 500), reps=int(fits) // 3, backend=backend, progress=False)
        return found.value.values

    def worst(found: np.ndarray) -> str:
        return f"{np.abs(np.ravel(found) / _EXACT_SIZES - 1).max():.1%}"

    note = f"{fits:,.0f} fits; the largest error is {worst(solve(t_test))}"
    note += f", against {worst(np.array(sizes))}" if sizes else ""
    job = "Sample sizes of a t test at three effects"
    by_scipy = Row(f"{job}, by SciPy's `ttest_ind`", cpu_seconds(lambda: solve(t_test)), "SimSolve", theirs)
    yield replace(by_scipy, target="≥ 30", note=note, headline=_HEADLINE if sizes else "")
    seconds = cpu_seconds(lambda: solve(t_test_by_formula))
    yield Row(f"{job}, by its formula", seconds, "SimSolve", theirs, "≥ 30")
    began = time.perf_counter()
    solve(t_test, "joblib")
    seconds = time.perf_counter() - began
    yield Row(f"{job}, by SciPy on the default backend: wall", seconds, "SimSolve", theirs)
