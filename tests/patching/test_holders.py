"""Registries, partials, defaults and hooks follow a patch; other holders are named in a warning."""

import gc
import sys
import threading
import types
import warnings
import weakref

import pytest

from tests.support import run_code, write
from underlay_patching import PatchSet, PatchWarning, patch
from underlay_patching._libraries import cpython_gc

pytestmark = [
    pytest.mark.filterwarnings("error::underlay_patching.PatchWarning"),
    pytest.mark.usefixtures("small_heap"),
]


@pytest.fixture(autouse=True, params=["alone", "beside a thread"])
def _threads(request):
    """With another thread in the process, a search takes another way to tuples."""
    done = threading.Event()
    thread = threading.Thread(target=done.wait if request.param != "alone" else None)
    thread.start()
    yield
    done.set()
    thread.join()


CORE = """
    def loss(x): return [x]
    class Layer:
        def forward(self, x): return [x]
        def backward(self, x): return [-x]
"""
HOLDERS = """
    import collections, functools
    from .core import Layer, loss

    def call(function, x): return function(x)
    def default(x, function=loss): return function(x)
    def keyword(x, *, function=loss): return function(x)
    class Registry:
        shared = {"a": loss}
        def __init__(self): self.own = {"a": loss}
        def method(self, x, function=loss): return function(x)

    TABLE, STEPS, ORDERED = {"a": loss, "b": loss}, [len, loss], collections.OrderedDict(a=loss)
    NESTED, OBJECT = {"a": {"b": [loss]}}, Registry()
    PARTIALS = functools.partial(loss), functools.partial(call, loss)
    BY_NAME = functools.partial(keyword, function=loss)

    def results():
        found = [*TABLE.values(), STEPS[1], ORDERED["a"], NESTED["a"]["b"][0], *PARTIALS, BY_NAME]
        found += [default, keyword, Registry.shared["a"], OBJECT.own["a"], OBJECT.method]
        return [function(1) for function in found]
"""
HOOKS = """
    import functools

    def by_attribute(layer):
        layer._inner = layer.forward
        def forward(layer, x): return layer._inner(x)
        layer.forward = functools.partial(forward, layer)
        return layer

    def by_closure(layer):
        inner = layer.forward
        layer.forward = lambda x: inner(x)
        return layer

    def removed(layer):
        layer.forward = layer.forward
        return layer

    def both(layer): return by_closure(by_attribute(layer))
"""


def new(x):
    return "new"


def forward(self, x):
    return "new"


@pytest.fixture
def load(modules):
    return modules(lib__="", lib__core=CORE, lib__holders=HOLDERS, hooks=HOOKS)


@pytest.mark.parametrize("is_late", [False, True])
def test_registries_partials_and_defaults_follow_stacked_patches_in_any_order(load, is_late):
    core = load("lib.core")
    holders = None if is_late else load("lib.holders")
    first = patch(core, "loss", lambda x: [*first.original(x), "a"])
    holders = load("lib.holders")
    second = patch(core, "loss", lambda x: [*second.original(x), "b"])
    assert holders.results() == [[1, "a", "b"]] * 13
    first.undo()
    assert holders.results() == [[1, "b"]] * 13
    second.undo()
    assert holders.results() == [[1]] * 13


def test_what_the_user_saved_and_everything_without_aliases_stays(load, modules):
    mine = modules(mine="from lib import core\nsaved, TABLE = core.loss, {'a': core.loss}")("mine")
    core, holders = load("lib.core"), load("lib.holders")
    layer = core.Layer()
    local, layer.saved, bound = {"a": core.loss}, layer.forward, layer.forward
    with patch(core, "loss", new), patch(core.Layer, "forward", forward):
        assert holders.results() == ["new"] * 13
        assert [f(1) for f in (mine.saved, mine.TABLE["a"], local["a"], layer.saved, bound)] == [
            [1]
        ] * 5
    hooked = load("hooks").by_attribute(core.Layer())
    with (
        patch(core, "loss", new, aliases=False),
        patch(core.Layer, "forward", forward, aliases=False),
    ):
        assert holders.results() == [[1]] * 13 and hooked.forward(1) == [1]


@pytest.mark.parametrize(
    "route", ["TABLE['a'](x)", "default(x)", "PARTIALS[0](x)", "OBJECT.own['a'](x)"]
)
def test_the_holder_through_which_the_replacement_calls_the_original_stays(load, modules, route):
    mine = modules(mine=f"from lib import holders\ndef r(x): return holders.{route} * 2")("mine")
    with patch("lib.core", "loss", mine.r):
        assert load("lib.core").loss(1) == load("lib.holders").TABLE["b"](1) == [1, 1]


def test_undo_leaves_an_entry_that_always_held_the_replacement(load):
    core, table = load("lib.core"), load("lib.holders").TABLE
    original, table["mine"] = core.loss, new
    with patch(core, "loss", new):
        table["late"] = core.loss
    assert table == {"a": original, "b": original, "mine": new, "late": original}


