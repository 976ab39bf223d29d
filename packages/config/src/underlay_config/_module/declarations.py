"""Finding the options and sections in a module's namespace."""

import builtins
import functools
import sys
import typing
from collections import ChainMap, abc
from collections.abc import Callable, Mapping
from enum import Enum
from types import FunctionType, ModuleType, NoneType, UnionType
from typing import Any, cast

from .._values.data import FUNCTION, MAX_DEPTH, TOO_DEEP, is_data
from .._values.option import Declaration
from .._values.types import Form, Kind, Unresolved, from_annotation
from .source import bound_names, marked_names
from .torch_config import from_torch, is_torch_declaration

# For each annotated name, what reads its annotation. That takes a label for its errors.
Annotations = dict[str, Callable[[str], Kind]]


class Declarations:
    """What a module declares, by dotted name. Making one changes nothing."""

    def __init__(self, module: ModuleType, env_prefix: str | None) -> None:
        self.options: dict[str, Declaration] = {}
        self.kinds: dict[str, Kind] = {}  # From the annotations.
        self.sections: dict[str, dict[str, Any]] = {}  # With the members that are not options.
        self.generated: set[str] = set()  # The variables that come from the prefix.
        self._module, self._env_prefix = module, env_prefix
        self._marked = marked_names(module)
        self._bound, imported, rebound = bound_names(module)
        self._globals = _types_in(vars(module))
        imported.add("TYPE_CHECKING")
        members = {name: value for name, value in vars(module).items() if name not in imported}
        self._visit("", members, _Names(self._globals, self._bound).annotations(module))
        # Such a write would hide the option from readers, unchecked and unseen by the hash.
        if clashes := sorted(rebound & self.options.keys()):
            raise ValueError(
                f"{module.__name__}.{clashes[0]} is an option, which `global` and the lines below "
                f"install_config_module cannot assign; use `sys.modules[__name__].{clashes[0]}`"
            )

    def _visit(
        self, prefix: str, members: dict[str, Any], notes: Annotations, is_dataclass: bool = False
    ) -> None:
        for key, value in members.items():
            name = prefix + key
            if key.startswith("__") or not key.isidentifier():
                continue
            if is_torch_declaration(value):
                value = from_torch(value, self._module.__name__)
            elif not key.startswith("_") and _is_annotated_callable(value, notes.get(key)):
                value = Declaration(value)
            if _is_dataclass_instance(value) and not key.startswith("_"):
                self._add_dataclass(name, value)
            elif self._is_section(value):
                self._add_section(name, value)
            elif self._is_option(name, value):
                kind = notes[key](f"{self._module.__name__}.{name}") if key in notes else ()
                self._add_option(name, value, kind, is_dataclass)
            elif prefix:
                self.sections[prefix[:-1]][key] = value

    def _add_option(self, name: str, value: object, kind: Kind, is_field: bool) -> None:
        declared = value if isinstance(value, Declaration) else Declaration(value)
        # `path: str = None` is usual in a dataclass, and `hook: Callable = None` anywhere.
        if kind and declared.default is None and (is_field or kind == (Form(FUNCTION),)):
            kind += (Form(NoneType),)
        if name in self._marked:
            declared = declared._replace(hashed=False)
        if self._env_prefix and not declared.env:
            variable = f"{self._env_prefix.rstrip('_')}_{name.replace('.', '_').upper()}"
            declared = declared._replace(env=variable)
            self.generated.add(variable)
        self.options[name], self.kinds[name] = declared, kind

    def _add_section(self, name: str, cls: type) -> None:
        if name.rpartition(".")[2] != cls.__name__:
            raise TypeError(
                f"{self._module.__name__}.{name} is a second name for the section {cls.__name__}; "
                "declare a class that inherits from it, or use Option(alias_of=...)"
            )
        self.sections[name] = {"__doc__": cls.__doc__}
        self._visit(f"{name}.", *self._inherited(cls))

    def _add_dataclass(self, name: str, instance: Any) -> None:
        """Its fields are options, and its methods and properties read those."""
        import dataclasses

        if name.count(".") >= MAX_DEPTH:
            raise ValueError(f"{self._module.__name__}.{name} is {TOO_DEEP}, or contains itself")
        cls = type(instance)
        members, notes = self._inherited(cls)
        fields = {}
        for field in dataclasses.fields(instance):
            members.pop(field.name, None)
            value = getattr(instance, field.name, None)
            if is_data(value) and not isinstance(value, Declaration):
                marked = any(f"{c.__qualname__}.{field.name}" in self._marked for c in cls.__mro__)
                value = Declaration(value, doc=field.metadata.get("help", ""), hashed=not marked)
            fields[field.name] = value
        is_generated = (cls.__doc__ or "").startswith(f"{cls.__name__}(")
        self.sections[name] = {"__doc__": None if is_generated else cls.__doc__}
        for key, member in members.items():
            if isinstance(member, functools.cached_property):
                member = property(member.func)
            if not key.startswith("__"):
                is_method = isinstance(member, FunctionType)
                self.sections[name][key] = classmethod(member) if is_method else member
        self._visit(f"{name}.", fields, notes, is_dataclass=True)

    def _inherited(self, cls: type) -> tuple[dict[str, Any], Annotations]:
        """The members of a class and of its bases, and their annotations."""
        members: dict[str, Any] = {}
        notes: Annotations = {}
        for base in reversed(cls.__mro__[:-1]):
            members |= vars(base)
            home = sys.modules.get(base.__module__, self._module)
            is_own = home is self._module and "<locals>" not in base.__qualname__
            around = self._globals if home is self._module else _types_in(vars(home))
            names = _Names(ChainMap(_types_in(members), around), self._bound if is_own else None)
            notes |= names.annotations(base)
        return members, notes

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
        if is_data(value):  # A `Declaration` is a tuple.
            return True
        if (
            callable(value)
            or isinstance(value, (ModuleType, classmethod, UnionType))
            or hasattr(value, "__knob__")
            or type(value).__module__ in ("typing", "typing_extensions", "__future__")
            or name.rpartition(".")[2].startswith("_")
        ):
            return False
        raise TypeError(
            f"{self._module.__name__}.{name}: an option cannot hold a value of type "
            f"{type(value).__name__}; if it is not an option, start its name with an underscore"
        )


