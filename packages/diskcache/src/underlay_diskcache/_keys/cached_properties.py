"""Cached properties, which a call may fill in without changing what its object stands for.

That holds only if the value is still as it was computed: a generator that the call went on to draw
from is state, which a hit would not advance. So the value is digested at the moment of filling.
"""

import functools
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakValueDictionary

from .definitions import is_mutable, owner_of
from .tokens import ATOMS, Token

# Many libraries have their own by the first two names. The last is an accessor of polars.
_KINDS = ("cached_property", "lazy_property", "NameSpace")

_watches: "WeakValueDictionary[int, Watch]" = WeakValueDictionary()


class Watch:
    """What an object's properties were when they were filled in. It lasts as long as a key does."""

    def __init__(self, owner: Any, kinds: Iterable[type], token_of: Callable[..., Token]) -> None:
        self.owner, self._token_of = owner, token_of
        self._sees_all = all(list(map(_report_fills, kinds)))
        self._fills: dict[int, tuple[Any, Token, dict[int, Any]]] = {}

    def note(self, value: Any) -> None:
        """Take the digest of a value that a property has just given."""
        if id(value) not in self._fills:
            unfilled: dict[int, Any] = {}
            self._fills[id(value)] = (value, None, unfilled)  # Digesting it may read the property.
            self._fills[id(value)] = (value, self._token_of(value, unfilled), unfilled)

    def is_untouched(self, names: frozenset[str]) -> bool:
        """Tell whether those of `names` that have been filled in are as they were then."""
        attributes = getattr(self.owner, "__dict__", {})
        for value in (attributes[name] for name in names if name in attributes):
            if id(value) not in self._fills:  # It was assigned, or filled in out of our sight.
                if self._sees_all or not _is_constant(value):
                    return False
                continue
            _, token, unfilled = self._fills[id(value)]
            inner = [each for each in unfilled.values() if each[0] is not self]
            if token != self._token_of(value, unfilled) or not all(
                watch.is_untouched(absent) for watch, absent in inner
            ):
                return False
        return True


def _is_constant(value: Any) -> bool:
    return type(value) in ATOMS or (type(value) is tuple and all(map(_is_constant, value)))


def watch(owner: Any, kinds: Iterable[type], token_of: Callable[..., Token]) -> Watch:
    """Note the values that the cached properties of `owner` give, while the result is held."""
    return _watches.get(id(owner)) or _watches.setdefault(id(owner), Watch(owner, kinds, token_of))


@functools.lru_cache(maxsize=1 << 14)
def cached_properties(cls: type) -> dict[str, type]:
    """Return the attributes that an instance computes on first use and keeps, with their kinds."""
    attributes = {name: part for base in cls.__mro__[::-1] for name, part in vars(base).items()}
    return {name: type(part) for name, part in attributes.items() if type(part).__name__ in _KINDS}


@functools.cache
def _report_fills(kind: Any) -> bool:
    """Make a kind of cached property tell the watches what it gives. Tell whether it now does."""
    if not (is_mutable(kind) and owner_of(kind)):
        return False  # It is compiled; or it is the user's, and so its code is in keys.
    get = kind.__get__

    @functools.wraps(get)
    def reporting(self: Any, instance: Any, *args: Any, **kwargs: Any) -> Any:
        value = get(self, instance, *args, **kwargs)
        if _watches and (found := _watches.get(id(instance))):
            found.note(value)
        return value

    kind.__get__ = reporting
    return True
