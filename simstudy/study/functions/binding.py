"""Matches the arguments of users' functions to factors, tuning values and streams, by name."""

import functools
import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from simstudy.study.errors import StudyError, did_you_mean, require_known
from simstudy.study.functions.copies import bind
from simstudy.study.functions.marks import without_marks
from simstudy.study.r.function import RFunction

if sys.version_info >= (3, 14):
    import annotationlib

_Parameter = inspect.Parameter
_BY_NAME_ONLY = (_Parameter.KEYWORD_ONLY, _Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class Arguments:
    """What a function takes by name."""

    required: tuple[str, ...] = ()
    defaults: Mapping[str, Any] | None = None
    takes_any: bool = False

    @property
    def names(self) -> list[str]:
        return [*self.required, *(self.defaults or {})]

    @property
    def to_fill(self) -> list[str]:
        """Those without a value of their own: with no default, or with the default None."""
        return [*self.required, *(name for name, value in (self.defaults or {}).items() if value is None)]

    def require_accepted(self, what: str, names: Collection[str]) -> None:
        if not self.takes_any:
            require_known(what, names, self.names)

    def require_supplied(self, who: str, available: Collection[str]) -> None:
        for name in self.required:
            if name not in available:
                raise StudyError(
                    f"{who} needs a value for {name!r}.{did_you_mean(name, available)} Give that argument a "
                    f"default, or use a name that can be filled: {', '.join(available) or 'there is none'}"
                )


def signature_of(function: Any) -> inspect.Signature:
    """From Python 3.14 an annotation may name what does not exist, as it is evaluated only on request."""
    if sys.version_info >= (3, 14):
        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return inspect.signature(function)


def arguments_of(who: str, function: Any, first: str | None, positional: int = 1) -> Arguments:
    """The arguments after the ``positional`` ones that are passed by position, of which
    ``first`` is the first."""
    if not callable(function):
        raise StudyError(f"{who} must be a function, not {function!r}")
    function = without_marks(function)
    if (in_r := _r_arguments(who, function, first, positional)) is not None:
        return in_r
    if isinstance(function, functools.partial):  # without any __wrapped__, which would hide its arguments
        function = functools.partial(function.func, *function.args, **function.keywords)
    try:
        parameters = list(signature_of(function).parameters.values())
    except ValueError:  # some built-ins do not describe themselves
        return Arguments(takes_any=first is not None)
    if first is not None:
        if not parameters or parameters[0].kind in _BY_NAME_ONLY:
            raise StudyError(f"{who} must take {first} as its first argument")
        by_position = [p for p in parameters[:positional] if p.kind not in _BY_NAME_ONLY]
        parameters = parameters[len(by_position) :]
    named = [p for p in parameters if p.kind in (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)]
    return Arguments(
        required=tuple(p.name for p in named if p.default is _Parameter.empty),
        defaults={p.name: p.default for p in named if p.default is not _Parameter.empty},
        takes_any=any(p.kind is _Parameter.VAR_KEYWORD for p in parameters),
    )


def _r_arguments(who: str, function: Any, first: str | None, positional: int) -> Arguments | None:
    """None unless the function is R's. Its names need not be Python's: ``lambda`` and
    ``n.boot`` are usual."""
    fixed: dict[str, Any] = {}
    while isinstance(function, functools.partial) and not function.args:
        function, fixed = without_marks(function.func), function.keywords | fixed
    if not isinstance(function, RFunction):
        return None
    names = [name for name in function.arguments if name != "rng"]  # R is seeded, and needs no generator
    if first not in (None, "rng"):
        if not names:
            raise StudyError(f"{who} must take {first} as its first argument")
        names = [name for place, name in enumerate(names) if place >= positional or name == "..."]
    defaults = {**function.defaults, **fixed}
    return Arguments(
        required=tuple(name for name in names if name not in defaults and name != "..."),
        defaults={name: value for name, value in defaults.items() if name in names or name in fixed},
        takes_any="..." in names,
    )


@dataclass(frozen=True)
class OfScenario:
    """A function of some factors and of the DGP's fixed arguments, such as the truth."""

    function: Callable[..., Any]
    factors: tuple[str, ...]
    constants: Mapping[str, Any]
    takes_data: bool

    def at(self, values: Mapping[str, Any]) -> Callable[..., Any]:
        """The function with all its arguments bound but ``data``."""
        return bind(self.function, {**{name: values[name] for name in self.factors}, **self.constants})

    def __call__(self, values: Mapping[str, Any]) -> Any:
        return self.at(values)()


def of_scenario(
    who: str, function: Any, factors: Collection[str], constants: Mapping[str, Any], *, data: bool = False
) -> OfScenario:
    arguments = arguments_of(who, function, first=None)
    arguments.require_supplied(who, [*factors, *constants, *(["data"] if data else [])])
    # What the user has fixed for this very function holds, whatever the DGP's argument of that name is.
    fixed = inner.keywords if isinstance(inner := without_marks(function), functools.partial) else {}
    return OfScenario(
        function,
        tuple(x for x in factors if (arguments.takes_any or x in arguments.names) and x not in fixed),
        {x: value for x, value in constants.items() if x in arguments.names and x not in fixed},
        data and "data" in arguments.names,
    )
