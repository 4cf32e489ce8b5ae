"""The rule that says which of a method's tunings is the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from simstudy.results.replications import Replications
from simstudy.study.errors import StudyError, unknown
from simstudy.study.truth import distance_label, entries_of

# A variant can be the best only if it has this share of the successes of its estimator's most reliable one.
RELIABLE_SHARE = 0.95


class Criterion(NamedTuple):
    """The best tuning has the lowest sum of ``measure`` over the estimands ``labels``."""

    measure: str
    labels: tuple[str, ...]


@dataclass(frozen=True)
class TuningRule:
    """``criteria`` says what each estimand's tuning is chosen by, and ``sentence`` says it to a reader."""

    criteria: dict[str, Criterion]
    sentence: str

    def choose(self, labels: Sequence[str], measures: dict[str, np.ndarray]) -> np.ndarray:
        """The position of the best variant for each of the estimands ``labels``; -1 where there is none.

        ``measures`` has one method's `NEEDED_TO_CHOOSE`, as arrays that end in (variant, estimand).
        """
        n_ok, is_stopped = measures["n_ok"], measures["n_stopped"] > 0
        scores = {name: np.where(is_stopped, np.nan, measures[name]) for name in ("mse", "mean_estimate")}
        chosen = lowest_mse(scores["mse"], n_ok, axis=-2)
        position = {label: index for index, label in enumerate(labels)}
        columns: dict[Criterion, list[int]] = {}
        for label in labels:
            if self.criteria[label] != Criterion("mse", (label,)):
                columns.setdefault(self.criteria[label], []).append(position[label])
        for criterion, own in columns.items():
            entries = [position[label] for label in criterion.labels if label in position]
            chosen[..., own] = lowest_sum(scores[criterion.measure][..., entries], n_ok[..., entries])[
                ..., None
            ]
        return chosen


NEEDED_TO_CHOOSE = ("mse", "mean_estimate", "n_ok", "n_stopped")


def tuning_rule(
    replications: Replications, by: str | None, labels: Sequence[str] | None = None
) -> TuningRule:
    """``by`` is a loss, an estimand or a curve. Without it, each estimand keeps its own lowest MSE.

    The rule covers all the run's estimands, or ``labels``.
    """
    raced_by = replications.manifest.best_by
    if by is not None and raced_by not in (None, by) and any(replications.manifest.stopped.values()):
        raise StudyError(
            f"the best tuning by {by} is not known: a race has stopped the values that could not be the best "
            f"by {raced_by}, the study's best_by. Run again without race, or without best_by"
        )
    if labels is None:
        labels = replications.all_labels
        if by is not None and not (entries_of(by, labels) or distance_label(by) in labels):
            names = dict.fromkeys(label.partition("[")[0] for label in labels)
            raise unknown("loss or estimand to choose the best tuning by:", by, names)
    losses = [label for label in labels if label in replications.manifest.losses]
    estimands = tuple(label for label in labels if label not in losses)
    if by is not None:
        criterion, words = _named_criterion(by, losses, estimands)
        return TuningRule(
            dict.fromkeys(labels, criterion), f"Tuning is at {words} on these same replications."
        )
    criteria = {label: Criterion("mse", (label,)) for label in estimands}
    sentence = "Tuning is at its lowest MSE on these same replications"
    if losses:
        if len(losses) == 1:
            criterion, words = _named_criterion(losses[0], losses, estimands)
        else:
            criterion, words = Criterion("mse", estimands), "the lowest MSE summed over the estimands"
        criteria |= dict.fromkeys(losses, criterion)
        sentence += f"; for {', '.join(losses)}, at {words}"
    return TuningRule(criteria, f"{sentence}.")


def raced_criteria(replications: Replications, labels: Sequence[str]) -> list[Criterion]:
    """Those of the study's ``best_by``; or without one, all that ``best`` can be asked for."""
    best_by = replications.manifest.best_by
    criteria = list(tuning_rule(replications, best_by, labels).criteria.values())
    if best_by is None:
        losses = [label for label in labels if label in replications.manifest.losses]
        estimands = [label for label in labels if label not in losses]
        vectors = dict.fromkeys(label.partition("[")[0] for label in estimands if label.endswith("]"))
        criteria += [_named_criterion(by, losses, estimands)[0] for by in [*losses, *vectors]]
    return list(dict.fromkeys(criteria))


def _named_criterion(by: str, losses: Sequence[str], estimands: Sequence[str]) -> tuple[Criterion, str]:
    if by in losses:
        return Criterion("mean_estimate", (by,)), f"the lowest mean {by}"
    if distance_label(by) in estimands:
        return Criterion("mse", (distance_label(by),)), f"the lowest MISE of {by}"
    entries = entries_of(by, estimands)
    summed = "summed " if len(entries) > 1 else ""
    return Criterion("mse", tuple(entries)), f"the lowest {summed}MSE of {by}"


def lowest_sum(values: np.ndarray, n_ok: np.ndarray) -> np.ndarray:
    """As `lowest_mse`, for arrays that end in (variant, estimand) and are summed over the estimands.

    An estimand that has no value in any variant, as when its truth is unknown, is left out of the sum.
    """
    is_counted = ~np.isnan(values).all(axis=-2, keepdims=True)
    with np.errstate(all="ignore"):
        total = np.where(is_counted.any(axis=-1), values.sum(axis=-1, where=is_counted), np.nan)
    return lowest_mse(total, n_ok.min(axis=-1, where=is_counted, initial=np.iinfo(np.int32).max), axis=-1)


def lowest_mse(mse: np.ndarray, n_ok: np.ndarray, axis: int) -> np.ndarray:
    """The position of the best reliable variant along ``axis``; -1 where none has an MSE."""
    is_candidate = ~np.isnan(mse) & (n_ok >= RELIABLE_SHARE * n_ok.max(axis=axis, keepdims=True))
    score = np.where(is_candidate, np.minimum(mse, np.finfo(float).max), np.inf)
    return np.where(is_candidate.any(axis=axis), score.argmin(axis=axis), -1)
