"""Each feature is timed at a usual size, and with ten times the scenarios.

The study is a trial with two arms and a covariate. At the usual size it has 12 scenarios, 4 variants and
1,000 replications, and its functions are vectorised and share a step. Runs are stored and summarised in one
process, and each question starts by opening the folder. These are CPU times, without R's own. The commands
are timed by the wall clock, on the default backend and with Python's start.
"""

import contextlib
import io
import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import simstudy as ss
from benchmarks.features import trial
from benchmarks.harness import Row, command_seconds, seconds_of_one

REPS, WEIGHTS = 1000, [0.5, 1, 1.5]
R_FIT = "difference <- function(data) mean(data[[2]][2, ]) - mean(data[[2]][1, ])"


class Bench:
    """The study at one size, and a folder with a finished run of it."""

    def __init__(self, folder: Path, size: int) -> None:
        self.folder, self.count = folder, itertools.count()
        self.slopes = np.linspace(1, 2, 2 * size).round(3).tolist()
        self.factors = {"n": [15, 40], "effect": [0, 0.5, 1], "slope": self.slopes}
        self.everything = {"common_random_numbers": ["effect", "n"], "losses": {"l1": trial.absolute_error}}
        self.stored = self.run(**self.everything).folder
        self.frame = ss.load(self.stored).to_frame(estimand="theta")
        (folder / "fit.R").write_text(R_FIT)
        theirs = self.run(seed=1, settings={"out": folder / "theirs"}).summary()
        theirs = theirs[["bias", "mse", "coverage"]].squeeze()
        printed = theirs.to_dataframe()[list(theirs)]
        printed.to_csv(folder / "table.csv", float_format="%.4f")
        self.published = [{"table": str(folder / "table.csv"), "reps": REPS}]

    def study(self, fit: Any = trial.adjusted, **changes: Any) -> ss.Study:
        estimators = {"unadjusted": trial.unadjusted, "adjusted": ss.sweep(fit, weight=WEIGHTS)}
        parts = {"factors": self.factors, "truth": trial.truth, "estimators": estimators}
        parts |= {"steps": {"fitted": trial.pooled_slope}, "reference": "unadjusted"}
        return ss.Study(trial.draw, **(parts | changes))

    def run(self, reps: int = REPS, seed: int = 0, settings: Any = None, **changes: Any) -> ss.Results:
        usual = {"out": self.new_folder(), "backend": "serial", "progress": False}
        return ss.run(self.study(**changes), reps, seed, **(usual | (settings or {})))

    def new_folder(self) -> Path:
        return self.folder / f"run{next(self.count)}"

    def rerun(self, keep: bool = False, **changes: Any) -> None:
        out = shutil.copytree(self.stored, self.new_folder())
        self.run(settings={"out": out, "keep": keep}, **(self.everything | changes))

    def shards(self) -> None:
        out = self.new_folder()
        for number in range(1, 5):
            self.run(settings={"out": out, "shard": f"{number}/4"})

    def scenario_table(self) -> pd.DataFrame:
        rng, rows = np.random.default_rng(0), 6 * len(self.slopes)
        columns = {"n": rng.integers(15, 41, rows), "effect": rng.random(rows), "slope": 1 + rng.random(rows)}
        return pd.DataFrame(columns)

    def solve(self) -> None:
        study = self.study(factors=self.factors | {"effect": [1]})
        ss.solve(study, "n", (5, 400), reps=2000, out=self.new_folder(), backend="serial", progress=False)

    def load(self) -> ss.Results:
        return ss.load(self.stored)


@ss.vectorized
def reworded(data: trial.Trials, fitted: np.ndarray, weight: float) -> ss.Estimate:
    return trial.adjusted(data, fitted, weight)


