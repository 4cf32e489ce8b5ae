"""What the headings and keys of a published table mean in a study's terms."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from simstudy.study.claims import StudyNames
from simstudy.study.errors import StudyError, unknown
from simstudy.study.levels import Key, identity, snap
from simstudy.study.sheets.numbers import read_number, split_printed
from simstudy.study.sheets.sheet import REMARKS, clean

# Dimensions that are not factors or tuning parameters, by the words that name them.
_FIELDS = {"variant": "variant", "estimator": "variant", "method": "variant", "estimand": "estimand"}
_FIELDS |= {"measure": "measure", "reference": "reference", "level": "level", "alpha": "alpha", "α": "alpha"}
_OTHER_NAMES_OF_MEASURES = {"power": "rejection_rate", "size": "rejection_rate", "SD": "empirical_se"}
_INFINITIES = {"inf": math.inf, "∞": math.inf, "infinity": math.inf}
_BRACKETED = r"\([^)]*\)|\[[^\]]*\]"
# Parts end at a comma, semicolon or colon, unless that is in brackets or is a decimal comma.
_PART = re.compile(rf"(?:{_BRACKETED}|(?<=\d),(?=\d)|[^,;:])+")
_WORD = re.compile(rf"(?:{_BRACKETED}| ?= ?|\S)+")
_PANEL = re.compile(r"((panel \w+[.:]?|\(?[a-z]\)|[a-z]\.) )+", re.IGNORECASE)
_FOOTNOTE = re.compile(r"(?<=.)([*∗†‡§¶ᵃᵇᶜᵈᵉᶠᵍʰ. ]+|\^[a-h]| ?\([a-h]\))$")
_IN_PERCENT = re.compile(r"(.+?),? ?(\((?:in )?%\)|\bin %|(?<=[^\W\d]) ?%)")
_PERCENT_UNIT = re.compile(
    r"[(\[](?:in )?(?:%|per ?cent|percentages?)[)\]]|\bin (?:%|per ?cent\b)", re.IGNORECASE
)
# Journals print these where a keyboard has a hyphen or an apostrophe.
_AS_TYPED = str.maketrans(dict.fromkeys("‐‑‒–—−", "-") | dict.fromkeys("‘’′", "'") | {"∗": "*"})
_LONGEST_NAME = 4


@dataclass(frozen=True)
class Meaning:
    """What a text says of a cell: ``fields`` of `Published`, and ``levels`` of factors or of tuning."""

    fields: Mapping[str, Any] = field(default_factory=dict)
    levels: Mapping[str, Key] = field(default_factory=dict)
    is_percent: bool = False
    is_left_out: bool = False

    def updated(self, other: "Meaning") -> "Meaning":
        return Meaning(
            {**self.fields, **other.fields},
            {**self.levels, **other.levels},
            self.is_percent or other.is_percent,
            self.is_left_out or other.is_left_out,
        )

    def __add__(self, other: "Meaning") -> "Meaning":
        """Both together, which must not contradict each other."""
        for ours, theirs in ((self.fields, other.fields), (self.levels, other.levels)):
            for name in ours.keys() & theirs.keys():
                if ours[name] != theirs[name]:
                    raise StudyError(f"the {name} is given twice, as {ours[name]} and as {theirs[name]}")
        return self.updated(other)


LEFT_OUT = Meaning(is_left_out=True)


class Headings:
    """Reads a table's texts. ``renamed`` is the entry's ``names``, from printed texts to the study's.

    Apart from spelling, a text's meaning never depends on the levels that a run has, so that a table can
    still be read after an override has removed some.
    """

    def __init__(self, study: StudyNames, renamed: Mapping[Any, Any], decimal_mark: str | None) -> None:
        self.study, self.decimal_mark = study, decimal_mark
        self.renamed = _Spellings({clean(identity(text)): name for text, name in renamed.items()})
        self.levels = {name: list(keys) for name, keys in study.factors.items()}
        for parameters in study.tuning.values():
            for name, keys in parameters.items():
                self.levels.setdefault(name, []).extend(keys)
        fields = {word: name for word, name in _FIELDS.items() if word not in self.levels}
        self.dimensions = _Spellings(fields | {name: name for name in self.levels})
        self.methods = _Spellings({name: name for name in (*study.tuning, *sorted(study.variants))})
        self.estimands = _Spellings({name: name for name in study.estimands})
        self.measures = _Spellings(
            _OTHER_NAMES_OF_MEASURES
            | {measure.label: name for name, measure in study.measures.items()}
            | {name: name for name in (*study.measures, *study.losses)}
        )
        self.of_heading, self.of_key = cache(self._of_heading), cache(self._of_key)

    def dimension(self, text: str) -> str | None:
        """The dimension that the text names, if it names one."""
        name = self._rename(text)
        return None if name is None else self.dimensions.get(name)

    def is_understood(self, text: str) -> bool:
        if self.dimension(text) is not None:
            return True
        try:
            self.of_heading(text)
        except StudyError:
            return False
        return True

    def _rename(self, text: str) -> str | None:
        """None if ``names`` says to leave it out."""
        if not self.renamed.has(text):
            return text
        name = self.renamed.get(text)
        return None if name is None else identity(name)

    def _of_heading(self, text: str) -> Meaning:
        """A variant, a measure, an estimand, ``dimension=level``, or several of those."""
        name = self._rename(text)
        if name is None:
            return LEFT_OUT
        if (meaning := self._of_name(name)) is not None:
            return meaning
        if name == "%" or _PERCENT_UNIT.fullmatch(name):  # in a row of units
            return Meaning(is_percent=True)
        if percent := _IN_PERCENT.fullmatch(name):
            return self.of_heading(percent[1]) + Meaning(is_percent=True)
        if panel := _PANEL.match(name):
            return self.of_heading(name[panel.end() :])
        if len(parts := _PART.findall(name)) > 1:
            return self._of_all(parts)
        if len(words := _WORD.findall(name)) > 1 and all(map(self.is_understood, words)):
            return self._of_all(words)
        if assignment := re.fullmatch(r"([^=(]+?) ?= ?(.+)", name):
            if (dimension := self.dimension(assignment[1])) is None:
                raise unknown("factor", assignment[1], self.levels)
            return self.of_key(dimension, assignment[2])
        valid = [*self.study.tuning, *self.study.factors, *self.study.losses, *self.study.measures]
        raise _with_remedy(unknown("heading", name, valid), text)

    def _of_all(self, texts: Iterable[str]) -> Meaning:
        return sum((self.of_heading(text.strip()) for text in texts), Meaning())

    def _of_name(self, name: str) -> Meaning | None:
        if not name:  # `names` has said that the text means nothing
            return Meaning()
        if (method := self._of_method(name)) is not None:
            return method
        if self.measures.has(name):
            return Meaning({"measure": self.measures.get(name)})
        if self.estimands.has(name):
            return Meaning({"estimand": self.estimands.get(name)})
        return LEFT_OUT if name.casefold() in REMARKS else None

    def _of_method(self, name: str) -> Meaning | None:
        estimator, _, tuning = (part.strip() for part in name.partition("("))
        if self._rename(estimator) is None:
            return LEFT_OUT
        if self.methods.has(name):
            return Meaning({"variant": self.methods.get(name)})
        estimator = self._rename(estimator) or ""
        if "=" in tuning and tuning.endswith(")") and self.methods.has(estimator):
            return Meaning({"variant": self.methods.get(estimator)}) + self.of_heading(tuning[:-1])
        return None

    def _of_key(self, dimension: str, text: str) -> Meaning:
        """The text as a level of the dimension."""
        name = self._rename(text)
        if name is None:
            return LEFT_OUT
        assigned, equals, _ = name.partition("=")
        if equals and self.dimension(assigned.strip()) is not None:
            return self.of_heading(name)
        if dimension in self.levels:
            return Meaning(levels={dimension: self._level(dimension, name)})
        if dimension in ("level", "alpha"):
            share = self._share(dimension, name)
            return Meaning({"level": share if dimension == "level" else snap(1 - share)})
        if dimension == "estimand":
            return Meaning({"estimand": self.estimands.get(name) or name})
        if dimension == "measure":
            if self.measures.has(name):
                return Meaning({"measure": self.measures.get(name)})
            if percent := _IN_PERCENT.fullmatch(name):
                return self.of_key(dimension, percent[1]) + Meaning(is_percent=True)
            raise _with_remedy(unknown("measure", name, [*self.study.losses, *self.study.measures]), text)
        if (method := self._of_method(name)) is None:
            raise _with_remedy(unknown("variant", name, self.study.tuning), text)
        if dimension == "reference" and not method.is_left_out:
            return Meaning({"reference": self.study.label_of(method.fields["variant"], method.levels)})
        return method

    def _share(self, dimension: str, text: str) -> float:
        printed = split_printed(text)
        number = printed and read_number(printed.value, self.decimal_mark)
        if not printed or number is None:
            raise StudyError(f"{dimension} must be a number such as 0.05 or 5%, not {text!r}")
        return float(number / 100 if printed.is_percent else number)

    def _level(self, dimension: str, text: str) -> Key:
        """One of the run's levels if the text spells one. Otherwise the cell will count as not run."""
        levels = self.levels[dimension]
        words = _Spellings({str(level): level for level in levels if isinstance(level, str | bool)})
        if words.has(text):
            return words.get(text)
        if text.casefold() in _INFINITIES:
            return _INFINITIES[text.casefold()]
        printed = split_printed(text)
        if (
            printed
            and not printed.second
            and (number := read_number(printed.value, self.decimal_mark)) is not None
        ):
            readings = [float(number / 100), float(number)] if printed.is_percent else [float(number)]
            return _level_among(readings, levels, text)
        if not any(isinstance(level, str | bool) for level in levels):
            problem = StudyError(f"cannot read {text!r} as a level of {dimension}, whose levels are numbers")
            raise _with_remedy(problem, text)
        return text


