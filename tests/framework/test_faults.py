"""Nothing hidden and nothing lost: hangs, deaths, kills, damage and full disks."""

import os
import random
import signal
import time

import psutil
import pytest
import xarray as xr

import simstudy as ss
from tests.framework.support import IS_WINDOWS, all_gone, assert_same, not_on_windows, wait_until

if not IS_WINDOWS:
    import resource

FAULTY = """
import ctypes, faulthandler, sys, threading, time
LIBC = ctypes.PyDLL("msvcrt" if os.name == "nt" else None)  # keeps the GIL
LOCK = threading.Lock()  # cannot be pickled

def locks(data):
    with LOCK:
        return data.mean()

def is_victim(data):
    return len(data) == 5 and data[0] > 0.8

def hangs(data):
    count("faulty")
    if is_victim(data):
        seconds = int(os.environ.get("HANG", 1000))
        LIBC._sleep(1000 * seconds) if os.name == "nt" else LIBC.sleep(seconds)
    return data.mean()

def segfaults(data, k=1):
    count("faulty")
    if is_victim(data) and np.any(k == 1):
        faulthandler._sigsegv()
    return data.mean() * k

def dies_once(data):
    if is_victim(data) and not os.path.exists("died"):
        open("died", "w").close()
        os.kill(os.getpid(), 9)
    return data.mean()

def slow(data):
    count("slow")
    time.sleep(float(os.environ.get("PAUSE", 0)))
    return data.mean()
"""
WORKERS = ("backend=joblib", "workers=2")


@pytest.fixture
def faulty(project):
    project.add(FAULTY)
    study = ss.load_study("study.yaml")
    project.victims = [rep for rep in range(10) if ss.replay(study, rep=rep, n=5).data[0] > 0.8]
    assert 1 <= len(project.victims) <= 3
    return project


def failed(results):
    frame = results.to_frame().query("status != 'ok'")
    return list(zip(frame.n, frame.variant, frame.rep, frame.status, strict=True))


def test_a_timeout_ends_one_fit_inside_c_and_a_higher_one_retries_it(faulty, monkeypatch):
    settings = ("estimators.faulty=model.hangs", *WORKERS)
    assert failed(faulty.run(*settings, "timeout=1")) == [
        (5, "faulty", rep, "timeout") for rep in faulty.victims
    ]
    assert faulty.fits_of_run(*settings, "timeout=1") == {}
    monkeypatch.setenv("HANG", "0")
    assert faulty.fits_of_run(*settings, "timeout=30") == {"faulty": len(faulty.victims)}
    assert_same(faulty.results, faulty.run("estimators.faulty=model.hangs", "out=null"))


def test_an_import_inside_a_fit_is_not_on_its_clock(project):
    project.write("heavy.py", "import time; time.sleep(2)")
    project.add("def fit(data): return __import__('heavy') and 0.0")
    assert not failed(project.run("estimators.new=model.fit", "backend=joblib", "workers=1", "timeout=1"))


@pytest.mark.parametrize(
    ("estimator", "variant"),
    [("model.segfaults", "faulty"), ("{fit:model.segfaults,batched:true,sweep:{k:[2,1]}}", "faulty(k=1)")],
)
def test_a_fit_that_kills_its_worker_twice_is_a_crash_alone(faulty, estimator, variant):
    results = faulty.run(f"estimators.faulty={estimator}", *WORKERS)
    assert failed(results) == [(5, variant, rep, "crash") for rep in faulty.victims]
    assert ("died" if IS_WINDOWS else "SIGSEGV") in results.failures().message[0] and not results.partial
    assert faulty.fits_of_run(f"estimators.faulty={estimator}", *WORKERS) == {}


@pytest.mark.parametrize(("fault", "status"), [("os._exit(1)", "crash"), ("child.wait()", "timeout")])
def test_a_fits_subprocess_ends_with_it(faulty, fault, status):
    faulty.add(
        f"""
        import subprocess
        def starts(data):
            if is_victim(data):
                child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
                count(str(child.pid))
                {fault}
            return 0.0
        """
    )
    results = faulty.run("estimators.faulty=model.starts", "timeout=1", *WORKERS)
    assert {fit[-1] for fit in failed(results)} == {status}
    children = [int(name) for name in faulty.fits() if name.isdigit()]
    assert children
    wait_until(lambda: all_gone(p for p in psutil.process_iter() if p.pid in children), 5)


def test_a_worker_killed_once_is_no_fits_fault(faulty):
    results = faulty.run("estimators.faulty=model.dies_once", *WORKERS)
    assert (faulty.folder / "died").exists() and not failed(results) and not results.partial


def test_a_dgp_error_stops_the_run_with_its_traceback_and_keeps_what_is_done(project):
    project.edit(
        "model.py",
        "    return rng.normal(size=n)",
        "    x = rng.normal(size=n)\n    assert x[0] < 2.5 or os.path.exists('ok'), 'far out'\n    return x",
    )
    with pytest.raises(ss.StudyError, match=r"(?s)the DGP failed at n=\d+, rep=\d+.*model.py.*far out"):
        project.run("reps=2000")
    stored = ss.load(project.out)
    assert stored.partial and (done := stored.summary().n_ok.sum()) > 0
    project.write("ok", "")
    assert project.run("reps=2000").fits_made == 12_000 - done


def test_a_dgp_that_kills_its_worker_stops_the_run(project):
    project.edit("model.py", "return rng.normal(size=n)", "os._exit(3)")
    with pytest.raises(ss.StudyError, match=r"the DGP at n=\d+, rep=0: the worker died .* twice"):
        project.run("backend=joblib", "workers=1")


