"""The files of large entries: written aside, flushed, renamed into place, and never changed."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import BinaryIO

from ..._runtime.errors import DamagedEntry
from ..filesystems import make_folder, open_regular
from .locks import Lock

_NAME = re.compile(r"([0-9a-f]{16})-([0-3][0-9a-f]{15})(\.entry|\.part|\.claim)")


@dataclass
class Draft:
    """A file on its way into the index."""

    token: int
    file: BinaryIO
    path: str  # once it is published
    is_indexed: bool = False

    def publish(self, durably: bool = True) -> None:
        self.file.flush()
        if durably:
            os.fsync(self.file.fileno())
        self.file.close()
        if not os.path.isdir(folder := os.path.dirname(self.path)):
            os.makedirs(folder, exist_ok=True)
        os.replace(self.file.name, self.path)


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
            return open_regular(path)
        except OSError:
            if os.path.isfile(path) and not os.path.islink(path):
                raise
            raise DamagedEntry("the file is missing") from None

    def remove(self, id: object, token: object) -> None:
        if isinstance(id, int) and isinstance(token, int):  # a damaged row may hold anything
            _unlink(self.path(id, token))

    @contextmanager
    def draft(self, id: int) -> Iterator[Draft]:
        """A new file, which is removed at the end of the block unless it `is_indexed` by then.

        From first to last its writer holds the lock of its token and has an empty `.claim` file, by
        which a later writer finds what a kill left, without listing the whole cache.
        """
        token, draft = int.from_bytes(os.urandom(8)) >> 2 | 1, None
        stem = os.path.join(self.drafts, _stem(id, token))
        with Lock(self.lock_path, token) as lock:
            lock.poll()
            try:
                if not os.path.isdir(self.drafts):
                    make_folder(os.path.dirname(self.drafts))
                    os.makedirs(self.drafts, exist_ok=True)
                try:  # Another name for an empty file takes a fraction of the time of a new one.
                    os.link(self.lock_path, stem + ".claim", follow_symlinks=False)
                except (OSError, NotImplementedError):
                    open(stem + ".claim", "xb").close()
                file = open(stem + ".part", "xb")  # noqa: SIM115 (closed by `publish`, or below)
                yield (draft := Draft(token, file, self.path(id, token)))
            finally:
                if draft and not draft.is_indexed:
                    with suppress(OSError):  # closing writes what a full disk refused before
                        draft.file.close()
                    _unlink(stem + ".part", draft.path)
                _unlink(stem + ".claim")

    def sweep(self, is_indexed: Callable[[int, int], bool], *, thorough: bool) -> None:
        """Remove what killed writers left, and if `thorough`, every file that no row refers to."""
        suspects = set(_listed(self.drafts))
        if thorough and os.path.isdir(self.entries):
            for number in range(256):
                folder = os.path.join(self.entries, f"{number:02x}")
                suspects.update(found for found in _listed(folder) if not is_indexed(*found))
        for id, token in suspects:
            with Lock(self.lock_path, token) as lock:
                if lock.poll():  # its writer is done or dead, so the index has the last word
                    if not is_indexed(id, token):
                        self.remove(id, token)
                    stem = os.path.join(self.drafts, _stem(id, token))
                    _unlink(stem + ".part", stem + ".claim")


def _stem(id: int, token: int) -> str:
    return f"{id % 2**64:016x}-{token % 2**62:016x}"


def _listed(folder: str) -> Iterator[tuple[int, int]]:
    with suppress(OSError):
        for match in filter(None, map(_NAME.fullmatch, os.listdir(folder))):
            yield int.from_bytes(bytes.fromhex(match[1]), signed=True), int(match[2], 16)


def _unlink(*paths: str) -> None:
    for path in paths:
        with suppress(OSError):  # Windows refuses while the file is mapped; a later sweep gets it
            os.unlink(path)
