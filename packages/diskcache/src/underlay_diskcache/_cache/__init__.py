"""`Cache`, the default cache and the `memoize` decorator, which joins a function to a cache."""

# Pickled caches name these two here.
from .cache import Cache, _reopen

__all__ = ["Cache", "_reopen"]
