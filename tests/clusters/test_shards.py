"""Shards share out every fit once, evenly, and in few chunks."""

import functools
import itertools
import os
import random
import time

import numpy as np
import pytest

import simstudy as ss
from simstudy.engine import shards, sharing
from simstudy.engine.reuse import validity
from simstudy.engine.shards import Shard
from simstudy.store.store import Store
from tests.framework.support import assert_same, run


def shares(scenarios, reps, count, worthwhile=0):
    pieces = Shard(1, count).pieces(scenarios, reps, worthwhile)
    return [Shard(number, count).reps([reps] * scenarios, pieces) for number in range(1, count + 1)]


def sizes(*design):
    """Shards by scenarios."""
    return np.array([[len(own) for own in share] for share in shares(*design)])


@pytest.mark.parametrize("few_pieces", [0, 1000])
def test_each_replication_and_each_whole_scenario_has_one_shard(monkeypatch, few_pieces):
    monkeypatch.setattr(shards, "_FEW_PIECES", few_pieces)
    rng = random.Random(0)
    for _ in range(400):
        scenarios, reps, count, worthwhile = (rng.randint(1, rng.choice([3, 12, 70])) for _ in range(4))
        for parts in zip(*shares(scenarios, reps, count, worthwhile - 1), strict=True):
            assert sorted(itertools.chain(*parts)) == list(range(reps))
        whole = [Shard(number, count).whole_scenarios(scenarios) for number in range(1, count + 1)]
        assert sorted(itertools.chain(*whole)) == list(range(scenarios))
        assert max(map(len, whole)) - min(map(len, whole)) <= 1


def test_shares_are_even_though_each_factor_spreads_the_costs_a_hundredfold():
    share = sizes(1000, 1000, 200)
    assert np.count_nonzero(share) == 5000 and set(share.sum(axis=1)) == {5000}
    for levels in np.indices((10, 10, 10)).reshape(3, -1):
        work = share @ 100 ** (levels / 9)
        assert work.max() < 1.4 * work.mean()


def test_small_or_dear_studies_give_each_shard_a_part_of_every_scenario():
    assert (sizes(12, 1000, 20) == 50).all() and (sizes(100, 1000, 200, 150) == 5).all()


def test_all_shards_have_work_when_the_replications_are_doubled():
    new = [sum(len(own) for own in share if own.start >= 1000) for share in shares(300, 2000, 50, 6)]
    assert max(new) - min(new) <= 3 * max(map(len, shares(300, 2000, 50, 6)[0]))  # of some 18 pieces


def study_of(scenarios, estimator):
    return ss.Study(lambda rng, n: rng.normal(size=n), {"n": range(5, 5 + scenarios)}, 0, {"e": estimator})


def test_many_shards_store_little_more_than_one_run_and_the_same_numbers(tmp_path):
    study = study_of(60, lambda x: x[0])
    for number in range(1, 21):
        run(study, 200, out=tmp_path / "many", shard=f"{number}/20")
    assert_same(ss.load(tmp_path / "many"), run(study, 200, out=tmp_path / "one"))
    many, one = (sum(f.stat().st_size for f in tmp_path.glob(f"{x}/store/*.chunks")) for x in ("many", "one"))
    assert many < 2 * one


def test_later_shards_follow_the_first_ones_timing(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_FEW_PIECES", 0)
    monkeypatch.setattr(sharing, "_PILOT_TASK_SECONDS", 0.001)
    study = study_of(6, lambda x: time.sleep(0.002) or x[0])
    first = run(study, 6, out=tmp_path, shard="1/6")
    assert first.summary().n_ok.values.ravel().tolist() == [1] * 6
    monkeypatch.setattr(sharing, "_PILOT_TASK_SECONDS", 100)  # its own pilot would find the fits cheap
    made = [run(study, 6, out=tmp_path, shard=f"{number}/6").fits_made for number in range(2, 7)]
    assert made == [6] * 5 and not ss.load(tmp_path).partial


def test_of_two_shards_that_time_the_study_at_once_the_first_to_finish_decides(tmp_path):
    (tmp_path / "store").mkdir()

    def slower():
        Store(tmp_path).agreed_number("x.pieces", lambda: 7)
        return 9

    assert Store(tmp_path).agreed_number("x.pieces", slower) == 7


def with_another_run_before_a_manifest(monkeypatch, number, other_run):
    """The other run falls between this run's last look at the folder and its writing of that manifest."""
    write, writes = Store.write_manifest, itertools.count(1)

    def delayed(store, manifest):
        if next(writes) == number:
            other_run()
        write(store, manifest)

    monkeypatch.setattr(Store, "write_manifest", delayed)


def shifted_in_one_scenario(data, n):
    return data[0] + (str(n) == os.environ.get("SHIFTED"))


@pytest.mark.parametrize("is_concurrent", [False, True])
@pytest.mark.parametrize("goes_back", [False, True])
def test_a_change_that_one_shard_finds_holds_for_all(tmp_path, monkeypatch, is_concurrent, goes_back):
    """Each shard's sample has its own scenarios and one fit more, so the second can hardly see the change."""
    monkeypatch.setattr(validity, "SAMPLE_SIZE", 1)
    study = study_of(40, shifted_in_one_scenario)
    run(study, 2, out=tmp_path)
    monkeypatch.setenv("SHIFTED", "5")
    if goes_back:
        run(study, 2, out=tmp_path)
        monkeypatch.delenv("SHIFTED")
    first = functools.partial(run, study, 2, out=tmp_path, shard="1/2")
    if is_concurrent:
        with_another_run_before_a_manifest(monkeypatch, 1, first)
    else:
        first()
    run(study, 2, out=tmp_path, shard="2/2")
    assert_same(ss.load(tmp_path), run(study, 2))


def test_shards_that_end_together_keep_each_others_decisions(tmp_path, monkeypatch):
    study = study_of(2, ss.sweep(lambda data, shift: data.mean() + shift, shift=[0, 3]))
    settings = {"race": True, "target_mcse": {"bias": 0.1}}
    shard = functools.partial(run, study, 300, out=tmp_path, **settings)
    with_another_run_before_a_manifest(monkeypatch, 2, lambda: shard(shard="2/2"))
    shard(shard="1/2")
    assert_same(ss.load(tmp_path), run(study, 300, **settings))
    assert ss.load(tmp_path).manifest.reps == [200, 200] and (tmp_path / "summary.csv").exists()


def test_a_straggler_leaves_the_design_of_a_later_run(tmp_path, monkeypatch):
    old, new = study_of(2, lambda data: data[0]), study_of(2, lambda data: data[1])
    add, adds = Store.add, itertools.count()

    def delayed(store, chunk):
        if next(adds) == 0:
            time.sleep(1)  # starts are recorded to the second
            run(new, 4, out=tmp_path)
        add(store, chunk)

    monkeypatch.setattr(Store, "add", delayed)
    run(old, 4, out=tmp_path, shard="1/2")
    assert_same(ss.load(tmp_path), run(new, 4))
    assert (tmp_path / "summary.csv").exists()
