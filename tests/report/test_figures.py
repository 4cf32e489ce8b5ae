"""What figures show is read back from their artists, and compared with the grid or with plain formulas."""

import re

import matplotlib.pyplot as plt
import numpy as np
import pytest

import simstudy as ss
from simstudy.report.folder.publishing import Publisher
from tests.report import studies
from tests.report.reading import check_cells, clipped, drawn, texts

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::FutureWarning")


def test_a_sweep_draws_the_grids_values_bands_and_theory():
    results = studies.run(studies.power())
    figure = results.plot()
    for ax, n in zip(figure.axes, (20, 60), strict=True):
        cell = results.summary().sel(n=n, variant="z", estimand="theta")
        ours, theory = drawn(ax, "#0072B2")
        assert ax.get_title().split() == ["n", "=", str(n)]
        np.testing.assert_allclose(ours, np.column_stack([cell["shift"], cell.rejection_rate]))
        np.testing.assert_allclose(theory[:, 1], [studies.z_power(n, shift) for shift in theory[:, 0]])
        top = ax.collections[0].get_paths()[0].vertices[:, 1].max()
        assert top == pytest.approx((cell.rejection_rate + 1.96 * cell.rejection_rate_mcse).max())


def test_a_rate_has_the_least_squares_slope_and_its_error():
    results = studies.run(studies.sizes(n=[10, 30, 200], estimators={"mean": studies.wald}), reps=200)
    grid, x = results.summary().squeeze(), np.log([10, 30, 200])
    rng = np.random.default_rng(0)
    noisy = np.log(grid.rmse.values + grid.rmse_mcse.values * rng.normal(size=(20_000, 3)))
    slope, error = re.search(r"−(\S+) ± (\S+)", texts(results.plot("rate").axes[0].get_legend())).groups()
    assert -float(slope) == pytest.approx(np.polyfit(x, np.log(grid.rmse), 1)[0], abs=6e-4)
    assert float(error) == pytest.approx(np.polyfit(x, noisy.T, 1)[0].std(), rel=0.06)


def shown_ticks(axis):
    low, high = axis.get_view_interval()
    ticks = zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
    return {at: label.get_text() for at, label in ticks if low <= at <= high}


def test_ticks_span_unevenly_spaced_levels():
    estimators = {"shrunk": ss.sweep(studies.shrunk, cap=[0, 1, 2, 4, 8, 16], weight=[1])}
    results = studies.run(studies.sizes(n=[10], estimators=estimators))
    assert max(shown_ticks(results.plot("sweep", x="cap").axes[0].xaxis)) >= 15


def test_a_log_axis_keeps_to_one_notation():
    results = studies.run(studies.sizes(n=[10, 40], estimators={"mean": studies.wald}))
    ticks = shown_ticks(results.plot("rate", limits=[2e-5, 2e-3]).axes[0].yaxis)
    assert all("e" in label for label in ticks.values())
    np.testing.assert_allclose([float(label.replace("−", "-")) for label in ticks.values()], list(ticks))


def test_a_heatmap_does_not_mark_a_cell_that_mostly_fails():
    def lucky(data, a, b):
        error = data.mean() - 1
        return np.nan if (a, b) == (1, 1) and abs(error) > 0.05 else 1 + error + abs(a - 2) + abs(b - 1) / 2

    results = studies.run(studies.sizes(n=[10], estimators={"lucky": ss.sweep(lucky, a=[1, 2], b=[1, 2, 3])}))
    grid = results.summary("lucky").squeeze()
    ax = results.plot("heatmap", x="a", y="b").axes[0]
    np.testing.assert_allclose(ax.images[0].get_array(), grid.mse.transpose("b", "a"))
    assert drawn(ax)[0].tolist() == [[1, 0]]
    assert "Failed fits are left out" in texts(ax.figure)


def test_boxes_pool_only_the_tuning_that_is_not_placed():
    estimators = {"mean": studies.wald, "shrunk": ss.sweep(studies.shrunk, cap=[1, 2, 3, 4], weight=[1, 0.9])}
    results = studies.run(studies.sizes(n=[10], estimators=estimators))
    ax = results.plot("box", x=["estimator", "weight"]).axes[0]
    labels = [text.get_text() for text in ax.get_xticklabels()]
    assert labels == ["mean", "shrunk, weight = 0.9", "shrunk, weight = 1"]
    mse = results.summary("shrunk").mse.squeeze().sel(weight=[0.9, 1])
    boxes = [patch.get_path().vertices[:, 1] for patch in ax.patches[1:]]
    np.testing.assert_allclose([box.max() for box in boxes], mse.quantile(0.75, "cap"))


