import sys
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from underlay_bufferview import _core, pack_bits, view

from .arrays import arrays, native_bytes, random_values


@given(arrays(most=20_000))
def test_a_copy_is_contiguous_native_and_equal(variant, a):
    c = view(a).copy()
    assert (c.shape, c.dtype, c.contiguous, c.readonly) == (a.shape, a.dtype.name, True, False)
    assert c.address % 64 == 0 and c.numpy().dtype.isnative
    assert c.numpy().tobytes() == native_bytes(a)


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "c16", "V3"])
@pytest.mark.parametrize("shape", [(16, 16), (15, 17), (64, 80), (131, 77), (3, 300), (5, 33, 49)])
def test_transposes_are_right_at_the_edges_of_tiles(variant, dtype, shape):
    a = random_values(np.random.default_rng(0), dtype, np.prod(shape)).reshape(shape)
    for layout in (a.T, a[::-1].T, a.swapaxes(-1, -2)):
        assert view(layout).copy().numpy().tobytes() == layout.tobytes()


@given(arrays(), st.sampled_from("CF"), st.sampled_from([1, 2, -1]), st.sampled_from("<>"))
def test_copy_into_fills_any_layout_and_nothing_else(variant, a, order, step, byte_order):
    whole = np.zeros([abs(step) * n for n in a.shape], a.dtype.newbyteorder(byte_order), order)
    dest = whole[(*[slice(None, None, step)] * a.ndim, ...)]
    assert view(a).copy_into(dest) == a.nbytes
    assert native_bytes(dest) == native_bytes(a)
    dest[...] = 0
    assert not whole.tobytes().strip(b"\0")


def test_copy_into_fills_the_start_of_a_flat_buffer():
    a, raw, typed = np.arange(6, dtype=">i2").reshape(2, 3).T, bytearray(14), np.zeros(7, "i2")
    assert view(a).copy_into(raw) == view(a).copy_into(typed) == 12
    assert np.frombuffer(raw, "i2").tolist() == typed.tolist() == [0, 3, 1, 4, 2, 5, 0]
    assert pack_bits([1, 0, 1, 1])[1:].copy_into(raw) == 1 and raw[0] == 0b110


def test_copy_into_allows_overlap():
    a = np.arange(100)
    view(a)[::-1].copy_into(a)
    assert a.tolist() == list(range(99, -1, -1))
    view(a)[:-1].copy_into(a[1:])
    assert a.tolist() == [99, *range(99, 0, -1)]


@pytest.mark.parametrize(
    ("dest", "error", "reason"),
    [
        (bytes(24), BufferError, "read-only"),
        (bytearray(23), ValueError, "at least 24 bytes"),
        (np.zeros((3, 2), "f4"), ValueError, r"shape \(2, 3\)"),
        (np.zeros((2, 3), "i4"), TypeError, "float32 into int32"),
        (
            np.lib.stride_tricks.as_strided(np.zeros(3, "f4"), (2, 3), (0, 4)),
            BufferError,
            "broadcast",
        ),
        (pack_bits([0] * 200), BufferError, "packed bits"),
    ],
)
def test_a_wrong_destination_is_refused_and_untouched(dest, error, reason):
    with pytest.raises(error, match=reason):
        view(np.ones((2, 3), "f4")).copy_into(dest)
    assert view(dest).stats().max == 0


def test_a_copy_too_large_for_memory_raises():
    with pytest.raises(MemoryError):
        view(np.broadcast_to(np.uint8(0), (2**30, 2**30))).copy()


@pytest.mark.parametrize(
    "work", [_core.BufferView.copy, _core.BufferView.stats, pack_bits, _core.BufferView.unpack_bits]
)
def test_large_calls_release_the_gil(work):
    v, go, ran = view(bytes(1 << 20)), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that the other thread runs only if this one lets go
    try:
        other.start()
        go.set()
        assert any(work(v) is not None and ran for _ in range(20_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()
