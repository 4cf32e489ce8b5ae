"""Reads, writes and removes whole files, so that a kill leaves the old one or the new."""

import errno
import hashlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from simstudy.store.segment import unique_name
from simstudy.study.errors import StudyError

_IS_WINDOWS = sys.platform == "win32"
_WINDOWS_LONGEST_PATH = 259
_WINDOWS_DEVICES = re.compile(r"CON|PRN|AUX|NUL|(COM|LPT)[1-9¹²³]", re.IGNORECASE)
_PAUSES = (0.01, 0.1, 0.3, 1, 3)
_Result = TypeVar("_Result")


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StudyError(
            f"cannot write to {folder}: {_cause(error)}. "
            "What was stored before is sound, and a rerun goes on from there"
        ) from None


def _cause(error: OSError) -> str:
    """Windows' own messages name neither the file nor what is wrong with it."""
    path = error.filename2 or error.filename
    if _IS_WINDOWS and path is not None:
        if isinstance(error, PermissionError) and Path(path).is_file():
            return f"{path} is read-only, or open in another program such as Excel or a notebook. Close it"
        if isinstance(error, FileNotFoundError) and len(str(Path(path).absolute())) > _WINDOWS_LONGEST_PATH:
            return (
                f"a path in it would be longer than Windows' limit of {_WINDOWS_LONGEST_PATH} characters. "
                "Choose a shorter folder, or enable long paths in Windows"
            )
    return error.strerror or str(error)


def require_file_name(what: str, stem: str) -> None:
    """On Windows a file called ``aux.py`` or ``nul.csv`` is a device, and what is written to it is lost."""
    if _IS_WINDOWS and _WINDOWS_DEVICES.fullmatch(stem):
        raise StudyError(f"{what}: Windows allows no file called {stem!r}; choose another name")


def read_whole(path: Path) -> bytes:
    """For a file that another run may be replacing."""
    return _patiently(path.read_bytes)


def file_digest(path: Path) -> str:
    def digest() -> str:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return _patiently(digest)


def write_atomically(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{unique_name()}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _patiently(lambda: temporary.replace(path))
    finally:
        remove_file(temporary)


def remove_file(path: Path) -> None:
    _patiently(lambda: path.unlink(missing_ok=True))


def _patiently(act: Callable[[], _Result]) -> _Result:
    """Try again after an error that another process may cause for a moment.

    On NFS a read fails if another machine replaces the file meanwhile. Windows refuses to replace or remove
    a file that another run or a virus scanner is reading, and to open one that is being replaced.
    """
    for pause in _PAUSES:
        try:
            return act()
        except OSError as error:
            may_pass = isinstance(error, PermissionError) if _IS_WINDOWS else error.errno == errno.ESTALE
            if not may_pass:
                raise
        time.sleep(pause)
    return act()
