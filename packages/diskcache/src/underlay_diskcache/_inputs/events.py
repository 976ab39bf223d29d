"""What is seen while a call runs (an `Event`), and what is kept of it (an `Input`)."""

import marshal
import os
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

# The kinds of event. native.c has the first line too.
READ, UPDATE, LOOK, LIST, LINK, WRITE, APPEND, READ_OR_APPEND, MAKE_FOLDER, RENAME = range(10)
# A `LIST` may have as its `detail` the patterns, the names, and whether the user's code asked.
READ_SOURCE = 10  # The user's code opened a `.py` file, as against an import or a traceback.
NAMED = 11  # A path was handed to something that cannot be watched, such as another program.
FOUND = 12  # `detail` is an `Input`, complete as it is.
GAVE_ENVIRONMENT = 13  # To another program.
REFUSAL = 14  # `detail` says why the result must not be stored.
UNPICKLED = 15  # `detail` is the module and the name of a class or a function.

Stamp: TypeAlias = tuple[int, int, int, int, int, int]
"""A file's mode, device, inode, size, and times of modification and of change, in nanoseconds."""


class Event(NamedTuple):
    """One use of a path. Its `stamp` is `None` if nothing was there."""

    kind: int
    name: str = ""
    stamp: Stamp | None = None
    detail: Any = None  # Hashable, and plain enough for `marshal`.
    helpers: int = 0  # A bit for each helper under `functools.cache` that was running.


class Input(NamedTuple):
    """Something that a call used, and the `state` in which it must be for a hit."""

    kind: str
    name: str
    state: str
    detail: str = ""  # What else it takes to find the state again.


def stamp_from(s: os.stat_result) -> Stamp:
    """Return what tells one version of a file from the next."""
    return (s.st_mode, s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns)


_stat = os.stat  # As it is before hooks.py wraps it.


def stamp_of(path: str, follow: bool = True) -> Stamp | None:
    """Return the stamp of what is at `path`, or `None` if nothing can be found there."""
    try:
        return stamp_from(_stat(path, follow_symlinks=follow))
    except (OSError, ValueError):
        return None


def pack_stamps(stamps: dict[str, Stamp]) -> bytes:
    """Return files and their stamps as `native.unchanged` takes them."""
    return b"".join(
        struct.pack("=6Q", *(each % 2**64 for each in stamp)) + os.fsencode(name) + b"\0"
        for name, stamp in stamps.items()
    )


# Time, thread, owner, helpers, stamp, kind, and the size of what follows. native.c writes the same.
_HEAD = struct.Struct("=QQ8sQQQQqqqII")
_MARSHALLED = 255


def pack(time: int, owner: bytes, event: Event) -> bytes:
    """Return an event as a worker sends it."""
    body = marshal.dumps(tuple(event))
    return _HEAD.pack(time, 0, owner, *[0] * 7, _MARSHALLED, len(body)) + body


def unpack(data: bytes) -> Iterator[tuple[int, int, bytes, Event]]:
    """Yield the time, the thread and the owner of each event, and the event."""
    end = 0
    while end + _HEAD.size <= len(data):
        head = _HEAD.unpack_from(data, end)
        start = end + _HEAD.size
        kind, end = head[10], start + head[11]
        if kind == _MARSHALLED:
            event = Event(*marshal.loads(data[start:end]))
        else:
            name, _, source = os.fsdecode(data[start:end]).partition("\0")
            event = Event(kind, name, head[4:10] if head[4] else None, source or None, head[3])
        yield head[0], head[1], head[2], event
