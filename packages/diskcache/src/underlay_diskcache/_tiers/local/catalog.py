"""The catalog: which packs hold the rows of which items.

A *pack* is an entry that holds the rows of several items of a function with `each`. Its *scope* is
the key of all that the call had besides the items. The catalog lists the packs of this tier, and
those that this node has heard of in a shared one. It only says where to look: a pack's digest is
that of its line here, so a damaged line leads to no entry.
"""

import re
import struct
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import apsw
from xxhash import xxh3_128_digest

from ..._runtime.errors import StoreError
from .index import Index

DIGEST_SIZE = 16
NO_RECORD = bytes(DIGEST_SIZE)

# The digests of many items travel joined, as one object. This gives the list of them.
split_digests = re.compile(rb"(?s).{%d}" % DIGEST_SIZE).findall

_LINE_COST = 16  # reading a line takes as long as matching this many items
_ALWAYS_SCANNED = 4096  # items
_INDEXED_AT_ONCE = 65_536  # items, so that no look-up or other writer waits long
_MERGED_AT_ONCE = 100_000  # packs, whose lines are in memory meanwhile
_BYTES_FOR_AN_ITEM = 40  # its digest here, and its place in `items`

_LINES = (
    "SELECT seq, scope, record, items, expires, listing FROM packs WHERE {} AND "
    "typeof(record) || typeof(items) || typeof(expires) = 'blobblobreal' AND NOT length(items) % 16"
)
_OF_SCOPE = "scope = ?1 AND seq > ?2"
_HOLDING = (
    "seq IN (SELECT seq FROM items WHERE id IN (SELECT value FROM json_each(?3))) "
    "AND +scope = ?1 AND +seq > ?2"
)


class Pack(NamedTuple):
    """A line of the catalog."""

    scope: bytes
    record: bytes  # the id of the record of its batch's inputs, or `NO_RECORD`
    items: bytes  # their digests, in the order of the rows
    expires: float  # 0 for never
    listing: bytes | None = None  # the name under which a shared tier announces it

    @property
    def digest(self) -> bytes:
        return xxh3_128_digest(self.scope + self.record + self.items)

    @property
    def id(self) -> int:
        return int.from_bytes(self.digest[:8], signed=True)

    @property
    def rows(self) -> int:
        return len(self.items) // DIGEST_SIZE

    @property
    def footprint(self) -> int:
        """What the catalog adds to the size of the pack's entry."""
        return 128 + self.rows * _BYTES_FOR_AN_ITEM


