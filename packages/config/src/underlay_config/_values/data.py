"""The values that an option can hold, and the read-only containers that it holds them in."""

import sys
from collections.abc import Iterable
from enum import Enum
from typing import Any, NoReturn

SCALARS = frozenset({type(None), bool, int, float, str, bytes})
MAX_DEPTH = 32
MAX_ITEMS = 1_000_000
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


class _NoPath:
    """Has no instances, like `pathlib.Path` before it is imported."""


def path_class() -> Any:
    """`pathlib.Path`, without importing it: that would take a fifth of this package's import."""
    return getattr(sys.modules.get("pathlib"), "Path", _NoPath)


def config_types(path: type | None = None) -> tuple[type, ...]:
    """The types of the values that an option can hold. Containers hold these types in turn."""
    scalars = (type(None), bool, int, float, str, bytes)
    return (*scalars, path or path_class(), Enum, list, tuple, set, frozenset, dict)


class _LikeList(type):
    """Makes a class equal to `list`, so that a table keyed by type finds the entry for lists.

    torch.compile has such a table, and breaks the graph when any other subclass of `list` reaches
    an operator, as in `x.reshape(config.shape)`. It follows dicts and sets as they are.
    """

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is list

    def __hash__(cls) -> int:
        return hash(list)


class _ReadOnly:
    """Refuses edits, so that a stored value can be shared and its hash remembered.

    These are subclasses of the real containers, so `==`, `isinstance` and `json` treat them alike.
    Copies and pickles are ordinary containers. `config.names += [...]` builds a new value and
    assigns it.
    """

    __slots__ = ()

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            "an option's value cannot be edited in place; "
            "assign or patch a new one, as in `config.names = [*config.names, 'new']`"
        )

    def __reduce_ex__(self, protocol: object) -> tuple[type, tuple[object]]:
        editable = thaw(self)
        return type(editable), (editable,)

    def __cache_key__(self) -> object:
        return thaw(self)


class ReadOnlyList(_ReadOnly, list[Any], metaclass=_LikeList):
    __slots__ = ()
    append = clear = extend = insert = pop = remove = reverse = sort = _ReadOnly._refuse
    __setitem__ = __delitem__ = _ReadOnly._refuse

    def __iadd__(self, other: Iterable[Any]) -> Any:  # type: ignore[misc]
        return [*self, *other]

    def __imul__(self, count: Any) -> Any:  # type: ignore[misc]
        return self * count


class ReadOnlyDict(_ReadOnly, dict[Any, Any]):
    __slots__ = ()
    clear = pop = popitem = setdefault = update = _ReadOnly._refuse
    __setitem__ = __delitem__ = _ReadOnly._refuse

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        return self | dict(other)


class ReadOnlySet(_ReadOnly, set[Any]):
    __slots__ = ()
    add = clear = discard = pop = remove = update = _ReadOnly._refuse
    difference_update = intersection_update = symmetric_difference_update = _ReadOnly._refuse
    __ior__, __iand__, __isub__, __ixor__ = set.__or__, set.__and__, set.__sub__, set.__xor__  # type: ignore[assignment]

    def __repr__(self) -> str:
        return repr(set(self))


_READ_ONLY: dict[type, type] = {list: ReadOnlyList, dict: ReadOnlyDict, set: ReadOnlySet}


def freeze(value: object) -> Any:
    """A deep copy that cannot be edited."""
    return _copy(value, _READ_ONLY, 0, [MAX_ITEMS])


def thaw(value: object) -> Any:
    """A deep copy made of exactly the built-in types. Refuses what no option can hold."""
    return _copy(value, {}, 0, [MAX_ITEMS])


def base_type(value: object) -> type:
    """The type under which a value is stored: `list` for any list, `Path` for any path."""
    if isinstance(value, Enum):
        return type(value)
    # A named tuple would silently lose its names.
    if not (isinstance(value, tuple) and hasattr(value, "_fields")):
        for cls in config_types():
            if isinstance(value, cls):
                return cls
    # In full, as NumPy's bool is named "bool" too.
    name = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
    raise TypeError(
        f"an option cannot hold a value of type {name}; it holds None, bool, int, float, str, "
        "bytes, Path, enums, and lists, tuples, sets and dicts of these"
        + ("; convert it with .tolist()" if hasattr(value, "tolist") else "")
    )


def _copy(value: Any, containers: dict[type, type], depth: int, room: list[int]) -> Any:
    if type(value) in SCALARS or isinstance(value, (Enum, path_class())):
        return value
    cls = base_type(value)
    if cls in SCALARS:  # A subclass, such as numpy.float64.
        return str.__str__(value) if cls is str else cls(value)
    if depth >= MAX_DEPTH:
        raise ValueError(f"the value is {TOO_DEEP}, or contains itself")
    room[0] -= len(value)
    if room[0] < 0:
        raise ValueError(f"the value has more than {MAX_ITEMS:,} items")
    items: Iterable[Any] = [_copy(item, containers, depth + 1, room) for item in value]
    if cls is dict:
        values = [_copy(item, containers, depth + 1, room) for item in value.values()]
        items = zip(items, values, strict=True)
    return containers.get(cls, cls)(items)
