"""What the shared tier asks of a place that holds bytes.

A backend may raise anything, or block for ever: `Link` runs it under a deadline. Long operations
are generators, and each `yield` shows that they are still making progress.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple, TypeVar

from ..._runtime.errors import UnusableEntry

T = TypeVar("T")

LAYOUT = "entries-v1"
CHUNK = 1 << 20
LEASE_BYTES = 64

# An entry, one of its leases, or an upload in progress. No other name is ours to delete.
OWN_NAME = re.compile(r"[0-9a-f]{32}(\.lease\d+|\.[0-9a-f]+\.part)?")

Bytes = bytes | bytearray | memoryview


class Absent(UnusableEntry):
    """There is no such entry, or it was replaced while being read."""


class TooLarge(Absent):
    """The entry is there, but is larger than the reader will take."""


class Stored(NamedTuple):
    name: str
    size: int
    age: float  # seconds since it was written, by the server's clock where there is one


class Holder(NamedTuple):
    record: bytes
    age: float  # seconds since it was renewed


class Backend(ABC):
    """Constructing one may import libraries, but does no I/O."""

    def __init__(self, url: str, timeout: float) -> None:
        self.url, self.timeout = url, timeout

    @abstractmethod
    def read(self, name: str, limit: float) -> Iterator[bytes]:
        """The entry, in pieces of bounded size. Raises `Absent` or `TooLarge`."""

    @abstractmethod
    def write(self, name: str, source: Iterable[Bytes], size: int) -> Iterator[None]:
        """Store the entry, replacing any other of that name."""

    @abstractmethod
    def delete(self, names: Sequence[str]) -> Iterator[None]:
        """Remove these names, whether or not they are there."""

    @abstractmethod
    def listing(self) -> Iterator[Stored]: ...

    @abstractmethod
    def names(self, prefix: str) -> Iterator[str]:
        """At least the enlisted names that begin with `prefix`, without listing all the others."""

    def enlist(self, name: str, prefix: str) -> Iterator[None]:
        """Let `names` find an entry, where the place cannot list by a prefix."""
        return iter(())

    def read_many(self, names: Sequence[str], limit: int) -> Iterator[tuple[str, bytes | None]]:
        """Each name with its bytes: empty if it is absent, None if it is too large."""
        for name in names:
            try:
                yield name, b"".join(self.read(name, limit))
            except Absent as reason:
                yield name, None if isinstance(reason, TooLarge) else b""

    def exists(self, name: str) -> bool:
        return any(data != b"" for _, data in self.read_many([name], limit=1))

    def write_many(self, entries: Iterable[tuple[str, bytes]]) -> Iterator[None]:
        for name, data in entries:
            yield from self.write(name, [data], len(data))

    def sweep(self, older_than: float) -> Iterator[None]:
        """Remove what killed writers left, if `listing` does not show it."""
        return iter(())

    # With no exclusive create there are no leases: every claim succeeds, and each node computes.

    def claim(self, name: str, record: bytes, seconds: float) -> bool:
        """Create the lease `name`, unless it exists."""
        return True

    def renew(self, name: str, record: bytes, seconds: float) -> None:
        return None

    def holder(self, name: str) -> Holder | None:
        return None

    def release(self, names: Sequence[str]) -> Iterator[None]:
        return self.delete(names)


def sharded(name: str) -> str:
    """Where a name lives under a root: 256 folders spread the load on a file or object server."""
    return f"{LAYOUT}/{name[:2]}/{name}"


def pages_of(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    while page := list(islice(rest, size)):
        yield page


def blocks(source: Iterable[Bytes], size: int) -> Iterator[bytearray]:
    """The same bytes, in blocks of `size` but for the last, copying one block at a time."""
    block = bytearray()
    for piece in source:
        rest = memoryview(piece).cast("B") if len(piece) else memoryview(b"")
        while rest:
            room = size - len(block)
            block += rest[:room]
            rest = rest[room:]
            if len(block) == size:
                yield block
                block = bytearray()
    if block:
        yield block
