"""``simstudy check``: a run against its published values, or against an earlier run."""

import io
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from simstudy.api.results import Results, load
from simstudy.measures.builtin import COUNTS
from simstudy.report.escaping import one_line
from simstudy.report.folder.grid_files import SEED_COLUMN, summary_csv
from simstudy.report.tables.published import verdict_text
from simstudy.report.tables.terminal import aligned
from simstudy.results.checks.agreement import FEWEST_REPS
from simstudy.results.checks.baseline import TOLERANCE, Comparison, compare_runs
from simstudy.results.checks.verdicts import is_unconfirmed
from simstudy.results.picking import standard_level
from simstudy.study.errors import StudyError, positive
from simstudy.study.notices import counted

_MOST_LISTED = 30


def check(options: Namespace) -> int:
    results = load(options.folder)
    if options.against is not None:
        return _check_against(results, Path(options.against).expanduser(), options.tolerance)
    if options.tolerance is not None:
        raise StudyError("--tolerance applies only with --against")
    if not results.verdicts:
        raise StudyError(
            f"the study in {options.folder} has no published values to check. "
            "To compare it with an earlier run, give --against"
        )
    print(verdict_text(results.verdicts))
    if results.partial:
        print("These results are partial.")
    if any(verdict.is_mismatch for verdict in results.verdicts):
        return 1
    if not is_unconfirmed(results.verdicts):
        return 0
    if not _is_smoke_run(results):
        raise StudyError("no published value could be confirmed by this run, for the reasons above")
    print("Nothing was confirmed, as is usual in a smoke run. Use --against to hold it to an earlier run.")
    return 0


def _is_smoke_run(results: Results) -> bool:
    config = yaml.safe_load(results.manifest.provenance.get("config", "{}"))
    return config.get("profile") == "smoke"


def _check_against(results: Results, path: Path, tolerance: float | None) -> int:
    if results.partial:
        raise StudyError("the run is partial; finish it before comparing it with a baseline")
    keys = [*results.manifest.levels, "variant", "estimand"]
    ours, baseline = _cells_of(results, keys), _baseline(path, results, keys)
    seed = str(results.manifest.seed)
    if SEED_COLUMN not in baseline:
        print(f"The baseline has no column {SEED_COLUMN}, so its seed is taken to be this run's.")
    comparison = compare_runs(
        ours,
        baseline,
        {name: results.measure(name) for name in baseline if f"{name}_mcse" in {*ours, *baseline}},
        is_same_seed=SEED_COLUMN not in baseline or bool((baseline[SEED_COLUMN] == seed).all()),
        tolerance=TOLERANCE if tolerance is None else positive("--tolerance", tolerance),
    )
    print("\n".join(_lines(comparison, keys)))
    if len(comparison.moves) or comparison.gone:
        return 1
    if not (comparison.repeated or comparison.independent):
        raise StudyError(f"no cell could be compared. Run with the baseline's seed and reps, as in {path}")
    return 0


def _baseline(path: Path, results: Results, keys: list[str]) -> pd.DataFrame:
    if path.is_dir() and (path / "store").is_dir():
        if results.folder is not None and path.samefile(results.folder):
            raise StudyError(
                "the baseline is the run's own folder; copy it, or its summary.csv, before a rerun"
            )
        return _cells_of(load(path), keys)
    path = path / "summary.csv" if path.is_dir() else path
    if results.folder is not None and path.resolve() == (results.folder / "summary.csv").resolve():
        raise StudyError("the baseline is the run's own summary.csv; copy it elsewhere before a rerun")
    try:
        return _read_cells(path, keys)
    except OSError as error:
        raise StudyError(f"cannot read the baseline {path}: {error.strerror}") from None
    except StudyError:
        raise
    except ValueError as error:
        raise StudyError(f"the baseline {path} is not a run's summary.csv: {error}") from None


def _cells_of(results: Results, keys: list[str]) -> pd.DataFrame:
    """By way of the CSV text, so that a level is spelt as it is in a baseline's file."""
    return _read_cells(io.BytesIO(summary_csv(results.shared_summary())), keys)


