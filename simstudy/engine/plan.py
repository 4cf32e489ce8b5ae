"""Describes a study as a manifest: what is wanted, and the names under which the store keeps it."""

import dataclasses
import datetime
import math
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from simstudy.engine.fingerprint import Fingerprint, digest
from simstudy.engine.libraries import PYTHON, installed_version
from simstudy.engine.work import Workload
from simstudy.store.manifest import EstimatorEntry, Manifest, Point, ScenarioEntry
from simstudy.study.design import Setting
from simstudy.study.errors import StudyError, require_known
from simstudy.study.limits import require_within_limit
from simstudy.study.study import Model, Study
from simstudy.study.truth import Truth, by_label, distance_label, read_truth

# Raise this with any change to the streams, or to how fits are recorded: it retires every stored result.
_ENGINE = "1"


class Survey:
    """Fingerprints a model, and notes on the way what workers will need."""

    def __init__(self, model: Model) -> None:
        self.generators: dict[int, Any] = {}
        self.users_modules: set[str] = set()
        self.versions: dict[str, str] = {}
        self._objects: dict[int, str] = {}
        shared = {"the DGP": model.dgp}
        if model.truth_needs_data:
            shared["the truth"] = model.truth  # type: ignore[assignment]
        shared |= {f"the loss {name}": loss for name, loss in sorted(model.losses.items())}
        common = self._parts(shared) | {"Python": PYTHON, "simstudy's engine": _ENGINE}
        self.parts: dict[str, dict[str, str]] = {}
        for name, estimator in model.estimators.items():
            own = self._parts({"the estimator": estimator.fit})
            # Two lambdas or closures can share a name; neither may hide the other.
            self.parts[name] = common | {k if common.get(k, v) == v else f"{k} ": v for k, v in own.items()}
        self.inputs = [self.objects_in(scenario) for scenario in model.scenarios]
        grids = {id(points): points for estimator in model.estimators.values() for points in estimator.points}
        self.points = {key: [self._point(point) for point in points] for key, points in grids.items()}

    def _parts(self, things: dict[str, Any]) -> dict[str, str]:
        fingerprint = Fingerprint()
        for name, thing in things.items():
            fingerprint.add(name, thing)
        self.generators |= {id(generator): generator for generator in fingerprint.generators}
        self.users_modules |= fingerprint.users_modules
        self.versions |= fingerprint.versions()
        return fingerprint.all_parts()

    def objects_in(self, setting: Setting) -> str:
        """The levels exactly, where their labels leave something out: an object, or 1 against 1.0."""
        described = []
        for name, level in sorted(setting.levels.items()):
            if not level.is_plain and id(level.value) not in self._objects:
                self._objects[id(level.value)] = code_of(self._parts({"level": level.value}))
            described.append(
                f"{name}={level.key!r}" + ("" if level.is_plain else f"#{self._objects[id(level.value)]}")
            )
        return ",".join(described)

    def _point(self, point: Setting) -> Point:
        return Point(self.objects_in(point), point.keys)

    def digest(self) -> str:
        points = [point.id for grid in self.points.values() for point in grid]
        return digest(*map(code_of, self.parts.values()), *self.inputs, *points)


def code_of(parts: dict[str, str]) -> str:
    return digest(*(f"{name}={value}" for name, value in sorted(parts.items())))


@dataclass(frozen=True)
class Plan:
    workload: Workload
    survey: Survey


