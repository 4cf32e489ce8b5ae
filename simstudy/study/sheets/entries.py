"""A study's ``published``: single values, and whole tables."""

from collections.abc import Mapping, Sequence
from typing import Any

from simstudy.study.claims import REPS_WANTED, Published, StudyNames
from simstudy.study.errors import StudyError
from simstudy.study.functions.binding import arguments_of
from simstudy.study.sheets.published_table import TableEntry, read_table


def read_published(entries: Any, study: StudyNames) -> list[Published]:
    if isinstance(entries, str) or not isinstance(entries, Sequence):
        raise StudyError(f"published must be a list of entries, not {entries!r:.80}")
    claims = []
    for number, entry in enumerate(entries):
        if isinstance(entry, Published):
            claims.append(study.checked(entry))
        elif not isinstance(entry, Mapping):
            raise StudyError(f"published must be a list of entries, but holds {entry!r:.80}")
        elif "table" in entry:
            claims += read_table(_built(TableEntry, entry), study, number)
        else:
            claims.append(study.checked(_built(Published, entry)))
    return claims


def _built(kind: type, entry: Mapping[str, Any]) -> Any:
    arguments = arguments_of("published", kind, first=None)
    arguments.require_accepted("key in published:", entry)
    if absent := [name for name in arguments.required if name not in entry]:
        remedy = f". As reps, give {REPS_WANTED}" if "reps" in absent else ""
        raise StudyError(f"a published entry lacks {', '.join(absent)}{remedy}")
    return kind(**entry)
