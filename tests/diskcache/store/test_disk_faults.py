"""A real full disk and a real read-only one, where this user may mount; else the nearest thing."""

import shutil
import sys
import textwrap

import pytest

from tests.support import run

PRELUDE = """
import os, resource, subprocess, sys, warnings
from underlay_diskcache import Cache, StoreError

cache = Cache(os.path.join(sys.argv[1], "cache"))

def refused(key, value):
    try:
        cache[key] = value
    except StoreError as error:
        return str(error)

def warnings_of_memoize():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        compute = cache.memoize(lambda n: bytes(n))
        assert [len(compute(n)) for n in (3_000_000, 3_000_001)] == [3_000_000, 3_000_001]
    return len(caught)
"""


def can_mount(folder):
    command = ["unshare", "-Urm", "mount", "-t", "tmpfs", "tmpfs", folder]
    return bool(shutil.which("unshare")) and run(*command, check=False).returncode == 0


def run_on_small_disk(folder, code):
    """In a mount namespace of its own, so the mount goes with the process."""
    script = 'mount -t tmpfs -o size=2m tmpfs "$2" && exec "$0" -c "$1" "$2"'
    run(
        "unshare",
        "-Urm",
        "sh",
        "-c",
        script,
        sys.executable,
        PRELUDE + textwrap.dedent(code),
        folder,
    )


FILL = """
    cache["before"] = bytes(100_000)
    assert refused("before", bytes(3_000_000))
    assert not os.listdir(cache.directory / "underlay-v1" / "drafts")
    assert warnings_of_memoize() == 1
    stored = next(key for key in range(10_000) if refused(key, bytes([key % 256]) * 5000))
    assert cache["before"] == bytes(100_000)
    assert all(cache[key] == bytes([key % 256]) * 5000 for key in range(stored))
    assert cache.clear() == stored + 1
    cache["after"] = bytes(500_000)
    assert (cache["after"], cache.verify()) == (bytes(500_000), [])
"""


def test_a_limit_on_file_size_refuses_writes_and_loses_nothing(tmp_path):
    limit = "resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))\n"
    run(sys.executable, "-c", PRELUDE + limit + textwrap.dedent(FILL), tmp_path)


def test_a_full_disk_refuses_writes_loses_nothing_and_can_be_cleared(tmp_path):
    if not can_mount(tmp_path):
        pytest.skip("needs the right to mount a small disk, with `unshare -Urm`")
    run_on_small_disk(tmp_path, FILL)
    run_on_small_disk(
        tmp_path,
        """
        filler = os.path.join(sys.argv[1], "filler")
        for key in ("into no cache", "into a closed cache"):
            subprocess.run(["dd", "if=/dev/zero", f"of={filler}"], capture_output=True)
            assert refused(key, 1) and cache.get(key) is None
            assert warnings_of_memoize() == 1
            os.unlink(filler)
            cache[key] = 1
            cache.close()
        assert len(cache) == 2
        """,
    )


def test_a_folder_that_cannot_be_written_still_hits(tmp_path):
    checks = """
        assert (cache["small"], cache["large"], len(cache)) == (1, bytes(100_000), 2)
        assert refused("small", 2) and refused("large", bytes(200_000))
        assert warnings_of_memoize() == 1
        assert (cache["small"], cache.stats().hits) == (1, 3)
    """
    setup = 'cache["small"], cache["large"] = 1, bytes(100_000); cache.close()\n'
    if can_mount(tmp_path):
        setup += 'subprocess.run(["mount", "-o", "remount,ro", sys.argv[1]], check=True)\n'
        run_on_small_disk(tmp_path, setup + textwrap.dedent(checks))
    else:
        setup += """
for path in [cache.directory, *cache.directory.rglob("*")]:
    path.chmod(0o555)
if os.access(cache.directory, os.W_OK):
    sys.exit(77)
"""
        result = run(
            sys.executable, "-c", PRELUDE + setup + textwrap.dedent(checks), tmp_path, check=False
        )
        if result.returncode == 77:
            pytest.skip("needs a user who cannot write everywhere, or the right to mount")
        assert result.returncode == 0, result.stderr
