from tests.framework.conftest import cli, project  # noqa: F401
