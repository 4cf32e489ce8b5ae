"""``report.html``."""

import base64
import html
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simstudy.report.messages import size_text, status_rows
from simstudy.report.numbers import level_text, plain
from simstudy.report.tables.contents import PARTIAL
from simstudy.report.tables.published import comparison_tables, count_lines, verdict_rows
from simstudy.report.tables.table import PAGE, Table
from simstudy.report.templating import environment
from simstudy.results.checks.verdicts import is_unconfirmed
from simstudy.results.grids import Grids
from simstudy.results.problems import replay_command
from simstudy.study.design import describe
from simstudy.study.notices import counted, shell_command
from simstudy.study.privacy import publishable

_MOST_LISTED = 30
_MOST_PROBLEMS = 50
_BETWEEN_TAGS = re.compile(r"(?<=>)[^<]+")


class Drawn(NamedTuple):
    caption: str
    script: str
    png: bytes


def page(
    grids: Grids,
    tables: Mapping[str, Table],
    figures: Sequence[Drawn],
    drawn_measures: Sequence[str],
    notes: Sequence[str],
) -> str:
    manifest, verdicts = grids.manifest, grids.verdicts
    comparisons = comparison_tables(verdicts)
    tabulated = [name for table in (*tables.values(), *comparisons) for name in table.measures]
    problems = sorted(grids.problems, key=lambda problem: (problem.status == "warning", -problem.fits))
    template = environment().get_template("folder/report.html.jinja")
    text = template.render(
        title=manifest.title or "Simulation study",
        partial=PARTIAL if grids.partial else "",
        size=size_text(manifest),
        about=manifest.about,
        aims=f"To assess {_listed(manifest.estimators)}.",
        factors={name: _listed(levels) for name, levels in manifest.levels.items()},
        estimands=_estimands(grids),
        methods=_methods(grids),
        measures=_definitions(grids, [*tabulated, *drawn_measures]),
        tables={name: table.head(*PAGE).to_html() for name, table in tables.items()},
        figures=[_embedded(figure) for figure in figures],
        notes=notes,
        cautions=[*grids.cautions, *manifest.provenance.get("notes", [])],
        comparisons=[table.head(*PAGE).to_html() for table in comparisons],
        listed_verdicts=verdict_rows(verdicts),
        verdicts=count_lines(verdicts) if verdicts else [],
        is_confirmed=not (is_unconfirmed(verdicts) or any(verdict.is_mismatch for verdict in verdicts)),
        status=status_rows(grids),
        problems=[
            (
                problem._replace(message=publishable(problem.message)),
                describe(publishable(manifest.scenarios[problem.scenario].keys)),
                replay_command(manifest, problem, publishable),
            )
            for problem in problems[:_MOST_PROBLEMS]
        ],
        problems_left_out=len(problems[_MOST_PROBLEMS:]),
        provenance=_provenance(grids),
    )
    return _BETWEEN_TAGS.sub(_publishable_text, text)


def _publishable_text(found: re.Match[str]) -> str:
    """A path or a password can come in by any text of the user's, such as a title or a tuning value."""
    text = html.unescape(found[0])
    if "/" not in text and "\\" not in text:
        return found[0]
    return found[0] if (public := publishable(text)) == text else html.escape(public)


def _listed(things: Iterable[Any]) -> str:
    texts = [level_text(thing) for thing in things]
    more = len(texts) - _MOST_LISTED
    return ", ".join(publishable(texts[:_MOST_LISTED])) + (f" and {more:,} more" if more > 0 else "")


def _embedded(figure: Drawn) -> dict[str, Any]:
    pixels = int.from_bytes(figure.png[16:20])  # the width, in a PNG's header
    png, caption = base64.b64encode(figure.png).decode(), publishable(figure.caption)
    return {"caption": caption, "script": figure.script, "png": png, "width": round(0.68 * pixels)}


def _definitions(grids: Grids, shown: Sequence[str]) -> dict[str, str]:
    """Of the measures and losses that the page shows, by their labels."""
    losses = {name: "the mean of this loss" for name in grids.manifest.losses if name in shown}
    names = dict.fromkeys([*grids.measures, *shown])
    records = [grids.measure(name) for name in names if name in shown and name not in losses]
    return losses | {record.label: record.meaning for record in records if record.meaning}


def _estimands(grids: Grids) -> dict[str, str]:
    summary = grids.shared_summary()
    labels = summary.estimand.values.tolist()
    found = {}
    for index, label in enumerate(labels[:_MOST_LISTED]):
        truths = summary.truth.values[..., index]
        if not len(truths := truths[np.isfinite(truths)]):
            found[label] = "no known truth"
        elif label in grids.manifest.losses:
            found[label] = "a loss, of which the mean is shown"
        else:
            found[label] = "truth " + " to ".join(dict.fromkeys([plain(truths.min()), plain(truths.max())]))
    for name, at in grids.replications.curves.items():
        found[name] = f"a curve at {len(at)} points from {plain(at[0])} to {plain(at[-1])}"
    return found | {"…": f"{len(labels) - _MOST_LISTED:,} more" * (len(labels) > _MOST_LISTED)}


def _methods(grids: Grids) -> dict[str, str]:
    manifest, found = grids.manifest, {}
    for name, entry in manifest.estimators.items():
        points = {point.id for grid in entry.grids for point in grid}
        tuning = [f"{x} = {_listed(keys)}" for x, keys in manifest.tuning[name].items()]
        text = f"{counted(len(points), 'variant')}: {'; '.join(tuning)}" if tuning else "no tuning"
        found[name] = text + " (the reference)" * (name == manifest.reference)
    if manifest.reference is not None and manifest.reference not in found:
        found["reference"] = manifest.reference
    return found


def _provenance(grids: Grids) -> dict[str, str]:
    manifest = grids.manifest
    if not manifest.provenance:
        return {"origin": "estimates made elsewhere, read by from_frame"}
    return {
        "command": shell_command(["run", *publishable(manifest.command)])
        if manifest.command
        else "ss.run, in Python",
        "seed": str(manifest.seed),
        "started": manifest.provenance["started"],
        "platform": manifest.provenance["platform"],
        "versions": grids.shared_summary().attrs["versions"],
        "code fingerprints": _listed(
            f"{name} {entry.code[:12]}" for name, entry in manifest.estimators.items()
        ),
    }
