import os
import random
import time

import pytest

from underlay_diskcache import Cache, StoreError
from underlay_diskcache._cache.plain_keys import key_digest
from underlay_diskcache._tiers.local import eviction, usage

from .support import disk_use, entry_files, root, sql


@pytest.mark.parametrize("size", [2000, 100_000], ids=["inline", "file"])
def test_the_least_recently_used_goes_first(tmp_path, size):
    cache = Cache(tmp_path, size_limit=size * 20)
    generator, by_use = random.Random(0), []
    for key in range(120):
        cache[key] = bytes(size)
        by_use = [*by_use, key][-len(cache) :]
        assert [other for other in range(key + 1) if other in cache] == sorted(by_use)
        assert cache.stats().size <= cache.size_limit
        by_use.append(by_use.pop(generator.randrange(len(by_use))))
        assert cache[by_use[-1]] == bytes(size)
    assert len(cache) > 10


def test_eviction_knows_of_hits_that_are_not_yet_written(tmp_path):
    cache = Cache(tmp_path, size_limit=250_000)
    cache["a"] = cache["b"] = bytes(100_000)
    cache["a"]
    cache["c"] = bytes(100_000)
    assert [key in cache for key in "abc"] == [True, False, True]


def test_replacing_most_of_the_cache_evicts_nothing_else(tmp_path):
    cache = Cache(tmp_path, size_limit="10MB")
    cache["other"], cache["small"] = bytes(1_000_000), 1
    for byte in b"ab":
        cache["big"] = bytes([byte]) * 8_000_000
    assert (len(cache), len(entry_files(cache)), cache["big"][:1]) == (3, 2, b"b")


def test_expired_entries_go_before_live_ones(tmp_path):
    cache = Cache(tmp_path, size_limit=250_000)
    cache["old"] = bytes(100_000)
    cache.set("expired", bytes(100_000), ttl=0)
    cache["new"] = bytes(100_000)
    assert (len(cache), len(entry_files(cache))) == (2, 2)


def test_a_value_over_the_limit_is_refused_and_evicts_nothing(tmp_path):
    cache = Cache(tmp_path, size_limit=10_000)
    cache["key"] = 1
    for size in (20_000, 200_000):
        with pytest.raises(StoreError, match="limit is 10,000: raise size_limit"):
            cache["key"] = bytes(size)
    assert cache["key"] == 1


@pytest.mark.parametrize("size", [20, 1500, 2100, 10_000, 40_000])
def test_the_limit_holds_on_disk_as_small_entries_give_way_to_files(tmp_path, size):
    cache = Cache(tmp_path, size_limit="2MB")
    count = 4_000_000 // (size + 200)
    for _ in range(20):
        digests = [os.urandom(16) for _ in range(count // 20)]
        cache._store.save_many(digests, [bytes(size)] * len(digests), function="f")
    cache.close()
    assert 1_200_000 < disk_use(tmp_path) < 2_500_000
    cache["file"] = bytes(1_900_000)
    cache.close()
    assert disk_use(tmp_path) < 2_500_000


def test_a_hit_writes_nothing(cache, monkeypatch):
    cache["key"] = 1
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now)
    log = root(cache) / "index.sqlite-wal"
    before = log.read_bytes()
    assert [cache["key"] for _ in range(1000)] == [1] * 1000
    assert log.read_bytes() == before
    now += usage.INTERVAL + 1
    cache["key"]
    assert sql(cache, "SELECT hits FROM functions") == [(1000,)]


def test_the_record_of_hits_stays_small_and_loses_none(cache, monkeypatch):
    monkeypatch.setattr(usage, "_MOST_BATCHES", 5)
    cache["hit once"] = cache["never hit"] = cache["hit often"] = 1
    cache["hit once"]
    for _ in range(30):
        cache["hit often"]
        cache.stats()
    assert sql(cache, "SELECT count(*) <= 5 FROM uses") == [(1,)]
    assert cache.prune(size=cache.stats().size - 1) == 1
    assert "never hit" not in cache


def test_a_wrong_total_heals(tmp_path):
    cache = Cache(tmp_path, size_limit="1MB")
    cache["a"] = 1
    sql(cache, "UPDATE functions SET size = 5000000")
    cache["b"] = cache["c"] = 2
    assert (cache["b"], cache["c"], cache.stats().size < 1000) == (2, 2, True)


def test_a_large_cache_evicts_old_entries_and_sorts_only_a_slice_of_them(tmp_path, monkeypatch):
    monkeypatch.setattr(eviction, "SCAN", 400)
    cache = Cache(tmp_path)
    cache._store.save_many(list(map(key_digest, range(4000))), [b"x" * 50] * 4000, function="")
    cache = Cache(tmp_path, size_limit=cache.stats().size)
    for key in range(2000):
        cache.get(key)
    monkeypatch.setattr(eviction, "apply_uses", lambda db: pytest.fail("it rewrote every row"))
    for key in range(4000, 5000):
        cache[key] = b"x" * 50
    gone = [key for key in range(5000) if key not in cache]
    assert len(gone) >= 1000 and all(2000 <= key < 4000 for key in gone)
