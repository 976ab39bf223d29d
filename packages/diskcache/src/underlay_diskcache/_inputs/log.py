"""Whose event it is: the logs of the calls that are running, in this process and its parent.

A context variable holds the *owner*, a number that stands for the running call, and follows the
call into tasks, threads and workers. An event with no running owner is a *stray*. It may come from
a library's native pool, or from a thread that serves a queue, so every running call gets it.
"""

import itertools
import os
import sys
import threading
import time
from collections.abc import Iterable
from types import CodeType
from typing import Any

from .._runtime.threads import inherited
from .events import LIST, LOOK, READ, REFUSAL, Event, pack, unpack
from .spool import Spool


class Owner(bytes):
    """Eight bytes: a serial number and a process id. native.c finds it by its type."""

    __slots__ = ()


OWNER = inherited("underlay_inputs")
MUTED = Owner(b"\xff" * 8)
_NOBODY = bytes(8)
_NATIVE_THREAD, _WORKER = 0, 1  # In place of a thread's id.
_POOLS = ("concurrent.futures.thread", "multiprocessing.pool")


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
        self.strays: dict[tuple[int, Event], int] = {}  # By thread.
        self.callers: set[int] = set()  # Threads that have made memoized calls of their own.
        self.is_done = False  # Its record has been made.
        self.outer: Owner | None = None
        self.patterns: set[str] = set()  # The parts of the globs that it has used.
        self.variables: set[str] = set()  # That it has read or set.
        self.code: dict[int, CodeType] = {}  # By id: what its key reached, and what has run.
        self.follows_code = False
        self.scope: frozenset[tuple[str, ...]] = frozenset()  # What its key was told to ignore.
        self.ignored_variables: tuple[str, ...] = ()
        self.path, self._module_count = tuple(sys.path), len(sys.modules)
        self.helpers: dict[int, int] = {}  # Each cached helper's bit, by the id of its code.

    def is_here(self) -> bool:
        """Tell whether this is the thread, and the process, in which the call began."""
        return self.thread == threading.get_ident() and self.owner in process.logs

    def modules_before(self) -> list[str]:
        """Return the names of the modules that were loaded when the call began."""
        return list(sys.modules)[: self._module_count]

    def take_strays(self) -> tuple[dict[Event, int], dict[Event, int]]:
        """Return the strays that are as good as the call's own, and those that may be its reads."""
        sure, possible = {}, {}
        others = self.callers | {threading.main_thread().ident, self.thread}
        if self.strays:
            others.update(each.ident for each in threading.enumerate() if _is_pooled(each))
        for (thread, event), when in self.strays.items():
            if thread == _NATIVE_THREAD and self.callers <= {self.thread}:
                sure[event] = when
            elif thread not in others:
                possible[event] = when
        written = {each.name for each in possible if each.kind not in (READ, LOOK, LIST)}
        return sure, {each: when for each, when in possible.items() if each.name not in written}


def _is_pooled(thread: threading.Thread) -> bool:
    """Tell a standard pool's thread, which has an owner whenever it works for a call."""
    return getattr(getattr(thread, "_target", None), "__module__", None) in _POOLS


class _Process:
    """All that a fork must start afresh."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.logs: dict[bytes, Log] = {}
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
    bits = {
        code: bit for each in tuple(process.logs.values()) for code, bit in each.helpers.items()
    }
    running, frame = 0, sys._getframe() if bits else None
    while frame:
        running, frame = running | bits.get(id(frame.f_code), 0), frame.f_back
    return running


def deliver(owner: bytes | None, events: dict[Event, int], thread: int | None = None) -> None:
    """Give events to their owner, wherever it is."""
    if log := process.logs.get(owner or _NOBODY):
        for event, when in events.items():
            log.events.setdefault(event, when)
        return
    if process.parent and thread is None:  # native.c sends its own.
        _send(process.parent[0], owner or _NOBODY, events)
    thread = threading.get_ident() if thread is None else thread
    for log in tuple(process.logs.values()):
        for event, when in events.items():
            log.strays.setdefault((thread, event), when)


def _send(spool: Spool, owner: bytes, events: dict[Event, int]) -> None:
    if generation := spool.generation:
        if process.sent[0] != generation:
            process.sent = (generation, set())
        sent = process.sent[1]
        if new := [pack(when, owner, each) for each, when in events.items() if each not in sent]:
            sent.update(events)
            with Muted():
                spool.send(b"".join(new))


def note_caller() -> None:
    """Note that this thread makes memoized calls, and so is not at work for another thread's."""
    for log in tuple(process.logs.values()):
        log.callers.add(threading.get_ident())


def collect() -> None:
    """Deliver what native code and workers have done since the last time."""
    with process.lock, Muted():
        try:
            if process.native:
                _deliver_all(unpack(process.native.drain()))
            if process.spool and process.logs:
                _deliver_all((t, _WORKER, *rest) for t, _, *rest in unpack(process.spool.take()))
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
        log.outer = OWNER.get()
        log.callers.update(other.thread for other in process.logs.values())
        note_caller()
        process.logs[log.owner] = log
        configure()


def end(log: Log) -> None:
    """Stop filling a log."""
    with process.lock:
        collect()
        process.logs.pop(log.owner, None)
        process.moved &= bool(process.logs or process.parent)
        configure()


def configure() -> None:
    """Tell native code and the workers how things stand."""
    logs = tuple(process.logs.values())
    if process.native:
        process.native.configure(bool(logs), process.moved)
    if process.spool:
        process.spool.announce(next(_serials) if logs else 0)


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
    if log and spool:
        work_for(spool, log)
