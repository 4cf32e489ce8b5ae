"""Configs behave as a user of Hydra expects."""

import pytest

import simstudy as ss
from simstudy.config.composing import compose_study


def composed(*overrides, source="child.yaml"):
    return compose_study(source, overrides).config


def write(project, name, text):
    (project.folder / name).parent.mkdir(exist_ok=True)
    project.write(name, text)


@pytest.mark.parametrize(
    ("defaults", "reps"),
    [("adaptive, mine, _self_", 9), ("_self_, adaptive, mine", 7), ("adaptive, _self_, mine.yml", 7)],
)
def test_the_last_default_wins(project, defaults, reps):
    project.write("mine.yml", "{reps: 7, seed: 3, estimators: {asam: null}}")
    project.write("child.yaml", f"defaults: [{defaults}]\nreps: 9")
    config = composed()
    assert (config["reps"], config["seed"], list(config["estimators"])) == (reps, 3, ["sam"])
    project.write("mine.yml", "reps: 7")
    project.write("child.yaml", "defaults: [mine, adaptive]")
    assert composed()["reps"] == composed(source="adaptive")["reps"] != 7


def test_own_options_beside_the_file(project):
    write(project, "error/laplace.yml", "\ufeff{_target_: scipy.stats.laplace, scale: 7e-1}")
    write(project, "error/t3.yaml", "defaults: [t3]\ndf: 3.5")
    write(
        project, "size/small.yaml", "# A comment\n# @package _global_\nreps: 11\nestimators: {shrunk: null}"
    )
    write(project, "size/large.yaml", "# @package _global_\ndefaults: [small]\nreps: 12")
    write(project, "backend/big.yaml", "{name: slurm, queue: long}")
    write(project, "backend/docker-compose.yml", "not: [a, config")
    write(project, "profile/quick.yaml", "reps: 30")
    project.write("base.yaml", "defaults: [study, /error@factors.error.normal: normal, size: small]")
    project.write("child.yaml", "defaults: [base, /error@factors.error.own: laplace]")
    laplace = {"_target_": "scipy.stats.laplace", "scale": 0.7}
    config = composed()
    assert (config["factors"]["error"]["own"], config["reps"], [*config["estimators"]]) == (
        laplace,
        11,
        ["mean"],
    )
    assert composed("factors.error=[normal,laplace]")["factors"]["error"]["laplace"] == laplace
    assert composed("error@factors.error.normal=t3")["factors"]["error"]["normal"]["df"] == 3.5
    backend = composed("backend.cores=4", "backend=big")["backend"]
    assert (backend["name"], backend["queue"], backend["cores"], backend["memory"]) == (
        "slurm",
        "long",
        4,
        "2GB",
    )
    config = composed("profile=quick")
    assert (config["reps"], config["out"], config["profile"]) == (30, "results/child-quick", "quick")
    project.write("child.yaml", "defaults: [base, override size: large, override backend: big]")
    assert (composed()["reps"], composed()["backend"]["queue"], composed("size=small")["reps"]) == (
        12,
        "long",
        11,
    )
    for override, message in [("size=smal", "Did you mean 'small'"), ("error@dgp.args.x=t3", "To add one")]:
        with pytest.raises(ss.StudyError, match=message):
            composed(override)


def test_a_tilde_deletes(project):
    config = composed(
        "~dgp.args.n", "~published.1", "~reference", "~smoke", "~seed", source="efficiency_gain"
    )
    assert "n" not in config["dgp"]["args"] and "reference" not in config and len(config["published"]) == 1
    assert composed("~estimators.pl", source="efficiency_gain")["published"] == []
    for override, message in [("~dgp.args.m", "unknown key in ~dgp.args.m"), ("~reps=3", "its value is 10")]:
        with pytest.raises(ss.StudyError, match=message):
            composed(override, source="efficiency_gain" if "dgp" in override else "study")


def test_ranges_and_numbers_from_the_environment(project, monkeypatch):
    study = ss.load_study(
        "study.yaml", "factors.n=range(10,40,10)", "estimators.shrunk.sweep.k=range(0.1,0.4,0.1)"
    )
    assert study.levels["n"] == [10, 20, 30] and study.variants[-1] == "shrunk(k=0.3)"
    overrides = [
        "workers=${oc.env:N_OF_TEST,2}",
        "out=${oc.env:N_OF_TEST,2}",
        "backend=${oc.env:B_OF_TEST,dask}",
    ]
    assert composed(*overrides, source="study")["workers"] == 2
    monkeypatch.setenv("N_OF_TEST", "8")
    both = compose_study("study", overrides)
    assert (both.config["workers"], both.config["out"], both.config["backend"]["name"]) == (8, "8", "dask")
    assert both.shareable["workers"] == "${oc.env:N_OF_TEST,2}"
    with pytest.raises(ss.StudyError, match="more values than the limit"):
        composed("factors.n=range(1,10000000000)", source="study")


@pytest.mark.parametrize(("flag", "advice"), [("-m", "as a list"), ("--cfg=job", "simstudy config")])
def test_hydras_flags_say_what_to_use(cli, capsys, flag, advice):
    with pytest.raises(SystemExit):
        cli("run", flag, "study.yaml")
    assert advice in capsys.readouterr().err


def test_an_estimator_may_be_called_r(project):
    project.write("model.py", "def draw(rng):\n    return 0\n\ndef r(data):\n    return 1\n")
    project.write("study.yaml", "dgp: model.draw\nestimators: {r: model.r}\n")
    assert ss.load_study("study.yaml").variants == ["r"]
