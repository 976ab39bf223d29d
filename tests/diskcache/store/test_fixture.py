"""A cache written by the first release, which every later one must open.

Never regenerate it. `python -m tests.diskcache.store.test_fixture FOLDER` writes one of the
current format, to add beside it when the format gets a new version.
"""

import datetime
import os
import shutil
import sys
import tempfile
from collections import OrderedDict
from pathlib import Path

import pytest

from underlay_diskcache import Cache, diskcache_get, diskcache_put, set_default_cache
from underlay_diskcache._tiers import management

FIXTURE = Path(__file__).parent.parent / "fixtures" / "cache-v1"
SECRET = "the fixture's secret, which guards nothing"


def python_values():
    return {
        "text": {"a": [1, 2.5, None, True], "b": (b"x", 1j, {3}), "c": OrderedDict(z=1)},
        7: b"bytes",
        ("file", -1.5, None, True, b"k", frozenset("ab")): bytes(range(256)) * 130,
        "object": datetime.date(2020, 1, 2),
    }


def numpy_values():
    import numpy as np

    grid = np.arange(6, dtype="<i4").reshape(2, 3)
    return {
        "array": grid,
        "views": [grid, grid.T[::-1], np.float32(1.5), np.array([(1, "2020")], "<i2,<M8[D]")],
        "payload": np.tile(np.arange(256, dtype="u1"), 4096),
        "subclasses": [np.ma.array([1, 2], mask=[0, 1]), np.rec.array([(1, 2.0)], names="a,b")],
    }


def arrow_values():
    import pyarrow as pa

    return {"arrow": [pa.table({"a": [1, None]}), pa.array(["x"])]}


def torch_values():
    import torch

    noted = torch.nn.Parameter(torch.ones(2))
    noted.note = 1
    return {
        "tensors": [torch.arange(3, dtype=torch.bfloat16), torch.Size([2])],
        "parameters": [torch.nn.Parameter(torch.eye(2)), noted],
    }


VALUES = {
    "pickle": python_values,
    "numpy": numpy_values,
    "pyarrow": arrow_values,
    "torch": torch_values,
}


@pytest.fixture
def old(tmp_path, monkeypatch):
    monkeypatch.setenv("UNDERLAY_CACHE_SECRET", SECRET)
    with Cache(shutil.copytree(FIXTURE, tmp_path / "old")) as cache:
        previous = set_default_cache(cache)
        yield cache
        set_default_cache(previous)


@pytest.mark.parametrize("library", VALUES)
def test_its_values_come_back(old, library):
    module = pytest.importorskip(library)
    for key, value in VALUES[library]().items():
        if key == "subclasses" and module.__version__ < "2":  # They name modules of NumPy 2.
            assert old.get(key) is None
            continue
        assert old[key] == value if library == "pyarrow" else repr(old[key]) == repr(value)


def test_it_is_sound_keeps_its_counts_and_takes_writes(old):
    stats = management.function_stats(old._store, "fixture.compute")
    assert (stats.entries, stats.hits, stats.misses, stats.seconds_saved) == (1, 1, 1, 2.0)
    assert old._store.manifests("fixture.compute", 1) == [b"{}"]
    assert diskcache_get("table", {"b": [2], "a": 1}) == "row"
    old["new"] = 1
    assert (old.verify(), len(old)) == ([], 14)


def write(folder):
    os.environ["UNDERLAY_CACHE_SECRET"] = SECRET
    with tempfile.TemporaryDirectory() as scratch:
        with Cache(scratch) as cache:
            set_default_cache(cache)
            for values in VALUES.values():
                for key, value in values().items():
                    cache[key] = value
            diskcache_put("table", {"a": 1, "b": [2]}, "row")
            cache._store.save_many(
                [bytes(16)], [1], function="fixture.compute", seconds=2, manifest=b"{}"
            )
            cache._store.load(bytes(16))
        shutil.copytree(scratch, folder, ignore=shutil.ignore_patterns("locks", "drafts"))


if __name__ == "__main__":
    write(sys.argv[1])
