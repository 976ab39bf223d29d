import gc
import importlib
import sys

import pytest

from tests.support import write
from underlay_patching import active_patches


@pytest.fixture(autouse=True)
def _undo_what_is_left():
    before = active_patches()
    yield
    for handle in reversed(active_patches()):
        if handle not in before:
            handle.undo()


@pytest.fixture
def small_heap(monkeypatch):
    """A search of the whole heap sees what the test has made, and not the rest of the suite."""
    monkeypatch.setattr(gc, "get_freeze_count", lambda: 0)
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture
def modules(tmp_path, monkeypatch):
    """Write real modules, as `modules(name=source)`; `a__b` is a/b.py and `a__` a/__init__.py."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    roots = set()

    def make(**sources):
        for name, source in sources.items():
            *folders, last = name.split("__")
            write(tmp_path.joinpath(*folders, f"{last or '__init__'}.py"), source)
            roots.add(name.split("__")[0])
        importlib.invalidate_caches()
        return importlib.import_module

    yield make
    for name in [name for name in sys.modules if name.partition(".")[0] in roots]:
        del sys.modules[name]
