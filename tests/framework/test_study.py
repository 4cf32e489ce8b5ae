import functools

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import simstudy as ss
from tests.framework.support import capped, draw, estimates, gamma_study, mean, run, uniform_study


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"factors": {"n": [5], "shap": [1]}}, "'shap'. Did you mean 'shape'"),
        ({"factors": {"n": [5]}}, "needs a value for 'shape'"),
        ({"factors": {"n": [], "shape": [1]}}, "factors.n is empty"),
        ({"factors": []}, "empty list"),
        ({"factors": {"n": ["20"], "shape": [1]}}, "text '20' where a number"),
        ({"factors": {"n": "20,50", "shape": [1]}}, "where a number"),
        ({"factors": {"n": [1, 1.0], "shape": [1]}}, "value 1 2 times"),
        ({"factors": {"n": [5], "shape": [stats.norm()]}}, "needs a name"),
        ({"factors": {"method": [5]}}, "xarray takes"),
        ({"factors": {"$x": [5]}}, "starts with a letter"),
        ({"factors": {"mse": [5]}}, "uses that name"),
        ({"factors": {"n": range(1000), "shape": range(1000)}}, "exceed the limit of 100,000"),
        ({"factors": [{"n": [5], "shape": [1]}, {"n": [6]}]}, "lacks the factor 'shape'"),
        ({"estimators": {}}, "estimators is empty"),
        ({"estimators": {"a": 3}}, "must be a function"),
        ({"estimators": {"a": capped}}, "needs a value for 'q'"),
        ({"estimators": {"a": ss.sweep(capped, qq=[1])}}, "Did you mean 'q'"),
        ({"estimators": {"a": ss.sweep(capped, q=[])}}, "sweep.q is empty"),
        ({"estimators": {"a": ss.sweep(lambda x, n: 0, n=[1])}}, "also a factor"),
        ({"estimators": {"a": ss.sweep(capped, q=ss.by("n", {20: [1]}))}}, "no values for n=100"),
        ({"reference": "maen"}, "Did you mean 'mean'"),
        ({"truth": lambda shap: 1}, "Did you mean 'shape'"),
        ({"truth": "1.5"}, "not the text"),
        ({"published": [{"value": 1}]}, "lacks measure"),
        ({"theory": {"t": ss.Theory(lambda: 1, variant="maen")}}, "Did you mean 'mean'"),
        ({"losses": {"l": lambda estimates: 1}}, r"function of \(estimates, truths\)"),
    ],
)
def test_a_bad_study_is_refused_with_its_cause(changes, message):
    with pytest.raises(ss.StudyError, match=message):
        gamma_study(**changes)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reps": 0}, "at least 1"),
        ({"reps": "100"}, "not the text"),
        ({"reps": 10**12}, "exceed the limit"),
        ({"seed": -1}, "seed"),
        ({"backend": "jobilb"}, "Did you mean 'joblib'"),
        ({"timeout": 1}, "serial backend cannot"),
        ({"shard": "0/4", "out": "x"}, "counting from 1"),
        ({"shard": "1/4"}, "needs out"),
        ({"target_mcse": {"coverag": 0.1}}, "Did you mean 'coverage'"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ss.StudyError, match=message):
        run(gamma_study(), **settings)


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (np.zeros(3), r"shape \(3,\), but \(\) is expected"),
        ((1.0, 0.1), "ss.Estimate"),
        (None, "NoneType"),
        ("1.5", "the text"),
        (1j, "complex"),
        ({}, "no estimand"),
        ({"thetta": 1.0}, "Did you mean 'theta'"),
        (ss.Estimate(1.0, se=-1.0), "negative"),
        (ss.Estimate(1.0, ci=(2, 0)), "lower limit is above"),
        (ss.Estimate(1.0, ci=(0, 2), level=95), "level"),
        (ss.Estimate(p=7.0), "p-value"),
        (ss.Estimate(se=1.0), "no value"),
        (ss.Estimate(1.0, info={"note": "text"}), "the text"),
    ],
)
def test_a_malformed_return_stops_the_run(returned, message):
    with pytest.raises(ss.StudyError, match=f"estimator 'odd'.*{message}"):
        run(uniform_study({"odd": lambda data: returned}))


