"""The shared tier, as the local store sees it."""

import contextlib
import functools
import io
import math
import os
from collections.abc import Iterable, Iterator
from typing import IO, Protocol

from .address import parse
from .backend import CHUNK, OWN_NAME, Absent, Bytes, Stored, pages_of
from .lease import Lease
from .link import Link, Unavailable

_TIMEOUT = 10.0
_LEFTOVER_AGE = 24 * 3600.0


class Writable(Protocol):
    def write(self, data: bytes, /) -> object: ...


class SharedTier:
    """Opaque entries under names of 32 hex digits.

    A remote that is down, slow or full makes no method raise or hang: the failure is counted in
    `errors`, warned about once, and the remote is left alone for a while. Safe in threads and
    after `fork`.
    """

    def __init__(self, link: Link, readonly: bool) -> None:
        self.link = link
        self.readonly = readonly
        self.url = link.address.url  # may hold credentials
        self.display = link.address.display

    def __repr__(self) -> str:
        return f"SharedTier({self.display!r}, readonly={self.readonly})"

    def __reduce__(self) -> tuple[object, ...]:
        return open_remote, (self.url, self.readonly)

    @property
    def errors(self) -> int:
        return self.link.errors

    def download(self, name: str, file: Writable, limit: int | None = None) -> bool:
        """Stream an entry of at most `limit` bytes into `file`, which is written by this thread.

        On False, `file` may hold a part of it. The caller checks the bytes.
        """
        most = math.inf if limit is None else limit
        chunks = self.link.stream(lambda backend: backend.read(name, most))
        with contextlib.suppress(Absent, Unavailable), contextlib.closing(chunks):
            for chunk in chunks:
                file.write(chunk)
            return True
        return False

    def download_many(
        self, names: Iterable[str], limit: int = CHUNK
    ) -> Iterator[tuple[str, bytes | None]]:
        """The entries that are there, with None for one that is over `limit` bytes."""
        if wanted := list(names):
            with contextlib.suppress(Unavailable):
                for name, data in self.link.stream(lambda b: b.read_many(wanted, limit)):
                    if data != b"":
                        yield name, data

    def upload(self, name: str, source: Iterable[Bytes] | IO[bytes], size: int) -> bool:
        """Store `size` bytes, from buffers or from a file's current position."""
        if self.readonly:
            return False
        if isinstance(source, io.BufferedIOBase | io.RawIOBase):
            source = iter(functools.partial(source.read, CHUNK), b"")
        return self._fits(size) and self.link.attempt(
            lambda backend: backend.write(name, source, size), writes=True
        )

    def upload_many(self, entries: Iterable[tuple[str, bytes]]) -> bool:
        """Store small entries, with as few round trips as the backend allows."""
        if self.readonly:
            return False
        batch = [(name, data) for name, data in entries if self._fits(len(data))]
        return not batch or self.link.attempt(lambda b: b.write_many(batch), writes=True)

    def names(self, prefix: str) -> list[str]:
        """The enlisted entries whose names begin with these 8 digits, and perhaps others."""
        with contextlib.suppress(Unavailable):
            pages = self.link.stream(lambda backend: pages_of(backend.names(prefix), 1000))
            found = (name for page in pages for name in page)
            return [name for name in found if "." not in name and OWN_NAME.fullmatch(name)]
        return []

    def enlist(self, name: str, prefix: str) -> None:
        """Let `names(prefix)` find an entry that has been uploaded."""
        self.link.attempt(lambda backend: backend.enlist(name, prefix), writes=True)

    def exists(self, name: str) -> bool:
        with contextlib.suppress(Unavailable):
            return self.link.call(lambda backend: backend.exists(name))
        return False

    def delete(self, *names: str) -> bool:
        # Not a "write": deleting is how a full remote gets room again.
        return not self.readonly and self.link.attempt(lambda backend: backend.delete(names))

    def damaged(self, name: str) -> None:
        """Report a download that failed its check. The remote stays in use."""
        self.link.errors += 1
        self.link.warn("damage", f"holds a damaged entry ({name}); it counts as a miss")

    def lease(self, name: str) -> Lease:
        """The turn to compute `name`. Look for the entry again once inside. Not re-entrant."""
        return Lease(self.link, name, wanted=not self.readonly)

    def prune(self, size: int | None = None, older_than: float | None = None) -> tuple[int, int]:
        """Remove entries written over `older_than` seconds ago, then the oldest down to `size`.

        Returns the number of entries removed, and their bytes. What killed writers left goes too.
        """
        if self.readonly:
            raise PermissionError(f"cannot prune {self.display}: it was opened read-only")
        try:
            found = [
                s for s in self.link.stream(lambda b: b.listing()) if OWN_NAME.fullmatch(s.name)
            ]
        except Unavailable:
            return 0, 0
        doomed = _surplus([s for s in found if "." not in s.name], size, older_than)
        leftovers = [s for s in found if "." in s.name and s.age > _LEFTOVER_AGE]
        if not self.delete(*(s.name for s in doomed + leftovers)):
            return 0, 0
        self.link.attempt(lambda backend: backend.sweep(_LEFTOVER_AGE))
        return len(doomed), sum(s.size for s in doomed)

    def close(self) -> None:
        """Drop the connections. The next use opens new ones."""
        self.link.close()

    def _fits(self, size: int) -> bool:
        most = self.link.address.max_size
        if size > most:
            self.link.warn(
                "size", f"holds at most {most:,} bytes in an entry; one of {size:,} stays local"
            )
        return size <= most


def _surplus(entries: list[Stored], size: int | None, older_than: float | None) -> list[Stored]:
    total = sum(entry.size for entry in entries)
    doomed = []
    for entry in sorted(entries, key=lambda entry: -entry.age):
        too_old = older_than is not None and max(entry.age, 0) >= older_than
        if not too_old and (size is None or total <= size):
            break
        doomed.append(entry)
        total -= entry.size
    return doomed


def open_remote(url: str | os.PathLike[str], readonly: bool = False) -> SharedTier:
    """The remote at `url`. Nothing is contacted yet; a bad URL or a missing library raises."""
    text = os.environ.get("UNDERLAY_CACHE_REMOTE_TIMEOUT", "").strip()
    try:
        timeout = float(text or _TIMEOUT)
    except ValueError:
        timeout = math.nan
    if not 0 < timeout <= 1200:
        raise ValueError(
            "UNDERLAY_CACHE_REMOTE_TIMEOUT is a number of seconds, above 0 and at most 1200; "
            f"got {text!r}"
        )
    return SharedTier(Link(parse(url), timeout), readonly)
