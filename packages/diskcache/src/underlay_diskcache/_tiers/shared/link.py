"""The connection to one backend, and what happens when it fails: a timeout, a warning, a pause."""

import contextlib
import os
import time
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from ..._runtime.warnings import warn_caller
from .address import Address
from .backend import Absent, Backend
from .deadline import relay
from .redaction import describe

T = TypeVar("T")

# Pauses after a failure, in timeouts. The pause doubles while the failures go on.
_FIRST_PAUSE = 3
_LONGEST_PAUSE = 60


class Unavailable(Exception):
    """The backend failed, or is being left alone. That has been counted and reported."""


class _Pause:
    def __init__(self) -> None:
        self.until = float("-inf")
        self.timeouts = _FIRST_PAUSE

    def active(self) -> bool:
        return time.monotonic() < self.until

    def begin(self, timeout: float) -> None:
        if not self.active():  # threads that fail together count as one failure
            self.until = time.monotonic() + self.timeouts * timeout * jitter()
            self.timeouts = min(2 * self.timeouts, _LONGEST_PAUSE)


def jitter() -> float:
    """A factor from 1 to 1.5 that spreads nodes out, and leaves the user's random state alone."""
    return 1 + os.urandom(1)[0] / 510


class Link:
    def __init__(self, address: Address, timeout: float) -> None:
        self.address = address
        self.timeout = timeout
        self.errors = 0
        self._backends: dict[int, Backend] = {}  # by process: a forked child must not share sockets
        self._everything = _Pause()
        self._writes = _Pause()  # a full or read-only remote still serves hits
        self._warned: set[str] = set()

    def backend(self) -> Backend:
        if (backend := self._backends.get(os.getpid())) is None:
            # The backend's own timeouts come second; they only reclaim an abandoned thread.
            backend = self.address.backend(2 * self.timeout)
            self._backends = {os.getpid(): backend}
        return backend

    def close(self) -> None:
        self._backends = {}

    def stream(
        self, work: Callable[[Backend], Iterable[T]], *, writes: bool = False, quiet: bool = False
    ) -> Generator[T, None, None]:
        """Yield what `work` yields. Raises only `Unavailable` and `Absent`.

        With `quiet`, a failure is not counted: it is for work that no caller is waiting on.
        """
        pause = self._writes if writes else self._everything
        if pause.active() or self._everything.active():
            raise Unavailable
        try:
            backend = self.backend()
            yield from relay(lambda: work(backend), self.timeout)
        except Absent:
            pause.timeouts = _FIRST_PAUSE
            raise
        except Exception as error:
            if not quiet:
                self._fail(error, self._everything if isinstance(error, TimeoutError) else pause)
            raise Unavailable from None
        pause.timeouts = _FIRST_PAUSE

    def call(self, work: Callable[[Backend], T], *, writes: bool = False, quiet: bool = False) -> T:
        [result] = self.stream(lambda backend: [work(backend)], writes=writes, quiet=quiet)
        return result

    def attempt(self, work: Callable[[Backend], Iterable[object]], *, writes: bool = False) -> bool:
        """Run `work` to its end, and say whether it got there."""
        with contextlib.suppress(Unavailable):
            for _ in self.stream(work, writes=writes):
                pass
            return True
        return False

    def warn(self, topic: str, message: str) -> None:
        """Warn once for each topic."""
        if topic not in self._warned:
            self._warned.add(topic)
            warn_caller(f"the remote cache {self.address.display} {message}")

    def _fail(self, error: Exception, pause: _Pause) -> None:
        self.errors += 1
        pause.begin(self.timeout)
        url = "" if self.address.kind == "folder" else self.address.url
        self.warn(
            "failure",
            f"failed ({describe(error, url)}); working locally, and trying it again later",
        )
