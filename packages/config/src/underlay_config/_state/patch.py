"""Patches as objects: they decorate, and they pickle by the names of their options."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._values.data import copy_value, holds_function, is_editable
from .._values.messages import warn
from .._values.printing import brief, canonical
from . import registry
from .decorating import decorate
from .frames import Changes, Layer

F = TypeVar("F", bound=Callable[..., Any])
# A module, an option, its value, whether it is a knob, and if so its default.
Packed = tuple[tuple[str, str, Any, bool, Any], ...]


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
        lines = sorted((cell.rules.label, canonical(value)) for cell, value in hashed)
        return (*lines, *(value for _, value in hashed if holds_function(value)))

    def __reduce__(self) -> tuple[Any, ...]:
        return receive_patch, (type(self), pack(self._changes))

    def __repr__(self) -> str:
        listed = (f"{cell.rules.label}={brief(value)}" for cell, value in self._changes.items())
        return f"<{type(self).__name__} {', '.join(listed) or 'with no changes'}>"


def patch_of(changes: Changes, cls: type[ConfigPatch] = ConfigPatch) -> ConfigPatch:
    patch = object.__new__(cls)
    patch._changes, patch._careful = changes, any(map(is_editable, changes.values()))
    for cell in changes:
        cell.allow_patches()
    return patch


def receive_patch(cls: type[ConfigPatch], packed: Packed) -> ConfigPatch:
    return patch_of(unpack(packed), cls)


def pack(changes: Changes) -> Packed:
    packed = []
    for cell, value in changes.items():
        default = copy_value(cell.rules.default) if cell.is_knob else None
        packed.append((cell.module, cell.name, copy_value(value), cell.is_knob, default))
    return tuple(packed)


def unpack(packed: Packed) -> Changes:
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
