"""A published value is not said to differ where a few extreme replications could explain the gap."""

import numpy as np
import pytest

import simstudy as ss
from simstudy.results.checks.verdicts import HEAVY_TAILS

FACTORS = {"n": [10, 20, 40, 80], "law": ["normal", "t3", "cauchy"]}


@ss.vectorized
def draw(rng, size, n, law):
    return rng.standard_t({"normal": 1e6, "t3": 3, "cauchy": 1}[law], (size, n))


@ss.vectorized
def mean(data):
    return ss.Estimate(data.mean(axis=1), se=data.std(axis=1, ddof=1) / data.shape[1] ** 0.5)


@ss.vectorized
def shrunk(data, k):
    return k * data.mean(axis=1)


ESTIMATORS = {
    "mean": mean,
    "median": ss.vectorized(lambda data: np.median(data, axis=1)),
    "shrunk": ss.sweep(shrunk, k=[0.9, 1]),
    "rare": ss.vectorized(lambda data: 1.0 * (data[:, 0] > 2.2)),
}


def run(seed, published=()):
    study = ss.Study(draw, FACTORS, 0, ESTIMATORS, reference="mean", published=list(published))
    return ss.run(study, 1000, seed, backend="serial", progress=False)


def claim(value, measure, variant, law, n=80):
    cell = {"measure": measure, "variant": variant, "where": {"n": n, "law": law}}
    return {"value": value, "reps": 1000, "source": "x", "decimals": 6, **cell}


def test_only_the_exposed_side_of_a_heavy_tailed_cell_is_inconclusive():
    cases = [
        (claim(2 / 80, "mse", "mean", "normal"), "differs"),
        (claim(0.2, "model_se", "mean", "normal"), "differs"),
        (claim(0.95, "efficiency", "median", "normal"), "differs"),
        (claim(6 / 80, "mse", "mean", "t3"), "inconclusive"),
        (claim(300 / 80, "mse", "mean", "t3"), "differs"),
        (claim(50, "bias", "mean", "t3", n=10), "differs"),
        (claim(6 / 80, "mse", "shrunk", "t3"), "inconclusive"),  # without SEs, and at its best tuning
        (claim(0.4, "model_se", "mean", "t3"), "inconclusive"),
        (claim(4.0, "efficiency", "median", "t3"), "inconclusive"),
        (claim(1 / 80, "mse", "mean", "t3"), "differs"),
        (claim(0.1, "bias", "mean", "t3"), "differs"),
        (claim(0.8, "coverage", "mean", "t3"), "differs"),
        (claim(0.05, "mse", "median", "t3"), "differs"),
        (claim(-500.0, "bias", "mean", "cauchy"), "inconclusive"),
        (claim(0.1, "mean_estimate", "rare", "normal"), "differs"),
    ]
    verdicts = run(0, [published for published, _ in cases]).verdicts
    assert [verdict.verdict for verdict in verdicts] == [expected for _, expected in cases]
    for verdict in verdicts:
        assert (verdict.note == HEAVY_TAILS) == (verdict.verdict == "inconclusive") != verdict.is_compared


@pytest.mark.parametrize("seed", [1, 3])  # in both, the Monte Carlo errors alone would reject
def test_a_right_table_with_heavy_tails_passes(seed):
    measures = ["bias", "mse", "empirical_se", "model_se"]
    theirs = run(seed + 10).summary()[measures].sel(variant="mean").squeeze().to_dataframe()
    published = [
        claim(round(value, 6), measure, "mean", law, n)
        for measure in measures
        for (n, law), value in theirs[measure].items()
    ]
    verdicts = [verdict.verdict for verdict in run(seed, published).verdicts]
    assert "differs" not in verdicts and "inconclusive" in verdicts
    assert verdicts.count("replicated") > len(verdicts) * 2 / 3
