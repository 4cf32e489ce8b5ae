"""Replications as tidy pandas rows."""

import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from simstudy.measures.intervals import has_intervals, intervals
from simstudy.results.axes import Axes
from simstudy.results.picking import pick, pick_scenarios
from simstudy.results.replications import TILES_A_LOAD, Draws, Replications, slabs
from simstudy.store.chunk import MISSING, OK, STATUSES
from simstudy.store.manifest import Point
from simstudy.study.truth import entry_labels

_ALWAYS = {"rep": "i8", "estimate": "f8", "se": "f8"}
_HIDDEN = {"status", "message", "warning", "lower", "upper", "level"}


def to_frame(replications: Replications, where: Mapping[str, Any], level: float) -> pd.DataFrame:
    """A row for each entry of each fit that was made. ``where`` picks levels, variants and estimands."""
    manifest, axes = replications.manifest, Axes(replications.manifest)
    scenarios, wanted, estimands = _picked(replications, axes, where)
    pieces = list(_pieces(replications, axes, scenarios, wanted, estimands))
    columns = _Columns(sum(piece.most_rows for piece in pieces))
    for piece in pieces:
        reps = manifest.reps[piece.scenario]
        for load in slabs(len(piece.points), len(piece.labels) * reps, TILES_A_LOAD):
            draws = replications.read(
                piece.scenario, piece.estimator, piece.points[load], piece.labels, texts=True
            )
            columns.add(draws, piece.scenario, piece.variants[load], piece.labels, level)
    joined: dict[str, Any] = {name: values[: columns.rows] for name, values in columns.arrays.items()}

    runs = columns.runs
    frame = {name: runs["scenario"].column(levels) for name, levels in axes.scenario_levels.items()}
    if (labels := replications.rep_labels) is not None:
        starts = runs["scenario"].column(np.cumsum([0, *manifest.reps]))
        joined["rep"] = np.concatenate(labels)[starts + joined["rep"]]
    methods = {name: runs["variant"].column(keys) for name, keys in axes.variant_coordinates.items()}
    frame["variant"] = methods.pop("variant")
    frame["estimand"] = runs["estimand"].column(np.array(list(columns.labels), str))
    first = {name: joined.pop(name) for name in _ALWAYS}
    first["status"] = runs["status"].column(np.array(STATUSES))
    first["message"] = runs["message"].column(np.array(list(columns.messages)))
    joined = first | joined
    # A factor may well be called p or df.
    joined = {f"fit_{name}" if name in frame else name: values for name, values in joined.items()}
    joined |= {f"tuning_{name}" if name in joined else name: values for name, values in methods.items()}
    return pd.DataFrame(frame | joined, copy=False)


def _picked(
    replications: Replications, axes: Axes, where: Mapping[str, Any]
) -> tuple[list[int], np.ndarray, set[str]]:
    """The scenarios, a mask of the variants, and the labels of the estimands."""
    labels = dict.fromkeys(label for some in replications.labels for label in some)
    for curve, at in replications.curves.items():
        labels |= dict.fromkeys(entry_labels(curve, (len(at),)))
    coords = axes.coordinates | {
        name: ("variant", values) for name, values in axes.variant_coordinates.items()
    }
    picked = pick(xr.Dataset(coords=coords | {"estimand": ("estimand", np.array(list(labels)))}), where)
    variants, names = np.arange(len(replications.manifest.variants)), list(labels)
    return (
        pick_scenarios(axes, {name: keys for name, keys in where.items() if name in axes.coordinates}),
        np.isin(variants, picked.get("variant", variants)),
        {names[position] for position in picked.get("estimand", range(len(names)))},
    )


class _Piece(NamedTuple):
    """The wanted part of one estimator's results in one scenario."""

    scenario: int
    estimator: str
    points: list[Point]
    variants: np.ndarray
    labels: list[str]
    most_rows: int


