"""`each=` on hosts that have their own caches, and share a remote or a disk."""

import json

import pytest

from tests.support import run_python, write
from underlay_diskcache import Cache

np = pytest.importorskip("numpy")

pytestmark = pytest.mark.filterwarnings("error:the remote cache")

# Its processes are forks, which spares each the imports.
PROGRAM = """
    import json, multiprocessing, os, random, sys, time
    from pathlib import Path

    import numpy as np

    from underlay_diskcache import Cache, memoize
    from underlay_diskcache._tiers.shared import lease

    REMOTE, LOG = sys.argv[1] or None, Path("batches.log")
    Cache("unused", remote=REMOTE).get("what a remote needs is now imported")
    fork = multiprocessing.get_context("fork")

    def plain(items):
        return np.outer(items, np.arange(2000.0))

    @memoize(each="items", batch_size=4, ignore=("pause", "LOG"), inputs=False)
    def embed(items, pause):
        with LOG.open("a") as log:
            log.write(f"{os.getpid()} {items[0]}\\n")
        pause()
        return plain(items)

    def batches():
        return [line.split() for line in LOG.read_text().splitlines()]

    def wait_until(condition):
        deadline = time.monotonic() + 200
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.002)

    def host(number, items, pause, streams=False, workers=None):
        def work():
            cache = Cache(f"host{number if REMOTE else ''}", remote=REMOTE)
            run = embed.with_options(cache=cache, workers=workers)
            rows = np.concatenate(list(run.stream(items, pause))) if streams else run(items, pause)
            assert np.array_equal(rows, plain(items))

        process = fork.Process(target=work, daemon=True)
        process.start()
        return process

    def finished(*processes):
        for process in processes:
            process.join()
        assert {process.exitcode for process in processes} == {0}
        return batches()

    def share():
        def until_all_work():
            wait_until(lambda: len(dict(batches())) == 3)

        return finished(*[host(n, range(48), until_all_work, streams=n == 2) for n in range(3)])

    def take_over():
        doomed = host(0, range(100, 116), lambda: time.sleep(600))
        wait_until(batches)
        heir = host(1, range(100, 116), int)
        wait_until(lambda: len(batches()) >= 4)
        doomed.kill()
        return finished(heir)

    def kill_at_random():
        chance, items = random.Random(0), range(200, 320)
        for number in range(4):
            goal = len(batches()) + chance.randint(1, 6)
            process = host(10 + number, items, lambda: time.sleep(0.01), number % 2, workers=2)
            wait_until(lambda: len(batches()) >= goal or not process.is_alive())
            time.sleep(chance.random() * 0.02)
            process.kill()
            process.join()
        return finished(host(20, items, int, workers=2))

    found = {}
    for scene in (share, take_over, kill_at_random):
        LOG.write_text("")
        found[scene.__name__] = [int(first) for _, first in scene()]
        lease._LIFETIME = 2 / 120
    print(json.dumps(found))
"""


@pytest.mark.parametrize("place", ["disk", "folder", "redis", "s3"])
def test_processes_split_the_batches_and_a_kill_costs_only_those_in_flight(
    place, request, tmp_path
):
    url = "" if place == "disk" else request.getfixturevalue(f"{place}_site").url
    program = write(tmp_path / "program.py", PROGRAM)
    firsts = json.loads(run_python(program, url, cwd=tmp_path).stdout)
    assert sorted(firsts["share"]) == list(range(0, 48, 4))
    assert sorted(firsts["take_over"]) == [100, 100, 104, 108, 112]
    assert set(firsts["kill_at_random"]) == set(range(200, 320, 4))
    assert len(firsts["kill_at_random"]) <= 30 + 4 * 2
    for folder in tmp_path.glob("host*"):
        assert Cache(folder).verify() == []


@pytest.fixture
def embed_on(site, tmp_path):
    """Given a host's name, `embed` on that host, which returns the items that it computed."""

    def vectors(items, computed):
        computed.extend(items)
        with open(tmp_path / "scale") as file:
            return np.outer(items, np.ones(384, "float32")) * int(file.read())

    def embed_on(name, items, **options):
        with Cache(tmp_path / name, remote=site.url, **options) as cache:
            embed_on.function = cache.memoize(
                vectors, each="items", batch_size=100, ignore=("computed", "tmp_path")
            )
            rows = embed_on.function(items, computed := [])
        assert np.array_equal(rows, vectors(items, []))
        return computed

    (tmp_path / "scale").write_text("1")
    return embed_on


def test_a_remote_holds_packs_of_which_a_host_fetches_those_that_it_needs(site, embed_on, tmp_path):
    embed_on("first", range(500))
    assert len(site.names()) <= 12
    assert embed_on("second", [499, 3, 500]) == [500]
    assert Cache(tmp_path / "second").stats().remote_hits == 2
    assert len(Cache(tmp_path / "second").entries("vectors")) == 3
    assert embed_on("first", range(501)) == []
    for _ in range(2):
        assert embed_on("reader", [250, 501], readonly=True) == [501]
        assert embed_on("small", range(499, 0, -1), size_limit="700kB") == []


def test_forget_and_the_versions_of_a_file_reach_the_remote(embed_on, tmp_path):
    embed_on("first", range(4))
    (tmp_path / "scale").write_text("2")
    assert embed_on("second", range(4)) == [0, 1, 2, 3]
    assert embed_on("first", [2, 1]) == []
    (tmp_path / "scale").write_text("1")
    assert embed_on("second", [0]) == []
    assert embed_on.function.forget([1], [])
    assert embed_on("third", range(4)) == [1]


def test_damage_in_the_remote_is_a_miss(site, embed_on):
    embed_on("first", range(4))
    pack = max((name for name in site.names() if "." not in name), key=lambda n: len(site.get(n)))
    site.put(pack, site.get(pack)[:-1] + b"?")
    with pytest.warns(RuntimeWarning, match="damaged"):
        assert embed_on("second", range(4)) == [0, 1, 2, 3]
    assert embed_on("third", range(4)) == []
