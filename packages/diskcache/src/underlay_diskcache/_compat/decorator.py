"""tinygrad's name for `memoize`."""

from .._cache.decorator import memoize

diskcache = memoize
