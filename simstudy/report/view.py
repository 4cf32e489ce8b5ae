"""The cells of a grid that one table or figure shows."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from simstudy.report.numbers import level_text, listed, short_forms
from simstudy.report.requests import METHODS, Request, tuning_levels
from simstudy.report.sources import source_grid
from simstudy.results.axes import Axes
from simstudy.results.checks.verdicts import Location, Verdict, shown_in
from simstudy.results.grids import Grids
from simstudy.results.picking import named_by
from simstudy.results.summary import is_in_design
from simstudy.study.errors import StudyError, require_known, unknown
from simstudy.study.names import LONE_ESTIMAND
from simstudy.study.privacy import publishable
from simstudy.study.truth import distance_label


@dataclass(frozen=True)
class View:
    """Cell i has the level ``levels[name][codes[name][i]]`` of each dimension.

    ``short`` has the shorter texts of long numbers, and of paths and URLs.
    """

    grids: Grids
    request: Request
    grid: xr.Dataset
    levels: dict[str, list[Any]]
    codes: dict[str, np.ndarray]
    short: dict[str, str]

    def __len__(self) -> int:
        return len(self.codes["variant"])

    @property
    def factors(self) -> list[str]:
        # A curve's grid renames a factor that has the name of one of its own variables.
        return [name if name in self.levels else f"{name}_" for name in self.grids.manifest.levels]

    @property
    def tuning(self) -> list[str]:
        return [x for x in self.levels if x not in METHODS and self.grid.variables[x].dims == ("variant",)]

    @property
    def tuned(self) -> list[str]:
        """The tuning parameters proper. The others name alternatives of steps, which are methods."""
        return [name for name in self.tuning if name not in self.grids.alternatives]

    @property
    def is_at_best(self) -> bool:
        return "best" in self.grid.attrs

    @property
    def scores(self) -> dict[str, str]:
        """The estimands that are losses, or the distances of the curves that they map to."""
        curves = {distance_label(name): name for name in self.grids.replications.curves}
        return dict.fromkeys(self.grids.manifest.losses, "") | curves

    @property
    def has_only_losses(self) -> bool:
        return "estimand" in self.codes and {*self.shown_levels("estimand")} <= {*self.grids.manifest.losses}

    def values(self, name: str) -> np.ndarray:
        """A variable in each cell. A curve's has a row a cell."""
        variable = self.grid.variables[name]
        return variable.values[tuple(self.codes[dim] for dim in variable.dims if dim in self.codes)]

    def present(self, name: str) -> np.ndarray:
        """The codes of the levels that occur."""
        return np.flatnonzero(np.bincount(self.codes[name]))

    def shown_codes(self, name: str) -> np.ndarray:
        """Like `present`, but without the level that stands for 'does not apply'."""
        codes = self.present(name)
        return codes[self._has_value(name)[codes]] if name in self.tuning else codes

    def shown_levels(self, name: str) -> list[Any]:
        return [self.levels[name][code] for code in self.shown_codes(name)]

    def applies(self, name: str) -> np.ndarray:
        """Whether each cell has the dimension. An estimator may lack a tuning parameter."""
        return self._has_value(name)[self.codes[name]] if name in self.tuning else np.ones(len(self), bool)

    def _has_value(self, name: str) -> np.ndarray:
        return np.array([level == level and level != "" for level in self.levels[name]])

    def rising_codes(self, name: str) -> np.ndarray:
        """Each cell's code, renumbered so that numbers rise. Where it does not apply comes first."""
        if not self.is_numeric(name):
            return self.codes[name]
        sizes = [x if isinstance(x, int | float) and x == x else -np.inf for x in self.levels[name]]
        return np.argsort(np.argsort(sizes))[self.codes[name]]

    def scenarios(self) -> np.ndarray:
        """Each cell's place among the manifest's scenarios."""
        positions = tuple(self.codes[str(dim)] for dim in self.grid.n_ok.dims[:-2])
        return np.broadcast_to(Axes(self.grids.manifest).scenario_at[positions], len(self))

    def whole(self) -> "View":
        """All the cells of the grid, as before any were picked."""
        return _whole(self.grids, self.request, self.grid)

    def is_numeric(self, name: str) -> bool:
        return all(type(x) in (int, float) and np.isfinite(x) for x in self.shown_levels(name))

    def ranks(self, names: Sequence[str]) -> np.ndarray:
        """Each cell's place, from 0, among the combinations of levels of ``names`` that occur."""
        rank = np.zeros(len(self), np.int64)
        for name in names:
            rank = pd.factorize(rank * len(self.levels[name]) + self.codes[name], sort=True)[0]
        return rank

    def count(self, names: Sequence[str]) -> int:
        return int(self.ranks(names).max()) + 1

    def take(self, cells: np.ndarray) -> "View":
        return replace(self, codes={name: codes[cells] for name, codes in self.codes.items()})

    def keep(self, name: str, codes: Sequence[int]) -> "View":
        """Estimators that lack the tuning parameter ``name`` stay."""
        if name in self.tuning:
            codes = [*codes, *np.flatnonzero(~self._has_value(name))]
        return self.take(np.isin(self.codes[name], codes))

    def label(self, name: Any) -> str:
        text = level_text(name)
        return self.request.labels.get(text, self.short.get(text, text))

    def axis_label(self, names: Sequence[str]) -> str:
        """Empty where the levels speak for themselves, as methods' names and combinations do."""
        return self.label(names[0]) if len(names) == 1 and names[0] not in (*METHODS, "estimand") else ""

    def measure_label(self, name: str) -> str:
        labels = self.request.labels
        if name in labels:
            return labels[name]
        own = name.removeprefix("info_").removeprefix("theory_")
        return self._label_of_score(name) or labels.get(own, self.grids.measure(name).label)

    def _label_of_score(self, measure: str) -> str:
        """Empty unless the view holds a lone loss or distance. A loss's mean goes by the loss's name."""
        if "estimand" not in self.codes or len(shown := self.present("estimand")) > 1:
            return ""
        if (name := self.levels["estimand"][shown[0]]) not in self.scores:
            return ""
        if (curve := self.scores[name]) and measure in ("mse", "rmse"):
            return ("root MISE of " if measure == "rmse" else "MISE of ") + self.label(curve)
        if measure in ("mean_estimate", "bias"):
            return self.label(name)
        prefix = self.grids.measure(measure).label_of_loss
        return f"{prefix} {self.label(name)}" if prefix else ""

    def describe(self, names: Sequence[str], cell: int) -> str:
        """As 'sam, h = 0.1'."""
        texts = {name: self.label(self.levels[name][self.codes[name][cell]]) for name in names}
        return ", ".join(
            text if name in (*METHODS, "estimand") else f"{self.label(name)} = {text}"
            for name, text in texts.items()
            if text
        )

    def unplaced(self, placed: Sequence[str]) -> list[str]:
        """The dimensions that ``placed`` leaves open: methods, then the estimand, then factors."""
        methods = [] if "variant" in placed else ["estimator", *self.tuning]
        return [x for x in (*methods, "estimand", *self.factors) if x in self.levels and x not in placed]

    def fixed(self, placed: Sequence[str]) -> str:
        """What all cells share, among the dimensions that are not placed. It follows the word "for".

        A parameter that only some estimators have comes after their names.
        """
        parts, scopes = [], []
        for name in self.unplaced(placed):
            codes = self.shown_codes(name)
            if len(codes) == 1 and (name != "estimand" or self.levels[name][codes[0]] != LONE_ESTIMAND):
                text = self.describe([name], int(np.argmax(self.codes[name] == codes[0])))
                if (applies := self.applies(name)).all():
                    parts.append(text)
                else:
                    owners = self.take(applies).shown_levels("estimator")
                    scopes.append(f"{listed(map(self.label, owners))}, {text}")
        return "; for ".join(filter(None, [", ".join(parts), *scopes]))

    def theories(self, measure: str) -> dict[str, np.ndarray]:
        """Each theory of the measure, in the cells of the variants that it speaks of."""
        has_other_reference = self.grid.attrs["reference"] != (self.grids.manifest.reference or "")
        if self.grids.measure(measure).ratio_of and has_other_reference:
            return {}
        found = {}
        for name, variable in self.grid.data_vars.items():
            if variable.attrs.get("measure") == measure:
                owner = variable.attrs["variant"]
                applies = (
                    (self.values("estimator") == owner) | (self.values("variant") == owner) | (not owner)
                )
                found[str(name)] = np.where(applies, self.values(str(name)), np.nan)
        return {name: values for name, values in found.items() if np.isfinite(values).any()}

    def published(self, measure: str) -> Iterator[tuple[int, Verdict]]:
        """The verdict on each published value of the measure, with its cell."""
        manifest, record = self.grids.manifest, self.grids.measure(measure)
        is_published = self.request.published and any(
            entry["measure"] == measure for entry in manifest.published
        )
        if not is_published or self.grid.attrs.get("restricted") or self.request.curve is not None:
            return
        # A verdict is at the study's own tuning rule and null scenario.
        if self.request.by not in (None, manifest.best_by) and (self.is_at_best or record.ratio_of):
            return
        if measure == "adjusted_power" and self.request.null_scenario not in (None, manifest.null_scenario):
            return
        found = list(shown_in(self.grids.verdicts, record, self.grid.attrs, manifest.reference))
        cells = self.cells_at([location for location, _ in found])
        yield from ((cell, verdict) for cell, (_, verdict) in zip(cells, found, strict=True) if cell >= 0)

    def cells_at(self, locations: Sequence[Location]) -> list[int]:
        """The view's cell at each location, or -1."""
        dims = [str(dim) for dim in self.grid.n_ok.dims[:-2]]
        keys = [*(self.codes[dim] for dim in dims), self.values("variant"), self.values("estimand")]
        wanted = [(*location.position, location.variant, location.estimand) for location in locations]
        return pd.MultiIndex.from_arrays(keys).get_indexer(wanted).tolist() if wanted else []


