"""Results as users hold them: of a run, from a folder, or from estimates made elsewhere."""

import os
from collections.abc import Sequence
from typing import Any

import pandas as pd

from simstudy.results.external import read_frame
from simstudy.results.grids import Grids
from simstudy.results.replications import Replications
from simstudy.store.store import open_run
from simstudy.study.errors import StudyError


class Results(Grids):
    """A study's replications, and the grids, tables and figures made from them."""

    # By the run that returned these results; the rest were already stored.
    fits_made = 0

    def __repr__(self) -> str:
        manifest = self.manifest
        size = f"{len(manifest.scenarios)} scenarios, {len(manifest.variants)} variants, {max(manifest.reps)} replications"
        return f"<Results{' (partial)' if self.partial else ''}: {size}>"


def load(folder: str | os.PathLike[str]) -> Results:
    """The latest run in a folder. The study's code is not imported."""
    return Results(Replications(*open_run(folder)))


def from_frame(
    frame: pd.DataFrame,
    *,
    estimate: str = "estimate",
    se: str | None = None,
    variant: str | None = None,
    rep: str = "rep",
    factors: str | Sequence[str] = (),
    truth: Any = None,
    reference: str | None = None,
    estimand: str | None = None,
    ci: tuple[str, str] | None = None,
    level: float = 0.95,
    p: str | None = None,
    df: str | None = None,
) -> Results:
    """Results from a table with one row a fit. All but ``truth``, ``reference`` and ``level`` name columns.

    ``truth`` is a number, a column's name, a dict by estimand, or a function of factors. ``level`` is that
    of the limits in the columns ``ci``.
    """
    if ci is not None and (isinstance(ci, str) or len(ci) != 2):
        raise StudyError(f"ci must name two columns, the lower and the upper limit, not {ci!r}")
    lower, upper = ci or (None, None)
    numbers = {"estimate": estimate, "se": se, "lower": lower, "upper": upper, "p": p, "df": df}
    replications = read_frame(
        frame,
        {name: column for name, column in numbers.items() if column is not None},
        variant=variant,
        rep=rep,
        estimand=estimand,
        factors=[factors] if isinstance(factors, str) else list(factors),
        truth=truth,
        reference=reference,
        level=level,
    )
    return Results(replications)
