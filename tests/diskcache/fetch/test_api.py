"""Where files go, and when the one that is there will do."""

import gzip
import hashlib
import os
import shutil
from pathlib import Path

import pytest

from tests.diskcache.fetch.web import BODY, answer, send
from tests.support import run_code
from underlay_diskcache import Cache, FetchError, default_cache, fetch, set_default_cache
from underlay_diskcache._fetch.request import Request

PACKED = gzip.compress(BODY)


def digest(data):
    return hashlib.sha256(data).hexdigest()


def test_a_file_is_downloaded_once_and_keeps_its_extension(web, downloads):
    path = fetch(web.url)
    assert (path.parent, path.suffix, path.read_bytes()) == (downloads, ".bin", BODY)
    default_cache().clear()
    assert fetch(f" {web.url}#part\n", headers={"Authorization": "renewed"}) == path
    assert len(web.seen) == 1


def test_names_in_the_downloads_folder_never_change():
    request = Request("https://example.org/a/b%20c.tar.gz?v=1", {}, gunzip=True, sha256=None)
    assert request.file_name == "69fa7b195261d7b3958c3edb91eb362b-b_c.tar"


def test_each_query_form_and_unpacking_has_its_own_file(web):
    web.steps = [send(PACKED)]
    paths = [fetch(web.url), fetch(web.url + "?v=2"), fetch(web.url, gunzip=True)]
    paths.append(fetch(web.url, headers={"Accept": "text/csv"}))
    assert len(set(paths)) == 4


@pytest.mark.parametrize("path", ["", "/", "/..%2F..%2Fup", "/" + "é" * 400, "/a%00b", "/.."])
def test_any_url_gives_a_plain_name(web, downloads, path):
    assert fetch(f"http://{web.host}{path}").parent == downloads