def test_one_number_is_not_spread_over_a_vector():
    with pytest.raises(ss.StudyError, match=r"\(2,\) is expected"):
        run(uniform_study({"odd": lambda data: 1.0}, truth=[1, 2]))


def test_limits_are_read_by_coefficient_and_a_square_array_is_ambiguous():
    def study(ci):
        return uniform_study({"a": lambda data: ss.Estimate([1, 5], ci=ci)}, truth=[1, 5])

    for ci in (([0, 4], [2, 7]), pd.DataFrame([[0, 2], [4, 7]])):
        assert run(study(ci)).summary().interval_width.values.tolist() == [[2, 3]]
    for ci in (np.array([[0, 2], [4, 7]]), [(0, 2), (4, 7)]):
        with pytest.raises(ss.StudyError, match=r"give ci=\(lower, upper\)"):
            run(study(ci))


def test_arguments_bind_by_name_and_defaults_are_never_filled():
    def fit(data, n, shape=-1):
        return {"n": n, "shape": shape}

    def truth(n, scale):
        return {"n": n, "shape": scale}

    dgp = functools.partial(lambda rng, n, shape, scale: None, scale=7)
    summary = (
        run(gamma_study(dgp=dgp, estimators={"a": fit}, truth=truth))
        .summary()
        .sel(n=20, shape=4, variant="a")
    )
    assert summary.mean_estimate.values.tolist() == [20, -1]
    assert summary.truth.values.tolist() == [20, 7]


def test_named_mixed_and_noisy_levels_survive_netcdf(tmp_path):
    def dgp(rng, law, h, flag, prior):
        return law.rvs(size=4, random_state=rng)

    factors = {
        "law": {"normal": stats.norm(), "β̂ <t3>": stats.t(3)},
        "h": [0.1 + 0.2, "cv", None, ""],
        "flag": [True, False],
        "prior": np.linspace(0.1, 0.7, 7),
    }
    results = run(ss.Study(dgp, factors, 0, {"mean": np.mean}), 3, seed=2**100, out=tmp_path)
    stored = xr.load_dataset(tmp_path / "summary.nc")
    xr.testing.assert_equal(stored, results.summary())
    assert (
        stored.n_ok.sel(law="β̂ <t3>", h=["0.3", "cv", "None"], flag=True, prior=0.3).values.ravel().tolist()
        == [3] * 3
    )


def test_holes_of_the_design_the_sweep_and_the_estimands():
    study = ss.Study(
        draw,
        factors=[{"n": [5], "shape": [1]}, {"n": [9], "shape": [1, 2]}],
        truth={"a": 0, "b": [0, 0]},
        estimators={
            "both": lambda data: {"a": 1, "b": data[:2]},
            "one": ss.sweep(lambda data, k: {"a": k}, k=ss.by("n", {5: [1]}, default=[1, 2])),
        },
    )
    results = run(study, 4)
    summary = results.summary()
    assert summary.estimand.values.tolist() == ["a", "b[0]", "b[1]"]
    assert summary.n_ok.sel(n=5, shape=1).values.tolist() == [[4, 4, 4], [4, 0, 0], [0, 0, 0]]
    assert summary.mse.sel(n=5, shape=2).isnull().all()
    assert summary.n_failed.sum() == summary.n_missing.sum() == 0
    assert results.summary("one").mse.sel(n=9, shape=2, estimand="a").values.tolist() == [1, 4]
    assert len(results.to_frame()) == summary.n_ok.sum()
    assert not results.partial


def test_the_truth_may_depend_on_the_data():
    results = run(uniform_study({"a": lambda data: 2 * data[0]}, truth=lambda data: data[0]))
    assert results.summary().relative_bias.item() == pytest.approx(1)


def test_a_pure_test_needs_no_truth():
    summary = run(uniform_study({"test": lambda data: ss.Estimate(p=data[0])}, truth=None), 4000).summary()
    assert summary.n_ok.item() == 4000
    assert summary.rejection_rate.item() == pytest.approx(0.05, abs=3 * (0.05 * 0.95 / 4000) ** 0.5)
    assert np.isnan(summary.mse.item())


