"""The files that a study declares with ``depends_on``."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from simstudy.study.errors import StudyError

_MOST_FILES = 100_000
# Windows' Explorer writes the second and third, and Office the last while a document is open.
_HIDDEN = (".", "Thumbs.db", "desktop.ini", "~$")


def declared_files(patterns: Sequence[str], must_exist: bool = True) -> dict[str, Path]:
    """The files that paths, folders or globs stand for, each by a name that does not change
    when they move."""
    found: dict[str, Path] = {}
    for number, pattern in enumerate(patterns):
        given = Path(pattern).expanduser()
        is_literal = given.exists()
        matches = [given] if is_literal else [Path(x) for x in glob.iglob(str(given), recursive=True)]  # noqa: PTH207
        if must_exist and not matches:
            raise StudyError(f"depends_on names {pattern}, but there is no such file or folder")
        fixed = given.parent if is_literal else next(x for x in given.parents if not glob.has_magic(str(x)))
        for path in (file for match in matches for file in _files_in(match)):
            found[f"{number}:{path.relative_to(fixed).as_posix()}"] = path
            if len(found) > _MOST_FILES:
                raise StudyError(f"depends_on covers more files than the limit of {_MOST_FILES:,}")
    return dict(sorted(found.items()))


def _files_in(path: Path) -> Iterator[Path]:
    """Without hidden files, Python's caches and the folders of runs, which change by themselves."""
    if path.is_file():
        yield path
    for folder, inner, names in os.walk(path, followlinks=True):
        if Path(folder, "store", "format").exists():
            inner.clear()
            continue
        inner[:] = [name for name in inner if not name.startswith((".", "__pycache__"))]
        visible = [name for name in names if not name.startswith(_HIDDEN)]
        yield from (file for name in visible if (file := Path(folder, name)).is_file())