def test_name_and_subdir_place_the_file(web, downloads, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert fetch(web.url, "a.bin", "sets/v1") == downloads / "sets" / "v1" / "a.bin"
    for name in (Path("here.bin"), "./there.bin", "new/folder/a.bin", tmp_path / ("x" * 255)):
        assert fetch(web.url, name) == Path(name)
        assert (tmp_path / name).read_bytes() == BODY
    assert os.listdir("new/folder") == ["a.bin"]


def test_subdir_and_name_cannot_leave_the_downloads_folder(web, downloads, tmp_path):
    downloads.mkdir(parents=True)
    (downloads / "link").symlink_to(tmp_path)
    for subdir in ("..", "a/../../b", tmp_path, "link", ".fetch"):
        with pytest.raises(ValueError, match="inside the downloads folder"):
            fetch(web.url, subdir=subdir)
    for name in ("..", ".", ""):
        with pytest.raises(ValueError, match="name of a file"):
            fetch(web.url, name)
    for name in (tmp_path, f"{tmp_path}/new/"):
        with pytest.raises(IsADirectoryError, match="the file itself"):
            fetch(web.url, name)
    assert web.seen == []


def test_a_local_path_is_returned_as_it_is(tmp_path, monkeypatch, downloads):
    monkeypatch.chdir(tmp_path)
    (file := tmp_path / "a b.gz").write_bytes(PACKED)
    for location in (file, str(file), file.as_uri()):
        assert fetch(location, gunzip=True, sha256=digest(PACKED)) == file
    assert fetch("a b.gz") == Path("a b.gz")
    assert fetch("./not-yet") == Path("not-yet")
    with pytest.raises(FetchError, match="was expected"):
        fetch(file, sha256=digest(b""))
    assert not downloads.exists()


def test_mistakes_name_their_cause(web):
    with pytest.raises(FileNotFoundError, match="starts with https://"):
        fetch(f"{web.host}/data.bin")
    for url in (f"ftp://{web.host}/data.bin", "http:///data.bin", "http://127.0.0.1:port/"):
        with pytest.raises(ValueError, match="expected an http"):
            fetch(url)
    with pytest.raises(ValueError, match="64 hexadecimal"):
        fetch(web.url, sha256="abc")


def test_a_name_given_to_another_url_is_downloaded_again(web):
    web.steps = [send(b"one"), send(b"two")]
    assert fetch(web.url + "?v=1", "weights").read_bytes() == b"one"
    assert (path := fetch(web.url + "?v=2", "weights")).read_bytes() == b"two"
    web.steps = [send(b"one")]
    assert fetch(web.url + "?v=1", path).read_bytes() == b"one"


def test_a_read_only_cache_serves_its_downloads_and_takes_no_more(web):
    path = fetch(web.url)
    set_default_cache(Cache(readonly=True))
    assert fetch(web.url) == path
    with pytest.raises(FetchError, match="read-only"):
        fetch(web.url + "2")


def test_a_digest_makes_the_url_irrelevant(web):
    for signature in "ab":
        fetch(f"{web.url}?signature={signature}", "weights", sha256=digest(BODY))
    assert len(web.seen) == 1


def test_a_failed_refresh_keeps_the_old_file(web):
    web.steps = [send(b"old"), answer(404), send(b"new")]
    path = fetch(web.url)
    with pytest.raises(FetchError):
        fetch(web.url, allow_caching=False)
    assert fetch(web.url).read_bytes() == b"old"
    assert fetch(web.url, allow_caching=False) == path
    assert path.read_bytes() == b"new"


def test_tinygrads_variable_is_the_default_of_allow_caching(web, monkeypatch):
    monkeypatch.setenv("DISABLE_HTTP_CACHE", "1")
    fetch(web.url), fetch(web.url), fetch(web.url, allow_caching=True)
    assert len(web.seen) == 2


def test_a_mismatched_download_never_gets_the_final_name(web, tmp_path, monkeypatch):
    target, renamed, real = tmp_path / "out" / "data.bin", [], os.replace
    monkeypatch.setattr(os, "replace", lambda old, new: (renamed.append(str(new)), real(old, new)))
    with pytest.raises(FetchError, match=f"{digest(BODY)}, but {digest(b'')} was expected"):
        fetch(web.url, target, sha256=digest(b""))
    assert str(target) not in renamed
    assert list(target.parent.iterdir()) == []
    fetch(web.url, target, sha256=f"sha256:{digest(BODY).upper()}\n")
    assert str(target) in renamed


@pytest.mark.parametrize("gunzip", [False, True])
def test_a_digest_is_held_against_the_file_that_is_there(web, gunzip):
    served = PACKED if gunzip else BODY
    web.steps = [send(served)]
    path = fetch(web.url, gunzip=gunzip, sha256=digest(served))
    os.utime(path, (0, 0))
    fetch(web.url, gunzip=gunzip, sha256=digest(served))
    assert len(web.seen) == 1
    path.write_bytes(BODY[::-1])
    os.utime(path, (1, 1))
    assert fetch(web.url, gunzip=gunzip, sha256=digest(served)).read_bytes() == BODY
    with pytest.raises(FetchError, match="was expected"):
        fetch(web.url, gunzip=gunzip, sha256=digest(b""))


@pytest.mark.parametrize("body", [BODY, PACKED[:-9], b""], ids=["plain", "short", "empty"])
def test_what_is_not_whole_gzip_is_not_kept(web, tmp_path, body):
    web.steps = [send(body)]
    with pytest.raises(FetchError, match="not whole gzip"):
        fetch(web.url, tmp_path / "out" / "data", gunzip=True)
    assert list((tmp_path / "out").iterdir()) == []


def test_a_truncated_download_heals_and_the_users_own_file_is_left(web, tmp_path):
    fetch(web.url).write_bytes(b"short")
    assert fetch(web.url).read_bytes() == BODY
    fetch(web.url, tmp_path / "mine").write_bytes(b"edited")
    assert fetch(web.url, tmp_path / "mine").read_bytes() == b"edited"


@pytest.mark.parametrize("junk", [b"", b"[" * 4000, b"\xff", b'{"version": 1, "file": 3}', b"[]"])
def test_damaged_notes_cost_one_download(web, downloads, junk):
    fetch(web.url, "data")
    [note] = downloads.glob(".fetch/*.json")
    note.write_bytes(junk)
    note.with_suffix(".partial.json").write_bytes(junk)
    for _ in range(2):
        assert fetch(web.url, "data").read_bytes() == BODY
    assert len(web.seen) == 2


def test_offline_serves_only_what_is_there(web, downloads, tmp_path, monkeypatch):
    fetch(web.url), fetch(web.url, "named")
    shutil.copytree(downloads.parent, tmp_path / "copied")
    (tmp_path / "copied" / "downloads" / "by-hand").write_bytes(b"carried in")
    set_default_cache(Cache(tmp_path / "copied"))
    monkeypatch.setenv("UNDERLAY_OFFLINE", "1")
    assert fetch(web.url, allow_caching=False).read_bytes() == BODY
    assert fetch(web.url, "by-hand").read_bytes() == b"carried in"
    for arguments, cause in [
        ({"url": web.url + "2"}, "is not there"),
        ({"url": web.url + "2", "name": "named"}, "another URL"),
        ({"url": web.url, "sha256": digest(b"")}, "does not match"),
    ]:
        with pytest.raises(FetchError, match=f"UNDERLAY_OFFLINE.*{cause}"):
            fetch(**arguments)
    assert len(web.seen) == 2


def test_an_unusable_cache_folder_does_not_stop_a_download_elsewhere(web, tmp_path):
    (tmp_path / "cache").touch()
    assert fetch(web.url, tmp_path / "data.bin").read_bytes() == BODY


def test_a_hit_loads_no_http_client(web):
    fetch(web.url)
    run_code(f"""
        import sys
        from underlay_diskcache import fetch

        fetch({web.url!r})
        assert not {{"requests", "tqdm"}} & set(sys.modules)
    """)
