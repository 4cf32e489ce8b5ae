"""The level of a factor at which a measure meets a target, for each variant and combination of the others."""

import dataclasses
import math
import os
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from simstudy.api.running import Settings, read_options
from simstudy.api.solving.rounds import ALL_VARIANTS, Rounds, Wanted
from simstudy.api.solving.search import NoRoot, Observation, Root, Round, Search
from simstudy.engine.backends.local import KeptWorkers
from simstudy.measures.builtin import info_measure, measures_with
from simstudy.measures.record import Measure
from simstudy.results.axes import ScenarioAxes
from simstudy.results.contrasts.null_scenarios import null_levels
from simstudy.results.picking import matching, pick_scenarios
from simstudy.store.store import Store
from simstudy.study.design import (
    Setting,
    as_list,
    describe,
    distinct,
    is_scenario_table,
    lies_along_scenarios,
)
from simstudy.study.errors import StudyError, confidence_level, number, require_known, unknown, whole_number
from simstudy.study.levels import Key
from simstudy.study.notices import tell
from simstudy.study.study import Study

_FEWEST_REPS = 200
DEFAULT_REPS = 20_000


@dataclass(frozen=True)
class Question:
    """The arguments of :func:`solve` that say what to solve for."""

    factor: Any
    between: Any
    measure: Any = "rejection_rate"
    target: Any = 0.8
    level: Any = None
    where: Mapping[str, Any] = field(default_factory=dict)


class _Cell(NamedTuple):
    combination: int
    variant: str
    estimand: str


def solve(
    study: Study,
    factor: str,
    between: tuple[float, float],
    measure: str = "rejection_rate",
    target: float = 0.8,
    reps: int = DEFAULT_REPS,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    backend: Any = "joblib",
    workers: int | None = None,
    timeout: float | None = None,
    progress: bool = True,
    *,
    level: float | None = None,
    where: Mapping[str, Any] | None = None,
    keep: bool | Sequence[str] = False,
) -> xr.Dataset:
    """Find the level of a factor at which a measure meets a target, such as the sample size for 80% power.

    Parameters
    ----------
    study : Study
        The study. Its own levels of ``factor`` are not used.
    factor : str
        A numeric argument of the DGP.
    between : (low, high)
        The range to search. The measure must be monotone in it, and cross the target. If both bounds are
        integers, only whole levels are run, and the answer is interpolated between them.
    measure : str, default "rejection_rate"
        A built-in measure or one of the study's own. The name of a loss stands for its mean.
    target : float, default 0.8
        The value that the measure is to have.
    reps : int, default 20,000
        About this many replications are made for each answer.
    seed, out, backend, workers, timeout, progress, keep
        As for :func:`run`. The fits are stored in the folder ``solve`` within ``out``, and a second call
        goes on from them.
    level : float, optional
        The confidence level, as for ``Results.summary``. A level of 0.95 means tests at 5%.
    where : mapping, optional
        Solve only for these levels of the other factors, of ``variant`` or of ``estimand``.

    Returns
    -------
    xarray.Dataset
        ``value``, its Monte Carlo error ``value_mcse``, and its 95% limits ``lower`` and ``upper``, by the
        other factors, ``variant`` and, if there are several, ``estimand``. Where a search has no answer they
        are NaN, and ``note`` says why. The attributes record the question.

    Raises
    ------
    StudyError
        If no search has an answer, as when the bounds do not bracket the target.

    Examples
    --------
    >>> import simstudy as ss
    >>> z_test = {"z": lambda x: ss.Estimate(x.mean(), se=len(x) ** -0.5)}
    >>> study = ss.Study(lambda rng, n: rng.normal(0.5, size=n), {"n": [10]}, 0.5, z_test)
    >>> found = ss.solve(study, "n", between=(5, 500), target=0.8, reps=2000, backend="serial")
    >>> found.lower.item() < 31.4 < found.upper.item()
    True
    """
    settings = Settings(reps, seed, out, backend, workers, timeout, progress, keep=keep)
    return answer(study, Question(factor, between, measure, target, level, where or {}), settings)


