"""The package as a whole: alone, typed, and free of leaks."""

import gc
import mmap
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT, run_code, run_python, write
from underlay_bufferview import BufferBuilder, summarize, view

STATM = Path("/proc/self/statm")


def test_it_works_with_no_other_library():
    code = """
        import sys
        sys.modules.update(dict.fromkeys(["numpy", "torch", "pyarrow", "ml_dtypes"]))
        from underlay_bufferview import summarize, view

        v = view(bytearray(range(8))).reshape(2, 4)
        assert view(v.__dlpack__())[:, ::-1].copy().stats().mean == summarize(v).mean == 3.5
        assert "nanoarrow" not in sys.modules
        import nanoarrow
        assert view(nanoarrow.c_array(v)).address == v.address
    """
    run_code(code)


def test_the_stubs_match_the_native_module(tmp_path):
    pytest.importorskip("mypy")
    # Stubs declare __buffer__ for every Python, though only 3.12 and later expose it.
    hidden = r"underlay_bufferview\._core\.native\.\w+\.__buffer__" * (sys.version_info < (3, 12))
    options = "--mypy-config-file", ROOT / "pyproject.toml"
    allowed = "--allowlist", write(tmp_path / "allowed", hidden)
    stubtest = "-m", "mypy.stubtest", "underlay_bufferview._core.native"
    stubtest += ("underlay_bufferview._tables.gather",)
    run_python(*stubtest, *options, *allowed, cwd=ROOT, env={"MYPY_CACHE_DIR": tmp_path})


def test_what_the_first_release_pickled_still_loads():
    pickled = (
        b"(lp0\nccopy_reg\n_reconstructor\np1\n(cunderlay_bufferview._stats\nBufferStats\np2\n"
        b"c__builtin__\nobject\np3\nNtp4\nRp5\n(lp6\nI2\naI0\naI4\naF2.0\naF2.0\naI0\naI0\naI0\n"
        b"aI1\nabag1\n(cunderlay_bufferview._summary\nTensorSummary\np7\ng3\nNtp8\nRp9\n(lp10\n"
        b"(I2\ntp11\naVuint8\np12\naVcpu\np13\naI00\naI2\naI0\naI4\naF2.0\naF2.0\naI0\naI0\naI0\n"
        b"aI1\naba."
    )
    assert pickle.loads(pickled) == [view(bytes([0, 4])).stats(), summarize(bytes([0, 4]))]


def test_results_are_pickled_and_keyed_under_the_names_of_the_first_release():
    results = view(b"a").stats(), summarize(b"a"), view(b"a")
    modules = [type(x).__module__.removeprefix("underlay_bufferview.") for x in results]
    assert modules == ["_stats", "_summary", "_core"]
    assert pickle.loads(pickle.dumps(results[:2])) == results[:2]


def test_it_works_when_the_environment_is_a_plain_dict():
    code = """
        import os
        os.environ = {"OMP_NUM_THREADS": "2"}
        from underlay_bufferview import view, view_table

        assert view(bytes(1 << 23)).copy().stats().zeros == 1 << 23
        assert view_table({"x": b"abc"}).take([2])["x"].tolist() == [99]
    """
    run_code(code)


def test_a_long_chain_of_views_is_freed_without_overflowing_the_stack():
    code = """
        from underlay_bufferview import view

        v = view(bytearray(1))
        for step in range(200_000):
            v = view(v.__dlpack__() if step % 2 else memoryview(v))
        del v
    """
    run_code(code)


def round_trips(a, count):
    for turn in range(count // 4):
        v = view(a)
        view(np.from_dlpack(v[1:].reshape(1, 1, 1, 1, -1)))
        view(memoryview(v)).copy().numpy()
        view(v.__dlpack__()).stats()
        BufferBuilder("int64").write(view(v.numpy() if turn % 4 else v.arrow()))


@pytest.mark.parametrize("count", [4000, pytest.param(1_000_000, marks=pytest.mark.stress)])
def test_round_trips_leave_memory_and_reference_counts_flat(count):
    a = np.arange(6).reshape(2, 3)
    watched = a, a.dtype, view(a)._type

    def measure():
        gc.collect()
        resident = int(STATM.read_text().split()[1]) * mmap.PAGESIZE if STATM.exists() else 0
        return [sys.getrefcount(x) for x in watched], sys.getallocatedblocks(), resident

    round_trips(a, 1000)
    counts, blocks, resident = measure()
    round_trips(a, count)
    after = measure()
    assert after[0] == counts and after[1] - blocks < 300
    assert count < 10**6 or after[2] - resident < 4 << 20
