"""Watching one call, and making its record."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import Token
from functools import partial
from itertools import chain, islice
from types import CodeType, FunctionType
from typing import Any, Self
from weakref import WeakKeyDictionary

from .._keys import Ignore, Key, Transparent, name_of, nested, unwrapped
from .._runtime.forks import lazy_property
from .._runtime.threads import follow_threads
from .._tiers.store import Store
from . import hooks
from .anchors import (
    WORKING,
    Anchors,
    anchors_now,
    locate,
    mark_as_given,
    named_anchors,
    names_a_path,
)
from .cached_helpers import Helper, Memo, Variable, cached_properties
from .code import loaded_source, monitoring, unpickled, watch_code
from .environment import variable, variables_named_in
from .events import FOUND, NAMED, PATHS, UNPICKLED, Event, Events, Input, refusal
from .files import Hasher
from .log import MUTED, OWNER, Log, Muted, begin, collect, deliver, end, found, process
from .policy import Policy
from .record import NO_INPUTS, Record
from .summary import Summary
from .texts import files_named, texts_in

_TIMES = {"getmtime", "getctime", "st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns"}

# By function: the modules that its calls have had imported, which later calls find loaded.
_imported: WeakKeyDictionary[Any, set[str]] = WeakKeyDictionary()
_coverages: "WeakKeyDictionary[Key, _Coverage]" = WeakKeyDictionary()


class _Coverage:
    """What a key has covered. It is made before `key.let_go()`, and a call's batches share it."""

    def __init__(self, key: Key) -> None:
        self.plans, self._libraries = key.dependencies.plans, key.dependencies.libraries
        self.root = self.plans[0].root if self.plans else None
        self.ignore = self.root._ignore if isinstance(self.root, Transparent) else Ignore()
        self._definitions = key.definitions()
        self._functions = [each for each in self._definitions if type(each) is FunctionType]
        self._code = _by_id(self._functions) if monitoring else {}
        self._helpers, self._properties = key.cached_helpers(), cached_properties(key)
        self.texts = () if hooks.native_library() else key.texts()

    @lazy_property
    def names(self) -> set[str]:
        """The functions and classes, as `module:qualname`."""
        named = (each for each in self._definitions if isinstance(each, type | FunctionType))
        return {":".join(name_of(each)) for each in named}

    @lazy_property
    def modules(self) -> set[str]:
        """The function's own module, and any other whose code asks where it is itself."""
        asking = [each for each in self._functions if "__file__" in each.__code__.co_names]
        names = {str(each.__globals__.get("__name__")) for each in self._functions[:1] + asking}
        return names - {"__mp_main__"}

    @lazy_property
    def compilable_variables(self) -> set[str]:
        """The environment variables that the code names, if the call reaches torch."""
        uses_torch = any("torch" in each.reaches for each in self._libraries)
        return variables_named_in(self._functions) if uses_torch else set()

    @lazy_property
    def reads_times(self) -> bool:
        """Whether the code mentions a file's time, which then counts as well as its content."""
        used = (f.__globals__.get(name) for f in self._functions for name in f.__code__.co_names)
        renamed = (each.__name__ for each in used if type(each) is FunctionType)
        return not _TIMES.isdisjoint(chain(renamed, *(plan.names for plan in self.plans)))

    def constants(self) -> Iterator[str]:
        """Yield the texts among the code's constants."""
        for plan in self.plans:
            yield from plan.texts

    def known_code(self, arguments: Iterable[Any]) -> dict[int, CodeType]:
        """Return the code that the key reached, and that of any arguments that it left out."""
        functions: list[Any] = []
        for each in arguments:
            if callable(each):
                functions.append(unwrapped(getattr(each, "__func__", each)))
            if type(each).__module__ != "builtins":
                for cls in type(each).__mro__[:-1]:
                    functions += vars(cls).values()
        return self._code | _by_id(functions)

    def memos(self, log: Log, args: Any, kwargs: Any) -> Iterator[Memo]:
        """Yield what may hold a file's content from an earlier call, unknown to the key."""
        code = self._functions
        for helper in dict.fromkeys(self._helpers):
            yield Helper(helper, log, code)
        for holder, name in self._properties:
            yield Variable(f"{type(holder).__name__}.{name}", holder, [name], log, code)
        for path in self.ignore.variables:
            for namespace in {id(f.__globals__): f.__globals__ for f in code}.values():
                if path[0] in namespace:
                    yield Variable(".".join(path), namespace, [*path], log, code)
        for first, *rest in self.ignore.arguments:
            if rest:
                with suppress(TypeError, ValueError):
                    given = inspect.signature(unwrapped(self.root)).bind_partial(*args, **kwargs)
                    if (holder := given.arguments.get(first)) is not None:
                        yield Variable(".".join([first, *rest]), holder, rest, log, code)


