"""Takes a random study through changes, interruptions and shards, and checks each run's results."""

import itertools
import logging
import random
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from unittest import mock

import numpy as np

import simstudy as ss
from simstudy.engine.execute import deadline
from simstudy.engine.reuse import adoption, validity
from simstudy.engine.reuse.sample import Budget
from simstudy.store.store import Store
from tests.crossing import functions, plain_loop, plain_measures, recipes
from tests.crossing.plain_loop import Key

# Timings, and counts that tests of their own cover.
UNCHECKED = ("seconds", "n_wild", "n_warned", "n_empty", "truth", "upper_error_mcse")


def assert_close(found, expected, what):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-11, err_msg=str(what))


def check_fits(results, cells):
    frame = results.to_frame()
    columns = {name: frame[name].to_numpy() for name in frame}
    groups = frame.groupby(["n", "delta", "variant", "estimand"], observed=True).indices
    rows_of = {Key((n, delta), *labels): rows for (n, delta, *labels), rows in groups.items()}
    assert rows_of.keys() == cells.keys()
    for key, cell in cells.items():
        rows = rows_of[key]
        assert columns["rep"][rows].tolist() == list(range(len(cell["status"]))), key
        assert columns["status"][rows].tolist() == cell["status"].tolist(), key
        has_returned = cell["status"] != "error"
        for field in plain_loop.FIELDS:
            found = columns[field][rows] if field in columns else np.full(len(rows), np.nan)
            shown = has_returned if field == "truth" else slice(None)
            assert_close(found[shown], cell[field][shown], (key, field))


def by_key(grid, *labels):
    """The rows of a grid, whatever its dimensions."""
    frame = grid.to_dataframe().reset_index()
    return {
        ((row["n"], row["delta"]), *(row[label] for label in labels)): row for row in frame.to_dict("records")
    }


def check_measures(recipe, results, cells):
    summary = results.summary()
    names = [name for name in summary.data_vars if not name.startswith(UNCHECKED)]
    references = [recipe.label("tuned", point) for point in recipes.reference_of(recipe)[0]]
    for key, row in by_key(summary, "variant", "estimand").items():
        scenario, _, estimand = key
        expected = {}
        if (cell := cells.get(key)) is not None:
            criterion = plain_loop.criterion_of(recipe, estimand)
            best = plain_loop.best_variant(recipe, cells, scenario, references, criterion)
            reference = references[0] if len(references) == 1 else best
            expected = plain_measures.measures(cell, cells.get(Key(scenario, reference, estimand)))
            if recipe.has_own_measure and (is_ok := cell["status"] == "ok").any():
                expected["upper_error"] = functions.upper_error(cell["estimate"][is_ok], cell["truth"][is_ok])
        for name in {*names, *expected}:
            absent = 0 if name.startswith("n_") else np.nan
            found, value = row.get(name, absent), expected.get(name, absent)
            is_same = abs(found - value) <= 1e-11 + 1e-9 * abs(value) or (np.isnan(found) and np.isnan(value))
            assert is_same, (key, name, found, value)


def check_best(recipe, results, cells):
    best = by_key(results.best()[["variant", "mse"]], "estimator", "estimand")
    for scenario, (method, variants) in itertools.product(
        recipe.scenarios, plain_loop.methods_of(recipe).items()
    ):
        for label in [*plain_loop.estimands_of(recipe), *recipe.losses] if len(variants) > 1 else ():
            if Key(scenario, variants[0], label) in cells:
                criterion = plain_loop.criterion_of(recipe, label)
                expected = plain_loop.best_variant(recipe, cells, scenario, variants, criterion)
                assert best[scenario, method, label]["variant"] == (expected or ""), (scenario, method, label)


def check_contrast(recipe, results, cells, rng):
    first, second = rng.choices(list(cells), k=2)
    sides = [
        {"n": n, "delta": delta, "variant": variant, "estimand": estimand}
        for (n, delta), variant, estimand in (first, second)
    ]
    is_paired = all(sides[0][x] == sides[1][x] or x in recipe.common for x in ("n", "delta"))
    found = results.compare(*sides, measure="mse")
    expected = plain_measures.mse_difference(cells[first], cells[second], is_paired)
    assert_close([found.difference.item(), found.difference_mcse.item()], expected, sides)


def check(recipe, results, cells, rng):
    assert not results.partial
    check_fits(results, cells)
    with np.errstate(all="ignore"):
        check_measures(recipe, results, cells)
        check_best(recipe, results, cells)
        check_contrast(recipe, results, cells, rng)


