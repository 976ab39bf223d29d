"""Reading an entry from a file, or as it arrives."""

import mmap
import os
from typing import Any, BinaryIO

from .._runtime.errors import DamagedEntry
from .format import ARRAY, HEADER_SIZE, Chunk, Header, check, check_payload, payload_hasher
from .maps import map_privately

_BLOCK = 1 << 20


def read_sealed(file: BinaryIO) -> tuple[Header, bytes]:
    """The header and the sealed part, unchecked.

    This part is copied, never mapped: whoever can write to the file could change a map between
    the check of its signature and its use.
    """
    file.seek(0)
    header = Header.read(file.read(HEADER_SIZE))
    if header.size != os.fstat(file.fileno()).st_size:
        raise DamagedEntry("wrong length")
    file.seek(0)
    return header, file.read(header.size - header.payload_size)


def read_entry(file: BinaryIO, verify: bool) -> tuple[bytes, memoryview | None]:
    """The two parts that `unpack` takes."""
    header, sealed = read_sealed(file)
    if not header.payload_size:
        return sealed, None
    if verify:
        _check_rest(file, header, sealed)
    return sealed, map_privately(file, len(sealed), header.payload_size)


def map_array(file: BinaryIO) -> tuple[Any, memoryview] | None:
    """Those two parts with no copy, if the entry is one array and all sealed.

    Such an entry has no signature to outwit. The map holds a descriptor, so it is not for keeping.
    """
    header = Header.read(file.read(HEADER_SIZE))
    if header.kind != ARRAY or header.payload_size or not header.data_size:
        return None
    try:
        whole = mmap.mmap(file.fileno(), header.size, access=mmap.ACCESS_COPY)
    except ValueError:
        raise DamagedEntry("wrong length") from None
    return whole, memoryview(whole)[-header.data_size :]


def check_file(file: BinaryIO, digest: bytes) -> None:
    """Check every byte."""
    _, sealed = read_sealed(file)
    header = check(sealed, digest)
    if header.payload_size:
        _check_rest(file, header, sealed)


def _check_rest(file: BinaryIO, header: Header, sealed: bytes) -> None:
    hasher = payload_hasher(header.kind)
    while block := file.read(_BLOCK):
        hasher.update(block)
    check_payload(sealed, hasher)


class PayloadWatcher:
    """Hashes the payload of an entry as it streams past, so that a download is read only once."""

    def __init__(self) -> None:
        self.header: Header | None = None
        self.hasher: Any = None
        self._start = b""
        self._position = 0

    def feed(self, chunk: Chunk) -> None:
        if self.header is None:
            self._start += chunk[: HEADER_SIZE - len(self._start)]
            if len(self._start) == HEADER_SIZE:
                self.header = Header.read(self._start)
                self.hasher = payload_hasher(self.header.kind)
        if self.header is not None:
            if self._position + len(chunk) > self.header.size:
                raise DamagedEntry("longer than its header says")
            sealed_left = self.header.size - self.header.payload_size - self._position
            self.hasher.update(memoryview(chunk)[max(0, sealed_left) :])
        self._position += len(chunk)
