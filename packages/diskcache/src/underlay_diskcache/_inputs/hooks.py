"""Python's own events, and the starting of all the hooks, which happens at the first miss.

With the native library, the interpreter's use of files is seen there, and only the events that say
who asked, or for what, come here. Without it, everything does.
"""

import functools
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from types import FrameType
from typing import Any, Literal

from .._runtime.forks import forks_held_off
from .._runtime.mode import environment_flag
from . import events as kinds
from . import log as logs
from .code import is_users, watch_code
from .environment import note_variable, watch_environment
from .events import Spool
from .exclusions import is_installed
from .files import is_link, names_in, stamp_of
from .log import MUTED, OWNER, Log, Muted, Owner, current, note, process, watching
from .policy import Policy
from .texts import named_in

SWITCH = "UNDERLAY_CACHE_NATIVE"
_MOST_PATTERNS = 32
# What these look at, they look at in order to load code, to show it, or to keep a cache.
_MACHINERY = re.compile(
    r"(_frozen_importlib\w*|importlib(?!.resources)|importlib_metadata|zipimport|pkg_resources"
    r"|linecache|inspect|traceback|underlay_diskcache._(tiers|keys.installed))\b"
)


@functools.cache
def native_library() -> Any:
    """Return the compiled module; `None` if it was not built, or is switched off."""
    if os.environ.get(SWITCH, "").strip() and not environment_flag(SWITCH):
        return None
    try:
        with forks_held_off():
            return import_module(".native", __package__)
    except ImportError:
        return None


def recorder() -> Literal["native", "python"]:
    """Tell what sees the files that this process's calls use."""
    return "native" if native_library() else "python"


@functools.cache
def install() -> None:
    """Put the hooks in place, once. They do next to nothing while no call is running."""
    with forks_held_off():
        is_installed(os.sep)  # Its first use looks at files, which a hook must not do.
        if native := native_library():
            native.install(Owner, _audit)
            process.native = native
        else:
            _HANDLERS.update(_WITHOUT_NATIVE)
            sys.addaudithook(_audit)
            for name in ("stat", "lstat", "access", "readlink"):
                _wrap_look(name)
        watch_environment()
        _follow_workers()


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _HANDLERS and watching() and OWNER.get() is not MUTED:
        # Arguments that are wrong are for the function itself to complain of.
        with suppress(TypeError, ValueError, OSError):
            _HANDLERS[event](*args)


def _asker() -> tuple[str, Literal["user", "library", "machinery"]]:
    """Return the names of the standard library's frames atop the stack, and who called them."""
    passed = ""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        module = str(frame.f_globals.get("__name__"))
        if _MACHINERY.match(module):
            return passed, "machinery"
        if module != __name__ and module.partition(".")[0] not in sys.stdlib_module_names:
            if is_users(frame):
                return passed, "user"
            return passed, "machinery" if "pkgutil." in passed else "library"
        passed += f"{module}.{frame.f_code.co_name} " * (module != __name__)
        frame = frame.f_back
    return passed, "library"


def _name(path: Any, folder: int | None = None) -> str:
    """Spell a path, which may be a descriptor or be relative to one."""
    if isinstance(path, int):
        return os.readlink(f"/proc/self/fd/{path}")
    name = os.fsdecode("." if path is None else path)
    return name if folder is None or folder < 0 else os.path.join(_name(folder), name)


def _opened(path: Any, _mode: Any, flags: int) -> None:
    if isinstance(path, int) or is_installed(name := os.fsdecode(path)):
        return
    if name.endswith(".py") and not flags & (os.O_WRONLY | os.O_RDWR) and _asker()[1] == "user":
        note(kinds.READ_SOURCE, name, stamp_of(name))
    if not process.native:
        stamp = stamp_of(name)
        kind = _kind_of_open(flags, stamp is not None)
        note(kind, name, None if flags & os.O_TRUNC and kind == kinds.WRITE else stamp)


def _kind_of_open(flags: int, exists: bool) -> int:
    if not flags & (os.O_WRONLY | os.O_RDWR) or not (exists or flags & os.O_CREAT):
        return kinds.READ if exists else kinds.LOOK
    if flags & os.O_APPEND and not flags & os.O_TRUNC:
        return kinds.READ_OR_APPEND if flags & os.O_RDWR and exists else kinds.APPEND
    if exists and flags & os.O_EXCL:
        return kinds.LOOK
    return kinds.UPDATE if exists and flags & os.O_RDWR and not flags & os.O_TRUNC else kinds.WRITE


def _listed(path: Any) -> None:
    log, patterns = current(), ""
    with Muted():
        if is_installed(name := _name(path)):
            return
        passed, asker = _asker()
        if asker == "machinery":
            return
        if log and "glob" in passed and len(log.patterns) <= _MOST_PATTERNS:
            patterns = "\0".join(sorted(log.patterns))
        names = names_in(name, patterns)
    note(kinds.LIST, name, None, (patterns, names, asker == "user"))


def _globbed(*patterns: Any) -> None:
    if log := current():
        text = "/".join(map(os.fsdecode, patterns)).replace(os.sep, "/").replace("**", "*")
        # From its first wildcard on, a glob may look for even a plain name by listing.
        parts = re.findall(r"[^/]+/?", text)
        first = next((at for at, part in enumerate(parts) if re.search(r"[*?[]", part)), -1)
        log.patterns.update(parts[first:])


