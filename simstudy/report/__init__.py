"""Files and text made from the result grids."""