def words_before_percent(title: str) -> list[str]:
    """The phrases that may name what a title's "(%)" applies to. Empty if it has no such sign.

    >>> words_before_percent("Relative bias (%) of 95% intervals")
    ['', 'bias', 'Relative bias']
    """
    phrases = []
    for sign in _PERCENT_UNIT.finditer(title):
        words = re.findall(r"[\w-]+", title[: sign.start()])[-_LONGEST_NAME:]
        phrases += [" ".join(words[start:]) for start in range(len(words), -1, -1)]
    return phrases


def _level_among(readings: Sequence[float], levels: Sequence[Key], text: str) -> Key:
    """5% may be the level 0.05 or the level 5."""
    present = {level for level in levels if not isinstance(level, str | bool) and level in readings}
    if len(present) > 1:
        raise StudyError(f"{text} may be the level {readings[0]:g} or {readings[1]:g}; write which")
    if present:
        return present.pop()
    return int(readings[0]) if readings[0].is_integer() else readings[0]


def _with_remedy(error: StudyError, text: str) -> StudyError:
    return StudyError(
        f"{error}. Say what it stands for with names: {{{text!r}: ...}}, as a name or as factor=level; "
        "null leaves it out"
    )


class _Spellings:
    """A mapping that forgives letter case, spaces, dashes and footnote signs, where only one key fits."""

    def __init__(self, exact: Mapping[str, Any]) -> None:
        self.exact = exact
        alike: dict[str, list[Any]] = {}
        for text, value in exact.items():
            alike.setdefault(self._folded(text), []).append(value)
        self.loose = {
            text: values[0] for text, values in alike.items() if values.count(values[0]) == len(values)
        }

    def has(self, text: str) -> bool:
        return bool(self._values(text))

    def get(self, text: str) -> Any:
        return next(iter(self._values(text)), None)

    def _values(self, text: str) -> list[Any]:
        """One or none. A star is taken for a footnote only last, because F* is another test than F."""
        if text in self.exact:
            return [self.exact[text]]
        spellings = (self._folded(text), self._folded(_FOOTNOTE.sub("", text)))
        return [self.loose[spelling] for spelling in spellings if spelling in self.loose][:1]

    @staticmethod
    def _folded(text: str) -> str:
        text = unicodedata.normalize("NFKC", text).casefold().translate(_AS_TYPED)
        return re.sub(r"[ _]|(?<=[a-z])-(?=[a-z])", "", text)
