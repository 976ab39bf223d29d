"""From all that happened to paths during a call, to the inputs that a hit must check."""

import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from .._keys import library_named
from . import events as kinds
from .anchors import Anchors
from .code import is_on_path, loaded_source, source_state
from .events import Event, Input, Stamp, stamp_of
from .exclusions import Exclusions, is_below, is_bookkeeping, is_lock, upwards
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
from .lazy import lazy_property
from .log import Log
from .policy import Policy
from .texts import all_in, globs_in
from .uses import UNSEEN, Use, Uses, is_folder

ALSO_RELATIVE = "also relative"
_IMPORTED = (".py", ".pyc", ".so", ".pyd", ".zip", ".pkg")
_PROFILE = ".uprof"  # A running profiler extends such a file.
_run_by_path: set[str] = set()  # The Python files that a call has loaded by their path.


@dataclass(frozen=True)
class Circumstances:
    """What the summary must know of the call."""

    log: Log
    policy: Policy
    started: int  # By the clock that stamps files.
    working: str
    anchors: Anchors
    reads_times: bool  # Its code mentions a file's time, which so counts as well as the content.
    texts: Callable[[], set[str]]  # Gives those in its arguments and its code.


class Summary:
    """`inputs` has what must be checked, and `refusal` any reason why that would not be enough."""

    def __init__(self, call: Circumstances, hasher: Hasher) -> None:
        self.inputs: set[Input] = set()
        self.refusal: str | None = None
        self.imported: set[str] = set()  # The modules that a library imported for the call.
        self.stamps: dict[str, Stamp] = {}  # By which a hit knows those files without hashing.
        self._call, self._hasher = call, hasher
        self._uses = Uses(call.working)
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
                self._uses.take(event, event in events)
        self._uses.follow_unseen_renames(events)
        for name in {e.name for e in events if e.kind == kinds.NAMED and is_folder(e.stamp)}:
            path = self._uses.spellings(name)[1]
            for event in () if path in self._exclusions else all_in(name, path):
                self._uses.take(event)
        for path, use in self._uses.items():
            self.inputs.update(self._by_each_name(path, use))
        return self

    def _by_each_name(self, path: str, use: Use) -> Iterator[Input]:
        """Yield a path's inputs under each of its names, which may lead apart one day."""
        plain = self._uses.spellings(use.names[0])[0]
        if self._is_left_out(plain, path, use):
            return
        names = dict.fromkeys(map(_tidy, use.names), "")
        leads_out = path != plain and path in self._exclusions  # Into a library's cache, say.
        if leads_out or (use.is_resolved and not use.written):
            yield from (link for name in names for link in self._links(name))
        for name in list(names) if len(names) > 1 else ():
            whole = os.path.join(self._call.working, name)
            if whole != name and whole in names:
                names[whole] = ALSO_RELATIVE  # An absolute name follows the working folder too.
                del names[name]
        for kind, own, state, detail in () if leads_out else self._inputs(path, use):
            for name, mark in [(own, "")] if kind == "source" else names.items():
                yield Input(kind, name, state, detail if kind == "folder" else mark)

    @lazy_property
    def _exclusions(self) -> Exclusions:
        return Exclusions([folder for name, folder in self._call.anchors if name[0] != "~"])

    def _is_left_out(self, plain: str, path: str, use: Use) -> bool:
        is_read = use.read and use.read[3] and not use.written  # As `uv.lock` may be.
        return (
            plain in self._exclusions
            or is_bookkeeping(path)
            or (is_lock(path) and not is_read)
            or (path.endswith(_PROFILE) and (use.written or use.is_update))
            or self._call.policy.ignores(self._call.working, plain, path)
        )

    def _inputs(self, path: str, use: Use) -> Iterator[Input]:
        name, now, before = _tidy(use.names[0]), stamp_of(path), use.read or use.seen
        is_own = bool(self._uses.made) and not self._uses.made.isdisjoint(upwards(path))
        for patterns, names, by_user in use.listings if now or not is_own else ():
            if not (patterns or by_user) and (patterns := self._library_glob(path, names)):
                names = names if names in (None, UNSEEN) else matching(names, patterns)
            yield self._listing(path, name, patterns, UNSEEN if is_own else names, by_user)
        if (code := self._imported(path, use)) is not None:
            yield from code
        elif use.read and not is_own and (why := self._objection(name, use, now)) is not None:
            self.refusal = (use.is_sure and why) or self.refusal
        elif use.written or is_own or (use.command is not None and _differ(now, before)):
            if use.command and before and now and not use.written and self._is_only_file(use):
                self.refusal = f"a program that it ran changed `{name}`, its only input"
            elif now and (use.written or use.appended is UNSEEN):
                yield from self._output(path, name, now)
        elif use.read or (use.command is not None and now):
            yield self._file("file", path, name, now)
        elif use.appended is UNSEEN and use.seen is not UNSEEN and not use.listings:
            yield from self._looked_at(path, name, use, now)
        if self._call.reads_times and now and before == now and path not in self._passed_through:
            yield Input("time", name, str(now[4]))

    def _objection(self, name: str, use: Use, now: Stamp | None) -> str | None:
        """Say why a file that was read cannot be checked. It is "" if it need not be."""
        assert use.read
        if use.written or use.appended is not UNSEEN or _differ(now, use.read):
            if not now and use.read[5] >= self._call.started:
                return ""  # It came and went during the call, as some program's temporary file.
            return (
                f"`{name}` changed after the call had read it, so a hit could not stand for the "
                f"call. Write to another file, or leave this one out with ignore=Path({name!r})"
            )
        if stat.S_ISFIFO(use.read[0]):
            return f"it read `{name}`, a pipe, whose content cannot be checked later"
        return None

    def _is_only_file(self, use: Use) -> bool:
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

    def _looked_at(self, path: str, name: str, use: Use, now: Stamp | None) -> Iterator[Input]:
        if use.seen is None:
            if use.is_sure or now is None:
                yield Input("stat", name, MISSING)
        elif stat.S_ISDIR(use.seen[0]):
            is_lasting = now or use.seen[5] < self._call.started
            if is_lasting and path not in self._implied:
                yield Input("stat", name, FOLDER)
        elif not _differ(now, use.seen) or not stat.S_ISREG(use.seen[0]):
            hashed = use.seen[3] <= self._budget
            self._budget -= use.seen[3] * hashed
            yield self._file("stat", path, name, now, hashed)
        elif now and now[1:3] in _open_logs():
            return  # A rotating handler looks at its file before each line.
        elif use.is_sure and (now or use.seen[5] < self._call.started):
            yield Input("stat", name, self._hasher.state(path, use.seen, hashed=False))

    @lazy_property
    def _implied(self) -> set[str]:
        """The folders that need no check: they hold what is checked, or are passed through."""
        used = (path for path, use in self._uses.items() if use.written or type(use.seen) is tuple)
        holders = set(map(os.path.dirname, used))
        return self._passed_through.union(*map(upwards, holders))

    @lazy_property
    def _passed_through(self) -> set[str]:
        """The folders that Python searches, the anchors, and all those above them."""
        folders = {folder for _, folder in self._call.anchors} | self._exclusions.holders
        folders.update(self._uses.spellings(p + os.sep)[1] for p in sys.path if type(p) is str)
        folders.update(map(os.path.dirname, _module_files()))
        return set[str]().union(*map(upwards, folders))

    def _library_glob(self, folder: str, names: Any) -> str:
        """Return the patterns for which a library listed a folder, or "" if there is any doubt.

        The call must spell them out, and have used some of the folder's files, all of which match.
        """
        used = self._used_in.get(folder, {})
        patterns = self._globs.get(folder, set())
        if names is UNSEEN:  # Compiled code, such as polars, first tries the glob as a file's name.
            patterns = patterns | globs_in(name for name, use in used.items() if use.seen is None)
        joined = "\0".join(sorted(patterns))
        files = [name for name, use in used.items() if use.read or use.listings or use.written]
        return joined if files and matching(files, joined) == files else ""

    @lazy_property
    def _globs(self) -> dict[str, set[str]]:
        """The patterns in the call's texts by their folder, unless it names that folder too."""
        texts = self._call.texts()
        found: dict[str, set[str]] = {}
        for folder, pattern in map(os.path.split, globs_in(texts)):
            if not folder or texts.isdisjoint((folder, f"{folder}/")):
                found.setdefault(self._uses.spellings(f"{folder or '.'}/")[1], set()).add(pattern)
        return found

    def _listing(self, path: str, name: str, patterns: str, names: Any, by_user: bool) -> Input:
        if names is UNSEEN:
            return Input("folder", name, listing_state(names_in(path, patterns)), patterns)
        own = {name for name, use in self._used_in.get(path, {}).items() if use.written}
        if names is not None and own:
            there = matching(names_in(path, patterns) or (), patterns)
            # A temporary file was never part of it. A library lists a folder that it saves to, in
            # order to clear it, and would do the same with its own files there.
            kept = (each for each in there if each.rstrip("/") in own)
            kept = (each for each in kept if not by_user or each in names)
            names = {*(each for each in names if each.rstrip("/") not in own), *kept}
        return Input("folder", name, listing_state(names), patterns)

    @lazy_property
    def _used_in(self) -> dict[str, dict[str, Use]]:
        found: dict[str, dict[str, Use]] = {}
        for path, use in self._uses.items():
            folder, name = os.path.split(path)
            found.setdefault(folder, {})[name] = use
        return found

    def _links(self, name: str) -> Iterator[Input]:
        """Yield the links on the way to a path. Code that resolves them never opens that path."""
        call = self._call
        for each in upwards(_tidy(name)):
            whole = self._uses.spellings(each)[0]
            is_outside = any(is_below(folder, whole) for _, folder in self._call.anchors)
            is_left_out = whole in self._exclusions or call.policy.ignores(call.working, whole)
            if not is_outside and not is_left_out and os.path.islink(whole):
                yield Input("link", each, link_state(whole))

    def _imported(self, path: str, use: Use) -> list[Input] | None:
        """Return what counts of a module's file, or `None` if the path is no such thing."""
        if use.is_source or use.written or not path.endswith(_IMPORTED):
            return None
        plain = self._uses.spellings(use.names[0])[0]
        is_probe = plain in sys.path or path.endswith(".pkg") or f"{os.sep}__init__." in path
        if use.seen is None and is_probe:
            return []
        files = _module_files()
        module = files.get(plain) or files.get(path) or files.get(os.path.realpath(path))
        if module is None:
            return None
        log = self._call.log
        is_new = path in _run_by_path or module not in log.modules_before()
        if not (path.endswith(".py") and is_new and self._call.policy.code):
            return []
        if not is_on_path(module, plain, log.path):
            _run_by_path.add(path)
            return [Input("source", plain, source_state(plain))]
        # The key imports what it follows, so a library has imported this one by its name.
        is_seen = any(each.name.startswith(f"{module}:") for each in self.inputs)
        if is_seen or library_named(module) or any((n,) in log.scope for n in module.split(".")):
            return []
        self.imported.add(module)
        return loaded_source(module)


def _differ(now: Stamp | None, before: Stamp | None) -> bool:
    """Tell whether a file has changed in a call. SQLite's `chown` and the like are no change."""
    return (now and now[1:5]) != (before and before[1:5])


def _tidy(name: str) -> str:
    """Normalise a name, unless that could change its meaning, as `link/..` shows."""
    return name if ".." in name else os.path.normpath(name)


def _module_files() -> dict[str, str]:
    """Return the names of the loaded modules by their files, but for the installed ones."""
    return _read_module_files(len(sys.modules), [*sys.modules][-1])


@lru_cache(maxsize=1)
def _read_module_files(_count: int, _newest: str) -> dict[str, str]:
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
