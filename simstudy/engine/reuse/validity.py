"""Settles which generation of each estimator's stored fits still holds."""

import dataclasses
import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from simstudy.engine.execute.reads import digest_here
from simstudy.engine.fingerprint.home import Home
from simstudy.engine.reuse import agreement
from simstudy.engine.reuse.judging import Finding, Judge
from simstudy.engine.reuse.loss_generations import digest_of_loss, loss_versions
from simstudy.engine.reuse.sample import Budget, Pair
from simstudy.engine.reuse.stored import Cell, Fit, StoredFits
from simstudy.engine.shards import Shard
from simstudy.store.chunk import TIMEOUT, Version
from simstudy.store.ledgers import IRREPRODUCIBLE, REFUTED, WRITTEN, Note, Read
from simstudy.store.manifest import Manifest
from simstudy.store.store import Store
from simstudy.study.notices import some_of

# A change to a tenth of the fits escapes this many in one rerun of 500.
SAMPLE_SIZE = 60
BUDGET = Budget(seconds=1.5, share=0.02)
_MOST_SUSPECTS = 3
_DIFFERS = (
    "the code is the same, but stored fits came out differently when they were made again. Has a file, an "
    "environment variable or a library changed?"
)


@dataclass
class Validity:
    """``manifest`` has the generations that hold. ``causes`` says why an estimator needs a new one, and
    ``refuted`` has the versions that a sample has ruled out, each with a note of a fit that differed. The
    failed fits of ``retried`` are to be made again."""

    manifest: Manifest
    causes: dict[str, str] = field(default_factory=dict)
    refuted: dict[Version, Note] = field(default_factory=dict)
    retried: set[str] = field(default_factory=set)
    irreproducible: set[str] = field(default_factory=set)

    def carried_to(self, manifest: Manifest) -> "Validity":
        """For other scenarios of the same estimators."""
        settled = self.manifest.estimators
        entries = {
            name: entry._replace(generation=settled[name].generation, losses=settled[name].losses)
            for name, entry in manifest.estimators.items()
        }
        return Validity(
            dataclasses.replace(manifest, estimators=entries), refuted=self.refuted, retried=self.retried
        )


def settle(manifest: Manifest, store: Store, judge: Judge, shard: Shard) -> Validity:
    """Each estimator gets the newest generation that read the files as they are now, and whose sample agrees.
    If there is none, it starts a new one."""
    changed_files = _changed_files(manifest, store, judge.workload.home)
    manifest = _with_losses_settled(manifest, changed_files)
    stored, validity = StoredFits(store, manifest), Validity(manifest)
    known: dict[str, list[Version]] = {name: [] for name in manifest.estimators}
    # A generation's number stays taken when its fits have been cleaned away.
    for version in sorted({*stored.versions(), *changed_files}, key=lambda version: -version.generation):
        if version.estimator in known and version.code == manifest.estimators[version.estimator].code:
            known[version.estimator].append(version)
    possible = {name: [x for x in versions if not changed_files.get(x)] for name, versions in known.items()}
    chosen = _newest_that_agree(possible, stored, store, judge, shard, validity)
    entries = {}
    for name, entry in manifest.estimators.items():
        generation = 0
        if name in chosen:
            generation = chosen[name].generation
        elif possible[name] and _can_go_on(possible[name], stored, validity):
            generation = possible[name][0].generation
        elif known[name]:
            newest = known[name][0]
            generation = newest.generation + 1
            files = [judge.workload.home.located(path) for path in changed_files.get(newest, [])]
            validity.causes[name] = f"{some_of(files)} changed." if files else _DIFFERS
        entries[name] = entry._replace(generation=generation)
    validity.manifest = dataclasses.replace(manifest, estimators=entries)
    return validity


def _with_losses_settled(manifest: Manifest, changed_files: Mapping[Version, list[str]]) -> Manifest:
    digests = []
    for loss in loss_versions(manifest).values():
        known = [version for version in changed_files if version[:2] == loss[:2]]
        unused = max((version.generation + 1 for version in known), default=0)
        generation = max((x.generation for x in known if not changed_files[x]), default=unused)
        digests.append(digest_of_loss(loss._replace(generation=generation)))
    entries = {name: entry._replace(losses=tuple(digests)) for name, entry in manifest.estimators.items()}
    return dataclasses.replace(manifest, estimators=entries)


