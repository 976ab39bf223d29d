"""A memoized function: its hits, and the methods that it has."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, Self, TypeVar, overload

from .._entry._builders import Replay
from .._inputs import load
from .._keys import Keyer, Transparent, name_of, walking
from .._libraries.registry import loaded
from .._runtime.errors import MISSING
from .._runtime.forks import forks_held_off, watch
from .._runtime.mode import Mode, mode
from .._tiers import management
from .._tiers.statistics import CacheEntry, FunctionStats, join_name
from .call import PROFILER, Function, is_profiled, run_now
from .claims import holding, wait_for
from .compiled import COMPILER, compiling, outside_graph
from .explain import CacheExplanation
from .generators import GeneratorCall
from .options import HasStore, Options, check_options, kind_of
from .pickling import Portable
from .whole import WholeCall

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .each.call import EachCall
    from .method_types import ClassMethod, Method, TakesCls, TakesSelf

P = ParamSpec("P")
R = TypeVar("R")

_modules = sys.modules


class Memoized(Portable, Transparent, Generic[P, R]):
    """What `memoize` returns: it is called as the function is, and has the methods below.

    Those that take arguments take the function's own. `__wrapped__` is the plain function.

    >>> @memoize(cache=Cache("squares"))
    ... def square(x):
    ...     return x * x
    >>> square(3), square.explain(3).hit
    (9, True)
    >>> square.explain(4).reasons
    ['argument `x` changed from 3 to 4']
    >>> square.forget(3), square.explain(3).hit
    (True, False)
    """

    # In slots, so that `functools.wraps` does not copy them to an outer decorator's function.
    __slots__ = (
        "__dict__",
        "_code",
        "_function",
        "_ignore",
        "_keyer",
        "_options",
        "_policy",
        "_scope",
        "_ttl",
        "_version",
    )
    __wrapped__: Callable[P, R]
    __name__: str
    __qualname__: str
    _call_type = WholeCall
    _is_async = False

    def _set_up(self, fn: Callable[P, R], options: Options) -> None:
        functools.update_wrapper(self, fn, updated=())
        module, qualname = name_of(fn)
        vars(self).setdefault("__qualname__", qualname)
        vars(self).setdefault("__name__", qualname.rpartition(".")[2])
        self._ignore, self._version = options.ignore, options.version
        self._options, self._code, self._policy = options, options.code, options.policy.token
        self._ttl, self._scope = options.ttl, options.ignore.variables
        if module.partition(".")[0] == options.package:  # Installed or not, this is its own code.
            self._scope |= {walking(options.package)}
        self._keyer = Keyer(self, options.each)
        name = join_name(f"{module}.{qualname}", options.script)
        self._function = Function(self, name, qualname, self._keyer, self._is_async)
        super()._set_up(fn, options)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if COMPILER in _modules and (how := compiling()):
            if how == "inline":
                return self.__wrapped__(*args, **kwargs)
            return outside_graph(functools.partial(self, *args, **kwargs))  # type: ignore[no-any-return]
        now = mode()
        if now == "off":
            return self.__wrapped__(*args, **kwargs)
        digest = self._keyer.shortcut(args, kwargs)
        result: Any = None
        if digest is not None and now != "check" and not (PROFILER in _modules and is_profiled()):
            result = load(self._options.cache._store, digest)
            if result is not MISSING and type(result) is not Replay:
                return result  # type: ignore[no-any-return]
        call = self._call(args, kwargs, now)
        if call.is_traced():
            return self.__wrapped__(*args, **kwargs)
        if not isinstance(call, WholeCall):
            return run_now(call.run())  # type: ignore[no-any-return]
        # The function is called from this frame, so that recursion can go as deep as it may.
        with call.span("lookup"):
            call.begin()
            # The look-up under the claim finds what the quick one cannot, but a lease is slow.
            is_hit = call.load(result is MISSING and now == "on" and not call.store.shared)
        if is_hit:
            return call.hit()  # type: ignore[no-any-return]
        if call.key.blind_spot:
            return self.__wrapped__(*args, **kwargs)
        claim = call.store.lock(call.key.digest)
        try:
            wait_for(claim, call.key.digest)
            if call.load():
                result = call.hit()
            else:
                with holding(call.key.digest), call.span("miss"):
                    call.prepare()
                    with call.running():
                        result = self.__wrapped__(*args, **kwargs)
                    call.save(call.outcome(result))
            claim.release()
        finally:
            claim.release()  # Again, in case Ctrl-C came during the first.
        return result  # type: ignore[no-any-return]

    def _call(self, args: Any, kwargs: Any, now: Mode | None = None) -> "WholeCall | EachCall":
        options = self._options
        kind = _each_call() if options.each else self._call_type
        return kind(self._function, options, options.cache._store, args, kwargs, now or mode())

    def with_options(
        self,
        *,
        workers: int | None = MISSING,
        executor: "Executor | None" = MISSING,
        batch_size: int | None = MISSING,
        progress: bool = MISSING,
        cache: HasStore = MISSING,
    ) -> Self:
        """Return this function with other options for how it runs. No key changes.

        `executor` is any `concurrent.futures.Executor`, and runs the batches of `each`. The others
        are as in `memoize`. An option that is not given stays as it is.
        """
        given = {
            "workers": workers,
            "executor": executor,
            "batch_size": batch_size,
            "progress": progress,
            "cache": cache,
        }
        changes: dict[str, Any] = {k: v for k, v in given.items() if v is not MISSING}
        variant = type(self)()
        variant._set_up(self.__wrapped__, replace(self._options, **changes))
        variant._function, variant._keyer = self._function, self._keyer
        return variant

    def stream(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        """With `each`, yield the results of `batch_size` items at a time, in order.

        The items may be any iterable, and are read only as far as needed, so memory stays bounded.
        For a coroutine function, use `async for`.
        """
        call = self._call(args, kwargs)
        if isinstance(call, WholeCall):
            raise TypeError('stream() needs each=, as in memoize(each="texts", batch_size=64)')
        return call.stream()

    def peek(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Return the stored result of this call, or raise `KeyError`. The function does not run."""
        call = self._call(args, kwargs)
        if call.mode == "off":
            raise KeyError("caching is turned off")
        return call.peek()

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> CacheExplanation:
        """Tell whether this call would hit and, if not, how it differs from the nearest that ran.

        The function does not run.
        """
        call = self._call(args, kwargs)
        if call.mode == "off":
            return CacheExplanation(False, ["caching is turned off"])
        return call.explain()

    def key(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Return the key of this call, as 32 hex digits. With `each`, it covers all the items."""
        return self._call(args, kwargs).digest().hex()

    def forget(self, /, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Delete the result of this call, or of each of its items. Tell whether there was any."""
        return self._call(args, kwargs).forget()

    def clear(self) -> int:
        """Delete this function's results from the local cache, for all its versions; count them."""
        return management.clear(self._options.cache._store, self._function.name, exact=True)

    def entries(self) -> list[CacheEntry]:
        """Return this function's local entries, newest first. Each has `arguments` and `load()`."""
        return management.entries(self._options.cache._store, self._function.name, exact=True)

    def cache_info(self) -> FunctionStats:
        """Return this function's hits, misses, entries, size and time saved, in all processes."""
        return management.function_stats(self._options.cache._store, self._function.name)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        binds = hasattr(type(self.__wrapped__), "__get__")
        return _Bound(self, instance) if binds and instance is not None else self  # type: ignore[return-value]

    def __repr__(self) -> str:
        return f"<memoized function {'.'.join(name_of(self.__wrapped__))}>"


@functools.cache
def _each_call() -> "type[EachCall]":
    with forks_held_off():
        from .each.call import EachCall  # It is slow to import.
    return EachCall


class _MemoizedCoroutine(Memoized[..., Any]):
    """A memoized coroutine function, which waits for a lock without holding up its event loop."""

    __slots__ = ()
    _is_async = True

    async def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = self._call(args, kwargs)
        if call.mode == "off" or call.is_traced():
            return await self.__wrapped__(*args, **kwargs)
        return await call.run()

    # With these, `inspect.iscoroutinefunction` takes this object for the function that it is.
    __code__ = __call__.__code__
    __defaults__ = __kwdefaults__ = None


class _MemoizedGenerator(Memoized[..., Any]):
    __slots__ = ()
    _call_type = GeneratorCall

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        live = self.__wrapped__(*args, **kwargs)  # This checks the arguments, and runs nothing.
        if COMPILER in _modules and compiling():  # Each step would be traced.
            return live
        call: Any = self._call(args, kwargs)
        if call.mode == "off":
            return live
        return call.relay_async(live) if self._is_async else call.relay(live)

    __code__ = GeneratorCall.relay.__code__
    __defaults__ = __kwdefaults__ = None


class _MemoizedAsyncGenerator(_MemoizedGenerator):
    __slots__ = ()
    _is_async = True
    __code__ = GeneratorCall.relay_async.__code__


_KINDS: dict[str, type[Memoized[..., Any]]] = {
    "function": Memoized,
    "coroutine": _MemoizedCoroutine,
    "generator": _MemoizedGenerator,
    "async generator": _MemoizedAsyncGenerator,
}


class _Bound(functools.partial[Any]):
    """A memoized method of one instance, which `explain` and its like pass on too."""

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
        if name == "with_options":
            return lambda **options: _Bound(found(**options), *self.args)
        takes_arguments = name in ("explain", "key", "forget", "peek", "stream")
        return functools.partial(found, *self.args) if takes_arguments else found

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Bound) and hash(self) == hash(other)

    def __hash__(self) -> int:
        return hash((id(self.func), id(self.args[0])))

    def __reduce__(self) -> tuple[Any, ...]:
        return _Bound, (self.func, *self.args)


