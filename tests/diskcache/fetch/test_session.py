"""Redirects, credentials, proxies and TLS. Two ports of loopback stand for two hosts."""

import base64
import shutil
import ssl
import traceback

import pytest
import requests

from tests.diskcache.fetch.web import BODY, Web, answer, send
from tests.support import run
from underlay_diskcache import FetchError, fetch
from underlay_diskcache._fetch.request import Request
from underlay_diskcache._fetch.session import Session

SECRETS = {"Authorization": "Bearer hunter2", "Cookie": "id=hunter2", "X-Api-Key": "hunter2"}


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_within_the_host_keeps_the_headers(web, status):
    web.steps = [answer(status, location="../moved/a b.bin"), send()]
    assert fetch(web.url, headers=SECRETS).read_bytes() == BODY
    assert web.seen[1].path == "/moved/a%20b.bin"
    assert web.seen[1].headers["authorization"] == "Bearer hunter2"


def test_no_credential_follows_a_redirect_to_another_host_even_when_resuming(web, other_web):
    web.steps = [answer(302, location=other_web.url)]
    other_web.steps = [send(cut=1000), send()]
    assert fetch(web.url, headers={**SECRETS, "Accept": "a/b"}).read_bytes() == BODY
    assert other_web.ranges == [None, "bytes=1000-"]
    assert "hunter2" not in str(other_web.seen)
    assert other_web.seen[0].headers["accept"] == "a/b"
    assert [seen.headers["x-api-key"] for seen in web.seen] == ["hunter2"] * 2


def test_a_login_in_the_url_goes_to_its_host_only(web, other_web):
    web.steps = [answer(302, location="/next"), answer(302, location=other_web.url)]
    fetch(f"http://me:p%40ss%C3%A9@{web.host}/data.bin")
    expected = "Basic " + base64.b64encode("me:p@ssé".encode()).decode()
    assert [seen.headers["authorization"] for seen in web.seen] == [expected] * 2
    assert "authorization" not in other_web.seen[0].headers


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("http://a/", "https://a/", True),
        ("https://a/", "https://A:443/x", True),
        ("https://a/", "http://a/", False),
        ("https://a/", "https://cdn.a/", False),
        ("https://a/", "https://a@b/", False),
        ("http://a:1/", "https://a/", False),
    ],
)
def test_what_counts_as_the_same_host(old, new, same):
    session = Session(Request(old, {"x-api-key": "hunter2"}, False, None))
    redirected = session.prepare_request(requests.Request("GET", new))
    session.rebuild_auth(redirected, None)
    assert ("x-api-key" in redirected.headers) == same


def test_a_location_in_raw_utf8_is_encoded_once(web):
    web.steps = [answer(302, location="/données/é.bin".encode().decode("latin-1")), send()]
    fetch(web.url)
    assert web.seen[1].path == "/donn%C3%A9es/%C3%A9.bin"


@pytest.mark.parametrize(("own", "sent"), [({}, "ok=1"), ({"Cookie": "id=7"}, "id=7; ok=1")])
def test_a_cookie_that_a_redirect_sets_is_sent(web, own, sent):
    web.steps = [answer(302, location="/next", set_cookie="ok=1"), send()]
    fetch(web.url, headers=own)
    assert web.seen[1].headers["cookie"] == sent


def test_netrc_does_not_replace_the_callers_header(web, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password other\n")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    web.steps = [answer(302, location="/next"), send()]
    fetch(web.url, headers=SECRETS)
    assert [seen.headers["authorization"] for seen in web.seen] == ["Bearer hunter2"] * 2


def test_a_redirect_cannot_loop_or_leave_http(web, tmp_path):
    web.steps = [answer(302, location="/data.bin")]
    with pytest.raises(FetchError, match="more than 20 times"):
        fetch(web.url)
    (tmp_path / "private").touch()
    web.steps = [answer(302, location=(tmp_path / "private").as_uri())]
    with pytest.raises(FetchError, match="not an HTTP URL"):
        fetch(web.url)


@pytest.mark.parametrize("step", [answer(403), answer(503), send(cut=0)])
def test_credentials_reach_no_error_bar_or_file(web, downloads, capsys, step):
    url = f"http://me:hunter2@{web.host}/data.bin?token=hunter2"
    web.steps = [step]
    with pytest.raises(FetchError) as caught:
        fetch(url, headers=SECRETS)
    web.steps = [send()]
    fetch(url, headers=SECRETS)
    files = [(path, path.read_bytes()) for path in downloads.rglob("*") if path.is_file()]
    assert (
        "hunter2" not in f"{traceback.format_exception(caught.value)}{capsys.readouterr()}{files}"
    )


def test_a_header_is_one_line(web):
    fetch(web.url, headers={"Authorization": "Bearer hunter2\r\n"})
    assert web.seen[0].headers["authorization"] == "Bearer hunter2"
    with pytest.raises(ValueError, match="one line") as caught:
        fetch(web.url, headers={"Authorization": "hunter2\nX-Other: 1"})
    assert "hunter2" not in str(caught.value)
    with pytest.raises(ValueError, match="whole files"):
        fetch(web.url, headers={"range": "bytes=0-9"})


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "all_proxy"])
@pytest.mark.parametrize("scheme", ["http://", ""])
def test_a_proxy_is_used_with_its_own_login(web, other_web, monkeypatch, variable, scheme):
    monkeypatch.setenv(variable, f"{scheme}me:pw@{other_web.host}")
    assert fetch(web.url).read_bytes() == BODY
    assert web.seen == []
    assert other_web.seen[0].path == web.url
    assert other_web.seen[0].headers["proxy-authorization"] == "Basic bWU6cHc="


def test_no_proxy_is_honoured(web, other_web, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://{other_web.host}")
    monkeypatch.setenv("no_proxy", "localhost, 127.0.0.1")
    fetch(web.url)
    assert (len(web.seen), len(other_web.seen)) == (1, 0)


def test_a_proxy_of_an_unknown_kind_is_refused_and_not_bypassed(web, other_web, monkeypatch):
    monkeypatch.setenv("all_proxy", f"socks9://{other_web.host}")
    with pytest.raises(FetchError, match="cannot use the proxy"):
        fetch(web.url)
    assert web.seen == []


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl on PATH")
def test_a_certificate_must_be_trusted(tmp_path, monkeypatch, pauses):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), "-keyout", key, "-out", certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with Web(tls=context) as web:
        with pytest.raises(FetchError, match="cannot trust"):
            fetch(web.url)
        assert pauses == []
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        web.steps = [send(cut=1000), send()]
        assert fetch(web.url).read_bytes() == BODY
