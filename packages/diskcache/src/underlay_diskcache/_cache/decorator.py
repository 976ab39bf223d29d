"""The `memoize` decorator."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ParamSpec, TypedDict, TypeVar, Unpack, overload

from .._memoize.memoized import Decorator, Memoized, decorate
from .._memoize.options import Ignored
from .._runtime.units import Duration
from .cache import Cache
from .default import DefaultCache

if TYPE_CHECKING:
    from .._memoize.method_types import ClassMethod, Method, TakesCls, TakesSelf

P = ParamSpec("P")
R = TypeVar("R")


class _Given(TypedDict, total=False):
    cache: Cache | None
    ignore: Ignored | Iterable[Ignored]
    version: object
    ttl: Duration | None
    each: str | None
    batch_size: int | None
    progress: bool
    workers: int | None
    cache_if: Callable[[Any], object] | None
    code: bool
    inputs: bool


@overload
def memoize(fn: "TakesSelf[P, R]", **options: Unpack[_Given]) -> "Method[P, R]": ...
@overload
def memoize(fn: "TakesCls[P, R]", **options: Unpack[_Given]) -> "ClassMethod[P, R]": ...
@overload
def memoize(fn: Callable[P, R], **options: Unpack[_Given]) -> Memoized[P, R]: ...
@overload
def memoize(fn: None = None, **options: Unpack[_Given]) -> Decorator: ...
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
    globals and options that this code reads, and the versions of the libraries that it uses. A hit
    also checks the files and environment variables that the call used. Clocks, randomness and the
    network are not covered. Exceptions are not cached. A result that cannot be stored is returned,
    with one warning.

    Args:
        fn: A function or method: plain, `async`, or a generator of either kind.
        cache: Where results go; by default, the `default_cache()` at the time of each call.
        ignore: What does not affect the result: the names of arguments, globals and closure
            variables, or attribute paths in them such as `"model.step"`; files as `Path` objects,
            which may be globs; and environment variables as `"$NAME"`.
        version: Any value. Change it when something changes that the cache cannot see.
        ttl: How long a result lasts: seconds, a `timedelta`, or text such as `"12h"`.
        each: The parameter whose items are cached one by one. The function is called on the missing
            items only, and must return one row for each: a list, an array, a table, or a dict,
            tuple or dataclass of those. A row must not depend on the other items in its batch.
        batch_size: With `each`, the most items in one call. Each batch is stored as it finishes.
        progress: With `each`, draw a bar while batches are computed; in a log, a line now and then.
        workers: With `each`, how many batches run at once: in threads, or as tasks if it is async.
        cache_if: Is given each new result, and says whether to store it. With `each` it is given
            each row, and for a generator the list of its items.
        code: With `False`, the key is only the function's name, its arguments and `version`.
        inputs: With `False`, the files and variables that a call uses are not recorded.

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
    return decorate(**{**locals(), "cache": cache or DefaultCache()})
