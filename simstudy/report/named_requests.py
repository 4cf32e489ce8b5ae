"""A study's ``figures`` and ``tables``, which map names to requests, and their checks before a run."""

import json
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from simstudy.report.figures.catalogue import read_figure_request
from simstudy.report.requests import Request, read_table_request, tuning_levels
from simstudy.results.picking import named_by
from simstudy.store.files import require_file_name
from simstudy.store.manifest import Manifest
from simstudy.study.errors import StudyError, unknown
from simstudy.study.functions.binding import arguments_of
from simstudy.study.levels import identity
from simstudy.study.truth import by_label, entries_of

AUTOMATIC = "automatic"
# A script of one of these names would be imported in place of the module, by every script beside it.
_IMPORTED = {*sys.stdlib_module_names, "numpy", "pandas", "xarray", "matplotlib", "scipy", "netCDF4", "dask"}


def read_requests(given: Any, is_table: bool, manifest: Manifest) -> tuple[dict[str, Request], bool]:
    """The requests by name, and whether automatic ones are wanted too."""
    key = "tables" if is_table else "figures"
    read = read_table_request if is_table else read_figure_request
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
        require_file_name(key, name)
        if name.lower() in map(str.lower, requests):
            raise StudyError(f"{key}: {name!r} differs from another name only in case")
        if not is_table and name in _IMPORTED:
            raise StudyError(f"rename figures.{name}: its script would hide Python's module {name}")
        try:
            requests[name] = read(entry, manifest)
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
            for lack, is_mistake in _unknown_names(request, manifest, dgp_arguments):
                if is_mistake:
                    raise StudyError(f"{key}.{name}: {lack}")
                warnings.append(f"{key}.{name} will go without an {lack}")
    return warnings


def _unknown_names(
    request: Request, manifest: Manifest, dgp_arguments: Collection[str]
) -> Iterator[tuple[StudyError, bool]]:
    """Each name in the request that the study lacks, and whether it must be a mistake."""
    methods = list(dict.fromkeys([*manifest.estimators, *manifest.methods.values(), *manifest.variants]))
    levels = {name: [*map(identity, keys)] for name, keys in manifest.levels.items()}
    levels |= tuning_levels(manifest) | {"estimator": list(manifest.estimators), "variant": methods}
    dimensions = [*levels, "estimand"]
    lacks_estimator = not {*request.where.get("estimator", [])} <= {*manifest.estimators}
    lacks_estimator |= any(override.startswith("estimators") for override in manifest.command[1:])
    for name in dict.fromkeys([*request.placed, *request.where]):
        if name not in dimensions:
            # An override may have removed an estimator and its tuning parameters. So in a config, an unknown
            # name is a mistake only if it looks like a typo of a known one.
            is_typo = get_close_matches(str(name).lower(), [x.lower() for x in dimensions], cutoff=0.7)
            was_removed = name in dgp_arguments or lacks_estimator or (manifest.command and not is_typo)
            yield unknown("dimension", name, dimensions), not was_removed
        elif name in levels:
            absent = [key for key in request.where.get(name, []) if not named_by(name, key, levels[name])]
            if absent:
                yield unknown(f"level of {name}:", absent[0], levels[name]), False
    # Fits may return estimands that the truth does not name, so warn only of what looks like a typo.
    truth = manifest.scenarios[0].truth
    estimands = [*by_label({name: truth[name] for name in truth if name not in manifest.curves})]
    estimands += [name for name in truth if truth[name] is None]
    estimands += [*manifest.losses, *manifest.curves]
    for name in filter(None, [*request.where.get("estimand", []), request.by]):
        if not entries_of(name, estimands) and get_close_matches(name, estimands, cutoff=0.8):
            yield unknown("estimand", name, estimands), False
    if request.reference is not None and request.reference not in methods:
        yield unknown("reference", request.reference, methods), False
    if request.curve and manifest.curves and request.curve not in manifest.curves:
        yield unknown("curve", request.curve, manifest.curves), True
