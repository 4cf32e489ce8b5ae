"""Makes a run's tables, figures and report, as its requests and its dimensions call for."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from simstudy.report.automatic import automatic_figures, automatic_tables
from simstudy.report.figures.catalogue import plot_for
from simstudy.report.figures.drawing import drawing_settings
from simstudy.report.figures.plot import Plot
from simstudy.report.figures.sharing import images_of_all
from simstudy.report.folder.grid_files import RUN_FILES, write_summary
from simstudy.report.folder.ledger import Ledger
from simstudy.report.folder.page import Drawn, page
from simstudy.report.folder.script_grids import DATA, has_edited_scripts, name_grid
from simstudy.report.named_requests import read_requests
from simstudy.report.netcdf import netcdf_bytes
from simstudy.report.requests import Request
from simstudy.report.tables.published import comparison_tables
from simstudy.report.tables.table import Table
from simstudy.report.tables.tabulating import tabulate
from simstudy.report.view import view_of
from simstudy.results.grids import Grids
from simstudy.store.store import Store
from simstudy.study.errors import StudyError

Made = TypeVar("Made")
_HEADLINE_FIGURES, _HEADLINE_TABLES = 2, 1


def table_for(grids: Grids, request: Request, is_strict: bool = False) -> Table:
    return tabulate(view_of(grids, request, is_strict), is_strict)


def leads_with_published(grids: Grids) -> bool:
    """Whether the comparison with a paper's table is the headline, as the study asks for no table itself."""
    requests, _ = read_requests(grids.manifest.tables, True, grids.manifest)
    return not requests and bool(comparison_tables(grids.verdicts))


def _with_plot(grids: Grids, request: Request) -> tuple[Request, Plot]:
    return request, plot_for(grids, request)


def _is_taken(name: str, requests: Mapping[str, Request]) -> bool:
    """Each names a file, and Windows and macOS take names that differ only in case for one."""
    return name.lower() in map(str.lower, requests)


@dataclass
class Publisher:
    """Makes and writes the headline tables and figures, or all of them with the report.

    Attributes
    ----------
    figures, tables
        Replace the study's requests, unless they are None.
    notes
        Gathers what the user should be told.
    """

    grids: Grids
    is_full_report: bool
    figures: Any = None
    tables: Any = None
    notes: list[str] = field(default_factory=list)

    def make_tables(self) -> dict[str, Table]:
        given = self.grids.manifest.tables if self.tables is None else self.tables
        requests, wants_automatic = read_requests(given, True, self.grids.manifest)
        made = dict(self._each("tables", self._chosen(requests, _HEADLINE_TABLES), table_for))
        if not self.is_full_report:  # a run prints some table, unless it was told to print none
            wants_automatic = not made and (wants_automatic or bool(requests))
        if wants_automatic:
            automatic = {
                f"{name}-automatic" if _is_taken(name, requests) else name: request
                for name, request in automatic_tables(self.grids).items()
                if self.is_full_report or name == "summary"
            }
            made |= self._each("tables", self._labelled(automatic, requests), table_for)
        return made

    def make_plots(self) -> dict[str, Plot]:
        return {name: plot for name, (_, plot) in self._requests_and_plots().items()}

    def _requests_and_plots(self) -> dict[str, tuple[Request, Plot]]:
        given = self.grids.manifest.figures if self.figures is None else self.figures
        requests, wants_automatic = read_requests(given, False, self.grids.manifest)
        made = dict(self._each("figures", self._chosen(requests, _HEADLINE_FIGURES), _with_plot))
        if self.is_full_report and not (requests or wants_automatic):
            self.notes.append(
                "No figures: the latest run turned them off. Run it again without that setting."
            )
        is_declined = bool(requests) and all(request.headline is False for request in requests.values())
        if wants_automatic and (self.is_full_report or not (made or is_declined)):
            covered = {request.kind for request, _ in made.values()}
            automatic = {
                name: request
                for name, request in automatic_figures(self.grids).items()
                if request.kind not in covered and not _is_taken(name, requests)
            }
            for name, both in self._each("figures", self._labelled(automatic, requests), _with_plot):
                made[name] = both
                if not self.is_full_report:
                    break
        return made

    def _chosen(self, requests: Mapping[str, Request], count: int) -> Mapping[str, Request]:
        if self.is_full_report:
            return requests
        marked = {name: request for name, request in requests.items() if request.headline}
        return marked or dict([item for item in requests.items() if item[1].headline is None][:count])

    def _labelled(self, automatic: Mapping[str, Request], asked: Mapping[str, Request]) -> dict[str, Request]:
        """With the requests' labels for names and levels. A measure's label may suit its own request only."""
        labels = {name: text for request in asked.values() for name, text in request.labels.items()}
        labels = {name: text for name, text in labels.items() if name not in self.grids.measures}
        return {name: dataclasses.replace(request, labels=labels) for name, request in automatic.items()}

    def _each(
        self, key: str, requests: Mapping[str, Request], make: Callable[[Grids, Request], Made]
    ) -> Iterator[tuple[str, Made]]:
        for name, request in requests.items():
            try:
                yield name, make(self.grids, request)
            except StudyError as error:
                self.notes.append(f"Skipped {key}.{name}: {error}")

    def write(self, folder: Path, tables: Mapping[str, Table]) -> list[str]:
        """Returns the names of the files that now show these results. A report's page is the last."""
        present = Store(folder).read_manifest()
        if present is not None and present.design_text() != self.grids.manifest.design_text():
            raise StudyError(
                f"{folder} holds another run than these results. Load it again, or name another folder"
            )
        write_summary(self.grids, folder)
        files = _Files(Ledger(folder), self.notes)
        for name, table in tables.items():
            files.put(f"tables/{name}.tex", table.to_latex())
            files.put(f"tables/{name}.md", table.to_markdown())
            files.put(f"tables/{name}.csv", table.to_csv())
        plots = self._requests_and_plots()
        drawn = files.put_figures(plots)
        if self.is_full_report:
            measures = [plot.grid.measure for _, plot in plots.values() if plot.shows_its_measure]
            files.put("report.html", page(self.grids, tables, drawn, measures, self.notes))
            files.remove_the_others()
        return files.written


