import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize, stats

import simstudy as ss
from simstudy.api.solving.search import Observation, Search
from simstudy.cli.main import main
from simstudy.measures.builtin import MEASURES
from tests.results.repeated_searches import share_covered

FITS = []


@ss.vectorized
def draw(rng, size, n, d):
    return rng.normal(d * n**0.5, size=size)


@ss.vectorized
def z_test(data, noise=0.0):
    FITS.append(len(data))
    return ss.Estimate(data - noise, se=np.ones(len(data)))


def z_study(**changes):
    arguments = {
        "dgp": draw,
        "factors": {"n": [10], "d": [0.3, 0.8]},
        "truth": 0,
        "estimators": {"z": z_test},
    }
    return ss.Study(**arguments | changes)


def solve(study, factor="n", between=(5, 500), reps=4000, **more):
    return ss.solve(study, factor, between, reps=reps, **{"backend": "serial"} | more)


def assert_near(found, truth):
    assert (abs(found.value - truth) < 3.5 * found.value_mcse).all()
    assert ((found.lower < found.value) & (found.value < found.upper)).all()


def t_power(n, d):
    df = 2 * n - 2
    return stats.nct.sf(stats.t.ppf(0.975, df), df, d * (n / 2) ** 0.5)


def search_by_coin(rng, power, budget, low=5, high=500):
    """With binomial counts in place of fits."""
    search, rejections = Search("n", low, high, True, MEASURES["rejection_rate"], 0.8, budget), {}
    rounds = search.rounds()
    try:
        while True:
            for n, reps in next(rounds).items():
                more = reps - (search.seen[n].reps if n in search.seen else 0)
                rejections[n] = rejections.get(n, 0) + rng.binomial(more, power(n))
                search.seen[n] = Observation(rejections[n] / reps, 0, reps, reps)
    except StopIteration as end:
        return end.value


def test_the_search_is_near_the_limit_of_precision_and_knows_its_error():
    rng, powers = np.random.default_rng(0), np.nan_to_num(t_power(np.arange(501.0).clip(2), 0.5), nan=1)
    truth = optimize.brentq(lambda n: t_power(n, 0.5) - 0.8, 5, 200)
    value, lower, upper, _ = np.transpose(
        [search_by_coin(rng, powers.__getitem__, 20_000) for _ in range(60)]
    )
    assert np.sqrt(np.mean(np.log(value / truth) ** 2)) < 1.3 * 1.02 / 20_000**0.5
    assert ((lower < truth) & (truth < upper)).sum() >= 52  # 57 are expected, give or take 1.7


def test_each_variant_and_combination_is_solved_from_its_own_budget():
    FITS.clear()
    found = solve(z_study(estimators={"z": ss.sweep(z_test, noise=[0, 1])}, common_random_numbers="n"))
    assert found.value.dims == ("d", "variant")
    assert_near(found, (np.array([2.8016, 3.8016]) / found.d.values[:, None]) ** 2)
    assert (abs(found.n_ok - 4000) < 100).all()
    assert sum(FITS) < 3 * 4 * 4000  # blocks are computed whole; both variants at each level would be over 4


def test_a_falling_own_measure_and_a_continuous_factor():
    study = z_study(factors={"n": [4], "d": [1]}, measures={"m": lambda estimate: -np.median(estimate)})
    assert_near(solve(study, "d", (-2.0, 3.0), measure="m", target=-0.5, reps=1000), 0.25)


def test_adjusted_power_and_a_loss():
    liberal = ss.vectorized(lambda data: ss.Estimate(data, se=np.full(len(data), 0.5)))
    losses = {"size": ss.vectorized(lambda estimates, truths: estimates)}
    factors = {"n": [10], "d": [0, 0.5]}
    study = z_study(factors=factors, estimators={"z": liberal}, null_scenario={"d": 0}, losses=losses)
    assert_near(solve(study, measure="adjusted_power"), (2.8016 / 0.5) ** 2)
    assert_near(solve(study, measure="size", target=4, where={"d": 0.5}, reps=1000), 64)


def test_the_null_scenario_is_left_out_and_the_question_is_recorded(capsys):
    study = z_study(factors={"n": [10], "d": [0, 0.5]}, null_scenario={"d": 0})
    found = solve(study, reps=1000, level=0.99)
    assert found.d.values.tolist() == [0.5] and "No answer" not in capsys.readouterr().err
    assert found.attrs == {"factor": "n", "measure": "rejection_rate", "target": 0.8, "level": 0.99}
    with pytest.raises(ss.StudyError, match="add it to the study's factors"):
        solve(study, where={"d": 0.4})
    with pytest.raises(ss.StudyError, match="the null scenario is absent"):
        solve(z_study(null_scenario={"d": 0}), measure="adjusted_power")


def test_a_second_call_resumes_and_workers_give_the_same_answer(tmp_path):
    study = z_study(factors={"n": [10], "d": [0.5]})
    first = solve(study, out=tmp_path, reps=40_000)
    stored = {path: path.stat().st_size for path in tmp_path.glob("solve/store/*.chunks")}
    xr.testing.assert_identical(first, solve(study, out=tmp_path, reps=40_000))
    assert stored and {path: path.stat().st_size for path in tmp_path.glob("solve/store/*.chunks")} == stored
    xr.testing.assert_identical(first, solve(study, reps=40_000, backend="joblib", workers=1))


def test_a_search_without_an_answer_leaves_the_others_theirs(capsys):
    found = solve(z_study(), between=(5, 30))
    assert found.value.isnull().values.ravel().tolist() == [True, False]
    assert "do not bracket" in found.note[0].item() and "No answer for d=0.3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"between": (100, 500)},
            r"do not bracket the target 0.8: rejection_rate is [\d.]+ at n=100, 1 at n=500",
        ),
        ({"factor": "d", "between": (-2.0, 2.0)}, "rejection_rate is not monotone between the bounds"),
        ({"factor": "m"}, "unknown factor.*'m'"),
        ({"between": (500, 5)}, "low below high"),
        ({"target": 80}, "between 0 and 1"),
        ({"measure": "power"}, "unknown measure"),
        ({"measure": "info_flag"}, "no fit gives info_flag"),
        ({"where": {"variant": "t"}}, "unknown variant 't'"),
    ],
)
def test_a_bad_question_is_named(arguments, message):
    with pytest.raises(ss.StudyError, match=message):
        solve(z_study(factors={"n": [10], "d": [0.8]}), **arguments)


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "z.yaml").write_text(
        """
        dgp: tests.results.test_solve.draw
        factors: {n: [10], d: [0.5]}
        estimators: {z: tests.results.test_solve.z_test}
        solve: {factor: n, between: [5, 10], target: 0.5}
        backend: serial
        """
    )
    assert main(["solve", "z.yaml", "reps=2000", "--between", "5", "500"]) == 0
    (row,) = pd.read_csv("results/z/solve/solved.csv").itertuples()
    assert abs(row.value - (1.96 / 0.5) ** 2) < 3.5 * row.value_mcse
    printed = capsys.readouterr().out
    assert "Where rejection_rate is 0.5" in printed and f"{row.lower:.2f} to {row.upper:.2f}" in printed


def test_the_limits_cover_where_the_measure_levels_off_quickly():
    assert share_covered("0.95 - 0.3 exp(-n / 15)", 80) >= 0.88  # three errors below 95%
