"""Estimates a run's time and disk from a few seconds of it."""

import random
import time
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from simstudy.engine.backends.backend import Backend
from simstudy.engine.work import Batch, Cost, Outcome, Task
from simstudy.study.notices import counted, duration

_PILOT_SECONDS = 3.0
# A chunk's header, beside a chunk of the usual second's work.
_HEADER_BYTES = 600


@dataclass(frozen=True)
class Forecast:
    """What the fits that are still missing will cost. ``dry_run`` returns one, and it prints as a sentence.

    Attributes
    ----------
    fits : int
        The number of fits to compute.
    cpu_seconds, seconds : float
        Their total CPU time, and the time that they take when the ``workers`` share them.
    disk_bytes : float
        The space that their results take.
    scenarios_timed, scenarios : int
        How many scenarios the pilot timed, and how many there are.
    """

    fits: int
    cpu_seconds: float
    disk_bytes: float
    workers: int
    scenarios_timed: int
    scenarios: int

    @property
    def seconds(self) -> float:
        return self.cpu_seconds / self.workers

    def __str__(self) -> str:
        if not self.fits:
            return "Nothing to compute: every fit is stored."
        return (
            f"{counted(self.fits, 'fit')} to compute: about {duration(self.cpu_seconds)} of CPU, or "
            f"{duration(self.seconds)} on {counted(self.workers, 'worker')}, "
            f"and {self.disk_bytes / 1e6:,.1f} MB of disk. "
            f"From a pilot of {self.scenarios_timed:,} of {counted(self.scenarios, 'scenario')}."
        )


def forecast(backend: Backend, batches: list[Batch], workers: int) -> Forecast:
    """Time ever longer pieces of the scenarios, in random order, until the pilot's time is spent."""
    fits: dict[int, int] = defaultdict(int)
    largest: dict[int, Batch] = {}
    for batch in batches:
        fits[batch.scenario] += batch.size
        largest[batch.scenario] = max(largest.get(batch.scenario, batch), batch, key=lambda some: some.size)
    order = random.Random(0).sample(list(largest.values()), len(largest))
    timed: dict[int, Cost] = {}
    if order:
        _cost(backend, order[0], 1)  # imports and compiles
    deadline, reps = time.monotonic() + _PILOT_SECONDS, 1
    while order and (not timed or time.monotonic() < deadline):
        for batch in order:
            timed[batch.scenario] = _cost(backend, batch, reps)
            if time.monotonic() > deadline:
                break
        # A piece of a tenth of a second has shown what there is to see.
        order = [
            batch
            for batch in order
            if batch.scenario in timed
            and reps < batch.stop - batch.start
            and reps * batch.fits_per_rep * timed[batch.scenario].fit < 0.1
        ]
        reps *= 4
    # The scenarios that were not reached count as those that were.
    scale = sum(fits.values()) / max(1, sum(fits[scenario] for scenario in timed))
    seconds = scale * sum(cost.fit * fits[scenario] for scenario, cost in timed.items())
    size = scale * sum(cost.bytes_per_fit * fits[scenario] for scenario, cost in timed.items())
    size += _HEADER_BYTES * (len(fits) + seconds)
    return Forecast(sum(fits.values()), seconds, size, workers, len(timed), len(fits))


def _cost(backend: Backend, batch: Batch, reps: int) -> Cost:
    """From the first ``reps`` replications, or as many as one task makes; but always from a whole one."""
    total, waiting = Outcome(), batch.on(batch.start, batch.start + reps)
    while waiting:
        backend.submit(Task(waiting))
        while (outcome := backend.collect(0.2)) is None:
            pass
        if outcome.error is not None:
            raise outcome.error
        total.absorb(outcome)
        waiting = [rest for rest in outcome.leftover if rest.start == batch.start]
    costs, weights = zip(*((done.cost, done.fits) for done in total.done if done.cost), strict=True)
    return Cost(*np.average(costs, axis=0, weights=weights).tolist())
