"""A download in progress: a hidden file beside the destination, which a later call can resume.

Correctness does not rest on the lock, which a network mount may not honour. A partial file belongs
to one version of the server's file and is never truncated, so two writers can only agree.
"""

import contextlib
import os
import re
from pathlib import Path
from typing import BinaryIO

from .notes import Note


def temporary(folder: Path) -> Path:
    return folder / f".fetch-{os.urandom(8).hex()}.part"


class Partial:
    def __init__(self, folder: Path, source: str, note: Note) -> None:
        self._source = source
        self._note = note
        self.path = temporary(folder)
        self.validator = ""  # the ETag or date of the version held; without one, no resuming
        self.total: int | None = None
        self.inherited = False  # whether some of it is from an earlier call
        self._adopt()

    @property
    def size(self) -> int:
        with contextlib.suppress(FileNotFoundError):
            return self.path.stat().st_size
        return 0

    def restart(self, validator: str, total: int | None) -> None:
        self.discard()
        self.validator, self.total = validator, total
        self._remember()
        self.path.touch()

    def open(self, start: int) -> BinaryIO:
        file = self.path.open("r+b")
        file.seek(start)
        return file

    def discard(self) -> None:
        self.path.unlink(missing_ok=True)
        self._note.erase()
        self.path = temporary(self.path.parent)
        self.validator, self.total, self.inherited = "", None, False

    def _remember(self) -> None:
        self._note.write(
            source=self._source, file=self.path.name, validator=self.validator, total=self.total
        )

    def _adopt(self) -> None:
        match self._note.read():
            case {
                "source": source,
                "file": str(name),
                "validator": str(validator),
                "total": int() | None as total,
            } if re.fullmatch(r"\.fetch-[0-9a-f]+\.part", name):
                left = self.path.with_name(name)
                with contextlib.suppress(OSError):  # gone, or a colleague's
                    if source == self._source and validator and os.access(left, os.W_OK):
                        self.path = left
                        self.validator, self.total, self.inherited = validator, total, True
                    else:
                        left.unlink()
