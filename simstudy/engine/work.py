"""The units of work that pass between the driver and its workers."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from simstudy.engine.fingerprint.home import Home
from simstudy.engine.process.settings import Settings
from simstudy.store.chunk import Chunk
from simstudy.store.manifest import Manifest
from simstudy.study.model import Model
from simstudy.study.truth import Truth

# How long a task lasts, unless a big cluster needs longer ones.
TASK_SECONDS = 1.0


class Fits(NamedTuple):
    """One estimator at some of its tuning points, which are given by their positions in the
    scenario's grid."""

    estimator: str
    points: tuple[int, ...]
    is_batched: bool

    def singly(self) -> list["Fits"]:
        return [self._replace(points=(point,)) for point in self.points]


class Fault(NamedTuple):
    """A call that hung or killed its worker: that of ``callee`` on ``rows`` replications from ``rep``."""

    callee: int
    rep: int
    rows: int
    status: int
    message: str
    timeout: float | None


class Batch(NamedTuple):
    """Some fits on the replications ``start`` to ``stop - 1`` of one scenario.

    With ``stored``, nothing is fitted, and that chunk's estimates are scored again. A call among the
    ``faults`` is not made again: it counts as having failed. A sample leaves out the checks
    that its first run has made.
    """

    scenario: int
    start: int
    stop: int
    fits: tuple[Fits, ...]
    stored: Chunk | None = None
    faults: tuple[Fault, ...] = ()
    is_sample: bool = False

    @property
    def fits_per_rep(self) -> int:
        return sum(len(some.points) for some in self.fits)

    @property
    def size(self) -> int:
        """The number of fits."""
        return self.fits_per_rep * (self.stop - self.start)

    def separable(self) -> list[Fits]:
        """The smallest parts that can run apart without loss: a batched estimator's points stay together."""
        return [part for some in self.fits for part in ([some] if some.is_batched else some.singly())]

    def on(self, start: int, stop: int) -> list["Batch"]:
        """The part on those replications, if there is one."""
        start, stop = max(start, self.start), min(stop, self.stop)
        return [self._replace(start=start, stop=stop)] if start < stop else []

    def only(self, parts: Iterable[Fits]) -> list["Batch"]:
        """The part that makes those fits, if there is one."""
        joined: dict[str, Fits] = {}
        for part in parts:
            earlier = joined.get(part.estimator)
            joined[part.estimator] = part._replace(points=earlier.points + part.points) if earlier else part
        return [self._replace(fits=tuple(joined.values()))] if joined else []


class Task(NamedTuple):
    """What a worker gets at a time. It hands back the rest once it is well past ``seconds``, and with
    ``others_are_idle`` it soon hands back what they could share."""

    batches: list[Batch]
    others_are_idle: bool = False
    seconds: float = TASK_SECONDS


class Cost(NamedTuple):
    """Wall times in seconds, as last seen in one scenario.

    ``fit`` includes the fit's share of all else. Of each replication's time, ``shared`` goes to the draw and
    the steps, and ``vectorized`` to calls that need a whole block, of at most ``block_rows`` replications.
    """

    fit: float
    bytes_per_fit: float
    shared: float
    vectorized: float
    block_rows: int


class Done(NamedTuple):
    """What was made of one batch."""

    scenario: int
    fits: int
    seconds: float
    cost: Cost | None = None


class Reader(NamedTuple):
    """An estimator, or a loss whose scores can be made anew without the fits."""

    name: str
    is_loss: bool = False


class FileRead(NamedTuple):
    """A file that a worker saw being read, with the SHA-256 of what it held."""

    reader: Reader
    path: str
    digest: str


@dataclass
class Outcome:
    """What came of a task. ``error`` stops the run once the chunks are stored."""

    chunks: list[Chunk] = field(default_factory=list)
    done: list[Done] = field(default_factory=list)
    leftover: list[Batch] = field(default_factory=list)
    reads: list[FileRead] = field(default_factory=list)
    deadly_scenarios: set[int] = field(default_factory=set)  # where a call has hung or crashed
    error: BaseException | None = None

    def absorb(self, other: "Outcome") -> None:
        self.chunks += other.chunks
        self.done += other.done
        self.leftover += other.leftover
        self.reads += other.reads
        self.deadly_scenarios |= other.deadly_scenarios
        self.error = self.error or other.error


@dataclass(frozen=True)
class Workload:
    """All that running batches needs. ``truths`` is empty where the truth depends on the data.

    ``held`` has the random generators that the study's code holds on its own, by their owner.
    ``readers`` has the names of the functions that each reader of files uses.
    """

    model: Model
    manifest: Manifest
    truths: list[Truth]
    held: dict[str, list[object]]
    settings: Settings
    home: Home
    readers: dict[Reader, frozenset[str]]