def _can_go_on(possible: Sequence[Version], stored: StoredFits, validity: Validity) -> bool:
    """With the newest generation, which has no fits to sample. If an older one has been refuted, it must have
    none at all, as when another shard has only just begun it."""
    return validity.refuted.keys().isdisjoint(possible) or possible[0] not in stored.versions()


def share_of(budget: Budget, shard: Shard) -> Budget:
    return Budget(budget.seconds / shard.count, budget.share / shard.count)


def _newest_that_agree(
    possible: dict[str, list[Version]],
    stored: StoredFits,
    store: Store,
    judge: Judge,
    shard: Shard,
    validity: Validity,
) -> dict[str, Version]:
    irreproducible = store.versions_noted(IRREPRODUCIBLE)
    budget = share_of(BUDGET, shard)
    size = math.ceil(SAMPLE_SIZE / shard.count)
    waiting = {
        name: [(version, cells) for version in versions if (cells := stored.cells(version, name))]
        for name, versions in possible.items()
    }
    chosen: dict[str, Version] = {}
    while tried := {name: rest.pop(0) for name, rest in waiting.items() if rest and name not in chosen}:
        samples = {
            name: judge.sampler.for_rerun(cells, size, shard.owns, _suspects(version, cells, store, validity))
            for name, (version, cells) in tried.items()
        }
        versions = {name: version for name, (version, _) in tried.items()}
        excused = {name for name, version in versions.items() if version in irreproducible}
        for name, finding in judge.findings(samples, budget, excused).items():
            if finding is Finding.CHANGED:
                validity.refuted[versions[name]] = _refutation(versions[name], samples[name].pairs)
                continue
            chosen[name] = versions[name]
            if finding is Finding.FAILURES_CHANGED:
                validity.retried.add(name)
            elif finding is Finding.IRREPRODUCIBLE:
                validity.irreproducible.add(name)
    return chosen


def _refutation(version: Version, pairs: Sequence[Pair]) -> Note:
    differing = [x.stored for x in pairs if agreement.differs(x) and not agreement.failure_has_changed(x)]
    fits = [[x.chunk.series.seed, x.chunk.series.scenario, x.point_id, x.rep] for x in differing[:1]]
    return Note(*version, REFUTED, json.dumps(fits))


def _suspects(version: Version, cells: Sequence[Cell], store: Store, validity: Validity) -> list[Fit]:
    """The latest fits that other runs have seen to differ. A change that one sample has met by luck is then
    met by all, and so by every shard."""
    notes = [note for note in store.notes.entries() if note.kind == REFUTED and note[:3] == version]
    by_scenario = {cell.chunks[0].series.scenario: cell for cell in cells} if notes else {}
    found = []
    for seed, scenario, point, rep in (fit for note in notes for fit in json.loads(note.text)):
        cell = by_scenario.get(scenario)
        if cell and seed == validity.manifest.seed and point in cell.positions and rep < cell.reps:
            found.append(cell.latest(point, rep))
    return [fit for fit in found if fit is not None and fit.status < TIMEOUT][-_MOST_SUSPECTS:]


def files_changed_since(version: Version, store: Store, home: Home) -> list[str]:
    reads = [read for read in store.reads.entries() if read[:3] == version]
    return _changed_among(reads, lambda path: digest_here(home.located(path)))


def _changed_files(manifest: Manifest, store: Store, home: Home) -> dict[Version, list[str]]:
    """For each generation, of an estimator or of a loss, that has read any."""
    digest_now = cache(lambda path: digest_here(home.located(path)))
    present = {
        x[:2] for x in [*map(manifest.version, manifest.estimators), *loss_versions(manifest).values()]
    }
    reads = defaultdict(list)
    for read in store.reads.entries():
        if read[:2] in present:
            reads[Version(*read[:3])].append(read)
    return {version: _changed_among(own, digest_now) for version, own in reads.items()}


def _changed_among(reads: Sequence[Read], digest_now: Callable[[str], str | None]) -> list[str]:
    """A file that only the workers have is left to the sample."""
    written = {read.path for read in reads if read.digest == WRITTEN}
    inputs = [read for read in reads if read.path not in written and (read.is_local or digest_now(read.path))]
    return sorted({read.path for read in inputs if digest_now(read.path) != read.digest})
