"""The true values of one scenario or data set, and the labels of their entries."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstudy.study.errors import StudyError
from simstudy.study.estimate import Curve
from simstudy.study.limits import LIMITS
from simstudy.study.names import LONE_ESTIMAND
from simstudy.study.pandas_labels import axis_labels
from simstudy.study.r.returns import labelled


@dataclass(frozen=True)
class Truth:
    """``values[name]`` is None where the truth is unknown. ``curves`` holds each curve's points, and
    ``labels`` the axes of each pandas object."""

    values: Mapping[str, np.ndarray | None]
    curves: Mapping[str, np.ndarray]
    labels: Mapping[str, list[list[str]]]
    is_named: bool

    @property
    def layout(self) -> dict[str, Any]:
        """All that an estimator's stored numbers depend on: not the values, but their names and shapes."""
        return {
            name: None
            if value is None
            else [value.shape, self.curves.get(name, np.empty(0)).tolist(), self.labels.get(name)]
            for name, value in self.values.items()
        }


def entry_labels(name: str, shape: tuple[int, ...]) -> list[str]:
    """
    >>> entry_labels("beta", (2,)), entry_labels("mu", ())
    (['beta[0]', 'beta[1]'], ['mu'])
    """
    return [f"{name}[{','.join(map(str, index))}]" for index in np.ndindex(shape)] if shape else [name]


def entries_of(name: str, labels: Iterable[str]) -> list[str]:
    """A vector's name stands for all its entries."""
    return [label for label in labels if label == name or label.startswith(f"{name}[")]


def by_label(values: Mapping[str, Any]) -> dict[str, float]:
    """Each entry of each known estimand."""
    return {
        label: float(entry)
        for name, value in values.items()
        if value is not None
        for label, entry in zip(entry_labels(name, np.shape(value)), np.ravel(value), strict=True)
    }


def read_numbers(what: str, given: Any) -> np.ndarray:
    """A float copy of real numbers; text, None and complex numbers are refused rather than converted."""
    try:
        values = np.asarray(given)
    except ValueError:
        raise StudyError(f"{what} must be a number or a rectangular array, not {given!r:.80}") from None
    if values.dtype.kind == "O" and all(hasattr(entry, "__float__") for entry in values.flat):
        values = values.astype(float)
    if values.dtype.kind not in "fiub":
        kind = "the text" if isinstance(given, str) else f"the {type(given).__name__}"
        raise StudyError(f"{what} must be a number or an array of numbers, not {kind} {given!r:.80}")
    if isinstance(given, np.ma.MaskedArray):
        return np.ma.filled(given.astype(float), np.nan)
    return values.astype(float)


def _require_moderate_size(where: str, given: Any) -> None:
    """Before it is copied: a range, or a large array of zeros, takes no memory until then."""
    most = LIMITS["cells in the summary grid"]
    entries = len(given[: most + 1]) if isinstance(given, range) else math.prod(getattr(given, "shape", ()))
    if entries > most:
        raise StudyError(f"{where} has more entries than the limit of {most:,}")


def read_truth(given: Any, what: str = "truth") -> Truth:
    is_named = isinstance(given, Mapping)
    named = given if is_named else {} if given is None else {LONE_ESTIMAND: given}
    named = {name: labelled(value) for name, value in named.items()}
    values: dict[str, np.ndarray | None] = {}
    curves = {}
    for name, value in named.items():
        if not isinstance(name, str) or name == "info":
            raise StudyError(f"{what} cannot have an estimand named {name!r}")
        where = f"{what}.{name}" if is_named else what
        _require_moderate_size(where, value.at if isinstance(value, Curve) else value)
        if isinstance(value, Curve):
            at = curves[name] = read_numbers(f"the points (at=) of {where}", value.at)
            if at.ndim != 1 or len(at) < 2 or not np.isfinite(at).all() or (np.diff(at) <= 0).any():
                raise StudyError(f"the points (at=) of {where} must be two or more increasing numbers")
            value = read_numbers(
                where, value.function(at.copy()) if callable(value.function) else value.function
            )
            if value.shape != at.shape:
                raise StudyError(f"{where} gives shape {value.shape} at {len(at)} points")
        values[name] = None if value is None else read_numbers(where, value)
    labels = {name: axis_labels(value) for name, value in named.items() if hasattr(value, "iloc")}
    return Truth(values, curves, labels, is_named)


def distance_label(curve: str) -> str:
    """The estimand that scores a curve: its root integrated squared error, whose ``mse`` is the MISE."""
    return f"distance({curve})"


def trapezoid_weights(at: np.ndarray) -> np.ndarray:
    half_steps = np.diff(at) / 2
    return np.append(half_steps, 0) + np.append(0, half_steps)
