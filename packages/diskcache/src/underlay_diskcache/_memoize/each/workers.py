"""Where batches run: in the caller's thread, in threads, in tasks, or in an executor's workers.

The schedule is written once, as coroutines. For a plain function nothing in them ever suspends:
`Threads` blocks where `Tasks` awaits, and `run_now` runs them with no event loop.
"""

import contextvars
import functools
import os
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Coroutine
from concurrent import futures
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ..._inputs import NO_INPUTS, Record, Recording
from ..._keys import Key, look_up
from ..._libraries.registry import loaded
from ..._runtime.warnings import delegated
from ..._tiers.store import Store
from ..call import Call
from ..explain import differences
from ..manifest import Manifest, manifest_of
from .exceptions import make_picklable
from .rows import failures

T = TypeVar("T")
Modes = list[Callable[[], AbstractContextManager[object]]]

_EXECUTOR_WIDTH = 32  # batches in flight, for an executor that does not tell its size


@dataclass(frozen=True)
class Outcome:
    """What running a batch gave."""

    result: Any
    seconds: float
    record: Record
    elsewhere: bool = False  # It ran in another process, which checked its own key,
    key_held: bool = True  # and found that it stood for what the function did;
    other_key: Manifest | None = None  # or found this key in place of the caller's.

    def doubt(self, key: Key) -> str | None:
        """Say why a result from another process cannot be stored under `key`."""
        if self.other_key is not None:
            changes = "; ".join(differences(self.other_key, manifest_of(key)))
            return (
                f"the executor's worker runs it with other code or values than the caller has "
                f"({changes}), and so may give another result. Set those up in the workers too, "
                "or pass them as arguments"
            )
        if not self.key_held:
            return "it changed its own key in the executor's worker, whose warning says how"
        return None


