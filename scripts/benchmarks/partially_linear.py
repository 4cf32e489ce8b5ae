"""These are CPU times on the paper's design. A default fit includes its search for bandwidths and its fitted
values, and is compared with the faster of mgcv's `gam` and `bam(discrete=TRUE)`. For SAM, mgcv has a cubic
regression spline for each column of Z, and for PL it has a tensor product. A fit at given bandwidths is
compared with a method that also tunes nothing. A replication of a study is timed through `run_config` on one
core, beside a plain NumPy loop over the same fits.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import simstudy as ss
from benchmarks.harness import Row, cpu_seconds, run_r, seconds_of_one
from simstudy.estimators import fit_partially_linear, fit_partially_linear_additive
from simstudy.estimators.partially_linear.smoothing.margins import grid_cells
from simstudy.studies.error_laws import Normal
from simstudy.studies.partially_linear import Data, draw
from tests.plain import partially_linear as plain

BANDWIDTH = 0.15
PAIRS = np.array(list(itertools.product(np.arange(1, 7) / 20, repeat=2)))
DESIGN = {"C": 1, "rho": 0.8, "x1_form": "orthogonal", "error": Normal(), "intercept": 3}
R_TIMER = """
seconds <- function(call) {
  call(); count <- 0; start <- proc.time()
  repeat { call(); count <- count + 1; used <- sum((proc.time() - start)[1:2]); if (used > 0.5) break }
  cat(used / count, "\\n")
}
"""
# Cubic regression splines, mgcv's fastest basis.
GAM = "gam(y ~ x1 + x2 + s(z1, bs='cr', fx=TRUE) + s(z2, bs='cr', fx=TRUE), data=d)"
TUNED_GAMS = {"`mgcv::gam`": "gam({}, data=d)", "`mgcv::bam`, discrete": "bam({}, data=d, discrete=TRUE)"}
NPPLREG = (
    "npplreg(npplregbw(y ~ x1 + x2 | z1 + z2, data=d, bandwidth.compute=FALSE, ckertype='epanechnikov', "
    f"bws=matrix({BANDWIDTH} / sqrt(5), 3, 2)))"
)
HEADLINE = (
    "The default partially linear additive fit takes {ours} at n = 10,000. That is {ratio} times as fast as "
    "the faster of mgcv's two methods. The goal is 3."
)
MILLION_ROWS = """
import time, numpy as np
from simstudy.estimators import fit_partially_linear_additive as fit
rng = np.random.default_rng(0)
X, Z = rng.normal(size=(10**6, 2)), rng.random((10**6, 5))
y = X.sum(axis=1) + np.sin(6 * Z).sum(axis=1) + rng.standard_t(3, 10**6)
fit(y[:500], X[:500], Z[:500]).adapt()
start = time.process_time()
fit(y, X, Z).adapt()
print(time.process_time() - start)
"""


def sample(n: int, d: int = 2, beta: tuple[float, ...] = (1.5, 0.8)) -> Data:
    return draw(np.random.default_rng(n), n=n, d=d, beta=beta, u_variance=0.5, z_variance=0.25, **DESIGN)


def r_seconds(data: Data, call: str, package: str) -> float | None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        header = ",".join(["y", "x1", "x2", *(f"z{j + 1}" for j in range(data.Z.shape[1]))])
        np.savetxt(path, np.column_stack(data), delimiter=",", header=header, comments="")
        load = f"options(np.messages=FALSE); d <- read.csv('{path.as_posix()}')\n"
        printed = run_r(f"{load}{R_TIMER}seconds(function() {call})\n", package)
    return None if printed is None else printed[0]


def child(code: str) -> tuple[float, str]:
    """A Python process's peak memory in MB, and what it printed."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([sys.executable, "-c", code], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        if status:
            raise RuntimeError(output.read())
        return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), output.read()


def run_seconds(study: str, reps: int) -> float:
    return seconds_of_one(
        partial(ss.run_config, study, f"reps={reps}", "backend=serial", "out=null", "progress=false")
    )


