"""What a cache reports about itself."""

import time
from dataclasses import dataclass
from pathlib import Path


def _hit_rate(hits: int, misses: int) -> float:
    return hits / (hits + misses) if hits else 0.0


@dataclass(frozen=True)
class FunctionStats:
    """One function's share of a cache, counted over every process since the last `clear`.

    `function` is `module.qualname`; it is empty for values stored with `Cache.set`. `size` is in
    bytes. `seconds_saved` adds up, for each hit, the time that its entry took to compute.
    """

    function: str
    entries: int = 0
    size: int = 0
    hits: int = 0
    misses: int = 0
    seconds_saved: float = 0.0

    @property
    def hit_rate(self) -> float:
        """The share of look-ups that hit, from 0 to 1."""
        return _hit_rate(self.hits, self.misses)


@dataclass(frozen=True)
class CacheStats:
    """What `Cache.stats` returns: totals, and each function's share with the largest first.

    Counts cover every process since the last `clear`. `hits` includes `remote_hits`. `remote` is
    the remote's address without its credentials. `network_filesystem` names the file system, such
    as `nfs4`, when `directory` is a network mount: the folder is then a tier that all nodes share,
    and the counts are those of this node's own tier, in `local_directory`.
    """

    directory: Path
    entries: int
    size: int
    size_limit: int
    hits: int
    misses: int
    seconds_saved: float
    remote: str | None
    remote_hits: int
    remote_errors: int
    network_filesystem: str | None
    local_directory: Path
    functions: tuple[FunctionStats, ...]

    @property
    def hit_rate(self) -> float:
        """The share of look-ups that hit, from 0 to 1."""
        return _hit_rate(self.hits, self.misses)


@dataclass(frozen=True)
class CacheEntry:
    """One stored value, as `Cache.entries` and `Cache.verify` describe it.

    `digest` is the key's hash, in hexadecimal; keys themselves are not kept. `size` is in bytes.
    `created`, `last_used` and `expires` are seconds since the epoch.
    """

    digest: str
    function: str
    size: int
    created: float
    last_used: float
    expires: float | None

    @property
    def age(self) -> float:
        """Seconds since the entry was written."""
        return max(0.0, time.time() - self.created)
