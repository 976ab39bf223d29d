"""Removing entries, inside a transaction: the expired, then the least recently used."""

import math
import time
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import apsw

from . import catalog
from .files import Files
from .schema import AMONG, TOTAL_SIZE
from .usage import apply_uses, read_uses

SCAN = 32_768  # about the most entries that a write looks through for the least recently used


def remove(db: apsw.Connection, files: Files, where: str, bindings: Sequence[Any] = ()) -> int:
    """Remove the entries that match, and return how many, counting each row of a pack.

    Files go before the commit. A kill in between leaves a row with no file, which is a miss and
    heals; the other order would leave a file that nothing counts. It also frees a full disk first.
    """
    query = f"SELECT id, file FROM entries WHERE ({where}) AND file IS NOT NULL"
    for id, token in db.execute(query, bindings).fetchall():
        files.remove(id, token)
    more = catalog.remove(db, where, bindings)
    doomed = f"SELECT id FROM entries WHERE {where}"
    db.execute(f"DELETE FROM summaries WHERE id IN ({doomed})", bindings)
    db.execute(f"DELETE FROM entries WHERE {where}", bindings)
    return db.changes() + more


def evict(
    db: apsw.Connection, files: Files, target: int, spare: int | None = None, exact: bool = False
) -> int:
    """Remove entries, but not the one with the id `spare`, until the rest fit in `target` bytes.

    They are taken from `victims`, which a scan fills with the least recently used. An entry that
    is hit leaves that list, and one that is written again no longer matches it.
    """
    removed = remove(db, files, "expires <= ?", (time.time(),))
    if exact:
        db.execute("DELETE FROM victims")
    while (excess := db.execute(TOTAL_SIZE).get - target) > 0:
        if ids := _take_victims(db, excess, spare):
            removed += remove(db, files, AMONG, (str(ids),))
        elif not _list_victims(db, spare, exact):
            recount(db)  # nothing is left, so the total was wrong
            break
    if exact:  # its long list would be read each time that hits are written
        db.execute("DELETE FROM victims")
    return removed


def _take_victims(db: apsw.Connection, size: float, spare: int | None) -> list[int]:
    """Take off the list the first entries that make up `size` bytes, or all, and give their ids."""
    query = (
        "SELECT rank, id, ifnull(CAST(size AS INTEGER), 0) FROM victims "
        "CROSS JOIN entries USING (id, used) WHERE id IS NOT ? ORDER BY rank"
    )
    ids, last = [], math.inf
    with closing(db.execute(query, (spare,))) as victims:
        for rank, id, freed in victims:
            ids.append(id)
            if (size := size - freed) <= 0:
                last = rank
                break
    db.execute("DELETE FROM victims WHERE rank <= ?", (last,))
    return ids


def _list_victims(db: apsw.Connection, spare: int | None, exact: bool) -> bool:
    """List the least recently used eighth of the entries; in a large cache, of a slice of them.

    Ids are hashes, so the entries in a range of ids are a fair sample. Taking the ranges in turn
    spares one write the cost of sorting the whole cache.
    """
    count = int(db.execute("SELECT total(entries) FROM functions").get)
    if count > SCAN and not exact and _list_from_slice(db, spare, max(1, 256 * SCAN // count)):
        return True
    apply_uses(db)
    db.execute(
        "INSERT INTO victims (id, used) SELECT id, used FROM entries WHERE id IS NOT ? "
        "ORDER BY used LIMIT ?",
        (spare, max(256, count // 8)),
    )
    return db.changes() > 0


def _list_from_slice(db: apsw.Connection, spare: int | None, width: int) -> bool:
    """The slice is the ids whose first byte has one of the next `width` values."""
    start = db.execute("SELECT count & 255 FROM counters WHERE name = 'slice'").get or 0
    stop = min(start + width, 256)
    db.execute("INSERT OR REPLACE INTO counters VALUES ('slice', ?)", (stop,))
    first_bytes = range(start - 128, stop - 128)  # signed, as ids are
    bounds = first_bytes.start << 56, (first_bytes.stop << 56) - 1
    query = "SELECT id, used FROM entries WHERE id BETWEEN ? AND ? AND id IS NOT ?"
    written: dict[Any, Any] = dict(db.execute(query, (*bounds, spare)))
    used = read_uses(db, first_bytes, written)
    oldest = sorted(written, key=used.__getitem__)[: len(written) // 8 + 1]
    db.executemany(
        "INSERT INTO victims (id, used) VALUES (?, ?)", [(n, written[n]) for n in oldest]
    )
    return bool(oldest)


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
