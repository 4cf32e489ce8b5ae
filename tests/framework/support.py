"""Small studies, and a project folder whose fits are counted in a file, outside what any fingerprint sees."""

import os
import subprocess
import sys
import textwrap
import time
from collections import Counter

import numpy as np
import psutil
import pytest
import xarray as xr

import simstudy as ss
from simstudy.store.store import Store

IS_WINDOWS = sys.platform == "win32"


def not_on_windows(reason):
    return pytest.mark.skipif(IS_WINDOWS, reason=reason)


def draw(rng, n, shape):
    return rng.gamma(shape, size=n)


def mean(data):
    return ss.Estimate(data.mean(), se=data.std(ddof=1) / len(data) ** 0.5)


def capped(data, q):
    return np.minimum(data, np.quantile(data, q)).mean()


def gamma_study(**changes):
    arguments = {
        "dgp": draw,
        "factors": {"n": [20, 100], "shape": [1, 4]},
        "truth": lambda shape: shape,
        "estimators": {"mean": mean, "capped": ss.sweep(capped, q=[0.9, 0.99])},
    }
    return ss.Study(**arguments | changes)


def run(study, reps=20, **settings):
    return ss.run(study, reps, **{"backend": "serial"} | settings)


def uniform_study(estimators, truth=0.5, **more):
    """Each data set is five uniform numbers."""
    return ss.Study(lambda rng: rng.uniform(size=5), truth=truth, estimators=estimators, **more)


def estimates(results, **where):
    return results.to_frame(**where).estimate.to_numpy()


def assert_same(first, second):
    """Bit for bit, but for the timings."""
    xr.testing.assert_equal(*(r.summary().drop_vars(["seconds", "seconds_mcse"]) for r in (first, second)))
    frames = [r.to_frame().drop(columns="seconds", errors="ignore") for r in (first, second)]
    assert frames[0].equals(frames[1][frames[0].columns])


MODULE = '''
import os
import numpy as np
import simstudy as ss
from helpers import shrink

SCALE = 1.0

def count(name):
    with open(os.environ["FIT_LOG"], "a") as log:
        log.write(name + "\\n")

def draw(rng, n):
    return rng.normal(size=n)

def mean(data):
    """The plain mean."""
    count("mean")  # a comment
    return ss.Estimate(data.mean() * SCALE, se=data.std(ddof=1) / len(data) ** 0.5)

def shrunk(data, k, offset=0.0):
    count("shrunk")
    return shrink(data.mean(), k) + offset
'''
HELPERS = """
def shrink(value, k):
    return value / (1 + k)

def unused():
    return 1
"""
CONFIG = """
dgp: model.draw
factors: {n: [5, 10]}
truth: 0
estimators:
  mean: model.mean
  shrunk: {fit: model.shrunk, sweep: {k: [0.1, 0.2]}}
reps: 10
backend: serial
"""


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.log = folder / "fits.log"
        self.out = folder / "results" / "study"
        self.write("model.py", MODULE)
        self.write("helpers.py", HELPERS)
        self.write("study.yaml", CONFIG)

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text), encoding="utf-8")

    def add(self, text):
        self.write("model.py", (self.folder / "model.py").read_text(encoding="utf-8") + textwrap.dedent(text))

    def edit(self, name, old, new):
        text = (self.folder / name).read_text(encoding="utf-8")
        assert old in text
        self.write(name, text.replace(old, new))

    def forget_modules(self):
        for name, module in list(sys.modules.items()):
            if str(vars(module).get("__file__")).startswith(str(self.folder)):
                del sys.modules[name]

    def fits(self):
        """The fits made since the last call."""
        made = Counter(self.log.read_text().split()) if self.log.exists() else Counter()
        self.log.unlink(missing_ok=True)
        return made

    def run(self, *overrides):
        """As a new process would: with the files as they are now."""
        self.forget_modules()
        return ss.run_config("study.yaml", *overrides)

    def stored_fits(self):
        store, counts = Store(self.out).read_index(), Counter()
        for series in store.all_series():
            counts[series.estimator] += sum(chunk.fits for chunk in store.chunks(series))
        return counts

    def fits_of_run(self, *overrides):
        """The fits that a run adds to the store, by estimator. Those of its samples are not stored."""
        before = self.stored_fits()
        self.results = self.run(*overrides)
        return self.stored_fits() - before

    def start(self, *overrides, **options):
        command = [
            sys.executable,
            "-m",
            "simstudy",
            "run",
            "study.yaml",
            "figures={automatic:false}",
            *overrides,
        ]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen(command, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}, **pipes | options)

    def stored_bytes(self):
        return sum(path.stat().st_size for path in self.out.glob("store/*.chunks"))


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def all_gone(processes):
    def is_gone(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(is_gone, processes))
