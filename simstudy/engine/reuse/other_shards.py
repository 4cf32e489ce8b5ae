"""Writes a shard's manifest so that it undoes nothing that another shard has found out or decided.

There are no locks. A shard notes its news before it writes the manifest, and reads the others' notes again
afterwards. So whichever writes last has seen all the news, or writes once more.
"""

import dataclasses
import json
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from simstudy.engine.fingerprint.parts import digest
from simstudy.engine.reuse.validity import Validity
from simstudy.store.ledgers import DECIDED, NO_ESTIMATOR, REFUTED, Note
from simstudy.store.manifest import Manifest
from simstudy.store.store import Store
from simstudy.study.errors import StudyError

# In the provenance of a run with stages: its cap, its targets and whether it is a race.
STOPPING_RULE = "stopping rule"


class Standing(Enum):
    CURRENT = auto()
    # Since this shard began, another has found that fits which this one relies on no longer hold.
    REFUTED = auto()
    # Since this shard began, a run of another design has written its manifest.
    REPLACED = auto()


def latest_manifest(store: Store) -> Manifest | None:
    with suppress(StudyError):  # a damaged design is replaced
        return store.read_manifest()
    return None


@dataclass(frozen=True)
class OtherShards:
    """``earlier`` is the folder's design when this run began. ``own_reps`` has this shard's replications of
    each scenario."""

    store: Store
    validity: Validity
    earlier: Manifest | None
    own_reps: Sequence[range]

    def tell_decisions(self, ours: Manifest, scenarios: Iterable[int]) -> None:
        """Note how far these scenarios go, and what a race has stopped in them."""
        if self.store.folder is None:
            return
        self.store.close_segment()  # whoever sees the decisions must see their fits
        design, new = _digest_of_design(ours), {}
        known = _decisions(design, self.store.notes.entries())
        for scenario in scenarios:
            identity = ours.scenarios[scenario].identity
            if known.get(identity) != (decision := [ours.reps[scenario], ours.stopped.get(identity)]):
                new[identity] = decision
        if new:
            self.store.notes.add([Note(NO_ESTIMATOR, design, 0, DECIDED, json.dumps([time.time(), new]))])

    def write_manifest(self, ours: Manifest) -> Standing:
        """``ours`` takes over what the other shards have decided about their scenarios."""
        design, written = _digest_of_design(ours), None
        while True:
            notes = Store(self.store.folder).notes.entries()
            if self._is_refuted(ours, notes):
                return Standing.REFUTED
            if (decisions := _decisions(design, notes)) == written:
                return Standing.CURRENT
            if self._is_replaced(ours, design):
                return Standing.REPLACED
            for index, scenario in enumerate(ours.scenarios):
                if scenario.identity in decisions and not self.own_reps[index]:
                    ours.reps[index], stopped = decisions[scenario.identity]
                    ours.stopped.pop(scenario.identity, None)
                    if stopped:
                        ours.stopped[scenario.identity] = stopped
            self.store.write_manifest(ours)
            written = decisions

    def _is_refuted(self, ours: Manifest, notes: Iterable[Note]) -> bool:
        """Its own sample has answered the notes that it knew of."""
        versions, known = set(map(ours.version, ours.estimators)), self.store.notes.entries()
        return any(x.kind == REFUTED and x[:3] in versions and x not in known for x in notes)

    def _is_replaced(self, ours: Manifest, design: str) -> bool:
        """By a run that began later, as when the study was edited and started again while this shard ran."""
        latest = latest_manifest(self.store)
        if latest is None or _start_of(latest) <= _start_of(ours):
            return False
        if self.earlier is not None and _start_of(latest) == _start_of(self.earlier):
            return False  # it was there before this shard began, so its machine's clock is ahead
        is_refuted = any(latest.version(name) in self.validity.refuted for name in latest.estimators)
        return not is_refuted and _digest_of_design(latest) != design


def _start_of(manifest: Manifest) -> str:
    return manifest.provenance.get("started", "")


def _decisions(design: str, notes: Iterable[Note]) -> dict[str, Any]:
    """The latest, by the scenario's identity."""
    told = [json.loads(note.text) for note in notes if note.kind == DECIDED and note.code == design]
    told.sort(key=lambda time_and_decisions: time_and_decisions[0])
    return {identity: decision for _, decisions in told for identity, decision in decisions.items()}


def _digest_of_design(manifest: Manifest) -> str:
    """The same for all shards of an array, whose CPUs may differ in the last digits of a true value."""
    if rule := manifest.provenance.get(STOPPING_RULE, ""):
        manifest = dataclasses.replace(manifest, reps=[], stopped={})
    rounded = json.loads(manifest.design_text(), parse_float=lambda text: f"{float(text):.8g}")
    return digest(json.dumps(rounded), rule)
