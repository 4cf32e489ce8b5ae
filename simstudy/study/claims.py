"""Numbers from outside the simulation that its results are compared with."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal

from simstudy.measures.record import Measure
from simstudy.study.design import distinct, variant_label
from simstudy.study.errors import StudyError, number, positive, require_known, unknown, whole_number
from simstudy.study.levels import Key

REPS_WANTED = "the paper's number of replications, or exact if its values were not simulated"


@dataclass(frozen=True, kw_only=True)
class Published:
    """One published value, for ``Study(published=[...])``. You may also give a dict with these keys.

    For a whole table, give ``{"table": "table2.csv", "measure": "coverage", "scale": 100, "reps": 1000}``
    instead. The file's columns are headed by factors, variants, measures or ``factor=level``.

    Parameters
    ----------
    value : float
        The number. A share runs from 0 to 1.
    measure : str
        What it measures, or the name of a loss for that loss's mean. A ratio of MSEs is ``efficiency``.
    variant : str
        A variant's label, or a swept estimator's name for its best-tuned cell.
    reps : int or "exact"
        The paper's number of replications, or "exact" for a value that has no Monte Carlo error.
    source : str
        Where it is printed.
    where : dict, optional
        The factors' levels. A factor with one level may be left out.
    estimand : str, optional
        What is estimated. It may be left out if the study has only one estimand.
    reference : str, optional
        What a ratio compares with, if not the study's reference.
    level : float, optional
        The confidence level, where 0.95 means tests at 5%. The default is that of ``Results.summary``.
    mcse : float, optional
        The paper's Monte Carlo error. By default it is the run's own, rescaled to the paper's ``reps``.
    decimals : int, optional
        The number of printed decimals. It is needed only if the value ends in zeros, or if it is exact but
        was rounded: without it, an exact value is taken as it stands.
    known : str, optional
        Why a mismatch is expected. ``simstudy check`` then reports it, but does not fail.
    printed : dict, optional
        Its row, column and scale in a table's file. Reading the table sets this.

    Examples
    --------
    >>> import simstudy as ss
    >>> entry = ss.Published(value=0.941, measure="coverage", variant="ols", reps=1000, source="Table 2")
    >>> entry.decimals
    3
    """

    value: float
    measure: str
    variant: str
    reps: int | Literal["exact"]
    source: str
    where: Mapping[str, Any] = field(default_factory=dict)
    estimand: str | None = None
    reference: str | None = None
    level: float | None = None
    mcse: float | None = None
    decimals: float | None = None
    known: str | None = None
    printed: Mapping[str, Any] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not math.isfinite(number("published.value", self.value)):
            raise StudyError(f"published.value must be finite, not {self.value}")
        object.__setattr__(self, "reps", checked_reps(self.reps))
        if not isinstance(self.where, Mapping):
            raise StudyError(f"published.where must map factors to levels, not be {self.where!r:.80}")
        if self.level is not None:
            require_level(self.level)
        if self.mcse is not None:
            positive("published.mcse", self.mcse)
            if self.is_exact:
                raise StudyError("an exact value has no Monte Carlo error, but this one is given with one")
        if self.known is not None:
            require_reason(self.known)
        if self.decimals is not None:
            number("published.decimals", self.decimals)
        elif not self.is_exact:
            object.__setattr__(self, "decimals", -int(Decimal(str(self.value)).as_tuple().exponent))

    @property
    def is_exact(self) -> bool:
        """Whether the value was worked out rather than simulated."""
        return self.reps == "exact"

    @property
    def unit(self) -> float:
        """One unit of the last printed digit, or 0 if the value was not rounded."""
        return 0.0 if self.decimals is None else 10.0**-self.decimals

    @property
    def scale(self) -> float:
        """The printed number is the value times this, which is 100 for a percentage."""
        return 1.0 if self.printed is None else self.printed["scale"]


def checked_reps(reps: Any) -> int | Literal["exact"]:
    """Infinitely many replications are exact too."""
    if str(reps).casefold() in ("exact", "inf"):
        return "exact"
    try:
        return whole_number("published.reps", reps, 2)
    except StudyError:
        raise StudyError(f"published.reps must be {REPS_WANTED}; not {reps!r:.80}") from None


def require_level(level: Any) -> None:
    if not 0 < number("published.level", level) < 1:
        raise StudyError(f"published.level must be between 0 and 1, as 0.9 is, not {level!r}")


def require_reason(known: Any) -> None:
    if not (isinstance(known, str) and known.strip()):
        raise StudyError(f"published.known must give the reason for the mismatch, not {known!r}")


@dataclass(frozen=True)
class StudyNames:
    """The names that a published value may use.

    Attributes
    ----------
    points
        For each estimator, the tuning of each of its variants. That includes the ``alternatives`` of steps.
    estimands
        Those that are known before a run.
    """

    factors: Mapping[str, Sequence[Key]]
    points: Mapping[str, Sequence[Mapping[str, Key]]]
    alternatives: Collection[str]
    estimands: Sequence[str]
    losses: Sequence[str]
    measures: Mapping[str, Measure]

    @cached_property
    def variants(self) -> set[str]:
        return {variant_label(name, point) for name, points in self.points.items() for point in points}

    @cached_property
    def tuning(self) -> dict[str, dict[str, list[Key]]]:
        """Each estimator's parameters, with their values."""
        found = {}
        for estimator, points in self.points.items():
            names = dict.fromkeys(name for point in points for name in point)
            found[estimator] = {name: distinct(x[name] for x in points if name in x) for name in names}
        return found

    def label_of(self, method: str, levels: Mapping[str, Key]) -> str:
        """The variant that ``levels`` picks or, if they name no tuning, the method at its best."""
        given = {name: levels[name] for name in self.tuning.get(method, {}) if name in levels}
        if not given:
            return method
        points = [
            x for x in self.points[method] if all(x.get(name, key) == key for name, key in given.items())
        ]
        if len(points) == 1:
            return variant_label(method, points[0])
        if points and given.keys() - self.alternatives:
            name = next(name for name in self.tuning[method] if len({x.get(name) for x in points}) > 1)
            raise StudyError(f"say which {name} of {method} this is, or name no tuning for its best")
        return variant_label(method, given)

    def checked(self, claim: Published) -> Published:
        """The claim, with a loss's name as its measure replaced by the mean of that loss."""
        if claim.measure in self.losses and claim.measure not in self.measures:
            claim = replace(claim, measure="mean_estimate", estimand=claim.measure)
        self.require_measure("published", claim.measure)
        require_known("factor in published.where:", claim.where, self.factors)
        for method in filter(None, (claim.variant, claim.reference)):
            self.require_method("published", method)
        measure = self.measures.get(claim.measure)
        if measure is not None and measure.is_share and not 0 <= claim.value <= 1:
            remedy = ". For percentages, give scale: 100" if claim.printed else ""
            raise StudyError(
                f"a published {claim.measure} must be a share from 0 to 1, not {claim.value!r}{remedy}"
            )
        return claim

    def require_measure(self, key: str, name: str) -> None:
        if not str(name).startswith("info_"):
            require_known(f"measure in {key}:", [name], self.measures)

    def require_method(self, key: str, name: str) -> None:
        """A tuning value that this run leaves out is no mistake."""
        estimator = str(name).partition("(")[0]
        if name not in self.tuning and estimator not in self.tuning and name not in self.variants:
            raise unknown(f"estimator in {key}:", estimator, self.tuning)


@dataclass(frozen=True)
class Theory:
    """What theory says of a measure, as an entry of ``Study(theory={...})``. Tables and figures show it.

    Parameters
    ----------
    function : callable
        It takes any of the factors by name. It returns one number for all the estimands, or values in the
        same form as the truth, or None in a scenario about which the theory says nothing.
    measure : str, default "mse"
        The measure that it predicts. The summary has the prediction as ``theory_NAME``.
    variant : str, optional
        The variant or estimator that it applies to. By default it is shown beside all of them.

    Examples
    --------
    >>> import simstudy as ss
    >>> ss.Theory(lambda n: 1 / n, measure="mse", variant="mean").function(n=50)
    0.02
    """

    function: Callable[..., Any]
    measure: str = "mse"
    variant: str | None = None
