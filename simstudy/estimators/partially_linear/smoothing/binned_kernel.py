"""The product kernel's sums on a grid, for the default fits of many rows.

Each observation is shared among the corners of its cell, the kernel is applied along one axis after another,
and the sums are interpolated back. With three steps of the grid to a bandwidth, that is a kernel about 4%
wider than the Epanechnikov, and not quite the same at every place. Time is linear in the rows and the nodes.
"""

from typing import Any

import numpy as np

from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.jit import kernel

_STEPS = 3
_NEAR, _FAR = 1 - 1 / _STEPS**2, 1 - 4 / _STEPS**2  # the kernel at one step and at two
_BLOCK = 256  # rows whose corners are worked out together


def grid_sizes(shares: Array) -> Array:
    """The nodes along each axis, for bandwidths that are shares of the range. They are centred on it."""
    return np.floor(_STEPS / shares) + 2


@kernel
def _corners(
    unit_z: Array, start: int, shares: Array, sizes: Any, first: Any, offsets: Any, weights: Array
) -> int:
    """Fill in the next block of rows, and return their number.

    Corner c of row i is the node ``first[i] + offsets[c]``, and has the share ``weights[c, i]`` of that row.
    """
    count, n_corners, stride = min(_BLOCK, unit_z.shape[1] - start), 1, 1
    offsets[0] = 0
    for i in range(count):
        first[i], weights[0, i] = 0, 1.0
    beyond = np.empty(count)
    for j in range(len(sizes)):
        z, scale, last_cell = unit_z[j, start:], _STEPS / shares[j], sizes[j] - 2
        for i in range(count):
            position = (z[i] - 0.5) * scale + (last_cell + 1) / 2
            cell = min(max(np.floor(position), 0.0), last_cell)
            beyond[i] = position - cell
            first[i] += np.uint32(cell * stride)
        for corner in range(n_corners):
            offsets[n_corners + corner] = offsets[corner] + stride
            lower, upper = weights[corner], weights[n_corners + corner]
            for i in range(count):
                upper[i] = lower[i] * beyond[i]
                lower[i] -= upper[i]
        n_corners, stride = 2 * n_corners, stride * sizes[j]
    return count


@kernel
def _add_shifted(target: Array, source: Array, shift: int, weight: float) -> None:
    ahead, behind = source[shift:], target[shift:]
    for i in range(len(ahead)):
        target[i] += weight * ahead[i]
    for i in range(len(ahead)):
        behind[i] += weight * source[i]


@kernel
def _convolve(grid: Array, sizes: Any) -> None:
    """Apply the kernel along every axis of a flat grid, whose first axis varies fastest."""
    stride, before = 1, np.empty(len(grid))
    for size in sizes:
        span = stride * size
        for start in range(0, len(grid), span):
            line, copy = grid[start : start + span], before[:span]
            for i in range(span):
                copy[i] = line[i]
            _add_shifted(line, copy, stride, _NEAR)
            _add_shifted(line, copy, 2 * stride, _FAR)
        stride = span


@kernel
def binned_smooth(unit_z: Array, columns: Array, shares: Array, sizes: Any, at: Array) -> tuple[Array, Array]:
    """S V (q, m) and Σ_i W_i (m,) at points (d, m) of the unit cube. An empty window gives NaN."""
    q, n_corners = len(columns), 1 << len(sizes)
    grids, sums = np.zeros((q + 1, sizes.prod())), np.zeros((q + 1, at.shape[1]))
    first, offsets = np.empty(_BLOCK, np.uint32), np.empty(n_corners, np.intp)
    weights, ones = np.empty((n_corners, _BLOCK)), np.ones(_BLOCK)
    for start in range(0, unit_z.shape[1], _BLOCK):
        count = _corners(unit_z, start, shares, sizes, first, offsets, weights)
        for c in range(q + 1):
            values = columns[c, start:] if c < q else ones
            for corner in range(0, n_corners, 2):  # with its neighbour along the first axis
                lower, upper = grids[c, offsets[corner] :], grids[c, offsets[corner] + 1 :]
                for i in range(count):
                    lower[first[i]] += weights[corner, i] * values[i]
                    upper[first[i]] += weights[corner + 1, i] * values[i]
    for c in range(q + 1):
        _convolve(grids[c], sizes)
    for start in range(0, at.shape[1], _BLOCK):
        count = _corners(at, start, shares, sizes, first, offsets, weights)
        for c in range(q + 1):
            values = sums[c, start:]
            for corner in range(0, n_corners, 2):
                lower, upper = grids[c, offsets[corner] :], grids[c, offsets[corner] + 1 :]
                for i in range(count):
                    values[i] += (
                        weights[corner, i] * lower[first[i]] + weights[corner + 1, i] * upper[first[i]]
                    )
    for c in range(q):
        for i in range(at.shape[1]):
            sums[c, i] /= sums[q, i]
    return sums[:q], sums[q]
