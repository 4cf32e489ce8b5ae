"""What a run shows while it works: a bar for a terminal or a notebook, and each first failure."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from simstudy.store.chunk import MISSING, OK, STATUSES, Chunk
from simstudy.store.manifest import Manifest
from simstudy.study.design import describe, variant_label
from simstudy.study.notices import tell

# A run that ends sooner says all of it once, at its end.
_QUIET_SECONDS = 1.0


class FailureLog:
    """Counts failed fits, and tells of the first of each estimator and status."""

    def __init__(self, manifest: Manifest) -> None:
        self.count = 0
        self._manifest, self._began = manifest, time.monotonic()
        self._scenarios = {scenario.identity: index for index, scenario in enumerate(manifest.scenarios)}
        self._seen: set[tuple[str, int]] = set()
        self._untold: list[str] = []

    def note(self, chunk: Chunk) -> None:
        if "message" not in chunk.layout.arrays:
            return
        content, name = chunk.content(), chunk.series.estimator
        statuses = content.arrays["status"][:, 0]
        has_failed = (statuses != OK) & (statuses != MISSING)
        self.count += int(has_failed.sum())
        for status in np.unique(statuses[has_failed]).tolist():
            if (name, status) not in self._seen:
                self._seen.add((name, status))
                column, row = np.argwhere(status == statuses.T)[0].tolist()
                scenario = self._scenarios[chunk.series.scenario]
                tunings = {
                    point.id: point.tuning for point in self._manifest.estimators[name].points(scenario)
                }
                variant = variant_label(name, tunings[list(chunk.layout.points)[row]])
                where = describe({**self._manifest.scenarios[scenario].keys, "rep": chunk.start + column})
                message = content.texts[content.arrays["message"][row, 0, column]]
                self._untold.append(
                    f"{variant} failed ({STATUSES[status]}) at {where}: {message}. The run goes on."
                )

    def tell_news(self) -> None:
        if self._untold and time.monotonic() - self._began > _QUIET_SECONDS:
            blank = " " * (shutil.get_terminal_size().columns - 1)
            start_of_line = f"\r{blank}\r" if _is_terminal() else ""  # in place of the bar
            tell(start_of_line + "\n".join(self._untold))
            self._untold.clear()


def _is_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()  # pythonw has no streams


@contextmanager
def progress_bar(is_wanted: bool) -> Iterator[Callable[[int, int, int], None]]:
    """Yields a function of the fits finished, the fits to make and the fits that failed."""
    if not (is_wanted and (_is_terminal() or "ipykernel" in sys.modules)):
        yield lambda finished, total, failed: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # As plain text in a notebook too, where rich would otherwise need ipywidgets.
    console = Console(stderr=True, force_jupyter=False, force_terminal=True)
    if console.legacy_windows:  # such a console would show the codes of the colours
        console = Console(stderr=True, force_jupyter=False, force_terminal=True, color_system=None)
    bar = Progress(*Progress.get_default_columns(), "left, {task.fields[rate]:,.0f} fits/s", console=console)
    task = bar.add_task("", total=None, rate=0)
    began, drawn = time.monotonic(), 0.0

    def update(finished: int, total: int, failed: int) -> None:
        nonlocal drawn
        now = time.monotonic()
        bar.update(task, completed=finished, total=total, rate=finished / max(now - began, 1e-3))
        if now - drawn > 0.2:
            drawn = now
            failures = f", {failed:,} failed" if failed else ""
            bar.update(task, description=f"{finished:,}/{total:,} fits{failures}")
            with console.capture() as line:
                console.print(bar.get_renderable())
            print(f"\r{line.get().rstrip():<{console.width}}", end="", file=sys.stderr, flush=True)

    try:
        yield update
    finally:
        if drawn:
            print(f"\r{'':<{console.width}}\r", end="", file=sys.stderr, flush=True)
