"""A progress bar for a terminal or a notebook. A log file gets none."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(is_wanted: bool) -> Iterator[Callable[[int, int], None]]:
    """Yields a function of the fits finished and the fits to make."""
    if not (is_wanted and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield lambda finished, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # As plain text in a notebook too, where rich would otherwise need ipywidgets.
    console = Console(stderr=True, force_jupyter=False, force_terminal=True)
    bar = Progress(*Progress.get_default_columns(), "left, {task.fields[rate]:,.0f} fits/s", console=console)
    task = bar.add_task("", total=None, rate=0)
    began, drawn = time.monotonic(), 0.0

    def update(finished: int, total: int) -> None:
        nonlocal drawn
        now = time.monotonic()
        bar.update(task, completed=finished, total=total, rate=finished / max(now - began, 1e-3))
        if now - drawn > 0.2:
            drawn = now
            bar.update(task, description=f"{finished:,}/{total:,} fits")
            with console.capture() as line:
                console.print(bar.get_renderable())
            print(f"\r{line.get().rstrip():<{console.width}}", end="", file=sys.stderr, flush=True)

    try:
        yield update
    finally:
        if drawn:
            print(f"\r{'':<{console.width}}\r", end="", file=sys.stderr, flush=True)
