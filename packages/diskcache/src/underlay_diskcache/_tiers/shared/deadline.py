"""A deadline on work that cannot be interrupted.

A system call on a hard-mounted NFS share never times out, and each client library counts its
timeouts and retries in its own way. So the work runs in a thread that the caller can abandon.
"""

import contextlib
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

_SLICES = 10


def relay(work: Callable[[], Iterable[T]], timeout: float) -> Generator[T, None, None]:
    """Yield what `work()` yields in another thread; `TimeoutError` if one item takes too long.

    The work runs at most a few items ahead, so memory is bounded, and stops when the caller does.
    """
    box: queue.Queue[tuple[bool, Any]] = queue.Queue(2)
    abandoned = threading.Event()

    def run() -> None:
        try:
            for item in work():
                box.put((False, item))
                if abandoned.is_set():
                    return
            box.put((True, None))
        except BaseException as error:
            box.put((True, error))

    threading.Thread(target=run, name="underlay-remote", daemon=True).start()
    try:
        while True:
            finished, item = _take(box, timeout)
            if not finished:
                yield item
            elif item is None:
                return
            else:
                raise item
    finally:
        abandoned.set()
        with contextlib.suppress(queue.Empty):  # frees a worker that waits for room
            while True:
                box.get_nowait()


def _take(box: queue.Queue[T], timeout: float) -> T:
    # In slices, so that time for which this whole process was suspended counts as one slice only.
    for _ in range(_SLICES):
        with contextlib.suppress(queue.Empty):
            return box.get(timeout=timeout / _SLICES)
    raise TimeoutError(f"no progress in {timeout:g} s (UNDERLAY_CACHE_REMOTE_TIMEOUT sets that)")
