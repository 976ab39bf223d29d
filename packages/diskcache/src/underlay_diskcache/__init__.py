"""A disk cache keyed by code and data, which returns tensors as memory maps."""

from typing import TYPE_CHECKING

from ._cache import Cache
from ._default import default_cache, set_default_cache
from ._errors import StoreError
from ._familiar import db_connection, diskcache_clear, diskcache_get, diskcache_put
from ._fetch import FetchError, fetch
from ._mode import caching_disabled
from ._records import CacheEntry, CacheStats, FunctionStats
from ._version import __version__ as __version__

if TYPE_CHECKING:
    from ._keys import freeze, register_key
    from ._memoize import CacheExplanation, CacheMissError, Memoized, diskcache, memoize
else:

    def __getattr__(name: str) -> object:
        # Keys are half of the package's import time, which `Cache` and `fetch` need not pay.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _keys, _memoize

        return getattr(_memoize if name in _memoize.__all__ else _keys, name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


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