def view_of(grids: Grids, request: Request, is_strict: bool) -> View:
    """Unless ``is_strict``, it goes without dimensions and levels that the run lacks, while any are left."""
    tuning = tuning_levels(grids.manifest)
    known = [*grids.manifest.levels, *METHODS, *tuning, "estimand"]
    if is_strict:
        require_known("dimension", [*request.placed, *request.where], known)
        for name in tuning.keys() & request.where.keys():
            absent = [key for key in request.where[name] if not named_by(name, key, tuning[name])]
            require_known(f"level of {name}:", absent, tuning[name])
    grid = source_grid(grids, request)
    view = _whole(grids, request, grid)
    for name, keys in request.where.items():
        if name in view.levels and not (name == "variant" and view.is_at_best):
            view = view.keep(name, _wanted_codes(view, name, keys, is_strict))
        elif name not in known and {*request.where.get("estimator", [])} - {*grids.manifest.estimators}:
            continue  # the tuning of an estimator that is gone
        elif name not in known:
            raise unknown("dimension", name, known)
    if not len(view):
        raise StudyError("the design has no cell with the levels that `where` asks for")
    places = {place: [x for x in names if x in view.levels] for place, names in request.places.items()}
    if any(request.places.get(axis) and not places[axis] for axis in "xy"):
        raise unknown("dimension", next(x for x in request.placed if x not in view.levels), view.levels)
    return replace(view, request=replace(request, places=places))


