"""The shared tier, as the store sees it."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress

from ..._entry.format import PAYLOAD_SIZE, Entry
from ..._runtime.errors import StoreError
from .backend import CHUNK, OWN_NAME, Bytes, Stored, pages_of
from .lease import Lease
from .link import Link, Unavailable

_LEFTOVER_AGE = 24 * 3600.0
_MOST_IN_REDIS = 512 << 20


class SharedTier(Link):
    """Entries under names of 32 hex digits. The caller checks their bytes.

    A remote that is down, slow or full hangs nothing: the failure is counted and warned about
    once, and the remote is left alone for a while. Safe in threads and after `fork`.
    """

    def download(self, name: str, limit: float = math.inf) -> Generator[bytes, None, None]:
        """An entry of at most `limit` bytes, in pieces. Raises `Absent`, perhaps midway."""
        return self.stream(lambda backend: backend.read(name, limit))

    def download_many(
        self, names: Iterable[str], limit: int = CHUNK
    ) -> Iterator[tuple[str, bytes | None]]:
        """The entries that are there, with None for one that is over `limit` bytes."""
        if wanted := list(names):
            with suppress(Unavailable):
                for name, data in self.stream(lambda backend: backend.read_many(wanted, limit)):
                    if data != b"":
                        yield name, data

    def put(self, entries: Sequence[Entry]) -> bool:
        """Upload the small entries in bulk and the others one by one. Tell whether all arrived."""
        small = [(e.digest.hex(), b"".join(e.chunks)) for e in entries if e.size < PAYLOAD_SIZE]
        taken = not small or self.attempt(lambda backend: backend.write_many(small), writes=True)
        for entry in entries:
            if entry.size >= PAYLOAD_SIZE:
                taken &= self.upload(entry.digest.hex(), entry.chunks, entry.size)
        return taken

    def upload(self, name: str, source: Iterable[Bytes], size: int) -> bool:
        if self.kind == "redis" and size > _MOST_IN_REDIS and not self.readonly:
            most = f"holds at most {_MOST_IN_REDIS:,} bytes in an entry"
            self.warn("size", f"{most}; one of {size:,} stays local")
            return False
        return self.attempt(lambda backend: backend.write(name, source, size), writes=True)

    def names(self, prefix: str) -> list[str]:
        """The enlisted entries whose names begin with these 8 digits, and perhaps others."""
        with suppress(Unavailable):
            pages = self.stream(lambda backend: pages_of(backend.names(prefix), 1000))
            found = (name for page in pages for name in page)
            return [name for name in found if "." not in name and OWN_NAME.fullmatch(name)]
        return []

    def enlist(self, name: str, prefix: str) -> bool:
        """Let `names(prefix)` find an entry that has been uploaded."""
        return self.attempt(lambda backend: backend.enlist(name, prefix), writes=True)

    def exists(self, name: str) -> bool:
        return self.call(lambda backend: backend.exists(name), otherwise=False)

    def delete(self, *names: str) -> bool:
        # Not a "write": deleting is how a full remote gets room again.
        return not self.readonly and self.attempt(lambda backend: backend.delete(names))

    def damaged(self, name: str) -> None:
        """Report a download that failed its check. The remote stays in use."""
        self.on_error()
        self.warn("damage", f"holds a damaged entry ({name}); it counts as a miss")

    def lease(self, name: str) -> Lease:
        return Lease(self, name)

    def prune(self, size: int | None = None, older_than: float | None = None) -> int:
        """Remove entries written over `older_than` seconds ago, then the oldest down to `size`.

        Returns how many. What killed writers left goes too.
        """
        if self.readonly:
            raise StoreError(f"cannot prune {self.display}: it was opened read-only")
        with suppress(Unavailable):
            listing = self.stream(lambda backend: backend.listing())
            found = [each for each in listing if OWN_NAME.fullmatch(each.name)]
            doomed = _surplus([each for each in found if "." not in each.name], size, older_than)
            leftovers = [
                each.name for each in found if "." in each.name and each.age > _LEFTOVER_AGE
            ]
            if self.delete(*doomed, *leftovers):
                self.attempt(lambda backend: backend.sweep(_LEFTOVER_AGE))
                return len(doomed)
        return 0


def _surplus(entries: list[Stored], size: int | None, older_than: float | None) -> list[str]:
    total = sum(entry.size for entry in entries)
    doomed = []
    for entry in sorted(entries, key=lambda entry: -entry.age):
        too_old = older_than is not None and max(entry.age, 0) >= older_than
        if not too_old and (size is None or total <= size):
            break
        doomed.append(entry.name)
        total -= entry.size
    return doomed
