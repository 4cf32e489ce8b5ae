"""The figures and tables that a grid's dimensions call for."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.report.figures.catalogue import read_figure_request
from simstudy.report.figures.kinds.rate import is_size
from simstudy.report.figures.layout import by_interest
from simstudy.report.figures.replications import has_p_values
from simstudy.report.requests import Request
from simstudy.report.table_style import TableStyle
from simstudy.report.tables.choosing import FEW_ESTIMANDS, has_values, is_about_tests
from simstudy.report.tables.table import TERMINAL
from simstudy.report.view import View, view_of
from simstudy.results.grids import Grids

# With more variants than this, a swept estimator is shown at its best tuning.
_FEW_VARIANTS, _FEW_CURVES = 8, 4
_MOST_OF_A_KIND = 3
# The words of a figure's name, and its request as a user would write it.
_Named = tuple[list[str], dict[str, Any]]


def automatic_tables(grids: Grids) -> dict[str, Request]:
    """The first leads with the losses. Beside losses, many estimands get a table of their own."""
    best = None if len(grids.manifest.variants) > _FEW_VARIANTS else False
    summary, variants = grids.shared_summary(), len(grids.manifest.variants)
    labels = summary.estimand.values.tolist()
    # Tests alone have few measures, so they fit side by side where a row for each would not fit the screen.
    is_long = len(grids.manifest.scenarios) * variants * len(labels) > TERMINAL[0]
    is_wide = is_long and 1 < variants <= _FEW_VARIANTS and np.isnan(summary.mean_estimate.values).all()
    tables = {"summary": Request("table", best=best, title="Performance measures")}
    if is_wide:
        tables["summary"] = replace(
            tables["summary"], places={"columns": ["variant"]}, style=TableStyle(before_measures=[])
        )
    estimands = [label for label in labels if label not in grids.manifest.losses]
    if FEW_ESTIMANDS < len(estimands) < len(labels):
        title = "Performance measures of each estimand"
        tables["estimands"] = Request(
            "table", where={"estimand": _names_of(estimands)}, best=best, title=title
        )
    return tables


def automatic_figures(grids: Grids) -> dict[str, Request]:
    """The most informative comes first."""
    view = view_of(grids, Request("table", best=False), is_strict=True)
    published = {entry["measure"] for entry in grids.manifest.published}
    figures = [*_of_losses(view), *_of_estimands(view), *_of_failures(view)]
    # A figure that compares the methods on a published measure shows the published values too.
    figures.sort(key=lambda named: _compared_measure(named[0]) not in published)
    requests: dict[str, Request] = {}
    for words, given in figures:
        # The hyphen keeps a script from hiding a module of its name.
        stem = name = "-".join(re.sub(r"\W", "_", word)[:40] for word in words)
        while name.lower() in map(str.lower, requests):
            name = f"{stem}-{len(requests)}"
        requests[name] = read_figure_request(given, grids.manifest)
    return requests


def _compared_measure(words: list[str]) -> str | None:
    """Of a figure that `_Cells.compared` has named."""
    return words[0] if len(words) == 3 and words[1] == "by" else None


@dataclass(frozen=True)
class _Cells:
    """Some estimands' cells, and the requests for figures of them. ``where`` names those estimands."""

    view: View
    where: dict[str, Any]

    @cached_property
    def factors(self) -> list[str]:
        return by_interest(self.view, self.view.factors)

    @cached_property
    def has_few_variants(self) -> bool:
        return len(self.view.levels["variant"]) <= _FEW_VARIANTS

    @cached_property
    def has_rivals(self) -> bool:
        """Whether there is more to compare than one estimator's tuning values."""
        return self.has_few_variants or bool(self.factors) or len(self.view.levels["estimator"]) > 1

    @cached_property
    def is_scattered(self) -> bool:
        """Whether few scenarios differ in one factor alone, so that there are no lines to draw."""
        view, factors = self.view, self.factors
        return len(factors) > 1 and view.count(factors) < 1.5 * view.count(factors[1:])

    def request(self, kind: str, **keys: Any) -> dict[str, Any]:
        best = {"best": False} if self.has_few_variants else {}
        return {"kind": kind, **best, **keys, "where": self.where | keys.get("where", {})}

    def compared(self, kind: str, measure: str, name: str = "", **keys: Any) -> _Named:
        """The methods side by side, against the most interesting factor."""
        if self.is_scattered:
            against, request = "factors", self.request("scatter", measure=measure, **keys)
        elif self.factors:
            against = self.factors[0]
            request = self.request(kind, measure=measure, x=against, **keys)
        else:
            against = "method"
            request = self.request(kind if kind == "coverage" else "lollipop", measure=measure, **keys)
        return [name or measure, "by", against], request

    def by_tuning(self, measure: str, name: str = "") -> Iterator[_Named]:
        """Estimators with the same tuning parameters share figures. Those without any stand beside them."""
        view, name = self.view, name or measure
        can_choose = measure == "mse" or view.has_only_losses
        families = _families(view)
        untuned = families.pop((), [])[:_MOST_OF_A_KIND]
        for parameters, estimators in list(families.items())[:_MOST_OF_A_KIND]:
            if len(parameters) > 1:
                axes = {"x": parameters[0], "y": parameters[1], "best": can_choose and len(parameters) > 2}
                heatmap = self.request("heatmap", measure=measure, where={"estimator": estimators}, **axes)
                yield ["heatmap", *estimators[:2], *([name] if view.has_only_losses else [])], heatmap
            x = parameters[2] if len(parameters) > 2 and view.is_numeric(parameters[2]) else parameters[0]
            is_crowded = can_choose and len(parameters) > 1 and len(parameters) + len(estimators) > 3
            where = {"estimator": untuned + estimators}
            sweep = self.request("sweep", measure=measure, x=x, best=is_crowded, where=where)
            yield [name, "by", x, *estimators[:2]], sweep
        widest = max(families, key=len, default=())
        is_alone = len(view.levels["estimator"]) == 1
        if len(widest) > 1 or (widest and not is_alone and not self.has_few_variants):
            boxes = [] if is_alone else ["estimator"]
            if is_alone or len(widest) > 2:
                boxes.append(widest[-1])
            yield [name, "boxes"], self.request("box", measure=measure, x=boxes, best=False)


