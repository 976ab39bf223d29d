"""What the local tier holds, and how it has been used."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..._entry.format import INPUTS
from ..._runtime.errors import StoreError
from ..statistics import CacheEntry, FunctionStats, split_name
from .schema import join_digest
from .tier import LocalTier
from .usage import read_uses

# The casts make a damaged row print as nonsense rather than raise.
ENTRY_COLUMNS = (
    "id, ifnull(CAST(tail AS INTEGER), 0), ifnull(CAST(function AS TEXT), ''), "
    "ifnull(CAST(size AS INTEGER), 0), ifnull(CAST(created AS REAL), 0), "
    "ifnull(CAST(used AS REAL), 0), CAST(expires AS REAL)"
)
_FUNCTIONS = """
SELECT CAST(name AS TEXT), CAST(total(entries) AS INTEGER), CAST(total(size) AS INTEGER),
  CAST(total(hits) AS INTEGER), CAST(total(misses) AS INTEGER), total(saved)
FROM (
  SELECT * FROM functions
  UNION ALL SELECT function, -1, -size, 0, 0, 0 FROM entries WHERE expires <= ?1
  UNION ALL SELECT function, count - 1, 0, 0, 0, 0 FROM packs CROSS JOIN entries USING (id)
    WHERE entries.expires IS NULL OR entries.expires > ?1
) WHERE name IS NOT NULL GROUP BY name
"""


def entry_record(row: Any, last_hit: float = 0.0) -> CacheEntry:
    id, tail, name, size, created, used, expires = row[:7]
    key, arguments = row[7:] or (None, None)
    digest, (function, script) = join_digest(id, tail).hex(), split_name(name)
    used = max(used, last_hit)
    return CacheEntry(digest, function, size, created, used, expires, script, arguments, key)


def functions(local: LocalTier) -> list[FunctionStats]:
    """Largest first. Each row of a pack counts, and our unwritten counts; nothing expired."""
    with local.usage.paused():
        rows = {row[0]: row[1:] for row in local.index.rows(_FUNCTIONS, (time.time(),))}
        unwritten = local.usage.unwritten()[0]
    for name, (hits, misses, saved) in unwritten.items():
        row = rows.get(name, (0, 0, 0, 0, 0.0))
        rows[name] = *row[:2], row[2] + hits, row[3] + misses, row[4] + saved
    if INPUTS in rows:  # records of inputs take room, but are nobody's entries
        rows[INPUTS] = 0, *rows[INPUTS][1:]
    named = ((split_name(name), row) for name, row in rows.items() if any(row))
    functions = [replace(FunctionStats(name, *row), script=at) for (name, at), row in named]
    return sorted(functions, key=lambda function: (-function.size, function.function))


def count(local: LocalTier) -> int:
    rows = local.index.rows(_FUNCTIONS, (time.time(),))
    return max(0, sum(row[1] for row in rows if row[0] != INPUTS))


def counters(local: LocalTier) -> Counter[str]:
    query = "SELECT name, CAST(total(count) AS INTEGER) FROM counters GROUP BY name"
    with local.usage.paused():
        return Counter(dict(local.index.rows(query))) + local.usage.unwritten()[1]


def entries(local: LocalTier) -> list[CacheEntry]:
    local.usage.flush()
    uses: dict[int, float] = {}
    with suppress(StoreError):
        uses = local.index.read(read_uses) or {}
    rows = local.index.rows(
        f"SELECT {ENTRY_COLUMNS}, nullif(lower(hex(key)), ''), arguments "
        "FROM entries LEFT JOIN summaries USING (id) "
        "WHERE function != ? AND (expires IS NULL OR expires > ?)",
        (INPUTS, time.time()),
    )
    rows.sort(key=lambda row: -row[4])
    return [entry_record(row, uses.get(row[0], 0.0)) for row in rows]
