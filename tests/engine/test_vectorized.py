"""Vectorised functions give each replication one answer, fail row by row, and may not leak."""

import dataclasses
import faulthandler
import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import simstudy as ss
from simstudy.engine.execute import batch, deadline
from tests.framework.support import assert_same, estimates, run


@ss.vectorized
def draw(rng, size, n):
    return rng.normal(size=(size, n))


def plain_draw(rng, n):
    return rng.normal(size=n)


@ss.vectorized
def mean(data):
    return ss.Estimate(data.mean(axis=1), se=data.std(axis=1, ddof=1) / data.shape[1] ** 0.5)


@ss.vectorized(block=7)
def jittered(data, rng):
    return data[:, 0] + rng.normal(size=len(data))


def first(data):
    return data[0]


def study_of(estimators, dgp=draw, n=5, truth=0, **more):
    return ss.Study(dgp, {"n": [n]}, truth, estimators, **more)


def data_of(study, reps):
    return np.array([ss.replay(study, rep=rep).data for rep in range(reps)])


def test_the_measures_agree_with_theory():
    summary = run(study_of({"mean": mean}, n=30), 60_000).summary().squeeze()
    assert abs(summary.mse - 1 / 30) < 3 * summary.mse_mcse
    assert (
        abs(summary.coverage - (2 * stats.t.cdf(stats.norm.ppf(0.975), 29) - 1)) < 3 * summary.coverage_mcse
    )


@pytest.mark.parametrize("dgp", [draw, ss.vectorized(draw, block=3), plain_draw])
def test_kinds_mix_and_replay_gives_the_stored_number(dgp):
    study = study_of({"mean": mean, "jittered": jittered, "first": first}, dgp)
    results, data = run(study, 25), data_of(study, 25)
    assert len(np.unique(data)) == data.size
    np.testing.assert_array_equal(estimates(results, variant="first"), data[:, 0])
    np.testing.assert_allclose(estimates(results, variant="mean"), data.mean(axis=1))
    for rep in (0, 9, 24):
        assert ss.replay(study, "mean", rep=rep).returned.value == estimates(results, variant="mean")[rep]
        assert ss.replay(study, "jittered", rep=rep).returned == estimates(results, variant="jittered")[rep]


def test_a_plain_dgp_keeps_its_streams_beside_a_vectorised_estimator():
    alone, mixed = (
        run(study_of(x, plain_draw), 30) for x in ({"first": first}, {"first": first, "mean": mean})
    )
    np.testing.assert_array_equal(estimates(alone), estimates(mixed, variant="first"))


@pytest.mark.parametrize("dgp", [draw, plain_draw])
def test_growing_sharding_stopping_and_workers_change_no_bit(tmp_path, monkeypatch, dgp):
    study = study_of({"mean": mean, "jittered": jittered, "first": first}, dgp)
    whole = run(study, 333)
    for reps in (1, 15, 120):
        run(study, reps, out=tmp_path / "grown")
    assert_same(whole, run(study, 333, out=tmp_path / "grown", backend="joblib" if dgp is draw else "serial"))
    for shard in range(1, 5):
        run(study, 333, out=tmp_path / "shards", shard=f"{shard}/4")
    assert_same(whole, ss.load(tmp_path / "shards"))
    monkeypatch.setattr(deadline, "LONGEST_SECONDS", 0)
    np.testing.assert_array_equal(estimates(run(study, 23)), whole.to_frame().query("rep < 23").estimate)


@pytest.mark.parametrize(("n", "reps", "largest"), [(5, 20, 10), (5, 3000, 1000), (500_000, 12, 2)])
def test_blocks_follow_the_run_and_the_size_of_the_data(n, reps, largest):
    @ss.vectorized
    def sized(data):
        return ss.Estimate(data[:, 0], info={"rows": len(data)})

    assert run(study_of({"sized": sized}, n=n), reps).to_frame().info_rows.max() == largest


class Pair(NamedTuple):
    x: np.ndarray
    y: np.ndarray


@dataclasses.dataclass(frozen=True)
class Sample:
    x: np.ndarray
    y: np.ndarray
    name: str = "sample"


