"""Remake results/reference: each shipped study's headline tables and figures, and its verdicts.

python scripts/reference.py [STUDY ...]. The runs themselves go to results/STUDY, and reuse what is there.
"""

import shutil
import subprocess
import sys
from pathlib import Path

from simstudy.config.catalogue import options

RESULTS = Path(__file__).resolve().parents[1] / "results"


def remake(study: str) -> None:
    run, kept = RESULTS / study, RESULTS / "reference" / study
    command = [sys.executable, "-m", "simstudy", "run", study, f"out={run}"]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    shutil.rmtree(kept, ignore_errors=True)
    kept.mkdir(parents=True)
    (kept / "table.txt").write_text(done.stdout, encoding="utf-8")
    for line in done.stderr.splitlines():
        if line.startswith("Drew "):
            shutil.copy(line.removeprefix("Drew "), kept)
    print(f"{study}: {', '.join(sorted(path.name for path in kept.iterdir()))}", flush=True)


if __name__ == "__main__":
    for name in sys.argv[1:] or options("study"):
        remake(name)
