import itertools
import sys

import pytest

from tests.support import run_code
from underlay_patching import fingerprint, patch

pytestmark = pytest.mark.usefixtures("small_heap")

LIBRARY = {"lib__": "from .core import f", "lib__core": "def f(x): return [x]"}


def new(x):
    return "new"


def test_imported_copies_are_rebound_and_undone(modules):
    load = modules(
        **LIBRARY,
        lib__near="from .core import f as g",
        plain="from lib import f",
        star="from lib.core import *",
        chained="from lib.near import g as h",
    )
    places = [("lib", "f"), ("lib.core", "f"), ("lib.near", "g"), ("plain", "f"), ("star", "f")]
    places = [(load(module), name) for module, name in (*places, ("chained", "h"))]
    original = load("lib").f
    for target in "lib", "lib.core":
        with patch(target, "f", new):
            assert {getattr(*place) for place in places} == {new}
        assert {getattr(*place) for place in places} == {original}
    with patch("lib", "f", new, aliases=False):
        assert [getattr(*place) for place in places] == [new] + [original] * 5


def test_patches_of_a_function_and_of_its_re_export_stack_in_every_copy(modules):
    load = modules(**LIBRARY, user="from lib import f")
    holders = list(map(load, ["user", "lib", "lib.core"]))
    below = patch("lib", "f", new)
    above = patch("lib.core", "f", lambda x: [above.original(x), "above"])
    assert [module.f(1) for module in holders] == [["new", "above"]] * 3
    below.undo()
    assert [module.f(1) for module in holders] == [[[1], "above"]] * 3
    above.undo()
    assert [module.f(1) for module in holders] == [[1]] * 3


def test_a_saved_original_is_not_a_copy(modules):
    user = modules(**LIBRARY, user="import lib\nsaved = lib.f")("user")
    assert patch("lib", "f", new).original is user.saved


def test_a_module_that_only_imported_the_name_has_no_say_over_its_source(modules):
    load = modules(
        **LIBRARY, one="from lib import f", two="from lib import f", heir="from one import f"
    )
    one, two, heir = map(load, ["one", "two", "heir"])
    with patch(one, "f", new):
        assert one.f is heir.f is new
        assert two.f(1) == load("lib.core").f(1) == [1]


@pytest.mark.parametrize(
    "source",
    [
        "from lib import f\ndef r(x): return f(x) * 2",
        "from lib import f as old\ndef r(x): return [y for _ in 'ab' for y in old(x)]",
        "from lib import f\ndef step(x): return f(x)\ndef r(x): return step(x) * 2",
        "import other\ndef r(x): return other.f(x) * 2",
        "import other\ndef r(x): return getattr(other, 'f')(x) * 2",
        "import other\ndef r(x): return other.call(x) * 2",
        "import other\nTABLE = {'k': [other.call]}\ndef r(x): return TABLE['k'][0](x) * 2",
        "import lib.core\ndef r(x): return lib.core.f(x) * 2",
        "def r(x):\n from lib.core import f\n return f(x) * 2",
        "import functools\nfrom lib import f\n@functools.cache\ndef r(x): return f(x) * 2",
        "import functools\nfrom lib import f\nr = functools.partial(lambda n, x: f(x) * n, 2)",
        "from lib import f\nclass R:\n def __call__(self, x): return self.go(x) * 2\n"
        " def go(self, x): return f(x)\nr = R()",
        "from lib import f\nclass H:\n def a(self, x): return self.b(x)\n"
        " def b(self, x): return f(x)\ndef r(x): return H().a(x) * 2",
    ],
)
def test_the_copy_through_which_a_replacement_reaches_the_original_is_left(modules, source):
    other = "from lib import f\ndef call(x): return f(x)"
    load = modules(**LIBRARY, mine=source, other=other, user="from lib import f")
    user, replacement = load("user"), load("mine").r
    with patch("lib", "f", replacement):
        assert load("lib").f(1) == user.f(1) == [1, 1]


def test_a_class_that_the_replacement_only_names_does_not_keep_the_original(modules):
    model = "from lib import f\nclass Model:\n def forward(self, x): return f(x)"
    mine = "from model import Model\ndef r(x): return isinstance(x, Model)"
    load = modules(**LIBRARY, model=model, mine=mine)
    with patch("lib", "f", load("mine").r):
        assert load("model").Model().forward(1) is False


