"""Where a writer's chunks live: in a mapped file, or in memory when no one else will read them."""

import mmap
import os
import threading
import warnings
import zlib
from collections.abc import Mapping

from .layout import CHUNK_HEADER, FILE_HEADER, MAGIC, VERSION

_PAGE = mmap.ALLOCATIONGRANULARITY
# Chunks double up to this size. A span waits while one is made, so they stay small.
_LARGEST_CHUNK = 256 << 10


def encode_line(entry: object) -> bytes:
    import json

    return with_checksum(json.dumps(entry, separators=(",", ":")).encode())


def with_checksum(text: bytes) -> bytes:
    return b"%08x %s\n" % (zlib.crc32(text), text)


class Storage:
    """A header and the chunks after it. With no `path`, they are kept in `blocks`."""

    def __init__(self, path: str | None, process: Mapping[str, object]) -> None:
        self.path = path
        self.lock = threading.RLock()
        self.blocks: dict[int, bytearray] = {}  # by the offset that each would have in a file
        self.length = _PAGE
        self._sizes: dict[int, int] = {}
        self._failed = False
        header = FILE_HEADER.pack(MAGIC, VERSION, _PAGE, process["start"], 0, 0, 0, 0)
        self.head = self._make(0, _PAGE, header + encode_line({**process, "first_chunk": _PAGE}))

    def new_chunk(self, kind: int, needed: int) -> bytearray | mmap.mmap | None:
        """None once the disk has refused one: a profiler must not stop the program."""
        if self._failed:
            return None
        self._sizes[kind] = min(2 * self._sizes.get(kind, _PAGE // 2), _LARGEST_CHUNK)
        size = max(self._sizes[kind], -(-(CHUNK_HEADER.size + needed) // _PAGE) * _PAGE)
        offset = self.length
        try:
            self.length += size  # first, as a signal handler's span may ask for a chunk meanwhile
            return self._make(offset, size, CHUNK_HEADER.pack(kind, size, 0, 0xFFFFFFFF))
        except BaseException as error:
            if self.length == offset + size:  # so that Ctrl-C leaves no gap
                self.length = offset
            if not isinstance(error, OSError):
                raise
            self._failed = True
            message = f"cannot extend {self.path} ({error}), so later spans are not recorded"
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            return None

    def _make(self, offset: int, size: int, start: bytes) -> bytearray | mmap.mmap:
        if self.path is None:
            block = self.blocks[offset] = bytearray(size)
            block[: len(start)] = start
            return block
        with open(self.path, "r+b" if offset else "x+b") as file:
            # Real zeros, not a hole: on a full disk, a store into a mapped hole is a SIGBUS.
            file.seek(offset)
            file.write(start.ljust(size, b"\0"))
            file.flush()
            return mmap.mmap(file.fileno(), size, offset=offset)


def unique_name() -> str:
    return os.urandom(6).hex()
