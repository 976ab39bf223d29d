import functools
import importlib
import itertools
import math

import pytest

from underlay_patching import fingerprint

# Users write these values into their code. They hold for every release, ours and Python's.
PINNED = r'''
import functools

def plain(a, b=1):
    return a + b

def strings(x, width):
    text = """two
lines"""
    return (
        f"{x!r:>{width}} and {x:{width}.{width}f}{x=} {{}}" "tail" f"" f"{x:}", u"\U0001fae8é\n",
        b"\xff", text, f"{f'{x}'}\N{BULLET}",
    )

def numbers():
    return 0x10, 10**40, -1.5e300, 1e999, 2j, True, None, ..., 0, 0.0, ""

@functools.lru_cache(maxsize=None)
async def syntax(a, /, b: "int" = 2, *args, c, d=None, **kwargs) -> list[int]:
    global plain
    from . import x as y
    class Inner(dict, metaclass=type):
        size: int = 0
    def inner():
        nonlocal a
        yield from (i for i in a if i)
    match a:
        case [1, *rest] | {"k": None, **rest} if (n := rest):
            del a[1:2, ::3]
        case Inner(size=False) | True:
            assert not a and b or c, {**kwargs, 1: {2}}
    try:
        async with a as (b, c), d:
            await (lambda q=1: q @ q)()
    except* ValueError as error:
        raise KeyError from error
    finally:
        while a < b <= c:
            a //= 2

class Whole:
    size = 1
    @property
    def area(self):
        return self.size**2
'''
PINS = {
    "plain": "bf383250286eb262",
    "strings": "53d2dce44fd0dbc4",
    "numbers": "b20ff4d4155e9a6b",
    "syntax": "8e0a3762402e013d",
    "Whole": "2c7db44f5077882f",
    "Whole.area": "06004fa27c0100b8",
}


def test_pinned_values_never_change(modules):
    pinned = modules(pinned=PINNED)("pinned")
    assert {name: fingerprint(eval(name, vars(pinned))) for name in PINS} == PINS


@pytest.fixture
def of(modules):
    names = (f"version{index}" for index in itertools.count())

    def digest(source):
        name = next(names)
        return fingerprint(modules(**{name: source})(name).f)

    return digest


def test_comments_docstrings_layout_and_the_name_are_ignored(of):
    assert of("def f(a,b=1):\n def g(): pass\n return a+b,'x'") == of(
        '''
        class Owner:
            def other(
                a,  # first
                b = 0x1,
            ):
                """Documented."""
                def g():
                    "Too."

                return ((a
                    + b), "x")
        f = Owner.other
        '''
    )


def test_any_change_of_meaning_gives_another_value(of):
    bodies = [
        "a + 1",
        "a - 1",
        "a + 1.0",
        "a + True",
        "a + '1'",
        "1 + a",
        "a + 0",
        "a[1:]",
        "a[:1]",
    ]
    bodies += ["f'{a}'", "f'{a!r}'", "f'{a} '", "{**a}", "{None: a}", "[a, [a]]", "[[a, a]]"]
    sources = [f"def f(a): return {body}" for body in bodies]
    sources += [f"{head}: return a + 1" for head in ("def f(a=0)", "def f(a, /)", "async def f(a)")]
    sources += ["@staticmethod\ndef f(a): return a + 1"]
    sources += ["def f(a):\n if a:\n  a()\n a()", "def f(a):\n if a:\n  a()\n  a()"]
    assert len(set(map(of, sources))) == len(sources)


def test_lambdas_on_one_line_are_told_apart(of):
    assert of("g, f = lambda: a, lambda: b") == of("f = lambda: b") != of("f = lambda: a")
    assert of("f, g = lambda x: x + 1, lambda x: x") == of("f = lambda x: x + 1")
    assert of("f = (lambda x: lambda y: x + y)(1)") == of("f = lambda y: x + y")
    assert of("f = lambda x: lambda y: x + y") != of("f = lambda y: x + y")


def test_a_reloaded_module_gives_its_new_value(modules):
    module = modules(edited="def f(): return 1")("edited")
    before = fingerprint(module.f)
    modules(edited="def f(): return 100")
    assert fingerprint(importlib.reload(module).f) != before


def test_it_sees_through_what_holds_a_function():
    class Thing:
        def __call__(self, x):
            return x

    held = Thing(), Thing().__call__, functools.partial(Thing.__call__, 1)
    held += functools.cache(Thing.__call__), staticmethod(Thing.__call__), property(Thing.__call__)
    assert set(map(fingerprint, held)) == {fingerprint(Thing.__call__)}


@pytest.mark.parametrize("function", [math.sqrt, eval("lambda: 0"), int, 3])
def test_without_source_it_says_so(function):
    with pytest.raises(ValueError, match="no Python source"):
        fingerprint(function)
