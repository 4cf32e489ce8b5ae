"""Steps are made once a data set, and are shared without being spoilt."""

import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import simstudy as ss
from tests.framework.support import assert_same, estimates, run, uniform_study


def low(data):
    return data.min()


def high(data, shift=0):
    return data.max() + shift


def plus(data, edge, scale=1):
    return scale * (data[0] + edge)


def data_of(reps=20):
    return np.array([ss.replay(uniform_study({"low": low}), rep=rep).data for rep in range(reps)])


def test_a_step_runs_once_a_data_set_and_only_if_it_is_needed():
    calls = []

    def noisy(data, rng):
        calls.append(data[0])
        return rng.normal()

    estimators = {name: lambda data, noisy: noisy for name in "abc"} | {"own": lambda data, rng: rng.normal()}
    results = run(uniform_study(estimators, steps={"noisy": noisy, "unused": lambda data: 1 / 0}), 500)
    a, b, own = (estimates(results, variant=name) for name in ("a", "b", "own"))
    assert (a == b).all() and not (a == own).any()
    # The first run makes a few fits again, to verify them.
    assert len(set(calls)) == 500 and len(calls) < 540


def test_alternatives_and_sweeps_of_steps_are_crossed_with_their_users():
    steps = {
        "edge": {"low": low, "high": ss.sweep(high, shift=[0, 10])},
        "twice": lambda data, edge: 2 * edge,
    }
    estimators = {"plus": ss.sweep(plus, scale=[1, 3]), "nested": lambda data, twice: twice, "low": low}
    study = uniform_study(estimators, steps=steps)
    results, data = run(study), data_of()
    assert len(study.variants) == 6 + 3 + 1
    expected = {
        "plus(edge=low, scale=3)": 3 * (data[:, 0] + data.min(axis=1)),
        "plus(edge=high, shift=10, scale=1)": data[:, 0] + (data.max(axis=1) + 10),
        "nested(edge=high, shift=0)": 2 * data.max(axis=1),
    }
    for label, values in expected.items():
        np.testing.assert_array_equal(estimates(results, variant=label), values)
        assert ss.replay(study, label, rep=3).returned == values[3]


def test_a_batched_fit_gets_together_the_points_that_share_their_steps():
    steps = {"edge": {"low": low, "high": high}}
    studies = [
        uniform_study({"e": ss.sweep(fit, scale=[1, 2, 3])}, steps=steps) for fit in (plus, ss.batched(plus))
    ]
    assert_same(*map(run, studies))


def test_no_user_spoils_a_step_even_if_it_cannot_be_copied():
    def spoils(data, box):
        box["values"][:] = 0
        return 0.0

    for lock in (lambda: None, threading.Lock):
        steps = {"box": lambda data, lock=lock: {"values": data, "lock": lock()}}
        study = uniform_study({"spoils": spoils, "reads": lambda data, box: box["values"][0]}, steps=steps)
        np.testing.assert_array_equal(estimates(run(study), variant="reads"), data_of()[:, 0])


@pytest.mark.parametrize("mark_step", [lambda f: f, ss.vectorized])
@pytest.mark.parametrize("mark_fit", [lambda f: f, ss.vectorized])
def test_a_failure_fails_only_the_steps_users_in_that_replication(mark_step, mark_fit):
    def fragile(data):
        if np.any(data[..., 0] > 0.8):
            raise ArithmeticError("too high")
        return data[..., 1]

    steps = {"fragile": mark_step(fragile), "after": mark_fit(lambda data, fragile: -fragile)}
    study = uniform_study({"user": mark_fit(lambda data, after: after), "low": low}, steps=steps)
    results, data = run(study, 60), data_of(60)
    frame, has_failed = results.to_frame(variant="user"), data[:, 0] > 0.8
    np.testing.assert_array_equal(frame.estimate, np.where(has_failed, np.nan, -data[:, 1]))
    assert set(frame.message[has_failed]) == {"in the step 'fragile': ArithmeticError: too high"}
    assert results.summary().n_failed.sel(variant="low") == 0
    with pytest.raises(ArithmeticError):
        ss.replay(study, "user", rep=int(has_failed.argmax()))


