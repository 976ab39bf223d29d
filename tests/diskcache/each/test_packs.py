"""How rows are stored: all that holds for an entry holds for a pack."""

import threading
import time
from pathlib import Path

import numpy as np
import pytest

from tests.diskcache.store.support import disk_use, entry_files, flip, sql
from tests.support import run_code
from underlay_diskcache import Cache, CacheCheckError, memoize

pytestmark = pytest.mark.filterwarnings("error")

computed = []


@pytest.fixture(autouse=True)
def _nothing_computed_yet():
    computed.clear()


def vectors(items, width=384):
    computed.extend(items)
    return np.outer(items, np.ones(width)).astype("float32")


def embedder(function=vectors, **options):
    return memoize(function, **{"each": "items", "ignore": "computed", "batch_size": 50} | options)


def recomputed(embed, items, *args):
    computed.clear()
    assert np.asarray(embed(items, *args))[:, 0].tolist() == list(items)
    return list(computed)


def test_rows_take_little_more_room_than_their_bytes_and_count_as_entries(cache):
    embed = embedder(batch_size=None)
    rows = embed(range(4000))
    assert recomputed(embed, range(3999, -1, -1)) == []
    info = embed.cache_info()
    assert (len(cache), info.entries, info.hits, info.misses) == (4000, 4000, 4000, 4000)
    cache.close()
    assert len(entry_files(cache)) < 20 and disk_use(cache.directory) < 1.15 * rows.nbytes
    assert (embed.clear(), entry_files(cache), sql(cache, "SELECT * FROM packs")) == (4000, [], [])


@pytest.mark.parametrize("damage", ["flip", "truncate", "remove"])
def test_a_damaged_pack_costs_its_own_rows(cache, damage):
    embed = embedder()
    for check in (lambda: None, lambda: len(cache.verify()) == 1 or pytest.fail("not found")):
        embed(range(150))
        path = entry_files(cache)[0]
        if damage == "flip":
            flip(path, -5000)
        else:
            path.write_bytes(path.read_bytes()[:-1]) if damage == "truncate" else path.unlink()
        check()
        assert len(recomputed(embed, range(150))) == 50
    assert (cache.verify(), len(cache)) == ([], 150)


def test_a_damaged_catalog_never_gives_another_items_row(cache):
    embed = embedder()
    embed([1, 2])
    [(items,)] = sql(cache, "SELECT items FROM packs")
    for damaged in (items[16:] + items[:16], items[:-1]):
        sql(cache, "UPDATE packs SET items = ?", damaged)
        assert recomputed(embed, [1, 2]) == [1, 2]


def test_the_least_recently_used_packs_are_evicted(tmp_path):
    cache = Cache(tmp_path, size_limit=270_000)
    embed = embedder(cache=cache)
    embed(range(150))
    embed(range(50))
    embed(range(150, 200))
    assert [embed.explain([item]).hit for item in range(0, 200, 50)] == [True, False, True, True]
    assert len(recomputed(embed, range(1000))) == 850
    assert cache.stats().size <= 270_000 and len(sql(cache, "SELECT 1 FROM packs")) == 3
    assert cache.prune(size=0) == 150


def test_forget_deletes_some_rows_and_keeps_the_rest_of_their_packs(cache):
    embed = embedder()
    embed(range(100))
    assert embed.forget([3, 70, 500]) and not embed.forget([3])
    assert (len(cache), len(entry_files(cache))) == (98, 2)
    assert recomputed(embed, range(100)) == [3, 70]


def test_a_row_that_cannot_be_stored_costs_no_other_row():
    def answer(items):
        computed.extend(items)
        return [threading.Lock() if item in (0, 7) else item for item in items]

    embed = embedder(answer)
    with pytest.warns(RuntimeWarning, match="cannot pickle"):
        embed(range(20))
    computed.clear()
    assert embed(range(20))[8:] == list(range(8, 20)) and computed == [0, 7]


def test_rows_expire(monkeypatch):
    embed, now = embedder(ttl=60), time.time()
    embed([1, 2])
    embed.forget([2])
    assert recomputed(embed, [1]) == []
    monkeypatch.setattr(time, "time", lambda: now + 3600)
    assert recomputed(embed, [1]) == [1]


