"""``ss.r``: an R function that Python calls like one of its own."""

import itertools
import os
import random
import struct
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.study.errors import StudyError, unknown
from simstudy.study.r.process import Died, Reply
from simstudy.study.r.script import Description, Script, script_at
from simstudy.study.r.writing import Writer, integers, list_of, strings

# The start of R's .Random.seed: its default generators, and a Mersenne Twister with all 624 words unused.
_SEED_START, _SEED_BYTES = struct.pack("=2i", 10403, 624), 4 * 624
_REQUEST = {"names": strings(["name", "arguments", "tags", "seed"])}
# R's CPU clock moves in steps of this many seconds.
_CLOCK_STEP = 0.016 if sys.platform == "win32" else 0.001
_seconds_spent = 0.0


class RError(Exception):
    """An error in R. Its notes have R's calls."""


class RWarning(UserWarning):
    """A warning from R."""


def r(file: str | os.PathLike[str], function: str) -> "RFunction":
    """Use a function written in R as an estimator, a step or the DGP.

    R 4.2 or later must be installed, with ``Rscript`` on the PATH. It starts once for each file in each
    worker, and is seeded before every call from the fit's own random stream.

    Parameters
    ----------
    file : str or path
        The R file that defines the function. It may load packages and ``source`` other files.
    function : str
        The function's name. An estimator or a step takes the data first, and a DGP takes only factors.
        Further arguments are filled by name. Arrays arrive as vectors and matrices, DataFrames as data
        frames, and tuples and dicts as lists. An estimator returns a number, a vector,
        ``list(value =, se =, ci =, p =)``, or a named list of those by estimand.

    Returns
    -------
    callable
        It can be given to :func:`simstudy.sweep`, :func:`simstudy.vectorized` and ``functools.partial``, or
        be called directly.

    Raises
    ------
    StudyError
        If R, the file, the function or a package that it uses is missing, or the file does not load.

    Examples
    --------
    With ``trimmed <- function(data, trim) mean(data, trim = trim)`` in the file ``methods.R``:

    >>> import simstudy as ss
    >>> estimators = {"trimmed": ss.sweep(ss.r("methods.R", "trimmed"), trim=[0.1, 0.2])}  # doctest: +SKIP
    """
    if not isinstance(file, str | os.PathLike) or not isinstance(function, str):
        raise StudyError(
            f"ss.r takes an R file and the name of a function, not {file!r:.80} and {function!r:.80}"
        )
    path = Path(file).expanduser().absolute()
    if not path.is_file():
        nearby = sorted(other.name for other in path.parent.glob("*.[rR]"))
        raise unknown(f"R file in {path.parent}:", path.name, nearby)
    return RFunction(script_at(path), function)


def seconds_in_r() -> float:
    """The CPU time that R has spent on this process's calls."""
    return _seconds_spent


class RFunction:
    """``arguments`` and ``defaults`` are those that the function had when this was made."""

    def __init__(self, script: Script, name: str) -> None:
        self.script, self.name = script, name
        self._first = script.describe(name)
        self.arguments, self.defaults = self._first.arguments, self._first.defaults

    @property
    def description(self) -> Description:
        """As of the latest edit. A study has matched its factors to the arguments, so those must stay."""
        latest = self.script.describe(self.name)
        if latest.signature != self._first.signature:
            raise StudyError(
                f"the arguments of {self.name} in {self.script.path} have been edited since ss.r read them. "
                "Call ss.r and ss.Study again"
            )
        return latest

    def __repr__(self) -> str:
        return f"ss.r({self.script.path!r}, {self.name!r})"

    def __deepcopy__(self, memo: Any) -> "RFunction":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _in_worker, (self.script, self.name, self.description.parts, self.description.versions)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """A DGP's generator seeds R. Otherwise Python's global one does, which a run seeds for each fit."""
        rng = kwargs.pop("rng", None)
        if args and isinstance(args[0], np.random.Generator):
            rng, args = args[0], args[1:]
        seed = random.randbytes(_SEED_BYTES) if rng is None else rng.bytes(_SEED_BYTES)
        writer = Writer()
        try:
            reply = self.script.call(self._request(writer, args, kwargs, seed), writer.objects)
        except Died as death:
            raise RError(f"{death} twice") from None
        return _outcome(reply)

    def _request(self, writer: Writer, args: tuple[Any, ...], kwargs: dict[str, Any], seed: bytes) -> bytes:
        named = kwargs | {"rng": None} if "rng" in self.arguments else kwargs
        before_dots = itertools.takewhile(lambda name: name != "...", self.arguments)
        free = [name for name in before_dots if name not in named]
        tags = free[: len(args)]  # by name, or R would match a `d` among the others to `data`
        for name, argument in itertools.product(named.keys() - self.arguments, free[len(args) :]):
            if argument.startswith(name):
                raise StudyError(
                    f"R would take {name} for the argument {argument} of {self.name}; rename one"
                )
        for_dots = [f".data{place}" for place in range(len(tags), len(args))]
        parts = [
            strings([self.name]),
            writer.list_of([*args, *named.values()], [*tags, *for_dots, *named]),
            strings([*tags, *("" for _ in for_dots), *named]),
            integers(np.frombuffer(_SEED_START + seed, np.int32)),
        ]
        return list_of(parts, _REQUEST)


def _outcome(reply: Reply) -> Any:
    """Pass on to Python what the call did: its time, the files it opened, its warnings and its error."""
    global _seconds_spent
    wall, cpu = reply.seconds
    _seconds_spent += min(max(wall, cpu - _CLOCK_STEP), cpu + _CLOCK_STEP)  # the wall clock is the finer one
    for path, mode in zip(*reply.files or (), strict=True):
        sys.audit("open", path, None, os.O_WRONLY if mode == "write" else os.O_RDONLY)
    for message in () if reply.warnings is None else reply.warnings:
        warnings.warn(message, RWarning, stacklevel=3)
    if reply.error is None:
        return reply.value
    message, *calls = reply.error
    error = RError(message)
    for call in calls:
        error.add_note(f"  in {call}")
    raise error


def _in_worker(script: Script, name: str, parts: dict[str, str], versions: dict[str, str]) -> RFunction:
    """A worker loads the driver's copy of the file, and must find in it what the driver did."""
    function = RFunction(script, name)
    found = function.description
    for what, version in versions.items():
        if found.versions.get(what) != version:
            raise StudyError(f"a worker has {what} {found.versions.get(what)}, but the driver has {version}")
    if differing := [part for part, digest in parts.items() if found.parts.get(part) != digest]:
        raise StudyError(
            f"in a worker, {script.path} gives another value of {differing[0]} than it did in this process. "
            "It must be the same each time that the file is loaded. If it comes from a file or a setting "
            "that has changed since, restart Python"
        )
    return function
