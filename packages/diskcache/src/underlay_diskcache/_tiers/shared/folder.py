"""A folder that many nodes mount, on NFS, Lustre or the like.

Only what such mounts do reliably is used: exclusive create, and rename into place. There is no
`flock`, which may be missing or local to a node.
"""

import contextlib
import errno
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import BinaryIO

from ..filesystems import open_regular, replace_patiently
from .backend import (
    CHUNK,
    LAYOUT,
    LEASE_BYTES,
    Absent,
    Backend,
    Bytes,
    Holder,
    Stored,
    TooLarge,
    blocks,
    sharded,
)

_NOT_AN_ENTRY = (errno.ENOENT, errno.ESTALE, errno.ELOOP, errno.EISDIR, errno.ENXIO)

# Not for durability (downloads are checked in full), but because NFS sends what is left at `close`,
# which for gigabytes would look like a hang.
_FLUSH_EVERY = 32
_MANY = 2000  # names, for which listing their folders is quicker than trying each


class FolderBackend(Backend):
    _skew: float | None = None  # of the file server's clock

    def read(self, name: str, limit: float) -> Iterator[bytes]:
        with self._open(name) as file:
            left = os.fstat(file.fileno()).st_size
            if left > limit:
                raise TooLarge
            while left and (chunk := file.read(min(left, CHUNK))):
                left -= len(chunk)
                yield chunk

    def write(self, name: str, source: Iterable[Bytes], size: int) -> Iterator[None]:
        partial = _partial(name)
        try:
            with open(self._create(partial), "wb") as file:
                for count, block in enumerate(blocks(source, CHUNK), 1):
                    file.write(block)
                    if count % _FLUSH_EVERY == 0:
                        os.fsync(file.fileno())
                    yield
            replace_patiently(self._path(partial), self._path(name))
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(self._path(partial))
            raise

    def delete(self, names: Sequence[str]) -> Iterator[None]:
        for name in names:
            with _unless_gone():
                os.unlink(self._path(name))
            yield

    def listing(self) -> Iterator[Stored]:
        for shard in range(256):
            folder = os.path.join(self.url, LAYOUT, f"{shard:02x}")
            if os.path.islink(folder):
                continue
            with contextlib.suppress(FileNotFoundError), os.scandir(folder) as items:
                for item in items:
                    with _unless_gone():
                        if item.is_file(follow_symlinks=False):
                            status = item.stat()
                            yield Stored(item.name, status.st_size, self._age(status))

    def names(self, prefix: str) -> Iterator[str]:
        folder = os.path.dirname(self._path(prefix))
        with contextlib.suppress(FileNotFoundError), os.scandir(folder) as items:
            yield from (item.name for item in items if item.name.startswith(prefix))

    def read_many(self, names: Sequence[str], limit: int) -> Iterator[tuple[str, bytes | None]]:
        if len(names) > _MANY:
            present: set[str] = set()
            for shard in {name[:2] for name in names}:
                present.update(self.names(shard))
                yield "", b""  # progress
            names = [name for name in names if name in present]
        yield from super().read_many(names, limit)

    def claim(self, name: str, record: bytes, seconds: float) -> bool:
        try:
            descriptor = self._create(name)
        except FileExistsError:
            return False
        try:
            with open(descriptor, "wb") as file:
                file.write(record)
        except OSError:  # a full disk: do not leave a lease that nobody will release
            os.unlink(self._path(name))
            raise
        return True

    def renew(self, name: str, record: bytes, seconds: float) -> None:
        os.utime(self._path(name))  # with no time given, NFS takes the server's

    def holder(self, name: str) -> Holder | None:
        # Opening, unlike `stat`, makes NFS fetch the attributes afresh.
        with contextlib.suppress(Absent), self._open(name) as file:
            return Holder(file.read(LEASE_BYTES), self._age(os.fstat(file.fileno())))
        return None

    def _path(self, name: str) -> str:
        return os.path.join(self.url, sharded(name))

    def _create(self, name: str) -> int:
        path = self._path(name)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        try:
            return os.open(path, flags, 0o666)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            return os.open(path, flags, 0o666)

    @contextlib.contextmanager
    def _open(self, name: str) -> Iterator[BinaryIO]:
        path = self._path(name)
        with _unless_gone():
            try:
                file = open_regular(path, buffering=0)
            except FileNotFoundError:
                self._refresh(os.path.dirname(path))
                file = open_regular(path, buffering=0)
            with file:
                yield file
            return
        raise Absent

    def _refresh(self, folder: str) -> None:
        """Make NFS forget which names were missing from `folder`, as opening a folder does."""
        try:
            os.scandir(folder).close()
        except FileNotFoundError:
            if folder != self.url:  # the folder's own absence may be what is remembered
                self._refresh(os.path.dirname(folder))
            os.scandir(folder).close()

    def _age(self, status: os.stat_result) -> float:
        """By the file server's clock, read once from the time that it gives a new file."""
        if self._skew is None:
            probe = _partial("0" * 32)
            os.close(self._create(probe))
            self._skew = os.stat(self._path(probe)).st_mtime - time.time()
            os.unlink(self._path(probe))
        return time.time() + self._skew - status.st_mtime


def _partial(name: str) -> str:
    return f"{name}.{os.urandom(8).hex()}.part"


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NOT_AN_ENTRY:
            raise
