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
from .usage import add_up, read_uses, tally

# The casts make a damaged row print as nonsense rather than raise.
ENTRY_COLUMNS = (
    "id, ifnull(CAST(tail AS INTEGER), 0), ifnull(CAST(function AS TEXT), ''), "
    "ifnull(CAST(size AS INTEGER), 0), ifnull(CAST(created AS REAL), 0), "
    "ifnull(CAST(used AS REAL), 0), CAST(expires AS REAL)"
)
# Records of inputs take room, but are nobody's entries.
_FUNCTIONS = """
SELECT CAST(name AS TEXT), CAST(total(entries) AS INTEGER) * (name != ?2),
  CAST(total(size) AS INTEGER), CAST(total(hits) AS INTEGER), CAST(total(misses) AS INTEGER),
  total(saved)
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
    usage = local.usage
    with usage.flushing:
        rows = local.index.rows(_FUNCTIONS, (time.time(), INPUTS))
        rows += [(name, 0, 0, *counts) for name, *counts in tally(usage.hits[:]) + usage.counts]
    found = []
    for name, *numbers in add_up(rows):
        function, script = split_name(name)
        if any(numbers):
            found.append(replace(FunctionStats(function, *numbers), script=script))
    return sorted(found, key=lambda function: (-function.size, function.function))


def count(local: LocalTier) -> int:
    return max(0, sum(row[1] for row in local.index.rows(_FUNCTIONS, (time.time(), INPUTS))))


def counters(local: LocalTier) -> Counter[str]:
    query = "SELECT name, max(0, CAST(total(count) AS INTEGER)) FROM counters GROUP BY name"
    with local.usage.flushing:
        return Counter(dict(add_up(local.index.rows(query) + local.usage.counters)))


def manifests(local: LocalTier, function: str, limit: int) -> list[bytes]:
    query = "SELECT manifest FROM manifests WHERE function = ? ORDER BY written DESC LIMIT ?"
    return [row[0] for row in local.index.rows(query, (function, limit)) if type(row[0]) is bytes]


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