def _pieces(
    replications: Replications,
    axes: Axes,
    scenarios: list[int],
    wanted: np.ndarray,
    estimands: Collection[str],
) -> Iterator[_Piece]:
    for scenario in scenarios:
        shapes = replications.estimands_in(scenario)
        labels = [label for name, shape in shapes.items() for label in entry_labels(name, shape)]
        labels = [x for x in labels or replications.labels[scenario] if x in estimands]
        for estimator, entry in replications.manifest.estimators.items():
            variants = axes.variants_of(scenario, estimator)
            points = list(itertools.compress(entry.points(scenario), wanted[variants]))
            stored = sum(chunk.fits for chunk in replications.chunks(scenario, estimator))
            fits = min(stored, len(points) * replications.manifest.reps[scenario])
            if points and labels:
                yield _Piece(
                    scenario, estimator, points, variants[wanted[variants]], labels, fits * len(labels)
                )


class _Runs:
    """A column of few distinct values, as the position of each among them and the rows that repeat it."""

    def __init__(self) -> None:
        self._codes, self._lengths = [np.empty(0, int)], [np.empty(0, int)]

    def add(self, codes: Any, lengths: Any) -> None:
        codes, lengths = np.broadcast_arrays(codes, lengths)
        self._codes.append(codes.ravel())
        self._lengths.append(lengths.ravel())

    def column(self, keys: np.ndarray) -> Any:
        """pandas decides on the type of the few keys, rather than by looking at every row."""
        typed = pd.Series(keys).array if keys.dtype.kind == "U" else keys
        return typed.take(np.concatenate(self._codes)).repeat(np.concatenate(self._lengths))


class _Columns:
    """Filled in place, or kept as runs, so that making a frame takes little more memory than it holds."""

    def __init__(self, most_rows: int) -> None:
        self.rows, self._most_rows = 0, most_rows
        self.labels: dict[str, int] = {}
        self.messages = {"": 0}
        self.arrays = {name: np.empty(most_rows, kind) for name, kind in _ALWAYS.items()}
        self.runs = {name: _Runs() for name in ("scenario", "variant", "estimand", "status", "message")}

    def add(self, draws: Draws, scenario: int, variants: np.ndarray, labels: list[str], level: float) -> None:
        was_run = draws["status"] < MISSING
        counts = was_run.sum(axis=-1)
        self.runs["scenario"].add(scenario, counts.sum())
        self.runs["variant"].add(variants, counts.sum(axis=-1))
        self.runs["estimand"].add([self.labels.setdefault(x, len(self.labels)) for x in labels], counts)
        self._add_outcomes(draws, was_run)

        given = {name: values for name, values in draws.arrays.items() if name not in _HIDDEN}
        with np.errstate(all="ignore"):
            if has_intervals(draws.arrays):
                given["lower"], given["upper"] = intervals(draws.arrays, level)
        given["rep"] = np.arange(draws.shape[2])
        rows, is_whole = slice(self.rows, self.rows + int(counts.sum())), was_run.all()
        for name in given | self.arrays:
            if name not in self.arrays:
                self.arrays[name] = np.empty(self._most_rows)
                self.arrays[name][: self.rows] = np.nan
            values = given.get(name, np.nan)
            if is_whole:
                self.arrays[name][rows].reshape(draws.shape)[...] = values
            else:
                self.arrays[name][rows] = np.broadcast_to(values, draws.shape)[was_run]
        self.rows = rows.stop

    def _add_outcomes(self, draws: Draws, was_run: np.ndarray) -> None:
        status = draws["status"][was_run]
        if (status == OK).all():
            self.runs["status"].add(OK, len(status))
            self.runs["message"].add(self.messages[""], len(status))
            return
        failed = np.argwhere(was_run & (draws["status"] != OK))
        texts = [draws.message(point, rep) for point, _, rep in failed]
        messages = np.zeros(len(status), int)
        messages[status != OK] = [self.messages.setdefault(text, len(self.messages)) for text in texts]
        for name, codes in (("status", status), ("message", messages)):
            starts = np.flatnonzero(np.diff(codes, prepend=-1))
            self.runs[name].add(codes[starts], np.diff(starts, append=len(codes)))
