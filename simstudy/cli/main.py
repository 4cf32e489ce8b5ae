"""Parses the command line. A command's module is imported only when it runs, so that help is instant."""

import argparse
import gc
import importlib
import io
import os
import re
import sys
from collections.abc import Sequence

from simstudy import __version__

_INTERRUPTED = 130
_FOR_SWEEPS = (
    "give the levels as a list, as 'factors.n=[20,50]' or 'factors.n=range(10,40,10)'; one run has them all"
)
_FOR_CONFIGS = "`simstudy config STUDY [key=value ...]` prints the composed config"
_FOR_FILES = "give the study's YAML file as the first argument"
# What a user of Hydra's own command line is to do instead.
_HYDRA_FLAGS = dict.fromkeys(("-m", "--multirun"), _FOR_SWEEPS)
_HYDRA_FLAGS |= dict.fromkeys(("-c", "--cfg", "--resolve", "-i", "--info"), _FOR_CONFIGS)
_HYDRA_FLAGS |= dict.fromkeys(
    ("-cn", "--config-name", "-cp", "--config-path", "-cd", "--config-dir"), _FOR_FILES
)


def number(text: str) -> float:
    try:
        return int(text)
    except ValueError:
        return float(text)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="simstudy",
        description="Fast, reproducible Monte Carlo simulation studies.",
        epilog="To begin, type `simstudy new NAME`. `simstudy COMMAND --help` describes a command.",
    )
    parser.add_argument("--version", action="version", version=f"simstudy {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    study, folder = argparse.ArgumentParser(add_help=False), argparse.ArgumentParser(add_help=False)
    study.add_argument("study", metavar="STUDY", help="a YAML file, or the name of a shipped study")
    study.add_argument(
        "overrides",
        nargs="*",
        metavar="key=value",
        help="changes to the study's config, such as reps=100 seed=2 workers=4 out=FOLDER "
        "'factors.n=[20,50]' or profile=smoke",
    )
    folder.add_argument("folder", metavar="FOLDER", help="the folder of a run, such as results/STUDY")

    def command(
        name: str, handler: str, text: str, *parents: argparse.ArgumentParser
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, parents=parents)
        sub.set_defaults(handler=handler)
        return sub

    run = command(
        "run", "studies.run", "compute the missing fits, then print a table and draw figures", study
    )
    run.add_argument(
        "--dry-run", action="store_true", help="only estimate the time and the disk space needed"
    )
    run.add_argument("--no-figures", dest="figures", action="store_false", help="do not draw the figures")
    solve = command(
        "solve", "solving.solve", "find the level of a factor at which a measure meets a target", study
    )
    solve.epilog = "Each option replaces the entry of the same name under `solve` in the study's config."
    solve.add_argument("--factor", help="the factor to solve for, such as n")
    solve.add_argument(
        "--between",
        nargs=2,
        type=number,
        metavar=("LOW", "HIGH"),
        help="the range to search; if both are integers, only whole levels are run",
    )
    solve.add_argument("--measure", help="the measure, or the name of a loss (default: rejection_rate)")
    solve.add_argument("--target", type=float, help="the value that the measure should have (default: 0.8)")
    solve.add_argument("--level", type=float, help="the confidence level; 0.95 means tests at 5%%")
    command("list", "listing.list_studies", "list the shipped studies and config groups")
    command(
        "config",
        "studies.show_config",
        "check a study, and print its config with all overrides applied",
        study,
    )
    new = command("new", "template.new", "write a small working study to start from")
    new.add_argument("name", metavar="NAME", help="the files will be NAME.yaml and NAME_study.py")
    new.add_argument(
        "--vectorized", action="store_true", help="write functions that take many replications at once"
    )
    command("status", "folders.status", "show which fits are done, missing and failed", folder)
    replay = command("replay", "studies.replay_fit", "repeat one fit in this process, to debug it", study)
    replay.add_argument("--rep", type=int, required=True, help="the number of the replication, from 0")
    replay.add_argument(
        "--variant", required=True, help="the estimator with its tuning, such as 'capped(q=0.9)'"
    )
    replay.add_argument(
        "--at",
        action="append",
        default=[],
        metavar="FACTOR=LEVEL",
        help="the scenario, such as --at n=20; give it once for each factor",
    )
    replay.add_argument("--pdb", action="store_true", help="open the debugger where the fit fails")
    check = command(
        "check", "checking.check", "compare a run with its published values, or with an earlier run", folder
    )
    check.epilog = "The exit status is 1 if the numbers disagree."
    check.add_argument(
        "--against", metavar="BASELINE", help="compare with an earlier run's folder, or its summary.csv"
    )
    check.add_argument(
        "--tolerance",
        type=float,
        help="how many Monte Carlo errors a number may move, if the baseline has the same seed and "
        "replications (default: 0.001)",
    )
    command("report", "reporting.report", "write all the tables and figures, and report.html", folder)
    clean = command(
        "clean", "folders.clean_folder", "show the results that newer ones replaced, and remove them", folder
    )
    clean.add_argument(
        "--all",
        action="store_true",
        help="also remove the levels, estimators and seeds that the latest run left out",
    )
    clean.add_argument("-y", "--yes", action="store_true", help="remove them without asking")
    return parser


def as_meant_on_windows(arguments: Sequence[str]) -> list[str]:
    """cmd.exe passes on single quotes, as the docs have them, and the ``--%`` that is meant for PowerShell.

    >>> as_meant_on_windows(["--%", "run", "a.yaml", "'factors.n=[20,50]'", "title='A'"])
    ['run', 'a.yaml', 'factors.n=[20,50]', "title='A'"]
    """
    return [re.sub(r"^'(.*)'$", r"\1", argument) for argument in arguments if argument != "--%"]


def main(arguments: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # tables have ± and users' labels, whatever the locale
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    parser = build_parser()
    arguments = sys.argv[1:] if arguments is None else arguments
    if sys.platform == "win32":
        arguments = as_meant_on_windows(arguments)
    for argument in arguments:
        if (flag := argument.partition("=")[0]) in _HYDRA_FLAGS:
            parser.exit(2, f"error: in place of Hydra's {flag}, {_HYDRA_FLAGS[flag]}\n")
    options, extra = parser.parse_known_args(arguments)
    if extra and hasattr(options, "overrides") and not any(text.startswith("-") for text in extra):
        options.overrides += extra  # those that follow an option
    elif extra:
        parser.error(f"unrecognised arguments: {' '.join(extra)}")
    from simstudy.study.errors import StudyError

    module, name = options.handler.split(".")
    try:
        return getattr(importlib.import_module(f"simstudy.cli.{module}"), name)(options) or 0
    except StudyError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # as under `| head`; Python would complain again when it flushes at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def program() -> int:
    """As a process of its own, where collecting the libraries' objects would take a fifth of a short run."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()
    return status
