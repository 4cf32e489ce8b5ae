"""The results of races, of steps with alternatives, of common random numbers, and of retried fits."""

import numpy as np
import pytest
import xarray as xr

import simstudy as ss
from simstudy.store.chunk import ERROR, OK, pack
from tests.framework.support import estimates, run, uniform_study
from tests.results.repeated import claimed_over_actual


def shrinking(**more):
    sweep = ss.sweep(lambda data, k: ss.Estimate(k * data, se=k), k=[0.05, 0.5, 1.5, 3])
    return ss.Study(lambda rng: rng.normal(1), {}, 1, {"a": sweep}, reference="a", **more)


def test_stopped_cells_keep_their_counts_whatever_the_store_holds(tmp_path):
    raced = run(shrinking(), 400, race=True)
    summary = raced.summary().squeeze()
    assert (summary.n_ok + summary.n_stopped == 400).all() and summary.n_stopped.values.astype(
        bool
    ).tolist() == [1, 0, 1, 1]
    assert not raced.partial and len(raced.to_frame()) == summary.n_ok.sum()
    assert raced.best().k.item() == 0.5 and summary.efficiency[1] == 1
    assert raced.summary(common=True).n_ok.squeeze().equals(summary.n_ok)

    run(shrinking(), 400, out=tmp_path)
    again = run(shrinking(), 400, out=tmp_path, race=True).summary().squeeze()
    xr.testing.assert_equal(*(x.drop_vars(["seconds", "seconds_mcse"]) for x in (summary, again)))


def test_a_stopped_cell_is_never_the_best():
    results = run(shrinking(), 400)
    manifest = results.manifest
    manifest.stopped[manifest.scenarios[0].identity] = {"a": {manifest.estimators["a"].points(0)[1].id: 50}}
    stopped = ss.Results(results.replications)
    assert stopped.summary().mse.argmin("variant") == 1
    assert stopped.best().k.item() == 0.05 and stopped.best().efficiency.item() == 1


def with_alternatives(reference=None, **more):
    steps = {"centre": {"mean": np.mean, "shrunk": ss.sweep(lambda data, k: k * data.mean(), k=[0.2, 0.6])}}
    estimators = {"a": lambda data, centre: centre, "b": lambda data, centre: (centre + data[0]) / 2}
    return ss.Study(lambda rng: rng.normal(1, size=4), {}, 1, estimators, reference, steps=steps, **more)


def test_alternatives_are_methods_with_a_best_tuning_each():
    claim = {"measure": "mse", "value": 0.25, "reps": 200, "source": "ours"}
    published = [claim | {"variant": name} for name in ("a(centre=shrunk)", "a")]
    results = run(with_alternatives("a(centre=shrunk)", published=published), 200)
    best = results.best().squeeze()
    assert best.estimator.values.tolist() == [f"{x}(centre={y})" for x in "ab" for y in ("mean", "shrunk")]
    np.testing.assert_array_equal(best.k, [np.nan, 0.6, np.nan, 0.6])
    assert best.on_edge.values.tolist() == ["", "largest k"] * 2 and best.efficiency[1] == 1
    assert results.summary("a").n_ok.squeeze().values.tolist() == [[0, 0, 200], [200, 200, 0]]
    assert [verdict.verdict for verdict in results.verdicts] == ["replicated", "ambiguous"]

    by_name = results.compare("a(centre=shrunk)", "a(centre=mean)").difference.item()
    by_level = results.compare({"centre": "shrunk"}, {"centre": "mean"}).difference
    assert by_name == by_level.sel(variant="a").item() == (best.mse[1] - best.mse[0]).item()


def test_an_estimator_with_alternatives_is_not_one_method():
    with pytest.raises(
        ss.StudyError, match=r"several methods; name one of a\(centre=mean\), a\(centre=shrunk\)"
    ):
        with_alternatives("a")
    with pytest.raises(ss.StudyError, match="several methods"):
        run(with_alternatives()).compare("a", {"k": 0.6})


def test_two_estimators_are_compared_at_each_alternative_that_they_share():
    results = run(with_alternatives(), 50)
    matched = results.compare("a", "b").difference.squeeze()
    assert matched.variant.values.tolist() == ["centre=mean", "centre=shrunk"]
    for label in matched.variant.values:
        assert matched.sel(variant=label) == results.compare(f"a({label})", f"b({label})").difference.item()
    against_one = results.compare("a", "a(centre=mean)").difference.squeeze()
    assert against_one[0] == 0 and against_one[1] != 0
    frame = results.to_frame(variant="b(centre=shrunk, k=0.6)")
    assert frame[["estimator", "centre", "k"]].drop_duplicates().values.tolist() == [["b", "shrunk", 0.6]]


@ss.vectorized
def shifted(rng, size, simulation, delta):
    return rng.normal(delta, size=size)


def test_contrasts_across_common_random_numbers_are_paired():
    z_test = ss.vectorized(lambda data: ss.Estimate(data, se=np.full(len(data), 0.9)))
    factors = {"simulation": range(150), "delta": [0, 1.5, 2]}
    study = ss.Study(
        shifted, factors, 0, {"z": z_test}, common_random_numbers=["delta"], null_scenario={"delta": 0}
    )
    results = run(study, 256)
    for measure in ("rejection_rate", "adjusted_power"):
        found = results.compare({"delta": 2}, {"delta": 1.5}, measure)
        # The spread of 150 simulations is itself uncertain by 6%.
        assert claimed_over_actual(found, "difference") == pytest.approx(1, abs=0.15)
        assert (found.difference_mcse / np.hypot(found.value_a_mcse, found.value_b_mcse)).mean() < 0.65


@pytest.mark.parametrize("status", [OK, ERROR])
def test_a_later_fit_replaces_an_earlier_one_whole(status):
    results = run(uniform_study({"a": lambda data: ss.Estimate(data[0], se=1.0, info={"flag": 1})}), 4)
    before, manifest = estimates(results), results.manifest
    arrays = {
        "status": np.full((1, 1, 1), status),
        "estimate": np.full((1, 1, 1), 7.0 if status == OK else np.nan),
    }
    points = [manifest.estimators["a"].points(0)[0].id]
    results.replications.store.add(pack(manifest.series(0, "a"), 2, points, arrays, estimands={"theta": ()}))
    frame = ss.Results(results.replications).to_frame()
    np.testing.assert_array_equal(frame.estimate, [*before[:2], arrays["estimate"].item(), before[3]])
    assert frame.se.isna().tolist() == frame.info_flag.isna().tolist() == [False, False, True, False]
