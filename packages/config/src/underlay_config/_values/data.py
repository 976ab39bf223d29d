"""The values that an option can hold: Python's own types, within limits of size and depth."""

import sys
from collections.abc import Callable
from enum import Enum
from types import FunctionType
from typing import Any, cast

SCALARS = frozenset({type(None), bool, int, float, str, bytes})
FUNCTION = cast(type, Callable)  # The "type" of a function, a class or any other callable.
MAX_DEPTH = 32
MAX_ITEMS = 1_000_000
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


class _NoPath:
    """Has no instances, like `pathlib.Path` before it is imported."""


def path_class() -> Any:
    """`pathlib.Path`, without importing it: that would take a fifth of this package's import."""
    return getattr(sys.modules.get("pathlib"), "Path", _NoPath)


def config_types() -> tuple[type, ...]:
    """The types of the values that any option can hold. Containers hold these types in turn."""
    scalars = (type(None), bool, int, float, str, bytes)
    return (*scalars, path_class(), Enum, list, tuple, set, frozenset, dict)


def copy_value(value: object, *, callables: bool = True) -> Any:
    """A deep copy made of exactly the built-in types. Refuses what no option can hold.

    Without `callables`, the only callables allowed are Python functions. Any other is more likely
    a mistake, such as a model, than a setting.
    """
    return value if type(value) in SCALARS else _copy(value, callables, 0, [MAX_ITEMS])


def is_editable(value: Any) -> bool:
    """Whether a stored value can be changed in place."""
    cls = type(value)
    return cls in (list, dict, set) or (cls is tuple and any(map(is_editable, value)))


def holds_function(value: Any) -> bool:
    if isinstance(value, (list, tuple, set, frozenset, dict)):
        items = value.items() if isinstance(value, dict) else value
        return any(map(holds_function, items))
    return callable(value) and not isinstance(value, Enum)


def is_data(value: object) -> bool:
    """Whether the value has a type that any option can hold, whatever its contents."""
    return isinstance(value, config_types()) or _numpy_type(value) is not None


def base_type(value: object, callables: bool = True) -> type:
    """The type under which a value is stored: `list` for any list, `Path` for any path."""
    if type(value) in SCALARS or isinstance(value, Enum):
        return type(value)
    # A named tuple would silently lose its names.
    if not (isinstance(value, tuple) and hasattr(value, "_fields")):
        for cls in config_types():
            if isinstance(value, cls):
                return cls
    if number := _numpy_type(value):
        return number
    if isinstance(value, FunctionType) or (callables and callable(value)):
        return FUNCTION
    name = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
    raise TypeError(
        f"an option cannot hold a value of type {name}; it holds None, bool, int, float, str, "
        "bytes, Path, enums, and lists, tuples, sets and dicts of these"
        + ("; convert it with .tolist()" if hasattr(value, "tolist") else "")
        + ("; to hold it, annotate the option as Callable" if callable(value) else "")
    )


def _numpy_type(value: Any) -> type | None:
    generic: Any = getattr(sys.modules.get("numpy"), "generic", ())
    if not issubclass(type(value), generic):
        return None
    return {"b": bool, "i": int, "u": int, "f": float}.get(value.dtype.kind)


def _copy(value: Any, callables: bool, depth: int, room: list[int]) -> Any:
    if type(value) in SCALARS or isinstance(value, (Enum, path_class())):
        return value
    cls = base_type(value, callables)
    if cls is FUNCTION:
        return value
    if cls in SCALARS:  # A subclass, or one of NumPy's numbers.
        return str.__str__(value) if cls is str else cls(value)
    if depth >= MAX_DEPTH:
        raise ValueError(f"the value is {TOO_DEEP}, or contains itself")
    room[0] -= len(value)
    if room[0] < 0:
        raise ValueError(f"the value has more than {MAX_ITEMS:,} items")
    items = [_copy(item, callables, depth + 1, room) for item in value]
    if cls is dict:
        values = [_copy(item, callables, depth + 1, room) for item in value.values()]
        return dict(zip(items, values, strict=True))
    return cls(items)
