"""Memos: things that open a file for one call, and serve its content to the next.

A memo is a function under `functools.cache`, a cached property, or a variable that is filled on
first use and named in `ignore=`. What was read to fill it is kept for the calls that use it.
"""

import dis
import gc
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from .._keys import Key, library_named, symbols_of
from . import events as kinds
from .environment import variable, variables_named_in
from .events import Event, Events, Input
from .log import Log, collect, found, helper_bits, process
from .texts import constants_of, files_named, files_spelled, texts_in

_MOST_VARIABLES = 1024
_WRITES = (kinds.WRITE, kinds.RENAME, kinds.APPEND, kinds.READ_OR_APPEND, kinds.MAKE_FOLDER)

Summarise = Callable[[Events], set[Input]]


@dataclass
class _History:
    """What was read to fill something, since it was last empty."""

    inputs: set[Input] = field(default_factory=set)
    fills: tuple[int, int] = (0, 0)  # How many fillings `inputs` covers, and the size after them.
    filling: dict[bytes, Log] = field(default_factory=dict)  # The calls that may be at it now.
    unwatched: Events = field(default_factory=dict)  # Guessed, and not yet in `inputs`.


_helpers: WeakKeyDictionary[Any, _History] = WeakKeyDictionary()
_variables: dict[object, _History] = {}


class Memo:
    """A memo, as one call finds it."""

    bit = -1  # Which events are its own.
    complaint: str  # With `{}` for what has changed since.

    def __init__(self, histories: Any, name: object, log: Log, code: list[FunctionType]) -> None:
        """`code` is the user's functions that the call's key reached."""
        self._uses, self._fills, size = self._counts()
        history = histories.setdefault(name, _History())
        if not history.filling and (not size or self._fills < history.fills[0]):
            history.inputs, history.fills = set(), (0, 0)
        if size and self._fills > history.fills[0] and not history.filling:
            history.fills = (self._fills, size)
            history.unwatched = _guess(*self._loaders(code), code)
        history.filling[log.owner] = log
        self._history, self._owner = history, log.owner

    def close(self) -> None:
        """Note that the call has ended."""
        self._history.filling.pop(self._owner, None)

    def _counts(self) -> tuple[object, int, int]:
        """Return a mark that changes when it is used, how often it was filled, and its size."""
        raise NotImplementedError

    def _loaders(self, code: list[FunctionType]) -> tuple[list[FunctionType], set[str]]:
        """Return the functions that fill it, and the texts that they are known to have had."""
        raise NotImplementedError

    def remembered(self, summarise: Summarise) -> set[Input]:
        """Return the inputs behind the old answers that the call has had."""
        history, (uses, fills, size) = self._history, self._counts()
        if history.unwatched:
            history.inputs |= summarise(history.unwatched)
            history.unwatched = {}
        if (fills, size) != history.fills:  # Perhaps by a call that has not ended yet.
            collect()
            for log in tuple(history.filling.values()):
                history.inputs |= summarise(self._own(log.events))
            history.fills = (fills, size)
        return set(history.inputs) if size and uses != self._uses else set()

    def learn(self, events: Events, inherited: set[Input], summarise: Summarise) -> None:
        """Keep what was read to fill it, if it was. That may have used others' old answers."""
        if self._counts()[1] != self._fills:
            self._history.inputs |= summarise(self._own(events)) | inherited

    def _own(self, events: Events) -> Events:
        events = events.copy()  # Its thread may be adding to it.
        own = [each for each in events if each.helpers & self.bit or self.bit < 0]
        written = {each.name for each in own if each.kind in _WRITES}
        return {each: events[each] for each in own if each.name not in written}


