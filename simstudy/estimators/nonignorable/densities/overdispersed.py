"""Counts of variance mu + phi mu^2, where phi is estimated: the negative binomial of size 1 / phi.

    log p(y) = sum over j < y of log(1 + j phi) - log y! + y eta - (y + 1 / phi) log(1 + phi mu)

In this form phi may be 0, which gives the Poisson law. The channel s moves phi, and the ``constants`` are phi
with its first two derivatives in s. A count's ``statistic`` is its column of ``table``.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators.nonignorable.densities.elementary import exp, inlined, log, polynomial
from simstudy.estimators.nonignorable.densities.families import (
    POISSON,
    Constants,
    Density,
    Triple,
    count_range,
)

# f(w) = log(1 + w) / w and its first two derivatives, as series for a w so small that the formulas cancel.
_SMALL = 0.02
_F0, _F1, _F2 = (
    tuple((-1) ** (k + order) * math.perm(k + order, order) / (k + order + 1) for k in range(12))
    for order in range(3)
)


@kernel
def table(phi: float, length: int) -> Array:
    """(3, length). For y = 0, 1, ...: the terms of log p free of eta, and their two derivatives in phi."""
    sums = np.zeros((3, length))
    for y in range(1, length):
        factor = 1 + phi * (y - 1)
        ratio = (y - 1) / factor
        sums[0, y] = sums[0, y - 1] + log(factor / y)
        sums[1, y], sums[2, y] = sums[1, y - 1] + ratio, sums[2, y - 1] - ratio * ratio
    return sums


@inlined
def _density(y: float, statistic: Any, eta: float, known: float, constants: Constants) -> Density:
    phi, phi_s, phi_ss = constants
    mean = exp(eta)
    w = phi * mean
    shrink, log_ratio = 1 / (1 + w), log(1 + w)
    is_small = w < _SMALL
    f0 = polynomial(w, _F0) if is_small else log_ratio / w
    f1 = polynomial(w, _F1) if is_small else (shrink - f0) / w
    f2 = polynomial(w, _F2) if is_small else -(shrink * shrink + 2 * f1) / w
    shrunk, in_eta = mean * shrink, (y - mean) * shrink
    in_phi = statistic[1] - y * shrunk - mean * mean * f1
    phi_phi = statistic[2] + y * shrunk * shrunk - mean * mean * mean * f2
    return (
        statistic[0] + y * (eta - log_ratio) - mean * f0,
        in_eta,
        in_phi * phi_s,
        -shrunk * shrink * (1 + phi * y),
        -in_eta * shrunk * phi_s,
        phi_phi * phi_s * phi_s + in_phi * phi_ss,
    )


@inlined
def _grid(eta: float, known: float, constants: Constants, alpha: float, u: float, spacing: float) -> Triple:
    mean = exp(eta)
    first, count = count_range(mean, mean * (1 + constants[0] * mean), 0.5 + constants[0] * mean)
    return first, 1.0, count


@inlined
def _node(q: int, start: float, step: float, known: float, table: Array) -> tuple[float, Triple, float]:
    y = np.uint64(int(start) + q)
    return start + q, (table[0, y], table[1, y], table[2, y]), 0.0


OVERDISPERSED = replace(POISSON, name="overdispersed", density=_density, grid=_grid, node=_node)
