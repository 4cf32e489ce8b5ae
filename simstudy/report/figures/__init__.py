"""Figures. Each is a short matplotlib script and the grid that it reads.

A kind of figure is one module and one template in ``kinds``. The modules here are what the kinds share:

1. ``layout`` gives each dimension a place: an axis, the colours or the panels.
2. ``script_grid`` makes a grid in which those can be selected by name; ``replications`` adds single fits.
3. ``loops``, ``scales``, ``overlays`` and ``canvas`` decide the script's loops, axes, extra marks and size.
4. ``plot`` fills the template, with ``source_code`` to write Python, and ``drawing`` runs the script.
5. ``sharing`` draws a report's figures in several processes.
"""
