"""Servers that cut connections, ignore ranges, change the file and refuse."""

import gzip
import hashlib
import random
import sys
import threading
from email.utils import formatdate

import pytest

from tests.diskcache.fetch.web import BODY, answer, etag, hang_up, send
from underlay_diskcache import FetchError, fetch
from underlay_diskcache._fetch import download

OTHER = BODY[::-1]
LONG_AGO = "Mon, 01 Jan 2024 00:00:00 GMT"


def test_a_cut_download_resumes_where_it_stopped(web):
    web.steps = [send(cut=1000), send(cut=500), send()]
    assert fetch(web.url).read_bytes() == BODY
    assert web.ranges == [None, "bytes=1000-", "bytes=1500-"]
    assert web.seen[1].headers["if-range"] == etag(BODY)


def test_any_number_of_cuts_is_survived_while_there_is_progress(web, pauses):
    web.steps = [send(cut=10_000)]
    assert fetch(web.url).read_bytes() == BODY
    assert len(web.seen) == 30
    assert sum(pauses) == 0


@pytest.mark.parametrize(
    ("first", "resumed"),
    [
        ({"transfer_encoding": "chunked"}, True),
        ({"etag": None, "last_modified": LONG_AGO}, True),
        ({"etag": None, "last_modified": formatdate(2**32, usegmt=True)}, False),
        ({"etag": 'W/"weak"', "last_modified": LONG_AGO}, False),
        ({"etag": None}, False),
    ],
)
def test_it_resumes_only_what_the_server_can_name_exactly(web, first, resumed):
    web.steps = [send(cut=1000, **first), send(**first)]
    assert fetch(web.url).read_bytes() == BODY
    assert web.ranges == [None, "bytes=1000-" if resumed else None]


@pytest.mark.parametrize(
    ("then", "expected"),
    [
        pytest.param(send(ranges=False), BODY, id="ignores Range"),
        pytest.param(send(most=50_000), BODY, id="gives short ranges"),
        pytest.param(send(content_range="bytes 0-9/300000"), BODY, id="gives another range"),
        pytest.param(send(OTHER), OTHER, id="changes the file"),
        pytest.param(send(OTHER, if_range=False), OTHER, id="changes it and ignores If-Range"),
        pytest.param(send(OTHER, if_range=False, etag=None), OTHER, id="and drops the ETag"),
        pytest.param(send(OTHER + b"+", etag=etag(BODY)), OTHER + b"+", id="keeps the ETag"),
        pytest.param(send(b"tiny", if_range=False), b"tiny", id="shrinks it"),
    ],
)
def test_two_versions_are_never_spliced(web, then, expected):
    web.steps = [send(cut=1000), then]
    assert fetch(web.url).read_bytes() == expected


@pytest.mark.parametrize("seed", range(20))
def test_any_mix_of_faults_gives_one_whole_version(web, seed):
    rng = random.Random(seed)

    def fault():
        options = {"ranges": rng.random() < 0.7, "if_range": rng.random() < 0.7}
        cut = send(rng.choice([BODY, BODY, OTHER]), cut=rng.randrange(150_000), **options)
        return rng.choice([cut, cut, cut, hang_up, answer(503)])

    web.steps = [*(fault() for _ in range(4)), send(if_range=False)]
    assert fetch(web.url).read_bytes() in (BODY, OTHER)


@pytest.mark.parametrize("refusal", [answer(503), answer(429), answer(500), hang_up])
def test_passing_refusals_are_retried_after_growing_pauses(web, pauses, refusal):
    web.steps = [refusal] * 3 + [send()]
    assert fetch(web.url).read_bytes() == BODY
    assert pauses == [0.25, 0.5, 1]


def test_retry_after_is_obeyed_up_to_a_minute(web, pauses):
    waits = ["7", "86400", formatdate(2**32, usegmt=True), "soon"]
    web.steps = [*(answer(503, retry_after=wait) for wait in waits), send()]
    fetch(web.url)
    assert pauses == [7, 60, 60, 2]


