"""The tables of the index. An index is ours only if its schema is exactly this text."""

import struct
import time
from contextlib import suppress

import apsw

from ..._runtime.errors import StoreError

VERSION = 1
TABLES = ("entries", "functions", "counters", "uses", "victims", "manifests")

# An entry's id is the start of its digest, so one B-tree serves a look-up and one page a write.
# Two keys with one id replace each other; the whole digest is in the entry. There is no index on
# `used`, which would double the cost of a write: `victims` holds the result of an occasional scan.
STATEMENTS = (
    """CREATE TABLE entries (
  id INTEGER PRIMARY KEY, function TEXT NOT NULL, size INTEGER NOT NULL, created REAL NOT NULL,
  used REAL NOT NULL, expires REAL, tail INTEGER NOT NULL, file INTEGER, entry BLOB
) STRICT""",
    "CREATE INDEX expiring ON entries (expires) WHERE expires IS NOT NULL",
    """CREATE TABLE functions (
  name TEXT PRIMARY KEY, entries INTEGER NOT NULL DEFAULT 0, size INTEGER NOT NULL DEFAULT 0,
  hits INTEGER NOT NULL DEFAULT 0, misses INTEGER NOT NULL DEFAULT 0, saved REAL NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID""",
    "CREATE TABLE counters (name TEXT PRIMARY KEY, count INTEGER NOT NULL) STRICT, WITHOUT ROWID",
    "CREATE TABLE uses (batch BLOB NOT NULL) STRICT",
    """CREATE TABLE victims (
  rank INTEGER PRIMARY KEY, id INTEGER NOT NULL, used REAL NOT NULL
) STRICT""",
    """CREATE TABLE manifests (
  function TEXT NOT NULL, hash BLOB NOT NULL, written REAL NOT NULL, manifest BLOB NOT NULL,
  UNIQUE (function, hash)
) STRICT""",
    """CREATE TRIGGER added AFTER INSERT ON entries BEGIN
  INSERT INTO functions (name, entries, size) VALUES (new.function, 1, new.size)
  ON CONFLICT DO UPDATE SET entries = entries + 1, size = size + new.size;
END""",
    """CREATE TRIGGER replaced AFTER UPDATE OF function, size ON entries
WHEN old.size != new.size OR old.function != new.function BEGIN
  UPDATE functions SET entries = entries - 1, size = size - old.size WHERE name = old.function;
  INSERT INTO functions (name, entries, size) VALUES (new.function, 1, new.size)
  ON CONFLICT DO UPDATE SET entries = entries + 1, size = size + new.size;
END""",
    """CREATE TRIGGER removed AFTER DELETE ON entries BEGIN
  UPDATE functions SET entries = entries - 1, size = size - old.size WHERE name = old.function;
END""",
)

# The catalog of packs. Version 0.1 ignores these tables, and would refuse a trigger for their sake.
CATALOG_TABLES = ("packs", "items", "summaries")
CATALOG = (
    """CREATE TABLE packs (
  seq INTEGER PRIMARY KEY AUTOINCREMENT, id INTEGER NOT NULL UNIQUE, scope BLOB NOT NULL,
  count INTEGER NOT NULL, indexed INTEGER NOT NULL DEFAULT 0, expires REAL NOT NULL, listing BLOB,
  record BLOB NOT NULL, items BLOB NOT NULL
) STRICT""",
    "CREATE INDEX by_scope ON packs (scope, seq, count)",
    "CREATE INDEX unindexed ON packs (scope, seq, count) WHERE NOT indexed",
    "CREATE INDEX by_listing ON packs (listing) WHERE listing IS NOT NULL",
    """CREATE TABLE items (
  id INTEGER NOT NULL, seq INTEGER NOT NULL, PRIMARY KEY (id, seq)
) STRICT, WITHOUT ROWID""",
    "CREATE TABLE summaries (id INTEGER PRIMARY KEY, key BLOB, arguments TEXT) STRICT",
)

TOTAL_SIZE = "SELECT total(size) FROM functions"
AMONG = "id IN (SELECT value FROM json_each(?))"  # a condition, which takes a list as text

split_digest = struct.Struct(">qq").unpack  # into a row's `id` and `tail`
join_digest = struct.Struct(">qq").pack


def prepare(db: apsw.Connection, writable: bool, patience: float) -> bool:
    """Check the tables, or make them. Returns whether it made them."""
    listed = db.execute("SELECT lower(tbl_name), sql FROM sqlite_schema WHERE sql != ''").fetchall()
    found = {sql for table, sql in listed if table in TABLES}
    catalog = {sql for table, sql in listed if table in CATALOG_TABLES}
    if found != set(STATEMENTS):  # and no more: a planted trigger could loop for ever
        if (version := db.pragma("user_version")) > VERSION:
            raise StoreError(f"{db.filename} is of version {version}: upgrade to use it")
        if found or not writable:
            raise apsw.CorruptError("its tables are not the cache's")
        _create(db, patience)
        return True
    if writable and db.readonly("main"):
        raise apsw.CorruptError("its header forbids writing")
    if not catalog:
        _add_catalog(db, writable)
    elif catalog != set(CATALOG):
        raise apsw.CorruptError("its tables are not the cache's")
    return False


def _add_catalog(db: apsw.Connection, writable: bool) -> None:
    """An index of version 0.1 has none. If it cannot be given one, it gets an empty stand-in."""
    statements = ";".join(CATALOG)
    if writable:
        with suppress(apsw.FullError, apsw.IOError), db:
            db.execute(statements)
            return
    db.execute(statements.replace("CREATE TABLE", "CREATE TEMP TABLE"))


def _create(db: apsw.Connection, patience: float) -> None:
    # An empty index is not worth waiting for the disk, which takes long while others write to it.
    db.execute("PRAGMA synchronous = OFF; PRAGMA auto_vacuum = INCREMENTAL")
    deadline = time.monotonic() + patience
    while True:  # Changing the journal mode ignores the busy timeout.
        try:
            db.pragma("journal_mode", "WAL")
            break
        except apsw.BusyError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.005)
    version = f"PRAGMA user_version = {VERSION}"
    db.execute(";".join(["BEGIN IMMEDIATE", *STATEMENTS, *CATALOG, version, "COMMIT"]))
    db.execute("PRAGMA synchronous = NORMAL")
