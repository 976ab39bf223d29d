"""A call that has one entry, as against one with `each`: finding it, computing it, storing it."""

from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from .. import _inputs as inputs
from .._entry._builders import Replay
from .._runtime.errors import MISSING, StoreError
from .._runtime.forks import lazy_property
from .call import Call, settling
from .check import compare
from .claims import holding, is_held
from .explain import CacheExplanation, CacheMissError
from .manifest import encode, manifest_of
from .scope import CallScope, Streams

_NOT_YET_RUN = (AsyncGeneratorType, CoroutineType, GeneratorType)


class WholeCall(Call):
    """Its steps are `begin` and `load`, and then either `hit` or `prepare`, `outcome` and `save`.

    `load` and `save` may wait for a shared tier, and can run in any thread. The others read the
    caller's modes and patches, and must run in its own.
    """

    yields = False
    stored: Any = MISSING  # The result, or a `Replay` if the call did more than return it.

    def begin(self, warns: bool = True) -> None:
        """Make the key. If it does not cover the call, the function must run with no cache."""
        self.key = self.make_key()
        self.scope = CallScope(self.key, self.args, self.kwargs)
        if self.key.blind_spot and warns:
            self.warn_blind(self.key.blind_spot)

    @lazy_property
    def _portable(self) -> inputs.PortableKey | None:
        """The key under which a moved copy of the project finds the same result."""
        if not self.options.policy.enabled:
            return None
        return inputs.PortableKey.of(self.key, self.function.memoized.__wrapped__)

    def _find(self, is_absent: bool = False) -> Any:
        """Return what is stored for the call and today's inputs, or `MISSING`."""
        if self.key.blind_spot:
            return MISSING
        with self.scope:
            found = MISSING if is_absent else inputs.load(self.store, self.key.digest)
            return self._portable.load(self.store) if found is MISSING and self._portable else found

    @settling
    def load(self, is_absent: bool = False) -> bool:
        """Look for the stored result, and tell whether it is to be served.

        With `is_absent`, its own key has just been tried, and only a moved result is looked for.
        """
        if self.stored is not MISSING:
            return False
        found = self._find(is_absent)
        if found is MISSING and self.mode == "require":
            raise CacheMissError(self.function.qualname, self._explain().reasons)
        if type(found) is not Replay:
            self.stored = MISSING if self.yields else found
        else:
            self._streams = Streams(self.key)
            if found.fits(self.yields, len(self._streams.starts)):
                self.stored = found
        return self.stored is not MISSING and self.mode != "check"

    def hit(self) -> Any:
        """Leave things as the call would, and return its result."""
        self.mark("hit")
        if type(self.stored) is not Replay:
            return self.stored
        self._streams.seek(self.stored.positions)
        return self.stored.result

    @settling
    def prepare(self) -> None:
        """Get ready to run the function."""
        self.record(self.key)
        self._streams = Streams(self.key)
        self.scope.keep()
        self.key.let_go()

    @settling
    def outcome(self, result: Any, items: list[Any] | None = None) -> Replay | None:
        """Return what to save; `None`, after any warning, if a hit could not stand for the call."""
        wanted, streams = self.options.cache_if, self._streams
        if wanted is not None and not wanted(items if self.yields else result):
            return None
        outcome = Replay(result, items, streams.tell())
        streams.seek(streams.starts)  # Reading a stream is no change: a hit can do as much.
        try:
            if not self.still_holds(self.key):
                return None
        finally:
            streams.seek(outcome.positions)
        if self.stored is MISSING:
            return outcome
        with self.scope:
            compare(self.function.qualname, _visible(self.stored), outcome.visible)
        return None

    @settling
    def save(self, outcome: Replay | None) -> None:
        """Store the outcome with the record of its inputs, or warn that it cannot be."""
        assert self.recording
        record = self.recording.finish(self.store, outcome and outcome.visible)
        if outcome is None:
            return
        is_bare = not self.yields and outcome.positions == self._streams.starts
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
                self.store.save_many(
                    [digest := inputs.place(self.store, self.key.digest, record)],
                    [outcome.result if is_bare else outcome],
                    function=self.function.name,
                    seconds=self.seconds,
                    ttl=self.options.ttl,
                    manifest=encode(manifest_of(self.key)),
                    summary=(self.key.digest, self.summary(self.key)),
                )
            if record and self._portable:
                anchors = self.recording.anchors()
                self._portable.point_to(self.store, digest, outcome.visible, record, anchors)
        except StoreError as error:
            self.warn_unstored(error)

    async def run(self) -> Any:
        """Take the steps for a coroutine function, as `Memoized.__call__` does for a plain one."""
        with self.span("lookup"):
            self.begin()
            is_hit = await self.off_loop(self.load, may_abandon=True)
        if is_hit:
            return self.hit()
        if self.key.blind_spot:
            return await self.invoke()
        import asyncio

        claim = self.store.lock(digest := self.key.digest)
        try:
            while not (is_held(digest) or await self.off_loop(claim.poll)):
                await asyncio.sleep(claim.pause())
            if await self.off_loop(self.load, may_abandon=True):
                return self.hit()
            with holding(digest), self.span("miss"):
                self.prepare()
                with self.running():
                    result = await self.function.memoized.__wrapped__(*self.args, **self.kwargs)
                await self.off_loop(self.save, self.outcome(result), may_abandon=True)
                return result
        finally:
            await self.off_loop(claim.release)

    def peek(self) -> Any:
        self.begin(warns=False)
        found = self._find()
        if found is MISSING:
            reasons = self._explain().reasons or ["its entry cannot be loaded here"]
            raise KeyError(f"`{self.function.qualname}` has no such result: {'; '.join(reasons)}")
        return _visible(found)

    def explain(self) -> CacheExplanation:
        self.begin(warns=False)
        return self._explain()

    def _explain(self) -> CacheExplanation:
        if self.key.blind_spot:
            return CacheExplanation(False, [self.key.blind_spot])
        found = inputs.look_up(self.store, self.key.digest)
        if not found.digest and self._portable:
            moved = self._portable.look_up(self.store)
            found = moved if moved.digest or (moved.changes and not found.changes) else found
        reasons = [] if found.digest else found.changes or self._why_absent()
        return CacheExplanation(not reasons, reasons, found.inputs, found.note)

    def _why_absent(self) -> list[str]:
        changes = self.changes(self.key)
        if changes is None:
            return [f"no call of `{self.function.qualname}` is in the cache"]
        return changes or ["its entry expired, or was evicted or deleted"]

    def digest(self) -> bytes:
        return self.make_key().digest

    def forget(self) -> bool:
        self.begin(warns=False)
        was_moved = self._portable is not None and inputs.forget(self.store, self._portable.digest)
        return inputs.forget(self.store, self.key.digest) or was_moved


def _visible(stored: Any) -> Any:
    return stored.visible if type(stored) is Replay else stored
