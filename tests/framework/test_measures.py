import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import simstudy as ss
from simstudy.measures.builtin import MEASURES
from simstudy.results import cells, replications, slabs
from tests.framework.support import gamma_study, run, uniform_study


def frame_of(**variants):
    return pd.concat(
        pd.DataFrame(columns).assign(variant=name, rep=lambda frame: range(len(frame)))
        for name, columns in variants.items()
    ).reset_index(drop=True)


def se(x):
    return np.std(x, ddof=1) / len(x) ** 0.5


def share(event):
    return event.mean(), (event.mean() * (1 - event.mean()) / len(event)) ** 0.5


@pytest.mark.parametrize("seed", range(5))
def test_every_measure_equals_its_plain_formula(seed):
    rng = np.random.default_rng(seed)
    reps, truth = rng.integers(30, 300), rng.normal()
    t, ref, s = truth + rng.standard_t(4, reps), truth + rng.normal(size=reps), rng.uniform(0.5, 2, reps)
    t[rng.random(reps) < 0.1] = np.nan
    ref[rng.random(reps) < 0.1] = np.inf
    frame = frame_of(own={"estimate": t, "se": s}, ref={"estimate": ref})
    results = ss.from_frame(frame, se="se", variant="variant", truth=truth, reference="ref")
    grid = results.summary(level=0.9).sel(variant="own").squeeze()

    paired = np.isfinite(t) & np.isfinite(ref)
    e1, e0 = (t[paired] - truth) ** 2, (ref[paired] - truth) ** 2
    d1, d0 = (t[paired] - t[paired].mean()) ** 2, (ref[paired] - ref[paired].mean()) ** 2
    s1, s0 = t[paired].var(ddof=1), ref[paired].var(ddof=1)
    s, t = s[np.isfinite(t)], t[np.isfinite(t)]
    e, d, sd, model, half = (
        t - truth,
        t - t.mean(),
        t.std(ddof=1),
        np.mean(s**2) ** 0.5,
        stats.norm.ppf(0.95) * s,
    )
    mse = np.mean(e**2)
    expected = {
        "mean_estimate": (t.mean(), se(t)),
        "bias": (e.mean(), se(e)),
        "relative_bias": (np.mean(e / truth), se(e / truth)),
        "empirical_se": (sd, se(d**2) / (2 * sd)),
        "mse": (mse, se(e**2)),
        "rmse": (mse**0.5, se(e**2) / (2 * mse**0.5)),
        "model_se": (model, se(s**2) / (2 * model)),
        "se_ratio": (model / sd, model / sd * se(s**2 / model**2 - d**2 / sd**2) / 2),
        "coverage": share(abs(e) <= half),
        "bias_eliminated_coverage": share(abs(d) <= half),
        "miss_below": share(e < -half),
        "miss_above": share(e > half),
        "interval_width": (2 * half.mean(), se(2 * half)),
        "rejection_rate": share(abs(t) > half),
        "efficiency": (e0.mean() / e1.mean(), e0.mean() / e1.mean() * se(e0 / e0.mean() - e1 / e1.mean())),
        "relative_precision": (s0 / s1, s0 / s1 * se(d0 / s0 - d1 / s1)),
    }
    for name, pair in expected.items():
        np.testing.assert_allclose([grid[name], grid[f"{name}_mcse"]], pair, rtol=1e-10, err_msg=name)
    assert grid.median_abs_error == pytest.approx(np.median(abs(e)))
    assert grid.median_bias == pytest.approx(np.median(e))
    assert (grid.n_ok, grid.n_failed) == (len(t), reps - len(t))


