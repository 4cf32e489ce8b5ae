"""The one path by which users' functions are called, in a run and in a replay."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from simstudy.engine.execute.binding import Bound
from simstudy.engine.execute.global_state import GlobalState, generator_states
from simstudy.engine.execute.vectorized.leaks import SpotChecks
from simstudy.engine.process.clocks import cpu_time
from simstudy.engine.process.marker import CALLEE, REP, RESTARTS, ROWS
from simstudy.engine.work import Fault


class KnownFault(Exception):
    """Raised in place of a call that has hung, or killed its worker, before."""

    def __init__(self, fault: Fault) -> None:
        super().__init__(fault.message)
        self.fault = fault


class WarningLog:
    """Holds the first warning since it was last asked."""

    def __init__(self) -> None:
        self.first: str | None = None

    def listen(self) -> None:
        """Until the ``warnings.catch_warnings`` around it ends."""
        warnings.showwarning = self._note

    def take(self) -> str | None:
        first, self.first = self.first, None
        return first

    def _note(self, message: Any, category: type[Warning], *_: Any, **__: Any) -> None:
        self.first = self.first or f"{category.__name__}: {message}"


class Guard:
    """Resets the global state before each call, so that code which draws from ``np.random`` finds it seeded.

    That would treble the cost of a cheap replication, so the guard is off where calls seem to leave the state
    alone. If it has moved all the same, ``is_needed`` is set, and that work must be done again.
    """

    def __init__(self, state: GlobalState, is_needed: bool) -> None:
        self.state, self.is_needed = state, is_needed
        self.is_on = True
        self._is_watching = False
        self._expected: Any = None

    def before(self, bound: Bound, rep: int) -> None:
        if bound.key is None:
            return
        if self._is_watching:
            self._compare_generators()
        self.state.reset(bound.key, rep, bound.owners)
        if self._is_watching:
            self._expected = generator_states()

    def watch(self) -> None:
        """Stay on, and note whether any call draws from a global generator."""
        self.is_on, self._is_watching, self._expected = True, not self.is_needed, None

    def stop_watching(self) -> None:
        if self._is_watching:
            self._compare_generators()
        self._is_watching = False

    def turn_off(self) -> None:
        self.state.reset(b"", 0, ())
        self.is_on, self._expected = False, self.state.snapshot()

    def turn_on(self) -> bool:
        """Returns whether the calls made while it was off are valid."""
        was_off, self.is_on = not self.is_on, True
        if was_off and self.state.snapshot() != self._expected:
            self.is_needed = True
            return False
        return True

    def _compare_generators(self) -> None:
        if self._expected is not None and generator_states() != self._expected:
            self.is_needed = True


class Caller:
    """``seconds`` is the time of the latest call, by ``clock``."""

    def __init__(self, guard: Guard, marker: memoryview) -> None:
        self.guard, self.marker = guard, marker
        self.warnings = WarningLog()
        self.clock: Callable[[], float] = cpu_time
        self.seconds = 0.0
        self.looks_for_leaks = True
        self.free_of_leaks: dict[int, set[int]] = defaultdict(set)  # the scenarios, by callee
        self.spot_checks: dict[str, SpotChecks] = defaultdict(SpotChecks)  # by the function's `who`
        self._faults: dict[tuple[int, int, int], Fault] = {}

    def avoid(self, faults: Iterable[Fault]) -> None:
        self._faults = {(fault.callee, fault.rep, fault.rows): fault for fault in faults}

    def call(self, bound: Bound, rep: int, rows: int, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Call a function on ``rows`` replications from ``rep``.

        The marker stays on this call until the next, as recording may still evaluate a curve
        that it returned.
        """
        marker = self.marker
        marker[CALLEE] = bound.callee
        marker[REP] = rep
        marker[ROWS] = rows
        if self._faults and (fault := self._faults.get((bound.callee, rep, rows))):
            self.seconds = float("nan")
            raise KnownFault(fault)
        if self.guard.is_on:
            self.guard.before(bound, rep)
        began = self.clock()
        try:
            return bound.function(*args, **kwargs)
        finally:
            self.seconds = self.clock() - began

    def restart_time_limit(self) -> None:
        """Before a call that the supervisor could not tell from the last."""
        self.marker[RESTARTS] += 1

    def leave_users_code(self) -> None:
        self.marker[CALLEE] = 0
