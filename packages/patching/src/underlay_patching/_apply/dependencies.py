"""Which module attributes a callable may read, directly or through the functions that it calls."""

import contextlib
import dis
import functools
import inspect
import sys
from collections import Counter, deque
from collections.abc import Collection, Iterable, Iterator, Set
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .._check.signatures import closure_of

# One mention of `torch.compile` leads to most of torch, which takes seconds to read. So beyond
# the package of the callable itself, only the nearest functions are.
_FUNCTIONS_PER_PACKAGE = 200
_INERT = (str, bytes, int, float, bool, type(None))
_HOLDERS = (
    FunctionType,
    MethodType,
    functools.partial,
    staticmethod,
    classmethod,
    dict,
    list,
    tuple,
)


def namespace(module: object) -> dict[str, Any]:
    """A module's `__dict__`, without waking one that loads at its first attribute."""
    if not issubclass(type(module), ModuleType):
        return {}
    found: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return found


def reached(callables: Collection[object], original: object) -> set[tuple[int, str]]:
    """Each attribute as (id of its module's namespace, name)."""
    found: set[tuple[int, str]] = set()
    # A value, the attribute names in the code that mentions it, and the `self` of a method.
    pending: deque[tuple[Any, Set[str], object]] = deque((c, set(), None) for c in callables)
    tried: dict[tuple[int, int], tuple[object, set[str]]] = {}  # holds each value, for its id
    mentions, spent = functools.cache(_mentions), Counter[str]()
    own = {_written_in(each, original) for each in callables} - {"torch"}  # as of `nn.GELU()`

    def read(names: Iterable[str], space: dict[str, Any]) -> list[Any]:
        present = [name for name in names if name in space]
        found.update((id(space), name) for name in present)
        return [space[name] for name in present]

    while pending:
        value, attributes, receiver = pending.popleft()
        kind = type(value)
        if value is original or kind in _INERT:
            continue
        key = id(value), id(receiver)
        is_new, done = key not in tried, tried.setdefault(key, (value, set()))[1]
        further: Iterable[object]
        if issubclass(kind, ModuleType):
            further, receiver = read(attributes - done, namespace(value)), None
            done |= attributes
        elif kind not in _HOLDERS:
            names = {*attributes, *_entry_points(value, attributes)} - done
            further, receiver = _stored(value, names), value
            done |= names
        elif not is_new:
            continue
        elif kind is FunctionType:
            package = value.__globals__.get("__name__", "").partition(".")[0]
            spent[package] += package not in own
            if spent[package] > _FUNCTIONS_PER_PACKAGE:
                continue
            globals_, attributes, imports = mentions(value.__code__)
            further = [
                *read(globals_, value.__globals__),
                *_imported(imports, value.__globals__),
                *closure_of(value).values(),
                *(value.__defaults__ or ()),
                *(value.__kwdefaults__ or {}).values(),
            ]
            pending.append((receiver, attributes, None))
            receiver = None
        elif kind is functools.partial:
            further = [value.func, *value.args, *value.keywords.values()]
        elif kind in (MethodType, staticmethod, classmethod):
            further, receiver = [value.__func__], getattr(value, "__self__", receiver)
        else:  # a table of functions, or of such tables
            items = list(value.values() if kind is dict else value)
            further = [item for item in items if callable(item) or type(item) in _HOLDERS]
        pending += [(item, attributes, receiver) for item in further]
    return found


def _written_in(function: Any, original: object) -> str:
    """The package of a replacement, not of its decorators or of what `functools.wraps` names."""
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function, stop=lambda f: getattr(f, "__wrapped__", None) is original)
    module = getattr(function, "__globals__", {}).get("__name__") or type(function).__module__
    return module.partition(".")[0]


def _stored(value: Any, names: set[str]) -> list[object]:
    """What an object and its classes hold under these names. Runs no property of theirs."""
    spaces = [
        vars(cls) for cls in (value if issubclass(type(value), type) else type(value)).__mro__
    ]
    with contextlib.suppress(AttributeError, TypeError):
        spaces.append(object.__getattribute__(value, "__dict__"))
    return [space[name] for space in spaces for name in names & space.keys()]


def _entry_points(value: object, attributes: Set[str]) -> tuple[str, ...]:
    """What calling it runs. A class is often only named, so its other methods must be too."""
    if not issubclass(type(value), type):
        return "__call__", "__wrapped__"
    if "apply" in attributes:  # a torch.autograd.Function
        return "forward", "backward"
    return "__init__", "__new__", *(vars(value).keys() & {"__call__"})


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
