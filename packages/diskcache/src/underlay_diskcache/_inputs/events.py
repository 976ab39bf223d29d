"""What is seen while a call runs, and how that travels from C code and from worker processes."""

import marshal
import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from .files import Stamp

# The kinds of event. native.c has the first line too.
READ, UPDATE, LOOK, LIST, LINK, WRITE, APPEND, READ_OR_APPEND, MAKE_FOLDER, RENAME = range(10)
# A `LIST` may have as its `detail` the patterns, the names, and whether the user's code asked.
READ_SOURCE = 10  # The user's code opened a `.py` file, as against an import or a traceback.
NAMED = 11  # A path was handed to something that cannot be watched, such as another program.
FOUND = 12  # `detail` is an `Input`, complete as it is.
GAVE_ENVIRONMENT = 13  # To another program.
REFUSAL = 14  # `detail` says why the result must not be stored.
UNPICKLED = 15  # `detail` is the module and the name of a class or a function.

# Time, thread, owner, helpers, stamp, kind, and the size of what follows. native.c writes the same.
_HEAD = struct.Struct("=QQ8sQQQQqqqII")
_MARSHALLED = 255  # In place of the kind, when Python wrote the event.
_GENERATION_SIZE = 8


class Event(NamedTuple):
    """One use of a path. Its `stamp` is `None` if nothing was there."""

    kind: int
    name: str = ""
    stamp: Stamp | None = None
    detail: Any = None  # Hashable, and plain enough for `marshal`.
    helpers: int = 0  # A bit for each helper under `functools.cache` that was running.


Events = dict[Event, int]
"""Events, each with the time at which it first happened."""


class Input(NamedTuple):
    """Something that a call used, and the `state` in which it must be for a hit."""

    kind: str
    name: str
    state: str
    detail: str = ""  # What else it takes to find the state again.


# The kinds of input that are a file's content, each with the event that gives rise to it.
FILES = {"file": READ, "stat": LOOK, "output": WRITE}
PATHS = {*FILES, "time", "folder", "link", "source"}


def refusal(why: str) -> Events:
    """Return the event that keeps a call's result from being stored."""
    return {Event(REFUSAL, detail=why): 0}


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


class Spool:
    """The file to which worker processes append their events, for the process that started them.

    It begins with the *generation*, a number that is 0 while no call runs. It changes with each
    call, so that a worker knows to report a file again.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._taken = _GENERATION_SIZE
        self._sent: tuple[int, set[Event]] = (0, set())  # A generation, and its events so far.
        with open(path, "r+b") as file:
            self.header = mmap.mmap(file.fileno(), _GENERATION_SIZE)

    @classmethod
    def create(cls) -> "Spool":
        """Make a spool that only this user can open, and that is removed when the process ends."""
        import tempfile
        from multiprocessing.util import Finalize

        descriptor, path = tempfile.mkstemp(prefix="underlay-inputs-")
        with open(descriptor, "wb") as file:
            file.write(bytes(_GENERATION_SIZE))
        spool = cls(path)
        Finalize(None, spool._remove, exitpriority=-1)  # Unlike `atexit`, in workers too.
        return spool

    def _remove(self) -> None:
        with suppress(OSError):
            os.remove(self.path)

    @property
    def generation(self) -> int:
        return int.from_bytes(self.header[:])

    def announce(self, generation: int) -> None:
        """Set the generation. With 0, also drop the events."""
        self.header[:] = generation.to_bytes(_GENERATION_SIZE)
        if not generation and self._taken > _GENERATION_SIZE:
            with suppress(OSError):  # Windows cannot shorten a mapped file.
                os.truncate(self.path, _GENERATION_SIZE)
                self._taken = _GENERATION_SIZE

    def send(self, owner: bytes, events: Events) -> None:
        """Append, in one write, the events that are new in this generation."""
        if (generation := self.generation) != self._sent[0]:
            self._sent = (generation, set())
        sent = self._sent[1]
        new = [(when, marshal.dumps(tuple(e))) for e, when in events.items() if e not in sent]
        if not (generation and new):
            return
        sent.update(events)
        packed = (
            _HEAD.pack(when, 0, owner, *[0] * 7, _MARSHALLED, len(body)) + body
            for when, body in new
        )
        with suppress(OSError):  # The parent has ended.
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0))
            with open(descriptor, "wb", buffering=0) as file:
                file.write(b"".join(packed))

    def take(self) -> bytes:
        """Return the events that have come since the last time."""
        with open(self.path, "rb", buffering=0) as file:
            file.seek(self._taken)
            data = file.readall()
        self._taken += len(data)
        return data
