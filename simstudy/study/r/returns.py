"""Reads what an R estimator returns as the ``Estimate``, or the dict by estimand, that it stands for."""

import dataclasses
from collections.abc import Collection
from typing import Any

import numpy as np

from simstudy.study.errors import StudyError, require_known
from simstudy.study.estimate import Estimate
from simstudy.study.r.reading import pandas
from simstudy.study.r.values import RArray, RList, RObject

FROM_R = (RList, RArray, RObject)
_PARTS = tuple(field.name for field in dataclasses.fields(Estimate))


def fit_from_r(returned: Any, estimands: Collection[str]) -> Any:
    """An estimand may have the name of a part, as ``p`` has: the truth's names decide what
    ``list(p =)`` is."""
    if isinstance(returned, RObject):
        raise StudyError(
            f"it returned an R object of class {returned.r_class}. Return a number, a vector or "
            "list(value =, se =, ci =, p =)"
        )
    if isinstance(returned, RArray):
        names = (returned.names() if returned.ndim < 2 else None) or []
        if not _names_parts(names, estimands):
            return labelled(returned)
        returned = RList(zip(names, returned.ravel().tolist(), strict=True))
    if not isinstance(returned, RList):
        return returned
    if _names_parts(returned, estimands):
        return _estimate(returned)
    return {name: entry if name == "info" else fit_from_r(entry, ()) for name, entry in returned.items()}


def labelled(value: Any) -> Any:
    """Names become pandas' labels, by which estimates are matched with the truth. A lone number's name, as
    ``coef(fit)[2]`` has, means nothing."""
    if not isinstance(value, RArray):
        return value
    plain = np.asarray(value)
    if plain.ndim == 0:
        return plain[()]
    if plain.ndim == 1 and (names := value.names()):
        return pandas().Series(plain, names)
    if plain.ndim == 2 and value.names(0) and value.names(1):
        return pandas().DataFrame(plain, value.names(0), value.names(1))
    return plain


def _names_parts(names: Collection[str], estimands: Collection[str]) -> bool:
    if all(name in estimands or name == "info" for name in names):
        return False
    return ("value" in names and "value" not in estimands) or all(name in _PARTS for name in names)


def _estimate(parts: RList) -> Estimate:
    require_known("part of an estimate:", parts, _PARTS)
    given = {name: value if name == "model" else labelled(value) for name, value in parts.items()}
    if isinstance(ci := parts.get("ci"), RArray):
        given["ci"] = _limits(ci)
        if ci.level is not None:
            given.setdefault("level", float(ci.level))
    elif isinstance(ci, RList) and ci.keys() == {"lower", "upper"}:
        given["ci"] = labelled(ci["lower"]), labelled(ci["upper"])
    if isinstance(info := parts.get("info"), RArray) and (names := info.names()):
        given["info"] = dict(zip(names, info.ravel().tolist(), strict=True))
    return Estimate(**given)


def _limits(ci: RArray) -> Any:
    """``confint`` has the limits in its columns, and ``apply(draws, 2, quantile, ...)`` in its rows."""
    plain = np.asarray(ci)
    for axis in (0, 1) if plain.ndim == 2 else ():
        names = ci.names(axis) or []
        if len(names) == 2 and (names == ["lower", "upper"] or all(name.endswith("%") for name in names)):
            labels, limits = ci.names(1 - axis), np.moveaxis(plain, axis, 0)
            if labels and len(labels) > 1:
                return tuple(pandas().Series(limit, labels) for limit in limits)
            return tuple(limit[0] if len(limit) == 1 else limit for limit in limits)
    return plain
