"""Talks to SLURM, PBS, SGE and LSF: submits a job, and asks what has become of it."""

import getpass
import re
import shlex
import subprocess
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple

_COMMAND_SECONDS = 120
# "Submitted batch job 12", "Your job 12 (...)", "Job <12> is submitted" or a line "12.server". Sites print
# other numbers around it.
_JOB_ID = re.compile(r"\bjob <?(\d+)|^(\d+)\S*$", re.IGNORECASE | re.MULTILINE)
# SLURM leaves a job in the queue for ever for these reasons.
_NEVER_STARTS = re.compile(
    r"Partition(TimeLimit|NodeLimit|Config)|BadConstraints|DependencyNeverSatisfied|Invalid(Account|QOS)"
    r"|Max\w+PerJob|launch.failed"
)


class CommandError(Exception):
    """A command of the batch system failed. The message has what it printed."""


class Phase(Enum):
    QUEUED = "queued"
    RUNNING = "running"
    ENDED = "ended"
    STUCK = "stuck"  # it is still listed, but will never run


class State(NamedTuple):
    """``words`` are the batch system's own."""

    phase: Phase
    words: str = ""


def _slurm_state(columns: list[str]) -> State:
    state, reason = columns[1], " ".join(columns[2:])
    if state == "COMPLETING":  # its script has ended, but a sick node may take minutes to clear up
        return State(Phase.ENDED)
    if state == "RUNNING":
        return State(Phase.RUNNING, state)
    return State(Phase.STUCK if _NEVER_STARTS.search(reason) else Phase.QUEUED, f"{state}, {reason}")


def _pbs_state(columns: list[str]) -> State:
    state = columns[-2]
    if state in ("C", "F"):
        return State(Phase.ENDED)
    # In the state E, PBS is still copying the job's log from the node.
    return State(Phase.RUNNING if state in ("R", "E") else Phase.QUEUED, f"state {state}")


def _sge_state(columns: list[str]) -> State:
    state = columns[4]
    if "E" in state:
        return State(Phase.STUCK, f"state {state}")
    return State(Phase.RUNNING if "r" in state else Phase.QUEUED, f"state {state}")


def _lsf_state(columns: list[str]) -> State:
    state = columns[2]
    if state in ("DONE", "EXIT", "ZOMBI"):
        return State(Phase.ENDED)
    return State(Phase.RUNNING if state == "RUN" else Phase.QUEUED, state)


# The command that lists a user's jobs, and what reads the columns of one line.
_LISTINGS: dict[str, tuple[list[str], Callable[[list[str]], State]]] = {
    "slurm": (["squeue", "--all", "-h", "-o", "%i %T %r", "-u"], _slurm_state),
    "pbs": (["qstat", "-u"], _pbs_state),
    "sge": (["qstat", "-u"], _sge_state),
    "lsf": (["bjobs", "-w", "-u"], _lsf_state),
}


def submit(job: Any) -> str:
    """Submit the script of one of dask-jobqueue's jobs, and return the job's id."""
    command = shlex.split(job.submit_command)
    if getattr(job, "use_stdin", False):
        answer = _call(command, job.job_script())
    else:
        with job.job_file() as script:
            answer = _call([*command, script])
    if (match := _JOB_ID.search(answer)) is None:
        raise CommandError(f"{command[0]} named no job: {answer.strip()}")
    return match[1] or match[2]


def cancel(command: str, job_id: str) -> None:
    _call([*shlex.split(command), job_id])


def list_jobs(system: str) -> dict[str, State]:
    """This user's jobs, by id. Those that have ended may be absent."""
    command, read_state = _LISTINGS[system]
    try:
        answer = _call([*command, getpass.getuser()])
    except CommandError as error:
        if "No unfinished job found" in str(error):  # LSF counts that as a failure
            return {}
        raise
    try:
        lines = [(re.match(r"\s*(\d+)", line), line.split()) for line in answer.splitlines()]
        return {number[1]: read_state(columns) for number, columns in lines if number}
    except IndexError:
        raise CommandError(f"{command[0]} gave an unknown form of answer: {answer[:200]}") from None


def why_stuck(system: str, job_id: str, state: State) -> str:
    """SGE's listing has only the state, and the reason is lost once the job is cancelled."""
    if system != "sge":
        return state.words
    try:
        details = _call(["qstat", "-j", job_id]).splitlines()
    except CommandError:
        details = []
    return next((" ".join(line.split()) for line in details if line.startswith("error reason")), state.words)


def logs_of(job_id: str, folder: Path) -> list[Path]:
    """SLURM and LSF name them x-12.err, PBS 12.server.ER or x.e12, and SGE x.o12."""
    name = re.compile(rf".*-{job_id}\.(err|out)|{job_id}\b.*\.(ER|OU)|.*\.[eo]{job_id}")
    return sorted(path for path in folder.glob(f"*{job_id}*") if name.fullmatch(path.name))


def _call(command: list[str], given: str = "") -> str:
    try:
        done = subprocess.run(
            command,
            input=given,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_COMMAND_SECONDS,
            start_new_session=True,  # Ctrl-C must not end it between accepting a job and naming it
        )
    except FileNotFoundError:
        raise CommandError(f"there is no command {command[0]} on this machine") from None
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CommandError(f"{command[0]} failed: {error}") from None
    if done.returncode:
        raise CommandError(f"{command[0]} said: {(done.stderr or done.stdout).strip()}")
    return done.stdout
