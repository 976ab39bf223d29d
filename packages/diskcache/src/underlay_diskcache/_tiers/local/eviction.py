"""Removing entries, inside a transaction: the expired, then the least recently used."""

import time
from collections.abc import Sequence
from typing import Any

import apsw

from .files import Files
from .schema import TOTAL_SIZE
from .usage import apply_uses


def remove(db: apsw.Connection, files: Files, where: str, bindings: Sequence[Any] = ()) -> int:
    """Remove the entries that match, and return how many.

    Files go before the commit. A kill in between leaves a row with no file, which is a miss and
    heals; the other order would leave a file that nothing counts. It also frees a full disk first.
    """
    query = f"SELECT id, file FROM entries WHERE ({where}) AND file IS NOT NULL"
    for id, token in db.execute(query, bindings).fetchall():
        files.remove(id, token)
    db.execute(f"DELETE FROM entries WHERE {where}", bindings)
    return db.changes()


def remove_expired(db: apsw.Connection, files: Files) -> int:
    return remove(db, files, "expires <= ?", (time.time(),))


def evict(db: apsw.Connection, files: Files, target: int, spare: int | None = None) -> int:
    """Remove entries, but not the one with the id `spare`, until the rest fit in `target` bytes.

    `victims` lists the least recently used eighth, as of the last scan. Whatever is not on the list
    or has been used since is newer than all that is, so taking from it is exact.
    """
    removed = remove_expired(db, files)
    apply_uses(db)
    while db.execute(TOTAL_SIZE).get > target:
        victim = db.execute("SELECT rank, id, used FROM victims ORDER BY rank LIMIT 1").get
        if victim is not None:
            db.execute("DELETE FROM victims WHERE rank = ?", victim[:1])
            removed += remove(
                db, files, "id = ? AND used = ? AND id IS NOT ?", (*victim[1:], spare)
            )
        elif not _list_victims(db, spare):
            recount(db)  # nothing is left, so the total was wrong
            break
    return removed


def _list_victims(db: apsw.Connection, spare: int | None) -> bool:
    db.execute(
        "INSERT INTO victims (id, used) SELECT id, used FROM entries WHERE id IS NOT ? "
        "ORDER BY used LIMIT (SELECT max(256, CAST(total(entries) / 8 AS INTEGER)) FROM functions)",
        (spare,),
    )
    return db.changes() > 0


def recount(db: apsw.Connection) -> None:
    """Set each function's count and size from its rows."""
    db.execute(
        "UPDATE functions SET entries = 0, size = 0; "
        "INSERT INTO functions (name, entries, size) "
        "SELECT function, count(*), sum(size) FROM entries WHERE true GROUP BY function "
        "ON CONFLICT DO UPDATE SET entries = excluded.entries, size = excluded.size"
    )


def shrink_index(db: apsw.Connection, keep_pages: int = 0) -> None:
    """Give the index's free pages back to the disk, if there are more than `keep_pages`."""
    if db.execute("PRAGMA freelist_count").get > keep_pages:
        db.execute("PRAGMA incremental_vacuum").fetchall()
