"""Pruning, clearing and verifying the local tier."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import apsw

from .._entry.format import check
from .._entry.reading import check_file
from .._errors import DamagedEntry, StoreError, UnusableEntry
from .._records import CacheEntry
from .eviction import evict, recount, remove, shrink_index
from .inventory import ENTRY_COLUMNS, Inventory, entry_record
from .local import Local, join_digest
from .schema import TABLES
from .usage import apply_uses

_PAGE = (
    f"SELECT {ENTRY_COLUMNS}, ifnull(entry, file) FROM entries WHERE id >= ? ORDER BY id LIMIT 256"
)


class Upkeep:
    def __init__(self, local: Local) -> None:
        self._local = local
        self._index = local.index

    def prune(self, size: int | None, older_than: float | None) -> int:
        files, limit = self._local.files, self._local.size_limit

        def work(db: apsw.Connection) -> int:
            removed = 0
            if older_than is not None:
                apply_uses(db)
                removed = remove(db, files, "used <= ?", (time.time() - older_than,))
            return removed + evict(db, files, limit if size is None else min(size, limit))

        removed = self._tidy(work)
        with suppress(StoreError):
            self._shrink()
        return removed

    def clear(self, wanted: Callable[[str], bool] | None) -> int:
        """Remove the entries and counts of the functions that are `wanted`, or of all."""

        def work(db: apsw.Connection) -> int:
            if wanted is None:
                removed = remove(db, self._local.files, "true")
                for table in TABLES:
                    db.execute(f"DELETE FROM {table}")
                return removed
            removed = 0
            for (name,) in db.execute("SELECT name FROM functions").fetchall():
                if isinstance(name, str) and wanted(name):
                    removed += remove(db, self._local.files, "function = ?", (name,))
                    db.execute("DELETE FROM functions WHERE name = ?", (name,))
                    db.execute("DELETE FROM manifests WHERE function = ?", (name,))
            return removed

        removed = Inventory(self._local).count()
        try:
            removed = self._tidy(work)
            self._shrink()
        except StoreError as error:
            if wanted or not isinstance(error.__cause__, apsw.FullError | apsw.IOError):
                raise
            # Deleting rows needs room for the log. On a full disk, the whole index can still go.
            self._index.replace()
            self._local.sweep(thorough=True)
        return removed

    def _tidy(self, work: Callable[[apsw.Connection], int]) -> int:
        self._index.require_writable()
        self._local.sweep(thorough=True)
        if not self._index.exists():
            return 0
        self._local.usage.flush()
        removed = self._index.write(work)
        if self._index.is_new:
            self._local.sweep()
        return removed

    def _shrink(self) -> None:
        if self._index.exists():
            self._index.write(shrink_index)
            self._index.empty_log()

    def verify(self) -> list[CacheEntry]:
        replacements = self._index.replacements
        bad: list[CacheEntry] = []
        index_is_damaged = False
        try:
            self._index.read(_check_structure)
            start = -(2**63)
            while rows := self._page(start):
                bad += [entry_record(row[:-1]) for row in rows if self._remove_if_bad(row)]
                start = rows[-1][0] + 1
            if not self._index.readonly and self._index.exists():
                self._index.write(recount)
        except StoreError as error:
            index_is_damaged = isinstance(error.__cause__, apsw.CorruptError | apsw.NotADBError)
            if not index_is_damaged:
                raise
        if not self._index.readonly:
            self._local.sweep(thorough=True)
        if index_is_damaged or self._index.replacements > replacements:
            now = time.time()
            bad.append(CacheEntry("", "<index>", 0, now, now, None))
        return bad

    def _page(self, start: int) -> list[Any] | None:
        if start >= 2**63:
            return None
        return self._index.read(lambda db: db.execute(_PAGE, (start,)).fetchall())

    def _remove_if_bad(self, row: Any) -> bool:
        id, tail, *_, content = row
        digest = join_digest(id, tail)
        try:
            if type(content) is bytes:
                check(content, digest)
            else:
                with self._local.files.open(id, content) as file:
                    check_file(file, digest)
        except (UnusableEntry, PermissionError):
            pass  # of a newer format, or another user's: not ours to judge
        except (DamagedEntry, OSError):
            return self._index.readonly or self._local.discard(digest, content)
        return False


def _check_structure(db: apsw.Connection) -> None:
    if (finding := db.execute("PRAGMA integrity_check(1)").get) != "ok":
        raise apsw.CorruptError(finding)
