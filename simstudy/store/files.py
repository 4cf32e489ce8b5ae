"""Writing whole files so that a kill leaves the old one or the new, and a user's edit is never lost."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simstudy.store.segment import unique_name
from simstudy.study.errors import StudyError


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StudyError(
            f"cannot write to {folder}: {error.strerror or error}. "
            "What was stored before is sound, and a rerun goes on from there"
        ) from None


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_atomically(path: Path, content: bytes) -> None:
    temporary = path.with_name(f".{unique_name()}.tmp")
    try:
        with temporary.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_generated(folder: Path, name: str, content: str | bytes) -> Path:
    """Write ``folder / name``, unless the user has edited it: then ours goes beside it as ``x.new.ext``.

    Returns the path that holds ``content``. A file is ours if the store's ledger has its digest.
    """
    data = content.encode() if isinstance(content, str) else content
    ledger, path = folder / "store" / "generated", folder / name
    digest = hashlib.sha256(data).hexdigest()
    with writing_to(folder):
        ledger.parent.mkdir(parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        while path.exists():
            present = file_digest(path)
            if present == digest:
                return path
            if ledger.exists() and present.encode() in ledger.read_bytes():
                break
            path = path.with_suffix(f".new{path.suffix}")
        with ledger.open("a") as lines:  # first, or a kill in between would make our file look edited
            lines.write(f"{digest}\n")
        write_atomically(path, data)
    return path