class Helper(Memo):
    """A function under `functools.cache`."""

    def __init__(self, helper: Any, log: Log, code: list[FunctionType]) -> None:
        self._helper, self._function = helper, inspect.unwrap(helper)
        name, outermost = getattr(helper, "__qualname__", repr(helper)), helper.__wrapped__
        self.complaint = (
            f"`{name}` is under functools.cache, and remembers answers from before {{}}. "
            f"Call `{name}.cache_clear()` first"
        )
        if (process.native.watch_helper if process.native else inspect.isfunction)(outermost):
            # native.c finds the bit in the same way.
            self.bit = helper_bits[id(outermost.__code__)] = 1 << id(outermost) % 61
        super().__init__(_helpers, helper, log, code)

    def _counts(self) -> tuple[object, int, int]:
        hits, misses, _, size = self._helper.cache_info()
        return hits, misses, size

    def _loaders(self, code: list[FunctionType]) -> tuple[list[FunctionType], set[str]]:
        held = gc.get_referents(self._helper)
        arguments = set(texts_in([list(each) if type(each) is dict else each for each in held]))
        return [self._function] * isinstance(self._function, FunctionType), arguments


class Variable(Memo):
    """A variable that the key leaves out. It is filled when it is set, or gains an item.

    Nothing tells which of the call's reads went into it, so all do.
    """

    def __init__(
        self, name: str, holder: object, path: list[str], log: Log, code: list[FunctionType]
    ) -> None:
        self._holder, self._path = holder, path
        self.complaint = f"`{name}` was loaded before {{}}. Have it loaded again"
        if len(_variables) >= _MOST_VARIABLES:
            for each in [n for n, m in _variables.copy().items() if not (m.inputs or m.filling)]:
                _variables.pop(each, None)
        super().__init__(_variables, (id(holder), name), log, code)

    def _read(self) -> Any:
        """Follow the path without running a property, which might load what it stands for."""
        value: Any = self._holder
        for name in self._path:
            value = (value if type(value) is dict else getattr(value, "__dict__", {})).get(name)
        return value

    def _counts(self) -> tuple[object, int, int]:
        value = self._read()
        if type(value) is dict:  # Of models by name, say. One of numbers is a counter.
            size = sum(not isinstance(each, int | float) for each in tuple(value.values()))
        else:
            size = int(value is not None)
        return object(), size, size

    def _loaders(self, code: list[FunctionType]) -> tuple[list[FunctionType], set[str]]:
        name, is_counter = self._path[-1], isinstance(self._read(), int | float)
        return [each for each in code if not is_counter and _assigns(each.__code__, name)], set()


def cached_properties(key: Key) -> list[tuple[Any, str]]:
    """Return the cached properties whose values the key leaves out, each with its object."""
    objects = key.objects()
    names = {cls: own for cls in set(map(type, objects)) if (own := _cached_names(cls))}
    if not names:
        return []
    is_alias = key.is_alias
    pairs = ((each, name) for each in objects for name in names.get(type(each), ()))
    return [(o, name) for o, name in pairs if is_alias or name not in getattr(o, "__dict__", ())]


@lru_cache(maxsize=1024)
def _cached_names(cls: type) -> list[str]:
    own = (vars(base) for base in cls.__mro__ if not library_named(base.__module__))
    return [name for each in own for name in each if isinstance(each[name], cached_property)]


@lru_cache(maxsize=4096)
def _assigns(code: CodeType, name: str) -> bool:
    steps = dis.get_instructions(code) if name in code.co_names else ()
    return any(s.opname in ("STORE_GLOBAL", "STORE_ATTR") and s.argval == name for s in steps)


def _guess(loaders: list[FunctionType], texts: set[str], code: list[FunctionType]) -> Events:
    """Stand in for a filling outside any call, by what the loaders and their helpers spell out."""
    for loader in loaders:  # It grows.
        names = symbols_of(loader.__code__).names
        loaders += [f for f in code if f not in loaders and names & {*f.__qualname__.split(".")}]
    variables = variables_named_in(loaders)
    texts = texts.union(*map(constants_of, loaders), filter(None, map(os.getenv, variables)))
    asking = (f.__code__ for f in loaders if "__file__" in f.__code__.co_names)
    folders = {os.path.dirname(each.co_filename) for each in asking}
    named = files_named(files_spelled(texts, ["", *folders])) if texts else ()
    reads = [Event(kinds.READ, *each) for each in named if not each[0].endswith(".py")]
    return dict.fromkeys(reads, 0) | found(map(variable, variables))
