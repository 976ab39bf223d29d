"""Finding the options and sections in a module's namespace."""

import sys
import typing
from collections import ChainMap, abc
from collections.abc import Mapping
from types import ModuleType, UnionType
from typing import Any

from .._values.data import config_types
from .._values.option import Declaration
from .._values.types import Kind, from_annotation
from .source import get_assignments_with_compile_ignored_comments, imported_and_rebound_names


class Declarations:
    """What a module declares, by dotted name. Making one changes nothing."""

    def __init__(self, module: ModuleType, env_prefix: str | None) -> None:
        self.options: dict[str, tuple[Declaration, Kind]] = {}
        self.sections: dict[str, dict[str, Any]] = {}  # With the members that are not options.
        self.generated: set[str] = set()  # The variables that come from the prefix.
        self._module, self._env_prefix = module, env_prefix
        self._marked = get_assignments_with_compile_ignored_comments(module)
        imported, rebound = imported_and_rebound_names(module)
        imported.add("TYPE_CHECKING")
        members = {name: value for name, value in vars(module).items() if name not in imported}
        self._visit("", members, getattr(module, "__annotations__", {}))
        # Such a write would hide the option from readers, unchecked and unseen by the hash.
        if clashes := sorted(rebound & self.options.keys()):
            raise ValueError(
                f"{module.__name__}.{clashes[0]} is an option, which `global` and the lines below "
                f"install_config_module cannot assign; use `sys.modules[__name__].{clashes[0]}`"
            )

    def _visit(self, prefix: str, members: Mapping[str, Any], notes: Mapping[str, Any]) -> None:
        for key, value in members.items():
            name = prefix + key
            if key.startswith("__") or not key.isidentifier():
                continue
            if self._is_section(value):
                self._add_section(name, value)
            elif self._is_option(name, value):
                kind = self._kind(name, notes[key], members) if key in notes else ()
                self.options[name] = (self._declaration(name, value), kind)
            elif prefix:
                self.sections[prefix[:-1]][key] = value

    def _add_section(self, name: str, cls: type) -> None:
        if name.rpartition(".")[2] != cls.__name__:
            raise TypeError(
                f"{self._module.__name__}.{name} is a second name for the section {cls.__name__}; "
                "declare a class that inherits from it, or use Option(alias_of=...)"
            )
        members: dict[str, Any] = {}
        notes: dict[str, Any] = {}
        for base in reversed(cls.__mro__[:-1]):
            members |= vars(base)
            notes |= base.__annotations__
        self.sections[name] = {"__doc__": cls.__doc__}
        self._visit(f"{name}.", members, notes)

    def _is_section(self, value: object) -> bool:
        """Whether this is a plain class of the module's own, with no constructor."""
        if type(value) is not type or hasattr(value, "__dataclass_fields__"):
            return False
        if any("__new__" in vars(base) or "__init__" in vars(base) for base in value.__mro__[:-1]):
            return False
        home = sys.modules.get(value.__module__)
        own = value.__module__ == self._module.__name__
        return own or getattr(home, value.__name__, None) is not value

    def _is_option(self, name: str, value: object) -> bool:
        if isinstance(value, (Declaration, *config_types())):
            return True
        if (
            callable(value)
            or isinstance(value, (ModuleType, classmethod, UnionType))
            or hasattr(type(value), "__knob__")
            or type(value).__module__ in ("typing", "typing_extensions", "__future__")
            or name.rpartition(".")[2].startswith("_")
        ):
            return False
        raise TypeError(
            f"{self._module.__name__}.{name}: an option cannot hold a value of type "
            f"{type(value).__name__}; if it is not an option, start its name with an underscore"
        )

    def _declaration(self, name: str, value: object) -> Declaration:
        declared = value if isinstance(value, Declaration) else Declaration(value)
        if name in self._marked:
            declared = declared._replace(hashed=False)
        if self._env_prefix and not declared.env:
            variable = f"{self._env_prefix.rstrip('_')}_{name.replace('.', '_').upper()}"
            declared = declared._replace(env=variable)
            self.generated.add(variable)
        return declared

    def _kind(self, name: str, annotation: object, members: Mapping[str, Any]) -> Kind:
        def evaluate(text: str) -> object:
            from pathlib import Path

            # An option named like a type (`bytes: bytes`) is not that type. The last three
            # namespaces stand in for imports under `if TYPE_CHECKING`.
            visible = {**vars(self._module), **members}
            types = {k: v for k, v in visible.items() if not isinstance(v, config_types())}
            return eval(text, {}, ChainMap(types, {"Path": Path}, vars(abc), vars(typing)))

        try:
            return from_annotation(annotation, evaluate)
        except (NameError, AttributeError, SyntaxError, TypeError) as error:
            raise TypeError(
                f"{self._module.__name__}.{name}: cannot read the annotation {annotation!r} "
                f"({error}); the types that it names must be imported at run time"
            ) from None
