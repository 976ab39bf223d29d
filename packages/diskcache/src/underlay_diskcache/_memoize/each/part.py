"""Gathering the rows of some items, from the tiers and from the batches that are computed."""

import re
import threading
from collections.abc import Callable, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

from ..._inputs import Record, load_record
from ..._libraries.registry import loaded
from ..._runtime.errors import MISSING
from ..._tiers.local.catalog import DIGEST_SIZE, NO_RECORD, Pack, split_digests
from ..explain import CacheExplanation
from . import legacy, rows
from .items import Items
from .stored import StoredRows

Finder = Callable[[bytes], Sequence[int]]
"""Gives the first position of each of some joined digests, or one past the last if it has none."""

# What is known of a position. That of a repeated item is `_FOUND` from the start.
_FOUND, _LACKING, _COMPUTED = range(3)


def _finder(digests: bytes) -> tuple[Finder, int]:
    """Return a finder, and how many of the digests are distinct."""
    count = len(digests) // DIGEST_SIZE
    for make in loaded("digest_finder", "numpy") if count else ():
        if finder := make(digests):
            return finder, count
    first = dict(zip(reversed(split_digests(digests)), reversed(range(count)), strict=True))
    return lambda sought: list(map(first.get, split_digests(sought), repeat(count))), len(first)


