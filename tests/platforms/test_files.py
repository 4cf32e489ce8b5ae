"""Files as Windows and macOS treat them. Where Linux cannot show a rule, the test imposes it."""

import errno
import sqlite3
import sys
import tempfile
from pathlib import Path

import netCDF4
import pytest
import xarray as xr

import simstudy as ss
from simstudy.engine.fingerprint.files import declared_files
from simstudy.engine.fingerprint.libraries import is_users_module
from simstudy.report.folder.ledger import Ledger
from simstudy.store import files
from tests.framework.support import gamma_study, run


@pytest.fixture
def windows_rules(monkeypatch):
    monkeypatch.setattr(files, "_IS_WINDOWS", True)
    monkeypatch.setattr(files, "_PAUSES", (0.05, 0.05))


def refuse_replacing(monkeypatch, name, times):
    replace, refusals = Path.replace, iter(range(times))

    def replace_unless_open(source, target):
        if target.name == name and next(refusals, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied", str(source), None, str(target))
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)


def test_a_file_that_is_read_for_a_moment_is_replaced_afterwards(project, windows_rules, monkeypatch):
    refuse_replacing(monkeypatch, "design.json", times=2)
    assert not project.run().partial


def test_a_file_that_stays_open_is_named_and_no_fit_is_lost(project, windows_rules, monkeypatch):
    project.run()
    with monkeypatch.context() as patch, xr.open_dataset(project.out / "summary.nc"):
        if sys.platform != "win32":
            refuse_replacing(patch, "summary.nc", times=99)
        with pytest.raises(ss.StudyError, match=r"summary\.nc is .* open in another program"):
            project.run("reps=11")
    assert project.fits_of_run("reps=11") == {}
    assert xr.load_dataset(project.out / "summary.nc").n_ok.max() == 11
    assert not list(project.out.glob(".*.tmp"))


def test_a_path_that_is_too_long_for_windows_is_called_so(windows_rules, tmp_path):
    with pytest.raises(ss.StudyError, match="limit of 259 characters"), files.writing_to(tmp_path):
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", str(tmp_path / ("x" * 260)))


def test_the_names_of_windows_devices_are_refused_before_any_work(project, cli, windows_rules):
    status, _, errors = cli("run", "study.yaml", "figures={Aux:{kind:box}}")
    assert status == 1 and "no file called 'Aux'" in errors and not project.fits()
    assert "no file called 'nul'" in cli("new", "nul")[2]
    assert cli("new", "null")[0] == 0


def test_a_file_renamed_only_in_case_is_one_file(tmp_path):
    ledger = Ledger(tmp_path)
    ledger.write("plots/Gain.py", "same")
    ledger.write("plots/gain.py", "same")
    assert list(ledger.files) == [f"plots/{path.name}" for path in tmp_path.glob("plots/*")]
    assert list(ledger.files) == ["plots/gain.py"]


def test_an_automatic_table_does_not_take_a_users_name_in_another_case(tmp_path):
    results = run(gamma_study(), out=tmp_path)
    results.report(figures={"automatic": False})
    automatic = next(tmp_path.glob("tables/*.csv")).stem
    tables = {automatic.upper(): {"measures": ["bias"]}, "automatic": True}
    results.report(figures={"automatic": False}, tables=tables)
    names = {path.stem for path in tmp_path.glob("tables/*.csv")}
    assert {automatic.upper(), f"{automatic}-automatic"} <= names and automatic not in names


def test_figures_are_drawn_in_a_folder_with_accents(tmp_path, monkeypatch):
    (folder := tmp_path / "José 李").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))  # as for a user of that name on Windows
    dataset = netCDF4.Dataset

    def open_as_on_windows(path, *arguments, **options):
        assert str(path).isascii()
        return dataset(path, *arguments, **options)

    if sys.platform != "win32":
        monkeypatch.setenv("PROGRAMDATA", str(tmp_path))
        monkeypatch.setattr("simstudy.report.netcdf.netCDF4", type("", (), {"Dataset": open_as_on_windows}))
    run(gamma_study(), out=folder).report(figures={"boxes": {"kind": "box"}, "automatic": False})
    assert (folder / "plots/boxes.png").exists()
    assert ".read_bytes()" in (folder / "plots/boxes.py").read_text(encoding="utf-8")


def test_the_summary_keeps_its_order_and_can_be_added_to(tmp_path):
    summary = run(gamma_study(), out=tmp_path).summary()
    assert list(xr.load_dataset(tmp_path / "summary.nc")) == list(summary)
    xr.Dataset({"mine": ("n", [1.0, 2.0])}).to_netcdf(tmp_path / "summary.nc", mode="a")
    assert xr.load_dataset(tmp_path / "summary.nc").mine.sel(n=100) == 2


def test_files_that_a_desktop_leaves_about_change_nothing(project):
    project.run()
    (segment,) = project.out.glob("store/*.chunks")
    segment.with_name(f"._{segment.name}").write_bytes(b"\0\5\26\7")
    assert ss.load(project.out).replications.store.damaged == 0
    (project.folder / "inputs").mkdir()
    for name in ("a.xlsx", "~$a.xlsx", "Thumbs.db", "desktop.ini", ".DS_Store"):
        project.write(f"inputs/{name}", "")
    assert list(declared_files(["inputs"])) == ["0:inputs/a.xlsx"]


def test_a_quoted_file_in_a_command_and_a_database_by_its_uri_are_inputs(project):
    project.write("my weights.txt", "1")
    database = sqlite3.connect(project.folder / "my base.db")
    database.execute("create table t as select 1 as x")
    database.close()
    show = "type" if sys.platform == "win32" else "cat"
    project.add(
        f"""
        import pathlib, sqlite3, subprocess
        def reads(data):
            sqlite3.connect(pathlib.Path("my base.db").absolute().as_uri() + "?mode=ro", uri=True).close()
            return float(subprocess.check_output('{show} "my weights.txt"', shell=True))
        """
    )
    store = project.run("estimators.reads=model.reads", "reps=2").replications.store
    assert {Path(read.path).name for read in store.reads.entries()} >= {"my weights.txt", "my base.db"}


def test_the_compiled_modules_of_the_standard_library_are_not_the_users():
    assert not is_users_module(sys.modules["_sqlite3"])
