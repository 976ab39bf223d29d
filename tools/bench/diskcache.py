"""Storage: small values and a 256 MB tensor, beside python-diskcache, LMDB, joblib and tinygrad.

Every store has its default settings and a new folder on the same disk, and reads from a warm page
cache. None of the peers checks what it reads, and none flushes a large file before using it.
"""

import itertools
import os
import pickle
import random
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import diskcache
import lmdb

from underlay_diskcache import Cache
from underlay_diskcache._cache.plain_keys import key_digest

from .harness import Row, peak_memory, race

VALUE = {"label": "positive", "score": 0.93, "tokens": [101, 2023, 2003, 102]}
KEYS = [f"sentence-{number}" for number in range(1000)]


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


class Lmdb:
    """LMDB with pickle. Like the others, it does not wait for the disk at each write."""

    def __init__(self, folder):
        self.environment = lmdb.open(str(folder), map_size=1 << 30, sync=False)

    def get(self, key):
        with self.environment.begin() as transaction:
            return pickle.loads(transaction.get(key.encode()))

    def set(self, key, value):
        with self.environment.begin(write=True) as transaction:
            transaction.put(key.encode(), pickle.dumps(value))


@contextmanager
def small_stores():
    """A `get` and a `set` for each of us, python-diskcache, tinygrad and LMDB."""
    from tinygrad import helpers

    with scratch() as folder, Cache(folder / "a") as ours, diskcache.Cache(folder / "b") as theirs:
        helpers.CACHEDB, helpers._db_connection = str(folder / "tinygrad.db"), None
        helpers._db_tables.clear()
        stores = {"ours": ours, "theirs": theirs, "tinygrad": helpers, "lmdb": Lmdb(folder / "c")}
        for key in KEYS:
            ours.set(key, VALUE)
            theirs.set(key, VALUE)
            stores["lmdb"].set(key, VALUE)
            helpers.diskcache_put("bench", key, VALUE)
        for key in KEYS:
            assert ours.get(key) == theirs.get(key) == helpers.diskcache_get("bench", key) == VALUE
            assert stores["lmdb"].get(key) == VALUE
        yield stores
        stores["lmdb"].environment.close()
        helpers.db_connection().close()


def bench_small_get():
    with small_stores() as stores:
        ours, theirs, tinygrad, mapped = race(
            "ours.get(next(keys))",
            "theirs.get(next(keys))",
            "tinygrad.diskcache_get('bench', next(keys))",
            "lmdb.get(next(keys))",
            namespace={**stores, "keys": itertools.cycle(KEYS)},
            number=3000,
        )
    yield Row("small `get`", "python-diskcache", ours, theirs, goal=1.5)
    yield Row("small `get`", "tinygrad", ours, tinygrad)
    yield Row("small `get`", "LMDB with pickle", ours, mapped)


def bench_small_set():
    with small_stores() as stores:
        # New keys, and enough of them that every turn pays for checkpoints of SQLite's log.
        ours, theirs, tinygrad, mapped = race(
            "ours.set(next(keys), value)",
            "theirs.set(next(keys), value)",
            "tinygrad.diskcache_put('bench', next(keys), value)",
            "lmdb.set(next(keys), value)",
            namespace={**stores, "keys": map("new-{}".format, itertools.count()), "value": VALUE},
            number=3000,
            rounds=5,
        )
        assert stores["ours"].get("new-0") == VALUE
        assert len(stores["ours"]) == len(stores["theirs"])
    yield Row("small `set`", "python-diskcache", ours, theirs, goal=3)
    yield Row("small `set`", "tinygrad", ours, tinygrad)
    yield Row("small `set`", "LMDB with pickle", ours, mapped)


def make_tensor():
    import torch

    return torch.rand(64, 2**20, generator=torch.Generator().manual_seed(0))


