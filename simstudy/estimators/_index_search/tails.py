"""Columns with long tails or stray values, such as an income or a code of 999 for a missing answer.

A few far values make up such a column's variance. Once it is standardised the other rows lie at nearly one
point, and a search over directions cannot see what the column does among them.
"""

import numpy as np

from simstudy.estimators._index_search.products import VECTORISED
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.jit import kernel

_LONG_TAILED = 0.65  # the mean absolute deviation over the standard deviation: 0.8 for a normal column
_TAIL = 0.05
_REACH = 1.0  # in lengths of the range between the two tails


@kernel(**VECTORISED)
def has_long_tails(standardised: Array) -> bool:
    """Whether a standardised column, which is a row of this matrix, owes its variance to a few values."""
    d, n = standardised.shape
    for j in range(d):
        total = 0.0
        for i in range(n):
            total += abs(standardised[j, i])
        if total < _LONG_TAILED * n:
            return True
    return False


def clip_tails(X: Array) -> Array:
    """X with far values moved in, to where a normal column would have 5 standard deviations.

    A column that is nearly all one value, as a rare dummy is, has no such scale and stays as it is.
    """
    ordered, in_tail = np.sort(X, axis=0), int(_TAIL * len(X))
    low, high = ordered[in_tail], ordered[-1 - in_tail]
    reach = np.where(high > low, _REACH * (high - low), np.inf)
    return X.clip(low - reach, high + reach)
