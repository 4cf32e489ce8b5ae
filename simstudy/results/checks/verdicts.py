"""Finds the cell of each published value, and says whether the value replicates."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from simstudy.measures.record import Measure
from simstudy.results.axes import Axes
from simstudy.results.catalogue import record_of
from simstudy.results.checks.agreement import (
    FEWEST_REPS,
    REPS_FOR_EXACT,
    Simulated,
    z_from_exact,
    z_limit_for,
    z_score,
)
from simstudy.results.checks.tails import Tails, families_of
from simstudy.results.contrasts.paired import CellKey, Contrasts
from simstudy.results.picking import matching
from simstudy.results.replications import Replications
from simstudy.results.summary import is_in_design
from simstudy.store.manifest import Manifest
from simstudy.study.claims import Published
from simstudy.study.design import describe
from simstudy.study.levels import identity

HEAVY_TAILS = "the tails are so heavy that a few extreme replications could explain the gap"
# A paper's number of replications from which it may be a stand-in for "exact".
_IMPLAUSIBLE_REPS = 10**7


class Location(NamedTuple):
    """A cell: its indices along the grid's dimensions before ``variant``, and its labels along the rest.

    ``variant`` is an estimator's name where the value is of that estimator's best tuning.
    """

    position: tuple[int, ...]
    variant: str
    estimand: str


@dataclass(frozen=True)
class Verdict:
    """The comparison of one published value with a run. ``results.verdicts`` has one for each.

    Attributes
    ----------
    claim : Published
        The published value.
    verdict : str
        "replicated", "differs", "inconclusive", "not run" or "ambiguous".
    ours, mcse : float
        Our value and its Monte Carlo error.
    z : float
        Ours less theirs, over the combined error. NaN if they could not be compared.
    note : str
        Why the verdict is not simply "replicated" or "differs".
    limit : float
        The largest ``abs(z)`` that agrees. It grows with the number of values that the study checks.
    location : Location or None
        The cell, if the run has it.
    """

    claim: Published
    verdict: str
    ours: float = math.nan
    mcse: float = math.nan
    z: float = math.nan
    note: str = ""
    limit: float = math.nan
    location: Location | None = None

    @property
    def cell(self) -> str:
        """The measure and the cell, in words."""
        claim = self.claim
        what = f"{claim.measure} of {claim.variant}"
        if claim.reference:
            what += f" against {claim.reference}"
        return ", ".join(filter(None, [what, claim.estimand, describe(claim.where)]))

    @property
    def is_compared(self) -> bool:
        """Whether the value could have been found to differ."""
        return not math.isnan(self.z)

    @property
    def is_mismatch(self) -> bool:
        """Whether it makes ``simstudy check`` fail."""
        return self.verdict == "ambiguous" or (self.verdict == "differs" and self.claim.known is None)


def judge(
    replications: Replications,
    summary_at: Callable[[str | None, float, bool], xr.Dataset],
    contrasts_at: Callable[[str | None, float, str], Contrasts],
) -> list[Verdict]:
    """A verdict for each published value.

    Both functions take the reference and the level; then one takes ``at_best``, and the other a measure.
    """
    manifest = replications.manifest
    finder = _CellFinder(manifest, summary_at, contrasts_at)
    found = []
    for entry in manifest.published:
        claim = Published(**entry)
        claim = replace(claim, level=claim.level or replications.usual_level)
        found.append(finder.look_up(claim))
    verdicts = _decide(manifest, found)
    for index, verdict in enumerate(verdicts):
        if verdict.verdict == "differs" and finder.has_heavy_tails(verdict):
            verdicts[index] = replace(verdict, verdict="inconclusive", z=math.nan, note=HEAVY_TAILS)
    return verdicts


def is_unconfirmed(verdicts: Sequence[Verdict]) -> bool:
    """Whether no value replicates, unless all that the run has are mismatches that were expected."""
    kinds = {verdict.verdict for verdict in verdicts} - {"not run"}
    are_all_known = kinds == {"differs"} and not any(verdict.is_mismatch for verdict in verdicts)
    return "replicated" not in kinds and not are_all_known


def shown_in(
    verdicts: Iterable[Verdict], measure: Measure, attrs: Mapping[str, Any], reference: str | None
) -> Iterator[tuple[Location, Verdict]]:
    """The verdicts whose published values belong beside ``measure`` in a grid with these attributes.

    ``reference`` is the study's.
    """
    for verdict in verdicts:
        claim = verdict.claim
        if verdict.location is None or claim.measure != measure.name:
            continue
        if measure.ratio_of and (claim.reference or reference) != attrs["reference"]:
            continue
        if measure.level_of and claim.level != attrs["level"]:
            continue
        yield verdict.location, verdict


def compare(claim: Published, measure: Measure, ours: Simulated, comparisons: int = 1) -> Verdict:
    """The verdict on one of a check's ``comparisons``."""
    verdict = Verdict(claim, "inconclusive", ours.value, ours.mcse)
    if obstacle := _obstacle(claim, measure, ours):
        return replace(verdict, note=obstacle)
    if claim.reps == "exact":
        z = float(z_from_exact(measure, ours, claim.value, claim.unit))
    else:
        z = float(z_score(measure, ours, Simulated(claim.value, claim.mcse, claim.reps), claim.unit))
    limit = float(z_limit_for(measure, ours, comparisons))
    verdict = replace(verdict, z=z, limit=limit)
    if abs(z) > limit:
        return replace(verdict, verdict="differs", note=f"known: {claim.known}" if claim.known else "")
    if shortfall := _shortfall(claim, ours.reps):
        return replace(verdict, note=shortfall)
    return replace(verdict, verdict="replicated")


