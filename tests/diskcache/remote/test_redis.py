import pytest

from tests.diskcache.remote.sites import leased, open_remote
from tests.diskcache.remote.test_tier import MIB, NAME, downloaded, name_of
from tests.servers import PASSWORD
from underlay_diskcache._tiers.shared.backend import Absent

pytestmark = pytest.mark.filterwarnings("error:the remote cache")


@pytest.fixture
def remote(redis_site):
    return open_remote(redis_site.url)


def test_a_value_over_512_mb_stays_local_with_one_warning(redis_site, remote):
    with pytest.warns(RuntimeWarning, match="stays local") as caught:
        for _ in range(2):
            assert not remote.upload(NAME, [bytes(MIB)] * 513, 513 * MIB)
    assert len(caught) == 1
    assert remote.upload(name_of(1), [b"x"], 1)
    assert redis_site.names() == [name_of(1)]


@pytest.mark.parametrize("size", [6, 3 * MIB])
def test_a_full_server_still_serves_hits(redis_site, remote, size):
    remote.upload(NAME, [b"x"], 1)
    redis_site.client.config_set("maxmemory", 1)
    try:
        with pytest.warns(RuntimeWarning, match="maxmemory") as caught:
            assert not remote.upload(name_of(1), [b"secret".ljust(size)], size)
        assert "secret" not in str(caught[0].message)
        assert downloaded(remote) == b"x"
    finally:
        redis_site.client.config_set("maxmemory", 0)
    assert redis_site.names() == [NAME]


def test_an_upload_evicted_midway_is_not_published(redis_site, remote):
    def source():
        yield bytes(2 * MIB)
        redis_site.client.flushall()
        yield bytes(MIB)

    with pytest.warns(RuntimeWarning, match="evicted"):
        assert not remote.upload(NAME, source(), 3 * MIB)
    assert redis_site.names() == []


def test_an_entry_evicted_while_being_read_is_a_miss(redis_site, remote):
    remote.upload(NAME, [bytes(20 * MIB)], 20 * MIB)
    with pytest.raises(Absent):
        for _ in remote.download(NAME):
            redis_site.client.flushall()
    assert remote.errors == 0


def test_a_wrong_password_is_reported_and_not_shown(redis_site):
    remote = open_remote(redis_site.url.replace(PASSWORD, "hunter2"))
    with pytest.warns(RuntimeWarning, match="Authentication") as caught:
        assert downloaded(remote) is None
    assert "hunter2" not in f"{caught[0].message} {remote!r} {remote.display}"


def test_keys_of_another_type_are_misses_and_get_replaced(redis_site, remote):
    for name in (NAME, f"{NAME}.lease0"):
        redis_site.client.rpush(redis_site.prefix + name, "a list")
    assert downloaded(remote) is None
    assert list(remote.download_many([NAME])) == []
    with leased(remote, NAME):
        assert remote.upload(NAME, [b"x"], 1)
    assert downloaded(remote) == b"x"


def test_a_lease_with_no_expiry_holds_nobody_up(redis_site, remote):
    redis_site.put(f"{NAME}.lease0", b"for ever")
    with leased(remote, NAME):
        assert f"{NAME}.lease1" in redis_site.names()


def test_a_connection_that_the_server_dropped_is_reopened(redis_site, remote):
    remote.upload(NAME, [b"x"], 1)
    redis_site.client.client_kill_filter(_type="normal", skipme=True)
    assert downloaded(remote) == b"x"
