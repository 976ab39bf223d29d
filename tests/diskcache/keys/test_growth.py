"""The work for a key grows no faster than the code and the values in it."""

import dataclasses

import pytest

from underlay_diskcache import memoize
from underlay_diskcache._keys import planning, walker


def counting(monkeypatch, module, name):
    calls, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args[0]) or original(*args))
    return calls


def ring(count, edit=""):
    classes = (
        f"class C{n}:\n def m(self): return C{(n + 1) % count}{edit * (n == count - 1)}\n"
        f"TABLE[{n}] = C{n}\n"
        for n in range(count)
    )
    return "TABLE = {}\ndef f(): return len(TABLE)\n" + "".join(classes)


def test_classes_that_reach_each_other_are_not_read_once_for_each(load, monkeypatch):
    read = counting(monkeypatch, planning, "_add_definition")
    key = memoize(load("ring", ring(200)).f).key()
    assert len(read) < 200 * 20
    assert memoize(load("ring", ring(200)).f).key() == key
    assert memoize(load("ring", ring(200, ", 1")).f).key() != key


def test_a_hit_makes_no_plan_however_many_it_has(load, monkeypatch):
    monkeypatch.setattr(planning, "_SPARE_PLANS", 16)
    source = "TABLE = [(lambda n: lambda: n)(n) for n in range(600)]\ndef f(): return len(TABLE)"
    function = memoize(load("table", source).f)
    function()
    made = counting(monkeypatch, planning, "make_plan")
    assert (function(), made) == (600, [])


def test_the_plans_of_passing_classes_are_dropped(monkeypatch):
    monkeypatch.setattr(planning, "_SPARE_PLANS", 16)
    function = memoize(lambda value: None)
    for _ in range(100):
        function.key(type("Passing", (), {})())
    assert len(function._keyer._planner._plans) < 30


def test_an_array_that_the_items_share_is_hashed_once(monkeypatch):
    np = pytest.importorskip("numpy")
    shared, described = np.zeros(1 << 20), counting(monkeypatch, walker, "describe")
    first = memoize(lambda items: [item["n"] for item in items], each="items")
    first.key([{"n": n, "table": shared} for n in range(50)])
    assert sum(value is shared for value in described) == 1
    assert first([{"n": 1, "table": shared}, {"n": 2, "table": shared}]) == [1, 2]
    assert first.explain([{"n": 2, "table": shared.copy()}]).hit
    shared[-1] = 1
    assert not first.explain([{"n": 2, "table": shared}]).hit


@dataclasses.dataclass
class Entry:
    value: object


class Holder:
    def __init__(self, held):
        self.held = held


def item_keys(items):
    key = memoize(lambda: None)._keyer.key((), {})
    return key.of_items(items, "items", frozenset(), None)


@pytest.mark.parametrize("hold", [list, Holder])
def test_a_nested_container_that_the_items_share_is_not_walked_for_each(monkeypatch, hold):
    shared = hold([{"entry": Entry([n])} for n in range(100)])
    described = counting(monkeypatch, walker, "describe")
    item_keys([{"n": n, "shared": shared} for n in range(100)])
    assert len(described) < 1000


def test_an_items_key_does_not_depend_on_what_it_shares_with_others():
    rows, one, other = [[Entry(n)] for n in range(40)], Holder(0), Holder(0)
    namesake = dataclasses.make_dataclass("Entry", ["value"])
    namesake.__module__ = __name__
    loop, chain = [*rows], None
    loop.append(loop)
    for _ in range(2000):
        chain = [chain]
    large = [rows, [*rows, one], loop, chain, Holder(rows), [*rows, item_keys]]
    items = [(first, each, one) for each in large for first in (0, other, namesake(0), each, rows)]
    assert item_keys(items) == [item_keys([item])[0] for item in items]
