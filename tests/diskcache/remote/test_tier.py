"""What holds for the bytes in every backend."""

import pickle
import random
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
import xxhash

from tests.diskcache.remote.sites import as_entries, leased, open_remote
from underlay_diskcache import Cache, StoreError
from underlay_diskcache._tiers.shared.backend import Absent

pytestmark = pytest.mark.filterwarnings("error:the remote cache")

NAME = "ab" * 16
MIB = 1 << 20


def name_of(number):
    return xxhash.xxh3_128_hexdigest(str(number).encode())


def downloaded(remote, name=NAME, **options):
    try:
        return b"".join(remote.download(name, **options))
    except Absent:
        return None


@pytest.fixture(params=["folder", "redis", "s3", "fsspec"])
def remote(request, tmp_path):
    if request.param == "fsspec":
        pytest.importorskip("fsspec")
        return open_remote(f"local://{tmp_path}/shared")
    return open_remote(request.getfixturevalue(f"{request.param}_site").url)


def test_entries_of_any_size_come_back_whole(remote):
    for size in (1, MIB - 1, MIB, MIB + 1, 5 * MIB, 5 * MIB + 1, 11 * MIB + 7):
        data = random.Random(size).randbytes(size)
        pieces = [data[:1], b"", memoryview(data)[1 : size // 2 + 1], data[size // 2 + 1 :]]
        assert remote.upload(NAME, pieces, size)
        assert downloaded(remote) == data, size


def test_the_stored_bytes_are_the_entry_and_nothing_else(site):
    data = random.Random(0).randbytes(6 * MIB)
    open_remote(site.url).upload(NAME, [data], len(data))
    assert site.names() == [NAME]
    assert site.get(NAME) == data


def test_a_missing_entry_is_no_error(remote):
    assert downloaded(remote) is None
    assert not remote.exists(NAME)
    assert remote.delete(NAME)
    assert remote.prune(size=0) == 0
    assert remote.errors == 0


def test_a_deleted_entry_is_gone(remote):
    remote.upload(NAME, [b"x"], 1)
    assert remote.exists(NAME)
    assert remote.delete(NAME)
    assert not remote.exists(NAME)


def test_an_entry_over_the_limit_is_not_downloaded(remote):
    remote.upload(NAME, [b"12345"], 5)
    assert downloaded(remote, limit=4) is None
    assert downloaded(remote, limit=5) == b"12345"


def test_bulk_reads_give_what_is_there_and_flag_what_is_large(remote):
    entries = {name_of(number): b"x" * number for number in range(1, 140)}
    assert remote.put(as_entries(entries))
    expected = {name: data if len(data) <= 100 else None for name, data in entries.items()}
    assert dict(remote.download_many(map(name_of, range(400)), limit=100)) == expected
    assert dict(remote.download_many(map(name_of, (0, 1)))) == {name_of(1): b"x"}


def test_transfers_use_bounded_memory(remote):
    block = bytes(MIB)
    remote.exists(NAME)  # loads the client library
    tracemalloc.start()
    try:
        assert remote.upload(NAME, [block] * 128, 128 * MIB)
        total = sum(map(len, remote.download(NAME)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    remote.delete(NAME)
    assert total == 128 * MIB
    assert peak < 80 * MIB


def test_a_full_local_disk_is_not_blamed_on_the_remote(remote, tmp_path, monkeypatch):
    def no_space(descriptor):
        raise OSError("no space left")

    Cache(tmp_path / "writer", remote=remote.url)["key"] = bytes(100_000)
    cache = Cache(tmp_path / "reader", remote=remote.url)
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", no_space)
        assert cache.get("key") is None
    assert cache.stats().remote_errors == 0
    assert cache["key"] == bytes(100_000)


def test_a_broken_upload_leaves_the_old_entry_and_no_litter(site):
    def source():
        yield bytes(11 * MIB)
        raise OSError("the local file vanished")

    remote = open_remote(site.url)
    remote.upload(NAME, [b"old"], 3)
    with pytest.warns(RuntimeWarning, match="vanished"):
        assert not remote.upload(NAME, source(), 20 * MIB)
    assert site.names() == [NAME]
    assert downloaded(remote) == b"old"


def test_threads_share_one_remote(remote):
    def round_trip(number):
        remote.upload(name_of(number), [b"%d" % number], len(str(number)))
        return int(downloaded(remote, name_of(number)))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(round_trip, range(32))) == list(range(32))


def test_a_read_only_remote_reads_and_leaves_no_trace(site):
    site.put(NAME, b"theirs")
    remote = open_remote(site.url, readonly=True)
    assert not remote.upload(name_of(1), [b"x"], 1)
    assert not remote.put(as_entries({name_of(2): b"x"}))
    assert not remote.delete(NAME)
    with leased(remote, name_of(3)):
        assert site.names() == [NAME]
    with pytest.raises(StoreError, match="read-only"):
        remote.prune(size=0)
    assert downloaded(remote) == b"theirs"


def test_pruning_removes_the_oldest_first(remote):
    remote.upload(name_of("old"), [bytes(100)], 100)
    time.sleep(2.1)  # S3 tells the time in whole seconds
    remote.upload(name_of("new"), [bytes(200)], 200)
    assert remote.prune(size=300, older_than=3600) == 0
    assert remote.prune(size=299) == 1
    assert remote.exists(name_of("new"))
    assert remote.prune(older_than=0) == 1


def test_pruning_spares_live_leases_and_what_is_not_ours(site):
    site.put("ab-notes.txt", b"mine")
    site.put(NAME, b"entry")
    remote = open_remote(site.url)
    with leased(remote, NAME):
        assert remote.prune(size=0, older_than=0) == 1
        assert site.names() == ["ab-notes.txt", f"{NAME}.lease0"]


def test_a_used_remote_pickles_and_reopens_after_close(site, tmp_path):
    cache = Cache(tmp_path / "local", remote=site.url)
    cache["key"] = "x"
    for reader in (pickle.loads(pickle.dumps(cache)), cache):
        cache.clear()
        cache.close()
        assert reader["key"] == "x"
