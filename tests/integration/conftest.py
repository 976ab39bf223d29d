import pytest

from tests.support import run_python, write


@pytest.fixture
def program(tmp_path):
    """Runs source as a script in a new process, on one cache, and returns the printed words."""

    def call(source, *args, **env):
        script = write(tmp_path / "program.py", source)
        env["UNDERLAY_CACHE_DIR"] = tmp_path / "cache"
        return run_python("-W", "error::RuntimeWarning", script, *args, env=env).stdout.split()

    return call
