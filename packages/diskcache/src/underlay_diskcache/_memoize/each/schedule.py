"""Which batch runs next, until every part has its rows.

Processes that ask for the same items cut them into the same batches. Each takes the first that
nobody has claimed, and at last waits for those of the others, or takes them over.
"""

import heapq
import os
import sys
import time
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress
from operator import length_hint
from typing import Any

from ..._runtime.errors import MISSING
from ..._runtime.forks import forks_held_off
from ..call import Call
from ..explain import CacheMissError
from .batch import Audit, Batch
from .items import Argument
from .part import Part
from .stored import StoredRows
from .workers import Workers

_STREAM_BATCH = 1024
_MOST_AHEAD = 256  # batches that a stream passes over, while other processes have them
_CHEAP_KEY = 0.002  # seconds


class Schedule:
    """Runs the batches of one call. All its methods are for the caller's thread or task."""

    _may_rekey = True
    _has_more = False  # Items that are in no part yet.

    def __init__(self, call: Call, total: int | None) -> None:
        self._call, self._workers, self._size = call, Workers(call), call.options.batch_size
        self._stored: StoredRows | None = None  # Of the latest key.
        self._parts: deque[Part] = deque()
        self._unsettled: Counter[Part] = Counter()  # Batches, in any of the three states below.
        self._pending: deque[Batch] = deque()
        self._claimed: list[Batch] = []  # By others: a heap, soonest due first.
        self._flying: dict[Any, Batch] = {}
        self._failure: BaseException | None = None
        self._bar: Any = None
        self._returned, self._total = 0, total  # Items.

    def add(self, part: Part) -> None:
        """Queue what a part lacks after its look-up."""
        call = self._call
        if part.missing and call.mode == "require":
            raise CacheMissError(call.function.qualname, part.explain().reasons)
        if hits := part.distinct - part.missing:
            call.mark("hit", items=hits)
        self._stored = part.stored
        self._parts.append(part)
        self._queue(Batch, part, part.absent())
        is_long = part.missing and (self._has_more or len(self._pending) > 1)
        if call.options.progress and self._bar is None and is_long:
            self._bar = _bar(call.function.qualname, self._done(), self._total)

    def _done(self) -> int:
        return self._returned + sum(part.distinct - part.missing for part in self._parts)

    def _queue(self, kind: type[Batch], part: Part, unordered: Iterable[int]) -> None:
        positions = sorted(unordered)
        size = self._size or -(-len(positions) // (self._workers.width or 1))
        for start in range(0, len(positions), size or 1):
            self._pending.append(kind(part, positions[start : start + size]))
            self._unsettled[part] += 1

    async def next_result(self) -> Any:
        """Return the result of the first part, or `MISSING` if there is none."""
        while True:
            for future in [future for future in self._flying if future.done()]:
                self._collect(future)
            if self._bar is not None:
                self._bar.update(self._done() - self._bar.n)
            if self._parts and not self._unsettled[part := self._parts[0]]:
                if not part.hits:
                    del self._unsettled[self._parts.popleft()]
                    self._returned += len(part.items)
                    return part.result()
                part.joined()  # Now, and not in each audit's thread.
                self._queue(Audit, part, part.hits)
                part.hits = []
            elif not await self._advance():
                if self._failure is not None:
                    raise self._failure
                return MISSING

    async def _advance(self) -> bool:
        """Start a batch, or wait for one. Tell whether there was anything to do."""
        must_rekey = self._may_rekey and self._pending and self._parts[0].stored.holds is False
        seconds = None
        if self._failure is not None or must_rekey:
            if not self._flying:
                return self._failure is None and await self._rekey()
        elif len(self._flying) < (self._workers.width or 1):
            if batch := self._next_batch():
                await self._start(batch)
                return True
            if await self._read_on():
                return True
            if self._claimed:
                seconds = max(0.0, self._claimed[0].due - time.monotonic())
            elif not self._flying:
                return False
        await self._workers.wait(self._flying, seconds)
        return True

    def _next_batch(self) -> Batch | None:
        if self._pending:
            if (part := self._pending[0].part).collided:
                # Another process cuts the same items into other batches, so jump away from it.
                part.collided = False
                self._pending.rotate(int.from_bytes(os.urandom(4)) % len(self._pending))
            return self._pending.popleft()
        claimed = self._claimed
        if claimed and (claimed[0].due <= time.monotonic() or not claimed[0].is_needed()):
            return heapq.heappop(claimed)
        return None

    async def _read_on(self) -> bool:
        """Add another part, if there is one and room for it."""
        return False

    async def _start(self, batch: Batch) -> None:
        if not batch.is_needed():
            self._settle(batch, True)
        elif self._workers.width:
            self._flying[self._workers.launch(batch.attempt())] = batch
        else:
            self._settle(batch, await batch.attempt())

    def _collect(self, future: Any) -> None:
        batch = self._flying.pop(future)
        if (error := future.exception()) is None:
            self._settle(batch, future.result())
        elif self._failure is None:
            self._failure = error
        elif error is not self._failure:  # A broken pool gives all its tasks the same one.
            where = "".join(f" {note}" for note in getattr(error, "__notes__", ())[-1:])
            self._failure.add_note(f"Another batch raised {error!r:.200}.{where}")

    def _settle(self, batch: Batch, is_done: bool) -> None:
        if is_done:
            self._unsettled[batch.part] -= 1
        else:
            heapq.heappush(self._claimed, batch)

    async def _rekey(self) -> bool:
        """Go on under the key as it is now that a batch has changed it.

        A function that loads its model on first use, or calls `eval()` on it, does so only once.
        """
        self._may_rekey, part = False, self._parts[0]
        await part.stored.retire()
        with suppress(TypeError):  # What it loaded has no key, as the warning has said.
            part.rekey(StoredRows(self._call, self._call.make_key()))
        self._stored = part.stored
        await self._call.off_loop(part.look_up)
        for queue in (self._pending, self._claimed, self._unsettled):
            queue.clear()
        self._queue(Batch, part, part.absent())
        return True

    async def close(self) -> None:
        """Let the batches in flight finish, and take back rows whose key has not held."""
        try:
            while self._flying:
                await self._workers.wait(self._flying, None)
                for future in [future for future in self._flying if future.done()]:
                    del self._flying[future]
                    if not future.cancelled():
                        future.exception()  # The caller has left, or has an error already.
            self._workers.close()
        finally:
            if self._bar is not None:
                self._bar.close()
            if self._stored:
                await self._stored.retire()
        if self._stored and not (self._parts or self._has_more):  # All went well.
            await self._call.off_loop(self._stored.merge)


class Stream(Schedule):
    """Makes a part of each batch of items, and reads only as many ahead as can be worked on.

    Its caller runs between the parts, and may change what the key covers. So the key is made again
    for each part and after each batch; or, if that is slow, as often as takes a tenth of the time.
    """

    _may_rekey = False
    _has_more = True
    _size: int

    def __init__(self, call: Call, argument: Argument) -> None:
        total = length_hint(argument.given) if call.options.progress else 0  # `len` may raise.
        super().__init__(call, total or None)
        self._size = call.options.batch_size or _STREAM_BATCH
        self._next_items = argument.reader(self._size)
        self._read = 0  # Items.
        self._key_cost = self._keyed_at = 0.0

    async def _read_on(self) -> bool:
        call, ahead = self._call, 2 * self._workers.width + min(len(self._claimed), _MOST_AHEAD)
        if not self._has_more or len(self._parts) > ahead:
            return False
        try:
            if not (items := await self._next_items()):
                self._has_more = False
                return False
            with call.span("lookup"):
                part = Part(items, stored := await self._current(), start=self._read)
                await call.off_loop(part.look_up, stored is not self._stored)
            if stored.key and stored.blind_spot:
                call.warn_blind(stored.blind_spot)
            self._read += len(items)
            self.add(part)
        except Exception as error:  # The parts before it are the caller's first.
            self._failure = error
        return True

    async def _current(self) -> StoredRows:
        """Return the rows of the last part's key if that still holds, or else of a new key."""
        call, last, key = self._call, self._stored, None
        if not (call.mode == "off" or call.is_traced()):
            held = last and last.holds is not False and last.key
            if last and held and not self._is_due():
                last.in_doubt = True
                return last
            started = time.thread_time()
            key = call.make_key()
            self._key_cost, self._keyed_at = time.thread_time() - started, time.monotonic()
            if last and held and held.digest == key.digest:
                last.trust()
                return last
        if last:
            await last.retire()
            last.holds = last.holds and None  # Its batches that are still out check for themselves.
        return StoredRows(call, key, self._is_due)

    def _is_due(self) -> bool:
        now = time.monotonic()
        if self._key_cost > _CHEAP_KEY and now - self._keyed_at < 10 * self._key_cost:
            return False
        self._keyed_at = now + self._key_cost
        return True


class _Lines:
    """Makes each state of a progress bar a line, for a log."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


def _bar(name: str, done: int, total: int | None) -> Any:
    with forks_held_off():
        from tqdm.auto import tqdm  # It is slow to import.

    if sys.stderr is None:  # As under pythonw.
        return None
    on_screen = sys.stderr.isatty() or "ipykernel" in type(sys.stderr).__module__
    log: Any = {"file": _Lines(), "mininterval": 30, "maxinterval": 60, "ncols": 0, "position": 0}
    return tqdm(desc=name, total=total, initial=done, unit="item", **({} if on_screen else log))
