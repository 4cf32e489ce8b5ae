"""A grid as the bytes of a netCDF file."""

import os
import tempfile
from pathlib import Path
from typing import Any

import netCDF4
import xarray as xr

from simstudy.store.files import writing_to

_ROOM_FOR_HEADERS = 1 << 20


class _WriterAtEnd:
    """netCDF saves every header again whenever values follow a new variable, so all values come last."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Any, Any]] = []

    def add(self, values: Any, variable: Any) -> None:
        self._waiting.append((values, variable))

    def write(self) -> None:
        for values, variable in self._waiting:
            variable[...] = values


def netcdf_bytes(grid: xr.Dataset) -> bytes:
    """Made on disk: a file that netCDF makes in memory loses its variables' order, and cannot be added to."""
    parent = tempfile.gettempdir()
    if not parent.isascii():  # on Windows, netCDF cannot open such a path
        parent = os.environ.get("PROGRAMDATA", parent)
    with writing_to(Path(parent)), tempfile.TemporaryDirectory(dir=parent) as folder:
        path = Path(folder, "grid.nc")
        # HDF5 can crash on a full disk, so Python finds out first whether there is room.
        path.write_bytes(bytes(grid.nbytes + _ROOM_FOR_HEADERS))
        path.unlink()
        with netCDF4.Dataset(path, "w") as file:
            # `to_netcdf` would import dask.distributed for a lock.
            writer = _WriterAtEnd()
            grid.dump_to_store(xr.backends.NetCDF4DataStore(file, lock=False), writer=writer)
            writer.write()
        return path.read_bytes()
