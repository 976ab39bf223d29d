import types
import weakref

import numpy as np
import pytest
from hypothesis import given

from underlay_bufferview import view

from .arrays import arrays, same


def offering(**fields):
    return types.SimpleNamespace(__array_interface__={"version": 3, **fields})


@given(arrays(most=100))
def test_the_array_interface_carries_any_layout(a):
    v = view(offering(**a.__array_interface__))
    assert same(v.tolist(), a.tolist()) and v.readonly != a.flags.writeable


def test_data_may_be_a_buffer_with_an_offset():
    v = view(offering(shape=(2,), typestr=">u2", data=bytes(range(6)), offset=2))
    assert (v.tolist(), v.readonly) == ([0x0203, 0x0405], True)


def test_memory_that_only_the_dictionary_holds_stays_alive():
    class Fresh:
        @property
        def __array_interface__(self):
            a = np.ones(2)
            self.alive = weakref.ref(a)
            return a.__array_interface__ | {"__ref": a}

    source = Fresh()
    v = view(source)
    assert source.alive() is not None and v.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"shape": (5,)}, "outside its buffer"),
        ({"offset": 1}, "outside its buffer"),
        ({"strides": (-1,)}, "outside its buffer"),
        ({"strides": (1, 1)}, "do not match"),
        ({"shape": (2**64,)}, "overflow"),
        ({"offset": 2**63 - 1}, "outside its buffer"),
        ({"mask": b"abcd"}, "mask"),
        ({"typestr": "|O8"}, "plain numbers"),
        ({"typestr": "|V1", "descr": [("a", "|u1")]}, "plain numbers"),
        ({"data": None}, "lacks 'data'"),
        ({"data": memoryview(bytes(8))[::2]}, "contiguous"),
    ],
)
def test_an_interface_that_cannot_be_right_is_refused(fields, reason):
    with pytest.raises(BufferError, match=reason):
        view(offering(**{"shape": (4,), "typestr": "|u1", "data": b"abcd"} | fields))
