"""The grids in ``plots/data``, which are kept up to date for as long as a user's script may read them."""

import dataclasses
import itertools
import json
from typing import Any

import xarray as xr

from simstudy.report.figures.catalogue import plot_for
from simstudy.report.figures.kinds import zip_plot
from simstudy.report.figures.layout import arrange, with_measure
from simstudy.report.figures.replications import fits_of
from simstudy.report.folder.ledger import Ledger
from simstudy.report.netcdf import netcdf_bytes
from simstudy.report.requests import Request
from simstudy.report.sources import source_grid
from simstudy.report.view import view_of
from simstudy.results.grids import Grids
from simstudy.study.errors import StudyError

DATA = "plots/data/"


def has_edited_scripts(ledger: Ledger) -> bool:
    return any(not ledger.holds(f"plots/{path.name}") for path in (ledger.folder / "plots").glob("*.py"))


def name_grid(ledger: Ledger, figure: str, request: Request, keeps_others: bool) -> str:
    """Record the request of a figure's grid, and return the grid's path.

    With ``keeps_others``, the name of another request's grid is not taken: an edited script may read that.
    """
    fields = dataclasses.asdict(request)
    del fields["style"]  # only a table has one
    if request.published:  # so that the request equals the one that an earlier release recorded
        del fields["published"]
    entry = json.loads(json.dumps({"figure": fields}))
    names = (
        f"{DATA}{figure}.nc" if count == 1 else f"{DATA}{figure}.{count}.nc" for count in itertools.count(1)
    )
    name = next(name for name in names if not keeps_others or ledger.grids.get(name, entry) == entry)
    ledger.set_grid(name, entry)
    return name


def renew_grids(grids: Grids, ledger: Ledger) -> None:
    """Make the grids again from new results, if the user has scripts of their own."""
    is_needed = has_edited_scripts(ledger)
    for name, entry in list(ledger.grids.items()):
        if not is_needed:
            ledger.set_grid(name, None)
            continue
        try:
            if "figure" in entry:
                grid = plot_for(grids, Request(**entry["figure"])).dataset()
            else:
                grid = _grid_of_first_release(grids, entry)
        except StudyError:
            continue  # this run has no such grid, so the script will find no file rather than an old one
        ledger.write(name, netcdf_bytes(grid))


def _grid_of_first_release(grids: Grids, fields: dict[str, Any]) -> xr.Dataset:
    """Scripts of release 0.1 read grids with the summary's dimensions, and pick their own cells."""
    request = Request(**fields)
    if request.kind == "curve":
        request = dataclasses.replace(request, curve=request.curve or "")
    if request.kind in ("heatmap", "box", "failures"):
        request = dataclasses.replace(request, best=bool(request.best))
    if request.kind != "zip":
        return source_grid(grids, request)
    # A zip plot's grid held only the cells to draw, all along `variant`.
    view = arrange(with_measure(view_of(grids, request, is_strict=False)), zip_plot.RULES).view
    fits = fits_of(view, zip_plot.MOST_REPS)
    names = ("n_ok", "n_failed", "n_missing", "coverage", "coverage_mcse", *view.levels)
    variables: dict[str, Any] = {name: ("variant", view.values(name)) for name in names}
    variables |= {f"_{end}": (("variant", "rep"), fits[end] - fits["truth"]) for end in ("lower", "upper")}
    return xr.Dataset(variables, attrs=view.grid.attrs)