def _shortfall(claim: Published, reps: int) -> str:
    """Empty, unless our error is so wide that agreement within it would say little."""
    if claim.reps == "exact":
        needed = REPS_FOR_EXACT
        note = f"{reps:,} replications, and an exact value needs {needed:,}"
    else:
        needed = math.ceil(claim.reps / 2)
        note = f"{reps:,} replications, and their {claim.reps:,} need {needed:,}"
        if claim.reps >= _IMPLAUSIBLE_REPS:
            note += "; if they did not simulate, write reps: exact"
    return note if reps < needed else ""


def _obstacle(claim: Published, measure: Measure, ours: Simulated) -> str:
    """Why the two cannot be compared. It is empty if they can."""
    if ours.reps < (FEWEST_REPS if claim.reps == "exact" else min(FEWEST_REPS, claim.reps)):
        return f"only {ours.reps} usable replications"
    if not (math.isfinite(ours.value) and math.isfinite(ours.mcse)):
        return f"the run has no finite {claim.measure} there"
    if claim.mcse is None or claim.reps == "exact":
        return ""
    expected_error = ours.mcse * math.sqrt(ours.reps / claim.reps)
    if measure.is_share:
        expected_error = max(expected_error, math.sqrt(claim.value * (1 - claim.value) / claim.reps))
    # Half of the standard deviation, which many tables print in parentheses, and with which all would agree.
    too_large = expected_error * max(math.sqrt(claim.reps) / 2, 5) + claim.unit
    if claim.mcse > too_large:
        return "their error is too large for a Monte Carlo error; if it is an SD, set `parentheses`"
    return ""


class _Found(NamedTuple):
    claim: Published
    location: Location
    ours: Simulated


def _decide(manifest: Manifest, found: Sequence[Verdict | _Found]) -> list[Verdict]:
    """Only the comparisons that can fail the check count towards its limit."""
    measures = {name: record_of(manifest, name) for name in {each.claim.measure for each in found}}
    comparisons = 0
    for each in found:
        if isinstance(each, _Found) and each.claim.known is None:
            comparisons += not _obstacle(each.claim, measures[each.claim.measure], each.ours)
    verdicts = []
    for each in found:
        if isinstance(each, _Found):
            verdict = compare(each.claim, measures[each.claim.measure], each.ours, comparisons)
            verdicts.append(replace(verdict, location=each.location))
        else:
            verdicts.append(each)
    return verdicts


