"""A time limit for users' code that runs in their own process, where there is no worker to kill."""

import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class OutOfTime(BaseException):
    """Not an Exception, which the user's function might catch."""


@contextmanager
def time_limit(seconds: float | None) -> Iterator[None]:
    """Raise ``OutOfTime`` in the block once the time is up and Python code runs.

    A signal also ends a sleep or a blocked read. But only the main thread gets one, and Windows has no timer.
    """
    if seconds is None:
        yield
    elif sys.platform != "win32" and threading.current_thread() is threading.main_thread():
        handler = signal.signal(signal.SIGALRM, _interrupt)
        earlier_timer = signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, *earlier_timer)
            signal.signal(signal.SIGALRM, handler)
    else:
        arguments = (ctypes.c_ulong(threading.get_ident()), ctypes.py_object(OutOfTime))
        seconds = min(seconds, threading.TIMEOUT_MAX)
        timer = threading.Timer(seconds, ctypes.pythonapi.PyThreadState_SetAsyncExc, arguments)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()  # so that an exception sent at the last moment arrives here, and not later


def _interrupt(*_: Any) -> None:
    raise OutOfTime
