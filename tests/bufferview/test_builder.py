import math
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from underlay_bufferview import BufferBuilder, pack_bits, view

from .arrays import FLOAT8, REAL, numpy_type, random_values, same


def built(dtype, values):
    builder = BufferBuilder(dtype)
    assert builder.write_elements(iter(values)) == len(values)
    return builder.finish()


@pytest.mark.parametrize("name", [*REAL, "complex64", "complex128"])
def test_every_value_of_a_type_is_written_exactly(name):
    values = random_values(np.random.default_rng(0), name, 2000).tolist()
    v = built(name, values)
    assert v.dtype == name and same(v.tolist(), values)


@pytest.mark.parametrize("name", ["bfloat16", *FLOAT8[:-1]])
def test_small_floats_round_to_nearest_even(name):
    dtype = numpy_type(name)
    with np.errstate(invalid="ignore"):
        every = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype).astype("f8")
    ladder = np.unique(every[np.isfinite(every)])
    between = np.concatenate([ladder[:-1] + np.diff(ladder) * f for f in (0.25, 0.5, 0.75)])[::5]
    assert same(built(name, between.tolist()).tolist(), between.astype(dtype).tolist())


def test_bfloat16_is_rounded_once():
    assert built("bfloat16", [257 + 2**-30]).tolist() == [258]


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("decimal128(5, 2)", [Decimal("-999.99"), 3]),
        ("fixed_size_binary[2]", [b"a\0"]),
        ("interval_months", [-3]),
        ("interval_month_day_nano", [(1, 2, 2**60)]),
        ("complex32", [1 - 2j]),
    ],
)
def test_the_other_types_are_written(dtype, values):
    assert built(dtype, values).tolist() == values


@pytest.mark.parametrize(
    ("dtype", "good", "bad"),
    [
        ("uint8", 1, 256), ("uint8", 1, -1), ("int32", 1, 1.5), ("float32", 1, 1e39),
        ("float16", 1, 1e5), ("bfloat16", 1, 3.4e38), ("float32", 1, "1"), ("complex64", 1, "1"),
        ("float8_e4m3fn", 1, 465), ("float8_e4m3fn", 1, math.inf), ("float8_e8m0fnu", 1, -1),
        ("float8_e8m0fnu", 1, 0), ("bool", 1, None), ("bit", 1, "no"),
        ("decimal128(5, 2)", 1, Decimal("0.001")), ("decimal128(5, 2)", 1, 1000),
        ("decimal128(5, 2)", 1, Decimal("nan")), ("fixed_size_binary[2]", b"ab", b"a"),
    ],
)  # fmt: skip
def test_a_value_that_does_not_fit_is_named_and_nothing_is_added(dtype, good, bad):
    builder = BufferBuilder(dtype)
    with pytest.raises(ValueError, match=r"cannot hold .* at position 1"):
        builder.write_elements([good, bad])
    assert builder.size_bytes == 0


@given(st.lists(st.lists(st.booleans(), max_size=20), max_size=6))
def test_bits_are_packed_across_writes(pieces):
    builder = BufferBuilder("bit")
    for index, piece in enumerate(pieces):
        builder.write(pack_bits(piece)) if index % 2 else builder.write_elements(piece)
    assert builder.finish().tolist() == [value for piece in pieces for value in piece]


def test_write_takes_bytes_or_its_own_type_in_any_layout():
    builder = BufferBuilder("int16")
    assert builder.write(np.array([1, 2, 3], ">i2")[::-2]) == 4
    assert builder.write(np.int16(5).tobytes()) == 2
    builder.write_fill(255, 100_000)
    with pytest.raises(TypeError, match="write_elements"):
        builder.write(np.ones(2, "f2"))
    assert builder.finish().tolist() == [3, 1, 5] + [-1] * 50_000


def test_reserved_room_is_used_and_finish_copies_nothing():
    builder = BufferBuilder("uint8")
    builder.reserve_bytes(1000)
    address = view(builder).address
    builder.write(bytes(1000))
    assert (builder.size_bytes, builder.capacity_bytes) == (1000, 1000)
    done = builder.finish()
    builder.write(b"new")
    assert (done.address, done.readonly, done.stats().max) == (address, False, 0)
    assert bytes(builder.finish()) == b"new"


def test_it_cannot_grow_or_finish_while_exported():
    builder = BufferBuilder("uint8")
    builder.write(b"a")
    with memoryview(builder) as exported:
        exported[0] = 7
        for use in (
            lambda: builder.write(exported),
            lambda: builder.write_fill(0, 1),
            lambda: builder.write_elements([1]),
            lambda: builder.reserve_bytes(1000),
            builder.finish,
        ):
            with pytest.raises(BufferError, match="exported"):
                use()
    assert builder.finish().tolist() == [7]


def test_a_mistake_loses_nothing():
    builder = BufferBuilder("int16")
    builder.write(b"\0")
    for mistake, error in [
        (builder.finish, ValueError),
        (lambda: builder.write_elements([1]), ValueError),
        (lambda: builder.write(np.ones(1, "i2")), ValueError),
        (lambda: builder.write_fill(256, 1), ValueError),
        (lambda: builder.write_fill(0, -1), ValueError),
        (lambda: builder.reserve_bytes(2**63 - 1), ValueError),
        (lambda: builder.reserve_bytes(2**60), MemoryError),
    ]:
        with pytest.raises(error):
            mistake()
    builder.write(b"\0")
    assert builder.finish().tolist() == [0]
