"""Watching one call."""

import os
import sys
import time
import weakref
from collections.abc import Iterable
from contextvars import Token
from itertools import islice
from typing import Any, Self

from .._keys import Key
from .._runtime.threads import follow_threads
from .._tiers.store import Store
from . import hooks
from .anchors import WORKING, Anchors, anchors_now, locate
from .code import loaded_source, monitoring, unpickled, watch_code
from .environment import variable
from .events import FOUND, NAMED, REFUSAL, UNPICKLED, Event, Input
from .exclusions import is_below, upwards
from .files import Hasher, text_state
from .key_coverage import coverage_of
from .log import MUTED, OWNER, Log, Muted, begin, collect, deliver, end, process, running_helpers
from .policy import Policy
from .record import AS_GIVEN, NO_INPUTS, PATHS, Record
from .results import folders_named_by, names_a_path
from .summary import Circumstances, Summary
from .texts import files_named, texts_in

# By function: the modules that its calls have had imported, which later calls find loaded.
_imported: weakref.WeakKeyDictionary[Any, set[str]] = weakref.WeakKeyDictionary()


class Recording:
    """Notes what is used inside `with recording:`, which may be entered any number of times.

    It runs from the first entry until `finish`, or until an exception leaves the block. Either
    way, the memoized call that it runs under gets its inputs too.
    """

    def __init__(
        self, policy: Policy, key: Key, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        self._policy, self._args, self._kwargs = policy, args, kwargs
        if policy.enabled:
            self._coverage = coverage_of(key)
        self._tokens: list[Token[Any]] = []
        self._log: Log | None = None
        self._record = NO_INPUTS
        self._asked = True  # Whether the call may have asked where the working folder is.
        self._passed: tuple[object, int] = (None, 0)  # To whom, and how many events.

    def __enter__(self) -> Self:
        if self._log is None and self._policy.enabled:
            with Muted():
                log = self._prepare()
            self._start(log)
        follow_threads()
        self._tokens.append(OWNER.set(self._log.owner if self._log else MUTED))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        OWNER.reset(self._tokens.pop())
        if kind and not issubclass(kind, StopIteration | StopAsyncIteration):
            self._end(None, wanted=False)

    def pass_up(self) -> None:
        """Give what has been used so far to the memoized call that is running here, if one is.

        A generator does so at each item, as its consumer may finish first.
        """
        if self._log is None or (owner := OWNER.get()) in (None, MUTED):
            return
        with process.lock:
            collect()
            events = self._log.events
            done = self._passed[1] if self._passed[0] == owner else 0
            new = list(islice(reversed(events.items()), len(events) - done))[::-1]
            self._passed = (owner, len(events))
        deliver(owner, {event: when for event, when in new if not self._ignores(event.name)})

    def finish(self, store: Store | None, result: Any = None) -> Record:
        """Return the record. `store` remembers the hashes of files; a worker may have none."""
        self._end(store, wanted=True)
        if self._log and result is not None and not self._record.refusal:
            with Muted():
                self._pin(result)
        return self._record

    def anchors(self) -> Anchors:
        """Return the folders from which the call may have built its absolute paths."""
        return anchors_now(self._working, self._coverage.modules, self._asked)

    def _pin(self, result: Any) -> None:
        """Tie the record to the anchors that the result's own paths start from."""
        record = self._record
        if not record.anchors and not names_a_path(result):
            return
        anchors, given = self.anchors(), self._given_paths()
        free = {a for _, a in anchors if a != os.sep and not any(is_below(g, a) for g in given)}
        named = folders_named_by(result, free, thorough=bool(record.anchors))
        named = {a for a in named if not any(b != a and is_below(b, a) for b in named)}
        if pins := [Input("anchor", name, text_state(a)) for name, a in anchors if a in named]:
            self._record = Record([*record.inputs, *pins], anchors, bool(process.native))

    def _texts(self) -> set[str]:
        """Return the texts in the arguments and in the code."""
        return {*texts_in([*self._args, *self._kwargs.values()]), *self._coverage.constants()}

    def _given_paths(self) -> set[str]:
        """Return the absolute paths in the key, which are the same from anywhere."""
        return {os.path.normpath(text) for text in self._texts() if os.path.isabs(text)}

    def _prepare(self) -> Log:
        hooks.install()
        log, coverage, arguments = Log(), self._coverage, [*self._args, *self._kwargs.values()]
        log.scope, log.ignored_variables = coverage.ignore.variables, self._policy.variables
        log.follows_code = bool(monitoring) and self._policy.code
        log.function = coverage.root
        log.code = coverage.known_code(arguments)
        self._started, self._working = time.time_ns(), locate(WORKING) or os.sep
        with process.lock:
            self._remembering = list(coverage.remembering(log, self._args, self._kwargs))
        if not process.native:
            named = files_named([*coverage.texts, *texts_in(arguments, 4)])
            log.events = {Event(NAMED, *each): 0 for each in named}
        return log

    def _start(self, log: Log) -> None:
        self._log = log
        self._stop = weakref.finalize(self, _abandon, log)  # A generator may be left unfinished.
        self._stop.atexit = False
        begin(log)
        watch_code(log)

    def _end(self, store: Store | None, wanted: bool) -> None:
        if (log := self._log) is None or not self._stop.detach():
            return
        try:
            with Muted():
                events = self._conclude(log, Hasher(store), wanted)
        finally:
            _close(log)
        if events and log.outer not in (None, MUTED):
            deliver(log.outer, {e: when for e, when in events.items() if not self._ignores(e.name)})

    def _conclude(self, log: Log, hasher: Hasher, wanted: bool) -> dict[Event, int]:
        """Make the record, if it is `wanted`. Return the events."""
        sure, possible = end(log, self._coverage.constants())
        events = sure | log.events
        if "torch._dynamo" in sys.modules:  # Compiled code reads a variable and runs no hook.
            unseen = self._coverage.compilable_variables - log.variables - log.assigned
            events |= _as_events(map(variable, unseen))
        for each in [each for each in events if each.kind == UNPICKLED]:
            del events[each]
            events |= {e._replace(helpers=each.helpers): 0 for e in unpickled(log, *each.detail)}
        imported = _imported.get(log.function, set()) if log.function else set()
        if not (events or possible or self._remembering or imported):
            return events
        # What remembers may have asked in an earlier call. Python's own events do not tell.
        self._asked = bool(self._remembering or imported or not process.native) or any(
            os.path.basename(each.name) == os.curdir for each in events | possible
        )
        anchors, times, texts = self.anchors(), self._coverage.reads_times, self._texts
        call = Circumstances(log, self._policy, self._started, self._working, anchors, times, texts)
        events |= self._remembered(call, events | possible, hasher)
        events |= _as_events(each for name in imported for each in loaded_source(name))
        events = {
            e: when for e, when in events.items() if e.kind != FOUND or self._counts(e.detail)
        }
        if wanted and (events or possible):
            summary = Summary(call, hasher).add(events, possible)
            if summary.imported and log.function:
                _imported[log.function] = imported | summary.imported
            inputs = self._mark_as_given(summary.inputs, call)
            self._record = Record(inputs, anchors, bool(process.native), summary.refusal)
            if not summary.refusal:
                self._record.learn(summary.stamps, hasher)
        hasher.save()
        return events

    def _ignores(self, path: str) -> bool:
        return bool(path) and self._policy.ignores(self._working, path)

    def _counts(self, found: tuple[str, ...]) -> bool:
        """Tell whether a complete input is neither ignored, nor the key's business."""
        kind, name = found[:2]
        if kind == "variable":
            return not self._policy.ignores_variable(name)
        if self._ignores(name) if kind in PATHS else name in self._coverage.names:
            return False
        return self._policy.code or kind not in ("function", "global", "source")

    def _remembered(
        self, call: Circumstances, events: dict[Event, int], hasher: Hasher
    ) -> dict[Event, int]:
        """Return the inputs of the earlier calls that filled what this one has used."""

        def summarise(some: dict[Event, int]) -> set[Input]:
            return Summary(call, hasher).add(some).inputs if some else set()

        refusals: dict[Event, int] = {}
        inherited: set[Input] = set()
        for each in self._remembering:
            inherited |= (inputs := set(filter(self._counts, each.remembered(summarise))))
            if inputs and (changes := Record(inputs).changes(None, hasher)):
                refusals[Event(REFUSAL, detail=each.complaint.replace("{}", changes[0]))] = 0
        for each in self._remembering:
            each.learn(events, inherited, summarise)
        return refusals | _as_events(inherited)

    def _mark_as_given(self, inputs: set[Input], call: Circumstances) -> set[Input]:
        """Mark the files whose absolute path is in the key, and so the same from anywhere."""
        movable = {
            i for i in inputs if i.kind in ("file", "stat", "output") and os.path.isabs(i.name)
        }
        if not movable:
            return inputs
        given = self._given_paths()
        # An anchor's own name may be in the key, and have been used as an anchor too.
        given = {path for path in given if not any(is_below(a, path) for _, a in call.anchors)}
        marked = {
            each
            for each in movable
            if given and not each.detail and not given.isdisjoint(upwards(each.name))
        }
        return inputs - marked | {each._replace(detail=AS_GIVEN) for each in marked}


def _as_events(inputs: Iterable[Input]) -> dict[Event, int]:
    return {Event(FOUND, detail=tuple(each), helpers=running_helpers()): 0 for each in inputs}


def _close(log: Log) -> None:
    while log.when_done:
        log.when_done.pop()()
    watch_code(process.logs.get(log.outer))


def _abandon(log: Log) -> None:
    end(log)
    _close(log)
    if log.outer not in (None, MUTED):
        deliver(log.outer, log.events)
