"""Running a study, or forecasting its cost."""

import dataclasses
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

import yaml

from simstudy.api.results import Results
from simstudy.engine.backends.choice import SCHEDULERS, choose, open_backend
from simstudy.engine.driver import Driver, Options, RunRecord, Terminated
from simstudy.engine.forecast import Forecast, forecast
from simstudy.engine.plan import make_plan
from simstudy.engine.precision import read_targets
from simstudy.engine.racing import require_criterion
from simstudy.engine.reuse.adoption import read_keep
from simstudy.engine.reuse.missing import missing_batches
from simstudy.engine.reuse.other_shards import Standing
from simstudy.engine.shards import Shard
from simstudy.measures.builtin import MEASURES
from simstudy.report.folder.grid_files import write_summary
from simstudy.report.folder.ledger import Ledger
from simstudy.report.messages import fits_wanted, problem_lines
from simstudy.report.named_requests import check_requests
from simstudy.results.own_measures import OwnMeasures
from simstudy.results.replications import Replications
from simstudy.store.manifest import Manifest
from simstudy.store.store import Store
from simstudy.study.errors import StudyError, whole_number
from simstudy.study.notices import counted, tell
from simstudy.study.privacy import publishable
from simstudy.study.study import Study

_SIGTERM_EXIT = 143


@dataclass(frozen=True)
class Settings:
    """The arguments of :func:`run`."""

    reps: Any
    seed: Any = 0
    out: Any = None
    backend: Any = "joblib"
    workers: Any = None
    timeout: Any = None
    progress: Any = True
    shard: Any = None
    target_mcse: Any = None
    race: Any = False
    keep: Any = False


def run(
    study: Study,
    reps: int,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    backend: Any = "joblib",
    workers: int | None = None,
    timeout: float | None = None,
    progress: bool = True,
    *,
    shard: str | None = None,
    target_mcse: Mapping[str, float | str] | None = None,
    race: bool = False,
    keep: bool | Sequence[str] = False,
) -> Results:
    """Run a study, and return its results. Fits that the folder ``out`` already holds are not repeated.

    Parameters
    ----------
    study : Study
        What to run.
    reps : int
        The number of replications in each scenario.
    seed : int, default 0
        With the factors' levels and a replication's number, it decides that replication's data.
    out : path, optional
        The run's folder. A rerun there computes only what is missing or has changed. Without it
        nothing is written.
    backend : str, dict or Dask client, default "joblib"
        "serial" for this process, "joblib", "dask", a Dask ``Client`` or cluster, or a dict with a ``name``
        and options, such as ``{"name": "slurm", "queue": "short"}``.
    workers : int, optional
        The number of worker processes. By default there is one for each core.
    timeout : float, optional
        The seconds that one call of any of the study's functions may take. A fit that takes longer fails.
    progress : bool, default True
        Whether to show a progress bar in a terminal or a notebook. A log file never gets one.
    shard : str, optional
        "3/20" makes only the third of twenty shares, as one job of an array.
    target_mcse : mapping, optional
        ``{"coverage": 0.005, "mse": "2%"}`` stops each scenario once its Monte Carlo errors are that small,
        or when it has ``reps`` replications. A percentage is relative to the measure.
    race : bool, default False
        Stop each tuning value in a scenario once it clearly cannot be the best there. A later
        run without it fills their cells.
    keep : bool or list of str, default False
        Use this after a change that you know alters no number. The fits that the earlier code made are
        kept if a sample of them agrees with the new code. A list keeps only those estimators' fits.

    Returns
    -------
    Results
        Use its ``table``, ``plot``, ``summary`` and ``report`` to look at them.

    Raises
    ------
    StudyError
        If the input is wrong, before any work starts. An error or an interruption during the run is raised
        after the finished fits are saved, and its attribute ``results`` holds them.

    Examples
    --------
    >>> import numpy as np, simstudy as ss
    >>> study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [10, 40]}, 0, {"mean": np.mean})
    >>> ss.run(study, reps=200, seed=1, backend="serial").summary().n_ok.values.ravel().tolist()
    [200, 200]
    """
    return execute(
        study, Settings(reps, seed, out, backend, workers, timeout, progress, shard, target_mcse, race, keep)
    )


