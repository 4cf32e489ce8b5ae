"""Judges whether fits that were made again agree with the stored ones.

On the machine that made them they must agree to rounding. Another CPU changes the last bits, an iterative fit
grows those, and one with several optima may now and then find another. Such differences are judged against
the Monte Carlo error.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from simstudy.engine.reuse.sample import Pair
from simstudy.engine.reuse.stored import Fit, exception_type
from simstudy.store.chunk import ERROR, INFERENCE, NONFINITE, OK, TIMEOUT

ROUNDING = 1e-7
# Between machines, a shift of a measure by this share of its Monte Carlo error is of no consequence.
_SHARE_OF_ERROR = 0.25
# A single fit may always move by this share of the estimates' spread.
_SHARE_OF_SPREAD = 0.05
_SPREAD_OF_P = 12**-0.5
_MOST_VALUES_FOR_SPREAD = 500

Numbers = dict[tuple[str, str], np.ndarray]


def is_informative(pair: Pair) -> bool:
    """A time-out or a crash says nothing of the numbers."""
    return pair.fresh.status < TIMEOUT


def failure_has_changed(pair: Pair) -> bool:
    """Whether a fit that had failed now succeeds, or fails in another way."""
    stored, fresh = pair.stored.status, pair.fresh.status
    if stored == OK or not is_informative(pair):
        return False
    if stored == fresh == ERROR:
        return _exception_type(pair.stored) != _exception_type(pair.fresh)
    if stored != NONFINITE or fresh == ERROR:
        return True
    old, new = _both_numbers(pair)
    return not _has_same_gaps(old, new)


def differs(pair: Pair, tolerance: float = ROUNDING) -> bool:
    """Beyond rounding; or at all, with a tolerance of 0."""
    if not is_informative(pair):
        return False
    if pair.stored.status not in (OK, NONFINITE):
        return failure_has_changed(pair)
    old, new = _both_numbers(pair)
    if pair.fresh.status == ERROR or not _has_same_gaps(old, new):
        return True
    with np.errstate(all="ignore"):
        scale = max((_largest(x) for (field, _), x in old.items() if field == "estimate"), default=0)
        slack = 1e-5 * tolerance * scale
        return not all(np.allclose(x, new[key], tolerance, slack, equal_nan=True) for key, x in old.items())


def is_from_another_machine(pair: Pair) -> bool:
    return pair.stored.chunk.machine != pair.fresh.chunk.machine


def moved_far(pair: Pair) -> bool:
    """By more than another machine's rounding moves most fits."""
    if not differs(pair):
        return False
    if (moves := _moves(pair)) is None:
        return True
    limit = max(_SHARE_OF_SPREAD, _SHARE_OF_ERROR / pair.stored.cell.reps**0.5)
    return any((np.abs(move) > limit).any() for move in moves.values())


def has_shifted(pairs: Sequence[Pair]) -> bool:
    """Whether the fits have clearly moved one way, by enough to show beside a Monte Carlo error."""
    in_errors = defaultdict(list)
    for pair in pairs:
        for key, move in (_moves(pair) or {}).items():
            in_errors[key, move.shape].append(np.clip(move, -10, 10) * pair.stored.cell.reps**0.5)
    for moves in in_errors.values():
        if len(moves) >= 8:
            shift, spread = np.abs(np.mean(moves, axis=0)), np.std(moves, axis=0, ddof=1)
            # The limit of a t statistic that chance hardly ever passes, at these degrees of freedom.
            limit = 4.5 + 60 / len(moves)
            if ((shift > _SHARE_OF_ERROR) & (shift > limit * spread / len(moves) ** 0.5)).any():
                return True
    return False


def are_farther_than_chance(pairs: Sequence[Pair], again: Sequence[Fit]) -> bool:
    """For fits that differ each time: whether the stored ones clearly lie farther from the fresh ones than
    those lie from a second making, ``again``."""
    is_farther = defaultdict(list)
    for pair, second in zip(pairs, again, strict=True):
        (old, new), (other, _) = _both_numbers(pair), _both_numbers(Pair(second, pair.fresh))
        for key in old.keys() & new.keys() & other.keys():
            with np.errstate(all="ignore"):
                gap, by_chance = (np.abs(values[key] - new[key]).sum() for values in (old, other))
            if by_chance > 0:
                is_farther[key].append(gap > 1.5 * by_chance)
    # Were nothing changed, each would be true less than half of the time.
    return any(sum(signs) > len(signs) / 2 + 2 * len(signs) ** 0.5 for signs in is_farther.values())