def test_undo_leaves_a_registration_of_the_replacement_anywhere_in_the_package(load):
    holders = load("lib.holders")
    tables = holders.Registry.shared, holders.OBJECT.own

    def mine(x): ...

    for table in tables:
        table["mine"] = mine
    patch("lib.core", "loss", mine).undo()
    assert [table["mine"] for table in tables] == [mine, mine]


def test_one_replacement_for_two_functions_is_undone_to_each(modules):
    lib = modules(lib="def f(x): ...\ndef g(x): ...\nTABLE = {'f': f, 'g': g}")("lib")
    before = dict(lib.TABLE)
    first, second = patch(lib, "f", new), patch(lib, "g", new)
    first.undo()
    assert {"f": before["f"], "g": new} == lib.TABLE
    second.undo()
    assert before == lib.TABLE


def test_a_class_follows_in_a_registry_and_its_instances_and_heirs_are_no_holders(modules):
    source = """
        class Norm:
            def __init__(self): super().__init__()
        class Heir(Norm): ...
        def make(norm: Norm = None) -> Norm: return isinstance(norm, KINDS)
        NORMS, KINDS, ONE = {"rms": Norm}, (Norm, int), Norm()
    """
    lib = modules(lib=source)("lib")
    fast = type("Fast", (lib.Norm,), {})
    with patch(lib, "Norm", fast):
        assert lib.NORMS["rms"] is fast
    assert lib.NORMS["rms"] is lib.Norm is not fast


def test_other_holders_in_libraries_give_one_warning_and_are_listed(modules, tmp_path, monkeypatch):
    source = """
        import functools
        def loss(x): return [x]
        def wrap(function): return lambda x: function(x)
        class Model:
            def __init__(self): self.criterion = loss
        wrapped, cached, PAIR = wrap(loss), functools.cache(loss), (loss, 1)
    """
    lib = modules(lib=source, addon="")("lib")
    write(tmp_path / "site-packages/addon.py", "import lib\nTABLE = {'k': lib.loss}")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    addon, model, patches = __import__("addon"), lib.Model(), PatchSet("set")
    patches.add(lib, "loss", new)
    names = (
        "addon.TABLE['k']",
        "closure of lib.wrapped",
        "lib.cached",
        "lib.PAIR[0]",
        "Model object>.criterion",
    )
    with pytest.warns(PatchWarning) as caught, patches:
        assert addon.TABLE["k"](1) == model.criterion(1) == [1]
    assert [each.filename for each in caught] == [__file__]
    assert all(name in str(caught[0].message) and name in str(patches.check()) for name in names)
    with warnings.catch_warnings(), pytest.raises(PatchWarning):
        patches.apply()
    assert lib.loss is not new


def test_a_function_that_refers_to_itself_is_not_its_own_holder(modules):
    lib = modules(lib="def make():\n def f(x): return f\n return f\nf = make()")("lib")
    with patch(lib, "f", new):
        assert lib.f(0) == "new"


def test_undo_names_a_holder_that_keeps_the_replacement(modules):
    lib = modules(lib="def f(x): ...\ndef wrap(g): return lambda x: g(x)")("lib")
    handle = patch(lib, "f", new)
    lib.late = lib.wrap(lib.f)
    with pytest.warns(PatchWarning, match=r"undo cannot reach the closure of lib\.late"):
        handle.undo()


def test_hooks_follow_patches_of_a_class_and_of_its_base_whenever_they_were_added(load):
    base, hooks = load("lib.core").Layer, load("hooks")
    child = type("Child", (base,), {"__module__": "lib.core"})
    kinds = hooks.by_attribute, hooks.by_closure, hooks.removed, hooks.both
    layers, other = [hook(child()) for hook in kinds], hooks.by_attribute(base())
    above = patch(child, "forward", lambda self, x: [*above.original(self, x), "child"])
    assert other.forward(1) == [1]
    below = patch(base, "forward", lambda self, x: [*below.original(self, x), "base"])
    layers += [hook(child()) for hook in kinds]
    for handle, expected in (above, [1, "base", "child"]), (below, [1, "base"]), (below, [1]):
        assert [layer.forward(1) for layer in layers] == [expected] * 8
        handle.undo()


def test_hooks_follow_a_set_that_patches_one_method_twice(load):
    layer, patches = load("hooks").by_attribute(load("lib.core").Layer()), PatchSet("twice")
    patches.add(type(layer), "forward", forward)
    patches.add(type(layer), "forward", lambda self, x: "top")
    with patches:
        assert layer.forward(1) == "top"
    assert layer.forward(1) == [1]


def test_one_replacement_for_two_hooked_methods_is_undone_to_each(load):
    layer = load("hooks").by_attribute(load("lib.core").Layer())
    layer.backward = layer.backward
    first, second = (patch(type(layer), name, forward) for name in ("forward", "backward"))
    first.undo()
    assert (layer.forward(1), layer.backward(1)) == ([1], "new")
    second.undo()
    assert layer.backward(1) == [-1]


