"""Copy-on-write maps that hold no file descriptor."""

import ctypes
import mmap
import sys
import weakref
from functools import cache
from typing import Any, BinaryIO

from .._runtime.errors import DamagedEntry
from .layout import aligned_buffer

# Linux allows a process 65,530 maps, and `malloc` and threads need some of them too.
MAX_MAPS = 48_000
# Without this, a private map larger than memory is refused though it will only be read.
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)

_live: set[int] = set()


def map_privately(file: BinaryIO, offset: int, size: int) -> memoryview:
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
