"""Runs each scenario in stages, where a target of precision or a race decides how far it goes."""

import dataclasses
from collections.abc import Callable

from simstudy.engine import racing
from simstudy.engine.plan import Plan
from simstudy.engine.precision import Target, is_precise, next_check
from simstudy.engine.work import Batch
from simstudy.results.own_measures import OwnMeasures
from simstudy.results.replications import Replications
from simstudy.store.manifest import Manifest
from simstudy.store.store import Store


class Stages:
    """Decisions fall at fixed counts and use only the replications before them, so they do not depend on the
    backend, on the order of work or on what is stored. They are written into the manifest's ``reps``, which
    starts at the cap, and its ``stopped``. ``finished`` lists the scenarios that are decided, and
    ``imprecise`` those that reached the cap short of a target."""

    def __init__(
        self, plan: Plan, manifest: Manifest, store: Store, targets: list[Target], race: bool
    ) -> None:
        self.finished: list[int] = []
        self.imprecise: list[int] = []
        self._manifest, self._targets, self._race = manifest, targets, race
        self._is_vectorized = plan.workload.model.is_vectorized
        self._cap = max(manifest.reps)
        self._reached = [0] * len(manifest.reps)
        self._so_far = Replications(dataclasses.replace(manifest, reps=self._reached), store)
        factor_values = [scenario.values for scenario in plan.workload.model.scenarios]
        self._own_measures = OwnMeasures(self._so_far, plan.own_measures, factor_values)

    def advance(self, scenario: int, missing: Callable[[int, range], list[Batch]]) -> list[Batch]:
        """The next work of a scenario that has all its replications so far; none once it is finished."""
        while not self._is_finished(scenario):
            reached = self._reached[scenario]
            self._reached[scenario] = min([self._cap, *self._next_decisions(scenario, reached).values()])
            if batches := missing(scenario, range(reached, self._reached[scenario])):
                return batches
        self._manifest.reps[scenario] = self._reached[scenario]
        self.finished.append(scenario)
        return []

    def _next_decisions(self, scenario: int, reps: int) -> dict[str, int]:
        counts = {}
        if self._targets:
            counts["precision"] = next_check(reps)
        if self._race and racing.contests(self._manifest, scenario):
            counts["race"] = racing.next_count(reps, self._is_vectorized)
        return counts

    def _is_finished(self, scenario: int) -> bool:
        reached = self._reached[scenario]
        if not reached:
            return False
        due = [
            kind for kind, count in self._next_decisions(scenario, reached - 1).items() if count == reached
        ]
        if self._targets and ("precision" in due or reached == self._cap):
            if is_precise(self._so_far, self._own_measures, scenario, self._targets):
                return True
            if reached == self._cap:
                self.imprecise.append(scenario)
        if "race" in due and reached < self._cap:
            self._stop_beaten(scenario, reached)
        return reached == self._cap

    def _stop_beaten(self, scenario: int, reached: int) -> None:
        manifest = self._manifest
        for estimator, points in racing.contests(manifest, scenario):
            for point in racing.beaten(self._so_far, scenario, estimator, points, self._cap):
                of_scenario = manifest.stopped.setdefault(manifest.scenarios[scenario].identity, {})
                of_scenario.setdefault(estimator, {})[point.id] = reached
