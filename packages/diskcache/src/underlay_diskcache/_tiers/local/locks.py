"""Locks between threads and processes: one byte of one empty file for each name.

A lock on a byte range, unlike `flock`, is not inherited by a forked child, and leaves no file to
tidy. The kernel frees it when its holder dies. It belongs to the whole process, and closing any
descriptor of the file frees them all; so there is one descriptor and one table of holders.
"""

import errno
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from ..._runtime import forks
from ..filesystems import make_folder

if sys.platform == "win32":
    import msvcrt

    def _set(descriptor: int, byte: int, locked: bool) -> None:
        os.lseek(descriptor, byte, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set(descriptor: int, byte: int, locked: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, byte)


NO_FOLLOW: int = getattr(os, "O_NOFOLLOW", 0)


@dataclass
class _File:
    descriptor: int | None  # None if it cannot be opened: then only threads exclude each other
    holders: dict[int, "Lock"] = field(default_factory=dict)


class _Table:
    def __init__(self) -> None:
        self.mutex = threading.RLock()
        self.files: dict[str, _File] = {}

    def before_fork(self) -> None:
        pass  # taking the mutex here could deadlock with a thread that is opening an index

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            self.mutex = threading.RLock()
            inherited, self.files = self.files, {}
            for file in inherited.values():
                if file.descriptor is not None:
                    os.close(file.descriptor)

    def close(self) -> None:
        pass


_table = _Table()


def pauses() -> Iterator[float]:
    """How long to sleep between tries: not long at first, and never long enough to notice."""
    pause = 0.0005
    while True:
        yield pause
        pause = min(pause * 1.5, 0.05)


class Lock:
    """The lock called `number`, from 0 to 2**62, in the file at `path`. Not re-entrant.

    Waiters poll. A blocking `lockf` would report deadlocks that are not there, as it takes all the
    threads of a process for one.
    """

    def __init__(self, path: str, number: int) -> None:
        self._path = path
        self._number = number
        self._thread = 0

    def try_acquire(self) -> bool:
        with _table.mutex:
            file = _table.files.get(self._path) or _File(_open(self._path))
            _table.files[self._path] = file
            if self._number in file.holders:
                return False
            file.holders[self._number] = self
            self._thread = threading.get_ident()
            try:
                if file.descriptor is not None:
                    _set(file.descriptor, self._number, True)
            except OSError as error:
                # Any other error means that there are no locks here, and we go on without.
                if error.errno in (errno.EACCES, errno.EAGAIN):
                    self._forget(file)
                    return False
            return True

    def acquire(self, timeout: float = float("inf")) -> bool:
        deadline = time.monotonic() + timeout
        sleeps = pauses()
        while not self.try_acquire():
            if time.monotonic() > deadline:
                return False
            time.sleep(next(sleeps))
        return True

    def is_held_by_this_thread(self) -> bool:
        file = _table.files.get(self._path)
        holder = file.holders.get(self._number) if file else None
        return holder is not None and holder._thread == threading.get_ident()

    def release(self) -> None:
        """Does nothing if we do not hold it, as in a child that was forked inside the lock.

        Wherever Ctrl-C stops it, a second call does the rest.
        """
        mutex = _table.mutex
        try:  # not `with`, which in Python 3.14 can be interrupted between entering and guarding
            mutex.acquire()
            file = _table.files.get(self._path)
            if file is not None and file.holders.get(self._number) is self:
                with suppress(OSError):  # it was never locked
                    if file.descriptor is not None:
                        _set(file.descriptor, self._number, False)
                self._forget(file)
        finally:
            try:  # noqa: SIM105 (a call of `suppress` could be interrupted too)
                mutex.release()
            except RuntimeError:  # it was never acquired
                pass

    def _forget(self, file: _File) -> None:
        del file.holders[self._number]
        if not file.holders:
            del _table.files[self._path]
            if file.descriptor is not None:
                os.close(file.descriptor)


def watch_forks() -> None:
    forks.enrol(_table)


def _open(path: str) -> int | None:
    try:
        try:
            return os.open(path, os.O_RDWR | os.O_CREAT | NO_FOLLOW, 0o666)
        except FileNotFoundError:
            make_folder(os.path.dirname(path))
            return os.open(path, os.O_RDWR | os.O_CREAT | NO_FOLLOW, 0o666)
    except OSError:
        return None
