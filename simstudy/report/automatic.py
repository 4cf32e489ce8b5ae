"""The figures and tables that a grid's dimensions call for."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from simstudy.report.layout import by_interest, is_size
from simstudy.report.requests import Request, read_request
from simstudy.report.tabulating import has_values, is_about_tests
from simstudy.report.view import View, view_of
from simstudy.results.grids import Grids

# With more variants than this, a swept estimator is shown at its best tuning.
_FEW_VARIANTS = 8
_MOST_OF_A_KIND = 3
_WORST_VARIANTS = 12


def automatic_table(grids: Grids) -> Request:
    return Request("table", best=None if len(grids.manifest.variants) > _FEW_VARIANTS else False)


def automatic_figures(grids: Grids) -> dict[str, Request]:
    """The most telling comes first."""
    view = view_of(grids, Request("table", best=False), is_strict=True)
    requests: dict[str, Request] = {}
    for words, given in _figures(view):
        # The hyphen keeps a script from hiding a module of its name.
        stem = name = "-".join(re.sub(r"\W", "_", word)[:40] for word in words)
        while name.lower() in map(str.lower, requests):
            name = f"{stem}-{len(requests)}"
        requests[name] = read_request(given, False, grids.manifest)
    return requests


def _figures(view: View) -> Iterator[tuple[list[str], dict[str, Any]]]:
    best = {} if len(view.levels["variant"]) > _FEW_VARIANTS else {"best": False}
    factors = by_interest(view, view.factors)
    measure = next((x for x in ("mse", "rejection_rate", "mean_estimate") if has_values(view, x)), None)
    along = {"x": factors[0], **best} if factors else best
    by = ["by", factors[0] if factors else "method"]

    if is_about_tests(view):
        kind = "sweep" if factors else "lollipop"
        yield ["rejections", *by], {"kind": kind, "measure": "rejection_rate", **along}
    if measure is not None and not (measure == "rejection_rate" and factors):
        yield from _by_tuning(view, measure)
    if measure == "mse" and (sizes := [name for name in factors if is_size(view, name)]):
        yield ["rate", "in", sizes[0]], {"kind": "rate", "x": sizes[0], **best}
    elif measure in ("mse", "mean_estimate"):
        yield [measure, *by], {"kind": "sweep" if factors else "lollipop", "measure": measure, **along}
    reference = view.grid.attrs["reference"]
    if has_values(view, "efficiency") and len(view.levels["variant"]) > 1:
        others = [x for x in view.levels["estimator"] if x != reference]
        where = {"where": {"estimator": others}} if others else {}
        kind = "efficiency" if factors else "lollipop"
        yield ["efficiency", *by], {"kind": kind, "measure": "efficiency", **along, **where}
    for curve in list(view.grids.replications.curves)[:_MOST_OF_A_KIND]:
        yield ["curve", curve], {"kind": "curve", "curve": curve}
    if has_values(view, "coverage"):
        yield ["coverage", *by], {"kind": "coverage", **along}
        yield ["zip", "plot"], {"kind": "zip", **best}
    if has_values(view, "bias"):
        yield ["bias", "lollipop"], {"kind": "lollipop", **best}
    if measure is not None and len(factors) > 1 and view.count(factors) >= 8:
        yield ["nested", "loop"], {"kind": "nested_loop", "measure": measure, **best}
    if (failed := view.values("n_failed")).any():
        counts = np.bincount(view.codes["variant"], failed)
        worst = [code for code in np.argsort(-counts, kind="stable")[:_WORST_VARIANTS] if counts[code]]
        title = (
            f"Failure rates of the {len(worst)} of {np.count_nonzero(counts)} failing variants that fail most"
        )
        where = {"variant": [view.levels["variant"][code] for code in worst]}
        estimand = np.bincount(view.codes["estimand"], failed).argmax()
        where["estimand"] = [view.levels["estimand"][estimand]]
        named = {"title": title} if len(worst) < np.count_nonzero(counts) else {}
        yield ["failure", "rates"], {"kind": "failures", "x": "variant", "where": where, **named}


def _by_tuning(view: View, measure: str) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """Estimators with the same tuning parameters share figures. Those without any stand beside them."""
    families: dict[tuple[str, ...], list[str]] = {}
    for code in view.present("estimator"):
        own = view.keep("estimator", [code])
        families.setdefault(tuple(by_interest(own, view.tuning)), []).append(view.levels["estimator"][code])
    untuned = families.pop((), [])[:_MOST_OF_A_KIND]
    for tuning, estimators in list(families.items())[:_MOST_OF_A_KIND]:
        common = {"measure": measure, "x": tuning[0]}
        if len(tuning) > 1:
            heatmap = {"kind": "heatmap", "y": tuning[1], "where": {"estimator": estimators}}
            yield ["heatmap", *estimators[:2]], common | heatmap
        is_crowded = measure == "mse" and len(tuning) > 1 and len(tuning) + len(estimators) > 3
        sweep = {"kind": "sweep", "best": is_crowded, "where": {"estimator": untuned + estimators}}
        yield [measure, "by", tuning[0], *estimators[:2]], common | sweep
    if families and view.count(["variant"]) > _FEW_VARIANTS:
        yield [measure, "boxes"], {"kind": "box", "measure": measure}
