"""A table of exact binomial coverages, from its entry to the verdicts, the tables and the report."""

import math
import re

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import stats

import simstudy as ss
from simstudy.measures.builtin import MEASURES
from simstudy.report.tables.entries import plain_powers, rounded
from simstudy.results.checks.agreement import FALSE_ALARM_RATE, Simulated, z_from_exact, z_limit
from tests.report import studies
from tests.report.reading import texts

FACTORS = {"n": [10, 30, 100], "p": [0.01, 0.5]}
Z = stats.norm.ppf(0.975)


@ss.vectorized
def draw(rng, size, n, p):
    return rng.binomial(n, p, size)


@ss.vectorized
def wald(x, n):
    return ss.Estimate(x / n, se=np.sqrt(x * (n - x) / n**3))


@ss.vectorized
def agresti_coull(x, n):
    centre = (x + Z**2 / 2) / (n + Z**2)
    reach = Z * np.sqrt(centre * (1 - centre) / (n + Z**2))
    return ss.Estimate(centre, ci=(centre - reach, centre + reach))


def exact_coverage(n, p, added):
    x, size = np.arange(n + 1), n + 2 * added
    centre = (x + added) / size
    return stats.binom.pmf(x, n, p)[abs(centre - p) <= Z * np.sqrt(centre * (1 - centre) / size)].sum()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The file has one misprint."""
    lines = ["Exact coverage (%)", "n,p,Wald,Agresti–Coull"]
    for n in FACTORS["n"]:
        for p in FACTORS["p"]:
            own = 85 if (n, p) == (30, 0.5) else 100 * exact_coverage(n, p, 0)
            lines.append(f"{n},{p},{own:.1f},{100 * exact_coverage(n, p, Z**2 / 2):.1f}")
    file = tmp_path_factory.mktemp("paper") / "table.csv"
    file.write_text("\n".join(lines), "utf-8")
    published = [{"table": file, "measure": "coverage", "reps": "exact"}]
    return ss.Study(
        draw, FACTORS, lambda p: p, {"Wald": wald, "Agresti-Coull": agresti_coull}, published=published
    )


@pytest.fixture(scope="module")
def results(study, tmp_path_factory):
    yield ss.load(studies.run(study, 4000, out=tmp_path_factory.mktemp("run")).folder)
    plt.close("all")


def test_exact_values_replicate_once_the_run_is_large_enough(study, results):
    assert [x.verdict for x in results.verdicts] == ["replicated"] * 6 + ["differs"] + ["replicated"] * 5
    small = studies.run(study, 200).verdicts
    assert {x.verdict for x in small} == {"inconclusive", "differs"} and "needs 1,000" in small[0].note


def test_a_single_exact_value_is_taken_as_it_stands():
    def verdict(value, **keys):
        claim = {"value": value, "measure": "bias", "variant": "mean", "source": "Theory", **keys}
        study = ss.Study(lambda rng: rng.normal(0.2), {}, 0, {"mean": float}, published=[claim])
        return studies.run(study, 1000).verdicts[0]

    right = verdict(0.2, reps=math.inf)
    assert right.verdict == "replicated" and right.z == pytest.approx((right.ours - 0.2) / right.mcse)
    assert verdict(0, reps="exact").verdict == "differs"
    assert verdict(0, reps="exact", decimals=0).verdict == "replicated"
    assert "reps: exact" in verdict(0.2, reps=10**9).note
    with pytest.raises(ss.StudyError, match=r"lacks reps.*exact"):
        verdict(0.2)


@pytest.mark.parametrize("cells", [1, 200])
@pytest.mark.parametrize("reps", [100, 1000, 30_000])
def test_the_false_alarm_rate_against_exact_shares(cells, reps):
    counts = np.arange(reps + 1)
    for share in (0.99951, 0.9985, 0.99, 0.9504, 0.5, 0.0004):
        z = z_from_exact(MEASURES["coverage"], Simulated(counts / reps, 0, reps), round(share, 3), 0.001)
        chance = stats.binom.pmf(counts, reps, share)[np.abs(z) > z_limit(cells)].sum()
        assert cells * chance < 1.15 * FALSE_ALARM_RATE


def test_the_false_alarm_rate_against_exact_mses():
    ours = stats.chi2.ppf((np.arange(20_000) + 0.5) / 20_000, 1000) / 1000
    z = z_from_exact(MEASURES["mse"], Simulated(ours, ours * (2 / 1000) ** 0.5, 1000), 1)
    assert np.mean(np.abs(z) > z_limit(1, 1000)) == pytest.approx(FALSE_ALARM_RATE, rel=0.15)


def test_a_table_marks_the_published_value_that_differs_or_leaves_them_all_out(results):
    keys = {"columns": "estimator", "scale": 100, "bold": "best"}
    table = results.table("coverage", **keys)
    assert re.findall(r"\S+≠", str(table)) == ["85.0≠"] and "≠ The published" in table.footer
    assert "<mark>85.0≠</mark>" in table.to_html() and r"\neq" in table.to_latex()
    assert "published" not in str(results.table("coverage", published=False, **keys))
    assert "published" not in texts(results.plot("coverage", published=False))


def test_methods_without_intervals_at_the_level_are_named(results):
    note = "There is no coverage at 90% for Agresti-Coull, which gave only 95% limits."
    assert note in results.table("coverage", columns="estimator", level=0.9).footer
    assert note in texts(results.plot("coverage", level=0.9))
    with pytest.raises(ss.StudyError, match=note):
        results.table("coverage", where={"estimator": "Agresti-Coull"}, level=0.9)
    assert "There is no" not in results.table("coverage").footer + results.table("bias", level=0.9).footer


def test_the_report_starts_with_the_verdict_and_defines_what_it_shows(results):
    tables = {"automatic": False, "main": {"measures": ["interval_width", "rmse"]}}
    text = results.report(figures=False, tables=tables).read_text("utf-8")
    assert re.search(
        'class="verdict fails">[^<]*1 differs.*<nav>.*85.0≠</mark>.*id="design"', text, re.DOTALL
    )
    defined = re.findall("<dt>(.*?)</dt>", text[text.index("<h3>Performance") : text.index('id="tables"')])
    assert defined == ["RMSE", "coverage", "interval width"]
    assert all(measure.meaning for measure in MEASURES.values())


def test_a_coverage_figure_shows_the_misprint_and_flattens_no_panel(results):
    figure = results.plot("coverage", x="n", panels="p")
    marked = [x.get_ydata() for x in figure.axes[1].lines if x.get_markerfacecolor() == "yellow"]
    assert [y for y in np.concatenate(marked) if np.isfinite(y)] == [0.85]
    assert figure.axes[0].get_ylim()[0] < 0.1 and figure.axes[1].get_ylim()[0] > 0.8
    assert "nominal band" in texts(figure)
    assert "nominal band" not in texts(results.plot("coverage", x="n", where={"p": 0.01}))


def test_a_zip_plot_says_which_cells_it_shows(results):
    assert "4 of 12 cells: all the methods, where one of them has the lowest" in texts(results.plot("zip"))


def test_a_note_names_the_estimators_that_a_fixed_parameter_belongs_to():
    estimators = {"wald": studies.wald, "percentile": ss.sweep(studies.percentile, resamples=[20])}
    results = studies.run(studies.sizes(n=[10], estimators=estimators), 5)
    assert "n = 10; for percentile, resamples = 20." in texts(results.plot("zip", best=False))


def test_adjusted_power_has_a_figure_and_a_definition_and_is_a_percentage(tmp_path):
    factors = {"n": [20], "shift": [0, 0.5]}
    study = ss.Study(studies.shifted, factors, estimators={"z": studies.z_test}, null_scenario={"shift": 0})
    results = studies.run(study, out=tmp_path)
    assert "<dt>size-adjusted power</dt>" in results.report().read_text("utf-8")
    assert (tmp_path / "plots/adjusted_power-by-shift.png").exists()
    assert "size-adjusted power (%)" in results.table("adjusted_power", scale=100).flat_names()


def test_a_tie_is_rounded_alike_at_every_scale():
    for count in range(1, 2000, 2):
        share, wanted = count / 2000, (count + 1) // 2
        assert rounded(share, digits=3).value == f"{wanted / 1000:.3f}"
        assert rounded(-100 * share, digits=1).value == f"{-wanted / 10:.1f}"


def test_a_column_keeps_to_one_notation():
    def column(values, errors):
        powers = plain_powers(np.array(values), np.array(errors))
        return [str(rounded(*both, powers=powers)) for both in zip(values, errors, strict=True)]

    assert column([3e-5, 0, 2e-5], [8.1e-5, 1.3e-4, 0]) == [
        "0.000030 ± 0.000081",
        "0.00000 ± 0.00013",
        "0.00002",
    ]
    assert column([3e-5, 2e-6], [8.1e-5, 1e-6]) == ["(3.0 ± 8.1)e-5", "(2.0 ± 1.0)e-6"]
