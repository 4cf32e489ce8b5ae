"""Random generators that step in between a DGP and NumPy's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.engine.execute.vectorized.alignment import Draw, draw_for_block
from simstudy.study.seeds import generator

# NumPy's distributions, by the number of parameters that come before `size`.
_ELEMENTWISE = {
    0: "random standard_normal standard_exponential standard_cauchy",
    1: "exponential standard_gamma chisquare standard_t pareto weibull power rayleigh poisson zipf geometric "
    "logseries",
    2: "beta uniform normal gamma f noncentral_chisquare vonmises laplace gumbel logistic lognormal wald "
    "binomial negative_binomial integers",
    3: "noncentral_f triangular hypergeometric",
}
# The parameters of these describe one draw as a whole, and are not broadcast against `size`.
_MULTIVARIATE = {"choice": 1, "dirichlet": 1, "multinomial": 2, "multivariate_normal": 2}
_SIZE_POSITION = {name: n for n, names in _ELEMENTWISE.items() for name in names.split()} | _MULTIVARIATE
_FEWEST_SEEDS = 1000


class _Intercepting(Generator):
    """Sends each draw from a distribution through ``draw``. Compiled code uses the bit generator directly."""

    def __init__(self, inner: Generator) -> None:
        super().__init__(inner.bit_generator)
        self.inner = inner

    def draw(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise NotImplementedError

    def spawn(self, n_children: int) -> list[Generator]:
        return self.inner.spawn(n_children)

    def bytes(self, length: int) -> Any:
        """They seed another generator, such as R's."""
        return self.inner.bytes(length)

    def permutation(self, *args: Any, **kwargs: Any) -> Any:
        return self.inner.permutation(*args, **kwargs)


def _intercepted(name: str) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: self.draw(name, args, kwargs)


for _name in _SIZE_POSITION:
    setattr(_Intercepting, _name, _intercepted(_name))


class AlignedGenerator(_Intercepting):
    """For common random numbers: a larger sample extends a smaller one, however the DGP draws it.

    From one plain stream, a longer first array would shift all that is drawn after it. So each array gets its
    own stream, which the ``rows`` replications of a vectorised DGP share as `draw_for_block` says. What does
    not come through `draw`, as in compiled code, is shared only by scenarios with the same ``pattern``.
    """

    def __init__(self, key: bytes, rep: int, rows: int | None, pattern: bytes = b"") -> None:
        super().__init__(generator(key + pattern, rep))
        self._key, self._rep, self._rows = key, rep, rows
        self.arrays_drawn = 0

    def draw(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        position = _SIZE_POSITION[name]
        size = args[position] if len(args) > position else kwargs.get("size")
        if size is None and name not in _MULTIVARIATE:
            arrays = [value for value in (*args, *kwargs.values()) if isinstance(value, np.ndarray)]
            size = np.broadcast_shapes(*(array.shape for array in arrays)) if arrays else None
        if size is None or np.size(size) == 0 or (self._rows and _may_be_a_seed(name, size, args, kwargs)):
            return getattr(self.inner, name)(*args, **kwargs)
        self.arrays_drawn += 1
        key = self._key + self.arrays_drawn.to_bytes(8)
        if self._rows is None:
            return getattr(generator(key, self._rep), name)(*args, **kwargs)
        wanted = Draw(
            name,
            tuple(np.atleast_1d(size).tolist()),
            args[:position],
            {keyword: value for keyword, value in kwargs.items() if keyword != "size"},
            args[position + 1 :],
            name in _MULTIVARIATE,
        )
        return draw_for_block(wanted, key, self._rep, self._rows)


class RepeatingGenerator(_Intercepting):
    """Gives every replication the draws of the first, to see whether the first depends on the others.

    ``has_other_shapes`` says whether any draw was not plainly a row for each replication.
    """

    def __init__(self, inner: Generator, rows: int) -> None:
        super().__init__(inner)
        self._rows = rows
        self.has_other_shapes = False

    def draw(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        drawn = getattr(self.inner, name)(*args, **kwargs)
        if isinstance(drawn, np.ndarray) and drawn.shape[:1] == (self._rows,):
            drawn[1:] = drawn[0]
        self.has_other_shapes |= np.ndim(drawn) < 2 or len(drawn) != self._rows
        return drawn

    def permutation(self, *args: Any, **kwargs: Any) -> Any:
        self.has_other_shapes = True
        return self.inner.permutation(*args, **kwargs)

    def shuffle(self, *args: Any, **kwargs: Any) -> None:
        self.has_other_shapes = True
        self.inner.shuffle(*args, **kwargs)


class SeparateDraws(_Intercepting):
    """Gives each draw a stream of its own, and the one at the position ``replaced`` another.

    ``made`` has the name and the shape of each draw, or None for one that may be a seed.
    """

    def __init__(self, replaced: int | None) -> None:
        super().__init__(generator(b"", 0))
        self._replaced = replaced
        self.made: list[tuple[str, tuple[int, ...]] | None] = []

    def draw(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        drawn = getattr(self._next_stream(), name)(*args, **kwargs)
        self.made.append(
            None if _may_be_a_seed(name, np.shape(drawn), args, kwargs) else (name, np.shape(drawn))
        )
        return drawn

    def permutation(self, x: Any, axis: int = 0) -> Any:
        drawn = self._next_stream().permutation(x, axis)
        self.made.append(("permutation", (drawn.shape[axis],)))  # one order serves all the other axes
        return drawn

    def shuffle(self, x: Any, axis: int = 0) -> None:
        self._next_stream().shuffle(x, axis)
        self.made.append(("shuffle", (x.shape[axis] if axis else len(x),)))

    def _next_stream(self) -> Generator:
        return generator(b"other" if len(self.made) == self._replaced else b"usual", len(self.made))


def _may_be_a_seed(name: str, shape: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """A few integers from a wide range, as for another generator or JAX's key."""
    if name not in ("integers", "choice") or np.prod(shape) > 8:
        return False
    bounds = [*args[:2], *(kwargs.get(keyword) for keyword in ("low", "high", "a"))]
    return any(isinstance(x, int | float | np.integer) and x >= _FEWEST_SEEDS for x in bounds)


def position_of(rng: Generator | None) -> Any:
    """How far a generator has been drawn from."""
    return rng and (rng.bit_generator.state, getattr(rng, "arrays_drawn", 0))
