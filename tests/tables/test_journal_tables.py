"""Digits, scales, layouts, bold type, losses and marks, each against plain NumPy."""

import csv
import io
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import simstudy as ss
from tests.framework.support import gamma_study, run


def rows_of(table):
    return list(csv.DictReader(io.StringIO(table.to_csv())))


@pytest.fixture(scope="module")
def results():
    claim = {"value": 0.951, "measure": "coverage", "variant": "mean", "reps": 100, "source": "A paper"}
    published = [claim | {"where": {"n": 20, "shape": shape}} for shape in (1, 4)]
    return run(gamma_study(published=published), 100)


def test_digits_scale_and_errors(results):
    cell = results.summary().sel(n=20, shape=4, variant="mean").squeeze()
    coverage, error, bias = (100 * cell.coverage.item(), 100 * cell.coverage_mcse.item(), cell.bias.item())
    keys = {"where": {"n": 20, "shape": 4, "variant": "mean"}, "scale": {"coverage": 100}}
    keys |= {"measures": ["coverage", "bias"], "digits": {"coverage": 1, "bias": 4}}
    (row,) = rows_of(results.table(**keys))
    assert (row["coverage (%)"], row["published"], row["bias"]) == (f"{coverage:.1f}", "95.1", f"{bias:.4f}")
    table = results.table(**keys, errors="parentheses")
    for text in (str(table), table.to_markdown(), table.to_html(), table.to_latex().replace("\\ (", " (")):
        assert f"{coverage:.1f} ({error:.1f})" in text and "±" not in text
    text = " ".join(str(results.table(**keys, errors="none")).split())
    assert "±" not in text and f"at most {error:.2g} for coverage" in text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"digits": -1}, "whole number"),
        ({"digits": {"biass": 1}}, "Did you mean 'bias'"),
        ({"scale": "100"}, "must be a number"),
        ({"errors": "brackets"}, "parentheses"),
        ({"bold": True}, "bold must be best"),
        ({"bold": {"mse": "least"}}, "lower, higher"),
        ({"rows": "measure", "columns": "measure"}, "placed twice"),
    ],
)
def test_bad_keys_are_refused(results, keys, message):
    with pytest.raises(ss.StudyError, match=message):
        results.table("mse", **keys)


def test_the_measures_can_stand_anywhere(results):
    summary = results.summary().sel(shape=4).squeeze()
    keys = {"measures": ["bias", "mse"], "digits": 5, "errors": "none", "where": {"shape": 4}}
    labels, variants = {"bias": "bias", "mse": "MSE"}, summary.variant.values.tolist()

    def value(name, n, variant):
        return f"{summary[name].sel(n=n, variant=variant).item():.5f}"

    for order, cells in (
        (["n", "measure"], [(n, name) for n in (20, 100) for name in labels]),
        (["measure", "n"], [(n, name) for name in labels for n in (20, 100)]),
    ):
        assert rows_of(results.table(**keys, rows=order, columns="variant")) == [
            {"n": str(n), "measure": labels[name]}
            | {variant: value(name, n, variant) for variant in variants}
            for n, name in cells
        ]
    row = rows_of(results.table(**keys, columns=["measure", "variant"]))[0]
    wanted = [
        (f"{labels[name]}: {variant}", value(name, 20, variant)) for name in labels for variant in variants
    ]
    assert list(row.items()) == [("n", "20"), *wanted]


def bold_in(table, column):
    return [row["estimator"] for row in rows_of(table) if row[f"{column} marks"].startswith("best")]


def test_bold_marks_the_best_and_those_that_a_paired_test_cannot_tell_from_it():
    noise, other = np.random.default_rng(0).normal(size=(2, 400))
    noise, other = noise - noise.mean(), other / other.std() * noise.std()
    columns = {"best": noise, "twin": 1.01 * noise, "other": 1.04 * other, "far": 2 * other}
    results = ss.from_frame(pd.DataFrame(columns), estimate=list(columns), rep=None, truth=0)
    excess = {name: x**2 - noise**2 for name, x in columns.items() if name != "best"}
    z = {name: x.mean() / (x.std(ddof=1) / 20) for name, x in excess.items()}
    assert z["twin"] > 10 and 0 < z["other"] < 2  # unpaired, the twin would be the nearer
    assert bold_in(results.table("mse", bold="best"), "MSE") == ["best", "other"]
    only_best = results.table("mse", bold="best", ties=False)
    assert bold_in(only_best, "MSE") == ["best"] and "cannot tell" not in only_best.footer
    assert bold_in(results.table("mse", bold={"mse": "higher"}), "MSE") == ["far"]
    # Biases of opposite signs are equally good, although their difference is certain.
    columns = {"up": noise + 0.3, "down": noise - 0.31, "higher": noise + 0.31}
    results = ss.from_frame(pd.DataFrame(columns), estimate=list(columns), rep=None, truth=0)
    table = results.table("bias", bold="best")
    assert bold_in(table, "bias") == ["up", "down"]
    assert (table.to_html().count("<b>"), table.to_markdown().count("**"), str(table).count("*")) == (2, 4, 3)


