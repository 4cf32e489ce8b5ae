"""The default fits: their formulas, and quick seeded versions of scripts/partially_linear_defaults.py."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from simstudy.estimators import fit_partially_linear as fit_pl
from simstudy.estimators import fit_partially_linear_additive as fit_sam
from simstudy.estimators.partially_linear import bandwidths
from simstudy.estimators.partially_linear.error_density import KernelDensity, StudentPair, fit_density
from simstudy.estimators.partially_linear.smoothing import binned_kernel, product_kernel
from simstudy.estimators.partially_linear.steps import find_steps
from tests.estimators.test_partially_linear import grids, sample
from tests.plain import partially_linear as plain
from tests.plain import partially_linear_designs as designs

pytestmark = pytest.mark.filterwarnings("error")
both = pytest.mark.parametrize("fit", [fit_sam, fit_pl])


def fit_asam(*data):
    return fit_sam(*data).adapt()


def fit_papers_asam(*data):
    return fit_sam(*data).adapt(a="sheather-jones")


def replicate(fit, design, reps, n=200):
    return [fit(*design(np.random.default_rng(seed), n)) for seed in range(reps)]


def smoother_matrices(Z, additive_bandwidths, kernel_bandwidths):
    n = len(Z)
    curves = plain.backfit(np.eye(n) - 1 / n, Z, additive_bandwidths, grids(Z, additive_bandwidths))
    weights = plain.epanechnikov((Z[:, None] - Z) / kernel_bandwidths).prod(axis=2)
    return curves.sum(axis=0) + 1 / n, weights / weights.sum(axis=1, keepdims=True)


def assert_is_the_sandwich_fit(fit, left, variance_share):
    beta, _, x, residuals = plain.least_squares(left)
    weights = np.linalg.pinv(x)
    influence = weights * residuals / (1 - np.diag(x @ weights))
    np.testing.assert_allclose(fit.params, beta, atol=1e-6)
    # SAM's tr S is a sum over the covariates, which ignores their slight overlap.
    np.testing.assert_allclose(fit.cov_params(), influence @ influence.T / variance_share, rtol=0.005)
    np.testing.assert_allclose(fit.df, (weights**2).sum(axis=1) ** 2 / (weights**4).sum(axis=1), rtol=1e-5)


def test_the_fits_equal_their_dense_formulas():
    rng = np.random.default_rng(0)
    y, X, Z = designs.two_curves()(rng, 250)
    sam, pl, columns, identity = fit_sam(y, X, Z), fit_pl(y, X, Z), np.column_stack([X, y]), np.eye(250)
    A, K = smoother_matrices(Z, sam.bandwidth, pl.bandwidth)
    kept_a, kept_k = 1 - np.trace(A) / 250, 1 - np.trace(K) / 250
    assert_is_the_sandwich_fit(fit_sam(y, X, Z, bandwidth=sam.bandwidth), columns - A @ columns, kept_a)
    assert_is_the_sandwich_fit(fit_pl(y, X, Z, bandwidth=pl.bandwidth), columns - K @ columns, kept_k)
    assert_is_the_sandwich_fit(sam, np.linalg.matrix_power(identity - A, 2) @ columns, kept_a**1.5)
    thrice = np.linalg.matrix_power((identity - K) @ (identity - A), 3)
    assert_is_the_sandwich_fit(pl, thrice @ columns, (kept_a * kept_k) ** 1.75)


@pytest.mark.parametrize(
    ("fit", "design"),
    [
        (fit_sam, "spread grows with |x|"),
        (fit_sam, "rare dummy"),
        (fit_sam, "five sines"),
        (fit_sam, "age over 50"),
        (fit_pl, "noisy treated fifth"),
        (fit_pl, "five-point scales"),
        (fit_pl, "whole years over 50"),
        (fit_asam, "spread grows with |x|"),
        (fit_asam, "paper, mixture"),
        (fit_asam, "lognormal, spread up 35%"),
        (fit_asam, "gamma(4), spread up 35%"),
        (fit_papers_asam, "noisy treated fifth"),
    ],
)
def test_default_intervals_cover(fit, design):
    reps = 150
    limits = np.array([result.conf_int() for result in replicate(fit, designs.ALL[design], reps)])
    coverage = ((limits[..., 0] < 1) & (limits[..., 1] > 1)).mean(axis=0)
    assert (coverage > 0.95 - 3 * np.sqrt(0.95 * 0.05 / reps)).all()
    # Nor are they needlessly wide. The spread of 150 estimates has a relative error of about 7%.
    half_widths, estimates = np.diff(limits)[..., 0] / 2, limits.mean(axis=2)
    assert (np.median(half_widths, axis=0) < 1.4 * 1.96 * estimates.std(axis=0)).all()


def test_pl_warns_of_a_bias_that_no_smoothing_removes():
    design = designs.confounded(designs.uniform, lambda Z: 2 * np.sin(3 * Z.sum(axis=1)))
    with pytest.warns(UserWarning, match="the coefficients are biased"):
        replicate(fit_pl, design, 1, n=400)


def test_under_normal_errors_asam_is_nearly_always_sam():
    fits = replicate(fit_sam, designs.paper(), 100)
    kept = [(sam, asam) for sam in fits if not (asam := sam.adapt()).is_adapted]
    assert len(kept) >= 93
    for sam, asam in kept:
        np.testing.assert_array_equal(asam.conf_int(), sam.conf_int())
    assert "normal, so the estimate is SAM's" in kept[0][1].summary()


@pytest.mark.parametrize(("design", "bound"), [("paper, t3", 2.808), ("paper, mixture", 0.7646)])
def test_asam_nears_the_information_bound(design, bound):
    reps = 200
    errors = np.array([fit.params[0] - 1 for fit in replicate(fit_asam, designs.ALL[design], reps, n=400)])
    assert 400 * np.mean(errors**2) < 1.15 * bound * (1 + 2 * np.sqrt(2 / reps))


def test_asam_solves_the_score_equation_of_its_error_law():
    """With no curve to fit, it is the maximum-likelihood regression under t errors."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 3000))
    y = x + 2 * rng.standard_t(2, 3000)
    fit = fit_sam(y, x, z, bandwidth=1e3).adapt()
    best = optimize.minimize(lambda t: -stats.t.logpdf(y, 2, t[0] + t[1] * x, t[2]).sum(), [0, 1, 2])
    assert fit.errors == "t(2)"
    assert abs(fit.params[0] - best.x[1]) < 0.1 * fit.bse[0]
    for result in (fit, fit.adapt(cov_type="model")):
        assert result.bse[0] == pytest.approx(2 * np.sqrt(5 / 3 / 3000), rel=0.08)


