"""Run the examples of the manual, and bring the output and the figures that it shows up to date.

python scripts/examples.py [PAGE ...]. With no pages it takes them all. tests/test_docs.py runs the same
examples, and fails where a page shows other output.

A page runs from top to bottom in an empty folder. Its fenced blocks mean:

python          Code, which goes on from the page's earlier code.
text            Straight after a python block, what that block prints.
console         Commands, each after "$ " and followed by what it prints. "# exits with 1" may end one.
KIND file=NAME  A file, which is written and not run.

In shown output, durations, dates and the size of a rerun's sample are not compared, and a line "..." stands
for any lines. A figure that the code saves as NAME.png is copied to the page's link images/NAME.png.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import types
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]

_BLOCK = re.compile(
    r"^```(?P<kind>\w*)(?: file=(?P<file>\S+))?\n(?P<body>.*?)^```\n(?:\n?```text\n(?P<shown>.*?)^```\n)?",
    re.MULTILINE | re.DOTALL,
)
_COMMAND = re.compile(r"^\$ (?P<command>.*)\n(?P<shown>(?:(?!\$ ).*\n)*)", re.MULTILINE)
_VARYING = re.compile(r"\d[\d.,]* (?:µs|ms|s|min|h)\b|\d{4}-\d\d-\d\d|(?<=a sample of )\d+")


@dataclass
class Output:
    """What one example printed, beside what its page shows between the characters `start` and `end`."""

    printed: str
    shown: str
    start: int
    end: int

    def is_current(self) -> bool:
        lines = _comparable(self.shown).splitlines()
        pattern = "".join("(?:.*\n)*" if line == "..." else re.escape(line) + "\n" for line in lines)
        return re.fullmatch(pattern, _comparable(self.printed)) is not None


def _comparable(text: str) -> str:
    if sys.platform == "win32":  # it writes paths, and quotes commands, in its own way
        text = re.sub("['\"]", "", text.replace("\\", "/"))
    return _VARYING.sub("#", text)


def has_examples(page: Path) -> bool:
    blocks = _BLOCK.finditer(page.read_text(encoding="utf-8"))
    return any(block["kind"] in ("python", "console") for block in blocks)


def run_page(page: Path, folder: Path) -> list[Output]:
    """Run a page's examples in the folder, and return the output of those for which it shows any."""
    text = page.read_text(encoding="utf-8")
    outputs = []
    with _as_a_script_in(folder) as namespace:
        for block in _BLOCK.finditer(text):
            if block["file"]:
                Path(block["file"]).write_text(block["body"], encoding="utf-8")
            elif block["kind"] == "python":
                # The blank lines make a traceback give the line in the page.
                code = "\n" * text.count("\n", 0, block.start("body")) + block["body"]
                printed = _run_python(compile(code, "examples.py", "exec"), namespace)
                if block["shown"] is not None:
                    outputs.append(Output(_tidy(printed, folder), block["shown"], *block.span("shown")))
            elif block["kind"] == "console":
                for line in _COMMAND.finditer(text, *block.span("body")):
                    printed = _run_command(line["command"])
                    outputs.append(Output(_tidy(printed, folder), line["shown"], *line.span("shown")))
    return outputs


@contextlib.contextmanager
def _as_a_script_in(folder: Path) -> Iterator[dict[str, object]]:
    # A new process for each page would spend most of its time on importing the libraries.
    script, earlier = types.ModuleType("__main__"), sys.modules["__main__"]
    sys.modules["__main__"] = script
    try:
        with (
            contextlib.chdir(folder),
            mock.patch.object(sys, "path", [str(folder), *sys.path]),
            mock.patch.dict(os.environ, COLUMNS="120"),
        ):
            yield vars(script)
    finally:
        sys.modules["__main__"] = earlier


def _run_python(code: types.CodeType, namespace: dict[str, object]) -> str:
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        exec(code, namespace)
    return printed.getvalue()


def _run_command(command: str) -> str:
    program, *arguments = shlex.split(command, comments=True)
    if program == "cp":  # which Windows lacks
        shutil.copy(*arguments)
        return ""
    done = subprocess.run(
        [sys.executable, "-u", "-X", "utf8", "-m", program, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    if done.returncode != (1 if command.endswith("# exits with 1") else 0):
        raise RuntimeError(f"`{command}` exited with {done.returncode}:\n{done.stdout}")
    return done.stdout


def _tidy(printed: str, folder: Path) -> str:
    lines = printed.replace(f"{folder.resolve()}{os.sep}", "").strip("\n").splitlines()
    return "".join(line.rstrip() + "\n" for line in lines)


def refresh(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        outdated = [output for output in run_page(page, Path(folder)) if not output.is_current()]
        for link in re.findall(r"\]\((\S*images/\S+\.png)\)", text):
            if (figure := Path(folder, Path(link).name)).exists():
                shutil.copy(figure, page.parent / link)
    for output in reversed(outdated):
        text = text[: output.start] + output.printed + text[output.end :]
    page.write_text(text, encoding="utf-8")
    print(f"{page.name}: {len(outdated)} outputs changed", flush=True)


if __name__ == "__main__":
    for path in [Path(name).resolve() for name in sys.argv[1:]] or filter(has_examples, PAGES):
        refresh(path)
