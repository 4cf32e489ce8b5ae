import pickle
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import optimize

from simstudy.estimators import fit_projection_pursuit
from simstudy.estimators.datasets import load_boston
from simstudy.estimators.projection_pursuit import projection_pursuit_search
from simstudy.estimators.projection_pursuit.angles import smallest_angle, with_min_angle
from tests.plain import index_designs as designs
from tests.plain import projection_pursuit as plain
from tests.plain.index_designs import degrees_between

fit_chen = partial(fit_projection_pursuit, centre=0, radius=1)
fit_two = partial(fit_chen, n_terms=2, n_intervals=8)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def waves():
    return designs.two_waves(np.random.default_rng(1), 400, d=3)


def test_known_angles():
    sixty_apart = np.linalg.cholesky(0.5 + 0.5 * np.eye(3))
    assert smallest_angle(sixty_apart) == pytest.approx(np.degrees(np.arctan(2**0.5)))
    assert smallest_angle(plain.unit(np.array([[1, 0, 0], [0, 1, 0], [1, 1, 0.1]]))) == pytest.approx(
        4.0447, abs=1e-4
    )
    assert smallest_angle(np.array([[0.6, 0.8]])) == pytest.approx(90)
    assert smallest_angle(np.array([[1.0, 0], [-1, 0]])) == 0


@pytest.mark.parametrize("seed", range(10))
def test_opening_stops_at_the_constraint(seed):
    rng = np.random.default_rng(seed)
    A = plain.unit(rng.normal(size=(2 + seed % 3, 4)))
    A[1] = A[0] if seed < 3 else A[1]
    assert smallest_angle(A) == pytest.approx(plain.angle(A), abs=1e-5)
    expected = max(plain.angle(A), 50)
    assert plain.angle(with_min_angle(A, np.sin(np.radians(50)))) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("d", [2, 6])
def test_it_matches_the_plain_fit(degree, d):
    y, X, *_ = designs.two_waves(np.random.default_rng(d), 500, d)
    fit = fit_two(y, X, degree=degree, n_intervals=13)
    directions, fitted = plain.fit(y, X, 2, degree, 13)
    np.testing.assert_allclose(fit.fittedvalues, fitted, atol=2e-3 if degree == 1 else 1e-5)
    assert abs(fit.directions @ directions.T).max(axis=1) == pytest.approx([1, 1], abs=1e-6)


@pytest.mark.parametrize("smoothing", [0, 1e-3, 5])
def test_the_terms_are_the_linear_fit_at_the_directions(waves, smoothing):
    fit = fit_two(waves.y, waves.X, smoothing=smoothing)
    _, residuals, *_ = plain.Model(waves.y, waves.X, 2, smoothing=smoothing).linear(fit.directions)
    np.testing.assert_allclose(fit.resid, residuals, atol=1e-7)
    np.testing.assert_allclose(fit.predict(waves.X), waves.y - residuals, atol=1e-7)
    values = np.array([term(waves.X @ a) for term, a in zip(fit.terms, fit.directions, strict=True)])
    np.testing.assert_allclose(values.mean(axis=1), 0, atol=1e-10)
    assert values[0].var() > values[1].var()
    assert all(a[abs(a).argmax()] > 0 for a in fit.directions)


def test_a_binding_constraint_matches_a_search_along_it():
    y, X, *_ = designs.two_waves(np.random.default_rng(2), 400, d=2, angle=20)
    fit, model = fit_two(y, X, min_angle=40), plain.Model(y, X, 2)

    def objective(first):
        both = np.radians([first, first + 40])
        return model.linear(np.column_stack([np.cos(both), np.sin(both)]))[0]

    rough = min(range(180), key=objective)
    best = optimize.minimize_scalar(objective, bounds=(rough - 1, rough + 1))
    assert fit.constraint_binds
    assert fit.angle == pytest.approx(40, abs=1e-6)
    assert model.linear(fit.directions)[0] == pytest.approx(best.fun, rel=1e-6)
    assert not fit_two(y, X, min_angle=5).constraint_binds


