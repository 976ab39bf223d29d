"""Hits and misses: noted in memory, and written to the index now and then in one transaction."""

import struct
import threading
import time
import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import apsw

from ..._entry.format import INPUTS
from ..._runtime import forks
from ..._runtime.errors import StoreError
from .index import Index
from .locks import watch_forks
from .schema import join_digest

INTERVAL = 2.0  # seconds between writes, at least
_MOST_PENDING = 200_000  # beyond this, counts that cannot be written are dropped
_MOST_BATCHES = 256
_USE = struct.Struct(">qd")  # an entry's id, and when it was hit
_USE_BY_DIGEST = struct.Struct(">8sd")  # the same bytes, as an id is the start of a digest

Hit = tuple[bytes, float, bytes, float]  # digest, time, function, seconds saved
Count = tuple[str, int, int, float]  # function, further hits, misses, seconds saved

_shared: "weakref.WeakValueDictionary[tuple[str, bool], Usage]" = weakref.WeakValueDictionary()


def shared_usage(root: str, readonly: bool) -> "Usage":
    """Every `Cache` on one folder in this process shares a connection and unwritten counts."""
    usage = _shared.get((root, readonly))
    if usage is None:
        usage = _shared[root, readonly] = Usage(Index(root, readonly))
        watch_forks()
        forks.enrol(usage)
    return usage


class Usage:
    """Counts wait in lists, to which any thread can append with no lock.

    The times of hits go to the `uses` table as one blob. Only eviction reads them,
    so a cache that is not full never pays a write for each entry that is hit.
    """

    def __init__(self, index: Index) -> None:
        self.index = index
        self.hits: list[Hit] = []
        self.counts: list[Count] = []
        self.counters: list[tuple[str, int]] = []
        self.last_tick = 0.0
        self.flushing = threading.Lock()  # While it is held, no count moves to the index.

    def tick(self) -> None:
        """Do what is due once in each `INTERVAL`, before a read."""
        if not 0 <= (now := time.time()) - self.last_tick < INTERVAL:
            first, self.last_tick = not self.last_tick, now
            forks.close_when_worker_ends()
            self.index.notice_replacement()
            if not first:
                self.flush(patience=0)

    def count_misses(self, function: str, count: int) -> None:
        self.counts.append((function, 0, count, 0.0))
        self.tick()

    def count(self, counter: str, count: int = 1) -> None:
        if count:
            self.counters.append((counter, count))

    def flush(self, patience: float = 5.0) -> None:
        """Write the counts if the index allows it within `patience` seconds; else keep them."""
        if not (self.hits or self.counts or self.counters):
            return
        if not self.flushing.acquire(timeout=patience):
            return
        try:
            hits, counts, counters = self.hits[:], self.counts[:], self.counters[:]
            is_done = len(hits) + len(counts) + len(counters) > _MOST_PENDING
            with suppress(StoreError):
                if self.index.exists():  # Counts alone do not make a cache, or bring one back.
                    self.index.write(lambda db: _write(db, hits, counts, counters), patience)
                    is_done = True
            if is_done:
                del self.hits[: len(hits)], self.counts[: len(counts)]
                del self.counters[: len(counters)]
        finally:
            self.flushing.release()

    def close(self) -> None:
        self.flush()
        self.index.close()

    __del__ = close

    def before_fork(self) -> None:
        # A child that inherits SQLite's record of an open file believes that it holds our locks.
        self.index.mutex.acquire()
        self.index.close()

    def after_fork(self, in_child: bool) -> None:
        self.index.mutex.release()
        if in_child:  # the counts so far are the parent's to write
            del self.hits[:], self.counts[:], self.counters[:]
            self.last_tick = 0.0
            self.flushing = threading.Lock()


def add_up(rows: Iterable[Sequence[Any]]) -> list[tuple[Any, ...]]:
    """Of rows that are a name and numbers, make one for each name."""
    named = defaultdict(list)
    for row in rows:
        named[row[0]].append(row[1:])
    return [(name, *map(sum, zip(*group, strict=True))) for name, group in named.items()]


def tally(hits: list[Hit]) -> list[Count]:
    times: defaultdict[bytes, list[float]] = defaultdict(list)
    for _, _, name, seconds in hits:
        times[name].append(seconds)
    times.pop(INPUTS.encode(), None)
    totals = ((name.decode(errors="replace"), len(each), sum(each)) for name, each in times.items())
    return [(name, count, 0, saved if 0 < saved < 1e15 else 0.0) for name, count, saved in totals]


def _write(
    db: apsw.Connection, hits: list[Hit], counts: list[Count], counters: list[tuple[str, int]]
) -> None:
    db.executemany(
        "INSERT INTO functions (name, hits, misses, saved) VALUES (?1, ?2, ?3, ?4) ON CONFLICT "
        "DO UPDATE SET hits = hits + ?2, misses = misses + ?3, saved = saved + ?4",
        add_up(tally(hits) + counts),
    )
    db.executemany(
        "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET count = count + ?2",
        add_up(counters),
    )
    if hits:
        _record_uses(db, {hit[0]: hit[1] for hit in hits})


def _record_uses(db: apsw.Connection, latest: dict[bytes, float]) -> None:
    _append_uses(db, _USE_BY_DIGEST, latest)
    listed = "SELECT rank, id, tail FROM victims JOIN entries USING (id)"
    spared = [row[:1] for row in db.execute(listed) if join_digest(*row[1:]) in latest]
    db.executemany("DELETE FROM victims WHERE rank = ?", spared)
    batches, size, entries = db.execute(
        "SELECT count(*), total(length(batch)), (SELECT total(entries) FROM functions) FROM uses"
    ).get
    if size > _USE.size * (4 * entries + 100_000) or batches > _MOST_BATCHES:
        uses = _take_uses(db)
        if len(uses) > entries:  # some are of entries that have gone
            uses = {id: uses[id] for (id,) in db.execute("SELECT id FROM entries") if id in uses}
        _append_uses(db, _USE, uses)


def _append_uses(db: apsw.Connection, record: struct.Struct, uses: dict[Any, float]) -> None:
    db.execute("INSERT INTO uses VALUES (?)", (b"".join(map(record.pack, uses, uses.values())),))


def read_uses(
    db: apsw.Connection,
    first_bytes: range = range(-128, 128),
    known: dict[int, float] | None = None,
) -> dict[int, float]:
    """When each entry whose id starts with one of these bytes was last hit, or `known` if later."""
    uses = dict(known or {})
    wanted = bytes((byte ^ 128) - 128 in first_bytes for byte in range(256))
    for (batch,) in db.execute("SELECT batch FROM uses WHERE typeof(batch) = 'blob'"):
        # A byte for each record says whether it is wanted, so the rest are skipped at C's speed.
        marks = batch[: len(batch) - len(batch) % _USE.size : _USE.size].translate(wanted)
        at = -1
        while (at := marks.find(1, at + 1)) >= 0:
            id, when = _USE.unpack_from(batch, at * _USE.size)
            if when > uses.get(id, 0):
                uses[id] = when
    return uses


def _take_uses(db: apsw.Connection) -> dict[int, float]:
    uses = read_uses(db)
    db.execute("DELETE FROM uses")
    return uses


def apply_uses(db: apsw.Connection) -> None:
    """Bring the `used` column up to date."""
    uses = sorted(_take_uses(db).items())
    db.executemany("UPDATE entries SET used = ?2 WHERE id = ?1 AND used < ?2", uses)
