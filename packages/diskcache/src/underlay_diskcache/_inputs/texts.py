"""Texts in a call's arguments and code, which may name the files of a reader that went unseen."""

import os
import stat
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from .code import nested
from .events import Stamp, stamp_of

_LONGEST = 4096
_DEPTH = 3


def texts_in(value: Any, depth: int = _DEPTH) -> Iterator[str]:
    """Yield the texts and paths in a value, down through plain containers and attributes."""
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        if isinstance(text, str) and 0 < len(text) < _LONGEST and "\n" not in text:
            yield text
    elif depth and not callable(value):
        if isinstance(value, dict):
            parts: Iterable[Any] = [*value, *value.values()]
        elif type(value) in (list, tuple, set, frozenset):
            parts = tuple(value)
        elif hasattr(type(value), "__dataclass_fields__") or "Namespace" in type(value).__name__:
            parts = tuple(getattr(value, "__dict__", {}).values())
        else:
            return
        for part in parts:
            if not isinstance(part, int | float):
                yield from texts_in(part, depth - 1)


def constants_of(function: FunctionType) -> Iterator[str]:
    """Yield the texts among a function's constants, defaults, closure and globals."""
    for code in nested(function.__code__):
        yield from texts_in(code.co_consts)
        yield from texts_in([function.__globals__.get(name) for name in code.co_names])
    cells = [cell for cell in function.__closure__ or () if "empty" not in repr(cell)]
    held = [function.__defaults__, function.__kwdefaults__, *(c.cell_contents for c in cells)]
    yield from texts_in(held)


def files_named(texts: Iterable[str]) -> Iterator[tuple[str, Stamp]]:
    """Yield the texts that name a file, each with its stamp."""
    for text in set(texts):
        name = os.path.expanduser(text)
        if (stamp := stamp_of(name)) and stat.S_ISREG(stamp[0]):
            yield name, stamp
