"""Common random numbers and races."""

import numba
import numpy as np
import pytest
from scipy import stats

import simstudy as ss
from tests.framework.support import assert_same, estimates, run, uniform_study


def two_samples(rng, n, delta):
    return rng.normal(size=n), rng.normal(delta, size=n)


@ss.vectorized
def many_two_samples(rng, size, n, delta):
    return rng.normal(size=size * n).reshape(size, n), stats.norm(delta).rvs((size, n), random_state=rng)


def z_test(data):
    x, y = data
    return ss.Estimate(y.mean(axis=-1) - x.mean(axis=-1), se=(2 / x.shape[-1]) ** 0.5)


def power_study(dgp, sizes, deltas=(0.4,), common=("n", "delta")):
    factors = {"n": sizes, "delta": deltas}
    return ss.Study(
        dgp, factors, lambda delta: delta, {"z": ss.vectorized(z_test)}, common_random_numbers=common
    )


@pytest.mark.parametrize("dgp", [two_samples, many_two_samples])
def test_a_larger_sample_extends_a_smaller_one_and_only_across_the_named_factors(dgp):
    def data(common, **levels):
        return np.array(ss.replay(power_study(dgp, [10, 3000], [0, 1], common), rep=777, **levels).data)

    small = data(["n", "delta"], n=10, delta=0)
    np.testing.assert_allclose(data(["n", "delta"], n=3000, delta=1)[:, :10], small + np.array([[0], [1]]))
    assert not np.isin(data(["n"], n=10, delta=1)[0], data(["n"], n=10, delta=0)[0]).any()
    assert len(np.unique(small)) == small.size


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shape: rng.gamma(np.array([1, 2, 3]), 2, shape) / [2, 4, 6],
        lambda rng, shape: rng.poisson(np.full(shape, 4.0)) / 4,
        lambda rng, shape: rng.integers(0, 3, shape, np.int32),
        lambda rng, shape: rng.integers(0, 3, size=shape, dtype=np.uint8, endpoint=False),
        lambda rng, shape: rng.choice([0, 4], size=shape, p=[0.75, 0.25]),
        lambda rng, shape: rng.multivariate_normal([1, 1, 1], np.eye(3), shape[:-1]),
        lambda rng, shape: rng.dirichlet([1, 1, 1], size=shape[:-1]) * 3,
        lambda rng, shape: rng.permuted(np.broadcast_to([0, 1, 2], shape), axis=-1),
        lambda rng, shape: rng.exponential(size=np.prod(shape)).reshape(shape),
        lambda rng, shape: rng.multinomial(3, np.full((4, 3), 1 / 3), size=shape[:-1]),
        lambda rng, shape: rng.spawn(1)[0].exponential(size=shape),
    ],
)
def test_aligned_draws_keep_their_shape_and_their_law(draw):
    dgp = ss.vectorized(lambda rng, size, n: draw(rng, (size, n, 3)))
    estimators = {"mean": ss.vectorized(lambda data: data.mean(axis=1))}
    study = ss.Study(dgp, {"n": [4]}, np.ones(3), estimators, common_random_numbers="n")
    ss.assert_within_mcse(run(study, 2000), "bias", 0)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [("poisson", [0.02]), ("poisson", [3]), ("poisson", [5e4]), ("binom", [1, 0.3]), ("binom", [900, 0.99])],
)
def test_counts_follow_their_law_and_rise_with_their_rate(name, parameters):
    def draw(rng, size, scale):
        return getattr(stats, name).rvs(
            *parameters[:-1], parameters[-1] * scale, size=(size, 10), random_state=rng
        )

    copy = ss.vectorized(lambda data: data + 0.0)
    study = ss.Study(
        ss.vectorized(draw), {"scale": [0.99, 1]}, None, {"copy": copy}, common_random_numbers="scale"
    )
    results = run(study, 1000)
    lower, counts = (estimates(results, scale=scale) for scale in (0.99, 1))
    assert (lower <= counts).all()
    values, frequencies = np.unique(counts, return_counts=True)
    distance = np.abs(frequencies.cumsum() / len(counts) - getattr(stats, name).cdf(values, *parameters))
    assert distance.max() < 1.7 / len(counts) ** 0.5  # Kolmogorov's limit at 0.6%


@numba.njit
def normal_by_numba(rng, size, n):
    return rng.normal(0, 1, (size, n))


def noisy_mean(data, rng):
    return (data + 3 * rng.normal(size=data.shape)).mean(axis=1)


