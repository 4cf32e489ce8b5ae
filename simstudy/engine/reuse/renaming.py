"""Recognises stored fits after their estimator, a step, an alternative or a tuning parameter is renamed.

Those names are part of the digests and ids under which fits are stored. So a run also notes, for each id, a
digest that leaves them out.
"""

import json
from collections import defaultdict
from typing import NamedTuple

from simstudy.engine.fingerprint.parts import digest
from simstudy.engine.plan import Plan
from simstudy.store.chunk import Version
from simstudy.store.ledgers import UNNAMED, Note
from simstudy.store.manifest import Manifest
from simstudy.store.store import Store


class NewNames(NamedTuple):
    """What a stored version's ids of points, and digests of losses, have become."""

    points: dict[str, str]
    losses: dict[str, str]


class Renaming:
    def __init__(self, plan: Plan, store: Store) -> None:
        self._plan, self._store = plan, store
        self._present: dict[str, dict[str, str]] = {}
        self._noted: dict[Version, dict[str, str]] = defaultdict(dict)
        for note in store.notes.entries():
            if note.kind == UNNAMED:
                self._noted[Version(*note[:3])] |= json.loads(note.text)

    def new_names(self, version: Version, estimator: str) -> NewNames:
        """For the version's fits to serve as the present ones of ``estimator``."""
        entry = self._plan.workload.manifest.estimators[estimator]
        ids, has_same_code = {point.id for grid in entry.grids for point in grid}, version.code == entry.code
        points, losses = {}, {}
        noted = self._noted.get(version, {})
        present = {unnamed: name for name, unnamed in self._unnamed(estimator).items()} if noted else {}
        for old, unnamed in noted.items():
            new = present.get(unnamed)
            if new is None or (has_same_code and (old in ids or old == new)):
                continue
            if new in ids:
                points[old] = new
            else:
                losses[old] = new
        if has_same_code and (version.estimator != estimator or losses):
            points |= {point: point for point in ids}
        return NewNames(points, losses)

    def note(self, manifest: Manifest) -> None:
        """Add what the store does not know yet of the present design."""
        notes = []
        for estimator in manifest.estimators if self._store.folder else ():
            version = manifest.version(estimator)
            if new := {x: y for x, y in self._unnamed(estimator).items() if x not in self._noted[version]}:
                notes.append(Note(*version, UNNAMED, json.dumps(new)))
        self._store.notes.add(notes)

    def _unnamed(self, estimator: str) -> dict[str, str]:
        """By the id of each point, and by the digest of each loss whose scores could not be made anew."""
        if estimator not in self._present:
            fingerprint, model = self._plan.fingerprint, self._plan.workload.model
            inputs = self._plan.declared_inputs[estimator]
            points = fingerprint.unnamed_points(estimator)
            self._present[estimator] = {point: digest(x, inputs) for point, x in points.items()} | {
                fingerprint.losses[name].digest: fingerprint.unnamed_loss(name)
                for name, loss in model.losses.items()
                if "model" in loss.of_the_fit
            }
        return self._present[estimator]
