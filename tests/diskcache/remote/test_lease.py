import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.diskcache.remote.sites import RedisSite, leased, open_remote
from tests.servers import wait_until
from underlay_diskcache._tiers.shared.lease import Lease

pytestmark = pytest.mark.filterwarnings("error:the remote cache")

NAME = "cd" * 16


def lease_on(site):
    """The lease as another node would take it."""
    return open_remote(site.url).lease(NAME)


def held(site):
    return leased(open_remote(site.url), NAME)


def abandon(site):
    """Leave a lease that nobody renews, as a killed node does."""
    backend = open_remote(site.url).backend()
    assert backend.claim(f"{NAME}.lease0", b"0.5 killed", 0.5)


def poll_together(leases):
    barrier = threading.Barrier(len(leases))

    def poll(lease):
        barrier.wait()
        return lease.poll()

    with ThreadPoolExecutor(len(leases)) as pool:
        return list(pool.map(poll, leases))


def test_one_of_many_claims_succeeds(site):
    link = open_remote(site.url)
    leases = [Lease(link, NAME) for _ in range(3)]
    assert sum(poll_together(leases)) == 1
    for lease in leases:
        lease.release()
    assert site.names() == []


def test_one_of_many_waiters_takes_over_an_expired_lease(site):
    abandon(site)
    link = open_remote(site.url)
    leases = [Lease(link, NAME) for _ in range(3)]
    wait_until(lambda: any(poll_together(leases)), "the lease to expire")
    assert sum(poll_together(leases)) == 1
    for lease in leases:
        lease.release()
    assert site.names() == []


def test_waiters_go_on_together_once_the_entry_is_there(site):
    waiters = [lease_on(site) for _ in range(2)]
    with held(site):
        assert not any(waiter.poll() for waiter in waiters)
        site.put(NAME, b"entry")
    assert all(waiter.poll() for waiter in waiters)
    assert site.names() == [NAME]


def test_a_holder_that_raises_passes_the_lease_on(site):
    first, second = lease_on(site), lease_on(site)
    with pytest.raises(ZeroDivisionError), held(site):
        assert not first.poll()
        raise ZeroDivisionError
    wait_until(first.poll, "the lease")
    assert not second.poll()
    first.release()


def test_a_lease_is_renewed_while_its_holder_works(site, monkeypatch):
    def expiry():
        if isinstance(site, RedisSite):
            return time.time() + site.client.pttl(site.prefix + name) / 1000
        return time.time() - backend.holder(name).age

    backend = open_remote(site.url).backend()
    name = f"{NAME}.lease0"
    monkeypatch.setattr("underlay_diskcache._tiers.shared.lease._RENEWALS", 1000)
    with held(site):
        first = expiry()
        wait_until(lambda: expiry() > first + 1.1, "a renewal")
        assert site.names() == [name]
    assert site.names() == []


def test_nodes_do_not_queue_for_a_value_that_nobody_publishes(site):
    waiter = lease_on(site)
    for gives_up in (False, False, True):
        with held(site):
            assert waiter.poll() == gives_up


@pytest.mark.parametrize("record", [b"inf x", b"nan x", b"\xff" * 1000, b"-1 x", b""])
def test_a_strange_old_lease_holds_nobody_up(folder_site, record):
    folder_site.put(f"{NAME}.lease0", record)
    os.utime(folder_site.path(f"{NAME}.lease0"), (0, 0))
    lease = lease_on(folder_site)
    assert lease.poll()
    lease.release()
    assert folder_site.names() == []


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_release_its_parents_lease(folder_site):
    with held(folder_site) as lease:
        if not (child := os.fork()):
            try:
                lease.release()
            finally:
                os._exit(0)
        os.waitpid(child, 0)
        assert folder_site.names() == [f"{NAME}.lease0"]


def test_waiting_leaves_the_users_random_numbers_alone(folder_site):
    state = random.getstate()
    assert len({lease_on(folder_site).pause() for _ in range(20)}) > 1
    assert random.getstate() == state


def test_without_exclusive_create_every_node_goes_ahead(tmp_path):
    pytest.importorskip("fsspec")
    remote = open_remote(f"local://{tmp_path}")
    with leased(remote, NAME), leased(remote, NAME):
        assert list(tmp_path.iterdir()) == []
