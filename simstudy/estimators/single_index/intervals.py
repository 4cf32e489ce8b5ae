"""Tests and intervals for the entries of a unit vector, by Fieller's method.

beta is b / |b|, where the slopes b give the index a fixed variance. The slopes are close to normal, but beta
need not be. A column in small units has a slope that is large and noisy, so |b| is mostly its noise. Wald's
test would then find that column significant even if it has no effect, and the others not.

So the test of beta_j = 0 is that of b_j = 0, which does not depend on any column's units. And beta_j is the
sine of the angle of the point (r, b_j), where r is the length of the other slopes. Its interval holds the
angles of all lines from the origin that meet the confidence ellipse of that point.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simstudy.estimators._interface.inputs import Array

_TINY = 1e-150


@dataclass(frozen=True, eq=False)
class Slopes:
    """The slopes ``b``, scaled to length 1. They are ``from_whitened`` times the whitened direction."""

    b: Array
    whitened_covariance: Array
    from_whitened: Array

    @cached_property
    def covariance(self) -> Array:
        """The covariance of the slopes, had their scale been estimated too, as a linear model's is.

        The scale's variance is taken as the harmonic mean of those across the direction. It matters only
        under a weak signal, where no coefficient can be more certain than the link itself.
        """
        across = np.linalg.eigvalsh(self.whitened_covariance)[1:]
        along = 1 / np.mean(1 / np.maximum(across, _TINY))
        fixed_scale = self.from_whitened @ self.whitened_covariance @ self.from_whitened.T
        return fixed_scale + along * np.outer(self.b, self.b)

    def tvalues(self) -> Array:
        return self.b / np.sqrt(self.covariance.diagonal())

    def intervals(self, quantiles: Array) -> Array:
        """The limits of each entry of beta, of shape (d, 2), at its own quantile of Student's t."""
        b, q2, v_bb = self.b, quantiles**2, self.covariance.diagonal()
        r, v_rr, v_rb = self._length_of_others()
        # A line at the angle phi meets the ellipse if its normal vector v has v'M v <= 0, for this matrix M.
        m_rr, m_rb, m_bb = r * r - q2 * v_rr, r * b - q2 * v_rb, b * b - q2 * v_bb
        minus_determinant = q2 * (
            b * b * v_rr - 2 * r * b * v_rb + r * r * v_bb - q2 * (v_rr * v_bb - v_rb**2)
        )
        half_width = np.arctan2(2 * np.sqrt(np.maximum(minus_determinant, 0)), m_rr + m_bb) / 2
        half_width[half_width == np.pi / 2] = np.inf  # the ellipse holds the origin, so every line meets it
        middle = np.arctan2(2 * m_rb, m_rr - m_bb) / 2
        middle += np.pi * np.round((np.arctan2(b, r) - middle) / np.pi)  # a line has two angles
        low, high = np.sin(np.clip([middle - half_width, middle + half_width], -np.pi / 2, np.pi / 2))
        return np.column_stack([np.minimum(low, b), np.maximum(high, b)])

    def _length_of_others(self) -> tuple[Array, Array, Array]:
        """For each j: the length r of the other slopes, its variance, and its covariance with b_j."""
        C, is_other = self.covariance, 1 - np.eye(len(self.b))
        others = is_other * self.b
        squared_length = np.maximum(np.sum(others**2, axis=1), _TINY)
        unit = others / np.sqrt(squared_length)[:, None]
        with_length = unit @ C
        v_rr = np.sum(with_length * unit, axis=1)
        # Noise at right angles to the other slopes adds a chi-square to r^2. Where they are many and small,
        # that is most of r^2, so its mean is taken out and its variance is counted.
        noise_mean = is_other @ C.diagonal() - v_rr
        sum_of_squares = np.sum((is_other @ C**2 - 2 * with_length**2) * is_other, axis=1) + v_rr**2
        noise_sd = np.sqrt(np.maximum(2 * sum_of_squares, 0))
        corrected = np.maximum(squared_length - noise_mean, _TINY)
        v_rr += noise_sd**2 / np.maximum(corrected, noise_sd)
        return np.sqrt(corrected), v_rr, with_length.diagonal()
