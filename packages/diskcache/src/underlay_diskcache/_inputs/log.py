"""Whose event it is: the logs of the calls that are running, in this process and its parent.

A context variable holds the *owner*, a number that stands for the running call, and follows the
call into tasks, threads and workers. An event with no running owner is a *stray*. It comes from a
library's native pool, from a thread that serves a queue, or from a worker that an earlier call
started. Doubt fails closed: a stray read counts for every call that was running, unless its thread
is known to have other business.
"""

import itertools
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable
from types import CodeType
from typing import Any

from .._runtime.threads import inherited
from .events import FOUND, LIST, LOOK, READ, Event, Events, Input, Spool, refusal, unpack
from .policy import Policy

_NATIVE_THREAD, _WORKER = 0, 1  # In place of a thread's id.
_POOLS = ("concurrent.futures.thread", "multiprocessing.pool")


class Owner(bytes):
    """Eight bytes: a serial number and a process id. native.c finds it by its type."""

    __slots__ = ()


OWNER = inherited("underlay_inputs")
MUTED = Owner(b"\xff" * 8)


class Muted:
    """Inside `with Muted():`, nothing that this thread does is any call's input."""

    __slots__ = ("_token",)

    def __enter__(self) -> None:
        self._token = OWNER.set(MUTED)

    def __exit__(self, *exception: object) -> None:
        OWNER.reset(self._token)


class Log:
    """The events of one call, and what the hooks and the summary need to know of that call."""

    function: object = None  # The same for all calls of one function.
    scope: frozenset[tuple[str, ...]] = frozenset()  # The variables that its key leaves out.
    working = os.sep  # The folder in which it began.
    outer: Owner | None = None  # The call that made it.
    inner = 0  # How many of its own memoized calls are running.
    began = 0  # By the clock of events.

    def __init__(self, policy: Policy, owner: Owner | None = None) -> None:
        self.policy = policy
        self.owner = owner or Owner((os.getpid() << 32 | next(_serials)).to_bytes(8, "little"))
        self.thread = threading.get_ident()
        self.started = time.time_ns()  # By the clock that stamps files.
        self.events: Events = {}
        self.patterns: set[str] = set()  # The parts of the globs that it has used.
        self.assigned: set[str] = set()  # The environment variables that it has set.
        self.code: dict[int, CodeType] = {}  # By id: what its key reached, and what has run.
        self.path, self._module_count = tuple(sys.path), len(sys.modules)

    def add(self, events: Events) -> None:
        for event, when in events.items():
            self.events.setdefault(event, when)

    def ignores(self, *spellings: str) -> bool:
        """Tell whether `ignore=` leaves a path out."""
        return self.policy.ignores(self.working, *spellings)

    def modules_before(self) -> list[str]:
        """Return the names of the modules that were loaded when the call began."""
        return list(sys.modules)[: self._module_count]


class _Process:
    """What is running in this process."""

    native: Any = None  # The compiled module, once its hooks are in place.
    moved = False  # Whether a running call has changed the working folder.
    parent: Spool | None = None  # Where this process reports, if it is a worker.
    parent_log: Log | None = None  # The call for which it was started.
    crowded_until = 0  # When unrelated calls last had strays to share.

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.logs: dict[bytes | None, Log] = {}  # By owner, oldest first.
        self.innermost: dict[bytes, Log] = {}  # Those with no memoized call of their own running.
        self.spool: Spool | None = None  # For this process's workers.
        # These three go back no further than the oldest running call.
        self.strays: deque[tuple[int, int, Event]] = deque()  # Each with its time and thread.
        self.claims: deque[tuple[int, object, set[str]]] = deque()  # The paths of calls that ended.
        self.callers: dict[int, int] = {}  # When each thread last made a memoized call.


process = _Process()
helper_bits: dict[int, int] = {}  # Each cached helper's bit in events, by the id of its code.
_serials = itertools.count(1)


def watching() -> bool:
    """Tell whether any call is running, here or in the process that this one works for."""
    return bool(process.logs or (process.parent and process.parent.generation))


def current() -> Log | None:
    """Return the log of the call that this thread or task works for."""
    owner = OWNER.get()
    if log := process.logs.get(owner):
        return log
    if process.parent and owner is not MUTED and process.parent.generation:
        return process.parent_log
    return None


def note(kind: int, name: str = "", stamp: Any = None, detail: Any = None) -> None:
    """Add an event that has just happened in this thread."""
    if (owner := OWNER.get()) is not MUTED:
        if name and process.moved:
            name = os.path.join(os.getcwd(), os.curdir, name)  # The dot marks where it was joined.
        deliver(owner, {Event(kind, name, stamp, detail, _running_helpers()): time.monotonic_ns()})


def found(inputs: Iterable[Input]) -> Events:
    """Return the events for inputs whose state is known already."""
    return {Event(FOUND, detail=tuple(each), helpers=_running_helpers()): 0 for each in inputs}


def _running_helpers() -> int:
    """Return the bits of the cached helpers on whose behalf this thread may be running."""
    if process.native:
        return process.native.helpers()  # type: ignore[no-any-return]
    log = process.logs.get(OWNER.get())
    if log is None or log.thread != threading.get_ident():
        return -1  # Any helper may have started this thread.
    running, frame = 0, sys._getframe() if helper_bits else None
    while frame:
        running, frame = running | helper_bits.get(id(frame.f_code), 0), frame.f_back
    return running


def deliver(owner: bytes | None, events: Events) -> None:
    """Give this thread's events to their owner, wherever it is."""
    if log := process.logs.get(owner):
        return log.add(events)
    if process.parent:
        with Muted():
            process.parent.send(owner or bytes(8), events)
    if process.logs:
        process.strays.extend((when, threading.get_ident(), e) for e, when in events.items())


