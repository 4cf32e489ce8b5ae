"""The estimate of m that a fit predicts and plots with: a smooth of Y − X β̂, once β̂ is known.

Each class takes a sample whose only column is that response, centred. Points are given as ``unit_z`` holds
them, with shape (d, m). Beyond the data, m keeps its value at the nearest point that the data support.
"""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from simstudy.estimators._interface.inputs import Array
from simstudy.estimators.partially_linear.bandwidths import additive_bandwidths, kernel_bandwidths
from simstudy.estimators.partially_linear.smoothing.backfitting import AdditiveSmoother
from simstudy.estimators.partially_linear.smoothing.product_kernel import KernelSmoother, Points
from simstudy.estimators.partially_linear.smoothing.sample import Sample


class AdditiveCurves:
    """m as a sum of curves."""

    def __init__(self, sample: Sample, smoother: AdditiveSmoother) -> None:
        left, curves = smoother.decompose(sample.columns)
        self._sample, self.bandwidths, self.residuals = sample, smoother.bandwidths, left[0]
        self._curves = [smoother.component(curves, j) for j in range(len(self.bandwidths))]

    @classmethod
    def tuned(cls, sample: Sample, pilot: AdditiveSmoother | None = None) -> "AdditiveCurves":
        """At the bandwidths that predict best."""
        bandwidths = additive_bandwidths(sample, pilot=pilot)
        if pilot is not None and np.array_equal(bandwidths, pilot.bandwidths):
            return cls(sample, pilot)
        return cls(sample, AdditiveSmoother(sample, bandwidths))

    def section(self, j: int, unit_z: Array) -> Array:
        """Curve j, which has mean zero."""
        nodes, values = self._curves[j]
        return np.interp(unit_z, nodes, values[0])

    def components(self, unit_z: Array) -> Array:
        return np.column_stack([self.section(j, z) for j, z in enumerate(unit_z)])

    def evaluate(self, unit_z: Array) -> tuple[Array, Any]:
        """m at the points, and which of them lie over a bandwidth beyond a column's range."""
        observed, reach = self._sample.unit_z, self.bandwidths / self._sample.width
        low, high = observed.min(axis=1) - reach, observed.max(axis=1) + reach
        is_outside = ((low >= unit_z.T) | (high <= unit_z.T)).any(axis=1)
        return self.components(unit_z).sum(axis=1), is_outside


class KernelSurface:
    """m without structure: a kernel average of the sample's column, plus any ``additive`` curves."""

    def __init__(
        self,
        sample: Sample,
        smoother: KernelSmoother,
        bandwidths: Array,
        additive: AdditiveCurves | None = None,
    ) -> None:
        self._sample, self._smoother, self.bandwidths, self._additive = sample, smoother, bandwidths, additive

    @classmethod
    def tuned(
        cls, sample: Sample, smoothers: tuple[AdditiveSmoother, KernelSmoother] | None
    ) -> "KernelSurface":
        """A sum of curves plus a kernel average of the rest, each tuned to predict."""
        pilot, smoother = smoothers or (None, KernelSmoother(sample, may_bin=True))
        additive = AdditiveCurves.tuned(sample, pilot)
        rest = replace(sample, columns=additive.residuals[None])
        return cls(rest, smoother, kernel_bandwidths(rest, smoother, is_remainder=True), additive)

    @cached_property
    def residuals(self) -> Array:
        return self._sample.columns[0] - self._average(None)

    def section(self, j: int, unit_z: Array) -> Array:
        """m along covariate j, with the others at their medians."""
        points = np.repeat(np.median(self._sample.unit_z, axis=1)[:, None], len(unit_z), axis=1)
        points[j] = unit_z
        return self.evaluate(points)[0]

    def evaluate(self, unit_z: Array) -> tuple[Array, Any]:
        """m at the points, and which of them have an empty window or lie beyond the curves."""
        if self._additive is None:
            return self._nearest_average(unit_z)
        additive, is_beyond = self._additive.evaluate(unit_z)
        rest, is_empty = self._nearest_average(unit_z.clip(0, 1))
        return additive + rest, is_beyond | is_empty

    def _nearest_average(self, unit_z: Array) -> tuple[Array, Any]:
        values = self._average(unit_z)
        is_empty = np.isnan(values)
        if is_empty.any():
            values[is_empty] = self._average(self._nearest_observations(unit_z[:, is_empty]))
        return values, is_empty

    def _average(self, unit_z: Array | None) -> Array:
        at = None if unit_z is None else Points(unit_z)
        return self._smoother.smooth(self._sample.columns, self.bandwidths[None], at)[0][0, 0]

    def _nearest_observations(self, unit_z: Array) -> Array:
        """Distances are measured in bandwidths, from the point's projection on the range of the data."""
        observed, reach = self._sample.unit_z, self.bandwidths / self._sample.width
        projected = unit_z.T.clip(0, 1)
        return observed[:, KDTree(observed.T / reach).query(projected / reach)[1]]
