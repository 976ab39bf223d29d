import os
from types import SimpleNamespace

import pytest

from tests.diskcache.fetch.web import Web
from underlay_diskcache import Cache, set_default_cache
from underlay_diskcache._fetch import download


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch):
    """The downloads folder of a private cache, which child processes use too. No proxy is set."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "unused.invalid")  # or macOS and Windows ask the system for one
    monkeypatch.setenv("UNDERLAY_CACHE_DIR", str(tmp_path / "cache"))
    previous = set_default_cache(Cache())
    yield tmp_path / "cache" / "downloads"
    set_default_cache(previous)


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between attempts, which are recorded and not waited out."""
    slept = []
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=slept.append))
    return slept


@pytest.fixture
def web():
    with Web() as server:
        yield server


@pytest.fixture
def other_web():
    with Web() as server:
        yield server
