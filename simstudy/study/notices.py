"""How notices, commands and users' own errors are shown."""

import re
import shlex
import sys
import traceback
from collections.abc import Collection, Sequence

_OUR_FRAMES = ("simstudy.cli", "simstudy.config", "simstudy.engine", "simstudy.study.", "importlib")


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def shell_command(arguments: Sequence[str]) -> str:
    """The simstudy command with these arguments, as it is typed into this system's shell."""
    return windows_command(arguments) if sys.platform == "win32" else shlex.join(["simstudy", *arguments])


def windows_command(arguments: Sequence[str]) -> str:
    """For both cmd.exe and PowerShell.

    After ``--%`` PowerShell reads a line as cmd.exe does. cmd.exe passes it on, and simstudy ignores it.

    >>> print(windows_command(["run", "my study.yaml", "factors.n=[20,50]", "reps=10"]))
    simstudy run "my study.yaml" "factors.n=[20,50]" reps=10
    >>> print(windows_command(["run", "a.yaml", "workers=${oc.env:N}"]))
    simstudy --% run a.yaml "workers=${oc.env:N}"
    """
    is_misread = any(re.search(r'[$`"“”„%]|\\$|^$', argument) for argument in arguments)
    program = "simstudy --%" if is_misread else "simstudy"
    return " ".join([program, *map(_quoted_for_windows, arguments)])


def _quoted_for_windows(argument: str) -> str:
    if re.fullmatch(r"[\w.:/\\=+-]+", argument):
        return argument
    # %NAME% is expanded inside quotes too, but not when the quotes come between the name and its signs.
    parts = [re.sub(r'(\\+)(?="|$)', r"\1\1", part).replace('"', '""') for part in argument.split("%")]
    return "%".join(f'"{part}"' if part else "" for part in parts) or '""'


def some_of(names: Collection[str]) -> str:
    shown = ", ".join(list(names)[:5])
    return shown if len(names) <= 5 else f"{shown} and {len(names) - 5:,} more"


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "fit"), counted(2000, "fit")
    ('1 fit', '2,000 fits')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """
    >>> duration(0.25), duration(7200)
    ('0.25 s', '2 h')
    """
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{max(seconds, 0.001):.3g} s"


def user_traceback(error: BaseException) -> str:
    """From the user's first frame on."""
    frame = error.__traceback__
    while frame is not None and frame.tb_frame.f_globals.get("__name__", "").startswith(_OUR_FRAMES):
        frame = frame.tb_next
    return "".join(traceback.format_exception(type(error), error, frame)).rstrip()
