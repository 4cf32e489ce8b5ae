"""A recipe says which features a small study has, and how it is run."""

import itertools
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType

import pandas as pd

import simstudy as ss
from tests.crossing import functions

LOSSES = ("error", "test", "model", "random")
ROLES = (
    "dgp",
    "truth",
    "base",
    "centre",
    "edge",
    "weight",
    "held_out",
    "tuned",
    "weighted",
    "noisy",
    *LOSSES,
)
TARGETS = ({"bias": 0.04}, {"coverage": 0.029}, {"mse": "10%"}, {"bias": 0.06, "rejection_rate": 0.028})


@dataclass(frozen=True)
class Recipe:
    """``blocks`` has the cap of each vectorised role, and ``edits`` the size of each role's edit. ``names``
    has the present name of whatever has been renamed, and ``in_r`` the roles that are written in R."""

    seed: int
    reps: int
    scenarios: tuple
    design: str
    common: tuple
    form: str
    truth: str
    fails: bool
    blocks: dict
    batching: str
    starts: tuple
    has_alternatives: bool
    q: tuple
    k: tuple
    estimators: tuple
    losses: tuple
    best_by: str | None
    reference: str | None
    has_own_measure: bool
    race: bool
    targets: dict | None
    edits: dict
    names: dict
    in_r: tuple = ()

    def name(self, original):
        return self.names.get(original, original)

    def edit(self, role):
        return self.edits.get(role, 0.0)

    def points(self, estimator):
        """Each variant's tuning, under the original names."""
        if estimator == "noisy":
            return [{}]
        starts = []
        for start in self.starts:
            named = {"start": start} if self.has_alternatives else {}
            starts += [named | {"q": q} for q in self.q] if start == "edge" else [named]
        return [x | {"k": k} for x in starts for k in self.k] if estimator == "tuned" else starts

    def label(self, estimator, point):
        parts = [f"{self.name(key)}={self.name(value)}" for key, value in point.items()]
        return f"{self.name(estimator)}({', '.join(parts)})" if parts else self.name(estimator)


def some_of(rng, choices, fewest=0):
    chosen = rng.sample(choices, rng.randint(fewest, len(choices)))
    return tuple(x for x in choices if x in chosen)


def random_recipe(rng):
    share_vectorized = rng.choice([0, 0.3, 0.7, 1])
    starts, losses = some_of(rng, ("centre", "edge"), 1), some_of(rng, LOSSES) if rng.random() < 0.7 else ()
    targets = rng.choice(TARGETS) if rng.random() < 0.25 else None
    design = rng.choice(["grid", "list", "table"])
    grid = list(itertools.product(some_of(rng, (6, 9), 1), some_of(rng, (0.0, 0.5), 1)))
    form = rng.choice(["scalar", "vector", "named"])
    estimands = {"scalar": ["theta"], "vector": ["theta"], "named": ["a", "b"]}[form]
    estimators = ("tuned", *some_of(rng, ("weighted", "noisy")))
    return Recipe(
        seed=rng.randrange(100),
        reps=rng.randint(205, 330)
        if targets
        else rng.choice([rng.randint(1, 12), *rng.sample(range(33, 90), 4)]),
        scenarios=tuple(grid if design == "grid" else rng.sample(grid, min(len(grid), 3))),
        design=design,
        common=some_of(rng, ("n", "delta")),
        form=form,
        truth=rng.choice(["factor", "factor", "data"]),
        fails=rng.random() < 0.75,
        blocks={
            role: rng.choice([10_000, 10_000, rng.randint(1, 30)])
            for role in ROLES
            if rng.random() < share_vectorized
        },
        batching=rng.choice(["none", "list", "points first", "points last"]),
        starts=starts,
        has_alternatives=len(starts) > 1 or rng.random() < 0.2,
        q=some_of(rng, (0.3, 0.6), 1),
        k=tuple(rng.sample([0.4, 0.85, 0.9, 1.8], rng.randint(2, 3))),
        estimators=estimators,
        losses=losses,
        best_by=rng.choice([None, rng.choice([*estimands, *losses])]),
        reference=rng.choice([None, "variant", "method"]),
        has_own_measure=rng.random() < 0.15,
        race=rng.random() < 0.5,
        targets=targets,
        edits={},
        names={},
    )


def partly_in_r(recipe, rng):
    in_r = some_of(rng, ("dgp", "centre", "tuned"), 1)
    if "tuned" not in in_r:
        return replace(recipe, in_r=in_r)
    blocks = {role: block for role, block in recipe.blocks.items() if role != "tuned"}
    return replace(recipe, in_r=in_r, blocks=blocks, batching="none")


