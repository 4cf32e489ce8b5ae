"""The Python forms of R's values, where NumPy, pandas and the built-in types have none."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

# The key in a DataFrame's ``attrs`` of its ``Original``.
ORIGINAL = "R"


@dataclass(frozen=True, repr=False)
class RObject:
    """A value that only R can use, such as a fitted model. It returns to R as it was."""

    r_class: str
    serialized: bytes

    def __repr__(self) -> str:
        return f"<R object of class {self.r_class}>"

    def __deepcopy__(self, memo: Any) -> "RObject":
        return self


class Original(NamedTuple):
    """The R value that an array or a frame came from, with all its attributes. It returns to R in their
    place, as long as they would still be written as ``plain``."""

    value: RObject
    plain: bytes


class RList(dict[str, Any]):
    """A list with names."""


class RArray(np.ndarray):
    """A vector, matrix or array with names or other attributes. Arrays made from it have none.

    ``labels`` has the joined names along each axis, and ``level`` is an interval's ``conf.level``.
    """

    original: Original | None = None
    labels: tuple[str | None, ...] = ()
    level: float | None = None

    def names(self, axis: int = 0) -> list[str] | None:
        joined = self.labels[axis] if self.labels else None
        return None if joined is None else joined.split("\x1f")

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        return array[()] if return_scalar else array.view(np.ndarray)

    def __deepcopy__(self, memo: Any, /) -> "RArray":
        copied = self.copy("K")
        vars(copied).update(vars(self))
        return copied
