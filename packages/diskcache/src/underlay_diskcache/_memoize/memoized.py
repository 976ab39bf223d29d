"""A memoized function: its hits, and the methods that it has."""

import functools
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from types import FunctionType
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, overload

from .._keys import Keyer, Transparent, name_of, unwrapped, walking
from .._runtime.errors import MISSING
from .._tiers import management
from .._tiers.statistics import FunctionStats
from .each import Items, run_each
from .explain import CacheExplanation
from .job import Job, Steps, Subject, run_whole
from .mode import mode
from .options import HasStore, Options, check_options
from .pickling import Portable

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
S = TypeVar("S")

_modules = sys.modules
_claimed: ContextVar[frozenset[bytes]] = ContextVar("underlay_claimed", default=frozenset())


class Memoized(Portable, Transparent, Generic[P, R]):
    """What `memoize` returns: it is called as the function is, and has the methods below.

    Those that take arguments take the function's own. `__wrapped__` is the plain function.

    >>> @memoize(cache=Cache("squares"))
    ... def square(x):
    ...     return x * x
    >>> square(3), square.explain(3).hit
    (9, True)
    >>> square.explain(4).reasons
    ['argument `x` changed']
    >>> square.forget(3), square.explain(3).hit
    (True, False)
    """

    # In slots, so that `functools.wraps` does not copy them to an outer decorator's function.
    __slots__ = (
        "__dict__",
        "_cache",
        "_ignore",
        "_keyer",
        "_scope",
        "_subject",
        "_ttl",
        "_version",
    )
    __wrapped__: Callable[P, R]
    __name__: str
    __qualname__: str

    def _set_up(self, fn: Callable[P, R], options: Options) -> None:
        functools.update_wrapper(self, fn, updated=())
        module, qualname = name_of(fn)
        vars(self).setdefault("__qualname__", qualname)
        vars(self).setdefault("__name__", qualname.rpartition(".")[2])
        self._cache, self._ignore, self._version = options.cache, options.ignore, options.version
        self._ttl, self._scope = options.ttl, options.ignore.variables
        if module.partition(".")[0] == options.package:  # Installed or not, this is its own code.
            self._scope |= {walking(options.package)}
        self._keyer = Keyer(self, options.each)
        self._subject = Subject(f"{module}.{qualname}", qualname, options, self._keyer)
        super()._set_up(fn, options)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        now = mode()
        if now == "off":
            return self.__wrapped__(*args, **kwargs)
        digest = self._keyer.shortcut(args, kwargs)
        if digest is not None:
            profiling = _modules.get("underlay_profiling")
            if profiling is None or not _is_recording(profiling):
                found: R = self._cache._store.load(digest)
                if found is not MISSING:
                    return found
        # The function is called from this frame, so that recursion can go as deep as it may.
        steps, reply = self._steps(args, kwargs, now), None
        try:
            while True:
                try:
                    request = steps.send(reply)
                except StopIteration as finished:
                    return finished.value  # type: ignore[no-any-return]
                if isinstance(request, tuple):
                    reply = self.__wrapped__(*request[0], **request[1])
                else:
                    request.claim.__enter__()
                    reply = None
        finally:
            steps.close()

    def _steps(self, args: Any, kwargs: Any, now: str) -> Steps:
        job = self._job(args, kwargs, now)
        return run_each(job) if self._subject.options.each else run_whole(job)

    def _job(self, args: Any, kwargs: Any, now: str = "on") -> Job:
        return Job(self._subject, self._cache._store, args, kwargs, now == "require")

    def _digests(self, job: Job) -> list[bytes]:
        return Items(job).digests if self._subject.options.each else [job.key().digest]

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> CacheExplanation:
        """Tell whether this call would hit and, if not, how it differs from the nearest that ran.

        The function does not run.
        """
        job = self._job(args, kwargs)
        if mode() == "off":
            return CacheExplanation(False, ["caching is turned off"])
        if self._subject.options.each:
            items = Items(job)
            absent = [each for each in set(items.digests) if not job.store.contains(each)]
            return items.explain(absent)
        key = job.key()
        if key.blind_spot is None and job.store.contains(key.digest):
            return CacheExplanation(True, [])
        return job.explain_miss(key)

    def key(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Return the key of this call, as 32 hex digits. With `each`, it covers all the items."""
        job = self._job(args, kwargs)
        return (Items(job).digest() if self._subject.options.each else job.key().digest).hex()

    def forget(self, /, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Delete the result of this call, or of each of its items. Tell whether there was any."""
        job = self._job(args, kwargs)
        return sum(map(job.store.delete, set(self._digests(job)))) > 0

    def clear(self) -> int:
        """Delete this function's results from the local cache, for all its versions; count them."""
        return management.clear(self._cache._store, self._subject.name, exact=True)

    def cache_info(self) -> FunctionStats:
        """Return this function's hits, misses, entries, size and time saved, in all processes."""
        return management.function_stats(self._cache._store, self._subject.name)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: "Memoized[Concatenate[S, Q], R]", instance: S, owner: type | None = None
    ) -> "Memoized[Q, R]": ...
    @overload
    def __get__(self, instance: object, owner: type | None = None) -> Self: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = hasattr(type(self.__wrapped__), "__get__")
        return _Bound(self, instance) if binds and instance is not None else self

    def __repr__(self) -> str:
        return f"<memoized function {self._subject.name}>"


