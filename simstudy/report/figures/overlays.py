"""What is drawn over a measure's own marks: theory, published values, and signs on doubtful cells."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from simstudy.report.figures.script_grid import ScriptGrid
from simstudy.report.figures.source_code import attribute

# Picks the lines that get overlays.
Lines = np.ndarray | slice
_ALL = slice(None)
# The arguments of `plot` that tell theories apart.
DASHES = ['ls="--", lw=0.9', 'ls=":", lw=0.9', 'ls="-.", lw=0.9']


@dataclass(frozen=True)
class Overlay:
    """One more call of ``plot`` for each line.

    Attributes
    ----------
    values
        Code for what to draw, in which ``{line}`` stands for the line's part of the grid.
    style
        Code for the arguments of ``plot``, apart from the colour.
    is_black
        Whether it is black rather than in its line's colour.
    is_shifted
        Whether it moves aside with its line's marks.
    """

    values: str
    style: str
    label: str
    is_black: bool = True
    is_shifted: bool = True

    def of(self, line: str) -> str:
        return self.values.replace("{line}", line)


def legend_entries(overlays: Sequence[Overlay]) -> dict[str, str]:
    """The style of each label. Theories that are given one label share an entry."""
    return {overlay.label: overlay.style for overlay in overlays}


def with_published(grid: ScriptGrid) -> ScriptGrid:
    published, differing = np.full((2, len(grid.cells)), np.nan)
    for cell, verdict in grid.cells.published(grid.measure):
        published[cell] = verdict.claim.value
        if verdict.verdict == "differs":
            differing[cell] = verdict.claim.value
    if not np.isfinite(published).any():
        return grid
    return grid.assign(published=published, published_differing=differing)


def all_overlays(
    grid: ScriptGrid, styles: Sequence[str] = DASHES, is_shifted: bool = False, lines: Lines = _ALL
) -> list[Overlay]:
    return [*theories(grid, styles, is_shifted, lines), *_published(grid, lines), *signs(grid, lines)]


def theories(
    grid: ScriptGrid, styles: Sequence[str], is_shifted: bool = False, lines: Lines = _ALL
) -> Iterator[Overlay]:
    """Each theory of the measure. ``styles`` has the arguments of ``plot`` that tell them apart."""
    labels = {name: grid.view.measure_label(name) for name in grid.view.theories(grid.measure)}
    style_of = dict(zip(dict.fromkeys(labels.values()), itertools.cycle(styles), strict=False))
    for name, label in labels.items():
        values = grid.drawn(name)[:, lines]
        lines_with_it = np.isfinite(values).any(axis=2).sum(axis=1).max()
        differs_by_line = (np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)).any()
        is_black = is_shifted or grid.count("color") == 1 or (lines_with_it > 1 and not differs_by_line)
        if lines_with_it:
            yield Overlay("{line}" + attribute(name), style_of[label], label, bool(is_black), is_shifted)


def _published(grid: ScriptGrid, lines: Lines) -> Iterator[Overlay]:
    """A hollow diamond lies behind our own marker, and has room for it."""
    label, is_alone = grid.view.label("published"), grid.count("color") == 1
    if "published" in grid.dataset and np.isfinite(grid.drawn("published")[:, lines]).any():
        style = '"D", ms=5.5, mfc="none", mew=0.4, zorder=1.5'
        yield Overlay("{line}.published", style, label, is_alone)
        if np.isfinite(grid.drawn("published_differing")[:, lines]).any():
            style = '"D", ms=7, mfc="yellow", mew=1.2, zorder=1.6'
            yield Overlay("{line}.published_differing", style, f"{label}, differs", is_alone)


def signs(grid: ScriptGrid, lines: Lines = _ALL) -> Iterator[Overlay]:
    """On the cells that a race stopped, whose best tuning is on its grid's edge, or that have wild values."""
    ring = 'ms=6.5, mfc="none", mew=0.6'
    known = [
        ("n_stopped", "> 0", '"x", ms=4, mew=0.7', "stopped by the race"),
        ("on_edge", '!= ""', f'"s", {ring}', "best tuning on its grid's edge"),
        *((count, "> 0", f'"o", {ring}', "has wild values") for count in grid.layout.measure.spoiled_by),
    ]
    is_drawn = np.isfinite(grid.drawn(grid.measure)[:, lines])
    for name, condition, style, label in known:
        if name in grid.dataset and any(grid.drawn(name)[:, lines][is_drawn].tolist()):
            yield Overlay(
                f"{{line}}{attribute(grid.measure)}.where({{line}}.{name} {condition})", style, label
            )
