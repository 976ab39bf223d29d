"""Whose event it is: the logs of the calls that are running, in this process and its parent.

A context variable holds the *owner*, a number that stands for the running call, and follows the
call into tasks, threads and workers. An event with no running owner is a *stray*.
"""

import itertools
import os
import sys
import threading
import time
from collections.abc import Callable, Iterable
from types import CodeType
from typing import Any

from .._runtime.threads import inherited
from .events import REFUSAL, Event, pack, unpack
from .spool import Spool
from .strays import WORKER, Strays, paths_of


class Owner(bytes):
    """Eight bytes: a serial number and a process id. native.c finds it by its type."""

    __slots__ = ()


OWNER = inherited("underlay_inputs")
MUTED = Owner(b"\xff" * 8)
_NOBODY = bytes(8)


class Muted:
    """Inside `with Muted():`, nothing that this thread does is any call's input."""

    __slots__ = ("_token",)

    def __enter__(self) -> None:
        self._token = OWNER.set(MUTED)

    def __exit__(self, *exception: object) -> None:
        OWNER.reset(self._token)


class Log:
    """The events of one call, and what the hooks need to know of that call."""

    def __init__(self, owner: Owner | None = None) -> None:
        self.owner = owner or Owner((os.getpid() << 32 | next(_serials)).to_bytes(8, "little"))
        self.thread = threading.get_ident()
        self.events: dict[Event, int] = {}  # Each with the time at which it first happened.
        self.began = time.monotonic_ns()
        self.function: object = None  # The same for all calls of one function.
        self.inner = 0  # How many inner calls are running.
        self.when_done: list[Callable[[], object]] = []  # To call once its record is made.
        self.outer: Owner | None = None
        self.patterns: set[str] = set()  # The parts of the globs that it has used.
        self.variables: set[str] = set()  # That it has read.
        self.assigned: set[str] = set()  # The variables that it has set.
        self.code: dict[int, CodeType] = {}  # By id: what its key reached, and what has run.
        self.follows_code = False
        self.scope: frozenset[tuple[str, ...]] = frozenset()  # What its key was told to ignore.
        self.ignored_variables: tuple[str, ...] = ()
        self.path, self._module_count = tuple(sys.path), len(sys.modules)

    def is_here(self) -> bool:
        """Tell whether this is the thread, and the process, in which the call began."""
        return self.thread == threading.get_ident() and self.owner in process.logs

    def modules_before(self) -> list[str]:
        """Return the names of the modules that were loaded when the call began."""
        return list(sys.modules)[: self._module_count]