@pytest.mark.parametrize(
    ("draw", "fit"),
    [
        (normal_by_numba, None),
        (lambda rng, size, n: np.random.default_rng(list(rng.bytes(100))).normal(size=(size, n)), None),
        (lambda rng, size, n: np.random.normal(size=(size, n)), None),
        (lambda rng, size, n: rng.normal(size=(size * n, 3)).reshape(size, n, 3)[..., 0], None),
        (lambda rng, size, n: rng.normal(size=(3, size, n))[0], None),
        (lambda rng, size, n: rng.gamma(n / 10, size=(size, 21)), None),
        (lambda rng, size, n: rng.poisson(n / 7, size=(size, 21)), None),
        (lambda rng, size, n: rng.poisson(np.full(21, n / 7), size=(size, 21)), None),
        (lambda rng, size, n: rng.normal(size=(size, n)), noisy_mean),
    ],
)
def test_a_replication_shares_numbers_with_no_other_replication(draw, fit):
    """If it did, the sums over stretches of a block would differ less than the pairs' differences suggest."""
    estimators = {"mean": ss.vectorized(fit or (lambda data: data.mean(axis=1)))}
    dgp = ss.vectorized(lambda rng, size, n: draw(rng, size, n), block=50)
    results = run(ss.Study(dgp, {"n": [21, 24]}, 0, estimators, common_random_numbers="n"), 3050)
    by_block = (estimates(results, n=21) - estimates(results, n=24))[50:].reshape(60, 50).mean(axis=1)
    claimed = results.compare({"n": 21}, {"n": 24}, "bias").difference_mcse.item()
    # The spread of 60 values has an error of 9%.
    assert claimed == pytest.approx(by_block.std(ddof=1) / 60**0.5, rel=0.3)


def test_compiled_code_shares_its_numbers_where_it_draws_alike():
    dgp = ss.vectorized(lambda rng, size, delta: normal_by_numba(rng, size, 3) + delta)
    study = ss.Study(dgp, {"delta": [0, 1]}, 0, {"e": lambda data: data[0]}, common_random_numbers="delta")
    results = run(study, 60)
    np.testing.assert_allclose(estimates(results, delta=0) + 1, estimates(results, delta=1))


def test_a_power_curve_over_n_is_smooth_and_right():
    sizes = np.arange(40, 60)
    exact = stats.norm.sf(1.959964 - 0.4 * np.sqrt(sizes / 2))
    errors = {}
    for common in (["n"], []):
        summary = run(power_study(many_two_samples, sizes, common=common), 2000).summary().squeeze()
        errors[bool(common)] = summary.rejection_rate.values - exact
        assert (np.abs(errors[bool(common)]) < 4 * summary.rejection_rate_mcse).all()
    assert np.diff(errors[True]).std() < np.diff(errors[False]).std() / 2


def test_the_error_of_a_contrast_across_common_numbers_agrees_with_repeated_simulation():
    study = power_study(many_two_samples, [40, 44])
    contrasts = [run(study, 100, seed=seed).compare({"n": 40}, {"n": 44}) for seed in range(120)]
    spread = np.std([contrast.difference.item() for contrast in contrasts], ddof=1)
    # The spread of 120 values has an error of 6.5%. Unpaired, the error would be over three times as large.
    assert np.mean([contrast.difference_mcse.item() for contrast in contrasts]) == pytest.approx(
        spread, rel=0.2
    )


def test_sharing_streams_is_a_change_and_needs_known_factors(tmp_path):
    made = [
        run(power_study(two_samples, [5], common=x), out=tmp_path).fits_made for x in ([], ["n"], ["n"], [])
    ]
    assert made == [20, 20, 0, 0]
    with pytest.raises(ss.StudyError, match="unknown factor in common_random_numbers: 'N'"):
        power_study(two_samples, [5], common=["N"])


def density_at_zero(data, h):
    return np.exp(-0.5 * (data / h) ** 2).mean(axis=-1) / (h * (2 * np.pi) ** 0.5)


def density_study(mark=lambda f: f, **more):
    estimators = {"kernel": ss.sweep(mark(density_at_zero), h=np.geomspace(0.03, 3, 30))}
    dgp = (
        ss.vectorized(lambda rng, size, n: rng.normal(size=(size, n)))
        if mark is ss.vectorized
        else lambda rng, n: rng.normal(size=n)
    )
    return ss.Study(dgp, {"n": [100, 200]}, (2 * np.pi) ** -0.5, estimators, **more)


@pytest.mark.parametrize("seed", range(3))
def test_a_race_finds_the_best_with_a_tenth_of_the_fits_and_a_later_run_fills_the_rest(tmp_path, seed):
    study = density_study(ss.vectorized)
    raced = run(study, 3000, seed=seed, race=True, out=tmp_path)
    assert raced.fits_made < 0.1 * 2 * 30 * 3000 and not raced.partial and not ss.load(tmp_path).partial
    counts, best = raced.summary().n_ok, raced.best()
    assert counts.min() < 100 and (best.n_ok == 3000).all()
    full = run(study, 3000, seed=seed, out=tmp_path)
    assert full.fits_made + raced.fits_made == 2 * 30 * 3000
    assert (abs(best.mse - full.best().mse) <= full.best().mse_mcse / 2).all()
    assert_same(full, run(study, 3000, seed=seed))
    assert_same(raced, run(study, 3000, seed=seed, race=True, out=tmp_path))


