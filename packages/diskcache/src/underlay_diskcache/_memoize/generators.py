"""Generators: their items pass through as they come, and are stored if the last one does.

No claim is taken, as it would be held for as long as the consumer likes: `zip(f(), f())` would wait
for itself, and so would two ranks that meet at a barrier after each item.

A value or an exception that is sent in may change the later items. On a miss that ends the storing;
on a hit, the function is run up to that point and takes over.
"""

import sys
from collections.abc import AsyncGenerator, Generator
from contextlib import aclosing, closing, nullcontext
from typing import Any

from .._entry._builders import Replay
from .._entry.format import snapshot
from .._runtime.errors import StoreError
from .whole import WholeCall

_MOST_BYTES = 1 << 30  # Of the items that are kept in memory. A generator may never end.


class GeneratorCall(WholeCall):
    """A call that keeps the items that it yields, or replays those that are stored."""

    yields = True
    _items: list[Any] | None = None  # None while nothing is to be stored.
    _size = 0  # Of those items.
    _was_sent = False

    def relay(self, live: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        """Yield the stored items, or else those of `live`, which has not started."""
        if self.is_traced():
            return (yield from live)
        with self.span("lookup"):
            self.begin()
            is_hit = self.load()
        stored, served = self._start(is_hit), 0
        advance, message = live.send, None
        with closing(live):
            while stored is None or served < len(stored):
                if stored is None:
                    with self.running() if self.recording else nullcontext():
                        try:
                            item = advance(message)
                        except StopIteration as end:
                            result = end.value
                            break
                    self._keep(item)
                else:
                    item, served = stored[served], served + 1
                try:
                    advance, message = live.send, (yield item)
                except GeneratorExit:
                    raise
                except BaseException as error:
                    advance, message = live.throw, error
                if message is not None:
                    for _ in range(served):
                        next(live)
                    stored, served, self._items, self._was_sent = None, 0, None, True
            else:
                return self.hit()
        if self.recording:
            self.save(self._end(result))
        return result

    async def relay_async(self, live: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
        """Do as `relay` does, for an asynchronous generator."""
        with self.span("lookup"):
            self.begin()
            is_hit = await self.off_loop(self.load, may_abandon=True)
        stored, served = self._start(is_hit), 0
        advance: Any = live.asend
        message = None
        async with aclosing(live):
            while stored is None or served < len(stored):
                if stored is None:
                    with self.running() if self.recording else nullcontext():
                        try:
                            item = await advance(message)
                        except StopAsyncIteration:
                            break
                    self._keep(item)
                else:
                    item, served = stored[served], served + 1
                try:
                    advance, message = live.asend, (yield item)
                except GeneratorExit:
                    raise
                except BaseException as error:
                    advance, message = live.athrow, error
                if message is not None:
                    for _ in range(served):
                        await anext(live)
                    stored, served, self._items, self._was_sent = None, 0, None, True
            else:
                self.hit()
        if self.recording:
            await self.off_loop(self.save, self._end(None), may_abandon=True)

    def _start(self, is_hit: bool) -> list[Any] | None:
        """Return the items to replay, or get ready to run the function."""
        if is_hit:
            return self.stored.items  # type: ignore[no-any-return]
        if not self.key.blind_spot:
            with self.span("miss"):
                self.prepare()
            self._items = []
        return None

    def _keep(self, item: Any) -> None:
        """Copy an item now, as the generator or its consumer may change it later."""
        if self.recording:
            self.recording.pass_up()
        if self._items is None:
            return
        try:
            with self.scope:
                copy, size = snapshot(item)
            self._size += size + sys.getsizeof(copy)
            if self._size > (limit := min(_MOST_BYTES, self.store.local.size_limit)):
                raise StoreError(f"its items take more than {limit:,} bytes")
            self._items.append(copy)
        except StoreError as error:
            self._items = None
            self.warn_unstored(error)

    def _end(self, result: Any) -> Replay | None:
        if self._was_sent:  # It is said only now, as what was sent may have been a cancellation.
            self.warn_unstored("a value or an exception was sent into it")
        return None if self._items is None else self.outcome(result, self._items)
