"""A study and its run settings, from a shipped name or a YAML file and overrides."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import xarray as xr

from simstudy.api.results import Results
from simstudy.api.running import Settings, execute
from simstudy.api.solving.solve import DEFAULT_REPS, Question, answer
from simstudy.config.building import build_study
from simstudy.config.composing import RUN_KEYS, compose_study
from simstudy.config.objects import modules_from
from simstudy.study.errors import StudyError, require_known
from simstudy.study.study import Study

# These say where and how a run is made, so a replay needs none of them.
_NOT_FOR_REPLAY = ("out", "backend", "workers", "timeout", "progress", "shard", "race", "keep")


@dataclass(frozen=True)
class Configured:
    study: Study
    config: dict[str, Any]
    shareable: dict[str, Any]
    command: list[str]

    @property
    def settings(self) -> Settings:
        if self.config.get("reps") is None:
            raise StudyError("the config has no reps; add it, or give it as reps=1000")
        return Settings(**{key: self.config[key] for key in RUN_KEYS if key in self.config})

    def run(self) -> Results:
        return execute(self.study, self.settings, self.command, self.shareable)

    def solve(self, changes: Mapping[str, Any]) -> xr.Dataset:
        """Answer the question under the key ``solve``, with these of its keys replaced."""
        if not isinstance(given := self.config.get("solve") or {}, Mapping):
            raise StudyError(f"solve must be like {{factor: n, between: [5, 500]}}, not {given!r:.80}")
        question = {**given, **changes}
        require_known("key in solve:", question, [field.name for field in fields(Question)])
        if absent := [key for key in ("factor", "between") if key not in question]:
            raise StudyError(f"give --{absent[0]}, or solve.{absent[0]} in the config")
        if self.config.get("shard") is not None:
            raise StudyError("solve cannot be sharded, since each round depends on the last")
        settings = {key: self.config[key] for key in RUN_KEYS if self.config.get(key) is not None}
        settings = {"reps": DEFAULT_REPS, **settings, "target_mcse": None, "race": False}
        return answer(self.study, Question(**question), Settings(**settings))


def configure(source: str | os.PathLike[str], overrides: Sequence[str]) -> Configured:
    composed = compose_study(os.fspath(source), overrides)
    with modules_from(composed.module_folders):
        study = build_study(composed.config)
    kept = [
        text
        for text in overrides
        if text.lstrip("+").partition("=")[0].partition(".")[0] not in _NOT_FOR_REPLAY
    ]
    return Configured(study, composed.config, composed.shareable, [os.fspath(source), *kept])


def load_study(source: str | os.PathLike[str], *overrides: str) -> Study:
    """Read a study from a config, without running it.

    Parameters
    ----------
    source : str or path
        The name of a shipped study, or a YAML file.
    *overrides : str
        Changes of the form ``key=value``, as on the command line.

    Returns
    -------
    Study
        It can be passed to ``run``, ``solve`` or ``replay``.

    Examples
    --------
    >>> import simstudy as ss
    >>> list(ss.load_study("efficiency_gain", "factors.C=[1]").levels["C"])
    [1]
    """
    return configure(source, overrides).study


def run_config(source: str | os.PathLike[str], *overrides: str) -> Results:
    """Run a config as ``simstudy run`` does, but without drawing its figures.

    Parameters
    ----------
    source : str or path
        The name of a shipped study, or a YAML file.
    *overrides : str
        Changes of the form ``key=value``, as on the command line. ``out=null`` writes nothing.

    Returns
    -------
    Results
        The same as ``run`` returns.

    Examples
    --------
    >>> import simstudy as ss
    >>> ss.run_config("efficiency_gain", "profile=smoke", "out=null").partial
    False
    """
    return configure(source, overrides).run()
