"""Results follow the files that their code reads."""

import itertools
import os
import time

import pytest

import simstudy as ss
from simstudy.cli.main import main
from simstudy.engine.execute.reads import ReadWatch
from tests.framework.support import IS_WINDOWS, assert_same, run

SHOW = ["cmd", "/c", "type"] if IS_WINDOWS else ["cat"]
READERS = {
    "open": "open('scale.txt').read()",
    "pathlib": "__import__('pathlib').Path('scale.txt').absolute().read_text()",
    "numpy": "np.loadtxt('scale.txt')",
    "pandas": "__import__('pandas').read_csv('scale.txt', header=None).iat[0, 0]",
    "command": f"__import__('subprocess').check_output({[*SHOW, 'scale.txt']})",
    "thread": "ThreadPoolExecutor().submit(np.loadtxt, 'scale.txt').result()",
    "shell": f"os.popen('{'type ' if IS_WINDOWS else 'cat <'}scale.txt').read()",
}


def scale_by_file(project, reader=READERS["open"], cached=False):
    decorator = "import functools\n@functools.cache\n" if cached else ""
    project.add("from concurrent.futures import ThreadPoolExecutor\n")
    project.add(f"{decorator}def scale(): return float({reader})\n")
    project.edit("model.py", "* SCALE", "* scale() ** (len(data) > 5)")
    project.write("scale.txt", "1")


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize(("reader", "backend"), [*((name, "serial") for name in READERS), ("open", "joblib")])
def test_an_edited_file_recomputes_its_reader_and_going_back_finds_the_old(project, capsys, reader, backend):
    scale_by_file(project, READERS[reader])
    project.run(f"backend={backend}")
    project.write("scale.txt", "2")
    changed = project.run(f"backend={backend}")
    assert changed.fits_made == (60 if reader == "thread" else 20)  # a thread does not say whose it is
    said = capsys.readouterr().err
    assert "Recomputing mean" in said and "scale.txt changed." in said
    assert_same(changed, project.run("out=null"))
    for scale in ("2", "1"):
        project.write("scale.txt", scale)
        assert project.fits_of_run() == {}


def test_a_cached_loader_reads_for_all_its_callers(project):
    scale_by_file(project, cached=True)
    project.edit("model.py", "+ offset", "+ offset + scale() * (len(data) > 5)")
    project.run()
    project.write("scale.txt", "2")
    assert project.run().fits_made == 60


def test_so_does_a_librarys_loader_in_a_cache(project):
    project.add("import functools\nload = functools.cache(np.loadtxt)\n")
    scale_by_file(project, "load('scale.txt')")
    project.edit("model.py", "+ offset", "+ offset + load('scale.txt') * (len(data) > 5)")
    project.run()
    project.write("scale.txt", "2")
    assert project.run().fits_made == 60


def test_a_file_of_the_dgps_recomputes_everything(project):
    project.write("10.txt", "1")
    project.edit("model.py", "size=n)", "size=n) + (np.loadtxt(f'{n}.txt') if n > 5 else 0)")
    project.run()
    project.write("10.txt", "2")
    assert project.run().fits_made == 60


def test_a_file_first_read_in_the_sample_is_recorded(project, monkeypatch):
    scale_by_file(project)
    project.edit("model.py", "* scale()", "* float(os.environ['SIGN']) * scale()")
    for sign in ("1", "-1"):
        monkeypatch.setenv("SIGN", sign)
        project.run()
    project.write("scale.txt", "2")
    assert project.run().fits_made == 20


def test_cleaning_does_not_confuse_the_versions_of_a_file(project):
    scale_by_file(project)
    for scale in ("1", "2", "1"):
        project.write("scale.txt", scale)
        project.run()
    assert main(["clean", str(project.out), "--yes"]) == 0
    for scale, fits in (("3", 20), ("3", 0), ("2", 20), ("1", 0)):
        project.write("scale.txt", scale)
        assert project.run().fits_made == fits


