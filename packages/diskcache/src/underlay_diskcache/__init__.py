"""A disk cache keyed by code and data, which returns tensors as memory maps."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._version import __version__ as __version__

# Each part is imported on first use: `Cache` and `fetch`, for one, need none of the code of keys.
if TYPE_CHECKING:
    from ._cache import Cache
    from ._default import default_cache, set_default_cache
    from ._errors import StoreError
    from ._familiar import db_connection, diskcache_clear, diskcache_get, diskcache_put
    from ._fetch import FetchError, fetch
    from ._keys import freeze, register_key
    from ._memoize import CacheExplanation, CacheMissError, Memoized, diskcache, memoize
    from ._mode import caching_disabled
    from ._records import CacheEntry, CacheStats, FunctionStats
else:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(module, __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_HOMES = {
    "._cache": "Cache",
    "._default": "default_cache set_default_cache",
    "._errors": "StoreError",
    "._familiar": "db_connection diskcache_clear diskcache_get diskcache_put",
    "._fetch": "FetchError fetch",
    "._keys": "freeze register_key",
    "._memoize": "CacheExplanation CacheMissError Memoized diskcache memoize",
    "._mode": "caching_disabled",
    "._records": "CacheEntry CacheStats FunctionStats",
}

__all__ = [
    "Cache",
    "CacheEntry",
    "CacheExplanation",
    "CacheMissError",
    "CacheStats",
    "FetchError",
    "FunctionStats",
    "Memoized",
    "StoreError",
    "caching_disabled",
    "db_connection",
    "default_cache",
    "diskcache",
    "diskcache_clear",
    "diskcache_get",
    "diskcache_put",
    "fetch",
    "freeze",
    "memoize",
    "register_key",
    "set_default_cache",
]
