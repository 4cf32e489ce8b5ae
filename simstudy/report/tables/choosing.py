"""Which measures a table shows, and of which cells."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from simstudy.measures.builtin import MEASURES
from simstudy.report.view import View

# With more estimands than this, a table that names no measures shows the losses alone.
FEW_ESTIMANDS = 3


@dataclass(frozen=True)
class Selection:
    """The means of the ``losses`` stand beside each cell of the ``view``, as if they were measures.

    ``names`` has the losses and the measures, in order. ``is_of_losses`` if the view holds no estimand.
    """

    view: View
    names: list[tuple[str, bool]]
    is_of_losses: bool = False

    @property
    def losses(self) -> list[str]:
        return [name for name, is_loss in self.names if is_loss]

    @property
    def measures(self) -> list[str]:
        return [name for name, is_loss in self.names if not is_loss]


def has_values(view: View, measure: str) -> bool:
    return measure in view.grid and not np.isnan(view.values(measure)).all()


def is_about_tests(view: View) -> bool:
    """Whether rejections are the point: there are tests but no intervals, or the truth meets the null."""
    if not has_values(view, "rejection_rate"):
        return False
    distance = np.abs(view.values("truth") - null_values(view))
    with_null, with_other = (set(view.codes["estimand"][x].tolist()) for x in (distance == 0, distance > 0))
    return bool(with_null & with_other) or bool((view.values("n_test") > view.values("n_interval")).any())


def null_values(view: View) -> np.ndarray:
    return view.values("null_value") if "null_value" in view.grid else np.zeros(len(view))


def is_wild(view: View, measure: str) -> np.ndarray:
    """Whether a few wild values decide the measure in each cell."""
    return (
        sum((view.values(count) for count in view.grids.measure(measure).spoiled_by), np.zeros(len(view))) > 0
    )


def at_estimand(view: View, estimand: str) -> View:
    """The same scenarios and variants, with each cell moved to this estimand."""
    return replace(
        view, codes={**view.codes, "estimand": np.full(len(view), view.levels["estimand"].index(estimand))}
    )


def select(view: View) -> Selection:
    """The request's measures, or else the usual ones, which lead with the losses."""
    grids, request = view.grids, view.request
    losses = [name for name in grids.manifest.losses if name in view.levels["estimand"]]
    of_estimands = view.take(~np.isin(view.values("estimand"), losses))
    if request.measures:
        names = [(name, name in losses and name not in view.grid) for name in request.measures]
    else:
        names = [(name, True) for name in losses if name in view.shown_levels("estimand")]
        is_few = len(of_estimands.present("estimand")) <= FEW_ESTIMANDS or "estimand" in request.placed
        if len(of_estimands) and (is_few or not names):
            names += [(name, False) for name in _usual_measures(of_estimands)]
        if view.is_at_best:
            names.append(("chosen", False))
    if names and all(name.startswith("info_") and has_values(view, name) for name, _ in names):
        view = _of_estimators_with(view, [name for name, _ in names])
    selection = Selection(view, names or [("n_ok", False)])
    if not selection.losses:
        return _with_every_tuning_shown(selection)
    if any(_is_of_an_estimand(view, name) for name in selection.measures):
        # The measures are of a loss only if `where` asks for that loss, or if there is nothing else.
        is_asked_for = bool(request.measures) and "estimand" in request.where
        cells = view if is_asked_for or not len(of_estimands) else of_estimands
        return _with_every_tuning_shown(replace(selection, view=cells))
    is_first = ~pd.Index(view.ranks([*view.factors, "variant"])).duplicated()
    return Selection(at_estimand(view.take(is_first), selection.losses[0]), names, is_of_losses=True)


def _of_estimators_with(view: View, flags: list[str]) -> View:
    """The others do not report these flags, and would have empty rows."""
    has_any = np.any([~np.isnan(view.values(name)) for name in flags], axis=0)
    return view.take(np.isin(view.codes["estimator"], view.codes["estimator"][has_any]))


def _usual_measures(view: View) -> list[str]:
    wanted = ["bias" if has_values(view, "bias") else "mean_estimate"]
    wanted += ["empirical_se", "mse", "coverage", "efficiency"]
    if is_about_tests(view):
        wanted.append("rejection_rate")
    # Adjusted power and a study's own measures are there only because the user has asked for them.
    wanted += ["adjusted_power", *(name for name in view.grids.measures if name not in MEASURES)]
    wanted = [name for name in dict.fromkeys(wanted) if not name.startswith("info_")]
    return [name for name in wanted if has_values(view, name)]


def _is_of_an_estimand(view: View, measure: str) -> bool:
    """Timings, counts, flags and the tuning belong to the fit as a whole."""
    return measure != "chosen" and view.grids.measure(measure).needs_success


def _with_every_tuning_shown(selection: Selection) -> Selection:
    """Where one method has two tunings in a row, because each is the best for something else, both show."""
    view = selection.view
    if not view.is_at_best or "chosen" in selection.measures:
        return selection
    has_two = bool(selection.losses) and has_other_tuning(view, selection.losses[0])
    if "estimand" in view.request.places.get("columns", []):
        chosen = pd.Series(view.values("chosen")).groupby(view.ranks([*view.factors, "variant"]))
        has_two |= bool((chosen.nunique() > 1).any())
    return replace(selection, names=[*selection.names, ("chosen", False)]) if has_two else selection


def has_other_tuning(view: View, loss: str) -> bool:
    """Whether the loss is anywhere at another tuning than the cell's own estimand."""
    return view.is_at_best and bool((at_estimand(view, loss).values("chosen") != view.values("chosen")).any())