def run_now(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as finished:
        return finished.value  # type: ignore[no-any-return]
    raise RuntimeError("a plain function's batch tried to await")


async def _compute(call: Call, key: Key | None, store: Store | None, is_async: bool) -> Outcome:
    recording = key and Recording(call.options.policy, key, call.args, call.kwargs)
    started = time.perf_counter()
    with call.running(), recording or nullcontext():
        result = call.function.plain(*call.args, **call.kwargs)
        if is_async:
            result = await result
    seconds = time.perf_counter() - started
    return Outcome(result, seconds, recording.finish(store, result) if recording else NO_INPUTS)


def _modes() -> Modes:
    """Return what sets up, in another thread, the modes that libraries keep for each thread."""
    return [modes for capture in loaded("thread_modes", "torch") if (modes := capture())]


def _run_in(modes: Modes, coroutine: Coroutine[Any, Any, T], is_async: bool = False) -> T:
    with ExitStack() as stack:
        for mode in modes:
            stack.enter_context(mode())
        if not is_async:
            return run_now(coroutine)
        import asyncio

        return asyncio.run(coroutine)


class _Task:
    """A batch for an executor. In this process it runs in the caller's context, and it pickles as
    a call of `_compute_elsewhere`.
    """

    def __init__(self, call: Call, key: Key | None, is_async: bool) -> None:
        self._call, self._key, self._is_async = call, key, is_async
        self._context, self._modes = contextvars.copy_context(), _modes()
        # Dask would take a task that is equal to an earlier one for that one.
        self._nonce = os.urandom(8)

    def __call__(self) -> Outcome:
        coroutine = _compute(self._call, self._key, self._call.store, self._is_async)
        return self._context.copy().run(_run_in, self._modes, coroutine, self._is_async)

    def __reduce__(self) -> tuple[Any, ...]:
        call, config = self._call, sys.modules.get("underlay_config")
        patches = self._context.copy().run(config.snapshot) if config else nullcontext()
        batch = (
            _portable(call.function.memoized),
            call.args,
            call.kwargs,
            self._key and self._key.digest,
        )
        surroundings = patches, self._modes, self._is_async, self._nonce
        return functools.partial, (_compute_elsewhere, *batch, *surroundings)


def _portable(memoized: Any) -> Any:
    """One that is pickled with its options goes without `cache_if`, which is mostly a lambda."""
    options = memoized._options
    if options.cache_if is None or look_up(memoized.__module__, memoized.__qualname__) is memoized:
        return memoized
    bare = type(memoized)()
    bare._set_up(memoized.__wrapped__, replace(options, cache_if=None))
    return bare


def _compute_elsewhere(
    memoized: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    digest: bytes | None,
    patches: AbstractContextManager[object],
    modes: Modes,
    is_async: bool,
    _nonce: bytes,
) -> Outcome:
    """Run a batch in a worker, whose code and globals need not be the caller's."""

    async def compute() -> Outcome:
        call = memoized._call(args, kwargs)
        key = call.key() if digest else None
        outcome = replace(await _compute(call, key, None, is_async), elsewhere=True)
        if key is None:
            return outcome
        if key.digest != digest:
            return replace(outcome, other_key=manifest_of(key))
        return replace(outcome, key_held=call.still_holds(key))

    try:
        with patches:
            outcome = _run_in(modes, compute(), is_async)
    except Exception as error:
        make_picklable(error)
        raise
    with suppress(Exception):  # If these are no rows, the caller says so.
        for _, failure in failures(outcome.result):
            make_picklable(failure)
    return outcome


class Workers(ABC):
    """Runs up to `width` batches at a time. With a `width` of 0 they run in the caller."""

    is_async = False

    def __init__(self, call: Call) -> None:
        self._call, self._executor = call, call.options.executor
        self.width = call.options.workers or 0
        if self._executor is not None and not self.width:
            self.width = getattr(self._executor, "_max_workers", None) or _EXECUTOR_WIDTH
        self._pool: ThreadPoolExecutor | None = None
        self._started = False

    async def compute(self, call: Call, key: Key | None) -> Outcome:
        """Run the function on a batch."""
        if self._executor is None:
            return await _compute(call, key, call.store, self.is_async)
        outcome = await self._result(self._executor.submit(_Task(call, key, self.is_async)))
        if outcome.elsewhere:
            outcome.record.pass_up()
        return outcome

    def launch(self, work: Coroutine[Any, Any, T]) -> Any:
        """Start `work` beside the caller, and return its future."""
        if (
            not self._started
            and self._executor
            and isinstance(self._executor, futures.ProcessPoolExecutor)
        ):
            # It forks at its first task, and must not while our threads are at work.
            self._executor.submit(int)
        self._started = True
        return self._launch(work)

    @abstractmethod
    def _launch(self, work: Coroutine[Any, Any, T]) -> Any: ...

    @abstractmethod
    async def _result(self, future: "futures.Future[T]") -> T: ...

    @abstractmethod
    async def off_loop(self, work: Callable[..., T], *args: Any) -> T:
        """Do something that may wait for a shared tier."""

    @abstractmethod
    async def wait(self, flying: Collection[Any], seconds: float | None) -> None:
        """Wait until one of the futures is done, or for `seconds`."""

    def close(self) -> None:
        """Let go of threads, once nothing is in flight."""
        if self._pool:
            self._pool.shutdown()


class Threads(Workers):
    """For a plain function."""

    def _launch(self, work: Coroutine[Any, Any, T]) -> "futures.Future[T]":
        self._pool = self._pool or ThreadPoolExecutor(self.width, "underlay-each")
        return self._pool.submit(delegated().run, _run_in, _modes(), work)

    async def _result(self, future: "futures.Future[T]") -> T:
        return future.result()

    async def off_loop(self, work: Callable[..., T], *args: Any) -> T:
        return work(*args)

    async def wait(self, flying: Collection[Any], seconds: float | None) -> None:
        if flying:
            futures.wait(flying, seconds, futures.FIRST_COMPLETED)
        else:
            time.sleep(seconds or 0)


class Tasks(Workers):
    """For a coroutine function."""

    is_async = True

    def _launch(self, work: Coroutine[Any, Any, T]) -> Any:
        import asyncio

        return asyncio.create_task(work, context=delegated())

    async def _result(self, future: "futures.Future[T]") -> T:
        import asyncio

        return await asyncio.wrap_future(future)

    async def off_loop(self, work: Callable[..., T], *args: Any) -> T:
        import asyncio

        if not self._call.store.shared:
            return work(*args)
        thread = asyncio.ensure_future(self._call.off_loop(work, *args))
        try:
            return await asyncio.shield(thread)
        except asyncio.CancelledError:  # It goes on all the same, and must not outlast its claim.
            await asyncio.wait([thread])
            raise

    async def wait(self, flying: Collection[Any], seconds: float | None) -> None:
        import asyncio

        if not flying:
            return await asyncio.sleep(seconds or 0)
        try:
            await asyncio.wait(flying, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            for task in flying:
                task.cancel()
            raise
        return None
