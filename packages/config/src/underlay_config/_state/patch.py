"""Patches as objects: they decorate, and they pickle by the names of their options."""

import functools
from collections.abc import Callable, Container
from typing import Any, ParamSpec, TypeVar, cast

from .._values.data import thaw
from .._values.messages import warn
from .._values.printing import brief, canonical
from . import registry
from .cell import Cell
from .decorating import decorate
from .frames import Changes, Layer

F = TypeVar("F", bound=Callable[..., Any])
P = ParamSpec("P")
R = TypeVar("R")
# A module, an option, its value, whether it is a knob, and if so its default.
Packed = tuple[tuple[str, str, Any, bool, Any], ...]
Name = tuple[str | None, str]  # A module and its option, or None and a knob.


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
        return receive_patch, (type(self), _pack(self._changes))

    def __repr__(self) -> str:
        listed = (f"{cell.rules.label}={brief(value)}" for cell, value in self._changes.items())
        return f"<{type(self).__name__} {', '.join(listed) or 'with no changes'}>"


def patch_of(changes: Changes, cls: type[ConfigPatch] = ConfigPatch) -> ConfigPatch:
    patch = object.__new__(cls)
    patch._changes = _patchable(changes)
    return patch


def receive_patch(cls: type[ConfigPatch], packed: Packed) -> ConfigPatch:
    return patch_of(_unpack(packed), cls)


def _patchable(changes: Changes) -> Changes:
    for cell in changes:
        cell.allow_patches()
    return changes


def _pack(changes: Changes) -> Packed:
    return tuple(
        (c.module, c.name, thaw(v), c.is_knob, thaw(c.rules.default) if c.is_knob else None)
        for c, v in changes.items()
    )


def _unpack(packed: Packed) -> Changes:
    """The same changes here, checked against this process's declarations."""
    changes = {}
    for module, name, value, is_knob, default in packed:
        if is_knob:
            cell = registry.find_knob(module, name, default)
        elif found := registry.find_module(module):
            cell = found.__scope__.find(name).cell
        else:
            # No code here can read it, so this should not stop work that has no use for it.
            warn(f"{module}.{name} is not applied, as this process has no config module {module}")
            continue
        changes[cell] = cell.rules.check(value)
    return changes


def _name(cell: Cell) -> Name:
    return None if cell.is_knob else cell.module, cell.name


class ConfigSnapshot(ConfigPatch):
    """The overrides that `snapshot()` found, as a patch that pickles.

    In another process it imports the config modules that it needs when it is first used, not when
    it is unpickled, where an error would break a pool instead of failing one task.
    """

    def __init__(self, packed: Packed, ended: Container[Name]) -> None:
        self._packed = packed
        self._ended = ended  # Overrides that are over, but live on in a worker forked meanwhile.
        self._unpacked: list[Changes] = []

    # Not `cached_property`, which on Python 3.11 holds a lock that a forked child may inherit.
    @property
    def _changes(self) -> Changes:  # type: ignore[override]
        if not self._unpacked:
            ended = (cell for cell in registry.all_cells() if _name(cell) in self._ended)
            undone = {c: c.initial.value for c in ended if c.setting() is not c.initial}
            self._unpacked.append(_patchable(undone | _unpack(self._packed)))
        return self._unpacked[0]  # One dict even if threads race: its identity names the patch.

    def wrap(self, function: Callable[P, R]) -> Callable[P, R]:
        """`function` with the overrides applied around each call. It pickles if `function` does."""
        if not callable(function):
            raise TypeError(f"wrap() takes a function, got {function!r}")
        return Wrapped(self, function)

    def apply(self, worker_id: object = None, /) -> None:
        """Apply the overrides to this thread for the rest of its life.

        Pass this method as a `DataLoader`'s `worker_init_fn` or as a pool's `initializer`.
        """
        self.__enter__()

    def __reduce__(self) -> tuple[Any, ...]:
        return ConfigSnapshot, (self._packed, self._ended)


class Wrapped:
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
        return Wrapped, self._parts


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
    changes = {cell: s.value for cell, s in settings.items() if s.source != "default"}
    ended = [cell for cell in settings if cell not in changes and (cell.patchable or cell.assigned)]
    taken = ConfigSnapshot(_pack(changes), frozenset(map(_name, ended)))
    taken._unpacked.append(_patchable(changes))
    return taken