def _whole(grids: Grids, request: Request, grid: xr.Dataset) -> View:
    is_there, dims = is_in_design(grid), [str(dim) for dim in grid.n_ok.dims]
    if request.curve is not None:  # all the points of a curve are one cell
        is_there, dims = np.asarray(is_there.any(axis=-1)), dims[:-1]
    codes: dict[str, np.ndarray] = dict(zip(dims, np.nonzero(is_there), strict=True))
    levels = {dim: grid[dim].values.tolist() for dim in dims}
    # Estimators and tuning parameters lie along `variant`, and a scenario table's factors along `scenario`.
    for name, coordinate in grid.coords.items():
        if coordinate.ndim == 1 and name not in grid.dims:
            values = coordinate.values
            is_number = values.dtype.kind in "if"
            along_dim, found = pd.factorize(values, sort=is_number, use_na_sentinel=False)
            codes[str(name)], levels[str(name)] = along_dim[codes[str(coordinate.dims[0])]], found.tolist()
    variants = grids.manifest.variants.values()
    tuning = [list({v.tuning[x] for v in variants if x in v.tuning}) for x in tuning_levels(grids.manifest)]
    short = {text: form for own in (*levels.values(), *tuning) for text, form in short_forms(own).items()}
    for own in levels.values():
        short |= _public_forms(own)
    return View(grids, request, grid, levels, codes, short)


