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


def _exists(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except Exception:  # Its parent is no package, or fails to import.
        return False


def add_namespace(draft: Draft, namespace: dict[str, Any], scope: Paths) -> None:
    """Key all of a module's globals, as there is no telling which are read."""
    guards, entries = draft.guards, namespace.copy()
    guards.require(f"tuple({guards.name(namespace)}) == {guards.name(tuple(entries))}")
    module = module_name(entries.get("__name__")).rpartition(".")[2]
    draft.plan.names.add(module)
    ignored = scope | below(scope, module)
    for name in sorted(variables_of(entries)):
        at = guards.item(namespace, name)
        draft.add(f"global {module}.{name}", entries[name], scope, at, below(ignored, name))


class Resolver:
    """Adds to a draft what one function reads."""

    def __init__(self, draft: Draft, function: FunctionType, scope: Paths) -> None:
        self.draft, self.plan, self.guards = draft, draft.plan, draft.guards
        self.function, self.scope = function, scope
        self.cells = dict(
            zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        )

    def add(self, reads: Symbols) -> None:
        """Add the globals, closure variables and imports of a function of the user's."""
        for read in reads.globals:
            self._global(read)
        for read in reads.cells:
            self._cell(read)
        for statement in reads.imports:
            self._import(statement)
        if not reads.names.isdisjoint({"__globals__", "f_globals", "getmodule", "user_ns"}):
            add_namespace(self.draft, self.function.__globals__, self.scope)

    def add_closure(self) -> None:
        """Add the whole closure of a library's function."""
        for name in self.cells:
            self._cell(Read(name))

    def _global(self, read: Read) -> None:
        name, namespace = read.name, self.function.__globals__
        skip = below(self.scope, name)
        if WHOLE in skip:
            return
        value, at = namespace.get(name, _ABSENT), self.guards.item(namespace, name)
        if name == "__name__":
            self.draft.add("global __name__", module_name(value), self.scope)
        elif value is not _ABSENT:
            self._follow(f"global {name}", value, at, read, skip)
        else:
            self.guards.lacks(namespace, name)
            self._builtin(read)

    def _builtin(self, read: Read) -> None:
        function: Any = self.function  # The stubs lack `__builtins__`.
        name, namespace = read.name, function.__builtins__
        value = namespace.get(name, _ABSENT)
        if value is _ABSENT:
            self.guards.lacks(namespace, name)
            return
        at = self.guards.item(namespace, name)
        if holds_users_code(value) or not callable(value):
            self.draft.add(f"global {name}", value, self.scope, at)
        else:
            self.guards.same(at, value)
        if name in _SEES_GLOBALS:
            add_namespace(self.draft, self.function.__globals__, self.scope)
        elif name == "__import__":
            self._module_lookup(name, read)

    def _cell(self, read: Read) -> None:
        skip = below(self.scope, read.name)
        if WHOLE in skip:
            return
        cell = self.cells[read.name]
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
        skip = below(self.scope, use.name if use else name)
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
            self._follow(label, module, None, use, skip, only_users_code=lazy)

    def _use(self, library: Library | None) -> Library | None:
        """Put a library's version in the key. Return the library, unless it is walked as well."""
        self.draft.use(library)
        return library if library and walking(library.top) not in self.scope else None

    def _loaded(self, name: str) -> Any:
        module = sys.modules.get(name)
        self.guards.same(f"{self.guards.name(sys.modules)}.get({name!r})", module)
        return module

    def _imported(self, label: str, statement: Import) -> Any:
        name, level, names, _ = statement
        try:
            module = __import__(name, self.function.__globals__, None, names, level)
        except Exception as error:  # The function will meet the same error, and may handle it.
            self.plan.parts.append((label, type(error).__name__))
            self.guards.require("False")  # It can be installed or mended at any moment.
            return None
        self._loaded(name_of(module)[0])
        return module

    def _follow(
        self,
        label: str,
        value: Any,
        at: str | None,
        read: Read,
        skip: Paths,
        only_users_code: bool = False,
    ) -> None:
        """Go from a variable along its attributes, for as long as they are those of modules."""
        guards, holder = self.guards, None
        for name in read.attributes:
            if not issubclass(type(value), ModuleType) or WHOLE in skip:
                break
            if at:
                guards.same(at, value)
            label, skip, module = f"{label}.{name}", below(skip, name), value
            if hasattr(type(module), "__cache_key__"):
                # `patch` writes options, and reads none.
                is_patch = name == "patch" and type(getattr(module, name, None)) is MethodType
                if is_patch or name in getattr(module, "__cache_ignore__", ()):
                    return
                holder = "config"
            else:
                skip |= below(self.scope, name)
                library = self._use(library_of(module))
                holder = "library" if library else None
                if library and not only_users_code:
                    self.plan.parts.append((label, name_of(module)[0]))
            value, at = self._attribute(label, module, name, holder, only_users_code)
            if value is _ABSENT:
                return
        if WHOLE in skip:
            return
        if value is sys.modules or value is importlib.import_module or value is builtins.__import__:
            self._module_lookup(label.partition(" ")[2], read)
            return
        if type(value) is FunctionType and _looks_up_names(value):
            self._name_lookup(label.partition(" ")[2], read)
        if holder == "config" and at:
            self.draft.add_live(f"option {label.partition(' ')[2]}", value, at, skip)
        elif only_users_code:
            if holds_users_code(value):
                self.draft.add(label, value, self.scope, at, skip)
            elif at:
                guards.same(at, value)
        elif holder == "library" and at:
            self._library_attribute(label, value, at, skip)
        else:
            self.draft.add(label, value, self.scope, at, skip)

    def _attribute(
        self, label: str, module: Any, name: str, holder: str | None, only_loaded: bool
    ) -> tuple[Any, str]:
        """Return an attribute of a module, or `_ABSENT`, and the expression that reads it."""
        namespace, guards = vars(module), self.guards
        computed = f"getattr({guards.name(module)}, {name!r})"
        # A module that was never imported, such as those in `torch.ops`, imports no others.
        could_import = only_loaded and namespace.get("__spec__") is not None
        try:
            value = namespace[name] if could_import else getattr(module, name)
        except Exception:  # Lazy modules raise what they like.
            guards.lacks(namespace, name)
            value = _ABSENT
        if holder is None and "__getattr__" in namespace:
            at = guards.item(namespace, "__getattr__")
            self.draft.add(label, namespace["__getattr__"], self.scope, at)
        stored = holder != "config" and namespace.get(name, _ABSENT) is value
        return value, guards.item(namespace, name) if stored else computed

    def _library_attribute(self, label: str, value: Any, at: str, skip: Paths) -> None:
        """Key `library.name`, unless it is an object with a life of its own, like `os.environ`."""
        cls = type(value)
        is_plain = cls in ATOMS or (cls in (list, tuple, dict, set) and value is not sys.path)
        if is_plain or hasattr(cls, "__cache_key__") or holds_users_code(value):
            self.draft.add(label, value, self.scope, at, skip)
        elif cls is FunctionType:
            self.guards.same(at, value)
            function = inner if type(inner := unwrapped(value)) is FunctionType else value
            self.draft.use(owner_of(function))
            self.plan.parts.append((label, exported_name(function)))
        elif is_definition(value):
            self.draft.add(label, value, self.scope, at)
        else:
            self.guards.same(at, value)

    def _name_lookup(self, name: str, read: Read) -> None:
        """Follow `resolve_name("module:attribute")` and its like as they would, by importing."""
        if not re.fullmatch(r"\w[\w.:]*", read.subject):
            if sys.version_info < (3, 12):  # Later ones record the functions that a call runs.
                self._module_lookup(name, Read(name))
            return
        module, *attributes = re.split("[.:]", read.subject.rstrip(":"))
        while attributes and library_named(module) is None and _exists(f"{module}.{attributes[0]}"):
            module += f".{attributes.pop(0)}"
        self._import(Import(module, 0, ("__name__",), Read(module, tuple(attributes))))

    def _module_lookup(self, name: str, read: Read) -> None:
        subject = read.subject
        if subject == OWN_MODULE:
            add_namespace(self.draft, self.function.__globals__, self.scope)
        elif subject and subject != NO_MODULE and not subject.startswith("."):
            self._import(Import(subject, 0, ("__name__",), Read(subject)))
        elif subject != NO_MODULE:
            self.plan.blind_spot = (
                f"`{self.function.__qualname__}` picks a module at run time with `{name}`, so no "
                "key can tell which code runs. Import the module by its name or pass it as an "
                f"argument, or accept the risk with ignore={name!r}"
            )
