"""Draws many figures at once: here, and in other processes as soon as those have started."""

import gc
import importlib
import os
import signal
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from joblib.externals.loky import ProcessPoolExecutor, cpu_count

from simstudy.report.figures.drawing import drawing_settings, images_of
from simstudy.system.lifetime import end_with

Images = dict[str, bytes]
# A process takes about as long to start as this many figures take to draw.
_FIGURES_A_START = 2


def images_of_all(scripts: Mapping[Path, str]) -> dict[Path, Images | Exception]:
    """What `images_of` returns, or raises, for the script at each path."""
    waiting, settings = deque(scripts), drawing_settings()
    elsewhere: dict[Path, Future[Images]] = {}

    def keep_busy(process: ProcessPoolExecutor, its_settings: Future[str]) -> None:
        if its_settings.result() == settings:  # the user may have changed ours
            for path in _taken_from(waiting):
                elsewhere[path] = process.submit(images_of, scripts[path], path)
                elsewhere[path].result()

    others = min(cpu_count() - 1, len(scripts) // _FIGURES_A_START - 1)
    drawn: dict[Path, Images | Exception] = {}
    with ThreadPoolExecutor(max(others, 1)) as threads, ExitStack() as processes:
        with suppress(AssertionError, OSError):  # a daemon, or a full machine, can start no process
            for _ in range(others):
                threads.submit(keep_busy, *_start(processes))
        for path in _taken_from(waiting):
            drawn[path] = _images_or_error(scripts[path], path)
        for path in [path for path in scripts if path not in drawn]:
            try:
                drawn[path] = elsewhere[path].result()
            except Exception:  # whatever went wrong there, this process has the last word
                drawn[path] = _images_or_error(scripts[path], path)
    return drawn


def _taken_from(waiting: deque[Path]) -> Iterator[Path]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


def _images_or_error(script: str, path: Path) -> Images | Exception:
    try:
        return images_of(script, path)
    except Exception as error:
        return error


def _start(processes: ExitStack) -> tuple[ProcessPoolExecutor, Future[str]]:
    process = ProcessPoolExecutor(1, initializer=end_with, initargs=(os.getpid(),), env={"MPLBACKEND": "agg"})
    processes.callback(process.shutdown, kill_workers=True)
    its_settings = process.submit(_get_ready)
    while not (its_settings.running() or its_settings.done()):  # loky cannot shut down cleanly before this
        time.sleep(1e-4)
    return process, its_settings


def _get_ready() -> str:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the first process, which ends this one
    importlib.import_module("matplotlib.pyplot")
    gc.freeze()  # or every collection would search the libraries' objects
    return drawing_settings()
