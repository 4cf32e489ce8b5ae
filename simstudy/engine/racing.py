"""Stops the tuning values that cannot be their sweep's best, judged by paired differences."""

import math
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from simstudy.engine.execute.vectorized.blocks import block_around
from simstudy.results.replications import Replications
from simstudy.results.tuning import RELIABLE_SHARE, Criterion, raced_criteria
from simstudy.store.chunk import OK
from simstudy.store.manifest import Manifest, Point
from simstudy.study.errors import StudyError
from simstudy.study.functions.marks import LARGEST_BLOCK
from simstudy.study.model import Model
from simstudy.study.truth import Truth

_FIRST_COUNT, _GROWTH = 32, 1.25
# A value is stopped once its excess over the leader, less this many errors of that excess, is above minus
# `_TOLERANCE` times the error that the leader will end with.
_ERRORS, _TOLERANCE = 2.5, 0.25


def require_criterion(model: Model, truths: list[Truth], manifest: Manifest) -> None:
    """There must be something to race by, and the study's tables and figures must ask for nothing else."""
    for kind, requests in (("tables", manifest.tables), ("figures", manifest.figures)):
        for name, request in requests.items() if isinstance(requests, Mapping) else ():
            by = request.get("by") if isinstance(request, Mapping) else None
            if manifest.best_by is not None and by not in (None, manifest.best_by):
                raise StudyError(
                    f"race=True keeps only the tuning values that may be the best by {manifest.best_by}, the "
                    f"study's best_by, but {kind}.{name} asks for the best by {by}. Leave out best_by, "
                    "or the race"
                )
    has_truth = any(value is not None for truth in truths for value in truth.values.values())
    if not (has_truth or model.truth_of_data or model.losses):
        raise StudyError(
            "race=True compares tuning values by their MSE or by a loss, but the study has no truth and no "
            "loss"
        )


def next_count(reps: int, is_vectorized: bool) -> int:
    """The first count of replications above ``reps`` at which values are compared. With vectorised functions
    it is the end of a block, so that none is computed twice."""
    count = _FIRST_COUNT
    while True:
        rounded = block_around(count - 1, LARGEST_BLOCK).stop if is_vectorized else count
        if rounded > reps:
            return rounded
        count = math.ceil(count * _GROWTH)


def contests(manifest: Manifest, scenario: int) -> list[tuple[str, list[Point]]]:
    """The points that still compete, by estimator. The alternatives of a step are different methods."""
    found = []
    for name, entry in manifest.estimators.items():
        stopped, groups = manifest.stopped_in(scenario, name), defaultdict(list)
        for point in entry.points(scenario):
            if point.id not in stopped:
                groups[tuple(point.tuning.get(step) for step in entry.alternatives)].append(point)
        found += [(name, points) for points in groups.values() if len(points) > 1]
    return found


def beaten(
    so_far: Replications, scenario: int, estimator: str, points: list[Point], final_reps: int
) -> list[Point]:
    """The points that cannot be the best by any criterion that ``best`` may use. A named reference runs to
    the end."""
    manifest, labels = so_far.manifest, so_far.labels_in(scenario)
    may_win = None
    for criterion in raced_criteria(so_far, labels):
        scores = _scores(so_far, scenario, estimator, points, criterion)
        if scores is not None:
            own = _may_win(scores, final_reps)
            may_win = own if may_win is None else may_win | own
    if may_win is None:
        return []
    reference = manifest.variants.get(manifest.reference or "")
    return [
        point
        for point, stays in zip(points, may_win, strict=True)
        if not stays and reference != (estimator, point.tuning)
    ]


def _scores(
    so_far: Replications, scenario: int, estimator: str, points: list[Point], criterion: Criterion
) -> np.ndarray | None:
    """What each fit adds to the criterion, by point and replication; NaN if it failed. None if
    no fit has any."""
    if not criterion.labels:
        return None
    draws = so_far.read(scenario, estimator, points, criterion.labels)
    values = draws["estimate"]
    with np.errstate(all="ignore"):
        values = np.where(
            draws["status"] == OK,
            (values - draws["truth"]) ** 2 if criterion.measure == "mse" else values,
            np.nan,
        )
        is_counted = ~np.isnan(values).all(axis=(0, 2))
        return values[:, is_counted].sum(axis=1) if is_counted.any() else None


def _may_win(scores: np.ndarray, final_reps: int) -> np.ndarray:
    is_ok = np.isfinite(scores)
    successes = is_ok.sum(axis=1)
    if successes.max() < _FIRST_COUNT / 2:
        return np.ones(len(scores), bool)
    with np.errstate(all="ignore"):
        means = np.where(is_ok, scores, 0).sum(axis=1) / successes
        # Only the most reliable may lead: a value that fails too often cannot be the best, whatever its
        # score.
        is_reliable = successes >= math.ceil((1 + RELIABLE_SHARE) / 2 * successes.max())
        leader = int(np.where(is_reliable, means, np.inf).argmin())
        final_error = scores[leader, is_ok[leader]].std(ddof=1) / final_reps**0.5
        excess, error = _mean_and_error(scores - scores[leader])
        # Values that have tied in every replication so far may still part in a rare one.
        is_beaten = (excess - _ERRORS * error > -_TOLERANCE * final_error) & ((error > 0) | (excess > 0))
        shortfall, shortfall_error = _mean_and_error(RELIABLE_SHARE * is_ok[leader] - is_ok)
    may_win = ~is_beaten & ~(shortfall - _ERRORS * shortfall_error > 0)
    may_win[leader] = True
    return may_win


def _mean_and_error(differences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the replications that both have. Fewer than ten say nothing."""
    is_known = np.isfinite(differences)
    count = is_known.sum(axis=1)
    mean = np.where(is_known, differences, 0).sum(axis=1) / count
    variance = np.where(is_known, (differences - mean[:, None]) ** 2, 0).sum(axis=1) / (count - 1)
    return mean, np.where(count >= 10, np.sqrt(variance / count), np.inf)
