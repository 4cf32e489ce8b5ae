"""These are whole commands as a user waits for them: wall times with Python's start, on all cores. The first
study is the one that `simstudy new` writes, and its times are the median of three. Compiling is the time of a
model's first smoke run, from an empty cache, less that of the second.
"""

import statistics
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, command_seconds
from simstudy.config.catalogue import options

# How the names of each model's studies start. All other studies are of the partially linear model.
MODELS = ("nonignorable", "single_index", "projection_pursuit")
FIRST_STUDY = "A first study of 12,000 fits takes {ours} from the command to its table. The goal is 2 s."


def first_study_rows(folder: str) -> Iterator[Row]:
    def seconds(line: str) -> float:
        return statistics.median(command_seconds(folder, *line.format(turn).split()) for turn in range(3))

    for command in ("--help", "list"):
        yield Row(f"`simstudy {command}`", seconds(command), target="< 0.3 s")
    command_seconds(folder, "new", "first")
    to_table = "run first.yaml --no-figures"
    yield Row("The first study, up to its table", seconds(f"{to_table} out=plain{{}}"), headline=FIRST_STUDY)
    for backend in ("serial", "dask"):
        line = f"{to_table} backend={backend} out={backend}{{}}"
        yield Row(f"The first study with `backend={backend}`, up to its table", seconds(line))
    yield Row("The first study, with its figure", seconds("run first.yaml out=drawn{}"))
    yield Row("Running it again", seconds("run first.yaml out=drawn{}"))
    yield Row("`simstudy report` of it", seconds("report drawn{}"))
    yield Row("`simstudy status` of it", seconds("status drawn{}"))


def shipped_study_rows(folder: str) -> Iterator[Row]:
    def model_of(study: str) -> str:
        return next((model for model in MODELS if study.startswith(model)), "partially_linear")

    def seconds(study: str, *arguments: str) -> float:
        return command_seconds(
            folder, *arguments, NUMBA_CACHE_DIR=str(Path(folder, "cache", model_of(study)))
        )

    smoke, compiling = 0.0, dict[str, float]()
    for study in options("study"):
        cold, warm = (seconds(study, "run", study, "profile=smoke", f"out={study}{n}") for n in (0, 1))
        smoke += warm
        compiling.setdefault(model_of(study), cold - warm)
    yield Row("Every shipped study's smoke run, each by its own command", smoke, target="< 30 s")
    slowest = max(compiling, key=compiling.__getitem__)
    yield Row(f"Compiling the slowest model, `{slowest}`", compiling[slowest], target="< 25 s")

    gain = partial(seconds, "efficiency_gain")
    run = ("run", "efficiency_gain", "out=gain")
    yield Row("`simstudy run efficiency_gain`, with its figures", gain(*run), note="648,000 fits")
    yield Row("Running it again", gain(*run), target="< 3 s")
    yield Row("`simstudy report` of it", gain("report", "gain"), target="< 10 s")


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from first_study_rows(folder)
        yield from shipped_study_rows(folder)