def answer(study: Study, question: Question, settings: Settings) -> xr.Dataset:
    options, seed = read_options(study, settings), whole_number("seed", settings.seed, 0)
    record, where = _read_measure(study, question)
    template = _first_search(study, question, record, whole_number("reps", settings.reps, _FEWEST_REPS))
    null = _null_to_leave_out(study, question, record)
    study = _study_for(study, question, record, null)
    combinations, axes = _combinations(study, question.factor, where, null)
    level = None if question.level is None else confidence_level(question.level)
    store = Store(None if settings.out is None else Path(settings.out).expanduser().absolute() / "solve")
    workers = KeptWorkers(options.choice.local_workers)
    if study.setup is None:  # which a kept worker would run again for each round
        options = dataclasses.replace(
            options, choice=dataclasses.replace(options.choice, kept_workers=workers)
        )
    rounds = Rounds(
        study, question.factor, combinations, record.name, level, seed, options, settings.progress, store
    )
    with store.opened_for("run"), closing(workers):
        searches = _searches_after_first_round(rounds, template, where)
        outcomes = _run_to_the_end(rounds, searches)

    notes = [
        f"{_name_of(cell, combinations)}: {why}" for cell, why in outcomes.items() if isinstance(why, str)
    ]
    if len(notes) == len(outcomes):
        raise StudyError("\n".join(notes[:10]))
    for note in notes[:10]:
        tell(f"No answer for {note}.")
    attrs = {"factor": question.factor, "measure": question.measure, "target": template.target}
    attrs |= {"level": rounds.level_used} if record.level_of else {}
    return _as_grid(axes, searches, outcomes).assign_attrs(attrs)


def _read_measure(study: Study, question: Question) -> tuple[Measure, dict[str, Any]]:
    """Its record, and ``where``, to which the name of a loss adds that estimand."""
    records, name = measures_with(study.own_measures, bool(study.null_scenario)), question.measure
    if not isinstance(question.where, Mapping):
        raise StudyError(f"where must map names to levels, not be {question.where!r:.80}")
    if name == "adjusted_power" and (not study.null_scenario or question.factor in study.null_scenario):
        raise StudyError(
            "adjusted_power needs a study with null_scenario, in a factor that is not solved for"
        )
    if isinstance(name, str) and name.startswith("info_"):
        return info_measure(name), dict(question.where)
    require_known("measure", [name], [*(x for x in records if records[x].is_repeatable), *study.losses])
    if name not in records:
        return records["mean_estimate"], {**question.where, "estimand": name}
    if records[name].ratio_of and study.reference is None:
        raise StudyError(f"{name} needs a reference")
    return records[name], dict(question.where)


def _first_search(study: Study, question: Question, record: Measure, budget: int) -> Search:
    bounds, target = as_list(question.between), number("target", question.target)
    if (
        len(bounds) != 2
        or not -math.inf < number("between", bounds[0]) < number("between", bounds[1]) < math.inf
    ):
        raise StudyError(f"between must be (low, high), with low below high, not {question.between!r:.80}")
    if record.is_share and not 0 < target < 1:
        raise StudyError(f"a target for {record.name} must lie between 0 and 1, as 0.8 does, not {target:g}")
    if math.isinf(target) or (record.is_positive and target <= 0):
        raise StudyError(f"{record.name} cannot reach the target {target:g}")
    is_whole = all(isinstance(bound, Integral) for bound in bounds)
    low, high = (int(bound) if is_whole else float(bound) for bound in bounds)
    if is_whole and any(isinstance(key, float) and key % 1 for key in study.levels.get(question.factor, [])):
        tell(
            f"Only whole levels of {question.factor} are run. For others, give the bounds {low}.0, {high}.0."
        )
    return Search(question.factor, low, high, is_whole, record, target, budget)


