"""`scripts/benchmark.py --write` replaces one suite's figures, and leaves the rest of the page alone."""

import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGE = """# Benchmarks

<!-- leading -->
<!-- /leading -->

## First, of two

Written by a person.

<!-- a -->
old
<!-- /a -->

## Second

<!-- b -->
<!-- /b -->
"""


@pytest.fixture
def page(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    return importlib.import_module("benchmark_page")


def test_each_figure_stands_once_and_a_rerun_replaces_it(page):
    def rows(seconds):
        return [page.Row("x", seconds, "R", 6, headline="{ours} is {ratio} times."), page.Row("y", 0.0123)]

    text = page.with_suite(PAGE, "b", "By the clock.", [page.Row("z", 1e-8, headline="Only {ours}.")])
    text = page.with_suite(page.with_suite(text, "a", "CPU.", rows(3)), "a", "CPU.", rows(0.002))
    leading = "| 2 ms is 3,000 times. | [`a`](#first-of-two) |\n| Only 10 ns. | [`b`](#second) |\n\n<!--"
    assert f"|---|---|\n{leading}" in text
    assert "Written by a person.\n\n<!-- a -->\n\nSuite `a`. CPU.\n\n| Job | simstudy |\n" in text
    assert "| y | 12.3 ms |" in text
    assert not any(gone in text for gone in ("old", "3 s", "| x |"))


def test_a_new_suite_gets_a_section(page):
    assert "## c\n\n<!-- c -->\n\nSuite `c`. New." in page.with_suite(PAGE, "c", "New.", [page.Row("x", 1)])
