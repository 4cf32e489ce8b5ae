"""Reads and checks the data, and puts the respondents first."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simstudy.estimators._interface.identification import MOST_DISCRETE_VALUES, require_identified
from simstudy.estimators._interface.inputs import (
    Array,
    Columns,
    first_index,
    read_columns,
    read_sample,
    require_one_of,
    require_same_rows,
)
from simstudy.estimators.nonignorable.densities.families import (
    GAMMA,
    GAUSSIAN,
    NEGATIVE_BINOMIAL,
    POISSON,
    Family,
    binomial,
)
from simstudy.estimators.nonignorable.densities.mechanisms import LINKS

_FIXED_LINK = {family.name: family for family in (GAUSSIAN, POISSON, NEGATIVE_BINOMIAL, GAMMA)}
FAMILIES = ("bernoulli", "binomial", *_FIXED_LINK)


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample:
    """``y`` holds the respondents only. The other arrays hold all rows, in the order ``order``."""

    family_name: str
    link: str
    y: Array
    statistic: Array
    centre: float
    spread: float
    known: Array  # each row's trials or size, or 1
    x: Array  # (linear terms, n)
    z: Array  # (smooth terms, n)
    sorted_z: Array
    n_distinct: list[int]  # the number of values of each z
    order: NDArray[np.intp]
    X: Columns | None
    Z: Columns
    index: Any

    @property
    def family(self) -> Family:
        return _family(self.family_name, self.link)

    @cached_property
    def is_binary(self) -> bool:
        return self.family_name in ("bernoulli", "binomial") and bool(self.known.max() == 1)

    @property
    def n(self) -> int:
        return len(self.order)

    @property
    def x_names(self) -> tuple[Any, ...]:
        return self.X.names if self.X else ()

    def describe_covariates(self) -> list[str]:
        return [block.describe(j) for block in (self.X, self.Z) if block for j in range(len(block.names))]


def read(y: Any, X: Any, Z: Any, family: str, link: str | None, trials: Any, size: float | None) -> Sample:
    require_one_of("family", family, FAMILIES)
    if link is not None and family in _FIXED_LINK:
        raise ValueError(f"link is for the bernoulli and binomial families, not for {family}")
    link = "logit" if link is None else link
    require_one_of("link", link, LINKS)
    if Z is None:
        raise ValueError("Z needs at least one column: the model is identified by its curved terms")
    response, *blocks = read_sample(y, allow_missing_y=True, **({} if X is None else {"X": X}), Z=Z)
    if blocks[-1].is_dummy.any():
        where = blocks[-1].describe(int(blocks[-1].is_dummy.argmax()))
        raise ValueError(f"{where} is a category, which has no curve; move the column to X")
    values = response.values[:, 0]
    known = _known_numbers(family, response, trials, size)
    _require_support(family, values, known)

    missing = np.isnan(values)
    order = missing.argsort(kind="stable")
    observed = values[order[: len(values) - np.count_nonzero(missing)]]
    if not len(observed):
        raise ValueError("every y is missing")
    if (observed == observed[0]).all():
        raise ValueError(f"the observed y is constant: every value is {observed[0]:g}")
    centre = observed.sum() / len(observed)
    deviations = observed - centre
    known = known[order]
    *linear, z = (block.values.take(order, axis=0).T.copy() for block in blocks)
    sorted_z = np.sort(z, axis=1)
    n_distinct = [1 + int(np.count_nonzero(ordered[1:] > ordered[:-1])) for ordered in sorted_z]
    # The splines' own test of collinearity serves, unless a z has so few values that any curve is possible.
    if linear and min(n_distinct) <= MOST_DISCRETE_VALUES:
        require_identified(*(replace(block, values=block.values[~missing]) for block in blocks))
    return Sample(
        family_name=family,
        link=link,
        y=observed,
        statistic=_family(family, link).statistic(observed, known[: len(observed)]),
        centre=float(centre),
        spread=math.sqrt(deviations @ deviations / (len(observed) - 1)),
        known=known,
        x=linear[0] if linear else np.empty((0, len(values))),
        z=z,
        sorted_z=sorted_z,
        n_distinct=n_distinct,
        order=order,
        X=blocks[0] if linear else None,
        Z=blocks[-1],
        index=first_index(response, *blocks),
    )


def read_trials(trials: Any, rows: Columns) -> Array:
    """One positive whole number for each of the rows."""
    given = read_columns(np.full(len(rows.values), trials) if np.ndim(trials) == 0 else trials, "trials")
    require_same_rows(rows, given)
    if given.values.shape[1] != 1 or ((given.values < 1) | (given.values != np.floor(given.values))).any():
        raise ValueError("trials must be a positive whole number, or one for each row")
    return given.values[:, 0]


def _family(name: str, link: str) -> Family:
    return _FIXED_LINK.get(name) or binomial(LINKS[link])


def _known_numbers(family: str, response: Columns, trials: Any, size: float | None) -> Array:
    for argument, value, owner in (("trials", trials, "binomial"), ("size", size, "negative_binomial")):
        if value is None and family == owner:
            raise ValueError(
                f"the {owner} family needs {argument}=: the model is identified only if it is known"
            )
        if value is not None and family != owner:
            raise ValueError(f"{argument} is for the {owner} family, not for {family}")
    if trials is not None:
        return read_trials(trials, response)
    if size is not None and not (isinstance(size, Real) and 0 < size <= 1e8):
        raise ValueError(f"size must be one number above 0 and at most 1e8, not {size!r}")
    return np.full(len(response.values), 1.0 if size is None else float(size))


def _require_support(family: str, y: Array, known: Array) -> None:
    """NaN compares false, so missing values pass."""
    if family == "gaussian":
        return
    if family == "gamma":
        outside, support = y <= 0, "positive"
    else:
        outside, support = (y < 0) | (y > np.floor(y)), "a whole number from 0"
    if family in ("bernoulli", "binomial"):
        outside |= y > known
        support = "0 or 1" if family == "bernoulli" else "a whole number from 0 to its trials"
    if outside.any():
        row = int(outside.argmax())
        raise ValueError(
            f"a {family} y must be {support}, but y is {y[row]:g} at position {row}; "
            f"{outside.sum()} rows are affected. Mark a missing y with NaN"
        )
