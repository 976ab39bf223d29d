import http.client
import http.server
import threading
import time
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from tests.diskcache.remote.sites import as_entries, leased, open_remote
from tests.diskcache.remote.test_tier import MIB, NAME, downloaded, name_of
from underlay_diskcache._tiers.shared.backend import Absent

pytestmark = pytest.mark.filterwarnings("error:the remote cache")


@pytest.fixture
def remote(s3_site):
    return open_remote(s3_site.url)


@pytest.fixture
def requests(remote, monkeypatch):
    """The names of the S3 operations that the remote asks for."""
    backend, made = remote.backend(), []
    real = backend._ask

    def call(method, **arguments):
        made.append(method)
        return real(method, **arguments)

    monkeypatch.setattr(backend, "_ask", call)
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
    chunks = remote.backend().read(NAME, 20 * MIB)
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
    remote.put(as_entries(entries))
    for count in (100, 400):  # too few to finish the listing, and enough
        assert dict(remote.download_many(map(name_of, range(count)))) == entries
    assert remote.prune(size=0) == 10


def test_the_requests_are_those_that_the_manual_counts(remote, requests):
    with leased(remote, NAME):
        remote.upload(NAME, [b"x"], 1)
    assert requests == ["put_object", "put_object", "delete_object"]
    remote.upload(NAME, [bytes(11 * MIB)], 11 * MIB)
    requests.clear()
    downloaded(remote)
    assert requests == ["get_object"] * 3
    with leased(remote, name_of(1)):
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

    backend = remote.backend()
    real = backend._ask

    async def call(method, **arguments):
        if "IfNoneMatch" in arguments:
            raise translate_boto_error(ClientError({"Error": {"Code": "NotImplemented"}}, method))
        return await real(method, **arguments)

    monkeypatch.setattr(backend, "_ask", call)
    with leased(remote, NAME), leased(remote, NAME):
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

    monkeypatch.setattr(remote.backend(), "_ask", call)
    remote.prune()
    assert aborted == [25]


class Gateway(http.server.BaseHTTPRequestHandler):
    """Passes each request on to the real server, unless its `meddle` gives an answer."""

    def forward(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, headers, reply = 429, [], b"<Error><Code>TooManyRequests</Code></Error>"
        if not self.server.meddle(self):
            upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream)
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            status, headers, reply = response.status, response.getheaders(), response.read()
        self.send_response_only(status)
        for name, value in {**dict(headers), "Content-Length": len(reply)}.items():
            if name != "Transfer-Encoding":
                self.send_header(name, str(value))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(reply)

    protocol_version = "HTTP/1.1"
    do_GET = do_PUT = do_POST = do_DELETE = forward


@pytest.fixture
def gateway(s3_site, s3_server, monkeypatch):
    import fsspec.config

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.upstream = s3_server.port
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setitem(fsspec.config.conf, "s3", {"endpoint_url": endpoint})
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_joining_the_parts_may_take_longer_than_the_timeout(s3_site, gateway, monkeypatch):
    monkeypatch.setenv("UNDERLAY_CACHE_REMOTE_TIMEOUT", "3")
    joined = []

    def meddle(request):
        if request.command == "POST" and "uploadId" in request.path:
            joined.append(time.sleep(7))

    gateway.meddle = meddle
    assert open_remote(s3_site.url).upload(NAME, [bytes(6 * MIB)], 6 * MIB)
    assert (s3_site.get(NAME), len(joined)) == (bytes(6 * MIB), 1)


def test_a_server_that_takes_one_write_a_second_to_a_name_is_not_down(s3_site, gateway):
    written, refused = {}, []

    def meddle(request):
        if request.command != "GET":
            if time.monotonic() - written.get(request.path, -2) < 1 or request.path in busy:
                refused.append(request.command)
                return True
            written[request.path] = time.monotonic()

    gateway.meddle, busy = meddle, set()
    first, second = open_remote(s3_site.url), open_remote(s3_site.url)
    with leased(first, NAME):
        busy.update(written)
        assert not second.lease(NAME).poll()
        busy.clear()
        assert first.upload(NAME, [b"a"], 1) and first.upload(NAME, [b"b"], 1)
    assert (s3_site.names(), s3_site.get(NAME)) == ([NAME], b"b")
    assert refused and (first.errors, second.errors) == (0, 0)


def test_the_users_settings_for_s3fs_go_with_the_requests_that_take_them(s3_site, monkeypatch):
    import fsspec.config

    settings = {"s3_additional_kwargs": {"Metadata": {"team": "vision"}}}
    monkeypatch.setitem(fsspec.config.conf, "s3", {**fsspec.config.conf.get("s3", {}), **settings})
    remote = open_remote(s3_site.url)
    assert remote.upload(NAME, [b"x"], 1) and downloaded(remote) == b"x"
    stored = s3_site.client.head_object(Bucket=s3_site.bucket, Key=s3_site.key(NAME))
    assert list(stored["Metadata"].values()) == ["vision"]