def test_a_step_that_hangs_times_out_its_users_alone():
    victim = data_of()[2, 0]
    steps = {"slow": lambda data: time.sleep(100 * (data[0] == victim)) or 1.0}
    study = uniform_study(
        {"a": lambda data, slow: slow, "low": low, "b": lambda data, slow: slow}, steps=steps
    )
    frame = run(study, 5, backend="joblib", workers=1, timeout=0.7).to_frame().query("status != 'ok'")
    assert frame[["variant", "rep", "status"]].values.tolist() == [["a", 2, "timeout"], ["b", 2, "timeout"]]


def test_an_edit_recomputes_only_the_fits_that_use_the_step(tmp_path, capsys):
    def fits_made(edge, centre):
        steps = {"edge": {"low": low, **edge}, "centre": centre}
        study = uniform_study({"plus": plus, "c": lambda data, centre: centre, "low": low}, steps=steps)
        results = run(study, out=tmp_path)
        assert_same(results, run(study))
        return results.fits_made

    assert fits_made({}, np.mean) == 60
    assert fits_made({"other": high}, np.mean) == 20
    assert fits_made({"other": lambda data: data[1]}, np.mean) == 20
    assert "Only the variants that use it" in capsys.readouterr().err
    assert fits_made({"other": high}, np.median) == 20


def busy(seconds):
    until = time.process_time() + seconds
    while time.process_time() < until:
        pass
    return 0.0


def test_seconds_include_the_steps_and_subprocesses():
    child = [sys.executable, "-S", "-c", "import time\nwhile time.process_time() < 0.05: pass"]
    estimators = {
        "a": lambda data, slow: slow,
        "b": lambda data, slow: slow,
        "child": lambda data: subprocess.run(child).returncode,
    }
    frame = run(uniform_study(estimators, steps={"slow": lambda data: busy(0.02)}), 2).to_frame()
    assert (frame.seconds >= frame.variant.map({"a": 0.0199, "b": 0.0199, "child": 0.04}).astype(float)).all()


@pytest.mark.parametrize(
    ("message", "steps", "fit"),
    [
        ("cycle: a uses b uses a", {"a": lambda data, b: 0, "b": lambda data, a: 0}, low),
        ("cycle: a uses a", {"a": {"x": lambda data, a: 0}}, low),
        ("the step 'n' has the name of a factor", {"n": low}, low),
        ("a name that a function can take", {"my step": low}, low),
        ("Did you mean 'edge'", {"edge": low}, lambda data, edges: 0),
        (
            "sweep 'shift' twice",
            {"edge": ss.sweep(high, shift=[1])},
            ss.sweep(lambda data, edge, shift: 0, shift=[1]),
        ),
        ("only an estimator can be", {"edge": ss.sweep(ss.batched(high), shift=[1])}, low),
        ("one alternative or more", {"edge": {}}, low),
    ],
)
def test_bad_steps_are_refused_with_their_cause(message, steps, fit):
    with pytest.raises(ss.StudyError, match=message):
        ss.Study(lambda rng, n: 0, {"n": [1]}, 0, {"fit": fit}, steps=steps)


def test_a_batched_fit_whose_points_draw_in_turn_is_pointed_to_steps(tmp_path):
    @ss.batched
    def imputed(data, m, rng):
        return np.array([data[0] + rng.normal(size=count).mean() for count in m])

    @ss.batched
    def nested(data, m, rng):
        return data[0] + rng.normal(size=100).cumsum()[m - 1] / m

    run(uniform_study({"e": ss.sweep(nested, m=[5, 20])}))
    run(uniform_study({"e": ss.sweep(imputed, m=[5])}), out=tmp_path)
    for out in (None, tmp_path):
        with pytest.raises(ss.StudyError, match=r"at m=20 depends on which other tuning points.* in a step"):
            run(uniform_study({"e": ss.sweep(imputed, m=[5, 20])}), out=out)


def test_steps_have_a_yaml_form(project):
    project.add("def top(data, k): return data.max() + k\ndef use(data, edge, centre): return edge - centre")
    project.edit(
        "study.yaml",
        "reps:",
        "steps:\n  centre: numpy.mean\n  edge:\n    low: numpy.min\n"
        "    top: {function: model.top, sweep: {k: [0, 1]}}\nreps:",
    )
    bias = project.run("estimators.use=model.use").summary().bias.sel(n=5).squeeze()
    assert bias.sel(variant="use(edge=top, k=1)") == pytest.approx(bias.sel(variant="use(edge=top, k=0)") + 1)
    assert bias.sel(variant="use(edge=low)") < 0
