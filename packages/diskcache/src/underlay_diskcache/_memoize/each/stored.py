"""The stored rows of a call: finding them, adding to them, and taking them back."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from ..._entry.format import Entry
from ..._inputs import Record
from ..._keys import Key
from ..._runtime.errors import MISSING, StoreError
from ..._tiers.local.catalog import NO_RECORD, Pack
from ..._tiers.packs import Packs
from ..call import Call
from ..explain import CacheExplanation
from ..manifest import encode, manifest_of
from . import legacy, rows
from .items import Items

# A pack is checked whole whenever a row of it is read, which these limits keep quick.
_PACK_ROWS = 1024
_PACK_SIZE = 512 * 1024


class Scope:
    """The rows under one key, which covers all of a call but its items. Threads can share it.

    With no key, caching is off.
    """

    def __init__(self, call: Call, key: Key | None) -> None:
        self.call, self.key = call, key
        self.packs = Packs(call.store, key.digest if key else b"", call.function.name)
        self.holds: bool | None = None
        """Whether the key stood for what the function did, when that was last checked."""
        self.in_doubt = False
        """Whether the key has been relied on since."""
        self._saved: list[Pack] = []
        self._manifest: bytes | None = None
        self._rows_in_pack = _PACK_ROWS
        self._checking = threading.Lock()

    @property
    def blind_spot(self) -> str | None:
        return self.key.blind_spot if self.key else "caching is turned off"

    def confirm(self, again: bool) -> bool:
        """Tell whether a batch that has just run may be stored, checking the key if it never was.

        It is checked `again` only on request, as hashing a model can take longer than a batch.
        """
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

    def must_revoke(self) -> bool:
        """Tell whether the key changed at some time after it was last checked."""
        return self.in_doubt and not self.confirm(again=True)

    def revoke(self) -> None:
        """Take back the rows that were stored since the key was last checked."""
        saved, self._saved, self.in_doubt = self._saved, [], False
        with suppress(StoreError):  # Then they were not stored either.
            self.packs.delete(saved)

    def save(
        self,
        digests: list[bytes],
        result: Any,
        seconds: float,
        record: Record,
        listing: bytes | None,
    ) -> list[Pack]:
        """Store the rows of a batch, or warn that they cannot be. `seconds` is the time of one."""
        store, ttl = self.call.store, self.call.options.ttl
        if store.readonly or self.key is None:
            return []
        self._manifest = self._manifest or encode(manifest_of(self.key))
        expires = 0.0 if ttl is None else time.time() + ttl
        line = Pack(self.key.digest, record.id if record else NO_RECORD, b"", expires, listing)
        saved: list[Pack] = []
        try:
            if record:
                store.save_records({record.id: bytes(record)})
            self.packs.save(self._packed(line, digests, result, seconds, saved), self._manifest)
        except StoreError as error:
            self.call.warn_unstored(error)
        self._saved += saved
        return saved

    def _packed(
        self, line: Pack, digests: list[bytes], result: Any, seconds: float, made: list[Pack]
    ) -> Iterator[tuple[Pack, Entry]]:
        """Cut rows into packs, learning from each one's size how many the next can take."""
        start = 0
        while start < len(digests):
            span = range(start, min(start + self._rows_in_pack, len(digests)))
            pack = line._replace(items=b"".join(digests[span.start : span.stop]))
            some = result if len(span) == len(digests) else rows.take(result, span)
            entry = self.packs.entry(pack, some, seconds)
            fitting = len(span) * _PACK_SIZE // entry.size
            self._rows_in_pack = max(1, min(_PACK_ROWS, fitting))
            if entry.size <= _PACK_SIZE * 1.5 or len(span) == 1:
                made.append(pack)
                yield pack, entry
                start = span.stop

    def forget(self, doomed: set[bytes]) -> bool:
        """Delete rows, for every version of their inputs. Their packs are written without them."""
        store = self.call.store
        store.require_writable()
        heard = [pack for packs in self.packs.search(at_once=True) for pack in packs]
        known = {pack.digest: pack for pack in [*heard, *self.packs.find(doomed)[0]]}
        packs = [pack for pack in known.values() if not doomed.isdisjoint(pack.digests())]
        existed = False
        for pack, (result, _, seconds), _ in self.packs.load(packs):
            existed, digests = True, pack.digests()
            if kept := [at for at, digest in enumerate(digests) if digest not in doomed]:
                items = b"".join(digests[at] for at in kept)
                rest = pack._replace(items=items, listing=self.packs.ask(items)[1])
                entry = self.packs.entry(rest, rows.take(result, kept), seconds)
                self.packs.save([(rest, entry)])
        self.packs.delete(packs)
        digests = tuple(doomed)
        for digest, row in zip(digests, store.load_many(digests, count=False), strict=True):
            existed |= row is not MISSING and store.delete(digest)
        return existed


