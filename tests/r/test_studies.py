"""R functions as a study's estimators, steps and DGP."""

import functools
import os
import pickle
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.stats

import simstudy as ss
from tests.framework.support import IS_WINDOWS, assert_same, estimates, run

CODE = """
rm(list = ls()); closeAllConnections()
population <- rexp(50)

draw <- function(n, slope = -2, spread = sqrt(n) / 3) {
  x <- sample(population, n, replace = TRUE)
  data.frame(x = x, y = 1 + slope * x + spread * rnorm(n))
}
model <- function(data) lm(y ~ x, data)
from_model <- function(data, model) list(value = coef(model), ci = confint(model))
slope <- function(data) {
  row <- summary(model(data))$coefficients["x", ]
  list(value = row[1], se = row[2], p = row[4], df = nrow(data) - 2)
}
bootstrap <- function(data, n.boot, lambda = 0) mean(sample(data, n.boot, replace = TRUE)) / (1 + lambda)
noise <- function(data) runif(1)
returning <- function(data, code) eval(parse(text = code))
draw_many <- function(size, n) list(x = matrix(rnorm(size * n), size), w = runif(size))
row_means <- function(data) list(value = rowMeans(data$x) + data$w, se = data$w)
shrunk <- function(data, k) mean(data$x) / k

with_dots <- function(data, nu = 3, ...) mean(data)
strict <- function(data) { options(warn = 2); 0 }
some_fail <- function(data) { stopifnot(data$w < 0.9); list(w = data$w, k = 2) }
only_w <- function(data) { stopifnot(data$w < 0.9); data$w }
faulty <- function(data, fault) {
  if (data[1] < 0.25) switch(fault,
    error = inner(), warning = warning("singular fit"), missing = return(NA),
    quit = quit(status = 3), hang = repeat {}, busy = for (i in 1:2e6) sqrt(i), sleep = Sys.sleep(0.1))
  data[1]
}
inner <- function() stop("no convergence")
hang_and_say <- function(data) { cat(Sys.getpid(), "\\n", file = "pid"); repeat {} }
"""


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("r") / "my methods é.R"
    path.write_text(CODE)
    return path


@pytest.fixture(scope="module")
def r(file):
    """Described together, so that R starts once."""
    names = [line.split()[0] for line in CODE.splitlines() if " <- function" in line]
    return {name: ss.r(file, name) for name in names}


def uniform_study(fit, truth=0.5, **more):
    return ss.Study(lambda rng: rng.uniform(size=5), truth=truth, estimators={"fit": fit}, **more)


def test_an_r_estimator_agrees_with_scipy_on_an_r_dgp(r):
    def in_python(data):
        line = scipy.stats.linregress(data.x, data.y)
        return ss.Estimate(line.slope, se=line.stderr, p=line.pvalue, df=len(data) - 2)

    study = ss.Study(r["draw"], {"n": [12]}, lambda slope: slope, {"r": r["slope"], "python": in_python})
    frame = run(study, 30).to_frame()
    theirs, ours = (
        frame[frame.variant == name][["estimate", "se", "p", "lower"]] for name in ("r", "python")
    )
    np.testing.assert_allclose(theirs, ours, rtol=1e-9)
    assert (frame.truth == -2).all() and frame.estimate.round(6).nunique() == 30


def test_r_works_out_a_default_that_depends_on_a_factor(r):
    data = ss.replay(ss.Study(r["draw"], {"n": [3600]}, 0, {"a": len}), rep=0).data
    assert np.std(data.y + 2 * data.x) == pytest.approx(20, rel=4 / np.sqrt(2 * 3600))


def test_a_step_hands_an_r_model_on_and_names_are_matched_with_the_truth(r):
    def study(truth):
        return ss.Study(r["draw"], {"n": [9]}, truth, {"lm": r["from_model"]}, steps={"model": r["model"]})

    by_name = run(study({"x": -2, "(Intercept)": 1}), 5).to_frame().sort_values(["estimand", "rep"])
    as_vector = run(study({"b": pd.Series({"x": -2, "(Intercept)": 1})}), 5).to_frame()
    data = ss.replay(study(None), rep=4, n=9).data
    line = scipy.stats.linregress(data.x, data.y)
    expected = [line.slope, line.slope - scipy.stats.t.ppf(0.975, 7) * line.stderr]
    for frame, name in ((by_name, "x"), (as_vector, "b[0]")):
        np.testing.assert_allclose(frame[frame.estimand == name][["estimate", "lower"]].iloc[4], expected)


