"""Error laws with the method names of SciPy's frozen distributions, so that either kind serves a study.

They spare each worker the import of ``scipy.stats``, and each draw its checking of arguments.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike


class ErrorLaw(Protocol):
    """What the studies ask of an error law; ``scipy.stats.laplace()`` is one."""

    def rvs(self, size: Any = None, random_state: Any = None) -> Any: ...

    def pdf(self, x: ArrayLike) -> Any: ...

    def var(self) -> float: ...


def _require_positive(name: str, *values: float) -> None:
    for value in values:
        if isinstance(value, str) or not 0 < value < math.inf:
            raise ValueError(f"{name} must be a positive number, not {value!r}")


@dataclass(frozen=True)
class Normal:
    """N(loc, scale²)."""

    loc: float = 0.0
    scale: float = 1.0

    def __post_init__(self) -> None:
        _require_positive("scale", self.scale)

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        return np.random.default_rng(random_state).normal(self.loc, self.scale, size)

    def pdf(self, x: ArrayLike) -> Any:
        standardised = (np.asarray(x) - self.loc) / self.scale
        return np.exp(-(standardised**2) / 2) / (self.scale * math.sqrt(2 * math.pi))

    def var(self) -> float:
        return self.scale**2


@dataclass(frozen=True)
class StudentT:
    """``scale`` times Student's t. With ``df=1`` it is the Cauchy law."""

    df: float
    scale: float = 1.0

    def __post_init__(self) -> None:
        _require_positive("df", self.df)
        _require_positive("scale", self.scale)

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        return self.scale * np.random.default_rng(random_state).standard_t(self.df, size)

    def pdf(self, x: ArrayLike) -> Any:
        power = (self.df + 1) / 2
        peak = math.exp(math.lgamma(power) - math.lgamma(self.df / 2)) / math.sqrt(self.df * math.pi)
        return peak / self.scale * (1 + (np.asarray(x) / self.scale) ** 2 / self.df) ** -power

    def var(self) -> float:
        if self.df <= 2:
            return math.inf if self.df > 1 else math.nan
        return self.scale**2 * self.df / (self.df - 2)


@dataclass(frozen=True)
class NormalMixture:
    """Σ_k weights[k] · N(locs[k], scales[k]²).

    >>> NormalMixture(weights=[0.5, 0.5], locs=[-1.5, 1.5], scales=[0.6, 0.6]).var()
    2.61
    """

    weights: Sequence[float]
    locs: Sequence[float]
    scales: Sequence[float]

    def __post_init__(self) -> None:
        for name in ("weights", "locs", "scales"):  # lists from YAML would leave the law unhashable
            object.__setattr__(self, name, tuple(getattr(self, name)))
        if not len(self.weights) == len(self.locs) == len(self.scales):
            raise ValueError("weights, locs and scales must each have one entry a component")
        _require_positive("each weight", *self.weights)
        _require_positive("each scale", *self.scales)
        if not math.isclose(sum(self.weights), 1):
            raise ValueError(f"weights must sum to 1, not {sum(self.weights):g}")

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        rng = np.random.default_rng(random_state)
        component = np.searchsorted(np.cumsum(self.weights[:-1]), rng.random(size), side="right")
        return np.take(self.locs, component) + np.take(self.scales, component) * rng.standard_normal(size)

    def pdf(self, x: ArrayLike) -> Any:
        components = zip(self.weights, self.locs, self.scales, strict=True)
        return sum(weight * Normal(loc, scale).pdf(x) for weight, loc, scale in components)

    def var(self) -> float:
        deviations = np.subtract(self.locs, np.dot(self.weights, self.locs))
        return float(np.dot(self.weights, deviations**2 + np.square(self.scales)))