@pytest.mark.parametrize("is_vectorized", [True, False])
@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda x, y: (x, y), lambda data: data),
        (Pair, lambda data: (data.x, data.y)),
        (Sample, lambda data: (data.x, data.y)),
        (lambda x, y: {"x": x, "inner": (y, None)}, lambda data: (data["x"], data["inner"][0])),
    ],
)
def test_data_may_be_tuples_dicts_and_dataclasses_that_no_estimator_can_spoil(is_vectorized, pack, unpack):
    def total(data):
        x, y = unpack(data)
        found = x.sum(axis=-1) + y
        x[...] = 0
        return found

    dgp = lambda rng, n: pack(rng.normal(size=n), rng.normal())  # noqa: E731
    if is_vectorized:
        dgp = ss.vectorized(lambda rng, size, n: pack(rng.normal(size=(size, n)), rng.normal(size=size)))
    results = run(study_of({"a": ss.vectorized(total), "b": total, "c": ss.vectorized(total)}, dgp), 30)
    a, b, c = (estimates(results, variant=name) for name in "abc")
    np.testing.assert_allclose([a, c], [b, b])


@dataclasses.dataclass
class Derived:
    y: np.ndarray

    def __post_init__(self):
        self.mean = self.y.mean(axis=-1)


@pytest.mark.parametrize(
    "dgp",
    [
        lambda rng, n: Derived(plain_draw(rng, n)),
        ss.vectorized(lambda rng, size, n: Derived(draw(rng, size, n))),
    ],
)
def test_derived_attributes_and_scipys_results_follow_their_replication(dgp):
    estimators = {"mean": lambda data: data.mean, "p": lambda data, test: test.pvalue + test.df}
    study = study_of(
        estimators | {f"many {name}": ss.vectorized(fit) for name, fit in estimators.items()},
        dgp,
        steps={
            "test": (ss.vectorized if hasattr(dgp, "__wrapped__") else lambda f: f)(
                lambda data: stats.ttest_1samp(data.y, 0, axis=-1)
            )
        },
    )
    results, y = run(study), np.array([ss.replay(study, rep=rep).data.y for rep in range(20)])
    for name, values in {"mean": y.mean(axis=1), "p": stats.ttest_1samp(y, 0, axis=1).pvalue + 4}.items():
        np.testing.assert_allclose(
            [estimates(results, variant=x) for x in (name, f"many {name}")], [values] * 2
        )


def test_a_nan_or_an_exception_fails_only_its_rows():
    @ss.vectorized
    def fragile(data):
        if (data[:, 0] > 2).any():
            raise np.linalg.LinAlgError("singular")
        return np.where(data[:, 1] > 2, np.nan, data[:, 2])

    study = study_of({"fragile": fragile, "first": first, "second": lambda data: data[1]})
    results = run(study, 1000)
    one, two = (estimates(results, variant=name) > 2 for name in ("first", "second"))
    expected = np.where(one, "error", np.where(two, "nonfinite", "ok"))
    assert results.to_frame(variant="fragile").status.tolist() == expected.tolist() and one.sum() > 10
    with pytest.raises(np.linalg.LinAlgError):
        ss.replay(study, "fragile", rep=int(one.argmax()))
    neighbour = int(one.argmax()) + 1
    assert (
        ss.replay(study, "fragile", rep=neighbour).returned
        == estimates(results, variant="fragile")[neighbour]
    )


def test_a_hang_or_a_crash_is_narrowed_to_its_row():
    study = study_of({"first": first})
    values = estimates(run(study, 20))
    hanging, crashing = values[12], values[5]

    @ss.vectorized
    def faulty(data):
        if hanging in data[:, 0]:
            time.sleep(100)
        if crashing in data[:, 0]:
            faulthandler._sigsegv()
        return data[:, 0]

    frame = run(study_of({"faulty": faulty}), 20, backend="joblib", workers=1, timeout=0.7).to_frame()
    assert frame.query("status != 'ok'")[["rep", "status"]].values.tolist() == [[5, "crash"], [12, "timeout"]]
    np.testing.assert_array_equal(frame.estimate.dropna(), np.delete(values, [5, 12]))


def test_a_warning_says_that_it_counts_for_its_whole_block():
    @ss.vectorized
    def warns(data):
        warnings.warn("shaky", stacklevel=1)
        return data[:, 0]

    results = run(study_of({"warns": warns}))
    assert (
        results.summary().n_warned == 20
        and "shaky (somewhere in a vectorised call" in results.failures().message[0]
    )


