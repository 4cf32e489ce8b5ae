"""Notices the files that a study's code reads as it runs, through Python's audit events."""

import hashlib
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from simstudy.engine.libraries import is_users_path
from simstudy.store.manifest import Manifest
from simstudy.store.reads import Read

_EVENTS = {"open", "sqlite3.connect", "ctypes.dlopen", "subprocess.Popen", "os.system"}
# The fingerprint follows Python's code, comments aside; the other two are Numba's cache.
_CODE = (".py", ".pyc", ".nbi", ".nbc")
# These differ between the machines of a cluster.
_SYSTEM = ("/proc/", "/sys/", "/etc/", "/bin/", "/lib/", "/lib64/", "/usr/bin/", "/usr/lib", "/usr/share/")
_watching: list["ReadWatch"] = []


def file_digest(path: str) -> str | None:
    """None if this machine cannot read it."""
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


class ReadWatch:
    """A file is the study's own scratch, and no input, if it is written before a task has ended with it
    unchanged. An input that is edited later on is reported again."""

    def __init__(self, manifest: Manifest) -> None:
        self._parts = {name: entry.parts for name, entry in manifest.estimators.items()}
        self._began = time.time_ns()
        self._thread = 0
        self._seen: set[tuple[str, str, int]] = set()
        self._inputs: set[str] = set()
        self._new: dict[tuple[str, int], list[str]] = {}
        self._digests: dict[tuple[str, int], str | None] = {}

    @contextmanager
    def watching(self) -> Iterator[None]:
        _add_hook()
        self._thread = threading.get_ident()
        _watching.append(self)
        try:
            yield
        finally:
            _watching.remove(self)

    def take(self) -> list[Read]:
        """The reads since the last call. Hashing waits until here, so that it is on no fit's clock."""
        new, self._new = self._new, {}
        reads = []
        for (path, modified), readers in new.items():
            if _modified(path) != modified:
                continue
            if (path, modified) not in self._digests:
                self._digests[path, modified] = file_digest(path)
            if digest := self._digests[path, modified]:
                self._inputs.add(path)
                reads += [Read(estimator, path, digest) for estimator in readers]
        return reads

    def note(self, path: str) -> None:
        if path.endswith(_CODE) or path.startswith(_SYSTEM):
            return
        if (modified := _modified(path)) is None:
            return
        if path not in self._inputs and (modified >= self._began or not is_users_path(path)):
            return
        for estimator in self._readers():
            if (estimator, path, modified) not in self._seen:
                self._seen.add((estimator, path, modified))
                self._new.setdefault((path, modified), []).append(estimator)

    def _readers(self) -> list[str]:
        """Whoever uses a function now on the stack, as a cached loader reads for all its callers."""
        functions, frame = set(), sys._getframe().f_back
        while frame is not None:
            functions.add(f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}")
            frame = frame.f_back
        users = [name for name, parts in self._parts.items() if not functions.isdisjoint(parts)]
        return users or (list(self._parts) if threading.get_ident() == self._thread else [])


def _modified(path: str) -> int | None:
    with suppress(OSError, ValueError):
        if stat.S_ISREG((found := Path(path).stat()).st_mode):
            return found.st_mtime_ns
    return None


def _paths(event: str, arguments: tuple[Any, ...]) -> list[str]:
    """What the event may read. Any word of a command may name a script or its input."""
    if event == "open" and arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND):
        return []
    given, folder = (arguments[1], arguments[2] or "") if event == "subprocess.Popen" else (arguments[0], "")
    names = [
        os.fsdecode(name)
        for name in (given if isinstance(given, list | tuple) else [given])
        if isinstance(name, str | bytes | os.PathLike)
    ]
    if event in ("subprocess.Popen", "os.system"):
        names += [word.strip("'\";<>") for name in names for word in name.split()]
    return [str(Path(os.fsdecode(folder), name)) for name in names]


@cache
def _add_hook() -> None:
    """Once, since Python cannot remove a hook."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _EVENTS:
            for watch in _watching:
                for path in _paths(event, arguments):
                    watch.note(path)

    sys.addaudithook(hook)
