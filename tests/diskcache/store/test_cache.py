import datetime
import os
import pickle
import stat
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest

from tests.support import run_code
from underlay_diskcache import (
    Cache,
    StoreError,
    caching_disabled,
    default_cache,
    set_default_cache,
)

from .support import entry_files, root, sql

SIZES = pytest.mark.parametrize("value", [b"small", b"large" * 20_000], ids=["inline", "file"])


@SIZES
def test_it_acts_as_a_mapping(cache, value):
    assert ("key" in cache, len(cache), cache.get("key", 7)) == (False, 0, 7)
    cache["key"] = value
    assert ("key" in cache, len(cache), cache["key"]) == (True, 1, value)
    del cache["key"]
    assert ("key" in cache, len(cache), entry_files(cache)) == (False, 0, [])
    with pytest.raises(KeyError, match="key"):
        cache["key"]
    with pytest.raises(KeyError, match="key"):
        del cache["key"]


def test_a_value_is_replaced_across_sizes_and_leaves_no_file(cache):
    for value in [b"a", b"b" * 100_000, b"c" * 200_000, b"d", b"ee"]:
        cache["key"] = value
        assert (cache["key"], len(cache)) == (value, 1)
        assert len(entry_files(cache)) == (len(value) > 1000)


def test_none_is_a_value(cache):
    cache["key"] = None
    assert cache.get("key", "default") is None


def test_an_empty_cache_is_true_and_no_cache_is_iterable(cache):
    assert cache
    with pytest.raises(TypeError, match="not iterable"):
        list(cache)


def test_another_process_sees_each_change(cache):
    cache["key"] = 1
    assert cache["key"] == 1
    run_code(f"from underlay_diskcache import *; Cache({str(cache.directory)!r})['key'] += 1")
    assert cache["key"] == 2


@SIZES
@pytest.mark.parametrize("ttl", [3600, "1h", datetime.timedelta(hours=1)])
def test_an_entry_expires(cache, monkeypatch, value, ttl):
    cache.set("key", value, ttl=ttl)
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + 3000)
    assert (cache["key"], len(cache)) == (value, 1)
    monkeypatch.setattr(time, "time", lambda: now + 3601)
    assert (cache.get("key"), "key" in cache, len(cache), cache.entries()) == (None, False, 0, [])
    assert (cache.prune(), entry_files(cache)) == (1, [])


def test_replacing_a_value_replaces_its_expiry(cache):
    cache.set("key", 1, ttl=0)
    assert "key" not in cache
    cache.set("key", 2)
    assert (cache["key"], len(cache)) == (2, 1)


def test_looking_creates_nothing(cache):
    assert (cache.get("key"), cache.entries(), cache.verify()) == (None, [], [])
    assert (cache.stats().size, cache.prune(size=0), cache.clear()) == (0, 0, 0)
    cache.close()
    assert not cache.directory.exists()


def test_a_closed_cache_reopens(cache):
    cache["key"] = 1
    cache.close()
    assert sorted(path.name for path in root(cache).iterdir()) == ["index.sqlite", "locks"]
    assert cache["key"] == 1


def test_a_relative_folder_survives_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cache = Cache("it's 100% a ?folder#")
    monkeypatch.chdir(tmp_path.parent)
    cache["key"] = 1
    cache.close()
    assert Cache(tmp_path / "it's 100% a ?folder#", readonly=True)["key"] == 1


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"size_limit": "lots"}, ValueError, "size_limit must be .* not 'lots'"),
        ({"directory": ""}, ValueError, "directory is empty"),
        ({"directory": 5}, TypeError, "directory must be a path"),
        ({"directory": "s3://bucket/cache"}, ValueError, "remote="),
    ],
)
def test_a_bad_setting_is_named(options, error, message):
    with pytest.raises(error, match=message):
        Cache(**options)


def test_a_file_in_place_of_the_folder_misses_and_refuses_writes(tmp_path):
    (tmp_path / "file").write_text("mine")
    cache = Cache(tmp_path / "file")
    assert cache.get("key") is None
    with pytest.raises(StoreError, match="Not a directory"):
        cache["key"] = 1
    assert (tmp_path / "file").read_text() == "mine"


def test_a_value_that_cannot_be_stored_raises_and_leaves_the_old_one(cache):
    cache["key"] = 1
    with pytest.raises(StoreError, match=r"type list.*generator"):
        cache["key"] = ["before", (n for n in [])]
    assert cache["key"] == 1
    cache["key"] = ["after"]
    assert cache["key"] == ["after"]


@pytest.mark.parametrize("module", [pickle, cloudpickle])
def test_it_pickles_as_its_settings_and_unpickles_once(tmp_path, module):
    cache = Cache(tmp_path / "a", "1MB", verify=True, remote=tmp_path / "b", remote_readonly=True)
    cache["key"] = 1
    copy = pickle.loads(module.dumps(cache))
    assert (copy["key"], repr(copy), copy.__reduce__()) == (1, repr(cache), cache.__reduce__())
    assert pickle.loads(module.dumps(cache)) is copy


def test_the_usual_folder_unpickles_as_the_workers_usual_folder(tmp_path, monkeypatch):
    pickled = pickle.dumps(Cache())
    monkeypatch.setenv("UNDERLAY_CACHE_DIR", str(tmp_path))
    assert pickle.loads(pickled).directory == tmp_path


