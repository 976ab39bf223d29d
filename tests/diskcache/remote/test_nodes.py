"""Nodes that share a remote, as users meet them: each has its own local cache."""

import os
import pickle
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.diskcache.remote.sites import leased
from tests.servers import PASSWORD, wait_until
from tests.support import write
from underlay_diskcache import Cache
from underlay_diskcache._tiers.shared.tier import SharedTier

np = pytest.importorskip("numpy")

pytestmark = pytest.mark.filterwarnings("error:the remote cache")

PROGRAM = """
    import os, time
    from pathlib import Path

    from underlay_diskcache import default_cache, memoize
    from underlay_diskcache._tiers.shared import lease

    def note(event):
        Path(os.environ["EVENTS"], f"{event}-{os.getpid()}").touch()

    @memoize(inputs=False)  # Its files are signals to and from the test.
    def prepare(count):
        note("computing")
        while not Path(os.environ["EVENTS"], "finish").exists():
            time.sleep(0.02)
        return [bytes([count]) * 300_000, {"count": count}]

    def poll(self, real=lease.Lease.poll):
        if not (over := real(self)):
            note("waiting")
        return over

    lease.Lease.poll = poll
    lease._LIFETIME *= float(os.environ.get("SHORTEN_LEASE", 1))
    assert prepare(7) == [b"\\7" * 300_000, {"count": 7}]
    print(default_cache().stats().remote_hits, default_cache().stats().remote_errors)
"""


class Cluster:
    """Runs the program as other machines would: own folder, home, cache and hash seed."""

    def __init__(self, folder, url):
        self.folder, self.url, self.nodes = folder, url, []
        self.events = folder / "events"
        self.events.mkdir()

    def start(self, **variables):
        home = self.folder / f"node-{len(self.nodes)}"
        variables |= {
            "EVENTS": str(self.events),
            "PYTHONHASHSEED": str(len(self.nodes)),
            "UNDERLAY_CACHE_DIR": str(home / "cache"),
            "UNDERLAY_CACHE_REMOTE": self.url,
            "XDG_CONFIG_HOME": str(home / "config"),
        }
        command = [sys.executable, write(home / "project" / "prepare.py", PROGRAM)]
        node = subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE)
        self.nodes.append(node)
        return node

    def count(self, event):
        return len(list(self.events.glob(f"{event}-*")))

    def let_finish(self):
        (self.events / "finish").touch()


def remote_hits(node):
    output, _ = node.communicate(timeout=300)
    assert node.returncode == 0
    hits, errors = map(int, output.split())
    assert errors == 0
    return hits


@pytest.fixture
def cluster(site, tmp_path):
    cluster = Cluster(tmp_path, site.url)
    yield cluster
    for node in cluster.nodes:
        node.kill()
        node.communicate()


@pytest.fixture
def node(site, tmp_path):
    """Opens a cache with an empty local tier."""
    caches = []

    def open_cache(**options):
        caches.append(Cache(tmp_path / f"local-{len(caches)}", remote=site.url, **options))
        return caches[-1]

    yield open_cache
    for cache in caches:
        cache.close()


def square(number):
    return number * number


def test_four_nodes_that_miss_together_compute_once_and_a_fifth_hits(site, cluster):
    nodes = [cluster.start() for _ in range(4)]
    wait_until(lambda: cluster.count("computing") + cluster.count("waiting") >= 4, "the nodes", 300)
    cluster.let_finish()
    assert sorted(map(remote_hits, nodes)) == [0, 1, 1, 1]
    assert remote_hits(cluster.start()) == 1
    assert cluster.count("computing") == 1
    assert len(site.names()) == 1


def test_a_node_killed_while_computing_is_taken_over(site, cluster):
    victim = cluster.start(SHORTEN_LEASE="0.01")  # 3.6 s
    wait_until(lambda: cluster.count("computing"), "the first node")
    heir = cluster.start()
    # On a stalled machine the short lease may lapse first, which is a takeover too.
    wait_until(lambda: cluster.count("waiting") or cluster.count("computing") == 2, "the second")
    victim.kill()
    victim.wait()
    cluster.let_finish()
    assert remote_hits(heir) == 0
    assert cluster.count("computing") == 2
    [entry] = site.names()
    assert "lease" not in entry


def test_a_download_is_kept_so_that_the_next_hit_is_local(site, node):
    array = np.arange(2_000_000, dtype=np.float32)
    node().set("array", array)
    second = node()
    assert np.array_equal(second["array"], array)
    with site.frozen():
        assert np.array_equal(second["array"], array)
    stats = second.stats()
    assert (stats.hits, stats.remote_hits, stats.remote_errors) == (2, 1, 0)


def test_ranks_on_one_node_download_a_large_entry_once(folder_site, tmp_path, monkeypatch):
    def download(name):
        for chunk in SharedTier.download(cache._store.remote, name):
            try:
                yield chunk
            finally:
                if threading.get_ident() not in begun:  # all four have a download under way
                    begun.add(threading.get_ident())
                    barrier.wait()
        finished.append(name)

    array, barrier, begun, finished = np.arange(1_000_000), threading.Barrier(4), set(), []
    Cache(tmp_path / "writer", remote=folder_site.url).set("array", array)
    cache = Cache(tmp_path / "node", remote=folder_site.url)
    monkeypatch.setattr(cache._store.remote, "download", download)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(got, array) for got in pool.map(cache.get, ["array"] * 4))
    assert len(finished) == 1