@pytest.mark.parametrize(("n_terms", "min_angle"), [(2, 40), (3, 80), (2, 90)])
def test_a_general_optimiser_cannot_do_better_on_the_constraint(n_terms, min_angle):
    y, X, *_ = designs.two_waves(np.random.default_rng(3), 400, d=4, angle=20)
    fit, model = fit_two(y, X, n_terms=n_terms, min_angle=min_angle), plain.Model(y, X, n_terms)

    def objective(flat):
        return model.linear(plain.unit(flat.reshape(n_terms, 4)))[0]

    def room(flat):
        A = plain.unit(flat.reshape(n_terms, 4))
        sines = np.diagonal(np.linalg.inv(A @ A.T)) ** -0.5
        return A[0] @ A[1] if min_angle == 90 else sines - np.sin(np.radians(min_angle))

    constraint = {"type": "eq" if min_angle == 90 else "ineq", "fun": room}
    best = optimize.minimize(objective, fit.directions.ravel(), constraints=constraint, tol=1e-12)
    assert plain.angle(fit.directions) == pytest.approx(min_angle, abs=1e-4)
    assert objective(fit.directions) == pytest.approx(best.fun, rel=1e-4)


def noisy_waves(rng):
    return designs.two_waves(rng, 500, d=10, sigma=0.5)


@pytest.mark.parametrize("design", [noisy_waves, *designs.UNTUNED_PROJECTION_PURSUIT])
def test_the_search_finds_the_optimum_near_the_truth(design):
    rng, wrong = np.random.default_rng(4), 0
    for _ in range(50):
        y, X, A, _ = design(rng)
        wrong += fit_two(y, X, n_terms=len(A)).ssr > 1.01 * fit_two(y, X, n_terms=len(A), start=A).ssr
    assert wrong <= 1


def test_a_term_too_faint_for_a_thousand_rows_is_found_in_all_of_them():
    rng = np.random.default_rng(5)
    links = [lambda u: np.sin(4 * u), lambda u: 0.15 * np.cos(8 * u)]
    for _ in range(4):
        y, X, A, _ = designs.ridges(
            designs.in_ball(rng, 30_000, 5), np.eye(2, 5) + 0.3, links, rng.normal(size=30_000)
        )
        assert degrees_between(fit_two(y, X).directions[1], A[1]) < 8


@pytest.mark.parametrize("n_terms", [1, 2])
def test_bic_finds_the_number_of_terms(n_terms):
    rng = np.random.default_rng(6)
    links = [lambda u: np.sin(5 * u), lambda u: np.cos(6 * u)][:n_terms]
    for _ in range(5):
        X = designs.in_ball(rng, 500, 4)
        y = designs.ridges(X, np.eye(n_terms, 4) + 0.2, links, 0.1 * rng.normal(size=500)).y
        fit = fit_projection_pursuit(y, X)
        size = (fit.n_terms, fit.n_intervals)
        assert size == min(fit.bic, key=fit.bic.get)
        assert fit.n_terms == n_terms
        expected = 500 * np.log(fit.ssr / 500) + (1 + n_terms * (fit.n_intervals + 5)) * np.log(500)
        assert fit.bic[size] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("design", [noisy_waves, *designs.UNTUNED_PROJECTION_PURSUIT])
def test_the_quick_search_and_choice_lose_nothing_to_a_full_grid_from_the_truth(design):
    rng, worse = np.random.default_rng(8), 0
    for _ in range(12):
        y, X, A, _ = design(rng)
        (m, d), fit = X.shape, fit_chen(y, X)
        grid = {N: fit_chen(y, X, start=A, n_intervals=N).ssr for N in (2, 3, 4, 6, 8, 11, 16)}
        best = min(m * np.log(ssr / m) + (1 + len(A) * (N + 1 + d)) * np.log(m) for N, ssr in grid.items())
        worse += min(fit.bic.values()) > best + 3
    assert worse <= 1


