"""The chunks of a folder, or of a run that writes nothing."""

import json
import math
import os
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from simstudy.store.chunk import Chunk, Series, Span, Version
from simstudy.store.files import read_whole, remove_file, write_atomically, writing_to
from simstudy.store.formats import FORMAT
from simstudy.store.ledgers import Ledger, Note, Read, Withdrawal
from simstudy.store.manifest import Manifest
from simstudy.store.segment import SegmentWriter, is_sound, scan, unique_name
from simstudy.study.errors import StudyError

# A process on another machine counts as alive for this long after it last touched its marker.
_MARKER_SECONDS = 300
_WRITING_SECONDS = 10


class Store:
    """``folder`` is the run's folder. Without one, chunks stay in memory. ``added`` has this run's."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self.damaged = 0
        self.segments: list[Path] = []
        self.reads = Ledger(folder and self.root, "reads", Read)
        self.notes = Ledger(folder and self.root, "notes", Note)
        self.withdrawn = 0
        self._withdrawals = Ledger(folder and self.root, "withdrawn", Withdrawal)
        self.added: list[Chunk] = []
        self._chunks: dict[Series, list[Chunk]] = defaultdict(list)
        self._unverified: set[Series] = set()
        self._writer: SegmentWriter | None = None
        self._marker: Path | None = None

    @property
    def root(self) -> Path:
        assert self.folder is not None
        return self.folder / "store"

    def read_index(self) -> "Store":
        """Find the chunks that are on disk now."""
        if self.folder is None:
            return self
        self._format()
        self.segments = sorted(self.root.glob("[!.]*.chunks"))  # not the ._NAME that macOS may add
        valid_until: dict[tuple[str, str], int] = {}
        for segment, offset, estimator in self._withdrawals.entries():
            valid_until[segment, estimator] = min(offset, valid_until.get((segment, estimator), offset))
        for path in self.segments:
            for chunk in scan(path):
                if chunk is None:
                    self.damaged += 1
                elif _offset(chunk) >= valid_until.get((path.name, chunk.series.estimator), math.inf):
                    self.withdrawn += chunk.fits
                else:
                    self._chunks[chunk.series].append(chunk)
        self._unverified = set(self._chunks)
        return self

    def _format(self) -> int | None:
        if (found := _text_of(path := self.root / "format")) is None:
            return None
        if (found := found.strip()) not in map(str, range(1, FORMAT + 1)):
            raise StudyError(
                f"{path} says format {found!r}, but this simstudy reads up to {FORMAT}; is it a newer "
                "release's?"
            )
        return int(found)

    def versions_noted(self, *kinds: str) -> set[Version]:
        return {Version(*note[:3]) for note in self.notes.entries() if note.kind in kinds}

    def all_series(self) -> list[Series]:
        """In the order in which each was first stored."""
        return list(self._chunks)

    def chunks(self, series: Series) -> list[Chunk]:
        """The sound chunks of a series, oldest first."""
        if series in self._unverified:
            self._unverified.remove(series)
            sound = [chunk for chunk in self._chunks[series] if is_sound(chunk)]
            self.damaged += len(self._chunks[series]) - len(sound)
            self._chunks[series] = sound
        return self._chunks.get(series, [])

    def add(self, chunk: Chunk) -> None:
        if self.folder is not None:
            with writing_to(self.folder):
                self._writer = self._writer or SegmentWriter(self.root)
                chunk = self._writer.append(chunk)
        self._chunks[chunk.series].append(chunk)
        self.added.append(chunk)

    def withdraw(self, estimators: Collection[str], since: int = 0) -> None:
        """Disown these estimators' chunks, among ``added`` from the position ``since`` on."""
        chunks = [chunk for chunk in self.added[since:] if chunk.series.estimator in estimators]
        if chunks and isinstance(first := chunks[0].payload, Span):
            self._withdrawals.add(Withdrawal(first.path.name, first.offset, name) for name in estimators)
        gone = set(map(id, chunks))
        for series in {chunk.series for chunk in chunks}:
            self._chunks[series] = [chunk for chunk in self._chunks[series] if id(chunk) not in gone]

    def suppose(self, chunk: Chunk) -> None:
        """Count a chunk as stored, without writing it."""
        self._chunks[chunk.series].append(chunk)

    def read_manifest(self) -> Manifest | None:
        """The latest run's design."""
        if self.folder is None:
            return None
        try:
            text = _text_of(path := self.root / "design.json")
            return None if text is None else Manifest.from_json(text)
        except (ValueError, KeyError, TypeError):
            raise StudyError(f"{path} is damaged. Run the study again: it reuses what is stored") from None

    def write_manifest(self, manifest: Manifest) -> None:
        if self.folder is not None:
            with writing_to(self.folder):
                write_atomically(self.root / "design.json", manifest.to_json().encode())

    def agreed_number(self, name: str, propose: Callable[[], int]) -> int:
        """The number that the first run proposed under this name; 0 if it was killed as it wrote it."""
        if not (path := self.root / name).exists():
            number = propose()
            with writing_to(self.root), suppress(FileExistsError), path.open("x") as file:
                file.write(str(number))
        deadline = time.monotonic() + _WRITING_SECONDS
        while not (text := _text_of(path)) and time.monotonic() < deadline:
            time.sleep(0.1)
        return int(text) if text and text.isdecimal() else 0

    @contextmanager
    def opened_for(self, purpose: str) -> Iterator["Store"]:
        """Open for a ``"run"``, which any number may do at once, or to ``"clean"``, which must be alone."""
        if self.folder is None:
            yield self
            return
        self._marker = self.root / f"{unique_name()}.{purpose}"
        try:
            with writing_to(self.folder):
                self.root.mkdir(parents=True, exist_ok=True)
                if self._format() != FORMAT:
                    write_atomically(self.root / "format", f"{FORMAT}\n".encode())
                me = [socket.gethostname(), os.getpid(), psutil.Process().create_time()]
                write_atomically(self._marker, json.dumps(me).encode())
            # Each side announces itself before it looks, so at least one of the two sees the other.
            for rival in ("run", "clean") if purpose == "clean" else ("clean",):
                if self.is_open_for(rival):
                    raise StudyError(f"a {rival} is at work in {self.folder}; wait for it to end")
            yield self.read_index()
        finally:
            with writing_to(self.folder):
                self.close_segment()
                remove_file(self._marker)

    def close_segment(self) -> None:
        if self._writer is not None:
            writer, self._writer = self._writer, None
            writer.close()

    def stay_open(self) -> None:
        if self._marker is not None:
            with writing_to(self.root):
                self._marker.touch()

    def is_open_for(self, purpose: str) -> bool:
        """Whether another living process has the store open."""
        return any(_is_alive(marker) for marker in self.root.glob(f"*.{purpose}") if marker != self._marker)


def _text_of(path: Path) -> str | None:
    try:
        return read_whole(path).decode()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise StudyError(f"cannot read {path}: {error.strerror or error}") from None


def _offset(chunk: Chunk) -> int:
    assert isinstance(chunk.payload, Span)
    return chunk.payload.offset


def _is_alive(marker: Path) -> bool:
    try:
        host, pid, started = json.loads(read_whole(marker))
        if host != socket.gethostname():
            return time.time() - marker.stat().st_mtime < _MARKER_SECONDS
        process = psutil.Process(pid)
        return abs(process.create_time() - started) < 2 and process.status() != psutil.STATUS_ZOMBIE
    except (FileNotFoundError, ValueError, psutil.Error):
        return False


def store_of_run(folder: str | os.PathLike[str]) -> Store:
    store = Store(Path(folder).expanduser().absolute())
    if not (store.root / "design.json").exists():
        raise StudyError(f"{folder} is not the folder of a run: it has no store/design.json")
    return store


def open_run(folder: str | os.PathLike[str]) -> tuple[Manifest, Store]:
    store = store_of_run(folder).read_index()
    manifest = store.read_manifest()
    assert manifest is not None
    return manifest, store