def _families(view: View) -> dict[tuple[str, ...], list[str]]:
    """The estimators that vary each set of tuning parameters. Numbers come first in a set."""
    families: dict[tuple[str, ...], list[str]] = {}
    for estimator, own in view.grids.manifest.tuning.items():
        varying = [name for name in own if len(own[name]) > 1 and name in view.tuned]
        varying.sort(key=lambda name: not view.is_numeric(name))
        families.setdefault(tuple(varying), []).append(estimator)
    return families


def _names_of(labels: list[str]) -> list[str]:
    """Names a vector once, rather than each of its entries."""
    return list(dict.fromkeys(label.partition("[")[0] or label for label in labels))


def _part(view: View, is_wanted: np.ndarray) -> _Cells:
    """``is_wanted`` is a mask of the estimands."""
    if is_wanted.all():
        return _Cells(view, {})
    names = _names_of(np.array(view.levels["estimand"])[is_wanted].tolist())
    return _Cells(view.take(is_wanted[view.codes["estimand"]]), {"estimand": names})


def _of_losses(view: View) -> Iterator[_Named]:
    is_loss = np.isin(view.levels["estimand"], view.grids.manifest.losses)
    if not is_loss.any() or not has_values((cells := _part(view, is_loss)).view, "mean_estimate"):
        return
    losses = cells.view.shown_levels("estimand")
    best_by = view.grids.manifest.best_by
    leading = str(best_by) if best_by in losses else losses[0]
    alone = _part(view, np.array(view.levels["estimand"]) == leading)
    of_leading = list(_of_loss_means(alone, leading))
    if len(losses) == 1 or leading == best_by:
        yield from of_leading
    if len(losses) > 1:  # a heatmap has one scale, which different losses cannot share
        yield from (named for named in _of_loss_means(cells, "losses") if named[1]["kind"] != "heatmap")
        yield from (named for named in of_leading if named[1]["kind"] == "heatmap" and leading != best_by)


def _of_loss_means(cells: _Cells, name: str) -> Iterator[_Named]:
    if cells.has_rivals:
        yield cells.compared("sweep", "mean_estimate", name)
    yield from cells.by_tuning("mean_estimate", name)


