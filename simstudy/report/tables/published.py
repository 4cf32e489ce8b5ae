"""Our values beside the published ones: in each file's own layout, then a count and the mismatches."""

import math
import textwrap
from collections import Counter
from collections.abc import Sequence
from typing import Any

from simstudy.report.escaping import one_line
from simstudy.report.tables.contents import Column
from simstudy.report.tables.entries import DIFFERS, DIFFERS_AS_KNOWN, UNDECIDED, Entry, as_printed, rounded
from simstudy.report.tables.table import PAGE, Table
from simstudy.report.tables.terminal import aligned, as_text, line_width
from simstudy.results.checks.verdicts import Verdict
from simstudy.study.design import describe
from simstudy.study.notices import counted

_MOST_LISTED = 20
_MEANINGS = {
    DIFFERS: "differs",
    DIFFERS_AS_KNOWN: "differs, for a known reason",
    UNDECIDED: "is inconclusive or ambiguous",
}


def verdict_text(verdicts: Sequence[Verdict]) -> str:
    """What a run and ``simstudy check`` print."""
    parts = [as_text(table.head(*PAGE)) for table in comparison_tables(verdicts)]
    rows = verdict_rows(verdicts)
    lines = [textwrap.fill(one_line(line), line_width()) for line in count_lines(verdicts)]
    if rows:
        lines.insert(0, aligned(rows))
    return "\n\n".join([*parts, "\n".join(lines)])


def comparison_tables(verdicts: Sequence[Verdict]) -> list[Table]:
    """One for each file of which the run has some cell."""
    by_file: dict[int, list[Verdict]] = {}
    for verdict in verdicts:
        if verdict.claim.printed is not None:
            by_file.setdefault(verdict.claim.printed["table"], []).append(verdict)
    return [_comparison(own) for own in by_file.values() if any(each.verdict != "not run" for each in own)]


def verdict_rows(verdicts: Sequence[Verdict]) -> list[list[str]]:
    """A header, then the mismatches, and the single entries if they are few. Empty if there are neither."""
    are_entries_few = sum(verdict.claim.printed is None for verdict in verdicts) <= _MOST_LISTED
    listed = [x for x in verdicts if x.is_mismatch or (are_entries_few and x.claim.printed is None)]
    rows = []
    if len(listed) > 2 * _MOST_LISTED:
        listed = sorted(listed, key=lambda verdict: -abs(verdict.z) if verdict.is_compared else -math.inf)
        rows.append([f"and {len(listed) - _MOST_LISTED:,} more", "", "", "", ""])
        listed = listed[:_MOST_LISTED]
    rows = [*map(_verdict_row, listed), *rows]
    return [["published value", "ours", "theirs", "z", "verdict"], *rows] if rows else []


def count_lines(verdicts: Sequence[Verdict]) -> list[str]:
    """How many values have each verdict, and why some have no plain one."""
    counts = Counter(map(_kind, verdicts))
    said = ", ".join(_counted_kind(kind, count) for kind, count in counts.most_common())
    first = f"Of {counted(len(verdicts), 'published value')}: {said}."
    if limits := [verdict.limit for verdict in verdicts if verdict.is_compared]:
        span = " to ".join(dict.fromkeys(f"{limit:.1f}" for limit in (min(limits), max(limits))))
        first += f" A value differs if it is over {span} combined errors from ours."
    # Single entries that have their own rows show their reasons there.
    in_tables = [verdict for verdict in verdicts if verdict.claim.printed is not None]
    explained = verdicts if len(verdicts) - len(in_tables) > _MOST_LISTED else in_tables
    reasons = Counter(
        (_kind(x), x.note.removeprefix("known: ")) for x in explained if x.note and not x.is_mismatch
    )
    lines = [first]
    for (kind, reason), count in reasons.most_common(_MOST_LISTED // 2):
        lines.append(f"{_counted_kind(kind, count)}: {reason}.")
    sources = dict.fromkeys(verdict.claim.source for verdict in verdicts if verdict.claim.printed is None)
    return [*lines, *(f"Source: {source}" for source in sources)]


def _counted_kind(kind: str, count: int) -> str:
    return f"{count:,} {kind if count == 1 else kind.replace('differs', 'differ')}"


def _kind(verdict: Verdict) -> str:
    return "differs as known" if verdict.verdict == "differs" and verdict.claim.known else verdict.verdict


def _verdict_row(verdict: Verdict) -> list[str]:
    claim, cell = verdict.claim, verdict.cell
    if claim.printed is not None:
        cell += f" (row {claim.printed['row']}, column {claim.printed['column'] + 1})"
    return [
        cell,
        str(rounded(verdict.ours * claim.scale, verdict.mcse * claim.scale)),
        as_printed(claim.value, claim.decimals, claim.scale),
        f"{verdict.z:+.1f}" if verdict.is_compared else "",
        f"{verdict.verdict} ({verdict.note})" if verdict.note else verdict.verdict,
    ]


def _comparison(verdicts: list[Verdict]) -> Table:
    """Rows of which the run has no cell are left out."""
    places: list[Any] = [verdict.claim.printed for verdict in verdicts]
    keys_by_row = {
        place["row"]: place["keys"]
        for place, x in zip(places, verdicts, strict=True)
        if x.verdict != "not run"
    }
    by_column: dict[tuple[int, tuple[str, ...]], dict[int, Verdict]] = {}
    for place, verdict in zip(places, verdicts, strict=True):
        by_column.setdefault((place["column"], tuple(place["headings"])), {})[place["row"]] = verdict
    keys = [
        Column("", cells[0][0], [Entry(text) for _, text in cells], is_key=True)
        for cells in zip(*keys_by_row.values(), strict=True)
        if any(text for _, text in cells)
    ]
    values = [
        Column(", ".join(headings[:-1]), headings[-1], _pairs([own.get(row) for row in keys_by_row]))
        for (_, headings), own in sorted(by_column.items())
    ]
    marks = {entry.marks for column in values for entry in column.entries}
    notes = ["Each cell is ours / theirs."]
    notes += [f"{mark} {meaning}." for mark, meaning in _MEANINGS.items() if mark in marks]
    measures = list(dict.fromkeys(verdict.claim.measure for verdict in verdicts))
    title = verdicts[0].claim.source
    if places[0]["where"]:
        title += f" ({describe(places[0]['where'])})"
    return Table(title, keys + values, notes, (len(keys_by_row), len(values)), measures=measures)


def _pairs(verdicts: list[Verdict | None]) -> list[Entry]:
    """Ours has the digits of theirs."""
    entries = []
    for verdict in verdicts:
        if verdict is None:
            entries.append(Entry())
            continue
        claim = verdict.claim
        theirs = as_printed(claim.value, claim.decimals, claim.scale)
        ours = "–" if math.isnan(verdict.ours) else as_printed(verdict.ours, claim.decimals, claim.scale)
        entries.append(Entry(f"{ours} / {theirs}", marks=_mark(verdict)))
    return entries


def _mark(verdict: Verdict) -> str:
    return UNDECIDED if verdict.verdict in ("inconclusive", "ambiguous") else mark_of_difference(verdict)


def mark_of_difference(verdict: Verdict) -> str:
    if verdict.verdict != "differs":
        return ""
    return DIFFERS_AS_KNOWN if verdict.claim.known else DIFFERS
