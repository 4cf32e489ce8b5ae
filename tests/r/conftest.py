import os
import shutil

import pytest

from tests.framework.conftest import cli, project  # noqa: F401


@pytest.fixture(scope="session", autouse=True)
def _needs_r():
    if shutil.which("Rscript") is None and not os.environ.get("CI"):
        pytest.skip("R is not installed")
