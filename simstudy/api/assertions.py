"""A check of simulation results for users' own test suites."""

from typing import Any

import numpy as np

from simstudy.results.checks.agreement import Simulated, z_from_exact, z_limit_for
from simstudy.results.grids import Grids
from simstudy.results.picking import pick
from simstudy.results.summary import is_in_design
from simstudy.study.design import describe
from simstudy.study.errors import number


def assert_within_mcse(
    results: Grids,
    measure: str,
    value: float,
    *,
    max_failed: float = 0.0,
    level: float | None = None,
    **where: Any,
) -> None:
    """Assert that a measure is within Monte Carlo error of ``value`` in every cell that ``where`` picks.

    A single cell may be up to three Monte Carlo errors from ``value``. With more cells the limit widens, so
    that a correct method still fails with only about 0.27% of seeds. The rule is that of the verdicts on
    exact published values, and a small run can exceed that rate: a correct MSE of normal estimates in 20
    cells fails with 1.6% of seeds at 50 replications, and with 0.6% at 200. Under heavy tails, such as
    those of t₃, the Monte Carlo error of an MSE is itself unreliable, so check a coverage or a median.

    Parameters
    ----------
    results : Results
        The results to check.
    measure : str
        A built-in measure or one of the study's own. The name of a loss stands for its mean.
    value : float
        What the measure should be.
    max_failed : float, default 0
        The share of a cell's fits that may have failed.
    level : float, optional
        The confidence level, as for ``Results.summary``.
    **where
        The levels to check, of factors, ``variant``, ``estimator``, tuning parameters or ``estimand``. Cells
        that a race has stopped are judged by the replications that they have.

    Raises
    ------
    AssertionError
        If any cell is too far off, lacks the measure, has missing fits or has too many failures. The
        message lists those cells.

    Examples
    --------
    >>> import numpy as np, simstudy as ss
    >>> study = ss.Study(lambda rng: rng.normal(size=10), truth=0, estimators={"mean": np.mean})
    >>> ss.assert_within_mcse(ss.run(study, reps=400, backend="serial"), "mse", 0.1, variant="mean")
    """
    __tracebackhide__ = True
    grid = results.shared_summary(level=level)
    variable, where = results.variable_for(measure, grid, where)
    record, value = results.measure(variable), number("value", value)
    grid = grid.isel(pick(grid, where))
    ours, error, n_ok, n_failed, n_missing = (
        grid[name].values for name in (variable, f"{variable}_mcse", "n_ok", "n_failed", "n_missing")
    )
    is_cell = is_in_design(grid)
    if not is_cell.any():
        raise AssertionError(f"the design has no cell at {where}")
    simulated = Simulated(ours, error, grid[record.out_of].values)
    limit = z_limit_for(record, simulated, is_cell.sum())
    is_close = np.abs(z_from_exact(record, simulated, value)) <= limit
    is_bad = is_cell & (~is_close | (n_missing > 0) | (n_failed > max_failed * (n_ok + n_failed)))
    lines = []
    for cell in map(tuple, np.argwhere(is_bad)[:20]):
        levels = grid.n_ok[cell].coords  # a table of scenarios has its factors among them
        place = describe(
            {name: levels[name].item() for name in (*results.manifest.levels, "variant", "estimand")}
        )
        counts = f"{n_ok[cell]} fits ok, {n_failed[cell]} failed, {n_missing[cell]} missing"
        lines.append(f"  {place}: {ours[cell]:.4g} ± {error[cell]:.2g} ({counts})")
    if lines:
        head = f"{measure} is over {np.min(limit):.1f} Monte Carlo errors from {value:g}, or lacks fits"
        raise AssertionError("\n".join([f"{head}, in {is_bad.sum()} of {is_cell.sum()} cells:", *lines]))