class Part:
    """Items that give one result: those of a call, or of one batch of a stream.

    `missing` has the position of each distinct item whose row has not come, by its digest.
    """

    def __init__(self, scope: Scope, items: Items, builds: bool = True, start: int = 0) -> None:
        self.scope, self.items, self.start = scope, items, start
        count = len(items)
        self.digests: list[Any] = items.digests(scope.key) if scope.key else list(range(count))
        if scope.blind_spot:  # The digests may not tell the items apart.
            self.digests = list(range(count))
        self.missing = dict(zip(reversed(self.digests), range(count - 1, -1, -1), strict=True))
        self.distinct = len(self.missing)
        self.hits: list[int] = []
        """The positions of the rows that were found, if they are to be checked."""
        self.collided = False
        """Whether another process has stored rows that this one computed too."""
        firsts = list(map(self.missing.__getitem__, self.digests)) if self.distinct < count else []
        self._repeats = [at for at, first in enumerate(firsts) if at != first]
        self._firsts = [firsts[at] for at in self._repeats]
        self._output = rows.Output(count, scope.call.function.qualname) if builds else None
        self._joined: Any = MISSING
        self._as_returned: Any = MISSING
        self._since = 0
        self._records: dict[bytes, tuple[Record | None, bool]] = {}
        self._computed: set[bytes] = set()
        self._saved: set[bytes] = set()
        self._found_legacy = False
        self._lock = threading.RLock()

    def look_up(self, at_once: bool) -> None:
        """Take the rows that any tier has. `at_once` is as in `Packs.search`."""
        if self.scope.blind_spot:
            return
        self._take_news(at_once)
        if self.missing:
            digests = list(self.missing)
            stored = self.scope.call.store.load_many(digests, count=self._output is not None)
            for positions, result in legacy.results(stored):
                self._found_legacy = True
                self._take([digests[at] for at in positions], result, is_hit=True)

    def name_of(self, positions: Sequence[int]) -> bytes:
        """Return the digest of a batch, which every process that has the batch agrees on."""
        return self.scope.packs.name_of(self._digests_at(positions))

    def _digests_at(self, positions: Sequence[int]) -> bytes:
        return b"".join(map(self.digests.__getitem__, positions))

    def absent(self, positions: Sequence[int]) -> list[int]:
        return [at for at in positions if self.digests[at] in self.missing]

    def refresh(self, positions: Sequence[int]) -> tuple[list[int], bytes | None]:
        """Take what others have stored meanwhile. Return what a batch lacks, and its listing."""
        packs, listing = self.scope.packs.ask(self._digests_at(positions))
        with self._lock:
            self._take_packs(packs)
        self._take_news(at_once=False)
        return self.absent(positions), listing

    def _take_news(self, at_once: bool) -> None:
        with self._lock:
            packs, self._since = self.scope.packs.find(self.missing, self._since)
            self._take_packs(packs)
        for packs in self.scope.packs.search(at_once) if self.missing else ():
            with self._lock:
                self._take_packs(packs)

    def _take_packs(self, packs: list[Pack]) -> None:
        useful, missing = [], self.missing.keys()
        for pack in packs:
            digests = pack.digests()
            if not self._computed.isdisjoint(digests) and pack.items not in self._saved:
                self.collided = True
            if not missing.isdisjoint(digests) and self._holds(pack.record):
                useful.append(pack)
        builds = self._output is not None
        for pack, loaded, downloaded in self.scope.packs.load(useful, builds):
            if (count := self._take(pack.digests(), loaded[0], is_hit=True)) and builds:
                self.scope.packs.count_hits(pack, loaded, count, downloaded)

    def _holds(self, record_id: bytes) -> bool:
        """Tell whether the inputs of a batch are as it found them."""
        if record_id == NO_RECORD:
            return True
        if record_id not in self._records:
            store = self.scope.call.store
            stored = store.load(record_id)
            record = Record.parse(stored) if type(stored) is bytes else None
            holds = record is not None and record.holds(store)
            self._records[record_id] = record, holds
            if record and holds and self._output:
                record.pass_up()
        return self._records[record_id][1]

    def _take(self, digests: Sequence[bytes], result: Any, is_hit: bool) -> int:
        """Put those of these rows that are missing in their places, and count them."""
        targets: list[Any] = list(map(self.missing.pop, digests, repeat(None)))
        if None in targets:
            wanted = [at for at, target in enumerate(targets) if target is not None]
            targets = [targets[at] for at in wanted]
            result = rows.take(result, wanted) if wanted and self._output else None
        if targets and self._output:
            self._output.put(result, targets)
            if is_hit and self.scope.call.mode == "check":
                self.hits += targets
        return len(targets)

    def put(self, positions: Sequence[int], result: Any, saved: list[Pack]) -> None:
        """Take the rows that this process has computed, and the packs that it has made of them."""
        digests = [self.digests[at] for at in positions]
        with self._lock:
            self._computed.update(digests)
            self._saved.update(pack.items for pack in saved)
            self._take(digests, result, is_hit=False)

    def adopt(self, result: Any) -> None:
        """Take the function's result for all the items as it is, with no copy."""
        self._as_returned = result
        self.missing.clear()

    def rekey(self, scope: Scope) -> None:
        """Look for the missing rows under another key from now on."""
        digests = self.items.digests(scope.key) if scope.key else self.digests
        if not scope.blind_spot and len(set(digests)) == self.distinct:
            self.scope, self.digests, self._since = scope, digests, 0
            self.missing = {digests[at]: at for at in self.missing.values()}

    def joined(self) -> Any:
        """Return all the rows, as they are stored."""
        if self._joined is MISSING and self._output:
            self._joined = self._output.join(self._repeats, self._firsts)
        return self._joined

    def result(self) -> Any:
        """Return all the rows, as the function would."""
        if self._as_returned is not MISSING:
            return self._as_returned
        return rows.labelled(self.joined(), self.items.values)

    def explain(self) -> CacheExplanation:
        """Say why the missing rows were not found."""
        call, key = self.scope.call, self.scope.key
        if key is None or key.blind_spot:
            return CacheExplanation(False, [self.scope.blind_spot or ""])
        records = [(record, holds) for record, holds in self._records.values() if record]
        inputs = list(dict.fromkeys(line for record, _ in records for line in record.describe()))
        is_old = self._found_legacy
        note = (
            "the inputs of some rows were not recorded, as an earlier release stored them" * is_old
        )
        if not self.missing:
            return CacheExplanation(True, [], inputs, note)
        outdated = (record.changes(call.store) for record, holds in records if not holds)
        reasons = list(dict.fromkeys(change for changes in outdated for change in changes))
        if not reasons and len(self.missing) == self.distinct:
            reasons = call.changes(key) or []
        count = f"{len(self.missing):,} of {self.distinct:,} items in `{self.items.argument.name}`"
        return CacheExplanation(False, reasons or [f"no entry for {count}"], inputs, note)
