import math
from collections import OrderedDict
from types import MappingProxyType

import numpy as np
import pytest

import underlay_helpers as h
from tests.support import run_python


def test_prod_is_the_int_one_when_empty():
    assert h.prod([]) == 1 and type(h.prod([])) is int


def test_prod_needs_only_multiplication_and_changes_no_element():
    class Symbol(str):
        def __mul__(self, other):
            return Symbol(f"{self}*{other}")

    assert h.prod(map(Symbol, "abc")) == "a*b*c"
    first = np.array([1, 2])
    assert h.prod([first, 3]).tolist() == [3, 6] and first.tolist() == [1, 2]


def test_argfix_gives_one_tuple_and_refuses_a_mix():
    assert h.argfix(1, 2) == h.argfix((1, 2)) == h.argfix([1, 2]) == (1, 2)
    assert h.argfix() == h.argfix([]) == ()
    with pytest.raises(ValueError, match="both"):
        h.argfix([1, 2], 3)


@pytest.mark.parametrize(
    ("xs", "order"),
    [
        ((2, 1, 2, 1), (1, 3, 0, 2)),
        ([2, 1], [1, 0]),
        (range(3, 0, -1), [2, 1, 0]),
        ("cab", [1, 2, 0]),
        (np.array([0.3, 0.1, 0.2]), [1, 2, 0]),
        ([3.0, math.nan, 1.0, math.nan, 2.0], [2, 4, 0, 1, 3]),
    ],
)
def test_argsort_is_stable_for_any_sequence(xs, order):
    assert h.argsort(xs) == order


def test_all_same_and_all_int_are_true_when_empty():
    assert h.all_same([]) and h.all_int([])
    assert h.all_same(iter([np.ones(2), np.ones(2)]))
    assert not h.all_same([np.ones(2), np.ones(1)])
    assert not h.all_same([np.ones(2), 1])


def test_make_tuple_tells_integers_from_arrays():
    assert h.make_tuple(np.int64(3), 2) == (3, 3)
    assert type(h.make_tuple(np.int64(3), 2)[0]) is int
    assert h.make_tuple(np.array([3]), 2) == (3,)


def test_strings_and_mappings_are_leaves():
    assert h.flatten([["a"], "bc", {"k": 1}, (x for x in [2])]) == ["a", "bc", {"k": 1}, 2]
    mapping = OrderedDict(k=[1])
    assert h.fully_flatten(["ab", [mapping, [list]]]) == ["ab", mapping, list]
    assert h.fully_flatten("ab") == ["ab"]


def test_a_0d_array_gives_its_scalar():
    for flat in h.fully_flatten(np.array(3)), h.flatten([np.array(3)]):
        assert flat == [3] and not isinstance(flat[0], np.ndarray)
    assert h.fully_flatten([np.arange(4).reshape(2, 2)]) == [0, 1, 2, 3]
    moment = np.datetime64(5, "ns")
    assert type(h.fully_flatten(np.array(moment))[0]) is np.datetime64


def test_torch_sizes_and_tensors_work():
    torch = pytest.importorskip("torch")
    assert type(h.argfix(torch.Size([1, 2]))) is tuple
    assert h.argfix(torch.Size([1, 2])) == (1, 2)
    assert h.argsort(torch.Size([5, 2])) == (1, 0)
    assert h.argsort(torch.tensor([5.0, 2.0, 5.0])) == [1, 0, 2]
    flat = h.fully_flatten(torch.arange(4).reshape(2, 2))
    assert flat == [0, 1, 2, 3] and type(flat[0]) is int


def test_fully_flatten_goes_5000_levels_deep():
    nested = [0]
    for level in range(1, 5000):
        nested = [nested, level]
    assert h.fully_flatten(nested) == list(range(5000))


def test_fully_flatten_refuses_a_cycle_but_not_a_repeat():
    shared = [1]
    assert h.fully_flatten([shared, shared]) == [1, 1]
    shared.append([shared])
    with pytest.raises(ValueError, match="holds itself"):
        h.fully_flatten(shared)


def test_fully_flatten_refuses_a_container_with_no_bottom():
    class Endless:
        def __iter__(self):
            yield Endless()

    with pytest.raises(ValueError, match="100,000 levels"):
        h.fully_flatten(Endless())


def test_merge_dicts_takes_a_generator_and_unhashable_values():
    assert h.merge_dicts({"a": [1], n: {}} for n in "bc") == {"a": [1], "b": {}, "c": {}}
    assert list(h.merge_dicts([{"w": np.ones(2)}, MappingProxyType({"w": np.ones(2)})])) == ["w"]


@pytest.mark.parametrize("values", [(1, 2), (np.ones(2), np.zeros(2)), (np.ones(2), np.ones(1))])
def test_merge_dicts_names_the_key_that_differs(values):
    with pytest.raises(RuntimeError, match="'lr'"):
        h.merge_dicts({"lr": value} for value in values)


@pytest.mark.parametrize(
    "call", ["unwrap(None)", "get_single_element([])", "get_single_element([1, 2])"]
)
def test_assertions_survive_optimisation(call):
    result = run_python("-O", "-c", f"from underlay_helpers import *; {call}", check=False)
    assert "AssertionError: expected" in result.stderr


def test_generic_classes_can_be_subscripted():
    assert h.LazySeq[str](str)[-4] == "-4"
    assert list(h.tqdm[int]([1], disable=True)) == [1]
