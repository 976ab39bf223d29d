"""Events with no running owner, and which calls they may belong to.

They come from a library's native pool, from a thread that serves a queue, or from a worker that an
earlier call started. Doubt fails closed: a read counts for every call that was running, unless its
thread is known to have other business.
"""

import os
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable

from .events import LIST, LOOK, READ, Event

NATIVE_THREAD, WORKER = 0, 1  # In place of a thread's id.
_POOLS = ("concurrent.futures.thread", "multiprocessing.pool")


class Strays:
    """Those since the oldest running call began. Nothing here grows with the number of calls."""

    def __init__(self) -> None:
        self.events: deque[tuple[int, int, Event]] = deque()  # Each with its time and thread.
        self.calling: Counter[int] = Counter()  # How many calls each thread is in.
        self.claims: deque[tuple[int, object, set[str]]] = deque()  # Of calls that have ended.
        self.crowded_until = 0  # When unrelated calls last ran side by side.
        self._called: dict[int, int] = {}  # When each thread last made a call of its own.

    def note_caller(self, thread: int) -> None:
        """Note that a thread makes memoized calls, and so is not at work for another thread's."""
        self._called[thread] = time.monotonic_ns()

    def drop_before(self, when: float) -> None:
        """Forget what no running call can have caused."""
        for each in (self.events, self.claims):
            while each and each[0][0] < when:
                each.popleft()
        if when == float("inf"):
            self._called.clear()

    def since(self, began: int) -> tuple[dict[Event, int], dict[Event, int], dict[Event, int]]:
        """Return a call's own, the reads that may be, and the reads of pools that it shared."""
        sure: dict[Event, int] = {}
        possible: dict[Event, int] = {}
        pooled: dict[Event, int] = {}
        if events := [each for each in self.events.copy() if each[0] >= began]:
            others = {thread for thread, when in self._called.copy().items() if when >= began}
            others.update(+self.calling, filter(None, map(_id_if_busy, threading.enumerate())))
            for when, thread, event in events:
                if thread == NATIVE_THREAD:
                    (pooled if self.crowded_until >= began else sure).setdefault(event, when)
                elif thread not in others:
                    possible.setdefault(event, when)
        return sure, _reads(possible), _reads(pooled)


def _id_if_busy(thread: threading.Thread) -> int | None:
    """Tell the main thread, and a standard pool's, which has an owner when it works for a call."""
    is_pooled = getattr(getattr(thread, "_target", None), "__module__", None) in _POOLS
    return thread.ident if is_pooled or thread is threading.main_thread() else None


def _reads(events: dict[Event, int]) -> dict[Event, int]:
    written = {each.name for each in events if each.kind not in (READ, LOOK, LIST)}
    return {each: when for each, when in events.items() if each.name not in written}


def paths_of(names: Iterable[str]) -> set[str]:
    """Return the paths that a call has a claim on, from the names that it used itself."""
    return {os.path.abspath(name) for name in names if name}
