"""The local tier: small entries in the index, large ones in files."""

import io
import os
import struct
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

import apsw
from xxhash import xxh3_64_digest

from ..._entry.format import Entry, Loaded, unpack
from ..._entry.reading import read_entry
from ..._entry.secret import Signer
from ..._runtime.errors import MISSING, DamagedEntry, StoreError, UnusableEntry
from . import catalog
from .eviction import evict, remove, shrink_index
from .files import Draft, Files
from .schema import TOTAL_SIZE, split_digest
from .usage import shared_usage

FOLDER = "underlay-v1"  # a later format takes another folder, so neither harms the other
INLINE_SIZE = 32 * 1024  # larger entries are files
MANIFESTS_KEPT = 16
_MANIFEST_SIZE = 4 << 20
_BATCH = 500

_id_of = struct.Struct(">q").unpack_from

_SELECT = "SELECT ifnull(entry, file) FROM entries WHERE id = ?"
_SELECT_FILE = "SELECT file FROM entries WHERE id = ?"
_SELECT_BATCH = f"SELECT id, entry FROM entries WHERE id IN ({','.join('?' * _BATCH)})"
# With VALUES, as on a table with triggers `INSERT ... SELECT` makes a temporary table each time.
_UPSERT = (
    "INSERT INTO entries VALUES (?1, ?3, {size}, ?5, ?5, ?6, ?2, ?7, ?8) ON CONFLICT DO UPDATE SET "
    "(tail, function, size, created, used, expires, file, entry) = (?2, ?3, ?4, ?5, ?5, ?6, ?7, ?8)"
)
_PUT = _UPSERT.format(size="?4")
# One statement does the usual small write. It changes nothing if there is a file to remove, or room
# to make: then the size is NULL, which the table refuses.
_PUT_IF_SIMPLE = (
    _UPSERT.format(size=f"CASE WHEN ({TOTAL_SIZE}) + ?4 <= ?9 THEN ?4 END") + " WHERE file IS NULL"
)


