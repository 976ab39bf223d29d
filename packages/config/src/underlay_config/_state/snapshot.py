"""Carrying the current overrides to another thread or process."""

import functools
from collections.abc import Callable, Container
from typing import Any, ParamSpec, TypeVar

from .._values.data import copy_value
from . import registry
from .cell import Cell
from .frames import Changes
from .patch import ConfigPatch, Packed, pack, unpack

P = ParamSpec("P")
R = TypeVar("R")
Name = tuple[str | None, str]  # A module and its option, or None and a knob.


def _name(cell: Cell) -> Name:
    return None if cell.is_knob else cell.module, cell.name


class ConfigSnapshot(ConfigPatch):
    """The overrides that `snapshot()` found, as a patch that pickles.

    In another process it imports the config modules that it needs when it is first used, not when
    it is unpickled, where an error would break a pool instead of failing one task.
    """

    def __init__(self, parcels: Packed, ended: Container[Name]) -> None:
        self._packed = parcels
        self._ended = ended  # Overrides that are over, but live on in a worker forked meanwhile.
        self._unpacked: list[Changes] = []
        self._careful = True  # Its options read at full speed until it is first used.

    # Not `cached_property`, which on Python 3.11 holds a lock that a forked child may inherit.
    @property
    def _changes(self) -> Changes:  # type: ignore[override]
        if not self._unpacked:
            ended = (cell for cell in registry.all_cells() if _name(cell) in self._ended)
            undone = {c: c.initial.value for c in ended if c.setting() is not c.initial}
            self._unpacked.append(undone | unpack(self._packed))
        return self._unpacked[0]  # One dict even if threads race: its identity names the patch.

    def wrap(self, function: Callable[P, R]) -> Callable[P, R]:
        """`function` with the overrides applied around each call. It pickles if `function` does."""
        if not callable(function):
            raise TypeError(f"wrap() takes a function, got {function!r}")
        return _Wrapped(self, function)

    def apply(self, worker_id: object = None, /) -> None:
        """Apply the overrides to this thread for the rest of its life.

        Pass this method as a `DataLoader`'s `worker_init_fn` or as a pool's `initializer`.
        """
        self.__enter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return ConfigSnapshot, (self._packed, self._ended)


class _Wrapped:
    """An object, as `pickle` cannot send a closure."""

    def __init__(self, overrides: ConfigSnapshot, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._parts = (overrides, function)
        # A class is called like any function here, not decorated.
        self._call = overrides(
            functools.partial(function) if isinstance(function, type) else function
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __cache_key__(self) -> object:
        return self._parts

    def __reduce__(self) -> tuple[Any, ...]:
        return _Wrapped, self._parts


def snapshot() -> ConfigSnapshot:
    """The overrides of every config module and knob as this context sees them, in one object.

    They are the values that came from the environment, a file, an assignment or a patch. `with` the
    snapshot applies them in any thread or process. Options at their default are left as they are,
    except that another process sets aside overrides that have ended here, as a fork inherits them.

    >>> from concurrent.futures import ThreadPoolExecutor
    >>> with ThreadPoolExecutor() as pool:
    ...     pool.submit(snapshot().wrap(abs), -1).result()
    1
    """
    settings = {cell: cell.setting() for cell in registry.all_cells()}
    changes = {c: copy_value(s.value) for c, s in settings.items() if s.source != "default"}
    ended = [cell for cell in settings if cell not in changes and (cell.patchable or cell.assigned)]
    taken = ConfigSnapshot(pack(changes), frozenset(map(_name, ended)))
    taken._unpacked.append(changes)
    return taken
