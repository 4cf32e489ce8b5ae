"""Successes in m trials whose chance varies between rows, with mean p = 1 - q: the beta-binomial law.

    log p(y) = log C(m, y) + A(y, p) + A(m - y, q) - A(m, 1),    A(k, p) = sum over j < k of log(p + j phi)

The trials of a row have the correlation phi / (1 + phi), and phi = 0 gives the binomial law. The sums are
cheap only one y after another. So a row's densities are tabulated.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators.nonignorable.densities.elementary import exp, log
from simstudy.estimators.nonignorable.densities.families import (
    Constants,
    specialised,
)
from simstudy.estimators.nonignorable.densities.mechanisms import Mechanism, Probability

_LEAST_CHANCE = 1e-100  # the derivatives in phi divide by its square


@kernel
def _running_sums(probability: Probability, phi: float, count: int, sums: Array) -> None:
    """Row k of ``sums`` gets A(k, p), and its derivatives in eta and phi in the order of a ``Density``."""
    factor, exponent, slope, curvature = probability
    p = max(factor * exp(exponent), _LEAST_CHANCE)
    for j in range(count):
        inverse = 1 / (p + j * phi)
        in_eta, in_phi = p * inverse * slope, j * inverse
        eta_eta = p * inverse * (curvature + slope * slope) - in_eta * in_eta
        terms = (-log(inverse), in_eta, in_phi, eta_eta, -in_eta * in_phi, -in_phi * in_phi)
        for term in range(6):
            sums[j + 1, term] = sums[j, term] + terms[term]


@cache
def tabulate(link: Mechanism) -> Callable[..., Array]:
    """The table that ``TABULATED`` reads. Each row has the y from its lowest to its highest.

    ``constants`` are phi and its first two derivatives in s, and ``log_factorials`` reach the most trials.
    """
    success, failure = link.cdf, link.survival

    def beta_binomial(
        eta: Array,
        trials: NDArray[np.intp],
        lowest: NDArray[np.intp],
        highest: NDArray[np.intp],
        constants: Constants,
        log_factorials: Array,
    ) -> Array:
        (phi, phi_s, phi_ss), most, n_columns = constants, len(log_factorials) - 1, 0
        for i in range(len(eta)):
            n_columns += highest[i] - lowest[i] + 1
        table, column = np.empty((7, n_columns)), 0
        wins, losses, either = np.zeros((most + 1, 6)), np.zeros((most + 1, 6)), np.zeros((most + 1, 6))
        _running_sums((1.0, 0.0, 0.0, 0.0), phi, most, either)
        for i in range(len(eta)):
            m = trials[i]
            _running_sums(success(eta[i]), phi, highest[i], wins)
            _running_sums(failure(eta[i]), phi, m - lowest[i], losses)
            for y in range(lowest[i], highest[i] + 1):
                for term in range(6):
                    table[term, column] = wins[y, term] + losses[m - y, term] - either[m, term]
                table[0, column] += log_factorials[m] - log_factorials[y] - log_factorials[m - y]
                table[5, column] = table[5, column] * phi_s * phi_s + table[2, column] * phi_ss
                table[2, column] *= phi_s
                table[4, column] *= phi_s
                table[6, column] = y
                column += 1
        return table

    return kernel(specialised(beta_binomial, link.name))
