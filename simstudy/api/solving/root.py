"""Where a noisy rising curve crosses 0, as a posterior distribution on a grid.

Near its root r the curve is s (exp(c (x - r)) - 1) / c: a line of slope s, bent by c. That is always
monotone, and covers both power, which steepens, and a coverage that levels off. A strongly bent one may go on
as a straight line on its steep side. Otherwise the points there would rule out a curve that levels off
quickly. Points may miss the curve by more the farther they are from 0, so those far from the root say little,
and the answer rests on the runs near it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_RELATIVE_MISFIT, _MISFIT_GROWTH = 0.01, 0.12
# Degrees of freedom of the Student errors, which keep one odd point from deciding.
_FREEDOM = 30
# The values of c / s, in units of `Curve.height`, each with the c (x - r) from which the curve is straight.
_BENDS, _KNEES = np.array(
    [
        (1e-6, 30),
        *((side * 0.25 * 2.3**step, 30) for side in (-1, 1) for step in range(7)),
        *((side * 0.25 * 2.3**step, knee) for side in (-1, 1) for step in (3, 4, 5) for knee in (1, 2)),
    ]
).T
_ROOTS, _SLOPES, _MOST_ZOOMS = 48, 16, 6


@dataclass(frozen=True)
class Curve:
    """Values ``y`` at ``x``. ``observed`` maps the model's scale to that of ``y``. Both are 0 at the root.

    ``height`` is a change on the model's scale over which a curve may well bend.
    """

    x: np.ndarray
    y: np.ndarray
    variance: np.ndarray
    height: float
    observed: Callable[[np.ndarray], np.ndarray]

    def root_quantiles(self, low: float, high: float, probabilities: list[float]) -> np.ndarray:
        """For a root between ``low`` and ``high``.

        The priors are flat in the slope's logarithm and in the curve's height. One flat in the root
        would favour nearly level curves, which fit with any root.
        """
        slopes = np.log(self.height * np.array([0.01 / np.ptp(self.x), 30 / (high - low)]))
        roots = np.array([low, high])
        for _ in range(_MOST_ZOOMS):
            root_edges = np.linspace(roots[0], roots[1], _ROOTS + 1)
            slope_edges = np.linspace(slopes[0], slopes[1], _SLOPES + 1)
            mass = self._posterior(_middles(root_edges), np.exp(_middles(slope_edges)))
            widths = np.ptp(roots), np.ptp(slopes)
            roots, slopes = _support(root_edges, mass.sum(axis=1)), _support(slope_edges, mass.sum(axis=0))
            if np.ptp(roots) > 0.4 * widths[0] and np.ptp(slopes) > 0.4 * widths[1]:
                break
        return np.interp(probabilities, np.append(0, mass.sum(axis=1).cumsum()), root_edges)

    def _posterior(self, roots: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """By root and slope, summed over the bends."""
        line = ((self.x - roots[:, None])[:, None, :] * slopes[:, None]).astype("f4")
        bends = (_BENDS / self.height).astype("f4")[:, None, None, None]
        knees = _KNEES.astype("f4")[:, None, None, None]
        exponent = bends * line
        curved = np.minimum(exponent, knees)
        fitted = self.observed((np.expm1(curved) + np.exp(knees) * (exponent - curved)) / bends)
        misfit = _RELATIVE_MISFIT * np.abs(self.y) + _MISFIT_GROWTH * self.y**2
        scales = np.sqrt((_FREEDOM - 2) * (self.variance + misfit**2)).astype("f4")
        misses = np.clip((self.y.astype("f4") - fitted) / scales, -1e15, 1e15)
        log_density = -(_FREEDOM + 1) / 2 * np.log1p(misses**2).sum(axis=-1, dtype=float)
        mass = np.exp(log_density - log_density.max()).sum(axis=0) * slopes
        return mass / mass.sum()


def _middles(edges: np.ndarray) -> np.ndarray:
    return (edges[:-1] + edges[1:]) / 2


def _support(edges: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The stretch that holds nearly all the mass, and one more cell on either side."""
    first, last = np.searchsorted(mass.cumsum(), [1e-4, 1 - 1e-4])
    return edges[[max(first - 1, 0), min(last + 2, len(mass))]]
