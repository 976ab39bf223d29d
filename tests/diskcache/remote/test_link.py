"""Timeouts and pauses. `test_nodes.py` has the same outages through `Cache`."""

import errno
import itertools
import threading
import time
from types import SimpleNamespace

import pytest

from tests.diskcache.remote.sites import open_remote
from tests.servers import wait_until
from underlay_diskcache._tiers.shared import link as link_module
from underlay_diskcache._tiers.shared.link import relay

pytestmark = pytest.mark.filterwarnings("ignore:the remote cache")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(link_module, "time", clock)
    monkeypatch.setattr(link_module, "jitter", lambda: 1)
    return clock


@pytest.fixture
def link(folder_site):
    return open_remote(folder_site.url)


def works(backend):
    return ()


def fails(backend):
    raise OSError(errno.ENOSPC, "No space left on device")


def times_out(backend):
    raise TimeoutError


def test_pauses_double_to_a_limit_and_start_again_after_a_success(link, clock):
    def pause_after_failure():
        link.attempt(fails)
        return (link._everything.until - clock.now) / link.timeout

    pauses = []
    for _ in range(7):
        pauses.append(pause_after_failure())
        assert not link.attempt(works)
        clock.now += pauses[-1] * link.timeout
    assert pauses == [3, 6, 12, 24, 48, 60, 60]
    assert link.errors == 7
    assert link.attempt(works)
    assert pause_after_failure() == 3


def test_a_refused_write_does_not_stop_reads(link, clock):
    assert not link.attempt(fails, writes=True)
    assert not link.attempt(works, writes=True)
    assert link.attempt(works)


def test_a_write_that_times_out_stops_reads_too(link, clock):
    assert not link.attempt(times_out, writes=True)
    assert not link.attempt(works)


def test_the_deadline_is_on_progress_and_not_on_the_whole():
    def steady():
        for number in range(250):
            time.sleep(0.01)
            yield number

    assert list(relay(steady, timeout=2)) == list(range(250))


def test_work_that_stalls_midway_is_abandoned_and_ends_when_it_wakes():
    wake, ended = threading.Event(), threading.Event()

    def stalls():
        try:
            wake.wait()
            yield from itertools.count()
        finally:
            ended.set()

    with pytest.raises(TimeoutError, match="UNDERLAY_CACHE_REMOTE_TIMEOUT"):
        list(relay(stalls, timeout=0.05))
    wake.set()
    assert ended.wait(60)


def test_work_runs_only_a_little_ahead_of_its_reader():
    produced = []
    items = relay(lambda: (produced.append(n) for n in itertools.count()), timeout=60)
    next(items)
    wait_until(lambda: len(produced) >= 4, "the worker to fill the queue")
    time.sleep(0.05)
    assert len(produced) == 4
    items.close()
