import array
import ctypes
import gc
import weakref

import numpy as np
import pytest

from underlay_bufferview import (
    flat_mv,
    from_mv,
    init_c_struct_t,
    init_c_var,
    mv_address,
    to_char_p_p,
    to_mv,
)


def test_from_mv_is_sized_by_bytes_shares_and_holds():
    owner = array.array("i", [1, 2, 3, 4])
    alive = weakref.ref(owner)
    assert len(from_mv(memoryview(owner))) == 16
    ints = from_mv(memoryview(owner), ctypes.c_int)
    ints[0] = 9
    assert owner[0] == 9
    del owner
    gc.collect()
    assert alive() is not None and list(ints) == [9, 2, 3, 4]
    assert len(from_mv(memoryview(bytearray()))) == 0


def test_from_mv_refuses_what_it_would_get_wrong():
    with pytest.raises(BufferError, match="read-only"):
        from_mv(memoryview(b"a"))
    with pytest.raises(ValueError, match="whole number"):
        from_mv(memoryview(bytearray(3)), ctypes.c_int16)
    with pytest.raises(BufferError, match="contiguous"):
        from_mv(memoryview(bytearray(4))[::2])


def test_mv_address_takes_read_only_empty_strided_and_structured_buffers():
    a = np.zeros(4, "u1,f4")
    a.flags.writeable = False
    assert mv_address(memoryview(a)) == mv_address(memoryview(a)[:0]) == a.ctypes.data
    assert mv_address(memoryview(a)[::-1]) == a.ctypes.data + 15


def test_to_mv_writes_through():
    data = bytearray(3)
    to_mv(mv_address(data) + 1, 2)[:] = b"ab"
    assert data == b"\0ab" and len(to_mv(0, 0)) == 0
    with pytest.raises(BufferError):
        to_mv(0, 1)


@pytest.mark.parametrize("shape", [(), (2, 3), (0,), (2, 0, 3)])
@pytest.mark.parametrize("dtype", [">f4", "u1,i2"])
def test_flat_mv_gives_the_bytes_of_any_shape(shape, dtype):
    a = np.ones(shape, dtype)
    flat = flat_mv(memoryview(a))
    assert (flat.format, flat.shape, flat.readonly, bytes(flat)) == (
        "B",
        (a.nbytes,),
        False,
        a.tobytes(),
    )


def test_to_char_p_p_keeps_its_strings():
    pointers = to_char_p_p([b"a" * 100, b""], ctypes.c_ubyte)
    gc.collect()
    assert [ctypes.string_at(pointer) for pointer in pointers] == [b"a" * 100, b""]
    assert pointers[0][0] == 97 and len(to_char_p_p([])) == 0
    for wrong in (["text"], b"one string"):
        with pytest.raises(TypeError, match="list of bytes"):
            to_char_p_p(wrong)


def test_struct_types_are_packed_and_cached():
    fields = ("tag", ctypes.c_uint8), ("size", ctypes.c_uint64)
    kind = init_c_struct_t(fields)
    assert (ctypes.sizeof(kind), kind.size.offset) == (9, 1)
    assert init_c_struct_t([list(field) for field in fields]) is kind


def test_init_c_var_returns_the_variable_whatever_fill_returns():
    var = ctypes.c_int()
    assert init_c_var(var, lambda out: setattr(out, "value", 3)) is var and var.value == 3
