"""What a cluster's file systems bring: stale handles, and libraries outside site-packages."""

import errno
import os
import sys
from collections import Counter
from pathlib import Path

import pytest

import simstudy as ss
from simstudy.engine.fingerprint.libraries import is_users_path
from tests.framework.support import assert_same


def make_stale(monkeypatch, is_stale):
    opened, attempts = Path.open, Counter()

    def open_on_nfs(path, mode="r", *arguments, **options):
        if mode.startswith("r") and path.name in ("design.json", "format", "summary.nc"):
            attempts[path.name] += 1
            if is_stale(attempts[path.name]):
                raise OSError(errno.ESTALE, os.strerror(errno.ESTALE))
        return opened(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_on_nfs)
    monkeypatch.setattr("simstudy.store.files._PAUSES", (0, 0))
    return attempts


def test_a_file_that_another_machine_is_replacing_is_read_again(project, monkeypatch):
    project.run("reps=5")
    attempts = make_stale(monkeypatch, lambda attempt: attempt % 2)
    project.run("shard=1/2")
    project.run("shard=2/2")
    assert_same(ss.load(project.out), project.run("out=null"))
    assert len(attempts) == 3


def test_a_handle_that_stays_stale_is_named(project, monkeypatch):
    project.run()
    make_stale(monkeypatch, lambda attempt: True)
    with pytest.raises(ss.StudyError, match=r"cannot read .*format: Stale"):
        ss.load(project.out)


def test_a_library_outside_site_packages_is_known_by_its_version(project, tmp_path_factory):
    target = tmp_path_factory.mktemp("target")
    files = {
        "sitelib/__init__.py": "def half(x):\n    return x / 2\n",
        "sitelib-1.0.dist-info/METADATA": "Name: sitelib\nVersion: 1.0\n",
    }
    files["sitelib-1.0.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    for name, text in files.items():
        (target / name).parent.mkdir(exist_ok=True)
        (target / name).write_text(text)
    sys.path.append(str(target))
    project.add("import sitelib\ndef halved(data):\n    return sitelib.half(data.mean())")
    try:
        project.run("estimators.halved=model.halved")
    finally:
        del sys.modules["sitelib"]
    assert "sitelib: '1.0'" in (project.out / "config.yaml").read_text()
    assert not is_users_path(str(target / "sitelib"))
    assert is_users_path(str(target / "mine.py")) and is_users_path(str(target / "sitelib" / "mine.py"))
