"""The files that every run writes: the summary as netCDF and CSV, and its config."""

import hashlib
import io
import re
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path

import numpy as np
import xarray as xr

from simstudy.report.escaping import spreadsheet_text
from simstudy.report.folder.ledger import Ledger
from simstudy.report.folder.script_grids import renew_grids
from simstudy.report.netcdf import netcdf_bytes
from simstudy.results.grids import Grids
from simstudy.results.summary import is_in_design

# How the names of these files start.
RUN_FILES = ("summary.", "config.")
# It tells `simstudy check --against` whether two runs had the same data sets.
SEED_COLUMN = "run_seed"
_ROWS_AT_ONCE = 2000
# Finding a float's shortest exact text takes three times as long as writing 14 digits.
_MOST_EXACT_ROWS = 100_000


def summary_csv(summary: xr.Dataset) -> bytes:
    """A row for each cell of the design. ``DataFrame.to_csv`` takes many times as long."""
    dims = summary.n_ok.dims
    cells = np.nonzero(is_in_design(summary))
    keys = {name: _as_text(summary.variables[name]) for name in dict.fromkeys([*dims, *summary.coords])}
    numbers = {name: summary.variables[name] for name in summary.data_vars}
    seed = {} if SEED_COLUMN in summary.variables else {SEED_COLUMN: str(summary.attrs["seed"])}
    float_format = "%r" if len(cells[0]) <= _MOST_EXACT_ROWS else "%.14g"

    file = io.BytesIO()
    file.write(",".join(map(_quoted, [*keys, *numbers, *seed])).encode() + b"\n")
    for start in range(0, len(cells[0]), _ROWS_AT_ONCE):
        rows = {dim: own[start : start + _ROWS_AT_ONCE] for dim, own in zip(dims, cells, strict=True)}
        count, fields, varying = len(rows["variant"]), ["%%s"] * len(keys), []
        for variable in numbers.values():
            values, field = _at(variable, rows), "%d" if variable.dtype.kind == "i" else float_format
            if (values == values[0]).all() or np.isnan(values).all():
                fields.append(field % values[0].item())
            else:
                fields.append(field)
                varying.append(values)
        # Two formatting calls fill all the rows. The first puts in the numbers, and NaN is then made blank.
        # Only after that does the second put in the keys, which are users' text and may hold a % or a nan.
        lines = (",".join([*fields, *seed.values()]) + "\n") * count
        lines = (lines % _by_rows(varying)).replace("nan", "")
        file.write((lines % _by_rows([_at(key, rows) for key in keys.values()])).encode())
    return file.getvalue()


def _at(variable: xr.Variable, rows: Mapping[Hashable, np.ndarray]) -> np.ndarray:
    return np.broadcast_to(variable.values[tuple(rows[dim] for dim in variable.dims)], len(rows["variant"]))


def _by_rows(columns: list[np.ndarray]) -> tuple[object, ...]:
    return tuple(np.array(columns).T.ravel().tolist())


def _as_text(key: xr.Variable) -> xr.Variable:
    """A tuning value that does not apply is NaN, and is left empty."""
    texts = ["" if level != level else _quoted(level) for level in key.values.ravel().tolist()]
    return xr.Variable(key.dims, np.array(texts, object).reshape(key.shape), fastpath=True)


def _quoted(value: object) -> str:
    text = str(spreadsheet_text(value))
    return '"' + text.replace('"', '""') + '"' if re.search('[,"\r\n]', text) else text


_SUMMARIES: dict[str, Callable[[xr.Dataset], str | bytes]] = {
    "summary.nc": netcdf_bytes,
    "summary.csv": summary_csv,
}


def write_summary(grids: Grids, folder: Path) -> dict[str, Path]:
    """Returns where each file went, which is elsewhere if the user has edited it.

    What was made from other results is removed first.
    """
    summary, ledger, digest = grids.shared_summary(), Ledger(folder), _digest_of_results(grids)
    is_new = ledger.results != digest
    if is_new:
        ledger.set_results(None)  # a kill from here on leaves a mixture, which is no run's
        ledger.remove(name for name in ledger.files if name not in (*_SUMMARIES, "config.yaml"))
    written = {}
    for name, make in _SUMMARIES.items():
        is_current = not is_new and ledger.holds(name)
        written[name] = folder / (name if is_current else ledger.write(name, make(summary)))
    if config := grids.manifest.provenance.get("config"):
        written["config.yaml"] = folder / ledger.write("config.yaml", config)
    if is_new:
        renew_grids(grids, ledger)
        ledger.set_results(digest)
    return written


def _digest_of_results(grids: Grids) -> str:
    summary = grids.shared_summary()
    digest = hashlib.sha256(repr([grids.manifest.design_text(), summary.attrs, list(summary)]).encode())
    for variable in summary.variables.values():
        values = variable.values
        digest.update(
            repr(values.tolist()).encode() if variable.ndim == 1 else np.ascontiguousarray(values).data
        )
    return digest.hexdigest()