LEAKY = [
    lambda data: (data - data.mean()).max(axis=1),
    lambda data: ((data - data.mean()) ** 2).mean(axis=1),
    lambda data: ss.Estimate(data.mean(axis=1), se=data.std()),
    lambda data: ss.Estimate(p=stats.norm.cdf(data[:, 0] / data.std())),
    lambda data: np.sort(data, axis=0)[:, 0],
    lambda data, rng: data[:, 0] / np.abs(data).max() + rng.normal(size=len(data)),
]


@pytest.mark.parametrize("fit", LEAKY)
def test_a_forgotten_axis_in_an_estimator_stops_the_run(tmp_path, fit):
    with pytest.raises(
        ss.StudyError, match=r"estimator 'leaky' at n=50, reps .* leak into each other. Is axis="
    ):
        run(study_of({"leaky": ss.vectorized(fit)}, n=50), out=tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_a_leak_is_found_in_a_curve_in_a_model_and_among_rare_events(seed):
    rare = ss.vectorized(lambda rng, size, n: rng.binomial(1, 0.01, (size, n)))
    for fit, more in (
        (lambda data: lambda at: (data[:, :1] - data.mean()) * at, {"truth": ss.Curve(np.sin, at=[0, 1, 2])}),
        (lambda data: ss.Estimate(data[:, 0], model=data - data.mean()), {}),
        (lambda data: ((data - data.mean()) ** 2).mean(axis=1), {"dgp": rare}),
    ):
        with pytest.raises(ss.StudyError, match="leak into each other"):
            run(study_of({"leaky": ss.vectorized(fit)}, **more), 500, seed=seed)


@pytest.mark.parametrize("digits", [2, 4])
def test_a_method_that_is_chosen_for_a_whole_block_is_a_leak(digits):
    """With four digits, one data set in 300 has a tie."""

    def ranks(method):
        return ss.vectorized(
            lambda data: ss.Estimate(p=stats.mannwhitneyu(*data, axis=1, method=method).pvalue)
        )

    dgp = ss.vectorized(lambda rng, size: tuple(rng.normal(size=(size, 8)).round(digits) for _ in range(2)))
    with pytest.raises(ss.StudyError, match="leak into each other"):
        run(ss.Study(dgp, estimators={"ranks": ranks("auto")}), 1000, seed=1)
    run(ss.Study(dgp, estimators={"ranks": ranks("asymptotic")}), 1000, seed=1)


@pytest.mark.parametrize(
    "dgp",
    [
        lambda rng, size, n: rng.normal(size=n) + rng.normal(size=(size, n)),
        lambda rng, size, n: rng.normal(size=(size, n)) + rng.normal(),
        lambda rng, size, n: rng.poisson(np.exp(rng.normal(size=2)).sum(), size=(size, n)),
        lambda rng, size, n: rng.normal(size=(size, 30)) * rng.integers(0, 2, 30),
        lambda rng, size, n: rng.normal(size=(size, 8)) + rng.integers(0, 2, size=8),
        lambda rng, size, n: rng.normal(size=(size, 8)) + rng.permutation(8),
        lambda rng, size, n: rng.permutation(rng.normal(size=(size, 8)) + np.arange(8), axis=1),
    ],
)
def test_a_draw_without_the_size_is_a_leak(dgp):
    with pytest.raises(ss.StudyError, match=r"the DGP.* does not grow with the number of data sets"):
        run(study_of({"first": first}, dgp=ss.vectorized(dgp)))


def test_a_truth_that_fails_after_the_fits_stops_the_run_and_keeps_the_earlier_blocks():
    truth = ss.vectorized(lambda data: data[:, 0] if len(data) < 30 else 1 / 0)
    with pytest.raises(ss.StudyError, match="ZeroDivisionError") as stop:
        run(study_of({"first": ss.vectorized(lambda data: data[:, 0])}, truth=truth), 50)
    assert stop.value.results.summary().n_ok == 20


def test_a_step_may_give_a_number_for_a_block_of_one():
    step = ss.vectorized(lambda data: data[:, 0].squeeze()[()], block=7)
    study = study_of({"e": ss.vectorized(lambda data, s: s - data[:, 0])}, steps={"s": step})
    assert not run(study).to_frame().estimate.to_numpy().any()


def standardised(rng, size, n):
    x = rng.exponential(size=(size, n))
    return rng.normal(size=(size, n)) + (x - x.mean()) / x.std()


@pytest.mark.parametrize(
    ("who", "change"),
    [
        ("the DGP", {"dgp": ss.vectorized(standardised)}),
        ("the DGP", {"dgp": ss.vectorized(standardised), "common_random_numbers": ["n"]}),
        ("the truth", {"truth": ss.vectorized(lambda data: data[:, 0] - data.mean())}),
        ("the loss 'l'", {"losses": {"l": ss.vectorized(lambda e, t: np.abs(e - e.mean()))}}),
        ("the step 's'", {"steps": {"s": ss.vectorized(lambda data: data - data.mean())}}),
    ],
)
def test_so_does_one_in_any_other_function(who, change):
    fit = (lambda data, s: s[0]) if "steps" in change else first
    with pytest.raises(ss.StudyError, match=f"{who}.* leak into each other"):
        run(study_of({"fit": fit}, **change))


def truncated(rng, size, n):
    x = rng.normal(size=(size, n))
    while (is_low := x < 0).any():
        x[is_low] = rng.normal(size=is_low.sum())
    return x


def newton(data):
    root = np.ones(len(data))
    while np.abs(step := (root**3 + root - data[:, 0]) / (3 * root**2 + 1)).max() > 1e-4:
        root -= step
    return root


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "dgp",
    [
        truncated,
        lambda rng, size, n: np.random.default_rng(rng.choice(2**31)).normal(size=(size, n)),
        lambda rng, size, n: np.array([rng.permutation(n) + rng.normal(size=n) for _ in range(size)]),
        lambda rng, size, n: np.random.default_rng(rng.integers(2**32)).normal(size=(size, n)),
        lambda rng, size, n: np.array([rng.poisson(rng.gamma(3), n) + 0.0 for _ in range(size)]),
        lambda rng, size, n: rng.normal(size=(n, size)).T,
        lambda rng, size, n: rng.normal(size=(2, size, n)).sum(axis=0),
        lambda rng, size, n: rng.poisson(rng.gamma(3, size=(size, n))) + 0.0,
        lambda rng, size, n: np.random.normal(size=(size, n)),
        lambda rng, size, n: stats.multivariate_normal(np.zeros(n)).rvs(size, random_state=rng),
    ],
)
def test_sound_functions_are_not_taken_for_leaky(dgp, seed):
    estimators = {
        "newton": newton,
        "global": lambda data: np.random.poisson(np.abs(data[:, 0]) * 20) + np.random.normal(size=len(data)),
        "listed": lambda data: ss.Estimate(data[:, 0], ci=[data[:, 0] - 1, data[:, 0] + 1]),
        "known": lambda data: ss.Estimate(data[:, 0], se=1.0, ci=(data[:, 0] - 2, np.inf)),
        "resampled": lambda data, rng: (
            rng.poisson(np.abs(data) * 20).sum(axis=1) + rng.normal(size=len(data))
        ),
    }
    study = study_of({name: ss.vectorized(fit) for name, fit in estimators.items()}, ss.vectorized(dgp), n=2)
    assert run(study, 12, seed=seed).summary().n_ok.min() == 12


