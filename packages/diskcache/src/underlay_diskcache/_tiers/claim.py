"""The right to compute one entry, among threads, processes and nodes. It only saves work."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

from .local.locks import Lock

if TYPE_CHECKING:
    from .shared.lease import Lease
    from .shared.tier import SharedTier


class Claim:
    """The local lock and then each shared tier's lease, so that one caller a node asks the remote.

    `with claim:` waits, and is re-entrant within a thread. A coroutine, which shares its thread,
    calls `poll` until that is true, sleeping for `pause()` in between, and at last `release`.
    """

    def __init__(self, lock_path: str | None, digest: bytes, tiers: Sequence["SharedTier"]) -> None:
        self._locks = [Lock(lock_path, int.from_bytes(digest[:8]) >> 2 | 1)] if lock_path else []
        self._turns: list[Lock | Lease] = [*self._locks, *(t.lease(digest.hex()) for t in tiers)]

    def poll(self) -> bool:
        """Take what is free, and return whether all is now held."""
        for turn in self._turns:
            if not turn.poll():
                self._awaited = turn
                return False
        return True

    def pause(self) -> float:
        return self._awaited.pause()

    def release(self) -> None:
        """Give up whatever is held. It may be called again, as after an interruption."""
        try:
            self._release()
        except BaseException:  # Ctrl-C must not leave others waiting for ever
            self._release()
            raise

    def _release(self) -> None:
        for turn in reversed(self._turns):
            turn.release()

    def __enter__(self) -> Self:
        try:
            if not any(lock.is_held_by_this_thread() for lock in self._locks):
                while not self.poll():
                    time.sleep(self.pause())
        except BaseException:
            self.release()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()
