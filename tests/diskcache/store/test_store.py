"""The writes that depend on what is there, and what a new folder is given."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import run
from underlay_diskcache import Cache
from underlay_diskcache._cache.plain_keys import key_digest

KEY = key_digest("key")


@pytest.mark.parametrize("size", [1, 100_000])
def test_of_callers_that_add_together_one_wins(tmp_path, size):
    def add(number):
        cache = Cache(tmp_path / str(number % 2), remote=tmp_path / "shared")
        return cache._store.add(KEY, bytes([number]) * size, None)

    with ThreadPoolExecutor(6) as pool:
        won = list(pool.map(add, range(6)))
    assert sum(won) == 1
    assert Cache(tmp_path / "0", remote=tmp_path / "shared")["key"][0] == won.index(True)


def test_add_replaces_an_expired_value_and_touch_does_not_revive_it(tmp_path):
    cache = Cache(tmp_path)
    cache.set("key", "old", ttl=0)
    assert not cache._store.touch(KEY, 60)
    assert cache._store.add(KEY, "new", 1000)
    assert cache._store.touch(KEY, 5000)
    assert cache["key"] == "new" and cache.entries()[0].expires > time.time() + 4000


def test_touch_never_undoes_a_write_that_comes_in_between(tmp_path, monkeypatch):
    cache = Cache(tmp_path)
    cache["key"] = "old"
    real = cache._store._replace

    def replace(seen, entry):
        monkeypatch.undo()
        cache["key"] = "new"
        return real(seen, entry)

    monkeypatch.setattr(cache._store, "_replace", replace)
    assert cache._store.touch(KEY, 60)
    assert cache["key"] == "new" and cache.entries()[0].expires


@pytest.mark.parametrize(
    "use",
    [
        lambda cache: cache.set("key", 1),
        lambda cache: cache.set("key", bytes(100_000)),
        lambda cache: cache.memoize(lambda: 1)(),
    ],
)
def test_git_ignores_a_new_cache_folder(tmp_path, use):
    run("git", "init", cwd=tmp_path)
    use(Cache(tmp_path / "new" / "cache"))
    assert run("git", "status", "--porcelain", cwd=tmp_path).stdout == ""


def test_a_folder_that_holds_other_files_gets_no_gitignore(tmp_path):
    (tmp_path / "train.py").touch()
    Cache(tmp_path)["key"] = 1
    assert not (tmp_path / ".gitignore").exists()
