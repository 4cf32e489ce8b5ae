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
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from simstudy.study.errors import StudyError
from simstudy.study.r.reading import python_value, read_message
from simstudy.study.r.writing import HEADER, Writer, list_of
from simstudy.system.threads import ONE_THREAD

_HERE = Path(__file__).parent
# Ends R and all that R has started, once its input has a byte or has closed. So even a hung fit cannot
# outlive a killed run.
_WATCHDOG = """
import os, subprocess, sys
sys.stdin.buffer.read(1)
if sys.platform == "win32":
    subprocess.run(["taskkill", "/f", "/t", "/pid", sys.argv[1]], capture_output=True)
else:
    os.killpg(int(sys.argv[1]), 9)
"""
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
        token = secrets.token_bytes(32)
        scratch = launch.scratch if os.access(launch.scratch, os.W_OK) else None
        with (
            socket.create_server(("127.0.0.1", 0)) as server,
            tempfile.TemporaryDirectory(dir=scratch) as private,
        ):
            setup_file = Path(private, "setup.rds")
            setup_file.write_bytes(_setup(launch, server.getsockname()[1], token))
            environment = os.environ | ONE_THREAD | {"SIMSTUDY_R_SETUP": str(setup_file)}
            self._r = subprocess.Popen(
                [rscript, str(_HERE / "serve.R")],
                stdin=subprocess.DEVNULL,
                cwd=launch.working_folder if Path(launch.working_folder).is_dir() else None,
                env=environment | ({"TMPDIR": scratch} if scratch else {}),
                **_OWN_GROUP,
            )
            self.close = weakref.finalize(self, _end, self._r, _watchdog_of(self._r), self.owner)
            with self._closed_on_error():
                self._socket = self._accept(server, token)
                self._stream = self._socket.makefile("rb")
                weakref.finalize(self, self._socket.close)
                self.loading = self._receive()

    def ask(self, request: bytes, objects: Sequence[bytes] = ()) -> Reply:
        """``request`` and ``objects`` are what a ``Writer`` has made."""
        first = list_of([Writer().value(serialized) for serialized in objects])
        with self._closed_on_error():
            with suppress(ConnectionError):  # the missing reply says why
                self._socket.sendall(b"".join([b"?", HEADER, first, HEADER, request]))
            return self._receive()

    @contextmanager
    def _closed_on_error(self) -> Iterator[None]:
        """Also after Ctrl-C, when the next reply would be that to the interrupted request."""
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _accept(self, server: socket.socket, token: bytes) -> socket.socket:
        """Another program on this machine could connect too, but it would not know the token."""
        server.settimeout(0.2)
        while self._r.poll() is None:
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
            self._r.wait(5)
        code = self._r.returncode or 0
        return Died(f"R died with {signal.Signals(-code).name}" if code < 0 else f"R quit with status {code}")


def _setup(launch: Launch, port: int, token: bytes) -> bytes:
    """What ``serve.R`` reads first."""
    setup = {
        "path": launch.path,
        "folder": Path(launch.path).parent,
        "parts": [str(_HERE / name) for name in ("values.R", "files.R", "describe.R")],
        "port": port,
        "token": token,
        "copies": [content for _, content in launch.copies],
        "copied": [asked for asked, _ in launch.copies],
    }
    return HEADER + Writer().value(setup)


def _watchdog_of(r: subprocess.Popen[bytes]) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(r.pid)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, **_OWN_GROUP)


def _end(r: subprocess.Popen[bytes], watchdog: subprocess.Popen[bytes], owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        watchdog.communicate(b"x")
        r.kill()
        r.wait()
