import shlex
import subprocess
import sys

import pandas as pd
import pytest
import yaml

import simstudy as ss
from simstudy.config import catalogue
from simstudy.config.loading import configure
from simstudy.store.store import Store
from tests.framework.support import CONFIG, assert_same


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("rep=3", "unknown key 'rep'. Did you mean 'reps'"),
        ("+rep=3", "Did you mean 'reps'"),
        ("factors.nn=[3]", "Did you mean 'n'"),
        ("factors.n=[]", "factors.n is empty"),
        ("factors.n=['5']", "where a number is meant"),
        ("factors.n=5,10", "as a list"),
        ("reps='5'", "not the text"),
        ("dgp=modle.draw", "Did you mean 'model'"),
        ("dgp=model.drow", "Did you mean 'draw'"),
        ("estimators.shrunc.sweep.k=[1]", "Did you mean 'shrunk'"),
        ("estimators.shrunk.swep={k:[1]}", "Did you mean 'sweep'"),
        ("estimators.shrunk.args.ofset=1", "Did you mean 'offset'"),
        ("estimators.shrunk.args.offset='1'", "where a number is meant"),
        ("estimators.maen=null", "Did you mean 'mean'"),
        ("backend=desk", "Did you mean 'dask'"),
        ("backend.adress=x", "option of the serial backend"),
        ("profile=smok", "Did you mean 'smoke'"),
        ("truth=${nothing}", "nothing"),
        ("constants.roh=1", "unknown constant 'roh'"),
        ("reps", "key=value"),
    ],
)
def test_bad_input_gets_a_short_message_and_nothing_is_written(cli, project, override, message):
    status, out, errors = cli("run", "study.yaml", override)
    assert (status, out) == (1, "") and message in errors and "Traceback" not in errors
    assert not project.out.exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[5, 10]", "[05, 010]", "line 3: YAML would misread 05"),
        ("[5, 10]", "[no, yes]", "as a boolean"),
        ("[0.1, 0.2]", "[0,1, 0,2]", "one number or two"),
        ("reps: 10", "reps: 10\nreps: 20", "'reps' is there twice"),
        ("reps: 10", "reps: 1,000", "not the text '1,000'"),
        ("reps: 10", "", "has no reps"),
        ("  mean", "\tmean", "Line 6 has a tab"),
        ("truth: 0", "truth: '0'", "where a number is meant"),
        ("truth: 0", "defaults: [adaptiv]", "unknown study 'adaptiv'"),
    ],
)
def test_a_doubtful_file_is_refused(cli, project, old, new, message):
    project.edit("study.yaml", old, new)
    status, _, errors = cli("run", "study.yaml")
    assert status == 1 and message in errors


def test_a_file_as_people_save_it_gives_the_same_study(project):
    clean = project.run("out=null")
    typed = (
        CONFIG.replace("[0.1, 0.2]", "[.1, 2e-1]")
        .replace("reps: 10", "reps: 1e1")
        .replace("[5, 10]", "[5,10]")
    )
    (project.folder / "study.yaml").write_bytes(typed.replace("\n", "\r\n").encode("utf-8-sig"))
    assert_same(clean, project.run("out=null"))


def test_a_users_exception_keeps_its_traceback(cli, project):
    project.add("raise KeyError('at import')")
    status, _, errors = cli("run", "study.yaml")
    assert status == 1 and "model.py" in errors and "KeyError: 'at import'" in errors


def test_an_estimator_that_always_fails_is_an_error_after_the_others_are_stored(cli, project):
    project.edit("helpers.py", "(1 + k)", "kk")
    status, _, errors = cli("run", "study.yaml")
    assert status == 1 and "'shrunk' failed in every fit" in errors and 'helpers.py", line 3' in errors
    assert ss.load(project.out).summary().n_ok.sel(variant="mean").min() == 10


def test_the_printed_command_replays_a_failure(cli, project):
    project.edit("helpers.py", "value / (1 + k)", "1 / int(value > 0)")
    _, _, errors = cli("run", "study.yaml", "seed=4", "figures={automatic:false}", "out=résultats (1)/~a")
    command = next(line for line in errors.splitlines() if "simstudy replay" in line)
    status, _, errors = cli(*shlex.split(command)[1:])
    assert status == 1 and "ZeroDivisionError" in errors
    status, out, _ = cli("replay", "study.yaml", "seed=4", "--variant=mean", "--rep=2", "--at", "n=10")
    assert status == 0 and str(ss.load("résultats (1)/~a").to_frame(n=10).estimate[2]) in out


def test_smoke_is_small_and_kept_apart_and_overrides_beat_it(project):
    project.write("study.yaml", CONFIG.replace("reps: 10", "reps: 900\nsmoke: {factors: {n: [5]}}"))
    results = project.run("profile=smoke")
    assert results.folder.name == "study-smoke" and results.summary().n_ok.values.ravel().tolist() == [20] * 3
    assert project.run("reps=30", "profile=smoke").summary().n_ok.max() == 30


