"""A grid as the bytes of a netCDF file."""

import os
import tempfile
from pathlib import Path

import netCDF4
import xarray as xr

from simstudy.store.files import writing_to

_ROOM_FOR_HEADERS = 1 << 20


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
            grid.dump_to_store(xr.backends.NetCDF4DataStore(file, lock=False))
        return path.read_bytes()