def _read_cells(file: Path | io.BytesIO, keys: list[str]) -> pd.DataFrame:
    as_text = dict.fromkeys([*keys, SEED_COLUMN], str)
    cells = pd.read_csv(file, dtype=as_text, keep_default_na=False, na_values=[""], low_memory=False)
    if absent := [name for name in (*keys, "n_ok", "n_failed", "n_missing") if name not in cells]:
        raise StudyError(f"the baseline has no column {absent[0]!r}. It must be a summary.csv of this design")
    for name in keys:
        texts = cells[name].fillna("")
        cells[name] = texts.map({text: standard_level(text) for text in texts.unique()})
    cells = cells.set_index(keys)
    if cells.index.has_duplicates:
        repeated = _describe(keys, cells.index[cells.index.duplicated()][0])
        raise StudyError(f"the baseline has several rows for {repeated}. Has the run lost a factor?")
    for name in cells.select_dtypes(exclude="number"):
        if name in COUNTS or name.endswith("_mcse") or f"{name}_mcse" in cells:
            cells[name] = pd.to_numeric(cells[name])  # raises, and names the text that is no number
    return cells


def _describe(keys: list[str], cell: tuple[str, ...]) -> str:
    *levels, variant, estimand = cell
    return one_line(", ".join([variant, estimand, *map("{}={}".format, keys, levels)]))


def _lines(comparison: Comparison, keys: list[str]) -> Iterator[str]:
    moves = comparison.moves
    if len(moves):
        yield aligned(_rows_of_moves(moves, keys))
    for cell in comparison.gone[:_MOST_LISTED]:
        yield f"The run lacks {_describe(keys, cell)}."
    if comparison.repeated:
        yield f"Compared {counted(comparison.repeated, 'cell')} on the same data sets as the baseline's."
    if comparison.independent:
        yield (
            f"Compared {counted(comparison.independent, 'cell')} within Monte Carlo error, "
            "as the seed or the count differs from the baseline's."
        )
    if comparison.too_small:
        yield (
            f"Could not compare {counted(comparison.too_small, 'cell')}: "
            f"with another seed or count, both runs need {FEWEST_REPS} replications."
        )
    if comparison.added:
        yield f"The baseline lacks {counted(comparison.added, 'cell')} of this run."
    if comparison.gone:
        yield f"The run lacks {counted(len(comparison.gone), 'cell')} of the baseline."
    if len(moves):
        estimators = sorted({variant.partition("(")[0] for *_, variant, _ in moves.cell})
        yield one_line(
            f"Numbers moved in {counted(moves.cell.nunique(), 'cell')}, of {', '.join(estimators)}."
        )
    elif comparison.repeated or comparison.independent:
        yield "No number moved."


def _rows_of_moves(moves: pd.DataFrame, keys: list[str]) -> list[list[str]]:
    """Each cell's largest move, the largest first. A count that changes comes before any measure."""
    ranked = moves.assign(is_count=moves.name.isin(COUNTS), size=moves.errors.abs().replace(np.inf, np.nan))
    ordered = ranked.sort_values(["is_count", "size"], ascending=False, kind="stable")
    largest, counts = ordered.drop_duplicates("cell"), ordered.cell.value_counts().to_dict()
    rows = [["cell", "largest move", "baseline", "now", "MC errors", "other moves"]]
    for move in largest.head(_MOST_LISTED).itertuples():
        errors = f"{move.errors:+.2g}" if np.isfinite(move.errors) else ""
        numbers = ["none" if np.isnan(value) else f"{value:.6g}" for value in (move.before, move.now)]
        rows.append([_describe(keys, move.cell), move.name, *numbers, errors, str(counts[move.cell] - 1)])
    if len(largest) > _MOST_LISTED:
        rows.append([f"and {len(largest) - _MOST_LISTED:,} more", *[""] * 5])
    return rows
