"""Watches the study's input files during a run, so that fits of two versions of a file are never mixed."""

import time
from collections.abc import Iterable
from pathlib import Path

from simstudy.engine.execute.reads import digest_here
from simstudy.engine.fingerprint.files import declared_files
from simstudy.engine.plan import Plan
from simstudy.engine.reuse.loss_generations import loss_versions
from simstudy.engine.work import FileRead
from simstudy.store.ledgers import WRITTEN, Read
from simstudy.store.manifest import Manifest
from simstudy.store.store import Store
from simstudy.study.errors import StudyError
from simstudy.study.notices import some_of

# A worker that has written a file itself says so at the end of its task.
_GRACE_SECONDS = 3.0


class InputWatch:
    """The files are those of ``depends_on``, and those that workers have seen the fits read."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self._plan, self._store, self._home = plan, store, plan.workload.home
        self._declared = dict(plan.declared_files)
        self._digests: dict[str, str] = {}
        self._readers: dict[str, set[str]] = {}
        self._written: set[str] = set()
        self._signatures: dict[tuple[str, str], tuple[int, int]] = {}
        self._clean_until = 0
        self._changed_since: float | None = None
        self._next_look = 0.0

    def note(self, reads: Iterable[FileRead], manifest: Manifest) -> None:
        """A file is recorded with the content that this run first saw."""
        entries, losses = [], loss_versions(manifest)
        for (name, is_loss), path, digest in reads:
            is_local = Path(self._home.located(path)).exists()
            if digest == WRITTEN:
                self._written.add(path)
            elif is_local:
                digest = self._digests.setdefault(path, digest)
                self._readers.setdefault(path, set()).update(manifest.estimators if is_loss else [name])
            entries.append(
                Read(*(losses[name] if is_loss else manifest.version(name)), path, digest, is_local)
            )
        self._store.reads.add(entries)

    def look(self, is_final: bool = False) -> None:
        """If a file has changed, withdraw what its readers have stored since the last look, and
        stop the run."""
        began = time.monotonic()
        if not (self._digests or self._declared) or (began < self._next_look and not is_final):
            return
        stored = len(self._store.added)
        changed = self._changed()
        self._next_look = began + 20 * (time.monotonic() - began)
        if not changed and self._changed_since is None:
            self._clean_until = stored
            return
        self._changed_since = self._changed_since or began
        if not changed:  # the study's own log, after all
            self._changed_since = None
        elif is_final or began - self._changed_since > _GRACE_SECONDS:
            self._store.withdraw(set().union(*changed.values()), self._clean_until)
            raise StudyError(
                f"{some_of(changed)} changed during the run, so the fits made since then do not count. Run "
                "again: it starts anew with the new content, or goes on if you put the old content back"
            )

    def _changed(self) -> dict[str, set[str]]:
        """The estimators that use each changed file."""
        everyone = set(self._plan.workload.manifest.estimators)
        now = declared_files(self._plan.depends_on, must_exist=False)
        changed = {str(path): everyone for name, path in now.items() if name not in self._declared}
        for path, digest in self._declared.values():
            if self._has_changed(str(path), digest):
                changed[str(path)] = everyone
        for portable, digest in self._digests.items():
            if portable not in self._written and self._has_changed(
                located := self._home.located(portable), digest
            ):
                changed[located] = changed.get(located, set()) | self._readers[portable]
        return changed

    def _has_changed(self, path: str, digest: str) -> bool:
        """A file is read again only if its time or its size has changed."""
        try:
            found = Path(path).stat()
        except OSError:
            return True
        if self._signatures.get((path, digest)) != (found.st_mtime_ns, found.st_size):
            if digest_here(path) != digest:
                return True
            self._signatures[path, digest] = found.st_mtime_ns, found.st_size
        return False
