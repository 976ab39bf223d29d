"""The work for a key grows no faster than the code and the values in it."""

import pytest

from underlay_diskcache import memoize
from underlay_diskcache._keys import dependencies, planning, walker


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
    monkeypatch.setattr(dependencies, "_SPARE_PLANS", 16)
    source = "TABLE = [(lambda n: lambda: n)(n) for n in range(600)]\ndef f(): return len(TABLE)"
    function = memoize(load("table", source).f)
    function()
    made = counting(monkeypatch, dependencies, "make_plan")
    assert (function(), made) == (600, [])


def test_the_plans_of_passing_classes_are_dropped(monkeypatch):
    monkeypatch.setattr(dependencies, "_SPARE_PLANS", 16)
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
