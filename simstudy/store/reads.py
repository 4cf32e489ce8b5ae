"""The files that stored fits have read: one ledger a run, with a line of JSON for each estimator and file."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from simstudy.store.chunk import unscored
from simstudy.store.files import writing_to
from simstudy.store.manifest import Manifest
from simstudy.store.segment import unique_name

# In place of a digest: the study wrote the file, so it is no input.
WRITTEN = "written"


class Read(NamedTuple):
    """``path`` is as the code gave it, and ``digest`` is the SHA-256 of what the file held."""

    estimator: str
    path: str
    digest: str
    is_local: bool = False  # whether the driver had the file too


class ReadLedger:
    """``root`` is the store's folder. Without one nothing is kept."""

    def __init__(self, root: Path | None) -> None:
        self._root = root
        self._name = f"{unique_name()}.reads"
        self._written: set[Read] = set()

    def add(self, reads: Iterable[Read], manifest: Manifest) -> None:
        new = sorted(set(reads) - self._written)
        if self._root is None or not new:
            return
        with writing_to(self._root.parent), (self._root / self._name).open("a", encoding="utf-8") as file:
            for name, path, digest, _ in new:
                entry = manifest.estimators[name]
                print(
                    json.dumps(
                        [name, unscored(entry.code), entry.generation, path, digest, Path(path).exists()]
                    ),
                    file=file,
                )
            file.flush()
            os.fsync(file.fileno())
        self._written.update(new)

    def by_generation(self, manifest: Manifest) -> dict[tuple[str, int], set[Read]]:
        """What each generation of the manifest's estimators has read, in any run."""
        found = defaultdict(set)
        for ledger in self._root.glob("*.reads") if self._root else ():
            for line in ledger.read_bytes().splitlines():
                with suppress(ValueError):  # torn by a kill, before the fits that it belongs to were stored
                    name, code, generation, path, digest, is_local = json.loads(line)
                    if name in manifest.estimators and code == unscored(manifest.estimators[name].code):
                        found[name, generation].add(Read(name, path, digest, is_local))
        return dict(found)