def test_items_are_shared_one_by_one(node):
    def lengths(texts):
        computed.extend(texts)
        return np.array([[len(text)] * 4 for text in texts])

    computed, texts = [], ["a" * length for length in range(40)]
    node().memoize(lengths, each="texts", ignore=("computed",))(texts[:30])
    computed.clear()
    rows = node().memoize(lengths, each="texts", ignore=("computed",))(texts)
    assert rows[:, 0].tolist() == list(range(40))
    assert computed == texts[30:]


@pytest.mark.parametrize("outage", ["stopped", "frozen"])
def test_an_outage_costs_one_timeout_and_one_warning_and_ends(site, node, outage):
    cache = node()
    squared, link = cache.memoize(square), cache._store.remote
    squared(0)
    link.timeout = 0.5
    with getattr(site, outage)(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert squared(1) == 1
        link._everything.until += 3600  # however slow this machine, the pause outlasts the calls
        assert [squared(number) for number in range(20)] == [number**2 for number in range(20)]
        cache["key"] = "value"
        assert cache["key"] == "value"
    [warning] = [each for each in caught if "remote cache" in str(each.message)]
    assert warning.filename == __file__
    assert PASSWORD not in f"{warning.message} {cache!r} {cache.stats()}"
    assert cache.stats().remote_errors == 1

    link.timeout = 120
    link._everything.until = 0
    cache["after"] = "the outage"
    assert node()["after"] == "the outage"


class Planted:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def flip(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize("length", [10, 300_000])
def test_a_damaged_or_planted_entry_is_a_miss_and_heals(site, node, tmp_path, length):
    def count_up(length):
        return np.arange(length)

    cache = node()
    cache.memoize(count_up)(length)
    [name] = site.names()
    good = site.get(name)
    cache.memoize(count_up)(length + 1)
    [other] = set(site.names()) - {name}
    damage = [b"", good[:7], good[:-1], good + b"\0", site.get(other)]
    damage += [flip(good, position) for position in (0, 30, len(good) // 2, len(good) - 2)]
    damage.append(pickle.dumps(Planted(tmp_path / "ran")))
    for index, data in enumerate(damage):
        site.put(name, data)
        cache.clear()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the remote cache .* damaged entry")
            assert np.array_equal(cache.memoize(count_up)(length), np.arange(length)), index
        assert cache.stats().remote_hits == 0, index
    assert not (tmp_path / "ran").exists()
    cache.clear()
    cache.memoize(count_up)(length)
    assert cache.stats().remote_hits == 1


def test_an_object_loads_only_with_the_secret_that_signed_it(node, tmp_path, monkeypatch):
    monkeypatch.setenv("UNDERLAY_CACHE_SECRET", "a stranger's secret" * 2)
    node().set("key", Planted(tmp_path / "ran"))
    monkeypatch.setenv("UNDERLAY_CACHE_SECRET", "the secret of our team" * 2)
    assert node().get("key", "a miss") == "a miss"
    assert not (tmp_path / "ran").exists()
    node().set("key", Planted(tmp_path / "ran"))
    node().get("key")
    assert (tmp_path / "ran").exists()


def test_a_read_only_node_hits_and_writes_nothing(site, node):
    node().memoize(square)(2)
    before, student = site.names(), node(remote_readonly=True)
    assert [student.memoize(square)(number) for number in (2, 3)] == [4, 9]
    assert student.stats().remote_hits == 1
    assert site.names() == before


def test_pruning_the_remote_leaves_the_local_tier(site, node):
    cache = node()
    cache["a"], cache["b"] = 1, 2
    assert cache.prune(older_than="30d", remote=True) == 0
    assert cache.prune(size=0, remote=True) == 2
    assert (site.names(), len(cache)) == ([], 2)


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_forked_data_loader_workers_share_the_remote_with_their_parent(site, node):
    torch = pytest.importorskip("torch")

    def sample(index):
        return torch.full((3,), index)

    class Samples:
        def __init__(self, cache):
            self.cache, self.sample = cache, cache.memoize(sample)

        def __len__(self):
            return 8

        def __getitem__(self, index):
            return self.sample(index), self.cache.stats().remote_errors

    for expected_hits in (0, 8):
        cache = node()
        cache["opened"] = "before the fork"
        options = {"num_workers": 2, "multiprocessing_context": "fork", "batch_size": None}
        with leased(cache._store.remote, "ef" * 16):  # its renewing thread is running
            rows, errors = zip(*torch.utils.data.DataLoader(Samples(cache), **options), strict=True)
        assert torch.stack(rows)[:, 0].tolist() == list(range(8))
        cache["used"] = "after the fork"
        assert (cache.stats().remote_hits, sum(errors)) == (expected_hits, 0)
        assert len(site.names()) == 10
