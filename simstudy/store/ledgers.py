"""What runs have learnt about stored fits. Each run appends lines of JSON to files of its own."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from simstudy.store.files import writing_to
from simstudy.store.segment import unique_name

# In place of a digest: the study wrote the file, so it is no input.
WRITTEN = "written"
# The kinds of a Note. The last two are told to the reader of the results.
VERIFIED, IRREPRODUCIBLE, KEPT = "verified", "irreproducible", "kept"
# The text of these is JSON, which later runs read.
UNNAMED, REFUTED, DECIDED = "unnamed", "refuted", "decided"
# In place of an estimator: the entry is about a loss, or about a whole design.
NO_ESTIMATOR = ""


class Read(NamedTuple):
    """A file that an estimator's fits read, with the SHA-256 of what it held."""

    estimator: str
    code: str
    generation: int
    path: str
    digest: str
    is_local: bool = False  # whether the driver had the file too


class Note(NamedTuple):
    estimator: str
    code: str
    generation: int
    kind: str
    text: str = ""


class Withdrawal(NamedTuple):
    """An estimator's chunks in a segment, from this byte on, were found to be invalid by the
    run that made them."""

    segment: str
    offset: int
    estimator: str


Entry = TypeVar("Entry", Read, Note, Withdrawal)


class Ledger(Generic[Entry]):
    """The entries of all runs in the store's folder ``root``. Without one, they stay in memory."""

    def __init__(self, root: Path | None, suffix: str, kind: type[Entry]) -> None:
        self._root, self._suffix = root, suffix
        self._kind: type[Entry] = kind
        self._name = f"{unique_name()}.{suffix}"
        self._entries: dict[Entry, None] | None = None

    def entries(self) -> Iterable[Entry]:
        """Oldest first."""
        if self._entries is None:
            self._entries = {}
            for path in sorted(self._root.glob(f"*.{self._suffix}")) if self._root else ():
                for line in path.read_bytes().splitlines():
                    with suppress(ValueError):  # torn by a kill
                        fields: list[Any] = json.loads(line)
                        self._entries[self._kind(*fields)] = None
        return self._entries.keys()

    def add(self, entries: Iterable[Entry]) -> None:
        known = self.entries()
        new = [entry for entry in dict.fromkeys(entries) if entry not in known]
        assert self._entries is not None
        self._entries.update(dict.fromkeys(new))
        if new and self._root is not None:
            with writing_to(self._root.parent), (self._root / self._name).open("a", encoding="utf-8") as file:
                file.writelines(f"{json.dumps(entry)}\n" for entry in new)
                file.flush()
                os.fsync(file.fileno())
