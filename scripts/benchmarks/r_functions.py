"""The cost of calling R, in wall time on the serial backend, with the results stored and summarised. The
alternative is the same function in a loop of R's own, on data that R draws, without storing anything."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import simstudy as ss
from benchmarks.harness import Row, run_r

METHODS = """
mean_and_se <- function(data) list(value = mean(data), se = sd(data) / sqrt(length(data)))
regression <- function(data) {
  row <- summary(lm(y ~ ., data))$coefficients[2, ]
  list(value = row[1], se = row[2])
}
"""
LOOP = """
began <- Sys.time()
for (rep in seq_len({reps})) {function}({data})
cat(as.numeric(Sys.time() - began, units = "secs") / {reps})
"""
HEADLINE = "A trivial fit in R costs {ours} a replication. The goal is under 0.5 ms."
FRAME_IN_R = "setNames(as.data.frame(matrix(rnorm({n} * 6), {n})), c('y', letters[1:5]))"


def numbers(rng: np.random.Generator, n: int) -> np.ndarray:
    return rng.normal(size=n)


def frame(rng: np.random.Generator, n: int) -> pd.DataFrame:
    return pd.DataFrame(rng.normal(size=(n, 6)), columns=["y", *"abcde"])


def rows() -> Iterator[Row]:
    if run_r("") is None:
        return
    jobs = [
        ("Mean and SE of 30 numbers", "mean_and_se", numbers, "rnorm({n})", 30, 20_000),
        ("Mean and SE of 100,000 numbers", "mean_and_se", numbers, "rnorm({n})", 100_000, 300),
        ("`lm` on a frame of 200 rows and 6 columns", "regression", frame, FRAME_IN_R, 200, 1500),
        ("`lm` on a frame of 20,000 rows and 6 columns", "regression", frame, FRAME_IN_R, 20_000, 150),
    ]
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "methods.R")).write_text(METHODS)
        began = time.perf_counter()
        first = ss.r(file, "mean_and_se")
        yield Row("Starting R and loading a file", time.perf_counter() - began)
        functions = {"mean_and_se": first, "regression": ss.r(file, "regression")}
        for job, function, draw, draw_in_r, n, reps in jobs:
            study = ss.Study(draw, {"n": [n]}, 0, {"fit": functions[function]})
            ss.run(study, 5, backend="serial", progress=False).summary()
            began = time.perf_counter()
            ss.run(
                study, reps, out=Path(folder, f"{function}{n}"), backend="serial", progress=False
            ).summary()
            ours = (time.perf_counter() - began) / reps
            (theirs,) = run_r(METHODS + LOOP.format(reps=reps, function=function, data=draw_in_r.format(n=n)))
            yield Row(job, ours, "a loop in R", theirs, headline=HEADLINE if n == 30 else "")
