"""Private copies of data sets and of mutable levels, so that no function can spoil them for another."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from simstudy.engine.ambient import GLOBAL_GENERATORS

_IMMUTABLE = {int, float, bool, str, bytes, complex, type(None), np.float64, np.int64}
_MUTABLE_LEVELS = (np.ndarray, list, dict, set, tuple)


def private_copy(data: Any) -> Any:
    """``copy.deepcopy``, at a tenth of its cost for arrays in tuples and dicts."""
    kind = type(data)
    if kind is np.ndarray and not data.dtype.hasobject:
        return data.copy("K")
    if kind in _IMMUTABLE:
        return data
    if kind is tuple or kind is list:
        return kind([private_copy(entry) for entry in data])
    if kind is dict:
        return {key: private_copy(entry) for key, entry in data.items()}
    if isinstance(data, tuple) and hasattr(data, "_make"):
        return data._make([private_copy(entry) for entry in data])
    return copy.deepcopy(data, {id(generator): generator for generator in GLOBAL_GENERATORS})


def bind(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Callable[..., Any]:
    """``functools.partial``, but each call gets its own copy of the arrays, frames and containers."""
    mutable = {
        name: value
        for name, value in arguments.items()
        if isinstance(value, _MUTABLE_LEVELS) or hasattr(value, "iloc")
    }
    bound = partial(function, **arguments) if arguments else function
    if not mutable:
        return bound
    return lambda first, **more: bound(first, **private_copy(mutable), **more)
