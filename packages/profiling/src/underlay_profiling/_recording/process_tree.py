"""Which sessions this process records to: its own, its ancestors', and `UNDERLAY_PROFILE`'s."""

import os
import threading
import warnings
import zlib
from contextlib import suppress
from typing import NamedTuple

from . import recorder, registry
from .identity import after_fork, at_exit, has_ended, host_name, identify, pool_parent
from .layout import SUFFIX
from .recorder import Writer
from .registry import Registry, SessionInfo, Subscription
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
    return f"of{pid}.{zlib.crc32(os.fsencode(host_name())):08x}"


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


class _Membership(NamedTuple):
    session: SessionInfo
    writer: Writer | None  # None if its file could not be made
    paused_before: int = 0  # how long the session had been paused as this process joined it
    own: bool = False


class ProcessTree:
    """This process's view. A forked child starts a new one."""

    automatic_program = False  # whether `UNDERLAY_PROFILE` takes automatic spans

    def __init__(self, *, forked: bool = False) -> None:
        self.lock = threading.RLock()
        self._forked = forked
        self._syncing = False
        self._registry: Registry | None = None
        self._joined: dict[str, _Membership] = {}  # by token
        self._subscriptions: list[Subscription] | None = None
        self._whole_program: list[SessionInfo] = []
        self._awaited: str | None = None  # where a pool's parent will have its registry, if ever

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
            self._joined[session.token] = _Membership(session, writer, own=True)
            self._publish()

    def withdraw(self, session: SessionInfo) -> None:
        with self.lock:
            self._leave(session.token)
            self._publish()

    def _publish(self) -> None:
        self.sync()
        if self._registry is not None:
            self._registry.post(self._own())

    def _own(self) -> list[SessionInfo]:
        return [each.session for each in self._joined.values() if each.own]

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
        if self._awaited is None and (parent := pool_parent()):
            folder = registry.folder_of(parent)
            known = any(each.folder == folder for each in self._subscriptions)
            self._awaited = "" if known else folder
        if self._awaited and registry.is_ours(self._awaited):
            with suppress(OSError, ValueError):  # it is still being made
                self._subscriptions.append(Subscription(self._awaited))
                self._awaited = ""
        registries = [(each.counter, *each.read()) for each in self._subscriptions]
        sessions = [session for _, _, posted in registries for session in posted]
        sessions += self._whole_program + self._own()
        for token in self._joined.keys() - {session.token for session in sessions}:
            self._leave(token)
        writers = tuple(filter(None, [self._join(session) for session in sessions]))
        watched = [(counter, changes) for counter, changes, _ in registries]
        patience = round(registry.LOOK_INTERVAL * 1e9) if self._awaited else 0
        recorder.set_writers(writers, watched, any(each.paused for each in sessions), patience)

    def _discover(self) -> list[Subscription]:
        after_fork(_start_afresh)
        if (directory := os.environ.get("UNDERLAY_PROFILE", "")) not in ("", "0"):
            directory = os.path.join(_FIRST_DIRECTORY, os.path.expanduser(directory))
            session = SessionInfo(_WHOLE_PROGRAM, directory, default_max_records())
            self._whole_program = [session._replace(automatic=self.automatic_program)]
            os.environ["UNDERLAY_PROFILE"] = directory
            with suppress(OSError):  # `_join` will say why
                os.makedirs(directory, exist_ok=True)
            at_exit(self.mark_exited)
        subscriptions = []
        for folder in registry.advertised():
            with suppress(OSError, ValueError):
                subscriptions.append(Subscription(folder))
        return subscriptions

    def _join(self, session: SessionInfo) -> Writer | None:
        """The writer for it, unless it is paused."""
        if session.token not in self._joined:
            if session.paused:
                return None
            self._joined[session.token] = _Membership(session, None)
            try:
                opened = open_writer(session, child=self._forked or session.token != _WHOLE_PROGRAM)
                self._joined[session.token] = _Membership(session, opened, session.paused_for)
            except OSError as error:
                message = f"cannot record a profile in {session.directory}: {error.strerror}"
                warnings.warn(message, RuntimeWarning, stacklevel=5)
        _, writer, paused_before, _ = self._joined[session.token]
        if writer is not None:
            writer.set_paused(session.paused, session.since, session.paused_for - paused_before)
        return None if session.paused else writer

    def _leave(self, token: str) -> None:
        if writer := self._joined.pop(token).writer:
            writer.set_exited()
            writer.close()
        if not self._joined:
            recorder.forget()

    def writers(self) -> dict[Writer, SessionInfo]:
        return {each.writer: each.session for each in list(self._joined.values()) if each.writer}

    def prune_children(self) -> None:
        """Hold the files of ended children to one process's limit, as each epoch may leave more."""
        for writer, session in self.writers().items():
            if session.automatic and _delete_oldest_children(session):
                note = "The records of the oldest workers were deleted to save disk."
                writer.define(("note", note))

    def mark_exited(self) -> None:
        for writer in self.writers():
            writer.set_exited()


_tree = ProcessTree()


def process_tree() -> ProcessTree:
    return _tree


def _start_afresh() -> None:
    """In a forked child, leave the parent's files alone."""
    global _tree
    for writer in _tree.writers():
        writer.close()
    _tree = ProcessTree(forked=True)
    recorder.forget()
