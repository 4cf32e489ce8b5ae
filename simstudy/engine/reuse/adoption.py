"""Finds stored fits beyond the run's own series that can stand for missing ones."""

import datetime
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from simstudy.engine.reuse.judging import Finding, Judge
from simstudy.engine.reuse.missing import missing_batches
from simstudy.engine.reuse.renaming import Renaming
from simstudy.engine.reuse.sample import Budget
from simstudy.engine.reuse.stored import Cell, StoredFits
from simstudy.engine.reuse.transfers import Transfer, transfers_from
from simstudy.engine.reuse.validity import BUDGET, SAMPLE_SIZE, Validity, files_changed_since, share_of
from simstudy.engine.shards import Shard
from simstudy.engine.work import Batch
from simstudy.store.chunk import Version
from simstudy.store.ledgers import IRREPRODUCIBLE, KEPT
from simstudy.store.manifest import Manifest
from simstudy.store.store import Store
from simstudy.study.errors import StudyError, require_known
from simstudy.study.notices import tell

_KEEP_SAMPLE_SIZE = 5 * SAMPLE_SIZE
_KEEP_BUDGET = Budget(seconds=10, share=0.05)
_MOST_VERSIONS_TRIED = 4


def read_keep(given: Any, estimators: Collection[str]) -> list[str]:
    if given is None or isinstance(given, bool):
        return list(estimators) if given else []
    if not isinstance(given, str | list | tuple | set):
        raise StudyError(f"keep must be true, or a list of estimators, not {given!r}")
    names = [given] if isinstance(given, str) else list(given)
    require_known("estimator in keep:", names, estimators)
    return names


@dataclass(frozen=True)
class Adoption:
    """``transfers`` bring in the fits of ``version``. ``note`` is for the provenance, if the
    user vouched for them."""

    estimator: str
    version: Version
    transfers: list[Transfer]
    finding: Finding
    note: str = ""


