"""When the single index gives inference and how well it covers, and what the index models refuse."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from simstudy.estimators import fit_projection_pursuit, fit_single_index
from simstudy.estimators.single_index import single_index_search
from simstudy.estimators.single_index.flat_link import _tube_probability
from simstudy.estimators.single_index.intervals import Slopes
from tests.plain import index_designs as designs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def quietly(*args, **settings):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        return fit_single_index(*args, **settings)


def covers(fit, beta):
    low, high = fit.conf_int().T
    beta = beta * np.sign(fit.params @ beta)
    return (low <= beta) & (beta <= high)


def test_for_a_line_the_tube_formula_is_the_f_test():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 4)), np.sort(rng.normal(size=50))  # so neighbours show no larger noise
    X, y = X - X.mean(axis=0), y - y.mean()
    fitted = X @ np.linalg.lstsq(X, y)[0]
    expected = stats.f.sf(np.sum(fitted**2) / 4 / (np.sum((y - fitted) ** 2) / 45), 4, 45)
    assert _tube_probability(y, fitted, roughness=1, k=1, d=4) == pytest.approx(expected)


NOISE = {
    "normal": lambda rng, X: rng.normal(size=len(X)),
    "Cauchy": lambda rng, X: rng.standard_cauchy(len(X)),
    "unequal spread": lambda rng, X: rng.normal(size=len(X)) * np.exp(X[:, 1]),
}


@pytest.mark.parametrize(("noise", "dummy"), [*((name, False) for name in NOISE), ("normal", True)])
def test_noise_seldom_gives_a_significant_coefficient(noise, dummy):
    rng, significant = np.random.default_rng(1), 0
    for _ in range(120):
        X = rng.normal(size=(150, 3))
        if dummy:
            X[:, 0] = X[:, 0] > 0
        try:
            significant += (quietly(NOISE[noise](rng, X), X).pvalues < 0.05).any()
        except ValueError:  # the test was passed, and then the dummy's groups did not overlap
            significant += 1
    assert significant <= stats.binom.ppf(0.9, 120, 0.05)


@pytest.mark.parametrize("cov_type", ["sandwich", "model"])
def test_a_flat_link_gets_no_inference_and_says_why(cov_type):
    rng = np.random.default_rng(2)
    with pytest.warns(RuntimeWarning, match="the link may be flat"):
        fit = fit_single_index(rng.normal(size=200), rng.normal(size=(200, 4)), cov_type=cov_type)
    assert fit.flat_pvalue > 0.05
    for withheld in (fit.bse, fit.pvalues, fit.conf_int(), fit.cov_params()):
        assert np.isnan(withheld).all()
    assert np.isfinite(fit.predict()).all()
    assert "the link may be flat" in fit.summary()


@pytest.mark.parametrize("link", [lambda u: u / 2, lambda u: u**2 / 2, lambda u: np.cos(2.5 * u)])
def test_a_modest_link_of_any_shape_is_not_taken_for_flat(link):
    rng, flat = np.random.default_rng(3), 0
    for _ in range(40):
        y, X, *_ = designs.ridges(rng.normal(size=(200, 4)), np.ones(4), [link], rng.normal(size=200))
        flat += quietly(y, X).flat_pvalue > 0.05
    assert flat <= 1


def test_a_strong_link_is_far_from_flat_even_where_it_fits_the_ranks_badly():
    rng = np.random.default_rng(5)
    assert max(fit_single_index(*designs.square(rng)[:2]).flat_pvalue for _ in range(100)) < 1e-15


def test_a_quantile_that_only_the_spread_bends_is_not_flat():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(600, 3))
    y = rng.normal(size=600) * np.exp(X @ [0.4, 0.4, 0])
    assert fit_single_index(y, X, loss="quantile", tau=0.9).flat_pvalue < 1e-3
    assert quietly(y, X, loss="quantile").flat_pvalue > 0.05


def test_default_intervals_cover_under_every_loss_where_the_spread_depends_on_x():
    rng, covered = np.random.default_rng(5), []
    for _ in range(300):
        _, X, (beta,), mean = designs.sine_bump(rng)
        search = single_index_search(mean + rng.normal(size=200) * (0.03 + 0.3 * abs(X[:, 0] - 0.5)), X)
        losses = ("squared", "huber", "bisquare", "quantile")
        covered.append([covers(search.fit(loss=loss), beta).mean() for loss in losses])
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.025)


@pytest.mark.parametrize("loss", ["bisquare", "quantile"])
def test_robust_intervals_cover_where_the_spread_moves_with_the_index_and_across_it(loss):
    rng, errors = np.random.default_rng(13), []
    for _ in range(300):
        X = rng.normal(size=(1000, 2))
        y = X @ [0.6, 0.8] + 0.3 * rng.normal(size=1000) * np.exp(0.8 * X[:, 0].clip(-2, 2))
        fit = fit_single_index(y, X, loss=loss, n_knots=2, start=[0.6, 0.8])
        errors.append((fit.params[0] - 0.6) / fit.bse[0])
    assert np.std(errors) == pytest.approx(1, abs=3 / np.sqrt(2 * 300))


def test_tests_do_not_depend_on_units_and_agree_with_the_intervals():
    rng = np.random.default_rng(14)
    for _ in range(20):
        X = rng.normal(size=(300, 4))
        y = np.tanh(X @ [0.8, 0.5, 0.05, 0]) + 0.3 * rng.normal(size=300)
        fit, rescaled = fit_single_index(y, X), fit_single_index(y, X * 10 ** rng.uniform(-6, 6, 4))
        np.testing.assert_allclose(abs(rescaled.tvalues), abs(fit.tvalues), rtol=1e-4, atol=1e-4)
        for alpha in (0.001, 0.05, 0.5):
            low, high = rescaled.conf_int(alpha).T
            assert (((low > 0) | (high < 0)) == (rescaled.pvalues < alpha)).all()
            assert ((low >= -1) & (low <= rescaled.params) & (rescaled.params <= high) & (high <= 1)).all()


@pytest.mark.parametrize(
    ("slopes", "units"),
    [([0.7, 0.5, 0, 0], [1, 1, 1, 0.01]), ([0.7, 0.5, 0, 0], [1, 1, 0.02, 0.01]), (np.eye(25)[0], 1)],
    ids=["an idle column in small units", "two of them", "one column of 25 matters"],
)
def test_intervals_cover_where_noise_sets_the_length_of_beta(slopes, units):
    rng, covered = np.random.default_rng(15), []
    beta = np.divide(slopes, units) / np.linalg.norm(np.divide(slopes, units))
    for _ in range(150):
        X = rng.normal(size=(300, len(slopes)))
        fit = fit_single_index(2 * np.tanh(X @ slopes) + 0.5 * rng.normal(size=300), X * units)
        covered.append(covers(fit, beta))
    assert np.mean(covered, axis=0)[:4].min() > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 150)


def test_with_two_columns_the_interval_is_fiellers_for_their_ratio():
    b, covariance = np.array([0.8, 0.6]), np.array([[0.02, 0.005], [0.005, 0.04]])
    slopes = Slopes(b, np.zeros((2, 2)), np.eye(2))
    vars(slopes)["covariance"] = covariance
    # The ratios t = b[1] / b[0] with (b[1] - t b[0])^2 = 4 var(b[1] - t b[0]).
    M = np.outer(b, b) - 4 * covariance
    ratios = np.sort(np.roots([M[0, 0], -2 * M[0, 1], M[1, 1]]))
    expected = [1 / np.hypot(1, ratios[::-1]), ratios / np.hypot(1, ratios)]
    np.testing.assert_allclose(slopes.intervals(np.full(2, 2.0)), expected, rtol=1e-6)
    assert slopes.intervals(np.full(2, 20.0)).tolist() == [[-1, 1], [-1, 1]]


def test_a_weak_line_in_ten_dimensions_is_not_given_wiggles():
    rng, knots, covered = np.random.default_rng(6), [], []
    for _ in range(100):
        y, X, (beta,), _ = designs.ridges(
            rng.normal(size=(400, 10)), np.ones(10), [lambda u: u / 2], rng.normal(size=400)
        )
        fit = fit_single_index(y, X)
        knots.append(fit.n_knots)
        covered.append(covers(fit, beta))
    assert np.count_nonzero(knots) <= 4
    assert np.mean(covered) == pytest.approx(0.95, abs=0.03)


def test_bic_fits_every_number_of_knots_where_the_pilot_may_be_in_a_wrong_optimum():
    rng, wrong = np.random.default_rng(0), 0
    for _ in range(60):
        _, X, (beta,), mean = designs.square(rng)
        y = mean + 0.5 * rng.standard_cauchy(200)
        fit = quietly(y, X, loss="bisquare", start=np.linalg.lstsq(X - X.mean(axis=0), y)[0])
        wrong += designs.degrees_between(fit.params, beta) > 20
    assert wrong < 0.4 * 60  # a fifth are; with estimates from the pilot's optimum alone, over half


def test_a_group_of_one_row_gets_the_error_of_one_row():
    rng = np.random.default_rng(7)
    X = np.column_stack([rng.normal(size=(300, 2)), np.arange(300) == 0])
    X[0, :2] = 0
    errors = np.append(0, 0.2 * rng.normal(size=299))
    fit = fit_single_index(X @ [0.8, 0.6, 0] + errors, X, loss="squared")
    assert fit.bse[2] == pytest.approx(0.2, rel=0.15)
    assert fit.df[2] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("design", [designs.wave, *designs.WITH_DUMMIES.values()])
def test_a_search_on_a_subset_finds_the_optimum_of_all_the_rows(design):
    rng = np.random.default_rng(8)
    for _ in range(5):
        y, X, (beta,), _ = design(rng, n=4000)
        fit = fit_single_index(y, X)
        best = fit_single_index(y, X, start=beta, n_knots=fit.n_knots)
        assert (abs(abs(fit.params) - abs(best.params)) < 0.2 * fit.bse).all()


def test_a_link_too_faint_for_the_subset_is_found_in_all_the_rows():
    rng = np.random.default_rng(9)
    X = rng.uniform(-1.7, 1.7, (20_000, 4))
    y, _, (beta,), _ = designs.ridges(
        X, [1, 2, -1, 1], [lambda u: 0.15 * np.cos(3 * u)], rng.normal(size=20_000)
    )
    assert designs.degrees_between(fit_single_index(y, X).params, beta) < 8


@pytest.mark.parametrize("fit", [fit_single_index, fit_projection_pursuit])
@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (lambda z, u: {"z": z, "third": z == 3}, "'third' of X is not identified.*5 distinct rows"),
        (lambda z, u: {"site": pd.Categorical(z)}, "level 4 of column 'site' of X is not identified"),
        (lambda z, u: {"u": u, "square": u**2}, "'square' of X is a function of column 'u'"),
        (lambda z, u: {"square": u**2, "u": u}, "'square' of X is a function of column 'u'"),
        (lambda z, u: {"u": u, "high": u > 0.5, "exp": np.exp(u)}, "'exp' of X is a function of column 'u'"),
    ],
)
def test_columns_that_amount_to_one_are_refused_by_name(fit, columns, message):
    rng = np.random.default_rng(10)
    z, u = rng.integers(0, 5, 300), rng.normal(size=300)
    with pytest.raises(ValueError, match=message):
        fit(z + u + rng.normal(size=300), pd.DataFrame(columns(z, u)))


@pytest.mark.parametrize("levels", [2, 3])
def test_groups_whose_indexes_do_not_overlap_are_refused_by_name(levels):
    rng = np.random.default_rng(11)
    X = pd.DataFrame(rng.normal(size=(400, 2)), columns=["u", "v"])
    X = X.assign(sex=rng.random(400) < 0.5, dose=rng.integers(0, levels, 400))
    with pytest.raises(ValueError, match="'dose' of X is not identified: its groups do not overlap"):
        fit_single_index(X @ np.array([0.3, 0.3, 0.3, 4]) + 0.1 * rng.normal(size=400), X)


def test_a_step_beside_a_second_continuous_column_is_identified():
    rng = np.random.default_rng(12)
    u, v = rng.normal(size=(2, 400))
    y, X, (beta,), _ = designs.ridges(
        np.column_stack([u, v, u > 0]), [1, 1, 1], [np.tanh], 0.1 * rng.normal(size=400)
    )
    fit = fit_single_index(y, X)
    assert (abs(fit.params - beta) < 4 * fit.bse).all()
