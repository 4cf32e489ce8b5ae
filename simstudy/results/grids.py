"""The grids of a run, each computed once. Tables, figures and checks all read these."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr

from simstudy.measures.record import Measure
from simstudy.results.best import with_cross_fitted_mse
from simstudy.results.catalogue import measures_of, record_of
from simstudy.results.checks.verdicts import Verdict, judge
from simstudy.results.contrasts.cautions import caution_lines, edge_lines, swapped_limits
from simstudy.results.contrasts.null_scenarios import read_null_scenario
from simstudy.results.contrasts.paired import CellKey, Contrasts
from simstudy.results.contrasts.summaries import Summaries
from simstudy.results.curves import curve_grid
from simstudy.results.own_measures import OwnMeasures
from simstudy.results.problems import Problem, find_problems
from simstudy.results.replications import Replications
from simstudy.results.slabs import Options
from simstudy.results.summary import by_tuning
from simstudy.store.manifest import Manifest
from simstudy.study.errors import StudyError, confidence_level, require_known
from simstudy.study.notices import tell
from simstudy.study.own_measures import read_measures

Levels = Mapping[str, Any]
Functions = Mapping[str, Callable[..., float]]


class Grids:
    """The grids are computed when first asked for. Each call returns the caller's own copy."""

    def __init__(self, replications: Replications, own_measures: OwnMeasures | None = None) -> None:
        self.replications = replications
        self.own_measures = own_measures or OwnMeasures(replications)
        self._summaries = Summaries(replications, self.own_measures)
        self._bests: dict[Options, xr.Dataset] = {}

    @property
    def manifest(self) -> Manifest:
        """The run's design, as plain data."""
        return self.replications.manifest

    @property
    def folder(self) -> Path | None:
        """Where the run is stored. None for one that was kept in memory."""
        return self.replications.store.folder

    @property
    def partial(self) -> bool:
        """Whether some of the wanted fits have not been made."""
        return bool(self._summaries.built_in(self.options()).attrs["partial"])

    @property
    def is_scenario_table(self) -> bool:
        """Whether the grids have the one dimension ``scenario``, with the factors as its coordinates."""
        return self._summaries.axes.is_list

    @property
    def alternatives(self) -> list[str]:
        """The parameters that name a step's alternatives. They tell methods apart, and are never tuned."""
        return list(
            dict.fromkeys(x for entry in self.manifest.estimators.values() for x in entry.alternatives)
        )

    @property
    def measures(self) -> dict[str, Measure]:
        """The record of each measure that the summary holds, by name."""
        return measures_of(self.manifest)

    def measure(self, name: str) -> Measure:
        """The record of any variable of the grids: its label, its ideal value and its other traits."""
        return record_of(self.manifest, name)

    def with_measures(self, measures: Functions) -> Self:
        """These results with more measures of your own, for tables, figures and comparisons.

        Parameters
        ----------
        measures
            Functions by name, as for `Study`.

        Returns
        -------
        Results
            The same replications. The new measures are not stored.

        Examples
        --------
        >>> import numpy as np, simstudy as ss
        >>> fits = {"mean": np.mean, "median": np.median}
        >>> study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [20, 80]}, 0, fits)
        >>> results = ss.run(study, reps=400, backend="serial")
        >>> wider = results.with_measures({"q95": lambda estimate: np.quantile(estimate, 0.95)})
        >>> table = wider.table(["bias", "q95"])
        """
        manifest = self.manifest
        tuning = [name for own in manifest.tuning.values() for name in own]
        functions = read_measures(measures, manifest.levels, [*tuning, *manifest.losses])
        names = list(dict.fromkeys([*manifest.measures, *functions]))
        replications = Replications(dataclasses.replace(manifest, measures=names), self.replications.store)
        return type(self)(replications, self.own_measures.adding(replications, functions))

    def options(
        self,
        level: float | None = None,
        reference: str | None = None,
        common: bool = False,
        by: str | None = None,
        null_scenario: Levels | None = None,
    ) -> Options:
        """The arguments of a summary, checked and with the study's defaults filled in."""
        manifest = self.manifest
        return Options(
            self.replications.usual_level if level is None else confidence_level(level),
            reference or manifest.reference,
            common,
            by or manifest.best_by,
            read_null_scenario(manifest, null_scenario)
            if null_scenario
            else (*manifest.null_scenario.items(),),
        )

    def shared_summary(
        self,
        reference: str | None = None,
        level: float | None = None,
        common: bool = False,
        by: str | None = None,
        null_scenario: Levels | None = None,
    ) -> xr.Dataset:
        """The summary itself rather than a copy, for code that only reads."""
        return self._summaries.whole(self.options(level, reference, common, by, null_scenario))

    def summary(
        self,
        estimator: str | None = None,
        *,
        level: float | None = None,
        reference: str | None = None,
        common: bool = False,
        measures: Functions | None = None,
        null_scenario: Levels | None = None,
    ) -> xr.Dataset:
        """Every measure with its Monte Carlo error, by factor, ``variant`` and ``estimand``.

        A variant is an estimator at one tuning. If a study has only one estimand, it is called "theta".

        Parameters
        ----------
        estimator
            Show this one alone, with its tuning parameters as dimensions in place of ``variant``.
        level
            The confidence level, where 0.95 means tests at 5%. If the estimators' own intervals all have the
            same level, that is the default. Otherwise it is 0.95.
        reference
            The variant or estimator that ``efficiency`` is measured against, in place of the study's.
        common
            Use only the replications in which every variant succeeded.
        measures
            More measures of your own, as for `Study`. Each names any of ``estimate``, ``truth``, ``se``,
            ``lower``, ``upper``, ``p`` and the factors, and returns a number.
        null_scenario
            The levels at which the null holds, as ``{"delta": 0}``. Adds ``adjusted_power``.

        Returns
        -------
        xarray.Dataset
            It has each measure that the fits allow, with its error as ``NAME_mcse``:

            - of estimates, ``mean_estimate``, ``bias``, ``relative_bias``, ``median_bias``, ``empirical_se``,
              ``mse``, ``rmse`` and ``median_abs_error``;
            - of standard errors, ``model_se`` and ``se_ratio``;
            - of intervals, ``coverage``, ``bias_eliminated_coverage``, ``miss_below``, ``miss_above`` and
              ``interval_width``;
            - of tests, ``rejection_rate`` and ``adjusted_power``;
            - against the reference, ``efficiency`` and ``relative_precision``;
            - ``seconds``, and counts such as ``n_ok``, ``n_failed`` and ``n_missing``.

            A loss is an estimand, and its mean is its ``mean_estimate``.

        Examples
        --------
        >>> import numpy as np, simstudy as ss
        >>> fits = {"mean": np.mean, "median": np.median}
        >>> study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [20, 80]}, 0, fits)
        >>> results = ss.run(study, reps=400, backend="serial")
        >>> summary = results.summary(measures={"q95": lambda estimate: np.quantile(estimate, 0.95)})
        >>> summary.q95.sel(n=20, variant="mean").dims
        ('estimand',)
        """
        source = self if measures is None else self.with_measures(measures)
        summary = source.shared_summary(reference, level, common, None, null_scenario)
        return (summary if estimator is None else by_tuning(summary, self.manifest, estimator)).copy(
            deep=True
        )

    def best(
        self,
        by: str | None = None,
        *,
        level: float | None = None,
        reference: str | None = None,
        common: bool = False,
        measures: Functions | None = None,
        null_scenario: Levels | None = None,
    ) -> xr.Dataset:
        """Each estimator at its best tuning, in each scenario.

        Parameters
        ----------
        by
            A loss, whose lowest mean wins, or an estimand, whose lowest MSE wins, summed over a vector.
            Everything is then shown at that one tuning. By default the study's ``best_by``. Without either,
            each estimand has its own lowest-MSE tuning, and all losses share one: a lone loss's lowest mean,
            or with several the lowest MSE summed over the estimands.
        level, reference, common, measures, null_scenario
            As for `summary`.

        Returns
        -------
        xarray.Dataset
            The summary with ``estimator`` in place of ``variant``. The variables ``variant`` and the tuning
            parameters say what was chosen, and ``on_edge`` where that is on the edge of its grid and still
            improving. ``mse`` is the plain minimum, which flatters the winner; ``mse_crossfit`` does not.

        Examples
        --------
        >>> import simstudy as ss
        >>> shrunk = ss.sweep(lambda x, k: k * x.mean(), k=[0.1, 0.5, 1])
        >>> study = ss.Study(lambda rng: rng.normal(0.5, size=4), truth=0.5, estimators={"shrunk": shrunk})
        >>> ss.run(study, reps=400, backend="serial").best().k.item()
        0.5
        """
        if measures is not None:
            keywords: dict[str, Any] = {"level": level, "reference": reference, "common": common}
            return self.with_measures(measures).best(by, null_scenario=null_scenario, **keywords)
        options = self.options(level, reference, common, by, null_scenario)
        if options not in self._bests:
            best = self._summaries.at_best(self._summaries.whole(options), options)
            rule = self._summaries.rule(options.by)
            self._bests[options] = with_cross_fitted_mse(best, self.replications, rule, common)
            for line in edge_lines(best):
                tell(line)
        return self._bests[options].copy(deep=True)

    def at_best(self, grid: xr.Dataset, by: str | None = None) -> xr.Dataset:
        """A summary or a curve's grid at the best tunings, as `best` but without ``mse_crossfit``.

        ``grid`` may lack some levels, but no dimension. Variants compete if they agree in ``estimator``.
        """
        common = grid.attrs["replications_used"] != "each variant's own"
        return self._summaries.at_best(
            grid, self.options(grid.attrs["level"], grid.attrs["reference"], common, by)
        )

    def variable_for(self, measure: str, summary: xr.Dataset, where: Levels) -> tuple[str, dict[str, Any]]:
        """The summary's variable that a name stands for, and ``where``, to which a loss adds its estimand."""
        if measure == "adjusted_power" and measure not in summary:
            raise StudyError("adjusted_power needs null_scenario, the levels of the null, as {'delta': 0}")
        valid = [str(name) for name in summary.data_vars if f"{name}_mcse" in summary]
        require_known("measure", [measure], [*valid, *self.manifest.losses])
        if measure not in valid:
            return "mean_estimate", {**where, "estimand": measure}
        if self.measure(measure).ratio_of and not summary.attrs["reference"]:
            raise StudyError(f"{measure} needs a reference")
        return measure, dict(where)

    def difference_errors(
        self, measure: str, firsts: Sequence[CellKey], seconds: Sequence[CellKey], **options: Any
    ) -> np.ndarray:
        """The paired error of each first cell less its second. The keywords are those of `options`."""
        contrasts = self._summaries.contrasts(measure, self.options(**options))
        cells = np.column_stack([contrasts.cells(firsts), contrasts.cells(seconds)])
        return contrasts.errors(cells, np.array([1, -1]))

    def error_of_sum(
        self, measure: str, cells: Sequence[CellKey], weights: np.ndarray, **options: Any
    ) -> float:
        """The paired error of a weighted sum of some cells. The keywords are those of `options`."""
        contrasts = self._summaries.contrasts(measure, self.options(**options))
        return float(contrasts.errors(contrasts.cells(cells)[None], weights)[0])

    def curves(self, name: str, *, level: float | None = None) -> xr.Dataset:
        """The measures of a curve-valued estimand.

        Parameters
        ----------
        name
            The estimand whose truth is a `Curve`.
        level
            As for `summary`.

        Returns
        -------
        xarray.Dataset
            Pointwise bias, variance and coverage along ``at``, and ``integrated_squared_bias``,
            ``integrated_variance`` and ``mise``, each with its ``_mcse``.

        Examples
        --------
        >>> import numpy as np, simstudy as ss
        >>> truth = {"g": ss.Curve(np.sin, at=[0, 1, 2])}
        >>> fits = {"noisy": lambda noise: {"g": lambda x: np.sin(x) + noise}}
        >>> results = ss.run(ss.Study(lambda rng: rng.normal(), {}, truth, fits), 400, backend="serial")
        >>> round(results.curves("g").mise.item())
        2
        """
        return curve_grid(self.replications, name, self.options(level).level)

    @cached_property
    def cautions(self) -> list[str]:
        """What to know before trusting the measures: wild values, empty sets, tunings on a grid's edge."""
        options = self.options()
        summary = self._summaries.built_in(options)
        lines = list(caution_lines(self.replications, summary))
        if any(self.manifest.tuning.values()):
            lines += edge_lines(self._summaries.at_best(summary, options))
        return lines

    def require_ordered_limits(self) -> None:
        """Raise if an estimator gives all its intervals the wrong way round."""
        if error := swapped_limits(self.replications, self._summaries.built_in(self.options())):
            raise error

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """One for each of the study's published values."""

        def grid(reference: str | None, level: float, is_at_best: bool) -> xr.Dataset:
            summary = self.shared_summary(reference, level)
            return self.at_best(summary) if is_at_best else summary

        def contrasts(reference: str | None, level: float, measure: str) -> Contrasts:
            return self._summaries.contrasts(measure, self.options(level, reference))

        return judge(self.replications, grid, contrasts)

    @cached_property
    def problems(self) -> list[Problem]:
        """The failed fits and the warnings, grouped."""
        return list(find_problems(self.replications))
