"""Statistics, listing, pruning and clearing."""

import multiprocessing
import time

import pytest

from tests.support import run_code, write
from underlay_diskcache import Cache, FunctionStats
from underlay_diskcache._cache.plain_keys import key_digest
from underlay_diskcache._runtime.errors import MISSING
from underlay_diskcache._tiers import management

from .support import disk_use, entry_files, root


def save(cache, key, function, value=1, **options):
    cache._store.save_many([key_digest(key)], [value], function=function, **options)


def test_counts_add_up_over_processes_for_each_function(cache):
    save(cache, "a", "search.embed", bytes(100_000), seconds=2.0)
    save(cache, "b", "search.clean", seconds=0.25)
    code = f"""
        from underlay_diskcache import Cache
        cache = Cache({str(cache.directory)!r})
        cache["a"], cache["a"], cache["b"], cache.get("absent")
    """
    run_code(code)
    cache["a"]
    stats = cache.stats()
    embed, clean, plain = stats.functions
    assert embed == FunctionStats("search.embed", 1, embed.size, 3, 1, 6.0)
    assert clean == FunctionStats("search.clean", 1, clean.size, 1, 1, 0.25)
    assert plain == FunctionStats("", misses=1)
    assert (stats.entries, stats.hits, stats.misses, stats.seconds_saved) == (2, 4, 3, 6.25)
    assert (stats.hit_rate, embed.hit_rate) == (4 / 7, 0.75)
    assert 100_000 < stats.size == embed.size + clean.size < 105_000


def test_a_cache_that_is_dropped_writes_its_counts(tmp_path):
    Cache(tmp_path)["key"] = 1
    Cache(tmp_path)["key"]
    assert Cache(tmp_path, readonly=True).stats().hits == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_counts_its_own_hits_and_not_its_parents(cache):
    cache["key"] = 1
    cache["key"]
    worker = multiprocessing.get_context("fork").Process(target=lambda: cache["key"] + cache["key"])
    worker.start()
    worker.join()
    assert (worker.exitcode, cache.stats().hits) == (0, 3)


def test_entries_are_listed_newest_first(cache):
    start = time.time()
    save(cache, "a", "search.embed", bytes(100_000), ttl=60)
    cache["b"] = 2
    cache["a"]
    newer, older = cache.entries()
    assert (older.digest, older.function) == (key_digest("a").hex(), "search.embed")
    assert (newer.function, newer.expires, older.size > 100_000 > newer.size) == ("", None, True)
    assert start <= older.created <= newer.created == newer.last_used <= older.last_used
    assert start + 60 <= older.expires <= older.created + 60
    assert 0 <= older.age <= time.time() - start
    assert cache.entries("embed") == [older]


def test_prune_by_age_spares_what_was_used_since(cache, monkeypatch):
    cache["used"] = cache["unused"] = bytes(100_000)
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 20 * 86400)
    cache["used"]
    monkeypatch.setattr(time, "time", lambda: now + 40 * 86400)
    assert cache.prune(older_than="30d") == 1
    assert ("used" in cache, len(entry_files(cache))) == (True, 1)
    assert cache.prune(older_than=10 * 86400) == 1


def test_prune_by_size_gives_the_space_back(cache):
    for key in range(100):
        cache[key] = bytes(20_000)
    assert cache.prune(size="0.5MB") == 100 - len(cache)
    assert (99 in cache, 450_000 < cache.stats().size <= 500_000) == (True, True)
    assert disk_use(cache.directory) < 600_000


def test_prune_refuses_bad_input_before_it_removes_anything(cache):
    cache["key"] = 1
    with pytest.raises(ValueError, match="older_than must be"):
        cache.prune(size=0, older_than="a while")
    with pytest.raises(ValueError, match="no remote"):
        cache.prune(size=0, remote=True)
    assert len(cache) == 1


def test_one_function_is_cleared_by_its_name_or_the_end_of_it(cache):
    for function in ["a.embed", "b.embed", "a.re_embed", "embed"]:
        save(cache, function, function, bytes(100_000), manifest=b"m")
    cache["plain"] = 1
    with pytest.raises(TypeError, match="must be a name"):
        cache.clear(save)
    assert (
        management.clear(cache._store, "embed", exact=True),
        cache.clear("a.embed"),
        cache.clear("%"),
    ) == (1, 1, 0)
    assert (cache.clear("embed"), cache.clear("")) == (1, 1)
    assert [stats.function for stats in cache.stats().functions] == ["a.re_embed"]
    assert (len(entry_files(cache)), cache._store.manifests("a.embed", 5)) == (1, [])


def test_clear_and_prune_delete_only_the_caches_own_files(cache):
    cache["key"] = bytes(100_000)
    folders = [cache.directory, root(cache), root(cache) / "drafts", entry_files(cache)[0].parent]
    folders += [cache.directory / "downloads", cache.directory / "underlay-v2" / "entries" / "00"]
    others = [write(folder / name, "mine") for folder in folders for name in ("a.entry", "b.part")]
    cache["key"]
    assert (cache.prune(), cache.verify(), cache.clear(), cache.prune(size=0)) == (0, [], 1, 0)
    assert all(path.read_text() == "mine" for path in others)
    assert (cache.stats().functions, len(entry_files(cache))) == ((), 2)


def test_many_values_are_saved_and_loaded_in_bulk(cache):
    digests = [key_digest(number) for number in range(1200)]
    values = [b"row", {"a": 1}, None, bytes(50_000)] + [b"%d" % n for n in range(1096)]
    cache._store.save_many(
        digests[:1100] + digests[3:4], [*values, values[3]], function="f", seconds=1
    )
    assert cache._store.load_many(digests + digests[:1]) == values + [MISSING] * 100 + [b"row"]
    assert (
        management.function_stats(cache._store, "f").seconds_saved,
        len(entry_files(cache)),
    ) == (1101, 1)
    assert cache._store.load_many([]) == []


def test_the_latest_distinct_manifests_are_kept(cache):
    for number in [*range(30), 20]:
        save(cache, number, "f", manifest=b"%d" % number)
    assert cache._store.manifests("f", 3) == [b"20", b"29", b"28"]
    assert len(cache._store.manifests("f", 100)) == 16
