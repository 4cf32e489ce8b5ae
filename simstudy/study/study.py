"""The study, checked whole as it is built."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

from simstudy.measures.builtin import MEASURES, measures_with
from simstudy.study.claims import Published, StudyNames, Theory
from simstudy.study.design import distinct, grid_positions, is_scenario_table, method_label, require_reference
from simstudy.study.errors import StudyError, require_known
from simstudy.study.functions.binding import OfScenario, arguments_of, of_scenario
from simstudy.study.functions.dgp import read_common_factors, read_dgp
from simstudy.study.functions.losses import read_loss, require_steps_settled
from simstudy.study.functions.methods import Estimator, read_estimator, read_steps
from simstudy.study.levels import Key
from simstudy.study.limits import require_within_limit
from simstudy.study.model import Model
from simstudy.study.names import require_storable_name
from simstudy.study.notices import counted
from simstudy.study.own_measures import OwnMeasure, read_measures
from simstudy.study.sheets.entries import read_published
from simstudy.study.truth import Truth, by_label, read_truth

ABOUT = ("aims", "dgp", "estimands", "methods", "source")


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """A data-generating process, its factors, the truth, and the estimators to compare.

    Each function's first arguments are fixed, and the others are filled by name. For example, a DGP
    ``draw(rng, n)`` gets the level of the factor ``n``. The DGP and any function of the data may be marked
    :func:`simstudy.vectorized`. Pass the study to :func:`simstudy.run`.

    Parameters
    ----------
    dgp : callable
        The data-generating process. ``draw(rng, **factors)`` returns one data set, drawn from the NumPy
        generator ``rng``. Fix any other arguments with ``functools.partial``.
    factors : mapping, list of mappings or DataFrame, optional
        A dict with a list of levels for each factor. Every combination of levels is one scenario. It may also
        be a list of such dicts, or a DataFrame or CSV file with one row for each scenario. Levels that are
        objects need names: ``{"error": {"t3": scipy.stats.t(3)}}``.
    truth : optional
        The true value. It is a number, an array, an :class:`simstudy.Curve`, or a dict of those by estimand.
        It may also be a function of factors, or of ``data``, that returns one. None means that it is unknown.
    estimators : mapping
        The methods to compare, by name. Each is a function ``fit(data, ...)`` or an :func:`simstudy.sweep`.
        Its further arguments may be tuning parameters, factors, steps and ``rng``. It returns a number, an
        array, an :class:`simstudy.Estimate`, or a dict of those by estimand.
    reference : str, optional
        What ``efficiency`` compares with. It is an estimator, which is taken at its best tuning, or a
        variant, which is an estimator at one tuning such as ``"capped(q=0.9)"``.
    steps : mapping, optional
        Work that estimators share. An estimator gets a step's result by having an argument of that name.
        Each step is a function ``f(data, ...)``, a sweep, or a dict of named alternatives. It runs once for
        each data set, and may use other steps. Its result is not stored.
    losses : mapping, optional
        Scores of a single fit, by name. Each is a function ``f(estimates, truths, ...)``, which may also name
        ``data``, ``model``, ``rng``, ``se``, ``lower``, ``upper``, ``p``, steps and factors. The results
        treat each loss as one more estimand, and tables show its mean.
    measures : mapping, optional
        Your own summaries of the replications, by name. Each is a function that returns a number. It may name
        factors, and ``estimate``, ``truth``, ``se``, ``lower``, ``upper`` and ``p``, which arrive as arrays
        over the replications of one scenario, variant and estimand.
    null : optional
        The value that an interval must exclude to reject, in the same form as ``truth``. The default is 0.
    null_scenario : mapping, optional
        The levels at which the null hypothesis holds, such as ``{"delta": 0}``. The summary then has
        ``adjusted_power``.
    best_by : str, optional
        The loss or estimand by which one best tuning is chosen for everything.
    common_random_numbers : list of str, optional
        Scenarios that differ only in these factors share their random numbers.
    setup : callable, optional
        It runs once in each process, before any other function. Use it to change libraries' settings.
    depends_on : list of paths, optional
        Files, folders or globs whose content the results depend on.
    published : list, optional
        Values to compare with: :class:`simstudy.Published` entries or their dicts, or dicts
        that name a table.
    theory : mapping, optional
        Values from theory to show beside the measures. Each is an :class:`simstudy.Theory`, by name.
    version : optional
        Change it to recompute everything. If it is a dict by estimator, only the changed ones are recomputed.
    title : str, optional
        The report's title.
    about : mapping, optional
        Text for the report, under the keys "aims", "dgp", "estimands", "methods" and "source".
    figures, tables : mapping, optional
        What the report shows, by name. Each entry has the arguments of ``Results.plot`` or ``Results.table``.

    Raises
    ------
    StudyError
        If any of it is wrong. Nothing has been run by then.

    Examples
    --------
    >>> import numpy as np, simstudy as ss
    >>> def draw(rng, n):
    ...     return rng.normal(size=n)
    >>> ss.Study(draw, factors={"n": [10, 50]}, truth=0, estimators={"mean": np.mean, "median": np.median})
    <Study: 2 scenarios, 2 variants>
    """

    dgp: Callable[..., Any]
    factors: Any = None
    truth: Any = None
    estimators: Mapping[str, Any] = field(default_factory=dict)
    reference: str | None = None
    _: KW_ONLY
    steps: Mapping[str, Any] = field(default_factory=dict)
    losses: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    measures: Mapping[str, Callable[..., float]] = field(default_factory=dict)
    null: Any = None
    null_scenario: Mapping[str, Any] | None = None
    best_by: str | None = None
    common_random_numbers: Sequence[str] | str = ()
    setup: Callable[[], Any] | None = None
    depends_on: Sequence[str | os.PathLike[str]] | str | os.PathLike[str] = ()
    published: Sequence[Published | Mapping[str, Any]] = ()
    theory: Mapping[str, Theory] = field(default_factory=dict)
    version: Any = None
    title: str = ""
    about: Mapping[str, str] = field(default_factory=dict)
    figures: Any = None
    tables: Any = None

    model: Model = field(init=False)
    levels: dict[str, list[Key]] = field(init=False)
    variants: list[str] = field(init=False)
    claims: list[Published] = field(init=False)
    predictions: dict[str, OfScenario] = field(init=False)
    input_paths: list[str] = field(init=False)
    own_measures: dict[str, OwnMeasure] = field(init=False)
    null_values: Truth | OfScenario = field(init=False)

    def __post_init__(self) -> None:
        for key in ("estimators", "steps", "losses", "theory", "about"):
            if not isinstance(getattr(self, key), Mapping):
                raise StudyError(f"{key} must map names to entries, not be {getattr(self, key)!r:.80}")
        if not self.estimators:
            raise StudyError("estimators is empty; give at least one, as {'name': fit}")
        scenarios, constants, size_argument = read_dgp(self.dgp, self.factors)
        levels = {name: distinct(s.levels[name].key for s in scenarios) for name in scenarios[0].levels}
        steps = read_steps(self.steps, scenarios, constants)
        estimators = {
            str(name): read_estimator(name, given, scenarios, constants, steps)
            for name, given in self.estimators.items()
        }
        losses = {
            name: read_loss(name, f, levels, steps, self.truth is not None) for name, f in self.losses.items()
        }
        for estimator in estimators.values():
            require_steps_settled(losses, estimator, steps)
        if self.setup is not None:
            arguments_of("setup", self.setup, first=None).require_supplied("setup", [])
        methods = _methods_by_variant(estimators)
        variants = list(methods)
        if self.reference is not None:
            require_reference(self.reference, methods)
        positions = grid_positions(levels, len(scenarios), is_scenario_table(self.factors))
        require_within_limit("cells in the summary grid", positions * len(variants))
        if callable(self.truth):
            truth: Truth | OfScenario = of_scenario("truth", self.truth, levels, constants, data=True)
        else:
            truth = read_truth(self.truth)
        names = _names(levels, estimators, truth, list(self.losses))
        tuning = [parameter for own in names.tuning.values() for parameter in own]
        own_measures = read_measures(self.measures, levels, [*tuning, *self.losses])
        names = replace(names, measures=measures_with(own_measures, bool(self.null_scenario)))
        common = read_common_factors(self.common_random_numbers, levels)
        derived = {
            "input_paths": _input_paths(self.depends_on),
            "own_measures": own_measures,
            "null_values": of_scenario("null", self.null, levels, constants)
            if callable(self.null)
            else read_truth(self.null, "null"),
            "model": Model(
                self.dgp, size_argument, scenarios, common, steps, estimators, truth, losses, self.setup
            ),
            "levels": levels,
            "variants": variants,
            "claims": read_published(self.published, names),
            "predictions": self._read_theory(levels, constants),
        }
        for name, value in derived.items():
            object.__setattr__(self, name, value)
        self._check_names(names)

    def __repr__(self) -> str:
        scenarios = counted(len(self.model.scenarios), "scenario")
        return f"<Study: {scenarios}, {counted(len(self.variants), 'variant')}>"

    def _read_theory(self, levels: Mapping[str, Any], constants: Mapping[str, Any]) -> dict[str, OfScenario]:
        for name, theory in self.theory.items():
            require_storable_name("theory", name)
            if not isinstance(theory, Theory):
                raise StudyError(f"theory.{name} must be an ss.Theory, not {theory!r:.80}")
        return {
            name: of_scenario(f"theory.{name}", theory.function, levels, constants)
            for name, theory in self.theory.items()
        }

    def _check_names(self, names: StudyNames) -> None:
        for theory in self.theory.values():
            names.require_measure("theory", theory.measure)
            if theory.variant is not None:
                names.require_method("theory", theory.variant)
        if isinstance(self.version, Mapping):
            require_known("estimator in version:", self.version, self.estimators)
        if self.best_by is not None and not isinstance(self.best_by, str):
            raise StudyError(f"best_by must name a loss or an estimand, not be {self.best_by!r:.80}")
        require_known("key in about:", self.about, ABOUT)


def _input_paths(given: Any) -> list[str]:
    """Absolute, so that they stay the same files if the working folder changes."""
    paths = [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)
    if not all(isinstance(path, str | os.PathLike) and path != "" for path in paths):
        raise StudyError(f"depends_on must be a list of files, folders or globs, not {given!r:.80}")
    return [str(Path(path).expanduser().absolute()) for path in paths]


def _names(
    levels: dict[str, list[Key]],
    estimators: Mapping[str, Estimator],
    truth: Truth | OfScenario,
    losses: list[str],
) -> StudyNames:
    points = {}
    for name, estimator in estimators.items():
        grids = {id(grid): grid for grid in estimator.points}.values()
        points[name] = list({point.label: point.keys for grid in grids for point in grid}.values())
    alternatives = {step for estimator in estimators.values() for step in estimator.alternatives}
    estimands = [*truth.values, *by_label(truth.values)] if isinstance(truth, Truth) else []
    return StudyNames(levels, points, alternatives, estimands, losses, MEASURES)


def _methods_by_variant(estimators: Mapping[str, Estimator]) -> dict[str, str]:
    owners: dict[str, str] = {}
    methods = {}
    for name, estimator in estimators.items():
        grids = {id(points): points for points in estimator.points}.values()
        for point in (point for points in grids for point in points):
            if owners.setdefault(label := estimator.label(point), name) != name:
                raise StudyError(f"the estimators {owners[label]!r} and {name!r} share the label {label!r}")
            methods[label] = method_label(name, point.keys, estimator.alternatives)
    return methods
