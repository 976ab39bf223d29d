import ctypes
import hashlib
import io

import numpy as np
import pytest
from hypothesis import given

from underlay_bufferview import view

from .arrays import arrays, same


@given(arrays(most=100))
def test_a_memoryview_carries_any_layout_in_and_out(a):
    out = memoryview(view(memoryview(a)))
    assert (out.shape, out.readonly, out.tobytes()) == (a.shape, not a.flags.writeable, a.tobytes())
    assert same(view(out).tolist(), a.tolist())


def test_ctypes_arrays_and_scalars_come_in():
    assert view((ctypes.c_long * 2 * 2)((1, 2), (3, 4))).tolist() == [[1, 2], [3, 4]]
    assert view((ctypes.c_int16.__ctype_be__ * 2)(1, 258)).tolist() == [1, 258]
    assert view(ctypes.c_double(2.5)).tolist() == 2.5
    assert view(ctypes.create_string_buffer(b"a")).tolist() == [b"a", b"\0"]


class Pair(ctypes.Structure):
    _fields_ = ("a", ctypes.c_int), ("b", ctypes.c_float)


class Either(ctypes.Union):
    _fields_ = Pair._fields_


@pytest.mark.parametrize("kind", [Pair, Either, ctypes.py_object, ctypes.c_wchar, ctypes.c_char_p])
def test_a_format_that_is_no_number_is_refused(kind):
    with pytest.raises(BufferError, match="not supported"):
        view((kind * 2)())


def test_a_consumer_of_plain_bytes_gets_only_contiguous_ones():
    a = np.arange(6, dtype="u2").reshape(2, 3)
    assert hashlib.sha1(view(a).cast("bfloat16")).digest() == hashlib.sha1(a).digest()
    with pytest.raises(BufferError, match="not contiguous"):
        hashlib.sha1(view(a.T))


def test_a_writer_gets_only_writable_memory():
    data = bytearray(2)
    assert io.BytesIO(b"ab").readinto(view(data)) == 2 and data == b"ab"
    with pytest.raises(TypeError):
        io.BytesIO(b"ab").readinto(view(b"cd"))