# On Windows, one process can send another only what kills it.
KILL = (signal.SIGTERM, 1) if IS_WINDOWS else (signal.SIGKILL, -9)
STOPS = [KILL] if IS_WINDOWS else [(signal.SIGINT, 130), (signal.SIGTERM, 143), KILL]


@pytest.mark.parametrize(("sent", "status"), STOPS)
def test_a_stopped_run_is_even_and_partial_and_leaves_no_process(faulty, monkeypatch, sent, status):
    monkeypatch.setenv("PAUSE", "0.02")
    settings = ("estimators.slow=model.slow", "factors.n=[5,6,7,8]", "reps=100000", *WORKERS)
    hear_ctrl_c = None if IS_WINDOWS else lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with faulty.start(*settings, preexec_fn=hear_ctrl_c) as process:
        wait_until(lambda: faulty.log.exists() and faulty.log.read_text().count("slow") > 500)
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(sent)
        assert process.wait() == status
        assert len(children) >= 2
        wait_until(lambda: all_gone(children))
    results = ss.load(faulty.out)
    done = results.summary().n_ok.sel(variant="slow")
    assert results.partial and done.min() >= done.max() / 3
    assert faulty.fits()["slow"] - done.sum() <= 2 * 5 / 0.02  # at most 5 s of fits a worker
    if (sent, status) != KILL:
        assert xr.load_dataset(faulty.out / "summary.nc").attrs["partial"] == 1


def test_twenty_kills_then_a_rerun_equal_a_clean_run(faulty, monkeypatch):
    monkeypatch.setenv("PAUSE", "0.005")
    settings, moments = ("estimators.slow=model.slow", "reps=5000"), random.Random(1)
    for kill in range(20):
        before = faulty.stored_bytes()
        with faulty.start(*settings, *(WORKERS if kill % 4 == 0 else ())) as process:
            if kill % 5:  # the others fall in the start-up
                wait_until(lambda before=before: faulty.stored_bytes() > before)
            time.sleep(moments.uniform(0, 0.8))
            process.kill()
            assert process.wait() == KILL[1]
    monkeypatch.setenv("PAUSE", "0")
    rerun = faulty.run(*settings)
    assert 0 < rerun.fits_made < 40_000
    assert_same(rerun, faulty.run(*settings, "out=null"))


def test_a_killed_run_is_not_followed_by_warnings_of_leaks(faulty, monkeypatch):
    monkeypatch.setenv("PAUSE", "0.05")
    with faulty.start("estimators.slow=model.slow", "reps=5000", "backend=joblib", "workers=1") as process:
        wait_until(faulty.stored_bytes)
        process.kill()
        assert "leaked" not in process.stderr.read()


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_chunk_is_recomputed_and_the_others_are_not(project, seed):
    sound = project.run("out=null")
    project.run()
    (segment,) = project.out.glob("store/*.chunks")
    content, rng = bytearray(segment.read_bytes()), random.Random(seed)
    if seed:
        content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
    segment.write_bytes(content if seed else content[:-5])
    lost = ss.load(project.out).summary().n_missing.sum()
    mended = project.run()
    assert 0 < lost <= 20 and mended.fits_made == lost
    assert_same(mended, sound)


@not_on_windows("it has no limit on the size of files")
def test_a_full_disk_gives_a_clear_error_and_a_sound_store(project, monkeypatch):
    monkeypatch.setenv("FIT_LOG", os.devnull)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    with project.start("reps=3000", preexec_fn=limit_files) as process:
        _, errors = process.communicate()
    assert process.returncode == 1 and "cannot write to" in errors and "Traceback" not in errors
    rerun = project.run("reps=3000")
    assert rerun.fits_made < 18_000
    assert_same(rerun, project.run("reps=3000", "out=null"))


def test_two_runs_on_one_folder_and_chunks_stored_twice_count_nothing_twice(faulty, monkeypatch):
    monkeypatch.setenv("PAUSE", "0.02")
    settings = ("estimators.slow=model.slow", "reps=40")
    with faulty.start(*settings) as first, faulty.start(*settings) as second:
        assert (first.wait(), second.wait()) == (0, 0)
    for segment in list(faulty.out.glob("store/*.chunks")):
        segment.write_bytes(segment.read_bytes() * 2)
    monkeypatch.setenv("PAUSE", "0")
    assert_same(ss.load(faulty.out), faulty.run(*settings, "out=null"))


def test_workers_run_the_loaded_code_not_the_file_as_edited_since(project):
    study = ss.load_study("study.yaml")
    project.edit("helpers.py", "(1 + k)", "(9 + k)")
    assert_same(ss.run(study, 5, workers=1), ss.run(study, 5, backend="serial"))


def test_a_module_that_workers_must_import_is_checked_against_the_loaded_one(faulty):
    study = ss.load_study("study.yaml", "estimators.faulty=model.locks")
    assert_same(ss.run(study, 5, workers=1), ss.run(study, 5, backend="serial"))
    faulty.edit("helpers.py", "(1 + k)", "(9 + k)")
    with pytest.raises(ss.StudyError, match="changed after it was imported"):
        ss.run(study, 5, workers=1)


def test_an_edited_file_is_kept(project):
    project.run()
    (project.out / "summary.csv").write_text("my notes")
    project.run("reps=11")
    assert (project.out / "summary.csv").read_text() == "my notes"
    assert "n_ok" in (project.out / "summary.new.csv").read_text()
    assert xr.load_dataset(project.out / "summary.nc").n_ok.max() == 11


def test_a_newer_format_is_refused_and_a_damaged_design_is_remade(project):
    project.run()
    (project.out / "store" / "design.json").write_text("{")
    with pytest.raises(ss.StudyError, match="damaged"):
        ss.load(project.out)
    assert project.run().fits_made == 0
    (project.out / "store" / "format").write_text("99")
    with pytest.raises(ss.StudyError, match="format '99'"):
        project.run()
