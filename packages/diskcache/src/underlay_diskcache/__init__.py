"""A disk cache keyed by code and data, which returns tensors as memory maps."""

from ._cache import Cache
from ._default import default_cache, set_default_cache
from ._errors import StoreError
from ._familiar import db_connection, diskcache_clear, diskcache_get, diskcache_put
from ._fetch import FetchError, fetch
from ._keys import freeze, register_key
from ._memoize import CacheExplanation, CacheMissError, Memoized, diskcache, memoize
from ._mode import caching_disabled
from ._records import CacheEntry, CacheStats, FunctionStats
from ._version import __version__ as __version__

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