def find(index: Index, scope: bytes, wanted: bytes, since: int = 0) -> tuple[list[Pack], int]:
    """The packs that may hold some of `wanted`, newest first, and the `since` that skips them.

    A scan of the scope is the quickest way to find a good part of its items, and costs writers
    nothing. The table `items` is filled only when a look-up asks for a few among many.
    """
    budget = _ALWAYS_SCANNED + 4 * len(wanted) // DIGEST_SIZE

    def is_cheap(db: apsw.Connection, where: str) -> bool:
        query = (
            f"SELECT total(count + {_LINE_COST}) FROM (SELECT * FROM packs WHERE {where} LIMIT ?3)"
        )
        return bool(db.execute(query, (scope, since, budget // _LINE_COST + 1)).get <= budget)

    def look(db: apsw.Connection) -> tuple[list[Any], int, bool]:
        latest = db.execute("SELECT ifnull(max(seq), 0) FROM packs").get
        if is_cheap(db, _OF_SCOPE):
            return db.execute(_LINES.format(_OF_SCOPE), (scope, since)).fetchall(), latest, True
        unindexed = f"{_OF_SCOPE} AND NOT indexed"
        both = f"{_LINES.format(unindexed)} UNION ALL {_LINES.format(f'{_HOLDING} AND indexed')}"
        ids = str(list(_ids(wanted)))
        return db.execute(both, (scope, since, ids)).fetchall(), latest, is_cheap(db, unindexed)

    lines: list[Any] = []
    latest, is_current = since, True
    with suppress(StoreError):
        lines, latest, is_current = index.read(look) or (lines, latest, is_current)
        if not (is_current or index.readonly):
            index.write(lambda db: _index_items(db, scope), patience=0)
    now = time.time()
    lines.sort(reverse=True, key=lambda line: line[0])
    return [Pack(*line[1:]) for line in lines if not 0 < line[4] <= now], latest


def _index_items(db: apsw.Connection, scope: bytes) -> None:
    pairs: list[tuple[int, Any]] = []
    query = "SELECT seq, CAST(items AS BLOB) FROM packs WHERE scope = ? AND NOT indexed LIMIT 256"
    while len(pairs) < _INDEXED_AT_ONCE and (lines := db.execute(query, (scope,)).fetchall()):
        for seq, items in lines:
            if len(pairs) < _INDEXED_AT_ONCE:
                pairs += [(id, seq) for id in _ids(items)]
                db.execute("UPDATE packs SET indexed = 1 WHERE seq = ?", (seq,))
    db.executemany("INSERT OR IGNORE INTO items VALUES (?, ?)", sorted(pairs))


def _ids(digests: Any) -> Iterable[int]:
    return (id for (id,) in struct.iter_unpack(">q8x", digests[: len(digests) // 16 * 16]))


def mergeable(index: Index, scope: bytes, rows: int, size: int) -> list[list[Pack]]:
    """Groups of this tier's small packs, each with one record, and within these limits in all."""
    sized = (
        "SELECT seq, size FROM packs CROSS JOIN entries USING (id) "
        "WHERE scope = ? AND count <= ? AND size <= ? AND packs.expires = 0"
    )
    sizes = dict(index.rows(sized, (scope, rows // 3, size // 3)))
    groups: list[list[Pack]] = []
    filling: dict[bytes, tuple[list[Pack], int, int]] = {}
    chosen = _LINES.format("seq IN (SELECT value FROM json_each(?))") + " ORDER BY seq LIMIT ?"
    for seq, *line in index.rows(chosen, (str(list(sizes)), _MERGED_AT_ONCE)):
        pack = Pack(*line)
        group, count, total = filling.get(pack.record, ([], rows, size))
        if count + pack.rows > rows or total + sizes[seq] > size:
            groups.append(group := [])
            count = total = 0
        group.append(pack)
        filling[pack.record] = group, count + pack.rows, total + sizes[seq]
    return [group for group in groups if len(group) > 1]


def stored(index: Index) -> Iterable[tuple[Pack, str]]:
    """Each pack of this tier, with the name of its function."""
    functions = dict(index.rows("SELECT id, function FROM packs CROSS JOIN entries USING (id)"))
    packs = (Pack(*line[1:]) for line in index.rows(_LINES.format("true") + " ORDER BY seq"))
    return ((pack, str(functions[pack.id])) for pack in packs if pack.id in functions)


def listings(index: Index, scope: bytes) -> set[bytes]:
    """The names of the shared tiers' listings that need not be read again."""
    return {name for (name,) in index.rows("SELECT listing FROM packs WHERE scope = ?", (scope,))}


def add(db: apsw.Connection, *packs: Pack) -> None:
    """List packs anew, so that `find` gives them even to those who had looked for them in vain."""
    for pack in packs:
        _drop(db, "id = ?", (id := pack.id,))
        db.execute(
            "INSERT INTO packs (id, count, scope, record, items, expires, listing) "
            "VALUES (?, ?, ?, ?, ?, ?, ?)",
            (id, pack.rows, *pack),
        )


def remove(db: apsw.Connection, where: str, bindings: Sequence[Any]) -> int:
    """Drop the lines of the entries that match. Return by how much their rows outnumber them."""
    chosen = f"id IN (SELECT id FROM entries WHERE {where})"
    found = db.execute(f"SELECT scope, count FROM packs WHERE {chosen}", bindings).fetchall()
    if found:
        forget(db, chosen, bindings)
    any_left = "SELECT 1 FROM packs JOIN entries USING (id) WHERE scope = ? LIMIT 1"
    for scope in {(scope,) for scope, _ in found}:
        if not db.execute(any_left, scope).get:
            _drop(db, "scope = ?", scope)
    return sum(count - 1 for _, count in found if type(count) is int)


def forget(db: apsw.Connection, where: str, bindings: Sequence[Any] = ()) -> None:
    """Drop lines. Their listings must be read again, for a shared tier still has those packs."""
    lost = f"SELECT listing FROM packs WHERE {where}"
    db.execute(f"UPDATE packs SET listing = NULL WHERE listing IN ({lost})", bindings)
    _drop(db, where, bindings)


def _drop(db: apsw.Connection, where: str, bindings: Sequence[Any]) -> None:
    indexed = f"SELECT seq, CAST(items AS BLOB) FROM packs WHERE ({where}) AND indexed"
    for seq, items in db.execute(indexed, bindings).fetchall():
        pairs = [(id, seq) for id in _ids(items)]
        db.executemany("DELETE FROM items WHERE id = ? AND seq = ?", pairs)
    db.execute(f"DELETE FROM packs WHERE {where}", bindings)
