import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

from simstudy.estimators import fit_single_index
from simstudy.estimators.datasets import load_boston
from simstudy.estimators.single_index import psi, single_index_search
from tests.plain import index_designs as designs
from tests.plain import single_index as plain
from tests.plain.index_designs import degrees_between

LOSSES = [{"loss": name} for name in ("squared", "huber", "bisquare", "quantile")]
LOSSES.append({"loss": "quantile", "tau": 0.8})
each_loss = pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: "-".join(map(str, loss.values())))
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def bump():
    return designs.sine_bump(np.random.default_rng(1), df=3)


@each_loss
@pytest.mark.parametrize("n", [200, 2500])
def test_it_matches_the_plain_fit(loss, n):
    y, X, *_ = designs.sine_bump(np.random.default_rng(n), n, df=3)
    fit = fit_single_index(y, X, **loss)
    beta, _, fitted, n_knots, scale = plain.fit(y, X, **loss)
    # The two pilots stop at different points, which moves the scale and the knots a little.
    assert fit.n_knots == n_knots
    assert fit.scale == pytest.approx(scale, rel=0.05)
    assert (abs(fit.params - beta) < 0.1 * fit.bse).all()
    assert abs(fit.fittedvalues - fitted).mean() < 0.02 * scale


@each_loss
def test_a_general_optimiser_cannot_lower_the_objective(bump, loss):
    fit = fit_single_index(bump.y, bump.X, **loss)
    basis, centre = plain.basis_of(fit.link.knots), bump.X.mean(axis=0)
    spread = np.std(bump.X @ fit.params)

    def objective(theta):
        u = (bump.X - centre) @ theta[:3]
        u = centre @ fit.params + u * spread / u.std()  # the knots are fixed on the standardised index
        return plain.terms((bump.y - basis(u) @ theta[3:]) / fit.scale, **loss)[0].sum()

    theta = np.concatenate([fit.params, fit.link.coefficients])
    assert objective(theta) - optimize.minimize(objective, theta).fun < 1e-4


@each_loss
def test_both_covariances_match_their_formulas(bump, loss):
    fit = fit_single_index(bump.y, bump.X * [1, -30, 0.2], **loss)
    expected = plain.covariances(
        bump.y, bump.X * [1, -30, 0.2], fit.params, fit.link.knots, fit.link.coefficients, fit.scale, **loss
    )
    np.testing.assert_allclose(fit.cov_params(), expected[1], rtol=1e-5)
    np.testing.assert_allclose(fit.df, expected[2], rtol=1e-5)
    # Under so strong a signal, Fieller's intervals are nearly Wald's.
    half_widths = np.diff(fit.conf_int())[:, 0] / 2
    np.testing.assert_allclose(half_widths, stats.t.ppf(0.975, expected[2]) * fit.bse, rtol=0.05)
    model = fit_single_index(bump.y, bump.X * [1, -30, 0.2], cov_type="model", **loss)
    np.testing.assert_allclose(model.cov_params(), expected[0], rtol=1e-5)
    np.testing.assert_allclose(model.conf_int()[:, 1] - fit.params, 1.959964 * model.bse, 1e-5)


@pytest.mark.parametrize("tau", [0.25, 0.5, 0.9])
def test_the_smoothed_quantile_fit_is_close_to_the_exact_linear_program(bump, tau):
    fit = fit_single_index(bump.y, bump.X, loss="quantile", tau=tau)
    B, identity = plain.basis_of(fit.link.knots)(fit.index_values), np.eye(200)
    costs = np.repeat([0, tau, 1 - tau], [B.shape[1], 200, 200])
    bounds = [(None, None)] * B.shape[1] + [(0, None)] * 400
    exact = optimize.linprog(costs, A_eq=np.hstack([B, identity, -identity]), b_eq=bump.y, bounds=bounds)
    assert fit.resid @ (tau - (fit.resid < 0)) == pytest.approx(exact.fun, rel=2e-3)