def _by_id(functions: Iterable[Any]) -> dict[int, CodeType]:
    own = (each.__code__ for each in functions if type(each) is FunctionType)
    return {id(code): code for each in own for code in nested(each)}


class Recording:
    """Notes what is used inside `with recording:`, which may be entered any number of times.

    It runs from the first entry until `finish`, or until an exception leaves the block. Either
    way, the memoized call that it runs under gets its inputs too.
    """

    _log: Log  # From the first entry on, unless recording is off.
    _owner = MUTED
    _is_running = False
    _record = NO_INPUTS
    _asked = True  # Whether the call may have asked where the working folder is.
    _passed: tuple[object, int] = (None, 0)  # To whom `pass_up` last gave events, and how many.

    def __init__(
        self, policy: Policy, key: Key, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._policy, self._args, self._kwargs = policy, args, kwargs
        self._tokens: list[Token[Any]] = []
        if policy.enabled:
            self._coverage = _coverages.get(key) or _coverages.setdefault(key, _Coverage(key))

    def __enter__(self) -> Self:
        if self._owner is MUTED and self._policy.enabled:
            self._start()
        follow_threads()
        self._tokens.append(OWNER.set(self._owner))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        OWNER.reset(self._tokens.pop())
        if kind and not issubclass(kind, StopIteration | StopAsyncIteration):
            self._end(None, wanted=False)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if self._is_running and not is_finalizing():  # A generator was left unfinished.
            end(self._log)
            self._close(self._log.events)

    def pass_up(self) -> None:
        """Give what has been used so far to the memoized call that is running here, if one is.

        A generator does so at each item, as its consumer may finish first.
        """
        if self._owner is MUTED or (owner := OWNER.get()) in (None, MUTED):
            return
        with process.lock:
            collect()
            events = self._log.events
            done = self._passed[1] if self._passed[0] == owner else 0
            new = list(islice(reversed(events.items()), len(events) - done))[::-1]
            self._passed = (owner, len(events))
        self._give(owner, new)

    def finish(self, store: Store | None, result: Any = None) -> Record:
        """Return the record. `store` remembers the hashes of files; a worker may have none."""
        self._end(store, wanted=True)
        record = self._record
        if self._owner is MUTED or result is None or record.refusal:
            return record
        if record.anchors or names_a_path(result):
            with Muted():
                anchors = self.anchors()
                named = named_anchors(result, anchors, self._texts(), bool(record.anchors))
            if named:
                return Record([*record.inputs, *named], anchors, bool(process.native))
        return record

    def anchors(self) -> Anchors:
        """Return the folders from which the call may have built its absolute paths."""
        return anchors_now(self._log.working, self._coverage.modules, self._asked)

    def _start(self) -> None:
        coverage, arguments = self._coverage, [*self._args, *self._kwargs.values()]
        with Muted():
            hooks.install()
            log = self._log = Log(self._policy)
            log.function, log.scope = coverage.root, coverage.ignore.variables
            log.working = locate(WORKING) or os.sep
            if monitoring:
                log.code = coverage.known_code(arguments)
            with process.lock:
                self._memos = list(coverage.memos(log, self._args, self._kwargs))
            if not process.native:
                named = files_named([*coverage.texts, *texts_in(arguments, 4)])
                log.events = {Event(NAMED, *each): 0 for each in named}
        self._owner, self._is_running = log.owner, True
        begin(log)
        watch_code(log)

    def _end(self, store: Store | None, wanted: bool) -> None:
        """Stop, and make the record if it is `wanted`."""
        if not self._is_running:
            return
        self._is_running = False
        log, events = self._log, {}
        try:
            possible = end(log, self._coverage.constants())
            imported = _imported.get(log.function, ()) if log.function else ()
            if "torch._dynamo" in sys.modules:  # Compiled code reads a variable and runs no hook.
                with Muted():
                    unseen = self._coverage.compilable_variables - log.assigned
                    log.add(found(map(variable, unseen)))
            if log.events or possible or self._memos or imported:
                with Muted():
                    events = self._conclude(possible, {*imported}, store, wanted)
        finally:
            self._close(events)

    def _close(self, events: Events) -> None:
        for memo in self._memos:
            memo.close()
        outer = self._log.outer
        watch_code(process.logs.get(outer))
        if events and outer not in (None, MUTED):
            self._give(outer, events.items())

    def _give(self, owner: bytes | None, events: Iterable[tuple[Event, int]]) -> None:
        ignores = self._log.ignores
        with Muted():  # Resolving an ignored path looks at it.
            deliver(owner, {e: when for e, when in events if not (e.name and ignores(e.name))})

    def _conclude(
        self, possible: Events, imported: set[str], store: Store | None, wanted: bool
    ) -> Events:
        """Make the record, if it is `wanted`. Return the events that an outer call must have."""
        log, events, hasher = self._log, self._log.events.copy(), Hasher(store)
        for each in [each for each in events if each.kind == UNPICKLED]:
            del events[each]
            for one in unpickled(log, *each.detail):
                events[each._replace(kind=FOUND, detail=tuple(one))] = 0
        # What is remembered may have asked in an earlier call. Python's own events do not tell.
        self._asked = bool(self._memos or imported or not process.native) or any(
            os.path.basename(each.name) == os.curdir for each in chain(events, possible)
        )
        anchors = self.anchors()
        summarise = partial(Summary, log, anchors, self._coverage.reads_times, self._texts, hasher)
        if self._memos:
            events |= self._remembered(events | possible, summarise, store)
        events |= found(each for name in imported for each in loaded_source(name))
        events = {e: t for e, t in events.items() if e.kind != FOUND or self._counts(e.detail)}
        if wanted and (events or possible):
            summary = summarise(events, possible)
            if summary.imported and log.function:
                _imported[log.function] = imported | summary.imported
            inputs = mark_as_given(summary.inputs, anchors, self._texts)
            self._record = Record(inputs, anchors, bool(process.native), summary.refusal)
            if not summary.refusal:
                self._record.learn(summary.stamps, hasher)
        hasher.save()
        return events

    def _remembered(
        self, events: Events, summarise: Callable[[Events], Summary], store: Store | None
    ) -> Events:
        """Return the inputs of the earlier calls that filled the memos which this one has used."""

        def inputs_of(some: Events) -> set[Input]:
            return summarise(some).inputs if some else set()

        refusals: Events = {}
        inherited: set[Input] = set()
        for memo in self._memos:
            inherited |= (inputs := set(filter(self._counts, memo.remembered(inputs_of))))
            if inputs and (changes := Record(inputs).changes(store)):
                refusals |= refusal(memo.complaint.replace("{}", changes[0]))
        for memo in self._memos:
            memo.learn(events, inherited, inputs_of)
        return refusals | found(inherited)

    def _counts(self, each: tuple[str, ...]) -> bool:
        """Tell whether a complete input is neither ignored, nor the key's business."""
        kind, name = each[:2]
        if kind == "variable":
            return not self._policy.ignores_variable(name)
        if self._log.ignores(name) if kind in PATHS else name in self._coverage.names:
            return False
        return self._policy.code or kind not in ("function", "global", "source")

    def _texts(self) -> set[str]:
        """Return the texts in the arguments and in the code."""
        return {*texts_in([*self._args, *self._kwargs.values()]), *self._coverage.constants()}
