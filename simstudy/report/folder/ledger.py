"""The record of the files that simstudy wrote in a folder. It keeps users' edits safe, and finds old output.

The record is a log that is only appended to, so that runs which share a folder lose none of each other's
entries. ``docs/store.md`` describes its lines.
"""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from simstudy.store.files import file_digest, remove_file, write_atomically, writing_to


class Ledger:
    """Writes and removes the generated files of a folder, but never one that the user has edited.

    Attributes
    ----------
    files
        The digest of each file that shows the current results, by its path from the folder.
    grids
        The request behind each file in ``plots/data``, so that it can be made again from later results.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, str] = {}
        self.grids: dict[str, dict[str, Any]] = {}
        self._sections: dict[str, dict[str, Any]] = {"file": self.files, "grid": self.grids, "shown": {}}
        # Of all that was ever written here. A file with any other digest has been edited.
        self._digests: set[str] = set()
        self._path = folder / "store" / "generated"
        self._read()

    @property
    def results(self) -> str | None:
        """The digest of the results that the files show."""
        return self._sections["shown"].get("results")

    def set_results(self, digest: str | None) -> None:
        self._record("shown", "results", digest)

    def origin_of(self, script: str) -> str | None:
        """The digest of all that a script's images were last drawn from."""
        return self._sections["shown"].get(script)

    def set_origin(self, script: str, digest: str | None) -> None:
        self._record("shown", script, digest)

    def set_grid(self, name: str, request: dict[str, Any] | None) -> None:
        self._record("grid", name, request)

    def write(self, name: str, content: str | bytes) -> str:
        """Write a file and return its name. If the user has edited it, ours becomes ``NAME.new.SUFFIX``."""
        data = content.encode() if isinstance(content, str) else content
        digest, path = hashlib.sha256(data).hexdigest(), self.folder / name
        if name not in self.files:
            # Windows and macOS take these for the same file, so to remove them later would remove this one.
            self.remove(other for other in self.files if other.lower() == name.lower())
        with writing_to(self.folder):
            while (present := _digest_of(path)) not in (None, digest) and present not in self._digests:
                path = path.with_suffix(f".new{path.suffix}")
            written = path.relative_to(self.folder).as_posix()
            self._record("file", written, digest)  # first, or a kill would leave our file looking edited
            if present != digest:
                path.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(path, data)
        return written

    def holds(self, name: str) -> bool:
        """Whether the file is as it was last written."""
        return name in self.files and _digest_of(self.folder / name) == self.files[name]

    def remove(self, names: Iterable[str]) -> None:
        """Remove files. One that the user has edited stays, and becomes theirs."""
        with writing_to(self.folder):
            for name in list(names):
                path = self.folder / name
                if path.resolve().is_relative_to(self.folder.resolve()) and _digest_of(path) in self._digests:
                    remove_file(path)
                self._record("file", name, None)

    def _read(self) -> None:
        for line in self._path.read_bytes().splitlines() if self._path.exists() else []:
            if line.isalnum():  # the first release wrote bare digests
                self._digests.add(line.decode())
                continue
            try:
                self._apply(*json.loads(line))
            except ValueError:
                continue  # a kill cut this line short
        # The first release kept the rest in a file of its own.
        if (earlier := self._path.with_name("outputs.json")).exists():
            record = json.loads(earlier.read_bytes())
            for name, digest in record["files"].items():
                self._record("file", name, digest)
            for name, request in record["grids"].items():
                self.set_grid(name, request)
            self.set_results(record["stamp"])
            with writing_to(self.folder):
                earlier.unlink(missing_ok=True)

    def _record(self, section: str, name: str, value: Any) -> None:
        if self._sections[section].get(name) == value:
            return
        with writing_to(self.folder):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as log:
                # The line break comes first, to end any line that a kill cut short.
                log.write(b"\n" + json.dumps([section, name, value]).encode())
        self._apply(section, name, value)

    def _apply(self, section: str, name: str, value: Any) -> None:
        if value is None:
            self._sections[section].pop(name, None)
            return
        self._sections[section][name] = value
        if section == "file":
            self._digests.add(value)


def _digest_of(path: Path) -> str | None:
    return file_digest(path) if path.exists() else None
