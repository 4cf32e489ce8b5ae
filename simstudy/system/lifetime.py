"""Ends a worker when its parent has gone, also while a hung fit holds the GIL and no thread can run."""

import ctypes
import os
import signal
import subprocess
import sys

_SET_PARENT_DEATH_SIGNAL = 1
# Its arguments are the ids of the worker and of its parent.
_WATCH_SCRIPT = 'while kill -0 "$1"; do kill -0 "$2" || exec kill -9 "$1"; sleep 1; done'
_watchers: list[subprocess.Popen[bytes]] = []


def end_with(parent: int) -> None:
    """On Linux this process also ends with the parent's thread that started it."""
    if sys.platform == "win32":
        _join_a_job_held_by(parent)
        return
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    else:
        _have_a_shell_watch(parent)
    if os.getppid() != parent:  # it went while this process started
        os._exit(1)


def _have_a_shell_watch(parent: int) -> None:
    """macOS has no call that ties a process to its parent."""
    command = ["/bin/sh", "-c", _WATCH_SCRIPT, "simstudy-watcher", str(os.getpid()), str(parent)]
    nowhere = subprocess.DEVNULL
    _watchers.append(subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere))


if sys.platform == "win32":
    import _winapi
    from ctypes import wintypes

    _EXTENDED_LIMIT_INFORMATION = 9
    _KILL_ON_JOB_CLOSE = 0x2000
    _DIE_ON_UNHANDLED_EXCEPTION = 0x400  # a crashed worker would otherwise wait behind a dialog

    class _JobLimits(ctypes.Structure):
        """JOBOBJECT_EXTENDED_LIMIT_INFORMATION of 64-bit Windows. Only its flags are set."""

        _fields_ = (
            ("time_limits", ctypes.c_int64 * 2),
            ("flags", wintypes.DWORD),
            ("other_limits", ctypes.c_int64 * 15),
        )

    def _join_a_job_held_by(parent: int) -> None:
        """Windows ends a job's processes, and all that they started, when the last handle to it closes."""
        kernel = ctypes.WinDLL("kernel32", use_last_error=True)
        kernel.CreateJobObjectW.restype = wintypes.HANDLE
        job, this_process = wintypes.HANDLE(kernel.CreateJobObjectW(None, None)), _winapi.GetCurrentProcess()
        limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE | _DIE_ON_UNHANDLED_EXCEPTION)
        if not (
            kernel.SetInformationJobObject(
                job, _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
            )
            and kernel.AssignProcessToJobObject(job, wintypes.HANDLE(this_process))
        ):
            raise ctypes.WinError(ctypes.get_last_error())
        holder = _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, parent)
        move = _winapi.DUPLICATE_SAME_ACCESS | _winapi.DUPLICATE_CLOSE_SOURCE
        _winapi.DuplicateHandle(this_process, job.value or 0, holder, 0, False, move)
        _winapi.CloseHandle(holder)
