"""What the single-index and projection-pursuit studies share: the sample, the links and the scores."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Sample:
    """``mean`` and ``directions`` (one a row) are the truth. They score a fit, and never enter it."""

    y: np.ndarray
    X: np.ndarray
    mean: np.ndarray
    directions: np.ndarray


def sine(u: np.ndarray, half_period: float, zero_at: float = 0.0, amplitude: float = 1.0) -> np.ndarray:
    """The sine wave that rises through 0 at ``zero_at``."""
    return amplitude * np.sin(np.pi * (u - zero_at) / half_period)


def cosine(u: np.ndarray, half_period: float, amplitude: float = 1.0) -> np.ndarray:
    return amplitude * np.cos(np.pi * u / half_period)


def unit(vector: ArrayLike) -> np.ndarray:
    return np.asarray(vector) / np.linalg.norm(vector)


def degrees_between(a: np.ndarray, b: np.ndarray) -> float:
    """The angle between two unit vectors, whatever their signs.

    >>> round(degrees_between(unit([1, 1]), unit([-1, 0])), 9)
    45.0
    """
    return math.degrees(math.acos(min(abs(a @ b), 1.0)))


def root_ase(fitted: np.ndarray, mean: np.ndarray) -> float:
    """The root of the average squared error over the sample, so that its ``mse`` is the mean ASE."""
    return math.sqrt(np.mean((fitted - mean) ** 2))


def require_converged(fit: Any) -> None:
    if not fit.converged:
        raise RuntimeError("the fit did not converge")