@dataclass(frozen=True)
class Adopter:
    """``missing`` gives the batches that a scenario lacks at the time of the call."""

    store: Store
    validity: Validity
    judge: Judge
    shard: Shard
    missing: Callable[[int], list[Batch]]

    @property
    def _manifest(self) -> Manifest:
        return self.validity.manifest

    def scored_otherwise(self) -> Iterator[list[Transfer]]:
        """The fits that hold, but were scored with other losses or true values. Each list must be stored
        before the next is asked for."""
        stored = StoredFits(self.store, self._manifest)
        versions = [self._manifest.version(name) for name in self._manifest.estimators]
        rounds = [stored.cells_scored_otherwise(version, version.estimator) for version in versions]
        for turn in zip_longest(*rounds, fillvalue=[]):
            found = [self._transfers(version, cells) for version, cells in zip(versions, turn, strict=True)]
            if any(found):
                yield [transfer for transfers in found for transfer in transfers]

    def renamed(self, renaming: Renaming) -> Iterator[Adoption]:
        """The fits of the same code under other names. A stream follows the name of its estimator or step, so
        the sample refuses those of one that draws. Each adoption must be stored before the next is asked for.
        """
        stored = StoredFits(self.store, self._manifest)
        for name in self._manifest.estimators:
            for version in self._versions_under_other_names(stored, name):
                points, losses = renaming.new_names(version, name)
                if not points or files_changed_since(version, self.store, self.judge.workload.home):
                    continue
                for cells in stored.cells_renamed(version, name, points, losses):
                    if adoption := self._try(name, version, cells, is_vouched_for=False):
                        yield adoption

    def _versions_under_other_names(self, stored: StoredFits, name: str) -> list[Version]:
        """Its present version, which may hold renamed alternatives, and the newest generation of other code
        of it or of a dropped estimator. Those are of no use once its own code has given other numbers."""
        present, newest = self._manifest.version(name), dict[tuple[str, str], Version]()
        takes_rng = self.judge.workload.model.estimators[name].method.takes_rng
        for version in stored.versions() if present.generation == 0 else ():
            is_its_other_code = version.estimator == name and version.code != present.code
            is_dropped = version.estimator not in self._manifest.estimators
            if is_its_other_code or (is_dropped and not takes_rng):
                newest.setdefault(version[:2], version)
        return [present, *newest.values()]

    def kept(self, names: Collection[str], latest: Manifest | None) -> Iterator[Adoption]:
        """For ``keep``: the fits of earlier code, if a larger sample agrees. The latest run's come first.

        Each adoption must be stored before the next is asked for.
        """
        stored = StoredFits(self.store, self._manifest)
        for name in names:
            for version in self._earlier_versions(stored, name, latest):
                cells = [
                    self._trusting_scores(version, cell) for cell in stored.cells_by_label(version, name)
                ]
                if adoption := self._try(name, version, cells, is_vouched_for=True):
                    yield adoption

    def could_keep_more(self) -> list[str]:
        """The estimators whose fits were kept before, and of which earlier code has made some
        that are missing."""
        stored, were_kept = StoredFits(self.store, self._manifest), self.store.versions_noted(KEPT)
        return [
            name
            for name in self._manifest.estimators
            if self._manifest.version(name) in were_kept
            and any(
                self._transfers(version, stored.cells_by_label(version, name))
                for version in self._earlier_versions(stored, name, None)
            )
        ]

    def _earlier_versions(self, stored: StoredFits, name: str, latest: Manifest | None) -> list[Version]:
        """An estimator that the store does not know may have been renamed as well."""
        versions = [version for version in stored.versions() if version.estimator == name]
        if latest is not None and name in latest.estimators:
            versions.sort(key=lambda version: version != latest.version(name))
        dropped = [
            version for version in stored.versions() if version.estimator not in self._manifest.estimators
        ]
        return [x for x in versions or dropped if x not in self.validity.refuted][:_MOST_VERSIONS_TRIED]

    def _try(self, name: str, version: Version, cells: list[Cell], is_vouched_for: bool) -> Adoption | None:
        if not (transfers := self._transfers(version, cells)):
            return None
        size, budget = (_KEEP_SAMPLE_SIZE, _KEEP_BUDGET) if is_vouched_for else (SAMPLE_SIZE, BUDGET)
        offered = list(dict.fromkeys(transfer.cell for transfer in transfers))
        sample = self.judge.sampler.for_rerun(offered, math.ceil(size / self.shard.count), lambda _: True)
        irreproducible = [name] if self._is_irreproducible(version) else []
        (finding,) = self.judge.findings(
            {name: sample}, share_of(budget, self.shard), irreproducible
        ).values()
        if finding is Finding.CHANGED:
            if is_vouched_for:
                tell(f"Not keeping earlier fits of {name}: a sample of them came out differently.")
            return None
        if irreproducible:
            finding = Finding.IRREPRODUCIBLE
        if not is_vouched_for:
            return Adoption(name, version, transfers, finding)
        verdict = "showed no clear change" if finding is Finding.IRREPRODUCIBLE else "agreed"
        note = (
            f"On {datetime.date.today()}, fits of {name} made by earlier code were kept, after a sample "
            f"of {len(sample.pairs):,} of them {verdict}."
        )
        return Adoption(name, version, transfers, finding, note)

    def _transfers(self, version: Version, cells: list[Cell]) -> list[Transfer]:
        """The chunks that hold missing fits, and whose scores are valid or can be made anew."""
        model, transfers = self.judge.workload.model, list[Transfer]()
        lost = self._losses_needing_the_fit(version)
        has_lost_truth = model.truth_of_data is not None and self._is_irreproducible(version)
        for cell in cells:
            if lost <= cell.valid_losses:
                found = list(transfers_from(cell, self._missing_in(cell)))
                if not (has_lost_truth and any(transfer.needs_scoring(self._manifest) for transfer in found)):
                    transfers += found
        return transfers

    def _missing_in(self, cell: Cell) -> list[Batch]:
        """A trial run with few replications keeps the others too."""
        beyond = range(self._manifest.reps[cell.scenario], cell.reps)
        if not beyond or self.shard.count > 1:
            return self.missing(cell.scenario)
        model = self.judge.workload.model
        return self.missing(cell.scenario) + missing_batches(
            model, self._manifest, self.store, cell.scenario, beyond, None
        )

    def _losses_needing_the_fit(self, version: Version) -> frozenset[str]:
        """Those that take the model; and, if the fits cannot be reproduced, the data or a step."""
        is_irreproducible = self._is_irreproducible(version)
        return frozenset(
            name
            for name, loss in self.judge.workload.model.losses.items()
            if "model" in loss.of_the_fit or (is_irreproducible and (loss.takes_data or loss.steps))
        )

    def _trusting_scores(self, version: Version, cell: Cell) -> Cell:
        """Scores that cannot be made anew are kept with their fits, so the sample compares them too."""
        scored = {name for chunk in cell.chunks for name in chunk.layout.scores}
        return replace(
            cell, valid_losses=cell.valid_losses | (self._losses_needing_the_fit(version) & scored)
        )

    def _is_irreproducible(self, version: Version) -> bool:
        is_current = version.estimator in self._manifest.estimators and version == self._manifest.version(
            version.estimator
        )
        was_just_found = is_current and version.estimator in self.validity.irreproducible
        return was_just_found or version in self.store.versions_noted(IRREPRODUCIBLE)
