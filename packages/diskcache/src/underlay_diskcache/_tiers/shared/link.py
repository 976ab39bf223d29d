"""The connection to one backend, and what happens when it fails: a timeout, a warning, a pause."""

import math
import os
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, TypeVar

from ..._runtime.warnings import warn_caller
from .address import describe, parse, redact
from .backend import Absent, Backend

T = TypeVar("T")
U = TypeVar("U")

_VARIABLE = "UNDERLAY_CACHE_REMOTE_TIMEOUT"

# Pauses after a failure, in timeouts. The pause doubles while the failures go on.
_FIRST_PAUSE = 3
_LONGEST_PAUSE = 60


class Unavailable(Absent):
    """The backend failed, or is being left alone. That has been counted and reported."""


@dataclass
class _Pause:
    until: float = -math.inf
    timeouts: int = _FIRST_PAUSE


class Link:
    """Nothing is contacted when it is made, but a bad URL or a missing library raises."""

    def __init__(self, remote: str | os.PathLike[str], readonly: bool = False) -> None:
        self.timeout = _timeout()
        self.kind, self.url = parse(remote)  # The URL may hold credentials.
        self.display = self.url if self.kind == "folder" else redact(self.url)
        self.readonly = readonly
        self.on_error: Callable[[], object] = lambda: None
        self._backends: dict[int, Backend] = {}  # by process: a forked child must not share sockets
        self._everything = _Pause()
        self._writes = _Pause()  # a full or read-only remote still serves hits
        self._warned: set[str] = set()

    def backend(self) -> Backend:
        if (backend := self._backends.get(os.getpid())) is None:
            # `S3Backend` from `s3.py` and so on, only now, so that local hits never pay for it.
            module = import_module(f".{self.kind}", __package__)
            make = getattr(module, f"{self.kind.title()}Backend")
            # The backend's own timeouts come second; they only reclaim an abandoned thread.
            backend = make(self.url, 2 * self.timeout)
            self._backends = {os.getpid(): backend}
        return backend

    def close(self) -> None:
        """Drop the connections. The next use opens new ones."""
        self._backends = {}

    def stream(
        self, work: Callable[[Backend], Iterable[T]], *, writes: bool = False, quiet: bool = False
    ) -> Generator[T, None, None]:
        """Yield what `work` yields. Raises only `Absent`, of which `Unavailable` is a kind.

        With `quiet`, a failure is not counted: it is for work that no caller is waiting on.
        """
        pause = self._writes if writes else self._everything
        if time.monotonic() < max(pause.until, self._everything.until) or (
            writes and self.readonly
        ):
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

    def call(self, work: Callable[[Backend], T], otherwise: U, **how: bool) -> T | U:
        """What `work` returns, or `otherwise` if the backend is unavailable."""
        with suppress(Unavailable):
            [result] = self.stream(lambda backend: [work(backend)], **how)
            return result
        return otherwise

    def attempt(self, work: Callable[[Backend], Iterable[object]], *, writes: bool = False) -> bool:
        """Run `work` to its end, and say whether it got there."""
        with suppress(Unavailable):
            for _ in self.stream(work, writes=writes):
                pass
            return True
        return False

    def warn(self, topic: str, message: str) -> None:
        """Warn once for each topic."""
        if topic not in self._warned:
            self._warned.add(topic)
            warn_caller(f"the remote cache {self.display} {message}")

    def _fail(self, error: Exception, pause: _Pause) -> None:
        self.on_error()
        if (now := time.monotonic()) >= pause.until:  # threads that fail together count as one
            pause.until = now + pause.timeouts * self.timeout * jitter()
            pause.timeouts = min(2 * pause.timeouts, _LONGEST_PAUSE)
        cause = describe(error, "" if self.kind == "folder" else self.url)
        self.warn("failure", f"failed ({cause}); working locally, and trying it again later")


def jitter() -> float:
    """A factor from 1 to 1.5 that spreads nodes out, and leaves the user's random state alone."""
    return 1 + os.urandom(1)[0] / 510


def _timeout() -> float:
    text = os.environ.get(_VARIABLE, "").strip()
    with suppress(ValueError):
        if 0 < (timeout := float(text or 10)) <= 1200:
            return timeout
    raise ValueError(f"{_VARIABLE} is a number of seconds, above 0 and at most 1200; got {text!r}")


def relay(work: Callable[[], Iterable[T]], timeout: float) -> Generator[T, None, None]:
    """Yield what `work()` yields in another thread; `TimeoutError` if one item takes too long.

    A system call on a hard-mounted NFS share never times out, and each client library counts its
    timeouts in its own way, so the work runs in a thread that can be abandoned. It runs at most a
    few items ahead, so memory is bounded, and stops when the caller does.
    """
    box: queue.Queue[Any] = queue.Queue(2)
    abandoned, end = threading.Event(), object()

    def run() -> None:
        try:
            for item in work():
                box.put(item)
                if abandoned.is_set():
                    return
            box.put(end)
        except BaseException as error:
            box.put(error)

    def take() -> Any:
        for _ in range(10):  # in slices, so that a suspension of this process counts as only one
            with suppress(queue.Empty):
                return box.get(timeout=timeout / 10)
        raise TimeoutError(f"no progress in {timeout:g} s ({_VARIABLE} sets that)")

    threading.Thread(target=run, name="underlay-remote", daemon=True).start()
    try:
        while (item := take()) is not end:
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        abandoned.set()
        while not box.empty():  # frees a worker that waits for room
            box.get()
