"""One request for a figure or a table. ``docs/reports.md`` describes each key."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simstudy.measures.builtin import COUNTS
from simstudy.report.table_style import MEASURE, STYLE_KEYS, TableStyle, read_style
from simstudy.results.catalogue import measures_of
from simstudy.store.manifest import Manifest
from simstudy.study.design import as_list
from simstudy.study.errors import StudyError, confidence_level, number, require_known
from simstudy.study.levels import identity

METHODS = ("estimator", "variant")

COMMON_KEYS = (
    *("where", "best", "by", "null_scenario", "reference", "level"),
    *("title", "labels", "headline", "published"),
)
_PLACES = ("x", "y", "color", "panels", "rows", "columns")


@dataclass(frozen=True)
class Request:
    """A request whose keys have been checked. Most fields are the keys of the same name.

    Attributes
    ----------
    kind
        A kind of figure, or "table".
    places
        The dimensions that were given as ``x``, ``color``, ``rows`` and so on.
    curve
        None for a request about the summary. Otherwise a curve's name, or "" for the study's first.
    not_chosen
        Tuning parameters that ``best`` leaves as they are, besides those that are placed.
    pair
        The two methods that a scatter plot sets against each other.
    style
        How a table writes its numbers, and where its measures go. ``places`` lacks the dimension ``measure``.
    """

    kind: str
    measures: list[str] = field(default_factory=list)
    places: dict[str, list[str]] = field(default_factory=dict)
    where: dict[str, list[str]] = field(default_factory=dict)
    best: bool | None = None
    by: str | None = None
    null_scenario: dict[str, Any] | None = None
    reference: str | None = None
    level: float | None = None
    title: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    headline: bool | None = None
    published: bool = True
    log: str | None = None
    limits: list[float] | None = None
    slope: float | None = None
    curve: str | None = None
    not_chosen: list[str] = field(default_factory=list)
    pair: list[str] | None = None
    style: TableStyle = field(default_factory=TableStyle)

    @property
    def placed(self) -> list[str]:
        return [name for names in self.places.values() for name in names]


def tuning_levels(manifest: Manifest) -> dict[str, list[str]]:
    levels: dict[str, dict[str, None]] = {}
    for own in manifest.tuning.values():
        for name, keys in own.items():
            levels.setdefault(name, {}).update(dict.fromkeys(map(identity, keys)))
    return {name: list(keys) for name, keys in levels.items()}


def given_keys(given: Any) -> dict[str, Any]:
    """A request as the user wrote it, without the keys that are None."""
    if not isinstance(given, Mapping):
        raise StudyError(f"a request must map keys to values, as {{kind: sweep}}, not be {given!r:.80}")
    return {key: value for key, value in given.items() if value is not None}


def read_table_request(given: Mapping[str, Any], manifest: Manifest) -> Request:
    """Checks all that does not depend on the design's dimensions and levels."""
    given = given_keys(given)
    require_known("key of a table:", given, ("measures", "rows", "columns", *STYLE_KEYS, *COMMON_KEYS))
    theories = [f"{prefix}_{name}" for name in manifest.theory for prefix in ("theory", "ratio")]
    valid = [*measures_of(manifest), *manifest.losses, *COUNTS, "truth", "mse_crossfit", "chosen", *theories]
    request = read_request("table", read_measures(given, "measures", valid), given)
    valid += request.measures
    if MEASURE in manifest.levels or MEASURE in tuning_levels(manifest):
        return replace(request, style=read_style(given, valid, {}))
    places = {place: [x for x in names if x != MEASURE] for place, names in request.places.items()}
    return replace(request, places=places, style=read_style(given, valid, request.places))


def read_measures(given: Mapping[str, Any], key: str, valid: Collection[str]) -> list[str]:
    measures = _names(given, key)
    if "power" in measures and "power" not in valid:
        raise StudyError("there is no measure 'power'; use 'rejection_rate', or 'adjusted_power'")
    if "null_scenario" in given:
        valid = [*valid, "adjusted_power"]
    elif "adjusted_power" in measures and "adjusted_power" not in valid:
        raise StudyError("adjusted_power needs null_scenario, the levels at which the null hypothesis holds")
    require_known("measure", [name for name in measures if not name.startswith("info_")], valid)
    return measures


def read_request(kind: str, measures: list[str], given: Mapping[str, Any]) -> Request:
    """Reads the values of a request whose keys are known to suit its kind."""
    if isinstance(given.get("by"), str):  # to name a rule is to ask for the best
        given = {"best": True, **given}
    _check_types(given)
    request = Request(
        kind,
        measures,
        {place: _names(given, place) for place in _PLACES if place in given},
        {
            name: [identity(_item(key)) for key in as_list(keys)]
            for name, keys in given.get("where", {}).items()
        },
        labels={identity(name): str(text) for name, text in given.get("labels", {}).items()},
        limits=[number("limits", x) for x in as_list(given["limits"])] if "limits" in given else None,
        level=confidence_level(given["level"]) if "level" in given else None,
        slope=number("slope", given["slope"]) if "slope" in given else None,
        null_scenario={name: _item(key) for name, key in given.get("null_scenario", {}).items()} or None,
        **{
            key: given[key]
            for key in ("best", "by", "reference", "title", "headline", "published", "log", "curve")
            if key in given
        },
    )
    _check_sense(request)
    return request


def _item(key: Any) -> Any:
    return key.item() if isinstance(key, np.generic) else key


def _names(given: Mapping[str, Any], key: str) -> list[str]:
    names = as_list(given.get(key, []))
    if not all(isinstance(name, str) for name in names):
        raise StudyError(f"{key} must be a name or a list of names, not {given[key]!r:.80}")
    return [str(name) for name in names]


def _check_types(given: Mapping[str, Any]) -> None:
    for keys, kind, wanted in (
        (("best", "headline", "published"), bool, "true or false"),
        (("where", "labels", "null_scenario"), Mapping, "a mapping"),
        (("by", "reference", "title", "curve"), str, "text"),
    ):
        for key in keys:
            if key in given and not isinstance(given[key], kind):
                raise StudyError(f"{key} must be {wanted}, not {given[key]!r:.80}")
    require_known("log", [given.get("log", "none")], ("x", "y", "xy", "none"))


def _check_sense(request: Request) -> None:
    if (limits := request.limits) is not None and not (
        len(limits) == 2 and -np.inf < limits[0] < limits[1] < np.inf
    ):
        raise StudyError(f"limits must be [low, high], not {limits}")
    if twice := [name for name in request.placed if request.placed.count(name) > 1]:
        raise StudyError(f"{twice[0]!r} is placed twice")
