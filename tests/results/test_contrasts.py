import numpy as np
import pandas as pd
import pytest

import simstudy as ss
from simstudy.results.contrasts.paired import CellKey
from tests.framework.support import estimates, gamma_study, run
from tests.results.repeated import claimed_over_actual, repeated


def se(x):
    return np.std(x, ddof=1) / len(x) ** 0.5


@pytest.fixture(scope="module")
def results():
    return run(gamma_study(), 200)


@pytest.fixture(scope="module")
def many():
    # The spread of 300 simulations is itself uncertain by 4%.
    return repeated("contaminated", 300, 500)


def test_a_comparison_equals_its_plain_formula(results):
    found = results.compare("capped", "mean").sel(n=20, shape=1, estimand="theta")
    assert found.variant_a == results.best().variant.sel(n=20, shape=1, estimator="capped").item()
    a, b = ((estimates(results, n=20, shape=1, variant=x) - 1) ** 2 for x in (found.variant_a.item(), "mean"))
    ratio = a.mean() / b.mean()
    np.testing.assert_allclose(
        [found.difference, found.difference_mcse, found.ratio, found.ratio_mcse],
        [(a - b).mean(), se(a - b), ratio, ratio * se(a / a.mean() - b / b.mean())],
    )
    cells = [[CellKey((0, 0), variant, "theta")] for variant in (found.variant_a.item(), "mean")]
    assert results.difference_errors("mse", *cells) == pytest.approx([se(a - b)])
    assert (results.compare("mean", "mean").difference_mcse == 0).all()


def test_levels_of_a_factor_are_independent_and_the_rest_is_matched(results):
    summary, found = results.summary(), results.compare({"n": 20}, {"n": 100}, "bias")
    assert found.difference.dims == ("shape", "variant", "estimand")
    np.testing.assert_allclose(found.difference, summary.bias.sel(n=20) - summary.bias.sel(n=100))
    np.testing.assert_allclose(found.difference_mcse, np.hypot(*summary.bias_mcse))
    by_tuning = results.compare({"q": 0.9}, {"q": 0.99}, shape=4).sel(variant="capped")
    assert by_tuning.ratio.equals(
        results.compare("capped(q=0.9)", "capped(q=0.99)", shape=4).ratio.assign_coords(variant="capped")
    )
    against_baseline = results.compare("mean", {"variant": "mean", "n": 100})
    assert (against_baseline.ratio.sel(n=100) == 1).all() and (against_baseline.ratio.sel(n=20) > 3).all()


@pytest.mark.parametrize(
    "measure",
    ["mse", "empirical_se", "median_bias", "median_abs_error", "se_ratio", "miss_above", "adjusted_power"],
)
def test_paired_errors_are_the_spread_over_repeated_simulations(many, measure):
    null = {"delta": 0} if measure == "adjusted_power" else None
    found = many.compare("a", "b", measure, null_scenario=null, delta=2.5)
    assert claimed_over_actual(found, "difference") == pytest.approx(1, abs=0.15)
    assert claimed_over_actual(found, "value_a") == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("a", "b", "measure", "message"),
    [
        ("maen", "capped", "mse", "Did you mean 'mean'"),
        ("mean", "capped", "mes", "Did you mean 'mse'"),
        ({"n": [20, 100]}, "mean", "mse", "one level of n"),
        ({"n": 30}, "mean", "mse", "unknown level of n"),
        (3, "mean", "mse", "a dict of levels"),
        ("mean", "capped", "efficiency", "needs a reference"),
        ("mean", "capped", "adjusted_power", "needs null_scenario"),
    ],
)
def test_a_bad_comparison_is_named(results, a, b, measure, message):
    with pytest.raises(ss.StudyError, match=message):
        results.compare(a, b, measure)


def test_a_sweep_without_a_truth_has_no_best_to_compare():
    with pytest.raises(ss.StudyError, match=r"name a variant, such as capped\(q=0.9\)"):
        run(gamma_study(truth=None)).compare("capped", "mean", "mean_estimate")