def changed(recipe, rng):
    """What the user does next. Returns the kind of change, and the new recipe."""
    role = rng.choice(["dgp", "truth", "base", "centre", "tuned", "error"])
    renamed = rng.choice(["tuned", "weighted", "centre", *([] if recipe.in_r else ["start", "base", "k"])])
    losses = some_of(rng, LOSSES)
    best_by = None if recipe.best_by in LOSSES else recipe.best_by
    sizes, deltas = (dict.fromkeys(levels) for levels in zip(*recipe.scenarios, strict=True))
    scenarios = itertools.product([*sizes, max(sizes) + 1], deltas)
    changes = {
        "nothing": {},
        "more replications": {"reps": recipe.reps + rng.randint(1, 40)},
        "fewer replications": {"reps": rng.randint(1, recipe.reps)},
        "other tuning": {"k": tuple(rng.sample([0.4, 0.85, 0.9, 1.0, 1.8], 3)), "q": (0.6, 0.3)},
        "more alternatives": {"starts": ("centre", "edge"), "has_alternatives": True},
        "more scenarios": {"scenarios": tuple(scenarios)},
        "other estimators": {"estimators": ("tuned", *some_of(rng, ("weighted", "noisy")))},
        "other losses": {"losses": losses, "best_by": best_by},
        "race": {"race": not recipe.race},
        "targets": {"targets": None if recipe.targets else rng.choice(TARGETS)},
        f"edit {role}": {"edits": recipe.edits | {role: 0.0 if recipe.edit(role) else 0.125}},
        f"rename {renamed}": {"names": recipe.names | {renamed: recipe.name(renamed) + "2"}},
    }
    (kind,) = rng.choices(list(changes), [3 if x.startswith(("edit", "rename")) else 1 for x in changes])
    return kind, replace(recipe, **changes[kind])


def with_names(code, names):
    """A function's code as it is once the user has renamed its variables."""
    parts = ("co_varnames", "co_cellvars", "co_freevars")
    inner = tuple(with_names(x, names) if isinstance(x, CodeType) else x for x in code.co_consts)
    return code.replace(
        co_consts=inner, **{x: tuple(names.get(y, y) for y in getattr(code, x)) for x in parts}
    )


@cache
def r_function(name):
    return ss.r(Path(__file__).with_name("functions.R"), name)


def function_for(recipe, role, function, **fixed):
    known = {
        "form": recipe.form,
        "fails": recipe.fails,
        "edit": recipe.edit(role),
    }
    arguments = function.__code__.co_varnames[: function.__code__.co_argcount]
    if role in recipe.in_r:
        function = r_function(function.__name__)
    else:
        function = FunctionType(with_names(function.__code__, recipe.names), function.__globals__)
    bound = partial(function, **{x: known[x] for x in known if x in arguments}, **fixed)
    return ss.vectorized(bound, block=recipe.blocks[role]) if role in recipe.blocks else bound


def factors_of(recipe):
    if recipe.design == "table":
        return pd.DataFrame(recipe.scenarios, columns=["n", "delta"])
    if recipe.design == "list":
        return [{"n": [n], "delta": [delta]} for n, delta in recipe.scenarios]
    sizes, deltas = (list(dict.fromkeys(levels)) for levels in zip(*recipe.scenarios, strict=True))
    return {"n": sizes, "delta": deltas}


def dgp_of(recipe):
    return function_for(recipe, "dgp", functions.draw_many if "dgp" in recipe.blocks else functions.draw_one)


def reference_of(recipe):
    """The points among which the reference is chosen, and its name."""
    points = recipe.points("tuned")
    if recipe.reference == "variant":
        return points[-1:], recipe.label("tuned", points[-1])
    if recipe.reference is None:
        return [], None
    method = {key: value for key, value in points[0].items() if key == "start"}
    return [x for x in points if method.items() <= x.items()], recipe.label("tuned", method)


def study_of(recipe):
    made, name = partial(function_for, recipe), recipe.name
    if recipe.batching == "none":
        tuned = made("tuned", functions.tuned)
    elif recipe.batching == "list":
        tuned = ss.batched(made("tuned", functions.tuned_as_list))
    else:
        axis = int(recipe.batching == "points last" and "tuned" in recipe.blocks)
        tuned = ss.batched(made("tuned", functions.tuned_as_arrays, axis=axis))
    estimators = {
        "tuned": ss.sweep(tuned, **{name("k"): recipe.k}),
        "weighted": made("weighted", functions.weighted),
        "noisy": made("noisy", functions.noisy),
    }
    starts = {
        "centre": made("centre", functions.centre),
        "edge": ss.sweep(made("edge", functions.edge), q=recipe.q),
    }
    alternatives = {name(start): starts[start] for start in recipe.starts}
    if recipe.truth == "data":
        truth = made("truth", functions.truth_of_data)
    else:
        truth = partial(functions.truth_of_factor, form=recipe.form, edit=recipe.edit("truth"))
    return ss.Study(
        dgp_of(recipe),
        factors_of(recipe),
        truth,
        {name(x): estimators[x] for x in recipe.estimators},
        reference_of(recipe)[1],
        steps={
            name("base"): made("base", functions.cleaned),
            name("start"): alternatives if recipe.has_alternatives else starts[recipe.starts[0]],
            "weight": made("weight", functions.weight),
            "held_out": made("held_out", functions.held_out),
        },
        losses={loss: made(loss, getattr(functions, f"{loss}_loss")) for loss in recipe.losses},
        measures={"upper_error": functions.upper_error} if recipe.has_own_measure else {},
        best_by=recipe.best_by,
        common_random_numbers=recipe.common,
    )


def is_vectorized(recipe):
    unused = {*LOSSES, "weighted", "noisy", "centre", "edge"} - {
        *recipe.losses,
        *recipe.estimators,
        *recipe.starts,
    }
    return bool(recipe.blocks.keys() - unused - ({"truth"} if recipe.truth == "factor" else set()))
