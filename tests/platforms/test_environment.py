"""The set-up of a checkout, with a stand-in for pip."""

import importlib.util
import shutil
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """The script in a checkout of its own. ``commands`` has the modules that it ran."""
    (tmp_path / "scripts").mkdir()
    for name in ("scripts/environment.py", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path / name)
    spec = importlib.util.spec_from_file_location("environment", tmp_path / "scripts/environment.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    script.commands, script.failing = [], None

    def call(command, **_):
        script.commands.append(command[2])
        if command[2] == "venv":
            for name in ("bin/python", "bin/pip", "Scripts/python.exe", "Scripts/pip.exe"):
                (command[3] / name).parent.mkdir(parents=True, exist_ok=True)
                (command[3] / name).touch()
        return command[2] == script.failing

    monkeypatch.setattr(script, "subprocess", SimpleNamespace(call=call))
    return script


def test_it_installs_once_and_again_after_a_change_or_a_failure(environment, tmp_path):
    venv = tmp_path / ".venv"
    assert environment.set_up(venv) == environment.set_up(venv)
    assert environment.commands == ["venv", "pip"]
    environment.failing = "pip"
    with pytest.raises(SystemExit, match=r"set-up failed at: .*pip install"):
        environment.set_up(venv, lowest=True)
    environment.failing = None
    environment.set_up(venv)  # the failed install may have changed some packages
    (tmp_path / "constraints.txt").write_text("numpy==2.3.0")
    environment.set_up(venv)
    assert environment.commands == ["venv", *["pip"] * 4]


def test_another_python_is_refused_before_anything_is_made(environment, tmp_path, monkeypatch):
    monkeypatch.setattr(environment, "sys", SimpleNamespace(**vars(sys)))
    environment.sys.version_info = SimpleNamespace(minor=9)
    with pytest.raises(SystemExit, match=r"needs Python 3\.11 to 3\.14, but .* is 3\.9"):
        environment.set_up(tmp_path / ".venv")
    assert not environment.commands


def test_every_dependency_has_a_lower_bound_that_lowest_installs(environment):
    project = tomllib.loads(environment.PROJECT)["project"]
    declared = map(Requirement, [*project["dependencies"], *project["optional-dependencies"]["cluster"]])
    bounds = {
        x.name: next(bound.version for bound in x.specifier if bound.operator == ">=") for x in declared
    }
    assert dict(line.split("==") for line in environment.lowest_versions().split()) == bounds