def test_info_is_averaged_over_failed_fits_too():
    def fit(data):
        return ss.Estimate(data[0] if data[0] < 0.5 else np.nan, info={"boundary": data[0] >= 0.5})

    summary = run(uniform_study({"a": fit}), 50).summary()
    assert 0 < summary.info_boundary.item() == summary.n_failed.item() / 50


@pytest.mark.parametrize("style", ["arrays", "list", "raises"])
def test_a_batched_sweep_equals_the_plain_one_and_a_point_fails_alone(style):
    def single(data, k):
        if k == 2 and data[0] > 0.5:
            raise ValueError("too big")
        return ss.Estimate(data[k], se=data[0])

    def all_points(data, k):
        if style == "arrays":
            return ss.Estimate(
                np.where((k == 2) & (data[0] > 0.5), np.nan, data[k]), se=np.full(len(k), data[0])
            )
        if style == "raises":
            return [single(data, point) for point in k]
        return [ValueError("too big") if point == 2 and data[0] > 0.5 else single(data, point) for point in k]

    plain, shared = (
        run(uniform_study({"a": ss.sweep(fit, k=[1, 2, 3])})).summary()
        for fit in (single, ss.batched(all_points))
    )
    assert plain.n_failed.values.ravel().astype(bool).tolist() == [False, True, False]
    xr.testing.assert_equal(*(grid[["mse", "coverage", "n_failed"]] for grid in (plain, shared)))


def test_a_reused_buffer_is_copied():
    buffer = np.zeros(2)

    def fit(data):
        buffer[:] = data[:2]
        return buffer

    results = run(uniform_study({"buffer": fit, "fresh": lambda data: data[:2]}, truth=[0, 0]))
    np.testing.assert_array_equal(estimates(results, variant="buffer"), estimates(results, variant="fresh"))


def test_curves_and_losses_match_their_formulas():
    at = np.array([0, 0.2, 0.5, 1.0])
    study = uniform_study(
        {
            "line": lambda data: {"g": lambda x: data[0] * x + data[1]},
            "other": lambda data: {"level": data[0]},
        },
        truth={"g": ss.Curve(np.sin, at=at), "level": 0.5},
        losses={"worst": lambda estimates, truths: np.abs(estimates["g"] - truths["g"]).max()},
    )
    results = run(study, 60)
    data = np.array([ss.replay(study, rep=rep).data for rep in range(60)])
    error = data[:, :1] * at + data[:, 1:2] - np.sin(at)
    curves, summary = results.curves("g").sel(variant="line"), results.summary()
    np.testing.assert_allclose(curves.bias, error.mean(axis=0))
    np.testing.assert_allclose(curves.variance, error.var(axis=0, ddof=1))
    np.testing.assert_allclose(curves.integrated_squared_bias, np.trapezoid(error.mean(axis=0) ** 2, at))
    np.testing.assert_allclose(curves.mise, np.trapezoid(error**2, at).mean())
    np.testing.assert_allclose(curves.mise, curves.integrated_squared_bias + curves.integrated_variance)
    line = summary.sel(variant="line")
    np.testing.assert_allclose(line.mse.sel(estimand="distance(g)"), curves.mise)
    np.testing.assert_allclose(line.bias.sel(estimand="worst"), np.abs(error).max(axis=1).mean())
    assert summary.n_ok.sel(variant="other").values.tolist() == [60, 0, 0]
    assert summary.n_failed.sum() == 0


def test_a_loss_does_not_score_a_failed_fit():
    fit, misses = lambda data: data[0] if data[1] < 0.5 else np.nan, lambda e, t: abs(e - t) > 0.2
    n_failed = run(uniform_study({"a": fit}, losses={"misses": misses})).summary().n_failed.values.ravel()
    assert n_failed[0] == n_failed[1] > 0


def test_labels_that_are_numbers_or_columns_are_matched_too():
    table = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]}, index=[10, 20])
    for truth, fit in [
        (pd.Series([0.2, 0.8]), lambda data: pd.Series([1, 1, 0, 1, 1]).value_counts(normalize=True)),
        (table, lambda data: table.iloc[::-1, ::-1]),
        (table.loc[10], ss.sweep(ss.batched(lambda data, k: table.loc[[10] * len(k), ["b", "a"]]), k=[1, 2])),
    ]:
        assert (run(uniform_study({"a": fit}, truth=truth), 2).summary().bias == 0).all()
    with pytest.raises(ss.StudyError, match="is transposed"):
        run(uniform_study({"a": lambda data: table.T}, truth=table))
    with pytest.raises(ss.StudyError, match="has the labels"):
        run(uniform_study({"a": lambda data: table.a.set_axis([20, 30])}, truth=table.a))