def test_a_few_rows_among_many_are_found_without_a_scan(cache):
    embed = embedder(batch_size=None)
    embed(range(10_000), 1)
    assert sql(cache, "SELECT count(*) FROM items") == [(0,)]
    assert recomputed(embed, [9999, 5, 10_000], 1) == [10_000]
    assert sql(cache, "SELECT count(*) FROM items") == [(10_000,)]
    assert embed.forget([5], 1)
    assert recomputed(embed, [10_000, 6, 5, 7000], 1) == [5]
    reader = embed.with_options(cache=Cache(cache.directory, readonly=True))
    assert recomputed(reader, [8000, 5, 10_001], 1) == [10_001]
    assert (embed.clear(), sql(cache, "SELECT count(*) FROM items")) == (10_001, [(0,)])


@pytest.mark.parametrize("function", [vectors, lambda items: vectors(items, 2).tolist()])
def test_many_small_packs_are_merged(cache, function):
    embed = embedder(function, batch_size=1)
    embed(range(120))
    assert (len(cache.entries()), len(cache)) == (1, 120)
    assert recomputed(embed, range(121)) == [120]


def test_a_read_only_cache_computes_and_stores_nothing(cache):
    embedder()([1])
    embed = embedder(cache=Cache(cache.directory, readonly=True))
    assert recomputed(embed, [1, 2]) == recomputed(embed, [2, 1]) == [2]


def test_peek_gives_the_rows_only_if_all_are_stored():
    embed = embedder()
    embed([1, 2])
    assert embed.peek([2, 1, 2])[:, 0].tolist() == [2, 1, 2]
    with pytest.raises(KeyError, match="1 of 2 items"):
        embed.peek([1, 3])
    assert computed == [1, 2]


def test_check_computes_the_hits_again_and_names_one_that_differs(monkeypatch):
    hidden = {}
    embed = embedder(
        lambda items: vectors([hidden.get(item, item) for item in items]),
        ignore=("hidden", "computed"),
    )
    embed(range(60))
    monkeypatch.setenv("UNDERLAY_CACHE", "check")
    assert sorted(recomputed(embed, range(70))) == list(range(70))
    hidden[55] = 0
    for ask in (embed, lambda items: list(embed.stream(items))):
        with pytest.raises(CacheCheckError, match="at 50 to 59"):
            ask(range(60))


def test_a_changed_file_costs_its_own_batch_and_an_outer_call_sees_it(tmp_path):
    @memoize(each="names", batch_size=2, workers=2, ignore="computed")
    def read(names):
        computed.extend(names)
        return [Path(folder, name).read_text() for name in names]

    folder, joined = str(tmp_path), memoize(lambda: "".join(read(list("abcd"))), ignore="computed")
    for name in "abcd":
        (tmp_path / name).write_text(name)
    read(list("ab"))
    assert joined() == "abcd"
    for name, text, expected, again in [
        ("a", "A", "Abcd", "ab"),
        ("d", "D", "AbcD", "cd"),
        ("a", "a", "abcD", ""),
    ]:
        (tmp_path / name).write_text(text)
        assert bool(again) == (f"{name}` changed" in str(read.explain(list("abcd"))))
        computed.clear()
        assert (joined(), computed) == (expected, list(again))
    assert f"file `{tmp_path / 'b'}`" in read.explain(["a"]).inputs


def test_each_needs_no_numpy(tmp_path):
    program = """
        import sys
        sys.modules["numpy"] = None
        from underlay_diskcache import Cache
        square = Cache("cache").memoize(lambda items: [n * n for n in items], each="items")
        assert square(range(5000)) == square(range(5000)) == [n * n for n in range(5000)]
        print(square.cache_info().hits)
    """
    assert run_code(program, cwd=tmp_path).stdout == "5000\n"


def test_a_cache_that_is_smaller_than_a_batch_keeps_some_of_its_rows(tmp_path):
    cache = Cache(tmp_path, size_limit=100_000)
    embedder(cache=cache, batch_size=None)(range(500))
    assert 20 < len(cache) < 65