def test_published_values_stand_at_their_cells():
    claim = {"measure": "efficiency", "variant": "median", "reps": 100, "source": "A paper"}
    published = [
        claim | {"value": 1.25, "where": {"n": 40}},
        claim | {"value": 7.0, "reference": "median", "where": {"n": 10}},
    ]
    results = studies.run(studies.sizes(reference="mean", published=published))
    ax = results.plot().axes[0]
    marks = np.concatenate([line.get_xydata() for line in ax.lines if line.get_markerfacecolor() == "none"])
    assert marks[~np.isnan(marks[:, 1])].tolist() == [[40, 1.25]]
    assert ax.get_ylabel() == "MSE(mean) / MSE(median)"


def test_the_reference_gets_no_line_of_ones_unless_it_is_asked_for():
    results = studies.run(studies.sizes(reference="mean"))
    alone = results.plot("efficiency", x="n")
    assert [ax.get_ylabel() for ax in alone.axes] == ["MSE(mean) / MSE(median)"]
    assert len(results.plot("efficiency", x="n", panels="estimator").axes) == 2


def test_a_curve_is_at_the_tuning_of_lowest_mise():
    results = studies.run(studies.smoothing(), reps=20)
    grid = results.curves("g").sel(n=160)
    estimate, truth = drawn(results.plot("curve", where={"n": 160}).axes[0])
    np.testing.assert_allclose(estimate[:, 1], grid.mean_estimate.isel(variant=grid.mise.argmin("variant")))
    np.testing.assert_allclose(truth[:, 1], np.sin(5 * truth[:, 0]))


def test_a_cell_that_nearly_always_fails_is_not_drawn_from_its_few_successes():
    def fragile(data, cut):
        return ss.Estimate(data.mean() if data[0] > cut else np.nan, info={"low": data[0] < 1})

    results = studies.run(
        studies.sizes(n=[10], estimators={"f": ss.sweep(fragile, cut=[-9, 1, 3.5])}), reps=200
    )
    assert 0 < results.summary().n_ok.min() < 20
    figure = results.plot("sweep", x="cut")
    assert np.isnan(drawn(figure.axes[0])[0][:, 1]).tolist() == [False, False, True]
    assert "over 90% failed" in texts(figure)
    flags = results.plot("sweep", measure="info_low", x="cut")
    assert np.isfinite(drawn(flags.axes[0])[0]).all() and "left out" not in texts(flags)


def test_levels_that_do_not_fit_are_named():
    figure = studies.run(studies.two_parameters(25, 10), reps=10).plot("sweep", x="cap")
    assert len(drawn(figure.axes[0])) == 8
    assert "8 of 10 levels of weight" in texts(figure)


def test_awkward_labels_stay_text_and_partial_results_say_so():
    frame = studies.awkward_frame().drop(7)
    frame["variant"] = frame["variant"].replace({"$x": r"$\nonsense$"})
    said = texts(studies.awkward(frame).plot("sweep"))
    assert all(label in said for label in [*studies.AWKWARD, r"$\nonsense$", "Partial results"])


def test_plotting_leaves_the_callers_settings_alone():
    before = dict(plt.rcParams)
    studies.run(studies.lone()).plot()
    assert {key for key, value in plt.rcParams.items() if value != before[key]} <= {"backend"}


def test_a_sweep_draws_another_estimators_tuning_as_one_line_at_its_best():
    results = studies.run(studies.two_sweeps(n=[10]), reps=30)
    (ax,) = results.plot("sweep", x="by").axes
    flat = {line.get_label(): line.get_ydata()[0] for line in ax.lines if line.get_linestyle() == "-."}
    assert flat == results.best().mse.squeeze().to_series()[["mean", "trimmed"]].to_dict()
    np.testing.assert_array_equal(drawn(ax)[0][:, 1], results.summary("shrunk").mse.squeeze())
    assert len(results.plot("sweep", x="by", best=False).axes) == 1


