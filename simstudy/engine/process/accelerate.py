"""Limits the threads of Apple's BLAS, which NumPy uses on macOS and threadpoolctl does not know."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_FRAMEWORK = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
_SINGLE_THREADED = 1
_library = ctypes.CDLL(_FRAMEWORK) if sys.platform == "darwin" else None


@contextmanager
def one_accelerate_thread() -> Iterator[None]:
    """For the calling thread. Before macOS 15 only a variable that is set as Python starts can do this."""
    if _library is None or not hasattr(_library, "BLASSetThreading"):
        yield
        return
    before = _library.BLASGetThreading()
    _library.BLASSetThreading(_SINGLE_THREADED)
    try:
        yield
    finally:
        _library.BLASSetThreading(before)
