"""The files that every run writes: the summary as netCDF and CSV, and the config."""

import io
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from simstudy.results.grids import Grids
from simstudy.store.files import write_generated


def netcdf_bytes(grid: xr.Dataset) -> bytes:
    file = io.BytesIO()
    grid.to_netcdf(file, engine="h5netcdf")
    return file.getvalue()


def spreadsheet_text(cell: Any) -> Any:
    """A spreadsheet would run text such as ``=1+1``; an apostrophe keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(tuple("=+-@\t\r")) else cell


def summary_csv(summary: xr.Dataset) -> str:
    """A row for each cell of the design."""
    dims = summary.n_ok.dims
    is_in_design = (summary.n_ok.values + summary.n_failed.values + summary.n_missing.values) > 0
    positions = dict(zip(dims, np.nonzero(is_in_design), strict=True))
    columns = {}
    for name in dict.fromkeys([*dims, *summary.coords, *summary.data_vars]):
        variable = summary.variables[name]
        values = variable.values
        if values.dtype.kind in "UO":
            values = np.array([spreadsheet_text(text) for text in values.tolist()], object)
        columns[spreadsheet_text(name)] = values[tuple(positions[dim] for dim in variable.dims)]
    return pd.DataFrame(columns).to_csv(index=False, lineterminator="\n")


def write_summary(grids: Grids, folder: Path) -> dict[str, Path]:
    """Returns where each file went, which is elsewhere if the user has edited it."""
    summary = grids.shared_summary()
    files = {"summary.nc": netcdf_bytes(summary), "summary.csv": summary_csv(summary).encode()}
    return {name: write_generated(folder, name, content) for name, content in files.items()}