@pytest.mark.parametrize("contamination", [0, 0.05])
def test_each_monte_carlo_error_is_the_spread_over_repeated_simulations(contamination):
    # The spread of 800 simulations is itself uncertain by 2.5%, a quarter of the tolerance.
    rng, simulations, reps = np.random.default_rng(1), 800, 1500
    size = simulations * reps
    scale = np.where(rng.random(size) < contamination, 5, 1)
    shared = rng.normal(size=size)
    own = {"estimate": 1.2 + scale * shared, "se": scale**0.5 * np.sqrt(rng.chisquare(8, size) / 8)}
    frame = frame_of(own=own, ref={"estimate": 1 + 0.6 * shared + rng.normal(size=size)})
    frame["simulation"] = frame.rep // reps
    results = ss.from_frame(frame, se="se", variant="variant", factors="simulation", truth=1, reference="ref")
    grid = results.summary().sel(variant="own")
    for name in set(MEASURES) - {"seconds"}:
        claimed = np.sqrt((grid[f"{name}_mcse"] ** 2).mean())
        assert claimed / grid[name].std(ddof=1) == pytest.approx(1, abs=0.1), name


def test_a_given_interval_wins_at_its_level_only_and_df_makes_a_student_one():
    study = uniform_study(
        {
            "both": lambda data: ss.Estimate(0.0, se=1.0, ci=(-5, 5), level=0.9),
            "interval": lambda data: ss.Estimate(0.0, ci=(-5, 5), level=0.9),
            "student": lambda data: ss.Estimate(0.0, se=1.0, df=4),
        }
    )
    results = run(study)
    np.testing.assert_allclose(
        results.summary(level=0.9).interval_width[:, 0], [10, 10, 2 * stats.t.ppf(0.95, 4)]
    )
    expected = [2 * stats.norm.ppf(0.975), np.nan, 2 * stats.t.ppf(0.975, 4)]
    np.testing.assert_allclose(results.summary(level=0.95).interval_width[:, 0], expected)


def test_a_missing_se_drops_a_replication_from_coverage_only():
    frame = frame_of(a={"estimate": [0, 0, 9, 3], "se": [1, 1, np.nan, 1]})
    grid = ss.from_frame(frame, se="se", truth=0).summary().squeeze()
    assert (grid.n_ok, grid.n_se, grid.n_interval, grid.bias, grid.coverage) == (4, 3, 3, 3, 2 / 3)
    assert np.isnan(grid.relative_bias)


def test_a_p_value_equal_to_alpha_rejects():
    sizes = {"exact": 1 / 20, "rounded": 1 - 0.95, "single": np.float32(0.05), "above": 0.0501}
    study = uniform_study({name: lambda data, p=p: ss.Estimate(p=p) for name, p in sizes.items()})
    assert run(study).summary().rejection_rate.values.ravel().tolist() == [1, 1, 1, 0]


def test_common_replications():
    frame = frame_of(a={"estimate": [1, 2, 6]}, b={"estimate": [1, 1, np.nan]})
    results = ss.from_frame(frame, variant="variant", truth=0)
    assert results.summary().bias.values.ravel().tolist() == [3, 1]
    assert results.summary(common=True).bias.values.ravel().tolist() == [1.5, 1]


def test_best_passes_over_a_variant_that_mostly_fails():
    def fit(data, k):
        return np.nan if k == 0 and abs(data[0] - 0.5) > 0.01 else data[: k + 1].mean()

    results = run(uniform_study({"a": ss.sweep(fit, k=[0, 1, 4]), "b": np.median}, reference="a"), 500)
    assert results.summary().mse.argmin("variant").item() == 0
    best = results.best().squeeze()
    assert best.variant.values.tolist() == ["a(k=4)", "b"]
    assert best.k.sel(estimator="a") == 4
    assert best.efficiency.values.tolist() == pytest.approx([1, float(best.mse[0] / best.mse[1])])


def test_the_cross_fitted_mse_does_not_flatter_the_winner():
    fit = ss.batched(lambda data, k: data[k])
    study = ss.Study(
        lambda rng, copy: rng.normal(size=30), {"copy": range(100)}, 0, {"a": ss.sweep(fit, k=range(30))}
    )
    best = run(study, 100).best()
    assert best.mse.mean() < 0.8
    assert best.mse_crossfit.mean() == pytest.approx(1, abs=3 * best.mse_crossfit.std().item() / 10)


