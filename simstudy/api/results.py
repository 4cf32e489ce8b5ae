"""Results as users hold them: of a run, from a folder, or from estimates made elsewhere."""

import dataclasses
import html
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from simstudy.report.automatic import automatic_tables
from simstudy.report.figures.catalogue import plot_for, read_figure_request
from simstudy.report.figures.drawing import figure_of
from simstudy.report.folder.publishing import Publisher, leads_with_published, table_for
from simstudy.report.messages import problem_lines, size_text
from simstudy.report.named_requests import check_requests
from simstudy.report.requests import read_table_request
from simstudy.report.tables.published import comparison_tables, verdict_text
from simstudy.report.tables.table import Table
from simstudy.results.contrasts.compare import compare
from simstudy.results.contrasts.effects import effects
from simstudy.results.contrasts.paired import Contrasts
from simstudy.results.frame import to_frame
from simstudy.results.grids import Grids, Levels
from simstudy.results.problems import problem_frame
from simstudy.results.replications import Replications
from simstudy.results.slabs import Options
from simstudy.store.store import open_run
from simstudy.study.errors import StudyError
from simstudy.study.notices import tell

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Results(Grids):
    """A study's replications, and the grids, tables and figures made from them.

    `run`, `load` and `from_frame` return one. Ask it for numbers with `summary`, `best`, `compare`,
    `effects`, `curves`, `to_frame` and `failures`, and for output with `table`, `plot`, `report` and
    `published_tables`. `with_measures` adds measures of your own. The other methods serve simstudy itself.

    Attributes
    ----------
    fits_made : int
        How many fits the run that returned these results had to make.
    folder : pathlib.Path or None
        Where the run is stored, if it had an ``out``.
    partial : bool
        Whether some wanted fits are missing.
    cautions : list of str
        What to know before trusting the measures.
    verdicts : list
        One for each of the study's published values. Each has ``verdict``, ``ours``, ``z`` and ``claim``.

    Examples
    --------
    >>> import simstudy as ss
    >>> study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [5, 50]}, 0, {"max": max})
    >>> ss.run(study, reps=100, backend="serial")
    <Results: 2 scenarios, 1 variant, 100 replications>
    """

    # By the run that returned these results; the rest were already stored.
    fits_made = 0

    def __repr__(self) -> str:
        return f"<Results{' (partial)' if self.partial else ''}: {size_text(self.manifest)}>"

    def _repr_html_(self) -> str:
        heading = ": ".join(filter(None, [self.manifest.title, size_text(self.manifest)]))
        lines = [
            *problem_lines(self),
            *self.cautions,
            *([verdict_text(self.verdicts)] if self.verdicts else []),
        ]
        said = html.escape("\n".join(lines))
        table = "" if leads_with_published(self) else self.table()._repr_html_()
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{html.escape(heading)}</b></p>'
            f"{table}<pre>{said}</pre>"
            "<p><small>Next: .summary(), .best(), .table(), .plot(), .report()</small></p></div>"
        )

    def compare(
        self,
        a: str | Levels,
        b: str | Levels,
        measure: str = "mse",
        *,
        by: str | None = None,
        level: float | None = None,
        reference: str | None = None,
        common: bool = False,
        null_scenario: Levels | None = None,
        **where: Any,
    ) -> xr.Dataset:
        """The difference and the ratio of a measure between two sides, with paired errors.

        Parameters
        ----------
        a, b
            A variant, an estimator at its best tuning, or a dict of levels such as ``{"n": 50}`` or
            ``{"variant": "ols", "n": 50}``. The sides are matched in all that neither names.
        measure
            A built-in measure or one of your own. The name of a loss stands for its mean.
        by
            What the best tuning is chosen by, as for `best`.
        level, reference, common, null_scenario
            As for `summary`.
        **where
            Levels to keep, of factors, ``variant`` or ``estimand``.

        Returns
        -------
        xarray.Dataset
            ``difference`` (a minus b) and ``ratio`` (a over b), each with its ``_mcse``, and each side's
            value, variant and counts. Errors are paired within a scenario, and across the factors that have
            common random numbers.

        Examples
        --------
        >>> import numpy as np, simstudy as ss
        >>> fits = {"mean": np.mean, "median": np.median}
        >>> study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [20, 80]}, 0, fits)
        >>> results = ss.run(study, reps=400, backend="serial")
        >>> gain = results.compare("mean", "median", "mse").sel(n=20)
        >>> bool(gain.difference < -2 * gain.difference_mcse)
        True
        """
        options = self.options(level, reference, common, by, null_scenario)
        contrasts, where = self._contrasts_of(measure, options, where)
        return compare(contrasts, self._summaries.rule(options.by), a, b, where)

    def effects(
        self,
        measure: str = "mse",
        *,
        log: bool = False,
        best: bool | None = None,
        by: str | None = None,
        level: float | None = None,
        reference: str | None = None,
        common: bool = False,
        null_scenario: Levels | None = None,
        **where: Any,
    ) -> pd.DataFrame:
        """How much of a measure's variation each factor, the method and each two-way interaction explains.

        Parameters
        ----------
        measure
            A built-in measure or one of your own. The name of a loss stands for its mean.
        log
            Split up the measure's logarithm, on which factors that multiply it do not interact.
        best
            Whether a method is an estimator at its best tuning, or each variant. By default the first, if
            there is a truth to tune by.
        by
            What the best tuning is chosen by, as for `best`.
        level, reference, common, null_scenario
            As for `summary`.
        **where
            Levels to keep, of factors, ``variant`` or ``estimand``.

        Returns
        -------
        pandas.DataFrame
            For each estimand, a row for each term, then ``residual`` and ``total``. ``share`` is the term's
            share of the sum of squares over the cells, and ``share_mcse`` is its error. ``noise`` is the
            share that Monte Carlo noise alone would give the term.

        Examples
        --------
        >>> import numpy as np, simstudy as ss
        >>> fits = {"mean": np.mean, "median": np.median}
        >>> study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [20, 80]}, 0, fits)
        >>> results = ss.run(study, reps=400, backend="serial")
        >>> results.effects("mse").index.tolist()
        ['n', 'method', 'n:method', 'residual', 'total']
        """
        options = self.options(level, reference, common, by, null_scenario)
        contrasts, where = self._contrasts_of(measure, options, where)
        if best is None:
            best = bool(np.isfinite(contrasts.summary.mse.values).any())
        return effects(contrasts, self._summaries.rule(options.by), best, log, where)

    def _contrasts_of(
        self, measure: str, options: Options, where: Levels
    ) -> tuple[Contrasts, dict[str, Any]]:
        variable, where = self.variable_for(measure, self._summaries.whole(options), where)
        return self._summaries.contrasts(variable, options), where

    def to_frame(self, **where: Any) -> pd.DataFrame:
        """Every single estimate, as a DataFrame.

        Parameters
        ----------
        **where
            Levels to keep, of factors, ``variant``, ``estimator``, tuning parameters or ``estimand``. An
            estimator's name stands for all its variants, and a vector's for all its entries.

        Returns
        -------
        pandas.DataFrame
            A row for each fit and estimand. The columns are the factors, ``variant``, ``estimand``, ``rep``,
            ``estimate``, ``se``, ``status``, ``message``, ``truth`` and ``seconds``, any limits,
            p-values and ``info``, and then ``estimator``, the tuning parameters and the steps' alternatives.

        Examples
        --------
        >>> import numpy as np, simstudy as ss
        >>> fits = {"mean": np.mean, "median": np.median}
        >>> study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [20, 80]}, 0, fits)
        >>> results = ss.run(study, reps=400, backend="serial")
        >>> len(results.to_frame(n=20, variant="mean"))
        400
        """
        return to_frame(self.replications, where, self.options().level)

    def failures(self) -> pd.DataFrame:
        """The fits that failed or warned.

        Returns
        -------
        pandas.DataFrame
            A row for each scenario, variant and status. It has the number of such fits, and the first one's
            ``rep``, its message and the call that replays it.

        Examples
        --------
        >>> import numpy as np, simstudy as ss
        >>> fits = {"mean": np.mean, "median": np.median}
        >>> study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [20, 80]}, 0, fits)
        >>> results = ss.run(study, reps=400, backend="serial")
        >>> len(results.failures())
        0
        """
        return problem_frame(self.manifest, self.problems)

    def table(self, measures: str | Sequence[str] | None = None, **request: Any) -> Table:
        """A table of measures, each with its Monte Carlo error. With no arguments, the headline table.

        Parameters
        ----------
        measures : str or list of str, optional
            Measures such as "bias", "mse" and "coverage" (`summary` lists them), losses or counts. "chosen"
            shows the best tuning. It may also be the name of one of the study's tables.
        rows, columns : str or list of str, optional
            Dimensions: factors, tuning parameters, "estimator", "variant", "estimand" and "measure". Those
            that are not placed become rows, and the measures become the innermost columns.
        where : dict, optional
            The level, or the list of levels, to keep of each dimension.
        best, by : optional
            Whether each estimator is shown at its best tuning, and the loss or estimand that chooses it. By
            default it is, unless the request names "variant" or a tuning parameter.
        digits, scale : number or dict by measure, optional
            The number of decimals, and a factor such as 100. By default the digits follow the error.
        errors : {"plusminus", "parentheses", "none"}
            How the Monte Carlo errors are written.
        bold : "best" or dict, optional
            Sets in bold the best method of each scenario, and those that a paired comparison cannot tell
            from it. A dict says what is best for some measures: "lower", "higher", a number, or "none".
        ties : bool, default True
            If false, only the very best is bold.
        published : bool, default True
            If false, the study's published values are left out.
        reference, level, null_scenario : optional
            As for `summary`.
        title, labels : optional
            The caption, and a dict of texts to show in place of names and levels.

        Returns
        -------
        Table
            To print, or to write with ``to_latex``, ``to_markdown``, ``to_csv`` or ``to_html``.

        Examples
        --------
        >>> import simstudy as ss
        >>> study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [5, 50]}, 0, {"max": max, "min": min})
        >>> results = ss.run(study, reps=100, backend="serial")
        >>> table = results.table(["bias", "mse"], rows=["n", "measure"], columns="estimator", digits=2)
        >>> table.to_markdown().splitlines()[0]
        '| n | measure | max | min |'
        """
        if measures is None and not request:
            made = Publisher(self, is_full_report=False).make_tables()
            return next(iter(made.values())) if made else table_for(self, automatic_tables(self)["summary"])
        named = _named(self.manifest.tables, measures)
        given = {"measures": measures, **request} if named is None else {**named, **request}
        return table_for(
            self, read_table_request(given, self.manifest), is_strict=named is None or bool(request)
        )

    def published_tables(self) -> list[Table]:
        """The run's numbers beside the paper's, for each CSV file in the study's ``published``.

        Returns
        -------
        list of Table
            Each has its file's layout, and marks the mismatches. ``verdicts`` has every cell's verdict.

        Examples
        --------
        >>> for table in results.published_tables():  # doctest: +SKIP
        ...     print(table)
        """
        return comparison_tables(self.verdicts)

    def plot(self, kind: str | None = None, **request: Any) -> "Figure":
        """Draw a figure. With no arguments, the headline figure.

        Parameters
        ----------
        kind : str, optional
            "sweep", "efficiency", "coverage", "rate", "heatmap", "box", "lollipop", "nested_loop", "scatter",
            "histogram", "qq", "ecdf", "zip", "curve" or "failures"; or a name among the study's figures.
        measure : str, optional
            A measure or a loss. Each kind has a default.
        x, y, color, panels : str or list of str, optional
            The dimensions that go there: factors, tuning parameters, "estimator", "variant" or "estimand".
        log, limits : optional
            The logarithmic axes, as "x", "y", "xy" or "none", and the measure's ``[low, high]``.
        curve, slope : optional
            Which curve a "curve" shows, and a theoretical slope to draw in a "rate".
        where, best, by, reference, level, null_scenario, published, title, labels : optional
            As for `table`.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it. In a script, call its ``savefig``.

        Examples
        --------
        >>> import numpy as np, simstudy as ss
        >>> study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [5, 50]}, 0, {"mean": np.mean})
        >>> results = ss.run(study, reps=100, backend="serial")
        >>> figure = results.plot("sweep", measure="mse", x="n", log="xy")
        """
        if kind is None and not request:
            plots = (
                Publisher(self, is_full_report=False).make_plots()
                or Publisher(self, False, figures={}).make_plots()
            )
            if not plots:
                raise StudyError("these results have nothing to draw")
            return figure_of(next(iter(plots.values())))
        named = _named(self.manifest.figures, kind)
        given = {"kind": kind, **request} if named is None else {**named, **request}
        is_strict = named is None or bool(request)
        return figure_of(plot_for(self, read_figure_request(given, self.manifest), is_strict))

    def report(
        self, folder: str | os.PathLike[str] | None = None, *, figures: Any = None, tables: Any = None
    ) -> Path:
        """Write all scripts, figures and tables, and ``report.html``.

        Parameters
        ----------
        folder : path, optional
            By default the run's, or else a new temporary one.
        figures, tables : dict, optional
            Requests by name, in place of the study's. Each has the keywords of `plot` or `table`.

        Returns
        -------
        pathlib.Path
            The path of ``report.html``.

        Examples
        --------
        >>> results.report(figures={"error": {"kind": "sweep", "x": "n"}})  # doctest: +SKIP
        """
        for line in check_requests(dataclasses.replace(self.manifest, figures=figures, tables=tables)):
            tell(line)
        chosen = folder or self.folder or tempfile.mkdtemp(prefix="simstudy-")
        target = Path(chosen).expanduser().absolute()
        publisher = Publisher(self, True, figures, tables)
        written = publisher.write(target, publisher.make_tables())
        for note in publisher.notes:
            tell(note)
        return target / written[-1]


def _named(requests: Any, name: Any) -> Mapping[str, Any] | None:
    found = requests.get(name) if requests and isinstance(name, str) else None
    return found if isinstance(found, Mapping) else None


def load(folder: str | os.PathLike[str]) -> Results:
    """Open the latest run in a folder, without importing the study's code.

    Parameters
    ----------
    folder : path
        The ``out`` of a run, which may still be going on.

    Returns
    -------
    Results
        The same as ``run`` returned. They are marked as partial if fits are missing.

    Examples
    --------
    >>> import tempfile, simstudy as ss
    >>> study = ss.Study(lambda rng: rng.normal(size=5), truth=0, estimators={"max": max})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = ss.run(study, reps=100, out=folder, backend="serial")
    ...     ss.load(folder).summary().n_ok.item()
    100
    """
    return Results(Replications(*open_run(folder)))
