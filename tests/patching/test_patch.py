import asyncio
import functools
import itertools
import math
import os
import pickle
import random
import sys
import threading
import types

import numpy as np
import pytest

from tests.support import run_code
from underlay_patching import PatchError, PatchWarning, active_patches, fingerprint, patch
from underlay_patching._apply import slots


def holding(function):
    return types.SimpleNamespace(f=function)


def double(x):
    return 2 * x


def twice(x):
    return x + x


def test_the_installed_object_is_the_real_function_and_pickles(modules):
    library = modules(library="def f(x): return x")("library")
    original = library.f
    with patch("library", "f", double) as handle:
        assert library.f is double is pickle.loads(pickle.dumps(library.f)) is handle.replacement
        assert (handle.original, handle.target, handle.state) == (original, library, "active")
    assert (library.f, handle.state) == (original, "undone")
    handle.undo()
    assert library.f is original


def test_the_first_compatible_variant_is_used_and_a_refusal_explains_each():
    def renamed(y): ...
    async def waiting(x): ...

    target = holding(lambda x: x)
    with patch(target, "f", [renamed, double, twice]):
        assert target.f is double
    with pytest.raises(PatchError) as caught:
        patch(target, "f", [renamed, waiting])
    text = str(caught.value)
    assert "renamed: refused" in text and "breaking call: f(x=<x>)" in text
    assert "waiting: refused" in text and "async" in text
    assert target.f(3) == 3


def test_force_passes_over_the_signature_and_nothing_else():
    target = holding(max)
    with pytest.raises(PatchError, match=r"no signature.*force=True"):
        patch(target, "f", double)
    with pytest.raises(PatchError, match="results differ"):
        patch(target, "f", double, force=True, examples=[(([3],), {})])
    with pytest.raises(PatchError, match="not callable"):
        patch(target, "f", None, force=True)
    assert patch(target, "f", double, force=True).original is max
    assert patch(holding(twice), "f", [lambda: 0, double], force=True).replacement is double


def test_requires_is_held_against_the_installed_version():
    patch(holding(twice), "f", double, requires=["pytest>=1", "nothing; python_version<'3'"])
    with pytest.raises(PatchError, match=f"pytest {pytest.__version__} is installed"):
        patch(holding(twice), "f", double, requires="pytest<1", force=True)
    with pytest.raises(PatchError, match="no-such-thing is not installed"):
        patch(holding(twice), "f", double, requires="no-such-thing")


def test_a_pin_catches_a_changed_body_beneath_other_patches():
    target = holding(twice)
    with pytest.raises(PatchError, match=fingerprint(twice)):
        patch(target, "f", double, pin=fingerprint(double))
    patch(target, "f", double, pin=["0" * 16, fingerprint(twice)])
    patch(target, "f", double, pin=fingerprint(twice))
    with pytest.raises(PatchError, match="pin cannot be checked"):
        patch(holding(math.sqrt), "f", double, pin="0" * 16)


class Box:
    def __init__(self, value):
        self.value, self.itself = value, self


async def later(x):
    return x


async def later_doubled(x):
    return 2 * x


def counting(step):
    def count(x):
        yield from itertools.count(x, step)

    return count


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (lambda x: x * 0.1, lambda x: x / 10, None),
        (lambda x: np.ones(3, "f4"), lambda x: np.ones(3, "f4") + 2e-7, None),
        (lambda x: np.ones(3), lambda x: np.ones(3) + 1e-3, "by up to 0.001"),
        (lambda x: np.ones(3), lambda x: np.ones(3, "f4"), "got float32"),
        (
            lambda x: {"a": [1, x]},
            lambda x: {"a": [1, 0]},
            r"at output\['a'\]\[1\]: expected 3, got 0",
        ),
        (lambda x: (x, x), lambda x: (x,), r"output\[1\]: only the original has it"),
        (lambda x: Box(x), lambda x: Box(x), None),
        (lambda x: Box(x), lambda x: Box(0), r"at output\.value"),
        (lambda x: random.random(), lambda x: random.random(), None),
        (later, later, None),
        (later, later_doubled, "expected 3, got 6"),
        (counting(1), counting(1), None),
        (counting(1), counting(2), "results differ"),
        (lambda x: x, lambda x: 1 / 0, "replacement raises ZeroDivisionError"),
        (lambda x: 1 / 0, lambda x: 1 / 0, "original raises ZeroDivisionError"),
    ],
)
def test_both_must_agree_on_the_examples(old, new, reason):
    async def within_a_loop():
        patch(holding(old), "f", new, examples=[((3,), {})])

    if reason is None:
        asyncio.run(within_a_loop())
    else:
        with pytest.raises(PatchError, match=reason):
            asyncio.run(within_a_loop())


def test_examples_run_on_copies_and_see_work_done_in_place():
    items, state = [3, 1, 2], random.getstate()
    examples = [((), {"x": items})]
    patch(holding(lambda x: x.pop()), "f", lambda x: x.pop(), examples=examples)
    with pytest.raises(PatchError, match=r"x\[0\] differs after the call"):
        patch(holding(lambda x: x.sort()), "f", lambda x: random.seed(1), examples=examples)
    assert items == [3, 1, 2] and random.getstate() == state


