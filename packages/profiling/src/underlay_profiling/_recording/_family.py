"""Which sessions this process records to: its own, its ancestors', and `UNDERLAY_PROFILE`'s."""

import atexit
import os
import threading
import warnings
from contextlib import suppress

from . import _cuda, _recorder
from ._identity import identify
from ._layout import SUFFIX
from ._noticeboard import Notice, Noticeboard, Subscription, advertised
from ._recorder import Writer
from ._storage import Storage, unique_name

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


def open_writer(notice: Notice, *, child: bool, on_disk: bool = True) -> Writer:
    process = identify(child=child)
    rank = "" if process["rank"] is None else f"rank{process['rank']}-"
    name = f"{notice.token}-{rank}{os.getpid()}-{unique_name()}{SUFFIX}"
    path = os.path.join(notice.directory, name) if on_disk else None
    return Writer(Storage(path, process), notice.max_records)


class Family:
    """This process's view. A forked child starts a new one."""

    def __init__(self, *, forked: bool = False) -> None:
        self.lock = threading.RLock()
        self._forked = forked
        self._following = False
        self._board: Noticeboard | None = None
        self._own: dict[str, tuple[Notice, Writer]] = {}
        # For each session that is not ours: the writer, and how long it was paused before us.
        self._joined: dict[str, tuple[Writer | None, int]] = {}
        self._subscriptions: list[Subscription] | None = None
        self._whole_program: list[Notice] = []

    def board(self) -> Noticeboard:
        with self.lock:
            self.follow()  # first, so that we never subscribe to ourselves
            if self._board is None or not self._board.exists:
                self._board = Noticeboard()
            self._board.advertise()
            return self._board

    def announce(self, notice: Notice, writer: Writer) -> None:
        """Open one of this process's own sessions, or change it."""
        with self.lock:
            self._own[notice.token] = notice, writer
            self._publish()

    def withdraw(self, notice: Notice) -> None:
        with self.lock:
            self._own.pop(notice.token)[1].close()
            if not self._own and not self._joined:
                _recorder.forget()
            self._publish()

    def _publish(self) -> None:
        self.follow()
        if self._board is not None:
            self._board.post([notice for notice, _ in self._own.values()])

    def follow(self) -> None:
        """Tell the recorder where to record now."""
        with self.lock:
            if self._following:  # a finalizer's or a signal handler's span, in the midst of this
                return
            self._following = True
            try:
                self._follow()
            finally:
                self._following = False

    def _follow(self) -> None:
        if self._subscriptions is None:
            self._subscriptions = self._discover()
        boards = [(board.counter, *board.read()) for board in self._subscriptions]
        notices = [notice for _, _, posted in boards for notice in posted]
        ended = self._joined.keys() - {notice.token for notice in notices + self._whole_program}
        for token in ended:
            if writer := self._joined.pop(token)[0]:
                writer.close()
        if ended and not self._joined and not self._own:
            _recorder.forget()
        writers = [self._join(notice, child=True) for notice in notices]
        writers += [self._join(notice, child=self._forked) for notice in self._whole_program]
        writers += [writer for notice, writer in self._own.values() if not notice.paused]
        watched = [(counter, changes) for counter, changes, _ in boards]
        _recorder.set_writers(tuple(filter(None, writers)), watched)

    def _discover(self) -> list[Subscription]:
        _install_hooks()
        if (directory := os.environ.get("UNDERLAY_PROFILE", "")) not in ("", "0"):
            directory = os.path.join(_FIRST_DIRECTORY, os.path.expanduser(directory))
            self._whole_program = [Notice("run", directory, default_max_records())]
            os.environ["UNDERLAY_PROFILE"] = directory
            with suppress(OSError):  # `_join` will say why
                os.makedirs(directory, exist_ok=True)
        subscriptions = []
        for folder in advertised():
            with suppress(OSError, ValueError):
                subscriptions.append(Subscription(folder))
        return subscriptions

    def _join(self, notice: Notice, *, child: bool) -> Writer | None:
        if notice.paused:
            return None
        if notice.token not in self._joined:
            self._joined[notice.token] = None, 0
            try:
                self._joined[notice.token] = open_writer(notice, child=child), notice.paused_for
            except OSError as error:
                message = f"cannot record a profile in {notice.directory}: {error.strerror}"
                warnings.warn(message, RuntimeWarning, stacklevel=5)
        writer, paused_before = self._joined[notice.token]
        if writer is not None:
            writer.set_paused(notice.paused_for - paused_before)
        return writer

    def abandon(self) -> None:
        """In a forked child, leave the parent's files alone."""
        for _, own in self._own.values():
            own.close()
        for joined, _ in self._joined.values():
            if joined is not None:
                joined.close()


_family = Family()
_hooked = False


def family() -> Family:
    return _family


def follow() -> None:
    _family.follow()


def _install_hooks() -> None:
    global _hooked
    if not _hooked:
        _hooked = True
        atexit.register(_cuda.resolve, wait=True)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=_start_afresh)


def _start_afresh() -> None:
    global _family
    _family.abandon()
    _family = Family(forked=True)
    _recorder.forget()