def plain_sam(data: Data, pair: np.ndarray) -> tuple[np.ndarray, ...]:
    return plain.sam(*data, pair, [np.linspace(0, 1, int(cells) + 1) for cells in grid_cells(pair)])


def plain_efficiency_gain() -> None:
    data = sample(400, beta=(1.5,))
    for pair in PAIRS:
        plain_sam(data, pair)
        plain.pl(*data, pair)


def plain_adaptive() -> None:
    data = sample(400)
    for pair in PAIRS:
        fit = plain_sam(data, pair)
        for a in np.arange(3, 9) / 10:
            plain.asam(fit, a, 0.01)


def study_rows() -> Iterator[Row]:
    for study, scenarios, reps, by_hand, target in [
        ("efficiency_gain", 18, 150, plain_efficiency_gain, "30"),
        ("adaptive", 3, 800, plain_adaptive, "75"),
    ]:
        _, few, many = (run_seconds(study, count) for count in (2, 10, reps))  # the first compiles
        each, theirs = (many - few) / (scenarios * (reps - 10)), cpu_seconds(by_hand, 1)
        yield Row(f"One replication of `{study}`", each, "NumPy, fit by fit", theirs, target)


def given_bandwidth_rows() -> Iterator[Row]:
    for n in (400, 4_000):
        data, size = sample(n), f"at given bandwidths, n = {n:,}"
        sam = cpu_seconds(partial(fit_partially_linear_additive, *data, bandwidth=BANDWIDTH), 0.3)
        yield Row(f"SAM {size}", sam, "`mgcv::gam`, fixed df", r_seconds(data, GAM, "mgcv"), "10")
        pl = cpu_seconds(partial(fit_partially_linear, *data, bandwidth=BANDWIDTH), 0.3)
        yield Row(f"PL {size}", pl, "`np::npplreg`", r_seconds(data, NPPLREG, "np"), "20")


def faster_mgcv(data: Data, smooths: str) -> tuple[str, float | None]:
    """The name and the time of the faster of mgcv's two ways to fit and tune a model."""
    times = {
        name: r_seconds(data, call.format(f"y ~ x1 + x2 + {smooths}"), "mgcv")
        for name, call in TUNED_GAMS.items()
    }
    return min(times.items(), key=lambda entry: entry[1] or 0)


def with_fitted_values(fit: Callable[..., Any], data: Data) -> None:
    """mgcv returns its fitted values, whereas ours tune their curves on first use."""
    _ = fit(*data).fittedvalues


def default_fit_rows() -> Iterator[Row]:
    for n, d in [(400, 2), (10_000, 2), (50_000, 2), (400, 5), (10_000, 5)]:
        data, headline = sample(n, d), HEADLINE if (n, d) == (10_000, 2) else ""
        peer = faster_mgcv(data, " + ".join(f"s(z{j + 1}, bs='cr')" for j in range(d)))
        sam = cpu_seconds(partial(with_fitted_values, fit_partially_linear_additive, data), 0.3)
        yield Row(f"Default SAM, n = {n:,}, d = {d}", sam, *peer, "3", headline=headline)
    for n in (400, 10_000, 50_000):
        data = sample(n)
        pl = cpu_seconds(partial(with_fitted_values, fit_partially_linear, data), 0.3)
        yield Row(f"Default PL, n = {n:,}, d = 2", pl, *faster_mgcv(data, "te(z1, z2)"), "2")


def rows() -> Iterator[Row]:
    megabytes, printed = child(MILLION_ROWS)  # first, as a child's peak memory starts from its parent's
    yield from default_fit_rows()
    note = f"the process peaks at {megabytes:.0f} MB"
    yield Row("Default SAM and ASAM, n = 10⁶, d = 5", float(printed), target="under 1 GB", note=note)
    yield from given_bandwidth_rows()
    yield from study_rows()
