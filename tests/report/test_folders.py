"""The command line, the report, and what becomes of a folder's files from one run to the next."""

import io
import os
import runpy
import shutil
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import simstudy as ss
from simstudy.cli.main import main
from simstudy.report.folder import grid_files
from tests.report import studies
from tests.report.reading import texts

QUICK = ["reps=20", "backend=serial", "factors.n=[20,80]", "factors.df=[3]"]


@pytest.fixture
def started(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    assert main(["new", "random"]) == 0
    return Path("results/random")


def made(folder):
    files = [*folder.glob("plots/**/*.*"), *folder.glob("tables/*"), *folder.glob("*.html")]
    return {path.relative_to(folder).as_posix() for path in files}


def test_a_new_study_runs_and_draws_only_its_headline(started, capsys):
    assert main(["run", "random.yaml", *QUICK]) == 0
    assert "winsorised(share=0.2)" in capsys.readouterr().out
    figure, table = (
        {f"plots/gain.{x}" for x in ("py", "png", "pdf")} | {"plots/data/gain.nc"},
        {f"tables/main.{x}" for x in ("tex", "md", "csv")},
    )
    assert made(started) == figure | table
    assert main(["new", "random"]) == 1
    assert "exists already" in capsys.readouterr().err


def test_runs_that_draw_nothing_import_nothing_to_draw_with(started):
    code = """
import sys
import simstudy.api.running
assert "jinja2" not in sys.modules  # later xarray imports Dask, which imports it
from simstudy.cli.main import main
assert main(["run", "random.yaml", "profile=smoke"]) == 0
assert not {"matplotlib", "distributed"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
    assert Path("results/random-smoke/summary.nc").exists()
    assert made(Path("results/random-smoke")) == set()


@pytest.mark.parametrize(
    "override", ["estimators.winsorised=null", "estimators.winsorised.sweep.share=[0.3]"]
)
def test_an_override_may_remove_what_a_request_names(started, capsys, override):
    where = "tables.main.where={n:[20,320]}"
    assert main(["run", "random.yaml", *QUICK, override, where]) == 0
    said = capsys.readouterr()
    assert "unknown level of n: '320'" in said.err and "could not draw" not in said.err
    assert "mean" in said.out and any(name.endswith(".png") for name in made(started))


@pytest.mark.parametrize("nothing", ["false", "[]"])
def test_figures_can_be_turned_off(started, nothing):
    assert main(["run", "random.yaml", *QUICK, f"figures={nothing}"]) == 0
    assert main(["report", str(started)]) == 0
    assert "report.html" in made(started) and not (started / "plots").exists()


def test_edits_survive_and_the_rest_goes_with_its_results(tmp_path, capsys):
    figures = {"kept": {"kind": "lollipop"}, "automatic": False}
    study = studies.two_parameters(figures=figures)
    studies.run(study, reps=10, out=tmp_path).report()
    script, before = tmp_path / "plots/kept.py", made(tmp_path)
    studies.run(study, reps=10, out=tmp_path)
    assert made(tmp_path) == before and "report.html" in before

    script.write_text(edited := script.read_text(encoding="utf-8") + "# mine\n", encoding="utf-8")
    results = studies.run(study, reps=20, out=tmp_path)
    assert made(tmp_path) == {"plots/kept.py", "plots/data/kept.nc"}
    assert xr.load_dataset(tmp_path / "plots/data/kept.nc").n_ok.item() == 20

    results.report()
    assert "this run's is plots/kept.new.py" in capsys.readouterr().err
    assert made(tmp_path) >= {"plots/kept.new.py", "plots/kept.new.png"}
    results.report(figures={"automatic": False})
    assert {name for name in made(tmp_path) if name.startswith("plots/k")} == {"plots/kept.py"}
    assert script.read_text(encoding="utf-8") == edited


def test_an_edited_script_keeps_its_grid_when_the_request_changes(tmp_path):
    def report(reps, **request):
        results = studies.run(studies.two_parameters(), reps=reps, out=tmp_path)
        results.report(figures={"mine": request, "automatic": False}, tables=False)
        return results

    report(5, kind="lollipop")
    script = tmp_path / "plots/mine.py"
    script.write_text(script.read_text("utf-8").replace("bias", "rmse").partition("fig.savefig")[0], "utf-8")
    results = report(10, kind="sweep", x="cap")
    with plt.rc_context():
        ax = runpy.run_path(str(script))["ax"]
    assert ax.lines[0].get_xdata().tolist() == [results.best().rmse.item()]
    assert "data/mine.2.nc" in (tmp_path / "plots/mine.new.py").read_text("utf-8")


def test_a_folder_of_the_first_release_keeps_its_edits_and_their_grids(tmp_path, capsys):
    shutil.copytree(Path(__file__).with_name("first_release"), tmp_path, dirs_exist_ok=True)
    for script in tmp_path.glob("plots/*.txt"):
        script.rename(script.with_suffix(""))
    edited = [*tmp_path.glob("plots/*.py"), tmp_path / "tables/main.md"]
    for path in edited:
        path.write_bytes(path.read_bytes() + b"# mine\n")
    results = studies.run(studies.bootstrap(), reps=15, out=tmp_path)
    assert all(path.read_bytes().endswith(b"# mine\n") for path in edited)
    assert not (tmp_path / "tables/main.csv").exists() and not list(tmp_path.glob("*.new.*"))
    assert "reps: 15" in (tmp_path / "config.yaml").read_text("utf-8")

    with plt.rc_context():
        best, zipped = (runpy.run_path(str(tmp_path / f"plots/{name}.py")) for name in ("best", "zipped"))
    where = {"n": 10, "law": "lognormal"}
    np.testing.assert_array_equal(best["points"].value, results.best().bias.sel(where).values.ravel())
    fits = results.to_frame(variant="wald", **where)
    np.testing.assert_allclose(zipped["points"].lower[:15], fits.lower - 1)


def test_a_ledger_that_a_kill_cut_short_loses_only_that_line(tmp_path, capsys):
    studies.run(studies.lone(), reps=5, out=tmp_path)
    with (tmp_path / "store/generated").open("ab") as ledger:
        ledger.write(b'\n["file", "summary.csv", "0a1')
    for reps in (6, 7):
        studies.run(studies.lone(), reps=reps, out=tmp_path)
    assert not list(tmp_path.glob("*.new.*"))


def test_the_summarys_csv_has_every_digit_and_keeps_text_as_text(tmp_path):
    laws = ['a,"b"', "=1+1", "two\nlines"]
    estimators = {"mean": studies.wald, "trimmed": ss.sweep(studies.trimming, cap=[1e-7, np.inf])}
    study = ss.Study(lambda rng, law, flag: studies.heavy(rng), {"law": laws, "flag": [True]}, 1, estimators)
    expected = studies.run(study, reps=5, out=tmp_path).summary().to_dataframe().reset_index()
    written = pd.read_csv(tmp_path / "summary.csv", dtype=str, keep_default_na=False)
    expected["law"] = expected.law.replace({"=1+1": "'=1+1"})
    written = written[expected.columns].replace("", "nan").astype(expected.dtypes)
    pd.testing.assert_frame_equal(written, expected, check_exact=True)


def test_a_very_long_summarys_csv_has_14_digits_but_exact_levels(monkeypatch):
    monkeypatch.setattr(grid_files, "_MOST_EXACT_ROWS", 2)
    monkeypatch.setattr(grid_files, "_ROWS_AT_ONCE", 3)
    factors = {"law": ["nan %s", "nanmean"], "h": [1 / 3, 1e-7]}
    study = ss.Study(lambda rng, law, h: studies.heavy(rng), factors, 1, {"mean": studies.wald})
    summary = studies.run(study, reps=5).summary()
    text = io.BytesIO(grid_files.summary_csv(summary))
    written = pd.read_csv(text, converters={"h": float})
    expected = summary.to_dataframe().reset_index()
    assert written.h.tolist() == expected.h.tolist()
    pd.testing.assert_frame_equal(written[expected.columns], expected, rtol=1e-13, atol=0, check_dtype=False)


def test_old_results_cannot_report_into_a_newer_runs_folder(tmp_path):
    old = studies.run(studies.lone(), reps=5, out=tmp_path)
    studies.run(studies.lone(), reps=6, out=tmp_path)
    with pytest.raises(ss.StudyError, match="holds another run"):
        old.report()


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    def failing(data):
        if data[0] > 2:
            raise ValueError("<script>broke</script>")
        return data.mean()

    said = " ".join(studies.AWKWARD)
    claim = {"value": 0.3, "measure": "mse", "variant": "$x", "where": {"n": 10}, "reps": 50, "source": said}
    study = studies.sizes(
        estimators={"$x": studies.wald, "<script>": failing},
        published=[claim],
        title=said,
        about={"aims": said},
        figures={"one": {"kind": "failures", "title": '"><script>'}, "automatic": False},
    )
    folder = tmp_path_factory.mktemp("run")
    studies.run(study, out=folder)
    assert main(["report", str(folder)]) == 0
    return folder / "report.html"


def check_page(text):
    page = Page(text)
    assert not {tag for tag, _ in page.tags} & {"script", "link", "iframe"}
    links = [attrs[key] for _, attrs in page.tags for key in ("src", "href") if key in attrs]
    assert {link[:5] for link in links if link[0] != "#"} == {"data:"}
    wanted = [
        "Aims",
        "Estimands",
        "Methods",
        "replicated",
        "<script>broke</script>",
        "ss.replay(study",
        "python 3",
    ]
    assert [part for part in [" ".join(studies.AWKWARD), *wanted] if part not in page.text] == []


def test_the_report_is_one_offline_file_of_text(report):
    check_page(report.read_text(encoding="utf-8"))


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_opens_in_chromium(report, tmp_path):
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking"]
    flags += ["disable-component-update", "disable-sync", f"user-data-dir={tmp_path}", "dump-dom"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = ["chromium", *(f"--{flag}" for flag in flags), report.as_uri()]
    check_page(subprocess.run(command, check=True, capture_output=True, encoding="utf-8", timeout=120).stdout)


def test_the_report_has_the_runs_notes_but_no_path_or_password(tmp_path):
    files, urls = ["/home/ann/a/x.csv", "/home/ann/b/x.csv"], ["pg://ann:s3cret@db/x", "pg://ann:s3cret@db/y"]
    fits = {"e": ss.sweep(lambda data, url: data + len(url), url=urls)}
    study = ss.Study(lambda rng, file: rng.normal(), {"file": files}, 0, fits, title="On /home/ann/data")
    results = studies.run(study, reps=3)
    results.manifest.provenance["notes"] = ["e does not repeat its fits <b>."]
    figures = {"one": {"title": f"From {files[0]}", "best": False}, "automatic": False}
    tables = {"one": {"measures": ["mse", "chosen"]}, "two": {"rows": "variant"}}
    text = results.report(tmp_path, figures=figures, tables=tables).read_text("utf-8")
    assert "e does not repeat its fits <b>." in Page(text).text and "x.csv (2)" in text
    drawn = texts(results.plot(**figures["one"]))
    assert [secret for secret in ("home/ann", "s3cret", str(tmp_path)) if secret in text + drawn] == []


def test_a_notebook_shows_the_table_and_the_failures():
    page = Page(studies.awkward()._repr_html_())
    assert "script" not in {tag for tag, _ in page.tags}
    assert all(part in page.text for part in ("6 variants", "coverage", "1 of 180 fits failed"))