@pytest.mark.parametrize("with_p", [False, True])
def test_adjusted_power_is_the_power_at_the_nulls_quantile(with_p):
    results = repeated("t5", 1, 400, with_p=with_p)
    frame = results.to_frame(variant="a").eval("t = abs(estimate / se)")
    critical = np.sort(frame.t[frame.delta == 0])[-21]
    found = results.summary(null_scenario={"delta": 0}).sel(variant="a").squeeze()
    assert found.adjusted_power.values == pytest.approx([0.05, (frame.t[frame.delta > 0] > critical).mean()])
    assert found.adjusted_power_mcse[0] == 0 and found.rejection_rate[0] > 0.1


def test_adjusted_power_has_the_right_size_where_p_values_tie():
    p = {0: [0.1] * 10 + [0.9] * 90, 1: [0.1] * 60 + [0.9] * 40}
    frame = pd.concat(pd.DataFrame({"p": p[delta], "rep": range(100), "delta": delta}) for delta in p)
    summary = ss.from_frame(frame, estimate=None, p="p", factors="delta").summary(null_scenario={"delta": 0})
    assert summary.adjusted_power.values.ravel() == pytest.approx([0.05, 0.3])


def test_an_absent_null_scenario_is_named_before_any_fit():
    factors = [{"n": [20], "shape": [1, 4]}, {"n": [100], "shape": [4]}]
    with pytest.raises(ss.StudyError, match="needs the null scenario n=100, shape=1, which is absent"):
        run(gamma_study(factors=factors, null_scenario={"shape": 1}))
    with pytest.raises(ss.StudyError, match="null scenario is absent: unknown level of shape: 0"):
        run(gamma_study()).summary(null_scenario={"shape": 0})


@pytest.mark.parametrize("dropped", [0, 2])
def test_effects_are_sequential_sums_of_squares(dropped):
    grids = [{"n": [n], "shape": [shape]} for n in (5, 20, 50) for shape in (1, 2, 4)][dropped:]
    results = run(gamma_study(factors=grids), 30)
    cells = results.summary().mse.to_dataframe().dropna(subset="mse").reset_index()
    columns, y = [np.ones((len(cells), 1))], cells.mse.to_numpy()
    left = [y.var() * len(y)]
    for term in ("n", "shape", "variant", "n:shape", "n:variant", "shape:variant"):
        columns.append(pd.get_dummies(cells.groupby(term.split(":")).ngroup(), dtype=float))
        design = np.hstack(columns)
        left.append(((y - design @ np.linalg.lstsq(design, y)[0]) ** 2).sum())
    expected = np.array([*-np.diff(left), left[-1], left[0]]) / left[0]
    np.testing.assert_allclose(results.effects("mse", best=False).share, expected, atol=1e-8)


def test_a_factor_without_effect_explains_only_noise(many):
    table = many.effects("bias")
    # Each share is a chi-square with 299 degrees of freedom, whose relative error is 8%.
    for term in ("simulation", "simulation:method"):
        assert table.share[term] / table.noise[term] == pytest.approx(1, abs=0.25)
    assert table.noise["simulation"] > 5 * table.noise["simulation:method"]  # the methods share their data


def test_a_long_table_of_pure_tests_has_them_side_by_side_and_the_truest_size_in_bold():
    def draw(rng, n, d):
        return rng.uniform() / (1 + d)

    tests = {"exact": lambda p: ss.Estimate(p=p), "liberal": lambda p: ss.Estimate(p=p / 4)}
    study = ss.Study(draw, {"n": range(11), "d": [0, 2]}, estimators=tests, null_scenario={"d": 0})
    results = ss.run(study, 200, backend="serial")
    assert results.table().row_count == 22 and "Left out" not in str(results.table())
    table = results.table("rejection_rate", where={"n": 0}, columns="estimator", bold="best")
    assert [[entry.is_bold for entry in column.entries] for column in table.values] == [[1, 0], [0, 1]]
