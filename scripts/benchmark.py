"""Time simstudy beside its alternatives: python scripts/benchmark.py [SUITE ...]

Each suite is a module in scripts/benchmarks with a ``rows()`` generator. R's packages are timed where
``Rscript`` is on the PATH.
"""

import argparse
import importlib
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import Row

SCRIPTS = Path(__file__).resolve().parent
SUITES = sorted({path.stem for path in SCRIPTS.glob("benchmarks/[a-z]*.py")} - {"harness"})


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def table_line(row: Row) -> str:
    ratio = "" if row.theirs is None else f"{float(f'{row.theirs / row.ours:.3g}'):g}"
    cells = [row.job, duration(row.ours), row.peer, duration(row.theirs), ratio, row.target, row.note]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    suites = parser.parse_args().suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no suite {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    if len(suites) > 1:  # each in a process of its own, so that none inherits another's memory
        for suite in suites:
            subprocess.run([sys.executable, __file__, suite], check=True)
        return
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # before NumPy loads
    sys.path.insert(0, str(SCRIPTS.parent))  # the plain references are in tests/plain
    # Once it has freed a large block, glibc stops faulting in each array anew. That helps plain NumPy most.
    bytes(30_000_000)
    print(f"\n### {suites[0]}\n\n| Job | simstudy | Alternative | Its time | Ratio | Target | Note |")
    print("|---" * 7 + "|")
    for row in importlib.import_module(f"benchmarks.{suites[0]}").rows():
        print(table_line(row), flush=True)


if __name__ == "__main__":
    main()
