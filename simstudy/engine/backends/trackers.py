"""The processes that free the workers' semaphores and shared memory if their parent is killed."""

import os
import sys
import threading
from multiprocessing import resource_tracker

from joblib.externals.loky.backend import resource_tracker as loky_resource_tracker

_lock = threading.Lock()
_have_started = threading.Event()


def start_trackers_quietly() -> None:
    """Left to start by themselves, they follow a kill with warnings of "leaks" that they have mended."""
    with _lock:
        if _have_started.is_set():
            return
        _have_started.set()
        before = os.environ.get("PYTHONWARNINGS")
        os.environ["PYTHONWARNINGS"] = "ignore:resource_tracker"
        try:
            loky_resource_tracker.ensure_running()
            if sys.platform != "win32":  # Windows frees shared memory by itself
                resource_tracker.ensure_running()
        finally:
            if before is None:
                del os.environ["PYTHONWARNINGS"]
            else:
                os.environ["PYTHONWARNINGS"] = before
