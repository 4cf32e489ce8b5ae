"""What a run and the command line say of failures and progress."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from simstudy.results.grids import Grids
from simstudy.results.problems import Problem, replay_command
from simstudy.store.manifest import Manifest
from simstudy.study.design import describe
from simstudy.study.notices import counted


def fits_wanted(grids: Grids) -> Counter[str]:
    manifest = grids.manifest
    return Counter(
        {
            name: sum(len(entry.points(scenario)) * reps for scenario, reps in enumerate(manifest.reps))
            for name, entry in manifest.estimators.items()
        }
    )


def problem_lines(grids: Grids) -> Iterator[str]:
    """For each estimator and kind of problem: the count, and the first case with how to replay it."""
    groups: dict[tuple[str, str], list[Problem]] = defaultdict(list)
    for problem in grids.problems:
        groups[problem.estimator, problem.status].append(problem)
    wanted = fits_wanted(grids)
    for (estimator, status), problems in groups.items():
        first, count = problems[0], sum(problem.fits for problem in problems)
        where = describe({**grids.manifest.scenarios[first.scenario].keys, "rep": first.rep})
        what = "warned" if status == "warning" else f"failed ({status})"
        how_many = f"{count:,} of {wanted[estimator]:,} fits"
        yield f"{estimator}: {how_many} {what}. First, at {where}: {first.message}"
        if status != "warning":
            yield f"  {replay_command(grids.manifest, first)}"


def status_rows(grids: Grids) -> list[list[str]]:
    """Fits by estimator and status."""
    summary = grids.shared_summary()
    # A fit is missing for all of its estimands or none.
    by_variant = summary.n_missing.values.max(axis=-1).reshape(-1, summary.sizes["variant"]).sum(axis=0)
    kinds = ("error", "nonfinite", "timeout", "crash")
    counts = Counter[tuple[str, str]]()
    for problem in grids.problems:
        counts[problem.estimator, problem.status] += problem.fits
    rows = [["estimator", "wanted", "done", "missing", "failed", *kinds]]
    for name, wanted in fits_wanted(grids).items():
        missing = int(by_variant[summary.estimator.values == name].sum())
        failed = [counts[name, kind] for kind in kinds]
        rows.append(
            [name, *(f"{count:,}" for count in (wanted, wanted - missing, missing, sum(failed), *failed))]
        )
    return rows


def size_text(manifest: Manifest) -> str:
    sizes = {"scenario": len(manifest.scenarios), "variant": len(manifest.variants)}
    reps = counted(max(manifest.reps), "replication")
    if min(manifest.reps) < max(manifest.reps):
        reps = f"up to {reps}"
    return ", ".join([*(counted(count, noun) for noun, count in sizes.items()), reps])
