"""The options from which dask-jobqueue writes a job's script. They are the user's, the site's and ours."""

import math
import re
import shlex
import sys
from pathlib import Path
from typing import Any

import dask
from dask.utils import parse_bytes

from simstudy.engine.backends.own_cluster import LOOPBACK
from simstudy.study.errors import whole_number

_ADDRESS_OPTIONS = re.compile(r"--(host|interface|listen-address)\b")


def setting(system: str, options: dict[str, Any], key: str) -> Any:
    """The user's value, or else that of the site's ``jobqueue.yaml``."""
    if key in options:
        return options[key]
    return dask.config.get(f"jobqueue.{options.get('config_name', system)}.{key}", None)


def job_options(system: str, options: dict[str, Any], is_on_loopback: bool, tls: list[str]) -> dict[str, Any]:
    """``tls`` has the worker's arguments that name its keys.

    Some queues ignore the shebang, so what is added to the script means the same in sh and in csh.
    """
    defaults = {  # for a backend given in Python; conf/backend has the same
        "walltime": "01:00" if system == "lsf" else "01:00:00",
        "cores": 1,
        "memory": "2GB",
        "nanny": False,
        "python": f"exec {shlex.quote(sys.executable)}",  # so that the worker cannot outlive its job
        "job_name": "simstudy",
    }
    job: dict[str, Any] = defaults | options
    # A job is one Dask worker, each of whose threads supervises a process on one core.
    processes = whole_number("backend.processes", job.get("processes", 1), 1)
    job["cores"], job["processes"] = max(whole_number("backend.cores", job["cores"], 1), processes), 1
    logs = setting(system, options, "log_directory") or "simstudy-logs"
    job["log_directory"] = str(Path(logs).expanduser())
    # PBS starts a job in the home folder.
    to_project = f"cd {shlex.quote(str(Path.cwd()))}"
    job["job_script_prologue"] = [to_project, *_lines(system, options, "job_script_prologue", "env_extra")]
    job["job_extra_directives"] = _lines(system, options, "job_extra_directives", "job_extra")
    if system == "sge":
        environment = job.pop("parallel_environment", "smp")
        job["job_extra_directives"] += _sge_directives(job, environment)

    given = _lines(system, options, "worker_extra_args", "extra")
    arguments = ["--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0", *map(shlex.quote, tls)]
    if _ADDRESS_OPTIONS.search(" ".join(given)):
        job["interface"] = ""  # a worker refuses two of these options
    elif not setting(system, options, "interface"):
        # Told no address, Dask would look for one by opening a socket toward a public host.
        arguments += ["--host", LOOPBACK if is_on_loopback else "`hostname`"]
    job["worker_extra_args"] = arguments + given
    return job


def _lines(system: str, options: dict[str, Any], key: str, older_key: str) -> list[str]:
    """dask-jobqueue reads its older key only while the newer one is empty, which ours never is."""
    value = setting(system, options, key) or setting(system, options, older_key) or []
    return [value] if isinstance(value, str) else [str(item) for item in value]


def _sge_directives(job: dict[str, Any], parallel_environment: str) -> list[str]:
    """dask-jobqueue asks SGE for neither a shell, slots nor memory. What the user or the site asks stands."""
    given = " ".join([*job["job_extra_directives"], setting("sge", job, "resource_spec") or ""])
    directives = []
    if "-S" not in given.split():
        shell = setting("sge", job, "shebang").removeprefix("#!").split()[-1]
        directives.append(f"-S {Path('/bin', shell)}")
    if job["cores"] > 1 and "-pe" not in given.split():
        directives.append(f"-pe {parallel_environment} {job['cores']}")
    if not re.search(r"(mem\w*|rss|h_data)=", given):
        megabytes_a_slot = math.ceil(parse_bytes(job["memory"]) / job["cores"] / 2**20)
        directives.append(f"-l mem_free={megabytes_a_slot}M")
    return directives
