"""PL: Speckman's profile estimator on the Nadaraya-Watson smoother, at many bandwidths at once.

    (S V)(z) = Σ_i W_i(z) V_i / Σ_i W_i(z),      W_i(z) = Π_j K((z_j − Z_ij) / h_j),  K Epanechnikov

Observations are packed into boxes of sixteen neighbours, and only boxes within a bandwidth of each other
meet. Time grows with the number of pairs that share a window, and memory with n. The default fits of
many rows take the sums on a grid instead, wherever that is less work (see ``binned_kernel``).
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators.partially_linear.smoothing.binned_kernel import binned_smooth, grid_sizes
from simstudy.estimators.partially_linear.smoothing.lanes import WIDTH, add_to, epanechnikov, load, store
from simstudy.estimators.partially_linear.smoothing.profile import Profiles, least_squares
from simstudy.estimators.partially_linear.smoothing.sample import Sample, distinct_bandwidths

# An observation's own weight is 1. Rounding can give a neighbour on the window's edge a trace more.
_ALONE = 1 + 1e-9
_TILE = WIDTH * WIDTH
MAX_ROWS = 2_000_000  # time grows with the pairs that share a window
UNBINNED_ROWS = 500  # up to this many, the default fits bin nothing
_MOST_GRID_NUMBERS = 2**24
# Measured costs for each column, in units of one pair of observations: of a node and axis, and of a corner.
_NODE_COST, _CORNER_COST = 6, 6


class Boxes(NamedTuple):
    """n points in B boxes. The last box is filled up with copies of the last point."""

    order: Any  # (n,) the rows, box by box
    z: Array  # (B, d, 16)
    low: Array  # (d, B)
    high: Array  # (d, B)


def pack(unit_z: Array) -> Boxes:
    """Sort into slabs along the first covariate, each slab along the second, and so on."""
    d, n = unit_z.shape
    n_boxes = math.ceil(n / WIDTH)
    slab_sizes = [WIDTH]
    for remaining in range(d, 0, -1):
        slab_sizes.append(slab_sizes[-1] * math.ceil((n / slab_sizes[-1]) ** (1 / remaining)))
    order = ranks = np.arange(n)
    for z, slab_size in zip(unit_z, reversed(slab_sizes), strict=False):
        slab = ranks // slab_size
        order = order[np.argsort(2 * slab + z[order])]  # z lies in [0, 1], so this sorts within each slab
    padded_order = order.take(np.arange(n_boxes * WIDTH), mode="clip")
    filled = unit_z.take(padded_order, axis=1).reshape(d, n_boxes, WIDTH)
    by_lane = filled.transpose(2, 0, 1).copy()  # NumPy is slow to reduce along a short last axis
    low, high = by_lane.min(axis=0), by_lane.max(axis=0)
    return Boxes(order, np.ascontiguousarray(filled.swapaxes(0, 1)), low, high)


def pack_columns(boxes: Boxes, columns: Array) -> Array:
    """The columns and a column of ones, as (B, q + 1, 16) flattened. The last box's copies get zeros.

    Columns are read three at a time, so two spare ones follow.
    """
    packed = np.zeros((len(columns) + 1, len(boxes.z) * WIDTH))
    packed[:-1, : len(boxes.order)] = columns.take(boxes.order, axis=1)
    packed[-1, : len(boxes.order)] = 1
    return np.append(packed.reshape(len(packed), -1, WIDTH).swapaxes(0, 1), np.zeros(2 * WIDTH))


@kernel
def _scratch_tiles(count: int) -> Array:
    """Room for tiles of 16 × 16 weights. It is flat and starts on a cache line, which halves their cost."""
    spare = np.empty(count * _TILE + 8)
    bytes_to_next_line = -np.intp(spare.ctypes.data) % 64
    return spare[bytes_to_next_line // 8 :]


@kernel(inline="always")
def _multiply_tiles(tiles: Array, left: int, right: int, product: int) -> None:
    for row in range(0, _TILE, WIDTH):
        store(tiles, (product + row,), load(tiles, (left + row,)) * load(tiles, (right + row,)))


@kernel(inline="always")
def _product_times(tiles: Array, left: int, right: int, values: Array, start: int) -> Any:
    """Σ_i (row i of two tiles' product) · values[start + i], and the same for the next two columns."""
    row = load(tiles, (left,)) * load(tiles, (right,))
    first, second = row * values[np.uintp(start)], row * values[np.uintp(start + WIDTH)]
    third = row * values[np.uintp(start + 2 * WIDTH)]
    for i in range(1, WIDTH):
        row = load(tiles, (left + i * WIDTH,)) * load(tiles, (right + i * WIDTH,))
        first = first + row * values[np.uintp(start + i)]
        second = second + row * values[np.uintp(start + WIDTH + i)]
        third = third + row * values[np.uintp(start + 2 * WIDTH + i)]
    return first, second, third


@kernel
def _window_sums(
    targets: Boxes,
    sources: Boxes,
    packed: Array,
    covariates: Any,
    bandwidths: Array,
    chosen: Any,
    sums: Array,
) -> None:
    """Add Σ_i W_i(z) V_i to ``sums`` (target boxes, K, q + 1, 16). Points share each factor of W."""
    (d, n_boxes), n_factors, n_columns = sources.low.shape, len(bandwidths), sums.shape[2]
    tiles, product = _scratch_tiles(n_factors + 2), n_factors * _TILE
    ones = product + _TILE
    for i in range(_TILE):
        tiles[ones + i] = 1.0
    widest, excess, is_in_reach = np.zeros(d), np.zeros(n_boxes), np.zeros(n_factors, np.intp)
    for m in range(n_factors):
        widest[covariates[m]] = max(widest[covariates[m]], bandwidths[m])

    for target in range(len(targets.z)):
        excess.fill(-1.0)  # by how much each box lies beyond the widest window; negative if within it
        for j in range(d):
            low, high, reach = targets.low[j, target], targets.high[j, target], widest[j]
            for box in range(n_boxes):
                gap = max(low - sources.high[j, box], sources.low[j, box] - high)
                excess[box] = max(excess[box], gap - reach)

        for box in range(n_boxes):
            if excess[box] >= 0:
                continue
            for m in range(n_factors):
                j = covariates[m]
                below = targets.low[j, target] - sources.high[j, box]
                is_in_reach[m] = max(below, sources.low[j, box] - targets.high[j, target]) < bandwidths[m]
                if is_in_reach[m]:
                    here, scale = load(targets.z, (target, j, 0)), 1 / bandwidths[m]
                    for i in range(WIDTH):
                        factor = epanechnikov((here - sources.z[box, j, i]) * scale)
                        store(tiles, (m * _TILE + i * WIDTH,), factor)

            for point in range(len(chosen)):
                n_in_reach = 0
                while n_in_reach < d and is_in_reach[chosen[point, n_in_reach]]:
                    n_in_reach += 1
                if n_in_reach == d:
                    weights = chosen[point, 0] * _TILE
                    last = chosen[point, d - 1] * _TILE if d > 1 else ones
                    for j in range(1, d - 1):
                        _multiply_tiles(tiles, weights, chosen[point, j] * _TILE, product)
                        weights = product
                    for c in range(0, n_columns, 3):
                        first, second, third = _product_times(
                            tiles, weights, last, packed, (box * n_columns + c) * WIDTH
                        )
                        add_to(sums, (target, point, c, 0), first)
                        if c + 1 < n_columns:
                            add_to(sums, (target, point, c + 1, 0), second)
                        if c + 2 < n_columns:
                            add_to(sums, (target, point, c + 2, 0), third)


@kernel
def _divide(sums: Array, order: Any, smooths: Array, weights: Array) -> None:
    q = smooths.shape[1]
    for point in range(len(smooths)):
        for box in range(len(sums)):
            for i in range(min(WIDTH, len(order) - box * WIDTH)):
                row = np.uintp(order[np.uintp(box * WIDTH + i)])
                weights[point, row] = sums[box, point, q, i]
                for c in range(q):
                    smooths[point, c, row] = sums[box, point, c, i]
        for c in range(q):
            for i in range(len(order)):
                smooths[point, c, i] /= weights[point, i]


class Points:
    """Points (d, m) on the scale of ``unit_z``. They are packed once, when their boxes are first needed."""

    def __init__(self, unit_z: Array) -> None:
        self.unit_z = np.ascontiguousarray(unit_z)

    @cached_property
    def boxes(self) -> Boxes:
        return pack(self.unit_z)


class KernelSmoother:
    """S on one sample's Z. If it ``may_bin``, it can only be evaluated within the unit cube."""

    def __init__(self, sample: Sample, may_bin: bool = False) -> None:
        self._sample, self.observed = sample, Points(sample.unit_z)
        self._may_bin = may_bin and sample.unit_z.shape[1] > UNBINNED_ROWS

    def smooth(
        self, columns: Array, bandwidths: Array, at: Points | None = None, n_served: int | None = None
    ) -> tuple[Array, Array]:
        """S V (K, q, m) and Σ_i W_i (K, m), for ``columns`` (q, n) and each row of ``bandwidths`` (K, d).

        The m points are the observations, or ``at``. An empty window gives NaN. Binning is chosen as if for
        ``n_served`` points, by default n, so that a prediction does not depend on the number of others.
        """
        at, shares = at or self.observed, bandwidths / self._sample.width
        if not self._may_bin:
            return self._by_pairs(columns, bandwidths, at)
        is_binned = self._is_binning_cheaper(shares, len(columns), n_served or columns.shape[1])
        smooths = np.empty((len(shares), len(columns), at.unit_z.shape[1]))
        weights = np.empty((len(shares), at.unit_z.shape[1]))
        if not is_binned.all():
            smooths[~is_binned], weights[~is_binned] = self._by_pairs(columns, bandwidths[~is_binned], at)
        for k in np.flatnonzero(is_binned):
            sizes = grid_sizes(shares[k]).astype(np.intp)
            smooths[k], weights[k] = binned_smooth(self.observed.unit_z, columns, shares[k], sizes, at.unit_z)
        return smooths, weights

    def profiles(self, sample: Sample, bandwidths: Array) -> Profiles:
        """PL at each row of ``bandwidths``, for a sample with this Z."""
        smooths, weights = self.smooth(sample.columns, bandwidths)
        df_share, alone = _own_shares(weights)
        too_small = np.flatnonzero(alone > 1 / 2).tolist()
        message = "the bandwidth is too small: most observations have no other in their window"
        residualised = np.subtract(sample.columns, smooths, out=smooths)
        return least_squares(sample, residualised, df_share, dict.fromkeys(too_small, message))

    def _is_binning_cheaper(self, shares: Array, q: int, m: int) -> Any:
        d, n = self.observed.unit_z.shape
        box_widths = (WIDTH / n) ** (1 / d) + (WIDTH / m) ** (1 / d)
        pairs = m * n * np.minimum(2 * shares + box_widths, 1).prod(axis=1)
        nodes = grid_sizes(shares).prod(axis=1)
        on_grid = _NODE_COST * d * nodes + _CORNER_COST * 2**d * (n + m)
        return (on_grid < pairs) & ((q + 2) * nodes <= _MOST_GRID_NUMBERS)

    def _by_pairs(self, columns: Array, bandwidths: Array, at: Points) -> tuple[Array, Array]:
        covariates, shares, chosen = distinct_bandwidths(self._sample, bandwidths)
        sources, targets = self.observed.boxes, at.boxes
        sums = np.zeros((len(targets.z), len(chosen), len(columns) + 1, WIDTH))
        _window_sums(targets, sources, pack_columns(sources, columns), covariates, shares, chosen, sums)
        smooths = np.empty((len(chosen), len(columns), len(targets.order)))
        weights = np.empty((len(chosen), len(targets.order)))
        _divide(sums, targets.order, smooths, weights)
        return smooths, weights


@kernel(fastmath={"reassoc"})
def _own_shares(weights: Array) -> Array:
    """For each point: tr S / n, and the share of observations that are alone in their windows."""
    shares = np.empty((2, len(weights)))
    for point in range(len(weights)):
        trace = alone = 0.0
        for i in range(weights.shape[1]):
            trace += 1 / weights[point, i]
            alone += 1.0 if weights[point, i] < _ALONE else 0.0
        shares[0, point], shares[1, point] = trace / weights.shape[1], alone / weights.shape[1]
    return shares


def kernel_profiles(sample: Sample, bandwidths: Array) -> Profiles:
    """Fit PL at many bandwidths at once. Fits share the work on any bandwidth that they have in common.

    Parameters
    ----------
    sample : Sample
        The data, from ``arrange``.
    bandwidths : ndarray of shape (K, d)
        One row a fit, in the units of Z.

    Returns
    -------
    Profiles
        The K ``Estimates``, with what the smoother leaves of X and the residuals.

    Examples
    --------
    >>> from simstudy.estimators.partially_linear import arrange
    >>> X, Z = np.random.default_rng(0).random((2, 200, 1))
    >>> sample = arrange(2 * X[:, 0] + Z[:, 0] ** 2, X, Z)
    >>> kernel_profiles(sample, np.array([[0.1], [0.2]])).coefficients.round(1)
    array([[2.],
           [2.]])
    """
    return KernelSmoother(sample).profiles(sample, bandwidths)