def test_a_file_extends_another_and_uses_the_shipped_groups(project):
    project.add("def noisy(rng, n, error): return error.rvs(size=n, random_state=rng)")
    project.write(
        "child.yaml",
        """
        defaults: [study, /error@factors.error.t3: t3]
        dgp: model.noisy
        constants: {scale: 2}
        factors:
          error: {wide: {_target_: scipy.stats.norm, scale: "${constants.scale}"}}
        estimators: {shrunk: null}
        """,
    )
    study = ss.load_study("child.yaml")
    assert (study.levels, study.variants) == ({"n": [5, 10], "error": ["t3", "wide"]}, ["mean"])
    assert study.model.scenarios[1].values["error"].std() == 2
    assert ss.load_study("child.yaml", "factors.error=[wide,normal]").levels["error"] == ["wide", "normal"]
    assert ss.load_study("child.yaml", "+error@factors.error.mix=mixture").levels["error"] == [
        "t3",
        "mix",
        "wide",
    ]


def test_a_shipped_studys_error_law_becomes_a_factor_by_name(project):
    results = ss.run_config("efficiency_gain", "profile=smoke", "factors.error=[normal,t3]")
    assert results.summary().n_ok.sel(error="t3").min() > 0


def test_two_studies_with_a_package_of_one_name_each_get_their_own(project):
    for value in (1, 2):
        (project.folder / f"s{value}" / "lib").mkdir(parents=True)
        project.write(f"s{value}/lib/m.py", f"def draw(rng): return {value}")
        project.write(
            f"s{value}/s.yaml", "{dgp: lib.m.draw, estimators: {x: builtins.float}, reps: 2, backend: serial}"
        )
        assert ss.run_config(f"s{value}/s.yaml").summary().mean_estimate.item() == value


def test_overrides_of_the_backend_in_any_order_and_the_removal_of_a_published_estimator(project):
    configured = configure("efficiency_gain", ["backend.queue=short", "backend=slurm", "estimators.pl=null"])
    assert configured.config["backend"]["queue"] == "short" and configured.config["backend"]["cores"] == 1
    assert (configured.study.claims, list(configured.study.theory)) == ([], ["additive_bound"])


def test_the_saved_config_has_versions_and_no_environment_values(project, monkeypatch):
    monkeypatch.setenv("SECRET", "0.12345")
    project.run("estimators.shrunk.args.offset='${oc.decode:${oc.env:SECRET}}'")
    saved = (project.out / "config.yaml").read_text()
    assert "0.12345" not in saved and "SECRET" in saved and "numpy" in yaml.safe_load(saved)["versions"]


def test_labels_stay_text_in_the_csv(project):
    study = ss.Study(lambda rng, a: 0, {"a": ["=1+1", 'x,"y']}, 0, {"@sum": float})
    ss.run(study, 2, out="csv", backend="serial")
    table = pd.read_csv("csv/summary.csv")
    assert (table.a.tolist(), table.variant[0]) == (["'=1+1", 'x,"y'], "'@sum")


def test_status_and_check(cli, project):
    claim = "{value:0.9,measure:mse,variant:mean,where:{n:5},reps:100,source:x,decimals:3%s}"
    project.run("reps=100", f"published=[{claim % ''}]", "shard=1/2")
    status, out, _ = cli("status", project.out)
    assert (
        status == 0
        and "partial" in out
        and out.splitlines()[2].split()[:5] == ["mean", "200", "100", "100", "0"]
    )
    status, out, _ = cli("check", project.out)
    assert status == 1 and "differs" in out
    project.run("reps=100", f"published=[{claim % ',known:misprint'}]")
    assert cli("check", project.out)[0] == 0
    assert "not the folder of a run" in cli("status", "nowhere")[2]


def test_clean_shows_first_and_removes_only_the_superseded(cli, project):
    project.run()
    project.edit("model.py", "SCALE = 1.0", "SCALE = 2.0")
    project.run()
    project.run("factors.n=[5]")
    size = project.stored_bytes()
    assert "20 fits of mean, made by other code" in cli("clean", project.out)[1]
    assert project.stored_bytes() == size
    with Store(project.out).opened_for("run"):
        assert "a run is at work" in cli("clean", project.out, "--yes")[2]
    assert cli("clean", project.out, "--yes")[0] == 0 and project.stored_bytes() < size
    assert project.run().fits_made == 0
    project.run("factors.n=[5]")
    cli("clean", project.out, "--all", "--yes")
    assert project.run().fits_made == 30


@pytest.mark.parametrize("name", catalogue.options("study"))
def test_each_shipped_study_is_listed_and_its_printed_config_is_the_same_study(cli, project, name):
    title = configure(name, []).study.title
    assert title and title in cli("list")[1]
    project.write("copy.yaml", cli("config", name)[1])
    assert configure("copy.yaml", []).config == configure(name, []).config


@pytest.mark.parametrize("command", ["--help", "list"])
def test_help_and_list_import_nothing_heavy(command):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "simstudy", command], capture_output=True, text=True
    )
    assert done.returncode == 0 and "numpy" not in done.stderr and "hydra" not in done.stderr


def test_loading_imports_none_of_the_studys_code(project):
    expected = project.run()
    (project.folder / "model.py").unlink()
    project.forget_modules()
    assert_same(ss.load(project.out), expected)
