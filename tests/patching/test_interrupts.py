"""Ctrl-C at any line leaves all of a set or none of it, and `undo` then leaves none."""

import contextlib
import itertools
import sys

import pytest

from underlay_patching import PatchSet, active_patches, patch

pytestmark = pytest.mark.usefixtures("small_heap")

LIBRARY = """
    def f(x): return "old"
    def g(x): return "old"
    TABLE = {"f": f, "g": g}
    class A:
        def m(self): return "old"
"""
# Where something changes. An interrupt anywhere else lands within a line of these.
FILES = "slots.py", "install.py", "patch.py", "sets.py", "recorder.py"


def interrupted(work, point):
    """Run `work` with Ctrl-C at the nth distinct line, on one of its first two visits."""
    visits, count = {}, itertools.count()

    def trace(frame, event, argument):
        if not frame.f_code.co_filename.endswith(FILES):
            return None
        key = frame.f_code, frame.f_lineno, event
        visits[key] = visits.get(key, 0) + 1
        if event == "line" and visits[key] <= 2 and next(count) == point:
            raise KeyboardInterrupt
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


@pytest.fixture(autouse=True)
def _no_lock_is_left():
    """A trace function, unlike a signal, can raise between a `with` body and its exit."""
    from underlay_patching._apply.slots import lock

    yield
    with contextlib.suppress(RuntimeError):
        while True:
            lock().release()


def test_a_set_is_all_or_nothing(modules):
    lib, patches, before = modules(lib=LIBRARY)("lib"), PatchSet("set"), active_patches()
    patches.add(lib, "f", lambda x: "new")
    patches.add(lib.A, "m", lambda self: "new")
    patches.add_item("lib:TABLE", "g", lambda x: "new")

    def results():
        return {lib.f(0), lib.TABLE["f"](0), lib.TABLE["g"](0), lib.A().m()}

    def work():
        with patches:
            pass

    stayed = 0
    for point in itertools.count():
        if not interrupted(work, point):
            break
        assert (results(), len(active_patches()) - len(before)) in [({"old"}, 0), ({"new"}, 3)]
        stayed += results() == {"new"}
        patches.undo()
        assert results() == {"old"} and active_patches() == before
    assert point > 200 and stayed <= 2  # before `__exit__` has begun to run


def test_an_interrupted_patch_that_returned_no_handle_is_not_in_force(modules):
    lib, handles = modules(lib=LIBRARY)("lib"), []
    for point in itertools.count():
        if not interrupted(lambda: handles.append(patch(lib.A, "m", lambda self: "new")), point):
            break
        assert lib.A().m() == "old"
    assert point > 100 and lib.A().m() == "new"
