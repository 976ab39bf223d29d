"""Damage gives a miss and then heals."""

import os
import shutil
import time

import pytest

from tests.support import run_code
from underlay_diskcache import Cache
from underlay_diskcache._tiers.local.usage import INTERVAL

from .support import LARGE, drafts, entry_files, flip, plant, root, started, stored

np = pytest.importorskip("numpy")


@pytest.mark.parametrize(
    "value", [b"bytes", {"a": 1}, np.arange(3)], ids=["bytes", "dict", "array"]
)
def test_any_changed_or_missing_byte_of_a_small_entry_is_a_miss(cache, value):
    cache["key"] = value
    entry = stored(cache, "key")
    for at in range(len(entry)):
        for damaged in (entry[:at], entry[:at] + bytes([entry[at] ^ 1]) + entry[at + 1 :]):
            plant(cache, "key", damaged)
            assert cache.get("key") is None
            assert len(cache) == 0


DAMAGE = {
    "missing": os.unlink,
    "empty": lambda path: os.truncate(path, 0),
    "a byte short": lambda path: os.truncate(path, path.stat().st_size - 1),
    "a byte long": lambda path: os.truncate(path, path.stat().st_size + 1),
    "magic": lambda path: flip(path, 0),
    "length": lambda path: flip(path, 71),
    "table": lambda path: flip(path, 100),
}


@pytest.mark.parametrize("size", [100_000, LARGE], ids=["read", "mapped"])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_a_miss_and_is_found_by_verify(cache, size, damage):
    for notice in (lambda: cache.get("key") is None, lambda: len(cache.verify()) == 1):
        cache["key"] = np.ones(size, "u1")
        DAMAGE[damage](*entry_files(cache))
        assert notice()
        assert (len(cache), entry_files(cache)) == (0, [])


def test_a_change_inside_a_payload_is_seen_by_verify_and_by_a_verifying_cache(cache):
    cache["sound"] = np.ones(LARGE, "u1")
    sound = entry_files(cache)

    def damage():
        cache["key"] = np.ones(LARGE, "u1")
        flip(*set(entry_files(cache)) - set(sound), -1000)
        assert "key" in cache

    damage()
    listed = cache.entries()[0]
    assert Cache(cache.directory, readonly=True).verify() == cache.verify() == [listed]
    assert (cache.verify(), entry_files(cache)) == ([], sound)
    damage()
    careful = Cache(cache.directory, verify=True)
    assert (careful.get("key"), careful["sound"].all(), len(cache)) == (None, True, 1)


def test_an_entry_of_a_newer_version_is_a_miss_and_is_left_alone(cache):
    plant(cache, "key", b"ULCE\x02\0\0\0 and what version 2 may hold")
    assert (cache.get("key"), cache.verify(), len(cache)) == (None, [], 1)


@pytest.mark.parametrize("damage", ["missing", "empty", "magic", "half"])
def test_a_lost_index_heals_and_its_files_are_collected(cache, damage):
    cache["small"], cache["large"] = 1, bytes(100_000)
    cache.close()
    index = root(cache) / "index.sqlite"
    DAMAGE.get(damage, lambda path: os.truncate(path, path.stat().st_size // 2))(index)
    assert (cache.get("small"), cache.get("large")) == (None, None)
    cache["small"] = 2
    assert (cache["small"], len(cache), entry_files(cache)) == (2, 1, [])


def test_verify_reports_a_damaged_index(cache):
    cache["key"] = 1
    cache.close()
    flip(root(cache) / "index.sqlite", 2 * 4096)
    for checked in (Cache(cache.directory, readonly=True), cache):
        assert [entry.function for entry in checked.verify()] == ["<index>"]
    assert cache.verify() == []


def test_a_folder_deleted_under_an_open_cache_comes_back(cache, monkeypatch):
    cache["key"] = 1
    shutil.rmtree(cache.directory)
    cache["other"] = 2
    assert cache.get("key") is None
    shutil.rmtree(cache.directory)
    run_code(f"from underlay_diskcache import *; Cache({str(cache.directory)!r})['other'] = 3")
    later = time.time() + INTERVAL + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert cache["other"] == 3


WRITER = """
    import os, sys
    from underlay_diskcache import Cache

    real = getattr(os, sys.argv[2])

    def pause(*args):
        real(*args)
        print("paused")
        input()

    cache = Cache(sys.argv[1])
    setattr(os, sys.argv[2], pause)
    cache["slow"] = bytes(100_000)
"""


@pytest.mark.parametrize("after", ["fsync", "replace"])
def test_a_killed_writers_file_is_collected_and_a_live_ones_is_not(cache, after):
    with started(WRITER, cache.directory, after) as writer:
        writer.stdout.readline()
        cache["key"] = 1
        cache.clear()
        writer.communicate("\n")
    assert cache["slow"] == bytes(100_000)
    with started(WRITER, cache.directory, after) as writer:
        writer.stdout.readline()
    assert drafts(cache)
    cache["key"] = bytes(100_000)
    assert (drafts(cache), len(entry_files(cache)), cache["slow"]) == ([], 2, bytes(100_000))