def _of_estimands(whole: View) -> Iterator[_Named]:
    is_estimand = ~np.isin(whole.levels["estimand"], whole.grids.manifest.losses)
    if not is_estimand.any():
        return
    cells = _part(whole, is_estimand)
    view, has_intervals = cells.view, has_values(cells.view, "coverage")
    if is_about_tests(view):
        yield cells.compared("sweep", "rejection_rate")
    if has_values(view, "adjusted_power"):
        yield cells.compared("sweep", "adjusted_power")
    if has_intervals and _share_their_estimates(view):
        yield cells.compared("coverage", "coverage", best=False)
        yield cells.compared("sweep", "interval_width", best=False)
        yield from cells.by_tuning("coverage")
        yield ["zip", "plot"], cells.request("zip", best=False)
    else:
        yield from _of_estimates(whole, cells)
    for measure in view.grids.manifest.measures[:_MOST_OF_A_KIND]:
        if has_values(view, measure):
            yield cells.compared("sweep", measure)
    if is_about_tests(view) and has_p_values(view).any():
        yield ["p", "values"], cells.request("ecdf")


def _of_estimates(whole: View, cells: _Cells) -> Iterator[_Named]:
    view = cells.view
    measure = next((x for x in ("mse", "rejection_rate", "mean_estimate") if has_values(view, x)), None)
    if measure is None:
        return
    yield from cells.by_tuning(measure)
    sizes = [name for name in cells.factors if measure == "mse" and _shows_rate(view, name)]
    if sizes:
        yield ["rate", "in", sizes[0]], cells.request("rate", measure="rmse", x=sizes[0])
    elif cells.has_rivals and measure != "rejection_rate":
        yield cells.compared("sweep", measure)
    others = [name for name in view.levels["estimator"] if name != view.grid.attrs["reference"]]
    if has_values(view, "efficiency") and others:
        yield cells.compared("efficiency", "efficiency", where={"estimator": others})
    for curve in list(view.grids.replications.curves)[:_MOST_OF_A_KIND]:
        best = False if len(view.levels["variant"]) <= _FEW_CURVES else None
        yield ["curve", curve], {"kind": "curve", "curve": curve, "best": best}
    if has_values(view, "coverage"):
        # The tuning with the lowest MSE may be one that gives no intervals.
        at_best = view_of(view.grids, Request("table", where=cells.where), is_strict=False)
        tuning: dict[str, Any] = {} if has_values(at_best, "coverage") else {"best": False}
        yield cells.compared("coverage", "coverage", **tuning)
        yield ["zip", "plot"], cells.request("zip", **tuning)
    is_parameter = ~np.isin(whole.levels["estimand"], list(whole.scores))
    if is_parameter.any() and cells.has_rivals:
        parameters = _part(whole, is_parameter)
        if has_values(parameters.view, "bias") and cells.is_scattered:
            yield parameters.compared("lollipop", "bias")
        elif has_values(parameters.view, "bias"):
            yield ["bias", "lollipop"], parameters.request("lollipop")
    if len(cells.factors) > 1 and view.count(cells.factors) >= 8 and not cells.is_scattered:
        yield ["nested", "loop"], cells.request("nested_loop", measure=measure)


def _of_failures(view: View) -> Iterator[_Named]:
    """A fit mostly fails for all its estimands, so the one with the most failures stands for them."""
    if (counts := np.bincount(view.codes["estimand"], view.values("n_failed"))).any():
        where = {"estimand": view.levels["estimand"][counts.argmax()]}
        yield ["failure", "rates"], {"kind": "failures", "where": where}


def _share_their_estimates(view: View) -> bool:
    """As the intervals of a bootstrap study do: then only the intervals tell the variants apart."""
    mse = view.grid.mse.isel(estimand=view.present("estimand"))
    return mse.sizes["variant"] > 1 and not (mse.max("variant") > mse.min("variant")).any()


def _shows_rate(view: View, factor: str) -> bool:
    others = view.ranks([name for name in (*view.factors, "variant", "estimand") if name != factor])
    return is_size(view, factor) and np.bincount(others).min() > 2
