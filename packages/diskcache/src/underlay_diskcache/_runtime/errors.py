"""How storage says that it has no value, or cannot take one."""

from typing import Any

MISSING: Any = object()  # distinct from None, which is a value like any other


class StoreError(Exception):
    """A value was not stored, or the cache could not be changed. The message names the cause.

    `Cache.set` raises it for a value that cannot be pickled or is larger than the size limit, a
    full disk and a read-only cache. `memoize` warns instead, and returns the result.

    >>> Cache("store-error").set("key", (n for n in range(3)))
    Traceback (most recent call last):
    underlay_diskcache._runtime.errors.StoreError: cannot store a value of type generator: ...
    """


class AutogradError(StoreError):
    """The value holds a tensor that is part of an autograd graph."""


class DamagedEntry(Exception):
    """These bytes are not what was written for this key, and can be deleted."""


class UnusableEntry(Exception):
    """A sound entry that is a miss here: expired, someone else's object, or of a newer format."""