def make_plan(study: Study, reps: int, seed: int, command: Sequence[str] = ()) -> Plan:
    model = study.model
    require_within_limit("replications", reps)
    fits_per_rep = sum(len(points) for estimator in model.estimators.values() for points in estimator.points)
    require_within_limit("fits", fits_per_rep * reps)
    survey = Survey(model)
    truths = [] if model.truth_needs_data else [model.truth_in(scenario) for scenario in model.scenarios]
    curves = _common_curves(truths)
    scenarios = [
        _scenario_entry(scenario, survey.inputs[index], truths[index] if truths else None, model)
        for index, scenario in enumerate(model.scenarios)
    ]
    shown = {
        label for s in scenarios for label in by_label({n: v for n, v in s.truth.items() if n not in curves})
    }
    grid_cells = math.prod(map(len, study.levels.values())) * len(study.variants) * max(1, len(shown))
    require_within_limit("cells in the summary grid", grid_cells)
    manifest = Manifest(
        seed=seed,
        reps=[reps] * len(scenarios),
        levels=study.levels,
        scenarios=scenarios,
        estimators={name: _estimator_entry(study, name, survey) for name in model.estimators},
        reference=study.reference,
        curves=curves,
        losses=list(model.losses),
        theory={name: _theory(study, name, shown) for name in study.theory},
        published=[dataclasses.asdict(claim) for claim in study.claims],
        title=study.title,
        about=dict(study.about),
        figures=study.figures,
        tables=study.tables,
        command=list(command),
        provenance={
            "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "platform": f"{platform.system()} {platform.machine()}",
            "versions": {
                "python": platform.python_version(),
                "simstudy": installed_version("simstudy"),
                **survey.versions,
            },
        },
    )
    return Plan(Workload(model, manifest, truths, list(survey.generators.values())), survey)


def _common_curves(truths: Sequence[Truth]) -> dict[str, list[float]]:
    curves: dict[str, list[float]] = {}
    for truth in truths:
        for name, at in truth.curves.items():
            if curves.setdefault(name, at.tolist()) != at.tolist():
                raise StudyError(f"the curve {name!r} must have the same points (at=) in every scenario")
    return curves


def _scenario_entry(scenario: Setting, inputs: str, truth: Truth | None, model: Model) -> ScenarioEntry:
    if truth is None:
        return ScenarioEntry(scenario.keys, scenario.identity, digest(inputs), {})
    values = {name: None if value is None else value.tolist() for name, value in truth.values.items()}
    scores = dict.fromkeys([*map(distance_label, truth.curves), *model.losses], 0.0)
    if clash := scores.keys() & values.keys():
        raise StudyError(f"the loss {clash.pop()!r} has the name of an estimand; rename one")
    # Estimates do not depend on the truth's values, but scores do.
    relevant = repr(
        [
            sorted(truth.layout.items()),
            sorted(values.items()) if scores else None,
            bool(scores) and truth.is_named,
        ]
    )
    return ScenarioEntry(scenario.keys, scenario.identity, digest(inputs, relevant), values | scores)


def _estimator_entry(study: Study, name: str, survey: Survey) -> EstimatorEntry:
    version = study.version.get(name) if hasattr(study.version, "get") else study.version
    parts = survey.parts[name] | {"the version setting": repr(version)}
    grids: list[list[Point]] = []
    by_content: dict[tuple[str, ...], int] = {}
    by_object: dict[int, int] = {}
    for key in dict.fromkeys(map(id, study.model.estimators[name].points)):
        by_object[key] = by_content.setdefault(tuple(point.id for point in survey.points[key]), len(grids))
        if by_object[key] == len(grids):
            grids.append(survey.points[key])
    grid_of = [by_object[id(points)] for points in study.model.estimators[name].points]
    return EstimatorEntry(code_of(parts), 0, parts, grids, grid_of)


def _theory(study: Study, name: str, estimands: set[str]) -> dict[str, Any]:
    values: list[Any] = []
    for scenario in study.model.scenarios:
        said = read_truth(study.predictions[name](scenario.values), f"theory.{name}")
        labelled = by_label(said.values)
        if not said.is_named and list(labelled) == ["theta"]:
            values.append(labelled["theta"])
            continue
        if estimands:
            require_known(f"estimand in theory.{name}:", labelled, sorted(estimands))
        values.append(labelled)
    theory = study.theory[name]
    return {"measure": theory.measure, "variant": theory.variant, "values": values}
