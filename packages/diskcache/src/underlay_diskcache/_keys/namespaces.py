"""Resolving the names that a function reads, through modules, to the values that they lead to."""

import builtins
import importlib.util
import re
import sys
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from .._libraries.protocol import words
from .._libraries.queries import NAME_LOOKUPS
from .definitions import (
    exported_name,
    holds_users_code,
    is_definition,
    module_name,
    name_of,
    owner_of,
    unwrapped,
)
from .ignore import WHOLE, Paths, below, walking
from .installed import Library, library_named, library_of
from .plan import Draft
from .symbols import NO_MODULE, OWN_MODULE, Import, Read, Symbols
from .tokens import ATOMS

_ABSENT = object()
_SEES_GLOBALS = frozenset({"globals", "eval", "exec"})
_NOTEBOOK_HISTORY = re.compile(r"_+|_i+|_i?\d+|_[iod]h|In|Out|exit|quit|open|get_ipython")
# What `torch.compile` leaves in the globals of the code that it runs.
_COMPILED = ("__compiled_", "__resume_at_", "__builtins_dict_", "__import_", "___")
# Where a module is and how it was loaded; its warnings so far; and what `metadata.py` adds at need.
_MODULE_NOISE = words("""
    __name__ __file__ __cached__ __path__ __package__ __spec__ __loader__ __builtins__
    __builtin__ __session__ __vsc_ipynb_file__ __warningregistry__ __doc__ __annotations__
    __annotate__ __conditional_annotations__
""")


def variables_of(namespace: dict[str, Any]) -> list[str]:
    """Return the names of a module's globals in their order, without the noise."""
    is_notebook = "get_ipython" in namespace
    return [
        name
        for name in list(namespace)
        if name.isidentifier()
        and name not in _MODULE_NOISE
        and not name.startswith(_COMPILED)
        and not (is_notebook and _NOTEBOOK_HISTORY.fullmatch(name))
    ]


def _looks_up_names(function: FunctionType) -> bool:
    return NAME_LOOKUPS.get(function.__name__) == name_of(function)[0].partition(".")[0]


def _has_key(value: Any) -> bool:
    """Tell a library's constants and classes from its functions, and from such as `os.environ`."""
    cls = type(value)
    is_plain = cls in ATOMS or (cls in (list, tuple, dict, set) and value is not sys.path)
    is_named = is_definition(value) and cls is not FunctionType
    return is_plain or is_named or hasattr(cls, "__cache_key__")


