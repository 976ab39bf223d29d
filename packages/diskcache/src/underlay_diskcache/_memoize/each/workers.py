"""Where batches run: in the caller's thread, in threads, in tasks, or in an executor's workers."""

import contextvars
import copyreg
import functools
import os
import pickle
import sys
import time
from collections.abc import Callable, Collection, Coroutine
from concurrent import futures
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ..._inputs import NO_INPUTS, Record
from ..._keys import Key, look_up
from ..._libraries.registry import loaded
from ..._runtime.warnings import delegated
from ..._tiers.store import Store
from ..call import Call, run_now
from ..manifest import Manifest, differences, manifest_of
from .rows import failures

T = TypeVar("T")
Modes = Callable[[], AbstractContextManager[object]]

_EXECUTOR_WIDTH = 32  # batches in flight, for an executor that does not tell its size


class Workers:
    """Runs up to `width` batches at a time. With a `width` of 0 they run in the caller."""

    def __init__(self, call: Call) -> None:
        self._is_async, self._executor = call.function.is_async, call.options.executor
        self.width = call.options.workers or 0
        if self._executor is not None and not self.width:
            self.width = getattr(self._executor, "_max_workers", None) or _EXECUTOR_WIDTH
        self._pool: futures.ThreadPoolExecutor | None = None

    def launch(self, work: Coroutine[Any, Any, T]) -> Any:
        """Start `work` beside the caller, and return its future."""
        if self._executor and isinstance(self._executor, futures.ProcessPoolExecutor):
            # It forks at its first task, and must not while our threads are at work.
            self._executor.submit(int)
            self._executor = None
        if self._is_async:
            import asyncio

            return asyncio.create_task(work, context=delegated())
        self._pool = self._pool or futures.ThreadPoolExecutor(self.width, "underlay-each")
        return self._pool.submit(delegated().run, _run_in, _modes(), work)

    async def wait(self, flying: Collection[Any], seconds: float | None) -> None:
        """Wait until one of the futures is done, or for `seconds`."""
        if self._is_async:
            await _wait_for_tasks(flying, seconds)
        elif flying:
            futures.wait(flying, seconds, futures.FIRST_COMPLETED)
        else:
            time.sleep(seconds or 0)

    def close(self) -> None:
        """Let go of threads, once nothing is in flight."""
        if self._pool:
            self._pool.shutdown()


async def _wait_for_tasks(tasks: Collection[Any], seconds: float | None) -> None:
    import asyncio

    try:
        if tasks:
            await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        else:
            await asyncio.sleep(seconds or 0)
    except asyncio.CancelledError:
        for task in tasks:
            task.cancel()
        raise


@dataclass
class Outcome:
    """What running a batch gave."""

    result: Any
    seconds: float
    record: Record
    refusal: str | None  # Why it must not be stored.
    is_elsewhere: bool = False  # It ran in another process, which checked its own key,
    other_key: Manifest | None = None  # and found this one in place of the caller's.


async def compute(call: Call, key: Key | None) -> Outcome:
    """Run the function on a batch, in the call's executor if it has one."""
    if call.options.executor is None:
        return await _compute(call, key, call.store)
    future = call.options.executor.submit(_Task(call, key))
    if call.function.is_async:
        import asyncio

        await asyncio.wrap_future(future)
    outcome = future.result()
    if outcome.is_elsewhere:
        outcome.record.pass_up()
    if key and outcome.other_key is not None:
        changes = "; ".join(differences(outcome.other_key, manifest_of(key)))
        outcome.refusal = (
            f"the executor's worker runs it with other code or values than the caller has "
            f"({changes}), and so may give another result. Set those up in the workers too, or "
            "pass them as arguments"
        )
    return outcome


async def _compute(call: Call, key: Key | None, store: Store | None) -> Outcome:
    if key:
        call.record(key)
    with call.running():
        result = await call.invoke()
    record = call.recording.finish(store, result) if call.recording else NO_INPUTS
    return Outcome(result, call.seconds, record, record.refusal)


def _modes() -> Modes:
    """Return what sets up, in another thread, the modes that libraries keep for each thread."""
    return next((capture() for capture in loaded("thread_modes", "torch")), None) or nullcontext


def _run_in(modes: Modes, coroutine: Coroutine[Any, Any, T], is_async: bool = False) -> T:
    with modes():
        if not is_async:
            return run_now(coroutine)
        import asyncio

        return asyncio.run(coroutine)


class _Task:
    """A batch for an executor. In this process it runs in the caller's context, and it pickles as
    a call of `_compute_elsewhere`.
    """

    def __init__(self, call: Call, key: Key | None) -> None:
        self._call, self._key = call, key
        self._context, self._modes = contextvars.copy_context(), _modes()
        # Dask would take a task that is equal to an earlier one for that one.
        self._nonce = os.urandom(8)

    def __call__(self) -> Outcome:
        call = replace(self._call)  # An executor may run it again.
        coroutine = _compute(call, self._key, call.store)
        return self._context.copy().run(_run_in, self._modes, coroutine, call.function.is_async)

    def __reduce__(self) -> tuple[Any, ...]:
        call, config = self._call, sys.modules.get("underlay_config")
        patches = self._context.copy().run(config.snapshot) if config else nullcontext()
        memoized, digest = _portable(call.function.memoized), self._key and self._key.digest
        batch = memoized, call.args, call.kwargs, digest, patches, self._modes, self._nonce
        return functools.partial, (_compute_elsewhere, *batch)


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
    _nonce: bytes,
) -> Outcome:
    """Run a batch in a worker, whose code and globals need not be the caller's."""

    async def run(call: Call) -> Outcome:
        key = call.make_key() if digest else None
        outcome = replace(await _compute(call, key, None), is_elsewhere=True)
        if key and key.digest != digest:
            outcome.other_key = manifest_of(key)
        elif key and not call.still_holds(key):
            outcome.refusal = (
                "it changed its own key in the executor's worker, whose warning says how"
            )
        return outcome

    try:
        with patches:
            outcome = _run_in(modes, run(memoized._call(args, kwargs)), memoized._is_async)
    except Exception as error:
        _make_picklable(error)
        raise
    with suppress(Exception):  # If these are no rows, the caller says so.
        for _, failure in failures(outcome.result):
            _make_picklable(failure)
    return outcome


def _make_picklable(error: BaseException) -> None:
    """If it does not survive pickling, have this process pickle its class another way.

    Pickle rebuilds an exception by calling its class with its `args`, which fails for many, such as
    openai's. In a process pool that breaks the pool, and loses every batch in flight.
    """
    if not _survives(error):
        copyreg.pickle(type(error), _reduce)


def _survives(value: object) -> bool:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return False
    return True


def _reduce(error: BaseException) -> Any:
    args = tuple(each if _survives(each) else repr(each) for each in error.args)
    state = {name: each if _survives(each) else None for name, each in vars(error).items()}
    return _rebuild, (type(error), args), state


def _rebuild(cls: type[BaseException], args: tuple[Any, ...]) -> BaseException:
    error = cls.__new__(cls)
    error.args = args
    return error
