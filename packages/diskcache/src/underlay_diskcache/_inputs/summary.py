"""From all that happened to paths during a call, to the inputs that a hit must check."""

import os
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from .._keys import library_named
from .._runtime.forks import lazy_property
from . import events as kinds
from . import files
from .anchors import Anchors
from .code import is_on_path, loaded_source, source_state
from .events import Event, Events, Input
from .exclusions import Exclusions, is_below, is_bookkeeping, is_lock, upwards
from .files import CHANGED, FOLDER, MISSING, SIZE, Hasher, Stamp, differ, matching, names_in
from .log import Log
from .texts import all_in, globs_in
from .uses import UNSEEN, Use, Uses

_ALSO_RELATIVE = "also relative"
_IMPORTED = (".py", ".pyc", ".so", ".pyd", ".zip", ".pkg")
_PROFILE = ".uprof"  # A running profiler extends such a file.
_run_by_path: set[str] = set()  # The Python files that a call has loaded by their path.


class Summary:
    """`inputs` has what must be checked, and `refusal` any reason why that would not be enough.

    `reads_times` tells that the call's code mentions a file's time, and `texts` gives those in its
    arguments and its code. `possible` are stray reads, which may have been another call's.
    """

    def __init__(
        self,
        log: Log,
        anchors: Anchors,
        reads_times: bool,
        texts: Callable[[], set[str]],
        hasher: Hasher,
        events: Events,
        possible: Iterable[Event] = (),
    ) -> None:
        self.inputs: set[Input] = set()
        self.refusal: str | None = None
        self.imported: set[str] = set()  # The modules that a library imported for the call.
        self.stamps: dict[str, Stamp] = {}  # By which a hit knows those files without hashing.
        self._log, self._anchors, self._hasher = log, anchors, hasher
        self._reads_times, self._texts = reads_times, texts
        self._uses = Uses(log.working)
        self._budget = files.LARGEST_HASHED  # For the files that were not even read.
        self._fold(events, possible)
        for use in self._uses.values():
            if self._is_left_out(use):
                continue
            leads_out = use.path != use.plain and use.path in self._exclusions
            if leads_out or (use.is_resolved and not use.written):
                self._add_links(use)
            if not leads_out:  # Into a library's cache, say.
                self._add_path(use, files.stamp_of(use.path))

    def _fold(self, events: Events, possible: Iterable[Event]) -> None:
        for event in [*sorted(events, key=events.__getitem__), *possible]:
            if event.name:
                self._uses.take(event, event in events)
            elif event.kind == kinds.REFUSAL:
                self.refusal = event.detail
            elif event.kind == kinds.FOUND:
                self.inputs.add(Input(*event.detail))
        if any(each.kind == kinds.GAVE_ENVIRONMENT for each in events):
            # A copy of all the variables is taken to have been for the other program.
            self.inputs = {each for each in self.inputs if each[:2] != ("variable", "*")}
        self._uses.follow_unseen_renames(events)
        for name in {e.name for e in events if e.kind == kinds.NAMED and files.is_folder(e.stamp)}:
            path = self._uses.spellings(name)[1]
            for event in () if path in self._exclusions else all_in(name, path):
                self._uses.take(event)

    @lazy_property
    def _exclusions(self) -> Exclusions:
        return Exclusions([folder for name, folder in self._anchors if name[0] != "~"])

    def _is_left_out(self, use: Use) -> bool:
        is_read = files.has_content(use.read) and not use.written  # As `uv.lock` may be.
        return (
            use.plain in self._exclusions
            or is_bookkeeping(use.path)
            or (is_lock(use.path) and not is_read)
            or (use.path.endswith(_PROFILE) and (use.written or use.is_update))
            or self._log.ignores(use.plain, use.path)
        )

    def _add(self, use: Use, kind: str, state: str, detail: str | None = None) -> None:
        """Add an input under each of the path's names, which may lead apart one day."""
        names = dict.fromkeys(use.names, "")
        for name in use.names if len(names) > 1 else ():
            whole = os.path.join(self._log.working, name)
            if whole != name and whole in names:
                names[whole] = _ALSO_RELATIVE  # An absolute name follows the working folder too.
                del names[name]
        for name, mark in names.items():
            self.inputs.add(Input(kind, name, state, mark if detail is None else detail))

    def _state(self, use: Use, now: Stamp | None, hashed: bool = True) -> str:
        if now and files.is_file(now) and files.is_settled(now):
            self.stamps[use.names[0]] = now
        return self._hasher.state(use.path, now, hashed)

    def _add_path(self, use: Use, now: Stamp | None) -> None:
        before = use.read or use.seen
        is_own = bool(self._uses.made) and not self._uses.made.isdisjoint(upwards(use.path))
        for listing in use.listings if now or not is_own else ():
            self._add_listing(use, is_own, *listing)
        if (code := self._imported(use)) is not None:
            self.inputs.update(code)
        elif use.read and not is_own and (why := self._objection(use, use.read, now)) is not None:
            self.refusal = (use.is_sure and why) or self.refusal
        elif use.written or is_own or (use.command is not None and differ(now, before)):
            if use.command and before and now and not use.written and self._is_only_file(use):
                self.refusal = f"a program that it ran changed `{use.names[0]}`, its only input"
            elif now and (use.written or use.appended is UNSEEN):
                state = self._state(use, now)
                if state != MISSING and not (state == FOLDER and use.path in self._implied):
                    self._add(use, "output", state)
        elif use.read or (use.command is not None and now):
            self._add(use, "file", self._state(use, now))
        elif looked_at := self._state_when_seen(use, now):
            self._add(use, "stat", looked_at)
        if self._reads_times and now and before == now and use.path not in self._passed_through:
            self._add(use, "time", str(now[files.MODIFIED]))

    def _objection(self, use: Use, read: Stamp, now: Stamp | None) -> str | None:
        """Say why a file that was read cannot be checked. It is "" if it need not be."""
        name = use.names[0]
        if use.written or use.appended is not UNSEEN or differ(now, read):
            if not now and read[CHANGED] >= self._log.started:
                return ""  # It came and went during the call, as some program's temporary file.
            return (
                f"`{name}` changed after the call had read it, so a hit could not stand for the "
                f"call. Write to another file, or leave this one out with ignore=Path({name!r})"
            )
        if stat.S_ISFIFO(read[files.MODE]):
            return f"it read `{name}`, a pipe, whose content cannot be checked later"
        return None

    def _is_only_file(self, use: Use) -> bool:
        """Tell whether a program was given this one file, so that it must have read it too."""
        others = (u for u in self._uses.values() if u.command == use.command and u is not use)
        return not any(each.seen and each.path not in self._exclusions for each in others)

    def _state_when_seen(self, use: Use, now: Stamp | None) -> str | None:
        """Return the state of a path that was only looked at, or `None` if it does not count."""
        if (seen := use.seen) is UNSEEN or use.appended is not UNSEEN or use.listings:
            return None
        if seen is None:
            return MISSING if use.is_sure or now is None else None
        is_lasting = now or seen[CHANGED] < self._log.started
        if files.is_folder(seen):
            return FOLDER if is_lasting and use.path not in self._implied else None
        if not differ(now, seen) or not files.is_file(seen):
            hashed = seen[SIZE] <= self._budget
            self._budget -= seen[SIZE] * hashed
            return self._state(use, now, hashed)
        # A rotating handler looks at its file before each line.
        if use.is_sure and is_lasting and not (now and _is_open_log(now)):
            return self._hasher.state(use.path, seen, hashed=False)
        return None

    @lazy_property
    def _implied(self) -> set[str]:
        """The folders that need no check: they hold what is checked, or are passed through."""
        used = (path for path, use in self._uses.items() if use.written or type(use.seen) is tuple)
        return self._passed_through.union(*map(upwards, set(map(os.path.dirname, used))))

    @lazy_property
    def _passed_through(self) -> set[str]:
        """The folders that Python searches, the anchors, and all those above them."""
        folders = {folder for _, folder in self._anchors} | self._exclusions.holders
        folders.update(self._uses.spellings(p + os.sep)[1] for p in sys.path if type(p) is str)
        folders.update(map(os.path.dirname, _module_files()))
        return set[str]().union(*map(upwards, folders))

    def _add_listing(
        self, use: Use, is_own: bool, patterns: str, names: Any, by_user: bool
    ) -> None:
        inside = self._uses.in_folder[use.path]
        if not (patterns or by_user) and (patterns := self._library_glob(use.path, names)):
            names = names if names in (None, UNSEEN) else matching(names, patterns)
        if is_own or names is UNSEEN:
            names = names_in(use.path, patterns)
        elif names is not None and (own := {name for name in inside if inside[name].written}):
            # A temporary file was never part of it. A library lists a folder that it saves to, in
            # order to clear it, and would do the same with its own files there.
            kept = (each for each in names_in(use.path, patterns) or () if each.rstrip("/") in own)
            kept = (each for each in kept if not by_user or each in names)
            names = {*(each for each in names if each.rstrip("/") not in own), *kept}
        self._add(use, "folder", files.listing_state(names), patterns)

    def _library_glob(self, folder: str, names: Any) -> str:
        """Return the patterns for which a library listed a folder, or "" if there is any doubt.

        The call must spell them out, and have used some of the folder's files, all of which match.
        """
        inside, patterns = self._uses.in_folder[folder].items(), self._globs.get(folder, set())
        if names is UNSEEN:  # Compiled code, such as polars, first tries the glob as a file's name.
            patterns = patterns | globs_in(name for name, use in inside if use.seen is None)
        joined = "\0".join(sorted(patterns))
        used = [name for name, use in inside if use.read or use.listings or use.written]
        return joined if used and matching(used, joined) == used else ""

    @lazy_property
    def _globs(self) -> dict[str, set[str]]:
        """The patterns in the call's texts by their folder, unless it names that folder too."""
        texts = self._texts()
        found: dict[str, set[str]] = {}
        for folder, pattern in map(os.path.split, globs_in(texts)):
            if not folder or texts.isdisjoint((folder, f"{folder}/")):
                found.setdefault(self._uses.spellings(f"{folder or '.'}/")[1], set()).add(pattern)
        return found

    def _add_links(self, use: Use) -> None:
        """Add the links on the way to a path. Code that resolves them never opens that path."""
        for each in set[str]().union(*map(upwards, use.names)):
            whole = self._uses.spellings(each)[0]
            is_outside = any(is_below(folder, whole) for _, folder in self._anchors)
            is_left_out = whole in self._exclusions or self._log.ignores(whole)
            if not is_outside and not is_left_out and os.path.islink(whole):
                self.inputs.add(Input("link", each, files.link_state(whole)))

    def _imported(self, use: Use) -> list[Input] | None:
        """Return what counts of a module's file, or `None` if the path is no such thing."""
        log, path, plain = self._log, use.path, use.plain
        if use.is_source or use.written or not path.endswith(_IMPORTED):
            return None
        is_probe = plain in sys.path or path.endswith(".pkg") or f"{os.sep}__init__." in path
        if use.seen is None and is_probe:
            return []
        modules = _module_files()
        module = modules.get(plain) or modules.get(path) or modules.get(os.path.realpath(path))
        if module is None:
            return None
        is_new = path in _run_by_path or module not in log.modules_before()
        if not (path.endswith(".py") and is_new and log.policy.code):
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


def _is_open_log(stamp: Stamp) -> bool:
    """Tell whether this process has a file open to append to it."""
    with suppress(OSError, ImportError):
        import fcntl

        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if descriptor in (1, 2) or fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_APPEND:
                    status = os.fstat(descriptor)
                    if (status.st_dev, status.st_ino) == stamp[files.DEVICE : SIZE]:
                        return True
    return False