def test_the_sandwich_covers_where_the_spread_depends_on_x():
    rng, covered = np.random.default_rng(3), []
    for _ in range(300):
        _, X, (beta,), mean = designs.sine_bump(rng, 400)
        fit = fit_single_index(mean + rng.normal(size=400) * (X[:, 0] - X[:, 1]) ** 2 / 2, X, loss="squared")
        se = [np.sqrt(fit.covariances[kind][0, 0]) for kind in ("model", "sandwich")]
        covered.append(abs(fit.params[0] - beta[0]) < 1.96 * np.array(se))
    model, sandwich = np.mean(covered, axis=0)
    assert model < 0.85
    assert sandwich == pytest.approx(0.95, abs=3 * np.sqrt(0.95 * 0.05 / 300))


@each_loss
def test_a_quadratic_without_noise_is_recovered(bump, loss):
    beta = np.array([2, -1, 2]) / 3
    fit = fit_single_index((bump.X @ beta - 0.5) ** 2, bump.X, **loss)
    np.testing.assert_allclose(fit.params, beta, atol=1e-6)
    np.testing.assert_allclose(fit.link([0.2, 0.9]), [0.09, 0.16], atol=1e-5)
    np.testing.assert_allclose(fit.link.derivative([0.2, 0.9]), [-0.6, 0.8], atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_affine_maps_and_the_order_of_rows_change_nothing(seed):
    rng = np.random.default_rng(seed)
    y, X, *_ = designs.sine_bump(rng, df=3)
    mixing, order = rng.normal(size=(3, 3)) * [1e-3, 1, 1e3], rng.permutation(200)
    fit = fit_single_index(y, X)
    moved = fit_single_index((1e6 - 40 * y)[order], (X @ mixing + 100)[order])
    assert degrees_between(mixing @ moved.params, fit.params) < 0.05  # a twentieth of its standard error
    np.testing.assert_allclose((1e6 - moved.fittedvalues) / 40, fit.fittedvalues[order], atol=5e-3)
    np.testing.assert_allclose(
        moved.predict((X @ mixing + 100)[order]), moved.fittedvalues, atol=1e-6, rtol=0
    )
    np.testing.assert_allclose(fit_single_index(y, X + 1000).bse, fit.bse, rtol=1e-6)
    assert np.linalg.norm(moved.params) == pytest.approx(1)
    assert moved.params[abs(moved.params).argmax()] > 0


@pytest.mark.parametrize("loss", ["huber", "bisquare", "quantile"])
def test_the_size_of_an_outlier_does_not_matter(bump, loss):
    fits = [fit_single_index(np.append(code, bump.y[1:]), bump.X, loss=loss) for code in (999, 1e30)]
    assert degrees_between(fits[0].params, fits[1].params) < 0.01
    assert fits[1].weights[0] < 1e-5
    assert fits[1].resid[0] == pytest.approx(1e30)


def fast_wave(rng):
    X = rng.uniform(-1, 1, (200, 4))
    return designs.ridges(X, rng.normal(size=4), [lambda u: np.sin(4 * u)], 0.3 * rng.normal(size=200), True)


@pytest.mark.parametrize(
    "design",
    [designs.square, designs.wave, fast_wave, *designs.UNTUNED_SINGLE_INDEX, *designs.WITH_DUMMIES.values()],
)
def test_the_search_finds_the_optimum_near_the_truth(design):
    rng, wrong = np.random.default_rng(5), 0
    for _ in range(100):
        y, X, (beta,), _ = design(rng)
        wrong += (
            degrees_between(fit_single_index(y, X).params, fit_single_index(y, X, start=beta).params) > 10
        )
    assert wrong <= 2


def test_the_search_finds_the_coefficients_of_three_dummies_under_a_link_that_oscillates():
    rng, beta, wrong = np.random.default_rng(8), np.array([1, -1, 0.5, 0.4, 0.4]), 0
    for _ in range(30):
        X = np.column_stack([rng.random((400, 3)) < 0.5, rng.normal(size=(400, 2))])
        u = X @ beta - 0.25
        y = np.sin(4 * u) * np.exp(-(u**2) / 2) + 0.1 * rng.normal(size=400)
        wrong += degrees_between(fit_single_index(y, X).params, beta) > 10
    assert wrong <= 3


def test_bic_goes_past_its_usual_range_for_a_link_that_needs_it():
    rng = np.random.default_rng(2)
    X = rng.uniform(-1, 1, (300, 2))
    y, _, _, mean = designs.ridges(X, [3, 1], [lambda u: 3 * u + np.sin(18 * u)], 0.05 * rng.normal(size=300))
    fit = fit_single_index(y, X)
    assert fit.n_knots == min(fit.bic, key=fit.bic.get) > 10
    assert np.mean((fit.fittedvalues - mean) ** 2) < 0.05**2
    assert fit.scale == pytest.approx(0.05, rel=0.4)


@pytest.mark.parametrize("sigma", [1e-4, 0.02, 0.5])
def test_a_large_sample_gets_the_right_scale_and_knots_however_faint_the_noise(sigma):
    rng = np.random.default_rng(9)
    X = designs.correlated(rng, 5000, 5, 0.3)
    y, *_ = designs.ridges(X, [1, -1, 2, 0, 1], [np.square], sigma * rng.normal(size=5000))
    fit = fit_single_index(y, X)
    assert fit.scale == pytest.approx(sigma, rel=0.06)
    assert fit.n_knots == 0


def test_a_shared_search_gives_the_same_bits(bump):
    search = single_index_search(bump.y, bump.X)
    for settings in [{"n_knots": 8}, {"loss": "bisquare"}, {"n_knots": 0}]:
        assert (search.fit(**settings).params == fit_single_index(bump.y, bump.X, **settings).params).all()


def test_pandas_in_pandas_out():
    boston = load_boston().rename(index=lambda row: f"tract {row}")
    X = boston[["rm", "lstat", "ptratio"]]
    fit = pickle.loads(pickle.dumps(fit_single_index(boston.medv, X)))
    assert list(fit.params.index) == list(fit.conf_int().index) == ["rm", "lstat", "ptratio"]
    assert fit.params.rm > 0 > fit.params.lstat
    pd.testing.assert_series_equal(fit.predict(boston), fit.fittedvalues)
    pd.testing.assert_series_equal(fit.fittedvalues + fit.resid, boston.medv, check_names=False)
    assert "lstat" in fit.summary()
    figure = fit.plot()
    curve = figure.axes[0].lines[1]
    np.testing.assert_allclose(curve.get_ydata(), fit.link(curve.get_xdata()))
    plt.close(figure)


def test_a_row_beyond_the_index_is_flagged_and_predicted_from_its_end(bump):
    fit, new = fit_single_index(bump.y, bump.X), [[0.5, 0.5, 0.5], [2, 2, 2]]
    assert fit.outside(new).tolist() == [False, True]
    assert not fit.outside(bump.X).any()
    with pytest.warns(UserWarning, match="1 of 2 rows lie outside"):
        predicted = fit.predict(new)
    assert predicted[0] == pytest.approx(1, abs=0.1)
    assert predicted[1] == pytest.approx(fit.fittedvalues[fit.index_values.argmax()])


def test_a_fit_that_did_not_converge_says_so(bump):
    with pytest.warns(RuntimeWarning, match="did not converge"):
        fit = fit_single_index(bump.y, bump.X, loss="quantile", max_iter=1)
    assert not fit.converged
    assert "NO" in fit.summary()


def test_an_index_in_clusters_is_flagged(bump):
    X = bump.X.copy()
    X[:30] += 30
    with pytest.warns(RuntimeWarning, match="split into clusters"):
        fit_single_index(X.sum(axis=1) + bump.y, X)


@pytest.mark.parametrize(("code", "count"), [(999, 1), (-9999, 5), (1e6, 1)])
def test_stray_values_do_not_hide_their_column(code, count):
    rng, beta = np.random.default_rng(7), [0.7, 0.5, -0.5, 0]
    for _ in range(10):
        X = rng.normal(size=(300, 4))
        y = 2 * np.cos(X @ beta) + 0.5 * rng.normal(size=300)
        X[:count, 1] = code
        with pytest.warns(RuntimeWarning, match="Look for outlying rows of X"):
            fit = fit_single_index(y, X)
        assert degrees_between(fit.params, beta) < 8  # without that column, 30


def test_with_dummies_the_order_of_rows_does_not_matter():
    y, X, *_ = designs.WITH_DUMMIES["tanh"](np.random.default_rng(0))
    np.testing.assert_allclose(fit_single_index(y[::-1], X[::-1]).params, fit_single_index(y, X).params, 1e-6)


def test_an_index_of_many_discrete_values_is_not_flagged():
    rng = np.random.default_rng(0)
    X = rng.integers(1, 6, (300, 3))
    for beta in ([1, 1, 1], [1, 0.5, -0.5]):
        y = np.tanh((X - 3) @ beta / 3) + 0.05 * rng.normal(size=300)
        assert degrees_between(fit_single_index(y, X).params, beta) < 2


def test_a_coarse_response_is_flagged_and_keeps_its_scale():
    y, X, *_ = designs.sine_bump(np.random.default_rng(6))
    with pytest.warns(RuntimeWarning, match="a quarter or more of y's values equal"):
        fit = fit_single_index(np.round(3 * y), X)
    assert fit.scale > 0.2  # rounding alone has a standard deviation of 0.29


def test_tied_knots_are_merged():
    rng = np.random.default_rng(4)
    X = rng.normal(size=(300, 2)) * (rng.random((300, 1)) < 0.5)
    fit = fit_single_index(np.tanh(X @ [0.6, 0.8]) + 0.1 * rng.normal(size=300), X, n_knots=7)
    assert fit.n_knots < 7
    assert (abs(fit.params - [0.6, 0.8]) < 4 * fit.bse).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y, X: (np.append(np.nan, y[1:]), X), "y has a missing value"),
        (lambda y, X: (y, np.where(X > 0.99, np.inf, X)), "infinite"),
        (lambda y, X: (y, X[:, 0]), "two or more columns"),
        (lambda y, X: (y, np.column_stack([X, np.ones(200)])), "'x4' of X is constant"),
        (lambda y, X: (y, np.column_stack([X, X @ [1, 2, 3] + 1])), "'x4' of X is collinear"),
        (lambda y, X: (y[:12], X[:12]), "12 rows are too few"),
        (lambda y, X: (y[1:], X), "199 rows"),
        (lambda y, X: (np.maximum(y, 0.9), X), "half or more of its values equal 0.9"),
        (lambda y, X: (y > np.median(y), X), "half or more of its values equal 0"),
        (lambda y, X: (y, X * [1, 1e-200, 1]), "'x2' of X varies.*change its units"),
        (lambda y, X: (y, X[:, :2] > 0.5), "not identified"),
        (lambda y, X: (y, np.tile(X, 70)), "limit is 200"),
    ],
)
def test_bad_data_are_refused(bump, change, message):
    with pytest.raises(ValueError, match=message):
        fit_single_index(*change(bump.y, bump.X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"loss": "tukey"}, "loss must be one of"),
        ({"tau": 0.3}, "tau needs loss='quantile'"),
        ({"loss": "quantile", "tau": 1}, "between 0 and 1"),
        ({"loss": "quantile", "tau": 0.999}, "too extreme"),
        ({"n_knots": -1}, "n_knots must be a whole number"),
        ({"n_knots": 2.5}, "n_knots must be a whole number"),
        ({"n_knots": 94}, "100 parameters"),
        ({"cov_type": "HC3"}, "cov_type"),
        ({"start": [1, 1]}, "3 numbers"),
        ({"start": [0, 0, 0]}, "not all zero"),
    ],
)
def test_bad_settings_are_refused(bump, settings, message):
    with pytest.raises(ValueError, match=message):
        fit_single_index(bump.y, bump.X, **settings)


@each_loss
def test_psi_has_the_slope_that_it_reports(loss):
    r = np.linspace(-6, 6, 25)
    slope = (psi(r + 1e-7, **loss) - psi(r - 1e-7, **loss)) / 2e-7
    np.testing.assert_allclose(psi(r, **loss, derivative=True), slope, atol=1e-6)


def test_psi_matches_its_formulas():
    r = np.array([[-6, -2.0], [0.5, 3]])
    np.testing.assert_allclose(psi(r, "huber"), r.clip(-1.345, 1.345))
    np.testing.assert_allclose(psi(r, "bisquare"), r * (1 - (r / 4.685) ** 2).clip(0) ** 2)
    np.testing.assert_allclose(psi(r, "quantile", tau=0.8), 0.8 - (r < 0), atol=1e-3)
