"""Which variables and entries a callable may read, directly or in the functions that it calls."""

import dis
import functools
import inspect
import sys
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Set
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .._libraries.cpython import namespace
from .slots import Cell, Place

# One mention of `torch.compile` leads to most of torch, which takes seconds to read. So beyond
# the package of the callable itself, only the nearest functions are.
_FUNCTIONS_PER_PACKAGE = 200
_INERT = (str, bytes, int, float, bool, type(None))
_TABLES = (dict, list, tuple)
_IMPORT = dis.opmap["IMPORT_NAME"]


def dependencies(callables: Collection[object], original: object) -> set[Place]:
    """The places that the callables may read on their way, which ends at `original`."""
    found: set[Place] = set()
    # A value, the names in the code that mentions it, and the `self` of a method.
    pending: deque[tuple[Any, Set[str], object]] = deque((c, set(), None) for c in callables)
    tried: dict[tuple[int, int], tuple[object, set[Any]]] = {}  # holds each value, for its id
    spent = Counter[str]()
    own = {written_in(each, original).partition(".")[0] for each in callables} - {"torch"}

    def read(keys: Set[str], space: dict[str, Any], *holders: object) -> list[Any]:
        present = space.keys() & keys
        found.update((id(holder), key) for key in present for holder in (space, *holders))
        return [space[key] for key in sorted(present)]

    while pending:
        value, names, receiver = pending.popleft()
        kind, key = type(value), (id(value), id(receiver))
        is_new, done = key not in tried, tried.setdefault(key, (value, set()))[1]
        further: list[object] = []
        if value is original:
            continue
        if kind is FunctionType:
            package = str(value.__globals__.get("__name__")).partition(".")[0]
            spent[package] += is_new and package not in own
            if not is_new or spent[package] > _FUNCTIONS_PER_PACKAGE:
                continue
            globals_, names, imports = mentions(value.__code__, exact=package in own)
            cells = value.__closure__ or ()
            found.update((id(cell), None) for cell in cells)
            further = [*read(globals_, value.__globals__), *_imported(imports, value.__globals__)]
            further += [Cell(cell, None).read() for cell in cells]
            further += [value.__defaults__, value.__kwdefaults__]
            found.add((id(vars(value)), "__wrapped__"))
            pending += [(receiver, names, None)] if receiver is not None else []
            receiver = None
        elif kind is functools.partial and is_new:
            found.add((id(value), "func"))
            args, keywords = value.args, value.keywords
            further = [value.func, *args, args, *keywords.values(), keywords]
        elif kind in (MethodType, staticmethod, classmethod):
            further, receiver = [value.__func__] * is_new, getattr(value, "__self__", receiver)
        elif issubclass(kind, _TABLES):
            entries = dict.copy(value) if issubclass(kind, dict) else dict(enumerate(value))
            # Code that spells out some of the keys is taken to use those alone.
            spelled = {name[1:] for name in names if name[:1] == "'"} & entries.keys()
            keys = (spelled or entries.keys()) - done
            done |= keys
            found.update((id(value), key) for key in keys)
            further = [entries[key] for key in keys]
        elif issubclass(kind, ModuleType):
            further, receiver = read(names - done, namespace(value)), None
            done |= names
        else:
            fresh = {*names, *_entry_points(value, names)} - done
            done |= fresh
            owners = value.__mro__ if issubclass(kind, type) else (value, *kind.__mro__)
            further = [held for owner in owners for held in read(fresh, namespace(owner), owner)]
            receiver = value
            found.add((id(value), None))  # what a wrapper that is written in C holds
        pending += [(item, names, receiver) for item in further if type(item) not in _INERT]
    return found


def written_in(function: Any, original: object) -> str:
    """The module of a replacement, not of its decorators or of what `functools.wraps` names."""
    while isinstance(function, functools.partial):
        function = function.func
    if isinstance(function, property):
        function = function.fget
    function = inspect.unwrap(function, stop=lambda f: getattr(f, "__wrapped__", None) is original)
    cls = function if isinstance(function, type) else type(function)
    return str(getattr(function, "__globals__", {}).get("__name__") or cls.__module__)


def _entry_points(value: object, names: Set[str]) -> tuple[str, ...]:
    """What using it runs. A class is often only named, so its other methods must be too."""
    if not issubclass(type(value), type):
        return "__call__", "__getitem__", "__wrapped__"
    if "apply" in names:  # a torch.autograd.Function
        return "forward", "backward"
    return "__init__", "__new__", *(vars(value).keys() & {"__call__"})


def _imported(names: Iterable[str], space: dict[str, Any]) -> Iterator[object]:
    """The loaded modules that an `import` within a function may mean, absolute or relative."""
    package = (space.get("__package__") or "").split(".")
    for name in names:
        yield sys.modules.get(name.partition(".")[0])
        for depth in range(len(package) + 1):
            yield sys.modules.get(".".join([*package[:depth], name]).strip("."))


@functools.lru_cache(maxsize=1024)
def mentions(code: CodeType, exact: bool = False) -> tuple[Set[str], Set[str], Set[str]]:
    """The globals, attributes and imports in a function and in those nested in it.

    A string counts as an attribute, for `getattr`, and again after a quote, as a key. Telling the
    three kinds apart takes a hundred times as long, so it is done only if `exact`.
    """
    globals_, names, imports = set[str](), set[str](), set[str]()
    pending = [code]
    for block in pending:
        pending += [const for const in block.co_consts if isinstance(const, CodeType)]
        strings = {const for const in block.co_consts if isinstance(const, str) and len(const) < 99}
        names |= strings | {f"'{string}" for string in strings}
        if not exact:
            globals_.update(block.co_names)
            names.update(block.co_names)
            if _IMPORT in block.co_code[::2]:
                imports.update(block.co_names)
            continue
        for step in dis.get_instructions(block):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                globals_.add(step.argval)
            elif step.opname == "IMPORT_NAME":
                imports.add(step.argval)
            elif step.opcode in dis.hasname:
                names.add(step.argval)
    return globals_, names, imports
