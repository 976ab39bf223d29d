"""What remembers: a helper that opens a file for one call, and serves its content to the next.

That is a function under `functools.cache`, a cached property, or a variable that is filled on first
use and named in `ignore=`. What was read to fill it is kept, and given to the calls that use it.
"""

import dis
import gc
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from .._keys import symbols_of
from . import events as kinds
from .environment import variable, variables_named_in
from .events import Event, Input
from .log import Log, bit_of, collect, process
from .texts import constants_of, files_named, files_spelled, texts_in

_MOST_VARIABLES = 1024
_WRITES = (kinds.WRITE, kinds.RENAME, kinds.APPEND, kinds.READ_OR_APPEND, kinds.MAKE_FOLDER)

Summarise = Callable[[dict[Event, int]], set[Input]]


@dataclass
class _Memory:
    """What was read to fill something, since it was last empty."""

    inputs: set[Input] = field(default_factory=set)
    fills: tuple[int, int] = (0, 0)  # How many fillings `inputs` covers, and the size after them.
    filling: dict[bytes, Log] = field(default_factory=dict)  # The calls that may be at it now.
    unwatched: dict[Event, int] = field(default_factory=dict)  # Guessed, and not yet in `inputs`.


_helpers: WeakKeyDictionary[Any, _Memory] = WeakKeyDictionary()
_variables: dict[object, _Memory] = {}


class Remembering:
    """Something that remembers, as one call finds it."""

    bit = -1  # Which events are its own.
    complaint: str  # With `{}` for what has changed since.

    def __init__(self, memories: Any, name: object, log: Log, code: list[FunctionType]) -> None:
        """`code` is the user's functions that the call's key reached."""
        self._uses, self._fills, size = self._counts()
        memory = memories.setdefault(name, _Memory())
        if not memory.filling and (not size or self._fills < memory.fills[0]):
            memory.inputs, memory.fills = set(), (0, 0)
        if size and self._fills > memory.fills[0] and not memory.filling:
            memory.fills = (self._fills, size)
            memory.unwatched = _guess(*self._loaders(code), code)
        memory.filling[log.owner] = log
        log.when_done.append(partial(memory.filling.pop, log.owner, None))
        self._memory = memory

    def _counts(self) -> tuple[object, int, int]:
        """Return a mark that changes when it is used, how often it was filled, and its size."""
        raise NotImplementedError

    def _loaders(self, code: list[FunctionType]) -> tuple[list[FunctionType], set[str]]:
        """Return the functions that fill it, and the texts that they are known to have had."""
        raise NotImplementedError

    def remembered(self, summarise: Summarise) -> set[Input]:
        """Return the inputs behind the old answers that the call has had."""
        memory, (uses, fills, size) = self._memory, self._counts()
        if memory.unwatched:
            memory.inputs |= summarise(memory.unwatched)
            memory.unwatched = {}
        if (fills, size) != memory.fills:  # Perhaps by a call that has not ended yet.
            collect()
            for log in tuple(memory.filling.values()):
                memory.inputs |= summarise(self._own(log.events))
            memory.fills = (fills, size)
        return set(memory.inputs) if size and uses != self._uses else set()

    def learn(self, events: dict[Event, int], inherited: set[Input], summarise: Summarise) -> None:
        """Keep what was read to fill it, if it was. That may have used others' old answers."""
        if self._counts()[1] != self._fills:
            self._memory.inputs |= summarise(self._own(events)) | inherited

    def _own(self, events: dict[Event, int]) -> dict[Event, int]:
        events = events.copy()  # Its thread may be adding to it.
        own = [each for each in events if each.helpers & self.bit or self.bit < 0]
        written = {each.name for each in own if each.kind in _WRITES}
        return {each: events[each] for each in own if each.name not in written}


class Helper(Remembering):
    """A function under `functools.cache`."""

    def __init__(self, helper: Any, log: Log, code: list[FunctionType]) -> None:
        self._helper, self._function = helper, inspect.unwrap(helper)
        name, outermost = getattr(helper, "__qualname__", repr(helper)), helper.__wrapped__
        self.complaint = (
            f"`{name}` is under functools.cache, and remembers answers from before {{}}. "
            f"Call `{name}.cache_clear()` first"
        )
        if (
            process.native.watch_helper(outermost)
            if process.native
            else inspect.isfunction(outermost)
        ):
            self.bit = process.helpers[id(outermost.__code__)] = bit_of(outermost)
        super().__init__(_helpers, helper, log, code)

    def _counts(self) -> tuple[object, int, int]:
        hits, misses, _, size = self._helper.cache_info()
        return hits, misses, size

    def _loaders(self, code: list[FunctionType]) -> tuple[list[FunctionType], set[str]]:
        held = gc.get_referents(self._helper)
        arguments = set(texts_in([list(each) if type(each) is dict else each for each in held]))
        return [self._function] * isinstance(self._function, FunctionType), arguments


class Variable(Remembering):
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


@lru_cache(maxsize=4096)
def _assigns(code: CodeType, name: str) -> bool:
    steps = dis.get_instructions(code) if name in code.co_names else ()
    return any(s.opname in ("STORE_GLOBAL", "STORE_ATTR") and s.argval == name for s in steps)


def _guess(
    loaders: list[FunctionType], texts: set[str], code: list[FunctionType]
) -> dict[Event, int]:
    """Stand in for a filling outside any call, by what the loaders and their helpers spell out."""
    for loader in loaders:  # It grows.
        names = symbols_of(loader.__code__).names
        loaders += [f for f in code if f not in loaders and names & {*f.__qualname__.split(".")}]
    variables = variables_named_in(loaders)
    texts = texts.union(*map(constants_of, loaders), filter(None, map(os.getenv, variables)))
    folders = {os.path.dirname(f.__code__.co_filename) for f in loaders if _asks_where(f)}
    named = files_named(files_spelled(texts, ["", *folders])) if texts else ()
    reads = [Event(kinds.READ, *each) for each in named if not each[0].endswith(".py")]
    reads += [Event(kinds.FOUND, detail=tuple(variable(name))) for name in variables]
    return dict.fromkeys(reads, 0)


def _asks_where(function: FunctionType) -> bool:
    return "__file__" in function.__code__.co_names
