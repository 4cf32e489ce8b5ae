"""Finds the kinds of figure, reads requests for them, and plans their figures."""

import importlib
import pkgutil
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from simstudy.report.figures import kinds
from simstudy.report.figures.kind import Kind
from simstudy.report.figures.plot import Plot
from simstudy.report.requests import COMMON_KEYS, Request, given_keys, read_measures, read_request
from simstudy.report.view import view_of
from simstudy.results.catalogue import record_of
from simstudy.results.grids import Grids
from simstudy.store.manifest import Manifest
from simstudy.study.errors import StudyError, require_known

KINDS: dict[str, Kind] = {
    kind.name: kind
    for module in pkgutil.iter_modules(kinds.__path__, f"{kinds.__name__}.")
    for kind in importlib.import_module(module.name).KINDS
}


def read_figure_request(given: Mapping[str, Any], manifest: Manifest) -> Request:
    """Checks all that does not depend on the design's dimensions and levels."""
    given = given_keys(given)
    name = given.get("kind", "sweep")
    require_known("kind of figure", [name], KINDS)
    kind = KINDS[name]
    require_known(f"key of a {name} figure:", given, ("kind", *kind.keys, *COMMON_KEYS))
    if given.get("measure") == "estimate" and "estimate" not in kind.measures(manifest):
        raise StudyError(
            f"a {name} figure draws a measure. For the estimates themselves, use histogram or qq"
        )
    measures = read_measures(given, "measure", kind.measures(manifest))
    if len(measures) > 1:
        raise StudyError("a figure shows one measure; ask for a figure of each")
    request = kind.complete(read_request(name, measures, given), manifest)
    return _with_measure(request, kind, manifest)


def _with_measure(request: Request, kind: Kind, manifest: Manifest) -> Request:
    """Turns a loss into its mean. A kind that draws the size of errors draws the losses' means instead."""
    losses = [name for name in request.measures if name in manifest.losses]
    if not request.measures and record_of(manifest, kind.measure).is_size:
        named = request.where.get("estimand", manifest.losses)
        if set(named) <= set(manifest.losses):
            losses = list(named)
    if losses:
        return replace(request, measures=["mean_estimate"], where=request.where | {"estimand": losses})
    return replace(request, measures=request.measures or [kind.measure])


def plot_for(grids: Grids, request: Request, is_strict: bool = False) -> Plot:
    """Unless ``is_strict``, the figure goes without dimensions and levels that the run lacks."""
    return KINDS[request.kind].plan(view_of(grids, request, is_strict))
