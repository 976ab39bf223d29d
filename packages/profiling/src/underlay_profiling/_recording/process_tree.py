"""Which sessions this process records to: its own, its ancestors', and `UNDERLAY_PROFILE`'s."""

import os
import threading
import warnings
from contextlib import suppress

from . import recorder
from .identity import identify
from .layout import SUFFIX
from .recorder import Writer
from .registry import Registry, SessionInfo, Subscription, advertised
from .storage import Storage, unique_name

DEFAULT_MAX_RECORDS = 12_000_000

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
    process = identify(child=child)
    rank = "" if process["rank"] is None else f"rank{process['rank']}-"
    name = f"{session.token}-{rank}{os.getpid()}-{unique_name()}{SUFFIX}"
    path = os.path.join(session.directory, name) if on_disk else None
    return Writer(Storage(path, process), session.max_records)


class ProcessTree:
    """This process's view. A forked child starts a new one."""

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
            self._own.pop(session.token)[1].close()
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
        registries = [(registry.counter, *registry.read()) for registry in self._subscriptions]
        sessions = [session for _, _, posted in registries for session in posted]
        ended = self._joined.keys() - {session.token for session in sessions + self._whole_program}
        for token in ended:
            if writer := self._joined.pop(token)[0]:
                writer.close()
        if ended and not self._joined and not self._own:
            recorder.forget()
        writers = [self._join(session, child=True) for session in sessions]
        writers += [self._join(session, child=self._forked) for session in self._whole_program]
        writers += [writer for session, writer in self._own.values() if not session.paused]
        watched = [(counter, changes) for counter, changes, _ in registries]
        recorder.set_writers(tuple(filter(None, writers)), watched)

    def _discover(self) -> list[Subscription]:
        _install_hooks()
        if (directory := os.environ.get("UNDERLAY_PROFILE", "")) not in ("", "0"):
            directory = os.path.join(_FIRST_DIRECTORY, os.path.expanduser(directory))
            self._whole_program = [SessionInfo("run", directory, default_max_records())]
            os.environ["UNDERLAY_PROFILE"] = directory
            with suppress(OSError):  # `_join` will say why
                os.makedirs(directory, exist_ok=True)
        subscriptions = []
        for folder in advertised():
            with suppress(OSError, ValueError):
                subscriptions.append(Subscription(folder))
        return subscriptions

    def _join(self, session: SessionInfo, *, child: bool) -> Writer | None:
        if session.paused:
            return None
        if session.token not in self._joined:
            self._joined[session.token] = None, 0
            try:
                self._joined[session.token] = open_writer(session, child=child), session.paused_for
            except OSError as error:
                message = f"cannot record a profile in {session.directory}: {error.strerror}"
                warnings.warn(message, RuntimeWarning, stacklevel=5)
        writer, paused_before = self._joined[session.token]
        if writer is not None:
            writer.set_paused(session.paused_for - paused_before)
        return writer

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
