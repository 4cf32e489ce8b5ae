"""How often `simstudy check` passes a right table, and finds one cell that is wrong.

python scripts/verdict_rates.py [SEEDS [DESIGN ...]]. Each table is printed from a run with another seed, to
three digits. It has four means of a part of each sample, at five sample sizes and under two laws.
"""

import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import simstudy as ss

REPS, MOVE = 1000, 7
SIZES = [20, 30, 50, 80, 120]
LAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape) - 1,
    "t3": lambda rng, shape: rng.standard_t(3, shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
}
# Each has the normal law and one other. With "-no-se" the estimators give no standard errors.
DESIGNS = ["exponential", "t3", "t3-no-se", "cauchy"]


@ss.vectorized
def draw(rng, size, n, error):
    return LAWS[error](rng, (size, n))


def mean_of_some(data, percent, has_se):
    kept = data[:, : percent * data.shape[1] // 100]
    se = kept.std(axis=1, ddof=1) / kept.shape[1] ** 0.5 if has_se else None
    return ss.Estimate(kept.mean(axis=1), se=se)


def rates(design: str, seeds: int, folder: str) -> None:
    law, has_se = design.removesuffix("-no-se"), not design.endswith("-no-se")
    measures = ["bias", "empirical_se", "mse", *(["model_se", "coverage"] if has_se else [])]
    fits = {
        f"mean{percent}": ss.vectorized(partial(mean_of_some, percent=percent, has_se=has_se))
        for percent in (40, 60, 80, 100)
    }

    def run(seed: int, published: list[dict]) -> ss.Results:
        study = ss.Study(draw, {"n": SIZES, "error": ["normal", law]}, 0, fits, published=published)
        return ss.run(study, REPS, seed, backend="serial", progress=False)

    def mismatches(values: pd.DataFrame, seed: int) -> np.ndarray:
        path = Path(folder, "table.csv")
        values.to_csv(path, float_format="%#.3g")
        verdicts = run(seed, [{"table": path, "reps": REPS}]).verdicts
        return np.reshape([verdict.is_mismatch for verdict in verdicts], values.shape)

    rng, passed, found = np.random.default_rng(0), 0, Counter[str]()
    for seed in range(seeds):
        theirs = run(seeds + seed, []).summary().to_dataframe().droplevel("estimand")
        values, errors = theirs[measures].copy(), theirs[[f"{name}_mcse" for name in measures]]
        passed += not mismatches(values, seed).any()
        moved = {}
        for name in ("normal", law):
            row = rng.choice(np.flatnonzero(values.index.get_level_values("error") == name))
            column = rng.integers(len(measures))
            # A coverage near 0.95 can move that far only downwards, and a size cannot fall below 0.
            move = MOVE * 2**0.5 * errors.iloc[row, column]
            sign = -1 if measures[column] == "coverage" else rng.choice([-1, 1])
            if measures[column] != "bias" and move > values.iloc[row, column]:
                sign = 1
            values.iloc[row, column] += sign * move
            moved[name] = row, column
        is_mismatch = mismatches(values, seed)
        found.update(name for name, cell in moved.items() if is_mismatch[cell])
    print(
        f"{design}: a right table of {values.size} cells passed in {passed} of {seeds} seeds. "
        f"A cell moved by {MOVE} combined errors was found in {found['normal']} if normal, "
        f"and in {found[law]} if {law}.",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for name in sys.argv[2:] or DESIGNS:
            rates(name, int(sys.argv[1]) if sys.argv[1:] else 1000, temporary)