class Part:
    """Items that give one result: those of a call, or of one batch of a stream.

    Unless it `builds` that result, it only finds out which rows are stored. Threads can share it.
    """

    def __init__(
        self, items: Items, stored: StoredRows, builds: bool = True, start: int = 0
    ) -> None:
        self.items, self.stored = items, stored
        self.start = start
        """The position of its first item in a stream."""
        count = len(items)
        self.digests = items.digests(stored.key) if stored.key else b""
        if stored.blind_spot:  # Then digests may not tell the items apart.
            self.digests = b"".join(position.to_bytes(DIGEST_SIZE) for position in range(count))
        self._find, self.distinct = _finder(self.digests)
        self.missing = self.distinct
        firsts = self._find(self.digests) if self.distinct < count else []
        self._repeats = {at: first for at, first in enumerate(firsts) if at != first}
        self._states = bytearray([_LACKING]) * count + bytes([_FOUND])
        for position in self._repeats:
            self._states[position] = _FOUND
        self.hits: list[int] = []
        """The positions of the rows that were found, if they are to be checked."""
        self.collided = False
        """Whether another process has stored rows that this one computed too."""
        self._output = rows.Output(count, stored.call.function.qualname) if builds else None
        self._joined: Any = MISSING
        self._as_returned: Any = MISSING
        self._since = 0
        self._records: dict[bytes, tuple[Record | None, bool]] = {}
        self._saved: set[bytes] = set()
        self._note = ""
        self._lock = threading.Lock()

    def absent(self, positions: Sequence[int] | None = None) -> list[int]:
        """Return those of the positions, or of all, whose rows have not come."""
        states = self._states
        among = range(len(self.items)) if positions is None else positions
        return [at for at in among if states[at] == _LACKING] if self.missing else []

    def digests_at(self, positions: Sequence[int]) -> bytes:
        digests, size = self.digests, DIGEST_SIZE
        return b"".join([digests[at * size : (at + 1) * size] for at in positions])

    def look_up(self, at_once: bool = True) -> None:
        """Take the rows that any tier has. `at_once` is as in `Packs.search`."""
        if self.stored.blind_spot:
            return
        self._take_local()
        self._take_shared(at_once)
        if self.missing and (key := self.stored.key):
            absent, store = self.absent(), self.stored.call.store
            digests = legacy.digests_of(self.items, key, absent, self.digests_at(absent))
            with self.stored.scope:
                old = store.load_many(digests, count=self._output is not None)
            for found, result in legacy.results(old):
                self._note = legacy.NOTE
                self._take([absent[at] for at in found], result, _FOUND)

    def refresh(self, positions: Sequence[int]) -> tuple[list[int], bytes | None]:
        """Take what others have stored meanwhile. Return what a batch lacks, and its listing."""
        self._take_local()
        if not self.absent(positions):
            return [], None
        packs, listing = self.stored.packs.ask(self.digests_at(positions))
        with self._lock:
            self._take_packs(packs)
        self._take_shared(at_once=False)
        return self.absent(positions), listing

    def _take_local(self) -> None:
        with self._lock:
            while self.missing:  # Again if a pack has gone, as it may have been merged meanwhile.
                packs, self._since = self.stored.packs.find(self.digests, self._since)
                if self._take_packs([pack for pack in packs if pack.items not in self._saved]):
                    break

    def _take_shared(self, at_once: bool) -> None:
        for packs in self.stored.packs.search(at_once) if self.missing else ():
            with self._lock:
                self._take_packs(packs)

    def _take_packs(self, packs: list[Pack]) -> bool:
        """Take the rows that are lacking, and tell whether each pack with any could be read."""
        if not packs:
            return True
        found, end = self._find(b"".join(pack.items for pack in packs)), 0
        places = {id(pack): found[end : (end := end + pack.rows)] for pack in packs}
        unread = set()

        def is_useful(pack: Pack) -> bool:
            state_at, targets = self._states.__getitem__, places[id(pack)]
            if self._saved and pack.items not in self._saved:
                self.collided |= _COMPUTED in map(state_at, targets)
            if is_lacking := _LACKING in map(state_at, targets) and self._holds(pack.record):
                unread.add(id(pack))
            return is_lacking

        builds, stored = self._output is not None, self.stored
        with stored.scope:
            for pack, entry, downloaded in stored.packs.load(packs, is_useful, builds):
                unread.discard(id(pack))
                if (count := self._take(places[id(pack)], entry[0], _FOUND)) and builds:
                    stored.packs.count_hits(pack, entry, count, downloaded)
                    stored.packs_used += 1
        return not unread

    def _holds(self, record_id: bytes) -> bool:
        """Tell whether the inputs of a batch are as it found them."""
        if record_id == NO_RECORD:
            return True
        if record_id not in self._records:
            store = self.stored.call.store
            record = load_record(store, record_id)
            holds = record is not None and record.holds(store)
            self._records[record_id] = record, holds
            if record and holds and self._output:
                record.pass_up()
        return self._records[record_id][1]

    def _take(self, targets: Sequence[int], result: Any, state: int) -> int:
        """Put the rows of `result` that are lacking at their targets, and count them."""
        states = self._states
        # With a single index, `itemgetter` would give no tuple, so the last state is added.
        before = bytes(itemgetter(*targets, -1)(states))
        if before.count(_LACKING) < len(targets):
            wanted = [found.start() for found in re.finditer(bytes([_LACKING]), before)]
            targets = [targets[at] for at in wanted]
            result = rows.take(result, wanted) if wanted and self._output else None
        if targets and self._output:
            self._output.put(result, targets)
            if state == _FOUND and self.stored.call.mode == "check":
                self.hits += targets
        for target in targets:
            states[target] = state
        self.missing -= len(targets)
        return len(targets)

    def put(self, positions: Sequence[int], result: Any, saved: list[Pack]) -> None:
        """Take the rows that this process has computed, and the packs that it has made of them."""
        with self._lock:
            self._saved.update(pack.items for pack in saved)
            self._take(positions, result, _COMPUTED)

    def adopt(self, result: Any) -> None:
        """Take the function's result for all the items as it is, with no copy."""
        self._as_returned, self.missing = result, 0

    def rekey(self, stored: StoredRows) -> None:
        """Look for the missing rows under another key from now on."""
        digests = self.items.digests(stored.key) if stored.key else b""
        find, distinct = _finder(digests)
        if not stored.blind_spot and distinct == self.distinct:
            self.stored, self.digests, self._find, self._since = stored, digests, find, 0

    def joined(self) -> Any:
        """Return all the rows, as they are stored."""
        if self._joined is MISSING and self._output:
            self._joined = self._output.join(self._repeats)
        return self._joined

    def result(self) -> Any:
        """Return all the rows, as the function would."""
        if self._as_returned is not MISSING:
            return self._as_returned
        return rows.labelled(self.joined(), self.items.values)

    def explain(self) -> CacheExplanation:
        """Say why the missing rows were not found."""
        call, key = self.stored.call, self.stored.key
        if key is None or key.blind_spot:
            return CacheExplanation(False, [self.stored.blind_spot or ""])
        records = [(record, holds) for record, holds in self._records.values() if record]
        inputs = list(dict.fromkeys(line for record, _ in records for line in record.describe()))
        if not self.missing:
            return CacheExplanation(True, [], inputs, self._note)
        outdated = (record.changes(call.store) for record, holds in records if not holds)
        reasons = list(dict.fromkeys(change for changes in outdated for change in changes))
        if not reasons and self.missing == self.distinct:
            reasons = call.changes(key) or []
        count = f"{self.missing:,} of {self.distinct:,} items in `{self.items.argument.name}`"
        return CacheExplanation(False, reasons or [f"no entry for {count}"], inputs, self._note)