def collect() -> None:
    """Deliver what native code and workers have done since the last time."""
    with process.lock:
        try:
            if process.native and (data := process.native.drain()):
                _distribute(data, from_workers=False)
            if process.spool and process.logs:
                with Muted():
                    _distribute(process.spool.take(), from_workers=True)
        except (OSError, MemoryError, EOFError, ValueError) as error:
            for log in process.logs.values():
                log.add(refusal(f"some of the files that it used went unseen ({error!r})"))


def _distribute(data: bytes, from_workers: bool) -> None:
    for when, thread, owner, event in unpack(data):
        if log := process.logs.get(owner):
            log.events.setdefault(event, when)
        elif process.logs:
            process.strays.append((when, _WORKER if from_workers else thread, event))


def begin(log: Log) -> None:
    """Start to fill a log."""
    with process.lock:
        collect()
        log.outer, log.began = OWNER.get(), time.monotonic_ns()
        if outer := process.logs.get(log.outer):
            outer.inner += 1
            process.innermost.pop(outer.owner, None)
        process.logs[log.owner] = process.innermost[log.owner] = log
        configure()


def end(log: Log, texts: Iterable[str] = ()) -> Events:
    """Stop filling a log. Return the stray reads that may have been the call's.

    `texts` are those of its code, any of which may name a file that it had a pool read.
    """
    with process.lock:
        collect()
        if log.owner not in process.logs:
            log.add(refusal("it ended in a forked process, which saw only a part of what it used"))
            return {}
        possible = _share_of_strays(log, texts) if process.strays else {}
        del process.logs[log.owner]
        process.innermost.pop(log.owner, None)
        if outer := process.logs.get(log.outer):
            outer.inner -= 1
            if not outer.inner:
                process.innermost[outer.owner] = outer
        if process.logs:
            note_caller(log.thread)
            oldest = next(iter(process.logs.values()))
            for each in (process.strays, process.claims):
                while each and each[0][0] < oldest.began:
                    each.popleft()
        else:
            process.strays.clear()
            process.claims.clear()
            process.callers.clear()
            process.moved &= bool(process.parent)
        configure()
        return possible


def note_caller(thread: int) -> None:
    """Note that a thread makes memoized calls, and so is not at work for another thread's."""
    process.callers[thread] = time.monotonic_ns()


def _share_of_strays(log: Log, texts: Iterable[str]) -> Events:
    """Give a call the strays that can be no other's, and return the reads that may be its own."""
    if len(process.innermost) > 1:
        process.crowded_until = time.monotonic_ns()
    owned = {each.ident for each in threading.enumerate() if _has_owner(each)}
    strays = [s for s in process.strays.copy() if s[0] >= log.began and s[1] not in owned]
    if not strays:  # Thousands of calls may be running, so do not go through them for nothing.
        return {}
    busy = {thread for thread, when in process.callers.copy().items() if when >= log.began}
    busy.update(each.thread for each in list(process.logs.values()))
    pooled: Events = {}
    possible: Events = {}
    for when, thread, event in strays:
        if thread not in busy:
            (pooled if thread == _NATIVE_THREAD else possible).setdefault(event, when)
    if process.crowded_until < log.began:
        log.add(pooled)
        return _reads(possible)
    with Muted():
        return _reads(possible) | _unclaimed(_reads(pooled), log, texts)


def _has_owner(thread: threading.Thread) -> bool:
    """Tell the main thread, and a standard pool's, which has an owner when it works for a call."""
    is_pooled = getattr(getattr(thread, "_target", None), "__module__", None) in _POOLS
    return is_pooled or thread is threading.main_thread()


def _reads(events: Events) -> Events:
    written = {each.name for each in events if each.kind not in (READ, LOOK, LIST)}
    return {each: when for each, when in events.items() if each.name not in written}


def _unclaimed(pooled: Events, log: Log, texts: Iterable[str]) -> Events:
    """Leave out the files that another call of this function named in its own thread.

    The same code touches a file in the same way before it hands it to a pool, so this call would
    have too.
    """
    if not pooled:
        return {}
    own, theirs = _paths_in(log), set[str]()
    for when, function, paths in process.claims:
        if when >= log.began and function is log.function:
            theirs |= paths
    for other in list(process.logs.values()):
        if other is not log and other.function is log.function:
            theirs |= _paths_in(other)
    process.claims.append((time.monotonic_ns(), log.function, own))
    claimed = theirs.difference(own, map(os.path.abspath, texts))
    return {e: when for e, when in pooled.items() if os.path.abspath(e.name) not in claimed}


def _paths_in(log: Log) -> set[str]:
    return {os.path.abspath(each.name) for each in log.events.copy() if each.name}


def configure() -> None:
    """Tell native code and the workers how things stand."""
    if process.native:
        process.native.configure(bool(process.logs), process.moved)
    if process.spool:
        with Muted():
            process.spool.announce(next(_serials) if process.logs else 0)


def spool_for_workers() -> Spool | None:
    """Return where a worker that is started now must report, if it is started for a call."""
    log = process.logs.get(OWNER.get())
    if log is None:
        return process.parent
    with process.lock, Muted():
        try:
            process.spool = process.spool or Spool.create()
        except OSError as error:
            log.add(refusal(f"its workers could not be followed ({error})"))
        configure()
    return process.spool


def work_for(spool: Spool, log: Log) -> None:
    """Report to another process from now on."""
    process.parent_log, process.parent = log, spool
    if process.native:
        process.native.report_to(os.fsencode(spool.path), spool.header)


def after_fork() -> None:
    """In a new child, forget the parent's calls, but for the one that it was forked for."""
    log, spool = process.logs.get(OWNER.get()), process.spool
    _Process.__init__(process)
    if log and spool:
        work_for(spool, log)
