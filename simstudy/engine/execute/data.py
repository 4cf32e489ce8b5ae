"""The data sets of some replications, with their steps. Each is made once, when first needed."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.engine.execute.binding import Bound, Scenario
from simstudy.engine.execute.caller import Caller
from simstudy.engine.execute.errors import Malformed, RunStopped, StepFailed, stopped_by
from simstudy.engine.execute.global_state import generator_states
from simstudy.engine.execute.vectorized import leaks, stacks
from simstudy.engine.execute.vectorized.blocks import narrowed, parts_of
from simstudy.engine.execute.vectorized.generators import AlignedGenerator, RepeatingGenerator, position_of
from simstudy.study.functions.copies import private_copy
from simstudy.study.seeds import generator

# A vectorised function is checked for leaks on the first block of each scenario. In its first few scenarios a
# quick one is checked on the next blocks too, until its results vary within one: with rare events the first
# data sets may be all alike.
_THOROUGH_SCENARIOS, _LAST_CHECK, _QUICK_SECONDS = 2, 500, 0.01
_SCENARIOS_TRIED_FOR_SHARED_DRAWS = 20
_NO_ARGUMENTS: dict[str, Any] = {}


class Result(NamedTuple):
    """Of one call of a step. It is the ``value`` or else the ``error`` of all the replications ``reps``."""

    reps: range
    value: Any
    error: BaseException | None
    seconds_each: float
    warning: str | None


class DataSets:
    """The replications ``reps`` of a scenario: one fixed block, if any function of the study is vectorised.

    ``shared_seconds`` is the wall time of the draws and the steps, which another worker would spend again.
    """

    def __init__(self, scenario: Scenario, caller: Caller, reps: range) -> None:
        self.scenario, self.caller, self.reps = scenario, caller, reps
        self.shared_seconds = 0.0
        self.draw_warnings: dict[int, str] = {}
        self.curves: Mapping[str, np.ndarray] = {}  # the points of each curve
        self.after_draw: Callable[[int], Any] | None = None
        self._dgp = scenario.dgp
        self.first_position: Any = None  # how far the first block of a vectorised DGP has drawn from `rng`
        self._is_aligned = bool(scenario.model.common_random_numbers)
        self._drawn: dict[int, Any] = {}
        self._stacked: Any = None
        self._may_share_draws = False
        self._plain_steps: dict[int, dict[int, Result]] = {}
        self._vectorized_steps: dict[int, list[Result]] = {}

    def one(self, rep: int) -> Any:
        """A data set. It is not a copy."""
        if rep in self._drawn:
            return self._drawn[rep]
        dgp, caller, key = self._dgp, self.caller, self.scenario.data_key
        if dgp.block is not None:
            return stacks.take(self.many(self.reps), rep - self.reps.start)
        began = perf_counter() if caller.guard.is_on else None  # it is off only where all calls are cheap
        rng = AlignedGenerator(key, rep, None) if self._is_aligned else generator(key, rep)
        try:
            data = self._drawn[rep] = caller.call(dgp, rep, 1, (rng,), _NO_ARGUMENTS)
        except (Exception, SystemExit) as error:
            raise self.stop(error, dgp.who, range(rep, rep + 1)) from error
        if self.after_draw is not None:
            self.after_draw(rep)
        if caller.warnings.first:
            self.draw_warnings[rep] = f"in the DGP: {caller.warnings.take()}"
        if began is not None:
            self.shared_seconds += perf_counter() - began
        return data

    def many(self, reps: range) -> Any:
        """Data sets, stacked. They are not copies."""
        if self.scenario.dgp.block is None:
            try:
                return stacks.stack([self.one(rep) for rep in reps])
            except stacks.NotStacked as error:
                problem = Malformed(f"its draws cannot be stacked for a vectorised function: {error}")
                raise self.stop(problem, "the DGP", reps) from None
        if self._stacked is None:
            began = perf_counter()
            self._stacked = self._draw_block()
            self.shared_seconds += perf_counter() - began
        return self._stacked if reps == self.reps else stacks.take(self._stacked, within(self.reps, reps))

    def release(self, rep: int) -> None:
        """Free what no call needs any more."""
        self._drawn.pop(rep, None)
        if self._plain_steps:
            self._plain_steps.pop(rep, None)

    def stop(self, error: BaseException, who: str, reps: range) -> RunStopped:
        return stopped_by(error, who, self.scenario.setting.label, reps)

    def call_one(self, bound: Bound, rep: int) -> Any:
        """Call a plain estimator or step on its own copy of a data set."""
        data = self.one(rep)
        arguments = self.steps_of_one(bound, rep) if bound.steps else {}
        if bound.takes_rng:
            arguments["rng"] = stream_of(bound, rep)
        try:
            own = private_copy(data)
        except Exception as error:
            raise self.stop(error, "copying the data", range(rep, rep + 1)) from error
        return self.caller.call(bound, rep, 1, (own,), arguments)

    def call_many(self, bound: Bound, reps: range, accept: Callable[[Any], int]) -> Any:
        """Call a vectorised estimator or step. See ``call_stacked`` for ``accept``."""
        return self.call_stacked(bound, reps, (self.many(reps),), self.steps_of_many(bound, reps), accept)

    def call_stacked(
        self,
        bound: Bound,
        reps: range,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        accept: Callable[[Any], int],
    ) -> Any:
        """Call a vectorised function on copies of stacked arguments, and make sure that it does not leak.

        ``accept`` is given the result first, and returns the axis along which it holds the replications.
        """

        def call(arguments: Any) -> tuple[Any, Generator | None]:
            own_args, own_kwargs = arguments
            rng = stream_of(bound, reps.start, len(reps)) if bound.takes_rng else None
            named = own_kwargs if rng is None else own_kwargs | {"rng": rng}
            return self.caller.call(bound, reps.start, len(reps), own_args, named), rng

        def observed(result: Any, rng: Generator | None) -> tuple[Any, Any]:
            drawn_globally = generator_states() if self.caller.guard.is_on else None
            return leaks.numbers_in(result, self.curves), (position_of(rng), drawn_globally)

        def trial(positions: np.ndarray) -> tuple[Any, Any]:
            self.caller.restart_time_limit()
            return observed(*call(stacks.take((args, kwargs), positions)))

        result, rng = call(stacks.copied((args, kwargs)))
        axis = accept(result)
        if self._is_to_be_checked(bound, reps):
            self._refuse_leaks(bound, reps, observed(result, rng), trial, axis)
        if len(reps) > 2 and rng is None and self.caller.looks_for_leaks:
            self._spot_check(bound, reps, partial(observed, result, rng), trial, axis)
        return result

    def _spot_check(
        self,
        bound: Bound,
        reps: range,
        observe: Callable[[], Any],
        trial: Callable[[np.ndarray], Any],
        axis: int,
    ) -> None:
        checks = self.caller.spot_checks[bound.who]
        if not (rows := checks.rows_to_try(self.scenario.index, reps, self.caller.seconds)):
            return
        if (
            self.caller.guard.is_needed
        ):  # only the first gets the same numbers from a generator that code holds
            rows = [0]
        began = perf_counter()
        with self._leaving_no_trace():
            first = observe()
            if any(leaks.differs_alone(first, trial, len(reps), row, axis) for row in rows):
                raise Malformed(leaks.EXPLANATION_OF_SPOT_CHECK)
        checks.note_cost((perf_counter() - began) / len(rows))

    def _refuse_leaks(
        self, bound: Bound, reps: range, first: tuple[Any, Any], trial: Callable[[np.ndarray], Any], axis: int
    ) -> None:
        """A leak through a maximum shows only if the maximum is replaced, so a quick function is also tried
        on the block in reverse."""
        rows, is_thorough = len(reps), self._is_checked_thoroughly(bound)

        def leaks_in(order: np.ndarray, seen: tuple[Any, Any]) -> bool:
            with_others = partial(trial, leaks.with_half_repeated(order))
            return leaks.leaks(seen, partial(trial, order), with_others, rows, rows // 2, axis)

        forwards, backwards = np.arange(rows), np.arange(rows)[::-1]
        with self._leaving_no_trace():
            has_leak = leaks_in(forwards, first)
            if is_thorough and not has_leak:
                with suppress(Exception):  # a call that fails is no evidence
                    has_leak = leaks_in(backwards, trial(backwards))
        if has_leak:
            raise Malformed(leaks.EXPLANATION)
        if reps.start > 0 and leaks.vary(first[0], rows, axis):
            self.caller.free_of_leaks[bound.callee].add(self.scenario.index)

    def steps_of_one(self, bound: Bound, rep: int) -> dict[str, Any]:
        """The function's own copy of each step that it takes."""
        arguments = {}
        for name, step in bound.steps.items():
            (result,) = self.results_of(step, range(rep, rep + 1))
            if result.error is not None:
                raise result.error
            if step.block is not None:
                arguments[name] = stacks.copied(stacks.take(result.value, rep - result.reps.start))
                continue
            try:
                arguments[name] = private_copy(result.value)
            except Exception:  # such as a foreign library's handle: each user gets one made for it
                arguments[name] = self.call_one(step, rep)
        return arguments

    def steps_of_many(self, bound: Bound, reps: range) -> dict[str, Any]:
        """Each step that a vectorised function takes, stacked. They are not copies."""
        arguments = {}
        for name, step in bound.steps.items():
            results = self.results_of(step, reps)
            for result in results:
                if result.error is not None:
                    raise result.error
            try:
                if step.block is None:
                    arguments[name] = stacks.stack([result.value for result in results])
                else:
                    parts = [stacks.take(result.value, within(result.reps, reps)) for result in results]
                    arguments[name] = parts[0] if len(parts) == 1 else stacks.joined(parts, len(reps))
            except stacks.NotStacked as error:
                problem = Malformed(
                    f"its results cannot be stacked for {bound.who}, which is vectorised: {error}"
                )
                raise self.stop(problem, step.who, reps) from None
        return arguments

    def results_of(self, step: Bound, reps: range) -> list[Result]:
        """The calls of a step that cover these replications, in order. Those that are lacking are made."""
        if step.block is None:
            for rep in reps:
                made = self._plain_steps.setdefault(rep, {})
                if step.callee not in made:
                    (made[step.callee],) = self._make_step(step, range(rep, rep + 1))
            return [self._plain_steps[rep][step.callee] for rep in reps]
        if step.callee not in self._vectorized_steps:
            parts = parts_of(self.reps, step.block, self.reps)
            self._vectorized_steps[step.callee] = [x for part in parts for x in self._make_step(step, part)]
        results = self._vectorized_steps[step.callee]
        return [
            result for result in results if result.reps.start < reps.stop and reps.start < result.reps.stop
        ]

    def _make_step(self, step: Bound, reps: range) -> list[Result]:
        """If a vectorised step fails, it is narrowed to the replications that cause it."""
        began, shared_before = perf_counter(), self.shared_seconds
        value: Any = None
        error: BaseException | None = None

        def accept(returned: Any) -> int:
            nonlocal value
            value = checked_stack(returned, len(reps))
            return 0

        try:
            if step.block is None:
                value = self.call_one(step, reps.start)
            else:
                self.call_many(step, reps, accept)
        except (Malformed, RunStopped) as problem:
            raise self.stop(problem, step.who, reps) from None
        except StepFailed as failure:
            error, self.caller.seconds = failure, 0.0
        except (Exception, SystemExit) as cause:
            error = StepFailed(step.who, cause)
        warning = self.caller.warnings.take()
        self.shared_seconds = shared_before + perf_counter() - began
        if error is not None and len(reps) > 1:
            return [result for part in narrowed(reps, reps) for result in self._make_step(step, part)]
        said = warning and f"in {step.who}: {warning}{in_a_block(reps)}"
        return [Result(reps, value, error, self.caller.seconds / len(reps), said)]

    def _draw_block(self) -> Any:
        dgp, reps = self.scenario.dgp, self.reps
        try:
            drawn, position = self._draw(len(reps))
            self.first_position = position and position[0]
            data = checked_stack(drawn, len(reps))
            if warning := self.caller.warnings.take():
                self.draw_warnings = dict.fromkeys(reps, f"in the DGP: {warning}{in_a_block(reps)}")
            if reps.start == 0 and len(reps) > 1 and self.caller.looks_for_leaks:
                data = private_copy(data)  # the DGP may fill the same arrays again
                # Other sizes confirm it, as the first axis of a draw may have the block's length by chance.
                if (
                    self._draw_leaks(len(reps), (data, position))
                    and self._draw_leaks(3)
                    and self._draw_leaks(5)
                ):
                    raise Malformed(leaks.EXPLANATION)
                self._refuse_shared_draws()
        except (Exception, SystemExit) as error:
            raise self.stop(error, dgp.who, reps) from error
        return data

    def _draw(self, rows: int, is_repeating: bool = False) -> tuple[Any, Any]:
        dgp, first = self.scenario.dgp, self.reps.start
        key = self.scenario.data_key + rows.to_bytes(4)
        if self._is_aligned:
            pattern = self.scenario.pattern if first else b""  # it follows from the first block
            rng: Generator = AlignedGenerator(key, first, rows, pattern)
            dgp = replace(dgp, key=self.scenario.data_key + pattern)
        else:
            rng = generator(key, first)
        if is_repeating:
            repeating = RepeatingGenerator(rng, rows)
            drawn = self._call_dgp(dgp, rows, repeating)
            self._may_share_draws = repeating.has_other_shapes
        else:
            drawn = self._call_dgp(dgp, rows, rng)
        return drawn, (position_of(rng), generator_states()) if first == 0 else None

    def _call_dgp(self, dgp: Bound, rows: int, rng: Generator) -> Any:
        assert self.scenario.model.size_argument is not None
        self.caller.restart_time_limit()
        return self.caller.call(dgp, self.reps.start, rows, (rng,), {self.scenario.model.size_argument: rows})

    def _refuse_shared_draws(self) -> None:
        """The first few scenarios are enough to try."""
        passed = self.caller.free_of_leaks[self._dgp.callee]
        if self._may_share_draws and len(passed) < _SCENARIOS_TRIED_FOR_SHARED_DRAWS:
            with self._leaving_no_trace():
                if leaks.shares_a_draw(partial(self._call_dgp, self._dgp)):
                    raise Malformed(leaks.EXPLANATION_OF_SHARED_DRAW)
            passed.add(self.scenario.index)

    def _draw_leaks(self, rows: int, first: tuple[Any, Any] | None = None) -> bool:
        with self._leaving_no_trace():

            def trial(is_repeating: bool) -> tuple[Any, Any]:
                drawn, position = self._draw(rows, is_repeating)
                return leaks.numbers_in(drawn, {}), position

            first = trial(False) if first is None else (leaks.numbers_in(first[0], {}), first[1])
            return leaks.leaks(first, partial(trial, False), partial(trial, True), rows, kept=1)

    def _is_to_be_checked(self, bound: Bound, reps: range) -> bool:
        if len(reps) < 2 or reps.start != self.reps.start or not self.caller.looks_for_leaks:
            return False
        return reps.start == 0 or (reps.start < _LAST_CHECK and self._is_checked_thoroughly(bound))

    def _is_checked_thoroughly(self, bound: Bound) -> bool:
        passed = self.caller.free_of_leaks[bound.callee]
        is_open = self.scenario.index not in passed and len(passed) < _THOROUGH_SCENARIOS
        return is_open and self.caller.seconds < _QUICK_SECONDS

    @contextmanager
    def _leaving_no_trace(self) -> Iterator[None]:
        """The time and the warnings of a check are not those of the call that it checks."""
        seconds, warning = self.caller.seconds, self.caller.warnings.first
        try:
            yield
        finally:
            self.caller.seconds, self.caller.warnings.first = seconds, warning


def stream_of(bound: Bound, rep: int, rows: int | None = None) -> Generator:
    """A block and its first part start at the same replication, so a vectorised call's size names it too."""
    assert bound.key is not None
    return generator(bound.key if rows is None else bound.key + rows.to_bytes(4), rep)


def within(whole: range, part: range) -> slice:
    """The positions in ``whole`` of the replications that ``part`` shares with it."""
    return slice(max(part.start - whole.start, 0), part.stop - whole.start)


def in_a_block(reps: range) -> str:
    """NumPy does not say which entry a warning is about."""
    return (
        "" if len(reps) == 1 else " (somewhere in a vectorised call, all of whose replications are counted)"
    )


def checked_stack(returned: Any, rows: int) -> Any:
    try:
        return stacks.checked(returned, rows)
    except stacks.NotStacked as error:
        raise Malformed(str(error)) from None
