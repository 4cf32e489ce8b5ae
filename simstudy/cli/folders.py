"""The commands that inspect or tidy a run's folder: status and clean."""

import sys
from argparse import Namespace

from simstudy.api.results import load
from simstudy.report.messages import problem_lines, status_rows
from simstudy.report.tables.terminal import aligned
from simstudy.store.clean import Removal, clean
from simstudy.store.store import store_of_run
from simstudy.study.notices import counted


def status(options: Namespace) -> None:
    results = load(options.folder)
    manifest, store = results.manifest, results.replications.store
    fewest, most = min(manifest.reps), max(manifest.reps)
    reps = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    state = "partial" if results.partial else "complete"
    if store.is_open_for("run"):
        state += ", and running"
    scenarios = counted(len(manifest.scenarios), "scenario")
    print(f"{scenarios}, {reps} replications, seed {manifest.seed}: {state}")
    print("\n".join([aligned(status_rows(results)), *problem_lines(results), *results.cautions]))
    if store.damaged:
        print(
            f"{store.damaged} chunks are damaged or torn. A rerun recomputes what they held; clean "
            "removes them."
        )


def clean_folder(options: Namespace) -> None:
    offered = []

    def confirm(removal: Removal) -> bool:
        offered.append(removal)
        print("To remove:")
        for (estimator, reason), fits in removal.fits.items():
            print(f"  {counted(fits, 'fit')} of {estimator}, {reason}")
        if removal.damaged:
            print(f"  {counted(removal.damaged, 'damaged or torn chunk')}")
        can_ask = sys.stdin is not None and sys.stdin.isatty()
        if options.yes or (can_ask and input("Remove them? [y/N] ").strip().lower() in ("y", "yes")):
            return True
        print("Nothing was removed. With --yes it would be.")
        return False

    if clean(store_of_run(options.folder), options.all, confirm):
        print("Removed.")
    elif not offered:
        print("Nothing to remove.")