def test_of_several_losses_only_the_one_to_be_made_small_is_bold_unasked(capsys):
    losses = {
        "error": lambda estimate, truth: abs(estimate - truth),
        "hits": lambda estimate, truth: -estimate,
    }
    estimators = {"near": lambda x: 0.1, "far": lambda x: ss.Estimate(2.0, info={"steps": 3})}
    study = ss.Study(lambda rng: 0, truth=0, estimators=estimators, losses=losses, best_by="error")
    results = run(study)
    table = results.table(["error", "hits"], bold="best")
    assert bold_in(table, "error") == ["near"] and "hits marks" not in rows_of(table)[0]
    assert "hits has no bold type" in capsys.readouterr().err
    assert bold_in(results.table(["error", "hits"], bold={"hits": "higher"}), "hits") == ["near"]
    assert "near" not in str(results.table("info_steps"))


def test_under_the_null_the_best_rejection_rate_is_the_nearest_to_the_level():
    p = (np.arange(1000) + 0.5) / 1000
    frame = pd.DataFrame(
        {"delta": np.repeat([0, 1], 1000), "exact": [*p, *p / 4], "liberal": [*p / 2, *p / 8]}
    )
    results = ss.from_frame(
        frame, estimate=None, p=["exact", "liberal"], rep=None, factors="delta", truth=lambda delta: delta
    )
    assert bold_in(results.table("rejection_rate", bold="best"), "rejection rate") == ["exact", "liberal"]


def test_latex_never_parts_a_measure_from_its_published_value(tmp_path):
    levels = list(range(3, 12))
    published = [
        {"value": 0.1, "measure": name, "variant": "mean", "where": {"n": n}, "reps": 9, "source": "x"}
        for n in levels
        for name in ("bias", "mse", "coverage")
    ]
    results = run(gamma_study(factors={"n": levels, "shape": [1]}, published=published), 30)
    measures, body = ["bias", "empirical_se", "mse", "coverage"], ""
    for columns in (["n"], ["measure", "n"]):
        for digits in (None, 9):
            latex = results.table(measures, columns=columns, digits=digits, bold="best").to_latex()
            headers = re.findall(r"^estimator & (.*)", latex, re.MULTILINE)
            assert len(headers) > 2 and latex.count("& published") == 27
            assert not any(header.startswith("published") for header in headers)
            body += latex + "\\clearpage\n"
    if shutil.which("pdflatex"):
        assert "\\dagger" in body and "\\boldmath" in body
        preamble = "\\documentclass{article}\\usepackage{booktabs,graphicx}\\begin{document}\n"
        (tmp_path / "t.tex").write_text(preamble + body + "\\end{document}", encoding="utf-8")
        command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "t"]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)


def shrinkage(entries, **more):
    """The loss is lowest at the factor 0.5, and the MSE at the largest factor."""
    return ss.Study(
        lambda rng: 1 + rng.normal(size=entries) / 100,
        truth=np.ones(entries),
        estimators={"shrunk": ss.sweep(lambda data, by: by * data, by=np.arange(1, 10) / 10)},
        losses={"test": lambda estimates, truths: 10 + ((estimates - 0.5) ** 2).sum()},
        **more,
    )


def test_losses_lead_under_their_own_names_and_each_tuning_in_a_row_shows():
    results = run(shrinkage(1, measures={"top": lambda estimate: estimate.mean() + 1}), 30)
    (row,) = rows_of(table := results.table())
    assert list(row)[1] == "test" and float(row["test"]) == pytest.approx(10, abs=0.001)
    assert (row["chosen for test"], row["chosen"], row["chosen marks"]) == ("by=0.5", "by=0.9", "†")
    assert float(row["bias"]) == pytest.approx(-0.1, abs=0.01) and float(row["top"]) == pytest.approx(
        1.9, abs=0.01
    )
    assert "lowest mean test" in table.footer and "largest by" in table.footer
    assert {"chosen for test", "chosen"} <= {*rows_of(results.table(["test", "mse"]))[0]}
    (row,) = rows_of(results.table(["test", "bias"], by="test"))
    assert float(row["bias"]) == pytest.approx(-0.5, abs=0.01) and not any("chosen" in name for name in row)
    (row,) = rows_of(results.table("mean_estimate", columns="estimand"))
    assert (row["theta[0]: chosen"], row["test: chosen"]) == ("by=0.9", "by=0.5")


