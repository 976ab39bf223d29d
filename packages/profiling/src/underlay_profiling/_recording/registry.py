"""How a process tells its descendants which sessions it has open.

It keeps a private folder with the list of them and a mapped counter of changes to that list. A
descendant finds the folder in its environment and compares the counter at every span, so a worker
that outlives one session follows its parent into the next. A pool's worker that is older than the
folder keeps looking for it, under a name that it can work out from its parent's pid.
"""

import mmap
import os
import sys
import time
import warnings
from contextlib import suppress
from typing import Any, NamedTuple

from .identity import at_exit, process_state
from .recorder import MAX_WATCHED

_VARIABLE = "UNDERLAY_PROFILE_PARENTS"
LOOK_INTERVAL = 0.01  # seconds between a worker's looks for its parent's folder


class SessionInfo(NamedTuple):
    """An open session."""

    token: str  # begins the name of each of its files
    directory: str
    max_records: int
    paused: bool = False
    paused_for: int = 0  # nanoseconds, over the pauses that have ended
    since: int = 0  # when it was last paused or unpaused
    automatic: bool = False


class Registry:
    """This process's own registry."""

    def __init__(self) -> None:
        import tempfile

        self._pid, self._changes = os.getpid(), 0
        self.folder, self.findable = folder_of(self._pid), True
        try:
            os.mkdir(self.folder, 0o700)
        except OSError:  # the name is taken, or the temporary folder has been moved
            self.folder, self.findable = tempfile.mkdtemp(prefix="underlay-profile-"), False
        with open(os.path.join(self.folder, "changes"), "w+b", buffering=0) as file:
            file.write(bytes(8))
            self._counter = mmap.mmap(file.fileno(), 8)
        at_exit(self._remove)
        if pool_workers():
            time.sleep(LOOK_INTERVAL)  # so that each looks again before its next span

    @property
    def exists(self) -> bool:
        """False once something, such as a cleaner of old temporary files, has deleted it."""
        return os.path.exists(os.path.join(self.folder, "changes"))

    def post(self, sessions: list[SessionInfo]) -> None:
        """A full disk must not cost this process its own profile, so that is only a warning."""
        import json

        path = os.path.join(self.folder, "sessions")
        try:
            with open(path + ".new", "w", encoding="utf-8") as file:
                json.dump(sessions, file)
            os.replace(path + ".new", path)
        except OSError as error:
            with suppress(OSError):
                os.unlink(path)  # which takes no room, and reads as no sessions
            if sessions:
                message = f"cannot write {path} ({error}), so child processes are not recorded"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._changes += 1
        if not self._counter.closed:  # a session may begin in a later exit hook
            self._counter[:] = self._changes.to_bytes(8, sys.byteorder)

    def advertise(self) -> None:
        """Name this registry, after the ancestors', to the processes that start from now on."""
        folders = os.pathsep.join(dict.fromkeys([*advertised(), self.folder]))
        os.environ[_VARIABLE] = inherited_settings()[_VARIABLE] = folders

    def _remove(self) -> None:
        import shutil

        if os.getpid() == self._pid:
            self._counter.close()  # Windows does not delete a file that is mapped
            shutil.rmtree(self.folder, ignore_errors=True)


class Subscription:
    """An ancestor's registry. Raises `OSError` if that has gone."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        with open(os.path.join(folder, "changes"), "r+b") as file:
            self.counter = mmap.mmap(file.fileno(), 8)

    def read(self) -> tuple[int, list[SessionInfo]]:
        """The count comes first, so that a change made meanwhile is noticed at the next span."""
        import json

        changes = int.from_bytes(self.counter[:], sys.byteorder)
        try:
            with open(os.path.join(self.folder, "sessions"), encoding="utf-8") as file:
                return changes, [SessionInfo(*fields[:7]) for fields in json.load(file)]
        except FileNotFoundError:
            return changes, []


def folder_of(pid: int) -> str:
    import tempfile

    return os.path.join(tempfile.gettempdir(), f"underlay-profile-{pid}-{process_state(pid)[1]}")


def is_ours(folder: str) -> bool:
    """Whether it exists and is this user's, since anyone can make a folder of a known name."""
    try:
        return not hasattr(os, "getuid") or os.lstat(folder).st_uid == os.getuid()
    except OSError:
        return False


def pool_workers() -> set[int]:
    """The pids of this process's children that `multiprocessing` or a pool built on it started."""
    processes = sys.modules.get("multiprocessing.process")
    return {child.pid for child in processes.active_children()} if processes else set()


def advertised() -> list[str]:
    """The folders of the registries that this process was told of, nearest last."""
    lists = os.environ.get(_VARIABLE, ""), inherited_settings().get(_VARIABLE, "")
    folders = dict.fromkeys(folder for text in lists for folder in text.split(os.pathsep) if folder)
    return list(folders)[-MAX_WATCHED:]


def inherited_settings() -> dict[str, Any]:
    """What `multiprocessing` hands to a child, even from a fork server with an old environment."""
    processes = sys.modules.get("multiprocessing.process")
    return getattr(processes.current_process(), "_config", {}) if processes else {}
