"""The state of a file or a folder: its content's hash, remembered by its stamp."""

import marshal
import os
import re
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import translate

from xxhash import xxh3_128, xxh3_128_digest, xxh3_128_hexdigest

from .._runtime.errors import StoreError
from .._tiers.store import Store
from .exclusions import CACHE_FOLDER

MISSING, FOLDER, SPECIAL, UNREADABLE = "missing", "folder", "special", "unreadable"
BY_STAMP = "stat "
LARGEST_HASHED = 1 << 30
_WORTH_STORING = 1 << 17  # A smaller file is hashed as quickly as its hash is looked up.
_MOST_REMEMBERED = 200_000

Stamp = tuple[int, int, int, int, int, int]
"""What tells one version of a file from the next. It is a plain tuple, as there may be millions."""
MODE, DEVICE, INODE, SIZE, MODIFIED, CHANGED = range(6)

_hashes: dict[tuple[str, Stamp], str] = {}
_stat = os.stat  # As it is before hooks.py wraps it.


def _stamp(s: os.stat_result) -> Stamp:
    return (s.st_mode, s.st_dev, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns)


def stamp_of(path: str, follow: bool = True) -> Stamp | None:
    """Return the stamp of what is at `path`, or `None` if nothing can be found there."""
    try:
        return _stamp(_stat(path, follow_symlinks=follow))
    except (OSError, ValueError):
        return None


def is_file(stamp: Stamp | None) -> bool:
    return stamp is not None and stat.S_ISREG(stamp[MODE])


def is_folder(stamp: Stamp | None) -> bool:
    return stamp is not None and stat.S_ISDIR(stamp[MODE])


def is_link(stamp: Stamp | None) -> bool:
    return stamp is not None and stat.S_ISLNK(stamp[MODE])


def has_content(stamp: Stamp | None) -> bool:
    return stamp is not None and stamp[SIZE] > 0


def differ(now: Stamp | None, before: Stamp | None) -> bool:
    """Tell whether a file has changed in a call. SQLite's `chown` and the like are no change."""
    return (now and now[DEVICE:CHANGED]) != (before and before[DEVICE:CHANGED])


def is_settled(stamp: Stamp) -> bool:
    """Tell whether the next write is sure to change the stamp, which is only as fine as a tick."""
    tick = 20_000_000 if stamp[CHANGED] % 1_000_000_000 else 2_000_000_000
    return time.time_ns() - stamp[CHANGED] > tick


def _by_stamp(stamp: Stamp) -> str:
    """Return a state that takes no reading. It leaves out the device, which nodes number apart."""
    return BY_STAMP + " ".join(map(str, stamp[INODE:]))


class Hasher:
    """Gives the states of paths. `save` stores what was costly to learn, for this machine alone."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._unsaved: dict[bytes, bytes] = {}

    def state(self, path: str, stamp: Stamp | None, hashed: bool = True) -> str:
        """Return the state of what has this stamp, or one that never recurs if it has changed."""
        # A database's log comes and goes with its connections.
        if stamp is None or (not stamp[SIZE] and path.endswith(("-wal", ".wal"))):
            return MISSING
        if not is_file(stamp):
            return FOLDER if is_folder(stamp) else SPECIAL
        if not hashed or stamp[SIZE] > LARGEST_HASHED:
            return _by_stamp(stamp)
        return _hashes.get((path, stamp)) or self._hash(path, stamp)

    def _hash(self, path: str, stamp: Stamp) -> str:
        settled, is_large = is_settled(stamp), stamp[SIZE] >= _WORTH_STORING
        found = self.recall("hash", path, stamp) if is_large else None
        if not isinstance(found, str):
            try:
                found, after = _read(path, stamp[SIZE])
            except OSError:
                return UNREADABLE
            if after != stamp:
                return _by_stamp(stamp)
            if settled and is_large:
                self.remember(found, "hash", path, stamp)
        if settled:
            if len(_hashes) >= _MOST_REMEMBERED:
                _hashes.clear()
            _hashes[path, stamp] = found
        return found

    def recall(self, *name: object) -> object:
        """Return what any process on this machine remembered under `name`, or `None`."""
        loaded = self._store and self._store.local.load(_digest(name))
        with suppress(ValueError, EOFError, TypeError):
            return marshal.loads(loaded[0]) if loaded else None
        return None

    def remember(self, value: object, *name: object) -> None:
        """Keep a plain value for `recall`."""
        self._unsaved[_digest(name)] = marshal.dumps(value)  # type: ignore[arg-type]

    def save(self) -> None:
        """Store what is new. If that fails, files are hashed again."""
        if self._unsaved and self._store:
            with suppress(StoreError):
                self._store.save_records(self._unsaved, share=False)


def _digest(name: tuple[object, ...]) -> bytes:
    return xxh3_128_digest(ascii(("inputs", name)).encode())


def _read(path: str, size: int) -> tuple[str, Stamp]:
    hasher = xxh3_128()
    with open(path, "rb", buffering=0) as file:
        buffer = memoryview(bytearray(min(size + 1, 1 << 20)))
        while count := file.readinto(buffer):
            hasher.update(buffer[:count])
        return hasher.hexdigest(), _stamp(os.fstat(file.fileno()))


def names_in(folder: str, patterns: str) -> tuple[str, ...] | None:
    """List a folder, with a slash after each folder in it; `None` if it cannot be listed.

    `patterns` are parts of globs, with a NUL between them. If there are any, only what one of them
    matches is listed. One that ends in a slash matches only folders.
    """
    try:
        with os.scandir(folder) as entries:
            names = [each.name + "/" * each.is_dir() for each in entries]
    except (OSError, ValueError):
        return None
    return tuple(sorted(matching(names, patterns)))


def matching(names: Iterable[str], patterns: str) -> list[str]:
    """Return those of the names, spelled as by `names_in`, that a listing counts."""
    parts = (patterns or "*").split("\0")
    matches = re.compile("|".join(map(translate, parts)), re.IGNORECASE).match
    return [
        name
        for name in names
        if (matches(name) or matches(name.removesuffix("/")))
        and name != "__pycache__/"
        and not CACHE_FOLDER.fullmatch(name[:-1])
    ]


def listing_state(names: Iterable[str] | None) -> str:
    """Return the state of a folder that holds these names."""
    return MISSING if names is None else text_state("\0".join(sorted(names)))


def text_state(text: str) -> str:
    """Return a short stand-in for a text that is no secret."""
    return xxh3_128_hexdigest(text.encode(errors="surrogatepass"))


def link_state(path: str) -> str:
    """Return where a symbolic link points."""
    try:
        return text_state(os.readlink(path))
    except (OSError, ValueError):
        return MISSING if stamp_of(path) is None else SPECIAL
