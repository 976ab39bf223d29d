"""How a cache uses a remote. The backends have tests of their own."""

import time
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest

from underlay_diskcache import Cache, StoreError
from underlay_diskcache._cache.plain_keys import key_digest
from underlay_diskcache._runtime.errors import MISSING
from underlay_diskcache._tiers.local.files import Draft

from .support import LARGE, drafts, entry_files, flip

np = pytest.importorskip("numpy")

SIZES = pytest.mark.parametrize("size", [10, 100_000, LARGE], ids=["inline", "read", "mapped"])


@pytest.fixture
def node(tmp_path):
    return lambda name, **options: Cache(tmp_path / name, remote=tmp_path / "remote", **options)


def remote_files(tmp_path):
    return [path for path in (tmp_path / "remote").rglob("*") if path.is_file()]


@SIZES
def test_a_download_is_kept_with_its_function_expiry_and_time(node, size):
    first, second = node("a"), node("b")
    first._store.save_many([key_digest(1)], [np.ones(size, "u1")], function="f", seconds=2, ttl=600)
    assert second[1].sum() == second[1].sum() == size
    stats, (ours,), (theirs,) = second.stats(), second.entries(), first.entries()
    assert (stats.hits, stats.remote_hits, stats.seconds_saved) == (2, 1, 4)
    assert (ours.function, ours.size, ours.expires) == ("f", theirs.size, theirs.expires)
    assert second.verify() == []


@SIZES
@pytest.mark.parametrize("damage", ["cut", "longer", "flipped"])
def test_a_damaged_download_is_a_miss_and_is_not_kept(node, tmp_path, size, damage):
    node("a")["key"] = np.ones(size, "u1")
    (path,) = remote_files(tmp_path)
    content = path.read_bytes()
    path.write_bytes({"cut": content[:-1], "longer": content + b"\0"}.get(damage, content))
    if damage == "flipped":
        flip(path, -1)
    reader = node("b")
    with pytest.warns(Warning, match="damaged"):
        assert reader.get("key") is None
    assert (len(reader), entry_files(reader), drafts(reader)) == (0, [], [])
    assert reader.stats().remote_errors == 1


@SIZES
@pytest.mark.parametrize("options", [{"readonly": True}, {"size_limit": 10}], ids=str)
def test_a_download_that_cannot_be_kept_is_still_a_hit(node, size, options):
    node("a")["key"] = np.ones(size, "u1")
    reader = node("b", **options)
    assert (reader["key"].sum(), len(reader)) == (size, 0)


def test_a_bulk_read_takes_from_both_tiers(node):
    values = [b"row", Fraction(1, 2), bytes(100_000), "local"]
    digests = [key_digest(number) for number in range(5)]
    node("a")._store.save_many(digests[:3], values[:3], function="f")
    reader = node("b")
    reader[3] = "local"
    assert reader._store.load_many(digests) == [*values, MISSING]
    assert (len(reader), reader.stats().remote_hits) == (4, 3)


def test_an_expired_remote_entry_is_absent(node):
    node("a").set("key", 1, ttl=0)
    assert "key" not in node("b")
    assert node("b").stats().remote_errors == 0


def test_delete_and_prune_reach_the_remote_and_clear_does_not(node, tmp_path):
    first = node("a")
    first["kept"] = first["deleted"] = 1
    del node("b")["deleted"]
    assert (first.clear(), first.get("deleted"), first["kept"]) == (2, None, 1)
    with pytest.raises(StoreError, match="read-only"):
        node("b", remote_readonly=True).prune(size=0, remote=True)
    assert (first.prune(size=0, remote=True), remote_files(tmp_path), len(first)) == (1, [], 1)


def test_callers_on_one_node_download_a_large_entry_once(node, monkeypatch):
    node("a")["key"] = np.ones(LARGE, "u1")
    published, publish = [], Draft.publish

    def slowly(draft):
        published.append(time.sleep(0.1))
        publish(draft)

    monkeypatch.setattr(Draft, "publish", slowly)
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda _: node("b")["key"].sum(), range(6))) == [LARGE] * 6
    assert len(published) == 1
