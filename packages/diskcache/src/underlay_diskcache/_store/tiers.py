"""`Store`: values by digest, from the local tier and then the shared ones."""

import os
import time
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._entry.format import MAX_FUNCTION_LENGTH, Entry, Loaded, pack
from .._errors import MISSING, StoreError
from .._records import CacheStats, FunctionStats
from .claim import Claim
from .download import download, download_many
from .inventory import Inventory, matches
from .local import INLINE_SIZE, Local
from .mount import SharedFolder
from .network import network_filesystem, node_directory
from .upkeep import Upkeep
from .usage import INTERVAL

if TYPE_CHECKING:
    from .._remote import Remote


class Store:
    """Reads never raise; writes raise `StoreError`. The mode (on, off, require) is the caller's.

    `save` is for results, which their digest determines; `set` is for values that may be replaced.
    """

    def __init__(
        self,
        directory: Path,
        size_limit: int,
        *,
        readonly: bool,
        verify: bool,
        remote: str | os.PathLike[str] | None,
        remote_readonly: bool,
    ) -> None:
        self.directory = directory
        self.readonly = readonly
        self.remote = None if remote is None else _open_remote(remote, readonly or remote_readonly)
        self._shared: SharedFolder | None = None
        if filesystem := network_filesystem(directory):
            self.local = Local(str(node_directory(directory)), size_limit, False, verify)
            tier = _open_remote(directory, readonly)
            self._shared = SharedFolder(directory, filesystem, tier, self.local)
        else:
            self.local = Local(str(directory), size_limit, readonly, verify)
        self._tiers = [tier for tier in (self._shared and self._shared.tier, self.remote) if tier]
        self._usage = self.local.usage
        self._errors_counted = 0
        self.inventory = Inventory(self.local)
        self.upkeep = Upkeep(self.local)

    def load(self, digest: bytes, table: str | None = None) -> Any:
        """The value, or `MISSING`. A result's miss is counted when it is saved.

        For a value of `set`, pass the `table` that it was given.
        """
        if self._shared and table is not None:
            self._shared.drop_stale_copy(digest)
        usage, now = self._usage, time.time()
        if not 0 <= now - usage.last_tick < INTERVAL:
            usage.tick(now)
        loaded = self.local.load(digest) or self._download(digest)
        if loaded is None:
            if table is not None:
                usage.count_misses(_name(table), 1)
            return MISSING
        usage.hits.append((digest, now, loaded[1], loaded[2]))
        return loaded[0]

    def load_many(self, digests: Sequence[bytes]) -> list[Any]:
        """What `load` gives for each."""
        self._usage.tick_if_due()
        values: list[Any] = [MISSING] * len(digests)
        now, note = time.time(), self._usage.hits.append

        def take(hits: Iterable[tuple[int, Loaded]]) -> None:
            for position, (value, function, seconds) in hits:
                values[position] = value
                note((digests[position], now, function, seconds))

        take(self.local.load_many(digests))
        for tier in self._tiers:
            if missing := {at: digests[at] for at, value in enumerate(values) if value is MISSING}:
                fetched = download_many(tier, self.local, list(dict.fromkeys(missing.values())))
                take((at, fetched[digest]) for at, digest in missing.items() if digest in fetched)
                self._count_remote(hits=len(fetched))
        return values

    def contains(self, digest: bytes, replaceable: bool = False) -> bool:
        """Whether `load` would hit. Of a remote, only a download tells that."""
        if replaceable and self._shared:
            self._shared.drop_stale_copy(digest)
        self._usage.tick_if_due()
        return bool(self.local.load(digest, build=False) or self._download(digest, hits=0))

    def _download(self, digest: bytes, hits: int = 1) -> Loaded | None:
        for tier in self._tiers:
            loaded = download(tier, self.local, digest)
            self._count_remote(hits if loaded else 0)
            if loaded:
                return loaded
        return None

    def save(
        self,
        digest: bytes,
        value: object,
        *,
        function: str,
        seconds: float = 0.0,
        ttl: float | None = None,
        manifest: bytes | None = None,
    ) -> None:
        """Count a miss, and store its result unless the cache is read-only."""
        self.save_many(
            [digest], [value], function=function, seconds=seconds, ttl=ttl, manifest=manifest
        )

    def save_many(
        self,
        digests: Sequence[bytes],
        values: Sequence[object],
        *,
        function: str,
        seconds: float = 0.0,
        ttl: float | None = None,
        manifest: bytes | None = None,
    ) -> None:
        """`save` for each, in one transaction. `seconds` is the time of one value."""
        function = _name(function)
        self._usage.count_misses(function, len(digests))
        if digests and not self.readonly:
            expires = 0.0 if ttl is None else time.time() + ttl
            entries = [
                pack(digest, value, function, seconds, expires, self.local.signer)
                for digest, value in zip(digests, values, strict=True)
            ]
            try:
                self.local.put(entries, manifest)
            finally:
                self._upload(entries)  # other nodes may have the room that this one lacks

    def set(self, digest: bytes, value: object, table: str, ttl: float | None) -> None:
        if self.readonly:
            raise self._refusal()
        expires = 0.0 if ttl is None else time.time() + ttl
        entry = pack(digest, value, table and _name(table), 0.0, expires, self.local.signer)
        self.local.put_one(entry)
        if self._tiers and not self._upload([entry]):
            raise StoreError(f"cannot write to {self.directory}, which is on a network mount")

    def _upload(self, entries: list[Entry]) -> bool:
        """Returns False if the cache's own folder, on a network mount, did not take them."""
        stored = True
        for tier in self._tiers:
            small = [entry for entry in entries if entry.size <= INLINE_SIZE]
            taken = not small or tier.upload_many(
                (entry.digest.hex(), b"".join(entry.chunks)) for entry in small
            )
            for entry in entries:
                if entry.size > INLINE_SIZE:
                    taken &= tier.upload(entry.digest.hex(), entry.chunks, entry.size)
            if self._shared and tier is self._shared.tier:
                stored = taken
                self._shared.hold_limit(sum(entry.size for entry in entries))
            self._count_remote(hits=0)
        return stored

    def lock(self, digest: bytes) -> Claim:
        """Hold this while computing a missing value, and `load` again first."""
        if self.readonly:  # nothing will be stored for a waiter to find
            return Claim(None, digest, ())
        return Claim(self.local.index.lock_path, digest, self._tiers)

    def delete(self, digest: bytes) -> bool:
        """From every tier, or the next look-up would bring it back."""
        if self.readonly:
            raise self._refusal()
        existed = self.local.delete(digest)
        for tier in self._tiers:
            if not tier.readonly and (existed or tier.exists(digest.hex())):
                tier.delete(digest.hex())
                existed = True
        return existed

    def clear(self, function: str | None, suffix: bool = False) -> int:
        if self.readonly:
            raise self._refusal()
        wanted = None
        if function is not None:
            name = _name(function)
            wanted = partial(matches, function=name) if suffix else name.__eq__
        removed = self.upkeep.clear(wanted)
        return max(removed, self._shared.clear(wanted)) if self._shared else removed

    def prune(self, size: int | None, older_than: float | None, remote: bool) -> int:
        if self.readonly:
            raise self._refusal()
        if remote:
            if not self._tiers:
                raise ValueError(
                    "there is no remote to prune: set UNDERLAY_CACHE_REMOTE or remote="
                )
            if self._tiers[-1].readonly:
                raise StoreError(f"cannot prune {self._tiers[-1].display}: it was opened read-only")
            return self._tiers[-1].prune(size, older_than)[0]
        removed = self.upkeep.prune(size, older_than)
        if self._shared:
            size = self.local.size_limit if size is None else min(size, self.local.size_limit)
            removed = max(removed, self._shared.tier.prune(size, older_than)[0])
        return removed

    def manifests(self, function: str, limit: int) -> list[bytes]:
        """Those of the function's latest entries, newest first. They are not signed."""
        return self.local.manifests(_name(function), limit)

    def function_stats(self, function: str) -> FunctionStats:
        name = _name(function)
        found = (stats for stats in self.inventory.functions() if stats.function == name)
        return next(found, FunctionStats(name))

    def stats(self) -> CacheStats:
        self._count_remote(hits=0)
        self._usage.flush()
        functions, counters = self.inventory.functions(), self.inventory.counters()
        return CacheStats(
            directory=self.directory,
            entries=sum(function.entries for function in functions),
            size=sum(function.size for function in functions),
            size_limit=self.local.size_limit,
            hits=sum(function.hits for function in functions),
            misses=sum(function.misses for function in functions),
            seconds_saved=sum((function.seconds_saved for function in functions), 0.0),
            remote=self.remote.display if self.remote else None,
            remote_hits=counters["remote_hits"],
            remote_errors=counters["remote_errors"],
            network_filesystem=self._shared.filesystem if self._shared else None,
            local_directory=Path(self.local.index.root).parent if self._shared else self.directory,
            functions=tuple(functions),
        )

    def close(self) -> None:
        self._count_remote(hits=0)
        self._usage.close()
        for tier in self._tiers:
            tier.close()

    def _count_remote(self, hits: int) -> None:
        errors = sum(tier.errors for tier in self._tiers)
        new_errors, self._errors_counted = errors - self._errors_counted, errors
        for counter, count in [("remote_hits", hits), ("remote_errors", new_errors)]:
            if count > 0:
                self._usage.counters.append((counter, count))

    def _refusal(self) -> StoreError:
        return StoreError(f"cannot change {self.directory}: it was opened with readonly=True")


def _name(function: str) -> str:
    """A function's name as the index and the header can hold it."""
    return function.encode(errors="backslashreplace").decode()[:MAX_FUNCTION_LENGTH]


def _open_remote(url: str | os.PathLike[str], readonly: bool) -> "Remote":
    from .._remote import open_remote

    return open_remote(url, readonly)