def _public_forms(levels: Sequence[Any]) -> dict[str, str]:
    """Levels that are paths or URLs, as they may be published. Those that come out alike are numbered."""
    forms = {x: publishable(x) for x in levels if isinstance(x, str) and ("/" in x or "\\" in x)}
    counts = Counter(forms.values())
    return {
        level: form if counts[form] == 1 else f"{form} ({number})"
        for number, (level, form) in enumerate(forms.items(), 1)
    }


def _wanted_codes(view: View, name: str, keys: Sequence[str], is_strict: bool) -> list[int]:
    found = {key: named_by(name, key, view.levels[name]) for key in keys}
    absent = [key for key, codes in found.items() if not codes]
    if absent and (is_strict or (len(absent) == len(found) and name not in view.tuning)):
        raise unknown(f"level of {name}:", absent[0], filter(None, map(level_text, view.levels[name])))
    return [code for codes in found.values() for code in codes]


def level_notes(view: View, measures: Sequence[str]) -> list[str]:
    """Names the estimators that lack some of the measures because their intervals are at another level."""
    names = [name for name in measures if view.grids.measure(name).level_of and name in view.grid]
    lacking: dict[tuple[float, str], list[str]] = {}
    for code in view.present("estimator") if names else ():
        cells, estimator = view.take(view.codes["estimator"] == code), view.levels["estimator"][code]
        absent = [view.measure_label(name) for name in names if np.isnan(cells.values(name)).all()]
        if not absent or not cells.values("n_ok").any():
            continue
        own = view.grids.replications.own_levels(estimator, np.unique(cells.scenarios()).tolist())
        if own and not np.isclose(own, view.grid.attrs["level"]).any():
            lacking.setdefault((own[0], listed(absent, "or")), []).append(view.label(estimator))
    return [
        f"There is no {absent} at {100 * view.grid.attrs['level']:.4g}% for {listed(estimators)}, "
        f"which gave only {100 * level:.4g}% limits."
        for (level, absent), estimators in lacking.items()
    ]


def shared_notes(view: View, placed: Sequence[str]) -> list[str]:
    """What a reader of a table or figure must know of its cells."""
    notes = [f"For {fixed}." if (fixed := view.fixed(placed)) else ""]
    if view.is_at_best and (view.values("variant") != view.values("chosen").T).any():
        notes.append(view.grid.attrs["tuning_rule"])
    shown = view.shown_levels("estimand") if "estimand" in view.codes else []
    scores = [view.label(name) for name in shown if name in view.scores]
    if len(shown) > 1 and scores and not view.has_only_losses:
        notes.append(f"Losses, whose truth is 0: {', '.join(scores)}.")
    return [note for note in notes if note]
