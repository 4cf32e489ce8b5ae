"""The tests of the assumed forms, and the wider models, against plain formulas and known truths."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import integrate, optimize, special, stats
from scipy.special import expit

from simstudy.estimators import fit_nonignorable
from simstudy.estimators.nonignorable.densities.mechanisms import MECHANISMS
from simstudy.estimators.nonignorable.design import outcome_design, response_design
from simstudy.estimators.nonignorable.inference import estimate
from simstudy.estimators.nonignorable.sample import FAMILIES, read
from simstudy.estimators.nonignorable.search.scan import Maximum, build_model
from simstudy.estimators.nonignorable.widening import continuous_laws, count_laws
from simstudy.estimators.nonignorable.widening.extensions import (
    CUBICS,
    DISPERSION,
    EXTRA_ZEROS,
    POWER,
    SHAPE,
    SPLINES,
    SPREAD,
    Extensions,
)
from tests.plain.nonignorable import KNOWN, WRONG_FORMS, Plain, jacobian, simulate, sinh_arcsinh_rows

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::simstudy.estimators.nonignorable.IdentificationWarning"
)

POISSON_MEAN, BINOMIAL_MEAN = 2.660289, 2.017660  # E(Y) of `simulate`, by quadrature
GAMMA_MEAN = POISSON_MEAN * math.exp(-0.5)


def fit(y, X, Z, family="gaussian", mechanism="logistic", **options):
    return fit_nonignorable(y, X, Z, family=family, mechanism=mechanism, **KNOWN.get(family, {}) | options)


def wrong(form, seed=0, n=1000):
    family, changes = WRONG_FORMS[form]
    return (*simulate(seed, n, family, **changes), family)


def extended(data, family, mechanism, added, is_underdispersed=False):
    """The wider likelihood, and a point of it that is no maximum."""
    sample = read(*data, family, None, 5 if family == "binomial" else None, None)
    model = build_model(outcome_design(sample, 1, 3, 0), response_design(sample), MECHANISMS[mechanism])
    extensions = Extensions.of(model, mechanism, model.ignorable.parameters)
    extensions = replace(extensions, is_underdispersed=is_underdispersed)
    at = extensions.embed(model.ignorable.parameters, ())[extensions.uses(added)]
    at += np.random.default_rng(2).normal(0, 0.1, len(at))
    at[-1] = -0.8
    return extensions, extensions.likelihood(added), at


def plain_loglik(extensions, at, law_of_row, expect):
    """``law_of_row(i, eta)`` is a density of y, and ``expect`` sums or integrates a function of y."""
    sample, d, w = (
        extensions.design.sample,
        extensions.design.outcome.columns,
        extensions.linear_response.columns,
    )
    total = 0.0
    for i, (eta, u) in enumerate(zip(at[: len(d)] @ d, at[-1 - len(w) : -1] @ w, strict=True)):
        density, side = law_of_row(i, eta), 1 if i < len(sample.y) else -1

        def joint(y, density=density, side=side, u=u):
            return density(y) * expit(side * (u + at[-1] * (y - sample.centre) / sample.spread))

        total += math.log(joint(sample.y[i]) if side == 1 else expect(joint))
    return total


def conway_maxwell(mean, nu, trials=None):
    """The chances of 0, 1, 2, ... under the law that has this mean."""
    y = np.arange(trials + 1 if trials else 200)
    log_base = -nu * (special.gammaln(y + 1) + (special.gammaln(trials - y + 1) if trials else 0))
    tilt = optimize.brentq(lambda t: special.softmax(log_base + t * y) @ y - mean, -200, 200, xtol=1e-14)
    return np.pad(special.softmax(log_base + tilt * y), (0, 200 - len(y)))


def assert_derivatives_match_differences(evaluate, at):
    point = evaluate(at)
    np.testing.assert_allclose(point.gradient, jacobian(lambda p: evaluate(p).llf, at), rtol=1e-5, atol=1e-4)
    hessian = jacobian(lambda p: evaluate(p).gradient, at)
    np.testing.assert_allclose(-point.information, hessian, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize(
    ("mechanism", "shape"), [("logistic", [0.7, 0.4]), ("probit", [-0.8, 0.7]), ("cloglog", [0.3, -0.3])]
)
def test_the_flexible_errors_likelihood(mechanism, shape):
    added = {SHAPE, SPREAD, CUBICS, SPLINES}
    extensions, likelihood, at = extended(simulate(1, 200), "gaussian", mechanism, added)
    at[extensions.blocks == SHAPE] = shape
    sample, d, w = (
        extensions.design.sample,
        extensions.design.outcome.columns,
        extensions.response(added).columns,
    )
    alpha, (skew, tail) = at[-1] / sample.spread, continuous_laws.error_shape(shape)
    rows = sinh_arcsinh_rows(
        np.append(sample.y, np.full(sample.n - len(sample.y), np.nan)),
        at[: len(d)] @ d,
        np.exp(at[len(d) : len(d) + len(extensions.spread)] @ extensions.spread),
        skew,
        math.exp(tail),
        at[-1 - len(w) : -1] @ w - alpha * sample.centre,
        alpha,
        mechanism,
    )
    bends = at[extensions.blocks >= CUBICS]
    assert likelihood.evaluate(at).llf == pytest.approx(rows.sum() - bends @ bends / 200, abs=1e-4)
    assert_derivatives_match_differences(likelihood.evaluate, at)


@pytest.mark.parametrize("s", [0.05, 0.3, 2.0])
def test_the_free_dispersion_likelihood_is_the_negative_binomial(s):
    data = simulate(1, 200, "poisson")
    extensions, likelihood, at = extended(data, "poisson", "logistic", {DISPERSION})
    design = extensions.design
    at[len(design.outcome.columns)] = s
    point = likelihood.evaluate(at)
    values = estimate(design, extensions.linear_response, likelihood, Maximum(point, "failed"), False).values
    plain = Plain(*data, "negative_binomial", "logistic", 1, design.sample.centre / (math.cosh(s) - 1))
    assert point.llf == pytest.approx(plain.loglik(np.delete(values, len(design.outcome.columns))), abs=1e-6)
    assert_derivatives_match_differences(likelihood.evaluate, at)


@pytest.mark.parametrize(("s", "most_trials"), [(0.3, 6), (1.5, 3000)])
def test_the_free_dispersion_of_trials_is_the_beta_binomial(s, most_trials):
    rng, (y, X, Z) = np.random.default_rng(0), simulate(1, 120, "binomial")
    trials = rng.integers(1, most_trials, 120)
    sample = read(y * 0 + rng.binomial(trials, 0.4), X, Z, "binomial", None, trials, None)
    model = build_model(outcome_design(sample, 0, 3, 0), response_design(sample), MECHANISMS["logistic"])
    likelihood = Extensions.of(model, "logistic", model.ignorable.parameters).likelihood({DISPERSION})
    d, w, phi = model.design.outcome.columns, model.response.columns, (math.cosh(s) - 1) / sample.centre
    at = np.concatenate([rng.normal(0, 0.3, len(d)), [s], rng.normal(0, 0.3, len(w)), [-0.8]])
    expected = 0.0
    for i, (p, u, m) in enumerate(
        zip(expit(at[: len(d)] @ d), at[-1 - len(w) : -1] @ w, sample.known, strict=True)
    ):
        values, side = (sample.y[i : i + 1], 1) if i < len(sample.y) else (np.arange(m + 1), -1)
        responding = expit(side * (u + at[-1] * (values - sample.centre) / sample.spread))
        expected += math.log(stats.betabinom.pmf(values, m, p / phi, (1 - p) / phi) @ responding)
    assert likelihood.evaluate(at).llf == pytest.approx(expected, abs=1e-6)
    assert_derivatives_match_differences(likelihood.evaluate, at)


@pytest.mark.parametrize(
    ("family", "s", "zeros"),
    [
        ("poisson", 0.3, 0),
        ("poisson", 2.5, 0),
        ("binomial", 1.5, 0),
        ("poisson", 0, 0.6),
        ("poisson", 1, 1.2),
    ],
)
def test_the_likelihood_of_counts_with_less_variance_or_extra_zeros(family, s, zeros):
    own = {block: value for block, value in [(DISPERSION, s), (EXTRA_ZEROS, zeros)] if value}
    extensions, likelihood, at = extended(simulate(1, 120, family), family, "logistic", own, True)
    first = len(extensions.design.outcome.columns)
    at[first : first + len(own)] = list(own.values())
    nu, kept = count_laws.concentration(s)[0], math.exp(1 - math.cosh(zeros))

    def law_of_row(i, eta):
        is_binomial = family == "binomial"
        chances = (
            conway_maxwell(5 * expit(eta), nu, 5) if is_binomial else conway_maxwell(math.exp(eta) / kept, nu)
        )
        return lambda y: kept * chances[np.intp(y)] + (1 - kept) * (y == 0)

    expected = plain_loglik(extensions, at, law_of_row, lambda joint: joint(np.arange(200)).sum())
    assert likelihood.evaluate(at).llf == pytest.approx(expected, abs=1e-6)
    assert_derivatives_match_differences(likelihood.evaluate, at)


@pytest.mark.parametrize(
    ("power", "added"), [(0, {POWER}), (-0.4, {POWER, SPREAD}), (2.5, {POWER}), (1, {SPREAD})]
)
def test_the_wider_gamma_likelihood_is_scipys_generalised_gamma(power, added):
    extensions, likelihood, at = extended(simulate(1, 60, "gamma"), "gamma", "logistic", added)
    blocks, first = extensions.blocks[extensions.uses(added)], len(extensions.design.outcome.columns)
    at[blocks == POWER] = 4 * math.asin((power - 1) / 4)
    spread = extensions.spread if SPREAD in added else extensions.spread[:1]
    shapes = np.exp(at[first : first + len(spread)] @ spread)

    def law_of_row(i, eta):
        law, args = (
            (stats.gengamma, (shapes[i] / power**2, power))
            if power
            else (stats.lognorm, (shapes[i] ** -0.5,))
        )
        scale = math.exp(eta) / law.mean(*args)
        return lambda y: law.pdf(y, *args, scale=scale)

    def expect(joint):
        log_y = np.linspace(-15, 10, 2001)
        return integrate.trapezoid(joint(np.exp(log_y)) * np.exp(log_y), log_y)

    assert likelihood.evaluate(at).llf == pytest.approx(
        plain_loglik(extensions, at, law_of_row, expect), abs=1e-5
    )
    assert_derivatives_match_differences(likelihood.evaluate, at)


def thinned(rng, eta):
    trials = np.ceil(2 * np.exp(eta)).astype(int)
    return rng.binomial(trials, np.exp(eta) / trials)


def with_zeros(share, level=1):
    return lambda rng, eta: rng.poisson(level * np.exp(eta) / (1 - share)) * (rng.random(len(eta)) > share)


@pytest.mark.parametrize(
    ("family", "draw_y", "form", "law"),
    [
        ("poisson", thinned, "dispersion", {"nu": 1.8}),
        ("negative_binomial", thinned, "dispersion", {"nu": 1.8}),
        ("poisson", with_zeros(0.15), "zeros", {"share of extra zeros": 0.15}),
        ("poisson", with_zeros(0.8), "zeros", {"share of extra zeros": 0.8}),
        ("gamma", lambda rng, eta: rng.lognormal(eta - 0.18, 0.6), "gamma_law", {"shape": 0.6**-2}),
        ("gamma", lambda rng, eta: rng.gamma(2.5 * np.exp(eta), 0.4), "error_spread", {"shape": 3.2}),
    ],
)
def test_a_wrong_law_of_counts_or_amounts_is_found_and_mended(family, draw_y, form, law):
    data, mean = simulate(0, 8000, family, draw_y=draw_y), GAMMA_MEAN if family == "gamma" else POISSON_MEAN
    found, paper = fit(*data, family, n_knots=2), fit(*data, family, n_knots=2, widen=False)
    assert form in found.widened and "misfit" not in found.flags
    assert found.mean_conf_int(0.01)[0] < mean < found.mean_conf_int(0.01)[1]
    assert abs(paper.mean - mean) > 3 * paper.mean_se
    assert {name: found.law[name] for name in law} == pytest.approx(law, rel=0.2)
    assert "widened to" in found.summary()


def test_zeros_among_large_counts_are_not_taken_for_variance():
    y, X, Z = simulate(0, 300, "poisson", alpha=0, draw_y=with_zeros(0.1, level=300))
    found = fit(y, X, Z, "poisson", n_knots=3, scan=False)
    assert found.status == "ok"
    assert found.law["share of extra zeros"] == pytest.approx(np.mean(y[~np.isnan(y)] == 0), abs=0.02)


def test_a_y_that_no_wider_law_describes_is_flagged():
    data = simulate(0, 600, "gamma", draw_y=lambda rng, eta: np.exp(eta) * (1 + rng.pareto(3, len(eta))))
    assert "misfit" in fit(*data, "gamma", n_knots=1).flags


def test_correlated_trials_are_found_and_mended():
    def draw_y(rng, eta):
        return rng.binomial(5, rng.beta(9 * expit(eta), 9 * expit(-eta)))

    data = simulate(0, 8000, "binomial", draw_y=draw_y)
    found, paper = fit(*data, "binomial"), fit(*data, "binomial", widen=False)
    assert found.dispersion == found.law["correlation"] == pytest.approx(0.1, abs=0.02)
    assert found.mean_conf_int(0.01)[0] < BINOMIAL_MEAN < found.mean_conf_int(0.01)[1]
    assert abs(paper.mean - BINOMIAL_MEAN) > 3 * paper.mean_se


def test_the_interval_of_a_fit_with_two_maxima_spans_both():
    data = simulate(8, 500, amplitude=0)
    found, paper = fit(*data), fit(*data, widen=False)
    first, second = paper.maxima[:2]
    assert found.widened == () and "multimodal" in found.flags and first.llf - second.llf < 1.92
    assert not paper.mean_conf_int()[0] < second.mean < paper.mean_conf_int()[1]
    assert all(found.mean_conf_int()[0] < top.mean < found.mean_conf_int()[1] for top in (first, second))


def test_a_likelihood_that_rises_to_an_infinite_alpha_still_bounds_the_mean():
    data = simulate(29, 500, "bernoulli", amplitude=1)
    found, paper = fit(*data, "bernoulli"), fit(*data, "bernoulli", widen=False)
    assert (paper.status, found.status, found.widened, "weak" in found.flags) == ("boundary", "ok", (), True)
    assert found.alpha_conf_int()[0] == -math.inf
    assert 0.25 < found.mean_conf_int()[0] < paper.mean < found.mean_conf_int()[1] < 0.65


def test_a_fit_whose_forms_pass_is_the_papers():
    data = simulate(1, 1000)
    default, paper = fit(*data), fit(*data, widen=False)
    assert (default.widened, default.law, paper.form_pvalues) == ((), {}, {})
    assert min(default.form_pvalues.values()) > 0.1
    assert (default.alpha, default.mean_conf_int()) == (paper.alpha, paper.mean_conf_int())
    assert default.summary().count("kept") == paper.summary().count("not tested, as") == 3
    assert "Cannot be tested" in default.summary() and "Cannot be tested" in paper.summary()
    assert fit(*wrong("error_shape")[:3], alpha=1).widened == ()


@pytest.mark.parametrize(
    ("form", "law"),
    [
        ("error_shape", {"sigma": 1.0, "skewness": 1.0}),
        ("error_spread", {"least sigma": 0.5, "greatest sigma": 2.3}),
        ("dispersion", {"size": 4.0}),
        ("responding", {}),
    ],
)
def test_a_wrong_form_is_found_and_mended(form, law):
    data = wrong(form, n=6000)
    mean = POISSON_MEAN if form == "dispersion" else 0.5
    found, paper = fit(*data, n_knots=2), fit(*data, n_knots=2, widen=False)
    assert form in found.widened and found.form_pvalues[form] < 1e-6
    assert not set(found.widened) - {form, "responding"}
    assert "widened to" in found.summary()
    assert found.mean_conf_int(0.01)[0] < mean < found.mean_conf_int(0.01)[1]
    assert abs(paper.mean - mean) > 3 * paper.mean_se
    assert {name: found.law[name] for name in law} == pytest.approx(law, rel=0.2)
    assert found.fittedvalues.mean() == pytest.approx(found.mean)
    np.testing.assert_allclose(found.predict(*data[1:3]), found.fittedvalues, atol=1e-9)
    best = found.maxima[0]
    curve = pickle.loads(pickle.dumps(found)).sensitivity([best.alpha])
    assert [curve.llf[0], curve.mean[0]] == pytest.approx([best.llf, best.mean], abs=1e-4)


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("family", FAMILIES)
def test_responding_is_tested_in_every_family_and_mechanism(family, mechanism):
    found = fit(*simulate(0, 2000, family, mechanism, bend=1.5), family, mechanism, n_knots=1)
    assert (found.status, found.widened[-1:]) == ("ok", ("responding",))
    assert found.form_pvalues["responding"] < 0.01


def test_a_wrong_negative_binomial_size_is_estimated():
    found = fit(*simulate(0, 3000, "negative_binomial"), "negative_binomial", size=12.0)
    assert "dispersion" in found.widened
    assert found.dispersion == pytest.approx(3, rel=0.25)


def test_an_excess_variance_that_is_hard_to_see_leaves_the_mean_covered():
    """Testing the dispersion at 1% would cover in 81% of these samples."""

    def draw_y(rng, eta):
        return rng.poisson(rng.gamma(14, np.exp(eta) / 14))

    fits = (fit(*simulate(seed, 1000, "poisson", draw_y=draw_y), "poisson", n_knots=0) for seed in range(200))
    lower, upper = np.array([found.mean_conf_int() for found in fits]).T
    assert np.mean((lower < POISSON_MEAN) & (upper > POISSON_MEAN)) > 0.95 - 2.5 * math.sqrt(
        0.95 * 0.05 / 200
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma"])
def test_the_tests_keep_their_size(family):
    fits = (fit(*simulate(seed, 600, family), family, n_knots=1) for seed in range(200))
    pvalues = pd.DataFrame([found.form_pvalues for found in fits])
    for form in pvalues:
        # A chance excess of zeros often widens the dispersion first, and then no longer shows.
        side = "greater" if form == "zeros" else "two-sided"
        assert stats.binomtest(int((pvalues[form] < 0.1).sum()), 200, 0.1, side).pvalue > 0.002, form


def test_where_alpha_is_plain_the_test_of_responding_is_the_usual_score_test():
    y, X, Z = simulate(0, 3000, alpha=0, bend=0.3)
    rng, seen = np.random.default_rng(0), ~np.isnan(y)
    y = np.where(seen, np.sin(40 * X[:, 0]) + 5 * Z[:, 1] ** 2 + 0.3 * rng.normal(size=3000), np.nan)
    found = fit(y, X, Z, n_knots=0)
    linear = sm.GLM(seen, np.column_stack([np.ones(3000), X, Z]), sm.families.Binomial()).fit()
    statistic = linear.score_test(exog_extra=np.hstack([Z**2, Z**3]))[0].item()
    assert stats.chi2.isf(found.form_pvalues["responding"], 3) == pytest.approx(statistic, rel=0.25)


@pytest.mark.parametrize("n", [500, 20_000])
def test_intervals_with_bends_are_those_of_a_dense_profile(n):
    data = simulate(
        0, n, "bernoulli", bend=1.5
    )  # its law is never widened, so the paper's fit is the straight one
    found, paper = fit(*data, "bernoulli", n_knots=0), fit(*data, "bernoulli", n_knots=0, widen=False)
    assert found.widened == ("responding",)
    curve = found.sensitivity(found.maxima[0].alpha + found.alpha_se * np.linspace(-5, 5, 81))
    room = stats.chi2.ppf(0.9, 1) - 2 * (found.llf - curve.llf)
    means, reach = curve.mean[room > 0], np.sqrt(room[room > 0]) * curve.mean_se[room > 0]
    lower, upper = (means - reach).min(), (means + reach).max()
    if found.sensitivity([paper.alpha]).llf[0] > found.llf - 8:
        lower, upper = min(lower, paper.mean_conf_int(0.1)[0]), max(upper, paper.mean_conf_int(0.1)[1])
    assert found.mean_conf_int(0.1) == pytest.approx((lower, upper), abs=0.02 * (upper - lower))
    assert lower < found.mean < upper


def test_pvalues_with_bends_agree_with_the_intervals():
    y, X, Z, _ = wrong("responding")
    noise = np.random.default_rng(5).normal(size=1000)
    found = fit(y, pd.DataFrame({"x1": X[:, 0], "x2": X[:, 1], "noise": noise}), Z)
    level = optimize.brentq(lambda alpha: found.conf_int(alpha).loc["noise"].prod(), 1e-3, 0.999)
    assert found.pvalues["noise"] == pytest.approx(level, abs=1e-6)
    assert list(found.response.params.index) == ["const", "x1", "x2", "noise", "z1", "z2"]
    assert abs(found.response.params["noise"]) < 3 * found.response.bse["noise"] < 0.4


@pytest.mark.parametrize("form", ["error_shape", "error_spread", "responding"])
def test_units_and_the_order_of_rows_do_not_matter(form):
    y, X, Z, _ = wrong(form)
    order = np.random.default_rng(0).permutation(1000)
    base, moved = fit(y, X, Z), fit(1e4 * (y[order] + 100), 1e-3 * X[order], 1e5 * (Z[order] + 2000))
    assert moved.widened == base.widened != ()
    assert np.array(moved.mean_conf_int()) / 1e4 - 100 == pytest.approx(base.mean_conf_int(), abs=1e-4)


def test_a_sign_holds_in_the_wider_model():
    found = fit(*wrong("responding")[:3], sign=1)
    assert found.widened == ("responding",) and found.alpha_conf_int(0.001)[0] >= 0


def test_light_tails_are_left_to_the_gaussian():
    data = simulate(1, 1000, draw_y=lambda rng, eta: eta + rng.uniform(-1.7, 1.7, len(eta)))
    found = fit(*data)
    assert found.form_pvalues["error_shape"] < 1e-6 and found.widened == ()
    assert "the tails are light" in found.summary()


def test_a_level_with_one_respondent_gets_no_scale_of_its_own():
    y, X, Z, _ = wrong("error_spread")
    rare = np.zeros(1000)
    rare[[np.isnan(y).argmin(), np.isnan(y).argmax()]] = 1
    found = fit(y, np.column_stack([X, rare]), Z)
    assert (found.status, "error_spread" in found.widened) == ("ok", True)
    assert found.law["least sigma"] > 0.3


def test_a_stretch_of_z_where_everyone_responds_leaves_the_bends_finite():
    rng = np.random.default_rng(0)
    z = rng.random(1000)
    y = np.where((z < 0.7) & (z > 0.3) & (rng.random(1000) < 0.5), np.nan, rng.normal(2 * np.sin(6 * z)))
    found = fit(y, None, z, mechanism="cloglog", n_knots=4)
    assert (found.status, found.widened[-1]) == ("ok", "responding")
    assert found.mean_conf_int()[0] < np.mean(2 * np.sin(6 * z)) < found.mean_conf_int()[1]


def test_a_sample_too_small_for_a_flexible_law_says_so():
    found = fit(*simulate(0, 60))
    assert "error_shape" not in found.form_pvalues and "as the data are too few" in found.summary()
