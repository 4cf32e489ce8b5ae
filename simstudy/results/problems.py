"""Failed fits and warnings, grouped, and the commands that make them again."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from simstudy.results.replications import TILES_A_LOAD, Draws, Replications, slabs
from simstudy.store.chunk import MISSING, OK, STATUSES, TEST_ONLY, Chunk
from simstudy.store.manifest import Manifest
from simstudy.study.design import variant_label
from simstudy.study.notices import shell_command


class Problem(NamedTuple):
    """The fits of one variant in one scenario with this status, or "warning"; and the first of them."""

    scenario: int
    estimator: str
    variant: str
    status: str
    fits: int
    rep: Any
    message: str


def find_problems(replications: Replications) -> Iterator[Problem]:
    manifest = replications.manifest
    for scenario, labels in enumerate(replications.labels):
        for estimator, entry in manifest.estimators.items():
            chunks = replications.chunks(scenario, estimator)
            has_same_estimands = len({tuple(chunk.layout.estimands) for chunk in chunks}) < 2
            if has_same_estimands and not any(map(_may_hold_problems, chunks)):
                continue
            all_points = entry.points(scenario)
            for rows in slabs(len(all_points), len(labels) * manifest.reps[scenario], TILES_A_LOAD):
                draws = replications.read(scenario, estimator, all_points[rows], labels, texts=True)
                for row, point in enumerate(all_points[rows]):
                    variant = variant_label(estimator, point.tuning)
                    for status, fits, rep, message in _of_point(draws, row):
                        label = replications.rep_label(scenario, rep)
                        yield Problem(scenario, estimator, variant, status, fits, label, message)


def _may_hold_problems(chunk: Chunk) -> bool:
    if {"message", "warning"} & chunk.layout.arrays.keys():
        return True
    return "given" in chunk.layout.arrays and not (chunk.content().arrays["given"] == TEST_ONLY).all()


def _of_point(draws: Draws, point: int) -> Iterator[tuple[str, int, int, str]]:
    status = draws["status"][point]
    worst = np.where(status < MISSING, status, OK).max(axis=0)
    for code in np.unique(worst[worst != OK]):
        reps = np.flatnonzero(worst == code)
        yield STATUSES[code], len(reps), int(reps[0]), draws.message(point, reps[0])
    if (warning := draws.get("warning")) is not None and len(reps := np.flatnonzero(warning[point, 0] >= 0)):
        yield "warning", len(reps), int(reps[0]), draws.texts[warning[point, 0, reps[0]]]


def problem_frame(manifest: Manifest, problems: Sequence[Problem]) -> pd.DataFrame:
    """A row for each, with its scenario's levels and how to replay its first fit."""
    rows = [
        [*manifest.scenarios[problem.scenario].keys.values(), *problem[2:], replay_command(manifest, problem)]
        for problem in problems
    ]
    return pd.DataFrame(rows, columns=[*manifest.levels, *Problem._fields[2:], "replay"])


def replay_command(
    manifest: Manifest, problem: Problem, shown: Callable[[Any], Any] = lambda text: text
) -> str:
    """A shell command if the run came from a config, and Python otherwise.

    ``shown`` changes the arguments before they are quoted.
    """
    keys = manifest.scenarios[problem.scenario].keys
    if manifest.command:
        levels = [f"--at={name}={key}" for name, key in keys.items()]
        fit = [f"--variant={problem.variant}", f"--rep={problem.rep}"]
        return shell_command(shown(["replay", *manifest.command, *fit, *levels]))
    if not manifest.estimators[problem.estimator].code:
        return ""  # made elsewhere
    where = repr(
        {name: str(key) if key in (float("inf"), -float("inf")) else key for name, key in keys.items()}
    )
    seed = manifest.seed
    return shown(f"ss.replay(study, {problem.variant!r}, rep={problem.rep}, seed={seed}, where={where})")