def test_asam_keeps_sam_where_symmetry_plainly_fails():
    rng = np.random.default_rng(0)
    x, z = rng.random((2, 500))
    assert fit_asam(rng.exponential(1 + x + z), x, z).errors == "skewed"
    binary = fit_asam(rng.binomial(1, (1 + x + z) / 3), x, z)
    assert "one value" in binary.errors and not binary.is_adapted


def test_asam_does_not_take_a_noisy_group_for_heavy_tails():
    normal = replicate(fit_asam, designs.ALL["noisy treated fifth"], 200)
    heavy = replicate(
        fit_asam, designs.two_curves(designs.t3, lambda x, treated, z: 1 + 2 * treated), 20, n=800
    )
    assert sum(fit.is_adapted for fit in normal) <= 24 and sum(fit.is_adapted for fit in heavy) >= 18


@pytest.mark.parametrize("typo", [1e2, 1e5, 1e9])
def test_asam_shrugs_off_a_wild_value(typo):
    y, X, Z = designs.two_curves()(np.random.default_rng(0), 400)
    clean = fit_sam(y, X, Z)
    y[3] += typo
    assert (abs(fit_asam(y, X, Z).params - clean.params) < 1.5 * clean.bse).all()


@pytest.mark.parametrize(
    "law", [StudentPair(0, 2.0, 3), StudentPair(1.5, 0.36, 8), StudentPair(2.0, 1.0, 1e4)], ids=str
)
def test_the_score_is_the_derivative_of_the_log_density_and_em_finds_the_law(law):
    halves = [stats.t(law.df, centre, law.variance**0.5) for centre in (-law.shift, law.shift)]
    at, step = np.linspace(-6, 6, 41), 1e-3
    below, here, above = (np.log(halves[0].pdf(at + k) + halves[1].pdf(at + k)) for k in (-step, 0, step))
    expected = [(below - above) / (2 * step), (2 * here - below - above) / step**2]
    np.testing.assert_allclose(law.score(at), expected, atol=1e-3)

    found = fit_density(np.append(*(half.rvs(20_000, random_state=k) for k, half in enumerate(halves))), 0)
    np.testing.assert_allclose(
        [found.shift, found.variance, found.df], [law.shift, law.variance, law.df], 0.05
    )


def test_three_modes_get_a_kernel_estimate_but_rounding_does_not():
    rng = np.random.default_rng(0)
    density = fit_density(3 * rng.integers(-1, 2, 20_000) + rng.normal(size=20_000) / 2, 0)
    assert isinstance(density, KernelDensity)
    offsets = np.linspace(-0.6, 0.6, 50)
    scores, slopes = density.score(offsets - 3)
    np.testing.assert_allclose(scores, 4 * offsets, atol=0.35)
    assert slopes.mean() == pytest.approx(4, rel=0.15)
    assert fit_density(np.round(4 * rng.normal(size=2000)) + rng.normal(size=2000) / 100, 1).is_normal


def test_steps_and_kinks_are_found_and_nothing_else():
    rng = np.random.default_rng(0)
    Z = np.column_stack([rng.random(3000), rng.integers(20, 80, 3000)])
    u, age = Z.T
    steps = [u > 0.9, (age > 30) & (age <= 50), np.maximum(age - 50, 0), (u > 0.5) * u]
    others = [
        rng.random(3000) < 0.001,
        rng.normal(size=3000),
        (age > 50) ^ (rng.random(3000) < 0.05),
        age == 65,
    ]
    assert find_steps(np.column_stack([*steps, *others]), Z) == {(0, 0), (1, 1), (2, 1), (3, 0)}