def dry_run(
    study: Study,
    reps: int,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    backend: Any = "joblib",
    workers: int | None = None,
    timeout: float | None = None,
    *,
    keep: bool | Sequence[str] = False,
) -> Forecast:
    """Estimate the time and the disk space that :func:`run` would need.

    It runs a pilot of a few seconds, and writes nothing.

    Parameters
    ----------
    study, reps, seed, out, backend, workers, timeout, keep
        As for :func:`run`. The pilot runs on this machine, whatever the backend.

    Returns
    -------
    Forecast
        It prints as a sentence, and has ``fits``, ``seconds``, ``cpu_seconds`` and ``disk_bytes`` for the
        fits that ``out`` lacks.

    Examples
    --------
    >>> import numpy as np, simstudy as ss
    >>> study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [10, 40]}, 0, {"mean": np.mean})
    >>> ss.dry_run(study, reps=500, backend="serial").fits
    1000
    """
    return rehearse(study, Settings(reps, seed, out, backend, workers, timeout, keep=keep))


def read_options(study: Study, settings: Settings) -> Options:
    """Checks the settings, apart from ``reps`` and ``seed``."""
    if not isinstance(study, Study):
        raise StudyError(f"the study must be an ss.Study, not {study!r:.80}; ss.run_config runs a YAML file")
    for key in ("progress", "race"):
        if not isinstance(getattr(settings, key), bool):
            raise StudyError(f"{key} must be true or false, not {getattr(settings, key)!r}")
    if not isinstance(settings.out, str | os.PathLike | None) or settings.out == "":
        raise StudyError(f"out must be a folder's path, not {settings.out!r}")
    choice = choose(settings.backend, settings.workers, settings.timeout)
    shard, targets = Shard.read(settings.shard), read_targets(settings.target_mcse, study.own_measures)
    for target in targets:
        if study.reference is None and target.measure in MEASURES and MEASURES[target.measure].ratio_of:
            raise StudyError(f"target_mcse.{target.measure} needs a reference in the study, to compare with")
    if settings.out is None and settings.shard is not None:
        raise StudyError("a shard needs out, the folder that all shards write to")
    return Options(choice, shard, targets, settings.race, read_keep(settings.keep, study.estimators))


def _driver(study: Study, settings: Settings, command: Sequence[str] = ()) -> Driver:
    options = read_options(study, settings)
    reps, seed = whole_number("reps", settings.reps, 1), whole_number("seed", settings.seed, 0)
    plan = make_plan(study, reps, seed, command, options.choice.timeout)
    if settings.race:
        require_criterion(study.model, plan.workload.truths, plan.workload.manifest)
    for warning in check_requests(plan.workload.manifest, study.dgp):
        tell(warning)
    store = Store(None if settings.out is None else Path(settings.out).expanduser().absolute())
    return Driver(plan, store, options)


def check(study: Study, settings: Settings, command: Sequence[str]) -> None:
    """Raise what a run would before it starts work."""
    _driver(study, settings, command)


def rehearse(study: Study, settings: Settings) -> Forecast:
    driver = _driver(study, dataclasses.replace(settings, target_mcse=None, race=False))
    driver.store.read_index()
    choice = driver.options.choice
    workers = (
        (choice.workers or 1) * choice.options.get("cores", 1)
        if choice.name in SCHEDULERS
        else choice.local_workers
    )
    here = choose("serial" if choice.name == "serial" else "joblib", 1, choice.timeout)
    with open_backend(here, driver.plan) as backend:
        return forecast(backend, driver.preview(backend), workers)


