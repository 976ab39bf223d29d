"""A memoized function: its hits, and the methods that it has."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import (
    TYPE_CHECKING,
    Any,
    Generic,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    overload,
)

from .._entry._builders import Replay
from .._inputs import InputIndex, load, recent, resolve
from .._keys import Keyer, Transparent, name_of, walking
from .._libraries.registry import loaded
from .._runtime.errors import MISSING
from .._runtime.forks import forks_held_off, watch
from .._runtime.mode import Mode, mode
from .._tiers import management
from .._tiers.statistics import CacheEntry, FunctionStats, join_name
from . import generators, whole
from .call import Call, Function
from .claims import holding, wait_for
from .compiled import COMPILER, compiling, outside_graph
from .explain import CacheExplanation
from .options import HasStore, Options, check_options, kind_of
from .pickling import Portable

if TYPE_CHECKING:
    from concurrent.futures import Executor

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
        "_cache",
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

    def _set_up(self, fn: Callable[P, R], options: Options) -> None:
        functools.update_wrapper(self, fn, updated=())
        module, qualname = name_of(fn)
        vars(self).setdefault("__qualname__", qualname)
        vars(self).setdefault("__name__", qualname.rpartition(".")[2])
        self._cache, self._ignore, self._version = options.cache, options.ignore, options.version
        self._options, self._code, self._policy = options, options.code, options.policy.token
        self._ttl, self._scope = options.ttl, options.ignore.variables
        if module.partition(".")[0] == options.package:  # Installed or not, this is its own code.
            self._scope |= {walking(options.package)}
        self._keyer = Keyer(self, options.each)
        name = join_name(f"{module}.{qualname}", options.script)
        self._function = Function(self, name, qualname, self._keyer)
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
        if digest is not None and now != "check":
            profiling = _modules.get("underlay_profiling")
            if profiling is None or not _is_recording(profiling):
                store = self._cache._store
                found: Any = load(store, digest) if digest in recent else store.load(digest)
                if type(found) is InputIndex:
                    found = resolve(store, digest, found)
                if found is not MISSING and type(found) is not Replay:
                    return found  # type: ignore[no-any-return]
        call = self._call(args, kwargs, now)
        if call.is_traced():
            return self.__wrapped__(*args, **kwargs)
        if call.options.each:
            return self._handler().run(call)  # type: ignore[no-any-return]
        # The function is called from this frame, so that recursion can go as deep as it may.
        with call.span("lookup"):
            steps = whole.WholeCall(call).check_key()
            is_hit = steps.load()
        if is_hit:
            return steps.hit()  # type: ignore[no-any-return]
        if steps.key.blind_spot:
            return self.__wrapped__(*args, **kwargs)
        claim = call.store.lock(steps.key.digest)
        try:
            wait_for(claim, steps.key.digest)
            if steps.load():
                result: R = steps.hit()
            else:
                with holding(steps.key.digest), call.span("miss"):
                    steps.prepare()
                    with steps.computing():
                        result = self.__wrapped__(*args, **kwargs)
                    steps.save(steps.outcome(result))
            claim.release()
        finally:
            claim.release()  # Again, in case Ctrl-C came during the first.
        return result

    def _call(self, args: Any, kwargs: Any, now: Mode | None = None) -> Call:
        return Call(self._function, self._options, self._cache._store, args, kwargs, now or mode())

    def _handler(self) -> Any:
        """Return the module that knows this function's entries: one a call, or one an item."""
        if not self._options.each:
            return whole
        with forks_held_off():
            from . import each
        return each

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
        if not self._options.each:
            raise TypeError('stream() needs each=, as in memoize(each="texts", batch_size=64)')
        each, call = self._handler(), self._call(args, kwargs)
        is_async = isinstance(self, _MemoizedCoroutine)
        return each.stream_async(call) if is_async else each.stream(call)

    def peek(self, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        """Return the stored result of this call, or raise `KeyError`. The function does not run."""
        call = self._call(args, kwargs)
        if call.mode == "off":
            raise KeyError("caching is turned off")
        return self._handler().peek(call)

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> CacheExplanation:
        """Tell whether this call would hit and, if not, how it differs from the nearest that ran.

        The function does not run.
        """
        call = self._call(args, kwargs)
        if call.mode == "off":
            return CacheExplanation(False, ["caching is turned off"])
        return self._handler().explain(call)  # type: ignore[no-any-return]

    def key(self, /, *args: P.args, **kwargs: P.kwargs) -> str:
        """Return the key of this call, as 32 hex digits. With `each`, it covers all the items."""
        return bytes.hex(self._handler().digest(self._call(args, kwargs)))

    def forget(self, /, *args: P.args, **kwargs: P.kwargs) -> bool:
        """Delete the result of this call, or of each of its items. Tell whether there was any."""
        return bool(self._handler().forget(self._call(args, kwargs)))

    def clear(self) -> int:
        """Delete this function's results from the local cache, for all its versions; count them."""
        return management.clear(self._cache._store, self._function.name, exact=True)

    def entries(self) -> list[CacheEntry]:
        """Return this function's local entries, newest first. Each has `arguments` and `load()`."""
        return management.entries(self._cache._store, self._function.name, exact=True)

    def cache_info(self) -> FunctionStats:
        """Return this function's hits, misses, entries, size and time saved, in all processes."""
        return management.function_stats(self._cache._store, self._function.name)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        binds = hasattr(type(self.__wrapped__), "__get__")
        return _Bound(self, instance) if binds and instance is not None else self  # type: ignore[return-value]

    def __repr__(self) -> str:
        return f"<memoized function {'.'.join(name_of(self.__wrapped__))}>"


def _is_recording(profiling: Any) -> bool:
    try:
        return bool(profiling.is_recording())
    except AttributeError:  # It is still being imported.
        return False


class _MemoizedCoroutine(Memoized[..., Any]):
    """A memoized coroutine function, which waits for a lock without holding up its event loop."""

    __slots__ = ()

    async def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = self._call(args, kwargs)
        if call.mode == "off" or call.is_traced():
            return await self.__wrapped__(*args, **kwargs)
        return await self._handler().run_async(call)

    # With these, `inspect.iscoroutinefunction` takes this object for the function that it is.
    __code__ = __call__.__code__
    __defaults__ = __kwdefaults__ = None


class _MemoizedGenerator(Memoized[..., Any]):
    __slots__ = ()
    _relay: Any = staticmethod(generators.relay)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        live = self.__wrapped__(*args, **kwargs)  # This checks the arguments, and runs nothing.
        if COMPILER in _modules and compiling():  # Each step would be traced.
            return live
        call = self._call(args, kwargs)
        return live if call.mode == "off" else self._relay(call, live)

    __code__ = generators.relay.__code__
    __defaults__ = __kwdefaults__ = None


class _MemoizedAsyncGenerator(_MemoizedGenerator):
    __slots__ = ()
    _relay = staticmethod(generators.relay_async)
    __code__ = generators.relay_async.__code__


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
        return memoized(function, check_options(function, cache, **given))

    return decorator if fn is None else decorator(fn)


def memoized(fn: Any, options: Options) -> Memoized[..., Any]:
    """Wrap a function whose options have been checked."""
    watch()  # Now, as a fork that began before it is hooked cannot be held off.
    for on_reload in loaded("on_reload", "IPython"):
        on_reload(Memoized, _renew)
    wrapper = _KINDS[kind_of(fn)]()
    wrapper._set_up(fn, options)
    return wrapper


def _renew(old: Memoized[..., Any], new: Memoized[..., Any]) -> None:
    """Give `old` the options of `new`, once a reloader has given its function the new code."""
    plain = old.__wrapped__
    vars(old).clear()
    vars(old).update(vars(new))
    old.__class__ = type(new)
    old._set_up(plain, new._options)