@both
@pytest.mark.parametrize("n_values", [5, 12, 30])
def test_a_dummy_for_one_of_zs_values_is_refused(fit, n_values):
    rng = np.random.default_rng(0)
    Z = np.column_stack([rng.integers(0, n_values, 400), rng.random(400)])
    X = pd.DataFrame({"dose": rng.normal(size=400), "is_three": Z[:, 0] == 3})
    with pytest.raises(ValueError, match="'is_three' of X"):
        fit(X.dose + np.sin(Z[:, 0]) + rng.normal(size=400), X, Z)


def test_binning_leaves_the_chosen_bandwidths_nearly_alone(monkeypatch):
    samples = [sample(seed, n=3000, d=3) for seed in range(6)]
    binned = np.array([fit_sam(*data).bandwidth for data in samples])
    monkeypatch.setattr(bandwidths, "UNBINNED_ROWS", 3000)
    ratios = binned / [fit_sam(*data).bandwidth for data in samples]
    assert np.isclose(ratios, 1).mean() > 0.75 and (abs(np.log2(ratios)) < 0.51).all()


@pytest.mark.parametrize("shares", [[0.07], [0.3, 5.0], [0.11, 0.5, 0.25]])
def test_the_binned_kernel_equals_its_dense_formula(shares):
    rng, shares = np.random.default_rng(0), np.array(shares)
    z, at, columns = rng.random((len(shares), 601)), rng.random((len(shares), 300)), rng.normal(size=(2, 601))
    at[:, 0], at[:, 1] = 0, 1
    sizes, weights = binned_kernel.grid_sizes(shares).astype(np.intp), 1.0
    for j, (share, size) in enumerate(zip(shares, sizes, strict=True)):
        nodes = 0.5 + (np.arange(size) - (size - 1) / 2) * share / 3
        left, right = (np.maximum(1 - 3 * abs(points[j, :, None] - nodes) / share, 0) for points in (at, z))
        np.testing.assert_allclose(left.sum(axis=1), 1)
        weights = weights * (left @ np.maximum(1 - ((nodes[:, None] - nodes) / share) ** 2, 0) @ right.T)
    smooths, sums = binned_kernel.binned_smooth(z, columns, shares, sizes, at)
    np.testing.assert_allclose(sums, weights.sum(axis=1))
    np.testing.assert_allclose(smooths, columns @ weights.T / sums, atol=1e-12)


@pytest.mark.parametrize("design", ["paper, normal", "peak in two", "whole years over 50"])
def test_binning_moves_pl_by_a_small_part_of_a_standard_error(design, monkeypatch):
    binned = replicate(fit_pl, designs.ALL[design], 4, n=2000)
    monkeypatch.setattr(product_kernel, "UNBINNED_ROWS", 2000)
    for fit, exact in zip(binned, replicate(fit_pl, designs.ALL[design], 4, n=2000), strict=True):
        assert 0 < (abs(fit.params - exact.params) / exact.bse).max() < 0.3
        np.testing.assert_allclose(fit.bse, exact.bse, rtol=0.05)


def test_a_binned_prediction_does_not_depend_on_the_other_rows():
    y, X, Z = designs.ALL["peak in two"](np.random.default_rng(0), 3000)
    fit = fit_pl(y, X, Z)
    np.testing.assert_allclose(fit.predict(X[:1], Z[:1]), fit.fittedvalues[:1], atol=1e-6)
    np.testing.assert_allclose(fit_pl(y, X, 5 - 3 * Z).params, fit.params, atol=0.3 * fit.bse[0])


def test_tuned_curves_predict_towns_that_boston_held_out():
    tuned, shared = (designs.held_out_towns_rmse(fit_sam, tune_curves=flag) for flag in (True, False))
    assert tuned < 4.3 < shared


@both
def test_tuning_the_curves_leaves_the_coefficients_alone(fit):
    y, X, Z = sample(0)
    tuned, shared = fit(y, X, Z), fit(y, X, Z, tune_curves=False)
    np.testing.assert_array_equal(tuned.conf_int(), shared.conf_int())
    np.testing.assert_array_equal(shared.curve_bandwidth, tuned.bandwidth)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(tuned)).predict(X, Z), tuned.fittedvalues, atol=1e-6)


@both
@pytest.mark.parametrize("bandwidth", [None, 0.1])
def test_a_model_without_x_is_a_smooth(fit, bandwidth):
    rng = np.random.default_rng(0)
    Z = pd.DataFrame(rng.random((2000, 2)), columns=["u", "v"])
    truth = 3 + np.sin(5 * Z.u) + Z.v**2
    result = fit(truth + rng.normal(size=2000) / 2, None, Z, bandwidth=bandwidth)
    assert np.sqrt(np.mean((result.fittedvalues - truth) ** 2)) < 0.1
    pd.testing.assert_series_equal(result.predict(Z=Z), result.fittedvalues, atol=1e-6)
    assert result.params.empty and result.conf_int().empty and "R²" in result.summary()