def identities(recipe, cells):
    """What each fit's estimate depends on, with its replication. Names are no part of that."""
    shared = [recipe.edit("dgp"), recipe.edit("truth") if recipe.truth == "data" else None]
    if "model" in recipe.losses:  # its scores need the fits
        shared += [recipe.edit("truth"), recipe.edit("base")]
    found = set()
    counts = {(key.scenario, key.variant): len(cell["status"]) for key, cell in cells.items()}
    for scenario, estimator in itertools.product(recipe.scenarios, recipe.estimators):
        for point in recipe.points(estimator):
            roles = {"tuned": ["base", "tuned"], "weighted": ["base"], "noisy": []}[estimator]
            edits = map(recipe.edit, [*roles, *(["centre"] if roles and "q" not in point else [])])
            code = repr([scenario, estimator, point, shared, *edits])
            found |= {(code, rep) for rep in range(counts[scenario, recipe.label(estimator, point)])}
    return found


@contextmanager
def interrupted(rng, is_serial):
    """By Ctrl-C, in one of the study's functions or as a chunk is stored."""
    is_in_call = is_serial and rng.random() < 0.6
    counter, last = itertools.count(), int(10 ** rng.uniform(0, 3.3 if is_in_call else 1.2))

    def count(*_):
        if next(counter) == last:
            raise KeyboardInterrupt

    def add(store, chunk, original=Store.add):
        count()
        original(store, chunk)

    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if is_in_call:
            stack.callback(functions.calls.setLevel, logging.NOTSET)
            stack.enter_context(mock.patch.object(functions.calls, "handle", count))
            functions.calls.setLevel(logging.DEBUG)
        else:
            stack.enter_context(mock.patch.object(Store, "add", add))
        yield


def run(recipe, **settings):
    try:
        return ss.run(
            recipes.study_of(recipe),
            recipe.reps,
            recipe.seed,
            race=recipe.race,
            target_mcse=recipe.targets,
            **settings,
        )
    except ss.StudyError as error:
        if "failed in every fit" not in str(error):
            raise
        return error.results


# A rerun's sample would take most of the time, and could hide a fingerprint that misses a change.
@mock.patch.object(validity, "BUDGET", Budget(0.01, 0))
@mock.patch.object(adoption, "BUDGET", Budget(0.01, 0))
def check_history(seed, folder, backend="serial", runs=3, with_r=False):
    """Prints what it does, which pytest shows if it fails."""
    rng = random.Random(seed)
    first = recipes.random_recipe(rng)
    history = [("first run", recipes.partly_in_r(first, rng) if with_r else first)]
    for _ in range(runs - 1):
        history.append(recipes.changed(history[-1][1], rng))
    most_reps, inputs, made_last = max(recipe.reps for _, recipe in history), {}, set()
    for change, recipe in history:
        streams = repr([recipe.scenarios, recipe.edit("dgp"), "noisy" in recipe.estimators])
        if streams not in inputs:
            inputs[streams] = plain_loop.random_inputs(replace(recipe, reps=most_reps))
        with np.errstate(all="ignore"):
            cells = plain_loop.kept_fits(recipe, plain_loop.all_fits(recipe, inputs[streams]))
        shards, is_interrupted = rng.choice([0, 0, 2, 3]), rng.random() < 0.35
        # Then a worker hands back its work after every call.
        patience = 0 if recipe.reps < 60 and rng.random() < 0.2 else deadline.LONGEST_SECONDS
        print(f"{change}, {shards} shards, interrupted: {is_interrupted}, patience {patience}: {recipe}")
        parts = [f"{number}/{shards}" for number in rng.sample(range(1, shards + 1), shards)] or [None]
        settings = {"out": folder, "backend": backend, "workers": 2 if backend == "joblib" else None}
        with mock.patch.object(deadline, "LONGEST_SECONDS", patience):
            if is_interrupted:
                with interrupted(rng, backend == "serial"):
                    run(recipe, shard=parts[-1], **settings)
            returned = [run(recipe, shard=part, **settings) for part in parts]
        check(recipe, returned[0] if not shards and rng.random() < 0.5 else ss.load(folder), cells, rng)
        made = identities(recipe, cells)
        assert sum(results.fits_made for results in returned) <= len(made - made_last), "fits were made again"
        made_last = made
