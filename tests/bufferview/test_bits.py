import ctypes
import mmap
import platform
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from underlay_bufferview import _core, pack_bits, view

from .arrays import REAL, arrays, numpy_type


def test_avx2_is_chosen_where_the_cpu_has_it():
    info = Path("/proc/cpuinfo")
    if platform.machine() == "x86_64" and info.exists() and " avx2 " in info.read_text():
        assert _core.kernel_variants() == ["portable", "avx2"]
    assert _core.kernel_variants()[0] == "portable"


@given(st.integers(0, 300), st.data())
def test_unpacking_is_numpys_at_any_offset(variant, size, data):
    raw = np.random.default_rng(size).integers(0, 256, size, np.uint8)
    offset = data.draw(st.integers(0, 8 * size))
    length = 8 * size - offset - data.draw(st.integers(0, 8 * size - offset))
    expected = np.unpackbits(raw, bitorder="little")[offset : offset + length].tolist()
    assert view(raw).unpack_bits(offset, length).cast("uint8").tolist() == expected
    assert view(raw).cast("bit")[offset:].unpack_bits(0, length).tolist() == expected
    skip = data.draw(st.integers(0, 70))
    dest = bytearray([7] * (skip + length + 3))
    assert view(raw).unpack_bits_into(dest, offset, length, skip) == length
    assert list(dest) == [7] * skip + expected + [7] * 3


@given(arrays(["bool", "uint8", "int8"]))
def test_packing_is_numpys_for_any_layout(variant, a):
    bits = pack_bits(a)
    assert (bits.dtype, bits.shape, bits.element_size_bits) == ("bit", a.shape, 1)
    assert bytes(bits.cast("uint8")) == np.packbits(a.ravel(), bitorder="little").tobytes()
    assert bits.unpack_bits().tolist() == (a != 0).ravel().tolist()


def test_every_nonzero_byte_packs_as_true(variant):
    assert pack_bits(bytes(range(256)) * 2).tolist() == [False, *[True] * 255] * 2


def test_a_list_is_packed_by_value_and_other_things_are_refused():
    assert pack_bits([0, 2, 0.0, True, np.True_]).tolist() == [False, True, False, True, True]
    for wrong in ([None], ["False"], [[0]], np.zeros(2)):
        with pytest.raises(TypeError):
            pack_bits(wrong)


def test_a_bit_view_counts_in_bits():
    v = view(bytes([0b10100000, 0b1])).cast("bit")[5:9]
    assert (len(v), v.bit_offset, v.nbytes, v.strides) == (4, 5, 2, (1,))
    assert (v.data_type, v.data_type_id, v.format) == ("bool", 2, None)
    assert (list(v), v[-1], v[::-2].unpack_bits().tolist()) == ([1, 0, 1, 1], True, [1, 0])
    with pytest.raises(BufferError, match="edge of a byte"):
        v.cast("uint8")
    with pytest.raises(BufferError, match="unpack_bits"):
        memoryview(v)


@pytest.mark.parametrize(("offset", "length"), [(-1, 1), (17, None), (9, 8), (0, -1), (1, 2**63)])
def test_bits_out_of_range_raise(offset, length):
    with pytest.raises(IndexError):
        view(b"ab").unpack_bits(offset, length)


def test_a_wrong_destination_or_source_is_refused():
    for dest, error in [
        (bytearray(15), IndexError),
        (bytes(16), BufferError),
        (np.zeros(16), TypeError),
    ]:
        with pytest.raises(error):
            view(b"ab").unpack_bits_into(dest)
    with pytest.raises(TypeError, match="bits and bytes"):
        view(np.zeros(1)).unpack_bits()


def test_unpacking_in_place_reads_before_it_writes(variant):
    data = bytearray([0xA5] * 100 + [0] * 700)
    view(data)[:100].unpack_bits_into(data)
    assert list(data) == [1, 0, 1, 0, 0, 1, 0, 1] * 100


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_no_kernel_touches_a_byte_beyond_either_end(variant):
    page = mmap.PAGESIZE
    whole, libc = view(mmap.mmap(-1, 3 * page)), ctypes.CDLL(None)
    for fence in (0, 2 * page):
        assert libc.mprotect(ctypes.c_void_p(whole.address + fence), page, 0) == 0
    inside = whole[page : 2 * page]
    for size in range(1, 300):
        for v in (inside[:size], inside[-size:]):
            assert v.unpack_bits(size % 8).stats().zeros == 8 * size - size % 8
            assert pack_bits(v).stats().zeros == size
            assert view(bytes(40)).unpack_bits_into(v, 0, size) == size
        for name in REAL[:14]:
            v = inside[-size * numpy_type(name).itemsize :].cast(name)
            assert v.stats().zeros == v[::-1].copy().stats().zeros == size
