"""``simstudy new``."""

import re
from argparse import Namespace
from pathlib import Path

from simstudy.store.files import require_file_name, writing_to
from simstudy.study.errors import StudyError
from simstudy.study.notices import shell_command

_CONFIG = """\
title: The mean against winsorised means
about:
  aims: To find how much winsorising gains under heavy tails.

dgp: {module}.draw
factors:
  n: [20, 80, 320]
  df: [3, 30]
truth: 0

estimators:
  mean: {module}.mean
  winsorised: {{fit: {module}.winsorised, sweep: {{share: [0.05, 0.1, 0.2]}}}}
reference: mean

reps: {reps}
seed: 1

# Without these, the factors and sweeps decide what is shown.
figures:
  gain: {{kind: efficiency, x: share, color: n, panels: df, where: {{estimator: winsorised}}}}
tables:
  main: {{measures: [bias, rmse, coverage, efficiency], rows: [df, n, variant]}}
"""
_MODULE = '''\
"""The functions that the study's YAML file names. Their arguments bind by name to its factors and sweeps."""

import numpy as np

import simstudy as ss


def draw(rng, n, df):
    return rng.standard_t(df, size=n)


def mean(data):
    return ss.Estimate(data.mean(), se=data.std(ddof=1) / len(data) ** 0.5, df=len(data) - 1)


def winsorised(data, share):
    return np.clip(data, *np.quantile(data, [share, 1 - share])).mean()
'''
_VECTORIZED_MODULE = '''\
"""The functions that the study's YAML file names. Their arrays' first axis is the replication."""

import numpy as np

import simstudy as ss


@ss.vectorized
def draw(rng, size, n, df):
    return rng.standard_t(df, size=(size, n))


@ss.vectorized
def mean(data):
    n = data.shape[1]
    return ss.Estimate(data.mean(axis=1), se=data.std(axis=1, ddof=1) / n**0.5, df=n - 1)


@ss.vectorized
def winsorised(data, share):
    low, high = np.quantile(data, [share, 1 - share], axis=1, keepdims=True)
    return np.clip(data, low, high).mean(axis=1)
'''


def new(options: Namespace) -> None:
    given = Path(options.name.removesuffix(".yaml"))
    if not re.fullmatch(r"[A-Za-z][\w-]*", given.name):
        raise StudyError(
            f"a study's name starts with a letter, then letters, digits, - or _; not {given.name!r}"
        )
    require_file_name("a study's name", given.name)
    # The suffix keeps a study called `random` from hiding Python's module.
    module = f"{given.name.replace('-', '_')}_study"
    config = given.with_name(f"{given.name}.yaml")
    code, reps = (_VECTORIZED_MODULE, 20_000) if options.vectorized else (_MODULE, 500)
    files = {config: _CONFIG.format(module=module, reps=reps), given.with_name(f"{module}.py"): code}
    for path in files:
        if path.exists():
            raise StudyError(f"{path} exists already; choose another name")
    with writing_to(given.parent):
        given.parent.mkdir(parents=True, exist_ok=True)
        for path, text in files.items():
            path.write_text(text, encoding="utf-8")
    print(f"Wrote {' and '.join(map(str, files))}. Next: {shell_command(['run', str(config)])}")