def execute(
    study: Study, settings: Settings, command: Sequence[str] = (), config: Mapping[str, Any] | None = None
) -> Results:
    """``command`` and ``config`` are what the study was read from, if not from Python."""
    driver = _driver(study, settings, command)
    provenance = driver.record.manifest.provenance
    saved = {**(config or _described(driver.record.manifest)), "versions": provenance["versions"]}
    provenance["config"] = yaml.safe_dump(
        publishable(saved), sort_keys=False, allow_unicode=True, default_flow_style=None
    )
    with driver.store.opened_for("run"):
        record = driver.run(settings.progress)
        results = results_of(study, record.manifest, driver.store)
        results.fits_made = record.fits_made
        stop = record.stop
        try:
            if settings.shard is None and (stop is None or record.is_recorded):
                _save(results)
                results.require_ordered_limits()
                _say_how_it_went(results, record)
                stop = stop or _total_failure(results)
            else:
                if isinstance(stop, KeyboardInterrupt):
                    tell(f"Stopped after {counted(record.fits_made, 'fit')}.")
                if record.standing is Standing.REPLACED:
                    tell("A later run has changed the study in this folder, and its design stands.")
                elif record.standing is Standing.CURRENT and record.is_recorded:
                    _after_shard(driver, study)
        except StudyError as error:
            stop = stop or error
    if record.standing is Standing.REFUTED and stop is None:
        tell("Another shard has found that stored fits no longer hold, so this one checks them again.")
        results = execute(study, settings, command, config)
        results.fits_made += record.fits_made
    if stop is not None:
        stop.results = results  # type: ignore[attr-defined]
        raise_stop(stop)
    return results


def raise_stop(stop: BaseException) -> NoReturn:
    """Raise what ended a run early."""
    if isinstance(stop, Terminated):
        raise SystemExit(_SIGTERM_EXIT)
    raise stop.with_traceback(None) from None


def results_of(study: Study, manifest: Manifest, store: Store) -> Results:
    replications = Replications(manifest, store)
    factor_values = [scenario.values for scenario in study.model.scenarios]
    return Results(replications, OwnMeasures(replications, study.own_measures, factor_values))


def _after_shard(driver: Driver, study: Study) -> None:
    """The last shard to finish writes the summary. Until then, that of earlier results must not
    pass for it."""
    driver.store.close_segment()
    store = Store(driver.store.folder).read_index()  # with what the other shards have stored meanwhile
    manifest, model, timeout = driver.record.manifest, study.model, driver.options.choice.timeout
    assert store.folder is not None
    if any(
        missing_batches(model, manifest, store, i, range(reps), timeout)
        for i, reps in enumerate(manifest.reps)
    ):
        ledger = Ledger(store.folder)
        ledger.set_results(None)
        ledger.remove(ledger.files)
    else:
        _save(results_of(study, manifest, store))


def _save(results: Results) -> None:
    if (folder := results.folder) is None:
        return
    results.own_measures.save()
    for name, path in write_summary(results, folder).items():
        if path != folder / name:
            tell(f"{folder / name} has been edited and is kept; this run's is {path.name}.")


def _described(manifest: Manifest) -> dict[str, Any]:
    """In place of a config, for a study from Python."""
    design = {"factors": manifest.levels, "estimators": manifest.tuning, "reference": manifest.reference}
    return design | {"reps": max(manifest.reps), "seed": manifest.seed}


def _say_how_it_went(results: Results, record: RunRecord) -> None:
    for line in [*problem_lines(results), *results.cautions]:
        tell(line)
    if record.imprecise:
        tell(
            f"{len(record.imprecise):,} of {len(record.manifest.reps):,} scenarios reached the cap on "
            "reps before they met target_mcse. Raise reps to go on."
        )
    if record.stop is not None:
        kept = (
            "are saved, and a rerun goes on from there" if results.folder else "are the exception's .results"
        )
        tell(f"Stopped after {counted(record.fits_made, 'fit')}. The partial results {kept}.")


def _total_failure(results: Results) -> StudyError | None:
    failed = Counter[str]()
    for problem in results.problems:
        failed[problem.estimator] += problem.fits * (problem.status != "warning")
    for name, wanted in fits_wanted(results).items():
        if failed[name] != wanted:
            continue
        summary = results.shared_summary()
        if not summary.n_ok.values[..., summary.estimator.values == name, :].any():
            first = next(p for p in results.problems if p.estimator == name and p.status != "warning")
            traces = (
                chunk.content().traceback for chunk in results.replications.chunks(first.scenario, name)
            )
            cause = next(filter(None, traces), first.message).rstrip()
            return StudyError(f"estimator {name!r} failed in every fit; the others' results stand.\n{cause}")
    return None
