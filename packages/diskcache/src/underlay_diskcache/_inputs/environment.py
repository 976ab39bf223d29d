"""Environment variables that the user's code reads."""

import functools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from types import FrameType, FunctionType
from typing import Any

from .code import is_users
from .events import FOUND, Input
from .log import Log, Muted, current, note, process
from .texts import constants_of

UNSET, EVERY = "unset", "*"
# A shell or a test runner changes these by itself, so they are no part of "all the variables".
_VOLATILE = ("_", "SHLVL", "PWD", "OLDPWD", "PYTEST_CURRENT_TEST", "UNDERLAY_CACHE*")
# Code that reads a variable for its caller, by the start of its module's name and its own.
_PASSING = (
    "os ",
    "collections.abc ",
    "_collections_abc ",
    "posixpath expandvars",
    "ntpath expandvars",
    "underlay_config.",
    f"{__name__} ",
)

_LIKE_A_NAME = re.compile(r"[A-Z_][A-Z\d_]+")


@functools.lru_cache(maxsize=256)
def _concealed(name: str, value: str) -> str:
    from hashlib import blake2b  # It may be a password, and xxh3 can be run backwards.

    return blake2b(os.fsencode(f"{name}={value}"), digest_size=16).hexdigest()


def variable_state(name: str, ignored: str = "") -> str:
    """Return the state of one variable, or of `EVERY` one but the `ignored` patterns."""
    if name != EVERY:
        value = os.environ.get(name)
        return UNSET if value is None else _concealed(name, value)
    skipped = (*_VOLATILE, *ignored.split())
    kept = (
        each for each in os.environ.items() if not any(fnmatchcase(each[0], s) for s in skipped)
    )
    return _concealed(name, repr(sorted(kept)))


def compiled_reads(functions: Iterable[FunctionType], log: Log) -> list[Input]:
    """Return the variables that functions may have read under `torch.compile`, which runs no hook.

    They are the texts that look like a variable's name, in the functions that mention `os.environ`.
    """
    if "torch._dynamo" not in sys.modules:
        return []
    names = (text for each in functions for text in constants_of(each))
    unseen = {name for name in names if _LIKE_A_NAME.fullmatch(name)} - log.variables - log.assigned
    return [Input("variable", name, variable_state(name)) for name in unseen]


def watch_environment() -> None:
    """Wrap the two methods that every other way of reading `os.environ` goes through."""
    cls: Any = os._Environ
    get_item, iterate = cls.__getitem__, cls.__iter__
    position = None  # Of the instruction that last went through all the variables.

    @functools.wraps(get_item)
    def __getitem__(self: Any, key: Any) -> Any:
        is_watched = not _is_compiling() and (process.logs or process.parent)
        if is_watched and isinstance(key, str | bytes):
            frame = _reader()
            if frame and (log := current()) and (id(frame), frame.f_lasti) != position:
                _read(log, frame, os.fsdecode(key))
        return get_item(self, key)

    @functools.wraps(iterate)
    def __iter__(self: Any) -> Iterator[Any]:
        nonlocal position
        if not _is_compiling() and (log := current()) and (frame := _reader()):
            position = (id(frame), frame.f_lasti)
            _read(log, frame, EVERY)
        return iterate(self)  # type: ignore[no-any-return]

    cls.__getitem__, cls.__iter__ = __getitem__, __iter__


def _is_compiling() -> bool:
    """Tell whether `torch.compile` is tracing this code, which it could not follow further."""
    compiler = sys.modules.get("torch.compiler")
    return compiler is not None and getattr(compiler, "is_dynamo_compiling", bool)()


def _reader() -> FrameType | None:
    frame: FrameType | None = sys._getframe(2)
    while frame and f"{frame.f_globals.get('__name__')} {frame.f_code.co_qualname}".startswith(
        _PASSING
    ):
        frame = frame.f_back
    return frame


def _read(log: Log, frame: FrameType, name: str) -> None:
    if name in log.assigned:
        return
    with Muted():
        if id(frame.f_code) not in log.code and not is_users(frame):
            return
        ignored = " ".join(log.ignored_variables) if name == EVERY else ""
        found = Input("variable", name, variable_state(name, ignored), ignored)
    log.variables.add(name)
    note(FOUND, detail=tuple(found))