class _Process:
    """What is running in this process."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.logs: dict[bytes | None, Log] = {}  # By owner, oldest first.
        self.innermost: dict[bytes, Log] = {}  # Those with no inner call running.
        self.strays = Strays()
        self.helpers: dict[int, int] = {}  # Each cached helper's bit, by the id of its code.
        self.spool: Spool | None = None  # For this process's workers.
        self.parent: tuple[Spool, Log] | None = None  # If it is a worker itself.
        self.sent: tuple[int, set[Event]] = (0, set())
        self.moved = False  # Whether a running call has changed the working folder.
        self.native: Any = None


process = _Process()
_serials = itertools.count(1)


def watching() -> bool:
    """Tell whether any call is running, here or in the process that this one works for."""
    return bool(process.logs or (process.parent and process.parent[0].generation))


def current() -> Log | None:
    """Return the log of the call that this thread or task works for."""
    owner = OWNER.get()
    if log := process.logs.get(owner):
        return log
    if process.parent and owner is not MUTED and process.parent[0].generation:
        return process.parent[1]
    return None


def note(kind: int, name: str = "", stamp: Any = None, detail: Any = None) -> None:
    """Add an event that has just happened in this thread."""
    if (owner := OWNER.get()) is not MUTED:
        if name and process.moved:
            name = os.path.join(os.getcwd(), os.curdir, name)  # The dot marks where it was joined.
        deliver(owner, {Event(kind, name, stamp, detail, running_helpers()): time.monotonic_ns()})


def bit_of(function: object) -> int:
    """Return the bit that stands for a helper in events. native.c finds it in the same way."""
    return 1 << id(function) % 61


def running_helpers() -> int:
    """Return the bits of the cached helpers on whose behalf this thread may be running."""
    if process.native:
        return process.native.helpers()  # type: ignore[no-any-return]
    log = current()
    if not (log and log.is_here()):
        return -1  # Any helper may have started this thread.
    bits = process.helpers
    running, frame = 0, sys._getframe() if bits else None
    while frame:
        running, frame = running | bits.get(id(frame.f_code), 0), frame.f_back
    return running


def deliver(owner: bytes | None, events: dict[Event, int], thread: int | None = None) -> None:
    """Give events to their owner, wherever it is."""
    if log := process.logs.get(owner):
        for event, when in events.items():
            log.events.setdefault(event, when)
        return
    if process.parent and thread is None:  # native.c sends its own.
        _send(process.parent[0], owner or _NOBODY, events)
    thread = threading.get_ident() if thread is None else thread
    if process.logs:
        process.strays.events.extend((when, thread, event) for event, when in events.items())


def _send(spool: Spool, owner: bytes, events: dict[Event, int]) -> None:
    if generation := spool.generation:
        if process.sent[0] != generation:
            process.sent = (generation, set())
        sent = process.sent[1]
        if new := [pack(when, owner, each) for each, when in events.items() if each not in sent]:
            sent.update(events)
            with Muted():
                spool.send(b"".join(new))


def collect() -> None:
    """Deliver what native code and workers have done since the last time."""
    with process.lock, Muted():
        try:
            if process.native:
                _deliver_all(unpack(process.native.drain()))
            if process.spool and process.logs:
                _deliver_all((t, WORKER, *rest) for t, _, *rest in unpack(process.spool.take()))
        except (OSError, MemoryError, EOFError, ValueError) as error:
            lost = Event(REFUSAL, detail=f"some of the files that it used went unseen ({error!r})")
            for log in process.logs.values():
                log.events[lost] = 0


def _deliver_all(events: Iterable[Any]) -> None:
    for when, thread, owner, event in events:
        if log := process.logs.get(owner):
            log.events.setdefault(event, when)
        else:
            deliver(owner, {event: when}, thread)


def begin(log: Log) -> None:
    """Start to fill a log."""
    with process.lock:
        collect()
        log.outer, log.began = OWNER.get(), time.monotonic_ns()
        if outer := process.logs.get(log.outer):
            outer.inner += 1
            process.innermost.pop(outer.owner, None)
        process.logs[log.owner] = process.innermost[log.owner] = log
        process.strays.calling[log.thread] += 1
        configure()


def end(log: Log, texts: Iterable[str] = ()) -> tuple[dict[Event, int], dict[Event, int]]:
    """Stop filling a log. Return the strays that are its own, and those that may be.

    `texts` are those of its code, any of which may name a file that it had a pool read.
    """
    with process.lock:
        collect()
        if log.owner not in process.logs:
            why = "it ended in a forked process, which saw only a part of what it used"
            log.events[Event(REFUSAL, detail=why)] = 0
            return {}, {}
        strays = process.strays
        if len(process.innermost) > 1:
            strays.crowded_until = time.monotonic_ns()
        sure, possible, pooled = strays.since(log.began)
        if pooled:
            possible |= _unless_claimed(pooled, log, texts)
        del process.logs[log.owner]
        process.innermost.pop(log.owner, None)
        if outer := process.logs.get(log.outer):
            outer.inner -= 1
            if not outer.inner:
                process.innermost[outer.owner] = outer
        strays.calling[log.thread] -= 1
        if not strays.calling[log.thread]:
            del strays.calling[log.thread]
        strays.note_caller(log.thread)
        strays.drop_before(next((each.began for each in process.logs.values()), float("inf")))
        process.moved &= bool(process.logs or process.parent)
        configure()
        return sure, possible


def _unless_claimed(pooled: dict[Event, int], log: Log, texts: Iterable[str]) -> dict[Event, int]:
    """Leave out the files that another call of this function named in its own thread.

    The same code makes the same sign before it hands a file to a pool, so this call would have too.
    """
    own = paths_of(each.name for each in log.events.copy())
    claims = process.strays.claims
    theirs = [
        paths for when, function, paths in claims if when >= log.began and function is log.function
    ]
    for other in tuple(process.logs.values()):
        if other is not log and other.function is log.function:
            theirs.append(paths_of(each.name for each in other.events.copy()))
    claims.append((time.monotonic_ns(), log.function, own))
    claimed = set().union(*theirs) - own - paths_of(texts)
    return {e: when for e, when in pooled.items() if os.path.abspath(e.name) not in claimed}


def configure() -> None:
    """Tell native code and the workers how things stand."""
    if process.native:
        process.native.configure(bool(process.logs), process.moved)
    if process.spool:
        process.spool.announce(next(_serials) if process.logs else 0)


def spool_for_workers() -> Spool | None:
    """Return where a worker that is started now must report, if it is started for a call."""
    log = current()
    if log is None or (process.parent and log is process.parent[1]):
        return process.parent[0] if process.parent else None
    with process.lock, Muted():
        try:
            process.spool = process.spool or Spool.create()
        except OSError as error:
            log.events[Event(REFUSAL, detail=f"its workers could not be followed ({error})")] = 0
        configure()
    return process.spool


def work_for(spool: Spool, log: Log) -> None:
    """Report to another process from now on."""
    process.parent = (spool, log)
    if process.native:
        process.native.report_to(os.fsencode(spool.path))


def after_fork() -> None:
    """In a new child, forget the parent's calls, but for the one that it was forked for."""
    log, spool = process.logs.get(OWNER.get()), process.spool
    process.lock, process.logs, process.spool = threading.RLock(), {}, None
    process.innermost, process.strays = {}, Strays()
    if log and spool:
        work_for(spool, log)
