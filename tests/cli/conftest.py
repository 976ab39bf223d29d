import sysconfig
from pathlib import Path

import pytest

from tests.support import run

COMMAND = Path(sysconfig.get_path("scripts"), "underlay")


@pytest.fixture
def underlay(tmp_path):
    """Runs the installed command in an empty folder, and checks its exit status."""

    def call(*args, status=0, env=None, input=""):
        env = {"UNDERLAY_CACHE_DIR": tmp_path / "cache", **(env or {})}
        result = run(COMMAND, *args, cwd=tmp_path, env=env, check=False, input=input)
        assert result.returncode == status, result.stdout + result.stderr
        assert "\x1b" not in result.stdout + result.stderr
        return result

    return call


@pytest.fixture
def mistake(underlay):
    """Runs a command that must fail in one line, and returns the line."""

    def call(*args, **options):
        result = underlay(*args, status=2, **options)
        assert result.stdout == "" and result.stderr.count("\n") == 1, result.stderr
        return result.stderr

    return call
