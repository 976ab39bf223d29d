"""The object that `config.patch(...)` returns."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from ._decorating import decorate
from ._layers import Changes, Layer
from ._literals import brief, canonical
from ._transport import Parcel, pack, unpack

F = TypeVar("F", bound=Callable[..., Any])


class ConfigPatch(Layer):
    """Checked changes that hold in one thread or task, and in the tasks that it starts.

    `config.patch(...)` makes one. It is a context manager, and a decorator of functions,
    coroutines, generators (where it holds only while they run) and `unittest.TestCase` classes.
    One patch can be reused, nested, shared between threads and pickled.
    """

    __slots__ = ("_changes",)

    def __call__(self, target: F) -> F:
        return cast(F, decorate(self, target))

    def __cache_key__(self) -> object:
        hashed = [(cell, value) for cell, value in self._changes.items() if cell.hashed]
        return tuple(sorted((cell.rules.label, canonical(value)) for cell, value in hashed))

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (type(self), pack(self._changes))

    def __repr__(self) -> str:
        listed = (f"{cell.rules.label}={brief(value)}" for cell, value in self._changes.items())
        return f"<{type(self).__name__} {', '.join(listed) or 'with no changes'}>"


def patch_of(changes: Changes, cls: type[ConfigPatch] = ConfigPatch) -> ConfigPatch:
    patch = object.__new__(cls)
    patch._changes = changes
    return patch


def _receive(cls: type[ConfigPatch], parcels: tuple[Parcel, ...]) -> ConfigPatch:
    return patch_of(unpack(parcels), cls)
