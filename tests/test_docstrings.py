"""`help()` is enough: each public name describes its parameters and its result, and has an example."""

import inspect
import re

import pytest

import simstudy as ss
from simstudy.measures.builtin import MEASURES
from simstudy.report.tables.table import Table

RESULTS = (
    "summary best compare effects curves to_frame failures with_measures table plot report published_tables"
)
PUBLIC = {
    **{name: getattr(ss, name) for name in ss.__all__},
    **{f"Results.{name}": getattr(ss.Results, name) for name in RESULTS.split()},
    **{f"Table.{name}": getattr(Table, name) for name in vars(Table) if name.startswith("to_")},
}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_a_full_docstring(name):
    item = PUBLIC[name]
    text = inspect.getdoc(item)
    assert "\nExamples\n---" in text
    assert inspect.isclass(item) or item is ss.assert_within_mcse or "\nReturns\n---" in text
    if item in (ss.Results, ss.StudyError):  # users do not construct these
        return
    entries = re.findall(r"^([\w*][\w*, ]*?)(?: : .*)?\n    ", text, re.MULTILINE)
    described = {word.strip("* ") for entry in entries for word in entry.split(",")}
    assert set(inspect.signature(item).parameters) - {"self", "request"} <= described


def test_the_summary_names_every_measure():
    named = re.findall(r"``(\w+)``", ss.Results.summary.__doc__)
    assert [name for name in MEASURES if name not in named] == []
