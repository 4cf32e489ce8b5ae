"""Every fit of a recipe by a plain loop, and where a race or a target of precision stops it."""

import math
from collections import defaultdict
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

import simstudy as ss
from tests.crossing import functions, plain_measures, recipes

FIELDS = ("estimate", "se", "lower", "upper", "p", "truth", "info_third", "info_noise")
BLOCK_ENDS = (2, 10, 20, 50, 100, 200, 300, 500)
Z = 1.959963984540054


class Key(NamedTuple):
    scenario: tuple
    variant: str
    estimand: str


class Given:
    """In place of a generator, for a function that draws one number."""

    def __init__(self, number):
        self.number = number

    def normal(self):
        return self.number


def random_inputs(recipe):
    """By scenario: the data, the noise of ``noisy`` and that of the random loss, by replication.

    They come from a study that does nothing else, as no stream may depend on what else a study has. A
    vectorised call that fails is made again on parts of its block, with other numbers, so the stand-in for
    ``noisy`` is the function itself.
    """

    def data_set(data):
        return {"data": data}

    def drawn(estimates, truths, data, rng):
        return functions.noise_of(rng, data)

    inputs = {}
    block = recipe.blocks.get("random")
    for n, delta in recipe.scenarios:
        parts = recipes.dgp_of(recipe), {"n": [n], "delta": [delta]}, None
        run = partial(ss.run, reps=recipe.reps, seed=recipe.seed, backend="serial")
        loss = drawn if block is None else ss.vectorized(drawn, block=block)
        study = ss.Study(
            *parts, {"copy": data_set}, losses={"drawn": loss}, common_random_numbers=recipe.common
        )
        table = run(study).to_frame().pivot(index="rep", columns="estimand", values="estimate")
        noise = np.full(recipe.reps, np.nan)
        if "noisy" in recipe.estimators:
            noisy = recipes.function_for(recipe, "noisy", functions.noisy)
            estimators = {"noisy": noisy}
            frame = run_keeping_failures(
                run, ss.Study(*parts, estimators, common_random_numbers=recipe.common)
            )
            noise = frame.groupby("rep").info_noise.first().to_numpy() if "info_noise" in frame else noise
        inputs[n, delta] = (
            table[[f"data[{i}]" for i in range(n)]].to_numpy(),
            noise,
            table["drawn"].to_numpy(),
        )
    return inputs


def run_keeping_failures(run, study):
    try:
        return run(study).to_frame()
    except ss.StudyError as error:
        assert "failed in every fit" in str(error)
        return error.results.to_frame()


def entries(values):
    """By the summary's labels."""
    found = {}
    for name, value in (values if isinstance(values, dict) else {"theta": values}).items():
        found |= {f"{name}[{i}]": x for i, x in enumerate(value)} if np.ndim(value) else {name: value}
    return found


def one_fit(recipe, estimator, point, data, delta, noise):
    """By estimand, an ``ss.Estimate``."""
    form, fails = recipe.form, recipe.fails
    if estimator == "noisy":
        returned = functions.noisy(data.copy(), Given(noise), form, fails)
        if form == "named":
            return {name: ss.Estimate(returned[name], info=returned["info"]) for name in "ab"}
        return {"theta": returned}
    base = functions.cleaned(data, fails, recipe.edit("base"))
    if "q" in point:
        start = functions.edge(data, base, point["q"], fails)
    else:
        start = functions.centre(data, base, recipe.edit("centre"))
    if estimator == "tuned":
        returned = functions.tuned(data.copy(), start, point["k"], form, fails, recipe.edit("tuned"))
    else:
        returned = functions.weighted(data, functions.weight(data, start), delta, form)
    return returned if form == "named" else {"theta": returned}


def one_loss(recipe, loss, fit, truth, data, delta, noise):
    """None where the fit has no such loss."""
    form, first = recipe.form, next(iter(fit.values()))
    values, se = ({name: getattr(x, part) for name, x in fit.items()} for part in ("value", "se"))
    if form != "named":
        values, se = values["theta"], se["theta"]
    if not all(np.isfinite(x.value).all() for x in fit.values()):
        return None if loss == "model" and first.model is None else np.nan
    try:
        if loss == "error":
            return functions.error_loss(values, truth, form, recipe.edit("error"))
        if loss == "test":
            held_out = functions.held_out(data, recipe.fails)
            return functions.test_loss(values, truth, data.copy(), held_out, delta, form)
        if loss == "random":
            return functions.random_loss(values, truth, data, Given(noise), form)
        if first.model is None:
            return None
        base = functions.cleaned(data, recipe.fails, recipe.edit("base"))
        return functions.model_loss(values, truth, first.model, se, base, form)
    except ArithmeticError:  # in one of its steps
        return np.nan


