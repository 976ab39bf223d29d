from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from tests.diskcache.remote.test_tier import MIB, NAME, downloaded, name_of
from underlay_diskcache._tiers.shared.backend import Absent
from underlay_diskcache._tiers.shared.tier import open_remote

pytestmark = pytest.mark.filterwarnings("error:the remote cache")


@pytest.fixture
def remote(s3_site):
    return open_remote(s3_site.url)


@pytest.fixture
def requests(remote, monkeypatch):
    """The names of the S3 operations that the remote asks for."""
    backend, made = remote.link.backend(), []
    real = backend._call

    def call(method, **arguments):
        made.append(method)
        return real(method, **arguments)

    monkeypatch.setattr(backend, "_call", call)
    return made


def test_a_missing_bucket_is_a_failure_and_not_a_miss(s3_site):
    remote = open_remote("s3://no-such-bucket/prefix")
    with pytest.warns(RuntimeWarning, match="bucket does not exist"):
        assert downloaded(remote) is None
    assert remote.errors == 1


def test_wrong_keys_are_reported_and_not_shown(s3_site, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    with pytest.warns(RuntimeWarning, match="PermissionError") as caught:
        assert downloaded(open_remote(s3_site.url)) is None
    assert "hunter2" not in str(caught[0].message)


def test_an_entry_replaced_while_being_read_is_a_miss(s3_site, remote):
    remote.upload(NAME, [bytes(11 * MIB)], 11 * MIB)
    chunks = remote.link.backend().read(NAME, 20 * MIB)
    next(chunks)
    s3_site.put(NAME, b"\1" * 11 * MIB)
    with pytest.raises(Absent):
        next(chunks)


def test_many_misses_cost_one_listing(s3_site, remote, requests):
    s3_site.put(name_of(7), b"seven")
    assert list(remote.download_many(map(name_of, range(5000)))) == [(name_of(7), b"seven")]
    assert requests == ["list_objects_v2", "get_object"]


def test_listings_go_past_the_first_page(remote, monkeypatch):
    monkeypatch.setattr("underlay_diskcache._tiers.shared.s3._PAGE", 3)
    entries = {name_of(number): b"x" for number in range(10)}
    remote.upload_many(entries.items())
    for count in (100, 400):  # too few to finish the listing, and enough
        assert dict(remote.download_many(map(name_of, range(count)))) == entries
    assert remote.prune(size=0) == (10, 10)


def test_the_requests_are_those_that_the_manual_counts(remote, requests):
    with remote.lease(NAME):
        remote.upload(NAME, [b"x"], 1)
    assert requests == ["put_object", "put_object", "delete_object"]
    remote.upload(NAME, [bytes(11 * MIB)], 11 * MIB)
    requests.clear()
    downloaded(remote)
    assert requests == ["get_object"] * 3
    with remote.lease(name_of(1)):
        waiter = remote.lease(name_of(1))
        requests.clear()
        for _ in range(3):
            waiter.poll()
        assert requests == ["put_object", "get_object", "get_object", "get_object"]


def test_a_failed_upload_leaves_no_parts(s3_site, remote):
    def source():
        yield bytes(6 * MIB)
        raise OSError("the local file vanished")

    with pytest.warns(RuntimeWarning, match="vanished"):
        remote.upload(NAME, source(), 20 * MIB)
    unfinished = s3_site.client.list_multipart_uploads(Bucket=s3_site.bucket, Prefix=s3_site.prefix)
    assert not unfinished.get("Uploads")


def test_a_server_with_no_conditional_put_has_no_leases(remote, monkeypatch):
    from botocore.exceptions import ClientError
    from s3fs.errors import translate_boto_error

    backend = remote.link.backend()
    real = backend._call

    async def call(method, **arguments):
        if "IfNoneMatch" in arguments:
            raise translate_boto_error(ClientError({"Error": {"Code": "NotImplemented"}}, method))
        return await real(method, **arguments)

    monkeypatch.setattr(backend, "_call", call)
    with remote.lease(NAME), remote.lease(NAME):
        assert remote.errors == 0


def test_pruning_aborts_old_unfinished_uploads_only(remote, monkeypatch):
    """Against made-up replies, as an upload on the real server cannot be made a day old."""
    now, aborted = datetime.now(UTC), []
    uploads = [
        {"Key": "key", "UploadId": hours, "Initiated": now - timedelta(hours=hours)}
        for hours in (23, 25)
    ]

    async def call(method, **arguments):
        if method == "abort_multipart_upload":
            aborted.append(arguments["UploadId"])
        headers = {"date": format_datetime(now)}
        return {"Uploads": uploads, "ResponseMetadata": {"HTTPHeaders": headers}}

    monkeypatch.setattr(remote.link.backend(), "_call", call)
    remote.prune()
    assert aborted == [25]
