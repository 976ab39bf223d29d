"""The cache that is used where none is named."""

import os

from .._runtime.mode import environment_flag
from .._runtime.units import parse_size
from .._tiers.store import Store
from .cache import Cache

_default: Cache | None = None


def default_cache() -> Cache:
    """The cache behind `@memoize`, `fetch` and `diskcache_get`, opened on first use.

    It is in `UNDERLAY_CACHE_DIR`, or else the platform's cache folder. It takes its limit from
    `UNDERLAY_CACHE_SIZE_LIMIT`, its remote from `UNDERLAY_CACHE_REMOTE`, and only reads that remote
    if `UNDERLAY_CACHE_REMOTE_READONLY` is 1.

    >>> default_cache() is default_cache()
    True
    """
    global _default
    if _default is None:  # threads that race here get equal caches on one index
        limit, readonly = "UNDERLAY_CACHE_SIZE_LIMIT", "UNDERLAY_CACHE_REMOTE_READONLY"
        _default = Cache(
            size_limit=parse_size(os.environ.get(limit) or "10GB", limit),
            remote=os.environ.get("UNDERLAY_CACHE_REMOTE") or None,
            remote_readonly=environment_flag(readonly),
        )
    return _default


class DefaultCache:
    """Stands for whichever cache is the default at the time of each call."""

    @property
    def _store(self) -> Store:
        return (default_cache() if _default is None else _default)._store


def set_default_cache(cache: Cache | None) -> Cache | None:
    """Replace the default cache for the whole process, and return the one that it replaces.

    With `None`, the next use opens one from the environment again.

    >>> previous = set_default_cache(Cache("elsewhere"))
    >>> default_cache().directory.name
    'elsewhere'
    >>> _ = set_default_cache(previous)
    """
    global _default
    if cache is not None and not isinstance(cache, Cache):
        raise TypeError(
            f"expected a Cache or None, not {cache!r}; for a folder, pass Cache(folder)"
        )
    previous, _default = _default, cache
    return previous
