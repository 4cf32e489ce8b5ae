"""Sets up this checkout's virtual environment unless it is up to date, and then runs a command in it.

    environment.py setup [--venv FOLDER] [--lowest]
    environment.py test [--venv FOLDER] [--lowest] [pytest's arguments]
    environment.py simstudy [simstudy's arguments]

The shell scripts and .cmd files beside this one call it. It needs only the standard library, and it starts
on a Python that is too old for simstudy, in order to say so.
"""

import argparse
import hashlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
PYTEST = ["-m", "pytest", "-q", "--numprocesses", "auto", "--maxprocesses", "4", "--dist", "worksteal"]


def lowest_versions() -> str:
    """Constraints that hold each dependency at the lower bound that pyproject.toml declares."""
    bounds = dict(re.findall(r'^ {4}"([\w-]+)(?:\[\w+\])?>=([\d.]+)', PROJECT, re.MULTILINE))
    return "".join(f"{name}=={version}\n" for name, version in bounds.items())


def require_supported_python() -> None:
    bounds = re.search(r'requires-python = ">=3\.(\d+),<3\.(\d+)"', PROJECT)
    oldest, newest = int(bounds[1]), int(bounds[2]) - 1
    if not oldest <= sys.version_info.minor <= newest:
        sys.exit(
            f"simstudy needs Python 3.{oldest} to 3.{newest}, but {sys.executable} is "
            f"3.{sys.version_info.minor}. Install one of those, and set the variable PYTHON to its path."
        )


def set_up(venv: Path, lowest: bool = False) -> Path:
    """Returns the environment's Python."""
    python = venv / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    constraints = lowest_versions() if lowest else (ROOT / "constraints.txt").read_text(encoding="utf-8")
    # The install points to this folder, so a checkout that has moved is installed again.
    wanted = hashlib.sha256(repr([str(ROOT), PROJECT, constraints]).encode()).hexdigest()
    stamp = venv / "set-up-from"
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return python
    print(f"Setting up {venv} ...", file=sys.stderr, flush=True)
    if not (
        python.exists() and any(python.parent.glob("pip*"))
    ):  # an earlier attempt may have stopped midway
        require_supported_python()
        succeed([sys.executable, "-m", "venv", venv])
    stamp.unlink(missing_ok=True)
    (venv / "constraints.txt").write_text(constraints, encoding="utf-8")
    install = ["-m", "pip", "install", "--quiet", "--constraint", venv / "constraints.txt"]
    succeed([python, *install, "--editable", f"{ROOT}[dev]"])
    stamp.write_text(wanted)
    return python


def succeed(command: list) -> None:
    if subprocess.call(command, stdout=sys.stderr):
        sys.exit(f"The set-up failed at: {' '.join(map(str, command))}")


def hand_over_to(command: list) -> None:
    if sys.platform != "win32":
        os.execv(command[0], command)
    # Windows cannot replace a process. Ctrl-C reaches the command too, which decides what it does.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.exit(subprocess.call(command))


def main(command: str, *arguments: str) -> None:
    if command == "simstudy":
        # -P keeps the working folder off the import path, as the installed command does.
        hand_over_to([set_up(ROOT / ".venv"), "-P", "-m", "simstudy", *arguments])
    parser = argparse.ArgumentParser(prog=f"scripts/{command}", allow_abbrev=False)
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv", help="the environment's folder")
    parser.add_argument("--lowest", action="store_true", help="with the lowest version of each dependency")
    if command == "setup":
        options = parser.parse_args(arguments)
        set_up(options.venv.absolute(), options.lowest)
        return
    options, for_pytest = parser.parse_known_args(arguments)
    python = set_up(options.venv.absolute(), options.lowest)
    os.chdir(ROOT)
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    hand_over_to([python, *PYTEST, *for_pytest])


if __name__ == "__main__":
    main(*sys.argv[1:])
