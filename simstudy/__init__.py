"""Fast, reproducible Monte Carlo simulation studies.

Describe a study with plain functions, run it, and ask the results for tables, figures or numbers.

To describe a study
    `Study` holds it. An estimator returns a number or an `Estimate`, and `sweep` runs it over a grid of
    tuning values. `vectorized` and `batched` mark functions that do many fits in one call. `Curve` is an
    estimand that is a function. `Theory` and `Published` are values to compare with.
To run it
    `run` makes the fits, and `dry_run` estimates their cost. `solve` finds a sample size or another level.
    `replay` repeats one fit. `run_config` and `load_study` read a study from a YAML file.
To read the results
    `Results` has the summaries, tables and figures. `load` opens a stored run, and `from_frame` takes
    estimates that another program made. `assert_within_mcse` checks a measure in a test.

``simstudy.estimators`` has semiparametric regression estimators.

Examples
--------
>>> import numpy as np, simstudy as ss
>>> def draw(rng, n):
...     return rng.normal(size=n)
>>> study = ss.Study(draw, factors={"n": [10, 50]}, truth=0, estimators={"mean": np.mean})
>>> results = ss.run(study, reps=100, backend="serial")
>>> table = results.table(["bias", "mse"])
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from simstudy import estimators as estimators
    from simstudy.api.assertions import assert_within_mcse as assert_within_mcse
    from simstudy.api.frames import from_frame as from_frame
    from simstudy.api.results import Results as Results
    from simstudy.api.results import load as load
    from simstudy.api.running import dry_run as dry_run
    from simstudy.api.running import run as run
    from simstudy.api.solving.solve import solve as solve
    from simstudy.config.loading import load_study as load_study
    from simstudy.config.loading import run_config as run_config
    from simstudy.engine.replay import replay as replay
    from simstudy.study.claims import Published as Published
    from simstudy.study.claims import Theory as Theory
    from simstudy.study.errors import StudyError as StudyError
    from simstudy.study.estimate import Curve as Curve
    from simstudy.study.estimate import Estimate as Estimate
    from simstudy.study.functions.marks import batched as batched
    from simstudy.study.functions.marks import vectorized as vectorized
    from simstudy.study.functions.sweep import by as by
    from simstudy.study.functions.sweep import sweep as sweep
    from simstudy.study.r.function import r as r
    from simstudy.study.study import Study as Study

# Loaded on first use: `simstudy --help` needs none of them, and a worker needs neither xarray nor Hydra.
_EXPORTS = {
    "api.assertions": ["assert_within_mcse"],
    "api.frames": ["from_frame"],
    "api.results": ["Results", "load"],
    "api.running": ["dry_run", "run"],
    "api.solving.solve": ["solve"],
    "config.loading": ["load_study", "run_config"],
    "engine.replay": ["replay"],
    "study.claims": ["Published", "Theory"],
    "study.errors": ["StudyError"],
    "study.estimate": ["Curve", "Estimate"],
    "study.study": ["Study"],
    "study.functions.marks": ["batched", "vectorized"],
    "study.functions.sweep": ["by", "sweep"],
    "study.r.function": ["r"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULES)
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name == "estimators":
        return import_module("simstudy.estimators")
    if name not in _MODULES:
        raise AttributeError(f"module 'simstudy' has no attribute {name!r}")
    found = globals()[name] = getattr(import_module(f"simstudy.{_MODULES[name]}"), name)
    return found


def __dir__() -> list[str]:
    return __all__