def _is_dataclass_instance(value: object) -> bool:
    return hasattr(type(value), "__dataclass_fields__") and not isinstance(value, Enum)


def _is_annotated_callable(value: object, note: Callable[[str], Kind] | None) -> bool:
    """Whether this is `name: Callable = function`, and not a type alias or the like."""
    if note is None or is_data(value) or not callable(value):
        return False
    try:
        kind = note("")
    except TypeError:
        return False
    return Form(FUNCTION) in kind and Form(object) not in kind


def _types_in(namespace: Mapping[str, Any]) -> dict[str, Any]:
    """An option named like a type, as in `bytes: bytes`, is not that type."""
    return {name: value for name, value in namespace.items() if not is_data(value)}


class _Names:
    """What the names in an annotation mean, including those imported only for type checkers."""

    def __init__(self, visible: Mapping[str, Any], bound: set[str] | None) -> None:
        """`bound` has every name that the code could have bound, where that is known."""
        self._visible, self._bound = visible, bound
        self._kinds: dict[str, Kind] = {}  # Most annotations repeat.

    def __getitem__(self, name: str) -> object:
        for namespace in (self._visible, vars(builtins), vars(abc), vars(typing)):
            if name in namespace:
                return namespace[name]
        if name == "Path":
            from pathlib import Path

            return Path
        if self._bound is None or name in self._bound:
            return Unresolved
        raise KeyError(name)

    def annotations(self, owner: Any) -> Annotations:
        """Those of a module or class, with none evaluated here and now."""
        if sys.version_info >= (3, 14) and getattr(owner, "__annotate__", None):
            from annotationlib import Format, call_annotate_function

            found = call_annotate_function(owner.__annotate__, Format.STRING)
        elif isinstance(owner, type):
            found = owner.__annotations__
        else:
            found = vars(owner).get("__annotations__")
        return {key: functools.partial(self._kind, note) for key, note in (found or {}).items()}

    def _kind(self, annotation: object, label: str) -> Kind:
        try:
            if not isinstance(annotation, str):
                return from_annotation(annotation, self._evaluate)
            if annotation not in self._kinds:
                self._kinds[annotation] = from_annotation(annotation, self._evaluate)
            return self._kinds[annotation]
        except (NameError, SyntaxError, TypeError) as error:
            raise TypeError(
                f"{label}: cannot read the annotation {annotation!r} ({error}); "
                "import the types that it names"
            ) from None

    def _evaluate(self, text: str) -> object:
        try:
            return eval(text, {}, cast(Any, self))
        except AttributeError:  # A submodule that only a type checker imports.
            return Unresolved
