"""File systems: which can hold an index, and how to use a folder that others write to."""

import errno
import os
import re
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from xxhash import xxh3_64_hexdigest

VARIABLE = "UNDERLAY_CACHE_LOCAL_DIR"
MOUNT_TABLE = "/proc/self/mounts"

NO_FOLLOW: int = getattr(os, "O_NOFOLLOW", 0)
_READ = os.O_RDONLY | NO_FOLLOW | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)

# SQLite's log is safe only on those that one kernel alone serves. Any other may be shared with
# another machine: NFS, FUSE, a virtual machine's host folder.
_LOCAL = """
    ext2 ext3 ext4 xfs btrfs zfs f2fs bcachefs jfs reiserfs nilfs2 ubifs ufs ecryptfs apfs hfs
    hfsplus ntfs ntfs3 fuseblk vfat exfat msdos lxfs wslfs tmpfs ramfs rootfs overlay aufs
    fuse.fuse-overlayfs squashfs erofs iso9660
"""


def make_folder(path: str) -> None:
    """Make a folder inside a cache's. If the cache's is new too, have git ignore it."""
    cache = os.path.dirname(path)
    is_new = not os.path.exists(cache) or not (os.listdir(cache) or os.path.samefile(cache, "."))
    os.makedirs(path, exist_ok=True)
    if is_new:
        with suppress(OSError):
            Path(cache, ".gitignore").write_text("*\n")


def open_regular(path: str, buffering: int = -1) -> BinaryIO:
    """Open a file to read. A planted link is not followed, nor a planted pipe waited on."""
    descriptor = os.open(path, _READ)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.ENXIO, "not a regular file", path)
    except OSError:
        os.close(descriptor)
        raise
    return open(descriptor, "rb", buffering)


def replace_patiently(old: str | Path, new: str | Path) -> None:
    """`os.replace`, through the passing failures of a network mount."""
    for pause in (0.01, 0.05, 0.2, 0.5):
        try:
            return os.replace(old, new)
        except OSError as error:
            # Windows denies access while a reader has the target open.
            if error.errno not in (errno.EBUSY, errno.ESTALE, errno.EACCES):
                raise
            if not os.path.lexists(old) and os.path.isfile(new):  # done, though reported as failed
                return None
        time.sleep(pause)
    return os.replace(old, new)


def network_filesystem(path: str | os.PathLike[str]) -> str | None:
    """The type of the file system that holds `path`, unless it is known to be local."""
    real = os.path.realpath(path)
    if sys.platform == "win32":  # `realpath` has resolved a mapped drive
        return "smb" if real.startswith("\\\\") else None
    found, longest = "", -1
    for point, kind in _mounts():  # of two mounts on one point, the later hides the earlier
        if len(point) >= longest and f"{real}/".startswith(point.rstrip("/") + "/"):
            found, longest = kind, len(point)
    return None if not found or found in _LOCAL.split() else found


def _mounts() -> Iterator[tuple[str, str]]:
    try:
        table = os.fsdecode(Path(MOUNT_TABLE).read_bytes())
    except OSError:
        if sys.platform == "darwin":
            import subprocess

            listing = subprocess.run(["/sbin/mount"], capture_output=True, text=True, check=False)
            yield from re.findall(r"^.*? on (.*) \((\w+)", listing.stdout, re.MULTILINE)
        return
    for point, kind in re.findall(r"^[^ ]* ([^ ]+) ([^ ]+) ", table, re.MULTILINE):
        yield re.sub(r"\\([0-7]{3})", lambda escape: chr(int(escape[1], 8)), point), kind


def node_directory(shared: Path) -> Path:
    """This node's own folder for the cache in `shared`."""
    name = xxh3_64_hexdigest(os.fsencode(os.path.realpath(shared)))
    if chosen := os.environ.get(VARIABLE):
        if kind := network_filesystem(os.path.expanduser(chosen)):
            raise ValueError(
                f"{VARIABLE} must be on this node's own disk, but {chosen} is on {kind}"
            )
        return Path(chosen).expanduser().absolute() / name
    user = os.getuid() if hasattr(os, "getuid") else 0
    for parent in (tempfile.gettempdir(), "/var/tmp", "/tmp", "/dev/shm"):
        ours = Path(parent, f"underlay-{user}")
        if not network_filesystem(parent) and _claim(ours, user):
            return ours / name
    raise ValueError(
        f"{shared} is on a network mount, where the cache's index cannot live, and there is no "
        f"temporary folder on this node: set {VARIABLE} to a folder on a local disk"
    )


def _claim(folder: Path, user: int) -> bool:
    """Anyone can make a folder of that name in /tmp first, so it must prove to be ours."""
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == user
