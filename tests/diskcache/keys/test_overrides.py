"""`__cache_key__`, `register_key` and `freeze`."""

import gc
import socket
import weakref

import pytest

from underlay_diskcache import freeze, memoize, register_key


@memoize
def takes(value):
    return None


class Counted:
    """Prints each time that it is keyed."""

    def __init__(self, x):
        self.x, self.noise = x, (n for n in ())

    def __cache_key__(self):
        print("keyed")
        return self.x


class Holder:
    def __init__(self, part):
        self.part = part

    def run(self):
        return 1


def test_cache_key_stands_for_the_object_but_not_for_its_class():
    class Other(Counted):
        pass

    assert takes.key(Counted(1)) == takes.key(Counted(1))
    assert len({takes.key(each) for each in (Counted(1), Counted(2), Other(1), 1)}) == 4


def test_a_cache_key_that_is_the_object_itself_is_refused():
    value = Counted(None)
    value.x = value
    with pytest.raises(TypeError, match="the object itself"):
        takes(value)


def test_an_error_in_a_cache_key_surfaces():
    value = Counted(1)
    del value.x
    with pytest.raises(AttributeError, match="'x'"):
        takes(value)


def test_register_key_covers_subclasses():
    class Link(socket.socket):
        pass

    class Child(Link):
        pass

    register_key(Link, lambda link: link.gettimeout())
    with Child() as first, Child() as second:
        assert takes.key(first) == takes.key(second)
        second.settimeout(1)
        assert takes.key(first) != takes.key(second)


def test_register_key_refuses_what_it_could_not_honour():
    with pytest.raises(TypeError, match="a class and a function"):
        register_key(Holder(1), id)
    with pytest.raises(ValueError, match="built in"):
        register_key(dict, len)


def test_a_frozen_object_is_hashed_once_and_keeps_its_key(capsys):
    value = Holder([Counted(1)])
    unfrozen = takes.key(value)
    capsys.readouterr()
    assert freeze(value) is value
    takes(value), takes([value])
    assert takes.key(value) == unfrozen
    assert capsys.readouterr().out == "keyed\n"


def test_freezing_again_hashes_again():
    words = freeze(["a"])
    before = takes.key(words)
    words.append("b")
    assert takes.key(words) == before
    assert takes.key(freeze(words)) == takes.key(["a", "b"])


def test_the_code_of_a_frozen_object_is_still_followed(monkeypatch):
    value = freeze(Holder(1))
    takes(value)
    monkeypatch.setattr(Holder, "run", lambda self: 2)
    assert takes.explain(value).reasons == ["attribute `Holder.run` changed"]


def test_freezing_keeps_no_object_alive():
    value = freeze(Holder([1]))
    takes(value)
    reference = weakref.ref(value)
    del value
    gc.collect()
    assert reference() is None
    assert takes.key(Holder([2])) != takes.key(Holder([1]))