def test_the_default_fit_ignores_the_origin_and_units_of_normal_data():
    rng = np.random.default_rng(9)
    links = [np.tanh, lambda u: np.cos(2 * u)]
    y, X, _, mean = designs.ridges(
        rng.normal(size=(500, 4)), np.eye(2, 4) + 0.3, links, 0.2 * rng.normal(size=500)
    )
    fit, moved = fit_projection_pursuit(y, X), fit_projection_pursuit(y, X * [1e-4, 1, 50, 3] + 100)
    assert (fit.nobs, fit.n_terms) == (500, 2)
    assert np.mean((fit.fittedvalues - mean) ** 2) < 0.2**2 / 5
    np.testing.assert_allclose(moved.fittedvalues, fit.fittedvalues, atol=1e-5)


def with_a_stray_value(rng):
    X = rng.normal(size=(500, 4))
    X[0, 1] = 9999
    return X


LONG_TAILED = {
    "lognormal": lambda rng: rng.lognormal(0, 1.5, (500, 4)) - 1,
    "t3": lambda rng: rng.standard_t(3, (500, 4)),
    "a stray value": with_a_stray_value,
    "a rare dummy": lambda rng: np.column_stack([rng.normal(size=(500, 4)), np.arange(500) < 2]),
}


@pytest.mark.parametrize("covariates", LONG_TAILED.values(), ids=LONG_TAILED)
def test_far_rows_do_not_take_the_knots_from_the_others(covariates):
    rng, errors = np.random.default_rng(10), []
    for _ in range(7):
        X = covariates(rng)
        mean = 2 * np.tanh(X[:, :2] @ [0.8, -0.6]) + 2 * np.exp(-((X[:, 1:4] @ [0.5, -0.5, 0.7]) ** 2))
        fit = fit_projection_pursuit(mean + 0.3 * rng.normal(size=500), X)
        errors.append(np.mean((fit.fittedvalues - mean) ** 2))
        assert fit.nobs == 500
        np.testing.assert_allclose(fit.predict(X), fit.fittedvalues, atol=1e-6)
    assert np.median(errors) < 0.3**2 / 5  # two terms cost about a fifteenth of the errors' variance


def test_without_far_rows_the_default_is_chens_fit_on_standardised_columns():
    y, X, *_ = designs.wave_and_square(np.random.default_rng(11), 500, 4)
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = fit_chen(y, standard / np.linalg.norm(standard, axis=1).max())
    np.testing.assert_allclose(fit_projection_pursuit(y, X).fittedvalues, expected.fittedvalues, atol=1e-6)


def test_a_far_row_is_predicted_from_the_ends_of_the_projections(waves):
    fit = fit_projection_pursuit(waves.y, waves.X, n_terms=2)
    far = fit.ball.centre + 50 * np.linalg.pinv(fit.params) @ [1, -1]
    projections = (waves.X - fit.ball.centre) @ fit.params.T
    expected = fit.intercept + fit.terms[0](projections[:, 0].max()) + fit.terms[1](projections[:, 1].min())
    with pytest.warns(UserWarning, match="nearest supported point"):
        assert fit.predict([far]) == pytest.approx(expected)
    assert fit.outside([far, fit.ball.centre]).tolist() == [True, False]
    assert not fit.outside(waves.X).any()


def test_bic_tries_finer_splines_while_they_help():
    y, X, *_ = designs.two_waves(np.random.default_rng(7), 4000, d=2, sigma=0.01)
    assert fit_projection_pursuit(y, X, degree=1).n_intervals > 22


def test_a_shared_search_gives_the_same_bits(waves):
    search = projection_pursuit_search(waves.y, waves.X)
    for settings in [{"n_intervals": 16}, {"degree": 1}, {"n_intervals": 4}]:
        alone = fit_projection_pursuit(waves.y, waves.X, **settings)
        assert (search.fit(**settings).fittedvalues == alone.fittedvalues).all()


def test_a_centre_and_radius_undo_a_change_of_units(waves):
    centre, radius = np.array([5, -200, 0.1]), np.array([0.01, 30, 2])
    X = centre + radius * waves.X
    fit, moved = fit_two(waves.y, waves.X), fit_two(1e9 * waves.y + 7, X, centre=centre, radius=radius)
    np.testing.assert_allclose(moved.directions, fit.directions, atol=1e-6)
    np.testing.assert_allclose(moved.predict(X) / 1e9, fit.fittedvalues, atol=1e-6)
    np.testing.assert_allclose((X - centre) @ moved.params.T, waves.X @ fit.directions.T, atol=1e-6)


