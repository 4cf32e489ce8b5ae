"""Requests for figures and tables, and their checks. ``docs/reports.md`` describes each key."""

import json
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np

from simstudy.store.manifest import Manifest
from simstudy.study.binding import arguments_of
from simstudy.study.design import as_list
from simstudy.study.errors import StudyError, confidence_level, number, require_known, unknown
from simstudy.study.levels import identity
from simstudy.study.names import COUNTS, MEASURES, POINTWISE
from simstudy.study.truth import by_label, entries_of

AUTOMATIC = "automatic"
METHODS = ("estimator", "variant")

_COMMON = ("where", "best", "reference", "level", "title", "labels", "headline")
_AXES = ("measure", "x", "color", "panels", "log", "limits")
# Each kind's default measure, and its own keys.
KINDS: dict[str, tuple[str, tuple[str, ...]]] = {
    "sweep": ("mse", _AXES),
    "efficiency": ("efficiency", _AXES),
    "coverage": ("coverage", _AXES),
    "rate": ("rmse", (*_AXES, "slope")),
    "heatmap": ("mse", ("measure", "x", "y", "panels", "log", "limits")),
    "box": ("mse", _AXES),
    "lollipop": ("bias", _AXES),
    "nested_loop": ("mse", _AXES),
    "zip": ("coverage", ("panels", "limits")),
    "curve": ("mean_estimate", ("curve", "measure", "color", "panels", "log", "limits")),
    "failures": ("n_failed", _AXES[1:]),
}
_PLACES = ("x", "y", "color", "panels", "rows", "columns")
# A script of one of these names would be imported in place of the module, by every script beside it.
_IMPORTED = {*sys.stdlib_module_names, "numpy", "pandas", "xarray", "matplotlib", "scipy", "netCDF4", "dask"}


@dataclass(frozen=True)
class Request:
    """``kind`` may also be "table". ``places`` has the dimensions given as ``x``, ``rows`` and such."""

    kind: str
    measures: list[str] = field(default_factory=list)
    places: dict[str, list[str]] = field(default_factory=dict)
    where: dict[str, list[str]] = field(default_factory=dict)
    best: bool | None = None
    reference: str | None = None
    level: float | None = None
    title: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    headline: bool | None = None
    log: str | None = None
    limits: list[float] | None = None
    slope: float | None = None
    curve: str | None = None

    @property
    def placed(self) -> list[str]:
        return [name for names in self.places.values() for name in names]


def tuning_levels(manifest: Manifest) -> dict[str, list[str]]:
    levels: dict[str, dict[str, None]] = {}
    for own in manifest.tuning.values():
        for name, keys in own.items():
            levels.setdefault(name, {}).update(dict.fromkeys(map(identity, keys)))
    return {name: list(keys) for name, keys in levels.items()}


def read_request(given: Mapping[str, Any], is_table: bool, manifest: Manifest) -> Request:
    """Checks all that does not depend on the design's dimensions and levels."""
    if not isinstance(given, Mapping):
        raise StudyError(f"a request must map keys to values, as {{kind: sweep}}, not be {given!r:.80}")
    given = {key: value for key, value in given.items() if value is not None}
    if is_table:
        kind, default = "table", []
        require_known("key of a table:", given, ("measures", "rows", "columns", *_COMMON))
        extra = [f"{prefix}_{name}" for name in manifest.theory for prefix in ("theory", "ratio")]
        valid = [*MEASURES, *COUNTS, "truth", "mse_crossfit", "chosen", *extra]
    else:
        kind = given.get("kind", "sweep")
        require_known("kind of figure", [kind], KINDS)
        require_known(f"key of a {kind} figure:", given, ("kind", *KINDS[kind][1], *_COMMON))
        default, valid = (
            [KINDS[kind][0]],
            list((*POINTWISE, "variance") if kind == "curve" else (*MEASURES, "mse_crossfit")),
        )
    measures = _names(given, "measures" if is_table else "measure")
    if "power" in measures:
        raise StudyError("power is the measure 'rejection_rate'")
    require_known("measure", [name for name in measures if not name.startswith("info_")], valid)
    if not is_table and len(measures) > 1:
        raise StudyError("a figure shows one measure; ask for a figure of each")
    _check_types(given)
    request = Request(
        kind,
        measures or default,
        {place: _names(given, place) for place in _PLACES if place in given},
        {
            name: [identity(_item(key)) for key in as_list(keys)]
            for name, keys in given.get("where", {}).items()
        },
        labels={identity(name): str(text) for name, text in given.get("labels", {}).items()},
        limits=[number("limits", x) for x in as_list(given["limits"])] if "limits" in given else None,
        level=confidence_level(given["level"]) if "level" in given else None,
        slope=number("slope", given["slope"]) if "slope" in given else None,
        **{
            key: given[key]
            for key in ("best", "reference", "title", "headline", "log", "curve")
            if key in given
        },
    )
    _check_sense(request, manifest)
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
        (("best", "headline"), bool, "true or false"),
        (("where", "labels"), Mapping, "a mapping"),
        (("reference", "title", "curve"), str, "text"),
    ):
        for key in keys:
            if key in given and not isinstance(given[key], kind):
                raise StudyError(f"{key} must be {wanted}, not {given[key]!r:.80}")
    require_known("log", [given.get("log", "none")], ("x", "y", "xy", "none"))