@pytest.mark.parametrize("tile", [150, 400, 900])
def test_the_size_of_tiles_changes_nothing(monkeypatch, tile):
    def patchy(data):
        if data[0] > 4:
            raise ValueError
        own = ss.Estimate(data[1] ** 8, se=data[2] if data[3] < 5 else np.nan, info={"first": data[0]})
        return {"theta": own, "rare": ss.Estimate(p=0.01)} if data[4] > 8 else {"theta": own}

    estimators = gamma_study().estimators | {"patchy": patchy}
    study = gamma_study(factors={"n": [20], "shape": [1, 4]}, estimators=estimators, reference="capped")
    whole = run(study, 400)
    expected = whole.summary(), whole.best(), whole.summary(common=True)
    for module in (cells, replications, slabs):
        monkeypatch.setattr(module, "TILE", tile)
    tiled = ss.Results(whole.replications)
    for first, second in zip(
        expected, (tiled.summary(), tiled.best(), tiled.summary(common=True)), strict=True
    ):
        # Each block has its own quartiles, by which an estimate counts as wild.
        xr.testing.assert_allclose(
            first.drop_vars("n_wild"), second.drop_vars("n_wild"), rtol=1e-12, atol=1e-14
        )


def test_a_median_read_in_blocks_is_exact_when_the_first_block_is_not_typical(monkeypatch):
    monkeypatch.setattr(slabs, "TILE", 1000)
    monkeypatch.setattr(replications, "TILE", 1000)
    estimates = np.sort(np.random.default_rng(0).normal(size=5000))
    summary = ss.from_frame(frame_of(a={"estimate": estimates}), truth=0.1).summary()
    assert summary.median_bias.item() == pytest.approx(np.median(estimates - 0.1), rel=1e-12)
    assert summary.median_abs_error.item() == pytest.approx(np.median(abs(estimates - 0.1)), rel=1e-12)


def test_from_frame_ignores_the_order_of_rows_and_handles_odd_ones():
    results = run(gamma_study(reference="mean"))
    frame = results.to_frame()
    names = {
        "se": "se",
        "variant": "variant",
        "factors": ["n", "shape"],
        "truth": "truth",
        "reference": "mean",
    }
    again = ss.from_frame(frame.sample(frac=1, random_state=0), **names).summary()
    for name in ("mse", "coverage", "efficiency_mcse"):
        np.testing.assert_allclose(
            again[name].sel(variant=results.summary().variant), results.summary()[name]
        )
    with pytest.raises(ss.StudyError, match=r"more than one row has n=20, shape=1, variant=mean, rep=0"):
        ss.from_frame(pd.concat([frame, frame[:1]]), **names)
    gappy = ss.from_frame(frame[1:], **names)
    cell = gappy.summary().sel(n=20, shape=1, variant="mean")
    assert (
        gappy.partial
        and cell.n_missing == 1
        and cell.mean_estimate == pytest.approx(frame.estimate[1:20].mean())
    )
    with pytest.raises(ss.StudyError, match="Did you mean 'estimate'"):
        ss.from_frame(frame, estimate="estimat")
    with pytest.raises(ss.StudyError, match="must hold numbers"):
        ss.from_frame(frame.assign(estimate="1,5"), **names)


def claim(value, **changes):
    return {"value": value, "measure": "mse", "variant": "mean", "reps": 500, "source": "test"} | {
        "where": {"n": 20, "shape": 4},
        **changes,
    }


def test_verdicts_targets_and_assertions_are_at_the_level_of_the_estimators_own_intervals():
    def fit(data):
        return ss.Estimate(data, se=1.0, ci=(data - 1.645, data + 1.645), level=0.9)

    entries = [(0.901, None), (0.951, 0.95)]
    published = [claim(value, measure="coverage", where={}, level=level) for value, level in entries]
    study = ss.Study(lambda rng: rng.normal(), truth=0, estimators={"mean": fit}, published=published)
    results = run(study, 5000, target_mcse={"coverage": 0.01})
    assert 700 < results.summary().n_ok.item() < 1300  # 0.9 * 0.1 / 0.01 ** 2
    assert [verdict.verdict for verdict in results.verdicts] == ["replicated"] * 2
    assert "0.901" in str(results.table("coverage")) and "0.951" not in str(results.table("coverage"))
    ss.assert_within_mcse(results, "coverage", 0.9)
    assert results.summary().coverage.item() == results.best().coverage.item() < 0.93
    assert results.to_frame().eval("upper - lower").max() == pytest.approx(2 * 1.645)


