"""Runs the measures over all scenarios and variants, a tile at a time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstudy.results.measures import Sample, measure, usable
from simstudy.results.replications import HOLE, TILE, Draws, Replications, slabs
from simstudy.store.chunk import OK

# A variant can be the best only if it has this share of the successes of its estimator's most reliable one.
RELIABLE_SHARE = 0.95


@dataclass(frozen=True)
class Options:
    level: float = 0.95
    reference: str | None = None
    common: bool = False


class Place(NamedTuple):
    scenario: int
    estimator: str
    points: slice
    labels: Sequence[str]


def lowest_mse(mse: np.ndarray, n_ok: np.ndarray, axis: int) -> np.ndarray:
    """The position of the best reliable variant along ``axis``; -1 where none has an MSE."""
    is_candidate = ~np.isnan(mse) & (n_ok >= RELIABLE_SHARE * n_ok.max(axis=axis, keepdims=True))
    score = np.where(is_candidate, np.minimum(mse, np.finfo(float).max), np.inf)
    return np.where(is_candidate.any(axis=axis), score.argmin(axis=axis), -1)


def measured_tiles(
    replications: Replications, labels: dict[int, Sequence[str]], options: Options
) -> Iterator[tuple[Place, dict[str, np.ndarray]]]:
    """The measures of ``labels[scenario]``, as (points, entries) arrays.

    Small tiles are measured together: with thousands of scenarios NumPy's cost per call would dominate.
    """
    waiting: dict[tuple[object, ...], list[tuple[Place, Draws]]] = defaultdict(list)
    size = 0
    for place, draws in tiles(replications, labels, options):
        waiting[tuple((name, array.shape[1:]) for name, array in draws.arrays.items())].append((place, draws))
        size += draws["status"].size
        if size >= TILE:
            for alike in waiting.values():
                yield from _measure_together(alike, options.level)
            waiting.clear()
            size = 0
    for alike in waiting.values():
        yield from _measure_together(alike, options.level)


def tiles(
    replications: Replications, labels: dict[int, Sequence[str]], options: Options
) -> Iterator[tuple[Place, Draws]]:
    manifest = replications.manifest
    for scenario, all_labels in labels.items():
        for columns in slabs(len(all_labels), manifest.reps[scenario]):
            some = all_labels[columns]
            extra = {"keep": _all_succeeded(replications, scenario, some)} if options.common else {}
            if options.reference is not None:
                extra["reference"] = _reference(replications, scenario, some, options.reference, extra)
            for estimator in manifest.estimators:
                for points, draws in replications.tiles(scenario, estimator, some):
                    yield Place(scenario, estimator, points, some), Draws(draws.arrays | extra)


def _measure_together(
    alike: list[tuple[Place, Draws]], level: float
) -> Iterator[tuple[Place, dict[str, np.ndarray]]]:
    stacked = alike[0][1]
    if len(alike) > 1:
        stacked = Draws(
            {name: np.concatenate([_by_point(d, name) for _, d in alike]) for name in stacked.arrays}
        )
    found = {name: np.broadcast_to(x, stacked.shape[:2]) for name, x in measure(stacked, level).items()}
    start = 0
    for place, draws in alike:
        stop = start + draws.shape[0]
        yield place, {name: values[start:stop] for name, values in found.items()}
        start = stop


def _by_point(draws: Draws, name: str) -> np.ndarray:
    values = draws[name]
    return values if len(values) == draws.shape[0] else np.repeat(values, draws.shape[0], axis=0)


def _all_succeeded(replications: Replications, scenario: int, labels: Sequence[str]) -> np.ndarray:
    keep = np.ones((1, len(labels), replications.manifest.reps[scenario]), bool)
    for estimator in replications.manifest.estimators:
        for _, draws in replications.tiles(scenario, estimator, labels):
            keep &= ((draws["status"] == OK) | (draws["status"] == HOLE)).all(axis=0)
    return keep


def _reference(
    replications: Replications, scenario: int, labels: Sequence[str], name: str, extra: dict[str, np.ndarray]
) -> np.ndarray:
    """The reference's estimates, (1, entries, replications); NaN where it failed or does not exist."""
    manifest = replications.manifest
    variant = manifest.variants.get(name)
    estimator = name if variant is None else variant.estimator
    points = manifest.estimators[estimator].points(scenario)
    if variant is not None:
        chosen = np.full(
            len(labels), next((i for i, p in enumerate(points) if p.tuning == variant.tuning), -1)
        )
    else:
        mse, n_ok = np.empty((2, len(points), len(labels)))
        for rows, draws in replications.tiles(scenario, estimator, labels):
            sample = Sample(usable(Draws(draws.arrays | extra)))
            with np.errstate(all="ignore"):
                mse[rows] = sample.mean((draws["estimate"] - draws["truth"]) ** 2)[..., 0]
            n_ok[rows] = sample.size[..., 0]
        chosen = lowest_mse(mse, n_ok, axis=0)
    estimates = np.full((1, len(labels), manifest.reps[scenario]), np.nan)
    for point in set(chosen.tolist()) - {-1}:
        columns = np.flatnonzero(chosen == point).tolist()
        draws = replications.read(scenario, estimator, [points[point]], [labels[j] for j in columns])
        estimates[:, columns] = np.where(draws["status"] == OK, draws["estimate"], np.nan)
    return estimates
