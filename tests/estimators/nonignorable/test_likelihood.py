"""The likelihood, its derivatives and its integrals, against finite differences and quadrature."""

import math

import numba
import numpy as np
import pytest
from scipy import integrate, special, stats

from simstudy.estimators.nonignorable.densities import elementary, families, rows
from simstudy.estimators.nonignorable.densities.mechanisms import MECHANISMS
from simstudy.estimators.nonignorable.design import outcome_design, response_design
from simstudy.estimators.nonignorable.inference import estimate
from simstudy.estimators.nonignorable.sample import FAMILIES, read
from simstudy.estimators.nonignorable.search.scan import Maximum, build_model
from tests.plain.nonignorable import KNOWN, SURVIVAL, Plain, jacobian, simulate

CELLS = [(family, mechanism, None) for family in FAMILIES for mechanism in MECHANISMS]
CELLS += [("bernoulli", "logistic", "probit"), ("binomial", "probit", "cloglog")]


def log_integral(family, mechanism, eta, s, alpha, u, known=1.0):
    table = family.table(np.arange(2.0**16), known) if family.table else np.empty(0)
    eta, u, known = (np.array([float(value)]) for value in (eta, u, known))
    scratch = np.empty((4, 1)), np.empty((4, 4, 1))
    integral = rows.missing_rows(family, MECHANISMS[mechanism])
    return integral(0, eta, u, float(alpha), 0.0, known, family.constants(s), table, *scratch)[0]


def survival(mechanism, t):
    return SURVIVAL[mechanism](np.minimum(t, 500))


@pytest.mark.parametrize(
    ("name", "exact", "points", "tolerance"),
    [
        ("exp", np.exp, np.linspace(-700, 700, 20_001), 1e-15),
        ("log", np.log, np.r_[np.geomspace(1e-300, 1e300, 10_000), np.linspace(0.5, 2, 10_000)], 1e-15),
        ("erfcx", special.erfcx, np.r_[0, np.geomspace(1e-6, 1e8, 10_000)], 1e-12),
    ],
)
def test_elementary_functions(name, exact, points, tolerance):
    function = getattr(elementary, name)
    compiled = numba.njit(lambda x: function(x))
    np.testing.assert_allclose([compiled(x) for x in points], exact(points), rtol=tolerance)


@pytest.mark.parametrize(("family", "mechanism", "link"), CELLS)
def test_value_score_and_hessian(family, mechanism, link):
    y, X, Z = simulate(1, 200, family, mechanism)
    known = KNOWN.get(family, {})
    sample = read(y, X, Z, family, link, known.get("trials"), known.get("size"))
    design, response = outcome_design(sample, 1, 3, 0), response_design(sample)
    model = build_model(design, response, MECHANISMS[mechanism])
    evaluate = model.likelihood.evaluate
    at = model.ignorable.parameters + np.random.default_rng(2).normal(0, 0.1, len(model.ignorable.parameters))
    at[-1] = -0.8
    point = evaluate(at)

    plain = Plain(y, X, Z, family, mechanism, 1, *known.values(), link=link or "logistic")
    in_users_units = estimate(design, response, model.likelihood, Maximum(point, "failed"), False).values
    assert point.llf == pytest.approx(plain.loglik(in_users_units), abs=1e-6)
    np.testing.assert_allclose(point.gradient, jacobian(lambda p: evaluate(p).llf, at), rtol=1e-6, atol=1e-5)
    hessian = jacobian(lambda p: evaluate(p).gradient, at)
    np.testing.assert_allclose(-point.information, hessian, rtol=1e-6, atol=1e-5)
    np.testing.assert_allclose(model.likelihood.row_scores(point).sum(axis=1), point.gradient, atol=1e-10)


def test_gaussian_probit_integral_has_the_closed_form():
    rng = np.random.default_rng(0)
    for eta, s, alpha, standardised in rng.uniform([-5, -1, -10, -5], [5, 1, 10, 3.7], (300, 4)):
        u = standardised * math.hypot(1, alpha * math.exp(s)) - alpha * eta
        found = log_integral(families.GAUSSIAN, "probit", eta, s, alpha, u)
        assert found == pytest.approx(special.log_ndtr(-standardised), abs=1e-8)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_gaussian_integral_matches_adaptive_quadrature(mechanism):
    rng = np.random.default_rng(1)
    for log_a, middle, sign in zip(
        rng.uniform(-2, 2.5, 60), rng.uniform(-3, 3, 60), [1, -1] * 30, strict=True
    ):
        alpha = sign * math.exp(log_a)
        u = middle * max(1, abs(alpha))

        def integrand(y, alpha=alpha, u=u):
            return math.exp(-y * y / 2) / math.sqrt(2 * math.pi) * survival(mechanism, alpha * y + u)

        exact = integrate.quad(integrand, -30, 30, points=[0, -u / alpha], epsabs=1e-14, limit=200)[0]
        found = math.exp(log_integral(families.GAUSSIAN, mechanism, 0, 0, alpha, u))
        assert found == pytest.approx(exact, rel=1e-6, abs=1e-10)


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_gamma_integral_matches_adaptive_quadrature(mechanism):
    rng = np.random.default_rng(2)
    for s, alpha, middle, shift in rng.uniform([-1.5, -15, 0, -3], [4, 5, 2, 3], (60, 4)):
        shape, u = math.exp(s), shift - alpha * middle

        def integrand(t, s=s, shape=shape, alpha=alpha, u=u):
            log_density = shape * (s + t - math.exp(t)) - math.lgamma(shape)
            return math.exp(log_density) * survival(mechanism, alpha * math.exp(t) + u)

        breaks = [-20, -5, -1, 0, 1, math.log(middle)]
        exact = integrate.quad(integrand, -200, 7, points=breaks, epsabs=1e-14, epsrel=1e-10, limit=200)[0]
        found = math.exp(log_integral(families.GAMMA, mechanism, 0, s, alpha, u))
        assert found == pytest.approx(exact, rel=1e-6, abs=1e-10)


