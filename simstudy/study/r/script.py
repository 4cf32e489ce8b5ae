"""An R file as it was when it was loaded, which every process that runs its functions loads again."""

import hashlib
import os
import tempfile
import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from simstudy.study.errors import StudyError, unknown
from simstudy.study.r.process import Died, Launch, Reply, RProcess
from simstudy.study.r.writing import Writer

# A larger file that the R code reads as it loads is not sent to workers, which read it from their own disk.
_LARGEST_COPY = 20_000_000


class Description(NamedTuple):
    """Of one function. ``signature`` changes with its arguments and their defaults. ``parts`` has a digest
    for each thing in R that its results depend on, and ``versions`` those of R and its packages."""

    arguments: tuple[str, ...]
    defaults: Mapping[str, Any]
    signature: bytes
    parts: dict[str, str]
    versions: dict[str, str]


class Script:
    """R starts when it is first needed, and again after it has died or the files have been edited."""

    def __init__(self, path: str, working_folder: str, launch: Launch | None = None) -> None:
        self.path, self._working_folder, self._launch = path, working_folder, launch
        self._process: RProcess | None = None
        self._has_been_called = self._has_opened_files = False
        self._descriptions: dict[str, Description] = {}
        self._stamps: dict[str, tuple[int, int] | None] = {}
        self._began = 0
        self._lock = threading.RLock()

    def describe(self, name: str) -> Description:
        with self._lock:
            if name not in self._descriptions:
                if self._has_been_called:  # a call may have changed the globals
                    self._stop()
                self._descriptions[name] = self._description(name)
            return self._descriptions[name]

    def call(self, request: bytes, objects: Sequence[bytes]) -> Reply:
        """R may have been ended from outside, so a call that it dies in is tried once more."""
        with self._lock:
            try:
                return self._call(request, objects)
            except Died:
                return self._call(request, objects)

    def forget_if_edited(self) -> None:
        with self._lock:
            if self._has_opened_files:  # it may have kept their content in a global
                self._stop()
            if any(stamp != _stamp(path) for path, stamp in self._stamps.items()):
                self._stop()
                self._launch, self._descriptions, self._stamps = None, {}, {}

    def __reduce__(self) -> tuple[Any, ...]:
        self._running()
        return _copy_of, (self._launch,)

    def _call(self, request: bytes, objects: Sequence[bytes]) -> Reply:
        process = self._running()
        self._has_been_called = True
        reply = process.ask(request, objects)
        self._has_opened_files |= reply.files is not None
        return reply

    def _stop(self) -> None:
        if self._process is not None:
            self._process.close()

    def _running(self) -> RProcess:
        process = self._process
        if process is None or not process.close.alive or process.owner != os.getpid():
            process = self._process = self.start()
        return process

    def start(self) -> RProcess:
        launch = self._launch or Launch(self.path, self._working_folder, _scratch_folder().name)
        self._began = time.time_ns()
        self._has_been_called = self._has_opened_files = False
        try:
            process = RProcess(launch)
        except Died as death:
            raise StudyError(f"{death} while it loaded {self.path}") from None
        if process.loading.error is not None:
            process.close()
            raise StudyError(f"{self.path} does not load in R: " + "\n  in ".join(process.loading.error))
        if self._launch is None:
            files = [(file["asked"], Path(file["path"])) for file in process.loading.value["files"]]
            copies = [(asked, path.read_bytes()) for asked, path in files if _is_worth_copying(path)]
            self._launch = launch._replace(copies=tuple(copies))
            self._watch([str(path) for _, path in files])
        for name in self._descriptions:  # which loads the packages that they use
            process.ask(Writer().value({"name": name}))
        return process

    def _description(self, name: str) -> Description:
        try:
            reply = self._running().ask(Writer().value({"name": name}))
        except Died as death:
            raise StudyError(f"{death} while it loaded the packages of {name} in {self.path}") from None
        if reply.error is not None:
            raise StudyError(f"R cannot describe {name} in {self.path}: " + "\n  in ".join(reply.error))
        found = reply.value
        if "functions" in found:
            raise unknown(f"function in {self.path}:", name, found["functions"])
        if found["absent"]:
            raise StudyError(
                f"{name} in {self.path} uses the R package {found['absent'][0]}, which is not installed or "
                f'does not load. In R, run install.packages("{found["absent"][0]}")'
            )
        if self._stamps:
            self._watch(found["watched"])
        parts = {part: hashlib.sha256(content).hexdigest() for part, content in found["parts"].items()}
        return Description(
            found["arguments"], dict(found["defaults"]), found["signature"], parts, dict(found["versions"])
        )

    def _watch(self, paths: Sequence[str]) -> None:
        """A file that changed while R was loading counts as edited."""
        for path in paths:
            stamp = _stamp(path)
            is_recent = stamp is not None and self._began < stamp[0] <= time.time_ns()
            self._stamps.setdefault(path, None if is_recent else stamp)


_scripts: weakref.WeakValueDictionary[tuple[str, str], Script] = weakref.WeakValueDictionary()
_copies: weakref.WeakValueDictionary[Launch, Script] = weakref.WeakValueDictionary()


def script_at(path: Path) -> Script:
    """The functions of one file share one process."""
    key = str(path), str(Path.cwd())
    script = _scripts.setdefault(key, Script(*key))
    script.forget_if_edited()
    return script


def forget_edited_scripts() -> None:
    """At the start of a run, which keeps to the files as they are then."""
    for script in list(_scripts.values()):
        script.forget_if_edited()


def _copy_of(launch: Launch) -> Script:
    return _copies.setdefault(launch, Script(launch.path, launch.working_folder, launch))


def _is_worth_copying(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _LARGEST_COPY


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        found = Path(path).stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size


@cache
def _scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """It is removed when Python ends."""
    return tempfile.TemporaryDirectory(prefix="simstudy-r-", ignore_cleanup_errors=True)
