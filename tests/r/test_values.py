"""Values on their way to R and back. R itself says what it has been given."""

import dataclasses
import random
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
import scipy.stats

import simstudy as ss
from simstudy.study.functions.copies import private_copy

CODE = """
made <- function(code) eval(parse(text = code))
is_like <- function(value, code) identical(value, made(code))
same <- function(value) value
"""


@pytest.fixture(scope="module")
def in_r(tmp_path_factory):
    file = tmp_path_factory.mktemp("r") / "values.R"
    file.write_text(CODE)
    return {name: ss.r(file, name) for name in ("made", "is_like", "same")}


@dataclasses.dataclass
class Sample:
    y: np.ndarray
    label: str


@pytest.mark.parametrize(
    ("value", "code"),
    [
        (None, "NULL"),
        (100, "100"),
        (True, "TRUE"),
        ('é "; quit()', """'\\u00e9 "; quit()'"""),
        ([1, 2.5], "c(1, 2.5)"),
        (["a", "b"], "c('a', 'b')"),
        ([[1, 2], "a"], "list(c(1, 2), 'a')"),
        (np.arange(6).reshape(2, 3), "rbind(0:2, 3:5)"),
        (np.arange(12.0).reshape(2, 3, 2)[:, ::2], "array(c(0, 6, 4, 10, 1, 7, 5, 11), c(2, 2, 2))"),
        (np.array([2**40, 1]), "c(2^40, 1)"),
        (np.array([-(2**31), 1]), "c(-2^31, 1)"),
        (np.array([0.5], "f4"), "0.5"),
        (np.array([]), "numeric()"),
        (np.array([True, False]), "c(TRUE, FALSE)"),
        (np.ma.array([1, 2], mask=[False, True]), "c(1L, NA)"),
        (np.ma.array([1.0, 2.0], mask=[False, True]), "c(1, NaN)"),
        (np.array([1j, 2]), "c(1i, 2)"),
        (np.array(["2020-01-02"], "M8[D]"), "as.Date('2020-01-02')"),
        ((np.ones(2), 3), "list(c(1, 1), 3)"),
        ({"x": 1, "inner": {"y": "a"}}, "list(x = 1, inner = list(y = 'a'))"),
        (namedtuple("Pair", "x y")(1, 2), "list(x = 1, y = 2)"),
        (Sample(np.zeros(2), "a"), "list(y = c(0, 0), label = 'a')"),
        (pd.Series({"a": 1.0, "b": 2.0}), "c(a = 1, b = 2)"),
        (pd.Series([1.0, 2.0], index=[7, 3]), "c(1, 2)"),
        (pd.Categorical(["b", None], ["b", "a"], ordered=True), "ordered(c('b', NA), c('b', 'a'))"),
        (
            pd.DataFrame(
                {
                    "x": [0.5, 1.5],
                    "count": pd.array([1, None], "Int64"),
                    "flag": pd.array([None, True], "boolean"),
                    "text": ["u", None],
                    "arm": pd.Categorical([2, 1]),
                    "time": pd.to_datetime(["2020-01-01 01:00"] * 2).tz_localize("Europe/Paris"),
                },
                index=[5, 2],
            ),
            "data.frame(x = c(.5, 1.5), count = c(1L, NA), flag = c(NA, TRUE), text = c('u', NA),"
            "arm = factor(2:1), time = as.POSIXct('2020-01-01', tz = 'UTC'))",
        ),
    ],
)
def test_r_gets_its_own_form_of_a_value(in_r, value, code):
    assert in_r["is_like"](value, code)


@pytest.mark.parametrize(
    "code",
    [
        "c(a = 1, b = NA)",
        "c(a = 1)",
        "c(TRUE, NA)",
        "c(1L, NA)",
        "c('a', NA)",
        "c(1, NA, NaN)",
        "cbind(one = 1, x = 1:3)",
        "table(c(1, 1, 2))",
        "ts(1:4, start = 2000)",
        "as.Date('2020-01-01') + 0:1",
        "factor(c('b', NA, 'a'), c('b', 'a', 'c'))",
        "local({f <- factor(1:3); contrasts(f) <- contr.sum(3); f})",
        "list(1, x = 2)",
        "list(a = NULL, b = list())",
        "iris",
        "mtcars",
        "iris[c(3, 1), ]",
        "iris[0, ]",
        "airquality",
        "data.frame(day = as.Date('2020-01-01') + 0:1, flag = c(NA, TRUE))",
        "local({d <- data.frame(x = 1:2); d$y <- cbind(c(2, 3)); d})",
        "local({d <- data.frame(x = 1:2); d$m <- diag(2); d})",
        "structure(data.frame(x = 1), class = c('tbl_df', 'data.frame'))",
        "t.test(1:5)",
    ],
)
def test_a_value_of_r_returns_to_it_unchanged(in_r, code):
    assert in_r["is_like"](private_copy(in_r["made"](code)), code)


def test_python_gets_its_own_form_of_a_value(in_r):
    made = in_r["made"]
    np.testing.assert_array_equal(made("matrix(1:6, 2)"), [[1, 3, 5], [2, 4, 6]])
    assert made("list(a = 1, b = list('x', TRUE))") == {"a": 1, "b": ("x", True)}
    assert type(made("c(a = 1, b = 2)").mean()) is np.float64
    with np.errstate(all="raise"):
        assert np.isnan(made("c(1, NA)") + 1).tolist() == [False, True]
    expected = pd.DataFrame({"x": [1, 2], "g": pd.Categorical(["v", None], ["v", "u"])})
    pd.testing.assert_frame_equal(made("data.frame(x = 1:2, g = factor(c('v', NA), c('v', 'u')))"), expected)


def test_a_value_that_python_has_changed_returns_changed(in_r):
    vector, frame = in_r["made"]("c(a = 1, b = 2)"), in_r["made"]("data.frame(x = c(1, 2), y = NA)")
    vector[0], frame["x"] = 5, [3.0, 4.0]
    assert in_r["is_like"](vector, "c(5, 2)")
    assert in_r["is_like"](frame, "data.frame(x = c(3, 4), y = NaN)")


def test_random_arrays_come_back_to_the_bit(in_r):
    rng = np.random.default_rng(0)
    for _ in range(50):
        shape = tuple(rng.integers(2, 40, size=rng.integers(1, 4)))
        array = rng.standard_cauchy(shape).astype(rng.choice(["f8", "i8", "?"])).T
        np.testing.assert_array_equal(in_r["same"](array), array, strict=True)


@pytest.mark.parametrize("value", [scipy.stats.norm(), {1, 2}, np.array([len, 1]), np.zeros(2, "m8[s]")])
def test_a_value_that_r_has_no_form_for_is_refused(in_r, value):
    with pytest.raises(ss.StudyError, match="R cannot be given"):
        in_r["same"](value)


def test_r_is_seeded_by_a_generator_or_else_by_pythons_global_one(in_r, monkeypatch):
    draws = [in_r["made"](np.random.default_rng(seed), "runif(2000)") for seed in (1, 1, 2)]
    assert (draws[0] == draws[1]).all() and not np.isin(draws[0], draws[2]).any()
    assert scipy.stats.kstest(draws[0], "uniform").pvalue > 0.001
    monkeypatch.setattr(random, "randbytes", lambda size: random.Random(0).randbytes(size))
    assert in_r["made"]("runif(1)") == in_r["made"]("runif(1)")
