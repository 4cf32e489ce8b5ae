"""What a worker remembers from one batch to the next."""

from collections import deque
from hashlib import blake2b

from simstudy.engine.execute.binding import Scenario
from simstudy.engine.execute.caller import Caller
from simstudy.engine.execute.data import DataSets
from simstudy.engine.execute.truths import Truths
from simstudy.engine.execute.vectorized.blocks import FIRST_BLOCK, block_around, most_rows
from simstudy.engine.execute.vectorized.stacks import leaves, size_in_bytes
from simstudy.engine.work import Fits
from simstudy.study.truth import Truth


class Memory:
    """``cheap`` has the fits, by scenario, whose calls were seen to be cheap. ``checked`` has the batched
    estimators whose points were found to be independent."""

    def __init__(self) -> None:
        self.cheap: set[tuple[int, tuple[Fits, ...]]] = set()
        self.checked: set[str] = set()
        self._block_rows: dict[int, int] = {}
        self._patterns: dict[int, bytes] = {}
        # Two, as another task may be waiting when the rest of these data's fits is handed out.
        self._unfinished: deque[tuple[DataSets, Truths, range]] = deque(maxlen=2)

    def block_rows(self, scenario: Scenario, caller: Caller) -> int:
        """The size of the scenario's largest block, which follows from the size of its first data set.
        That also settles the scenario's ``pattern``."""
        if scenario.index not in self._block_rows:
            cap = scenario.dgp.block
            data = DataSets(scenario, caller, block_around(0, cap or FIRST_BLOCK))
            truths = Truths(data, None)
            most = most_rows(size_in_bytes(data.one(0)), bool(scenario.model.common_random_numbers))
            self._block_rows[scenario.index] = min(most, cap or most)
            if scenario.model.common_random_numbers:
                self._patterns[scenario.index] = _pattern_of(data)
            self.keep(data, truths, 0)
        scenario.pattern = self._patterns.get(scenario.index, b"")
        return self._block_rows[scenario.index]

    def keep(self, data: DataSets, truths: Truths, rep: int) -> None:
        """Hold on to data on which some fits are still to be made, from this replication on."""
        serves = data.reps if data.scenario.model.is_vectorized else range(rep, rep + 1)
        self._unfinished.append((data, truths, serves))

    def data_sets(
        self, scenario: Scenario, caller: Caller, reps: range, like: Truth | None
    ) -> tuple[DataSets, Truths]:
        """Those that were kept, or else new ones. ``like`` is the truth, or the first one if it varies."""
        for kept in self._unfinished:
            data, truths, serves = kept
            if data.scenario.index == scenario.index and serves == reps:
                self._unfinished.remove(kept)
                data.shared_seconds, truths.like = 0.0, like or truths.like
                return data, truths
        data = DataSets(scenario, caller, reps)
        return data, Truths(data, like)

    def forget_data(self) -> None:
        self._unfinished.clear()


def _pattern_of(first_block: DataSets) -> bytes:
    shapes = [getattr(leaf, "shape", ()) for leaf in leaves(first_block.one(0))]
    return blake2b(repr([shapes, first_block.first_position]).encode(), digest_size=16).digest()