def test_every_part_of_an_estimate_follows_the_labels():
    value = pd.Series({"c": 3.0, "a": 1.0, "b": 2.0})
    low, high = value - value / 10, value + value / 10
    returns = {
        "bare": ss.Estimate(value, se=value.to_numpy() / 10, ci=(low.to_numpy(), high.to_numpy())),
        "list": ss.Estimate(value, se=value.sort_index() / 10, ci=[low, high]),
        "rows": ss.Estimate(value.to_frame().T, se=value / 10, ci=pd.DataFrame([low, high], [0.025, 0.975])),
    }
    estimators = {name: lambda data, returned=returned: returned for name, returned in returns.items()}
    batch = ss.Estimate([value] * 2, se=[value / 10] * 2, ci=([low] * 2, [high] * 2))
    estimators["batch"] = ss.sweep(ss.batched(lambda data, k: batch), k=[1, 2])
    frame = run(uniform_study(estimators, truth=value.sort_index()), 1).to_frame()
    expected = np.outer(frame.truth, [1, 0.1, 0.9, 1.1])
    np.testing.assert_allclose(frame[["estimate", "se", "lower", "upper"]], expected)


@pytest.mark.parametrize("make_truth", [dict, pd.Series])
def test_pandas_objects_are_matched_by_label(make_truth):
    params = pd.Series({"b": 5.0, "a": 1.0})
    returned = ss.Estimate(params, se=params / 10, ci=pd.DataFrame({0: params - 1, 1: 2 * params}))
    grid = (
        run(uniform_study({"fit": lambda data: returned}, make_truth({"a": 1, "b": 5}))).summary().squeeze()
    )
    np.testing.assert_allclose([grid.bias, grid.model_se, grid.interval_width], [[0, 0], [0.1, 0.5], [2, 6]])


def test_coefficients_that_are_no_estimand_are_left_out():
    params = pd.Series({"Intercept": 9.0, "x": 2.0})
    study = uniform_study(
        {"bare": lambda d: params, "with_se": lambda d: ss.Estimate(params, se=params)}, {"x": 2}
    )
    assert run(study).summary().mse.values.tolist() == [[0], [0]]


def test_rows_are_picked_by_tuning_value_and_by_a_vectors_name():
    study = uniform_study(
        {"a": ss.sweep(lambda data, k: {"b": data[:2], "c": k}, k=[1, 2])}, {"b": [0, 0], "c": 0}
    )
    frame = run(study, 3).to_frame(k=2, estimand="b")
    assert (set(frame.variant), set(frame.estimand), len(frame)) == ({"a(k=2)"}, {"b[0]", "b[1]"}, 6)


def test_a_selection_in_a_hole_gives_an_empty_frame():
    results = run(gamma_study(factors=[{"n": [5], "shape": [1]}, {"n": [9], "shape": [2]}]), 2)
    frame = results.to_frame(n=5, shape=2)
    assert frame.empty and {"n", "variant", "estimand", "estimate", "status"} <= set(frame.columns)


def test_tables_are_at_the_level_of_the_estimators_own_intervals():
    results = run(uniform_study({"a": lambda data: ss.Estimate(0.0, se=1.0, ci=(-3, 4), level=0.9)}))
    assert "7" in str(results.table("interval_width")) and "3.92" in str(
        results.table("interval_width", level=0.95)
    )


def test_a_factor_called_p_keeps_its_column():
    frame = run(
        ss.Study(lambda rng, p: 0, {"p": [2]}, None, {"test": lambda data: ss.Estimate(p=0.3)})
    ).to_frame()
    assert (set(frame.p), set(frame.fit_p)) == ({2}, {0.3})


def test_theory_stands_in_the_grid():
    study = gamma_study(estimators={"mean": mean}, theory={"exact": ss.Theory(lambda n, shape: shape / n)})
    assert run(study).summary().theory_exact.sel(n=20, shape=4).item() == 0.2