def test_copies_made_while_patched_are_undone_in_any_order(modules):
    load = modules(
        **LIBRARY,
        mine="def f(x): return 'a'\ndef b(x): return 'b'",
        early="from lib import f",
        between="from lib import f as g",
        late="from lib import f",
        fan="from mine import f, b",
    )
    lib, mine = load("lib"), load("mine")
    original, a = lib.f, mine.f
    for order in itertools.permutations(range(2)):
        for name in "early", "between", "late", "fan":
            sys.modules.pop(name, None)
        early = load("early")
        handles = [patch(lib, "f", a)]
        between = load("between")
        handles.append(patch(lib, "f", mine.b))
        late, fan = load("late"), load("fan")
        for index in order:
            assert early.f is between.g is late.f is lib.f is not original
            handles[index].undo()
        assert early.f is between.g is late.f is lib.f is original
        assert fan.f is mine.f is a and fan.b is mine.b


LAZY = """
    def __getattr__(name):
        if name != "f":
            raise AttributeError(name)
        from importlib import import_module
        globals()[name] = import_module("lazy.core").f
        return globals()[name]
"""


def test_a_lazy_module_keeps_no_replacement_that_it_fetched(modules):
    load = modules(lazy__=LAZY, lazy__core="def f(x): return [x]")
    lazy, core = load("lazy"), load("lazy.core")
    for fetch in True, False:
        below = patch(core, "f", new)
        if fetch:
            assert lazy.f is new
        above = patch(lazy, "f", lambda x: 0)
        below.undo()
        assert above.original(1) == [1]
        above.undo()
        assert lazy.f(1) == core.f(1) == [1]
        del lazy.f


def test_a_script_with_no_source_has_its_import_rebound_and_its_saved_original_kept():
    run_code("""
        import textwrap
        from textwrap import dedent
        from underlay_patching import patch
        saved = textwrap.dedent
        with patch(textwrap, "dedent", lambda text: "new"):
            assert (dedent(" a"), saved(" a")) == ("new", "a")
        assert dedent is saved
    """)


def tagged(target, name, tag):
    handle = patch(target, name, lambda *a, **k: [*handle.original(*a, **k), tag])
    return handle


@pytest.mark.parametrize(("name", "is_late"), [("f", False), ("g", True)])
def test_a_patched_copy_follows_the_patches_of_its_source_in_any_order(modules, name, is_late):
    load = modules(**LIBRARY, user=f"from lib import f as {name}", heir=f"from user import {name}")
    places = {"a": ("lib", "f"), "b": ("lib", "f"), "own": ("user", name)}
    orders = list(itertools.permutations(places))
    distinct = [order for order in orders if order.index("a") < order.index("b")]
    for applied, undone in itertools.product(distinct, orders):
        for module in "user", "heir":
            sys.modules.pop(module, None)
        if not is_late:
            load("heir")
        handles = {tag: tagged(load(places[tag][0]), places[tag][1], tag) for tag in applied}
        for tag in undone:
            handles.pop(tag).undo()
            for module in "user", "heir":
                assert sorted(getattr(load(module), name)("")) == ["", *sorted(handles)]
            assert load("lib").f("") == ["", *(tag for tag in handles if tag != "own")]


def test_a_copy_of_a_replacement_is_judged_as_the_function_that_it_replaced(modules):
    load = modules(**LIBRARY, user="from lib import f")
    pin = fingerprint(load("lib").f)
    tagged(load("lib"), "f", "a")
    assert patch(load("user"), "f", new, pin=pin).original(1) == [1, "a"]


def test_a_patched_copy_through_which_a_replacement_reaches_the_original_is_left(modules):
    heir = "from user import f\ndef r(x): return f(x) * 2"
    load = modules(**LIBRARY, user="from lib import f", heir=heir)
    replacement = load("heir").r
    tagged("user", "f", "own")
    patch("lib", "f", replacement)
    assert load("lib").f(1) == [1, "own"] * 2


@pytest.mark.parametrize("decorator", ["", "@functools.wraps(f)", "@functools.singledispatch"])
def test_the_package_of_a_replacement_is_read_however_large(modules, decorator):
    steps = "".join(f"def s{n + 1}(x): return s{n}(x)\n" for n in range(300))
    mine = f"import functools\nfrom lib import f\nfrom lib import f as s0\n{steps}{decorator}\n"
    load = modules(**LIBRARY, mine=f"{mine}def r(x): return s300(x) * 2")
    with patch("lib", "f", load("mine").r):
        assert load("lib").f(1) == [1, 1]
