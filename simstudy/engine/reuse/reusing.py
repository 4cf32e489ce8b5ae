"""Before a run: settles which stored fits hold, and brings in those that hold under other names."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from simstudy.engine.execute.reads import digest_here
from simstudy.engine.reuse.adoption import Adopter, Adoption
from simstudy.engine.reuse.judging import Finding
from simstudy.engine.reuse.renaming import Renaming
from simstudy.engine.reuse.transfers import Rescorings, Transfer
from simstudy.store.chunk import Chunk
from simstudy.store.ledgers import KEPT, WRITTEN, Note
from simstudy.store.manifest import Manifest
from simstudy.study.notices import tell


@dataclass(frozen=True)
class Reuse:
    """``store_chunk`` stores a chunk as it is, and ``rescore`` has a backend work through chunks that need
    new scores. In a dry run there is no ``rescore``, and nothing is noted."""

    adopter: Adopter
    store_chunk: Callable[[Chunk], None]
    rescore: Callable[[Rescorings], None] | None

    def bring_in(self, keep: Collection[str], latest: Manifest | None, renaming: Renaming) -> None:
        for turn, transfers in enumerate(self.adopter.scored_otherwise()):
            if turn == 0:
                tell("Scoring the stored estimates again: the losses or the true values changed.")
            self._transfer(transfers)
        told = set()
        for adoption in self.adopter.renamed(renaming):
            old, new = adoption.version.estimator, adoption.estimator
            if new not in told:
                told.add(new)
                how = "under their new names" if old == new else f"which is now {new}"
                tell(f"Taking over the fits of {old}, {how}.")
            self._adopt(adoption)
        for adoption in self.adopter.kept(keep, latest):
            tell(adoption.note)
            self._adopt(adoption)
        if more := [name for name in self.adopter.could_keep_more() if name not in keep]:
            tell(
                f"Earlier code has made some of the missing fits of {', '.join(more)}. keep=True may adopt "
                "them too."
            )

    def _adopt(self, adoption: Adoption) -> None:
        validity, store = self.adopter.validity, self.adopter.store
        version, home = validity.manifest.version(adoption.estimator), self.adopter.judge.workload.home
        validity.causes.pop(adoption.estimator, None)
        if adoption.finding is Finding.FAILURES_CHANGED:
            validity.retried.add(adoption.estimator)
        elif adoption.finding is Finding.IRREPRODUCIBLE:
            validity.irreproducible.add(adoption.estimator)
        if self.rescore is not None:
            # First, so that no kill leaves adopted fits without their history.
            history = [x.text for x in store.notes.entries() if x[:3] == adoption.version and x.kind == KEPT]
            store.notes.add([Note(*version, KEPT, text) for text in [*history, adoption.note] if text])
            reads = [read for read in store.reads.entries() if read[:3] == adoption.version]
            for read in reads:
                now = WRITTEN if read.digest == WRITTEN else digest_here(home.located(read.path))
                if now is not None:
                    store.reads.add([read._replace(digest=now, **version._asdict())])
        self._transfer(adoption.transfers)

    def _transfer(self, transfers: list[Transfer]) -> None:
        manifest = self.adopter.validity.manifest
        unscored = []
        for transfer in transfers:
            if self.rescore is not None and transfer.needs_scoring(manifest):
                unscored.append(transfer)
            else:
                series = manifest.series(transfer.cell.scenario, transfer.cell.estimator)
                self.store_chunk(transfer.prepared(manifest)._replace(series=series))
        if self.rescore is not None and unscored:
            self.rescore(Rescorings(unscored, manifest))