def _moves(pair: Pair) -> Numbers | None:
    """How far each number has moved, in units of its estimate's spread. None if they cannot be compared."""
    if not (pair.stored.status in (OK, NONFINITE) and pair.fresh.status in (OK, NONFINITE)):
        return None
    old, new = _both_numbers(pair)
    if not _has_same_gaps(old, new):
        return None
    moves = {}
    with np.errstate(all="ignore"):
        for (field, name), values in old.items():
            change = np.nan_to_num(new[field, name] - values, nan=0, posinf=0, neginf=0)
            if not change.any():
                moves[field, name] = change
            elif field == "p":
                moves[field, name] = change / _SPREAD_OF_P
            elif field in ("df", "level"):
                moves[field, name] = change / values
            else:
                spread = np.fmax(
                    _spread(pair.stored, field if ("estimate", name) not in old else "estimate", name),
                    old.get(("se", name), 0),
                )
                moves[field, name] = np.nan_to_num(change / np.fmax(spread, 1e-5 * np.abs(values)))
    return moves


def _spread(fit: Fit, field: str, name: str) -> np.ndarray:
    """Of the stored values at the fit's point: from their quartiles or, if those coincide, their SD."""
    columns, count = [], 0
    for chunk in fit.cell.chunks:
        if (
            fit.point_id in chunk.layout.points
            and name in chunk.layout.estimands
            and field in chunk.layout.arrays
        ):
            values = chunk.content().arrays[field][
                chunk.layout.points[fit.point_id], chunk.layout.columns[name]
            ]
            columns.append(values[:, :_MOST_VALUES_FOR_SPREAD])
            if (count := count + values.shape[1]) >= _MOST_VALUES_FOR_SPREAD:
                break
    values = np.hstack(columns)
    values = values[:, np.isfinite(values).all(axis=0)]
    if not values.size:
        return np.zeros(len(values))
    low, high = np.quantile(values, [0.25, 0.75], axis=1)
    return np.where(high > low, (high - low) / 1.349, values.std(axis=1))


def _both_numbers(pair: Pair) -> tuple[Numbers, Numbers]:
    """Of the scores, only the losses that are taken as they are."""
    stored, fresh = pair.stored.chunk, pair.fresh.chunk
    left_out = {*stored.layout.scores, *fresh.layout.scores} - pair.stored.cell.valid_losses
    old, new = _numbers(pair.stored, left_out), _numbers(pair.fresh, left_out)
    for key in old.keys() ^ new.keys():
        if key[0] == "truth":  # a chunk has that of the estimands that any of its fits returned
            (old if key in old else new).pop(key)
    return old, new


def _numbers(fit: Fit, left_out: set[str]) -> Numbers:
    """By field and estimand, where the fit has any."""
    layout, arrays, column = fit.chunk.layout, fit.chunk.content().arrays, fit.rep - fit.chunk.start
    found = {}
    for field in arrays.keys() & {"estimate", "truth", *INFERENCE}:
        for name, entries in layout.columns.items():
            values = arrays[field][0 if field == "truth" else fit.row, entries, column]
            if name not in left_out and not np.isnan(values).all():
                found[field, name] = values
    return found


def _has_same_gaps(old: Numbers, new: Numbers) -> bool:
    return old.keys() == new.keys() and all(
        np.array_equal(np.isfinite(x), np.isfinite(new[k])) for k, x in old.items()
    )


def _exception_type(fit: Fit) -> str:
    content = fit.chunk.content()
    return exception_type(content.texts[content.arrays["message"][fit.row, 0, fit.rep - fit.chunk.start]])


def _largest(values: np.ndarray) -> float:
    return float(np.abs(values).max(where=np.isfinite(values), initial=0))