def _is_recording(profiling: Any) -> bool:
    try:
        return bool(profiling.is_recording())
    except AttributeError:  # It is still being imported.
        return False


class _MemoizedCoroutine(Memoized[..., Any]):
    """A memoized coroutine function, which waits for a lock without holding up its event loop."""

    __slots__ = ()

    async def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        import asyncio

        now = mode()
        if now == "off":
            return await self.__wrapped__(*args, **kwargs)
        steps, reply = self._steps(args, kwargs, now), None
        outer = _claimed.get()
        try:
            while True:
                try:
                    request = steps.send(reply)
                except StopIteration as finished:
                    return finished.value
                if isinstance(request, tuple):
                    reply = await self.__wrapped__(*request[0], **request[1])
                    continue
                reply = None
                while request.digest not in outer and not request.claim.poll():
                    await asyncio.sleep(request.claim.pause())
                _claimed.set(outer | {request.digest})
        finally:
            steps.close()
            _claimed.set(outer)

    # With these, `inspect.iscoroutinefunction` takes this object for the function that it is.
    __code__ = __call__.__code__
    __defaults__ = __kwdefaults__ = None


class _Bound(functools.partial[Any]):
    """A memoized method of one instance, which `explain`, `key` and `forget` pass on too."""

    def __getattr__(self, name: str) -> Any:
        if name == "__self__":
            return self.args[0]
        if name == "__func__":
            return self.func
        if name == "__signature__":
            return inspect.signature(functools.partial(self.func, *self.args))
        found = getattr(self.func, name)
        if name == "__wrapped__":
            return found.__get__(*self.args)
        return (
            functools.partial(found, *self.args) if name in ("explain", "key", "forget") else found
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Bound) and hash(self) == hash(other)

    def __hash__(self) -> int:
        return hash((id(self.func), id(self.args[0])))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Bound, (self.func, *self.args)


class Decorator(Protocol):
    """What `memoize` returns when it is given options and no function."""

    def __call__(self, fn: Callable[P, R], /) -> Memoized[P, R]: ...


def decorate(fn: Any, cache: HasStore, **given: Any) -> Any:
    """Memoize `fn` with the options given; with no `fn`, return the decorator that will."""

    def decorator(function: Any) -> Memoized[..., Any]:
        return memoized(function, check_options(function, cache, **given))

    return decorator if fn is None else decorator(fn)


def memoized(fn: Any, options: Options) -> Memoized[..., Any]:
    """Wrap a function whose options have been checked."""
    inner = unwrapped(fn)
    calls = (inner, None if isinstance(inner, FunctionType) else type(inner).__call__)
    is_coroutine = any(map(inspect.iscoroutinefunction, calls))
    wrapper: Memoized[..., Any] = _MemoizedCoroutine() if is_coroutine else Memoized()
    wrapper._set_up(fn, options)
    return wrapper