def _null_to_leave_out(study: Study, question: Question, record: Measure) -> dict[str, Key]:
    """A test has no power to solve for at the null. But its size can be asked for there, with ``where``."""
    given = study.null_scenario
    if not given or record.level_of != "tests" or question.factor in given:
        return {}
    if record.name == "adjusted_power":
        return null_levels(study.levels, given)
    is_varied = all(len(study.levels.get(name, ())) > 1 and name not in question.where for name in given)
    is_there = is_varied and all(matching(name, key, study.levels[name]) for name, key in given.items())
    return null_levels(study.levels, given) if is_there else {}


def _study_for(study: Study, question: Question, record: Measure, null: dict[str, Key]) -> Study:
    """Without what the searches do not need, or what names the study's own levels of the factor."""
    return dataclasses.replace(
        study,
        measures={name: function for name, function in study.measures.items() if name == record.name},
        null_scenario=null if record.name == "adjusted_power" else None,
        reference=study.reference if record.ratio_of else None,
        # Levels that shared their data would not average out each other's noise.
        common_random_numbers=[name for name in study.model.common_random_numbers if name != question.factor],
        published=(),
        theory={},
        figures=None,
        tables=None,
    )


def _combinations(
    study: Study, factor: str, where: Mapping[str, Any], null: Mapping[str, Key]
) -> tuple[list[Setting], ScenarioAxes]:
    """The settings of the other factors, and the dimensions that they lie along."""
    others = [name for name in study.levels if name != factor]
    require_known("name in where:", where, [*others, "variant", "estimand"])
    settings = (Setting({name: x.levels[name] for name in others}) for x in study.model.scenarios)
    combinations = list({setting.identity: setting for setting in settings}.values())
    for name in others:
        for key in as_list(where.get(name, [])):
            if not matching(name, key, study.levels[name]):
                raise StudyError(
                    f"where has {name}={key}, which the study lacks; add it to the study's factors"
                )
    if null:
        combinations = [x for x in combinations if any(x.keys[name] != key for name, key in null.items())]

    def axes_of(some: list[Setting]) -> ScenarioAxes:
        levels = {name: distinct(setting.keys[name] for setting in some) for name in others}
        is_list = lies_along_scenarios(levels, len(some), is_scenario_table(study.factors) and bool(others))
        return ScenarioAxes(levels, [setting.keys for setting in some], is_list)

    kept = pick_scenarios(axes_of(combinations), {name: where[name] for name in others if name in where})
    if not (combinations := [combinations[index] for index in kept]):
        raise StudyError(f"the design has no scenario to solve for with {describe(where)}")
    return combinations, axes_of(combinations)


def _searches_after_first_round(
    rounds: Rounds, template: Search, where: Mapping[str, Any]
) -> dict[_Cell, Search]:
    """The first round is the same for all, and shows which variants and estimands have the measure."""
    first = next(template.rounds())
    combinations = range(len(rounds.combinations))
    found = rounds.run(
        {Wanted(x, level, ALL_VARIANTS): reps for x in combinations for level, reps in first.items()}
    )
    seen: dict[_Cell, dict[float, Observation]] = {}
    for (wanted, estimand), observation in found.items():
        seen.setdefault(_Cell(wanted.combination, wanted.variant, estimand), {})[wanted.level] = observation
    for name in ("variant", "estimand"):
        if name in where:
            kept = _labels_named(name, where[name], list(dict.fromkeys(getattr(cell, name) for cell in seen)))
            seen = {cell: own for cell, own in seen.items() if getattr(cell, name) in kept}
    for cell, own in seen.items():
        if len(own) < len(first):
            raise StudyError(
                f"{cell.variant} of {cell.estimand} is not there at every level of {rounds.factor}. If its "
                f"tuning depends on {rounds.factor}, let the estimator work it out from the data"
            )
    # An estimand such as a loss may lack the measure in every variant, and is then no part of the question.
    estimands = {
        cell.estimand for cell, own in seen.items() if not all(math.isnan(x.value) for x in own.values())
    }
    if not estimands:
        raise StudyError(f"no fit gives {rounds.measure}: all have failed, or lack what it needs")
    return {
        cell: dataclasses.replace(template, seen=own)
        for cell, own in seen.items()
        if cell.estimand in estimands
    }


