"""The right to compute one entry, among threads, processes and nodes. It only saves work."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from .local.locks import Lock, pauses

if TYPE_CHECKING:
    from .shared.tier import SharedTier


class Claim:
    """The local lock and then each shared tier's lease, so that one caller a node asks the remote.

    `with claim:` waits, and is re-entrant within a thread. A coroutine, which shares its thread,
    calls `poll` until that is true, sleeping for `pause()` in between, and at last `release`.
    """

    def __init__(self, lock_path: str | None, digest: bytes, tiers: Sequence["SharedTier"]) -> None:
        self._lock = Lock(lock_path, int.from_bytes(digest[:8]) >> 2 | 1) if lock_path else None
        self._locked = False
        self._leases = [tier.lease(digest.hex()) for tier in tiers]
        self._leased = 0
        self._pauses = pauses()

    def poll(self) -> bool:
        """Take what is free, and return whether all is now held."""
        self._locked = self._locked or self._lock is None or self._lock.try_acquire()
        while self._locked and self._leased < len(self._leases):
            if not self._leases[self._leased].poll():
                return False
            self._leased += 1
        return self._locked

    def pause(self) -> float:
        return self._leases[self._leased].pause() if self._locked else next(self._pauses)

    def release(self) -> None:
        """Give up whatever is held. It may be called again, as after an interruption."""
        try:
            self._release()
        except BaseException:  # Ctrl-C must not leave others waiting for ever
            self._release()
            raise

    def _release(self) -> None:
        if self._locked:
            for lease in reversed(self._leases):
                lease.release()
        self._locked, self._leased = False, 0
        if self._lock:
            self._lock.release()

    def __enter__(self) -> Self:
        if self._locked or (self._lock and self._lock.is_held_by_this_thread()):
            return self
        try:
            while not self.poll():
                time.sleep(self.pause())
        except BaseException:
            self.release()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()
