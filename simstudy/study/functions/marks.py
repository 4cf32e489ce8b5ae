"""The decorators that say how a function is to be called."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from simstudy.study.errors import StudyError, whole_number

LARGEST_BLOCK = 10_000
_ATTRIBUTE = "_simstudy_marks"


class Marks(NamedTuple):
    """``block`` is the most replications that one call may get. It is None for a plain function."""

    is_batched: bool = False
    block: int | None = None


def marks_of(function: Any) -> Marks:
    if isinstance(function, functools.partial):
        return marks_of(function.func)
    return Marks(*getattr(function, _ATTRIBUTE, ()))


def without_marks(function: Any) -> Any:
    """The function that ``batched`` or ``vectorized`` was given."""
    while getattr(function, "__globals__", None) is globals():
        function = function.__wrapped__
    return function


def _marked(function: Callable[..., Any], **changes: Any) -> Callable[..., Any]:
    """A wrapper, so that the same function can also be used without the mark."""

    @functools.wraps(function, updated=())
    def marked(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    setattr(marked, _ATTRIBUTE, tuple(marks_of(function)._replace(**changes)))
    return marked


def batched(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a fit that takes all wanted tuning points in one call, so that they can share work.

    Parameters
    ----------
    fit : callable
        ``fit(data, ...)``. Each tuning argument arrives as an array with one entry for each point. The fit
        returns arrays whose first axis is the point, or a list with a result or an exception for each point.
        A point's result must not depend on which other points were asked for.

    Returns
    -------
    callable
        The marked function, to be given to :func:`simstudy.sweep`.

    Examples
    --------
    >>> import simstudy as ss
    >>> @ss.batched
    ... def shrunk(data, factor):
    ...     return data.mean() * factor
    >>> estimator = ss.sweep(shrunk, factor=[0.8, 0.9, 1.0])
    """
    return _marked(fit, is_batched=True)


def vectorized(function: Callable[..., Any] | None = None, *, block: int | None = None) -> Any:
    """Mark a function that handles many replications in one call, along the first axis of its arrays.

    Parameters
    ----------
    function : callable
        A DGP ``draw(rng, size, ...)`` that returns ``size`` data sets; or an estimator, step, truth or loss
        that takes stacked data sets and returns one entry for each. Data are an array, or a tuple, dict or
        dataclass of arrays. Vectorised and plain functions can be mixed freely.
    block : int, optional
        The most replications in one call. By default a call gets up to 3 MB of data. Lower it if the function
        is slow, or needs much more memory than its data take.

    Returns
    -------
    callable
        The marked function, or a decorator if only ``block`` is given.

    Examples
    --------
    >>> import simstudy as ss
    >>> @ss.vectorized
    ... def draw(rng, size, n):
    ...     return rng.normal(size=(size, n))
    >>> @ss.vectorized(block=500)
    ... def mean(data):
    ...     return data.mean(axis=1)
    >>> ss.Study(draw, {"n": [30]}, truth=0, estimators={"mean": mean})
    <Study: 1 scenario, 1 variant>
    """
    most = LARGEST_BLOCK if block is None else min(whole_number("block", block, 1), LARGEST_BLOCK)
    if function is None:
        return functools.partial(vectorized, block=most)
    if not callable(function):
        raise StudyError(
            f"ss.vectorized marks a function, not {function!r:.80}. Write ss.vectorized(block=64) for a cap, "
            "and ss.sweep(ss.vectorized(fit), ...) for a sweep"
        )
    return _marked(function, block=most)
