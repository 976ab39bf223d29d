"""`Cache`: the public face of storage."""

import os
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, Self, TypeVar, overload

from .._runtime.errors import MISSING
from .._runtime.forks import forks_held_off
from .._runtime.mode import mode
from .._runtime.units import Duration, Size, parse_duration, parse_size
from .._tiers import management
from .._tiers.local import inventory, maintenance
from .._tiers.opening import open_store
from .._tiers.statistics import CacheEntry, CacheStats
from .plain_keys import key_digest

if TYPE_CHECKING:
    from .._memoize.memoized import Decorator, Memoized
    from .._memoize.method_types import ClassMethod, Method, TakesCls, TakesSelf

P = ParamSpec("P")
R = TypeVar("R")


class Cache:
    """Values on disk, shared safely by threads and processes, with tensors as memory maps.

    Nothing is created until the first write. A cache pickles as its settings.

    Args:
        directory: The folder; by default `UNDERLAY_CACHE_DIR`, or the platform's cache folder.
        size_limit: Bytes, or text such as `"500MB"`. The least recently used entries make room.
        readonly: Never change anything: `set` raises, and `memoize` computes without storing.
        verify: Check every byte of a large entry on each hit, which means reading all of it.
        remote: A tier shared between machines: a folder, or a `file://`, `s3://` or `redis://` URL.
        remote_readonly: Read the remote, and never write to it.

    >>> cache = Cache("example", size_limit="500MB")
    >>> cache.set(("scores", 3), {"f1": 0.91}, ttl="12h")
    >>> cache["scores", 3]
    {'f1': 0.91}
    >>> "other" in cache, len(cache)
    (False, 1)
    """

    __iter__ = None  # Keys are not kept. Without this, Python would try cache[0], cache[1]...

    def __init__(
        self,
        directory: str | os.PathLike[str] | None = None,
        size_limit: Size = "10GB",
        readonly: bool = False,
        verify: bool = False,
        remote: str | os.PathLike[str] | None = None,
        remote_readonly: bool = False,
    ) -> None:
        # The usual folder is pickled as "the usual folder", which differs from host to host.
        self._named_directory = directory is not None
        with forks_held_off():
            self._store = open_store(
                _folder(directory),
                parse_size(size_limit, "size_limit"),
                readonly=bool(readonly),
                verify=bool(verify),
                remote=remote,
                remote_readonly=bool(remote_readonly),
            )

    @property
    def directory(self) -> Path:
        """The cache's folder, as an absolute path."""
        return self._store.directory

    @property
    def size_limit(self) -> int:
        """The most bytes that the entries may take."""
        return self._store.local.size_limit

    @property
    def readonly(self) -> bool:
        """Whether the cache was opened never to be changed."""
        return self._store.readonly

    def get(self, key: object, default: Any = None) -> Any:
        """The value stored under `key`, or `default` if it is absent, expired or damaged."""
        if mode() == "off":
            return default
        value = self._store.load(key_digest(key), "")
        return default if value is MISSING else value

    def set(self, key: object, value: object, ttl: Duration | None = None) -> None:
        """Store `value` under `key`, to expire after `ttl` (seconds, or text such as `"12h"`).

        A key is anything that `memoize` can key. `1`, `1.0` and `True` differ; the order of a
        dict does not matter. Raises `StoreError` if the value cannot be stored.
        """
        seconds = None if ttl is None else parse_duration(ttl, "ttl")
        if mode() != "off":
            self._store.set(key_digest(key), value, "", seconds)

    def add(self, key: object, value: object, ttl: Duration | None = None) -> bool:
        """Do as `set` does unless `key` has a value, and tell whether it was stored.

        Of the threads, processes and machines that add one key together, one is told `True`.

        >>> cache = Cache("add")
        >>> cache.add("owner", "first"), cache.add("owner", "second"), cache["owner"]
        (True, False, 'first')
        """
        seconds = None if ttl is None else parse_duration(ttl, "ttl")
        return mode() == "off" or self._store.add(key_digest(key), value, seconds)

    def touch(self, key: object, ttl: Duration | None = None) -> bool:
        """Make a value expire after `ttl` from now, or never. Tell whether there was one.

        >>> cache = Cache("touch")
        >>> cache.set("session", 1, ttl="1m")
        >>> cache.touch("session", ttl="1h"), cache.touch("other")
        (True, False)
        """
        seconds = None if ttl is None else parse_duration(ttl, "ttl")
        return mode() != "off" and self._store.touch(key_digest(key), seconds)

    def delete(self, key: object) -> bool:
        """Remove the value under `key`, from a shared tier too. Tell whether there was one.

        >>> cache = Cache("delete")
        >>> cache["a"] = 1
        >>> cache.delete("a"), cache.delete("a")
        (True, False)
        """
        return self._store.delete(key_digest(key))

    def __getitem__(self, key: object) -> Any:
        value = self.get(key, MISSING)
        if value is MISSING:
            raise KeyError(key)
        return value

    def __setitem__(self, key: object, value: object) -> None:
        self.set(key, value)

    def __delitem__(self, key: object) -> None:
        if not self.delete(key):
            raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return mode() != "off" and self._store.contains(key_digest(key), replaceable=True)

    def __len__(self) -> int:
        return inventory.count(self._store.local)

    def __reversed__(self) -> NoReturn:
        raise TypeError(
            "a Cache is not reversible or iterable, as it keeps only hashes of its keys; "
            "cache.entries() lists what it holds"
        )

    def __bool__(self) -> bool:
        return True  # so that `cache or default_cache()` does not pass over an empty one

    @overload
    def memoize(self, fn: "TakesSelf[P, R]", **options: Any) -> "Method[P, R]": ...
    @overload
    def memoize(self, fn: "TakesCls[P, R]", **options: Any) -> "ClassMethod[P, R]": ...
    @overload
    def memoize(self, fn: Callable[P, R], **options: Any) -> "Memoized[P, R]": ...
    @overload
    def memoize(self, fn: None = None, **options: Any) -> "Decorator": ...
    def memoize(self, fn: Any = None, **options: Any) -> Any:
        """`memoize`, with this cache: `@cache.memoize` or `@cache.memoize(ttl=3600)`."""
        from .._memoize.memoized import decorate  # `get` and `set` need none of the code of keys

        return decorate(fn, self, **options)

    def stats(self) -> CacheStats:
        """Size, hits, misses and time saved, in all and for each function.

        >>> cache = Cache("stats")
        >>> cache["a"] = 1
        >>> cache.get("a"), cache.get("b")
        (1, None)
        >>> cache.stats().hit_rate
        0.5
        """
        return management.cache_stats(self._store)

    def entries(self, function: str | None = None) -> list[CacheEntry]:
        """The entries of the local tier, newest first; `function` is matched as in `clear`."""
        return management.entries(self._store, _function_name(function))

    def prune(
        self, size: Size | None = None, older_than: Duration | None = None, remote: bool = False
    ) -> int:
        """Remove entries, and return how many.

        Those not used for `older_than` go, and then the least recently used until the rest fit
        in `size`. Expired entries, the leftovers of killed writers and whatever is over the size
        limit always go. With `remote=True` the remote is pruned instead, oldest written first.

        >>> cache = Cache("prune")
        >>> cache["a"] = 1
        >>> cache.prune(older_than="30d"), cache.prune(size=0)
        (0, 1)
        """
        limits = (
            None if size is None else parse_size(size, "size"),
            None if older_than is None else parse_duration(older_than, "older_than"),
        )
        if remote:
            return management.prune_remote(self._store, *limits)
        return self._store.prune(*limits)

    def verify(self) -> list[CacheEntry]:
        """Check the index and every byte of every entry. Remove the bad entries and return them.

        A damaged index is replaced by an empty one, and reported as one entry whose `function` is
        `"<index>"`. A read-only cache reports without removing.
        """
        return maintenance.verify(self._store.local)

    def clear(self, function: str | None = None) -> int:
        """Remove every entry and count, or those of one function. Return how many entries went.

        `function` is a name from `stats()`, or its end after a dot: `"embed"` matches
        `"search.embed"`, and `"train.main"` the `main` of `train.py`. Values in use stay valid. The
        remote, downloads and any other files in the folder are left alone.
        """
        return management.clear(self._store, _function_name(function), exact=False)

    def close(self) -> None:
        """Write the counts of hits and let go of files and connections. Later use reopens them."""
        self._store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[object, ...]:
        remote = self._store.remote
        return _reopen, (
            type(self),
            str(self.directory) if self._named_directory else None,
            self.size_limit,
            self.readonly,
            self._store.local.verify,
            remote.url if remote else None,
            bool(remote and remote.readonly),
        )

    def __cache_key__(self) -> str:
        """A cache that a memoized function refers to does not change its key."""
        return "Cache"

    def __repr__(self) -> str:
        remote = self._store.remote
        return (
            f"Cache({str(self.directory)!r}, size_limit={self.size_limit}"
            + (", readonly=True" if self.readonly else "")
            + (f", remote={remote.display!r})" if remote else ")")
        )


