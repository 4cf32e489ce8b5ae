"""Numbers from outside the simulation that its results are compared with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from simstudy.study.errors import StudyError, number, require_known, whole_number
from simstudy.study.names import MEASURES, SHARES


@dataclass(frozen=True, kw_only=True)
class Published:
    """A published value of ``measure`` in one cell, from ``reps`` replications.

    ``variant`` is a variant's label, or a swept estimator's name for its best-tuned cell. ``where`` gives
    the factors' levels. A ratio of MSEs is the measure ``efficiency``, against ``reference`` if that is not
    the study's. ``level`` is that of the intervals, or one less that of the tests. ``decimals`` is the
    printed precision, if it shows trailing zeros. ``known`` gives the reason why a mismatch is expected.
    """

    value: float
    measure: str
    variant: str
    reps: int
    source: str
    where: Mapping[str, Any] = field(default_factory=dict)
    estimand: str | None = None
    reference: str | None = None
    level: float | None = None
    decimals: int | None = None
    known: str | None = None

    def __post_init__(self) -> None:
        number("published.value", self.value)
        whole_number("published.reps", self.reps, 2)
        require_known("measure in published:", [self.measure], MEASURES)
        if self.measure in SHARES and not 0 <= self.value <= 1:
            raise StudyError(f"a published {self.measure} must be a share from 0 to 1, not {self.value!r}")
        if self.level is not None and not 0 < number("published.level", self.level) < 1:
            raise StudyError(f"published.level must be between 0 and 1, as 0.9 is, not {self.level!r}")
        if self.known is not None and not (isinstance(self.known, str) and self.known.strip()):
            raise StudyError(f"published.known must give the reason for the mismatch, not {self.known!r}")
        if self.decimals is None:
            object.__setattr__(self, "decimals", -int(Decimal(str(self.value)).as_tuple().exponent))


@dataclass(frozen=True)
class Theory:
    """What theory says of ``measure``: a function of factors, shown beside ``variant`` or beside them all.

    It returns a number for every estimand, values laid out like the truth, or None where it says nothing.
    """

    function: Callable[..., Any]
    measure: str = "mse"
    variant: str | None = None

    def __post_init__(self) -> None:
        require_known("measure in theory:", [self.measure], MEASURES)
