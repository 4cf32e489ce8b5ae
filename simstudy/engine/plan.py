"""Describes a study as a manifest: what is wanted, and the names under which the store keeps it."""

import dataclasses
import datetime
import math
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.engine.fingerprint.files import declared_files
from simstudy.engine.fingerprint.libraries import installed_version
from simstudy.engine.fingerprint.parts import digest
from simstudy.engine.fingerprint.study import Code, StudyFingerprint, facts, joined
from simstudy.engine.process.setup import run_setup
from simstudy.engine.scenario_values import by_estimand, in_each_scenario
from simstudy.engine.work import Reader, Workload
from simstudy.results.contrasts.null_scenarios import read_null_scenario
from simstudy.store.chunk import Chunk
from simstudy.store.files import file_digest
from simstudy.store.manifest import EstimatorEntry, Manifest, Point, ScenarioEntry
from simstudy.study.design import Setting, grid_positions, is_scenario_table
from simstudy.study.errors import StudyError, require_known
from simstudy.study.limits import require_within_limit
from simstudy.study.model import Model
from simstudy.study.own_measures import OwnMeasure
from simstudy.study.r.script import forget_edited_scripts
from simstudy.study.study import Study
from simstudy.study.truth import Truth, by_label, distance_label


@dataclass(frozen=True)
class Plan:
    """``declared_files`` has the files that the patterns ``depends_on`` stand for, with their digests.
    ``declared_inputs`` has, by estimator, one digest of those and of the study's ``version``."""

    workload: Workload
    fingerprint: StudyFingerprint
    depends_on: Sequence[str]
    declared_files: dict[str, tuple[Path, str]]
    declared_inputs: dict[str, str]
    own_measures: dict[str, OwnMeasure]


def make_plan(
    study: Study,
    reps: int | Sequence[int],
    seed: int,
    command: Sequence[str] = (),
    timeout: float | None = None,
) -> Plan:
    """``reps`` may have a count for each scenario."""
    model = study.model
    counts = [reps] * len(model.scenarios) if isinstance(reps, int) else list(reps)
    require_within_limit("replications", max(counts))
    grids = [estimator.points for estimator in model.estimators.values()]
    require_within_limit(
        "fits", sum(len(x) * count for grid in grids for x, count in zip(grid, counts, strict=True))
    )
    run_setup(model.setup)
    forget_edited_scripts()
    files = _digests_of(declared_files(study.input_paths))
    fingerprint = StudyFingerprint(model)
    truths = [] if model.truth_of_data else in_each_scenario(model, "truth", model.truth, timeout)
    curves = _common_curves(truths)
    scenarios = [
        _scenario_entry(scenario, fingerprint.inputs[index], truths[index] if truths else None, model)
        for index, scenario in enumerate(model.scenarios)
    ]
    shown = {
        label for s in scenarios for label in by_label({n: v for n, v in s.truth.items() if n not in curves})
    }
    is_table = is_scenario_table(study.factors)
    grid_cells = (
        grid_positions(study.levels, len(scenarios), is_table) * len(study.variants) * max(1, len(shown))
    )
    require_within_limit("cells in the summary grid", grid_cells)
    of_files = _code_of_files(files)
    manifest = Manifest(
        seed=seed,
        reps=counts,
        levels=study.levels,
        scenarios=scenarios,
        estimators={name: _estimator_entry(study, name, fingerprint, of_files) for name in model.estimators},
        reference=study.reference,
        curves=curves,
        losses=list(model.losses),
        is_scenario_table=is_table,
        nulls=[]
        if study.null is None
        else by_estimand(model, "null", study.null_values, _estimands(truths), timeout),
        best_by=study.best_by,
        measures=list(study.own_measures),
        theory={name: _theory(study, name, shown, timeout) for name in study.theory},
        published=[dataclasses.asdict(claim) for claim in study.claims],
        common_random_numbers=list(model.common_random_numbers),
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
                **fingerprint.versions(),
                **fingerprint.findings.r_versions,
            },
        },
    )
    if study.best_by is not None and (known := _estimands(truths)):
        require_known("loss or estimand in best_by:", [study.best_by], [*model.losses, *sorted(known)])
    if study.null_scenario is not None:
        manifest = dataclasses.replace(
            manifest, null_scenario=dict(read_null_scenario(manifest, study.null_scenario))
        )
    workload = Workload(
        model,
        manifest,
        truths,
        fingerprint.held,
        fingerprint.settings,
        fingerprint.home,
        _readers(fingerprint),
    )
    inputs = {name: digest(of_files.digest, _version_of(study, name)) for name in model.estimators}
    return Plan(workload, fingerprint, study.input_paths, files, inputs, study.own_measures)


