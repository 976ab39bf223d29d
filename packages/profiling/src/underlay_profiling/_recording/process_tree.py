"""Which sessions this process records to: its own, its ancestors', and `UNDERLAY_PROFILE`'s."""

import os
import threading
import warnings
import zlib
from contextlib import suppress

from . import recorder
from .identity import at_exit, has_ended, identify, pool_parent
from .layout import SUFFIX
from .recorder import Writer
from .registry import (
    LOOK_INTERVAL,
    Registry,
    SessionInfo,
    Subscription,
    advertised,
    folder_of,
    is_ours,
)
from .storage import Storage, unique_name

DEFAULT_MAX_RECORDS = 12_000_000
LEAST_ROOM_FOR_CHILDREN = 16 << 20  # bytes
_WHOLE_PROGRAM = "run"  # the token of `UNDERLAY_PROFILE`'s session

try:
    _FIRST_DIRECTORY = os.getcwd()  # what a relative UNDERLAY_PROFILE meant, before any chdir
except OSError:
    _FIRST_DIRECTORY = ""


def default_max_records() -> int:
    text = os.environ.get("UNDERLAY_PROFILE_MAX_RECORDS", "").strip()
    try:
        if (limit := int(text or DEFAULT_MAX_RECORDS)) >= 0:
            return min(limit, 2**62)
    except ValueError:
        pass
    raise ValueError(f"UNDERLAY_PROFILE_MAX_RECORDS must be a whole number, but is {text!r}")


def open_writer(session: SessionInfo, *, child: bool, on_disk: bool = True) -> Writer:
    process = identify(child=child) | {"automatic": session.automatic}
    rank = "" if process["rank"] is None else f"rank{process['rank']}-"
    parent = _tag(process["parent_pid"])
    name = f"{session.token}-{rank}{os.getpid()}-{unique_name()}-{parent}{SUFFIX}"
    path = os.path.join(session.directory, name) if on_disk else None
    writer = Writer(Storage(path, process), session.max_records, automatic=session.automatic)
    if session.automatic or session.token == _WHOLE_PROGRAM:
        writer.show_state()
    return writer


def _tag(pid: int) -> str:
    """Ends the names of the files of that process's children, in a folder that hosts may share."""
    import platform

    return f"of{pid}.{zlib.crc32(os.fsencode(platform.node())):08x}"


def _delete_oldest_children(session: SessionInfo) -> bool:
    room, deleted = max(session.max_records * 32, LEAST_ROOM_FOR_CHILDREN), False
    start, end = f"{session.token}-", f"-{_tag(os.getpid())}{SUFFIX}"
    with suppress(OSError), os.scandir(session.directory) as entries:
        files = [
            each for each in entries if each.name.startswith(start) and each.name.endswith(end)
        ]
        for file in sorted(files, key=lambda file: -file.stat().st_mtime):
            if has_ended(int(file.name.split("-")[-3])):
                room -= file.stat().st_size
                if room < 0:
                    os.unlink(file)
                    deleted = True
    return deleted


def _finish(writer: Writer) -> None:
    writer.set_exited()
    writer.close()


