"""Buffers that are large enough to be cut into pieces, which threads share."""

import os

import numpy as np
import pytest

from tests.support import run_code
from underlay_bufferview import view
from underlay_bufferview._core import threads

from .arrays import native_bytes, random_values
from .test_stats import check

LAYOUTS = {
    "flat": lambda x: x,
    "transposed": lambda x: x.reshape(1000, -1).T,
    "reversed and stepped": lambda x: x.reshape(10, -1)[::-1, 1:],
    "channels": lambda x: x.reshape(-1, 100, 4).transpose(2, 0, 1),
    "short axes": lambda x: x.reshape(10, 10, 10, 10, -1, 4).swapaxes(0, 3),
    "foreign": lambda x: x.view(x.dtype.newbyteorder()),
}


@pytest.mark.parametrize("name", ["int32", "float32", "int64", "uint64", "float64"])
def test_any_number_of_threads_gives_the_same_right_result(name, monkeypatch):
    values = random_values(np.random.default_rng(0), name, 7_040_000 // np.dtype(name).itemsize)
    for arrange in LAYOUTS.values():
        a, results = arrange(values), []
        for count in (1, 3, 16):
            monkeypatch.setattr(threads, "available", lambda count=count: count)
            results.append(view(a).stats())
            assert bytes(view(a).copy()) == native_bytes(a)
        assert results[0] == results[1] == results[2]
        check(a, results[0])


@pytest.mark.parametrize("scales", [(0, 1e-250, 1e250), (1e250, np.nan, 1), (np.inf, 1e-250, 0)])
def test_pieces_of_very_different_sizes_are_merged(scales):
    check(np.outer(scales, np.random.default_rng(0).uniform(-17, 17, 300_000)))


@pytest.mark.parametrize(("dtype", "offset"), [("f8", 2**52), ("u8", 2**64 - 9)])
def test_a_large_offset_does_not_ruin_the_merged_std(dtype, offset):
    noise = np.sort(np.random.default_rng(0).integers(0, 8, 10**6))
    stats = view(noise.astype(dtype) + np.array(offset, dtype)).stats()
    assert stats.std == pytest.approx(noise.std(), rel=1e-12)


@pytest.mark.parametrize(("text", "most"), [("1", 1), (" 1,4", 1), ("0", 0), ("many", 0), ("", 0)])
def test_omp_num_threads_limits_the_threads(text, most, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(6), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert threads.available() == (most or 6)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_kernels_run_can_run_them_too():
    code = """
        import os, threading
        from underlay_bufferview import _core, view

        _core.threads.available = lambda: 4
        v, done = view(bytes([1]) * (1 << 23)), threading.Event()

        def work():
            assert v.copy().stats().mean == 1

        def keep_working():
            while not done.is_set():
                work()

        work()
        threading.Thread(target=keep_working).start()
        try:
            for _ in range(5):
                if not (child := os.fork()):
                    work()
                    os._exit(0)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
    """
    run_code(code)