def require_room_for(chunk: Chunk, manifest: Manifest) -> None:
    """Where the truth does not give the estimands' shapes, the first fits show how large the
    summary will be."""
    layout, curves = chunk.layout, {*manifest.curves, *chunk.layout.curves}
    entries = sum(math.prod(shape) for name, shape in layout.estimands.items() if name not in curves)
    positions = grid_positions(manifest.levels, len(manifest.scenarios), manifest.is_scenario_table)
    require_within_limit("cells in the summary grid", positions * len(manifest.variants) * entries)


def _digests_of(files: dict[str, Path]) -> dict[str, tuple[Path, str]]:
    try:
        return {name: (path, file_digest(path)) for name, path in files.items()}
    except OSError as error:
        raise StudyError(f"depends_on has {error.filename}, which cannot be read: {error.strerror}") from None


def _code_of_files(files: dict[str, tuple[Path, str]]) -> Code:
    """The parts name the files only where they are few, as each estimator's entry holds a copy."""
    whole = digest(repr([(name, content) for name, (_, content) in files.items()]))
    if len(files) > 100:
        return Code(whole, {"a file of depends_on": whole})
    return Code(
        whole, {f"the file {name.partition(':')[2]}": content[:24] for name, (_, content) in files.items()}
    )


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
    if any(value is not None and np.isinf(value).any() for value in truth.values.values()):
        raise StudyError(
            f"the truth is infinite{scenario.label and ' at '}{scenario.label}; use None for unknown"
        )
    values = {name: None if value is None else value.tolist() for name, value in truth.values.items()}
    scores = dict.fromkeys([*map(distance_label, truth.curves), *model.losses], 0.0)
    if clash := scores.keys() & values.keys():
        raise StudyError(f"the loss {clash.pop()!r} has the name of an estimand; rename one")
    inputs = digest(inputs, repr(sorted(truth.layout.items())))
    # The scores depend on the truth's values, and the estimates do not.
    of_values = digest(repr([sorted(values.items()), truth.is_named])) if scores else ""
    return ScenarioEntry(scenario.keys, scenario.identity, inputs, values | scores, of_values)


def _estimator_entry(
    study: Study, name: str, fingerprint: StudyFingerprint, of_files: Code
) -> EstimatorEntry:
    estimator = study.model.estimators[name]
    code = joined(
        fingerprint.estimators[name], of_files, facts({"the version setting": _version_of(study, name)})
    )
    grids: list[list[Point]] = []
    by_content: dict[tuple[str, ...], int] = {}
    by_object: dict[int, int] = {}
    for key in dict.fromkeys(map(id, estimator.points)):
        points = fingerprint.points[key]
        by_object[key] = by_content.setdefault(tuple(point.id for point in points), len(grids))
        if by_object[key] == len(grids):
            grids.append(points)
    losses = [fingerprint.losses[loss] for loss in study.model.losses]
    return EstimatorEntry(
        code.digest,
        0,
        joined(code, *losses).parts,
        grids,
        [by_object[id(points)] for points in estimator.points],
        tuple(loss.digest for loss in losses),
        estimator.alternatives,
    )


def _readers(fingerprint: StudyFingerprint) -> dict[Reader, frozenset[str]]:
    """A loss that takes the model cannot be scored without fitting, so its files count as the estimators'."""
    readers, with_the_fits = {}, set[str]()
    for name, code in fingerprint.losses.items():
        if "model" in fingerprint.model.losses[name].of_the_fit:
            with_the_fits |= code.parts.keys()
        else:
            readers[Reader(name, is_loss=True)] = frozenset(code.parts)
    for name, code in fingerprint.estimators.items():
        readers[Reader(name)] = frozenset([*code.parts, *with_the_fits])
    return readers


def _version_of(study: Study, estimator: str) -> str:
    return repr(study.version.get(estimator) if hasattr(study.version, "get") else study.version)


def _theory(study: Study, name: str, estimands: set[str], timeout: float | None) -> dict[str, Any]:
    values = by_estimand(study.model, f"theory.{name}", study.predictions[name], estimands, timeout)
    return {"measure": study.theory[name].measure, "variant": study.theory[name].variant, "values": values}


def _estimands(truths: Sequence[Truth]) -> set[str]:
    """Those that the truth names, and their entries."""
    distinct_truths = {id(truth): truth for truth in truths}.values()
    return {name for truth in distinct_truths for name in (*truth.values, *by_label(truth.values))}
