import gc
import itertools
import weakref
from decimal import Decimal

import nanoarrow as na
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import run_code
from underlay_bufferview import pack_bits, view

from .arrays import STANDARD, arrays, same


@given(arrays(STANDARD[:-2], most=100))
def test_any_array_goes_to_a_valid_arrow_array_and_back(a):
    if a.ndim:
        out = view(a).arrow(copy=None)
        out.validate(full=True)
        assert view(out).shape == a.shape and same(view(out).tolist(), a.tolist())


@given(st.lists(st.booleans(), max_size=40), st.integers(0, 20))
def test_sliced_bools_keep_their_bit_offset_both_ways(values, start):
    source = pa.array(values, pa.bool_())[start:]
    v = view(source)
    assert (v.dtype, v.tolist(), v.readonly) == ("bit", values[start:], True)
    assert v.arrow().equals(source) and v[1:].arrow().equals(source[1:])


def test_offsets_count_at_every_level_of_nested_lists():
    inner = pa.FixedSizeListArray.from_arrays(pa.array(range(27))[1:], 2)[1:]
    source = pa.FixedSizeListArray.from_arrays(inner, 3)[1:3]
    assert view(source).shape == (2, 3, 2) and view(source).tolist() == source.to_pylist()


@pytest.mark.parametrize("order", list(itertools.permutations([1, 2, 3])), ids=str)
def test_a_permuted_tensor_is_shared_both_ways(order):
    a = np.arange(120).reshape(5, 2, 3, 4).transpose(0, *order)
    out = view(a).arrow()
    # The format's definition: logical axis i is stored axis permutation[i].
    assert out.type.shape == [2, 3, 4]
    assert (out.type.permutation or [0, 1, 2]) == [axis - 1 for axis in order]
    assert view(out).address == a.ctypes.data and view(out).tolist() == a.tolist()


def test_a_requested_nesting_is_met_without_a_copy():
    v = view(np.arange(12.0).reshape(2, 2, 3))
    for wanted in (pa.list_(pa.list_(pa.float64(), 3), 2), pa.list_(pa.float64(), 6)):
        out = pa.array(v, type=wanted)
        assert out.type == wanted and view(out).address == v.address
    assert na.c_array(v[0, 0], na.float32()).schema.format == "g"  # any other is for the consumer


def test_only_nulls_that_the_slice_reaches_are_refused():
    values = pa.array([None, 1, 2, 3, 4, None])
    lists = pa.FixedSizeListArray.from_arrays(values, 2)
    assert view(values[1:5]).tolist() == [1, 2, 3, 4] and view(lists[1:2]).tolist() == [[2, 3]]
    for source in (values[1:], lists[1:], pa.array([[1], None], pa.list_(pa.int8(), 1))):
        with pytest.raises(BufferError, match=r"nulls \(1 of them\).*fill_null"):
            view(source)


@pytest.mark.parametrize(
    ("kind", "values", "name", "data_type"),
    [
        (pa.binary(3), [b"ab\0", b"def"], "fixed_size_binary[3]", "binary"),
        (
            pa.decimal128(38, 2),
            [Decimal("9" * 36 + ".99"), Decimal("-1.50")],
            "decimal128(38, 2)",
            "decimal128",
        ),
        (
            pa.decimal256(76, 3),
            [Decimal("-" + "9" * 76 + "e-3")],
            "decimal256(76, 3)",
            "decimal256",
        ),
        (pa.month_day_nano_interval(), [(1, -2, 2**40)], *["interval_month_day_nano"] * 2),
    ],
)
def test_arrows_own_types_keep_their_values(kind, values, name, data_type):
    source = pa.array(values, kind)
    v, theirs = view(source), na.c_array(source).view().buffer(1)
    assert (v.dtype, v.tolist(), v.data_type) == (name, values, data_type)
    assert (v.data_type, v.data_type_id) == (theirs.data_type, theirs.data_type_id)
    assert v.arrow().equals(source) and v.cast("uint8").cast(name).tolist() == values
    assert v[::-1].arrow(copy=None).equals(source[::-1])
    with pytest.raises(BufferError, match="DLPack has no"):
        v.__dlpack__(copy=True)


@pytest.mark.parametrize(
    ("kind", "values"),
    [(na.interval_months(), [1, 2, 3, 4]), (na.interval_day_time(), [(1, 2), (3, 4)])],
)
def test_the_intervals_that_pyarrow_cannot_read_work_through_nanoarrow(kind, values):
    v = view(na.c_array_from_buffers(kind, len(values), [None, np.arange(1, 5, dtype="i4")]))
    assert v.tolist() == v.numpy().tolist() == view(na.c_array(v)).tolist() == values
    assert na.c_array(v).schema.format == na.c_schema(kind).format
    assert v.data_type_id == kind.type.value


def test_one_chunk_bool8_and_nanoarrows_buffers_come_in():
    assert view(pa.table({"a": [1, 2]})["a"]).tolist() == [1, 2]
    assert view(pa.chunked_array([], pa.int8())).shape == (0,)
    assert view(na.Array([1, 2], na.int8())).tolist() == [1, 2]
    assert same(view(pa.array([0, 2], pa.int8()).cast(pa.bool8())).tolist(), [False, True])
    assert view(na.c_buffer([True, False], na.bool_()))[:2].tolist() == [True, False]


@pytest.mark.parametrize(
    ("source", "way_out"),
    [
        (pa.array(["a"]), "fixed-size type"),
        (pa.nulls(2), "fixed-size type"),
        (pa.array([[1]]), "fixed-size list"),
        (pa.array([{"a": 1}]), "one field"),
        (pa.array([1], pa.timestamp("s")), "int64"),
        (pa.array([5, 5]).dictionary_encode(), "dictionary_decode"),
        (pa.array([bytes(16)], pa.uuid()), "storage"),
        (pa.chunked_array([[1], [2]]), "combine_chunks"),
        (na.Array(pa.chunked_array([[1], [2]])), "2 chunks"),
        (pa.table({"a": [1]}), r"x\['name'\]"),
    ],
    ids=lambda x: type(x).__name__,
)
def test_what_is_not_one_plain_buffer_is_refused_by_name(source, way_out):
    with pytest.raises(BufferError, match=way_out):
        view(source)


def test_a_list_longer_than_its_values_is_refused():
    child = na.c_array([1, 2, 3], na.int8())
    kind = na.fixed_size_list(na.int8(), 2)
    with pytest.raises(BufferError, match="malformed"):
        view(na.c_array_from_buffers(kind, 2, [None], children=[child], validation_level="none"))


def test_packed_bits_of_any_shape_go_to_arrow():
    a = np.eye(3, dtype=bool)
    assert pack_bits(a)[1:].arrow().to_pylist() == a[1:].tolist()


def test_an_arrow_array_keeps_the_owner_alive_and_no_longer():
    owner = np.ones((2, 2))
    alive, out = weakref.ref(owner), view(owner).arrow()
    del owner
    gc.collect()
    assert alive() is not None and out.to_pylist() == [[1, 1], [1, 1]]
    del out
    assert alive() is None


def test_arrows_threads_and_the_exit_can_release_a_view():
    code = """
        import pyarrow as pa
        from underlay_bufferview import view

        for _ in range(20):
            table = pa.table({"a": view(bytearray(1000)).arrow()})
            assert table.group_by("a").aggregate([]).num_rows == 1
        capsules = view(bytearray(8)).__arrow_c_array__()
    """
    assert run_code(code).stderr == ""
