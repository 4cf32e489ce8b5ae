"""The record that says all there is to know of one measure."""

from collections.abc import Callable, Collection
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from simstudy.measures.fits import Formula


@dataclass(frozen=True)
class Measure:
    """A variable of the result grids, whose Monte Carlo error is the variable ``<name>_mcse``.

    Attributes
    ----------
    name, label
        In grids and requests, and in tables and figures.
    formula
        Computes it in many cells at once. None for a variable that is made in another way.
    meaning
        Defines it in a report.
    needs
        The formula is used only where the fits have one of these arrays.
    out_of
        The count of the replications that it is taken over.
    ideal
        What a perfect method would have: a number, or a function of the level. See `ideal_at`.
    better
        Which of two values is the better: the "lower", the "higher", or the "nearer" to the ideal.
    is_share
        Whether it is a proportion of ``out_of``.
    is_positive
        Whether it is positive by nature, so that its errors are nearer normal on the log scale.
    is_size
        Whether it is a positive size of errors or intervals, so that a log axis suits it.
    ratio_of
        For a ratio against the reference, what is divided: "MSE" or "variance".
    level_of
        What the level applies to, if the measure depends on it.
    is_pointwise
        Whether a curve has it at each of its points.
    needs_success
        Whether failed fits are left out of it.
    is_repeatable
        Whether the same seed gives the same value. Timings do not.
    spoiled_by
        The counts of wild values that make it meaningless where they are not 0.
    label_of_loss
        Goes before the name of a loss, as "SD of" does. A loss is scored against a truth of 0.
    """

    name: str
    label: str
    formula: Formula | None = None
    _: KW_ONLY
    meaning: str = ""
    needs: tuple[str, ...] = ("estimate",)
    out_of: str = "n_ok"
    ideal: float | Callable[[float], float] | None = None
    better: Literal["lower", "higher", "nearer"] | None = None
    is_share: bool = False
    is_positive: bool = False
    is_size: bool = False
    ratio_of: str = ""
    level_of: Literal["intervals", "tests"] | None = None
    is_pointwise: bool = False
    needs_success: bool = True
    is_repeatable: bool = True
    spoiled_by: tuple[str, ...] = ()
    label_of_loss: str = ""

    @property
    def is_often_in_percent(self) -> bool:
        """Whether a hundred times it is called a percentage."""
        return self.is_share or self.level_of == "tests" or self.name == "relative_bias"

    def applies_to(self, arrays: Collection[str]) -> bool:
        return any(name in arrays for name in self.needs)

    def ideal_at(self, level: float) -> float | None:
        return self.ideal(level) if callable(self.ideal) else self.ideal
