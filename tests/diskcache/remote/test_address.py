import sys
from pathlib import Path

import pytest

from tests.diskcache.remote.sites import open_remote
from tests.support import run_code
from underlay_diskcache._tiers.shared.address import describe, redact


def test_a_folder_is_named_by_path_or_url(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = tmp_path / "team @ lab"
    forms = [folder, str(folder), folder.as_uri(), f" {folder.as_uri()}/\n", "~/team @ lab"]
    forms += [Path("team @ lab"), folder.as_uri().replace("file://", "FILE://localhost")]
    assert {open_remote(form).url for form in forms} == {str(folder)}
    assert not folder.exists()


@pytest.mark.parametrize(
    ("url", "needs", "cause"),
    [
        ("", "os", "empty"),
        ("s3:/bucket", "os", "no `://`"),
        ("localhost:6379", "os", "no `://`"),
        ("file://shared/cache", "os", "three slashes"),
        ("rediz://:hunter2@127.0.0.1", "fsspec", "no protocol 'rediz'"),
        ("redis://:hunter2/x@127.0.0.1:6379", "redis", "percent-encoded"),
        ("redis://:hunter2#x@127.0.0.1:6379", "redis", "percent-encoded"),
        ("redis://:hunter2@127.0.0.1/cache", "redis", "are numbers"),
        ("s3://key:hunter2@bucket/prefix", "s3fs", "AWS_"),
        ("s3://", "s3fs", "AWS_"),
    ],
)
def test_a_mistaken_url_is_refused_without_its_password(url, needs, cause):
    pytest.importorskip(needs)
    with pytest.raises(ValueError, match=cause) as caught:
        open_remote(url)
    assert "hunter2" not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    ("url", "module", "extra"),
    [
        ("redis://127.0.0.1", "redis", "redis"),
        ("s3://b", "s3fs", "s3"),
        ("gs://b", "fsspec", "remote"),
    ],
)
def test_a_missing_library_names_the_extra(url, module, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"`{extra}` extra"):
        open_remote(url)


@pytest.mark.parametrize("text", ["soon", "0", "-1", "nan", "inf"])
def test_a_mistaken_timeout_names_its_variable(text, tmp_path, monkeypatch):
    monkeypatch.setenv("UNDERLAY_CACHE_REMOTE_TIMEOUT", text)
    with pytest.raises(ValueError, match="UNDERLAY_CACHE_REMOTE_TIMEOUT"):
        open_remote(tmp_path)


def test_opening_imports_no_client_and_a_folder_needs_none(tmp_path):
    pytest.importorskip("redis")
    pytest.importorskip("s3fs")
    run_code(f"""
        import sys
        from underlay_diskcache._tiers.shared.tier import SharedTier

        SharedTier("redis://127.0.0.1"), SharedTier("s3://bucket")
        assert SharedTier({tmp_path.as_uri()!r}).upload("a" * 32, [b"x"], 1)
        assert not {{"redis", "s3fs", "fsspec", "botocore"}} & set(sys.modules)
    """)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("redis://user:hunter2@host:1/0", "redis://host:1/0"),
        ("redis://:a/b#c@hunter2@host", "redis://..."),
        ("redis://host/0?password=hunter2", "redis://host/0"),
        ("redis://host/0?password=a@hunter2", "redis://host/0"),
        ("redis://host:1/0?password=a@hunter2", "redis://..."),
        ("simplecache::sftp://user:hunter2@host/x", "simplecache::sftp://host/x"),
        ("https://host/file?signature=hunter%32", "https://host/file"),
        ("https://host/@scope/package@1.0/file", "https://host/@scope/package@1.0/file"),
    ],
)
def test_credentials_are_kept_out_of_what_is_shown(url, shown):
    assert redact(url) == shown
    if "hunter" in url:
        assert "hunter" not in describe(OSError(f"{url} refused hunter2"), url)
