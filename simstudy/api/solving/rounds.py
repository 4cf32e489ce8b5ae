"""Runs the levels that the searches ask for, as scenarios of the user's study."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from simstudy.api.results import Results
from simstudy.api.running import raise_stop, results_of
from simstudy.api.solving.search import Observation
from simstudy.engine.driver import Driver, Options
from simstudy.engine.plan import make_plan
from simstudy.engine.reuse.validity import Validity
from simstudy.results.axes import Axes
from simstudy.results.catalogue import record_of
from simstudy.store.manifest import Manifest
from simstudy.store.store import Store
from simstudy.study.design import Setting, variant_label
from simstudy.study.levels import Level
from simstudy.study.study import Study

# Stands for every variant, before a first round has shown which there are.
ALL_VARIANTS = ""


class Wanted(NamedTuple):
    """A variant at one ``level`` of the factor that is solved for, and one ``combination`` of the others."""

    combination: int
    level: float
    variant: str


@dataclass
class Rounds:
    """``combinations`` are the settings of the other factors."""

    study: Study
    factor: str
    combinations: list[Setting]
    measure: str
    level: float | None
    seed: int
    options: Options
    progress: bool
    store: Store
    level_used: float = 0.95  # by default, that of the estimators' own intervals
    _settled: Validity | None = None

    def run(self, counts: Mapping[Wanted, int]) -> dict[tuple[Wanted, str], Observation]:
        """The measure in each wanted cell that the design has, for each estimand."""
        scenarios: dict[str, Setting] = {}
        variants: dict[str, dict[str, int]] = defaultdict(dict)
        for wanted, count in counts.items():
            for scenario in self._scenarios_for(wanted):
                own = variants[scenario.identity]
                scenarios[scenario.identity], own[wanted.variant] = (
                    scenario,
                    max(count, own.get(wanted.variant, 0)),
                )
        grids = [{name: {key: value} for name, (key, value) in x.levels.items()} for x in scenarios.values()]
        study = dataclasses.replace(self.study, factors=grids)
        reps = [max(variants[identity].values()) for identity in scenarios]
        plan = make_plan(study, reps, self.seed, timeout=self.options.choice.timeout)
        plan.workload.manifest.stopped.update(self._stopped(plan.workload.manifest, variants))
        driver = Driver(plan, self.store, self.options, self._settled)
        record = driver.run(self.progress)
        self._settled = driver.validity
        if record.stop is not None:
            raise_stop(record.stop)
        positions = {identity: index for index, identity in enumerate(scenarios)}
        return dict(self._observations(results_of(study, record.manifest, self.store), counts, positions))

    def _scenarios_for(self, wanted: Wanted) -> list[Setting]:
        """Its own, and then its null scenario if the measure needs one."""
        own = {**self.combinations[wanted.combination].levels, self.factor: Level(wanted.level, wanted.level)}
        if not self.study.null_scenario:
            return [Setting(own)]
        null = {name: self._level_named(name, key) for name, key in self.study.null_scenario.items()}
        return [Setting(own), Setting(own | null)]

    def _level_named(self, factor: str, key: Any) -> Level:
        return next(x.levels[factor] for x in self.study.model.scenarios if x.levels[factor].key == key)

    def _stopped(self, manifest: Manifest, variants: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
        """The counts of the variants that need fewer replications than their scenario has."""
        stopped: dict[str, dict[str, dict[str, int]]] = {}
        reference = manifest.reference if record_of(manifest, self.measure).ratio_of else None
        for index, scenario in enumerate(manifest.scenarios):
            counts, reps = variants[scenario.identity], manifest.reps[index]
            for name, entry in manifest.estimators.items():
                if ALL_VARIANTS in counts or (reference and name == reference.partition("(")[0]):
                    continue
                own = {x.id: counts.get(variant_label(name, x.tuning), 0) for x in entry.points(index)}
                stopped.setdefault(scenario.identity, {})[name] = {x: n for x, n in own.items() if n < reps}
        return stopped

    def _observations(
        self, results: Results, counts: Iterable[Wanted], positions: Mapping[str, int]
    ) -> Iterable[tuple[tuple[Wanted, str], Observation]]:
        results.require_ordered_limits()
        summary, axes = results.shared_summary(level=self.level), Axes(results.manifest)
        self.level_used = summary.attrs["level"]
        names = (
            self.measure,
            f"{self.measure}_mcse",
            results.measure(self.measure).out_of,
            "n_ok",
            "n_failed",
        )
        value, mcse, usable, n_ok, n_failed = (
            summary[name].values.reshape(-1, *summary.n_ok.shape[-2:])
            if name in summary
            else np.full((axes.scenario_at.size, *summary.n_ok.shape[-2:]), np.nan)  # no fit gave this info
            for name in names
        )
        rows = {label: row for row, label in enumerate(results.manifest.variants)}
        for wanted in counts:
            cell = axes.cells[positions[self._scenarios_for(wanted)[0].identity]]
            for variant in rows if wanted.variant == ALL_VARIANTS else rows.keys() & {wanted.variant}:
                for column, estimand in enumerate(results.replications.all_labels):
                    at = cell, rows[variant], column
                    if reps := int(n_ok[at] + n_failed[at]):
                        found = Observation(float(value[at]), float(mcse[at]), int(usable[at]), reps)
                        yield (wanted._replace(variant=variant), estimand), found
