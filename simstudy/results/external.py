"""Estimates that were made elsewhere, as a store in memory."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simstudy.results.replications import Replications
from simstudy.store.chunk import MISSING, NONFINITE, OK, TEST_ONLY, UNKNOWN, VALUE, pack
from simstudy.store.manifest import EstimatorEntry, Manifest, Point, ScenarioEntry
from simstudy.store.store import Store
from simstudy.study.binding import of_scenario
from simstudy.study.design import Setting
from simstudy.study.errors import StudyError, number, require_known
from simstudy.study.estimate import impossible_value
from simstudy.study.levels import Key, Level, snap
from simstudy.study.names import LONE_ESTIMAND, require_usable_name


def read_frame(
    frame: pd.DataFrame,
    numbers: Mapping[str, str],
    *,
    variant: str | None,
    rep: str,
    estimand: str | None,
    factors: Sequence[str],
    truth: Any,
    reference: str | None,
    level: float,
) -> Replications:
    """``numbers`` maps the store's arrays (``estimate``, ``se``, ...) to the frame's columns."""
    if not isinstance(frame, pd.DataFrame):
        raise StudyError(f"from_frame takes a pandas DataFrame, as pd.read_csv gives, not {frame!r:.80}")
    if not numbers.keys() & {"estimate", "p", "lower"}:
        raise StudyError("from_frame needs a column of estimates, or for a pure test one for p or two for ci")
    labels = [name for name in (*factors, variant, estimand, rep) if name is not None]
    numbers = {**numbers, "truth": truth} if isinstance(truth, str) else numbers
    require_known("column", [*labels, *numbers.values()], frame.columns)
    for name in factors:
        require_usable_name("factor", name)
    frame = frame.assign(
        **{name: _as_written(frame[name]) for name in factors if frame[name].dtype.kind == "f"}
    )
    _check_rows(frame, labels)
    values = {name: _numeric(frame, column) for name, column in numbers.items()}
    _check_values(values, numbers)
    is_test = "estimate" not in values
    has_result = np.isfinite(values.setdefault("estimate", np.full(len(frame), np.nan)))
    if is_test:
        has_result = ~np.isnan([values[name] for name in ("p", "lower") if name in values]).all(axis=0)
    if "lower" in values:
        values["level"] = np.full(len(frame), level)

    factor_codes = {name: _codes(frame, name) for name in factors}
    variant_codes, variants = _codes(frame, variant, "estimate")
    estimand_codes, estimands = _codes(frame, estimand, LONE_ESTIMAND)
    rep_codes, _ = _codes(frame, rep)
    names, estimand_names = [str(key) for key in variants], [str(key) for key in estimands]
    if reference is not None:
        require_known("reference", [str(reference)], names)

    by_scenario = pd.Series(0, index=range(len(frame))).groupby(
        [codes for codes, _ in factor_codes.values()] or np.zeros(len(frame))
    )
    groups = sorted(by_scenario.indices.items())
    settings = [
        Setting(
            {
                name: Level(keys[codes[rows[0]]], keys[codes[rows[0]]])
                for name, (codes, keys) in factor_codes.items()
            }
        )
        for _, rows in groups
    ]
    manifest = Manifest(
        seed=0,
        reps=[len(np.unique(rep_codes[rows])) for _, rows in groups],
        levels={name: keys for name, (_, keys) in factor_codes.items()},
        scenarios=[
            ScenarioEntry(s.keys, s.identity, "", _truth_in(s, truth, estimand_names)) for s in settings
        ],
        estimators={
            # A variant with no row in a scenario has no points there: a hole in the design, not a gap.
            name: EstimatorEntry(
                "", 0, {}, [[], [Point("", {})]], [int(code in variant_codes[r]) for _, r in groups]
            )
            for code, name in enumerate(names)
        },
        reference=None if reference is None else str(reference),
    )
    store = Store()
    for scenario, (_, rows) in enumerate(groups):
        positions = np.unique(rep_codes[rows], return_inverse=True)[1]
        for code in np.unique(variant_codes[rows]):
            is_own = variant_codes[rows] == code
            own = rows[is_own]
            present, columns = np.unique(estimand_codes[own], return_inverse=True)
            arrays = {name: np.full((1, len(present), manifest.reps[scenario]), np.nan) for name in values}
            for name, array in arrays.items():
                array[0, columns, positions[is_own]] = values[name][own]
            status = np.full((1, 1, manifest.reps[scenario]), MISSING)
            status[0, 0, positions[is_own]] = OK
            status[0, 0, positions[is_own][~has_result[own]]] = NONFINITE
            given = np.full(arrays["estimate"].shape, UNKNOWN)
            given[0, columns, positions[is_own]] = np.where(is_test & has_result[own], TEST_ONLY, VALUE)
            arrays |= {"status": status, "given": given, "message": np.where(status == NONFINITE, 0, -1)}
            shapes: dict[str, tuple[int, ...]] = {estimand_names[index]: () for index in present}
            series = manifest.series(scenario, names[code])
            store.add(pack(series, 0, [""], arrays, estimands=shapes, texts=["no finite estimate"]))
    return Replications(manifest, store)


def _as_written(levels: pd.Series) -> np.ndarray:
    """Without the noise of sums, or of the single precision in which Stata stores 0.1."""
    keys, codes = np.unique(levels.to_numpy(na_value=np.nan), return_inverse=True)
    return np.array([snap(float(str(key))) for key in keys])[codes]


def _check_rows(frame: pd.DataFrame, labels: list[str]) -> None:
    if frame.empty:
        raise StudyError("the frame has no rows")
    for name in labels:
        if (blank := frame[name].isna()).any():
            raise StudyError(f"column {name!r} is empty in row {blank.idxmax()!r}")
    if (repeated := frame.duplicated(labels)).any():
        row = ", ".join(f"{name}={value}" for name, value in frame[repeated][labels].iloc[0].items())
        raise StudyError(
            f"more than one row has {row}. Drop the duplicate, or name the column that tells them apart"
        )


def _numeric(frame: pd.DataFrame, column: str) -> np.ndarray:
    try:
        return pd.to_numeric(frame[column]).to_numpy(dtype=float, na_value=np.nan)
    except (ValueError, TypeError) as error:
        raise StudyError(f"column {column!r} must hold numbers: {error}") from None


def _check_values(values: Mapping[str, np.ndarray], columns: Mapping[str, str]) -> None:
    if problem := impossible_value(values):
        raise StudyError(f"in the frame, {problem}")
    if "truth" in values and not np.isfinite(values["truth"]).all():
        raise StudyError(f"the truth in column {columns['truth']!r} is not finite in every row")


def _codes(frame: pd.DataFrame, column: str | None, lone: str = "") -> tuple[np.ndarray, list[Key]]:
    """Sorted, so that the order of the rows changes nothing."""
    if column is None:
        return np.zeros(len(frame), int), [lone]
    codes, keys = pd.factorize(frame[column], sort=True)
    return codes, [key if isinstance(key, bool | int | float) else str(key) for key in keys.tolist()]


def _truth_in(scenario: Setting, truth: Any, estimands: list[str]) -> dict[str, float]:
    if truth is None or isinstance(truth, str):
        return {}
    if callable(truth):
        truth = of_scenario("truth", truth, scenario.levels, {})(scenario.values)
    if not isinstance(truth, Mapping):
        return dict.fromkeys(estimands, number("truth", truth))
    require_known("estimand in truth:", truth, estimands)
    return {name: number(f"truth.{name}", value) for name, value in truth.items()}
