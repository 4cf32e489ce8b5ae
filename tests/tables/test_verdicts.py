import math

import numpy as np
import pytest
from scipy import stats

import simstudy as ss
from simstudy.measures.builtin import MEASURES
from simstudy.results.checks.agreement import FALSE_ALARM_RATE, Simulated, z_limit, z_score
from tests.framework.support import gamma_study, run


def claim(value, **changes):
    where = {"n": 20, "shape": 4}
    return {
        "value": value,
        "measure": "mse",
        "variant": "mean",
        "reps": 500,
        "source": "x",
        "where": where,
    } | changes


def test_verdicts():
    published = [
        claim(0.2),
        claim(0.401),
        claim(0.401, known="a misprint"),
        claim(0.201, reps=10_000),
        claim(0.2, where={"n": 7, "shape": 4}),
        claim(0.2, where={"n": 20}),
        claim(1.01, measure="efficiency", variant="capped", reference="mean"),
        claim(0.401, mcse=0.06),
        claim(0.401, mcse=0.3),
        claim(0.021, measure="bias", variant="capped(q=0.90)"),
    ]
    results = run(gamma_study(published=published), 500)
    verdicts = results.verdicts
    assert [verdict.verdict for verdict in verdicts] == [
        *("replicated", "differs", "differs", "inconclusive", "not run", "ambiguous", "replicated"),
        *("differs", "inconclusive", "differs"),
    ]
    assert [index for index, verdict in enumerate(verdicts) if verdict.is_mismatch] == [1, 5, 7, 9]
    assert verdicts[5].note == "say which shape" and "SD" in verdicts[8].note
    assert verdicts[0].limit == pytest.approx(stats.t.isf(0.00135 / 6, 499), abs=0.001)
    cell = results.summary().sel(n=20, shape=4).squeeze()
    mse, mcse = (cell[name].sel(variant="mean").item() for name in ("mse", "mse_mcse"))
    assert verdicts[1].z == pytest.approx(math.log(mse / 0.401) / (2**0.5 * mcse / mse), rel=0.001)
    assert verdicts[7].z == pytest.approx((mse - 0.401) / (mcse**2 + 0.06**2 + 1e-6 / 12) ** 0.5)
    bias, mcse = (cell[name].sel(variant="capped(q=0.9)").item() for name in ("bias", "bias_mcse"))
    assert verdicts[9].z == pytest.approx((bias - 0.021) / (2 * mcse**2 + 1e-6 / 12) ** 0.5)


@pytest.mark.parametrize("cells", [1, 200])
@pytest.mark.parametrize("share", [0.999, 0.99, 0.95, 0.5])
@pytest.mark.parametrize(("our_reps", "their_reps"), [(1000, 1000), (100, 1000), (5000, 100)])
def test_the_exact_false_alarm_rate_of_shares(cells, share, our_reps, their_reps):
    ours, theirs = np.ix_(np.arange(our_reps + 1), np.arange(their_reps + 1))
    ours = ours[stats.binom.pmf(ours[:, 0], our_reps, share) > 1e-12]
    chance = stats.binom.pmf(ours, our_reps, share) * stats.binom.pmf(theirs, their_reps, share)
    z = z_score(
        MEASURES["coverage"],
        Simulated(ours / our_reps, 0, our_reps),
        Simulated(theirs / their_reps, None, their_reps),
    )
    assert cells * chance[np.abs(z) > z_limit(cells)].sum() < 1.15 * FALSE_ALARM_RATE


def test_a_right_table_of_mses_passes_and_a_moved_cell_is_found():
    """The MSE of normal estimates is a chi-square, and its relative error is known."""
    rng, reps, error = np.random.default_rng(0), 1000, (2 / 1000) ** 0.5
    ours, theirs = rng.chisquare(reps, (2, 4000, 200)) / reps

    def differs(values):
        z = z_score(MEASURES["mse"], Simulated(ours, ours * error, reps), Simulated(values, None, reps))
        return np.abs(z) > z_limit(200, reps)

    assert differs(theirs).any(axis=1).mean() < FALSE_ALARM_RATE + 3 * (FALSE_ALARM_RATE / 4000) ** 0.5
    assert differs(theirs + rng.choice([-7, 7], theirs.shape) * 2**0.5 * error).mean() > 0.95


TABLE = "Table 2\nn,mean,shrunk(k=0.1)\n5,20.0,45.1\n10,10.0 (0.6),-\n70,1.4,1.2\n"
ENTRY = "published: [{table: table.csv, measure: mse, scale: 100, reps: 500}]\n"


def test_a_run_prints_ours_beside_theirs_in_the_files_layout(cli, project):
    (project.folder / "paper").mkdir()
    project.write("paper/table.csv", TABLE)
    project.write("paper/study.yaml", "defaults: [../study]\nreps: 500\n" + ENTRY)
    out = cli("run", "paper/study.yaml", "--no-figures")[1]
    assert out.startswith("Table 2")  # with no table of bias and MSE before it
    mse = 100 * ss.load(project.out).summary().mse.squeeze().values
    lines = [" ".join(line.split()) for line in out[out.index("Table 2") :].splitlines()]
    assert lines[1] == "n mean shrunk(k=0.1)"
    assert lines[3:5] == [f"5 {mse[0, 0]:.1f} / 20.0 {mse[0, 1]:.1f} / 45.1≠", f"10 {mse[1, 0]:.1f} / 10.0"]
    assert "n=5 (row 3, column 3)" in out and "2 not run: the run has no n=70" in out
    assert "Of 5 published values: 2 replicated, 2 not run, 1 differs" in out
    (project.folder / "paper/table.csv").unlink()
    (table,) = ss.load(project.out).published_tables()
    assert str(table) in out and "45.1" in ss.load(project.out).report(figures=False).read_text("utf-8")
    assert cli("check", project.out)[0] == 1


def test_an_estimator_that_is_removed_takes_its_column_with_it(cli, project):
    project.write("table.csv", TABLE)
    project.edit("study.yaml", "reps: 10\n", "reps: 300\n" + ENTRY)
    assert {verdict.claim.variant for verdict in project.run("estimators.shrunk=null").verdicts} == {"mean"}
    assert cli("check", project.out)[0] == 0


def test_a_check_that_confirms_nothing_fails_outside_a_smoke_run(cli, project):
    project.write("table.csv", TABLE.replace("45.1", "-"))
    project.edit("study.yaml", "reps: 10\n", "reps: 10\n" + ENTRY)
    for overrides in ([], ["reps=60", "factors.n=[6]"], ["reps=200"]):
        status, _, error = cli("check", project.run(*overrides).folder)
        assert status == 1 and "no published value could be confirmed" in error
    status, out, _ = cli("check", project.run("profile=smoke").folder)
    assert status == 0 and "Nothing was confirmed" in out
