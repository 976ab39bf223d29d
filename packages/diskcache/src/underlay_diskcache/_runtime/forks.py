"""Staying sound when the process forks or ends. Nothing is hooked until a cache exists."""

import atexit
import os
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    lazy_property = cached_property
else:

    class lazy_property(cached_property):
        """It has no lock. On Python 3.11 all instances share one, which a fork may leave held."""

        def __get__(self, instance, owner=None):
            if instance is None:
                return self
            return vars(instance).setdefault(self.attrname, self.func(instance))


class Participant(Protocol):
    def before_fork(self) -> None: ...
    def after_fork(self, in_child: bool) -> None: ...
    def close(self) -> None: ...


_PATIENCE = 30.0  # Seconds that a fork waits for a thread, which might be waiting for the forker.

_holding_off: dict[object, int] = {}  # The thread of each block of `forks_held_off`.
_mutex = threading.RLock()
_participants: "weakref.WeakSet[Participant]" = weakref.WeakSet()
_forking: list[Participant] = []
_hooked = False
_worker_hooked_in = 0  # a process id


def watch() -> None:
    """Hook into forks and the exit, once."""
    global _hooked
    with _mutex:
        if not _hooked:
            _hooked = True
            atexit.register(_close_all)
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(
                    before=_before_fork,
                    after_in_parent=lambda: _after_fork(False),
                    after_in_child=lambda: _after_fork(True),
                )


def enrol(participant: Participant) -> None:
    with _mutex:
        watch()
        _participants.add(participant)


@contextmanager
def forks_held_off() -> Iterator[None]:
    """For code that may import: a child forked meanwhile would wait for ever for a module's lock.

    Any number of threads may be inside at once.
    """
    mark = object()
    try:
        with _mutex:
            watch()
            _holding_off[mark] = threading.get_ident()
        yield
    finally:
        _holding_off.pop(mark, None)


def close_when_worker_ends() -> None:
    """A forked `multiprocessing` worker skips `atexit`, but runs that module's finalizers."""
    global _worker_hooked_in
    util = sys.modules.get("multiprocessing.util")
    if util and _worker_hooked_in != os.getpid():
        _worker_hooked_in = os.getpid()
        util.Finalize(None, _close_all, exitpriority=0)


def _close_all() -> None:
    with _mutex:
        participants = list(_participants)
    for participant in participants:
        participant.close()


def _before_fork() -> None:
    own, deadline = {threading.get_ident()}, time.monotonic() + _PATIENCE
    _mutex.acquire()
    while not own.issuperset(_holding_off.copy().values()) and time.monotonic() < deadline:
        _mutex.release()
        try:
            time.sleep(0.002)
        finally:
            _mutex.acquire()
    for participant in list(_participants):
        participant.before_fork()
        _forking.append(participant)


def _after_fork(in_child: bool) -> None:
    try:
        if in_child:
            _holding_off.clear()
        while _forking:
            _forking.pop().after_fork(in_child)
    finally:
        _mutex.release()
