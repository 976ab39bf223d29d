"""The inputs of helpers that remember, and so open a file for one call and serve it to the next."""

import gc
import inspect
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

from . import events as kinds
from .events import Event, Input
from .log import Log, process
from .texts import constants_of, files_named, texts_in

_MOST_IN_A_FOLDER = 200
_READS = (kinds.READ, kinds.UPDATE, kinds.LOOK, kinds.LIST, kinds.LINK, kinds.READ_SOURCE)

Summarise = Callable[[dict[Event, int]], set[Input]]


@dataclass
class _Memory:
    """What a helper has read since its cache was last empty."""

    inputs: set[Input] = field(default_factory=set)
    misses: int = 0  # How many of its runs `inputs` covers.


_memories: WeakKeyDictionary[Any, _Memory] = WeakKeyDictionary()


class Helper:
    """A function under `functools.cache`, as one call finds it."""

    def __init__(self, helper: Any) -> None:
        self._helper, self._function = helper, inspect.unwrap(helper)
        self.name = getattr(helper, "__qualname__", repr(helper))
        self.code = id(getattr(self._function, "__code__", None))
        self._hits, self._misses, _, size = helper.cache_info()
        memory = _memories.get(helper)
        if memory is None or not (size or self._others(None)) or self._misses < memory.misses:
            memory = _memories[helper] = _Memory()
        self._memory = memory
        self._ran_unseen = size > 0 and self._misses > memory.misses and not self._others(None)

    def _others(self, own: Log | None) -> list[Log]:
        logs = tuple(process.logs.values())
        return [log for log in logs if log is not own and self.code in log.helpers]

    def remembered(self, log: Log, summarise: Summarise) -> set[Input]:
        """Return the inputs behind the old answers that the call has had from this helper."""
        if self._ran_unseen:
            self._memory.inputs |= summarise(self._guess())
        if self._helper.cache_info().hits == self._hits:
            return set()
        inputs = set(self._memory.inputs)
        for other in self._others(log):  # One of them may have filled it, and not yet ended.
            inputs |= summarise(self._own(other.events))
        return inputs

    def learn(self, events: dict[Event, int], inherited: set[Input], summarise: Summarise) -> None:
        """Keep what the helper read, if it ran. It may have used other helpers' old answers."""
        misses = self._helper.cache_info().misses
        if misses != self._misses:
            self._memory.inputs |= summarise(self._own(events)) | inherited
        self._memory.misses = misses

    def _own(self, events: dict[Event, int]) -> dict[Event, int]:
        """Return the reads, less those of files that Python opened only outside this helper."""
        events = dict(events)
        opens = [each for each in events if each.kind == kinds.OPENED_UNDER]
        outside = {each.name for each in opens} - {e.name for e in opens if self.code in e.detail}
        outside.update(
            e.name for e in events if e.kind in (kinds.WRITE, kinds.RENAME, kinds.APPEND)
        )
        return {
            each: when
            for each, when in events.items()
            if each.kind in (*_READS, kinds.NAMED, kinds.FOUND) and each.name not in outside
        }

    def _guess(self) -> dict[Event, int]:
        """Stand in for a run outside any call: the files that its code and arguments name."""
        keys = [
            list(each) if type(each) is dict else each for each in gc.get_referents(self._helper)
        ]
        texts = set(texts_in(keys))
        if isinstance(self._function, FunctionType):
            texts.update(constants_of(self._function))
        return {
            Event(kinds.READ, name, stamp): 0
            for name, stamp in files_named([*texts, *_in_folders(texts)])
            if not name.endswith(".py")
        }


def _in_folders(texts: Iterable[str]) -> list[str]:
    """Return the files of the small folders among `texts`, such as a model's."""
    found = []
    for text in texts:
        with suppress(OSError, ValueError):
            if text.strip("./\\") and len(names := os.listdir(text)) <= _MOST_IN_A_FOLDER:
                found += [os.path.join(text, name) for name in names]
    return found
