"""Locks between threads and processes: one byte of one empty file for each name.

A lock on a byte range, unlike `flock`, is not inherited by a forked child, and leaves no file to
tidy. The kernel frees it when its holder dies. It belongs to the whole process, and closing any
descriptor of the file frees them all; so there is one descriptor and one table of holders.
"""

import errno
import functools
import math
import os
import sys
import threading
import time
from contextlib import suppress
from typing import NamedTuple, Self

from ..filesystems import NO_FOLLOW, make_folder

if sys.platform == "win32":
    import msvcrt

    def _set(descriptor: int, byte: int, locked: bool) -> None:
        os.lseek(descriptor, byte, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if locked else msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def _set(descriptor: int, byte: int, locked: bool) -> None:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if locked else fcntl.LOCK_UN, 1, byte)


class _File(NamedTuple):
    descriptor: int | None  # None if it cannot be opened: then only threads exclude each other
    holders: dict[int, "Lock"]


_mutex = threading.RLock()
_files: dict[str, _File] = {}


class Lock:
    """The lock called `number`, from 0 to 2**62, in the file at `path`.

    A `with` block does not take it, and releases it at the end if it was taken. Waiters poll: a
    blocking `lockf` takes all the threads of a process for one, and reports false deadlocks.
    """

    def __init__(self, path: str, number: int) -> None:
        self._path = path
        self._number = number
        self._thread = 0
        self._pause = 0.0003

    def poll(self) -> bool:
        """Take it if it is free, and return whether we hold it."""
        with _mutex:
            file = _files[self._path] = _files.get(self._path) or _File(_open(self._path), {})
            if self._number in file.holders:
                return file.holders[self._number] is self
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

    def pause(self) -> float:
        """Seconds until the next poll: few at first, and never enough to notice."""
        self._pause = min(self._pause * 1.5, 0.05)
        return self._pause

    def acquire(self, timeout: float = math.inf) -> bool:
        """Wait for it, unless an outer block of this very thread holds it."""
        deadline = time.monotonic() + timeout
        while not (self.poll() or self.is_held_by_this_thread()):
            if time.monotonic() > deadline:
                return False
            time.sleep(self.pause())
        return True

    def is_held_by_this_thread(self) -> bool:
        file = _files.get(self._path)
        holder = file.holders.get(self._number) if file else None
        return holder is not None and holder._thread == threading.get_ident()

    def release(self) -> None:
        """Does nothing if we do not hold it, as in a child that was forked inside the lock.

        Wherever Ctrl-C stops it, a second call does the rest.
        """
        try:  # not `with`, which in Python 3.14 can be interrupted between entering and guarding
            _mutex.acquire()
            file = _files.get(self._path)
            if file is not None and file.holders.get(self._number) is self:
                with suppress(OSError):  # it was never locked
                    if file.descriptor is not None:
                        _set(file.descriptor, self._number, False)
                self._forget(file)
        finally:
            try:  # noqa: SIM105 (a call of `suppress` could be interrupted too)
                _mutex.release()
            except RuntimeError:  # it was never acquired
                pass

    def _forget(self, file: _File) -> None:
        del file.holders[self._number]
        if not file.holders:
            _close(self._path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()


@functools.cache
def watch_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_forget_inherited)


def _forget_inherited() -> None:
    global _mutex  # Taking it before the fork could deadlock with a thread that opens an index.
    _mutex = threading.RLock()
    for path in list(_files):
        _close(path)


def _close(path: str) -> None:
    if (descriptor := _files.pop(path).descriptor) is not None:
        os.close(descriptor)


def _open(path: str) -> int | None:
    try:
        try:
            return os.open(path, os.O_RDWR | os.O_CREAT | NO_FOLLOW, 0o666)
        except FileNotFoundError:
            make_folder(os.path.dirname(path))
            return os.open(path, os.O_RDWR | os.O_CREAT | NO_FOLLOW, 0o666)
    except OSError:
        return None