@pytest.mark.parametrize(
    ("code", "truth", "expected"),
    [
        ("c(value = 1, se = 2)", 0, {"estimate": [1], "se": [2]}),
        ("list(p = 0.25)", None, {"p": [0.25]}),
        ("list(p = 0.25)", {"p": 0.5}, {"estimate": [0.25]}),
        ("list(value = 0.5, p = 0.25)", {"p": 0.5}, {"estimate": [0.5], "p": [0.25]}),
        ("list(a = c(x = 1), b = list(value = 2, ci = c(1, 3)))", {"a": 0, "b": 0}, {"estimate": [1, 2]}),
        ("c(b = 2, a = 1)", {"a": 0, "b": 0}, {"estimate": [1, 2]}),
        ("list(value = 1:2, ci = rbind('2.5%' = 0:1, '97.5%' = 4:5))", [0, 0], {"lower": [0, 1]}),
        ("list(value = 1:2, ci = cbind(lower = 0:1, upper = 4:5))", [0, 0], {"lower": [0, 1]}),
        ("list(value = 1, ci = list(upper = 3, lower = 0))", 0, {"lower": [0], "upper": [3]}),
        ("list(value = 1, ci = structure(c(0, 3), conf.level = c(usual = 0.9)))", 0, {"lower": [0]}),
        ("list(value = 1, info = c(steps = 7))", 0, {"info_steps": [7]}),
    ],
)
def test_the_forms_of_a_return(r, code, truth, expected):
    results = run(uniform_study(functools.partial(r["returning"], code=code), truth), 1)
    frame = results.to_frame()
    assert {name: frame[name].tolist() for name in expected} == expected
    assert ("90%" in str(results.table())) == ("conf.level" in code)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("t.test(data)", "R object of class htest"),
        ("list(value = 1, SE = 2)", "Did you mean 'se'"),
        ("'one'", "must be a number"),
    ],
)
def test_a_return_that_means_nothing_stops_the_run(r, code, said):
    with pytest.raises(ss.StudyError, match=said):
        run(uniform_study(functools.partial(r["returning"], code=code)), 2)


def test_every_backend_gives_the_same_bits_and_each_fit_has_its_own_stream(r):
    def wrapped(data):
        return r["noise"](data) - r["noise"](data)

    bootstrap = ss.sweep(r["bootstrap"], **{"n.boot": [20], "lambda": [0, 1]})
    estimators = {"bootstrap": bootstrap, "noise": r["noise"], "again": r["noise"], "wrapped": wrapped}
    study = ss.Study(lambda rng, n: rng.normal(size=n), {"n": [5, 9]}, 0, estimators)
    serial = run(study, 40)
    for backend in ("joblib", "dask"):
        assert_same(serial, run(study, 40, backend=backend, workers=1))
    frame = serial.to_frame()
    assert frame[~frame.variant.str.startswith("boot")].estimate.nunique() == 3 * 80
    assert ss.replay(study, "noise", rep=7, n=9).returned == estimates(serial, variant="noise", n=9)[7]
    plain, halved = (estimates(serial, variant=f"bootstrap(n.boot=20, lambda={k})") for k in (0, 1))
    np.testing.assert_array_equal(plain, 2 * halved)


def test_vectorised_and_batched_r_functions(r):
    estimators = {
        "r": ss.vectorized(r["row_means"]),
        "python": lambda data: data["x"].mean() + data["w"],
        "batched": ss.sweep(ss.batched(r["shrunk"]), k=[1, 2]),
    }
    results = run(ss.Study(ss.vectorized(r["draw_many"]), {"n": [1, 6]}, 0.5, estimators), 37)
    ours, weights = estimates(results, variant="python"), results.to_frame(variant="r").se
    np.testing.assert_allclose(estimates(results, variant="r"), ours)
    np.testing.assert_allclose(estimates(results, variant="batched(k=2)"), (ours - weights) / 2)


@pytest.mark.parametrize(("name", "use"), [("only_w", lambda x: x), ("some_fail", lambda x: x["w"])])
def test_a_vectorised_step_in_r_fails_only_its_bad_rows(r, name, use):
    estimators = {"plain": lambda data, step: use(step), "w": lambda data: data["w"]}
    steps = {"step": ss.vectorized(r[name])}
    results = run(ss.Study(ss.vectorized(r["draw_many"]), {"n": [2]}, 0.5, estimators, steps=steps), 40)
    weights = estimates(results, variant="w")
    np.testing.assert_array_equal(
        estimates(results, variant="plain"), np.where(weights < 0.9, weights, np.nan)
    )
    assert (weights >= 0.9).any()


def test_r_does_not_match_an_argument_by_its_first_letters(r):
    assert r["with_dots"](np.ones(2), d=7) == 1
    with pytest.raises(ss.StudyError, match="would take n for the argument nu"):
        r["with_dots"](np.ones(2), n=7)


def test_one_calls_options_do_not_reach_the_next(r):
    r["faulty"](np.ones(1), fault="none")
    r["strict"](0)
    with pytest.warns(UserWarning, match="singular fit"):
        assert r["faulty"](np.zeros(1), fault="warning") == 0


def faulty_run(r, fault, **settings):
    results = run(uniform_study(functools.partial(r["faulty"], fault=fault)), 6, **settings)
    is_hit = estimates(run(uniform_study(lambda data: data[0]), 6)) < 0.25
    assert 0 < is_hit[:-1].sum() < 3
    return results, results.to_frame(), is_hit