def bench_large_hit():
    import joblib
    import torch
    from tinygrad import helpers

    tensor = make_tensor()
    with small_stores() as stores, scratch() as folder:
        ours, theirs = stores["ours"], stores["theirs"]
        ours["tensor"] = theirs["tensor"] = helpers.diskcache_put("bench", "tensor", tensor)
        hits = {
            "ours": lambda: ours["tensor"],
            "python-diskcache": lambda: theirs["tensor"],
            "joblib": joblib.Memory(folder, mmap_mode="c", verbose=0).cache(make_tensor),
            "tinygrad": lambda: helpers.diskcache_get("bench", "tensor"),
        }
        assert all(torch.equal(hit(), tensor) for hit in hits.values())
        os.sync()  # or the peers' unflushed files would be written during the timing
        for work, goal, use in [("", 100, id), (", then summed", 8, torch.sum)]:
            runs = [lambda hit=hit, use=use: use(hit()) for hit in hits.values()]
            seconds, *peers = race(*runs, number=1, rounds=3)
            for peer, theirs_seconds in zip(list(hits)[1:], peers, strict=True):
                wanted = None if peer == "tinygrad" else goal
                yield Row(f"hit on a 256 MB tensor{work}", peer, seconds, theirs_seconds, wanted)
            hits.pop("tinygrad", None)  # the slowest by far: once is enough


def bench_large_set():
    import torch

    tensor = make_tensor()
    with scratch() as folder, Cache(folder / "cache") as cache:
        plain = folder / "plain"

        def write_and_flush():
            with plain.open("wb") as file:
                file.write(tensor.numpy())
                file.flush()
                os.fsync(file.fileno())

        def empty():
            cache.clear()
            plain.unlink(missing_ok=True)
            os.sync()

        def store():
            cache["tensor"] = tensor

        ours, theirs = race(store, write_and_flush, between=empty, number=1, rounds=5)
        yield Row("storing a 256 MB tensor", "plain write and flush", ours, theirs, goal=1 / 1.3)

        with diskcache.Cache(folder / "theirs") as peer:
            peaks = [peak_memory(store), peak_memory(lambda: peer.set("tensor", tensor))]
            assert torch.equal(cache["tensor"], tensor)
        yield Row("memory allocated to store it", "python-diskcache", *peaks, unit="B")


def bench_get_among_a_million():
    with scratch() as folder, Cache(folder / "few") as few, Cache(folder / "many") as many:
        namespace = {"few": few, "many": many}
        for name, count in [("few", 10_000), ("many", 1_000_000)]:
            cache, keys = namespace[name], [f"sentence-{number}" for number in range(count)]
            digests = sorted(map(key_digest, keys))
            for start in range(0, count, 10_000):  # in bulk: `set` would take half a minute
                batch = digests[start : start + 10_000]
                cache._store.save_many(batch, [b"positive"] * len(batch), function="")
            cache.close()
            assert len(cache) == count
            assert all(cache.get(key) == b"positive" for key in keys[:: count // 1000])
            drawn = random.Random(0).choices(range(count), k=70_000)
            namespace[f"{name}_keys"] = itertools.cycle([f"sentence-{n}" for n in drawn])
        seconds = race(
            "many.get(next(many_keys))",
            "few.get(next(few_keys))",
            namespace=namespace,
            number=4000,
        )
    yield Row("`get` among 1,000,000 entries", "the same among 10,000", *seconds, goal=1 / 2)


def bench_eviction_after_a_million_hits():
    with scratch() as folder:
        keys = [f"sentence-{number}" for number in range(1_000_000)]
        with Cache(folder) as cache:
            digests = sorted(map(key_digest, keys))
            for start in range(0, len(keys), 10_000):
                batch = digests[start : start + 10_000]
                cache._store.save_many(batch, [b"positive"] * len(batch), function="")
            assert all(cache.get(key) == b"positive" for key in keys)
            full = cache.stats().size
        with Cache(folder, size_limit=full) as cache:
            seconds = []
            for turn in range(2):
                started = time.perf_counter()
                for number in range(2000):
                    cache.set(f"new-{turn}-{number}", VALUE)
                seconds.append(time.perf_counter() - started)
            assert cache.stats().size <= full and cache.get("new-0-0") == VALUE
    yield Row("the first 2,000 evicting writes after a million hits", "the next 2,000", *seconds)