def test_a_loss_among_the_measures_does_not_move_the_others_from_their_estimand():
    losses = {"one": lambda estimates, truths: 1.0, "two": lambda estimates, truths: 2.0}
    results = run(ss.Study(lambda rng: 3.0, truth=0, estimators={"x": float}, losses=losses), 3)
    for estimands, wanted in (("one", ["1"]), (["theta", "one"], ["3", "1"])):
        rows = rows_of(results.table(["rmse", "two"], where={"estimand": estimands}))
        assert [list(row.values())[-2:] for row in rows] == [[value, "2"] for value in wanted]


def test_beside_losses_many_estimands_get_a_table_of_their_own(tmp_path):
    results = run(shrinkage(5), 5)
    assert [list(row) for row in rows_of(results.table())] == [["variant", "test", "test MCSE", "chosen"]]
    results.report(tmp_path, figures=False)
    assert pd.read_csv(tmp_path / "tables/estimands.csv").estimand.tolist() == [
        f"theta[{i}]" for i in range(5)
    ]


def test_wild_values_are_marked_counted_and_not_bold():
    estimates = np.random.default_rng(0).normal(size=200)
    frame = pd.DataFrame({"calm": estimates, "wild": [1e4, -2e4, *estimates[2:]]})
    results = ss.from_frame(frame, estimate=["calm", "wild"], rep=None, truth=0)
    table = results.table(["mse", "median_abs_error"], bold={"median_abs_error": "none"})
    assert [row["MSE marks"] for row in rows_of(table)] == [
        "best",
        "‡",
    ] and "at most 2 in a cell" in table.footer
    assert "median absolute error marks" not in rows_of(table)[0]


def test_a_scenario_table_has_a_row_a_scenario_with_its_published_values():
    design = pd.DataFrame({"n": [30, 10, 20], "shape": [1.5, 2.5, 1.5]})
    claim = {
        "value": 0.251,
        "measure": "mse",
        "variant": "mean",
        "where": {"n": 10},
        "reps": 60,
        "source": "x",
    }
    results = run(gamma_study(factors=design, published=[claim]), 60)
    rows = rows_of(results.table("mse", where={"estimator": "mean"}))
    assert [(row["n"], row["shape"], row["published"]) for row in rows] == [
        ("10", "2.5", "0.251"),
        ("20", "1.5", ""),
        ("30", "1.5", ""),
    ]
    assert float(rows[0]["MSE"]) == pytest.approx(results.summary().mse.values[1, 0, 0], abs=0.001)
    assert len(bold_in(results.table("mse", bold="best"), "MSE")) >= 3


def test_cells_that_a_race_stopped_are_marked_and_never_bold():
    estimators = {"shifted": ss.sweep(lambda data, by: data + by, by=[-3, 0, 3])}
    results = run(ss.Study(lambda rng: rng.normal(), truth=0, estimators=estimators), 200, race=True)
    table = results.table(["mse", "n_ok"], rows="by", bold={"mse": "higher"})
    rows = rows_of(table)
    assert [row["MSE marks"] for row in rows] == ["§", "", "§"] and int(rows[0]["usable"]) < 200
    assert "A race stopped" in table.footer and "up to 200" in table.footer and not table.is_partial


def test_a_steps_alternatives_are_a_dimension_of_tables_and_of_published_ones(tmp_path):
    (tmp_path / "table.csv").write_text("centre,shrunk,shrunk(by=0.5)\nmean,0.050,0.050\nmedian,0.07,0.07\n")
    single = {"value": 0.05, "measure": "mse", "variant": "shrunk", "reps": 400, "source": "x"}
    study = ss.Study(
        lambda rng: rng.normal(size=5),
        truth=0,
        steps={"centre": {"mean": lambda data: data.mean(), "median": lambda data: np.median(data)}},
        estimators={"shrunk": ss.sweep(lambda data, centre, by: by * centre, by=[0.5, 1])},
        published=[{"table": tmp_path / "table.csv", "measure": "mse", "reps": 400}, single],
    )
    results = run(study, 400)
    assert [verdict.verdict for verdict in results.verdicts] == [*["replicated"] * 4, "ambiguous"]
    rows = rows_of(results.table(["mse", "chosen"], bold="best"))
    assert [(row["centre"], row["chosen"], row["published"]) for row in rows] == [
        ("mean", "by=0.5", "0.050"),
        ("median", "by=0.5", "0.07"),
    ]
    assert [row["MSE marks"] for row in rows] == ["best", ""]
    (row,) = rows_of(results.table("mse", columns="centre"))
    assert float(row["centre = median: MSE"]) == pytest.approx(results.best().mse.values[1, 0], abs=0.001)
