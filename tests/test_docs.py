"""The manual's examples run and print what their pages show, and its links lead somewhere."""

import os
import re
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).resolve().parents[1]
examples = SimpleNamespace(**runpy.run_path(ROOT / "scripts" / "examples.py"))


def name(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """Each link within the project, as its file and its anchor."""
    found = re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", list(filter(examples.has_examples, examples.PAGES)), ids=name)
def test_the_examples_print_what_the_page_shows(page, tmp_path):
    if page.name == "r.md" and shutil.which("Rscript") is None and not os.environ.get("CI"):
        pytest.skip("R is not installed")
    for output in examples.run_page(page, tmp_path):
        if not output.is_current():
            assert output.printed == output.shown, f"run `python scripts/examples.py {name(page)}`"
    for path, _ in links(page):
        if path.parent.name == "images":
            assert (tmp_path / path.name).exists(), f"the page's code does not draw {path.name}"


@pytest.mark.parametrize(
    ("shown", "is_current"),
    [
        ("mse 0.25\nmade in 9 s\n", True),
        ("...\nmade in 0.5 s\n", True),
        ("mse 0.26\nmade in 0.5 s\n", False),
        ("mse 0.25\n", False),
        ("", False),
    ],
)
def test_output_is_compared_in_all_but_its_durations(tmp_path, shown, is_current):
    page = tmp_path / "page.md"
    page.write_text(f"```python\nprint('mse 0.25\\nmade in 0.5 s')\n```\n```text\n{shown}```\n")
    (output,) = examples.run_page(page, tmp_path)
    assert output.is_current() == is_current


@pytest.mark.parametrize("page", examples.PAGES, ids=name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in links(page):
        assert path.exists(), path
        if anchor:
            assert anchor in anchors(path), path


def test_the_readme_links_to_every_page():
    linked = {path for path, _ in links(ROOT / "README.md")}
    assert set(examples.PAGES) - linked == {ROOT / "README.md"}


def test_pages_that_the_code_names_exist():
    files = [*ROOT.glob("simstudy/**/*.py"), *ROOT.glob("conf/**/*.yaml"), *ROOT.glob("scripts/**/*.py")]
    for file in files:
        for page, anchor in re.findall(r"(docs/[\w/-]+\.md)#?([\w-]*)", file.read_text(encoding="utf-8")):
            assert (ROOT / page).exists(), file
            assert not anchor or anchor in anchors(ROOT / page), file
