import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.machinery import SourceFileLoader

import pytest

from underlay_patching import PatchError, PatchWarning, active_patches, patch

LIBRARY = {"late__": "", "late__part": "class A:\n def f(self, x): return x\ndef g(): return 1"}


@pytest.fixture(autouse=True)
def _no_hook_is_left():
    yield
    assert not [f for f in sys.meta_path if "underlay" in getattr(f, "__module__", "")]


def test_a_module_is_patched_when_it_is_imported(modules):
    load = modules(**LIBRARY, user="from late.part import g")
    method = patch("late.part:A", "f", lambda self, x: -x)
    patch("late.part", "g", lambda: 2)
    top = patch("late.part", "g", lambda: 10 * top.original())
    assert "late" not in sys.modules and method.state == "pending"
    assert method not in active_patches()

    assert load("user").g() == 20
    part = load("late.part")
    assert part.A().f(1) == -1 and method.target is part.A and method in active_patches()
    assert type(part.__loader__) is type(part.__spec__.loader) is SourceFileLoader
    method.undo()
    assert part.A().f(1) == 1


def test_a_patch_undone_before_the_import_never_applies(modules):
    load = modules(**LIBRARY)
    with patch("late.part", "g", lambda: 2):
        pass
    assert load("late.part").g() == 1


def test_a_late_refusal_warns_and_lets_the_import_succeed(modules):
    load = modules(**LIBRARY)
    stale, good = patch("late.part:A", "f", lambda self, y: 0), patch("late.part", "g", lambda: 2)
    with pytest.warns(PatchWarning, match="was not applied") as caught:
        part = load("late.part")
    assert (part.A().f(1), part.g(), stale.state, good.state) == (1, 2, "refused", "active")
    assert "breaking call" in str(stale.error) and caught[0].filename == __file__


def test_a_patch_outwaits_an_import_that_fails(modules):
    load = modules(late="raise OSError")
    patch("late", "g", lambda: 2)
    with pytest.raises(OSError):
        load("late")
    assert modules(late="def g(): return 1")("late").g() == 2


def test_a_module_that_replaces_itself_is_patched_as_what_it_became(modules):
    source = """
        import sys, types
        sys.modules[__name__] = other = types.ModuleType(__name__)
        other.g = lambda: 1
    """
    load = modules(late=source)
    patch("late", "g", lambda: 2)
    assert load("late").g() == 2


def test_what_can_be_known_before_the_import_is_said_at_once(modules):
    modules(**LIBRARY)
    with pytest.raises(PatchError, match="no module named 'laet'"):
        patch("laet.part", "g", lambda: 2)
    with pytest.raises(PatchError, match="requires pytest<1"):
        patch("late.part", "g", lambda: 2, requires="pytest<1")
    with pytest.warns(PatchWarning, match=r"no file for the module 'late\.prat'"):
        patch("late.prat", "g", lambda: 2).undo()


def test_an_import_that_another_thread_has_just_begun_is_not_missed(modules, monkeypatch):
    load = modules(late="def g(): return 1")
    found, go = threading.Event(), threading.Event()

    def create_module(loader, spec):  # the finders have been asked; `sys.modules` is not yet set
        if spec.name == "late":
            found.set()
            go.wait(60)

    monkeypatch.setattr(SourceFileLoader, "create_module", create_module)
    with ThreadPoolExecutor(2) as pool:
        module = pool.submit(load, "late")
        assert found.wait(60)
        handle = pool.submit(patch, "late", "g", lambda: 2)
        wait([handle], timeout=0.3)
        go.set()
    assert (handle.result().state, module.result().g()) == ("active", 2)


def test_without_the_private_import_lock_the_module_is_imported_at_once(modules, monkeypatch):
    modules(**LIBRARY)
    monkeypatch.setitem(sys.modules, "_frozen_importlib", None)
    assert patch("late.part", "g", lambda: 2).state == "active"
    assert sys.modules["late.part"].g() == 2
