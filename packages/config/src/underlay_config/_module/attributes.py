"""Options as attributes: what a config module and its sections have in common."""

import functools
import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any, overload

from .._state import registry
from .._state.assignment import DELETE, assign_attribute
from .._state.patch import ConfigPatch, patch_of
from .._state.scope import Scope
from .._values.data import copy_value

_ABSENT: Any = object()
_BOOKKEEPING = ("_save_config_ignore", "_cache_config_ignore_prefix")


class Options(ModuleType):
    """Attribute access. There is no `__getattr__`, as merely having one slows every read.

    No method calls another through `self`, where an option or function could hide it.
    """

    __slots__ = ()
    __scope__: Scope
    __sections__: dict[str, "Options"]

    @overload
    def patch(self, name: str, value: object, /) -> ConfigPatch: ...
    @overload
    def patch(self, values: Mapping[str, object] = ..., /, **more: object) -> ConfigPatch: ...
    def patch(self, first: Any = _ABSENT, value: Any = _ABSENT, /, **values: Any) -> ConfigPatch:
        """Override options in this thread or task, as a context manager or a decorator.

        Write `patch("a", 1)`, `patch(a=1, b=2)` or `patch({"section.a": 1})`. An unknown name is a
        `KeyError`, a wrong type a `TypeError` and a bad value a `ValueError`, raised at once.
        """
        if first is not _ABSENT:
            values = _patch_arguments(first, value, values)
        patch, cells = ConfigPatch(), self.__scope__.simple
        changes = patch._changes = {}
        patch._careful = False
        for name in values:
            if name not in cells:  # A mistake, a warning, a section or an alias.
                return patch_of(self.__scope__.check(values))
            value, cell = values[name], cells[name]
            if type(value) not in cell.unchecked:
                value = cell.for_patch(value, patch)
            changes[cell] = value
        return patch

    def as_dict(self) -> dict[str, Any]:
        """A copy of the options as this context sees them, with a dict for each section."""
        return {
            name: Options.as_dict(member) if isinstance(member, Options) else copy_value(member)
            for name, member in members(self).items()
        }

    def __setattr__(self, name: str, value: object) -> None:
        if _is_ordinary(self, name, value):
            super().__setattr__(name, value)
        else:
            cell = self.__scope__.find(name, AttributeError).use()
            assign_attribute(cell, value, sys._getframe(1))

    def __delattr__(self, name: str) -> None:
        if _is_ordinary(self, name, None):
            super().__delattr__(name)
        else:
            cell = self.__scope__.find(name, AttributeError).cell
            assign_attribute(cell, DELETE, sys._getframe(1))

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *dir(type(self))})

    def __cache_key__(self) -> object:
        return self.__scope__.fingerprint.cache_key()


def members(holder: Options) -> dict[str, Any]:
    """The values and the sections directly in a module or section, in the order declared."""
    sections, cells = holder.__sections__, holder.__scope__.cells
    names = dict.fromkeys(name.partition(".")[0] for name in (*cells, *sections))
    return {n: sections.get(n) or cells[n].read() for n in names if n not in _BOOKKEEPING}


def _patch_arguments(first: Any, value: object, more: dict[str, Any]) -> Any:
    if isinstance(first, str) and value is not _ABSENT and not more:
        return {first: value}
    if isinstance(first, (dict, Mapping)) and value is _ABSENT:
        return dict(**first, **more) if more else first
    raise TypeError('write patch("name", value), patch(name=value) or patch({"name": value})')


def _is_ordinary(holder: Options, name: str, value: object) -> bool:
    """Whether this is Python's own attribute, a function or import, or a new submodule."""
    if holder.__scope__.has(name):
        return False
    is_submodule = value is not None and value is sys.modules.get(f"{holder.__name__}.{name}")
    return name.startswith("__") or name in vars(holder) or is_submodule


def receive_module(module: str, path: str = "") -> Any:
    """The module or section that a pickle names."""
    found = registry.find_module(module)
    if found is None:
        raise ImportError(f"this process has no config module {module}; it must be importable here")
    return functools.reduce(getattr, filter(None, path.split(".")), found)
