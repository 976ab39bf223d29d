"""A call that has one entry, as against one with `each`: finding it, computing it, storing it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from .. import _inputs as inputs
from .._keys import Key
from .._runtime.errors import MISSING, StoreError
from .autograd import autograd_error
from .call import Call
from .claims import claimed_async
from .explain import CacheExplanation
from .manifest import encode, manifest_of


class WholeCall:
    """The steps of one call, which functions, coroutines and generators each take in their way."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self.key = call.key()
        self.seconds = 0.0
        if self.key.blind_spot:
            call.warn_blind(self.key.blind_spot)

    def load(self) -> Any:
        """Return the stored result, or `MISSING`."""
        return MISSING if self.key.blind_spot else inputs.load(self.call.store, self.key.digest)

    def hit(self, result: Any) -> Any:
        """Return a stored result as the call would."""
        with self.call.span("hit"):
            return result

    def miss(self) -> None:
        """Refuse to compute, if the mode requires a hit."""
        call = self.call
        if call.mode == "require":
            raise call.refuse(_explain(call, self.key))
        self.recording = inputs.Recording(call.options.policy, self.key, call.args, call.kwargs)
        self.key.let_go()

    @contextmanager
    def computing(self) -> Iterator[None]:
        """Surround the running of the function."""
        started = time.perf_counter()
        with self.call.span("compute"), self.recording:
            yield
        self.seconds += time.perf_counter() - started

    def may_store(self, result: Any) -> bool:
        """Tell whether a hit could stand for what the function did, and warn if it could not."""
        call, wanted = self.call, self.call.options.cache_if
        self.record = self.recording.finish(call.store)
        if (wanted and not wanted(result)) or not call.still_holds(self.key):
            return False
        refusal = self.record.refusal
        if error := StoreError(refusal) if refusal else autograd_error(result):
            call.warn_unstored(error)
        return error is None

    def save(self, result: Any) -> None:
        """Store the result, or warn that it cannot be."""
        try:
            digest = inputs.place(self.call.store, self.key.digest, self.record)
        except StoreError as error:
            return self.call.warn_unstored(error)
        return self.call.save([digest], [result], self.seconds, encode(manifest_of(self.key)))


async def run_async(call: Call) -> Any:
    """Return the stored result of a coroutine function, or compute and store it."""
    with call.span("lookup"):
        whole = WholeCall(call)
        result = await call.off_loop(whole.load)
    if result is not MISSING:
        return whole.hit(result)
    if whole.key.blind_spot:
        return await call.function.plain(*call.args, **call.kwargs)
    whole.miss()
    async with claimed_async(call.store, whole.key.digest):
        if (result := await call.off_loop(whole.load)) is not MISSING:
            return whole.hit(result)
        with call.span("miss"):
            with whole.computing():
                result = await call.function.plain(*call.args, **call.kwargs)
            if whole.may_store(result):
                await call.off_loop(whole.save, result)
            return result


def peek(call: Call) -> Any:
    """Return the stored result, or raise `KeyError`."""
    key = call.key()
    result = MISSING if key.blind_spot else inputs.load(call.store, key.digest)
    if result is MISSING:
        raise KeyError(f"`{call.function.qualname}` would {_explain(call, key)}")
    return result


def explain(call: Call) -> CacheExplanation:
    """Tell whether the call would hit, and why not."""
    return _explain(call, call.key())


def _explain(call: Call, key: Key) -> CacheExplanation:
    if key.blind_spot:
        return CacheExplanation(False, [key.blind_spot])
    found = inputs.look_up(call.store, key.digest)
    reasons = [] if found.digest else found.changes or call.explain_miss(key).reasons
    return CacheExplanation(not reasons, reasons, found.inputs, found.note)


def digest(call: Call) -> bytes:
    """Return the digest that names the call's entry."""
    return call.key().digest


def forget(call: Call) -> bool:
    """Delete the call's entry, and tell whether there was one."""
    return inputs.forget(call.store, call.key().digest)