JOBS: dict[str, Callable[[Bench], object]] = {
    "Run the study": Bench.run,
    "Run with a plain estimator, 100 replications": lambda b: b.run(100, fit=trial.adjusted_one_by_one),
    "Run with an estimator in R, 100 replications": lambda b: b.run(
        100, estimators={"unadjusted": ss.r(b.folder / "fit.R", "difference")}, steps={}
    ),
    "Run with common random numbers": lambda b: b.run(common_random_numbers=["effect", "n"]),
    "Run as a race": lambda b: b.run(settings={"race": True}),
    "Run with a loss": lambda b: b.run(losses={"l1": trial.absolute_error}),
    "Run with an own measure": lambda b: b.run(measures={"q90": trial.q90}),
    "Run a table of scenarios": lambda b: b.run(factors=b.scenario_table()),
    "Run as four shards": Bench.shards,
    "Run and judge a published table of three measures": lambda b: b.run(published=b.published).verdicts,
    "Run again, unchanged": Bench.rerun,
    "Run again after an edit, with `keep`": lambda b: b.rerun(keep=True, fit=reworded),
    "`solve` for n, with 2,000 replications": Bench.solve,
    "`summary`": lambda b: b.load().summary(),
    "`summary` with adjusted power": lambda b: b.load().summary(null_scenario={"effect": 0}),
    "`best` by a loss": lambda b: b.load().best(by="l1"),
    "`compare` two estimators": lambda b: b.load().compare("adjusted", "unadjusted"),
    "`compare` two levels, paired": lambda b: b.load().compare({"n": 15}, {"n": 40}),
    "`effects`": lambda b: b.load().effects("mse"),
    "`to_frame`": lambda b: b.load().to_frame(),
    "`from_frame`, and its summary": lambda b: ss.from_frame(
        b.frame, se="se", variant="variant", factors=list(b.factors), truth="truth"
    ).summary(),
    "A journal's table in LaTeX, with the best in bold": lambda b: (
        b.load().table(["bias", "mse", "coverage"], bold="best", errors="parentheses", scale=100).to_latex()
    ),
    **{
        f"Draw the figure `{kind}`": lambda b, kind=kind: b.load().plot(kind).savefig(io.BytesIO())
        for kind in ("histogram", "qq", "ecdf", "scatter")
    },
}

# In this order, in one folder. Each run also gets the levels of `slope`.
COMMANDS = {
    "run": "run trial.yaml out=first +published=[{table:table.csv,reps:1000}]",
    "run shard=1/4": "run trial.yaml out=shards shard=1/4",
    "run race=true": "run trial.yaml out=raced race=true seed=2 --no-figures",
    "run keep=true": "run trial.yaml out=raced race=true seed=2 version=2 keep=true --no-figures",
    "solve": "solve trial.yaml out=solved factors.effect=[1] reps=2000",
    "check": "check first",
    "check --against": "check first --against theirs",
    "report": "report first",
}


def _command(line: str, bench: Bench) -> float:
    levels = [f"factors.slope={bench.slopes}"] if "trial.yaml" in line else []
    return command_seconds(bench.folder, *line.split(), *levels)


def _quietly(job: Callable[[Bench], object], bench: Bench) -> float:
    with contextlib.redirect_stderr(io.StringIO()):
        return seconds_of_one(partial(job, bench))


def _beside_numpy(bench: Bench) -> Row:
    def by_hand() -> None:
        rng = np.random.default_rng(0)
        for levels in itertools.product(*bench.factors.values()):
            data = trial.draw(rng, REPS, *levels)
            trial.unadjusted(data)
            fitted = trial.pooled_slope(data)
            for weight in WEIGHTS:
                trial.adjusted(data, fitted, weight)

    ours, theirs = _quietly(Bench.run, bench), seconds_of_one(by_hand)
    headline = (
        "A vectorised study of 120 short scenarios takes {ours}, stored and summarised. That is {cost} times "
        "as long as its bare arithmetic in NumPy."
    )
    return Row("Run ten times the study", ours, "NumPy by hand", theirs, headline=headline)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as usual, tempfile.TemporaryDirectory() as tenfold:
        benches = Bench(Path(usual), 1), Bench(Path(tenfold), 10)
        yield _beside_numpy(benches[1])
        for name, job in JOBS.items():
            if " in R" in name and not shutil.which("Rscript"):
                continue
            _, small, large = (_quietly(job, benches[size]) for size in (0, 0, 1))  # the first imports
            yield Row(name, small, tenfold=large)
        for bench, name in itertools.product(benches, ("trial.py", "trial.yaml")):
            shutil.copy(Path(__file__).with_name(name), bench.folder)
        for name, line in COMMANDS.items():
            small, large = (_command(line, bench) for bench in benches)
            yield Row(f"`simstudy {name}`", small, tenfold=large)
