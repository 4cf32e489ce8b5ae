"""Starts a scheduler in the driver, and the jobs whose workers connect to it.

dask-jobqueue only writes the jobs' scripts. Its clusters never ask what has become of a job.
"""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from distributed import Security

from simstudy.engine.backends.batch.cleanup import Cleaner
from simstudy.engine.backends.batch.jobs import Jobs, Request
from simstudy.engine.backends.batch.scripts import job_options, setting
from simstudy.engine.backends.clusters import DaskBackend
from simstudy.engine.backends.own_cluster import LOOPBACK, own_cluster
from simstudy.engine.backends.shipping import Shipment
from simstudy.study.errors import StudyError, positive

_NOT_FOR_JOBS = {
    "host",
    "job_cls",
    "patience",
    "poll",
    "scheduler_options",
    "security",
    "shared_temp_directory",
    "silence_logs",
}


@contextmanager
def open_batch(system: str, jobs: int, options: dict[str, Any], shipment: Shipment) -> Iterator[DaskBackend]:
    patience = positive("backend.patience", options.get("patience", 600))
    poll = positive("backend.poll", options.get("poll", 10))
    job_type = _job_type(system, options)
    with ExitStack() as stack:
        try:
            security = _security(options.get("security", True))
            scheduler, logs = (
                _scheduler_options(system, options, security),
                options.get("silence_logs", "error"),
            )
            cluster, client = stack.enter_context(own_cluster(scheduler, silence_logs=logs))
            keys = _private_folder(setting(system, options, "shared_temp_directory") or ".")
            cleaner = Cleaner(keys, job_type.cancel_command)
            stack.callback(cleaner.clean)
            address = cluster.scheduler_address
            given = {key: value for key, value in options.items() if key not in _NOT_FOR_JOBS}
            tls = _worker_keys(security, keys)
            job = job_options(system, given, f"//{LOOPBACK}:" in address, tls)
            request = Request(system, jobs, lambda name: job_type(address, name, **job), poll, patience)
            pool = Jobs(request, lambda: _worker_names(cluster), cleaner)
        except (TypeError, ValueError, RuntimeError, OSError) as error:
            raise StudyError(f"cannot start the {system} cluster: {error.__cause__ or error}") from None
        backend = DaskBackend(client, shipment, stack.enter_context(pool.kept()))
        stack.callback(backend.close)
        yield backend


def _job_type(system: str, options: dict[str, Any]) -> Any:
    try:
        import dask_jobqueue
    except ImportError:
        raise StudyError(
            f"the {system} backend needs dask-jobqueue: install simstudy's 'cluster' extra"
        ) from None
    return options.get("job_cls") or getattr(dask_jobqueue, f"{system.upper()}Cluster").job_cls


def _security(given: Any) -> Any:
    if isinstance(given, Security):
        return given
    if not isinstance(given, bool):
        raise StudyError(f"backend.security must be true, false or a distributed.Security, not {given!r}")
    return Security.temporary() if given else None


def _scheduler_options(system: str, options: dict[str, Any], security: Any) -> dict[str, Any]:
    given = setting(system, options, "scheduler_options") or {}
    scheduler = {
        "protocol": options.get("protocol", "tls://" if security else "tcp://"),
        "security": security,
        "port": 0,
        **{key.replace("-", "_"): value for key, value in given.items()},
    }
    # Told no address, Dask would listen on all, and look for its own by a socket toward a public host.
    if "host" in options:
        scheduler |= {"host": options["host"], "interface": None}
    elif not (scheduler.get("host") or scheduler.get("interface")):
        interface = setting(system, options, "interface")
        scheduler |= {"interface": interface} if interface else {"host": socket.gethostname()}
    return scheduler


def _worker_names(cluster: Any) -> set[str]:
    return {worker["name"] for worker in list(cluster.scheduler_info["workers"].values())}


def _private_folder(parent: str) -> Path:
    shared = Path(os.path.expandvars(parent)).expanduser().absolute()
    return Path(tempfile.mkdtemp(prefix=".simstudy-keys-", dir=shared))


def _worker_keys(security: Any, folder: Path) -> list[str]:
    """The arguments that give a worker its keys. Those that are only in memory are written to the folder."""
    if security is None:
        return []
    config, arguments = security.get_tls_config_for_role("worker"), []
    for name in ("ca_file", "cert", "key"):
        if (value := config[name]) is None:
            continue
        if "\n" in value:
            path = folder / f"{name}.pem"
            path.touch(mode=0o600)
            path.write_text(value, encoding="ascii")
        else:
            path = Path(value).absolute()
        arguments += [f"--tls-{name.replace('_', '-')}", str(path)]
    return arguments
