"""Finds the cells whose tails are too heavy for a Monte Carlo error to say how far off another run may be.

With t₃ errors, one replication in a hundred thousand can double an MSE. Our own error knows nothing of such a
replication in their run. The sign of that danger is the kurtosis of what our replications add to the measure.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from simstudy.measures.record import Measure
from simstudy.results.contrasts.paired import CellKey, Contrasts
from simstudy.store.manifest import Manifest

# Squared normal errors have a kurtosis of 15, so a tail counts as heavy only above this.
_USUAL_KURTOSIS = 20
# Squared standard errors are nearly normal under light tails, so their limit is this share of the others'.
_LIMIT_OF_SES = 0.6
# A Monte Carlo error that comes from no more replications than this says nothing in either direction.
_FEW = 5
_SMALLEST_SAMPLE = 5
# Another run's most extreme replication is taken to be at most as far out as one in this many runs would be,
# and is allowed to be at least that many times as far out as ours.
_RUNS, _LEAST_REACH = 10_000, 200


class _Kurtosis(NamedTuple):
    """``reach`` is how far one extreme replication could move the measure, in a run of this size."""

    value: float
    reps: int
    reach: float

    @property
    def over_limit(self) -> float:
        """A finite kurtosis settles as a run grows, and an infinite one grows faster than this limit."""
        return self.value / max(_USUAL_KURTOSIS, self.reps**0.5)

    @property
    def is_from_a_few(self) -> bool:
        return self.value > max(2 * _USUAL_KURTOSIS, self.reps / _FEW)


def families_of(manifest: Manifest) -> list[list[int]]:
    """For each scenario, those that differ from it at most in factors that look like sample sizes.

    A mean of many values hides their tails, though it stays exposed to them. Smaller samples show them.
    """
    others = [
        name
        for name, levels in manifest.levels.items()
        if not all(type(level) is int and level >= _SMALLEST_SAMPLE for level in levels)
    ]
    keys = [repr([scenario.keys[name] for name in others]) for scenario in manifest.scenarios]
    families = defaultdict(list)
    for scenario, key in enumerate(keys):
        families[key].append(scenario)
    return [families[key] for key in keys]


@dataclass
class Tails:
    """Of one summary's cells. ``contrasts_of`` takes a measure's name."""

    contrasts_of: Callable[[str], Contrasts]

    def __post_init__(self) -> None:
        self._contrasts = cache(self.contrasts_of)
        self._kurtosis = cache(self._kurtosis_of)

    def could_explain(
        self, gap: float, measure: Measure, cell: CellKey, family: Sequence[CellKey], their_reps: float
    ) -> bool:
        """Whether a few extreme replications could put another run's value ``gap`` above this cell's.

        ``family`` has the cell, and its like at other sample sizes.
        """
        if not measure.spoiled_by or measure.is_share:  # a few replications cannot move a median or a share
            return False
        name = measure.name if measure.formula else "mse"  # the cross-fitted MSE has no formula of its own
        own, upwards = self._kurtosis(name, cell), gap > 0
        if own and own.is_from_a_few:
            return True
        alike = [kurtosis for member in family if (kurtosis := self._kurtosis(name, member))]
        is_unbounded = sum(kurtosis.is_from_a_few for kurtosis in alike) >= len(alike) / 2
        if own and not is_unbounded and abs(gap) > own.reach * max(1, own.reps / their_reps):
            return False
        if measure.is_size and not upwards:  # an extreme replication of theirs can only raise a size
            return False
        if self._over_limit(name, family) > 1:
            return True
        if not measure.is_positive:
            return False
        # One outlier in the data shows far more clearly in a standard error than in an estimate.
        if measure.ratio_of and upwards:
            contrasts = self._contrasts(name)
            if (reference := contrasts.options.reference) not in contrasts.replications.manifest.variants:
                return False
            family = [member._replace(variant=str(reference)) for member in family]
        return self._over_limit("model_se", family) > _LIMIT_OF_SES

    def _over_limit(self, measure: str, cells: Sequence[CellKey]) -> float:
        """The geometric mean of the cells' kurtoses, each as a multiple of its limit."""
        ratios = [kurtosis.over_limit for cell in cells if (kurtosis := self._kurtosis(measure, cell))]
        return geometric_mean(ratios) if ratios else 0

    def _kurtosis_of(self, measure: str, cell: CellKey) -> _Kurtosis | None:
        """None where there is no tail."""
        contrasts = self._contrasts(measure)
        position = contrasts.cells([cell])
        if not 0 < contrasts.mcse[position].item() < np.inf:
            return None
        (influence,) = contrasts.influences(position).values()
        sizes = np.abs(influence[influence != 0])  # 0 marks a replication that is not used
        if not len(sizes) or np.count_nonzero(sizes == sizes.max()) > 1:
            return None  # an extreme that recurs is a bound, as that of a loss that is 0 or 1
        squares = (sizes / sizes.max()) ** 2
        return _Kurtosis(np.mean(squares**2) / np.mean(squares) ** 2, len(sizes), _reach(sizes))


def _reach(sizes: np.ndarray) -> float:
    """Extrapolates the largest ``sizes`` as a power law, whose exponent is Hill's estimate."""
    largest = np.sort(sizes)[-int(len(sizes) ** 0.5) - 1 :]
    exponent = np.mean(np.log(largest[1:] / largest[0])) if len(largest) > 1 else 0
    with np.errstate(over="ignore"):
        return float(largest[-1] * max(_LEAST_REACH, np.float64(_RUNS) ** exponent))
