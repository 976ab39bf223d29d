"""`Store`: values by digest, from the local tier and then the shared ones."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._entry.format import INPUTS, MAGIC, MAX_FUNCTION_LENGTH, Entry, Loaded, pack
from .._runtime.errors import MISSING, StoreError
from .claim import Claim
from .download import download, download_many
from .local import inventory, maintenance
from .local.tier import LocalTier
from .local.usage import INTERVAL

if TYPE_CHECKING:
    from .shared.tier import SharedTier


class Store:
    """Reads never raise; writes raise `StoreError`. The mode (on, off, require) is the caller's.

    `save_many` is for results, which their digest determines; `set` is for values that may be
    replaced.
    """

    filesystem: str | None = None  # its type, if the folder is on a network mount

    def __init__(
        self,
        directory: Path,
        local: LocalTier,
        readonly: bool,
        remote: "SharedTier | None",
        folder: "SharedTier | None" = None,
    ) -> None:
        self.directory = directory
        self.local = local
        self.readonly = readonly
        self.remote = remote
        self.shared = [tier for tier in (folder, remote) if tier]  # in the order of asking
        self._usage = local.usage
        for tier in self.shared:
            tier.on_error = partial(self._usage.count, "remote_errors")

    def load(self, digest: bytes, table: str | None = None) -> Any:
        """The value, or `MISSING`. A result's miss is counted when it is saved.

        For a value of `set`, pass the `table` that it was given.
        """
        usage, now = self._usage, time.time()
        if not 0 <= now - usage.last_tick < INTERVAL:
            usage.tick()
        loaded = self.local.load(digest) or self._download(digest)
        if loaded is None:
            if table is not None:
                usage.count_misses(stored_name(table), 1)
            return MISSING
        usage.hits.append((digest, now, loaded[1], loaded[2]))
        return loaded[0]

    def load_many(self, digests: Sequence[bytes], count: bool = True) -> list[Any]:
        """What `load` gives for each. With `count`, they count as hits."""
        self._usage.tick()
        values: list[Any] = [MISSING] * len(digests)
        now, note = time.time(), self._usage.hits.append

        def take(hits: Iterable[tuple[int, Loaded]]) -> None:
            for position, (value, function, seconds) in hits:
                values[position] = value
                if count:
                    note((digests[position], now, function, seconds))

        take(self.local.load_many(digests))
        for tier in self.shared:
            if missing := {at: digests[at] for at, value in enumerate(values) if value is MISSING}:
                fetched = download_many(tier, self.local, dict.fromkeys(missing.values()))
                take((at, fetched[digest]) for at, digest in missing.items() if digest in fetched)
                self._usage.count("remote_hits", len(fetched) * count)
        return values

    def contains(self, digest: bytes, replaceable: bool = False) -> bool:
        """Whether `load` would hit. Of a remote, only a download tells that."""
        self._usage.tick()
        return bool(self.local.load(digest, build=False) or self._download(digest, hits=0))

    def _download(self, digest: bytes, hits: int = 1) -> Loaded | None:
        for tier in self.shared:
            if loaded := download(tier, self.local, digest):
                self._usage.count("remote_hits", hits if loaded[1] != INPUTS.encode() else 0)
                return loaded
        return None

    def save_many(
        self,
        digests: Sequence[bytes],
        values: Sequence[object],
        *,
        function: str,
        seconds: float = 0.0,
        ttl: float | None = None,
        manifest: bytes | None = None,
        summary: tuple[bytes, str] | None = None,
    ) -> None:
        """Count misses, and store their results in one transaction unless the cache is read-only.

        `seconds` is the time of one value.
        """
        function = stored_name(function)
        self._usage.count_misses(function, len(digests))
        if digests and not self.readonly:
            entries = [
                pack(digest, value, function, seconds, _expiry(ttl), self.local.signer)
                for digest, value in zip(digests, values, strict=True)
            ]
            entries[0].summary, entries[0].manifest = summary, manifest
            self.put(entries)

    def save_records(self, records: dict[bytes, bytes], share: bool = True) -> None:
        """Store what is known of calls' inputs, by digest. Nothing is counted."""
        if not self.readonly:
            entries = [pack(d, r, INPUTS, 0, 0, self.local.signer) for d, r in records.items()]
            (self if share else self.local).put(entries)

    def put(self, entries: Sequence[Entry]) -> None:
        try:
            self.local.put(entries)
        finally:
            for tier in self.shared:  # which may have the room that this one lacks
                tier.put(entries)

    def set(self, digest: bytes, value: object, table: str, ttl: float | None) -> None:
        entry = self._pack(digest, value, table, ttl)
        self.local.put_one(entry)
        if self.shared:
            self._publish(entry)

    def add(self, digest: bytes, value: object, ttl: float | None) -> bool:
        """`set`, unless there is a value. Of callers that add together, one is told True."""
        entry = self._pack(digest, value, "", ttl)
        with self.lock(digest):  # whose lease keeps other nodes out too
            while True:
                seen = self.local.content(digest)
                if self.contains(digest, replaceable=True):
                    return False
                if self._replace(seen, entry):
                    return True

    def touch(self, digest: bytes, ttl: float | None) -> bool:
        """Give a value a new time to live, if there is one. The time is sealed in the entry."""
        self.require_writable()
        while self.contains(digest, replaceable=True):
            seen = self.local.content(digest)
            if (loaded := self.local.load(digest)) is None:
                break
            if self._replace(seen, self._pack(digest, loaded[0], "", ttl)):
                return True
        return False

    def _pack(self, digest: bytes, value: object, table: str, ttl: float | None) -> Entry:
        self.require_writable()
        name = table and stored_name(table)
        return pack(digest, value, name, 0.0, _expiry(ttl), self.local.signer, MAGIC)

    def _replace(self, seen: object, entry: Entry) -> bool:
        """Store `entry` unless someone has written its key since its content was `seen`."""
        if stored := self.local.put([entry], replacing=seen):
            self._publish(entry)
        return stored

    def _publish(self, entry: Entry) -> None:
        for tier in self.shared:
            tier.put([entry])

    def lock(self, digest: bytes) -> Claim:
        """Hold this while computing a missing value, and `load` again first."""
        if self.readonly:  # nothing will be stored for a waiter to find
            return Claim(None, digest, ())
        return Claim(self.local.index.lock_path, digest, self.shared)

    def delete(self, digest: bytes) -> bool:
        """From every tier, or the next look-up would bring it back."""
        self.require_writable()
        existed = self.local.delete(digest)
        for tier in self.shared:
            if not tier.readonly and (existed or tier.exists(digest.hex())):
                tier.delete(digest.hex())
                existed = True
        return existed

    def clear(self, wanted: Callable[[str], bool] | None) -> int:
        """Remove the entries of the functions that are `wanted`, or all. A remote keeps its own."""
        self.require_writable()
        return maintenance.clear(self.local, wanted)

    def prune(self, size: int | None, older_than: float | None) -> int:
        self.require_writable()
        return maintenance.prune(self.local, size, older_than)

    def manifests(self, function: str, limit: int) -> list[bytes]:
        """Those of the function's latest entries, newest first. They are not signed."""
        return inventory.manifests(self.local, stored_name(function), limit)

    def close(self) -> None:
        self._usage.close()
        for tier in self.shared:
            tier.close()

    def require_writable(self) -> None:
        if self.readonly:
            raise StoreError(f"cannot change {self.directory}: it was opened with readonly=True")


def _expiry(ttl: float | None) -> float:
    return 0.0 if ttl is None else time.time() + ttl


def stored_name(function: str) -> str:
    """A function's name as the index and the header can hold it."""
    return function.encode(errors="backslashreplace").decode()[:MAX_FUNCTION_LENGTH]