def _check_sense(request: Request, manifest: Manifest) -> None:
    if (limits := request.limits) is not None and not (
        len(limits) == 2 and -np.inf < limits[0] < limits[1] < np.inf
    ):
        raise StudyError(f"limits must be [low, high], not {limits}")
    if twice := [name for name in request.placed if request.placed.count(name) > 1]:
        raise StudyError(f"{twice[0]!r} is placed twice")
    if request.kind in ("rate", "heatmap") and any(len(request.places.get(p, "x")) != 1 for p in "xy"):
        raise StudyError(f"each axis of a {request.kind} takes one dimension")
    if request.kind == "rate" and {*request.places.get("x", [])} & {*METHODS, *tuning_levels(manifest)}:
        raise StudyError(
            "a rate's x must be a factor: variants share their data, so the slope's error would be wrong"
        )


def read_requests(given: Any, is_table: bool, manifest: Manifest) -> tuple[dict[str, Request], bool]:
    """The requests by name, and whether automatic ones are wanted too."""
    key = "tables" if is_table else "figures"
    if given is False or (isinstance(given, list) and not given):
        return {}, False
    if not isinstance(given := {} if given is None else given, Mapping):
        raise StudyError(f"{key} must map names to requests, not be {given!r:.80}")
    if not isinstance(automatic := given.get(AUTOMATIC, True), bool):
        raise StudyError(f"{key}.{AUTOMATIC} must be true or false, not {automatic!r:.80}")
    requests: dict[str, Request] = {}
    for name, entry in given.items():
        if name == AUTOMATIC or entry is None:
            continue
        if not (isinstance(name, str) and re.fullmatch(r"\w[\w-]{0,99}", name)):
            raise StudyError(f"{key}: {name!r} names a file, so it may have only letters, digits, - and _")
        if name.lower() in map(str.lower, requests):
            raise StudyError(f"{key}: {name!r} differs from another name only in case")
        if not is_table and name in _IMPORTED:
            raise StudyError(f"rename figures.{name}: its script would hide Python's module {name}")
        try:
            requests[name] = read_request(entry, is_table, manifest)
        except StudyError as error:
            raise StudyError(f"{key}.{name}: {error}") from None
    return requests, automatic


def check_requests(manifest: Manifest, dgp: Any = None) -> list[str]:
    """Raises for what must be a mistake. Returns warnings of names that an override may have removed."""
    warnings = []
    dgp_arguments = [] if dgp is None else arguments_of("the DGP", dgp, first="rng").names
    for key, given in (("figures", manifest.figures), ("tables", manifest.tables)):
        requests, _ = read_requests(given, key == "tables", manifest)
        try:
            json.dumps(given)
        except TypeError as error:
            raise StudyError(f"{key} may hold only text, numbers, lists and dicts: {error}") from None
        for name, request in requests.items():
            for absence, is_mistake in _absences(request, manifest, dgp_arguments):
                if is_mistake:
                    raise StudyError(f"{key}.{name}: {absence}")
                warnings.append(f"{key}.{name} will go without an {absence}")
    return warnings


def _absences(
    request: Request, manifest: Manifest, dgp_arguments: Collection[str]
) -> Iterator[tuple[StudyError, bool]]:
    methods = list(dict.fromkeys([*manifest.estimators, *manifest.variants]))
    levels = {name: [*map(identity, keys)] for name, keys in manifest.levels.items()}
    levels |= tuning_levels(manifest) | {"estimator": list(manifest.estimators), "variant": methods}
    dimensions = [*levels, "estimand"]
    lacks_estimator = not {*request.where.get("estimator", [])} <= {*manifest.estimators}
    lacks_estimator |= any(override.startswith("estimators") for override in manifest.command[1:])
    for name in dict.fromkeys([*request.placed, *request.where]):
        if name not in dimensions:
            # A config may have lost an estimator, and its tuning parameters with it. Only a near miss tells.
            is_typo = get_close_matches(str(name).lower(), [x.lower() for x in dimensions], cutoff=0.7)
            was_removed = name in dgp_arguments or lacks_estimator or (manifest.command and not is_typo)
            yield unknown("dimension", name, dimensions), not was_removed
        elif name in levels and (absent := [x for x in request.where.get(name, []) if x not in levels[name]]):
            yield unknown(f"level of {name}:", absent[0], levels[name]), False
    # Fits may return estimands that the truth does not name, so again only a near miss tells.
    truth = manifest.scenarios[0].truth
    estimands = [*by_label({name: truth[name] for name in truth if name not in manifest.curves})]
    estimands += [name for name in truth if truth[name] is None]
    for name in request.where.get("estimand", []):
        if not entries_of(name, estimands) and get_close_matches(name, estimands, cutoff=0.8):
            yield unknown("estimand", name, estimands), False
    if request.reference is not None and request.reference not in methods:
        yield unknown("reference", request.reference, methods), False
    if request.curve is not None and manifest.curves and request.curve not in manifest.curves:
        yield unknown("curve", request.curve, manifest.curves), True
