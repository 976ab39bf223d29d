"""The files of large entries: written aside, flushed, renamed into place, and never changed."""

import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO, Self

from ..._runtime.errors import DamagedEntry
from ..filesystems import make_folder
from .locks import NO_FOLLOW, Lock

_NAME = re.compile(r"([0-9a-f]{16})-([0-3][0-9a-f]{15})(\.entry|\.part|\.claim)")
# A planted link must not make us read another file, nor a planted pipe make us wait.
_READ = os.O_RDONLY | NO_FOLLOW | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


class Files:
    """A file is named by its entry's id and a random token, so no name is ever used twice."""

    def __init__(self, root: str, lock_path: str) -> None:
        self.entries = os.path.join(root, "entries")
        self.drafts = os.path.join(root, "drafts")
        self.lock_path = lock_path

    def path(self, id: int, token: int) -> str:
        name = _stem(id, token)
        return f"{self.entries}{os.sep}{name[:2]}{os.sep}{name}.entry"

    def open(self, id: int, token: object) -> BinaryIO:
        """Raises `DamagedEntry` if the file is not there, and `OSError` for what may pass."""
        if not isinstance(token, int):
            raise DamagedEntry("the row has neither an entry nor a file")
        path = self.path(id, token)
        try:
            descriptor = os.open(path, _READ)
        except OSError:
            if os.path.isfile(path) and not os.path.islink(path):
                raise
            raise DamagedEntry("the file is missing") from None
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise DamagedEntry("not a regular file")
        return open(descriptor, "rb")

    def remove(self, id: object, token: object) -> None:
        if isinstance(id, int) and isinstance(token, int):  # a damaged row may hold anything
            _unlink(self.path(id, token))

    def sweep(self, is_indexed: Callable[[int, int], bool], *, thorough: bool) -> None:
        """Remove what killed writers left, and if `thorough`, every file that no row refers to."""
        suspects = set(_listed(self.drafts))
        if thorough:
            for number in range(256):
                folder = os.path.join(self.entries, f"{number:02x}")
                suspects.update(found for found in _listed(folder) if not is_indexed(*found))
        for id, token in suspects:
            lock = Lock(self.lock_path, token)
            if lock.try_acquire():  # its writer is done or dead, so the index has the last word
                try:
                    if not is_indexed(id, token):
                        self.remove(id, token)
                    for suffix in (".part", ".claim"):
                        _unlink(os.path.join(self.drafts, _stem(id, token) + suffix))
                finally:
                    lock.release()


class Draft:
    """A file on its way into the index. Unless `keep` is called, leaving the block removes it.

    From first to last its writer holds the lock of its token and has an empty `.claim` file, by
    which a later writer finds what a kill left, without listing the whole cache.
    """

    def __init__(self, files: Files, id: int) -> None:
        self.token = int.from_bytes(os.urandom(8)) >> 2 | 1
        self._id = id
        self._files = files
        self._stem = os.path.join(files.drafts, _stem(id, self.token))
        self._path = files.path(id, self.token)
        self._lock = Lock(files.lock_path, self.token)
        self._kept = False

    def __enter__(self) -> Self:
        self._lock.try_acquire()
        try:
            if not os.path.isdir(self._files.drafts):
                make_folder(os.path.dirname(self._files.drafts))
                os.makedirs(self._files.drafts, exist_ok=True)
            try:  # Another name for an empty file takes a fraction of the time of a new one.
                os.link(self._files.lock_path, self._stem + ".claim", follow_symlinks=False)
            except (OSError, NotImplementedError):
                open(self._stem + ".claim", "xb").close()
            self.file: BinaryIO = open(self._stem + ".part", "xb")
        except BaseException:
            self._tidy()
            raise
        return self

    def publish(self, durably: bool = True) -> None:
        self.file.flush()
        if durably:
            os.fsync(self.file.fileno())
        self.file.close()
        try:
            os.replace(self._stem + ".part", self._path)
        except FileNotFoundError:
            os.makedirs(os.path.dirname(self._path), exist_ok=True)
            os.replace(self._stem + ".part", self._path)

    def reopen(self) -> BinaryIO:
        return self._files.open(self._id, self.token)

    def keep(self) -> None:
        self._kept = True

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):  # closing writes what a full disk refused before
            self.file.close()
        self._tidy()

    def _tidy(self) -> None:
        if not self._kept:
            _unlink(self._stem + ".part")
            _unlink(self._path)
        _unlink(self._stem + ".claim")
        self._lock.release()


def _stem(id: int, token: int) -> str:
    return f"{id % 2**64:016x}-{token % 2**62:016x}"


def _listed(folder: str) -> Iterator[tuple[int, int]]:
    try:
        names = os.listdir(folder)
    except OSError:
        return
    for match in filter(None, map(_NAME.fullmatch, names)):
        yield int.from_bytes(bytes.fromhex(match[1]), signed=True), int(match[2], 16)


def _unlink(path: str) -> None:
    with suppress(OSError):  # Windows refuses while the file is mapped; a later sweep gets it
        os.unlink(path)
