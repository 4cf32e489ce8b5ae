"""The data-generating process, with its arguments checked against the factors."""

from collections.abc import Collection
from typing import Any, NamedTuple

from simstudy.study.design import Setting, as_list, expand, factor_grids, is_scenario_table
from simstudy.study.errors import StudyError, did_you_mean, require_known
from simstudy.study.functions.binding import arguments_of
from simstudy.study.functions.marks import marks_of


class Design(NamedTuple):
    """``constants`` are the DGP's arguments that stay fixed. ``size_argument`` is None unless
    it is vectorised."""

    scenarios: tuple[Setting, ...]
    constants: dict[str, Any]
    size_argument: str | None


def read_dgp(dgp: Any, factors: Any) -> Design:
    arguments = arguments_of("the DGP", dgp, first="rng")
    grids = factor_grids(factors, arguments.names)
    names = list(dict.fromkeys(name for grid in grids for name in grid))
    size = None if marks_of(dgp).block is None else _size_argument(arguments.names, names)
    filled = names if size is None else [*names, size]
    for name in names:
        if name not in arguments.names and not arguments.takes_any:
            raise StudyError(
                f"unknown factor {name!r}.{did_you_mean(name, arguments.names)} Each factor must be an "
                f"argument of the DGP, after the random generator, as in draw(rng, {name})"
            )
    if size is None and "size" in arguments.required and "size" not in names:
        raise StudyError(
            "the DGP needs a value for 'size'. If that is the number of data sets, mark it ss.vectorized"
        )
    arguments.require_supplied("the DGP", filled)
    defaults = arguments.defaults or {}
    constants = {name: value for name, value in defaults.items() if name not in filled}
    return Design(expand(grids, defaults, is_scenario_table(factors)), constants, size)


def _size_argument(arguments: list[str], factors: Collection[str]) -> str:
    if "size" in factors:
        raise StudyError(
            "rename the factor 'size': a vectorised DGP takes size as the number of data sets to draw"
        )
    if "size" in arguments:
        return "size"
    if not arguments or arguments[0] in factors:
        raise StudyError(
            "a vectorised DGP takes the number of data sets after rng, as in draw(rng, size, ...)"
        )
    return arguments[0]


def read_common_factors(given: Any, factors: Collection[str]) -> tuple[str, ...]:
    names = [] if given is None else as_list(given)
    if not all(isinstance(name, str) for name in names):
        raise StudyError(f"common_random_numbers must be a list of factors, not {given!r:.80}")
    require_known("factor in common_random_numbers:", names, factors)
    return tuple(dict.fromkeys(names))
