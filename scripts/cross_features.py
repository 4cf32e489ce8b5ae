"""Check many random studies against a plain loop: python -m scripts.cross_features FIRST LAST [BACKEND]

The tests take a few fixed seeds. Every fourth study is partly in R, if that is installed. Each seed that
fails is printed with its history.
"""

import contextlib
import io
import shutil
import sys
import tempfile
import traceback

from distributed import Client

from tests.crossing.histories import check_history


def main(first: str, last: str, backend: str = "serial") -> int:
    seeds, failed = range(int(first), int(last) + 1), []
    has_r = shutil.which("Rscript") is not None
    with contextlib.ExitStack() as stack:
        where = backend
        if backend == "dask":
            where = stack.enter_context(Client(n_workers=2, threads_per_worker=1, dashboard_address=None))
        for seed in seeds:
            said = io.StringIO()
            try:
                with (
                    tempfile.TemporaryDirectory() as folder,
                    contextlib.redirect_stdout(said),
                    contextlib.redirect_stderr(said),
                ):
                    check_history(seed, folder, where, runs=3 + seed % 3, with_r=has_r and seed % 4 == 0)
            except Exception:
                failed.append(seed)
                print(f"Seed {seed}\n{said.getvalue()}{traceback.format_exc(limit=-3)}", flush=True)
    print(f"{len(failed)} of {len(seeds)} seeds failed: {failed}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
