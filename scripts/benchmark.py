"""Time simstudy beside its alternatives: python scripts/benchmark.py [--write] [SUITE ...]

Each suite is a module in scripts/benchmarks with a ``rows()`` generator. Its docstring is its method, as
docs/benchmarks.md shows it. R's packages are timed where ``Rscript`` is on the PATH.
"""

import argparse
import importlib
import os
import subprocess
import sys
import time
from pathlib import Path

import benchmark_page

SCRIPTS = Path(__file__).resolve().parent
PAGE = SCRIPTS.parent / "docs" / "benchmarks.md"
SUITES = sorted({path.stem for path in SCRIPTS.glob("benchmarks/[a-z]*")} - {"harness"})


def run_suite(name: str, write: bool) -> None:
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")  # before NumPy loads
    sys.path.insert(0, str(SCRIPTS.parent))  # the plain references are in tests/plain
    # Once it has freed a large block, glibc stops faulting in each array anew. That helps plain NumPy most.
    bytes(30_000_000)
    began, rows = time.perf_counter(), []
    print(f"\n### {name}\n", flush=True)
    suite = importlib.import_module(f"benchmarks.{name}")
    for row in suite.rows():
        rows.append(row)
        print(" | ".join(filter(None, benchmark_page.cells(row))), flush=True)
        if row.headline:
            print(f"  {benchmark_page.sentence(row)}", flush=True)
    print(f"\nThe suite took {time.perf_counter() - began:.0f} s.", flush=True)
    if write:
        page = benchmark_page.with_suite(PAGE.read_text(encoding="utf-8"), name, suite.__doc__ or "", rows)
        PAGE.write_text(
            benchmark_page.with_part(page, "machine", benchmark_page.machine()),
            encoding="utf-8",
            newline="\n",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--write", action="store_true", help="put the figures into docs/benchmarks.md")
    options = parser.parse_args()
    suites = options.suites or SUITES
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no suite {', '.join(unknown)}; choose from {', '.join(SUITES)}")
    if len(suites) == 1:
        run_suite(suites[0], options.write)
        return
    # Each in a process of its own, so that none inherits another's memory or is lost to another's error.
    command = [sys.executable, __file__, "--write"] if options.write else [sys.executable, __file__]
    failed = [suite for suite in suites if subprocess.run([*command, suite]).returncode]
    if failed:
        sys.exit(f"These suites failed, and have no new figures: {', '.join(failed)}")


if __name__ == "__main__":
    main()
