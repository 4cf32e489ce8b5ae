"""Evaluates the functions of the factors alone, such as the truth, in this process."""

from typing import Any

from simstudy.engine.execute.global_state import generators_borrowed, one_thread, seed_generators
from simstudy.engine.process.time_limit import OutOfTime, time_limit
from simstudy.study.errors import StudyError, require_known
from simstudy.study.functions.binding import OfScenario
from simstudy.study.limits import require_within_limit
from simstudy.study.model import Model
from simstudy.study.notices import user_traceback
from simstudy.study.seeds import stream_key
from simstudy.study.truth import Truth, by_label, read_truth


def in_each_scenario(
    model: Model, what: str, given: Truth | OfScenario, timeout: float | None
) -> list[Truth]:
    """With the global generators seeded, as a truth may itself be found by simulation."""
    if isinstance(given, Truth):
        _require_room(model, given)
        return [given] * len(model.scenarios)
    found = []
    with one_thread(), generators_borrowed():
        for scenario in model.scenarios:
            where = scenario.label and f" at {scenario.label}"
            seed_generators(stream_key(0, scenario, None) + b"truth", 0, {})
            try:
                with time_limit(timeout):
                    found.append(read_truth(given(scenario.values), what))
            except OutOfTime:
                raise StudyError(f"the {what}{where}: no result within {timeout:g} s") from None
            except StudyError:
                raise
            except Exception as error:
                raise StudyError(f"{what} failed{where}:\n{user_traceback(error)}") from None
            if len(found) == 1:
                _require_room(model, found[0])
    return found


def by_estimand(
    model: Model, what: str, given: Truth | OfScenario, estimands: set[str], timeout: float | None
) -> list[Any]:
    """In each scenario, one number for every estimand, or a number by label."""
    values: list[Any] = []
    for said in in_each_scenario(model, what, given, timeout):
        labelled = by_label(said.values)
        if not said.is_named and list(labelled) == ["theta"]:
            values.append(labelled["theta"])
            continue
        if estimands:
            require_known(f"estimand in {what}:", labelled, sorted(estimands))
        values.append(labelled)
    return values


def _require_room(model: Model, first: Truth) -> None:
    """The summary has a place for each of the first scenario's entries in all scenarios."""
    sizes = {name: value.size for name, value in first.values.items() if value is not None}
    entries = sum(size for name, size in sizes.items() if name not in first.curves)
    require_within_limit("cells in the summary grid", len(model.scenarios) * entries)
    require_within_limit("true values", len(model.scenarios) * sum(sizes.values()))
