"""What a key has covered, as a recording needs to know it."""

import inspect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache
from itertools import chain
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from .._keys import Ignore, Key, Transparent, library_named, name_of, unwrapped
from .._keys.bytecode import nested
from .cached_helpers import Helper, Remembering, Variable
from .code import monitoring
from .environment import variables_named_in
from .hooks import native_library
from .lazy import lazy_property
from .log import Log

_TIMES = {"getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns"}


class KeyCoverage:
    """The batches of one call share one."""

    def __init__(self, key: Key) -> None:
        self._plans = key.dependencies.plans
        self.root = next((plan.root for plan in self._plans), None)
        self._uses_torch = any("torch" in each.reaches for each in key.dependencies.libraries)
        self._helpers = set(key.cached_helpers())
        self._definitions = key.definitions()
        self.functions = [each for each in self._definitions if type(each) is FunctionType]
        self.ignore = self.root._ignore if isinstance(self.root, Transparent) else Ignore()
        self.texts = set() if native_library() else key.texts()
        self._properties = list(_cached_properties(key))
        self.code = _by_id(self.functions if monitoring else ())

    @lazy_property
    def names(self) -> set[str]:
        """The functions and classes, as `module:qualname`."""
        named = (each for each in self._definitions if isinstance(each, type | FunctionType))
        return {":".join(name_of(each)) for each in named}

    @lazy_property
    def modules(self) -> set[str]:
        """The function's own module, and any other whose code asks where it is itself."""
        asking = [each for each in self.functions if "__file__" in each.__code__.co_names]
        found = {str(each.__globals__.get("__name__")) for each in self.functions[:1] + asking}
        return found - {"__mp_main__"}

    @lazy_property
    def compilable_variables(self) -> set[str]:
        """The environment variables that the code names, if the call reaches torch."""
        return variables_named_in(self.functions) if self._uses_torch else set()

    @lazy_property
    def reads_times(self) -> bool:
        """Whether the code mentions a file's time, which then counts as well as its content."""
        used = (f.__globals__.get(name) for f in self.functions for name in f.__code__.co_names)
        renamed = (each.__name__ for each in used if type(each) is FunctionType)
        return not _TIMES.isdisjoint(chain(renamed, *(plan.names for plan in self._plans)))

    def constants(self) -> Iterator[str]:
        """Yield the texts among the code's constants."""
        return (text for plan in self._plans for text in plan.texts)

    def known_code(self, arguments: Iterable[Any]) -> dict[int, CodeType]:
        """Return the code that the key reached, and that of any arguments that it left out."""
        functions: list[Any] = []
        for each in arguments if monitoring else ():
            if callable(each):
                functions.append(unwrapped(getattr(each, "__func__", each)))
            if type(each).__module__ != "builtins":
                functions += (
                    value for cls in type(each).__mro__[:-1] for value in vars(cls).values()
                )
        return self.code | _by_id(functions)

    def remembering(self, log: Log, args: Any, kwargs: Any) -> Iterator[Remembering]:
        """Yield what may hold a file's content from an earlier call, unknown to the key."""
        code = self.functions
        yield from (Helper(each, log, code) for each in self._helpers)
        for holder, name in self._properties:
            yield Variable(f"{type(holder).__name__}.{name}", holder, [name], log, code)
        for path in self.ignore.variables:
            for namespace in {id(f.__globals__): f.__globals__ for f in code}.values():
                if path[0] in namespace:
                    yield Variable(".".join(path), namespace, [*path], log, code)
        if dotted := [path for path in self.ignore.arguments if len(path) > 1]:
            with suppress(TypeError, ValueError):
                given = inspect.signature(unwrapped(self.root)).bind_partial(*args, **kwargs)
                for first, *rest in dotted:
                    if (holder := given.arguments.get(first)) is not None:
                        yield Variable(".".join([first, *rest]), holder, rest, log, code)


def _cached_properties(key: Key) -> Iterator[tuple[Any, str]]:
    """Yield the cached properties whose values the key leaves out, each with its object."""
    objects = key.objects()
    names = {cls: found for cls in set(map(type, objects)) if (found := _cached_names(cls))}
    is_alias = names and key.is_alias
    for each in objects if names else ():
        for name in names.get(type(each), ()):
            if is_alias or name not in getattr(each, "__dict__", ()):
                yield each, name


@lru_cache(maxsize=1024)
def _cached_names(cls: type) -> list[str]:
    own = (vars(base) for base in cls.__mro__ if not library_named(base.__module__))
    return [name for each in own for name in each if isinstance(each[name], cached_property)]


def _by_id(functions: Iterable[Any]) -> dict[int, CodeType]:
    own = (each.__code__ for each in functions if type(each) is FunctionType)
    return {id(code): code for each in own for code in nested(each)}


_coverages: WeakKeyDictionary[Key, KeyCoverage] = WeakKeyDictionary()


def coverage_of(key: Key) -> KeyCoverage:
    """Return what `key` has covered. The first time must be before `key.let_go()`."""
    return _coverages.get(key) or _coverages.setdefault(key, KeyCoverage(key))