@pytest.mark.parametrize("is_declared", [False, True])
def test_a_file_edited_during_a_run_stops_it_and_only_the_earlier_fits_count(
    project, monkeypatch, is_declared
):
    unseen = f"int(os.popen('{'type scale.t^xt' if IS_WINDOWS else 'cat scale.t?t'}').read())"
    scale_by_file(project, unseen if is_declared else READERS["open"])
    settings = ["factors.n=[10]", *(["depends_on=[scale.txt]"] if is_declared else [])]
    take, tasks = ReadWatch.take, itertools.count()

    def edit_after_the_second_task(watch):
        if next(tasks) == 1:
            project.write("scale.txt", "2")
        return take(watch)

    with (
        monkeypatch.context() as patch,
        pytest.raises(ss.StudyError, match=r"scale\.txt changed during the run"),
    ):
        patch.setattr(ReadWatch, "take", edit_after_the_second_task)
        project.run(*settings)
    assert ss.load(project.out).partial and project.stored_fits()["mean"] == 1
    for scale, fits in (("1", 9), ("2", 10)):
        project.write("scale.txt", scale)
        assert project.fits_of_run(*settings)["mean"] == fits
        assert_same(project.results, project.run(*settings, "out=null"))


def test_the_studys_own_scratch_files_are_no_inputs(project):
    project.write("calls.txt", "0")
    project.add(
        """
        from pathlib import Path
        def fit(data):
            Path("calls.txt").write_text(str(int(Path("calls.txt").read_text()) + 1))
            np.save("scratch.npy", data)
            return np.load("scratch.npy").mean()
        """
    )
    assert [project.run("estimators.new=model.fit").fits_made for _ in range(3)] == [80, 0, 0]


def test_a_torn_ledger_keeps_its_whole_lines(project):
    scale_by_file(project)
    project.run()
    (ledger,) = project.out.glob("store/*.reads")
    ledger.write_bytes(ledger.read_bytes() + b'["mean", "\xff')
    assert project.run().fits_made == 0
    project.write("scale.txt", "2")
    assert project.run().fits_made == 20


@pytest.mark.parametrize(
    "reader",
    ["runpy.run_path('scale.py')['x']", "subprocess.check_output([sys.executable, 'scale.py'])"],
)
def test_a_script_that_is_run_and_not_imported_is_an_input(project, reader):
    project.add("import runpy, subprocess, sys\n")
    scale_by_file(project, reader)
    for x in (1, 2):
        project.write("scale.py", f"print(x := {x})")
        assert project.run("reps=2", "~estimators.shrunk").fits_made == 4


def test_files_from_the_future_or_another_folder_count_and_so_does_their_removal(project):
    project.add(
        """
        import contextlib, glob
        def total():
            with contextlib.chdir("parts"):
                return sum(np.loadtxt(name) for name in sorted(glob.glob("*")))
        """
    )
    scale_by_file(project, "total()")
    (project.folder / "parts").mkdir()
    for name in "ab":
        project.write(f"parts/{name}", "1")
        os.utime(f"parts/{name}", (time.time() + 3600,) * 2)
    project.run()
    (project.folder / "parts" / "b").unlink()
    assert project.run().fits_made == 20


def test_a_cache_that_was_filled_before_the_run_hides_no_file(project):
    scale_by_file(project, cached=True)
    study = ss.load_study("study.yaml")
    ss.replay(study, "mean", rep=0, n=5)
    run(study, out=project.out)
    project.write("scale.txt", "2")
    assert_same(run(study, out=project.out), project.run("reps=20", "out=null"))
    assert ss.load(project.out).summary().mse.sel(n=10, variant="mean") > 0.2  # 4 / 10, where it was 1 / 10


@pytest.mark.parametrize(
    "body",
    [
        "os.system('cd . 2>> notes'); data[0] > 1 and os.system('echo x >>notes')",
        "text = Path('notes').read_text(); data[0] > 1 and Path('notes').write_text(text + 'x')",
        "c = sqlite3.connect('notes'); data[0] > 1 and c.execute(f'pragma user_version={1e6 * data[0]:.0f}')",
    ],
)
def test_a_log_that_is_seldom_written_is_no_input(project, body):
    project.write("notes", "")
    project.add(f"import sqlite3\nfrom pathlib import Path\ndef fit(data):\n    {body}\n    return 0.0")
    made = [
        project.run("estimators.new=model.fit", f"reps={reps}").fits_made for reps in (20, 40, 40, 60, 60)
    ]
    assert made == [160, 160, 0, 160, 0]
