import sys

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given

from underlay_bufferview import pack_bits, view
from underlay_bufferview._libraries.numpy import _numpy_type

from .arrays import REAL, STANDARD, arrays, numpy_type, same


@given(arrays(STANDARD + REAL, most=100))
def test_any_array_comes_back_as_it_was(a):
    for back in (view(a).numpy(), np.asarray(view(a))):
        assert (back.dtype, back.shape, back.tobytes()) == (a.dtype, a.shape, a.tobytes())
        assert back.flags.writeable == a.flags.writeable
        assert not a.size or back.ctypes.data == a.ctypes.data


def test_int64_comes_back_as_numpys_own():
    assert view(np.arange(2)).numpy().dtype.type is np.int64


def test_a_field_of_a_record_has_the_right_values():
    records = np.array([(1, 2.5), (3, 4.5)], "u1,f4")
    v = view(records["f1"])
    assert (v.strides, v.tolist(), v.numpy().tolist(), v.stats().mean) == (
        (5,),
        [2.5, 4.5],
        [2.5, 4.5],
        3.5,
    )
    assert memoryview(v).tolist() == [2.5, 4.5]


@pytest.mark.parametrize(
    ("source", "way_out"),
    [
        (np.ma.array([1, 2], mask=[0, 1]), r"filled\("),
        (np.ma.masked, r"filled\("),
        (np.array([1, None]), "astype"),
        (np.array(["a"]), "encode"),
        (np.str_("a"), "encode"),
        (np.zeros(1, "M8[s]"), "int64"),
        (np.datetime64(0, "s"), "int64"),
        (np.zeros(1, [("a", "f4"), ("b", "O")]), r"x\['a'\]"),
        (np.zeros(1, ml_dtypes.int4), "astype"),
    ],
    ids=lambda x: type(x).__name__,
)
def test_an_array_that_is_more_than_plain_numbers_is_refused_by_name(source, way_out):
    with pytest.raises(BufferError, match=way_out):
        view(source)


def test_types_of_one_size_are_never_confused():
    for _ in range(2):
        for name in REAL:
            assert view(np.zeros(1, numpy_type(name))).dtype == name
        assert view(np.zeros(1, "V2")).dtype == "fixed_size_binary[2]"


@pytest.mark.parametrize(
    "name", ["bool", "int16", "float64", "complex64", "bfloat16", "float8_e5m2"]
)
def test_a_scalar_is_a_0d_view(name):
    scalar = numpy_type(name).type(1)
    assert view(scalar).shape == () and same(view(scalar).tolist(), scalar.item())


def test_trailing_zero_bytes_survive():
    assert view(b"a\0b\0").cast("fixed_size_binary[2]").numpy().tolist() == [b"a\0", b"b\0"]
    assert view(np.array([b"ab"])).numpy().dtype == "S2"


def test_asarray_copies_only_when_asked():
    v = view(np.ones(2, ml_dtypes.bfloat16))
    assert np.array(v).ctypes.data != v.address == np.asarray(v).ctypes.data
    assert np.asarray(v, "f4").tolist() == [1, 1]
    with pytest.raises(BufferError, match=r"packed.*pass copy=True"):
        np.asarray(pack_bits([1]))
    assert pack_bits([1]).__array__(copy=True).tolist() == [True]  # as NumPy 2 calls it


def test_a_missing_ml_dtypes_is_named(monkeypatch):
    _numpy_type.cache_clear()
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(BufferError, match="pip install -U ml_dtypes"):
        view(b"ab").cast("bfloat16").numpy()
