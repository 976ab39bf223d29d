from collections import defaultdict
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest

import underlay_helpers as h
from tests.support import run_code


def test_get_child_walks_keys_indices_and_attributes():
    assert h.get_child({"0": 1}, "0") == h.get_child({0: 1}, "0") == 1
    assert h.get_child(MappingProxyType({"a": [0, SimpleNamespace(b=2)]}), "a.-1.b") == 2


@pytest.mark.parametrize(
    ("path", "kind", "message"),
    [
        ("a.3.b", IndexError, "list at 'a' has no '3'"),
        ("a.0.b", AttributeError, "int at 'a.0' has no 'b'"),
        ("a.0.1", TypeError, "int at 'a.0' has no '1'"),
        ("items", KeyError, "at the start has no 'items'"),
    ],
)
def test_get_child_names_the_step_that_failed(path, kind, message):
    root = defaultdict(list, a=[1])
    with pytest.raises(kind, match=message):
        h.get_child(root, path)
    assert list(root) == ["a"]


def test_get_child_follows_state_dict_names():
    nn = pytest.importorskip("torch").nn
    sliced = nn.Sequential(nn.ReLU(), nn.Linear(1, 1), nn.Linear(1, 1))[1:]
    model = nn.ModuleDict({"0": sliced})
    assert all(h.get_child(model, name) is value for name, value in model.named_parameters())


def test_fromimport_acts_as_the_statement():
    assert h.fromimport("xml", "dom").__name__ == "xml.dom"
    with pytest.raises(ImportError, match="'nothing' from 'math'"):
        h.fromimport("math", "nothing")


def test_is_numpy_ndarray_imports_nothing():
    assert h.is_numpy_ndarray(np.ma.array([1])) and not h.is_numpy_ndarray(np.int64(1))
    run_code("""
        import sys, underlay_helpers
        assert not underlay_helpers.is_numpy_ndarray([]) and "numpy" not in sys.modules
    """)


def test_code_pickling_is_opt_in_and_checks_the_python_version():
    result = run_code("""
        import math, pickle, sys
        from underlay_helpers import enable_code_pickling
        code = compile("6 * 7", "<test>", "eval")
        try:
            pickle.dumps(code)
        except TypeError:
            print("refused")
        enable_code_pickling()
        data = pickle.dumps((code, math))
        code, module = pickle.loads(data)
        print(eval(code), module is math)
        try:
            pickle.loads(data.replace(sys.implementation.cache_tag.encode(), b"cpython-399"))
        except ValueError as error:
            print(error)
    """)
    assert result.stdout.startswith("refused\n42 True\nthis code object was pickled by cpython-399")
