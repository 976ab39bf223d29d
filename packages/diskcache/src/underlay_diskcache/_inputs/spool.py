"""The file through which worker processes send their events to the process that started them."""

import mmap
import os
from contextlib import suppress

_HEADER = 8
_BINARY = getattr(os, "O_BINARY", 0)


class Spool:
    """It starts with a number, the generation, which is 0 while no call runs. Events follow."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._taken = _HEADER
        with open(path, "r+b") as file:
            self._header = mmap.mmap(file.fileno(), _HEADER)

    @classmethod
    def create(cls) -> "Spool":
        """Make a spool that only this user can open, and that is removed when the process ends."""
        import tempfile
        from multiprocessing.util import Finalize

        descriptor, path = tempfile.mkstemp(prefix="underlay-inputs-")
        with open(descriptor, "wb") as file:
            file.write(bytes(_HEADER))
        Finalize(None, _remove, (path,), exitpriority=-1)  # Unlike `atexit`, in workers too.
        return cls(path)

    @property
    def generation(self) -> int:
        """A number that changes with each call, so that a worker knows to report a file again."""
        return int.from_bytes(self._header[:])

    def announce(self, generation: int) -> None:
        """Set the generation. With 0, also drop the events."""
        self._header[:] = generation.to_bytes(_HEADER)
        if not generation and self._taken > _HEADER:
            with suppress(OSError):  # Windows cannot shorten a mapped file.
                os.truncate(self.path, _HEADER)
                self._taken = _HEADER

    def send(self, data: bytes) -> None:
        """Append an event, in one write. The parent may have ended."""
        with suppress(OSError):
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | _BINARY)
            with open(descriptor, "wb", buffering=0) as file:
                file.write(data)

    def take(self) -> bytes:
        """Return the events that have come since the last time."""
        with open(self.path, "rb", buffering=0) as file:
            file.seek(self._taken)
            data = file.readall()
        self._taken += len(data)
        return data


def _remove(path: str) -> None:
    with suppress(OSError):
        os.remove(path)
