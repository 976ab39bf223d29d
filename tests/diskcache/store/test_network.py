"""A cache folder on a network mount, by simulation: a mount table, and a folder for each node."""

import shutil
import tempfile

import pytest

from underlay_diskcache import Cache, StoreError
from underlay_diskcache._cache.plain_keys import key_digest
from underlay_diskcache._tiers import filesystems
from underlay_diskcache._tiers.shared.folder import FolderBackend

from .support import disk_use


@pytest.fixture
def home(tmp_path, monkeypatch):
    table = tmp_path / "mounts"
    table.write_text(
        "/dev/sda1 / ext4 rw 0 0\n"
        f"systemd-1 {tmp_path}/my\\040home autofs rw 0 0\n"
        f"filer:/home {tmp_path}/my\\040home nfs4 rw,vers=4.2 0 0\n"
        f"tmpfs {tmp_path}/my\\040home/scratch tmpfs rw 0 0\n"
        f"mds@tcp:/fs {tmp_path}/project lustre rw 0 0\n"
        f"host: {tmp_path}/laptop fuse.sshfs rw 0 0\n"
    )
    monkeypatch.setattr(filesystems, "MOUNT_TABLE", str(table))
    return tmp_path / "my home"


@pytest.fixture
def node(home, tmp_path, monkeypatch):
    def open_on(name, **options):
        monkeypatch.setenv("UNDERLAY_CACHE_LOCAL_DIR", str(tmp_path / name))
        return Cache(home / "cache", **options)

    return open_on


def test_the_innermost_mount_decides(home, tmp_path):
    (tmp_path / "link").symlink_to(home)
    expected = {
        "my home": "nfs4", "my home/not/yet": "nfs4", "link/cache": "nfs4", "project/a": "lustre",
        "laptop": "fuse.sshfs", "my home/scratch/a": None, "my home2": None, "": None,
    }  # fmt: skip
    assert {path: filesystems.network_filesystem(tmp_path / path) for path in expected} == expected


def test_the_index_stays_on_the_node_and_stats_say_so(node, home, tmp_path):
    first, second = node("a"), node("b")
    first["small"], first["large"] = 1, bytes(100_000)
    assert (second["small"], second["large"]) == (1, bytes(100_000))
    assert not [path for path in home.rglob("*") if "sqlite" in path.name or path.name == "locks"]
    stats = second.stats()
    assert (stats.network_filesystem, stats.directory, stats.remote) == (
        "nfs4",
        home / "cache",
        None,
    )
    assert stats.local_directory.parent == tmp_path / "b"
    assert list(stats.local_directory.rglob("index.sqlite"))


@pytest.mark.parametrize("size", [1, 100_000])
def test_a_value_replaced_or_deleted_on_one_node_is_so_on_all(node, size):
    first, second = node("a"), node("b")
    for value in (b"a" * size, b"b" * size):
        first["key"] = value
        assert second["key"] == second["key"] == value
    assert second.stats().remote_hits == 2
    del first["key"]
    assert "key" not in second


def test_clear_and_prune_reach_the_folder(node, home):
    for function in ("m.f", "m.g", "m.h"):
        node("a")._store.save_many([key_digest(function)], [1], function=function)
    assert node("b").clear("f") == 1
    assert [key in node("c") for key in ("m.f", "m.g")] == [False, True]
    assert node("b").prune(size=disk_use(home / "cache/entries-v1") - 1) == 1
    assert (node("b").clear(), disk_use(home / "cache/entries-v1")) == (1, 0)


def test_the_size_limit_holds_in_the_folder(node, home):
    for key in range(10):
        node(f"node {key}", size_limit=500_000)[key] = bytes(100_000)
    assert 300_000 < disk_use(home / "cache/entries-v1") <= 500_000


def test_a_remote_is_a_third_tier(node, tmp_path):
    node("a", remote=tmp_path / "remote")["key"] = 1
    assert node("b")["key"] == Cache(tmp_path / "laptop cache", remote=tmp_path / "remote")["key"]


def test_a_readonly_cache_reads_the_folder_and_leaves_it(node, home):
    node("a")["key"] = 1
    reader = node("b", readonly=True)
    with pytest.raises(StoreError, match="readonly"):
        reader.clear()
    assert reader["key"] == 1


