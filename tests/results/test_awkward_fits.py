import pickle

import numpy as np
import pandas as pd
import pytest

import simstudy as ss
from tests.framework.support import run, uniform_study


@pytest.mark.parametrize(
    ("null", "expected"),
    [
        (None, [[1, 1, 1], [1, 1, 1]]),
        (1, [[0, 0, 1], [1, 0, 1]]),
        ({"b": [1, 5]}, [[1, 0, 0], [1, 0, 0]]),
        ({"b": 5}, [[1, 1, 0], [1, 1, 0]]),
        (lambda odds: {"a": odds}, [[0, 1, 1], [0, 1, 1]]),
    ],
)
def test_an_interval_rejects_if_it_excludes_the_null(null, expected):
    def fit(odds):
        return {"a": ss.Estimate(odds, se=0.1), "b": ss.Estimate([1, 5], se=[0.1, 0.1])}

    study = ss.Study(lambda rng, odds: odds, {"odds": [1, 2]}, {"a": 1, "b": [1, 5]}, {"fit": fit}, null=null)
    assert run(study, 3).summary().rejection_rate.squeeze().values.tolist() == expected


@pytest.mark.parametrize("empty", [(), (np.inf, -np.inf), (0.7, 0.6)])
def test_an_empty_confidence_set_is_a_miss(capsys, empty):
    results = run(
        uniform_study({"a": lambda data: ss.Estimate(0.5, ci=empty if data[0] < 0.3 else (-1, 1))}), 100
    )
    cell = results.summary().squeeze()
    share = cell.n_empty.item() / 100
    assert 0.15 < share < 0.45 and cell.n_interval == 100
    assert (cell.coverage, cell.interval_width) == pytest.approx((1 - share, 2 - 2 * share))
    assert (cell.rejection_rate, cell.miss_below, cell.miss_above) == (share, 0, 0)
    assert "count as misses" in capsys.readouterr().err


def test_limits_that_are_nan_or_always_swapped_are_told(capsys):
    run(uniform_study({"a": lambda data: ss.Estimate(0.5, ci=(np.nan, np.nan) if data[0] < 0.3 else (0, 1))}))
    assert "NaN limits" in capsys.readouterr().err
    with pytest.raises(ss.StudyError, match="lower limit is above its upper one in every fit"):
        run(uniform_study({"a": lambda data: ss.Estimate(0.5, ci=(1, 0))}))


def test_wild_values_are_counted_and_nothing_is_dropped():
    rng = np.random.default_rng(0)
    tame, separated = rng.normal(size=1000), np.arange(1000) < 30
    variants = {
        "tame": (tame, 1),
        "t3": (rng.standard_t(3, 1000), 1),
        "lasso": (np.where(tame > 0.5, tame - 0.5, 0), 1),
        # The zeros hold the median but neither quartile, so the quartiles lie close together.
        "lasso of a null": (np.sign(tame) * np.maximum(np.abs(tame) - 0.62, 0), 1),
        "separated": (np.where(separated, 20, tame), np.where(separated, 4000, 1)),
    }
    frame = pd.concat(
        pd.DataFrame({"estimate": estimate, "se": se, "rep": range(1000), "variant": name})
        for name, (estimate, se) in variants.items()
    )
    results = ss.from_frame(frame, se="se", variant="variant", truth=0)
    summary = results.summary().sel(variant=list(variants)).squeeze()
    assert summary.n_wild.values.tolist() == summary.n_wild_se.values.tolist() == [0, 0, 0, 0, 30]
    assert summary.bias[-1] == pytest.approx(variants["separated"][0].mean())
    assert [line.split(" (")[0] for line in results.cautions] == [
        "separated: wild estimates",
        "separated: wild standard errors",
    ]


def test_intervals_at_another_level_than_the_summarys_get_a_caution():
    def interval(level):
        return lambda x: ss.Estimate(x, ci=(x - 1, x + 1), level=level)

    def cautions(**estimators):
        study = ss.Study(lambda rng: rng.normal(), truth=0, estimators=estimators)
        return ss.run(study, 10, backend="serial").cautions

    (line,) = cautions(narrow=interval(0.9), usual=interval(0.95))
    assert line.startswith("narrow: its own intervals are at 90%") and "level=0.9." in line
    assert cautions(narrow=interval(0.9)) == []


def test_results_that_have_been_summarised_can_be_pickled():
    study = ss.Study(lambda rng: rng.normal(size=3), truth=0, estimators={"mean": np.mean})
    results = ss.run(study, 10, backend="serial")
    assert pickle.loads(pickle.dumps(results)).summary().identical(results.summary())