class ProcessTree:
    """This process's view. A forked child starts a new one."""

    automatic_program = False  # whether `UNDERLAY_PROFILE` takes automatic spans

    def __init__(self, *, forked: bool = False) -> None:
        self.lock = threading.RLock()
        self._forked = forked
        self._syncing = False
        self._registry: Registry | None = None
        self._own: dict[str, tuple[SessionInfo, Writer]] = {}
        # For each session that is not ours: the writer, and how long it was paused before us.
        self._joined: dict[str, tuple[Writer | None, int]] = {}
        self._subscriptions: list[Subscription] | None = None
        self._whole_program: list[SessionInfo] = []
        self._sessions: list[SessionInfo] = []  # those that are not ours
        self._parent: int | None = None
        self._awaited = ""  # where the parent's registry will be, if it ever has one

    def registry(self) -> Registry:
        with self.lock:
            self.sync()  # first, so that we never subscribe to ourselves
            if self._registry is None or not self._registry.exists:
                self._registry = Registry()
            self._registry.advertise()
            return self._registry

    def announce(self, session: SessionInfo, writer: Writer) -> None:
        """Open one of this process's own sessions, or change it."""
        with self.lock:
            self._own[session.token] = session, writer
            self._publish()

    def withdraw(self, session: SessionInfo) -> None:
        with self.lock:
            _finish(self._own.pop(session.token)[1])
            if not self._own and not self._joined:
                recorder.forget()
            self._publish()

    def _publish(self) -> None:
        self.sync()
        if self._registry is not None:
            self._registry.post([session for session, _ in self._own.values()])

    def sync(self) -> None:
        """Tell the recorder where to record now."""
        with self.lock:
            if self._syncing:  # a finalizer's or a signal handler's span, in the midst of this
                return
            self._syncing = True
            try:
                self._sync()
            finally:
                self._syncing = False

    def _sync(self) -> None:
        if self._subscriptions is None:
            self._subscriptions = self._discover()
        if self._parent is None and (parent := pool_parent()):
            self._parent, folder = parent, folder_of(parent)
            self._awaited = (
                "" if any(each.folder == folder for each in self._subscriptions) else folder
            )
        if self._awaited and is_ours(self._awaited):
            with suppress(OSError, ValueError):  # it is still being made
                self._subscriptions.append(Subscription(self._awaited))
                self._awaited = ""
        registries = [(registry.counter, *registry.read()) for registry in self._subscriptions]
        sessions = [session for _, _, posted in registries for session in posted]
        self._sessions = sessions + self._whole_program
        ended = self._joined.keys() - {session.token for session in self._sessions}
        for token in ended:
            if writer := self._joined.pop(token)[0]:
                _finish(writer)
        if ended and not self._joined and not self._own:
            recorder.forget()
        writers = [self._join(session, child=True) for session in sessions]
        writers += [self._join(session, child=self._forked) for session in self._whole_program]
        writers += [writer for session, writer in self._own.values() if not session.paused]
        watched = [(counter, changes) for counter, changes, _ in registries]
        paused = any(each.paused for each in [*sessions, *(own for own, _ in self._own.values())])
        patience = round(LOOK_INTERVAL * 1e9) if self._awaited else 0
        recorder.set_writers(tuple(filter(None, writers)), watched, paused, patience)

    def _discover(self) -> list[Subscription]:
        _install_hooks()
        if (directory := os.environ.get("UNDERLAY_PROFILE", "")) not in ("", "0"):
            directory = os.path.join(_FIRST_DIRECTORY, os.path.expanduser(directory))
            self._whole_program = [
                SessionInfo(
                    _WHOLE_PROGRAM,
                    directory,
                    default_max_records(),
                    automatic=self.automatic_program,
                )
            ]
            os.environ["UNDERLAY_PROFILE"] = directory
            with suppress(OSError):  # `_join` will say why
                os.makedirs(directory, exist_ok=True)
            at_exit(self.mark_exited)
        subscriptions = []
        for folder in advertised():
            with suppress(OSError, ValueError):
                subscriptions.append(Subscription(folder))
        return subscriptions

    def _join(self, session: SessionInfo, *, child: bool) -> Writer | None:
        if session.token not in self._joined:
            if session.paused:
                return None
            self._joined[session.token] = None, 0
            try:
                self._joined[session.token] = open_writer(session, child=child), session.paused_for
            except OSError as error:
                message = f"cannot record a profile in {session.directory}: {error.strerror}"
                warnings.warn(message, RuntimeWarning, stacklevel=5)
        writer, paused_before = self._joined[session.token]
        if writer is not None:
            writer.set_paused(session.paused, session.since, session.paused_for - paused_before)
        return None if session.paused else writer

    def prune_children(self, writer: Writer) -> None:
        """Hold the files of ended children to one process's limit, as each epoch may leave more."""
        with self.lock:
            known = [(each, self._joined.get(each.token, [None])[0]) for each in self._sessions]
            known += self._own.values()
        for session, its_writer in known:
            if its_writer is writer and _delete_oldest_children(session):
                note = "The records of the oldest workers were deleted to save disk."
                writer.write_line(("note", note))

    def mark_exited(self) -> None:
        for writer, _ in list(self._joined.values()):
            if writer is not None:
                writer.set_exited()

    def abandon(self) -> None:
        """In a forked child, leave the parent's files alone."""
        for _, own in self._own.values():
            own.close()
        for joined, _ in self._joined.values():
            if joined is not None:
                joined.close()


_tree = ProcessTree()
_hooked = False


def process_tree() -> ProcessTree:
    return _tree


def _install_hooks() -> None:
    global _hooked
    if not _hooked:
        _hooked = True
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_start_afresh)


def _start_afresh() -> None:
    global _tree
    _tree.abandon()
    _tree = ProcessTree(forked=True)
    recorder.forget()
