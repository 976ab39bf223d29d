"""A cache whose folder is on a network mount: the folder is a shared tier, behind a local one.

Its user never asked for two tiers, so it must act as one cache: a value that another node has
replaced is not served from this node's copy, the size limit holds, and `clear` clears it.
"""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._entry.format import HEADER_SIZE, MAX_FUNCTION_LENGTH, Chunk, Entry, Header
from .._runtime.errors import DamagedEntry, StoreError, UnusableEntry
from .filesystems import make_folder
from .local.tier import LocalTier
from .shared.backend import LAYOUT
from .shared.tier import SharedTier, open_remote
from .store import Store


class MountedStore(Store):
    def __init__(
        self,
        directory: Path,
        local: LocalTier,
        readonly: bool,
        remote: SharedTier | None,
        filesystem: str,
    ) -> None:
        super().__init__(directory, local, readonly, remote)
        self.filesystem = filesystem
        self.folder = open_remote(directory, readonly)
        self.shared.insert(0, self.folder)
        self._made = False

    def load(self, digest: bytes, table: str | None = None) -> Any:
        if table is not None:
            self._drop_stale_copy(digest)
        return super().load(digest, table)

    def contains(self, digest: bytes, replaceable: bool = False) -> bool:
        if replaceable:
            self._drop_stale_copy(digest)
        return super().contains(digest)

    def _drop_stale_copy(self, digest: bytes) -> None:
        """Remove this node's copy unless its header, checksum and all, is the folder's."""
        ours = self.local.start_of(digest, HEADER_SIZE)
        if ours is not None:
            theirs = _HeaderSink()
            with suppress(EOFError):
                self.folder.download(digest.hex(), theirs)
            if theirs.start != ours:
                with suppress(StoreError):
                    self.local.delete(digest)

    def upload(self, tier: SharedTier, entries: Sequence[Entry]) -> bool:
        """Also prune the folder about once in each tenth of the limit that is written to it.

        Listing a network folder is slow, and by drawing lots the nodes need keep no common count.
        """
        if not self._made:
            layout = str(self.directory / LAYOUT)
            self._made = self.folder.link.attempt(lambda _: map(make_folder, [layout]), writes=True)
        taken = super().upload(tier, entries)
        limit, added = self.local.size_limit, sum(entry.size for entry in entries)
        if tier is self.folder and int.from_bytes(os.urandom(4)) / 2**32 * limit < added * 10:
            with suppress(OSError):
                tier.prune(limit, None)
        return taken

    def _publish(self, entry: Entry) -> None:
        taken = [self.upload(tier, [entry]) for tier in self.shared]
        if not taken[0]:
            raise StoreError(f"cannot write to {self.directory}, which is on a network mount")

    def prune(self, size: int | None, older_than: float | None) -> int:
        limit = self.local.size_limit
        removed = super().prune(size, older_than)
        size = limit if size is None else min(size, limit)
        return max(removed, self.folder.prune(size, older_than)[0])

    def clear(self, wanted: Callable[[str], bool] | None) -> int:
        removed = super().clear(wanted)
        if wanted is None:
            return max(removed, self.folder.prune(0, None)[0])
        names = []
        for path in self.directory.glob(f"{LAYOUT}/*/*"):
            if re.fullmatch("[0-9a-f]{32}", path.name) and path.is_file():
                with suppress(OSError, DamagedEntry, UnusableEntry), path.open("rb") as file:
                    start = file.read(HEADER_SIZE + 4 * MAX_FUNCTION_LENGTH)
                    if wanted(Header.read(start).function(start)):
                        names.append(path.name)
        if names:
            self.folder.delete(*names)
        return max(removed, len(names))


class _HeaderSink:
    """Stops a download once it has the header."""

    start = b""

    def write(self, chunk: Chunk) -> int:
        self.start += chunk[: HEADER_SIZE - len(self.start)]
        if len(self.start) == HEADER_SIZE:
            raise EOFError
        return len(chunk)