class _CellFinder:
    """Looks up claims in a run's grids. A table names each level many times, so the answers are kept."""

    def __init__(
        self,
        manifest: Manifest,
        summary_at: Callable[[str | None, float, bool], xr.Dataset],
        contrasts_at: Callable[[str | None, float, str], Contrasts],
    ) -> None:
        self.manifest, self.summary_at = manifest, summary_at
        self.tails_for = cache(lambda reference, level: Tails(partial(contrasts_at, reference, level)))
        axes = Axes(manifest)
        self.cells, self.shape = np.array(axes.cells), axes.shape
        self.scenario_at = axes.scenario_at
        self.methods = list(dict.fromkeys(axes.methods))
        self.grid_for = cache(self._grid_for)
        self.scenarios_with = cache(self._scenarios_with)
        self.labels_for = cache(self._labels_for)

    def look_up(self, claim: Published) -> Verdict | _Found:
        """Our value in the claim's cell, or the verdict that the run has no such one cell."""
        for name in filter(None, (claim.variant, claim.reference)):
            if not (labels := self.labels_for(name)):
                return Verdict(claim, "not run", note=f"the run has no variant {name}")
            if len(labels) > 1:
                return Verdict(claim, "ambiguous", note=f"say which of {', '.join(labels)}")
        is_wanted = np.ones(len(self.manifest.scenarios), bool)
        for name, key in claim.where.items():
            if not (with_level := self.scenarios_with(name, identity(key))).any():
                return Verdict(claim, "not run", note=f"the run has no {name}={key}")
            is_wanted &= with_level
        method = self.labels_for(claim.variant)[0]
        reference = claim.reference and self.labels_for(claim.reference)[0]
        grid = self.grid_for(reference, claim.level, method not in self.manifest.variants)
        estimands = grid.estimands
        columns: Any = list(range(len(estimands)))
        if claim.estimand is not None and not (columns := matching("estimand", claim.estimand, estimands)):
            return Verdict(claim, "not run", note=f"the run has no estimand={claim.estimand}")
        if claim.measure not in grid.variables:
            return Verdict(claim, "not run", note=f"the run has no {claim.measure}")
        scenarios, row = np.flatnonzero(is_wanted), grid.methods[method]
        is_there = grid.is_in_design[self.cells[scenarios], row][:, columns]
        if not is_there.any():
            return Verdict(claim, "not run", note="the design has a hole there")
        scenarios, columns = scenarios[is_there.any(axis=1)], np.array(columns)[is_there.any(axis=0)]
        if is_there.sum() > 1:
            return Verdict(claim, "ambiguous", note=f"say which {self._open_names(scenarios, len(columns))}")
        position = self._position(scenarios[0])
        names = (claim.measure, f"{claim.measure}_mcse", record_of(self.manifest, claim.measure).out_of)
        ours = Simulated(
            *(grid.variables[name].values[(*position, row, columns[0])].item() for name in names)
        )
        return _Found(claim, Location(position, method, estimands[columns[0]]), ours)

    def has_heavy_tails(self, verdict: Verdict) -> bool:
        """Whether a few extreme replications could explain the gap between a published value and ours."""
        assert verdict.location is not None
        claim, (position, method, estimand) = verdict.claim, verdict.location
        reference = claim.reference and self.labels_for(claim.reference)[0]
        is_at_best = method not in self.manifest.variants
        grid = self.grid_for(reference, claim.level, is_at_best)
        place = grid.methods[method], grid.estimands.index(estimand)
        family = {}
        for member in map(self._position, self._families[self.scenario_at[position]]):
            if variant := grid.variables["variant"].values[(*member, *place)] if is_at_best else method:
                family[member] = CellKey(member, str(variant), estimand)
        return self.tails_for(reference, claim.level).could_explain(
            claim.value - verdict.ours,
            record_of(self.manifest, claim.measure),
            family[position],
            list(family.values()),
            their_reps=claim.reps if isinstance(claim.reps, int) else math.inf,
        )

    @cached_property
    def _families(self) -> list[list[int]]:
        return families_of(self.manifest)

    def _position(self, scenario: int) -> tuple[int, ...]:
        return tuple(int(index) for index in np.unravel_index(self.cells[scenario], self.shape))

    def _labels_for(self, name: str) -> list[str]:
        """The methods or the variant that the name stands for, however its numbers are written.

        An estimator has several methods if it uses a step that has alternatives.
        """
        if name in self.manifest.variants or name in self.methods:
            return [name]
        for labels in (self.methods, list(self.manifest.variants)):
            if positions := matching("variant", name, labels):
                return [labels[position] for position in positions]
        return []

    def _scenarios_with(self, factor: str, key: str) -> np.ndarray:
        levels = self.manifest.levels[factor]
        wanted = {identity(levels[index]) for index in matching(factor, key, levels)}
        return np.array([identity(scenario.keys[factor]) in wanted for scenario in self.manifest.scenarios])

    def _grid_for(self, reference: str | None, level: float, is_at_best: bool) -> "_IndexedGrid":
        grid = self.summary_at(reference, level, is_at_best)
        methods = grid["estimator" if is_at_best else "variant"].values.tolist()
        estimands = grid.estimand.values.tolist()
        return _IndexedGrid(
            grid.variables,
            {label: row for row, label in enumerate(methods)},
            estimands,
            is_in_design(grid).reshape(-1, len(methods), len(estimands)),
        )

    def _open_names(self, scenarios: np.ndarray, estimand_count: int) -> str:
        levels = pd.DataFrame([self.manifest.scenarios[index].keys for index in scenarios])
        names = [str(name) for name in levels if levels[name].nunique() > 1]
        if estimand_count > 1:
            names.append("estimand")
        return ", ".join(names)


class _IndexedGrid(NamedTuple):
    """``methods`` has each label's position. ``is_in_design`` has all the factors along its first axis."""

    variables: Mapping[Any, xr.Variable]
    methods: dict[str, int]
    estimands: list[str]
    is_in_design: np.ndarray
