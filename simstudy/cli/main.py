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
        prog="simstudy", description="Fast, reproducible Monte Carlo simulation studies."
    )
    parser.add_argument("--version", action="version", version=f"simstudy {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    study, folder = argparse.ArgumentParser(add_help=False), argparse.ArgumentParser(add_help=False)
    study.add_argument("study", metavar="STUDY", help="a shipped study's name, or a YAML file")
    study.add_argument("overrides", nargs="*", metavar="key=value", help="as reps=100 'factors.n=[20,50]'")
    folder.add_argument("folder", metavar="FOLDER", help="a run's folder")

    def command(
        name: str, handler: str, text: str, *parents: argparse.ArgumentParser
    ) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=text, description=text, parents=parents)
        sub.set_defaults(handler=handler)
        return sub

    run = command("run", "studies.run", "compute what is missing, then summarise", study)
    run.add_argument("--dry-run", action="store_true", help="estimate time and disk from a short pilot")
    run.add_argument("--no-figures", dest="figures", action="store_false", help="draw nothing this time")
    solve = command("solve", "solving.solve", "find the level at which a measure meets a target", study)
    solve.add_argument("--factor", help="as n. Each of these options replaces a key of the config's solve")
    solve.add_argument(
        "--between", nargs=2, type=number, metavar=("LOW", "HIGH"), help="whole numbers give whole levels"
    )
    solve.add_argument("--measure", help="rejection_rate by default")
    solve.add_argument("--target", type=float, help="0.8 by default")
    solve.add_argument("--level", type=float, help="that of the intervals, and one less that of the tests")
    command("list", "listing.list_studies", "list the shipped studies and config groups")
    command("config", "studies.show_config", "check a study, and print its composed config", study)
    new = command("new", "template.new", "write a small working study to start from")
    new.add_argument("name", metavar="NAME")
    new.add_argument(
        "--vectorized", action="store_true", help="with functions that take many replications at once"
    )
    command("status", "folders.status", "show what is done, missing and failed", folder)
    replay = command("replay", "studies.replay_fit", "make one fit again in this process", study)
    replay.add_argument("--rep", type=int, required=True, help="the replication, from 0")
    replay.add_argument("--variant", required=True, help="as 'capped(q=0.9)'")
    replay.add_argument(
        "--at", action="append", default=[], metavar="FACTOR=LEVEL", help="once for each factor"
    )
    replay.add_argument("--pdb", action="store_true", help="open the debugger where the fit fails")
    check = command("check", "checking.check", "compare with published values, or an earlier run", folder)
    check.add_argument("--against", metavar="BASELINE", help="an earlier run's folder, or its summary.csv")
    check.add_argument(
        "--tolerance",
        type=float,
        help="the move, in Monte Carlo errors, that fails on the same seed and counts (default 0.001)",
    )
    command("report", "reporting.report", "remake all tables, figures and report.html", folder)
    clean = command("clean", "folders.clean_folder", "remove superseded results, after showing them", folder)
    clean.add_argument(
        "--all",
        action="store_true",
        help="also the levels, estimators and seeds that the latest run left out",
    )
    clean.add_argument("-y", "--yes", action="store_true", help="do not ask")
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