def test_a_variant_that_fails_the_examples_gives_way_to_the_next():
    handle = patch(holding(twice), "f", [lambda x: x, double], examples=[((1,), {})])
    assert handle.replacement is double


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"name": double}, TypeError, "attribute name"),
        ({"name": "ff"}, PatchError, "did you mean 'f'"),
        ({"replacement": []}, ValueError, "empty"),
        ({"target": "a b"}, ValueError, "package.module"),
        ({"target": "json:"}, ValueError, "package.module"),
        ({"target": "json:Nothing"}, PatchError, "no attribute 'Nothing'"),
        ({"target": math, "name": "pi"}, PatchError, "it is a float"),
        ({"target": str, "name": "upper"}, PatchError, "built-in type"),
        ({"requires": ">=4"}, ValueError, "should read like"),
        ({"pin": []}, ValueError, "pin is empty"),
        ({"examples": ((1,), {})}, TypeError, r"list of \(args, kwargs\)"),
        ({"examples": [("ab", {})]}, TypeError, r"list of \(args, kwargs\)"),
        ({"target": "json.JSONEncoder"}, PatchError, 'write "json:JSONEncoder"'),
        ({"pin": double}, TypeError, "expected a string"),
        ({"compile": "max-autotune"}, TypeError, "fullgraph"),
        ({"allow": [1]}, TypeError, "string"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(arguments, error, text):
    before = active_patches()
    with pytest.raises(error, match=text):
        patch(**{"target": holding(twice), "name": "f", "replacement": double} | arguments)
    assert active_patches() is before


def test_a_stacked_patch_is_checked_against_the_true_original():
    target = holding(twice)
    patch(target, "f", lambda *args, **kwargs: 0)
    patch(target, "f", double)
    with pytest.raises(PatchError):
        patch(target, "f", lambda y: 0)


@pytest.mark.parametrize("covered", [False, True])
def test_undo_leaves_a_later_change_by_someone_else_and_warns(covered):
    target = holding(twice)
    handle = patch(target, "f", double)
    target.f = theirs = lambda x: x
    above = patch(target, "f", lambda x: 0) if covered else handle
    with pytest.warns(PatchWarning, match="someone else changed") as caught:
        handle.undo()
    above.undo()
    assert target.f is theirs and caught[0].filename == __file__


def taking(keyword):
    def decorate(function):
        @functools.wraps(function)
        def wrapper(*args, verbose=False, **kwargs):
            kwargs.pop(keyword, None)
            kwargs.pop("return_dict", None)
            return function(*args, **kwargs)

        return wrapper

    return decorate


@pytest.mark.filterwarnings("error")
def test_keywords_that_only_a_decorator_accepts_are_warned_of():
    target = holding(taking("old")(twice))
    with pytest.warns(PatchWarning, match="'old', 'return_dict', 'verbose'") as caught:
        patch(target, "f", double).undo()
    assert [warning.filename for warning in caught] == [__file__]
    patch(target, "f", lambda x, **kwargs: 0).undo()
    patch(target, "f", taking("old")(double), allow="verbose").undo()
    with pytest.raises(PatchWarning):
        patch(target, "f", double)
    assert target.f.__wrapped__ is twice


def test_active_patches_says_what_is_in_force_and_who_applied_it():
    before = active_patches()
    first, line = patch(Box, "__init__", lambda self, value: None), sys._getframe().f_lineno
    second = patch(holding(twice), "f", double)
    assert active_patches() == (*before, first, second) and active_patches() is active_patches()
    assert (first.module, second.module) == (__name__, "types")
    assert (first.applied_by, first.applied_at) == (__name__, f"{__file__}:{line}")
    assert f"f with double, active, by {__name__} at" in repr(second)
    first.undo()
    assert active_patches() == (*before, second)


def test_the_cache_key_of_a_patch_follows_the_layer_beneath_it():
    target = holding(twice)
    below, above = patch(target, "f", double), patch(target, "f", double)
    assert above.__cache_key__() == ("types", "f", double)
    below.undo()
    assert above.__cache_key__() == ("types", "f", twice)


@pytest.mark.usefixtures("small_heap")
def test_threads_patch_and_undo_one_attribute_at_once():
    class Shared:
        def f(self): ...

    before, errors, interval = dict(vars(Shared)), [], sys.getswitchinterval()

    def work():
        try:
            for turn in range(50):  # with aliases, a contended patch searches the heap
                with patch(Shared, "f", lambda self: None, aliases=turn == 0):
                    Shared().f()
        except Exception as error:
            errors.append(error)

    threads = [threading.Thread(target=work) for _ in range(8)]
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert errors == [] and vars(Shared) == before


def test_another_thread_cannot_undo_a_layer_while_a_new_patch_reads_it(monkeypatch):
    holder, stack = holding(lambda: 0), slots.Slot.stack
    lower = patch(holder, "f", lambda: 1)

    def undo_unless_locked():
        if slots.lock().acquire(blocking=False):
            lower.undo()
            slots.lock().release()

    def interrupted(slot):
        monkeypatch.undo()
        (thread := threading.Thread(target=undo_unless_locked)).start()
        thread.join()
        return stack(slot)

    monkeypatch.setattr(slots.Slot, "stack", interrupted)
    with lower, patch(holder, "f", lambda: 2) as upper:
        assert upper.original() == 1


def test_a_handle_that_was_pickled_with_no_override_can_be_used():
    handle = patch(holding(lambda: 0), "f", lambda: 1)
    handle.undo()
    del vars(handle)["_override"]  # as an earlier release wrote it
    handle.undo()
    assert handle.state == "undone"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")
def test_a_child_forked_while_another_thread_patches_can_patch():
    run_code("""
        import os, signal, threading, time
        from underlay_patching import patch

        storing = threading.Event()
        class Slow(type):
            def __setattr__(cls, name, value):
                storing.set()
                time.sleep(0.3)
                super().__setattr__(name, value)
        class A(metaclass=Slow):
            def f(self): ...
        threading.Thread(target=patch, args=(A, "f", lambda self: 1)).start()
        storing.wait()
        if not os.fork():
            signal.alarm(100)
            patch(A, "f", lambda self: 2)
            os._exit(A().f())
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 2
    """)