def test_rows_outside_the_ball_play_no_part(waves):
    y, X = np.append([1e9, -5], waves.y), np.vstack([[[1, 1, 0], [0, 0, -9]], waves.X])
    fit = fit_two(y, X)
    assert fit.nobs == len(y) - 2
    assert "2 dropped" in fit.summary()
    assert np.isnan(fit.fittedvalues[:2]).all()
    assert (fit.fittedvalues[2:] == fit_two(waves.y, waves.X).fittedvalues).all()
    assert (fit.outside(X) == ~fit.kept).all()
    with pytest.warns(UserWarning, match="2 of 3 rows lie outside"):
        fit.predict(X[:3])


def test_most_rows_are_dropped_only_on_request(waves):
    with pytest.raises(ValueError, match=r"radius='enclose'.*max_dropped"):
        fit_two(waves.y, waves.X, radius=0.7)
    fit = fit_two(waves.y, waves.X, radius=0.7, max_dropped=0.9)
    assert fit.nobs == (np.linalg.norm(waves.X, axis=1) <= 0.7).sum()


def test_the_default_ball_holds_real_data_which_keep_their_labels():
    boston = load_boston().rename(index=lambda row: f"tract {row}")
    X = boston[["rm", "lstat", "tax"]]
    with pytest.raises(ValueError, match=r"506 of 506 rows.*centre='mean', radius='enclose'"):
        fit_chen(boston.medv, X)
    fit = pickle.loads(pickle.dumps(fit_projection_pursuit(boston.medv, X, n_terms=2, n_intervals=8)))
    assert fit.nobs == 506
    assert list(fit.params.columns) == ["rm", "lstat", "tax"]
    pd.testing.assert_series_equal(fit.predict(boston), fit.fittedvalues)
    by_name = fit_two(boston.medv, X, centre=boston.mean(), radius="enclose")
    np.testing.assert_allclose(by_name.directions, fit.directions, atol=1e-6)
    figure = fit.plot()
    for axes, term in zip(figure.axes, fit.terms, strict=True):
        np.testing.assert_allclose(axes.lines[1].get_ydata(), term(axes.lines[1].get_xdata()))
    plt.close(figure)


def test_a_fit_that_did_not_converge_says_so(waves):
    with pytest.warns(RuntimeWarning, match="did not converge"):
        fit = fit_two(waves.y, waves.X, start=waves.directions + 0.1, max_iter=1)
    assert not fit.converged
    assert "NO" in fit.summary()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y, X: (np.append(np.inf, y[1:]), X), "y has an infinite value"),
        (lambda y, X: (y, np.where(X > 0.9, np.nan, X)), "missing value"),
        (lambda y, X: (y * 0, X), "y is constant"),
        (lambda y, X: (y * 1e200, X), "change its units"),
        (lambda y, X: (y[:20], X[:20]), "20 rows in the ball are too few for the 25"),
        (lambda y, X: (y, X[:, [0, 1, 1]] / 2), "'x3' of X is collinear"),
    ],
)
def test_bad_data_are_refused(waves, change, message):
    with pytest.raises(ValueError, match=message):
        fit_two(*change(waves.y, waves.X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_terms": 4}, "exceeds the 3 columns"),
        ({"n_terms": 0}, "n_terms must be"),
        ({"degree": 0}, "degree must be a whole number from 1 to 3"),
        ({"degree": 4}, "degree must be"),
        ({"n_intervals": 0}, "n_intervals must be"),
        ({"min_angle": 0}, "min_angle"),
        ({"min_angle": 91}, "min_angle"),
        ({"smoothing": -1}, "smoothing"),
        ({"radius": 0}, "radius must be positive"),
        ({"radius": "auto"}, "radius must be 'enclose'"),
        ({"centre": [0, 0]}, "centre has 2 numbers"),
        ({"max_dropped": 1}, "max_dropped"),
        ({"start": [[1, 0, 0]]}, "start has 1 directions"),
    ],
)
def test_bad_settings_are_refused(waves, settings, message):
    with pytest.raises(ValueError, match=message):
        fit_two(waves.y, waves.X, **settings)
