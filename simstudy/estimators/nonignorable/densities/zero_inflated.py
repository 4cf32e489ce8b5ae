"""Counts of which a share pi = 1 - e^-q is 0 for another reason. The rest have the mean e^(eta + q).

So e^eta stays the mean of y. With L the likelihood of a row under the law of the rest, the row's likelihood
becomes e^-q L + pi Z. Z is 1 for an observed 0, is 0 for any other observed y, and is 1 - F at y = 0 for a
non-respondent.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.jit import kernel
from simstudy.estimators.nonignorable.densities.elementary import exp, log
from simstudy.estimators.nonignorable.densities.families import Triple, specialised
from simstudy.estimators.nonignorable.densities.mechanisms import Mechanism
from simstudy.estimators.nonignorable.densities.rows import ALPHA, ETA, OWN_TERM, SKEW, S, U

# The channel of the parameter that moves q.
ZEROS = SKEW

# At pi = 0 the score in q is Z / L, and its square must stay finite.
_LOG_GREATEST_ODDS = 200.0


@cache
def add_zeros(mechanism: Mechanism) -> Callable[..., tuple[float, float]]:
    """Turn the rows of a law at eta + q into those of the mixture. Returns their sum, and the least term of
    a non-respondent. ``inflation`` is q with its first two derivatives in its parameter.
    """
    survival = mechanism.survival

    def zero_inflated(
        y: Array, u: Array, alpha: float, centre: float, inflation: Triple, scores: Array, curvatures: Array
    ) -> tuple[float, float]:
        q, q_slope, q_bend = inflation
        kept, pi = np.exp(-q), -np.expm1(-q)
        log_pi = np.log(pi)
        # The gradients of log(e^-q L), of log Z, of pi and of the mixture's logarithm.
        rest, zero, in_pi, mixed = np.zeros((4, 5))
        in_pi[ZEROS] = kept * q_slope
        pi_bend, argument = kept * (q_bend - q_slope * q_slope), np.array([0.0, 0.0, 1.0, -centre, 0.0])
        of_y, every = np.array([ETA, S, ZEROS]), np.arange(5)  # a respondent's log F is added later
        total = least = 0.0
        for i in range(len(u)):
            is_seen, term = i < len(y), curvatures[S, OWN_TERM, i] - q
            # q moves eta, and lowers the term by itself.
            in_q = scores[ETA, i] - 1
            scores[ZEROS, i] = in_q * q_slope
            for own in (ETA, S, U, ALPHA):
                curvatures[own, ZEROS, i] = curvatures[ETA, own, i] * q_slope
            curvatures[ZEROS, ZEROS, i] = curvatures[ETA, ZEROS, i] * q_slope + in_q * q_bend
            if is_seen and y[i] > 0:
                total += term
                continue

            factor, exponent, slope, bend = (
                (1.0, 0.0, 0.0, 0.0) if is_seen else survival(u[i] - alpha * centre)
            )
            log_zero, log_rest = log(factor) + exponent, term
            term = np.logaddexp(log_rest, log_pi + log_zero)
            rest_share = exp(log_rest - term)
            zero_share = exp(min(log_zero - term, _LOG_GREATEST_ODDS))  # but for the factor pi
            total, least = total + term, least if is_seen else min(least, term)
            channels = of_y if is_seen else every
            for j in channels:
                rest[j], zero[j] = scores[j, i], slope * argument[j]
                mixed[j] = scores[j, i] = rest_share * rest[j] + zero_share * (in_pi[j] + pi * zero[j])
            for position, j in enumerate(channels):
                for k in channels[position:]:
                    of_zero = pi * (bend + slope * slope) * argument[j] * argument[k]
                    of_zero += in_pi[k] * zero[j] + (pi_bend if j == ZEROS else 0.0)
                    of_rest = curvatures[j, k, i] + rest[j] * rest[k]
                    curvatures[j, k, i] = rest_share * of_rest + zero_share * of_zero - mixed[j] * mixed[k]
        return total, least

    return kernel(specialised(zero_inflated, mechanism.name))
