import sys

import pytest

from simstudy.cli.main import main
from tests.framework.support import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = Project(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FIT_LOG", str(made.log))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield made
    made.forget_modules()


@pytest.fixture
def cli(project, capsys):
    """Runs a command in this process, and returns its status, stdout and stderr."""

    def call(*arguments):
        project.forget_modules()
        capsys.readouterr()
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return call
