"""A disk cache keyed by code and data, which returns tensors as memory maps."""

from ._cache import Cache
from ._default import default_cache, set_default_cache
from ._errors import StoreError
from ._familiar import db_connection, diskcache_clear, diskcache_get, diskcache_put
from ._fetch import FetchError, fetch
from ._mode import caching_disabled
from ._records import CacheEntry, CacheStats, FunctionStats
from ._version import __version__ as __version__

__all__ = [
    "Cache",
    "CacheEntry",
    "CacheStats",
    "FetchError",
    "FunctionStats",
    "StoreError",
    "caching_disabled",
    "db_connection",
    "default_cache",
    "diskcache_clear",
    "diskcache_get",
    "diskcache_put",
    "fetch",
    "set_default_cache",
]
