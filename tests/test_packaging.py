import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for name in ("simstudy", "conf"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    expected = {path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", tmp_path, source], check=True, capture_output=True
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = {
            name.replace("simstudy/conf/", "conf/") for name in wheel.namelist() if ".dist-info/" not in name
        }
        wheel.extractall(site)
    assert packed == expected

    code = (
        "import simstudy as ss, simstudy.conf; "
        "print(ss.run_config('efficiency_gain', 'profile=smoke').partial, ss.__file__, "
        "simstudy.conf.__file__)"
    )
    environment = os.environ | {"PYTHONPATH": str(site)}
    partial, *paths = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
    ).split()
    assert partial == "False" and all(Path(path).is_relative_to(site) for path in paths)