@pytest.mark.parametrize(
    "where",
    [
        {"variant": "capped"},
        {"estimator": "capped"},
        {"q": ["0.90", np.float64(0.99)]},
        {"variant": ["capped(q=0.90)", "capped(q=0.99)"], "estimand": "theta"},
    ],
)
def test_cells_are_picked_in_one_way(where):
    results = run(gamma_study())
    assert set(results.to_frame(n=20.0, **where).variant) == {"capped(q=0.9)", "capped(q=0.99)"}
    with pytest.raises(AssertionError, match="in 4 of 4 cells"):
        ss.assert_within_mcse(results, "bias", 100, n="20", **where)


def test_a_truth_that_moves_with_the_data_adds_nothing_to_the_spread():
    estimators = {
        "all": lambda data: ss.Estimate(data[0] + data[1:].mean() + 0.3, se=0.5),
        "one": lambda data: data[0] + data[1],
    }

    def summary(move):
        def draw(rng):
            return rng.normal(size=5) * [move, 1, 1, 1, 1]

        return run(ss.Study(draw, {}, lambda data: data[0], estimators, reference="one"), 200).summary()

    moving, fixed = summary(10), summary(0)
    for name in ("empirical_se", "se_ratio", "bias_eliminated_coverage", "relative_precision"):
        for twin in (name, f"{name}_mcse"):
            np.testing.assert_allclose(moving[twin], fixed[twin], atol=1e-12)
    assert fixed.empirical_se.sel(variant="all").item() == pytest.approx(0.5, abs=3 * 0.5 / 400**0.5)


def test_from_frame_takes_pure_tests_and_levels_as_they_are_written():
    frame = pd.DataFrame({"rep": range(4), "p": [0.01, 0.5, np.nan, 0.02], "h": [0.1 + 0.2, 0.3] * 2})
    for levels in (frame.h, frame.h.astype("f4"), frame.h.astype("Float64")):
        results = ss.from_frame(frame.assign(h=levels), estimate=None, p="p", factors="h")
        cell = results.summary().sel(h=0.3).squeeze()
        assert (cell.n_ok, cell.n_failed, cell.rejection_rate) == (3, 1, 2 / 3)
    with pytest.raises(ss.StudyError, match="more than one row"):
        ss.from_frame(frame.assign(rep=[0, 0, 1, 1]), estimate="p", factors="h")
    with pytest.raises(ss.StudyError, match="takes a pandas DataFrame"):
        ss.from_frame("estimates.csv")


def test_the_assertion_passes_a_right_value_and_fails_a_wrong_or_absent_one():
    results = run(gamma_study(), 1000)
    ss.assert_within_mcse(results, "bias", 0, variant="mean")
    ss.assert_within_mcse(results, "coverage", 0.95, variant="mean", n=100, shape=4)
    for measure, value, where in [("coverage", 0.95, {"n": 20, "variant": "mean"}), ("bias", 0, {})]:
        with pytest.raises(AssertionError, match="n=20, shape=1"):
            ss.assert_within_mcse(results, measure, value, **where)
    with pytest.raises(AssertionError, match="nan"):
        ss.assert_within_mcse(results, "coverage", 0.95, variant="capped(q=0.9)")


def test_the_assertion_seldom_fails_a_right_mse_of_a_small_run():
    factors = {"trial": list(range(60)), "cell": list(range(20))}
    study = ss.Study(lambda rng, trial, cell: rng.normal(), factors, truth=0, estimators={"itself": float})
    results = run(study, 50)

    def failures(value):
        count = 0
        for trial in factors["trial"]:
            try:
                ss.assert_within_mcse(results, "mse", value, trial=trial)
            except AssertionError:
                count += 1
        return count

    # The documented rate is 1.6%. Without the log scale and Student's limit it would be 18%.
    assert failures(1) <= stats.binom.ppf(0.997, 60, 0.016)
    assert failures(2.5) == 60
