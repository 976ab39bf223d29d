"""The `memoize` decorator."""

from collections.abc import Callable, Iterable
from typing import Any, ParamSpec, TypeVar, overload

from .._memoize.memoized import Decorator, Memoized, decorate
from .._memoize.options import Ignored
from .._runtime.units import Duration
from .cache import Cache
from .default import DefaultCache

P = ParamSpec("P")
R = TypeVar("R")


@overload
def memoize(
    fn: Callable[P, R],
    *,
    cache: Cache | None = ...,
    ignore: Ignored | Iterable[Ignored] = ...,
    version: object = ...,
    ttl: Duration | None = ...,
    each: str | None = ...,
    batch_size: int | None = ...,
    progress: bool = ...,
    workers: int | None = ...,
    cache_if: Callable[[Any], object] | None = ...,
    code: bool = ...,
    inputs: bool = ...,
) -> Memoized[P, R]: ...
@overload
def memoize(
    fn: None = None,
    *,
    cache: Cache | None = ...,
    ignore: Ignored | Iterable[Ignored] = ...,
    version: object = ...,
    ttl: Duration | None = ...,
    each: str | None = ...,
    batch_size: int | None = ...,
    progress: bool = ...,
    workers: int | None = ...,
    cache_if: Callable[[Any], object] | None = ...,
    code: bool = ...,
    inputs: bool = ...,
) -> Decorator: ...
def memoize(
    fn: Any = None,
    *,
    cache: Cache | None = None,
    ignore: Ignored | Iterable[Ignored] = (),
    version: object = None,
    ttl: Duration | None = None,
    each: str | None = None,
    batch_size: int | None = None,
    progress: bool = False,
    workers: int | None = None,
    cache_if: Callable[[Any], object] | None = None,
    code: bool = True,
    inputs: bool = True,
) -> Any:
    """Keep a function's results on disk, and recompute only when a result could have changed.

    The key covers the arguments, the function's code and all of your code that it reaches, the
    globals and options that this code reads, and the versions of the libraries that it uses. It
    does not cover files opened by name, the environment, clocks, randomness or the network.
    Exceptions are not cached. A result that cannot be stored is returned, with one warning.

    Args:
        fn: A function, method or coroutine function.
        cache: Where results go; by default, the `default_cache()` at the time of each call.
        ignore: Arguments, globals and closure variables that do not affect the result, or
            attribute paths in them, such as `"model.step"`.
        version: Any value. Change it when something changes that no key can see.
        ttl: How long a result lasts: seconds, a `timedelta`, or text such as `"12h"`.
        each: The parameter whose items are cached one by one. The function is called on the missing
            items only, and must return a list, array or tensor with one row for each. A row must
            not depend on the other items in its batch.
        batch_size: With `each`, the most items in one call. Each batch is stored as it finishes.
        progress: With `each`, draw a bar while batches are computed; in a log, a line now and then.

    >>> @memoize(each="words", cache=Cache("lengths"))
    ... def lengths(words):
    ...     print("computing", words)
    ...     return [len(word) for word in words]
    >>> lengths(["a", "bb"])
    computing ['a', 'bb']
    [1, 2]
    >>> lengths(["bb", "ccc", "a"])
    computing ['ccc']
    [2, 3, 1]
    """
    if cache is not None and not isinstance(cache, Cache):
        raise TypeError(f"cache= takes a Cache, not {cache!r}; for a folder, pass Cache(folder)")
    return decorate(
        fn,
        DefaultCache() if cache is None else cache,
        ignore=ignore,
        version=version,
        ttl=ttl,
        each=each,
        batch_size=batch_size,
        progress=progress,
        workers=workers,
        cache_if=cache_if,
        code=code,
        inputs=inputs,
    )
