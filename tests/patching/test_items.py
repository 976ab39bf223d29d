import collections
import itertools
import pickle
import types

import pytest

from underlay_patching import PatchError, PatchSet, active_patches, patch, patch_item

LIBRARY = """
    def loss(x): return [x]
    LOSSES = {"lm": loss, "mt": loss, "size": 3}
    class Model:
        table = {"lm": loss}
"""


def new(x):
    return "new"


def test_one_entry_changes_and_is_named(modules):
    load = modules(lib=LIBRARY, user="from lib import LOSSES")
    _, lib = load("user"), load("lib")
    with patch_item(lib.LOSSES, "lm", new) as handle:
        assert (lib.LOSSES["lm"], lib.LOSSES["mt"], handle.original) == (new, lib.loss, lib.loss)
        assert (handle.target, handle.module, handle.name) == (lib.LOSSES, "lib", "LOSSES['lm']")
        assert handle in active_patches() and "lib:LOSSES['lm'] with new" in repr(handle)
    assert list(lib.LOSSES.items()) == [("lm", lib.loss), ("mt", lib.loss), ("size", 3)]


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"replacement": lambda y: 0}, PatchError, "breaking call"),
        ({"key": "ml"}, PatchError, r"no such entry; the keys are \['lm'"),
        ({"key": "size"}, PatchError, "it is a int"),
        ({"key": []}, TypeError, "unhashable"),
        ({"pin": "0" * 16}, PatchError, "fingerprint"),
        ({"requires": "pytest<1"}, PatchError, "requires pytest<1"),
        ({"examples": [((1,), {})]}, PatchError, "results differ"),
        ({"mapping": types.MappingProxyType({"lm": len})}, PatchError, "can be changed"),
        ({"pins": "0"}, TypeError, "unexpected keyword 'pins'"),
    ],
)
def test_it_has_the_checks_of_patch(modules, arguments, error, text):
    lib = modules(lib=LIBRARY)("lib")
    with pytest.raises(error, match=text):
        patch_item(**{"mapping": "lib:LOSSES", "key": "lm", "replacement": new} | arguments)
    assert lib.LOSSES["lm"] is lib.loss


def test_an_entry_that_was_inherited_leaves_no_copy_and_one_that_was_not_keeps_its_place():
    chain, wrapper = collections.ChainMap({}, {"a": new}), collections.UserDict(a=new, b=new)
    with patch_item(chain, "a", lambda x: 1), patch_item(wrapper, "a", lambda x: 1):
        assert chain["a"](0) == wrapper["a"](0) == 1
    assert chain.maps == [{}, {"a": new}] and list(wrapper.items()) == [("a", new), ("b", new)]


def test_patches_of_an_entry_and_of_its_function_stack_in_any_order(modules):
    lib = modules(lib=LIBRARY)("lib")

    def tagged(tag):
        apply, *place = (patch, lib, "loss") if tag == "all" else (patch_item, lib.LOSSES, "lm")
        handle = apply(*place, lambda x: [*handle.original(x), tag])
        return handle

    for applied, undone in itertools.product(itertools.permutations(["all", "one"]), repeat=2):
        handles = {tag: tagged(tag) for tag in applied}
        for tag in undone:
            assert lib.LOSSES["lm"](0) == [0, *sorted(handles)]
            handles.pop(tag).undo()
        assert lib.LOSSES["lm"] is lib.LOSSES["mt"] is lib.loss


def test_a_pickled_set_patches_the_registry_and_not_a_copy(modules):
    lib, patches = modules(lib=LIBRARY)("lib"), PatchSet("items")
    patches.add_item(lib.LOSSES, "lm", new)
    patches.add_item(lib.Model.table, "lm", new)
    with pickle.loads(pickle.dumps(patches)):
        assert lib.LOSSES["lm"] is lib.Model.table["lm"] is new
    patches.add_item({"lm": lib.loss}, "lm", new)
    with pytest.raises(pickle.PicklingError, match="is in no module"):
        pickle.dumps(patches)