def test_set_raises_if_the_folder_does_not_take_the_value(node, home):
    home.write_text("not a folder")
    with pytest.warns(Warning), pytest.raises(StoreError, match="network mount"):
        node("a")["key"] = 1


def test_the_nodes_folder_is_private_and_off_the_network(home, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    ours = Cache(home / "cache").stats().local_directory.parent
    assert (ours.parent, ours.stat().st_mode & 0o777) == (tmp_path, 0o700)
    monkeypatch.setenv("UNDERLAY_CACHE_LOCAL_DIR", str(home / "local"))
    with pytest.raises(ValueError, match=r"own disk, but .* is on nfs4"):
        Cache(home / "cache")


@pytest.mark.parametrize(
    "kind", ["fuse", "virtiofs", "vboxsf", "fakeowner", "fuse.grpcfuse", "fuse.drive", "newfs"]
)
def test_a_file_system_that_is_not_known_to_be_local_gets_no_index(node, home, tmp_path, kind):
    table = tmp_path / "mounts"
    table.write_text(table.read_text().replace("nfs4", kind))
    cache = node("a")
    cache["key"] = 1
    assert (cache.stats().network_filesystem, list(home.rglob("*sqlite*"))) == (kind, [])


@pytest.fixture
def earlier(home, tmp_path):
    """The values of a cache on the mount that has its index there, with a log not yet merged."""
    values = {"small": 1, "large": bytes(100_000), "other": "kept"}
    with Cache(tmp_path / "was local") as cache:
        for key, value in values.items():
            cache[key] = value
        shutil.copytree(cache.directory, home / "cache")
    assert (home / "cache/underlay-v1/index.sqlite-wal").stat().st_size
    return values


@pytest.mark.parametrize("readonly", [False, True])
def test_a_cache_with_its_index_on_the_mount_keeps_its_entries(node, home, earlier, readonly):
    def index():
        return {path.name: path.read_bytes() for path in home.rglob("index.sqlite*")}

    before = index()
    assert len(node("a", readonly=readonly)) == 3
    for name in "ab":
        cache = node(name, readonly=readonly)
        assert {key: cache[key] for key in earlier} == earlier
    assert index() == before


def test_entries_that_were_copied_from_that_index_do_not_come_back(node, earlier):
    node("a")["small"] = 2
    del node("b")["large"]
    assert [node("c").get(key) for key in earlier] == [2, None, "kept"]
    node("c").clear()
    assert "other" not in node("d")


@pytest.mark.parametrize("readonly", [False, True])
def test_rows_in_that_index_keep_hitting(node, home, tmp_path, readonly):
    def double(items):
        return [item * 2 for item in items]

    with Cache(tmp_path / "was local") as cache:
        cache.memoize(double, each="items", batch_size=2)([1, 2, 3])
    shutil.copytree(cache.directory, home / "cache")
    assert len(node("a", readonly=readonly)) == 3
    for name in "ab":
        assert node(name, readonly=readonly).memoize(double, each="items").peek([3, 1]) == [6, 2]


def test_those_rows_hit_on_this_node_though_the_folder_refuses_their_listings(
    node, home, tmp_path, monkeypatch
):
    def double(items):
        return [item * 2 for item in items]

    def refuse(*_):
        raise OSError("over quota")

    with Cache(tmp_path / "was local") as cache:
        cache.memoize(double, each="items", batch_size=2)([1, 2, 3])
    shutil.copytree(cache.directory, home / "cache")
    with monkeypatch.context() as patch, pytest.warns(Warning, match="over quota"):
        patch.setattr(FolderBackend, "enlist", refuse)
        first = node("a")
    assert first.memoize(double, each="items").peek([3, 1]) == [6, 2]
    assert node("b").memoize(double, each="items").peek([3, 1]) == [6, 2]  # The copying goes on.


def test_rows_are_shared_forgotten_and_cleared_through_the_mount(node):
    def double(items):
        return [item * 2 for item in items]

    first, second, third, fourth = (node(name).memoize(double, each="items") for name in "abcd")
    first([1, 2, 3])
    assert second.peek([3, 1]) == [6, 2] and second.forget([1])
    assert [third.explain([item]).hit for item in (1, 2)] == [False, True]
    third.clear()
    assert not fourth.explain([2]).hit
