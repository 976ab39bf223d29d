"""The files and the writer of one running session."""

import os
from contextlib import suppress
from pathlib import Path

from ._analysis._model import Recording
from ._formats._record_file import read_files, read_memory
from ._recording import _cuda
from ._recording._family import family, open_writer
from ._recording._layout import SUFFIX
from ._recording._noticeboard import Notice
from ._recording._recorder import now
from ._recording._storage import unique_name


class Capture:
    """With no `directory`, this process records to memory and its children to temporary files."""

    def __init__(self, directory: Path | None, max_records: int) -> None:
        self._family = family()
        self._kept = directory is not None
        if directory is not None:
            directory.mkdir(parents=True, exist_ok=True)
        board = self._family.board()
        self._begin(Notice("", str(directory or board.folder), max_records))

    @property
    def is_ours(self) -> bool:
        """False in a forked child, which inherits the object but not the session."""
        return self._family is family()

    @property
    def paused(self) -> bool:
        return self._notice.paused

    def _begin(self, notice: Notice) -> None:
        with self._family.lock:
            notice = notice._replace(token=unique_name(), paused_for=0)
            self.writer = open_writer(notice, child=False, on_disk=self._kept)
            self._notice, self._storage, self._paused_at = notice, self.writer.storage, now()
            self._family.announce(notice, self.writer)

    def set_paused(self, paused: bool) -> None:
        with self._family.lock:
            if paused != self.paused:
                self._notice = self._notice._replace(paused=paused, paused_for=self._paused_for())
                self._paused_at = now()
                self.writer.set_paused(self._notice.paused_for)
                self._family.announce(self._notice, self.writer)

    def _paused_for(self) -> int:
        return self._notice.paused_for + (now() - self._paused_at if self.paused else 0)

    def _catch_up(self) -> None:
        _cuda.resolve(wait=True)
        self.writer.set_paused(self._paused_for())
        self.writer.set_end(now())

    def read(self) -> tuple[list[Recording], list[str]]:
        """What has been recorded so far, and notes on what could not be read."""
        if self.is_ours:
            self._catch_up()
        return self._read()

    def _read(self) -> tuple[list[Recording], list[str]]:
        recordings, notes = read_files(self._files())
        if not os.path.isdir(self._notice.directory):
            lost = "all that was" if self._kept else "whatever child processes had"
            notes.append(f"{self._notice.directory} was deleted, with {lost} recorded there.")
        return (recordings if self._kept else [read_memory(self._storage), *recordings]), notes

    def finish(self) -> tuple[list[Recording], list[str]]:
        try:
            self._catch_up()
        finally:
            self._family.withdraw(self._notice)
        result = self._read()
        if not self._kept:
            self._delete_files()
        return result

    def restart(self) -> None:
        """Throw away all that has been recorded, and go on."""
        with self._family.lock:
            self._family.withdraw(self._notice)
            self._delete_files()
            self._begin(self._notice)

    def _files(self) -> list[Path]:
        return sorted(Path(self._notice.directory).glob(f"{self._notice.token}-*{SUFFIX}"))

    def _delete_files(self) -> None:
        for path in self._files():
            with suppress(OSError):  # Windows refuses while a worker has it mapped
                os.unlink(path)
