"""Changes that need no new fits: new names, and files that only a loss reads."""

from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

import simstudy as ss
from tests.framework.support import assert_same, run, uniform_study


def first(data):
    return data[0]


def second(data):
    return data[1]


def test_steps_that_swap_their_names_are_a_change(tmp_path):
    """In one replication only, so that the sample does not find it."""

    def rare(data):
        return data[0] + (data[1] > 0.999)

    run(uniform_study({"e": lambda data, a, b: a}, steps={"a": first, "b": rare}), 1000, out=tmp_path)
    swapped = uniform_study({"e": lambda data, b, a: b}, steps={"a": first, "b": rare})
    assert run(swapped, 1000, out=tmp_path).fits_made == 1000
    renamed = uniform_study({"f": lambda data, y, x: y}, steps={"x": first, "y": rare})
    again = run(renamed, 1000, out=tmp_path)
    assert again.fits_made == 0
    assert_same(again, run(renamed, 1000))


def test_alternatives_that_swap_their_names_swap_their_fits(tmp_path):
    for alternatives, fits in (({"a": first, "b": second}, 40), ({"b": first, "a": second}, 0)):
        study = uniform_study({"e": lambda data, part: part}, steps={"part": alternatives})
        results = run(study, out=tmp_path)
        assert results.fits_made == fits
        assert_same(results, run(study))


def test_a_parameter_that_is_known_only_by_its_name_is_a_change(tmp_path):
    def fit(data, **options):
        return data[0] + (data[1] > 0.999) * len(next(iter(options)))

    run(uniform_study({"e": ss.sweep(fit, a=[1])}), 1000, out=tmp_path)
    assert run(uniform_study({"e": ss.sweep(fit, aa=[1])}), 1000, out=tmp_path).fits_made == 1000


@pytest.mark.parametrize("step", [lambda data, rng: rng.normal(), lambda data: np.random.normal()])
def test_a_step_that_draws_is_made_again_under_a_new_name(tmp_path, step):
    run(uniform_study({"e": lambda data, a: a}, steps={"a": step}), out=tmp_path)
    renamed = uniform_study({"e": lambda data, b: b}, steps={"b": step})
    assert_same(run(renamed, out=tmp_path), run(renamed))


def test_a_new_name_does_not_hide_an_edited_file(tmp_path):
    def fit(data, path):
        return data[0] + (data[1] > 0.999) * float(Path(path).read_text())

    (path := tmp_path / "rare.txt").write_text("1")
    run(uniform_study({"old": partial(fit, path=str(path))}), 1000, out=tmp_path / "out")
    path.write_text("2")
    assert (
        run(uniform_study({"new": partial(fit, path=str(path))}), 1000, out=tmp_path / "out").fits_made
        == 1000
    )


def with_model(data):
    return ss.Estimate(data[..., 0], model=data[..., 1])


def scaled_by_file(estimate, truth):
    return abs(estimate - truth) * float(Path("scale.txt").read_text())


def model_by_file(estimate, truth, model):
    return model * float(Path("scale.txt").read_text())


@pytest.mark.parametrize(
    ("loss", "mark", "backend", "fits"),
    [
        (scaled_by_file, lambda function: function, "joblib", 0),
        (scaled_by_file, ss.vectorized, "serial", 0),
        (model_by_file, lambda function: function, "serial", 20),
    ],
)
def test_a_file_that_only_a_loss_reads_changes_only_its_scores(project, loss, mark, backend, fits):
    losses = {"scaled": mark(loss), "other": lambda estimate, truth: estimate}
    study = uniform_study({"e": mark(with_model)}, losses=losses)
    for scale, expected in (("1", 20), ("2", fits), ("2", 0), ("1", 0), ("3", fits)):
        project.write("scale.txt", scale)
        results = run(study, out=project.out, backend=backend if scale == "3" else "serial", workers=1)
        assert results.fits_made == expected
        assert_same(ss.load(project.out), run(study))


@cache
def cached_scale():
    return float(Path("scale.txt").read_text())


def test_a_file_that_a_loss_reads_first_still_counts_for_an_estimator(project):
    def fit(data):
        return data[0] * (cached_scale() if data[1] > 0.999 else 1)

    study = uniform_study({"e": fit}, losses={"scaled": lambda estimate, truth: estimate * cached_scale()})
    for scale in ("1", "2"):
        project.write("scale.txt", scale)
        assert run(study, 1000, out=project.out).fits_made == 1000


def test_an_argument_that_is_fixed_for_the_truth_is_not_replaced_by_the_dgps(tmp_path):
    def draw(rng, scale=1.0):
        return rng.normal(size=3) * scale

    for truth, expected in ((lambda scale: scale, 1), (partial(lambda scale: scale, scale=2.0), 2)):
        assert run(ss.Study(draw, None, truth, {"e": first}), out=tmp_path).to_frame().truth[0] == expected
