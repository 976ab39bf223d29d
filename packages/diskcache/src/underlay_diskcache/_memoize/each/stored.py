"""Changing the stored rows of a key: adding to them, merging their packs, and deleting them."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from typing import Any

from ..._entry.format import Entry
from ..._inputs import Record
from ..._keys import Key
from ..._runtime.errors import StoreError
from ..._tiers.local.catalog import DIGEST_SIZE, NO_RECORD, Pack, split_digests
from ..._tiers.packs import Packs
from ..call import Call
from ..manifest import encode, manifest_of
from ..scope import CallScope
from . import rows

# A pack is checked whole whenever a row of it is read, which these limits keep quick.
_PACK_ROWS = 1024
_PACK_SIZE = 640 * 1024  # A pack may have half as much again, and reads check up to 1 MiB.
_MANY_PACKS = 100  # a call that has used so many looks for small ones to merge


class StoredRows:
    """The rows under one key, which covers all of a call but its items. Threads can share it.

    With no key, caching is off. A stream passes `is_due`, which tells when to check its key again.
    """

    def __init__(
        self, call: Call, key: Key | None, is_due: Callable[[], bool] | None = None
    ) -> None:
        self.call, self.key, self.is_due = call, key, is_due
        self.packs = Packs(call.store, key.digest if key else b"", call.function.name)
        self.holds: bool | None = None
        """Whether the key stood for what the function did, when that was last checked."""
        self.in_doubt = False
        """Whether the key has been relied on since."""
        self.packs_used = 0
        self.scope = CallScope(key, call.args, call.kwargs) if key else nullcontext()
        self._saved: list[Pack] = []  # since the key was last checked
        self._has_saved = False
        self._pack_size = min(_PACK_SIZE, call.store.local.size_limit // 4)
        self._fitting = _PACK_ROWS  # Rows that make a pack of that size, to judge by the last.
        self._checking = threading.Lock()

    @property
    def blind_spot(self) -> str | None:
        return self.key.blind_spot if self.key else "caching is turned off"

    def confirm(self, again: bool = False) -> bool:
        """Tell whether a batch that has just run may be stored, checking the key if it never was.

        It is seldom checked again, as hashing a model can take longer than a batch.
        """
        again = again or bool(self.call.unpatched or (self.is_due and self.is_due()))
        with self._checking:
            if self.key and (self.holds is None or (self.holds and again)):
                self.holds = self.call.still_holds(self.key)
                if self.holds:
                    self.trust()
            elif self.holds:
                self.in_doubt = True
            return bool(self.holds)

    def trust(self) -> None:
        """Note that the key has been found unchanged."""
        self.in_doubt = False
        self._saved = []

    async def retire(self) -> None:
        """If the key has changed since it was last checked, take back the rows stored meanwhile."""
        if self.in_doubt and not self.confirm(again=True):
            saved, self._saved, self.in_doubt = self._saved, [], False
            with suppress(StoreError):  # Then they were not stored either.
                await self.call.off_loop(self.forget, b"".join(pack.items for pack in saved))

    def save(
        self, digests: bytes, result: Any, seconds: float, record: Record, listing: bytes | None
    ) -> list[Pack]:
        """Store the rows of a batch, or warn that they cannot be. `seconds` is the time of one."""
        store, ttl = self.call.store, self.call.options.ttl
        if store.readonly or self.key is None:
            return []
        manifest = None if self._has_saved else encode(manifest_of(self.key))
        expires = 0.0 if ttl is None else time.time() + ttl
        line = Pack(self.key.digest, record.id if record else NO_RECORD, digests, expires, listing)
        saved: list[Pack] = []
        try:
            if record:
                store.save_records({record.id: bytes(record)})
            with self.scope:
                self.packs.save(self._packed(line, result, seconds, saved), manifest)
        except StoreError as error:
            self.call.warn_unstored(error)
        self._saved += saved
        self._has_saved |= bool(saved)
        self.packs_used += len(saved)
        return saved

    def _entry(self, pack: Pack, rows: Any, seconds: float) -> Entry:
        assert self.key
        entry = self.packs.entry(pack, rows, seconds)
        entry.summary = pack.scope, self.call.summary(self.key, pack.rows)
        return entry

    def _packed(
        self, batch: Pack, result: Any, seconds: float, made: list[Pack]
    ) -> Iterator[Entry]:
        """Cut rows into packs, learning from each one's size how many the next can take."""
        start = 0
        while left := batch.rows - start:
            fitting = self._fitting
            count = left if left <= fitting * 1.25 else fitting  # Leave no tiny last pack.
            span = range(start, start + min(count, _PACK_ROWS))
            pack = batch._replace(items=batch.items[start * DIGEST_SIZE : span.stop * DIGEST_SIZE])
            some = result if len(span) == batch.rows else rows.take(result, span)
            try:
                entry = self._entry(pack, some, seconds)
            except StoreError as error:  # Halve it until the row that cannot be stored is alone.
                self._fitting = max(1, len(span) // 2)
                if len(span) == 1:
                    self.call.warn_unstored(error)
                    start = span.stop
                continue
            self._fitting = max(1, len(span) * self._pack_size // entry.size)
            if entry.size <= self._pack_size * 1.5 or len(span) == 1:
                made.append(pack)
                yield entry
                start = span.stop

    def merge(self) -> None:
        """Join the small packs of the local tier, as opening one costs more than many rows do."""
        if self.packs_used < _MANY_PACKS or self.call.store.readonly:
            return
        with suppress(StoreError), self.packs.mergeable(_PACK_ROWS, self._pack_size) as groups:
            for group in groups:
                with self.scope, suppress(ValueError, TypeError):  # Rows that are not alike.
                    self._merge(group)

    def _merge(self, group: list[Pack]) -> None:
        found = list(self.packs.load(group, shared=False))
        merged = group[0]._replace(items=b"".join(pack.items for pack in group), listing=None)
        if len(found) < len(group) or len(set(split_digests(merged.items))) < merged.rows:
            return
        output, start = rows.Output(merged.rows, self.call.function.qualname), 0
        for pack, loaded, _ in found:
            output.put(loaded[0], range(start, start := start + pack.rows))
        seconds = sum(loaded[2] * pack.rows for pack, loaded, _ in found) / merged.rows
        self.packs.replace(group, self._entry(merged, output.join({}), seconds))

    def forget(self, digests: bytes) -> bool:
        """Delete rows, for every version of their inputs. Their packs are written without them."""
        self.call.store.require_writable()
        found = [pack for packs in self.packs.search(at_once=True) for pack in packs]
        doomed, existed, since = set(split_digests(digests)), False, 0
        while True:  # Until no more turn up, as another process may be merging them.
            listed, since = self.packs.find(digests, since)
            packs = {p.digest: p for p in found + listed if doomed & {*split_digests(p.items)}}
            if not packs:
                return existed
            with self.scope:
                for pack, (result, _, seconds), _ in self.packs.load(list(packs.values())):
                    existed = True
                    self._save_without(doomed, pack, result, seconds)
            self.packs.delete(packs.values())
            found = []

    def _save_without(self, doomed: set[bytes], pack: Pack, result: Any, seconds: float) -> None:
        digests = split_digests(pack.items)
        if kept := [at for at, digest in enumerate(digests) if digest not in doomed]:
            items = b"".join(digests[at] for at in kept)
            rest = pack._replace(items=items, listing=self.packs.ask(items)[1])
            self.packs.save([self._entry(rest, rows.take(result, kept), seconds)])
