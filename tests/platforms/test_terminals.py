"""What the command prints and reads, in other shells, with other encodings and without a screen."""

import os
import random
import shlex
import subprocess
import sys

import pytest

import simstudy as ss
from simstudy.cli.main import as_meant_on_windows
from simstudy.study.notices import shell_command, windows_command
from tests.framework.support import gamma_study

AWKWARD = ["", "a b", "it's", 'say "a"', "a\\", "a b\\", '\\"', "%PATH%", "5%", "a&b|c>d^e", "$x`y`", "(ρ,1)"]


def random_arguments():
    rng = random.Random(1)
    return ["".join(rng.choices('ab \\"%&^,=$', k=rng.randrange(7))) for _ in range(200)]


def split_as_windows_does(command):
    """The rules of Microsoft's C runtime, which also say where cmd.exe sees a character as quoted."""
    words, word, is_quoted, position = [], None, False, 0
    while position < len(command):
        rest = command[position:]
        slashes = len(rest) - len(rest.lstrip("\\"))
        if slashes and rest[slashes : slashes + 1] == '"':
            assert slashes % 2 == 0, "cmd.exe would count this quote, and the program would not"
            text, step = "\\" * (slashes // 2), slashes
        elif is_quoted and rest.startswith('""'):
            text, step = '"', 2
        elif rest[0] == '"':
            text, step, is_quoted = "", 1, not is_quoted
        elif rest[0] == " " and not is_quoted:
            words, word, position = [*words, word], None, position + 1
            continue
        else:
            assert is_quoted or rest[0] not in "&|<>^(),"
            text, step = rest[0], 1
        word, position = (word or "") + text, position + step
    return [*words, word]


def test_a_command_for_windows_gives_back_its_arguments():
    for argument in [*AWKWARD, *random_arguments()]:
        command = windows_command(["run", argument])
        assert as_meant_on_windows(split_as_windows_does(command)[1:]) == ["run", argument]
        assert "%PATH%" not in command


def test_a_printed_command_gives_back_its_arguments_in_this_systems_shell(tmp_path):
    (tmp_path / "echo.py").write_text("import sys; print(ascii([x for x in sys.argv[1:] if x != '--%']))")
    python = f'"{sys.executable}"' if sys.platform == "win32" else shlex.quote(sys.executable)
    command = shell_command(AWKWARD).replace("simstudy", f"{python} echo.py", 1)
    assert subprocess.check_output(command, shell=True, cwd=tmp_path, text=True).strip() == ascii(AWKWARD)


def test_piped_output_is_utf_8_and_figures_need_no_screen(project):
    project.edit("study.yaml", "  mean: model", "  ρ: model")
    hostile = {"PYTHONIOENCODING": "cp1252", "MPLBACKEND": "module://a_notebooks_backend"}
    done = subprocess.run(
        [sys.executable, "-m", "simstudy", "run", "study.yaml"], env=os.environ | hostile, capture_output=True
    )
    assert done.returncode == 0 and {"ρ", "±"} <= set(done.stdout.decode("utf-8"))
    assert list(project.out.glob("plots/*.png"))


# joblib starts a worker without streams only on Windows, which alone has pythonw.
@pytest.mark.parametrize("backend", ["serial", "joblib"] if sys.platform == "win32" else ["serial"])
def test_a_run_needs_no_streams_as_under_pythonw(backend, monkeypatch):
    def close_streams():
        sys.stdin = sys.stdout = sys.stderr = None

    for name in ("stdin", "stdout", "stderr"):
        monkeypatch.setattr(sys, name, None)
    results = ss.run(gamma_study(setup=close_streams), 3, backend=backend, workers=1)
    assert results.summary().n_ok.min() == 3
