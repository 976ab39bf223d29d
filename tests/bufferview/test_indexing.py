import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from underlay_bufferview import BufferView, pack_bits, view

from .arrays import arrays, numpy_type, same, slices


@st.composite
def keys(draw, shape):
    items = [draw(slices(n) | st.integers(-n, n - 1) if n else slices(n)) for n in shape]
    start = draw(st.integers(0, len(items)))
    if draw(st.booleans()):
        items[start : draw(st.integers(start, len(items)))] = [...]
    elif draw(st.booleans()):
        del items[start:]
    if draw(st.booleans()):
        items.insert(draw(st.integers(0, len(items))), None)
    return items[0] if len(items) == 1 else tuple(items)


@settings(max_examples=300)
@given(arrays(most=150), st.data())
def test_indexing_is_numpys(a, data):
    v = view(a)
    for _ in range(2):
        key = data.draw(keys(a.shape))
        a, v = a[key], v[key]
        if not isinstance(a, np.ndarray):
            assert same(v, a.item())
            return
        assert v.shape == a.shape and same(v.tolist(), a.tolist())
        assert not a.size or v.address == a.ctypes.data


@given(arrays(["bool"], most=150), st.data())
def test_bits_are_indexed_as_bools_are(a, data):
    key = data.draw(keys(a.shape))
    part = pack_bits(a)[key]
    if isinstance(part, BufferView):
        assert part.copy().tolist() == part.tolist() == part.numpy(copy=None).tolist()
        part = part.tolist()
    assert same(part, a[key].tolist())


@pytest.mark.parametrize(
    "key", [3, -4, 2**31, 2**63, -(2**80), (0, 0, 0), (..., ...), (slice(1), 9)]
)
@pytest.mark.parametrize("shape", [(3,), (3, 2)])
def test_an_index_out_of_range_raises(key, shape):
    with pytest.raises(IndexError):
        view(np.zeros(shape))[key]


@pytest.mark.parametrize("key", [True, np.True_, [0], np.array([0]), np.array(True), 1.0, "a"])
def test_an_index_that_needs_a_copy_is_refused(key):
    with pytest.raises(TypeError, match="need a copy"):
        view(b"abc")[key]


def test_numpy_integers_index_and_a_zero_step_does_not():
    assert view(b"abc")[np.int8(-1)] == ord("c")
    with pytest.raises(ValueError, match="zero"):
        view(b"abc")[::0]


def test_64_dimensions_work_and_more_are_refused():
    v = view(b"ab").reshape(*[1] * 63, 2)
    assert v[(0,) * 63].tolist() == [97, 98] and v.copy().stats().max == 98
    with pytest.raises(BufferError, match="64 dimensions"):
        v[None]


@settings(max_examples=300)
@given(arrays(["int16"], most=300), st.randoms())
def test_reshape_shares_memory_exactly_when_numpys_does(a, random):
    shape, left = [], a.size
    for _ in range(random.randint(0, 3)):
        shape.append(random.choice([n for n in range(1, left + 1) if left % n == 0] or [2]))
        left //= shape[-1]
    shape.append(left)
    if a.size:
        shape[random.randrange(len(shape))] = -1
    expected = a.reshape(shape)
    if a.size and not np.shares_memory(a, expected):
        with pytest.raises(BufferError, match=r"copy\(\)"):
            view(a).reshape(shape)
    else:
        v = view(a).reshape(*shape)
        assert (v.shape, v.address, v.tolist()) == (
            expected.shape,
            a.ctypes.data,
            expected.tolist(),
        )


@pytest.mark.parametrize("shape", [(4,), (-1, -1), (-2, -3), (-1, 4), (0, -1), (2**64, 0), ()])
def test_reshape_refuses_another_size(shape):
    with pytest.raises(ValueError, match="cannot reshape 6 elements"):
        view(bytes(6)).reshape(shape)


@pytest.mark.parametrize("shape", [(0, 2**40, 2**40), (0, 2**64)])
def test_an_empty_shape_that_overflows_is_refused(shape):
    with pytest.raises((BufferError, OverflowError)):
        view(b"").reshape(shape)


@given(arrays(most=200), st.sampled_from(["uint8", "int16", "bfloat16", "float32", "uint64"]))
def test_cast_keeps_the_bytes_as_numpys_view_does(a, name):
    if a.ndim == 0 or a.size == 0 or a.dtype.name == name:
        return
    try:
        expected = a.view(numpy_type(name))
    except ValueError:
        with pytest.raises((BufferError, ValueError)):
            view(a).cast(name)
    else:
        v = view(a).cast(name)
        assert v.address == a.ctypes.data and same(v.tolist(), expected.tolist())


def test_cast_takes_names_and_dtypes():
    v = view(np.array(1, "f4"))
    assert v.cast(np.int32).tolist() == v.cast(np.dtype("u4")).tolist() == 0x3F800000
    assert v.cast("uint8").shape == (4,) and math.prod(v.cast("bit").shape) == 32
    assert view(np.array([1], ">f4")).cast("float32").tolist() == [1.0]
    for name in ("float33", "fixed_size_binary[0]", "decimal128(39, 0)", ">f4", float):
        with pytest.raises(ValueError, match="choose from"):
            v.cast(name)
