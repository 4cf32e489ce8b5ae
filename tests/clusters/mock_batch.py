"""The commands of SLURM, PBS, SGE and LSF, as far as they are used. Jobs really start, on this machine.

Usage: mock_batch.py FOLDER SYSTEM COMMAND [ARGUMENT ...]. FOLDER has a script and a process id for each job,
and these files steer it:

    refuse     submissions fail          hold    jobs stay in the queue until the file is removed
    stuck      jobs can never start      mute    the listing fails
    shell      names the shell that runs the script, whatever its shebang
    lingers    SLURM goes on listing jobs that have ended
"""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

ACCEPTED = {
    "slurm": "You have 250 core hours left\nSubmitted batch job {id}",
    "pbs": "{id}.server",
    "sge": 'Your job {id} ("simstudy") has been submitted',
    "lsf": "Job <{id}> is submitted to default queue <normal>.",
}
# The listing's header, a line of it, and its words for queued, running and stuck.
LISTINGS = {
    "slurm": ("", "{id} {state}", ["PENDING Priority", "RUNNING None", "PENDING PartitionTimeLimit"]),
    "pbs": (
        "\nserver:\nJob ID  Username Queue Jobname SessID NDS TSK Memory Time S Time\n------ ----\n",
        "{id}.server me workq simstudy -- 1 1 2gb 01:00 {state} --",
        ["Q", "R"],
    ),
    "sge": (
        "job-ID prior name user state submit/start at queue slots\n------\n",
        "    {id} 0.55500 simstudy me {state} 01/04/2027 10:00:00 all.q@node 1",
        ["qw", "r", "Eqw"],
    ),
    "lsf": (
        "JOBID USER STAT QUEUE FROM_HOST EXEC_HOST JOB_NAME SUBMIT_TIME\n",
        "{id} me {state} normal login node simstudy Jan 4 10:00",
        ["PEND", "RUN"],
    ),
}
WAIT_THEN_RUN = 'while [ -e "$0/hold" ] || [ -e "$0/stuck" ]; do sleep 0.05; done; exec "$@"'


def submit(folder, system, arguments):
    if (folder / "refuse").exists():
        with (folder / "refusals").open("a") as refusals:
            refusals.write("x")
        sys.exit("error: the limit on jobs is reached")
    text = Path(arguments[0]).read_text() if arguments else sys.stdin.read()
    number = 101 + len(list(folder.glob("*.sh")))
    script = folder / f"{number}.sh"
    script.write_text(text)
    log = re.search(r"^#\S+ -e (.*)", text, re.MULTILINE)[1].replace("%J", str(number))
    log += {"pbs": f"{number}.server.ER", "sge": f"simstudy.o{number}"}.get(system, "")
    shell = (folder / "shell").read_text() if (folder / "shell").exists() else "bash"
    with Path(log).open("w") as output:
        job = subprocess.Popen(
            ["sh", "-c", WAIT_THEN_RUN, folder, shell, script],
            cwd=folder / "home" if system == "pbs" else None,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    (folder / f"{number}.pid").write_text(str(job.pid))
    print(ACCEPTED[system].format(id=number))


def living_jobs(folder):
    """Process ids by job id."""
    jobs = {}
    for file in sorted(folder.glob("*.pid")):
        if pid := file.read_text():
            found = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True)
            if found.stdout.strip()[:1] not in ("", "Z"):
                jobs[file.stem] = int(pid)
    return jobs


def cancel(folder, job_ids):
    for job_id, pid in living_jobs(folder).items():
        if job_id in job_ids:
            os.killpg(pid, signal.SIGKILL)


def show(folder, system, arguments):
    with (folder / "listings").open("a") as listings:
        listings.write("x")
    if (folder / "mute").exists():
        sys.exit("error: the controller does not answer")
    if "-j" in arguments:
        print("job_number: 101\nerror reason    1:  can't chdir to /gone: No such file or directory")
        return
    jobs = living_jobs(folder)
    if (folder / "lingers").exists():
        print(
            *(f"{file.stem} COMPLETING None" for file in folder.glob("*.pid") if file.stem not in jobs),
            sep="\n",
        )
    if system == "lsf" and not jobs:
        sys.exit("No unfinished job found")
    header, line, words = LISTINGS[system]
    state = words[2 if (folder / "stuck").exists() else 0 if (folder / "hold").exists() else 1]
    print(header + "\n".join(line.format(id=job_id, state=state) for job_id in jobs))


if __name__ == "__main__":
    folder, system, command, *arguments = Path(sys.argv[1]), *sys.argv[2:]
    if command in ("sbatch", "qsub", "bsub"):
        submit(folder, system, arguments)
    elif command in ("scancel", "qdel", "bkill"):
        cancel(folder, arguments)
    else:
        show(folder, system, arguments)
