"""The loop for cheap fits gives what the general loop gives."""

import warnings

import numpy as np
import pytest

import simstudy as ss
from simstudy.engine.execute import batch
from simstudy.study.seeds import generator, generators
from tests.framework.support import assert_same, estimates


def draw(rng, n):
    data = rng.uniform(size=n)
    if data[0] > 0.9:
        warnings.warn("odd draw", stacklevel=1)
    return data


def sorts(data):
    data.sort()
    return data[0]


def troubled(data, shift):
    if data[1] < 0.1:
        raise ValueError("no fit")
    if data[1] > 0.8:
        warnings.warn("shaky", stacklevel=1)
    return ss.Estimate(np.nan if data[2] < 0.1 else data[0] + shift, se=data[1], df=3)


def spawns(data, rng):
    return data[0] + rng.normal() + rng.spawn(1)[0].normal()


@pytest.mark.parametrize("common", [(), ["n"]])
def test_it_stores_the_same_numbers_failures_and_warnings(monkeypatch, common):
    def run():
        return ss.run(study, 120, backend="serial")

    def counted(fitters, data, reps, deadline):
        lengths.append(len(reps))
        make_cheap_fits(fitters, data, reps, deadline)

    estimators = {"sorts": sorts, "troubled": ss.sweep(troubled, shift=[0, 1]), "spawns": spawns}
    study = ss.Study(draw, {"n": [3, 5]}, 0, estimators, common_random_numbers=common)
    lengths, make_cheap_fits = [], batch.make_cheap_fits
    monkeypatch.setattr(batch, "_SLOW_CALL", 60)
    monkeypatch.setattr(batch, "make_cheap_fits", counted)
    cheap = run()
    assert sum(lengths) > 200
    monkeypatch.setattr(batch, "are_cheap", lambda fitters, data: False)
    general = run()
    assert_same(cheap, general)
    assert cheap.failures().equals(general.failures()) and len(cheap.failures()) > 8


def test_a_global_draw_in_only_the_last_scenario_of_a_vectorised_study_is_seeded(monkeypatch):
    @ss.vectorized
    def noisy(data, n):
        return data.mean(axis=1) + (np.random.normal(size=len(data)) if n == 5 else 0)

    def run(sizes):
        study = ss.Study(
            ss.vectorized(lambda rng, size, n: rng.normal(size=(size, n))), {"n": sizes}, 0, {"e": noisy}
        )
        return estimates(ss.run(study, 50, backend="serial"), n=5)

    monkeypatch.setattr(batch, "_SLOW_CALL", 60)
    np.testing.assert_array_equal(run([3, 4, 5]), run([5]))


def test_generators_made_together_equal_those_made_alone():
    def draws(rng):
        return rng.random(), rng.spawn(2)[1].random(), rng.bit_generator.seed_seq.generate_state(3).tolist()

    reps = range(7, 130)
    assert [draws(rng) for rng in generators(b"key", reps)] == [draws(generator(b"key", rep)) for rep in reps]