@pytest.mark.parametrize(
    ("fault", "status", "said"),
    [
        ("error", "error", "RError: no convergence"),
        ("quit", "error", "status 3"),
        ("missing", "nonfinite", ""),
    ],
)
def test_a_fault_in_r_fails_that_fit_alone(r, fault, status, said):
    _, frame, is_hit = faulty_run(r, fault)
    assert frame.status.tolist() == np.where(is_hit, status, "ok").tolist()
    assert all(said in str(message) for message in frame.message[is_hit])


def test_an_error_shows_the_line_in_r(r):
    with pytest.raises(Exception, match="no convergence") as caught:
        r["faulty"](np.zeros(1), fault="error")
    line = CODE.splitlines().index('inner <- function() stop("no convergence")') + 1
    assert caught.value.__notes__[-1].endswith(f".R:{line}") and "faulty(data" in caught.value.__notes__[0]


def test_warnings_and_cpu_time_count_as_pythons_do(r):
    results, _, is_hit = faulty_run(r, "warning")
    assert results.summary().n_warned.item() == is_hit.sum()
    busy, asleep = (faulty_run(r, fault)[1].seconds[is_hit].min() for fault in ("busy", "sleep"))
    assert busy > 0.01 and (asleep < 0.05 or IS_WINDOWS)  # whose seconds are wall time


def test_a_hung_fit_in_r_times_out(r):
    _, frame, is_hit = faulty_run(r, "hang", backend="joblib", workers=1, timeout=0.5)
    assert frame.status.tolist() == np.where(is_hit, "timeout", "ok").tolist()


def test_a_hung_r_ends_with_a_killed_python(file, tmp_path):
    script = f"import simstudy as ss; ss.r({str(file)!a}, 'hang_and_say')(1)"
    python = subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}
    )
    while not ((tmp_path / "pid").exists() and (tmp_path / "pid").read_text()):
        assert python.poll() is None
        time.sleep(0.05)
    hung = psutil.Process(int((tmp_path / "pid").read_text()))
    python.kill()
    python.wait()
    try:
        for _ in range(400):
            if hung.status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.05)
        hung.kill()
    except psutil.NoSuchProcess:
        return
    pytest.fail("R is still running")


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("fitt <- function(data) 1", "unknown function in .*'fit'. Did you mean 'fitt'"),
        ("library(absentpkg)", "does not load in R: .*absentpkg"),
        ("fit <- function(data) helper()\nhelper <- function() absentpkg::f()", "R package absentpkg"),
        ("fit <- function(data) { library(absentpkg); 1 }", "R package absentpkg"),
        ("fit <- function(data) {\n1 +* 2 }", r"(?s)does not load in R: .*methods.R:2"),
        ("quit(status = 2)", "R quit with status 2 while it loaded"),
        ("fit <- function(data, bandwidth) 1", "needs a value for 'bandwidth'"),
    ],
)
def test_what_is_missing_is_named_before_any_work(tmp_path, code, said):
    (tmp_path / "methods.R").write_text(code)
    with pytest.raises(ss.StudyError, match=said):
        uniform_study(ss.r(tmp_path / "methods.R", "fit"))


def test_a_missing_file_or_r_is_named(tmp_path, monkeypatch):
    (tmp_path / "methods.R").write_text("fit <- function(data) 1")
    with pytest.raises(ss.StudyError, match=r"Did you mean 'methods\.R'"):
        ss.r(tmp_path / "method.R", "fit")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ss.StudyError, match="Rscript is not on the PATH"):
        ss.r(tmp_path / "methods.R", "fit")


def test_a_file_as_windows_saves_it_and_an_optional_package(tmp_path):
    code = '# Größe\nfit <- function(data) if (requireNamespace("absent", quietly = TRUE)) absent::f() else 7'
    for encoding in ("utf-8-sig", "cp1252"):
        (file := tmp_path / f"{encoding}.R").write_bytes(code.replace("\n", "\r\n").encode(encoding))
        assert ss.r(file, "fit")(0) == 7


def test_a_scripts_stopwatch_and_messages_are_no_dependencies(tmp_path):
    (tmp_path / "timed.R").write_text(
        """start <- Sys.time(); x <- 1; options <- x; weights <- Sys.getpid()
        fit <- function(data) { start <- 2; if (data > 1) stop("see absent::f"); c(weights = start) }"""
    )
    assert pickle.loads(pickle.dumps(ss.r(tmp_path / "timed.R", "fit")))(0) == 2


def test_a_script_finds_its_own_path_and_keeps_its_kind_of_generator(tmp_path):
    (tmp_path / "own.R").write_text(
        """RNGkind("L'Ecuyer-CMRG"); name <- basename(sys.frame(1)$ofile)
        draw <- function() list(name, RNGkind()[1], runif(1))"""
    )
    draw = ss.r(tmp_path / "own.R", "draw")
    first, again, other = (draw(np.random.default_rng(seed)) for seed in (1, 1, 2))
    assert first[:2] == ("own.R", "L'Ecuyer-CMRG") and first == again != other
