"""The error that users see, and the checks that many settings share."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Real
from typing import Any


class StudyError(ValueError):
    """A study that cannot run, or a run that had to stop.

    Attributes
    ----------
    results : Results or None
        What was done before the run stopped, if it had begun.

    Examples
    --------
    >>> import simstudy as ss
    >>> try:
    ...     ss.Study(lambda rng: rng.normal(), estimators={})
    ... except ss.StudyError as error:
    ...     print(error)
    estimators is empty; give at least one, as {'name': fit}
    """

    results: Any = None


def unknown(what: str, name: object, valid: Iterable[object]) -> StudyError:
    """An error that gives the nearest valid name, and lists the others.

    >>> print(unknown("factor", "shap", ["n", "shape"]))
    unknown factor 'shap'. Did you mean 'shape'? Valid: n, shape
    """
    names = [str(entry) for entry in valid]
    listed = ", ".join(names[:40]) + (", ..." if len(names) > 40 else "")
    return StudyError(f"unknown {what} {name!r}.{did_you_mean(name, names)} Valid: {listed or 'none'}")


def did_you_mean(name: object, valid: Iterable[str]) -> str:
    """A sentence that suggests the nearest valid name, after a space. It is empty if none is near."""
    by_lower_case = {entry.lower(): entry for entry in valid}
    near = get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.5)
    return f" Did you mean {by_lower_case[near[0]]!r}?" if near else ""


def require_known(what: str, names: Iterable[object], valid: Iterable[object]) -> None:
    valid = list(valid)
    for name in names:
        if name not in valid:
            raise unknown(what, name, valid)


def number(key: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
        kind = "the text " if isinstance(value, str) else ""
        raise StudyError(f"{key} must be a number, not {kind}{value!r}")
    return float(value)


def positive(key: str, value: Any) -> float:
    if not 0 < number(key, value) < math.inf:
        raise StudyError(f"{key} must be positive and finite, not {value!r}")
    return float(value)


def confidence_level(value: Any) -> float:
    if not 0 < number("level", value) < 1:
        raise StudyError(f"level must lie between 0 and 1, not {value}")
    return float(value)


def whole_number(key: str, value: Any, least: int) -> int:
    if not number(key, value).is_integer() or value < least:
        raise StudyError(f"{key} must be a whole number of at least {least}, not {value!r}")
    return int(value)
