"""A shared folder, with the habits of NFS and Lustre simulated on a local one."""

import errno
import os
import stat
import time
from types import SimpleNamespace

import pytest

from tests.diskcache.remote.sites import leased, open_remote
from tests.diskcache.remote.test_tier import NAME, downloaded, name_of
from underlay_diskcache._tiers.shared import folder

pytestmark = pytest.mark.filterwarnings("error:the remote cache")


@pytest.fixture
def remote(folder_site):
    return open_remote(folder_site.url)


def error(number):
    return OSError(number, os.strerror(number))


@pytest.mark.parametrize("remembered", ["the entry", "its folder"])
def test_a_name_remembered_as_missing_is_found(folder_site, remote, monkeypatch, remembered):
    folder_site.put(NAME, b"from another node")
    path = folder_site.path(NAME)
    missing = {str(path if remembered == "the entry" else path.parent)}

    def forgetful(real):
        def call(target, *args):
            if any(str(target).startswith(name) for name in missing):
                raise error(errno.ENOENT)
            missing.difference_update([n for n in missing if os.path.dirname(n) == str(target)])
            return real(target, *args)

        return call

    monkeypatch.setattr(os, "open", forgetful(os.open))
    monkeypatch.setattr(os, "scandir", forgetful(os.scandir))
    assert downloaded(remote) == b"from another node"


@pytest.mark.parametrize("number", [errno.EBUSY, errno.ESTALE])
@pytest.mark.parametrize("done_anyway", [False, True])
def test_a_rename_that_reports_failure_still_lands(
    folder_site, remote, monkeypatch, number, done_anyway
):
    real, failures = os.replace, [number, number]

    def replace(old, new):
        if not failures or done_anyway:
            real(old, new)
        if failures:
            raise error(failures.pop())

    monkeypatch.setattr(os, "replace", replace)
    assert remote.upload(NAME, [b"x"], 1)
    assert folder_site.names() == [NAME]


def test_a_stale_handle_is_a_miss(folder_site, remote, monkeypatch):
    def stale(descriptor):
        raise error(errno.ESTALE)

    folder_site.put(NAME, b"replaced on another node")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fstat", stale)
        assert downloaded(remote) is None
    assert remote.errors == 0


@pytest.mark.parametrize("hours", [-5, 5])
def test_a_node_with_a_wrong_clock_respects_a_lease(folder_site, remote, monkeypatch, hours):
    wrong = SimpleNamespace(time=lambda: time.time() + hours * 3600)
    with leased(remote, NAME):
        monkeypatch.setattr(folder, "time", wrong)
        assert not open_remote(folder_site.url).lease(NAME).poll()


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs POSIX")
@pytest.mark.parametrize("make", [os.mkfifo, os.mkdir, lambda path: os.symlink(__file__, path)])
def test_what_is_not_a_file_is_neither_entry_nor_lease(folder_site, remote, make):
    folder_site.path(NAME).parent.mkdir(parents=True)
    make(folder_site.path(NAME))
    make(folder_site.path(f"{NAME}.lease0"))
    with leased(remote, NAME):
        assert downloaded(remote) is None
    assert remote.prune(size=0) == 0


def test_pruning_goes_by_age_and_collects_what_killed_writers_left(folder_site, remote):
    old = [NAME, f"{NAME}.0123.part", f"{NAME}.lease0"]
    recent = [name_of(1), f"{NAME}.4567.part"]
    for name in old + recent:
        folder_site.put(name, b"12345")
    for name in old:
        os.utime(folder_site.path(name), (0, time.time() - 3 * 86400))
    assert remote.prune(older_than=2 * 86400) == 1
    assert folder_site.names() == sorted(recent)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
def test_files_follow_the_umask(folder_site, remote):
    before = os.umask(0o002)
    try:
        remote.upload(NAME, [b"x"], 1)
    finally:
        os.umask(before)
    assert stat.S_IMODE(folder_site.path(NAME).stat().st_mode) == 0o664
    assert stat.S_IMODE(folder_site.path(NAME).parent.stat().st_mode) == 0o775
