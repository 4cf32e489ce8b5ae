"""Edits to R code are seen, and only what they touch is computed again."""

import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import simstudy as ss
from tests.framework.support import estimates, run

METHODS = """
source("helpers.R")
SHIFT <- 1
table <- read.csv("table.csv")
first <- function(data) shifted(data[1])
second <- function(data, k = 2) describe(structure(data[2] * k, class = "own")) + table$value
describe <- function(x) UseMethod("describe")
describe.own <- function(x) unclass(x)
"""
CONFIG = """
dgp: {r: code/methods.R, function: draw, args: {scale: 2}}
factors: {n: [4]}
truth: 0
steps:
  centre: {r: code/methods.R, function: first}
estimators:
  swept: {r: code/methods.R, function: second, sweep: {k: [1, 3]}}
  user: {r: code/methods.R, function: user}
reps: 3
backend: serial
out: null
"""


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (code := tmp_path / "code").mkdir()
    (code / "methods.R").write_text(METHODS)
    (code / "helpers.R").write_text("shifted <- function(x) x + SHIFT\n")
    (code / "table.csv").write_text("value\n10\n")
    monkeypatch.chdir(code)
    return code


def study_of(*names):
    return ss.Study(
        lambda rng: rng.uniform(size=2), truth=0, estimators={x: ss.r("methods.R", x) for x in names}
    )


def test_each_edit_recomputes_the_functions_that_it_touches(folder, capsys):
    study = study_of("first", "second")

    def rerun():
        results = run(study, 4, out="out")
        said = [line for line in capsys.readouterr().err.splitlines() if line.startswith("Recomputing")]
        return said, np.array([estimates(results, variant=name) for name in ("first", "second")])

    _, before = rerun()
    for path, old, new, said, moved in [
        ("methods.R", "SHIFT <- 1", "# A comment\nSHIFT   = 1\nunused <- function() 1", [], [0, 0]),
        ("helpers.R", "x + SHIFT", "x + 2 * SHIFT", ["first: shifted in methods.R changed."], [1, 0]),
        ("methods.R", "SHIFT   = 1", "SHIFT = 3", ["first: SHIFT in methods.R changed."], [4, 0]),
        ("table.csv", "10", "12", ["second: table in methods.R changed."], [0, 2]),
        (
            "methods.R",
            "unclass(x)",
            "unclass(x) - 1",
            ["first, second: describe.own in methods.R changed."],
            [0, -1],
        ),
    ]:
        edit(path, old, new)
        reasons, after = rerun()
        assert reasons == [f"Recomputing {reason}" for reason in said]
        np.testing.assert_allclose(after - before, np.tile(moved, (4, 1)).T, atol=1e-12)
        before = after
    edit("methods.R", "k = 2", "k = 3")
    with pytest.raises(ss.StudyError, match="arguments of second"):
        rerun()


def test_a_file_that_a_fit_reads_is_watched(folder, capsys):
    Path("methods.R").write_text(
        """kept <- NULL
        first <- function(data) { if (is.null(kept)) kept <<- read.csv("table.csv"); kept$value }"""
    )
    study = study_of("first")
    assert (estimates(run(study, 2, out="out")) == 10).all()
    edit("table.csv", "10", "11")
    assert (estimates(run(study, 2, out="out")) == 11).all()
    assert "table.csv" in capsys.readouterr().err


@pytest.mark.parametrize(
    "code",
    [
        "k <- 1; attach(list(kk = k)); first <- function(data) kk",
        "k <- 1; ok <- Sys.setenv(K = k); first <- function(data) as.numeric(Sys.getenv('K'))",
        "e <- attach(NULL); e$g <- function() k; k <- 1; first <- function(data) g()",
        "w.a <- function(x) 1; first <- function(x) { w <- function(x) UseMethod('w'); w(x) }",
    ],
)
def test_what_a_function_reaches_by_a_detour_counts(folder, code):
    def parts(text):
        Path("methods.R").write_text(text)
        return ss.r("methods.R", "first").description.parts

    assert parts(code) != parts(code.replace("1;", "22;"))


def test_a_new_version_of_a_package_is_seen(folder, monkeypatch, capsys):
    def install(version, value):
        Path("own/R").mkdir(parents=True, exist_ok=True)
        Path("own/DESCRIPTION").write_text(f"Package: own\nVersion: {version}\nRepository: test\n")
        Path("own/NAMESPACE").write_text("export(value)\n")
        Path("own/R/own.R").write_text(f"value <- function() {value}\n")
        command = [shutil.which("R"), "CMD", "INSTALL", "--no-test-load", "--no-byte-compile", "--no-docs"]
        subprocess.run([*command, "-l", "library", "own"], check=True, capture_output=True)

    Path("library").mkdir()
    monkeypatch.setenv("R_LIBS", str(folder / "library"))
    Path("methods.R").write_text("first <- function(data) own::value()\nsecond <- function(data) 0")
    install("1.0", 1)
    study = study_of("first", "second")
    run(study, 2, out="out")
    install("1.1", 2)
    results = run(study, 2, out="out")
    assert "Recomputing first: library R package own (1.0 to 1.1) changed." in capsys.readouterr().err
    assert (estimates(results, variant="first") == 2).all()
    assert results.manifest.provenance["versions"]["R package own"] == "1.1"


def test_a_worker_runs_the_files_as_the_driver_loaded_them(folder, monkeypatch):
    sent = pickle.dumps([ss.r("methods.R", name) for name in ("first", "second")])
    monkeypatch.chdir(folder.parent)
    shutil.rmtree(folder)
    assert [function(np.array([5.0, 1.0])) for function in pickle.loads(sent)] == [6, 12]


def test_a_file_that_loads_differently_in_a_worker_stops_the_run(folder):
    Path("methods.R").write_text("offset <- Sys.getpid()\nfirst <- function(data) offset")
    with pytest.raises(ss.StudyError, match="another value of offset"):
        run(study_of("first"), 2, backend="joblib", workers=1)


def test_a_config_finds_its_r_files_from_any_folder(folder, monkeypatch):
    more = "draw <- function(n, scale) rep(n * scale, 2)\nuser <- function(data, centre) centre\n"
    Path("methods.R").write_text(METHODS + more)
    (folder.parent / "study.yaml").write_text(CONFIG)
    (elsewhere := folder.parent / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    assert ss.run_config("../study.yaml").summary().mean_estimate.squeeze().values.tolist() == [18, 34, 9]
    Path("table.csv").write_text("value\n0\n")
    edit(folder / "methods.R", "SHIFT <- 1", "SHIFT <- 1.0")
    with pytest.raises(ss.StudyError, match=r"table\.csv could mean"):
        ss.run_config("../study.yaml")
