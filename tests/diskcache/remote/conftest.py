import pytest

from tests.diskcache.remote.sites import FolderSite, RedisSite, S3Site
from tests.servers import RedisServer, S3Server, or_skip


@pytest.fixture(scope="package")
def redis_server(tmp_path_factory):
    with or_skip(RedisServer, tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="package")
def s3_server(tmp_path_factory):
    with or_skip(S3Server, tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(autouse=True)
def _patience(monkeypatch):
    """A loaded machine must not look like an outage. Tests of outages shorten this."""
    monkeypatch.setenv("UNDERLAY_CACHE_REMOTE_TIMEOUT", "120")


@pytest.fixture
def folder_site(tmp_path):
    return FolderSite(tmp_path / "shared folder")


@pytest.fixture
def redis_site(redis_server):
    site = RedisSite(redis_server)
    with site.client:
        yield site


@pytest.fixture
def s3_site(s3_server, monkeypatch):
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    import fsspec.config  # which has read its variables already, perhaps for an earlier server

    monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": s3_server.endpoint})
    site = S3Site(s3_server)
    yield site
    site.client.close()


@pytest.fixture(params=["folder", "redis", "s3"])
def site(request):
    return request.getfixturevalue(f"{request.param}_site")
