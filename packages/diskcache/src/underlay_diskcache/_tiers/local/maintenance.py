"""Pruning, clearing and verifying the local tier."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import apsw

from ..._entry.format import INPUTS
from ..._entry.reading import check_file, check_sealed
from ..._runtime.errors import DamagedEntry, StoreError, UnusableEntry
from ..statistics import CacheEntry
from . import catalog
from .eviction import evict, recount, remove, shrink_index
from .inventory import ENTRY_COLUMNS, count, entry_record
from .schema import CATALOG_TABLES, TABLES, join_digest
from .tier import LocalTier
from .usage import apply_uses

_PAGE = (
    f"SELECT {ENTRY_COLUMNS}, ifnull(entry, file) FROM entries WHERE id > ? ORDER BY id LIMIT 256"
)


def prune(local: LocalTier, size: int | None, older_than: float | None) -> int:
    files, limit = local.files, local.size_limit

    def work(db: apsw.Connection) -> int:
        removed = 0
        catalog.forget(db, "id NOT IN (SELECT id FROM entries)")
        if older_than is not None:
            apply_uses(db)
            removed = remove(db, files, "used <= ?", (time.time() - older_than,))
        return removed + evict(db, files, limit if size is None else min(size, limit), exact=True)

    removed = _tidy(local, work)
    with suppress(StoreError):
        shrink(local)
    return removed


def clear(local: LocalTier, wanted: Callable[[str], bool] | None) -> int:
    """Remove the entries and counts of the functions that are `wanted`, or of all."""

    def work(db: apsw.Connection) -> int:
        if wanted is None:
            db.execute("DELETE FROM items; UPDATE packs SET indexed = 0 WHERE indexed")
            remove(db, local.files, "function = ?", (INPUTS,))  # which are not counted
            removed = remove(db, local.files, "true")
            for table in TABLES + CATALOG_TABLES:
                db.execute(f"DELETE FROM {table}")
            return removed
        removed = 0
        for (name,) in db.execute("SELECT name FROM functions").fetchall():
            if isinstance(name, str) and wanted(name):
                removed += remove(db, local.files, "function = ?", (name,))
                db.execute("DELETE FROM functions WHERE name = ?", (name,))
                db.execute("DELETE FROM manifests WHERE function = ?", (name,))
        return removed

    removed = count(local)
    try:
        removed = _tidy(local, work)
        shrink(local)
    except StoreError as error:
        if wanted or not isinstance(error.__cause__, apsw.FullError | apsw.IOError):
            raise
        # Deleting rows needs room for the log. On a full disk, the whole index can still go.
        local.index.replace()
        local.sweep(thorough=True)
    return removed


def _tidy(local: LocalTier, work: Callable[[apsw.Connection], int]) -> int:
    local.sweep(thorough=True)
    if not local.index.exists():
        return 0
    local.usage.flush()
    removed = local.index.write(work)
    if local.index.is_new:
        local.sweep()
    return removed


def shrink(local: LocalTier) -> None:
    """Give the free pages of the index, and its log, back to the disk."""
    if local.index.exists():
        local.index.write(shrink_index)
        local.index.empty_log()


def verify(local: LocalTier) -> list[CacheEntry]:
    replacements = local.index.replacements
    bad: list[CacheEntry] = []
    index_is_damaged = False
    try:
        local.index.read(_check_structure)
        last = -math.inf
        while rows := _page(local, last):
            bad += [entry_record(row[:-1]) for row in rows if _remove_if_bad(local, row)]
            last = rows[-1][0]
        if not local.index.readonly and local.index.exists():
            local.index.write(recount)
    except StoreError as error:
        index_is_damaged = isinstance(error.__cause__, apsw.CorruptError | apsw.NotADBError)
        if not index_is_damaged:
            raise
    if not local.index.readonly:
        local.sweep(thorough=True)
    if index_is_damaged or local.index.replacements > replacements:
        now = time.time()
        bad.append(CacheEntry("", "<index>", 0, now, now, None))
    return bad


def _page(local: LocalTier, after: float) -> list[Any] | None:
    return local.index.read(lambda db: db.execute(_PAGE, (after,)).fetchall())


def _remove_if_bad(local: LocalTier, row: Any) -> bool:
    id, tail, *_, content = row
    digest = join_digest(id, tail)
    try:
        if type(content) is bytes:
            check_sealed(content, digest)
        else:
            with local.files.open(id, content) as file:
                check_file(file, digest)
    except (UnusableEntry, PermissionError):
        pass  # of a newer format, or another user's: not ours to judge
    except (DamagedEntry, OSError):
        return local.index.readonly or local.discard(digest, content)
    return False


def _check_structure(db: apsw.Connection) -> None:
    if (finding := db.execute("PRAGMA integrity_check(1)").get) != "ok":
        raise apsw.CorruptError(finding)
