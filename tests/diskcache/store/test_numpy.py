import gc
import os
import pathlib
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from underlay_diskcache._entry import reading

from .support import LARGE, as_stranger, entry_files, round_trip

np = pytest.importorskip("numpy")
ml_dtypes = pytest.importorskip("ml_dtypes")
arrays = pytest.importorskip("hypothesis.extra.numpy")


def assert_same(back, array):
    assert (type(back), back.dtype, back.shape) == (type(array), array.dtype, array.shape)
    if array.dtype.names:
        for name in array.dtype.names:
            assert_same(back[name], array[name])
    else:
        assert back.tobytes() == array.tobytes()


def mapped(cache):
    return (
        pathlib.Path("/proc/self/maps").read_text().count(f"{cache.directory}/underlay-v1/entries")
    )


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (5,), (2, 3)])
@pytest.mark.parametrize(
    "dtype",
    [
        bool, "i1", "u8", ">i4", "f2", "f8", np.longdouble, "c16", "S3", "U4", "V5", "M8[ns]",
        "m8[5s]", ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4,
        [("id", "i4"), ("at", "M8[D]"), ("box", "f4", (2, 2)), ("in", [("h", ml_dtypes.bfloat16)])],
        np.dtype([("a", "u1"), ("b", "f8")], align=True),
    ],
    ids=str,
)  # fmt: skip
def test_arrays_come_back_to_anyone_writable_and_aligned(cache, dtype, shape):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    array = np.ndarray(shape, dtype, bytearray(index % 3 == 0 for index in range(size)))
    for back in (round_trip(cache, array), as_stranger(cache)["value"]):
        assert_same(back, array)
        assert back.flags.writeable
        assert back.size == 0 or back.ctypes.data % 64 == 0


@given(st.data())
def test_any_views_of_one_array_come_back_equal(cache, data):
    base = np.arange(120, dtype="i2").reshape(4, 5, 6)
    indices = data.draw(st.lists(arrays.basic_indices(base.shape, allow_newaxis=True), max_size=4))
    views = [base[index].T if data.draw(st.booleans()) else base[index] for index in indices]
    for back, view in zip(round_trip(cache, views), views, strict=True):
        assert_same(back, view)


@pytest.mark.parametrize("length", [8, LARGE])
def test_views_inside_one_value_still_share_memory(cache, length):
    base = np.zeros(length, "i4")
    views = [base, base, base[::-2], base[2:4], base.view("u1")[1:]]
    whole, same, backwards, part, _ = round_trip(cache, views)
    whole[3] = 7
    assert (same is whole, backwards[-2], part[1]) == (True, 7, 7)
    assert cache.stats().size < base.nbytes + 5000


def test_a_view_of_odd_bytes_does_not_misalign_its_neighbour(cache):
    base = np.arange(8.0)
    assert round_trip(cache, [base.view("u1")[3:20], base[1:]])[1].flags.aligned


def test_a_slice_stores_the_slice(cache):
    base = np.arange(1_000_000.0).reshape(1000, 1000)
    views = [base[:2], base[:, 5], base[::100, ::100]]
    for back, view in zip(round_trip(cache, views), views, strict=True):
        assert_same(back, view)
    assert cache.stats().size < 30_000


def test_a_broadcast_array_is_not_expanded(cache):
    back = round_trip(cache, np.broadcast_to(np.arange(3), (10**9, 3)))
    assert (back.shape, back[-1].tolist(), back.flags.writeable) == ((10**9, 3), [0, 1, 2], False)


def test_scalars_come_back_to_anyone(cache):
    scalars = [
        np.float64(1.5),
        np.int8(-3),
        np.True_,
        np.datetime64("2020-01-02"),
        ml_dtypes.bfloat16(2),
    ]
    cache["value"] = scalars
    for back, scalar in zip(as_stranger(cache)["value"], scalars, strict=True):
        assert_same(back, scalar)


@pytest.mark.parametrize(
    "array",
    [
        np.array([{"a": 1}, None, "text"], dtype=object),
        np.array([(1, "x")], dtype=[("a", "i4"), ("b", "O")]),
        np.zeros(2, dtype=[(("title", "a"), "i4")]),
        np.zeros(2, dtype=np.dtype("f4", metadata={"unit": "m"})),
        np.rec.array([(1, 2.0)], names="a,b"),
        np.rec.array([(1, 2.0)], names="a,b").view(np.ndarray),
        np.ma.array([1, 2, 3], mask=[0, 1, 0], fill_value=9),
        np.ma.array([1.5]),
        np.str_("text"),
    ],
    ids=range(9),
)
def test_other_arrays_come_back_as_objects(cache, array):
    back = round_trip(cache, array)
    assert (type(back), repr(back), back.dtype.type) == (type(array), repr(array), array.dtype.type)
    assert (back.dtype, back.dtype.metadata) == (array.dtype, array.dtype.metadata)


class Measured(np.ndarray):
    pass


def test_a_subclass_keeps_its_attributes(cache):
    array = np.arange(3.0).view(Measured)
    array.unit = "m"
    back = round_trip(cache, array)
    assert_same(back, array)
    assert back.unit == "m"


def test_a_large_array_anywhere_in_a_value_is_a_private_map(cache):
    array = np.arange(LARGE // 8)
    hit = round_trip(cache, {"deep": [(array,)]})["deep"][0][0]
    content = entry_files(cache)[0].read_bytes()
    hit[:] = -1
    assert (mapped(cache), hit.ctypes.data % 64) == (1, 0)
    assert entry_files(cache)[0].read_bytes() == content
    assert_same(cache["value"]["deep"][0][0], array)
    del hit
    gc.collect()
    assert mapped(cache) == 0


def test_a_hit_outlives_its_entry_and_its_cache(cache):
    array = np.arange(LARGE // 8)
    view = round_trip(cache, array)[5:]
    cache["value"] = array + 1
    cache.clear()
    cache.close()
    gc.collect()
    assert_same(view, array[5:])


def test_hits_hold_no_descriptors_and_a_bounded_number_of_maps(cache, monkeypatch):
    monkeypatch.setattr(reading, "MAX_MAPS", len(reading._live) + 20)
    cache["large"], cache["medium"] = np.ones(LARGE, "u1"), np.ones(100_000, "u1")
    descriptors = len(os.listdir("/proc/self/fd"))
    hits = [cache[key] for key in ["medium", "large"] * 30]
    assert len(os.listdir("/proc/self/fd")) <= descriptors
    assert 0 < mapped(cache) < 30
    assert all(hit.all() and hit.flags.writeable for hit in hits)


@pytest.mark.parametrize("order", "CF")
def test_storing_and_hitting_copy_nothing(cache, order):
    array = np.ones((2000, 1000), order=order)
    round_trip(cache, array)
    tracemalloc.start()
    try:
        back = round_trip(cache, array)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < array.nbytes / 20
    assert back.strides == array.strides


def test_a_masked_array_keeps_the_attributes_that_it_was_given(cache):
    weights = np.ma.masked_equal([1, 2], 2)
    weights.unit = "kg"
    cache["weights"] = weights
    assert (cache["weights"].unit, cache["weights"].tolist()) == ("kg", [1, None])
