"""Options as attributes: what a config module and its sections have in common."""

import sys
from types import ModuleType
from typing import Any

from . import _registry
from ._rules import Setting
from ._scope import Scope
from ._transport import try_import


class Options(ModuleType):
    """Attribute access. There is no `__getattr__`, as merely having one slows every read."""

    __slots__ = ()
    __scope__: Scope

    def __setattr__(self, name: str, value: object) -> None:
        if _is_ordinary(self, name, value):
            super().__setattr__(name, value)
        else:
            cell = self.__scope__.find(name, AttributeError).use()
            cell.assign(Setting(cell.rules.check(value), "assignment"))

    def __delattr__(self, name: str) -> None:
        if _is_ordinary(self, name, None):
            super().__delattr__(name)
        else:
            self.__scope__.find(name, AttributeError).cell.delete(sys._getframe(1))

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *dir(type(self))})

    def __cache_key__(self) -> object:
        return self.__scope__.fingerprint.get().text

    def __reduce__(self) -> tuple[Any, ...]:
        return _receive, (self.__scope__.module, self.__scope__.path)


def _is_ordinary(holder: Options, name: str, value: object) -> bool:
    """Whether this is Python's own attribute, a function or import, or a new submodule."""
    if name in holder.__scope__.bindings or name in holder.__scope__.sections:
        return False
    is_submodule = value is not None and value is sys.modules.get(f"{holder.__name__}.{name}")
    return name.startswith("__") or name in vars(holder) or is_submodule


def _receive(module: str, path: str) -> object:
    if module not in _registry.modules:
        try_import(module)
    if module not in _registry.modules:
        raise ImportError(f"this process has no config module {module}; it must be importable here")
    found: object = _registry.modules[module]
    for name in filter(None, path.split(".")):
        found = getattr(found, name)
    return found


class SubConfigProxy(Options):
    """A section of a config module: what a nested class becomes. Its attributes are options."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<config section {self.__name__}>"
