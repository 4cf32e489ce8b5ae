"""A study's functions in one scenario, with their factors, tuning values, steps and streams bound."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

import numpy as np

from simstudy.engine.fingerprint.owners import LOSSES, SHARED, owners_of, step_owner
from simstudy.engine.work import Fits
from simstudy.study.design import Setting
from simstudy.study.functions.copies import bind
from simstudy.study.functions.marks import marks_of
from simstudy.study.functions.methods import Method, method_at
from simstudy.study.model import Model
from simstudy.study.seeds import stream_key


@dataclass(frozen=True, slots=True, eq=False)
class Bound:
    """A function that lacks only its data, its steps and its generator.

    ``who`` names it in messages, and ``callee`` in the marker. ``key`` names its random stream; without one
    it goes on in the stream of the call before. It can reach the generators that its ``owners`` hold.
    ``block`` is None unless it is vectorised.
    """

    function: Callable[..., Any]
    who: str
    callee: int
    key: bytes | None
    owners: tuple[str, ...]
    block: int | None
    takes_rng: bool
    steps: Mapping[str, "Bound"]

    def all_steps(self) -> list["Bound"]:
        """Its steps, and those that they use, each once."""
        found = [each for step in self.steps.values() for each in (*step.all_steps(), step)]
        return list(dict.fromkeys(found))


def callee_number(*name: object) -> int:
    """The same in every process, and never 0."""
    return int.from_bytes(blake2b(repr(name).encode(), digest_size=7).digest()) + 1


def number_of_fits(fits: Fits) -> int:
    return callee_number("estimator", fits.estimator, fits.points)


class Scenario:
    """Binds the functions of one scenario.

    Under common random numbers, ``pattern`` describes the shapes and the draws of its first block, and is set
    before the fits are bound. A vectorised function's plain stream is shared only by scenarios with the same
    pattern, as otherwise a replication would get the numbers of others.
    """

    def __init__(self, model: Model, seed: int, index: int) -> None:
        self.model, self.index, self.setting = model, index, model.scenarios[index]
        self._seed, self._streams = seed, model.stream_setting(index)
        self.pattern = b""
        self._steps: dict[tuple[Any, ...], Bound] = {}
        self.data_key, owners = self._key(None), owners_of(SHARED, self.setting)
        draw, block = bind(model.dgp, self.setting.values), marks_of(model.dgp).block
        self.dgp = Bound(draw, "the DGP", callee_number("DGP"), self.data_key, owners, block, True, {})
        self.truth = None
        if (truth := model.truth_of_data) is not None:
            block = marks_of(truth.function).block
            follows_draw = block is None and self.dgp.block is None
            key = None if follows_draw else self.data_key + b"truth"
            function = truth.at(self.setting.values)
            self.truth = Bound(function, "the truth", callee_number("truth"), key, owners, block, False, {})

    def calls(self, fits: Fits) -> list[Fits]:
        """The fits that each call makes. A batched one takes all the points that share their steps."""
        estimator = self.model.estimators[fits.estimator]
        if not fits.is_batched:
            return fits.singly()
        own_points = len(estimator.method.grids[self.index])
        groups = itertools.groupby(fits.points, lambda point: point // own_points)
        return [fits._replace(points=tuple(points)) for _, points in groups]

    def siblings(self, fits: Fits) -> Fits:
        """All the points that one batched call would take, if every point were wanted."""
        own_points = len(self.model.estimators[fits.estimator].method.grids[self.index])
        first = fits.points[0] - fits.points[0] % own_points
        return fits._replace(points=tuple(range(first, first + own_points)))

    def point(self, estimator: str, position: int) -> Setting:
        return self.model.estimators[estimator].points[self.index][position]

    def fit(self, fits: Fits) -> Bound:
        """All points of an estimator share its stream, so that tuning values are compared on equal terms."""
        name, method = fits.estimator, self.model.estimators[fits.estimator].method
        points = [self.point(name, position) for position in fits.points]
        if method.is_batched:
            tuning = _as_arrays(method.grids[self.index], points)
        else:
            tuning = {parameter: points[0].levels[parameter].value for parameter in method.parameters}
        return Bound(
            self._with_factors(method, tuning),
            f"estimator {name!r}",
            number_of_fits(fits),
            self._key(name) + self._pattern_for(method.block),
            owners_of(name, self.setting, *points),
            method.block,
            method.takes_rng,
            {step: self._step(step, points[0]) for step in method.steps},
        )

    def loss(self, name: str, point: Setting) -> Bound:
        """A loss may draw test data. Every fit of a replication is then scored on the same."""
        loss = self.model.losses[name]
        return Bound(
            bind(loss.function, {factor: self.setting.levels[factor].value for factor in loss.factors}),
            f"the loss {name!r}",
            callee_number("loss", name),
            self.data_key + b"loss" + self._pattern_for(loss.block),
            (*self.dgp.owners, LOSSES),
            loss.block,
            loss.takes_rng,
            {step: self._step(step, point) for step in loss.steps},
        )

    def _step(self, name: str, point: Setting) -> Bound:
        """One object for all who make the same choices, so that they share its result."""
        method = method_at(self.model.steps, name, point)
        own = Setting({key: point.levels[key] for key in (name, *method.parameters) if key in point.levels})
        uses = {step: self._step(step, point) for step in method.steps}
        choices = ("step", name, own.identity, *(step.callee for step in uses.values()))
        if choices not in self._steps:
            alternative = own.levels[name].value if name in own.levels else None
            tuning = {parameter: own.levels[parameter].value for parameter in method.parameters}
            self._steps[choices] = Bound(
                self._with_factors(method, tuning),
                f"the step {name!r}",
                callee_number(*choices),
                self._key(step_owner(name, None)) + self._pattern_for(method.block),
                owners_of(step_owner(name, alternative), self.setting, own),
                method.block,
                method.takes_rng,
                uses,
            )
        return self._steps[choices]

    def _with_factors(self, method: Method, tuning: dict[str, Any]) -> Callable[..., Any]:
        return bind(
            method.function, {name: self.setting.levels[name].value for name in method.factors} | tuning
        )

    def _pattern_for(self, block: int | None) -> bytes:
        return b"" if block is None else self.pattern

    def _key(self, owner: str | None) -> bytes:
        return stream_key(self._seed, self._streams, owner)


def _as_arrays(grid: Sequence[Setting], points: Sequence[Setting]) -> dict[str, np.ndarray]:
    """An array for each parameter. Its type is the whole grid's, whichever points are wanted."""
    arrays: dict[str, np.ndarray] = {}
    for name in grid[0].levels:
        kinds = {type(point.levels[name].value) for point in grid}
        dtype: type = object
        if kinds == {int, float}:
            dtype = float
        elif kinds in ({int}, {float}, {bool}):
            dtype = kinds.pop()
        arrays[name] = np.fromiter((point.levels[name].value for point in points), dtype, len(points))
    return arrays
