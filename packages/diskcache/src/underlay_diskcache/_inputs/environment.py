"""Environment variables that the user's code reads."""

import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from types import FrameType, FunctionType
from typing import Any

from .._keys import symbols_of
from .code import is_users
from .events import FOUND, Input
from .log import Log, Muted, current, note, process
from .texts import constants_of

UNSET, EVERY = "unset", "*"
# A shell or a test runner changes these by itself, so they are no part of "all the variables".
_VOLATILE = ("_", "SHLVL", "PWD", "OLDPWD", "PYTEST_CURRENT_TEST", "UNDERLAY_CACHE*")
# Code that reads a variable for its caller, by the start of its module's name and its own.
_PASSING = ("os ", "posixpath expandvars", "ntpath expandvars", "underlay_config.", f"{__name__} ")
_NAMED_BY_A_CONFIG = "omegaconf.resolvers.oc env"
_MENTIONS = frozenset({"environ", "environb", "getenv"})
_LIKE_A_NAME = re.compile(r"[A-Z_][A-Z\d_]+")


@functools.lru_cache(maxsize=256)
def _concealed(name: str, value: str) -> str:
    from hashlib import blake2b  # It may be a password, and xxh3 can be run backwards.

    return blake2b(os.fsencode(f"{name}={value}"), digest_size=16).hexdigest()


def variable(name: str, ignored: str = "") -> Input:
    """Return one variable as it is now, or `EVERY` one but the `ignored` patterns."""
    if name == EVERY:
        skipped = (*_VOLATILE, *ignored.split())
        kept = (e for e in os.environ.items() if not any(fnmatchcase(e[0], s) for s in skipped))
        value: str | None = repr(sorted(kept))
    else:
        value = os.environ.get(name)
    return Input("variable", name, UNSET if value is None else _concealed(name, value), ignored)


def variables_named_in(functions: Iterable[FunctionType]) -> set[str]:
    """Guess which variables some functions read, where they could not be watched.

    They are the texts that look like a variable's name, in the functions that mention `os.environ`.
    """
    readers = (each for each in functions if _MENTIONS & symbols_of(each.__code__).names)
    return {text for each in readers for text in constants_of(each) if _LIKE_A_NAME.fullmatch(text)}


def watch_environment() -> None:
    """Wrap the two methods that every other way of reading `os.environ` goes through."""
    cls: Any = os._Environ
    get_item, iterate = cls.__getitem__, cls.__iter__
    position = None  # Of the instruction that last went through all the variables.

    @functools.wraps(get_item)
    def __getitem__(self: Any, key: Any) -> Any:
        is_watched = not _is_compiling() and (process.logs or process.parent)
        if is_watched and isinstance(key, str | bytes) and (log := current()):
            frame = _reader(log)
            if frame and (id(frame), frame.f_lasti) != position:
                note_variable(log, os.fsdecode(key))
        return get_item(self, key)

    @functools.wraps(iterate)
    def __iter__(self: Any) -> Iterator[Any]:
        nonlocal position
        if not _is_compiling() and (log := current()) and (frame := _reader(log)):
            position = (id(frame), frame.f_lasti)
            note_variable(log, EVERY)
        return iterate(self)  # type: ignore[no-any-return]

    cls.__getitem__, cls.__iter__ = __getitem__, __iter__


def _is_compiling() -> bool:
    """Tell whether `torch.compile` is tracing this code, which it could not follow further."""
    compiler = sys.modules.get("torch.compiler")
    return compiler is not None and getattr(compiler, "is_dynamo_compiling", bool)()


def _reader(log: Log) -> FrameType | None:
    """Return the frame that asks for a variable, unless it is a library's.

    A library that was handed `os.environ`, as `string.Template` may be, reads it for its caller.
    """
    frame: FrameType | None = sys._getframe(2)
    was_handed = False
    while frame:
        code = frame.f_code
        name = f"{frame.f_globals.get('__name__')} {code.co_qualname}"
        if name == _NAMED_BY_A_CONFIG:
            return frame
        if not name.startswith(_PASSING):
            mentions = not _MENTIONS.isdisjoint(code.co_names)
            if (mentions or not was_handed) and (id(code) in log.code or is_users(frame)):
                return frame
            if mentions or name.startswith("underlay_diskcache."):
                return None
            was_handed |= not name.startswith(("collections.abc ", "_collections_abc "))
        frame = frame.f_back
    return None


def note_variable(log: Log, name: str) -> None:
    """Count a variable as an input, unless the call has set it itself."""
    if name not in log.assigned:
        with Muted():
            found = variable(name, " ".join(log.policy.variables) if name == EVERY else "")
        note(FOUND, detail=tuple(found))
