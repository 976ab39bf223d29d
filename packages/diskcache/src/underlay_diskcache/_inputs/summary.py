"""From all that happened to paths during a call, to the inputs that a hit must check."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from . import events as kinds
from .anchors import Anchors
from .code import is_on_path, source_state
from .events import Event, Input, Stamp, stamp_of
from .exclusions import CACHE_FOLDER, Exclusions, is_below, is_lock, upwards
from .files import (
    FOLDER,
    LARGEST_HASHED,
    MISSING,
    Hasher,
    is_settled,
    link_state,
    listing_state,
    matching,
    names_in,
)
from .log import Log
from .policy import Policy
from .texts import all_in

ALSO_RELATIVE = "also relative"
_UNSEEN: Any = ...  # As an event spells it too.


@dataclass(slots=True)
class _Use:
    """What a call did with one path."""

    name: str  # As the call first spelled it.
    other_names: tuple[str, ...] = ()
    seen: Stamp | None = _UNSEEN  # When the call first looked.
    read: Stamp | None = None  # When it first read what it had not written.
    is_update: bool = False  # It was opened to read and write, and never only to read.
    written: bool = False
    appended: Stamp | None = _UNSEEN
    is_sure: bool = False  # Otherwise it was a stray, and may have been another's doing.
    is_source: bool = False
    is_resolved: bool = False
    command: str | None = None  # That named it. It is empty for a text in the key.
    listings: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class Circumstances:
    """What the summary must know of the call."""

    log: Log
    policy: Policy
    started: int  # By the clock that stamps files.
    working: str
    anchors: Anchors
    reads_times: bool  # Its code mentions a file's time, which so counts as well as the content.


class Summary:
    """`inputs` has what must be checked, and `refusal` any reason why that would not be enough."""

    def __init__(self, call: Circumstances, hasher: Hasher) -> None:
        self.inputs: set[Input] = set()
        self.refusal: str | None = None
        self.stamps: dict[str, Stamp] = {}  # By which a hit knows those files without hashing.
        self._call, self._hasher = call, hasher
        self._uses: dict[str, _Use] = {}  # By the path with its folder resolved.
        self._folders: dict[str, tuple[str, str]] = {}
        self._here = os.path.join(call.working, os.curdir, "")
        self._made: set[str] = set()
        self._budget = LARGEST_HASHED  # For the files that were not even read.

    def add(self, events: dict[Event, int], possible: Iterable[Event] = ()) -> "Summary":
        """Take in the call's events, by their times, and reads that may be the call's."""
        gave_environment = any(each.kind == kinds.GAVE_ENVIRONMENT for each in events)
        for event in [*sorted(events, key=events.__getitem__), *possible]:
            if event.kind == kinds.FOUND:
                # A copy of all the variables is taken to have been for the other program.
                if not (gave_environment and event.detail[:2] == ("variable", "*")):
                    self.inputs.add(Input(*event.detail))
            elif event.kind == kinds.REFUSAL:
                self.refusal = event.detail
            elif event.name:
                self._take(event, event in events)
        self._follow_unseen_renames(events)
        for kind, name, stamp, _, _ in events:
            if kind == kinds.NAMED and stamp and stat.S_ISDIR(stamp[0]):
                path = self._paths(name)[1]
                for event in () if path in self._exclusions else all_in(name, path):
                    self._take(event, is_sure=True)
        for path, use in self._uses.items():
            if not self._is_excluded(path, use):
                self.inputs.update(self._by_each_name(path, use))
        return self

    def _by_each_name(self, path: str, use: _Use) -> Iterator[Input]:
        """Yield a path's inputs under each of its names, which may lead apart one day."""
        names = dict.fromkeys(map(_tidy, (use.name, *use.other_names)), "")
        if use.is_resolved and not use.written:
            yield from (link for name in names for link in self._links(name))
        for name in list(names) if use.other_names else ():
            if (
                not os.path.isabs(name)
                and (whole := os.path.join(self._call.working, name)) in names
            ):
                names[whole] = ALSO_RELATIVE  # Which follows the working folder too.
                del names[name]
        for each in self._inputs(path, use):
            for name, mark in names.items() if each.kind != "source" else [(each.name, "")]:
                yield Input(
                    each.kind, name, each.state, each.detail if each.kind == "folder" else mark
                )

    def _paths(self, name: str) -> tuple[str, str]:
        """Return a name made absolute, and that with the links to its folder resolved."""
        folder, last = os.path.split(name)
        if last in ("", ".", ".."):
            folder, last = name, ""
        if folder not in self._folders:
            whole = os.path.join(self._call.working, folder)
            spellings = (os.path.normpath(whole), os.path.realpath(whole))
            self._folders[folder] = (os.path.join(spellings[0], ""), os.path.join(spellings[1], ""))
        plain, real = self._folders[folder]
        return (plain + last, real + last) if last else (plain[:-1] or plain, real[:-1] or real)

    def _take(self, event: Event, is_sure: bool) -> None:
        kind, name, stamp, detail, _ = event
        name = name.removeprefix(self._here)
        path = self._paths(name)[1]
        use = self._uses.get(path) or self._uses.setdefault(path, _Use(name))
        if use.is_sure and not is_sure and kind != kinds.READ:
            return
        use.is_sure |= is_sure
        if name != use.name:
            use.other_names += (name,) * (name not in use.other_names)
        if kind == kinds.LIST:
            use.listings.append(detail or ("", _UNSEEN, False))
        elif kind == kinds.RENAME:
            self._rename(path, use, self._paths(detail or ".")[1], stamp)
        elif kind == kinds.MAKE_FOLDER:
            self._made.add(path)
            use.written = True
        elif kind == kinds.WRITE or (kind == kinds.UPDATE and stamp and not stamp[3]):
            if not (use.read and stamp and stamp[3]):  # LMDB opens to write, and then does not.
                use.written = True
            if (
                use.is_update and use.written and _is_hdf5(path)
            ):  # Which opens a file before it replaces it.
                use.read = None
        elif kind in (kinds.APPEND, kinds.READ_OR_APPEND):
            if use.appended is _UNSEEN:
                use.appended = stamp
            if kind == kinds.READ_OR_APPEND and stamp == stamp_of(path) and not use.written:
                use.read, use.appended = use.read or stamp, _UNSEEN
        else:
            is_link = stamp is not None and stat.S_ISLNK(stamp[0])
            if use.seen is _UNSEEN and not is_link:
                use.seen = stamp
            use.is_resolved |= kind == kinds.LINK
            use.is_source |= kind == kinds.READ_SOURCE
            if kind == kinds.NAMED and not (stamp and stat.S_ISDIR(stamp[0])):
                use.command = detail or ""
            elif kind not in (kinds.LOOK, kinds.LINK) and stamp and not stat.S_ISDIR(stamp[0]):
                if use.appended is not _UNSEEN and not (use.appended and use.appended[3]):
                    use.written = True  # It reads back a file that it began.
                if not use.written:
                    use.is_update = kind == kinds.UPDATE and (use.is_update or not use.read)
                    use.read = use.read or stamp

    def _rename(self, path: str, use: _Use, source: str, stamp: Stamp | None) -> None:
        use.written = True
        if stamp and stat.S_ISDIR(stamp[0]):
            self._made.add(path)
            for old, moved in list(self._uses.items()):
                if moved.written and is_below(old, source):
                    rest = old[len(source) :]
                    new = self._uses.setdefault(path + rest, _Use(use.name + rest, is_sure=True))
                    new.written = True

    def _follow_unseen_renames(self, events: Iterable[Event]) -> None:
        """Find by its inode what Rust's `tempfile` renamed, as it does so without the C library."""
        for kind, name, stamp, _, _ in events:
            if kind == kinds.WRITE and stamp and os.path.basename(name).startswith(".tmp"):
                folder = os.path.dirname(name)
                with (
                    suppress(OSError),
                    os.scandir(os.path.dirname(self._paths(name)[1])) as entries,
                ):
                    for each in (each for each in entries if each.inode() == stamp[2]):
                        self._take(Event(kinds.WRITE, os.path.join(folder, each.name)), True)

    @cached_property
    def _exclusions(self) -> Exclusions:
        return Exclusions([folder for name, folder in self._call.anchors if name[0] != "~"])

    def _is_excluded(self, path: str, use: _Use) -> bool:
        plain = self._paths(use.name)[0]
        if plain in self._exclusions or (path != plain and path in self._exclusions):
            return True
        if is_lock(path) and (use.written or not use.read or not use.read[3] or "lock." in path):
            return True
        if path.endswith(("-shm", ".gitignore")) and _is_bookkeeping(path):
            return True
        return self._call.policy.ignores(self._call.working, plain, path)

    def _inputs(self, path: str, use: _Use) -> Iterator[Input]:
        name, now = _tidy(use.name), stamp_of(path)
        is_own = bool(self._made) and any(each in self._made for each in upwards(path))
        for patterns, names, by_user in use.listings:
            if now or not is_own:
                yield self._listing(path, name, patterns, _UNSEEN if is_own else names, by_user)
        before = use.read or use.seen
        if (
            not use.is_source
            and not use.written
            and (code := self._imported(path, use)) is not None
        ):
            yield from code
        elif (
            use.read
            and not is_own
            and (use.written or use.appended is not _UNSEEN or _differ(now, before))
        ):
            # What came into being during the call, and is gone, was some program's temporary file.
            if use.is_sure and (now or use.read[5] < self._call.started):
                self.refusal = (
                    f"`{name}` changed after the call had read it, so a hit could not stand for "
                    "the call. Write to another file, or leave this one out with "
                    f"ignore=Path({name!r})"
                )
        elif use.read and stat.S_ISFIFO(use.read[0]) and use.is_sure and not is_own:
            self.refusal = f"it read `{name}`, a pipe, whose content cannot be checked later"
        elif use.written or is_own or (use.command is not None and now != before):
            if use.command and before and not use.written and self._is_only_file(use) and now:
                self.refusal = f"a program that it ran changed `{name}`, its only input"
            elif now and (use.written or use.appended is _UNSEEN):
                yield from self._output(path, name, now)
        elif use.read or (use.command is not None and now):
            yield self._file("file", path, name, now)
        elif use.appended is _UNSEEN and use.seen is not _UNSEEN and not use.listings:
            yield from self._looked_at(path, name, use, now)
        if self._call.reads_times and now and before == now and stat.S_ISREG(now[0]):
            yield Input("time", name, str(now[4]))

    def _is_only_file(self, use: _Use) -> bool:
        """Tell whether a program was given this one file, so that it must have read it too."""
        others = (each for each in self._uses.items() if each[1].command == use.command)
        return not any(
            each is not use and each.seen and path not in self._exclusions for path, each in others
        )

    def _file(self, kind: str, path: str, name: str, now: Any, hashed: bool = True) -> Input:
        if now and stat.S_ISREG(now[0]) and is_settled(now):
            self.stamps[name] = now
        return Input(kind, name, self._hasher.state(path, now, hashed))

    def _output(self, path: str, name: str, now: Stamp) -> Iterator[Input]:
        found = self._file("output", path, name, now)
        if found.state != MISSING and not (found.state == FOLDER and path in self._implied):
            yield found

    def _looked_at(self, path: str, name: str, use: _Use, now: Stamp | None) -> Iterator[Input]:
        if use.seen is None:
            if use.is_sure or now is None:
                yield Input("stat", name, MISSING)
        elif stat.S_ISDIR(use.seen[0]):
            if path not in self._implied and (now or use.seen[5] < self._call.started):
                yield Input("stat", name, FOLDER)
        elif not _differ(now, use.seen) or not stat.S_ISREG(use.seen[0]):
            hashed = use.seen[3] <= self._budget
            self._budget -= use.seen[3] * hashed
            yield self._file("stat", path, name, now, hashed)
        elif now and now[1:3] in _open_logs():
            return  # A rotating handler looks at its file before each line.
        elif use.is_sure and (now or use.seen[5] < self._call.started):
            yield Input("stat", name, self._hasher.state(path, use.seen, hashed=False))

    @cached_property
    def _implied(self) -> set[str]:
        """The folders that need no check: they hold what is checked, or Python searches them."""
        used = (path for path, use in self._uses.items() if use.written or type(use.seen) is tuple)
        holders = {os.path.dirname(path) for path in used}
        holders.update(folder for _, folder in self._call.anchors)
        holders.update(self._paths(each + os.sep)[1] for each in sys.path if type(each) is str)
        holders.update(map(os.path.dirname, _module_files(len(sys.modules))))
        return {each for holder in holders for each in upwards(holder)}

    def _listing(self, path: str, name: str, patterns: str, names: Any, by_user: bool) -> Input:
        if names is _UNSEEN:
            return Input("folder", name, listing_state(names_in(path, patterns)), patterns)
        if names is not None and (own := self._written_in.get(path)):
            there = matching(names_in(path, patterns) or (), patterns)
            # A temporary file was never part of it. A library lists a folder that it saves to, in
            # order to clear it, and would do the same with its own files there.
            kept = (each for each in there if each.rstrip("/") in own)
            kept = (each for each in kept if not by_user or each in names)
            names = {*(each for each in names if each.rstrip("/") not in own), *kept}
        return Input("folder", name, listing_state(names), patterns)

    @cached_property
    def _written_in(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for path, use in self._uses.items():
            if use.written:
                found.setdefault(os.path.dirname(path), set()).add(os.path.basename(path))
        return found

    def _links(self, name: str) -> Iterator[Input]:
        """Yield the links on the way to a path. Code that resolves them never opens that path."""
        call = self._call
        for each in upwards(_tidy(name)):
            whole = self._paths(each)[0]
            is_outside = any(is_below(folder, whole) for _, folder in self._call.anchors)
            is_left_out = whole in self._exclusions or call.policy.ignores(call.working, whole)
            if not is_outside and not is_left_out and os.path.islink(whole):
                yield Input("link", each, link_state(whole))

    def _imported(self, path: str, use: _Use) -> list[Input] | None:
        """Return what counts of a module's file, or `None` if the path is no such thing."""
        if not path.endswith((".py", ".pyc", ".so", ".pyd", ".zip", ".pkg")):
            return None
        plain = self._paths(use.name)[0]
        is_probe = plain in sys.path or path.endswith(".pkg") or f"{os.sep}__init__." in path
        if use.seen is None and is_probe:
            return []
        files = _module_files(len(sys.modules))
        module = files.get(plain) or files.get(path) or files.get(os.path.realpath(path))
        if module is None:
            return None
        log = self._call.log
        if not path.endswith(".py") or module in log.modules_before():
            return []
        # Loaded during the call by its file's name, which no key can follow.
        is_plain_import = is_on_path(module, plain, log.path) or not self._call.policy.code
        return [] if is_plain_import else [Input("source", plain, source_state(plain))]


def _differ(now: Stamp | None, before: Stamp | None) -> bool:
    """Tell whether a file has changed in a call. SQLite's `chown` and the like are no change."""
    return (now and now[1:5]) != (before and before[1:5])


def _tidy(name: str) -> str:
    """Normalise a name, unless that could change its meaning, as `link/..` shows."""
    return name if ".." in name else os.path.normpath(name)


def _is_hdf5(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(4) == b"\x89HDF"
    return False


def _is_bookkeeping(path: str) -> bool:
    """Tell SQLite's shared memory, and the `.gitignore` that a cache writes in its folder."""
    folder, name = os.path.split(path)
    with suppress(OSError):
        return name != ".gitignore" or any(map(CACHE_FOLDER.fullmatch, os.listdir(folder)))
    return False


@lru_cache(maxsize=1)
def _module_files(_module_count: int) -> dict[str, str]:
    found: dict[str, str] = {}
    for name, module in list(sys.modules.items()):
        with suppress(AttributeError):
            file = object.__getattribute__(module, "__dict__").get("__file__")  # It may be lazy.
            if isinstance(file, str) and "-packages" not in file:
                found.setdefault(os.path.abspath(file), name)
    return found | {os.path.realpath(file): n for file, n in found.items() if n == "__main__"}


def _open_logs() -> set[tuple[int, int]]:
    """Return the device and inode of each file that this process has open to append to."""
    found = set()
    with suppress(OSError, ImportError):
        import fcntl

        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if descriptor in (1, 2) or fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND:
                    status = os.fstat(descriptor)
                    found.add((status.st_dev, status.st_ino))
    return found