class _Script(NamedTuple):
    """A plot script in the folder. ``origin`` is the digest of all that its images depend on."""

    name: str
    code: str
    caption: str
    origin: str

    @property
    def images(self) -> dict[str, str]:
        """Their names, by suffix."""
        return {suffix: self.name.removesuffix(".py") + suffix for suffix in (".png", ".pdf")}


class _Files:
    """The files that one call of `Publisher.write` puts in a folder."""

    def __init__(self, ledger: Ledger, notes: list[str]) -> None:
        self.ledger, self.notes = ledger, notes
        self.written: list[str] = []
        self.keeps_all_grids = has_edited_scripts(ledger)

    def put(self, name: str, content: str | bytes) -> str:
        written = self.ledger.write(name, content)
        self.written.append(written)
        if written != name:
            self.notes.append(f"{name} has been edited and is kept; this run's is {written}.")
        return written

    def put_figures(self, plots: Mapping[str, tuple[Request, Plot]]) -> list[Drawn]:
        """Images that would come out as they are in the folder are not drawn again."""
        scripts = [self._put_script(name, *both) for name, both in plots.items()]
        folder = self.ledger.folder
        stale = {folder / script.name: script.code for script in scripts if not self._has_images(script)}
        fresh = images_of_all(stale) if stale else {}
        drawn = []
        for script in scripts:
            images = fresh.get(folder / script.name) or {
                suffix: (folder / name).read_bytes() for suffix, name in script.images.items()
            }
            if isinstance(images, Exception):  # the other figures and the report are still worth having
                self.notes.append(f"{script.name} could not draw its figure: {images!r}")
                continue
            if folder / script.name in fresh:
                self.ledger.set_origin(script.name, None)  # a kill from here on leaves a mixture
            written = [self.put(name, images[suffix]) for suffix, name in script.images.items()]
            if written == list(script.images.values()):
                self.ledger.set_origin(script.name, script.origin)
            drawn.append(Drawn(script.caption, script.name, images[".png"]))
        return drawn

    def _put_script(self, name: str, request: Request, plot: Plot) -> _Script:
        grid = netcdf_bytes(plot.dataset())
        data = self.put(name_grid(self.ledger, name, request, self.keeps_all_grids), grid)
        code = plot.script(data.removeprefix("plots/"))
        origin = hashlib.sha256((drawing_settings() + code).encode() + grid).hexdigest()
        return _Script(self.put(f"plots/{name}.py", code), code, plot.caption, origin)

    def _has_images(self, script: _Script) -> bool:
        is_unchanged = self.ledger.origin_of(script.name) == script.origin
        return is_unchanged and all(map(self.ledger.holds, script.images.values()))

    def remove_the_others(self) -> None:
        kept = (*RUN_FILES, DATA) if self.keeps_all_grids else RUN_FILES
        others = [
            name for name in self.ledger.files if name not in self.written and not name.startswith(kept)
        ]
        self.ledger.remove(others)
        for name in others:
            self.ledger.set_grid(name, None)