def rows_of(fit):
    """By entry, the numbers that a fit gave."""
    rows = defaultdict(dict)
    info = {f"info_{name}": x for name, x in (next(iter(fit.values())).info or {}).items()}
    for name, x in fit.items():
        if x.ci is not None:
            parts = {"lower": x.ci[0], "upper": x.ci[1], "p": x.p}
        elif x.se is not None:
            parts = {"se": x.se, "lower": x.value - Z * x.se, "upper": x.value + Z * x.se}
        else:
            parts = {}
        for part, values in ({"estimate": x.value} | parts).items():
            for label, value in entries({name: values}).items():
                rows[label][part] = value
    return rows, info


def all_fits(recipe, inputs):
    """Each cell's arrays over the replications, with ``status``. A hole has no cell."""
    cells = {}
    for (n, delta), (data_sets, noise, loss_noise) in inputs.items():
        truths = [
            functions.truth_of_data(data.copy(), delta, recipe.form, recipe.edit("truth"))
            if recipe.truth == "data"
            else functions.truth_of_factor(delta, recipe.form, recipe.edit("truth"))
            for data in data_sets[: recipe.reps]
        ]
        by_entry = [entries(truth) | dict.fromkeys(recipe.losses, 0.0) for truth in truths]
        for estimator in recipe.estimators:
            for point in recipe.points(estimator):
                own = {
                    label: {field: np.full(recipe.reps, np.nan) for field in FIELDS}
                    | {
                        "status": np.full(recipe.reps, "error", object),
                        "truth": np.array([x[label] for x in by_entry]),
                    }
                    for label in by_entry[0]
                }
                returned = set()
                for rep, (data, truth) in enumerate(zip(data_sets, truths, strict=False)):
                    try:
                        fit = one_fit(recipe, estimator, point, data, delta, noise[rep])
                    except (ArithmeticError, LookupError, ValueError):
                        continue
                    rows, info = rows_of(fit)
                    for loss in recipe.losses:
                        score = one_loss(recipe, loss, fit, truth, data, delta, loss_noise[rep])
                        if score is not None:
                            rows[loss] = {"estimate": score}
                    returned |= rows.keys()
                    for label, row in rows.items():
                        own[label]["status"][rep] = "ok" if math.isfinite(row["estimate"]) else "nonfinite"
                        for field, value in (row | info).items():
                            own[label][field][rep] = value
                variant = recipe.label(estimator, point)
                cells |= {Key((n, delta), variant, x): own[x] for x in own if x in returned or not returned}
    return cells


def methods_of(recipe):
    """The labels of the variants among which each method's best is chosen."""
    methods = defaultdict(list)
    for estimator in recipe.estimators:
        for point in recipe.points(estimator):
            method = recipe.label(estimator, {key: x for key, x in point.items() if key == "start"})
            methods[method].append(recipe.label(estimator, point))
    return methods


def estimands_of(recipe):
    return list(entries(functions.laid_out(recipe.form, 0.0)))


def criterion_by(recipe, by):
    """The labels whose scores are summed: a loss, or the squared errors of an estimand's entries."""
    return [by] if by in recipe.losses else [x for x in estimands_of(recipe) if x.partition("[")[0] == by]


def criterion_of(recipe, label):
    """What the best tuning for an entry of the summary is chosen by."""
    if recipe.best_by is not None:
        return criterion_by(recipe, recipe.best_by)
    return estimands_of(recipe) if label in recipe.losses and len(recipe.losses) > 1 else [label]


def scores(recipe, cell, label):
    values = cell["estimate"] if label in recipe.losses else (cell["estimate"] - cell["truth"]) ** 2
    return np.where(cell["status"] == "ok", values, np.nan)


