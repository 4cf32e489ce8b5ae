"""A name for what decides a result's last bits: the CPU, and the numerical libraries' kernels."""

import platform
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

from simstudy.engine.fingerprint.libraries import installed_version
from simstudy.engine.fingerprint.parts import digest


@cache
def this_machine() -> str:
    kernels = {library["architecture"] for library in threadpool_info() if library.get("architecture")}
    described = [
        platform.system(),
        platform.machine(),
        _cpu_model(),
        sorted(kernels),
        np.show_config(mode="dicts").get("SIMD Extensions"),
        platform.libc_ver(),
        np.__version__,
        installed_version("scipy"),
    ]
    return digest(repr(described))[:12]


def _cpu_model() -> str:
    if not (info := Path("/proc/cpuinfo")).exists():
        return platform.processor()
    with info.open() as lines:
        return next((line for line in lines if line.startswith(("model name", "CPU part"))), "")
