import importlib
import sys

import pytest

from tests.support import write
from underlay_diskcache import Cache, set_default_cache


@pytest.fixture(autouse=True)
def cache(tmp_path_factory):
    """A new default cache."""
    fresh = Cache(tmp_path_factory.mktemp("cache"))
    previous = set_default_cache(fresh)
    yield fresh
    set_default_cache(previous)
    fresh.close()


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Write a module of the user's, and import it afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    loaded = set()

    def load(name, source):
        write(tmp_path / f"{name}.py", source)
        loaded.add(name)
        sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module(name)

    yield load
    for name in loaded:
        sys.modules.pop(name, None)
