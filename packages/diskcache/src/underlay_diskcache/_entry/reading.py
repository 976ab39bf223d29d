"""Reading an entry from a file, with its payload as a copy-on-write map."""

import ctypes
import mmap
import os
import sys
import weakref
from functools import cache
from typing import Any, BinaryIO

from xxhash import xxh3_64_digest

from .._runtime.errors import DamagedEntry
from .format import ARRAY, HEADER_SIZE, PAYLOAD_SIZE, Header, check_payload, payload_hasher
from .layout import aligned_buffer

# Linux allows a process 65,530 maps, and `malloc` and threads need some of them too.
MAX_MAPS = 48_000
# Without this, a private map larger than memory is refused though it will only be read.
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)

_live: set[int] = set()


def read_entry(file: BinaryIO, verify: bool, borrow: bool = False) -> tuple[Any, memoryview | None]:
    """The two parts that `unpack` takes: the sealed one, and any payload.

    The sealed part is copied, as whoever can write to the file could change a map between the check
    of its signature and its use. One array has no signature, so it is mapped whatever its size if
    the caller will only `borrow` it: that map holds a descriptor, and is not for keeping.
    """
    header = _read_header(file)
    if borrow and header.kind == ARRAY and 0 < header.data_size < PAYLOAD_SIZE:
        whole = mmap.mmap(file.fileno(), header.size, access=mmap.ACCESS_COPY)
        return whole, memoryview(whole)[-header.data_size :]
    sealed = file.read(header.sealed_size)
    if header.data_size < PAYLOAD_SIZE:
        return sealed, None
    if verify:
        _check_rest(file, header, sealed)
    return sealed, _map_privately(file, len(sealed), header.data_size)


def check_sealed(sealed: bytes, digest: bytes) -> None:
    """Check that the sealed part is what was written for this key."""
    header = Header.read(sealed)
    if header.checksum != xxh3_64_digest(memoryview(sealed)[16:]) or header.digest != digest:
        raise DamagedEntry("wrong checksum or key")


def check_file(file: BinaryIO, digest: bytes) -> None:
    """Check every byte."""
    header = _read_header(file)
    check_sealed(sealed := file.read(header.sealed_size), digest)
    if header.data_size >= PAYLOAD_SIZE:
        _check_rest(file, header, sealed)


def _read_header(file: BinaryIO) -> Header:
    """Check that the file is as long as its header says, and go back to its start."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    header = Header.read(file.read(HEADER_SIZE))
    if header.size != size:
        raise DamagedEntry("wrong length")
    file.seek(0)
    return header


def _check_rest(file: BinaryIO, header: Header, sealed: bytes) -> None:
    hasher = payload_hasher(header.kind)
    while block := file.read(1 << 20):
        hasher.update(block)
    check_payload(sealed, hasher)


def _map_privately(file: BinaryIO, offset: int, size: int) -> memoryview:
    """A file's last `size` bytes, writable without harm to it, and valid after its removal."""
    if len(_live) < MAX_MAPS and (whole := _map(file, offset + size)) is not None:
        return whole[offset:]
    buffer = aligned_buffer(size)
    file.seek(offset)
    if file.readinto(buffer) != size:  # type: ignore[attr-defined]
        raise DamagedEntry("wrong length")
    return buffer


if sys.platform == "win32":

    def _map(file: BinaryIO, size: int) -> memoryview | None:
        return memoryview(mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY))

else:

    def _map(file: BinaryIO, size: int) -> memoryview | None:
        # Through libc, because before Python 3.13 an `mmap.mmap` keeps a descriptor open.
        protection, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_NORESERVE
        address = _libc().mmap(None, size, protection, flags, file.fileno(), 0)
        if address == ctypes.c_void_p(-1).value:
            return None
        _live.add(address)
        memory = (ctypes.c_char * size).from_address(address)
        # Not at exit: other exit handlers may still use the value.
        weakref.finalize(memory, _unmap, address, size).atexit = False
        return memoryview(memory).cast("B")

    def _unmap(address: int, size: int) -> None:
        _live.discard(address)
        _libc().munmap(address, size)

    @cache
    def _libc() -> Any:
        libc = ctypes.CDLL(None)
        pointer, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        libc.mmap.argtypes = [pointer, size, number, number, number, ctypes.c_long]
        libc.mmap.restype = pointer
        libc.munmap.argtypes = [pointer, size]
        return libc
