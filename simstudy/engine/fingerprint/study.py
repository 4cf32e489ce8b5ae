"""Fingerprints a whole study, and notes on the way what running it will need."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from simstudy.engine.fingerprint.compiled import NumbaGenerator
from simstudy.engine.fingerprint.findings import Findings
from simstudy.engine.fingerprint.home import Home
from simstudy.engine.fingerprint.libraries import PYTHON, library_versions
from simstudy.engine.fingerprint.objects import Fingerprint
from simstudy.engine.fingerprint.owners import LOSSES, SHARED, level_owner, step_owner
from simstudy.engine.fingerprint.parts import digest
from simstudy.engine.process.settings import Settings
from simstudy.store.manifest import Point
from simstudy.study.design import Setting
from simstudy.study.functions.binding import arguments_of
from simstudy.study.functions.losses import Loss
from simstudy.study.functions.methods import Estimator, Method, steps_behind
from simstudy.study.levels import Level
from simstudy.study.model import Model

# Raise this with any change to the streams, or to how fits are recorded: it retires every stored result.
_ENGINE = "1"
# The same, for the streams of vectorised functions under common random numbers.
_SHARING_IN_BLOCKS = "2"

# A function that counts its calls or fills a cache of its own changes its fingerprint by being run. This has,
# for each digest that a run in this process left behind, the digest that it started from.
_before_runs: dict[str, str] = {}


class Code(NamedTuple):
    """The digest of some functions, with the named parts that make it up. ``unnamed`` is a second
    digest of one function, which leaves out the names of its steps and tuning parameters. It is how stored
    fits are recognised after those have been renamed."""

    digest: str
    parts: dict[str, str]
    libraries: frozenset[str] = frozenset()
    has_sets: bool = False
    has_text: bool = False
    unnamed: str = ""


def joined(*codes: Code) -> Code:
    parts: dict[str, str] = {}
    for code in codes:
        # Two lambdas or closures can share a name; neither may hide the other.
        parts |= {name if parts.get(name, x) == x else f"{name} ": x for name, x in code.parts.items()}
    return Code(
        digest(*(code.digest for code in codes)),
        parts,
        frozenset().union(*(code.libraries for code in codes)),
        any(code.has_sets for code in codes),
        any(code.has_text for code in codes),
    )


def facts(parts: Mapping[str, str]) -> Code:
    """For settings, whose names count as well as their values."""
    return Code(digest(repr(sorted(parts.items()))), dict(parts))


class StudyFingerprint:
    """``estimators`` has the code of each with the DGP, and ``losses`` that of each loss.
    ``inputs`` describes each scenario's levels. ``held`` has the random generators that the
    study's code holds, by their owner."""

    def __init__(self, model: Model) -> None:
        self.model, self.findings = model, Findings()
        methods = [estimator.method for estimator in model.estimators.values()]
        self.home = Home.of([model.dgp, *(method.function for method in methods)])
        self.held: dict[str, list[Any]] = {}
        self.libraries: set[str] = set()
        self._digests: list[str] = []
        self._objects: dict[tuple[str, int], str] = {}
        self._places: dict[int, dict[str, int]] = {}
        self._steps = {
            (name, alternative): self._method(step_owner(name, alternative), f"the step {name}", method)
            for name, step in model.steps.items()
            for alternative, method in step.items()
        }
        self._own_losses = {name: self._own_loss(name) for name in sorted(model.losses)}
        self.losses = {name: self._loss(name) for name in self._own_losses}
        shared = self._shared()
        self._own_estimators = {
            name: self._method(name, "the estimator", estimator.method)
            for name, estimator in model.estimators.items()
        }
        own = {name: self._estimator(estimator) for name, estimator in model.estimators.items()}
        self.points = {
            id(grid): [Point(self._point_id(estimator, point), point.keys) for point in grid]
            for estimator in model.estimators.values()
            for grid in {id(grid): grid for grid in estimator.points}.values()
        }
        self.inputs = [self._exact(scenario) for scenario in model.scenarios]
        self.settings = Settings.of_this_process(self.libraries)
        settings = {
            name: facts(self.settings.described(shared.libraries | code.libraries))
            for name, code in own.items()
        }
        self.estimators = {name: joined(shared, code, settings[name]) for name, code in own.items()}
        self._surroundings = {name: digest(shared.digest, settings[name].digest) for name in own}

    @property
    def has_users_code(self) -> bool:
        return bool(self.findings.globals)

    def versions(self) -> dict[str, str]:
        return library_versions(self.libraries, with_requirements=True)

    def digest(self) -> str:
        """Of the functions and the levels' objects, without the settings of the process."""
        return digest(*self._digests)

    def note_state_left_by_run(self) -> None:
        """After the study's functions have been called in this process."""
        for after, before in zip(StudyFingerprint(self.model)._digests, self._digests, strict=True):
            if after != before:
                _before_runs[after] = before

    def unnamed_points(self, name: str) -> dict[str, str]:
        """By the id of each of an estimator's points, a digest of all that its fits depend on. It stays the
        same when a step, an alternative or a tuning parameter gets a new name."""
        estimator, own = self.model.estimators[name], self._own_estimators[name]
        return {
            entry.id: digest(self._surroundings[name], self._unnamed(name, estimator.method, own, point))
            for grid in {id(grid): grid for grid in estimator.points}.values()
            for point, entry in zip(grid, self.points[id(grid)], strict=True)
        }

    def unnamed_loss(self, name: str) -> str:
        """The same for a loss, whose own name counts, as its scores are stored under it."""

        def with_steps(code: Code, user: Loss | Method) -> str:
            described = []
            for step in user.steps:
                options = [
                    (step if x.takes_rng else "", with_steps(self._steps[step, key], x))
                    for key, x in self.model.steps[step].items()
                ]
                described.append((self._places[id(user)].get(step, step), sorted(options)))
            return digest(code.unnamed, repr(described))

        return digest(name, with_steps(self._own_losses[name], self.model.losses[name]))

    def _unnamed(self, name: str, method: Method, code: Code, point: Setting) -> str:
        """The name of a function that takes ``rng`` counts, as its stream follows the name."""
        arguments = {x: self._exact_level(x, point.levels[x]) for x in method.parameters}
        for step in method.steps:
            alternative = point.levels[step].value if step in point.levels else None
            option = self.model.steps[step][alternative]
            arguments[step] = self._unnamed(step, option, self._steps[step, alternative], point)
        by_place = sorted((str(self._places[id(method)].get(x, x)), value) for x, value in arguments.items())
        return digest(code.unnamed, name if method.takes_rng else "", repr(by_place))

    def _shared(self) -> Code:
        model = self.model
        things = {"the DGP": model.dgp, "the truth": model.truth_of_data, "the setup": model.setup}
        arguments = [*model.scenarios[0].levels, model.size_argument or ""]
        code = self._code(SHARED, things, arguments, model.scenarios)
        fixed = {"Python": PYTHON, "simstudy's engine": _ENGINE}
        if model.common_random_numbers and model.is_vectorized:
            fixed["the way in which blocks share random numbers"] = _SHARING_IN_BLOCKS
        return joined(
            code, facts(fixed | {"common_random_numbers": repr(sorted(model.common_random_numbers))})
        )

    def _estimator(self, estimator: Estimator) -> Code:
        """The steps that a point chooses count in that point's id, so that an edit spares the
        others' fits."""
        always = self._always_used(estimator.method.steps)
        code = joined(self._own_estimators[estimator.name], *(self._steps[name, None] for name in always))
        reachable = self._reachable(estimator.method.steps)
        chosen = [step for (name, _), step in self._steps.items() if name in reachable and name not in always]
        return joined(code, *chosen)._replace(digest=code.digest)

    def _own_loss(self, name: str) -> Code:
        loss = self.model.losses[name]
        arguments = [*loss.of_the_fit, *loss.factors, *loss.steps, "data", "rng"]
        places = self._places[id(loss)] = _places_in(loss.function, loss.steps)
        return self._code(LOSSES, {f"the loss {name}": loss.function}, arguments, renamable=places)

    def _loss(self, name: str) -> Code:
        reachable = self._reachable(self.model.losses[name].steps)
        steps = [step for (used, _), step in self._steps.items() if used in reachable]
        return joined(Code(name, {}), self._own_losses[name], *steps)

    def _always_used(self, names: Iterable[str]) -> list[str]:
        """The steps that are reached without a choice among alternatives."""
        plain = [name for name in names if None in self.model.steps[name]]
        behind = [used for name in plain for used in self._always_used(self.model.steps[name][None].steps)]
        return list(dict.fromkeys([*plain, *behind]))

    def _reachable(self, names: Iterable[str]) -> set[str]:
        methods = [method for name in names for method in self.model.steps[name].values()]
        return set(names).union(*(self._reachable(method.steps) for method in methods))

    def _point_id(self, estimator: Estimator, point: Setting) -> str:
        if not estimator.alternatives:
            return self._exact(point)
        always = self._always_used(estimator.method.steps)
        chosen = [
            self._steps[name, point.levels[name].value if name in point.levels else None].digest
            for name in steps_behind(self.model.steps, estimator.method.steps, point)
            if name not in always
        ]
        return f"{self._exact(point)}#{digest(*chosen)}"

    def _method(self, owner: str, name: str, method: Method) -> Code:
        points = [point for grid in {id(grid): grid for grid in method.grids}.values() for point in grid]
        settings = [*(self.model.scenarios if method.factors else ()), *points]
        arguments = [*method.parameters, *method.factors, *method.steps, "rng"]
        places = self._places[id(method)] = _places_in(method.function, [*method.parameters, *method.steps])
        return self._code(owner, {name: method.function}, arguments, settings, renamable=places)

    def _code(
        self,
        owner: str,
        things: dict[str, Any],
        arguments: Iterable[str] = (),
        settings: Iterable[Setting] = (),
        renamable: Collection[str] = (),
    ) -> Code:
        """A level of the ``settings`` may be a formula that names some of the things' globals. The names of
        the ``renamable`` arguments are left out of the digest ``unnamed``."""
        walk = Fingerprint(self.findings, self.home)
        for name, thing in things.items():
            walk.add(name, thing)
        walk.fill_by_name(name for name in arguments if name not in renamable)
        walk.follow_formulas(level.value for setting in settings for level in setting.levels.values())
        numba = [NumbaGenerator()] if walk.may_draw_in_numba else []
        if generators := [*walk.generators, *numba]:
            self.held.setdefault(owner, []).extend(generators)
        self.libraries |= walk.libraries
        unnamed = walk.digest()
        walk.fill_by_name(renamable)
        found = walk.digest() if renamable else unnamed
        self._digests.append(_before_runs.get(found, found))
        parts = walk.parts.by_name | walk.library_parts()
        return Code(
            self._digests[-1], parts, frozenset(walk.libraries), walk.has_sets, walk.has_text, unnamed
        )

    def _exact(self, setting: Setting) -> str:
        """The levels, with what their labels leave out: an object, or 1 against 1.0."""
        return ",".join(f"{name}={self._exact_level(name, x)}" for name, x in sorted(setting.levels.items()))

    def _exact_level(self, name: str, level: Level) -> str:
        key = level_owner(name, level), id(level.value)
        if not level.is_plain and key not in self._objects:
            self._objects[key] = "#" + self._code(key[0], {"level": level.value}).digest
        return f"{level.key!r}{self._objects.get(key, '')}"


def _places_in(function: Any, arguments: Collection[str]) -> dict[str, int]:
    """Their positions in the signature. One that goes into ``**kwargs`` has none."""
    names = arguments_of("a function", function, "the data").names if arguments else []
    return {name: place for place, name in enumerate(names) if name in arguments}
