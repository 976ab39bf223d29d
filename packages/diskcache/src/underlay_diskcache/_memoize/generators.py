"""Generators: their items pass through as they come, and are stored if the last one does.

No claim is taken, as it would be held for as long as the consumer likes: `zip(f(), f())` would wait
for itself, and so would two ranks that meet at a barrier after each item.

A value or an exception that is sent in may change the later items. On a miss that ends the storing;
on a hit, the function is run up to that point and takes over.
"""

import sys
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager, aclosing, closing, nullcontext
from functools import partial
from typing import Any

from .._entry.format import snapshot
from .._runtime.errors import StoreError
from .call import Call
from .whole import WholeCall

MOST_BYTES = 1 << 30  # Of the items that are kept in memory. A generator may never end.
_LIVE, _END = object(), object()


class _Tape(WholeCall):
    """A call that keeps the items that it yields."""

    def __init__(self, call: Call) -> None:
        super().__init__(call, yields=True)
        self.items: list[Any] | None = None  # None while nothing is to be stored.
        self.behind = 0  # How many stored items the function has not itself produced.
        self._replayed: list[Any] | None = None  # None once the function is running.
        self._started = self._interrupted = False
        self._room = self._limit = min(MOST_BYTES, call.store.local.size_limit)
        self.check_key()

    def start(self, is_hit: bool) -> None:
        if is_hit and self.stored:
            self._replayed = self.stored.items
        elif not self.key.blind_spot:
            with self.call.span("miss"):
                self.prepare()
            self.items, self._started = [], True

    def replay(self) -> Any:
        """Return the next stored item, `_END` after the last, or `_LIVE` if the function runs."""
        if self._replayed is None:
            return _LIVE
        self.behind += 1
        return self._replayed[self.behind - 1] if self.behind <= len(self._replayed) else _END

    def step(self) -> AbstractContextManager[None]:
        return self.computing() if self._started else nullcontext()

    def keep(self, item: Any) -> None:
        """Copy an item now, as the generator or its consumer may change it later."""
        if self._started:
            self.recording.pass_up()
        if self.items is None:
            return
        try:
            with self.scope:
                copy, size = snapshot(item)
            self._room -= size + sys.getsizeof(copy)
            if self._room < 0:
                raise StoreError(f"its items take more than {self._limit:,} bytes")
            self.items.append(copy)
        except StoreError as error:
            self.items = None
            self.call.warn_unstored(error)

    def interrupt(self) -> None:
        """Note that something was sent in. It may only be a cancellation, so say nothing yet."""
        self.items, self._replayed, self._interrupted = None, None, True

    def end(self, result: Any) -> Callable[[], None]:
        """Return the rest of the work, which may wait for a shared tier."""
        if not self._started:
            return lambda: None
        if self._interrupted:
            self.call.warn_unstored(StoreError("a value or an exception was sent into it"))
        return partial(self.save, None if self.items is None else self.outcome(result, self.items))


def relay(call: Call, live: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
    """Yield the stored items of a call, or else those of `live`, which has not started."""
    if call.is_traced():
        return (yield from live)
    with call.span("lookup"):
        tape = _Tape(call)
        is_hit = tape.load()
    tape.start(is_hit)
    advance, message = live.send, None
    with closing(live):
        while (item := tape.replay()) is not _END:
            if item is _LIVE:
                while tape.behind:
                    tape.behind -= 1
                    next(live)
                with tape.step():
                    try:
                        item = advance(message)
                    except StopIteration as end:
                        result = end.value
                        break
                tape.keep(item)
            try:
                advance, message = live.send, (yield item)
            except GeneratorExit:
                raise
            except BaseException as error:
                advance, message = live.throw, error
            if message is not None:
                tape.interrupt()
        else:
            return tape.hit()
    tape.end(result)()
    return result


async def relay_async(call: Call, live: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
    """Do as `relay` does, for an asynchronous generator."""
    with call.span("lookup"):
        tape = _Tape(call)
        is_hit = await call.off_loop(tape.load)
    tape.start(is_hit)
    advance: Any = live.asend
    message = None
    async with aclosing(live):
        while (item := tape.replay()) is not _END:
            if item is _LIVE:
                while tape.behind:
                    tape.behind -= 1
                    await anext(live)
                with tape.step():
                    try:
                        item = await advance(message)
                    except StopAsyncIteration:
                        break
                tape.keep(item)
            try:
                advance, message = live.asend, (yield item)
            except GeneratorExit:
                raise
            except BaseException as error:
                advance, message = live.athrow, error
            if message is not None:
                tape.interrupt()
        else:
            tape.hit()
            return
    await call.off_loop(tape.end(None))