def _exists(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except Exception:  # Its parent is no package, or fails to import.
        return False


def add_namespace(draft: Draft, namespace: dict[str, Any]) -> None:
    """Key all of a module's globals, as there is no telling which are read."""
    guards, entries = draft.guards, namespace.copy()
    guards.require(f"tuple({guards.name(namespace)}) == {guards.name(tuple(entries))}")
    module = module_name(entries.get("__name__")).rpartition(".")[2]
    draft.plan.names.add(module)
    ignored = draft.scope | below(draft.scope, module)
    for name in sorted(variables_of(entries)):
        at = guards.item(namespace, name)
        draft.add(f"global {module}.{name}", entries[name], at, below(ignored, name))


class Resolver:
    """Adds to a draft what one function reads."""

    def __init__(self, draft: Draft, function: Any) -> None:
        self.draft, self.guards, self.function = draft, draft.guards, function

    def add(self, symbols: Symbols) -> None:
        """Add the globals, closure variables and imports of a function of the user's."""
        for read in symbols.globals:
            self._global(read)
        for read in symbols.cells:
            self._cell(read)
        for statement in symbols.imports:
            self._import(statement)
        if not symbols.names.isdisjoint({"__globals__", "f_globals", "getmodule", "user_ns"}):
            add_namespace(self.draft, self.function.__globals__)

    def add_closure(self) -> None:
        """Add the whole closure of a library's function."""
        for name in self.function.__code__.co_freevars:
            self._cell(Read(name))

    def _global(self, read: Read) -> None:
        name, namespace = read.name, self.function.__globals__
        skip = below(self.draft.scope, name)
        if WHOLE in skip:
            return
        value, at = namespace.get(name, _ABSENT), self.guards.item(namespace, name)
        if name == "__name__":
            self.draft.add("global __name__", module_name(value))
        elif value is not _ABSENT:
            self._follow(f"global {name}", value, at, read, skip)
        else:
            self.guards.lacks(namespace, name)
            self._builtin(read)

    def _builtin(self, read: Read) -> None:
        name, namespace = read.name, self.function.__builtins__
        value = namespace.get(name, _ABSENT)
        if value is _ABSENT:
            self.guards.lacks(namespace, name)
            return
        at = self.guards.item(namespace, name)
        if holds_users_code(value) or not callable(value):
            self.draft.add(f"global {name}", value, at)
        else:
            self.guards.same(at, value)
        if name in _SEES_GLOBALS:
            add_namespace(self.draft, self.function.__globals__)
        elif name == "__import__":
            self._module_lookup(name, read.subject)

    def _cell(self, read: Read) -> None:
        skip = below(self.draft.scope, read.name)
        if WHOLE in skip:
            return
        cell = self.function.__closure__[self.function.__code__.co_freevars.index(read.name)]
        try:
            value = cell.cell_contents
        except ValueError:
            self.guards.require(f"{self.guards.name(cell)} == {self.guards.name(CellType())}")
        else:
            at = f"{self.guards.name(cell)}.cell_contents"
            self._follow(f"closure {read.name}", value, at, read, skip)

    def _import(self, statement: Import) -> None:
        name, level, names, use = statement
        label = f"import {'.' * level}{name}"
        skip = below(self.draft.scope, use.name if use else name)
        if WHOLE in skip:
            return
        library = self._use(None if level else library_named(name))
        # A hit should not pay for importing a library. One that declares options or patches must
        # be imported, though, or we could not see them.
        lazy = library is not None and not (
            library.standard or any("underlay" in each for each in library.reaches)
        )
        if lazy:
            module = self._loaded(name if names else name.partition(".")[0])
        else:
            module = self._imported(label, statement)
        if module is not None and use:
            label = f"global {name_of(module)[0]}"
            self._follow(label, module, None, use, skip, lazy)

    def _use(self, library: Library | None) -> Library | None:
        """Put a library's version in the key. Return the library, unless it is walked as well."""
        self.draft.use(library)
        return library if library and walking(library.top) not in self.draft.scope else None

    def _loaded(self, name: str) -> Any:
        module = sys.modules.get(name)
        self.guards.same(f"{self.guards.name(sys.modules)}.get({name!r})", module)
        return module

    def _imported(self, label: str, statement: Import) -> Any:
        name, level, names, _ = statement
        try:
            module = __import__(name, self.function.__globals__, None, names, level)
        except Exception as error:  # The function will meet the same error, and may handle it.
            self.draft.plan.parts.append((label, type(error).__name__))
            self.guards.require("False")  # It can be installed or mended at any moment.
            return None
        self._loaded(name_of(module)[0])
        return module

    def _follow(
        self, label: str, value: Any, at: str | None, read: Read, skip: Paths, lazy: bool = False
    ) -> None:
        """Go from a variable along its attributes, for as long as they are those of modules.

        `lazy` is for a library that may not be imported, in which only the user's code counts.
        """
        draft, holder = self.draft, None
        for name in read.attributes:
            if not issubclass(type(value), ModuleType) or WHOLE in skip:
                break
            if at:
                self.guards.same(at, value)
            label, skip, module = f"{label}.{name}", below(skip, name), value
            if hasattr(type(module), "__cache_key__"):
                # `patch` writes options, and reads none.
                is_patch = name == "patch" and type(getattr(module, name, None)) is MethodType
                if is_patch or name in getattr(module, "__cache_ignore__", ()):
                    return
                holder = "config"
            else:
                skip |= below(draft.scope, name)
                holder = "library" if self._use(library_of(module)) else None
                if holder and not lazy:
                    draft.plan.parts.append((label, name_of(module)[0]))
            value, at = self._attribute(label, module, name, holder, lazy)
            if value is _ABSENT:
                return
        if WHOLE in skip:
            return
        path = label.partition(" ")[2]
        if value is sys.modules or value is importlib.import_module or value is builtins.__import__:
            self._module_lookup(path, read.subject)
            return
        if type(value) is FunctionType and _looks_up_names(value):
            self._name_lookup(path, read.subject)
        if holder == "config" and at:
            draft.add_live(f"option {path}", value, at, skip)
        elif not (holder or lazy) or holds_users_code(value) or (not lazy and _has_key(value)):
            draft.add(label, value, at, skip)
        elif at:
            self.guards.same(at, value)
            if type(value) is FunctionType and not lazy:
                function = inner if type(inner := unwrapped(value)) is FunctionType else value
                draft.use(owner_of(function))
                draft.plan.parts.append((label, exported_name(function)))

    def _attribute(
        self, label: str, module: Any, name: str, holder: str | None, lazy: bool
    ) -> tuple[Any, str]:
        """Return an attribute of a module, or `_ABSENT`, and the expression that reads it."""
        namespace, guards = vars(module), self.guards
        # A module that was never imported, such as those in `torch.ops`, imports no others.
        could_import = lazy and namespace.get("__spec__") is not None
        try:
            value = namespace[name] if could_import else getattr(module, name)
        except Exception:  # Lazy modules raise what they like.
            guards.lacks(namespace, name)
            value = _ABSENT
        if holder is None and "__getattr__" in namespace:
            self.draft.add(label, namespace["__getattr__"], guards.item(namespace, "__getattr__"))
        if holder != "config" and namespace.get(name, _ABSENT) is value:
            return value, guards.item(namespace, name)
        return value, f"getattr({guards.name(module)}, {name!r})"

    def _name_lookup(self, name: str, subject: str) -> None:
        """Follow `resolve_name("module:attribute")` and its like as they would, by importing."""
        if not re.fullmatch(r"\w[\w.:]*", subject):
            if sys.version_info < (3, 12):  # Later ones record the functions that a call runs.
                self._module_lookup(name, "")
            return
        module, *attributes = re.split("[.:]", subject.rstrip(":"))
        while attributes and library_named(module) is None and _exists(f"{module}.{attributes[0]}"):
            module += f".{attributes.pop(0)}"
        self._import(Import(module, 0, ("__name__",), Read(module, tuple(attributes))))

    def _module_lookup(self, name: str, subject: str) -> None:
        if subject == OWN_MODULE:
            add_namespace(self.draft, self.function.__globals__)
        elif not subject or subject.startswith("."):
            self.draft.plan.blind_spot = (
                f"`{self.function.__qualname__}` picks a module at run time with `{name}`, so no "
                "key can tell which code runs. Import the module by its name or pass it as an "
                f"argument, or accept the risk with ignore={name!r}"
            )
        elif subject != NO_MODULE:
            self._import(Import(subject, 0, ("__name__",), Read(subject)))
