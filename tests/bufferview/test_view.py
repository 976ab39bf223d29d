"""Facts, elements and lifetime."""

import array
import ctypes
import gc
import pickle
import sys
import weakref

import nanoarrow as na
import numpy as np
import pytest
from hypothesis import given

from underlay_bufferview import BufferView, CBufferView, view

from .arrays import FLOAT8, REAL, STANDARD, arrays, numpy_type, same


@given(arrays(STANDARD + REAL, most=200))
def test_facts_and_values_are_numpys(a):
    v = view(a)
    assert (v.shape, v.ndim, v.dtype, v.device) == (a.shape, a.ndim, a.dtype.name, "cpu")
    assert (v.address, v.readonly) == (a.ctypes.data, not a.flags.writeable)
    assert (v.itemsize, v.element_size_bits) == (a.itemsize, 8 * a.itemsize)
    assert (v.nbytes, v.size_bytes, v.n_elements) == (a.nbytes, a.nbytes, a.size)
    assert v.contiguous == a.flags.c_contiguous
    assert all(
        n < 2 or s == t or not a.size for n, s, t in zip(a.shape, v.strides, a.strides, strict=True)
    )
    assert same(v.tolist(), a.tolist())
    flat = a.ravel().tolist()
    assert same(list(v.elements()), flat)
    assert same([v.element(i) for i in range(-a.size, a.size)], flat * 2)
    if a.ndim:
        assert len(v) == len(a)
        assert same([row if a.ndim == 1 else row.tolist() for row in v], a.tolist())


@pytest.mark.parametrize("name", ["float16", "bfloat16", *FLOAT8])
def test_every_bit_pattern_of_a_small_float_decodes(name):
    dtype = numpy_type(name)
    a = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype)
    assert same(view(a).tolist(), a.tolist())


@pytest.mark.parametrize("dtype", [*STANDARD[:-2], "S3"])
def test_types_have_nanoarrows_names(dtype):
    v, theirs = view(np.zeros(3, dtype)), na.c_buffer(np.zeros(3, dtype))
    for fact in ("data_type", "data_type_id", "element_size_bits", "size_bytes"):
        assert getattr(v, fact) == getattr(theirs, fact)


@pytest.mark.parametrize("name", ["bfloat16", "complex64", "float8_e5m2"])
def test_a_type_that_arrow_lacks_has_no_arrow_name(name):
    v = view(np.zeros(1, numpy_type(name)))
    assert (v.data_type, v.data_type_id) == (None, None)


def test_elements_takes_a_range_and_checks_it():
    v = view(np.arange(6).reshape(2, 3).T)
    assert list(v.elements(1, 3)) == [3, 1, 4]
    assert list(v.elements(6)) == []
    assert list(view(np.arange(300)).elements(np.uint8(255), 2)) == [255, 256]
    for offset, length in [(-1, 1), (7, None), (2, 5), (0, -1), (2**70, 1), (1, 2**63 - 1)]:
        with pytest.raises(IndexError):
            v.elements(offset, length)
    with pytest.raises(IndexError):
        v.element(6)


def test_a_0d_view_has_one_value_and_no_length():
    v = view(np.array(2.5))
    assert v[()] == v.tolist() == v.element(0) == 2.5
    for use in (len, iter):
        with pytest.raises(TypeError, match="0-d"):
            use(v)


def test_repr_is_short():
    text = "<BufferView uint8[1000000] cpu read-only: 0, 0, 0, 0, 0, 0, ...>"
    assert repr(view(bytes(10**6))) == text
    assert repr(view(np.zeros((0, 2)))) == "<BufferView float64[0, 2] cpu>"
    assert len(repr(view(np.zeros(9, "S999")))) < 300


def test_the_class_has_its_alias_and_cannot_be_made_unsafe():
    assert CBufferView is BufferView
    with pytest.raises(TypeError, match=r"view\(x\)"):
        BufferView(b"")
    assert BufferView.__new__(BufferView).tolist() == []
    with pytest.raises(TypeError):
        pickle.dumps(view(b"a"))


def test_a_slice_keeps_its_owner_alive_and_no_longer():
    owner = array.array("i", range(9))
    alive, part = weakref.ref(owner), view(owner)[1:][::2]
    del owner
    assert alive() is not None and part.tolist() == [1, 3, 5, 7]
    del part
    assert alive() is None


def test_an_owner_cannot_be_resized_under_a_view():
    data = bytearray(4)
    v = view(data)[1:]
    with pytest.raises(BufferError):
        data.extend(bytes(100))
    del v
    data.extend(bytes(100))


def test_an_owner_that_holds_its_own_view_is_collected():
    class Holder(bytearray):
        pass

    holder = Holder(4)
    holder.view, alive = view(holder)[1:], weakref.ref(holder)
    del holder
    gc.collect()
    assert alive() is None


def test_a_view_of_a_memoryview_outlives_its_release_and_can_be_collected():
    data = bytearray(b"ab")
    with memoryview(data) as source:
        cycle = [source, view(source)]
    with pytest.raises(BufferError):
        data.clear()
    cycle += [cycle, view(memoryview(data))]
    assert cycle[1].tolist() == [97, 98]
    del cycle
    gc.collect()
    data.clear()


def test_a_refusal_leaks_no_reference():
    source = (ctypes.c_longdouble * 2)()
    before = sys.getrefcount(source)
    with pytest.raises(BufferError):
        view(source)
    assert sys.getrefcount(source) == before


def test_from_address_types_the_bytes_and_holds_the_owner():
    owner = array.array("h", [1, 2, 3])
    alive, address = weakref.ref(owner), owner.buffer_info()[0]
    v = BufferView.from_address(address, 6, "int16", owner=owner, readonly=True)
    del owner
    assert alive() and (v.tolist(), v.address, v.readonly) == ([1, 2, 3], address, True)
    assert BufferView.from_address(0, 0, owner=None).tolist() == []
    with pytest.raises(ValueError, match="whole number"):
        BufferView.from_address(address, 5, "int16", owner=v)


@pytest.mark.parametrize(
    ("address", "nbytes"), [(0, 1), (-8, 1), (8, -1), (8, 2**63), (2**64 - 4, 8), (2**64, 1)]
)
def test_from_address_refuses_what_cannot_be_memory(address, nbytes):
    with pytest.raises(BufferError):
        BufferView.from_address(address, nbytes, owner=None)


@pytest.mark.parametrize(("source", "advice"), [("a", "encode"), ([1], "array"), (None, "array")])
def test_what_has_no_memory_is_refused_with_advice(source, advice):
    with pytest.raises(TypeError, match=advice):
        view(source)


def test_the_cache_key_is_type_shape_and_contents_whatever_the_layout():
    a = np.arange(6, dtype="i2").reshape(2, 3)
    key = view(a).__cache_key__()
    assert key == ("int16", (2, 3), a.tobytes())
    assert (
        view(np.asfortranarray(a)).__cache_key__() == view(a.astype(">i2")).__cache_key__() == key
    )
    ones, mixed = view(b"\xff").cast("bit"), view(b"\x0e").cast("bit")
    assert ones[:3].__cache_key__() == mixed[1:4].__cache_key__() != mixed[:3].__cache_key__()