def test_the_headline_has_the_losses_means_at_one_tuning():
    results = studies.run(studies.scored(best_by="miss"), reps=30)
    figure = results.plot()
    assert [ax.get_ylabel() for ax in figure.axes] == ["miss"]  # the loss that chooses the tuning leads
    figure = results.plot("sweep", x="n")
    assert not figure.axes[0].get_shared_y_axes().joined(*figure.axes)
    assert [ax.get_title() for ax in figure.axes] == ["miss", "size"] and "lowest mean miss" in texts(figure)
    best = results.best().mean_estimate.sel(estimator="trimmed")
    np.testing.assert_array_equal(drawn(figure.axes[1], "#009E73")[0][:, 1], best.sel(estimand="size"))

    (ax,) = results.plot("sweep", measure="size", x="n", by="size").axes
    lowest = results.summary("shrunk").mean_estimate.sel(estimand="size").min("by")
    assert ax.get_ylabel() == "size" and drawn(ax, "#D55E00")[0][:, 1].tolist() == lowest.values.tolist()


def test_a_best_tuning_on_its_grids_edge_is_marked():
    results = studies.run(studies.two_sweeps(), reps=100)
    ax = results.plot("sweep", x="n").axes[0]
    marks = np.concatenate([points[:, 1] for points in drawn(ax, "black")])
    best = results.best()
    assert sorted(marks[np.isfinite(marks)]) == sorted(best.mse.values[best.on_edge != ""]) != []


def test_an_own_measure_is_drawn_like_any_other():
    measures = {"q90": lambda estimate: np.quantile(estimate, 0.9)}
    results = studies.run(studies.sizes(measures=measures), reps=40)
    ax = results.plot("lollipop", measure="q90", where={"n": 10}).axes[0]
    cells = results.summary().sel(n=10).squeeze()
    np.testing.assert_array_equal(drawn(ax)[0][:, 0], cells.q90)
    bars = [np.ptp(ends[:, 0]) for ends in ax.collections[1].get_segments()]
    np.testing.assert_allclose(bars, 2 * 1.96 * cells.q90_mcse)
    assert "q90-by-n" in Publisher(results, is_full_report=True).make_plots()


@pytest.mark.parametrize("kind", ["sweep", "lollipop", "box", "zip"])
def test_a_plain_savefig_clips_no_label(kind):
    long = "A very long label that goes on and on, well beyond all reason"
    labels = dict.fromkeys(["mean", "mse", "bias", "n"], long)
    figure = studies.run(studies.two_sweeps(), reps=5).plot(kind, labels=labels)
    assert clipped(figure) == []
    figure.axes[0].set_ylabel("a label\nof three\nlines", fontsize=14)
    assert clipped(figure) == []


def test_cells_that_a_race_stopped_are_marked():
    fits = {"a": ss.sweep(lambda data, k: k * data, k=[0.05, 0.5, 1.5, 3])}
    results = studies.run(ss.Study(lambda rng: rng.normal(1), {}, 1, fits), reps=200, race=True)
    figure = results.plot("sweep", x="k")
    (marks,) = drawn(figure.axes[0], "black")
    assert marks[np.isfinite(marks[:, 1]), 0].tolist() == [0.05, 1.5, 3]
    assert "A race stopped 3 cells early" in texts(figure) and "Partial" not in texts(figure)


def test_a_steps_alternatives_are_a_dimension_that_is_never_chosen_among():
    results = studies.run(studies.with_alternatives(), reps=30)
    (ax,) = results.plot("sweep", x="n", where={"estimator": "a"}).axes
    shown = {line.get_label(): line.get_ydata().tolist() for line in ax.lines if line.get_label()[0] != "_"}
    best = results.best().mse.squeeze()
    for centre in ("mean", "shrunk"):
        assert shown[f"centre = {centre}"] == best.sel(estimator=f"a(centre={centre})").values.tolist()
    publisher = Publisher(results, is_full_report=True)
    for plot in publisher.make_plots().values():
        check_cells(plot)
    assert publisher.notes == []


def test_a_slopes_error_is_paired_under_common_random_numbers():
    factors = {"simulation": range(60), "n": [20, 30, 45]}
    study = ss.Study(
        lambda rng, simulation, n: rng.normal(size=n),
        factors,
        0,
        {"mean": np.mean},
        common_random_numbers=["n"],
    )
    results = studies.run(study, reps=80)
    rmse = results.summary().rmse.squeeze()
    slopes = np.polyfit(np.log(rmse.n), np.log(rmse.T), 1)[0]
    figure = results.plot("rate", x="n", color="simulation", where={"simulation": list(range(8))})
    errors = [float(error) for error in re.findall(r"± (\S+)", texts(figure.axes[0].get_legend()))]
    # The spread of 60 slopes is itself uncertain by 9%. Unpaired, the error would be over a third larger.
    assert np.mean(errors) == pytest.approx(slopes.std(ddof=1), rel=0.18)