def best_variant(recipe, cells, scenario, variants, criterion):
    """None if there is none. ``cells`` are cut to their counts, and those that were stopped say so."""
    totals, successes = {}, {}
    counted = [
        label
        for label in criterion
        if any(
            (cell := cells.get(Key(scenario, x, label))) and not cell["n_stopped"] and "ok" in cell["status"]
            for x in variants
        )
    ]
    for variant in variants if counted else ():
        own = [scores(recipe, cells[Key(scenario, variant, label)], label) for label in counted]
        successes[variant] = min(np.isfinite(x).sum() for x in own)
        if successes[variant] and not cells[Key(scenario, variant, counted[0])]["n_stopped"]:
            totals[variant] = sum(np.nanmean(x) for x in own)
    reliable = [x for x in totals if successes[x] >= 0.95 * max(successes.values())]
    return min(reliable, key=totals.get, default=None)


def may_win(by_variant, final_reps):
    """The rule of docs/faster.md, for one criterion."""
    successes = {x: np.isfinite(values).sum() for x, values in by_variant.items()}
    if max(successes.values()) < 16:
        return set(by_variant)
    reliable = [x for x in by_variant if successes[x] >= math.ceil(0.975 * max(successes.values()))]
    leader = min(reliable, key=lambda x: np.nanmean(by_variant[x]))
    lead = by_variant[leader]
    final_error, staying = np.nanstd(lead, ddof=1) / final_reps**0.5, {leader}
    for variant, values in by_variant.items():
        excess = (values - lead)[np.isfinite(values - lead)]
        is_beaten = (
            len(excess) >= 10
            and excess.any()
            and excess.mean() - 2.5 * plain_measures.se(excess) > -final_error / 4
        )
        shortfall = 0.95 * np.isfinite(lead) - np.isfinite(values)
        if not is_beaten and shortfall.mean() <= 2.5 * plain_measures.se(shortfall):
            staying.add(variant)
    return staying


def beaten(recipe, cells, scenario, variants, count):
    criteria = [criterion_of(recipe, label) for label in [*estimands_of(recipe), *recipe.losses]]
    if recipe.best_by is None:
        names = {label.partition("[")[0] for label in estimands_of(recipe)}
        criteria += [criterion_by(recipe, by) for by in [*names, *recipe.losses]]
    staying, is_judged = {recipes.reference_of(recipe)[1]}, False
    for criterion in criteria:
        if labels := [x for x in criterion if Key(scenario, variants[0], x) in cells]:
            totals = {
                x: sum(scores(recipe, cells[Key(scenario, x, y)], y)[:count] for y in labels)
                for x in variants
            }
            staying, is_judged = staying | may_win(totals, recipe.reps), True
    return [x for x in variants if x not in staying] if is_judged else []


def is_precise(recipe, cells):
    for measure, size in recipe.targets.items():
        found = [plain_measures.measures(cell) for cell in cells]
        found = [x for x in found if not math.isnan(x.get(measure, math.nan))]
        for x in found:
            error, limit = x[f"{measure}_mcse"], 0.1 * abs(x[measure]) if size == "10%" else size
            if measure in ("coverage", "rejection_rate"):
                count = x["n_interval" if measure == "coverage" else "n_test"]
                share = (x[measure] * count + 2) / (count + 4)
                error = math.sqrt(share * (1 - share) / count)
            if not error <= limit:
                return False
        if not found:
            return False
    return True


@lru_cache
def race_counts(is_vectorized):
    counts = [32]
    while counts[-1] < 400:
        counts.append(math.ceil(1.25 * counts[-1]))
    return {min(end for end in BLOCK_ENDS if end >= x) for x in counts} if is_vectorized else set(counts)


def cut(cell, count, of):
    return {name: values[:count] for name, values in cell.items()} | {"n_stopped": of - count}


def kept_fits(recipe, cells):
    """The cells, cut to the counts at which the run must end."""
    kept = {}
    for scenario in recipe.scenarios:
        own, stopped = {key: cell for key, cell in cells.items() if key.scenario == scenario}, {}
        for count in range(1, recipe.reps + 1):
            running = (cut(cell, count, count) for key, cell in own.items() if key.variant not in stopped)
            if count == recipe.reps or (
                recipe.targets and count in (200, 250, 350) and is_precise(recipe, list(running))
            ):
                break
            if recipe.race and count in race_counts(recipes.is_vectorized(recipe)):
                for variants in methods_of(recipe).values():
                    if len(left := [x for x in variants if x not in stopped]) > 1:
                        stopped |= dict.fromkeys(beaten(recipe, cells, scenario, left, count), count)
        kept |= {key: cut(cell, stopped.get(key.variant, count), count) for key, cell in own.items()}
    return kept
