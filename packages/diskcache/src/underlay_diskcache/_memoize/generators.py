"""Generators: their items pass through as they come, and are stored if the last one does.

No claim is taken, as it would be held for as long as the consumer likes, and `zip(f(), f())` would
wait for itself. A value or an exception that is sent in may change the later items. On a miss that
ends the storing; on a hit, the function is run up to that point and takes over.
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


class _Tape(WholeCall):
    """A call that keeps the items that it yields."""

    def __init__(self, call: Call) -> None:
        super().__init__(call, yields=True)
        self.items: list[Any] | None = None  # None while nothing is to be stored.
        self._started = self._interrupted = False
        self._room = self._limit = min(MOST_BYTES, call.store.local.size_limit)

    def replay(self) -> list[Any]:
        assert self.stored and self.stored.items is not None
        return self.stored.items

    def start(self) -> None:
        if not self.key.blind_spot:
            with self.call.span("miss"):
                self.prepare()
            self.items, self._started = [], True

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
        self.items, self._interrupted = None, True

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
    advance, message, behind = live.send, None, 0
    with closing(live):
        if is_hit:
            for item in tape.replay():
                behind += 1
                try:
                    if (message := (yield item)) is not None:
                        break
                except GeneratorExit:
                    raise
                except BaseException as error:
                    advance, message = live.throw, error
                    break
            else:
                return tape.hit()
            for _ in range(behind):
                next(live)
        else:
            tape.start()
        while True:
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
    tape.end(result)()
    return result


async def relay_async(call: Call, live: AsyncGenerator[Any, Any]) -> AsyncGenerator[Any, Any]:
    """Do as `relay` does, for an asynchronous generator."""
    with call.span("lookup"):
        tape = _Tape(call)
        is_hit = await call.off_loop(tape.load)
    advance: Any = live.asend
    message, behind = None, 0
    async with aclosing(live):
        if is_hit:
            for item in tape.replay():
                behind += 1
                try:
                    if (message := (yield item)) is not None:
                        break
                except GeneratorExit:
                    raise
                except BaseException as error:
                    advance, message = live.athrow, error
                    break
            else:
                tape.hit()
                return
            for _ in range(behind):
                await anext(live)
        else:
            tape.start()
        while True:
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
    await call.off_loop(tape.end(None))