def _reopen(cls: Callable[..., Cache], directory: str | None, *settings: Any) -> Cache:
    return _shared_cache(cls, directory, _folder(directory), settings)


# A worker that unpickles a cache with every task must not connect to its remote each time.
@lru_cache(maxsize=16)
def _shared_cache(
    cls: Callable[..., Cache], directory: str | None, resolved: Path, settings: tuple[Any, ...]
) -> Cache:
    return cls(directory, *settings)


def _function_name(function: object) -> str | None:
    if function is None or isinstance(function, str):
        return function
    raise TypeError(f"function must be a name from stats(), such as 'embed', not {function!r}")


def _folder(directory: str | os.PathLike[str] | None) -> Path:
    if directory is None:
        directory = os.environ.get("UNDERLAY_CACHE_DIR") or None
    if directory is None:
        import platformdirs

        directory = platformdirs.user_cache_dir("underlay", appauthor=False)
    if not isinstance(directory, str | os.PathLike):
        raise TypeError(f"directory must be a path, not {directory!r}")
    if directory == "":
        raise ValueError("directory is empty: pass None for the usual folder, or '.' for this one")
    if "://" in os.fspath(directory):
        raise ValueError("directory must be a folder on this machine; pass a URL as remote=")
    return Path(os.path.abspath(os.path.expanduser(directory)))