def test_a_race_is_the_same_in_shards_on_workers_and_with_a_target(tmp_path):
    study, settings = density_study(reference="kernel(h=3.0)"), {"race": True, "target_mcse": {"mse": "9%"}}
    whole = run(study, 600, **settings)
    counts = whole.summary().n_ok
    assert (
        200 <= counts.max() < 600
        and counts.min() == 32
        and (counts.sel(variant="kernel(h=3.0)") >= 200).all()
    )
    run(study, 600, out=tmp_path, shard="1/2", backend="joblib", workers=2, **settings)
    run(study, 600, out=tmp_path, shard="2/2", **settings)
    assert_same(whole, ss.load(tmp_path))


def test_a_race_follows_the_rule_of_best_and_never_compares_alternatives():
    estimators = {"e": ss.sweep(lambda data, offset, k: data.mean() + offset + k, k=[0, 1, 2])}
    steps = {"offset": {"none": lambda data: 0, "large": lambda data: 10}}
    for best_by, winner in (("theta", 0), ("low", 2)):
        study = uniform_study(estimators, steps=steps, losses={"low": lambda e, t: -e}, best_by=best_by)
        counts = run(study, 100, race=True).summary().n_ok.sel(estimand="theta")
        assert counts.values.tolist() == 2 * [100 if k == winner else 32 for k in range(3)]


def test_a_value_that_often_fails_does_not_stop_the_others():
    def fit(data, k):
        return np.nan if k == 0 and data[0] > 0.6 else 0.5 + k * data[1]

    results = run(uniform_study({"e": ss.sweep(fit, k=[0, 1, 2])}), 300, race=True)
    assert len(estimates(results, k=1)) == 300 and results.best().k == 1


def test_a_race_without_a_truth_is_refused():
    with pytest.raises(ss.StudyError, match="no truth and no loss"):
        run(uniform_study({"e": ss.sweep(np.quantile, q=[0.1, 0.2])}, truth=None), race=True)


def shifted_study(**more):
    losses = {
        "high": lambda estimate, truth: (estimate - 3) ** 2,
        "low": lambda estimate, truth: (estimate + 2) ** 2,
    }
    return uniform_study(
        {"e": ss.sweep(lambda data, by: data[0] + by, by=[-2.5, 0, 1, 2.5])}, losses=losses, **more
    )


def test_a_race_keeps_the_best_of_each_loss():
    results = run(shifted_study(), 100, race=True)
    chosen = [results.best(by=by).variant.values.ravel()[0] for by in ("theta", "high", "low")]
    assert chosen == ["e(by=0)", "e(by=2.5)", "e(by=-2.5)"] and results.summary().n_stopped.any()


def test_a_race_by_one_criterion_gives_no_best_by_another():
    with pytest.raises(ss.StudyError, match="the best tuning by low is not known"):
        run(shifted_study(best_by="high"), 100, race=True).best(by="low")
    with pytest.raises(ss.StudyError, match=r"tables\.main asks for the best by low"):
        run(shifted_study(best_by="high", tables={"main": {"best": True, "by": "low"}}), 100, race=True)


def test_a_target_for_a_ratio_needs_a_reference():
    with pytest.raises(ss.StudyError, match="efficiency needs a reference"):
        run(shifted_study(), target_mcse={"efficiency": 0.1})


def test_vectorised_streams_under_common_numbers_do_not_depend_on_the_order_of_work():
    """A worker leaves the global generators alone once it has seen that the fits are cheap."""
    noisy = {"noisy": ss.vectorized(lambda data, rng: rng.normal(size=len(data[0])))}
    study = ss.Study(many_two_samples, {"n": [5], "delta": range(4)}, 0, noisy, common_random_numbers="delta")
    values = estimates(run(study, 30)).reshape(4, 30)
    assert (values == values[0]).all() and values[3, 25] == ss.replay(
        study, "noisy", rep=25, n=5, delta=3
    ).returned


def test_binomial_counts_with_a_probability_each_follow_their_law_and_rise_with_it():
    trials, chances = np.array([0, 1, 1, 1, 7, 60, 5]), np.array([0.3, 0, 0.49, 0.98, 0.49, 0.9, 0.1])
    dgp = ss.vectorized(lambda rng, size, more: rng.binomial(trials, chances + more, (size, 7)))
    copy = {"copy": ss.vectorized(lambda data: data + 0.0)}
    results = run(ss.Study(dgp, {"more": [0, 0.02]}, None, copy, common_random_numbers="more"), 3000)
    lower, higher = (estimates(results, more=more).reshape(7, -1) for more in (0, 0.02))
    assert (lower <= higher).all()
    for counts, n, p in zip(higher, trials, chances + 0.02, strict=True):
        values = np.arange(n + 1)
        distance = np.abs((counts <= values[:, None]).mean(axis=1) - stats.binom.cdf(values, n, p))
        assert distance.max() < 1.7 / len(counts) ** 0.5
