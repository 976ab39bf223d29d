"""Options as attributes: what a config module and its sections have in common."""

import functools
import sys
from types import ModuleType
from typing import Any

from .._state import registry
from .._state.cell import Setting
from .._state.scope import Scope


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
        return receive_module, (self.__scope__.module, self.__scope__.path)


def _is_ordinary(holder: Options, name: str, value: object) -> bool:
    """Whether this is Python's own attribute, a function or import, or a new submodule."""
    if name in holder.__scope__.bindings or name in holder.__scope__.sections:
        return False
    is_submodule = value is not None and value is sys.modules.get(f"{holder.__name__}.{name}")
    return name.startswith("__") or name in vars(holder) or is_submodule


def receive_module(module: str, path: str) -> object:
    found = registry.find_module(module)
    if found is None:
        raise ImportError(f"this process has no config module {module}; it must be importable here")
    return functools.reduce(getattr, filter(None, path.split(".")), found)


class SubConfigProxy(Options):
    """A section of a config module: what a nested class becomes. Its attributes are options."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<config section {self.__name__}>"


def new_home(
    base: type = ModuleType, scope: Scope | None = None, *, has_fallback: bool = False
) -> Any:
    """A pair of classes for one module object: properties above, plain values below (see `Cell`).

    Values stay out of `__dict__`, where torch.compile would read them and miss a patch.
    """
    namespace: dict[str, object] = {
        "__slots__": (),
        "__module__": base.__module__,
        "__doc__": base.__doc__,
    }
    values = type(base.__name__, (base,), namespace)
    if not has_fallback:  # A module's `__getattr__` is all that its own, slower lookup adds.
        namespace["__getattribute__"] = object.__getattribute__
    # Python's error for an unknown attribute names the class.
    home: Any = type(scope.label if scope else base.__name__, (values,), namespace)
    if scope is not None:
        direct = {name: binding for name, binding in scope.bindings.items() if "." not in name}
        home.__scope__ = scope
        home.__cache_ignore__ = frozenset(name for name in direct if not direct[name].cell.hashed)
        for name, binding in direct.items():
            if binding.declared.deprecated:
                setattr(home, name, property(binding.read))
            else:
                binding.cell.show_in(home, name)
    return home
