"""Leases, so that nodes that miss together compute once.

A lease is a small record, created exclusively and renewed while its holder computes. An expired one
is never deleted to make way, as two nodes could each delete the other's replacement. The next
generation (`NAME.lease1` after `NAME.lease0`) is created instead, which only one node can do.

Leases only save work. Whenever in doubt, the node goes ahead and computes.
"""

import contextlib
import os
import threading
import time

from .backend import Backend, Holder
from .link import Link, jitter

_LIFETIME = 3.0  # in timeouts
_RENEWALS = 3  # in a lifetime, so that one may fail
_LONGEST_LIFETIME = 3600.0  # seconds, whatever a record claims
_GENERATIONS = 16

# If a value cannot be shared, each holder finishes with nothing published. Without a limit on the
# holders that a node waits for, a thousand nodes would then compute one after another.
_HOLDERS = 2


class Lease:
    """The turn to compute one entry. `poll` asks for it, and never waits."""

    def __init__(self, link: Link, name: str) -> None:
        self._link = link
        self._name = name
        self._wanted = True
        self._seconds = _LIFETIME * link.timeout
        self._record = f"{self._seconds:g} {os.urandom(12).hex()}".encode()
        self._began = time.monotonic()
        self._waited_for: set[bytes] = set()
        self._held: list[str] = []  # the expired generations, then ours
        self._pid = os.getpid()
        self._released = threading.Event()
        self._renewer: threading.Thread | None = None

    def poll(self) -> bool:
        """Whether the wait is over: the lease is ours, the entry is there, or the remote failed."""
        if self._wanted:
            held: list[str] | None = self._link.call(self._step, otherwise=[], writes=True)
            if held is None:
                return False
            self._wanted, self._held = False, held
            if held:
                renewer = threading.Thread(
                    target=self._renew, args=held[-1:], name="underlay-lease", daemon=True
                )
                with contextlib.suppress(RuntimeError):  # no threads left: the lease just expires
                    renewer.start()
                    self._renewer = renewer
        return True

    def pause(self) -> float:
        """Seconds until the next poll: a tenth of the wait so far, so long waits ask seldom."""
        waited = time.monotonic() - self._began
        return min(max(waited / 10, 0.05), self._link.timeout) * jitter()

    def release(self) -> None:
        if self._held and self._pid == os.getpid():  # a forked child does not own its parent's
            self._released.set()  # first, so that an interrupted release lets the lease expire
            if self._renewer:
                self._renewer.join()  # or a late renewal would bring the lease back
            held, self._held = self._held, []
            self._link.attempt(lambda backend: backend.release(held))

    def _step(self, backend: Backend) -> list[str] | None:
        """The generations that are now ours, none to go ahead without, or None to wait."""
        names = []
        for generation in range(_GENERATIONS):
            names.append(name := f"{self._name}.lease{generation}")
            # A first claim usually succeeds. After that, look first: reads are cheaper than writes.
            holder = backend.holder(name) if self._waited_for else None
            if holder is None:
                if self._waited_for and backend.exists(self._name):
                    return []
                if backend.claim(name, self._record, self._seconds):
                    return names
                holder = backend.holder(name)
                if holder is None:  # released just now, or not a lease at all
                    self._waited_for.add(os.urandom(8))
                    break
            if holder.record == self._record:  # the client retried a claim that had succeeded
                return names
            if not self._expired(holder):
                self._waited_for.add(holder.record)
                break
        else:
            return []
        # An empty record is one caught between its creation and its first write.
        return [] if len(self._waited_for - {b""}) > _HOLDERS else None

    def _expired(self, holder: Holder) -> bool:
        try:
            seconds = min(_LONGEST_LIFETIME, float(holder.record.partition(b" ")[0]))
        except ValueError:
            seconds = self._seconds
        return abs(holder.age) > seconds

    def _renew(self, name: str) -> None:
        def renew(backend: Backend) -> None:
            backend.renew(name, self._record, self._seconds)

        while not self._released.wait(self._seconds / _RENEWALS):
            self._link.call(renew, otherwise=None, quiet=True)
