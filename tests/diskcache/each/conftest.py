import pytest

from tests.diskcache.keys.conftest import cache, load

__all__ = ["cache", "load"]


@pytest.fixture
def runs(capsys):
    """How many times "ran" was printed since the last look."""
    return lambda: capsys.readouterr().out.count("ran")
