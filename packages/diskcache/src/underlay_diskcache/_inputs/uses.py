"""What a call did with each path: its events, folded in the order in which they happened."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from . import events as kinds
from .events import Event
from .exclusions import is_below
from .files import INODE, Stamp, has_content, is_folder, is_link, stamp_of

UNSEEN: Any = ...  # As against `None`, which was seen to be missing.


@dataclass(slots=True)
class Use:
    """What a call did with one path."""

    plain: str  # Its first name, made absolute.
    path: str  # That, with the links to its folder resolved.
    names: list[str]  # Each way in which the call spelled it.
    seen: Stamp | None = UNSEEN  # When it first looked.
    read: Stamp | None = None  # When it first read what it had not written.
    appended: Stamp | None = UNSEEN  # When it first opened it as a log.
    written: bool = False
    listings: list[tuple[str, Any, bool]] = field(default_factory=list)  # As `LIST` has them.
    command: str | None = None  # That named it. It is empty for a text in the key.
    is_sure: bool = False  # Otherwise it was a stray, and may have been another's doing.
    is_update: bool = False  # It was opened to read and write, and never only to read.
    is_source: bool = False  # The user's own code read it, even if it is a module's file.
    is_resolved: bool = False  # The call followed its links by hand.


class Uses(dict[str, Use]):
    """By `Use.path`."""

    def __init__(self, working: str) -> None:
        self.made: set[str] = set()  # The folders that the call made.
        self.in_folder: defaultdict[str, dict[str, Use]] = defaultdict(dict)  # By name.
        self._working, self._here = working, os.path.join(working, os.curdir, "")
        self._folders: dict[str, tuple[str, str]] = {}

    def spellings(self, name: str) -> tuple[str, str]:
        """Return a name made absolute, and that with the links to its folder resolved."""
        folder, last = os.path.split(name)
        if last in ("", ".", ".."):
            folder, last = name, ""
        if folder not in self._folders:
            whole = os.path.join(self._working, folder)
            plain, real = os.path.normpath(whole), os.path.realpath(whole)
            self._folders[folder] = (os.path.join(plain, ""), os.path.join(real, ""))
        plain, real = self._folders[folder]
        return (plain + last, real + last) if last else (plain[:-1] or plain, real[:-1] or real)

    def take(self, event: Event, is_sure: bool = True) -> None:
        """Fold in the next event."""
        kind, name, stamp, detail, _ = event
        name = name.removeprefix(self._here)
        plain, path = self.spellings(name)
        if ".." not in name:  # Or this could change its meaning, as `link/..` shows.
            name = os.path.normpath(name)
        if not (use := self.get(path)):
            folder, last = os.path.split(path)
            use = self[path] = self.in_folder[folder][last] = Use(plain, path, [name])
        if use.is_sure and not is_sure and kind != kinds.READ:
            return
        use.is_sure |= is_sure
        if name not in use.names:
            use.names.append(name)
        if kind == kinds.LIST:
            use.listings.append(detail or ("", UNSEEN, False))
        elif kind in (kinds.RENAME, kinds.MAKE_FOLDER):
            use.written = True
            if kind == kinds.MAKE_FOLDER or is_folder(stamp):
                self._make(path, name, detail and self.spellings(detail)[1])
        elif kind == kinds.WRITE or (kind == kinds.UPDATE and not has_content(stamp)):
            # LMDB opens a file to write, and then does not. HDF5 opens one, and then replaces it.
            use.written |= not (use.read and has_content(stamp))
            if use.written and use.is_update and _is_hdf5(path):
                use.read = None
        elif kind == kinds.READ_OR_APPEND and stamp == stamp_of(path):
            _read(use, kind, stamp)
        elif kind in (kinds.APPEND, kinds.READ_OR_APPEND):
            use.appended = stamp if use.appended is UNSEEN else use.appended
        else:
            if use.seen is UNSEEN and not is_link(stamp):
                use.seen = stamp
            use.is_resolved |= kind == kinds.LINK
            use.is_source |= kind == kinds.READ_SOURCE
            if kind == kinds.NAMED and not is_folder(stamp):
                use.command = detail or ""
            elif kind not in (kinds.LOOK, kinds.LINK) and not is_folder(stamp):
                _read(use, kind, stamp)

    def _make(self, path: str, name: str, source: str | None) -> None:
        """Note a new folder, and what the call had written in it under an earlier name."""
        self.made.add(path)
        if source:
            for old in [old for old, use in self.items() if use.written and is_below(old, source)]:
                self.take(Event(kinds.WRITE, name + old[len(source) :]))

    def follow_unseen_renames(self, events: Iterable[Event]) -> None:
        """Find by its inode what Rust's `tempfile` renamed, as it does so without the C library."""
        for kind, name, stamp, _, _ in events:
            if kind == kinds.WRITE and stamp and os.path.basename(name).startswith(".tmp"):
                folder = os.path.dirname(name)
                with suppress(OSError), os.scandir(os.path.join(self._working, folder)) as entries:
                    for each in entries:
                        if each.inode() == stamp[INODE]:
                            self.take(Event(kinds.WRITE, os.path.join(folder, each.name)))


def _read(use: Use, kind: int, stamp: Stamp | None) -> None:
    if use.appended is not UNSEEN and not has_content(use.appended):
        use.written = True  # It reads back a file that it began.
    if not use.written:
        use.is_update = kind == kinds.UPDATE and (use.is_update or not use.read)
        use.read = use.read or stamp


def _is_hdf5(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(4) == b"\x89HDF"
    return False
