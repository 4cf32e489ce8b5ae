"""SAM, PL and ASAM as dense NumPy formulas, one fit at a time. Each returns estimates and standard errors."""

import numpy as np


def epanechnikov(t):
    return np.maximum(1 - t**2, 0)


def least_squares(residualised):
    """From the columns (X̃, Ỹ): β̂, its standard errors, X̃ and ε̂."""
    x, y = residualised[:, :-1], residualised[:, -1]
    inverse = np.linalg.inv(x.T @ x)
    beta = inverse @ x.T @ y
    residuals = y - x @ beta
    return beta, np.sqrt(np.mean(residuals**2) * np.diag(inverse)), x, residuals


def pl(y, X, Z, bandwidths):
    weights = np.ones((len(y), len(y)))
    for z, h in zip(Z.T, bandwidths, strict=True):
        weights *= epanechnikov((z[:, None] - z) / h)
    columns = np.column_stack([X, y])
    return least_squares(columns - weights @ columns / weights.sum(axis=1, keepdims=True))


def kernel_rows(z, h, grid):
    """A_j, without the grid points that no observation reaches, and the points that remain."""
    trapezoid = np.r_[0.5, np.ones(len(grid) - 2), 0.5]
    rows = trapezoid * epanechnikov((grid - z[:, None]) / h)
    reached = rows.any(axis=0)
    return rows[:, reached] / rows.sum(axis=1, keepdims=True), grid[reached]


def backfit(columns, Z, bandwidths, grids):
    """Each component of each centred column, at the observations: shape (d, n, columns)."""
    blocks, grids = zip(*map(kernel_rows, Z.T, bandwidths, grids), strict=True)
    ends = np.cumsum([len(grid) for grid in grids])
    places = [slice(end - len(grid), end) for end, grid in zip(ends, grids, strict=True)]
    stacked = np.hstack(blocks)
    system = stacked.T @ stacked
    for place, block in zip(places, blocks, strict=True):
        mass = block.sum(axis=0)
        system[place, place] = np.diag(mass) + np.outer(mass, mass) / len(Z)  # holds mass'm_j at 0
    solution = np.linalg.solve(system, stacked.T @ columns)
    return np.array(
        [
            np.column_stack([np.interp(z, grid, values) for values in solution[place].T])
            for z, grid, place in zip(Z.T, grids, places, strict=True)
        ]
    )


def sam(y, X, Z, bandwidths, grids):
    columns = np.column_stack([X, y])
    columns = columns - columns.mean(axis=0)
    return least_squares(columns - backfit(columns, Z, bandwidths, grids).sum(axis=0))


def density_and_derivatives(at, residuals, a, b):
    t = (at[:, None] - residuals) / a
    kernel = np.exp(-(t**2) / 2) / (len(residuals) * a * np.sqrt(2 * np.pi))
    slope = t * kernel
    total = kernel.sum(axis=1)
    return b + total, -slope.sum(axis=1) / a, (np.einsum("ij,ij->i", t, slope) - total) / a**2


def asam(sam_fit, a, b):
    beta, _, x, residuals = sam_fit
    g, g1, g2 = density_and_derivatives(residuals, residuals, a, b)
    mirror, mirror1, mirror2 = density_and_derivatives(-residuals, residuals, a, b)
    g2 = g2 + 1 / (len(residuals) * a**3 * np.sqrt(2 * np.pi))  # without the observation's own kernel
    score = (g1 / g - mirror1 / mirror) / 2
    slope = (g2 / g - (g1 / g) ** 2 + mirror2 / mirror - (mirror1 / mirror) ** 2) / 2
    information = np.mean(score**2)
    inverse = np.linalg.inv(x.T @ x)
    influence = (1 + slope.mean() / information) * residuals - score / information
    return beta - inverse @ x.T @ score / information, np.sqrt(np.mean(influence**2) * np.diag(inverse))
