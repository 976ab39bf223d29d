"""Pickling a memoized function as a plain one is: by name, or by value where cloudpickle would.

`__reduce__` cannot tell which pickler calls it. So it hands over two plain functions that bear the
memoized function's name, and lets the pickler decide about those: an empty *anchor*, which leads
back to the same object if it went by name, and a *recipe*, which holds all that makes a new one.
They are two so that a recursive function's object exists before its own code refers to it.
"""

import weakref
from collections.abc import Callable
from typing import Any, Self

from .._keys import look_up
from .options import Options

_anchored: "weakref.WeakValueDictionary[int, Portable]" = weakref.WeakValueDictionary()


class Portable:
    """The pickling and copying of a memoized function."""

    __slots__ = ("__weakref__", "_anchor", "_recipe")
    __qualname__: str

    def _set_up(self, fn: Any, options: Options) -> None:
        def anchor() -> None:
            pass

        def recipe() -> tuple[Any, Options]:
            return fn, options

        for function in (anchor, recipe):
            function.__module__ = self.__module__
            function.__qualname__ = f"{self.__qualname__}._{function.__name__}"
        self._anchor, self._recipe = anchor, recipe
        _anchored[id(anchor)] = self

    def __reduce__(self) -> tuple[Any, ...]:
        if look_up(self.__module__, self.__qualname__) is self:
            return _revive, (type(self), self._anchor), self._recipe
        return _revive, (type(self), None), self._recipe()  # As in `cached = memoize(plain)`.

    def __setstate__(self, state: Callable[[], tuple[Any, Options]] | tuple[Any, Options]) -> None:
        if not hasattr(self, "_anchor"):
            self._set_up(*(state() if callable(state) else state))

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, _memo: object) -> Self:
        return self


def _revive(cls: type[Portable], anchor: object) -> Portable:
    return _anchored.get(id(anchor)) or cls()