def _ran_program(command: Any, folder: Any = None, environment: Any = None) -> None:
    if environment is not None:
        note(kinds.GAVE_ENVIRONMENT)
    given = [command] if isinstance(command, str | bytes | os.PathLike) else command
    words = [os.fsdecode(each) for each in given]
    if log := current():
        for name in set(re.findall(r"\$\{?([A-Z_][A-Z\d_]+)", " ".join(words))) - {"HOME", "PWD"}:
            note_variable(log, name)
    with Muted():
        events = list(named_in(words, os.fsdecode(folder or "")))
    for event in events:
        note(*event[:4])


def _moved(_path: Any) -> None:
    process.moved = True
    logs.configure()


def _assigned(name: Any, _value: Any = None) -> None:
    if log := current():  # What it reads from here on is its own doing.
        log.assigned.add(os.fsdecode(name))


def _renamed(source: Any, path: Any, source_folder: int, folder: int) -> None:
    origin = _name(source, source_folder)
    if stamp := stamp_of(origin):
        note(kinds.RENAME, _name(path, folder), stamp, os.path.abspath(origin))


def _made(kind: int, path: Any, folder: int | None = None) -> None:
    name = _name(path, folder)
    stamp = stamp_of(name)
    note(kinds.LOOK if stamp else kind, name, stamp)


def _linked(source: Any, name: str, symbolic: bool = False) -> None:
    """Count what a new link leads to, since the link may be gone when the call ends."""
    target = os.path.join(os.path.dirname(name) * symbolic, os.fsdecode(source))
    note(kinds.NAMED, target, stamp_of(target))
    _made(kinds.WRITE, name)


def _connected(database: Any) -> None:
    name = os.fsdecode(database).removeprefix("file:").partition("?")[0]
    if name and name != ":memory:":
        stamp = stamp_of(name)
        note(kinds.UPDATE if stamp else kinds.WRITE, name, stamp)
        note(kinds.LOOK, f"{name}-wal", stamp_of(f"{name}-wal"))


_HANDLERS: dict[str, Callable[..., None]] = {
    "open": _opened,
    "os.listdir": _listed,
    "os.scandir": _listed,
    "glob.glob": lambda pattern, _: _globbed(pattern),
    "pathlib.Path.glob": lambda _, pattern: _globbed(pattern),
    "pathlib.Path.rglob": lambda _, pattern: _globbed("**", pattern),
    "subprocess.Popen": lambda _, command, folder, env: _ran_program(command, folder, env),
    "os.system": _ran_program,
    "os.exec": lambda _, command, env: _ran_program(command, None, env),
    "os.posix_spawn": lambda _, command, env: _ran_program(command),
    "os.link": lambda source, path, at, folder: _linked(_name(source, at), _name(path, folder)),
    "os.symlink": lambda source, path, folder: _linked(source, _name(path, folder), symbolic=True),
    "pickle.find_class": lambda *name: note(kinds.UNPICKLED, detail=name),
    "os.chdir": _moved,
    "os.putenv": _assigned,
    "os.unsetenv": _assigned,
    "os.truncate": lambda path, _: note(kinds.WRITE, os.fsdecode(path)),  # Not by a descriptor.
}
_WITHOUT_NATIVE: dict[str, Callable[..., None]] = {
    "os.rename": _renamed,
    "os.mkdir": lambda path, _, folder: _made(kinds.MAKE_FOLDER, path, folder),
    "sqlite3.connect": _connected,
}


def _wrap_look(function: str) -> None:
    """Wrap a function of `os` that has no audit event."""
    original, follows = getattr(os, function), function in ("stat", "access")

    @functools.wraps(original)
    def wrapper(path: Any, *args: Any, **kwargs: Any) -> Any:
        if watching() and OWNER.get() is not MUTED and not isinstance(path, int):
            with suppress(TypeError, ValueError, OSError):
                if not is_installed(name := _name(path, kwargs.get("dir_fd"))):
                    stamp = stamp_of(name, follows and kwargs.get("follow_symlinks", True))
                    note(kinds.LINK if is_link(stamp) else kinds.LOOK, name, stamp)
        return original(path, *args, **kwargs)

    for group in ("dir_fd", "fd", "follow_symlinks", "effective_ids"):
        if original in (able := getattr(os, f"supports_{group}")):
            able.add(wrapper)
    setattr(os, function, wrapper)


def _follow_workers() -> None:
    """Have the processes that a call starts report to it, whether they are forked or spawned."""
    from multiprocessing.process import BaseProcess

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=logs.spool_for_workers, after_in_child=logs.after_fork)
    start = BaseProcess.start

    @functools.wraps(start)
    def wrapper(self: BaseProcess) -> None:
        if (log := current()) and (spool := logs.spool_for_workers()):
            vars(self)["_underlay_inputs"] = _Passenger((spool.path, log.owner, log.policy))
        try:
            start(self)
        finally:
            vars(self).pop("_underlay_inputs", None)

    BaseProcess.start = wrapper  # type: ignore[method-assign]


class _Passenger(tuple[str, Owner, Policy]):
    """Rides in a spawned `Process`. Unpickling it starts the recording there."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _work_for, tuple(self)


def _work_for(path: str, owner: Owner, policy: Policy) -> None:
    install()
    log = Log(policy, owner)
    with suppress(OSError):  # The parent has ended.
        logs.work_for(Spool(path), log)
        OWNER.set(owner)
        watch_code(log)