def footprint(size: int) -> int:
    """About what an entry takes on disk: B-tree pages are two thirds full, and blocks are whole."""
    if size <= INLINE_SIZE:
        return size + min(size // 2, 2048) + 96
    return size + -size % 4096 + 96


class LocalTier:
    def __init__(self, directory: Path, size_limit: int, readonly: bool, verify: bool) -> None:
        self.size_limit = size_limit
        self.verify = verify
        self.signer = Signer()
        self.usage = shared_usage(os.path.join(os.path.realpath(directory), FOLDER), readonly)
        self.index = self.usage.index
        # The log is not counted in the size, so beside a small limit it must be small too.
        self.index.log_pages = min(self.index.log_pages, max(32, size_limit // 100 // 4096))
        self.files = Files(self.index.root, self.index.lock_path)
        self._swept = False

    def load(self, digest: bytes, build: bool = True, borrow: bool = False) -> Loaded | None:
        """None for a miss. A damaged entry is removed.

        A caller that will `borrow` the value only copies from it, so even a small array is mapped.
        """
        id, failed = _id_of(digest), None
        while (content := self.index.cell(_SELECT, id)) is not None and content != failed:
            try:
                if type(content) is bytes:
                    return unpack(content, None, digest, self.signer, build)
                with self.files.open(id[0], content) as file:
                    sealed, payload = read_entry(file, self.verify, borrow)
                    return unpack(sealed, payload, digest, self.signer, build)
            except DamagedEntry:  # or a file that was replaced since we read its row: look again
                failed = content
                with suppress(StoreError):
                    self.discard(digest, content)
            except (UnusableEntry, OSError, MemoryError):
                break
        return None

    def load_many(self, digests: Sequence[bytes]) -> Iterator[tuple[int, Loaded]]:
        """The position of each hit, and what `load` gives for it."""
        # Sorting by id would read fewer pages, but scatter the values in memory, which costs more.
        for start in range(0, len(digests), _BATCH):
            batch = digests[start : start + _BATCH]
            ids = struct.unpack(f">{'q8x' * len(batch)}", b"".join(batch))
            entries = dict(self.index.rows(_SELECT_BATCH, ids + (None,) * (_BATCH - len(ids))))
            for position, digest, id in zip(count(start), batch, ids) if entries else ():
                entry = entries.get(id)
                if type(entry) is bytes:
                    try:
                        yield position, unpack(entry, None, digest, self.signer)
                        continue
                    except (DamagedEntry, UnusableEntry):
                        pass
                if id in entries and (loaded := self.load(digest)):
                    yield position, loaded

    def content(self, digest: bytes) -> object:
        """An entry's bytes or its file's token, which changes with each write; None if absent."""
        return self.index.cell(_SELECT, _id_of(digest))

    def open(self, digest: bytes) -> BinaryIO:
        """An entry as a file, unchecked."""
        if type(content := self.content(digest)) is bytes:
            return io.BytesIO(content)
        return self.files.open(_id_of(digest)[0], content)

    def start_of(self, digest: bytes, size: int) -> bytes | None:
        with suppress(DamagedEntry, OSError), self.open(digest) as file:
            return file.read(size)
        return None

    def discard(self, digest: bytes, content: object) -> bool:
        """Remove a row whose entry or file was found wanting, unless it has been written since."""
        where, found = "id = ? AND ifnull(entry, file) IS ?", (*_id_of(digest), content)
        return bool(self.index.write(lambda db: remove(db, self.files, where, found)))

    def delete(self, digest: bytes) -> bool:
        """Whether there was an entry that had not expired."""

        def work(db: apsw.Connection) -> bool:
            where, row_id = "id = ? AND tail = ?", split_digest(digest)
            remove(db, self.files, f"{where} AND expires <= ?", (*row_id, time.time()))
            return bool(remove(db, self.files, where, row_id))

        return self.index.exists() and self.index.write(work)

    def put_one(self, entry: Entry) -> None:
        if entry.size <= INLINE_SIZE and self._swept and not self.index.is_new:
            row = _row(entry, time.time())
            if self.index.try_change(_PUT_IF_SIMPLE, (*row, self.size_limit)):
                return
        self.put([entry])

    def put(self, entries: Iterable[Entry], replacing: object = MISSING) -> bool:
        """Store all of `entries` or none.

        With `replacing`, store nothing and return False unless that is still the first's `content`.
        """
        self.index.require_writable()
        entries = list({entry.digest[:8]: entry for entry in entries}.values())
        if not self.can_keep(size := max(entry.size for entry in entries)):
            raise StoreError(
                f"cannot store {footprint(size):,} bytes in a cache whose limit is "
                f"{self.size_limit:,}: raise size_limit or UNDERLAY_CACHE_SIZE_LIMIT"
            )
        if size <= INLINE_SIZE:
            return self.commit(entries, {}, replacing)
        try:
            with ExitStack() as stack:
                drafts = {}
                for entry in entries:
                    if entry.size > INLINE_SIZE:
                        draft = drafts[entry.digest] = stack.enter_context(self.draft(entry.digest))
                        draft.file.writelines(entry.chunks)
                        # Each read checks all of a pack, so a power cut can only lose it.
                        draft.publish(durably=not entry.line or len(entry.chunks) > 1)
                return self.commit(entries, drafts, replacing)
        except OSError as error:
            raise StoreError(f"cannot write to {self.index.root}: {error}") from error

    def can_keep(self, size: int) -> bool:
        return not self.index.readonly and footprint(size) <= self.size_limit

    def draft(self, digest: bytes) -> AbstractContextManager[Draft]:
        self.sweep()
        return self.files.draft(*_id_of(digest))

    def commit(
        self, entries: Sequence[Entry], drafts: Mapping[bytes, Draft], replacing: object = MISSING
    ) -> bool:
        """Index `entries`, with the published drafts of those that are files, and make room."""
        now = time.time()
        rows = sorted([_row(entry, now, drafts.get(entry.digest)) for entry in entries])

        def work(db: apsw.Connection) -> bool:
            if replacing is not MISSING and replacing != db.execute(_SELECT, rows[0][:1]).get:
                return False
            for row in rows:
                self.files.remove(row[0], db.execute(_SELECT_FILE, row[:1]).get)
            db.executemany(_PUT, rows)
            for entry in entries:
                _annotate(db, entry, now)
            if db.execute(TOTAL_SIZE).get > self.size_limit:
                # A little extra room, so that a full cache does not evict for every small write.
                target = self.size_limit - (0 if drafts else min(self.size_limit // 100, 1 << 20))
                evict(db, self.files, target, spare=rows[0][0] if len(rows) == 1 else None)
                shrink_index(db, keep_pages=min(self.size_limit // 20, 4 << 20) // 4096)
            return True

        room = self.size_limit - sum(row[3] for row in rows)
        if self.usage.hits and (self.index.cell(TOTAL_SIZE, ()) or 0) > room:
            self.usage.flush()  # eviction must know of this process's own recent hits
        if not self.index.write(work):
            return False
        for draft in drafts.values():
            draft.is_indexed = True
        if self.index.is_new or not self._swept:
            self.sweep()
        return True

    def sweep(self, thorough: bool = False) -> None:
        """Collect the files that killed writers left, or that went with a lost index."""

        def is_indexed(id: int, token: int) -> bool:
            query = "SELECT 1 FROM entries WHERE id = ? AND file = ?"
            return bool(self.index.read(lambda db: db.execute(query, (id, token)).get))

        thorough, self.index.is_new, self._swept = thorough or self.index.is_new, False, True
        with suppress(StoreError):  # an index that cannot be read says nothing about a file
            self.files.sweep(is_indexed, thorough=thorough)


def _row(entry: Entry, now: float, draft: Draft | None = None) -> tuple[Any, ...]:
    id, tail = split_digest(entry.digest)
    token, content = (draft.token, None) if draft else (None, entry.chunks[0])
    size = footprint(entry.size) + (entry.line.footprint if entry.line else 0)
    if entry.summary:
        size += len(entry.summary[1].encode()) * 3 // 2 + 48
    return id, tail, entry.function, size, now, entry.expires or None, token, content


def _annotate(db: apsw.Connection, entry: Entry, now: float) -> None:
    """Write what the other tables hold about an entry."""
    if entry.line:
        catalog.add(db, entry.line)
    if entry.summary:
        row = *_id_of(entry.digest), *entry.summary
        db.execute("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?)", row)
    if entry.manifest is not None and len(entry.manifest) <= _MANIFEST_SIZE:
        db.execute(
            "INSERT INTO manifests VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET written = ?3",
            (entry.function, xxh3_64_digest(entry.manifest), now, entry.manifest),
        )
        db.execute(  # Finding the oldest takes half as long as sorting.
            "DELETE FROM manifests WHERE rowid = (SELECT rowid FROM (SELECT rowid, min(written), "
            "count(*) AS kept FROM manifests WHERE function = ?) WHERE kept > ?)",
            (entry.function, MANIFESTS_KEPT),
        )
