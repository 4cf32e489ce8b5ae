"""The units of work that pass between the driver and its workers."""

from dataclasses import dataclass, field
from typing import NamedTuple

from simstudy.store.chunk import Chunk
from simstudy.store.manifest import Manifest
from simstudy.store.reads import Read
from simstudy.study.study import Model
from simstudy.study.truth import Truth


class Job(NamedTuple):
    """One estimator at some of its tuning points in a scenario, by position."""

    estimator: str
    points: tuple[int, ...]
    is_batched: bool


class Block(NamedTuple):
    """Some jobs on the replications ``start`` to ``stop - 1`` of one scenario; or none, and those
    replications' ``stored`` estimates to score."""

    scenario: int
    start: int
    stop: int
    jobs: tuple[Job, ...]
    stored: Chunk | None = None

    @property
    def fits_per_rep(self) -> int:
        return sum(len(job.points) for job in self.jobs)

    @property
    def fits(self) -> int:
        return self.fits_per_rep * (self.stop - self.start)

    def calls(self) -> list[Job]:
        """One job for each call of a fit within a replication, in the order that they are made."""
        return [call for job in self.jobs for call in ([job] if job.is_batched else singly(job))]

    def reps(self, start: int, stop: int) -> list["Block"]:
        """The part on those replications, if there is one."""
        return [self._replace(start=start, stop=stop)] if start < stop else []

    def one_rep(self, rep: int, calls: list[Job]) -> list["Block"]:
        """The part that makes those calls in one replication, if there is one."""
        jobs: dict[str, Job] = {}
        for call in calls:
            earlier = jobs.get(call.estimator)
            jobs[call.estimator] = call._replace(points=earlier.points + call.points) if earlier else call
        return [Block(self.scenario, rep, rep + 1, tuple(jobs.values()))] if jobs else []


def singly(job: Job) -> list[Job]:
    return [job._replace(points=(point,)) for point in job.points]


class Done(NamedTuple):
    scenario: int
    fits: int
    seconds: float
    size: int


@dataclass
class Outcome:
    """What came of a task, which is a list of blocks. ``error`` stops the run once the chunks are stored."""

    chunks: list[Chunk] = field(default_factory=list)
    done: list[Done] = field(default_factory=list)
    leftover: list[Block] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    error: BaseException | None = None

    def absorb(self, other: "Outcome") -> None:
        self.chunks += other.chunks
        self.done += other.done
        self.leftover += other.leftover
        self.reads += other.reads
        self.error = self.error or other.error


@dataclass(frozen=True)
class Workload:
    """All that running blocks needs. ``truths`` is empty where the truth depends on the data.

    ``held`` has the random generators that the study's code holds on its own, by their owner.
    """

    model: Model
    manifest: Manifest
    truths: list[Truth]
    held: dict[str, list[object]]
