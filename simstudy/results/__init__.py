"""Performance measures and the xarray grids that hold them."""
