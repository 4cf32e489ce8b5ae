"""The difference and the ratio of a measure between two sides, with their paired errors."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from simstudy.results.axes import Axes, ScenarioAxes
from simstudy.results.best import methods_of, winners
from simstudy.results.contrasts.paired import Contrasts
from simstudy.results.picking import pick, pick_scenarios
from simstudy.results.tuning import TuningRule
from simstudy.study.design import as_list, describe, distinct, variant_label
from simstudy.study.errors import StudyError
from simstudy.study.levels import Key, identity


@dataclass(frozen=True)
class _Side:
    """The cells that one side names.

    ``variants`` and ``estimands`` give positions in the summary by the label that the result has for them.
    A side that names one method or one estimand has it under None, and meets each of the other side's.
    """

    factors: list[str]
    scenarios: list[int]
    variants: dict[str | None, np.ndarray]
    estimands: dict[str | None, int]


def compare(contrasts: Contrasts, rule: TuningRule, a: Any, b: Any, where: Mapping[str, Any]) -> xr.Dataset:
    """``where`` picks cells for both sides, and keeps their dimensions."""
    summary, axes = contrasts.summary, contrasts.axes
    sides = [_read_side(summary, axes, given, where) for given in (a, b)]
    if None in sides[0].variants and None in sides[1].variants:
        sides = _matched_by_alternatives(axes, *sides)
    for side, given in zip(sides, (a, b), strict=True):
        if len(methods := dict.fromkeys(axes.methods[x] for x in side.variants.get(None, ()))) > 1:
            raise StudyError(f"{_name(given)} is several methods; name one of {', '.join(methods)}")
    scenario_pairs, result_axes = _paired_scenarios(axes, *sides)
    variants = _shared_labels("variant", sides[0].variants, sides[1].variants)
    estimands = _shared_labels("estimand", sides[0].estimands, sides[1].estimands)

    dims = (*result_axes.dims, "variant", "estimand")
    cells = np.full((2, result_axes.scenario_at.size, len(variants), len(estimands)), -1)
    for own_cells, side, scenarios in zip(cells, sides, scenario_pairs.T, strict=True):
        own_cells[result_axes.cells] = _cells_of(summary, axes, rule, side, scenarios, variants, estimands)
    cells = cells.reshape(2, *result_axes.shape, len(variants), len(estimands))
    variables = {name: (dims, values) for name, values in _contrasted(contrasts, cells).items()}
    labels = {"variant": variants, "estimand": estimands}
    attrs = summary.attrs | {"a": _name(a), "b": _name(b), "measure": contrasts.measure}
    if any(len(own) > 1 for side in sides for own in side.variants.values()):
        attrs["tuning_rule"] = rule.sentence
    coords = result_axes.coordinates | {dim: own for dim, own in labels.items() if own != [None]}
    return xr.Dataset(variables, coords, attrs).squeeze([dim for dim, own in labels.items() if own == [None]])


def _name(side: Any) -> str:
    return side if isinstance(side, str) else describe(side)


def _matched_by_alternatives(axes: Axes, a: _Side, b: _Side) -> list[_Side]:
    """Two estimators meet wherever they choose alike among the alternatives that neither side has fixed."""
    of_a: dict[str | None, np.ndarray] = {}
    of_b: dict[str | None, np.ndarray] = {}
    for (choice_a, own_a), (choice_b, own_b) in itertools.product(_choices(axes, a), _choices(axes, b)):
        if all(choice_a[step] == choice_b[step] for step in choice_a.keys() & choice_b.keys()):
            label = describe(choice_a | choice_b) or None
            of_a[label], of_b[label] = own_a, own_b
    return [replace(a, variants=of_a), replace(b, variants=of_b)]


def _choices(axes: Axes, side: _Side) -> list[tuple[dict[str, Key], np.ndarray]]:
    """Each method of the side: the alternatives that set it apart from the others, and its variants."""
    positions, variants = side.variants[None], list(axes.manifest.variants.values())
    found = []
    for own in methods_of([axes.methods[position] for position in positions]).values():
        estimator, tuning = variants[positions[own][0]]
        steps = axes.manifest.estimators[estimator].alternatives
        found.append(({step: tuning[step] for step in steps if step in tuning}, positions[own]))
    fixed = {step for step, key in found[0][0].items() if all(other.get(step) == key for other, _ in found)}
    return [({step: key for step, key in choice.items() if step not in fixed}, own) for choice, own in found]


def _read_side(summary: xr.Dataset, axes: Axes, given: Any, where: Mapping[str, Any]) -> _Side:
    levels = {"variant": given} if isinstance(given, str) else given
    if not isinstance(levels, Mapping) or not levels:
        raise StudyError(
            f"each side of a comparison is a variant, an estimator or a dict of levels, not {given!r:.80}"
        )
    for name, key in levels.items():
        if len(as_list(key)) != 1:
            raise StudyError(f"each side of a comparison takes one level of {name}, not {key!r:.80}")
    wanted = {**where, **levels}
    picked = pick(summary, wanted)
    scenarios = pick_scenarios(axes, {name: key for name, key in wanted.items() if name in axes.coordinates})
    variants, columns = (picked.get(dim, np.arange(summary.sizes[dim])) for dim in ("variant", "estimand"))
    if not (scenarios and len(variants)):
        raise StudyError(f"the design has no cell with {describe(wanted)}")
    estimands: dict[str | None, int] = {str(summary.estimand.values[column]): column for column in columns}
    if "estimand" in levels and len(columns) == 1:
        estimands = {None: columns[0]}
    factors = (
        list(axes.levels)
        if axes.is_list and axes.dims[0] in levels
        else [x for x in levels if x in axes.levels]
    )
    return _Side(factors, scenarios, _variants_of_side(axes, variants, levels), estimands)


def _variants_of_side(
    axes: Axes, positions: np.ndarray, levels: Mapping[str, Any]
) -> dict[str | None, np.ndarray]:
    if "variant" in levels or "estimator" in levels:
        return {None: positions}
    variants = list(axes.manifest.variants.values())
    names_alternative = any(
        x in levels for entry in axes.manifest.estimators.values() for x in entry.alternatives
    )

    def is_open(parameter: str) -> bool:
        """Alternatives differ in their tuning parameters, so each is taken at its best."""
        if names_alternative and not any(
            parameter in x.alternatives for x in axes.manifest.estimators.values()
        ):
            return False
        return parameter not in levels

    labels = [
        variant_label(estimator, {name: key for name, key in tuning.items() if is_open(name)})
        for estimator, tuning in (variants[position] for position in positions)
    ]
    return {label: positions[own] for label, own in methods_of(labels).items()}


def _shared_labels(dim: str, a: Mapping[str | None, Any], b: Mapping[str | None, Any]) -> list[str | None]:
    shared = list(b) if None in a else [label for label in a if label in b or None in b]
    if not shared:
        raise StudyError(f"the two sides have no {dim} in common: {list(a)} against {list(b)}")
    return shared


def _paired_scenarios(axes: Axes, a: _Side, b: _Side) -> tuple[np.ndarray, ScenarioAxes]:
    """Scenarios meet if they agree in the factors that neither side names. The result keeps the open ones."""
    common = [name for name in axes.levels if name not in a.factors and name not in b.factors]
    partners = defaultdict(list)
    for scenario in b.scenarios:
        partners[tuple(identity(axes.scenarios[scenario][name]) for name in common)].append(scenario)
    pairs = [
        (scenario, partner)
        for scenario in a.scenarios
        for partner in partners[tuple(identity(axes.scenarios[scenario][name]) for name in common)]
    ]
    if not pairs:
        raise StudyError(f"no scenarios of the two sides agree in {', '.join(common)}")
    open_factors = [name for name in axes.levels if name not in a.factors or name not in b.factors]
    keys: list[dict[str, Key]] = [
        {name: axes.scenarios[second if name in a.factors else first][name] for name in open_factors}
        for first, second in pairs
    ]
    levels = {}
    for name in open_factors:
        present = {identity(key) for key in distinct(row[name] for row in keys)}
        levels[name] = [key for key in axes.levels[name] if identity(key) in present]
    return np.array(pairs), ScenarioAxes(levels, keys, axes.is_list and bool(levels))


def _cells_of(
    summary: xr.Dataset,
    axes: Axes,
    rule: TuningRule,
    side: _Side,
    scenarios: np.ndarray,
    variants: list[str | None],
    estimands: list[str | None],
) -> np.ndarray:
    """Positions in the flattened summary by pair of scenarios, variant and estimand; -1 for none."""
    found = winners(summary, rule, [side.variants[None if None in side.variants else x] for x in variants])
    columns = np.array([side.estimands[None if None in side.estimands else label] for label in estimands])
    rows = np.array(axes.cells)[scenarios]
    variant, is_chosen = (x.reshape(-1, *x.shape[-2:])[rows][..., columns] for x in found)
    if not is_chosen.any() and any(len(own) > 1 for own in side.variants.values()):
        labels = summary.variant.values[max(side.variants.values(), key=len)]
        raise StudyError(
            f"there is no MSE or loss to choose a best tuning by; name a variant, such as {labels[0]}"
        )
    cells = (rows[:, None, None] * summary.sizes["variant"] + variant) * summary.sizes["estimand"] + columns
    return np.where(is_chosen, cells, -1)


def _contrasted(contrasts: Contrasts, cells: np.ndarray) -> dict[str, np.ndarray]:
    """``cells`` has a's and then b's."""
    summary, is_there = contrasts.summary, cells >= 0
    a, b = np.where(is_there, contrasts.values[cells], np.nan)
    is_pair = is_there.all(axis=0)
    errors = np.full((2, *is_pair.shape), np.nan)
    with np.errstate(all="ignore"):
        ratio = a / b
        by_ratio = np.stack([1 / b, -ratio / b], axis=-1)[is_pair]
        errors[:, is_pair] = contrasts.errors_by_weights(cells[:, is_pair].T, [np.array([1, -1]), by_ratio])
        found = {"difference": a - b, "difference_mcse": errors[0], "ratio": ratio, "ratio_mcse": errors[1]}
    variants = summary.variant.values[cells // summary.sizes["estimand"] % summary.sizes["variant"]]
    for index, (side, value) in enumerate((("a", a), ("b", b))):
        own, is_own = cells[index], is_there[index]
        found[f"value_{side}"] = value
        found[f"value_{side}_mcse"] = np.where(is_own, contrasts.mcse[own], np.nan)
        found[f"variant_{side}"] = np.where(is_own, variants[index], "")
        found |= {
            f"{x}_{side}": np.where(is_own, summary[x].values.ravel()[own], 0) for x in ("n_ok", "n_failed")
        }
    return found