def _labels_named(name: str, keys: Any, labels: list[str]) -> set[str]:
    if absent := [key for key in as_list(keys) if not matching(name, key, labels)]:
        raise unknown(name, absent[0], labels)
    return {labels[position] for key in as_list(keys) for position in matching(name, key, labels)}


def _run_to_the_end(rounds: Rounds, searches: Mapping[_Cell, Search]) -> dict[_Cell, Root | str]:
    """Each search's root, or why it has none. One run serves the next round of all of them."""
    running: dict[_Cell, Generator[Round, None, Root]] = {cell: x.rounds() for cell, x in searches.items()}
    outcomes: dict[_Cell, Root | str] = {}
    for steps in running.values():
        next(steps)  # the first round has been run
    while True:
        asked: dict[_Cell, Round] = {}
        for cell in running.keys() - outcomes.keys():
            try:
                asked[cell] = next(running[cell])
            except StopIteration as end:
                outcomes[cell] = end.value
            except NoRoot as why:
                outcomes[cell] = str(why)
        if not asked:
            return {cell: outcomes[cell] for cell in searches}
        counts: dict[Wanted, int] = {}
        for cell in sorted(asked):
            for level, reps in asked[cell].items():
                wanted = Wanted(cell.combination, level, cell.variant)
                counts[wanted] = max(reps, counts.get(wanted, 0))
        found = rounds.run(counts)
        for cell, levels in asked.items():
            for level in levels:
                absent = Observation(math.nan, math.nan, 0, levels[level])
                key = Wanted(cell.combination, level, cell.variant), cell.estimand
                searches[cell].seen[level] = found.get(key, absent)


def _name_of(cell: _Cell, combinations: Sequence[Setting]) -> str:
    return describe(
        {**combinations[cell.combination].keys, "variant": cell.variant, "estimand": cell.estimand}
    )


def _as_grid(
    axes: ScenarioAxes, searches: Mapping[_Cell, Search], outcomes: Mapping[_Cell, Root | str]
) -> xr.Dataset:
    variants, estimands = (
        list(dict.fromkeys(getattr(x, name) for x in searches)) for name in ("variant", "estimand")
    )
    shape = (axes.scenario_at.size, len(variants), len(estimands))
    grids = {name: np.full(shape, np.nan) for name in ("value", "lower", "upper", "value_mcse")}
    grids |= {
        "n_ok": np.zeros(shape, int),
        "n_failed": np.zeros(shape, int),
        "note": np.full(shape, "", object),
    }
    for cell, outcome in outcomes.items():
        at = axes.cells[cell.combination], variants.index(cell.variant), estimands.index(cell.estimand)
        grids["n_ok"][at] = sum(observation.usable for observation in searches[cell].seen.values())
        grids["n_failed"][at] = searches[cell].reps_used - grids["n_ok"][at]
        if isinstance(outcome, str):
            grids["note"][at] = outcome
        else:
            grids["value"][at], grids["lower"][at], grids["upper"][at], grids["value_mcse"][at] = outcome
    grids["note"] = grids["note"].astype(str)
    dims = (*axes.dims, "variant", "estimand")
    variables = {name: (dims, values.reshape(*axes.shape, *shape[1:])) for name, values in grids.items()}
    grid = xr.Dataset(variables, {**axes.coordinates, "variant": variants, "estimand": estimands})
    return grid.squeeze("estimand") if len(estimands) == 1 else grid
