"""``report.html``."""

import base64
import html
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from simstudy.report.messages import size_text, status_rows
from simstudy.report.numbers import counted, level_text, plain
from simstudy.report.tables.contents import PARTIAL
from simstudy.report.tables.published import comparison_tables, count_lines, verdict_rows
from simstudy.report.tables.table import PAGE, Table
from simstudy.report.templating import environment
from simstudy.results.checks.verdicts import is_unconfirmed
from simstudy.results.grids import Grids
from simstudy.results.problems import replay_command
from simstudy.study.design import describe
from simstudy.study.notices import shell_command
from simstudy.study.privacy import publishable

_MOST_LISTED = 30
_MOST_PROBLEMS = 50
_BETWEEN_TAGS = re.compile(r"(?<=>)[^<]+")
_MEANINGS = {
    "mean_estimate": "the mean of the estimates",
    "bias": "the mean of estimate less truth",
    "relative_bias": "the mean of estimate less truth, over the truth",
    "median_bias": "the median of estimate less truth",
    "empirical_se": "the standard deviation of the estimates",
    "mse": "the mean squared error",
    "rmse": "the root of the mean squared error",
    "mse_crossfit": "the mean squared error at a tuning that was chosen on other replications",
    "median_abs_error": "the median distance of the estimate from the truth",
    "model_se": "the root mean square of the reported standard errors",
    "se_ratio": "the root mean square of the reported standard errors, over the SD of the estimates",
    "coverage": "the share of intervals that hold the truth",
    "bias_eliminated_coverage": "the share of intervals that hold the mean of the estimates",
    "miss_below": "the share of intervals that lie wholly below the truth",
    "miss_above": "the share of intervals that lie wholly above the truth",
    "interval_width": "the mean width of the intervals",
    "rejection_rate": "the share with p at most α or, without p, whose interval excludes the null value",
    "adjusted_power": "the share that reject at the critical value whose size in the null scenario is α",
    "efficiency": "the reference's MSE over the method's own; above 1 is better",
    "relative_precision": "the reference's variance over the method's own; above 1 is better",
    "seconds": "the mean CPU time of a fit, whether or not it succeeded",
}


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
    manifest = grids.manifest
    meanings = dict.fromkeys(manifest.losses, "the mean of this loss") | _MEANINGS
    meanings |= dict.fromkeys(manifest.measures, "a measure that the study defines")
    meanings |= {
        name: "the mean of what the fits report by this name" for name in shown if name.startswith("info_")
    }
    return {grids.measure(name).label: text for name, text in meanings.items() if name in shown}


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