@pytest.mark.parametrize("values", [[1.0, 2.0], [1.0, 2.0, 3.0], list(np.arange(8.0))])
@pytest.mark.parametrize(
    "fit",
    [
        lambda data, k: data[:, :1] * k,
        lambda data, k: ss.Estimate(k[:, None] * data[:, 0], se=np.ones((len(k), len(data)))),
        lambda data, k: [data[:, 0] * each for each in k],
    ],
)
def test_a_batched_fit_may_put_its_points_before_or_after_the_replications(fit, values):
    results = run(study_of({"e": ss.sweep(ss.vectorized(ss.batched(fit)), k=values), "first": first}), 25)
    for k in values:
        np.testing.assert_array_equal(estimates(results, k=k), k * estimates(results, variant="first"))


def test_a_truth_and_a_loss_may_be_vectorised_and_a_failed_fit_is_not_scored():
    def study(mark):
        def fit(data):
            return {"a": np.nan if data[0] > 1 else data[1], "b": data[2:4]}

        def truth(data):
            return {"a": data[..., 4], "b": data[..., :2], "unknown": None}

        def loss(estimates, truths, data):
            return np.abs(estimates["b"] - truths["b"]).sum(axis=-1) + (estimates["a"] > data[..., 0])

        return study_of({"fit": fit}, truth=mark(truth), losses={"loss": mark(loss)})

    plain = run(study(lambda function: function), 60)
    assert 0 < plain.summary().n_failed.sel(estimand="loss") < 60
    assert_same(plain, run(study(ss.vectorized), 60))


