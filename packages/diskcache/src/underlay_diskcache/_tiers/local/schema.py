"""The tables of the index. An index is ours only if its schema is exactly this text."""

import struct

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

split_digest = struct.Struct(">qq").unpack  # into a row's `id` and `tail`
join_digest = struct.Struct(">qq").pack