class Decorator(Protocol):
    """What `memoize` returns when it is given options and no function."""

    @overload
    def __call__(self, fn: "TakesSelf[P, R]", /) -> "Method[P, R]": ...
    @overload
    def __call__(self, fn: "TakesCls[P, R]", /) -> "ClassMethod[P, R]": ...
    @overload
    def __call__(self, fn: Callable[P, R], /) -> Memoized[P, R]: ...


def decorate(fn: Any, cache: HasStore, **given: Any) -> Any:
    """Memoize `fn` with the options given; with no `fn`, return the decorator that will."""

    def decorator(function: Any) -> Memoized[..., Any]:
        options = check_options(function, cache, **given)
        watch()  # Now, as a fork that began before it is hooked cannot be held off.
        for on_reload in loaded("on_reload", "IPython"):
            on_reload(Memoized, _renew)
        wrapper = _KINDS[kind_of(function)]()
        wrapper._set_up(function, options)
        return wrapper

    return decorator if fn is None else decorator(fn)


def _renew(old: Memoized[..., Any], new: Memoized[..., Any]) -> None:
    """Give `old` the options of `new`, once a reloader has given its function the new code."""
    plain = old.__wrapped__
    vars(old).clear()
    vars(old).update(vars(new))
    old.__class__ = type(new)
    old._set_up(plain, new._options)