@pytest.mark.parametrize(
    ("message", "dgp", "fit"),
    [
        (r"the DGP.* shape \(5, 2\) for 2 replications", lambda rng, size, n: np.zeros((n, size)), first),
        (r"the DGP.* Is size= or axis= missing", lambda rng, size, n: rng.normal(), first),
        (r"the DGP.* returned a list", lambda rng, size, n: [np.zeros(n)] * size, first),
        (
            r"has shape \(5,\), but \(2,\) is expected.* Is axis=",
            draw,
            ss.vectorized(lambda x: x.mean(axis=0)),
        ),
        (r"has shape \(\), but \(2,\) is expected", draw, ss.vectorized(np.mean)),
    ],
)
def test_a_wrong_leading_axis_is_named(message, dgp, fit):
    with pytest.raises(ss.StudyError, match=message):
        run(study_of({"fit": fit}, ss.vectorized(dgp)))


@pytest.mark.parametrize(
    ("cause", "dgp"),
    [
        ("their shapes differ", lambda rng, n: np.zeros(rng.integers(1, 1000))),
        ("they hold a DataFrame", lambda rng, n: pd.DataFrame({"x": [1]})),
    ],
)
def test_draws_that_cannot_be_stacked_are_named(cause, dgp):
    with pytest.raises(ss.StudyError, match=f"cannot be stacked for a vectorised function: {cause}"):
        run(study_of({"mean": mean}, dgp))


def test_the_argument_size_is_checked_when_the_study_is_built():
    with pytest.raises(ss.StudyError, match="rename the factor 'size'"):
        ss.Study(draw, {"n": [5], "size": [3]}, 0, {"mean": mean})
    with pytest.raises(ss.StudyError, match=r"draw\(rng, size, ...\)"):
        study_of({"mean": mean}, ss.vectorized(plain_draw))
    with pytest.raises(ss.StudyError, match=r"mark it ss\.vectorized"):
        study_of({"mean": mean}, lambda rng, size, n: 0)
    assert (
        run(ss.Study(lambda rng, size: np.ones(size), {"size": [3]}, 0, {"mean": mean})).summary().bias == 1
    )


def test_a_vectorised_study_from_the_template_runs(cli, project):
    assert cli("new", "fast", "--vectorized")[0] == 0
    assert "ss.vectorized" in (project.folder / "fast_study.py").read_text()
    assert ss.run_config("fast.yaml", "profile=smoke").summary().n_ok.min() == 20


def test_yaml_marks_functions_as_vectorised(project):
    project.add(
        """
        def many(rng, size, n): return rng.normal(size=(size, n))
        def rows(data): return np.full(len(data), len(data))
        def gap(estimate, truth): return estimate - truth
        """
    )
    results = project.run(
        "dgp={draw:model.many,vectorized:true}",
        "estimators.rows={fit:model.rows,vectorized:true,block:4}",
        "losses.gap={function:model.gap,vectorized:true}",
    )
    assert estimates(results, variant="rows", estimand="gap", n=5).tolist() == [2, 2, *[4] * 8]


def test_a_global_draw_in_only_the_last_scenario_of_a_vectorised_study_is_seeded(monkeypatch):
    @ss.vectorized
    def noisy(data, n):
        return data.mean(axis=1) + (np.random.normal(size=len(data)) if n == 5 else 0)

    def last_estimates(sizes):
        study = ss.Study(
            ss.vectorized(lambda rng, size, n: rng.normal(size=(size, n))), {"n": sizes}, 0, {"e": noisy}
        )
        return estimates(ss.run(study, 50, backend="serial"), n=5)

    monkeypatch.setattr(batch, "_SLOW_CALL", 60)
    np.testing.assert_array_equal(last_estimates([3, 4, 5]), last_estimates([5]))
