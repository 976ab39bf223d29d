"""The files and the writer of one running session."""

import os
from contextlib import suppress
from pathlib import Path

from .._formats.model import Recording
from .._formats.record_file import read_files, read_memory
from .._libraries import automatic, cuda
from .._recording.layout import SUFFIX
from .._recording.process_tree import open_writer, process_tree
from .._recording.recorder import now
from .._recording.registry import SessionInfo, pool_workers
from .._recording.storage import unique_name


class Capture:
    """With no `directory`, this process records to memory and its children to temporary files."""

    def __init__(self, directory: Path | None, max_records: int, auto: bool) -> None:
        self._tree = process_tree()
        self._kept = directory is not None
        if directory is not None:
            directory.mkdir(parents=True, exist_ok=True)
        registry = self._tree.registry()
        # Workers that are running already may have no way to learn of the session.
        self._older = pool_workers() if auto or not registry.findable else set()
        folder = str(directory or registry.folder)
        self._begin(SessionInfo("", folder, max_records, automatic=auto))
        if auto:
            automatic.start()

    @property
    def is_ours(self) -> bool:
        """False in a forked child, which inherits the object but not the session."""
        return self._tree is process_tree()

    def _begin(self, session: SessionInfo) -> None:
        with self._tree.lock:
            self.session = session._replace(token=unique_name(), paused_for=0, since=now())
            self.writer = open_writer(self.session, child=False, on_disk=self._kept)
            self._storage = self.writer.storage
            self._tree.announce(self.session, self.writer)

    def set_paused(self, paused: bool) -> None:
        with self._tree.lock:
            if paused != (was := self.session).paused:
                time = now()
                paused_for = was.paused_for + (time - was.since if was.paused else 0)
                self.session = was._replace(paused=paused, paused_for=paused_for, since=time)
                self._tree.announce(self.session, self.writer)

    def _catch_up(self) -> None:
        cuda.resolve()
        self.writer.set_end(now())

    def read(self) -> tuple[list[Recording], list[str]]:
        """What has been recorded so far, and notes on what could not be read."""
        if self.is_ours:
            self._catch_up()
        recordings, notes = read_files(self._files())
        if not os.path.isdir(self.session.directory):
            lost = "all that was" if self._kept else "whatever child processes had"
            notes.append(f"{self.session.directory} was deleted, with {lost} recorded there.")
        reached = {each.pid for each in recordings if each.samples or not each.automatic}
        if missed := self._older - reached:
            what = "automatic spans and samples" if self.session.automatic else "spans"
            notes.append(
                f"The {what} of workers that began before the session were not recorded "
                f"(pid {', '.join(map(str, sorted(missed)))}). Start the session first."
            )
        return (recordings if self._kept else [read_memory(self._storage), *recordings]), notes

    def finish(self) -> tuple[list[Recording], list[str]]:
        try:
            if self.session.automatic:
                automatic.stop()
            self._catch_up()
        finally:
            self._tree.withdraw(self.session)
        result = self.read()
        if not self._kept:
            self._delete_files()
        return result

    def restart(self) -> None:
        """Throw away all that has been recorded, and go on."""
        with self._tree.lock:
            self._tree.withdraw(self.session)
            self._delete_files()
            self._begin(self.session)

    def _files(self) -> list[Path]:
        return sorted(Path(self.session.directory).glob(f"{self.session.token}-*{SUFFIX}"))

    def _delete_files(self) -> None:
        for path in self._files():
            with suppress(OSError):  # Windows refuses while a worker has it mapped
                path.unlink()
