"""Notices the files that a study's code reads as it runs, through Python's audit events."""

import os
import re
import stat
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from simstudy.engine.fingerprint.home import Home
from simstudy.engine.fingerprint.libraries import is_users_path
from simstudy.engine.work import FileRead, Reader
from simstudy.store.files import file_digest
from simstudy.store.ledgers import WRITTEN

_COMMANDS = ("subprocess.Popen", "os.system")
_EVENTS = {"open", "os.rename", "sqlite3.connect", "ctypes.dlopen", *_COMMANDS}
# These open code, which the fingerprint follows, comments aside; or Numba's cache of it.
_CODE_READERS = ("importlib._bootstrap", "_frozen_importlib", "tokenize", "linecache", "numba.")
# These differ between the machines of a cluster.
_SYSTEM = (
    *("/proc/", "/sys/", "/etc/", "/bin/", "/lib/", "/lib64/", "/usr/bin/", "/usr/lib", "/usr/share/"),
    *("/System/Library/", "/private/etc/", os.environ.get("SYSTEMROOT", "C:\\Windows") + "\\"),
)
_watching: list["ReadWatch"] = []


def digest_here(path: str) -> str | None:
    """None if this machine cannot read it."""
    try:
        return file_digest(Path(path))
    except OSError:
        return None


class ReadWatch:
    """A file is the study's own, and no input, if Python writes it, or if it changes before a task has ended
    with it unchanged. An input that changes otherwise has been edited, and is reported again."""

    def __init__(self, parts: Mapping[Reader, frozenset[str]], home: Home) -> None:
        self._parts, self._home = parts, home
        self._began, self._folder = time.time_ns(), Path.cwd()
        self._bystanders = {thread.ident for thread in threading.enumerate()} - {threading.get_ident()}
        self._seen: set[tuple[Reader, str, int]] = set()
        self._new: dict[tuple[str, int], list[Reader]] = {}
        self._inputs: dict[str, tuple[int, str | None]] = {}
        self._databases: set[str] = set()
        self._written: set[str] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        _add_hook()
        _watching.append(self)
        try:
            yield
        finally:
            _watching.remove(self)

    def take(self) -> list[FileRead]:
        """The news since the last call. Hashing waits until here, so that it is on no fit's clock."""
        # SQLite writes without an event.
        changed = {path for path in self._databases if self._is_of_this_run(_modified(path))}
        reads = [FileRead(x, path, WRITTEN) for path in self._written | changed for x in self._parts]
        for (path, modified), readers in self._new.items():
            if _modified(path) == modified:
                if path not in self._inputs or self._inputs[path][0] != modified:
                    self._inputs[path] = modified, digest_here(path)
                if digest := self._inputs[path][1]:
                    reads += [FileRead(reader, path, digest) for reader in readers]
        self._new, self._written = {}, set()
        return [read._replace(path=self._home.portable(read.path)) for read in reads]

    def note(self, event: str, path: str, is_write: bool) -> None:
        if path.startswith(_SYSTEM) or (modified := _modified(path)) is None:
            return
        if (folder := Path.cwd()) != self._folder:
            path = str(folder / path)
        if path not in self._inputs and (self._is_of_this_run(modified) or not is_users_path(path)):
            return
        if is_write:
            self._written.add(path)
            return
        if event == "sqlite3.connect":
            self._databases.add(path)
        for reader in self._readers():
            if (reader, path, modified) not in self._seen:
                self._seen.add((reader, path, modified))
                self._new.setdefault((path, modified), []).append(reader)

    def _is_of_this_run(self, modified: int | None) -> bool:
        return modified is not None and self._began <= modified <= time.time_ns()

    def _readers(self) -> list[Reader]:
        """Whoever uses a function now on the stack, as a cached loader reads for all its callers."""
        functions, frame = set(), sys._getframe().f_back
        while frame is not None:
            functions.add(f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}")
            frame = frame.f_back
        users = [reader for reader, parts in self._parts.items() if not functions.isdisjoint(parts)]
        return users or ([] if threading.get_ident() in self._bystanders else list(self._parts))


def _modified(path: str) -> int | None:
    with suppress(OSError, ValueError):
        if stat.S_ISREG((found := Path(path).stat()).st_mode):
            return found.st_mtime_ns
    return None


def _paths(event: str, arguments: tuple[Any, ...]) -> list[str]:
    """What the event may touch. Any word of a command, but where its output goes, may name an input."""
    given = arguments[1 if event in ("subprocess.Popen", "os.rename") else 0]
    names = [
        os.fsdecode(name)
        for name in (given if isinstance(given, list | tuple) else [given])
        if isinstance(name, str | bytes | os.PathLike)
    ]
    if event in _COMMANDS:
        names += [word for name in names for word in _words(name)]
    if event == "sqlite3.connect":
        names = [_path_in_uri(name) if name.startswith("file:") else name for name in names]
    folder = os.fsdecode(arguments[2] or "") if event == "subprocess.Popen" else ""
    return [str(Path(folder, name)) for name in names]


def _words(command: str) -> list[str]:
    """Windows joins a list of arguments into one text, with quotes around those that have spaces."""
    command = re.sub(r""">+\s*("[^"]*"|'[^']*'|\S+)""", "", command)
    quoted = [*command.split('"')[1:-1], *command.split("'")[1:-1]]  # cmd.exe nests its quotes
    return [*quoted, *re.split(r"[\s'\";<|=]+", command)]


def _path_in_uri(uri: str) -> str:
    """Without the slash that comes before a Windows drive."""
    return re.sub(r"^/(?=[A-Za-z]:)", "", unquote(urlsplit(uri).path))


@cache
def _add_hook() -> None:
    """Once, since Python cannot remove a hook."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or not _watching:
            return
        caller = sys._getframe().f_back
        if caller and str(caller.f_globals.get("__name__")).startswith(_CODE_READERS):
            return
        is_write = event == "os.rename" or (
            event == "open" and bool(arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND))
        )
        with suppress(OSError):  # the working folder may be gone; an error here would be the caller's
            for path in _paths(event, arguments):
                _watching[-1].note(event, path, is_write)

    sys.addaudithook(hook)
