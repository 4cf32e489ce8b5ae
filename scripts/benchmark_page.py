"""Turns a suite's rows into Markdown, and puts them into docs/benchmarks.md.

The page marks each generated part with ``<!-- NAME -->`` before it and ``<!-- /NAME -->`` after it. There is
one for each suite, one for the leading table, and one that describes the machine.
"""

import os
import platform
import re
from collections.abc import Sequence
from importlib.metadata import version

from benchmarks.harness import Row, run_r

_COLUMNS = [
    "Job",
    "simstudy",
    "Ten times the job",
    "Growth",
    "Alternative",
    "Its time",
    "Ratio",
    "Target",
    "Note",
]
_R_PACKAGES = {"R": "base", "mgcv": "mgcv", "np": "np", "SimDesign": "SimDesign"}
_LEADING_HEADER = "| Result | Method |\n|---|---|"


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    return f"{float(f'{value:.3g}'):,.10g}"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, length in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= length:
            return f"{number(seconds / length)} {unit}"
    return f"{number(seconds * 1e9)} ns"


def cells(row: Row) -> list[str]:
    ratio = "" if row.theirs is None else number(row.theirs / row.ours)
    growth = "" if row.tenfold is None else f"{row.tenfold / row.ours:.1f}"
    own = [duration(row.ours), duration(row.tenfold), growth]
    return [row.job, *own, row.peer, duration(row.theirs), ratio, row.target, row.note]


def table_line(texts: Sequence[str]) -> str:
    return f"| {' | '.join(texts)} |"


def table(rows: Sequence[Row]) -> str:
    """Without the columns that no row fills."""
    columns = [column for column in zip(_COLUMNS, *map(cells, rows), strict=True) if any(column[1:])]
    header, *lines = map(table_line, zip(*columns, strict=True))
    return "\n".join([header, "|---" * len(columns) + "|", *lines])


def sentence(row: Row) -> str:
    figures = {"ours": duration(row.ours), "theirs": duration(row.theirs), "note": row.note}
    if row.theirs is not None:
        figures |= {"ratio": number(row.theirs / row.ours), "cost": number(row.ours / row.theirs)}
    return row.headline.format(**figures)


def machine() -> str:
    versions = [f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in ("NumPy", "SciPy", "Numba")]
    for name, package in _R_PACKAGES.items():
        if parts := run_r(f'try(cat(unlist(packageVersion("{package}"))), silent = TRUE)'):
            versions.append(f"{name} {'.'.join(f'{part:g}' for part in parts)}")
    system = f"{platform.system()}, {platform.machine()}"
    return f"The latest run had {os.cpu_count()} cores ({system}), with {', '.join(versions)}."


def with_suite(page: str, suite: str, method: str, rows: Sequence[Row]) -> str:
    """The page with a suite's new figures. Those that have a headline stand in the leading table only."""
    if f"<!-- {suite} -->" not in page:
        page += f"\n## {suite}\n\n<!-- {suite} -->\n<!-- /{suite} -->\n"
    parts = [f"Suite `{suite}`. {method.strip()}"]
    if others := [row for row in rows if not row.headline]:
        parts.append(table(others))
    page = with_part(page, suite, "\n\n".join(parts))

    links = _links_to_suites(page)
    leading = [line for line in _part(page, "leading").splitlines()[2:] if links[suite] not in line]
    leading += [table_line([sentence(row), links[suite]]) for row in rows if row.headline]
    in_page_order = [line for link in links.values() for line in leading if link in line]
    return with_part(page, "leading", "\n".join([_LEADING_HEADER, *in_page_order]))


def with_part(page: str, name: str, text: str) -> str:
    before, _, rest = page.partition(f"<!-- {name} -->")
    _, after = rest.split(f"<!-- /{name} -->")
    return f"{before}<!-- {name} -->\n\n{text}\n\n<!-- /{name} -->{after}"


def _part(page: str, name: str) -> str:
    return page.partition(f"<!-- {name} -->")[2].partition(f"<!-- /{name} -->")[0].strip()


def _links_to_suites(page: str) -> dict[str, str]:
    """A link to the heading above each part."""
    links = {}
    for section in re.split(r"^#+ ", page, flags=re.MULTILINE)[1:]:
        heading = section.partition("\n")[0]
        anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        for name in re.findall(r"<!-- (\w+) -->", section):
            links[name] = f"[`{name}`](#{anchor})"
    return links
