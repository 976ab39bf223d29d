"""Values written as text: exactly, for hashing and comparing; and as source code that runs."""

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from enum import Enum, Flag
from types import FunctionType, MethodType
from typing import Any

from .data import copy_value, path_class


def portable_name(module: str) -> str:
    """A module's name in every process: a spawned worker runs the script under another name."""
    return "__main__" if module == "__mp_main__" else module


def canonical(value: object) -> str:
    """Text that is the same for two stored values only if they are the same, in any process.

    The order of a dict counts, as a program can depend on it. The order of a set does not.
    """
    return _repr(value) if type(value) is int else _write(value, _canonical_leaf)


def brief(value: object) -> str:
    """A stored value for a message."""
    text = _write(value, _repr)
    return text if len(text) <= 80 else f"{text[:77]}..."


def source_code(value: object, module: str) -> str | None:
    """An expression for the value that needs only `module` imported, if there is one."""

    def leaf(value: Any) -> str:
        if isinstance(value, Enum):
            home, name = portable_name(type(value).__module__), type(value).__qualname__
            if "<locals>" in name:
                raise LookupError(name)
            if home != module:
                home = f"__import__('importlib').import_module({home!r})"
            member = f"({value.value})" if isinstance(value, Flag) else f"[{value.name!r}]"
            return f"{home}.{name}{member}"
        if isinstance(value, path_class()):
            return f"__import__('pathlib').Path({value.as_posix()!r})"
        if callable(value):
            raise LookupError(value)
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        return _canonical_leaf(value)

    try:
        return _write(value, leaf)
    except LookupError:
        return None


def full_name(definition: Any) -> str:
    """`module:qualified.name` of a class or function."""
    module = getattr(definition, "__module__", None) or ""
    return f"{portable_name(module)}:{definition.__qualname__}"


def appearance(value: object) -> object:
    """Something that differs after any edit of the value, and is quicker to get than its text."""
    try:
        return repr(value)
    except ValueError:  # A very long integer.
        return object()


def _function(value: Any, depth: int) -> str:
    """A callable's name, and what tells it from others of that name where that is plain data."""
    named = value if hasattr(value, "__qualname__") else type(value)
    state: list[object] = [] if named is value else [getattr(value, "__dict__", None)]
    if isinstance(value, functools.partial):
        state = [value.func, *value.args, *value.keywords.items()]
    elif isinstance(value, MethodType):
        state = [value.__self__, getattr(value.__self__, "__dict__", None)]
    elif isinstance(value, FunctionType) and "<" in value.__qualname__:
        code = value.__code__
        state = [code.co_firstlineno, code.co_code, code.co_names, *code.co_consts]
        state += [value.__defaults__, value.__kwdefaults__]
        for cell in value.__closure__ or ():
            with suppress(ValueError):  # It is empty.
                state.append(cell.cell_contents)
    parts = [_if_plain(part, depth + 1) for part in state] if depth < 4 else []
    return f"<{' '.join([full_name(named), *parts])}>"


def _if_plain(value: object, depth: int = 0) -> str:
    try:
        return _write(copy_value(value), lambda leaf: _canonical_leaf(leaf, depth))
    except (TypeError, ValueError):  # The repr of any other object may hold an address.
        return "..."


def _repr(value: object) -> str:
    # Python refuses to write a very long integer in decimal.
    return hex(value) if type(value) is int and value.bit_length() > 1024 else repr(value)


def _canonical_leaf(value: Any, depth: int = 0) -> str:
    if isinstance(value, Enum):
        return f"<{full_name(type(value))}.{value.name}: {_if_plain(value.value, depth)}>"
    if isinstance(value, path_class()):
        return f"Path({value.as_posix()!a})"
    if isinstance(value, str):
        return ascii(value)  # What `repr` escapes depends on the version of Unicode.
    return _function(value, depth) if callable(value) else _repr(value)


def _write(value: Any, leaf: Callable[[Any], str]) -> str:
    if isinstance(value, Enum) or not isinstance(value, (list, tuple, set, frozenset, dict)):
        return leaf(value)
    if isinstance(value, dict):
        pairs = (f"{_write(key, leaf)}: {_write(item, leaf)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    items = [_write(item, leaf) for item in value]
    if isinstance(value, list):
        return f"[{', '.join(items)}]"
    if isinstance(value, tuple):
        return f"({', '.join(items)}{',' if len(items) == 1 else ''})"
    text = f"{{{', '.join(sorted(items))}}}" if items else "set()"
    return text if isinstance(value, set) else f"frozenset({text})"