def test_a_patch_keeps_no_hooked_model_alive(load):
    layer = load("hooks").by_attribute(load("lib.core").Layer())
    with patch(type(layer), "forward", forward):
        assert layer.forward(1) == "new"
        reference, layer = weakref.ref(layer), None
        gc.collect()
        assert reference() is None


def test_undoing_a_patch_of_one_instance_reaches_a_hook_added_since(load):
    layer = load("lib.core").Layer()
    with patch(layer, "forward", forward):
        assert load("hooks").by_attribute(layer).forward(1) == "new"
    assert layer.forward(1) == [1]


def test_a_set_searches_the_heap_once_and_a_lone_method_never(load, monkeypatch):
    layer, hooks = load("lib.core").Layer, load("hooks")
    searches, ask = [], cpython_gc._ask_collector
    monkeypatch.setattr(cpython_gc, "_ask_collector", lambda of: searches.append(1) or ask(of))
    patch(layer, "forward", forward).undo()
    assert not searches
    patches, layers = PatchSet("many"), []
    for _ in range(20):
        method = {"forward": types.FunctionType(layer.forward.__code__, {})}
        cls = type("Layer", (), {"__module__": "lib.core", "forward": method.pop("forward")})
        layers.append(hooks.by_attribute(cls()))
        patches.add(cls, "forward", forward)
    gc.collect()  # or the holders would be found among the newest objects
    with patches:
        assert len(searches) == 1 and {each.forward(1) for each in layers} == {"new"}


def test_holders_are_found_in_a_frozen_heap(load, tmp_path):
    code = """
        import gc, hooks, lib.core, lib.holders, underlay_patching
        def main():
            layer = hooks.both(lib.core.Layer())
            gc.freeze()
            underlay_patching.patch(lib.core, "loss", lambda x: "new")
            underlay_patching.patch(lib.core.Layer, "forward", lambda self, x: "new")
            assert {layer.forward(1), *lib.holders.results()} == {"new"}
        main()
    """
    run_code(code, cwd=tmp_path)


@pytest.mark.parametrize("before", ["", "gc.freeze()"], ids=["plain", "frozen"])
@pytest.mark.parametrize("item", ["[]", "original"])
def test_a_search_lets_another_thread_finish_its_tuple(load, tmp_path, before, item):
    code = f"""
        import gc, queue, threading, lib.core, lib.holders
        from underlay_patching import patch
        original, real = lib.core.loss, gc.get_referents
        paused, resumed, errors = queue.Queue(), queue.Queue(), []

        def items():
            yield {item}
            paused.put(None)
            resumed.get()

        def build():
            while True:
                try:
                    tuple(items())
                except SystemError as error:
                    errors.append(error)

        def get_referents(*objects):  # at each step of the search, the other thread goes on
            resumed.put(None)
            paused.get()
            return real(*objects)

        def main(local):  # a reference that only a search of the whole heap could explain
            {before}
            threading.Thread(target=build, daemon=True).start()
            paused.get()
            gc.get_referents = get_referents
            patch(lib.core, "loss", lambda x: "new")
            assert set(lib.holders.results()) == {{"new"}} and errors == [], errors

        main(original)
    """
    run_code(code, cwd=tmp_path)


@pytest.mark.parametrize("count", [1, 10], ids=["part filled", "about to grow"])
def test_a_patch_can_be_made_while_its_original_is_going_into_a_tuple(load, tmp_path, count):
    code = f"""
        import lib.core, underlay_patching
        def versions():
            yield from [lib.core.loss] * {count}
            yield underlay_patching.patch(lib.core, "loss", lambda x: "new").replacement
        assert [loss(1) for loss in tuple(versions())] == [[1]] * {count} + ["new"]
    """
    run_code(code, cwd=tmp_path)


def test_hooks_are_reached_without_reference_counts(load, monkeypatch):
    monkeypatch.delattr(sys, "getrefcount")
    layer = load("hooks").by_attribute(load("lib.core").Layer())
    with patch(type(layer), "forward", forward):
        assert layer.forward(1) == "new"


def test_accelerates_hooks_and_mixed_precision_follow_a_patch():
    torch, accelerate = pytest.importorskip("torch"), pytest.importorskip("accelerate")

    def hooked():
        return accelerate.hooks.add_hook_to_module(torch.nn.Tanh(), accelerate.hooks.ModelHook())

    try:
        layers = [hooked(), accelerate.Accelerator(mixed_precision="bf16").prepare(torch.nn.Tanh())]
    finally:
        accelerate.state.AcceleratorState._reset_state(True)
    with patch(torch.nn.Tanh, "forward", lambda self, input: input + 7):
        layers += [hooked(), accelerate.hooks.remove_hook_from_module(hooked())]
        assert [layer(torch.zeros(())) for layer in layers] == [7] * 4
    assert [layer(torch.zeros(())) for layer in layers] == [0] * 4
