"""The classes through which a module object shows options as its attributes."""

from types import ModuleType
from typing import Any

from ._scope import Binding, Scope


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
                setattr(home, name, _warning_property(binding))
            else:
                binding.cell.show_in(home, name)
    return home


def _warning_property(binding: Binding) -> property:
    return property(lambda _: binding.use().read())
