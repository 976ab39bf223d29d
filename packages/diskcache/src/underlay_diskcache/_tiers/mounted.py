"""A cache whose folder is on a network mount: the folder is a shared tier, behind a local one.

Its user never asked for two tiers, so it must act as one cache: a value that another node has
replaced is not served from this node's copy, the size limit holds, and `clear` clears it.

The folder may hold an index too, put there by version 0.1 or by a machine that has the folder on
its own disk, such as a container's host. Those entries are copied once, and left in place.
"""

import os
import re
import shutil
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from .._entry.format import HEADER_SIZE, MAX_FUNCTION_LENGTH, Entry, Header
from .._runtime.errors import DamagedEntry, StoreError, UnusableEntry
from .download import first_bytes
from .filesystems import make_folder, node_directory
from .local import catalog
from .local.schema import join_digest
from .local.tier import FOLDER, LocalTier
from .packs import Packs
from .shared.backend import CHUNK, LAYOUT
from .shared.tier import SharedTier
from .store import Store

_COPIED = f"{FOLDER}/copied"
_LIVE = "SELECT id, tail FROM entries WHERE expires IS NULL OR expires > ? ORDER BY used"


class _Folder(SharedTier):
    """A shared tier that git ignores, and that has a size limit."""

    def __init__(self, directory: Path, readonly: bool, size_limit: int) -> None:
        super().__init__(directory, readonly)
        self._size_limit = size_limit
        self._is_made = False

    def put(self, entries: Sequence[Entry]) -> bool:
        """Also prune about once in each tenth of the limit that is written.

        Listing a network folder is slow, and by drawing lots the nodes need keep no common count.
        """
        if not self._is_made:
            layout = os.path.join(self.url, LAYOUT)
            self._is_made = self.attempt(lambda _: map(make_folder, [layout]), writes=True)
        taken, added = super().put(entries), sum(entry.size for entry in entries)
        if int.from_bytes(os.urandom(4)) / 2**32 * self._size_limit < added * 10:
            self.prune(self._size_limit)
        return taken


class MountedStore(Store):
    @property
    def folder(self) -> SharedTier:
        return self.shared[0]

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
        if (ours := self.local.start_of(digest, HEADER_SIZE)) is not None:
            with suppress(UnusableEntry), closing(self.folder.download(digest.hex())) as chunks:
                if first_bytes(chunks, HEADER_SIZE)[:HEADER_SIZE] == ours:
                    return
            with suppress(StoreError):
                self.local.delete(digest)

    def _publish(self, entry: Entry) -> None:
        taken = [tier.put([entry]) for tier in self.shared]
        if not taken[0]:
            raise StoreError(f"cannot write to {self.directory}, which is on a network mount")

    def prune(self, size: int | None, older_than: float | None) -> int:
        limit = self.local.size_limit
        size = limit if size is None else min(size, limit)
        return max(super().prune(size, older_than), self.folder.prune(size, older_than))

    def clear(self, wanted: Callable[[str], bool] | None) -> int:
        removed = super().clear(wanted)
        if wanted is None:
            return max(removed, self.folder.prune(0))
        names = []
        for path in self.directory.glob(f"{LAYOUT}/*/*"):
            if re.fullmatch("[0-9a-f]{32}", path.name) and path.is_file():
                with suppress(OSError, DamagedEntry, UnusableEntry), path.open("rb") as file:
                    start = file.read(HEADER_SIZE + 4 * MAX_FUNCTION_LENGTH)
                    if wanted(Header.read(start).function(start)):
                        names.append(path.name)
        self.folder.delete(*names)
        return max(removed, len(names))


def open_mounted(
    directory: Path,
    size_limit: int,
    readonly: bool,
    verify: bool,
    remote: SharedTier | None,
    filesystem: str,
) -> Store:
    if readonly and _has_index_to_copy(directory):
        return Store(directory, _snapshot(directory, size_limit, verify), readonly, remote)
    local = LocalTier(node_directory(directory), size_limit, False, verify)
    store = MountedStore(
        directory, local, readonly, remote, _Folder(directory, readonly, size_limit)
    )
    store.filesystem = filesystem
    if not readonly and _has_index_to_copy(directory):
        with store.lock(bytes(16)):
            if _has_index_to_copy(directory):
                _migrate(_snapshot(directory, size_limit, verify), store)
    return store


def _has_index_to_copy(directory: Path) -> bool:
    has_index = os.path.isfile(directory / FOLDER / "index.sqlite")
    return has_index and not os.path.exists(directory / _COPIED)


def _snapshot(directory: Path, size_limit: int, verify: bool) -> LocalTier:
    """The entries on the mount, through a copy of their index: opening it there needs a log."""
    (home := node_directory(directory)).mkdir(parents=True, exist_ok=True)
    copy = Path(tempfile.mkdtemp(dir=home))
    (copy / FOLDER).mkdir()
    for name in ("index.sqlite", "index.sqlite-wal"):
        with suppress(OSError):
            shutil.copyfile(directory / FOLDER / name, copy / FOLDER / name)
    tier = LocalTier(copy, size_limit, True, verify)
    tier.files.entries = str(directory / FOLDER / "entries")
    weakref.finalize(tier, shutil.rmtree, copy, ignore_errors=True)
    return tier


def _migrate(old: LocalTier, store: MountedStore) -> None:
    """Copy each entry that the shared folder lacks. If that is cut short, it goes on next time."""
    for row in old.index.rows(_LIVE, (time.time(),)):
        name = (digest := join_digest(*row)).hex()
        # An entry that cannot be opened was a miss before, too.
        with suppress(DamagedEntry, OSError), old.open(digest) as file:
            size, chunks = file.seek(0, os.SEEK_END), iter(partial(file.read, CHUNK), b"")
            file.seek(0)
            if not (store.folder.exists(name) or store.folder.upload(name, chunks, size)):
                return
            store.contains(digest)  # This node's copy is what `len` and `entries` count.
    lines, is_whole = [], True
    for pack, function in catalog.stored(old.index):  # Only the old index says what they hold.
        packs = Packs(store, pack.scope, function)
        if name_of_listing := packs.ask(pack.items)[1]:
            lines.append(pack._replace(listing=name_of_listing))
            is_whole &= packs.announce(store.folder, name_of_listing, [pack])
    with suppress(OSError, StoreError):
        store.local.index.write(lambda db: catalog.add(db, *lines))
        if is_whole:
            (store.directory / _COPIED).touch()
