"""A safeguarded Newton ascent."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from simstudy.estimators._numerics.arrays import Array
from simstudy.estimators._numerics.jit import kernel

_LONGEST_STEP = 2.0
_HALVINGS = 30
_SHARE_OF_GAP = 0.2
# Quadrature nodes move with the parameters, so gains below this are lost in the error of the integrals.
_NOISE = 1e-5


class Point(NamedTuple):
    """The log-likelihood, its gradient and minus its Hessian. ``llf`` is -inf where it cannot be had."""

    parameters: Array
    llf: float
    gradient: Array
    information: Array


class Ascent(NamedTuple):
    """Where the ascent stopped, and the Newton step from there."""

    point: Point
    converged: bool
    step: Array
    decrement: float

    @property
    def height(self) -> float:
        """The log-likelihood after that step, by the quadratic model where it holds."""
        return self.point.llf + (0.5 * self.decrement if self.converged else 0.0)


def newton_step(information: Array, vector: Array) -> tuple[Array, bool]:
    """information^-1 vector, and whether the matrix is positive definite. If it is not, it is made so."""
    _, solution, failed = lapack.dposv(information, vector)
    if not failed:
        return solution, True
    scale = 1 / np.sqrt(np.maximum(np.abs(information.diagonal()), 1e-100))
    values, vectors = np.linalg.eigh(information * scale * scale[:, None])
    return scale * (vectors @ ((scale * vector) @ vectors / np.maximum(np.abs(values), 1e-6))), False


@kernel
def _shortening(step: Array, longest: float) -> float:
    """The factor, at most 1, that keeps every entry of the step within ``longest``."""
    largest = longest
    for entry in step:
        largest = max(largest, abs(entry))
    return longest / largest


@kernel
def add_step(parameters: Array, step: Array, longest: float) -> None:
    """Move the first parameters in place, along a step that is shortened to ``longest``."""
    length = _shortening(step, longest)
    for j in range(len(step)):
        parameters[j] += length * step[j]


def maximise(
    evaluate: Callable[[Array], Point],
    point: Point,
    *,
    hold_last: bool = False,
    last_limit: float = math.inf,
    tolerance: float = 1e-10,
    max_steps: int = 100,
    rival: float = -math.inf,
) -> Ascent:
    """Climb until the decrement g' (-H)^-1 g is below ``tolerance`` with -H positive definite.

    The last parameter can be held, or can end the ascent by leaving [-last_limit, last_limit]. If the
    height only has to be compared with a ``rival``, the tolerance grows with the distance below that.
    """
    free = len(point.parameters) - hold_last
    step, decrement = np.zeros(len(point.parameters)), math.inf
    if not math.isfinite(point.llf):
        return Ascent(point, False, step, decrement)
    for remaining in range(max_steps, -1, -1):
        step[:free], definite = newton_step(point.information[:free, :free], point.gradient[:free])
        decrement = float(step.dot(point.gradient))
        if definite and decrement < max(tolerance, _SHARE_OF_GAP * (rival - point.llf)):
            return Ascent(point, True, step, decrement)
        if not (remaining and 0 < decrement < math.inf) or abs(point.parameters[-1]) > last_limit:
            break
        higher = _line_search(evaluate, point, step, decrement)
        if higher is None:
            break
        point = higher
    return Ascent(point, False, step, decrement)


def _line_search(evaluate: Callable[[Array], Point], point: Point, step: Array, slope: float) -> Point | None:
    """Halve the step until Armijo's condition holds."""
    length = _shortening(step, _LONGEST_STEP)
    slack = _NOISE * (1 + 1e-4 * abs(point.llf))
    for _ in range(_HALVINGS):
        trial = evaluate(point.parameters + length * step)
        if trial.llf >= point.llf + 1e-4 * length * slope - (slack if slope < slack else 0.0):
            return trial
        length /= 2
    return None
