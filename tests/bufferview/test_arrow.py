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
from underlay_bufferview import pack_bits, summarize, view

from .arrays import STANDARD, arrays, same


def extension(storage, name):
    """By its name alone, since older releases of pyarrow lack the type."""
    field = pa.field("", storage.type, metadata={"ARROW:extension:name": name})
    return na.c_array_from_buffers(field, len(storage), storage.buffers())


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


@pytest.mark.parametrize("order", list(itertools.permutations([1, 2, 3, 4])), ids=str)
def test_a_permuted_tensor_is_shared_only_if_pyarrow_reads_it_rightly(order):
    a = np.arange(240).reshape(2, 2, 3, 4, 5).transpose(0, *order)
    out = view(a).arrow(copy=None)
    assert np.array_equal(out.to_numpy_ndarray(), a) and np.array_equal(out[1].to_numpy(), a[1])
    assert view(out).tolist() == a.tolist()
    if order in [(1, 2, 3, 4), (1, 2, 4, 3), (1, 3, 2, 4), (1, 4, 3, 2)]:
        assert view(view(a).arrow()).address == a.ctypes.data
    else:
        with pytest.raises(BufferError, match="pyarrow would read other values"):
            view(a).arrow()


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_a_permuted_tensor_comes_in_as_the_format_defines_it(order):
    # Logical axis i is stored axis permutation[i].
    storage = pa.FixedSizeListArray.from_arrays(pa.array(range(24)), 24)
    kind = pa.fixed_shape_tensor(pa.int64(), [2, 3, 4], permutation=order)
    v = view(pa.ExtensionArray.from_storage(kind, storage))
    assert v[0].tolist() == np.arange(24).reshape(2, 3, 4).transpose(order).tolist()


@pytest.mark.parametrize(
    "rows", [[1, 2, 3], [True, False, True], [[1, 2], [3, 4], [5, 6]]], ids=str
)
def test_several_chunks_are_joined_only_if_a_copy_is_allowed(rows):
    array = pa.array(rows, pa.list_(pa.int8(), 2) if isinstance(rows[0], list) else None)
    column = pa.chunked_array([array[:1], array[:0], array[1:]])
    assert view(column, copy=None).tolist() == view(column, copy=True).tolist() == rows
    assert summarize(column) == summarize(array)
    assert (
        view(column[1:]).address == view(column[1:], copy=None).address == view(array[1:]).address
    )
    assert view(array, copy=True).address != view(array).address
    for refuses in (view, lambda x: summarize(x, copy=False)):
        with pytest.raises(BufferError, match="2 chunks; pass copy=None"):
            refuses(column)


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "I;16", "F"])
def test_an_image_has_the_shape_and_values_that_numpy_gives_it(mode):
    image = pytest.importorskip("PIL.Image").new("L", (3, 2), 200).convert(mode)
    v, wanted = view(image), np.asarray(image)
    assert (v.dtype, v.tolist(), v.readonly) == (wanted.dtype.name, wanted.tolist(), True)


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
    assert same(view(extension(pa.array([0, 2], pa.int8()), "arrow.bool8")).tolist(), [False, True])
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
        (extension(pa.array([bytes(16)], pa.binary(16)), "arrow.uuid"), "storage"),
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
