"""The commands that take a study: run, config and replay."""

import pdb
import time
from argparse import Namespace

import yaml

from simstudy.api.running import check, rehearse
from simstudy.cli.reporting import after_run, draw_without_windows
from simstudy.config.loading import configure
from simstudy.engine.replay import replay
from simstudy.study.errors import StudyError
from simstudy.study.notices import counted, tell, user_traceback


def run(options: Namespace) -> None:
    draw_without_windows()  # before the study's module can import matplotlib
    configured = configure(options.study, options.overrides)
    settings = configured.settings
    if options.dry_run:
        print(rehearse(configured.study, settings))
        return
    began = time.monotonic()
    results = configured.run()
    done = f"Made {counted(results.fits_made, 'fit')} in {time.monotonic() - began:.1f} s."
    if settings.shard is not None:
        tell(
            f"{done} Shard {settings.shard} is stored. The last shard summarises; a run without shard fills "
            "any gaps."
        )
        return
    tell(done + (f" Results are in {settings.out}." if settings.out else ""))
    after_run(results, draw=options.figures and configured.config["profile"] != "smoke")


def show_config(options: Namespace) -> None:
    configured = configure(options.study, options.overrides)
    check(configured.study, configured.settings, configured.command)
    print(
        yaml.safe_dump(configured.shareable, sort_keys=False, allow_unicode=True, default_flow_style=None),
        end="",
    )


def replay_fit(options: Namespace) -> int:
    configured = configure(options.study, options.overrides)
    where = {}
    for text in options.at:
        name, equals, level = text.partition("=")
        if not equals:
            raise StudyError(f"--at takes FACTOR=LEVEL, not {text!r}")
        # Levels are matched as text, but 1.0 is the level 1.
        known = {str(key): key for key in configured.study.levels.get(name, [])}
        where[name] = known.get(level, level)
    try:
        made = replay(
            configured.study, options.variant, rep=options.rep, seed=configured.config["seed"], where=where
        )
    except StudyError:
        raise
    except Exception as error:
        tell(user_traceback(error))
        if options.pdb:
            pdb.post_mortem(error.__traceback__)
        return 1
    print(made.returned)
    return 0
