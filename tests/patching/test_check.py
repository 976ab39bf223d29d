import contextlib
import functools
import inspect

import numpy as np
import pytest

from underlay_patching import Verdict, check


def having(parameters):
    return eval(f"lambda {parameters}: 0")


def forwarding(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("a, b=1", "a, b=1, c=2"),
        ("a, b=1", "*args, **kwargs"),
        ("a, b=1", "a, *args, **kwargs"),
        ("a, /", "x, /"),
        ("a, /", "x"),
        ("a, b, /", "x, *args"),
        ("a, **kw", "a, flag=False, **kw"),
        ("a, /, **kw", "a, /, **kw"),
    ],
)
def test_a_compatible_signature_is_accepted(old, new):
    verdict = check(having(old), having(new))
    assert verdict == Verdict() and verdict.ok and str(verdict) == "compatible"


@pytest.mark.parametrize(
    ("old", "new", "reason", "call"),
    [
        ("a, b", "b, a", "collides", "f(<a>, b=<b>)"),
        ("a, b, /", "b, a, /", "'a', passed by position, lands in 'b'", "f(<a>, <b>)"),
        ("a, b", "a, *, b", "does not take 'b' by position", "f(<a>, <b>)"),
        ("a, b", "a, c", "requires 'c'", "f(a=<a>, b=<b>)"),
        ("a=0", "*args, a=0", "lands in *args", "f(<a>)"),
        ("a, /, **kw", "a, **kw", "collides", "f(<a>, a=<kwargs[a]>)"),
        ("a, eps=1e-6", "a, eps=1e-5", "is 1e-06, and 1e-05", "f(a=<a>)"),
        ("a=1, /", "x=2, /", "default of 'a'", "f()"),
        ("*args", "a=0, *args", "*args, passed by position, lands in 'a'", "f(<args[0]>)"),
        ("**kw", "", "has no **kw", "f(other=<kwargs[other]>)"),
        (
            "x, cache=None, **kw",
            "x, *args, past_key_values=None, **kw",
            "looks like a rename",
            "f(x=<x>, cache=<cache>)",
        ),
    ],
)
def test_a_refusal_gives_its_reason_and_a_call(old, new, reason, call):
    verdict = check(having(old), having(new))
    assert not verdict and reason in str(verdict)
    assert str(verdict).endswith(f"breaking call: {call}")


def test_allow_accepts_a_new_name_or_default_but_no_broken_call():
    assert check(having("a, eps=1e-6"), having("a, eps=1e-5"), allow="eps")
    assert check(having("a, b=0"), having("*args, new=0, **kw"), allow=["new"])
    assert not check(having("a, b=0"), having("*args, new=0, **kw"), allow=["other"])
    assert not check(having("a, b"), having("a, c"), allow=["b", "c"])


SENTINEL = object()


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        (SENTINEL, SENTINEL, True),
        (SENTINEL, object(), False),
        (float("nan"), float("nan"), True),
        (1e-6, 1.0000001e-6, False),
        (None, 0, False),
        ((1, [2]), (1, [2]), True),
        ((1,), [1], False),
        ({"a": 1}, {"b": 1}, False),
        (np.ones(3), np.ones(3), True),
        (np.ones(3), np.ones(1), False),
        (np.ones(1), 1, False),
        ([np.arange(3)], [np.arange(3) + 1], False),
    ],
)
def test_defaults_are_compared_by_value(old, new, same):
    assert check(lambda a=old: 0, lambda a=new: 0).ok == same


def test_plain_async_and_generator_functions_do_not_mix():
    def plain(x): ...
    async def coroutine(x): ...
    def generator(x):
        yield

    async def stream(x):
        yield

    kinds = [plain, coroutine, generator, stream]
    for old in kinds:
        for new in kinds:
            verdict = check(forwarding(old), new)
            assert (verdict.ok, verdict.example) == (old is new, None)
            assert check(old, forwarding(new)).ok == (old is new)
    assert check(contextlib.contextmanager(generator), plain)
    assert not check(contextlib.contextmanager(generator), generator)


def test_a_replacement_is_judged_by_its_own_signature():
    def original(a, b=1): ...

    @functools.wraps(original)
    def narrow(a): ...

    assert not check(original, narrow)
    narrow.__signature__ = inspect.signature(original)
    assert not check(original, narrow)
    assert not check(original, forwarding(narrow))


def test_a_wrapper_that_only_forwards_is_judged_by_what_it_wraps():
    def original(self, a, b=1): ...
    def stale(self, a, c=1): ...

    def with_self(function):
        return functools.wraps(function)(lambda self, *args, **kwargs: None)

    for decorate in forwarding, with_self, functools.cache:
        assert check(decorate(original), original)
        assert check(original, decorate(original))
        assert not check(original, decorate(stale))


def test_the_parameters_that_a_wrapper_names_for_itself_count():
    @functools.wraps(having("*args, **kwargs"))
    def load(path, *args, **kwargs): ...

    @functools.wraps(having("module, x"))
    def renaming(self, *args, **kwargs): ...

    assert check(load, load) and check(load, having("path, *args, **kwargs"))
    assert not check(load, having("name, *args, **kwargs"))
    assert check(renaming, renaming) and check(renaming, having("self, x"))
    assert not check(having("module, x"), renaming)


def test_partials_methods_classes_and_callable_objects_have_their_call_signature():
    class Thing:
        def __init__(self, a, b=1): ...
        def __call__(self, a, b=1): ...
        @forwarding
        def method(self, a, b=1): ...

    thing = Thing(0)
    for each in Thing, thing, thing.method, functools.partial(lambda z, a, b=1: 0, 9):
        assert check(having("a, b=1"), each) and check(each, having("a, b=1"))
        assert not check(having("a, b=2"), each)


def test_what_cannot_be_checked_is_refused_with_that_reason():
    def loop(*args, **kwargs): ...

    loop.__wrapped__ = loop
    assert "original has no signature" in str(check(max, having("*a")))
    assert "replacement has no signature" in str(check(having("*a"), max))
    assert "wraps itself" in str(check(having("a"), loop))
    assert "replacement is not callable" in str(check(len, "len"))
