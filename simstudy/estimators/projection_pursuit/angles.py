"""Chen's constraint: every direction keeps a given angle from the span of the others.

With unit directions as the rows of A and G = A A', the sine of direction j's angle is (G^-1)_jj^(-1/2).
"""

import math

import numpy as np

from simstudy.estimators._index_search.descent import moved, normalise
from simstudy.estimators._index_search.products import add_lower_products, dot
from simstudy.estimators._interface.inputs import Array
from simstudy.estimators._numerics.cholesky import factorise, solve
from simstudy.estimators._numerics.jit import kernel

_ROUNDING = 1e-14


def smallest_angle(A: Array) -> float:
    """In degrees: 90 for one direction, 0 for dependent ones.

    >>> round(smallest_angle(np.array([[1.0, 0.0], [0.5, 0.75**0.5]])), 6)
    60.0
    """
    return math.degrees(math.asin(min(_smallest_sine(A), 1.0)))


@kernel
def with_min_angle(A: Array, min_sine: float) -> Array:
    """A, moved towards the nearest orthonormal rows just far enough to meet the constraint."""
    if _smallest_sine(A) >= min_sine - _ROUNDING:
        return A
    left, _, right = np.linalg.svd(A, full_matrices=False)
    towards = moved(np.dot(left, right).ravel(), A.ravel(), -1.0).reshape(A.shape)
    return _move_to_constraint(A, towards, min_sine)


@kernel
def stepped(A: Array, step: Array, length: float) -> Array:
    """A + length * step, with unit rows."""
    result = moved(A.ravel(), step.ravel(), length).reshape(A.shape)
    for j in range(len(A)):
        normalise(result[j])
    return result


@kernel
def _inverse_gram(A: Array) -> Array:
    """G^-1. A direction in the span of those before it gets a zero on the diagonal."""
    gram, inverse = np.zeros((len(A), len(A))), np.zeros((len(A), len(A)))
    add_lower_products(gram, np.intp(0), A, A)
    for j in range(len(A)):
        inverse[j, j] = 1.0
    factorise(gram)
    solve(gram, inverse)
    return inverse


@kernel
def _smallest_sine(A: Array) -> float:
    inverse = _inverse_gram(A)
    sine = math.inf
    for j in range(len(A)):
        sine = min(sine, 1 / math.sqrt(inverse[j, j]) if inverse[j, j] > 0 else 0.0)
    return sine


@kernel
def _move_to_constraint(A: Array, to_orthonormal: Array, min_sine: float) -> Array:
    """The Illinois method of false position, which ends on the side where the constraint is met."""
    low, high, last_move = 0.0, 1.0, 0
    below, above = _smallest_sine(A) - min_sine, 1 - min_sine
    for _ in range(60):
        middle = low + (high - low) * below / (below - above)
        excess = _smallest_sine(stepped(A, to_orthonormal, middle)) - min_sine
        if excess >= -_ROUNDING:
            if excess < 100 * _ROUNDING:
                return stepped(A, to_orthonormal, middle)
            high, above, below = middle, excess, below / 2 if last_move > 0 else below
            last_move = 1
        else:
            low, below, above = middle, excess, above / 2 if last_move < 0 else above
            last_move = -1
    return stepped(A, to_orthonormal, high)


@kernel
def constrained_step(A: Array, system: Array, damping: float, min_sine: float) -> Array:
    """Minimise s'(S + damping I) s / 2 - s'g subject to sine_j + c_j's >= min_sine for every j.

    ``system`` holds S above g, and c_j is the gradient of sine_j. Cutting an unconstrained step back to
    the boundary instead would stall there, short of the minimum.
    """
    K, d = A.shape
    inverse = _inverse_gram(A)
    dual = np.dot(inverse, A)
    gradients = np.zeros((K + 1, K * d))  # each c_j, then g
    for j in range(K):
        for k in range(K):
            for m in range(d):
                tangent = dual[j, m] - A[k, m] if j == k else dual[j, m]
                gradients[j, k * d + m] = inverse[j, j] ** -1.5 * inverse[j, k] * tangent
    lower = system[: K * d].copy()
    for m in range(K * d):
        gradients[K, m] = system[K * d, m]
        lower[m, m] += damping
    factorise(lower)
    moves = gradients.copy()
    solve(lower, moves)

    # Hildreth's method: ascend the dual problem one multiplier at a time. reach[j, k] is how far the
    # multiplier k moves sine j.
    reach, shortfall, multipliers = np.dot(gradients, moves.T), np.empty(K), np.zeros(K)
    for j in range(K):
        shortfall[j] = min_sine - 1 / math.sqrt(inverse[j, j]) - reach[j, K]
    for _ in range(100):
        settled = True
        for j in range(K):
            if dot(gradients[j], gradients[j]) < _ROUNDING:  # at a right angle the sine is flat
                continue
            change = max(shortfall[j] / reach[j, j], -multipliers[j])
            multipliers[j] += change
            for k in range(K):
                shortfall[k] -= change * reach[k, j]
            settled &= abs(change) * reach[j, j] < 1e-10 * (1 - min_sine)
        if settled:
            break
    step = moves[K]
    for j in range(K):
        step = moved(step, moves[j], multipliers[j])
    return step.reshape(A.shape)
