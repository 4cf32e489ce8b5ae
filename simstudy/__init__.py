"""Fast, reproducible Monte Carlo simulation studies."""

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
