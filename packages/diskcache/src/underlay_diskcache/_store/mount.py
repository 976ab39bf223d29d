"""What a cache folder on a network mount needs beyond what any remote does.

Its user never asked for two tiers, so it must act as one cache: a value that another node has
replaced is not served from this node's copy, the size limit holds, and `clear` clears it.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from .._entry.format import HEADER_SIZE, MAX_FUNCTION_LENGTH, Chunk, Header
from .._errors import DamagedEntry, StoreError, UnusableEntry
from .local import Local

if TYPE_CHECKING:
    from .._remote import Remote


class SharedFolder:
    def __init__(self, directory: Path, filesystem: str, tier: "Remote", local: Local) -> None:
        self.filesystem = filesystem
        self.tier = tier
        self._directory = directory
        self._local = local

    def drop_stale_copy(self, digest: bytes) -> None:
        """Remove this node's copy unless its header, checksum and all, is the folder's."""
        ours = self._local.start_of(digest, HEADER_SIZE)
        if ours is not None:
            theirs = _HeaderSink()
            with suppress(EOFError):
                self.tier.download(digest.hex(), theirs)
            if theirs.start != ours:
                with suppress(StoreError):
                    self._local.delete(digest)

    def hold_limit(self, added: int) -> None:
        """Prune about once in each tenth of the limit that is written, whoever writes it.

        Listing a network folder is slow, and by drawing lots the nodes need keep no common count.
        """
        if int.from_bytes(os.urandom(4)) / 2**32 * self._local.size_limit < added * 10:
            with suppress(OSError):
                self.tier.prune(self._local.size_limit, None)

    def clear(self, wanted: Callable[[str], bool] | None) -> int:
        if wanted is None:
            return self.tier.prune(0, None)[0]
        from .._remote.backend import LAYOUT  # a cache on a local disk never loads that package

        names = []
        for path in self._directory.glob(f"{LAYOUT}/*/*"):
            if re.fullmatch("[0-9a-f]{32}", path.name) and path.is_file():
                with suppress(OSError, DamagedEntry, UnusableEntry), path.open("rb") as file:
                    start = file.read(HEADER_SIZE + 4 * MAX_FUNCTION_LENGTH)
                    if wanted(Header.read(start).function(start)):
                        names.append(path.name)
        if names:
            self.tier.delete(*names)
        return len(names)


class _HeaderSink:
    """Stops a download once it has the header."""

    start = b""

    def write(self, chunk: Chunk) -> int:
        self.start += chunk[: HEADER_SIZE - len(self.start)]
        if len(self.start) == HEADER_SIZE:
            raise EOFError
        return len(chunk)
