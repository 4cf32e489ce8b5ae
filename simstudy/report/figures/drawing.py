"""Runs the scripts that we have just written. An edited script is never run."""

import gc
import io
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simstudy.report.figures.plot import Plot
from simstudy.report.netcdf import netcdf_bytes

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@contextmanager
def _drawn(script: str, path: Path) -> Iterator["Figure"]:
    """The script's figure, before it is saved. Its matplotlib settings last as long as the context."""
    import matplotlib.pyplot as plt  # not at the top: a run that draws nothing should not pay for it

    names: dict[str, Any] = {"__file__": str(path)}
    drawing, _, _ = script.rpartition("\n\nfig.savefig(")
    with plt.rc_context(), plt.ioff():
        exec(compile(drawing, str(path), "exec"), names)
        yield names["fig"]


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Drawing makes so many lasting objects that collecting meanwhile takes a fifth of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def drawing_settings() -> str:
    """All that a figure's looks depend on, besides its script and its grid."""
    import matplotlib

    names = [name for name in matplotlib.rcParams if not name.startswith(("backend", "interactive"))]
    return repr([matplotlib.__version__, {name: matplotlib.rcParams[name] for name in names}])


def images_of(script: str, path: Path) -> dict[str, bytes]:
    """The files that the script at ``path`` would save, by suffix.

    They must be the same to the byte, or an image that the user makes again would count as edited.
    """
    import matplotlib.pyplot as plt

    png, pdf = io.BytesIO(), io.BytesIO()
    with _without_garbage_collection(), _drawn(script, path) as figure:
        try:
            figure.savefig(png, format="png", dpi=200)
            figure.set_layout_engine(None)
            figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        finally:
            plt.close(figure)
    return {".png": png.getvalue(), ".pdf": pdf.getvalue()}


def figure_of(plot: Plot) -> "Figure":
    """The figure, as its script draws it. It lays itself out again whenever it is shown or saved."""
    import matplotlib.pyplot as plt

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "grid.nc").write_bytes(netcdf_bytes(plot.dataset()))
        with _drawn(plot.script("grid.nc"), Path(folder, "plot.py")) as figure:
            # matplotlib makes ticks when it first needs them, with the font size that is then in force.
            for ax in figure.axes:
                ax.tick_params(labelsize=plt.rcParams["font.size"])
                ax.get_xticklabels(), ax.get_yticklabels()
    if "inline" in plt.get_backend():  # a notebook would show it both as open and as the cell's value
        plt.close(figure)
    return figure
