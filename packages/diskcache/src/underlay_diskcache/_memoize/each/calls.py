"""What can be asked of a function with `each`."""

from collections.abc import AsyncIterator, Iterator
from contextlib import nullcontext
from typing import Any

from ..._keys import digest as digest_tokens
from ..._runtime.errors import MISSING
from ..._tiers.local.catalog import split_digests
from ..call import Call
from ..explain import CacheExplanation
from . import legacy
from .items import Argument, Items
from .part import Part
from .schedule import Schedule, Stream
from .scope import Scope
from .workers import Tasks, Threads, Workers, run_now


def run(call: Call) -> Any:
    """Return a row for each item, computing those that are not stored."""
    return run_now(_run(call, Threads(call)))


async def run_async(call: Call) -> Any:
    """Do as `run` does, for a coroutine function."""
    return await _run(call, Tasks(call))


async def _run(call: Call, workers: Workers) -> Any:
    with call.span("lookup"):
        part = _part(call)
        is_cached = part.digests and not part.scope.blind_spot
        if is_cached:
            await workers.off_loop(part.look_up)
    if not is_cached:  # With no items, only the function knows the type of its empty result.
        if part.scope.blind_spot:
            call.warn_blind(part.scope.blind_spot)
        whole = part.items.call()
        result = call.function.plain(*whole.args, **whole.kwargs)
        return await result if isinstance(workers, Tasks) else result
    schedule = Schedule(call, workers)
    schedule.add(part)
    with call.span("miss", items=part.missing) if part.missing else nullcontext():
        try:
            result = await schedule.next_result()
        finally:
            await schedule.close()
    await schedule.tidy()
    return result


def stream(call: Call) -> Iterator[Any]:
    """Yield the result of each batch of items in turn."""

    def results(schedule: Stream) -> Iterator[Any]:
        try:
            while (result := run_now(schedule.next_result())) is not MISSING:
                yield result
        finally:
            run_now(schedule.close())
        run_now(schedule.tidy())

    return results(Stream(call, Threads(call), Argument(call)))


def stream_async(call: Call) -> AsyncIterator[Any]:
    """Do as `stream` does, for a coroutine function. The items may come asynchronously too."""

    async def results(schedule: Stream) -> AsyncIterator[Any]:
        try:
            while (result := await schedule.next_result()) is not MISSING:
                yield result
        finally:
            await schedule.close()
        await schedule.tidy()

    return results(Stream(call, Tasks(call), Argument(call, may_be_async=True)))


def peek(call: Call) -> Any:
    """Return the stored rows, or raise `KeyError` unless all are there."""
    part = _part(call)
    if not part.digests:
        raise KeyError(f"`{call.function.qualname}` stores nothing for no items")
    part.look_up()
    if part.missing:
        raise KeyError(f"`{call.function.qualname}` would {part.explain()}")
    return part.result()


def explain(call: Call) -> CacheExplanation:
    """Tell whether every item would hit, and why not."""
    part = _part(call, builds=False)
    part.look_up()
    return part.explain()


def digest(call: Call) -> bytes:
    """Return one digest for the whole call."""
    items, key = _items(call), call.key()
    return digest_tokens((key.digest, split_digests(items.digests(key))))


def forget(call: Call) -> bool:
    """Delete the items' rows, and tell whether there were any."""
    items, key = _items(call), call.key()
    digests = items.digests(key)
    existed = Scope(call, key).forget(digests)
    old = legacy.digests_of(items, key, range(len(items)), digests)
    return legacy.forget(call.store, old) or existed


def _items(call: Call) -> Items:
    argument = Argument(call)
    return Items(argument, argument.given)


def _part(call: Call, builds: bool = True) -> Part:
    items = _items(call)
    return Part(Scope(call, call.key()), items, builds)
