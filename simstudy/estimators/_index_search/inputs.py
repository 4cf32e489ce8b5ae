"""Checks and conventions that the two index models share."""

from typing import Any

import numpy as np

from simstudy.estimators._interface.inputs import Array, Columns, first_index, read_columns, read_sample
from simstudy.estimators._numerics.jit import kernel

# The start search tries 11 d directions, and so costs n d^2.
MAX_COLUMNS = 200


def read_index_sample(y: Any, X: Any) -> tuple[Columns, Columns, Any]:
    """The response, the covariates, and the pandas index of whichever has one."""
    response, covariates = read_sample(y, X=X)
    if len(covariates.names) > MAX_COLUMNS:
        raise ValueError(f"X has {len(covariates.names)} columns; the limit is {MAX_COLUMNS}")
    require_moderate(covariates)
    return response, covariates, first_index(covariates, response)


def require_moderate(block: Columns) -> None:
    """Refuse a column whose squares would overflow or vanish."""
    for j, spread in enumerate(column_ranges(block.values).tolist()):
        if not 1e-140 < spread < 1e140:
            raise ValueError(
                f"{block.describe(j)} varies on a scale beyond 1e-140 to 1e140; change its units"
            )


@kernel
def column_ranges(X: Array) -> Array:
    """``np.ptp(X, axis=0)``, at which NumPy is several times slower for a narrow matrix."""
    ranges = np.empty(X.shape[1])
    for j in range(X.shape[1]):
        low = high = X[0, j]
        for i in range(len(X)):
            if X[i, j] < low or X[i, j] > high:
                low, high = min(low, X[i, j]), max(high, X[i, j])
        ranges[j] = high - low
    return ranges


def read_directions(start: Any, d: int) -> Array:
    """The user's starting directions as unit rows."""
    directions = read_columns(np.atleast_2d(start), "start").values
    lengths = np.linalg.norm(directions, axis=1, keepdims=True)
    if directions.shape[1] != d or not lengths.all():
        raise ValueError(f"a direction in start must be {d} numbers, one for each column of X, not all zero")
    return directions / lengths


def conventional_sign(direction: Array) -> float:
    """The sign that makes the direction's largest entry positive."""
    return 1.0 if direction[np.abs(direction).argmax()] > 0 else -1.0
