"""Where a cache can live: SQLite's log is safe only on a file system of this machine alone."""

import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_64_hexdigest

VARIABLE = "UNDERLAY_CACHE_LOCAL_DIR"
MOUNT_TABLE = "/proc/self/mounts"

# Those that one kernel alone serves, so that every process sees the same locks and mapped pages.
# Any other may be shared with another machine: NFS, FUSE, a virtual machine's host folder.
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
