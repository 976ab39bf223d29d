"""Editing the options of `memoize` never finds an entry that was stored under other terms."""

import time

from underlay_diskcache import memoize


def pair(a, b):
    return a, b


def test_calls_that_ignore_different_arguments_do_not_share_an_entry():
    assert memoize(pair, ignore="a")(0, 1) == (0, 1)
    assert memoize(pair, ignore="b")(1, 0) == (1, 0)


def test_calls_that_go_through_different_arguments_do_not_share_an_entry():
    def subtract(a, b):
        return [a[0] - b[0]]

    assert memoize(subtract, each="a")([1], [2]) == [-1]
    assert memoize(subtract, each="b")([2], [1]) == [1]


def test_a_new_ttl_does_not_find_the_entry_that_never_expires(monkeypatch):
    memoize(pair)(1, 2)
    later = time.time() + 120
    monkeypatch.setattr(time, "time", lambda: later)
    assert memoize(pair, ttl=60).explain(1, 2).reasons == ["the ttl= of `pair` changed"]
    assert memoize(pair).explain(1, 2).hit
