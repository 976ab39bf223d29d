"""Watching one call."""

import os
import time
import weakref
from collections.abc import Iterator
from contextvars import Token
from itertools import chain
from types import CodeType, FunctionType
from typing import Any, Self

from .._keys import Key, Transparent, unwrapped
from .._runtime.threads import follow_threads
from .._tiers.store import Store
from . import events as kinds
from . import hooks
from .anchors import WORKING, anchors_now, locate
from .cached_helpers import Helper
from .code import monitoring, nested, watch_code
from .environment import compiled_reads
from .events import Event, Input
from .exclusions import is_below
from .files import Hasher
from .log import MUTED, OWNER, Log, Muted, begin, deliver, end, process
from .policy import Policy
from .record import AS_GIVEN, NO_INPUTS, PATHS, Record
from .summary import Circumstances, Summary
from .texts import files_named, texts_in

_TIMES = frozenset(["getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns"])


class Recording:
    """Notes what is used inside `with recording:`, which may be entered any number of times.

    It runs from the first entry until `finish`, or until an exception leaves the block. Either
    way, the memoized call that it runs under gets its inputs too.
    """

    def __init__(
        self, policy: Policy, key: Key, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._policy, self._arguments = policy, [*args, *kwargs.values()]
        self._key, self._plans = key, key.dependencies.plans
        self._key_texts = key.texts() if policy.enabled and not hooks.native_library() else set()
        self._tokens: list[Token[Any]] = []
        self._log: Log | None = None
        self._record: Record | None = None

    def __enter__(self) -> Self:
        if self._log is None and self._policy.enabled:
            self._log = self._begin()
        follow_threads()
        self._tokens.append(OWNER.set(self._log.owner if self._log else MUTED))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        OWNER.reset(self._tokens.pop())
        if kind and not issubclass(kind, StopIteration | StopAsyncIteration):
            self._end(None, wanted=False)

    def finish(self, store: Store | None) -> Record:
        """Return the record. `store` remembers the hashes of files; a worker may have none."""
        return self._end(store, wanted=True)

    def _begin(self) -> Log:
        hooks.install()
        log = Log()
        self._functions = [each for each in self._key.definitions() if type(each) is FunctionType]
        root = self._plans[0].root if self._plans else None
        log.scope = root._ignore.variables if isinstance(root, Transparent) else frozenset()
        log.ignored_variables = self._policy.variables
        log.follows_code = bool(monitoring) and self._policy.code
        log.code = {id(code): code for code in self._known_code()}
        self._started, self._working = time.time_ns(), locate(WORKING) or os.sep
        self._helpers = [Helper(each) for each in set(self._key.cached_helpers())]
        log.helpers = {helper.code for helper in self._helpers}
        if not process.native:
            with Muted():
                named = files_named([*self._key_texts, *texts_in(self._arguments, 4)])
                log.events = {Event(kinds.NAMED, *each): 0 for each in named}
        begin(log)
        self._stop = weakref.finalize(self, _stop, log)  # A generator may be left unfinished.
        self._stop.atexit = False
        if monitoring:
            watch_code()
        return log

    def _known_code(self) -> Iterator[CodeType]:
        """Yield the code that the key reached, and that of the arguments which it left out."""
        functions = list(self._functions)
        for each in self._arguments if monitoring else ():
            functions.append(unwrapped(getattr(each, "__func__", each) if callable(each) else None))
            functions += (value for cls in type(each).__mro__[:-1] for value in vars(cls).values())
        for each in functions:
            if type(each) is FunctionType:
                yield from nested(each.__code__)

    def _end(self, store: Store | None, wanted: bool) -> Record:
        if self._log is None or not self._stop.alive:
            return self._record or NO_INPUTS
        log = self._log
        self._stop()
        with Muted():
            sure, possible = log.take_strays()
            events = {**sure, **log.events}
            for each in compiled_reads():
                events[Event(kinds.FOUND, detail=tuple(each))] = 0
            if not (events or possible or self._helpers):
                return NO_INPUTS
            call, hasher = self._circumstances(log), Hasher(store)
            events.update(self._from_helpers(call, events, hasher))
            events = {each: when for each, when in events.items() if self._counts(each)}
            if wanted:
                self._record = self._summarise(call, events, possible, hasher)
            hasher.save()
        if log.outer not in (None, MUTED):
            ignores = self._policy.ignores
            kept = (
                e for e in events.items() if not (e[0].name and ignores(call.working, e[0].name))
            )
            deliver(log.outer, dict(kept))
        self._arguments = []
        return NO_INPUTS if self._record is None else self._record

    def _circumstances(self, log: Log) -> Circumstances:
        # Wherever the function is, and any other code that asks where it is itself.
        asking = [f for f in self._functions if "__file__" in f.__code__.co_names]
        modules = {str(each.__globals__.get("__name__")) for each in self._functions[:1] + asking}
        anchors = anchors_now(self._working, modules - {"__mp_main__"})
        reads_times = any(not _TIMES.isdisjoint(plan.names) for plan in self._plans)
        return Circumstances(log, self._policy, self._started, self._working, anchors, reads_times)

    def _counts(self, event: Event) -> bool:
        """Tell whether a complete input is neither ignored, nor the key's business."""
        if event.kind != kinds.FOUND:
            return True
        kind, name = event.detail[:2]
        if kind == "variable":
            return not self._policy.ignores_variable(name)
        if kind in PATHS and self._policy.ignores(self._working, name):
            return False
        if kind == "function" and any(
            name == f"{each.__module__}:{each.__qualname__}" for each in self._functions
        ):
            return False
        return self._policy.code or kind not in ("function", "global", "source")

    def _from_helpers(
        self, call: Circumstances, events: dict[Event, int], hasher: Hasher
    ) -> dict[Event, int]:
        def summarise(some: dict[Event, int]) -> set[Input]:
            return Summary(call, hasher).add(some).inputs

        found: dict[Event, int] = {}
        inherited: set[Input] = set()
        for helper in self._helpers:
            inputs = helper.remembered(call.log, summarise)
            inputs = {each for each in inputs if self._counts(Event(kinds.FOUND, detail=each))}
            inherited |= inputs
            if changes := Record(each for each in inputs if each.kind in PATHS).changes(None):
                why = (
                    f"`{helper.name}` is under functools.cache, and remembers answers from before "
                    f"{changes[0]}. Call `{helper.name}.cache_clear()` first"
                )
                found[Event(kinds.REFUSAL, detail=why)] = 0
        for helper in self._helpers:
            helper.learn(events, inherited, summarise)
        return found | {Event(kinds.FOUND, detail=tuple(each)): 0 for each in inherited}

    def _summarise(
        self, call: Circumstances, events: dict[Event, int], possible: Any, hasher: Hasher
    ) -> Record:
        summary = Summary(call, hasher).add(events, possible)
        inputs = summary.inputs
        if any(each.kind in PATHS and os.path.isabs(each.name) for each in inputs):
            # A text in the key is the same wherever the call is made. An anchor's own name may be
            # in the key and have been used as an anchor too.
            texts = chain(texts_in(self._arguments), *(plan.texts for plan in self._plans))
            given = {os.path.normpath(text) for text in texts if os.path.isabs(text)}
            given = {g for g in given if not any(is_below(a, g) for _, a in call.anchors)}
            inputs = {_as_given(each, given) for each in inputs}
        record = Record(inputs, call.anchors, bool(process.native), summary.refusal)
        if record and not record.refusal:
            record.learn(summary.stamps, hasher)
        return record


def _as_given(each: Input, given: set[str]) -> Input:
    if each.kind in ("file", "stat", "output") and given:
        path = each.name
        while path not in given and path != (parent := os.path.dirname(path)):
            path = parent
        if path in given:
            return each._replace(detail=AS_GIVEN)
    return each


def _stop(log: Log) -> None:
    end(log)
    if monitoring:
        watch_code()
