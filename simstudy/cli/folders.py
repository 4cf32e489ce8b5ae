"""The commands that inspect or tidy a run's folder: status, check and clean."""

import sys
from argparse import Namespace

from simstudy.api.results import load
from simstudy.report.messages import columns, problem_lines, status_rows, verdict_table
from simstudy.store.clean import Removal, clean
from simstudy.store.store import store_of_run
from simstudy.study.errors import StudyError


def status(options: Namespace) -> None:
    results = load(options.folder)
    manifest, store = results.manifest, results.replications.store
    fewest, most = min(manifest.reps), max(manifest.reps)
    reps = f"{most:,}" if fewest == most else f"{fewest:,} to {most:,}"
    state = ("partial" if results.partial else "complete") + (
        ", and running" if store.is_open_for("run") else ""
    )
    print(f"{len(manifest.scenarios):,} scenarios, {reps} replications, seed {manifest.seed}: {state}")
    print("\n".join([columns(status_rows(results)), *problem_lines(results)]))
    if store.damaged:
        print(
            f"{store.damaged} chunks are damaged or torn. A rerun recomputes what they held; clean "
            "removes them."
        )


def check(options: Namespace) -> int:
    results = load(options.folder)
    if not results.verdicts:
        raise StudyError(f"the study in {options.folder} has no published values to check")
    print(verdict_table(results.verdicts))
    if results.partial:
        print("These results are partial.")
    return int(any(verdict.is_mismatch for verdict in results.verdicts))


def clean_folder(options: Namespace) -> None:
    shown = False

    def confirm(removal: Removal) -> bool:
        nonlocal shown
        shown = True
        print("To remove:")
        for (estimator, reason), fits in removal.fits.items():
            print(f"  {fits:,} fits of {estimator}, {reason}")
        if removal.damaged:
            print(f"  {removal.damaged} damaged or torn chunks")
        if options.yes or (
            sys.stdin.isatty() and input("Remove them? [y/N] ").strip().lower() in ("y", "yes")
        ):
            return True
        print("Nothing was removed. With --yes it would be.")
        return False

    if clean(store_of_run(options.folder), options.all, confirm):
        print("Removed.")
    elif not shown:
        print("Nothing to remove.")
