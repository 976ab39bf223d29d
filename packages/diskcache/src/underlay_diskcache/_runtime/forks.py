"""What storage must do when the process forks or ends. Nothing is hooked until a cache exists."""

import atexit
import os
import sys
import threading
import weakref
from contextlib import AbstractContextManager
from typing import Protocol


class Participant(Protocol):
    def before_fork(self) -> None: ...
    def after_fork(self, in_child: bool) -> None: ...
    def close(self) -> None: ...


_mutex = threading.RLock()
_participants: "weakref.WeakSet[Participant]" = weakref.WeakSet()
_forking: list[Participant] = []
_hooked = False
_worker_hooked_in = 0  # a process id


def enrol(participant: Participant) -> None:
    global _hooked
    with _mutex:
        _participants.add(participant)
        if not _hooked:
            _hooked = True
            atexit.register(_close_all)
            if hasattr(os, "register_at_fork"):
                os.register_at_fork(
                    before=_before_fork,
                    after_in_parent=lambda: _after_fork(False),
                    after_in_child=lambda: _after_fork(True),
                )


def forks_held_off() -> AbstractContextManager[object]:
    """For a first import: a child forked meanwhile would wait for ever for that module's lock."""
    return _mutex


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
    _mutex.acquire()
    for participant in list(_participants):
        participant.before_fork()
        _forking.append(participant)


def _after_fork(in_child: bool) -> None:
    try:
        while _forking:
            _forking.pop().after_fork(in_child)
    finally:
        _mutex.release()
