"""Many callers, and callers that are killed."""

import contextlib
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.diskcache.fetch.web import BODY, send
from tests.servers import wait_until
from underlay_diskcache import fetch
from underlay_diskcache._fetch import download

CALLER = """
import sys
from underlay_diskcache import fetch

print("calling", flush=True)
print(fetch(*sys.argv[1:]).stat().st_size)
"""


def start(*arguments):
    command = [sys.executable, "-c", CALLER, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_processes_that_ask_together_make_one_request(web):
    web.steps = [lambda handler: (go.wait(), send()(handler))]
    go = threading.Event()
    callers = [start(web.url) for _ in range(4)]
    for caller in callers:
        caller.stdout.readline()
    wait_until(lambda: web.seen, "the first request")
    go.set()
    assert [int(caller.communicate()[0]) for caller in callers] == [len(BODY)] * 4
    assert len(web.seen) == 1


@pytest.mark.parametrize("mount", [None, "nfs4"])
def test_threads_that_ask_together_make_one_request(web, monkeypatch, mount):
    monkeypatch.setattr(download, "network_filesystem", lambda path: mount)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda url: fetch(url).read_bytes(), [web.url] * 8)) == {BODY}
    assert len(web.seen) == 1


def test_a_killed_download_is_invisible_and_is_resumed(web, tmp_path):
    target = tmp_path / "out" / "data.bin"
    web.steps = [send(cut=100_000, hold=(wake := threading.Event())), send()]
    with start(web.url, target) as caller:
        try:
            wait_until(lambda: any(p.stat().st_size for p in tmp_path.glob("out/*")), "bytes")
        finally:
            caller.kill()
    wake.set()
    assert not target.exists()
    assert fetch(web.url, target).read_bytes() == BODY
    assert web.ranges[1].startswith("bytes=")
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize("second", [BODY, BODY[::-1]], ids=["same file", "changed file"])
def test_with_no_lock_at_all_each_caller_still_gets_a_whole_file(
    web, tmp_path, monkeypatch, second
):
    monkeypatch.setattr(download, "claim", lambda destination: contextlib.nullcontext())
    target = tmp_path / "out" / "data.bin"
    web.steps = [send(cut=100_000, hold=(wake := threading.Event())), send(second)]
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(lambda: fetch(web.url, target).read_bytes())
        try:
            wait_until(lambda: any(p.stat().st_size for p in tmp_path.glob("out/*")), "bytes")
            assert fetch(web.url, target).read_bytes() == second
        finally:
            wake.set()
        assert first.result() == second
    assert list(target.parent.iterdir()) == [target]
