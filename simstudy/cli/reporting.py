"""The tables and figures of ``simstudy run`` and ``simstudy report``."""

import os
from argparse import Namespace

from simstudy.api.results import Results, load
from simstudy.report.folder.publishing import Publisher, leads_with_published
from simstudy.report.tables.published import verdict_text
from simstudy.study.notices import shell_command, tell


def draw_without_windows() -> None:
    """matplotlib would otherwise pick a backend that needs a display, or a notebook's."""
    os.environ["MPLBACKEND"] = "agg"


def after_run(results: Results, draw: bool) -> None:
    publisher = Publisher(results, is_full_report=False)
    tables = publisher.make_tables()
    verdicts = [verdict_text(results.verdicts)] if results.verdicts else []
    shown = [] if leads_with_published(results) else tables.values()
    print("\n\n".join([*map(str, shown), *verdicts]), flush=True)
    if draw and (folder := results.folder) is not None:
        for name in publisher.write(folder, tables):
            if name.endswith(".png"):
                tell(f"Drew {folder / name}")
        publisher.notes.append(
            f"For all figures, tables and the report: {shell_command(['report', str(folder)])}"
        )
    for note in publisher.notes:
        tell(note)


def report(options: Namespace) -> None:
    draw_without_windows()
    print(load(options.folder).report())