def test_a_silent_server_times_out_and_is_resumed(web, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", 0.5)
    web.steps = [send(cut=1000, hold=(wake := threading.Event())), send()]
    try:
        assert fetch(web.url).read_bytes() == BODY
    finally:
        wake.set()


@pytest.mark.parametrize(
    ("step", "cause", "requests"),
    [
        (answer(404), "404 Not Found", 1),
        (answer(401), "credentials in `headers`", 1),
        (answer(204), "204", 1),
        (answer(206), "206", 1),
        (answer(503), "after 6 attempts: it answered 503", 6),
        (send(cut=1000, etag=None), "IncompleteRead", 7),
    ],
)
def test_a_failure_names_its_cause_and_keeps_nothing(web, tmp_path, step, cause, requests):
    web.steps = [step]
    with pytest.raises(FetchError, match=cause):
        fetch(web.url, tmp_path / "out" / "data.bin")
    assert len(web.seen) == requests
    assert list((tmp_path / "out").iterdir()) == []


def test_a_later_call_resumes_what_an_earlier_one_gave_up(web, tmp_path):
    target = tmp_path / "out" / "data.bin"
    web.steps = [send(cut=1000), answer(503)]
    with pytest.raises(FetchError):
        fetch(web.url, target)
    assert not target.exists()
    web.steps = [send()]
    assert fetch(web.url, target).read_bytes() == BODY
    assert web.ranges[-1] == "bytes=1000-"
    assert list(target.parent.iterdir()) == [target]


def test_a_part_of_another_url_is_not_resumed(web, downloads):
    web.steps = [send(cut=1000, etag='"1"'), answer(404), send(OTHER, etag='"1"')]
    with pytest.raises(FetchError):
        fetch(web.url, "data.bin")
    assert fetch(web.url + "?v=2", "data.bin").read_bytes() == OTHER
    assert not list(downloads.glob("*.part"))


def test_a_damaged_part_is_downloaded_again_when_the_digest_shows_it(web, downloads):
    web.steps = [send(cut=1000), answer(404), send()]
    with pytest.raises(FetchError):
        fetch(web.url)
    [part] = downloads.glob("*.part")
    part.write_bytes(bytes(1000))
    assert fetch(web.url, sha256=hashlib.sha256(BODY).hexdigest()).read_bytes() == BODY


@pytest.mark.parametrize("body", [b"", b"no length"])
def test_empty_files_and_files_of_unstated_length_arrive(web, body):
    web.steps = [send(body, content_length=None if body else 0)]
    assert fetch(web.url).read_bytes() == body


def test_the_bytes_are_kept_as_served(web):
    packed = gzip.compress(BODY)
    web.steps = [send(packed, content_encoding="gzip")]
    assert fetch(web.url).read_bytes() == packed
    assert web.seen[0].headers["accept-encoding"] == "identity"


def test_progress_is_drawn_on_a_terminal_for_a_download_only(web, capsys, monkeypatch):
    fetch(web.url, "logged")
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    fetch(web.url)
    drawn = capsys.readouterr()
    assert "data.bin" in drawn.err and "293k" in drawn.err and not drawn.out
    fetch(web.url)
    assert capsys.readouterr() == ("", "")


def test_it_resumes_by_a_date_that_the_server_does_not_repeat(web):
    def rest(handler):
        assert handler.headers["If-Range"] == LONG_AGO
        send(etag=None, if_range=False)(handler)

    web.steps = [send(cut=1000, etag=None, last_modified=LONG_AGO), rest]
    assert fetch(web.url).read_bytes() == BODY
    assert web.ranges == [None, "bytes=1000-"]


def test_a_part_with_another_date_is_not_joined(web):
    later = send(OTHER, etag=None, if_range=False, last_modified=LONG_AGO.replace("2024", "2025"))
    web.steps = [send(cut=1000, etag=None, last_modified=LONG_AGO), later]
    assert fetch(web.url).read_bytes() == OTHER
