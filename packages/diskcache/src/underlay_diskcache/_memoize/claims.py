"""Waiting for the right to compute an entry, so that callers who miss together compute once.

A claim only saves work. Where waiting might never end, the caller goes ahead without one.
"""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .._runtime import threads
from .._tiers.claim import Claim

PATIENCE = 10.0  # Seconds for which a holder may do nothing but wait for other threads.

# A call may reach its own key again, as a retry does, and must not wait for itself.
_held = threads.inherited("underlay_claims")
_holders: dict[bytes, int] = {}  # The thread that computes each digest in this process.


def is_held(digest: bytes) -> bool:
    """Tell whether the call that this thread or task works for holds the claim on `digest`."""
    return digest in (_held.get() or ())


@contextmanager
def holding(digest: bytes) -> Iterator[None]:
    """Mark `digest` as held, for the code inside and for the threads that it uses."""
    threads.follow_threads()
    outer, is_first = _held.get(), digest not in _holders
    try:
        _held.set(frozenset({digest, *(outer or ())}))
        _holders.setdefault(digest, threading.get_ident())
        yield
    finally:
        if is_first:
            _holders.pop(digest, None)
        _held.set(outer)


def wait_for(claim: Claim, digest: bytes) -> None:
    """Take `claim`, unless its holder may be waiting for this very thread."""
    last_busy = time.monotonic()
    while not (is_held(digest) or claim.poll()):
        holder = _holders.get(digest)
        if holder == threading.get_ident():
            return
        if holder is None or not _only_waits(holder):
            last_busy = time.monotonic()
        elif time.monotonic() - last_busy > PATIENCE:
            return  # It may have sent this call through a queue, which no context follows.
        time.sleep(claim.pause())


def _only_waits(holder: int) -> bool:
    """Tell whether a thread, and all threads that work for a call, are waiting for other ones."""
    frames = sys._current_frames()
    del frames[threading.get_ident()]
    working = [top for thread, top in frames.items() if thread == holder or threads.is_carried(top)]
    return holder in frames and all(f.f_globals is vars(threading) for f in working)
