"""A call that has one entry, as against one with `each`: finding it, computing it, storing it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any, Self

from .. import _inputs as inputs
from .._entry._builders import Replay
from .._runtime.errors import MISSING, StoreError
from .call import Call, settling
from .check import compare
from .claims import claimed_async
from .explain import CacheExplanation
from .manifest import encode, manifest_of

_NOT_YET_RUN = (AsyncGeneratorType, CoroutineType, GeneratorType)


class WholeCall:
    """The steps of one call, which functions, coroutines and generators each take in their way.

    `load` and `save` may wait for a shared tier, and can run in any thread. The others read the
    caller's modes and patches, and must run in its own.
    """

    def __init__(self, call: Call, yields: bool = False) -> None:
        self.call, self.function, self.yields = call, call.function, yields
        self.key = call.key()
        self.scope = call.scope(self.key)
        self.seconds = 0.0
        self.stored: Replay | None = None
        self._starts = [stream.tell() for stream in self.scope.streams]

    @inputs.lazy_property
    def portable(self) -> inputs.PortableKey | None:
        """The key under which a moved copy of the project finds the same result."""
        if not self.call.options.policy.enabled:
            return None
        return inputs.PortableKey.of(self.key, self.function.plain)

    def find(self) -> Any:
        """Return what is stored for the call and today's inputs, or `MISSING`."""
        store = self.call.store
        with self.scope:
            found = MISSING if self.key.blind_spot else inputs.load(store, self.key.digest)
            if found is MISSING and not self.key.blind_spot and self.portable:
                return self.portable.load(store)
        return found

    def explain(self) -> CacheExplanation:
        """Tell whether the call would hit, and why not."""
        call, key = self.call, self.key
        if key.blind_spot:
            return CacheExplanation(False, [key.blind_spot])
        found = inputs.look_up(call.store, key.digest)
        if not found.digest and self.portable:
            moved = self.portable.look_up(call.store)
            found = moved if moved.digest or (moved.changes and not found.changes) else found
        reasons = [] if found.digest else found.changes or self._why_absent()
        return CacheExplanation(not reasons, reasons, found.inputs, found.note)

    def _why_absent(self) -> list[str]:
        changes = self.call.changes(self.key)
        if changes is None:
            return [f"no call of `{self.function.qualname}` is in the cache"]
        return changes or ["its entry expired, or was evicted or deleted"]

    def check_key(self) -> Self:
        """Warn if no key covers the call, which then runs with no cache."""
        if self.key.blind_spot:
            self.call.warn_blind(self.key.blind_spot)
        return self

    @settling
    def load(self) -> bool:
        """Look for the stored result, and tell whether it is to be served."""
        if self.key.blind_spot or self.stored:
            return False
        found = self.find()
        if found is MISSING:
            if self.call.mode == "require":
                raise self.call.refuse(self.explain())
            return False
        if type(found) is not Replay:
            self.stored = None if self.yields else Replay(found, None, tuple(self._starts))
        elif found.fits(self.yields, len(self._starts)):
            self.stored = found
        return self.stored is not None and self.call.mode != "check"

    def hit(self) -> Any:
        """Leave things as the call would, and return its result."""
        assert self.stored
        with self.call.span("hit"):
            if self._starts:
                self._seek(self.stored.positions)
            return self.stored.result

    @settling
    def prepare(self) -> None:
        """Get ready to run the function."""
        call = self.call
        self.recording = inputs.Recording(call.options.policy, self.key, call.args, call.kwargs)
        self.scope.keep()
        self.key.let_go()

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Surround the running of the function, or of one step of a generator."""
        started = time.perf_counter()
        with self.call.running(), self.recording:
            yield
        self.seconds += time.perf_counter() - started

    @settling
    def outcome(self, result: Any, items: list[Any] | None = None) -> Replay | None:
        """Return what to save; `None`, after any warning, if a hit could not stand for the call."""
        call = self.call
        if not call.wanted(items if self.yields else result):
            return None
        ends = [None if stream.closed else stream.tell() for stream in self.scope.streams]
        self._seek(self._starts)  # Reading a stream is no change: a hit can do as much.
        try:
            if not call.still_holds(self.key):
                return None
        finally:
            self._seek(ends)
        outcome = Replay(result, items, tuple(ends))
        if self.stored is None:
            return outcome
        with self.scope:
            compare(call, self.stored.visible, outcome.visible)
        return None

    @settling
    def save(self, outcome: Replay | None) -> None:
        """Store the outcome with the record of its inputs, or warn that it cannot be."""
        call = self.call
        record = self.recording.finish(call.store, outcome and outcome.visible)
        if outcome is None:
            return
        is_bare = not self.yields and list(outcome.positions) == self._starts
        try:
            if record.refusal:
                raise StoreError(record.refusal)
            if isinstance(outcome.result, _NOT_YET_RUN):
                raise StoreError(
                    f"it is a {type(outcome.result).__name__} object, which has yet to run. Put "
                    "@memoize directly on the function that yields or is async, below any other "
                    "decorator"
                )
            with self.scope:
                call.store.save_many(
                    [digest := inputs.place(call.store, self.key.digest, record)],
                    [outcome.result if is_bare else outcome],
                    function=self.function.name,
                    seconds=self.seconds,
                    ttl=call.options.ttl,
                    manifest=encode(manifest_of(self.key)),
                    summary=(self.key.digest, call.summary()),
                )
            if record and self.portable:
                anchors = self.recording.anchors()
                self.portable.point_to(call.store, digest, outcome.visible, record, anchors)
        except StoreError as error:
            call.warn_unstored(error)

    def _seek(self, positions: Any) -> None:
        for stream, position in zip(self.scope.streams, positions, strict=True):
            if not stream.closed:
                stream.seek(position)


async def run_async(call: Call) -> Any:
    """Return the stored result of a coroutine function, or compute and store it."""
    with call.span("lookup"):
        whole = WholeCall(call).check_key()
        is_hit = await call.off_loop(whole.load)
    if is_hit:
        return whole.hit()
    if whole.key.blind_spot:
        return await call.function.plain(*call.args, **call.kwargs)
    async with claimed_async(call.store, whole.key.digest):
        if await call.off_loop(whole.load):
            return whole.hit()
        with call.span("miss"):
            whole.prepare()
            with whole.computing():
                result = await call.function.plain(*call.args, **call.kwargs)
            await call.off_loop(whole.save, whole.outcome(result))
            return result


def peek(call: Call) -> Any:
    """Return the stored result, or a generator's items as a list, or raise `KeyError`."""
    whole = WholeCall(call)
    found = whole.find()
    if found is MISSING:
        reasons = whole.explain().reasons or ["its entry cannot be loaded here"]
        raise KeyError(f"`{call.function.qualname}` has no such result: {'; '.join(reasons)}")
    return found.visible if type(found) is Replay else found


def explain(call: Call) -> CacheExplanation:
    """Tell whether the call would hit, and why not."""
    return WholeCall(call).explain()


def digest(call: Call) -> bytes:
    """Return the digest that names the call's entry."""
    return call.key().digest


def forget(call: Call) -> bool:
    """Delete the call's entry, and tell whether there was one."""
    whole = WholeCall(call)
    was_moved = whole.portable is not None and inputs.forget(call.store, whole.portable.digest)
    return inputs.forget(call.store, whole.key.digest) or was_moved