@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_files_follow_the_umask(cache, umask):
    previous = os.umask(umask)
    try:
        cache["key"] = bytes(100_000)
    finally:
        os.umask(previous)
    paths = [cache.directory, *cache.directory.rglob("*")]
    assert {"index.sqlite-wal", "locks", entry_files(cache)[0].name} <= {p.name for p in paths}
    for path in paths:
        assert stat.S_IMODE(path.stat().st_mode) == (0o777 if path.is_dir() else 0o666) & ~umask


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_readonly_cache_changes_nothing(cache):
    cache["small"], cache["large"] = 1, bytes(100_000)
    cache.close()
    before = snapshot(cache.directory)
    with Cache(cache.directory, readonly=True) as reader:
        assert (reader["small"], reader["large"], reader.verify()) == (1, bytes(100_000), [])
        assert reader.stats().hits == 2
        changes = [lambda: reader.set(1, 2), lambda: reader.__delitem__("small")]
        for change in [*changes, reader.clear, reader.prune]:
            with pytest.raises(StoreError, match="readonly=True"):
                change()
        reader._store.save_many([bytes(16)], [1], function="f")
        assert snapshot(cache.directory) == before
    assert snapshot(cache.directory) == before


def test_a_readonly_cache_sees_a_writer_that_comes_later(cache):
    reader = Cache(cache.directory, readonly=True)
    for value in range(4):
        cache["key"] = value
        if value % 2 == 0:
            cache.close()
        assert reader["key"] == value


def test_an_index_of_a_newer_version_is_left_alone(cache):
    cache["key"] = bytes(100_000)
    cache.close()
    sql(cache, "ALTER TABLE entries ADD COLUMN novelty TEXT; PRAGMA user_version = 2")
    before = snapshot(cache.directory)
    assert cache.get("key") is None
    for change in [lambda: cache.set("key", 1), cache.clear, cache.prune, cache.verify]:
        with pytest.raises(StoreError, match="version 2: upgrade"):
            change()
    assert snapshot(cache.directory) == before


@pytest.mark.parametrize("text", ["0", " OFF ", "false"])
def test_the_environment_turns_reads_and_writes_off(cache, monkeypatch, text):
    cache["key"] = 1
    monkeypatch.setenv("UNDERLAY_CACHE", text)
    cache["key"] = 2
    assert (cache.get("key"), "key" in cache) == (None, False)
    monkeypatch.setenv("UNDERLAY_CACHE", "require")
    assert cache["key"] == 1


def test_a_misspelt_mode_is_refused(cache, monkeypatch):
    monkeypatch.setenv("UNDERLAY_CACHE", "required")
    with pytest.raises(ValueError, match="1, 0, require or check, not 'required'"):
        cache.get("key")


def test_caching_disabled_nests_and_ends_with_an_exception(cache):
    cache["key"] = 1
    with pytest.raises(KeyError), caching_disabled():
        with caching_disabled():
            cache["key"] = 2
        cache["key"]
    assert cache["key"] == 1


def test_the_default_cache_comes_from_the_environment(default, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("UNDERLAY_CACHE_DIR", "~/here")
    monkeypatch.setenv("UNDERLAY_CACHE_SIZE_LIMIT", "2 GiB")
    monkeypatch.setenv("UNDERLAY_CACHE_REMOTE", (tmp_path / "remote").as_uri())
    monkeypatch.setenv("UNDERLAY_CACHE_REMOTE_READONLY", "1")
    assert set_default_cache(None) is default
    default_cache()["key"] = 1
    stats = default_cache().stats()
    assert (stats.directory, stats.size_limit) == (tmp_path / "here", 2**31)
    assert stats.remote.endswith("remote")
    assert not (tmp_path / "remote").exists()


@pytest.mark.parametrize("name", ["UNDERLAY_CACHE_SIZE_LIMIT", "UNDERLAY_CACHE_REMOTE_READONLY"])
def test_a_bad_variable_is_named(default, monkeypatch, name):
    monkeypatch.setenv(name, "maybe")
    set_default_cache(None)
    with pytest.raises(ValueError, match=f"{name} must be"):
        default_cache()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's cache folder")
def test_with_no_variable_the_folder_is_the_platforms(tmp_path, monkeypatch):
    monkeypatch.setenv("UNDERLAY_CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert Cache().directory == tmp_path / "underlay"


def test_the_default_cache_must_be_a_cache():
    with pytest.raises(TypeError, match=r"Cache\(folder\)"):
        set_default_cache("folder")


def test_add_stores_only_where_there_is_no_live_value(cache):
    cache.set("expired", 1, ttl=0)
    assert [cache.add("expired", 2), cache.add("expired", 3), cache["expired"]] == [True, False, 2]
    with ThreadPoolExecutor(6) as pool:
        won = list(pool.map(lambda number: cache.add("key", number), range(6)))
    assert won.count(True) == 1 and cache["key"] == won.index(True)


def test_touch_replaces_the_time_to_live_and_delete_tells_what_it_found(cache):
    cache.set("key", [1], ttl="1m")
    assert (cache.touch("key"), cache.entries()[0].expires, cache["key"]) == (True, None, [1])
    assert (cache.touch("key", ttl=0), "key" in cache, cache.touch("key")) == (True, False, False)
    cache["key"] = 2
    assert (cache.delete("key"), cache.delete("key")) == (True, False)


def test_reversing_a_cache_says_what_to_do_instead(cache):
    with pytest.raises(TypeError, match=r"cache\.entries\(\)"):
        reversed(cache)
