"""One R process, which has loaded one file. It is reached through a socket that only it can connect to."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from simstudy.study.errors import StudyError
from simstudy.study.r.reading import python_value, read_message
from simstudy.study.r.writing import HEADER, Writer, list_of
from simstudy.study.threads import ONE_THREAD

_HERE = Path(__file__).parent
# Ends R once the pipe from this process closes, so that even a hung fit cannot outlive a killed run.
_GUARD = "import os, sys; sys.stdin.read(); os.kill(int(sys.argv[1]), 9)"
# Ctrl-C is for Python to handle.
_OWN_GROUP: dict[str, Any] = {
    "start_new_session": True,
    "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
}


class Launch(NamedTuple):
    """``copies`` are files that R reads in place of those on disk, by the path that its code asks for.
    R keeps its temporary files in ``scratch``, as a process that is killed cannot remove them."""

    path: str
    working_folder: str
    scratch: str
    copies: Sequence[tuple[str, bytes]] = ()


class Reply(NamedTuple):
    """``error`` has the message and then the calls that led to it. ``files`` has the paths that were opened,
    and for each "read" or "write". ``seconds`` has the wall time and the CPU time."""

    value: Any
    error: Sequence[str] | None
    warnings: Sequence[str] | None
    files: Sequence[Sequence[str]] | None
    seconds: Sequence[float]


class Died(Exception):
    """R ended in the middle of a request."""


class RProcess:
    """``loading`` is R's reply on loading the file."""

    def __init__(self, launch: Launch) -> None:
        rscript = shutil.which("Rscript")
        if rscript is None:
            raise StudyError(
                f"{Path(launch.path).name} needs R, but Rscript is not on the PATH of "
                f"{socket.gethostname()}. Install R, or add its bin folder to the PATH. On a cluster, load "
                "R's module in the job"
            )
        self.owner = os.getpid()
        self._running: list[subprocess.Popen[bytes]] = []
        self.close = weakref.finalize(self, _end, self._running, self.owner)
        try:
            self._socket = self._start(rscript, launch)
            self._stream = self._socket.makefile("rb")
            weakref.finalize(self, self._socket.close)
            self.loading = self._receive()
            if self.loading.error is None:
                guard = [sys.executable, "-I", "-S", "-c", _GUARD, str(self.loading.value["pid"])]
                self._running.append(
                    subprocess.Popen(guard, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, **_OWN_GROUP)
                )
        except BaseException:
            self.close()
            raise

    def ask(self, request: bytes, objects: Sequence[bytes] = ()) -> Reply:
        """``request`` and ``objects`` are what a ``Writer`` has made."""
        first = list_of([Writer().value(serialized) for serialized in objects])
        try:
            with suppress(ConnectionError):  # the missing reply says why
                self._socket.sendall(b"".join([b"?", HEADER, first, HEADER, request]))
            return self._receive()
        except BaseException:  # after Ctrl-C, too, the next reply would be this one's
            self.close()
            raise

    def _start(self, rscript: str, launch: Launch) -> socket.socket:
        token, writer = secrets.token_bytes(32), Writer()
        scratch = launch.scratch if os.access(launch.scratch, os.W_OK) else None
        with (
            socket.create_server(("127.0.0.1", 0)) as server,
            tempfile.TemporaryDirectory(dir=scratch) as private,
        ):
            setup = {
                "path": launch.path,
                "folder": Path(launch.path).parent,
                "parts": [str(_HERE / name) for name in ("values.R", "files.R", "describe.R")],
                "port": server.getsockname()[1],
                "token": token,
                "copies": [content for _, content in launch.copies],
                "copied": [asked for asked, _ in launch.copies],
            }
            (setup_file := Path(private, "setup.rds")).write_bytes(HEADER + writer.value(setup))
            environment = os.environ | ONE_THREAD | {"SIMSTUDY_R_SETUP": str(setup_file)}
            self._running.append(
                subprocess.Popen(
                    [rscript, str(_HERE / "serve.R")],
                    stdin=subprocess.DEVNULL,
                    cwd=launch.working_folder if Path(launch.working_folder).is_dir() else None,
                    env=environment | ({"TMPDIR": scratch} if scratch else {}),
                    **_OWN_GROUP,
                )
            )
            return self._accept(server, token)

    def _accept(self, server: socket.socket, token: bytes) -> socket.socket:
        """Another program on this machine could connect too, but it would not know the token."""
        server.settimeout(0.2)
        while self._running[0].poll() is None:
            with suppress(TimeoutError):
                connection, _ = server.accept()
                connection.settimeout(10)
                with suppress(OSError):
                    if secrets.compare_digest(connection.recv(len(token)), token):
                        connection.settimeout(None)
                        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        return connection
                connection.close()
        raise self._death()

    def _receive(self) -> Reply:
        try:
            value, *rest = read_message(self._stream)
        except (EOFError, ConnectionError):
            raise self._death() from None
        return Reply(python_value(value), *rest)

    def _death(self) -> Died:
        with suppress(subprocess.TimeoutExpired):
            self._running[0].wait(5)
        code = self._running[0].returncode or 0
        return Died(f"R died with {signal.Signals(-code).name}" if code < 0 else f"R quit with status {code}")


def _end(running: list[subprocess.Popen[bytes]], owner: int) -> None:
    """The guard goes first. It ends R itself, which on Windows is a child of Rscript."""
    if os.getpid() != owner:
        return
    for rscript in running[:1]:
        for guard in running[1:]:
            if rscript.returncode is not None:  # R's process number may be another's by now
                guard.kill()
            guard.communicate()
        rscript.kill()
        rscript.wait()
