"""A disk cache keyed by code and data, which returns tensors as memory maps."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from ._version import __version__ as __version__

# Each part is imported on first use: `Cache` and `fetch`, for one, need none of the code of keys.
if TYPE_CHECKING:
    from ._cache.cache import Cache
    from ._cache.decorator import memoize
    from ._cache.default import default_cache, set_default_cache
    from ._compat.decorator import diskcache
    from ._compat.tinygrad import db_connection, diskcache_clear, diskcache_get, diskcache_put
    from ._fetch import FetchError, fetch
    from ._keys import freeze, register_key
    from ._memoize.explain import CacheCheckError, CacheExplanation, CacheMissError
    from ._memoize.memoized import Memoized
    from ._runtime.errors import StoreError
    from ._runtime.mode import caching_disabled
    from ._tiers.statistics import CacheEntry, CacheStats, FunctionStats
else:

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names.split():
                globals()[name] = value = getattr(import_module(module, __name__), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_MODULES = {
    "._cache.cache": "Cache",
    "._cache.decorator": "memoize",
    "._cache.default": "default_cache set_default_cache",
    "._compat.decorator": "diskcache",
    "._compat.tinygrad": "db_connection diskcache_clear diskcache_get diskcache_put",
    "._fetch": "FetchError fetch",
    "._keys": "freeze register_key",
    "._memoize.explain": "CacheCheckError CacheExplanation CacheMissError",
    "._memoize.memoized": "Memoized",
    "._runtime.mode": "caching_disabled",
    "._runtime.errors": "StoreError",
    "._tiers.statistics": "CacheEntry CacheStats FunctionStats",
}

# Pickles from version 0.1 look for public names in these modules, which have gone.
_FORMER = "_default _errors _familiar _fetch.error _keys.promises _memoize.decorator _mode _records"
sys.modules.update({f"{__name__}.{name}": sys.modules[__name__] for name in _FORMER.split()})

__all__ = [
    "Cache",
    "CacheCheckError",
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
