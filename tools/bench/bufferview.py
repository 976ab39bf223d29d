"""underlay-bufferview beside memoryview, nanoarrow, NumPy, torch, tvm-ffi and lovely-tensors."""

import math
import os
from unittest import mock

import lovely_tensors
import nanoarrow as na
import numpy as np
import torch
import tvm_ffi

from underlay_bufferview import pack_bits, view

from .harness import Row, race

RNG = np.random.default_rng(0)


def bench_view_ndarray():
    a = np.zeros((64, 64), np.float32)
    assert view(a).address == a.ctypes.data == np.asarray(na.c_buffer(a)).ctypes.data
    names = {"a": a, "view": view, "c_buffer": na.c_buffer, "memoryview": memoryview}
    ours, builtin, nano = race("view(a)", "memoryview(a)", "c_buffer(a)", namespace=names)
    yield Row("`view(ndarray)`", "`memoryview`", ours, builtin, 1)
    yield Row("`view(ndarray)`", "`nanoarrow.c_buffer`", ours, nano, 10)


def bench_view_tensor():
    t = torch.zeros(64, 64)
    assert view(t).address == np.from_dlpack(t).ctypes.data == tvm_ffi.from_dlpack(t).data_ptr()
    names = {"t": t, "view": view, "by_numpy": np.from_dlpack, "by_tvm": tvm_ffi.from_dlpack}
    ours, numpy, tvm = race("view(t)", "by_numpy(t)", "by_tvm(t)", namespace=names)
    yield Row("`view(tensor)`, viewed before", "`np.from_dlpack`", ours, numpy, 3)
    yield Row("`view(tensor)`, viewed before", "`tvm_ffi.from_dlpack`", ours, tvm, 1)

    # The first view of a storage also fixes its size.
    fresh = names["fresh"] = []

    def refill():
        fresh[:] = [torch.empty(8, 8) for _ in range(1000)]

    loops = [f"for t in fresh: {name}(t)" for name in ("view", "by_numpy", "by_tvm")]
    times = race(*loops, namespace=names, between=refill, number=1, rounds=31)
    ours, numpy, tvm = (time / 1000 for time in times)
    yield Row("`view(tensor)`, first time", "`np.from_dlpack`", ours, numpy, 3)
    yield Row("`view(tensor)`, first time", "`tvm_ffi.from_dlpack`", ours, tvm, 1 / 2)


def bench_elements():
    for dtype in ("float32", "int64"):
        a = (RNG.standard_normal(10_000) * 1e6).astype(dtype)
        v, m = view(a), memoryview(a)
        assert v[5000] == m[5000] and v.tolist() == m.tolist()
        times = race("v[5000]", "m[5000]", namespace={"v": v, "m": m})
        yield Row(f"`v[i]`, {dtype}", "`memoryview`", *times, 1)
        yield Row(f"`tolist()`, 10,000 {dtype}", "`memoryview`", *race(v.tolist, m.tolist), 1)

    a = RNG.standard_normal(10_000).astype("float16")
    v, n = view(a), na.c_array(a).view().buffer(1)
    assert v[5000] == n[5000] and v.tolist() == list(n)
    yield Row("`v[i]`, float16", "nanoarrow", *race("v[5000]", "n[5000]", namespace=locals()), 3)
    yield Row("`tolist()`, 10,000 float16", "nanoarrow", *race(v.tolist, lambda: list(n)), 3)


def bench_bits():
    bools = RNG.random(1 << 20) < 0.5
    packed, out = np.packbits(bools, bitorder="little"), np.empty(len(bools), np.uint8)
    v = view(packed)
    n = na.c_array_from_buffers(na.bool_(), len(bools), [None, packed]).view().buffer(1)
    for source in (v, n):
        out[:] = 7
        source.unpack_bits_into(out)
        assert np.array_equal(out, bools)
    ours, nano, numpy = race(
        lambda: v.unpack_bits_into(out),
        lambda: n.unpack_bits_into(out),
        lambda: np.unpackbits(packed, bitorder="little"),
    )
    yield Row("`unpack_bits_into`, 1M bits", "nanoarrow", ours, nano, 1)
    yield Row("`unpack_bits_into`, 1M bits", "`np.unpackbits`", ours, numpy, 2)

    assert bytes(pack_bits(bools).cast("uint8")) == packed.tobytes()
    times = race(lambda: pack_bits(bools), lambda: np.packbits(bools, bitorder="little"))
    yield Row("`pack_bits`, 1M bools", "`np.packbits`", *times, 2)

    # nanoarrow packs only from an iterable.
    values = bools[:100_000].tolist()
    assert bytes(pack_bits(values).cast("uint8")) == bytes(na.c_buffer(values, na.bool_()))
    times = race(lambda: pack_bits(values), lambda: na.c_buffer(values, na.bool_()))
    yield Row("`pack_bits`, a list of 100,000", "`nanoarrow.c_buffer`", *times, 1)


def _stats_race(dtype, peer, rounds):
    t = torch.randn(1 << 24, generator=torch.Generator().manual_seed(0)).to(getattr(torch, dtype))
    stats, (std, mean) = view(t).stats(), torch.std_mean(t.double(), correction=0)
    assert math.isclose(stats.mean, mean, abs_tol=1e-12) and math.isclose(stats.std, std)
    assert (stats.min, stats.max) == (t.min(), t.max())
    return race(lambda: view(t).stats(), lambda: peer(t), rounds=rounds)


def bench_stats_beside_sum():
    times = _stats_race("float32", torch.sum, 15)
    yield Row("`stats()`, 16M float32", "`torch.sum`, both on all cores", *times, 1 / 1.2)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        for dtype in ("float32", "bfloat16"):
            with mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
                times = _stats_race(dtype, torch.sum, 15)
            yield Row(f"`stats()`, 16M {dtype}", "`torch.sum`, both on one thread", *times, 1 / 1.5)
    finally:
        torch.set_num_threads(threads)


def bench_stats_beside_lovely():
    for dtype in ("float32", "bfloat16"):
        times = _stats_race(dtype, lambda t: str(lovely_tensors.lovely(t)), 3)
        yield Row(f"`stats()`, 16M {dtype}", "lovely-tensors, all threads", *times, 20)


def bench_copy():
    a = RNG.random((4096, 4096), np.float32).T
    v = view(a)
    assert np.array_equal(v.copy().numpy(), a)
    times = race(v.copy, lambda: np.ascontiguousarray(a), rounds=5)
    yield Row("`copy()`, transposed 4096 x 4096 float32", "`np.ascontiguousarray`", *times, 2)