@pytest.mark.parametrize("mechanism", MECHANISMS)
@pytest.mark.parametrize("mean", [0.01, 3, 40, 400])
def test_sums_over_counts_lose_no_mass(mechanism, mean):
    y = np.arange(60_000)
    binomial = families.binomial(MECHANISMS["logistic"])
    for family, eta, known, law in [
        (families.POISSON, math.log(mean), 1, stats.poisson(mean)),
        (families.NEGATIVE_BINOMIAL, math.log(mean), 0.4, stats.nbinom(0.4, 0.4 / (0.4 + mean))),
        (families.NEGATIVE_BINOMIAL, math.log(mean), 30, stats.nbinom(30, 30 / (30 + mean))),
        (binomial, special.logit(mean / 410), 410, stats.binom(410, mean / 410)),
    ]:
        chances = law.pmf(y)
        for alpha in np.array([-1.5, 0, 1.5]) / law.std():
            u = 1 - alpha * mean
            exact = math.log(chances @ survival(mechanism, alpha * y + u))
            assert log_integral(family, mechanism, eta, 0, alpha, u, known) == pytest.approx(exact, abs=1e-9)


def test_a_chance_too_small_for_floats_keeps_its_logarithm():
    assert log_integral(families.GAUSSIAN, "cloglog", 0, 0, 0, 8) == pytest.approx(-math.exp(8))
    assert log_integral(families.POISSON, "probit", 0, 0, 0, 50) == pytest.approx(special.log_ndtr(-50))


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_the_sum_for_one_trial_is_the_general_one_far_into_the_tails(mechanism):
    link, rng = MECHANISMS["logistic"], np.random.default_rng(0)
    eta, u = rng.normal(0, 10, 101), rng.normal(0, 3 if mechanism == "cloglog" else 30, 101)
    general, binary = ((np.zeros((4, 101)), np.zeros((4, 4, 101))) for _ in range(2))
    any_trials = rows.missing_rows(families.binomial(link), MECHANISMS[mechanism])
    one_trial = rows.missing_binary_rows(link, MECHANISMS[mechanism])
    for alpha in (-4.0, 0.0, 2.5):
        expected = any_trials(3, eta, u, alpha, 0.4, np.ones(101), (0.0,), np.zeros(2), *general)
        assert one_trial(3, eta, u, alpha, 0.4, *binary) == pytest.approx(expected, rel=1e-12)
        for found, sums in zip(binary, general, strict=True):
            np.testing.assert_allclose(found, sums, rtol=1e-7, atol=1e-7)


def test_rows_are_chained_across_blocks_of_any_size():
    rng, n, n_respondents = np.random.default_rng(0), 2500, 1300
    blocks = np.array([(rows.ETA, 0, 7), (rows.S, 7, 9), (rows.SKEW, 9, 10), (rows.U, 10, 14)])
    channels = blocks[:, 0].repeat(blocks[:, 2] - blocks[:, 1])
    columns, scores, curvatures = (
        rng.normal(size=(14, n)),
        rng.normal(size=(6, n)),
        rng.normal(size=(6, 6, n)),
    )
    curvatures += curvatures.swapaxes(0, 1)
    for channel in (rows.ETA, rows.S, rows.SKEW):
        curvatures[channel, rows.U, :n_respondents] = curvatures[rows.U, channel, :n_respondents] = 0
    gradient, information = np.zeros(14), np.zeros((14, 14))
    rows.chain(columns, blocks, n_respondents, scores, curvatures, gradient, information)
    np.testing.assert_allclose(gradient, (columns * scores[channels]).sum(axis=1))
    expected = np.einsum("ji,ki,jki->jk", columns, columns, curvatures[channels][:, channels])
    np.testing.assert_allclose(-information, expected)


def test_a_sum_that_would_be_too_long_rejects_the_step():
    assert log_integral(families.POISSON, "logistic", 30, 0, 1, 0) == -math.inf
    assert log_integral(families.GAUSSIAN, "logistic", 0, 30, 1, 0) == -math.inf


def test_the_gaussian_logistic_model_has_an_exact_mirror():
    """(mean, alpha, theta) = (0, 1, -0.5) and (1, -1, 0.5) give every row the same likelihood."""
    y, scratch = np.array([-1.3, 0.2, 2.4]), (np.empty((4, 3)), np.empty((4, 4, 3)))

    def loglik(mean, alpha, theta):
        constants, ones = families.GAUSSIAN.constants(0.0), np.ones(3)
        seen = rows.outcome_rows(families.GAUSSIAN)(y, ones, mean * ones, ones, constants, *scratch)
        seen += rows.response_rows(MECHANISMS["logistic"])(y, theta * ones, alpha, 0.0, *scratch)
        return seen, log_integral(families.GAUSSIAN, "logistic", mean, 0, alpha, theta)

    assert loglik(0.0, 1.0, -0.5) == pytest.approx(loglik(1.0, -1.0, 0.5), abs=1e-7)
