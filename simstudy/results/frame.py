"""Replications as tidy pandas rows."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from simstudy.results.axes import Axes
from simstudy.results.measures import intervals
from simstudy.results.replications import Draws, Replications
from simstudy.store.chunk import MISSING, OK, STATUSES
from simstudy.store.manifest import Manifest
from simstudy.study.design import as_list, select
from simstudy.study.errors import require_known
from simstudy.study.levels import Key, identity
from simstudy.study.truth import entries_of, entry_labels


def to_frame(replications: Replications, where: Mapping[str, Any], level: float = 0.95) -> pd.DataFrame:
    """A row for each entry of each fit that was made. ``where`` picks levels, variants and estimands."""
    manifest = replications.manifest
    tuning = dict.fromkeys(name for own in manifest.tuning.values() for name in own)
    require_known("dimension", where, [*manifest.levels, "variant", *tuning, "estimand"])
    factors = {name: keys for name, keys in where.items() if name in manifest.levels}
    wanted = _wanted_variants(manifest, {name: where[name] for name in where.keys() & {"variant", *tuning}})
    estimands = _wanted_estimands(replications, as_list(where["estimand"])) if "estimand" in where else None

    axes, labels_seen = Axes(manifest), dict[str, int]()
    scenarios = select(manifest.levels, [scenario.keys for scenario in manifest.scenarios], factors)
    pieces = list(_pieces(replications, axes, scenarios, wanted, estimands, level))
    columns: dict[str, list[np.ndarray]] = defaultdict(list)
    names = dict.fromkeys(["scenario", "variant", "estimand", "rep", "estimate", "se", "status", "message"])
    names |= dict.fromkeys(name for _, piece in pieces for name in piece)
    for labels, piece in pieces:
        codes = np.array([labels_seen.setdefault(label, len(labels_seen)) for label in labels])
        piece["estimand"] = codes[piece["estimand"]]
        for name in names:
            columns[name].append(piece[name] if name in piece else np.full(len(piece["rep"]), np.nan))
    joined = {name: np.concatenate(columns.pop(name, [np.empty(0, int)])) for name in names}

    cells = np.array(axes.cells)[joined.pop("scenario")]
    positions = np.unravel_index(cells, axes.shape) if axes.shape else ()
    frame: dict[str, Any] = {
        name: _column(keys, position)
        for (name, keys), position in zip(axes.factors.items(), positions, strict=True)
    }
    frame["variant"] = _column(axes.variant_coordinates["variant"], joined.pop("variant"))
    frame["estimand"] = _column(np.array(list(labels_seen), str), joined.pop("estimand"))
    joined["status"] = _column(np.array(STATUSES), joined["status"])
    # A factor may well be called p or df.
    joined = {f"fit_{name}" if name in frame else name: values for name, values in joined.items()}
    return pd.DataFrame(frame | joined, copy=False)


def _wanted_variants(manifest: Manifest, where: Mapping[str, Any]) -> np.ndarray:
    """An estimator's name stands for all its variants."""
    wanted = np.ones(len(manifest.variants), bool)
    for name, keys in where.items():
        asked = {identity(key) for key in as_list(keys)}
        said = [
            {label, estimator} if name == "variant" else {identity(tuning[name])} if name in tuning else set()
            for label, (estimator, tuning) in manifest.variants.items()
        ]
        require_known(f"level of {name}:", asked, sorted(set().union(*said)))
        wanted &= [not asked.isdisjoint(names) for names in said]
    return wanted


def _wanted_estimands(replications: Replications, names: list[str]) -> set[str]:
    labels = dict.fromkeys(label for some in replications.labels for label in some)
    for curve, at in replications.curves.items():
        labels |= dict.fromkeys(entry_labels(curve, (len(at),)))
    require_known("estimand", [name for name in names if not entries_of(name, labels)], labels)
    return {label for name in names for label in entries_of(name, labels)}


def _column(keys: np.ndarray, positions: np.ndarray) -> Any:
    """pandas decides on the type of the few keys, rather than by looking at every row."""
    return pd.Series(keys).array.take(positions) if keys.dtype.kind == "U" else keys[positions]


def _pieces(
    replications: Replications,
    axes: Axes,
    scenarios: list[int],
    wanted: np.ndarray,
    estimands: Collection[Key] | None,
    level: float,
) -> Iterator[tuple[list[str], dict[str, np.ndarray]]]:
    for scenario in scenarios:
        shapes = replications.estimands_in(scenario)
        labels = [label for name, shape in shapes.items() for label in entry_labels(name, shape)]
        labels = [x for x in labels or replications.labels[scenario] if estimands is None or x in estimands]
        for estimator, entry in replications.manifest.estimators.items():
            variants = axes.variants_of(scenario, estimator)
            points = [
                point for point, keep in zip(entry.points(scenario), wanted[variants], strict=True) if keep
            ]
            if points and labels:
                piece = _rows(replications.read(scenario, estimator, points, labels, texts=True), level)
                piece["variant"] = variants[wanted[variants]][piece["variant"]]
                piece["scenario"] = np.full(len(piece["rep"]), scenario)
                yield labels, piece


def _rows(draws: Draws, level: float) -> dict[str, np.ndarray]:
    was_run = draws["status"] < MISSING

    def pick(values: np.ndarray) -> np.ndarray:
        return np.broadcast_to(values, draws.shape)[was_run]

    rows = dict(zip(("variant", "estimand", "rep"), np.nonzero(was_run), strict=True))
    hidden = {"message", "warning", "lower", "upper", "level"}
    rows |= {name: pick(values) for name, values in draws.arrays.items() if name not in hidden}
    with np.errstate(all="ignore"):
        if (limits := intervals(draws, level)) is not None:
            rows["lower"], rows["upper"] = map(pick, limits)
    rows["message"] = np.full(len(rows["rep"]), "", object)
    for row in np.flatnonzero(rows["status"] != OK):
        rows["message"][row] = draws.message(rows["variant"][row], rows["rep"][row])
    return rows
