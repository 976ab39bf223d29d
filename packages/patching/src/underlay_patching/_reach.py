"""Which module attributes a callable may read, directly or through the functions that it calls."""

import dis
import functools
import inspect
import sys
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ._signatures import closure_of

_ENTRY_POINTS = frozenset({"__call__", "__init__", "__wrapped__", "apply", "backward", "forward"})


def namespace(module: object) -> dict[str, Any]:
    """A module's `__dict__`, without waking one that loads at its first attribute."""
    if not issubclass(type(module), ModuleType):
        return {}
    found: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return found


def reached(callables: Iterable[object], original: object) -> set[tuple[int, str]]:
    """Each attribute as (id of its module's namespace, name). It errs toward too many."""
    found: set[tuple[int, str]] = set()
    # With each value go the attribute names in the code that mentions it.
    pending: list[tuple[Any, frozenset[str]]] = [(value, frozenset()) for value in callables]
    seen: dict[tuple[int, frozenset[str]], object] = {}

    def read(names: Iterable[str], space: dict[str, Any]) -> list[Any]:
        present = [name for name in names if name in space]
        found.update((id(space), name) for name in present)
        return [space[name] for name in present]

    while pending:
        value, attributes = pending.pop()
        kind = type(value)
        key = id(value), frozenset() if kind is FunctionType else attributes
        if value is original or key in seen or kind in (str, int, float, bool, type(None)):
            continue
        seen[key] = value
        if kind is FunctionType:
            names, attributes, imports = _mentions(value.__code__)
            further = read(names, value.__globals__) + list(_imported(imports, value.__globals__))
            further += [*closure_of(value).values(), *(value.__defaults__ or ())]
            further += (value.__kwdefaults__ or {}).values()
        elif issubclass(kind, ModuleType):
            further = read(attributes, namespace(value))
        elif kind is MethodType:
            further = [value.__func__, *_attributes(value.__self__, None)]
        elif kind in (staticmethod, classmethod):
            further = [value.__func__]
        elif kind is functools.partial:
            further = [value.func, *value.args, *value.keywords.values()]
        else:
            # A callable object may reach any method of its own through `self`.
            further = list(_attributes(value, attributes if key[1] else None))
        pending += [(item, attributes or _ENTRY_POINTS) for item in further]
    return found


def _attributes(value: object, names: frozenset[str] | None) -> Iterator[object]:
    """The named attributes and entry points of an object; with `None`, all that its class adds."""
    cls = value if issubclass(type(value), type) else type(value)
    for name in _ENTRY_POINTS | (vars(cls).keys() if names is None else names):
        yield inspect.getattr_static(value, name, None)


def _imported(names: Iterable[str], space: dict[str, Any]) -> Iterator[object]:
    """The loaded modules that an `import` within a function may mean, absolute or relative."""
    package = (space.get("__package__") or "").split(".")
    for name in names:
        yield sys.modules.get(name.partition(".")[0])
        for depth in range(len(package) + 1):
            yield sys.modules.get(".".join([*package[:depth], name]).strip("."))


def _mentions(code: CodeType) -> tuple[set[str], frozenset[str], set[str]]:
    """The globals, attributes and imports in a function and those nested in it."""
    names, attributes, imports = set(), set(), set()
    pending = [code]
    for block in pending:
        pending += [const for const in block.co_consts if isinstance(const, CodeType)]
        attributes |= {const for const in block.co_consts if isinstance(const, str)}  # getattr
        for step in dis.get_instructions(block):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                imports.add(step.argval)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"):
                attributes.add(step.argval)
    return names, frozenset(name for name in attributes if name.isidentifier()), imports
