"""What a fit's ``seconds`` are measured with."""

import sys
from time import perf_counter, process_time

from simstudy.study.r.function import seconds_in_r

if sys.platform != "win32":
    import resource


def cpu_time() -> float:
    """The CPU time of this process, of its calls to R, and of the subprocesses that it has waited for.

    On Windows it is the wall time: there the CPU clock ticks every 15.6 ms, and most fits would take 0 s.
    """
    if sys.platform != "win32":
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return process_time() + children.ru_utime + children.ru_stime + seconds_in_r()
    return perf_counter()


class CpuShare:
    """The CPU clock costs a tenth of a cheap replication. Cheap fits are timed by the wall clock instead, and
    their times are then multiplied by the share of the wall time that was spent on the CPU."""

    def __init__(self) -> None:
        self._cpu, self._wall = cpu_time(), perf_counter()

    def so_far(self) -> float:
        cpu, wall = cpu_time() - self._cpu, perf_counter() - self._wall
        return cpu / wall if wall else 1.0
