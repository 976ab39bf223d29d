"""`memoize`: from a call to a key, and from a key to a stored result or a new one."""

from .decorator import diskcache, memoize
from .explain import CacheExplanation, CacheMissError
from .memoized import Memoized

__all__ = ["CacheExplanation", "CacheMissError", "Memoized", "diskcache", "memoize"]
